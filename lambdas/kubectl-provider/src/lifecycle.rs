//! What the four resources have in common: ids, connecting, time limits, and cleaning up after failures.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use gco_aws::{Aws, Redactor};
use gco_cfn::{Attributes, Call, Error, Outcome, Request, RequestType, Resource, Writes};
use gco_k8s::{WriteGate, async_trait};
use gco_resume::{Failure, Stop, clock};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::context::{Context, Id};
use crate::kind::{Kind, Properties, Resumable};
use crate::properties::{Common, is_cdk};

const POLL_INTERVAL: Duration = Duration::from_secs(2);
/// How long a failed Create spends on cleaning up. The Delete that follows finishes the job.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Lifecycle<K> {
    aws: Aws,
    /// Sessions by role, kept so that a warm function assumes each role once.
    roles: tokio::sync::Mutex<BTreeMap<String, Aws>>,
    kind: PhantomData<K>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct State<M> {
    started: SystemTime,
    converging: M,
    removing: M,
}

/// Works on one request for one invocation.
struct RequestRunner<'a, K: Kind> {
    lifecycle: &'a Lifecycle<K>,
    call: &'a Call<Lifecycle<K>>,
    deadline: Instant,
    elapsed: Duration,
    redactor: Mutex<Redactor>,
    writes: Writes,
}

/// Reports each write to the cluster.
struct Reporter(Writes);

#[async_trait]
impl WriteGate for Reporter {
    async fn check(&self) -> Result<(), gco_k8s::Error> {
        self.0.begin().await;
        Ok(())
    }
}

impl<K: Kind> Resource for Lifecycle<K> {
    type Properties = Properties<K>;
    type State = State<K::SavedState>;

    fn validate(&self, request: &Request, properties: &Properties<K>) -> Result<(), Error> {
        // CDK may add properties in any release.
        if let Some(name) = properties.unknown.first().filter(|_| !is_cdk(request)) {
            let known = K::PROPERTIES.join(", ");
            return Err(Error::new(format_args!(
                "{} has no property {name}; its own are {known}",
                request.resource_type
            )));
        }
        let cluster = &properties.common.cluster_name;
        if cluster.is_empty() || cluster.contains('/') {
            return Err(Error::new("ClusterName must be the name of an EKS cluster, not its ARN"));
        }
        let content = properties.own.check()?;
        if properties.common.resolves_secrets(request) {
            gco_aws::secrets::check(&content)?;
        }
        Ok(())
    }

    fn physical_id(&self, request: &Request, properties: &Properties<K>) -> String {
        id_of(request, properties).to_string()
    }

    fn replaces(&self, old: &Properties<K>, new: &Properties<K>) -> bool {
        old.common.cluster_name != new.common.cluster_name || old.own.target() != new.own.target()
    }

    async fn create(&self, call: Call<Self>) -> Result<Outcome<Self::State>, Error> {
        self.serve(call).await
    }

    async fn delete(&self, call: Call<Self>) -> Result<Outcome<Self::State>, Error> {
        self.serve(call).await
    }
}

impl<K: Kind> Lifecycle<K> {
    pub fn new(aws: &Aws) -> Self {
        Self { aws: aws.clone(), roles: Default::default(), kind: PhantomData }
    }

    async fn serve(&self, call: Call<Self>) -> Result<Outcome<State<K::SavedState>>, Error> {
        let fresh = || State {
            started: SystemTime::now(),
            converging: Default::default(),
            removing: Default::default(),
        };
        let mut state = call.state.clone().unwrap_or_else(fresh);
        let limit = call.properties.own.time_limit(&call.properties.common);
        let expiry = limit.map(|limit| clock::expiry(state.started, limit));
        let deadline = expiry.map_or(call.deadline, |expiry| expiry.min(call.deadline));
        let mut runner = RequestRunner {
            lifecycle: self,
            call: &call,
            deadline,
            elapsed: clock::age(state.started),
            redactor: Mutex::default(),
            writes: Writes::report(),
        };

        let result = match call.request.request_type {
            RequestType::Delete => Box::pin(runner.delete(&mut state)).await,
            _ => Box::pin(runner.converge(&mut state)).await,
        };
        let message = match result {
            Ok(attributes) => {
                let no_echo = call.properties.common.no_echo.unwrap_or(attributes.no_echo);
                return Ok(Outcome::Done(attributes.no_echo(no_echo)));
            }
            Err(Stop::Pending(awaited) | Stop::Failed(Failure { message: awaited, transient: true })) => {
                match limit.filter(|_| expiry.is_some_and(|expiry| Instant::now() >= expiry)) {
                    Some(limit) => format!("timed out after {} s: {awaited}", limit.as_secs()),
                    None => return Ok(Outcome::pending(state, runner.redact(&awaited), POLL_INTERVAL)),
                }
            }
            Err(Stop::Failed(failure)) => failure.message,
        };
        let error = Error::new(runner.redact(&message));
        // If a Create could not reach the cluster, its Delete would fail in the same way and leave the rollback
        // stuck. So say that there is nothing to delete.
        let untouched =
            call.request.request_type == RequestType::Create && call.state.is_none() && !runner.writes.any();
        Err(if untouched { error.nothing_created() } else { error })
    }

