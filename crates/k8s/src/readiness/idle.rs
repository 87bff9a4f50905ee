//! Objects that look unready, and that no controller is going to change, because nothing uses them.
//!
//! The other rules read one object. These look around it, and only once those have found it waiting.

use gco_resume::try_concurrently;
use serde_json::Value;

use super::conditions::*;
use super::{Level, strict};
use crate::json::{entries, items, text};
use crate::{Cluster, Error, Object, ObjectRef, Reason, Selector};

const WORKLOADS: [(&str, &str); 6] = [
    ("apps/v1", "Deployment"),
    ("apps/v1", "StatefulSet"),
    ("apps/v1", "DaemonSet"),
    ("apps/v1", "ReplicaSet"),
    ("v1", "ReplicationController"),
    ("batch/v1", "Job"),
];
const FIRST_CONSUMER: &str = "WaitForFirstConsumer";
/// The volume controller sets it on a claim once it has asked for a volume.
const PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";

/// The kinds that can be idle.
pub(super) enum Subject {
    Claim,
    Service,
    Budget,
    Ingress,
}

impl Subject {
    pub fn of(object: &Object, level: Level) -> Option<Self> {
        match (object.group(), object.kind(), level) {
            _ if object.is_terminating() => None,
            ("", "PersistentVolumeClaim", Level::Strict | Level::Helm { .. }) => Some(Self::Claim),
            ("", "Service", Level::Strict) if strict::needs_endpoints(object) => Some(Self::Service),
            ("policy", "PodDisruptionBudget", Level::Strict) => Some(Self::Budget),
            ("networking.k8s.io", "Ingress", Level::Strict) => Some(Self::Ingress),
            _ => None,
        }
    }
}

impl Cluster {
    pub(super) async fn is_idle(&self, object: &Object, level: Level) -> Result<bool, Error> {
        let Some(subject) = Subject::of(object, level) else { return Ok(false) };
        let selected = Selector::pods_of(object).unwrap_or_default();
        Ok(match subject {
            Subject::Claim => {
                self.awaits_first_consumer(object).await?
                    && !self
                        .has_pod(object, &Selector::default(), |owner| mounts(owner, object.name()))
                        .await?
            }
            Subject::Service => {
                !self.has_pod(object, &selected, |owner| selects(object, pod_of(owner))).await?
            }
            // A budget may ask for more pods than there are. It is waiting only for those that exist.
            Subject::Budget => {
                let pods = self.neighbours(object, ("v1", "Pod"), &selected).await?.unwrap_or_default();
                pods.iter().filter(|pod| wants_pods(pod)).all(|pod| is_true(&pod["status"], "Ready").is_ok())
            }
            Subject::Ingress => {
                let classes =
                    self.list("networking.k8s.io/v1", "IngressClass", None, &Selector::default()).await;
                if_allowed(classes)?.is_some_and(|classes| !may_be_served(object, &classes))
            }
        })
    }

    /// Whether a pod that `matters` is in the object's namespace, or a workload there is going to make one.
    async fn has_pod(
        &self,
        object: &Object,
        pods: &Selector,
        matters: impl Fn(&Object) -> bool,
    ) -> Result<bool, Error> {
        let counts = |owner: &Object| wants_pods(owner) && matters(owner);
        if self.neighbours(object, ("v1", "Pod"), pods).await?.iter().flatten().any(counts) {
            return Ok(true);
        }
        let all = Selector::default();
        let lists = WORKLOADS.into_iter().map(|kind| self.neighbours(object, kind, &all)).collect();
        Ok(try_concurrently(lists).await?.iter().flatten().flatten().any(counts))
    }

