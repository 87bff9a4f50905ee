//! Applies and deletes the `KubernetesObjects`, called bound objects because they live and die with the cluster.

use std::fmt::Display;
use std::time::Duration;

use gco_aws::{Redactor, secrets};
use gco_cfn::Error;
use gco_k8s::{Object, ObjectSet, Progress, Removal, Report, SetOptions};
use gco_resume::{Failure, clock};
use serde_json::Value;
use tokio::time::Instant;

use crate::reconciler::{Observed, PROPAGATION, Reconciler, Stop, fail};
use crate::tags::{self, Edit};

/// The inventory's name. It is the same for every resource, so one that adopts the cluster also takes over its
/// objects.
const SET: &str = "eks-cluster";
/// How long one invocation waits on the cluster. Longer waits go to the waiter, which costs less than a running
/// function.
const LONGEST_WAIT: Duration = Duration::from_secs(90);

/// Reads YAML or JSON text, one object, or a list of either.
pub fn parse(property: &Value) -> Result<Vec<Object>, Error> {
    let items: Vec<_> = match property {
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, item)| (format!("[{index}]"), item)).collect()
        }
        one => vec![(String::new(), one)],
    };
    let mut objects = Vec::new();
    for (index, item) in items {
        let invalid = |problem: String| Error::new(format_args!("KubernetesObjects{index}: {problem}"));
        let documents = match item {
            Value::String(text) => gco_yaml::documents(text).map_err(|error| {
                invalid(format!("the text is not YAML: see its line {}", error.line.max(1)))
            })?,
            other => vec![other.clone()],
        };
        let documents = documents.into_iter().flat_map(|document| match document {
            Value::Array(list) => list,
            single => vec![single],
        });
        for (number, document) in (1..).zip(documents) {
            let numbered = |error: &dyn Display| invalid(format!("document {number}: {error}"));
            secrets::check(&document).map_err(|error| numbered(&error))?;
            objects.extend(Object::from_document(document).map_err(|error| numbered(&error))?);
        }
    }
    Ok(objects)
}

impl Reconciler<'_> {
    /// Applies and prunes, and returns the objects' names.
    pub async fn apply_objects(&mut self, cluster: &Observed) -> Result<Vec<String>, Stop> {
        let (objects, redactor) = self.resolved_objects().await?;
        let is_marked = cluster.live.tag(tags::BOUND_OBJECTS).is_some();
        if objects.is_empty() && !is_marked {
            return Ok(Vec::new());
        }
        let set = self.object_set(cluster, "").await?;
        if !is_marked {
            self.provider.eks.retag(cluster.arn(), &Edit::setting(tags::BOUND_OBJECTS, "true")).await?;
        }
        let report = finished(set.apply(&objects, &set_options(), self.deadline()).await, &redactor, "")?;
        if objects.is_empty() {
            self.provider.eks.retag(cluster.arn(), &Edit::removing(&[tags::BOUND_OBJECTS])).await?;
        }
        Ok(report.applied.iter().map(|outcome| outcome.object.to_string()).collect())
    }

    /// Deletes the objects while their controllers can still release load balancers and volumes.
    pub async fn delete_objects(&mut self, cluster: &Observed) -> Result<(), Stop> {
        if cluster.live.tag(tags::BOUND_OBJECTS).is_none() || self.state.objects_removed {
            return Ok(());
        }
        let advice = format!(". To delete the cluster without them, remove its tag {}", tags::BOUND_OBJECTS);
        let set = self.object_set(cluster, &advice).await?;
        let removal = Removal { delete_data: true, keep_adopted: true, ..Removal::default() };
        let _ = finished(set.delete(&removal, self.deadline()).await, &Redactor::default(), &advice)?;
        self.state.objects_removed = true;
        Ok(())
    }

    async fn resolved_objects(&self) -> Result<(Vec<Object>, Redactor), Stop> {
        let (mut resolved, mut redactor) = (Vec::new(), Redactor::default());
        for object in parse(&self.call.properties.kubernetes_objects).map_err(fail)? {
            let mut value = object.into_value();
            redactor.merge(secrets::resolve(&self.provider.aws, &mut value).await?);
            resolved.push(Object::new(value).map_err(|error| fail(redactor.redact(&error.to_string())))?);
        }
        Ok((resolved, redactor))
    }

    async fn object_set(&mut self, cluster: &Observed, advice: &str) -> Result<ObjectSet, Stop> {
        match gco_eks::connect(&self.provider.aws, &cluster.name, self.deadline()).await {
            Ok(connection) => Ok(ObjectSet::new(&connection, SET)),
            Err(error) => {
                let message = format!("KubernetesObjects: {error}{advice}");
                // A changed endpoint takes minutes to reach DNS. If the cluster is gone, the next invocation sees
                // that.
                let may_pass = error.is_transient() || error.is_gone();
                Err(if may_pass {
                    self.wait_at_most("endpoint", PROPAGATION, message)
                } else {
                    fail(message)
                })
            }
        }
    }

    pub fn deadline(&self) -> Instant {
        self.call.deadline.min(clock::after(LONGEST_WAIT))
    }
}

/// An object that was there before, such as one of EKS's own, is not deleted when it leaves the list.
fn set_options() -> SetOptions {
    SetOptions { prune: Some(Removal { keep_adopted: true, ..Removal::default() }), ..SetOptions::default() }
}

fn finished(
    result: Result<Progress<Report>, gco_k8s::Error>,
    redactor: &Redactor,
    advice: &str,
) -> Result<Report, Stop> {
    let describe = |cause: &str| format!("KubernetesObjects: {}{advice}", redactor.redact(cause));
    match result {
        Ok(Progress::Done(report)) => {
            report.failure().map_or(Ok(report), |cause| Err(fail(describe(&cause))))
        }
        Ok(Progress::Pending(awaited)) => Err(Stop::Pending(describe(&awaited))),
        Err(error) => Err(Stop::Failed(Failure {
            message: describe(&error.to_string()),
            transient: error.is_transient(),
        })),
    }
}