    async fn session(&self, role_arn: Option<&str>) -> Result<Aws, Failure> {
        // A role may assume itself only if its trust policy says so.
        let own = std::env::var("FUNCTION_ROLE_ARN").ok();
        let Some(role_arn) = role_arn.filter(|role_arn| Some(*role_arn) != own.as_deref()) else {
            return Ok(self.aws.clone());
        };
        let mut roles = self.roles.lock().await;
        if let Some(session) = roles.get(role_arn) {
            return Ok(session.clone());
        }
        let session = self.aws.assume_role(role_arn).await?;
        roles.insert(role_arn.into(), session.clone());
        Ok(session)
    }
}

impl<'a, K: Kind> RequestRunner<'a, K> {
    async fn converge(&mut self, state: &mut State<K::SavedState>) -> Resumable<Attributes> {
        let Call { request, properties, old_properties, .. } = self.call;
        let id = id_of(request, properties);
        let (old, failed_replacement) = match old_properties {
            Some(old) if id_of(request, old) == id => (Some(&old.own), None),
            other => (None, other.as_ref().filter(|_| !self.call.is_replacement())),
        };
        // A replacement failed and is being rolled back. CloudFormation never learnt its id, so no Delete comes.
        if let Some(attempt) = failed_replacement {
            match self.remove(attempt, id_of(request, attempt), true, &mut state.removing).await {
                // What made the attempt fail, such as a cluster that refuses us, must not fail its rollback too.
                Err(Stop::Failed(failure)) => self.warn(&failure, "the failed replacement stays"),
                other => other?,
            }
        }
        let context = self.connect(&properties.common, id.clone(), false).await??;
        let result = properties.own.converge(old, &context, &mut state.converging).await;
        let ended = match &result {
            Ok(_) => false,
            Err(Stop::Failed(Failure { transient: false, .. })) => true,
            _ => self.deadline < self.call.deadline && Instant::now() >= self.deadline,
        };
        if ended && request.request_type == RequestType::Create && !self.call.has_succeeded() {
            self.deadline = self.call.deadline.min(clock::after(CLEANUP_TIMEOUT));
            if let Err(Stop::Failed(failure)) = self.remove(properties, id, true, &mut state.removing).await {
                self.warn(&failure, "cannot clean up after the failed create");
            }
        }
        result
    }

    async fn delete(&self, state: &mut State<K::SavedState>) -> Resumable<Attributes> {
        let Call { request, properties, physical_id, .. } = self.call;
        let id = Id::parse(physical_id).unwrap_or_else(|| id_of(request, properties));
        // With `Retain`, a Delete only gives up ownership. An unreachable cluster must not fail it for that.
        match self.remove(properties, id, false, &mut state.removing).await {
            Err(Stop::Failed(failure)) if properties.common.retains() => {
                self.warn(&failure, "the retained objects keep their owner")
            }
            other => other?,
        }
        Ok(Attributes::new())
    }

    async fn remove(
        &self,
        properties: &'a Properties<K>,
        id: Id,
        undoing: bool,
        saved: &mut K::SavedState,
    ) -> Resumable<()> {
        if K::WRITES
            && let Ok(context) = self.connect(&properties.common, id, undoing).await?
        {
            return Box::pin(properties.own.remove(&context, saved)).await;
        }
        Ok(())
    }

    /// Connects to the cluster. The inner error means that the cluster is gone, which a Delete takes for success.
    async fn connect(
        &self,
        common: &'a Common,
        id: Id,
        undoing: bool,
    ) -> Result<Result<Context<'_>, Failure>, Failure> {
        let session = self.lifecycle.session(common.role_arn.as_deref()).await?;
        let connecting = gco_eks::connect_as(&self.lifecycle.aws, &session, &id.cluster, self.deadline);
        let cluster = match Box::pin(connecting).await {
            Ok(cluster) => {
                cluster.with_deadline(self.deadline).with_write_gate(Arc::new(Reporter(self.writes.clone())))
            }
            Err(error) if error.is_gone() => return Ok(Err(Failure::permanent(error))),
            // Retry only in a resumed request. In the first invocation the likely cause is a missing route, which
            // should be reported at once.
            Err(error) => {
                let transient = error.is_transient() && self.call.state.is_some();
                return Err(Failure { message: error.to_string(), transient });
            }
        };
        Ok(Ok(Context {
            aws: &self.lifecycle.aws,
            cluster,
            request: &self.call.request,
            common,
            id,
            deadline: self.deadline,
            elapsed: self.elapsed,
            undoing,
            redactor: &self.redactor,
        }))
    }

    fn warn(&self, failure: &Failure, consequence: &str) {
        tracing::warn!(cause = self.redact(&failure.message), "{consequence}");
    }

    fn redact(&self, text: &str) -> String {
        self.redactor.lock().unwrap_or_else(PoisonError::into_inner).redact(text)
    }
}

fn id_of<K: Kind>(request: &Request, properties: &Properties<K>) -> Id {
    Id {
        cluster: properties.common.cluster_name.clone(),
        target: properties.own.target(),
        resource: request.resource_digest(),
    }
}