    /// Whether the claim's class makes no volume until a pod mounts it.
    async fn awaits_first_consumer(&self, claim: &Object) -> Result<bool, Error> {
        // The server writes the default class into a claim that names none.
        let class = claim.annotation("volume.beta.kubernetes.io/storage-class");
        let class = class.unwrap_or_else(|| text(&claim["spec"]["storageClassName"]));
        if class.is_empty()
            || in_phase(claim, &["Pending"]).is_err()
            || !text(&claim["spec"]["volumeName"]).is_empty()
        {
            return Ok(false);
        }
        let class = ObjectRef::new("storage.k8s.io/v1", "StorageClass", None, class);
        if let Some(class) = if_allowed(self.get(&class).await)? {
            return Ok(class.is_some_and(|class| class["volumeBindingMode"] == FIRST_CONSUMER));
        }
        // A namespace's admin may not read classes, but the volume controller says the same in an event.
        let uid = claim.uid().unwrap_or_default();
        let said = Selector::fields(format!("involvedObject.uid={uid},reason={FIRST_CONSUMER}"));
        let events = self.neighbours(claim, ("v1", "Event"), &said).await?;
        Ok(events.map_or(claim.annotation(PROVISIONER).is_none(), |events| !events.is_empty()))
    }

    /// Lists a kind in the object's namespace. `None` if the caller may not.
    async fn neighbours(
        &self,
        object: &Object,
        (api_version, kind): (&str, &str),
        selector: &Selector,
    ) -> Result<Option<Vec<Object>>, Error> {
        if_allowed(self.list(api_version, kind, object.namespace(), selector).await)
    }
}

/// A wait must need no more rights than Helm's does.
fn if_allowed<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.reason() == Some(&Reason::Forbidden) => Ok(None),
        result => result.map(Some),
    }
}

/// Whether a pod has yet to finish, or a workload is going to make pods.
fn wants_pods(owner: &Object) -> bool {
    let status = &owner["status"];
    match owner.kind() {
        _ if owner.is_terminating() => false,
        "Pod" => !matches!(text(&status["phase"]), "Succeeded" | "Failed"),
        "DaemonSet" => observed(owner).is_err() || count(owner, "desiredNumberScheduled") > 0,
        "Job" => {
            !is_suspended(owner) && ["Complete", "Failed"].iter().all(|end| is_true(status, end).is_err())
        }
        // The pods that a paused Deployment keeps are its ReplicaSets'.
        _ => replicas(owner) > 0 && owner["spec"]["paused"] != true,
    }
}

/// A pod itself, or a workload's template.
fn pod_of(owner: &Object) -> &Value {
    if owner.kind() == "Pod" { owner } else { &owner["spec"]["template"] }
}

fn selects(service: &Object, pod: &Value) -> bool {
    entries(&service["spec"]["selector"]).all(|(key, value)| pod["metadata"]["labels"][key] == *value)
}

fn mounts(owner: &Object, claim: &str) -> bool {
    // A StatefulSet mounts the claims named TEMPLATE-SET-ORDINAL, which a chart may make ahead of it.
    let first = number(&owner["spec"]["ordinals"]["start"]).unwrap_or(0);
    let is_made_from = |template: &Value| {
        let prefix = format!("{}-{}-", text(&template["metadata"]["name"]), owner.name());
        let ordinal = claim.strip_prefix(&prefix).and_then(|ordinal| ordinal.parse().ok());
        ordinal.is_some_and(|ordinal| (first..first + replicas(owner)).contains(&ordinal))
    };
    let volumes = items(&pod_of(owner)["spec"]["volumes"]);
    volumes.iter().any(|volume| volume["persistentVolumeClaim"]["claimName"] == claim)
        || items(&owner["spec"]["volumeClaimTemplates"]).iter().any(is_made_from)
}

/// Whether a controller may claim the Ingress. One that goes by the old annotation needs no IngressClass.
fn may_be_served(ingress: &Object, classes: &[Object]) -> bool {
    let serves = |class: &Object| match ingress["spec"]["ingressClassName"].as_str() {
        Some(name) => class.name() == name,
        None => class.annotation("ingressclass.kubernetes.io/is-default-class") == Some("true"),
    };
    ingress.annotation("kubernetes.io/ingress.class").is_some() || classes.iter().any(serves)
}
