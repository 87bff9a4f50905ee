//! What the four resources have in common: ids, connecting, time limits, and cleaning up after failures.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use gco_aws::{Aws, Redactor};
use gco_cfn::{Attributes, Call, Error, Outcome, Request, RequestType, Resource};
use gco_k8s::{Progress, WriteGate, async_trait, done};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::failure::Failure;
use crate::properties::{Common, Properties, is_cdk};
use crate::turn::{Id, Turn};

const POLL_INTERVAL: Duration = Duration::from_secs(2);
/// How long a failed Create spends on cleaning up. The Delete that follows finishes the job.
const CLEANUP_TIME: Duration = Duration::from_secs(30);

pub type Step<T> = Result<Progress<T>, Failure>;

/// The properties of one resource type, and what they do to a cluster.
pub trait Kind: DeserializeOwned + Send + Sync + 'static {
    /// The names of its own properties.
    const PROPERTIES: &'static [&'static str];
    /// False if a Delete has nothing to do.
    const WRITES: bool = true;
    /// What one turn passes to the next.
    type Memory: Default + Clone + Serialize + DeserializeOwned + Send + Sync;

    /// Returns the parsed text in which secret references may occur.
    fn check(&self) -> Result<serde_json::Value, Failure>;

    fn target(&self) -> String;

    /// Bounds the request as a whole.
    fn time_limit(&self, common: &Common) -> Option<Duration> {
        common.timeout.map(|timeout| timeout.0)
    }

    /// `old` is given for an Update of the same target.
    fn converge(
        &self,
        old: Option<&Self>,
        turn: &Turn,
        memory: &mut Self::Memory,
    ) -> impl Future<Output = Step<Attributes>> + Send;

    /// Removes what `turn.id` stands for.
    fn remove(&self, turn: &Turn, memory: &mut Self::Memory) -> impl Future<Output = Step<()>> + Send;
}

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

/// One invocation's share of a request.
struct Work<'a, K: Kind> {
    lifecycle: &'a Lifecycle<K>,
    call: &'a Call<Lifecycle<K>>,
    deadline: Instant,
    elapsed: Duration,
    redactor: Mutex<Redactor>,
    traces: Arc<Traces>,
}

/// Whether the request may have left anything in the cluster.
struct Traces(AtomicBool);

#[async_trait]
impl WriteGate for Traces {
    async fn check(&self) -> Result<(), gco_k8s::Error> {
        self.0.store(true, Ordering::Relaxed);
        Ok(())
    }
}

impl<K: Kind> Resource for Lifecycle<K> {
    type Properties = Properties<K>;
    type State = State<K::Memory>;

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
        let content = properties.own.check().map_err(|failure| Error::new(failure.message))?;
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

    async fn update(&self, call: Call<Self>) -> Result<Outcome<Self::State>, Error> {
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

    async fn serve(&self, call: Call<Self>) -> Result<Outcome<State<K::Memory>>, Error> {
        let fresh = || State {
            started: SystemTime::now(),
            converging: Default::default(),
            removing: Default::default(),
        };
        let mut state = call.state.clone().unwrap_or_else(fresh);
        let elapsed = state.started.elapsed().unwrap_or_default();
        let limit = call.properties.own.time_limit(&call.properties.common);
        let expiry = limit.map(|limit| Instant::now() + limit.saturating_sub(elapsed));
        let deadline = expiry.map_or(call.deadline, |expiry| expiry.min(call.deadline));
        let mut work = Work {
            lifecycle: self,
            call: &call,
            deadline,
            elapsed,
            redactor: Mutex::default(),
            traces: Arc::new(Traces(call.state.is_some().into())),
        };

        let step = match call.request.request_type {
            RequestType::Delete => Box::pin(work.delete(&mut state)).await,
            _ => Box::pin(work.converge(&mut state)).await,
        };
        let message = match step {
            Ok(Progress::Done(attributes)) => {
                let no_echo = call.properties.common.no_echo.unwrap_or(attributes.no_echo);
                return Ok(Outcome::Done(attributes.no_echo(no_echo)));
            }
            Ok(Progress::Pending(awaited)) | Err(Failure { message: awaited, transient: true }) => {
                match limit.filter(|_| expiry.is_some_and(|expiry| Instant::now() >= expiry)) {
                    Some(limit) => format!("timed out after {} s: {awaited}", limit.as_secs()),
                    None => return Ok(Outcome::pending(state, work.redact(&awaited), POLL_INTERVAL)),
                }
            }
            Err(failure) => failure.message,
        };
        let error = Error::new(work.redact(&message));
        // Whatever kept a Create from the cluster would fail its Delete too, and so wedge the rollback.
        let untouched =
            call.request.request_type == RequestType::Create && !work.traces.0.load(Ordering::Relaxed);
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

impl<'a, K: Kind> Work<'a, K> {
    async fn converge(&mut self, state: &mut State<K::Memory>) -> Step<Attributes> {
        let Call { request, properties, old_properties, .. } = self.call;
        let id = id_of(request, properties);
        let (old, stray) = match old_properties {
            Some(old) if id_of(request, old) == id => (Some(&old.own), None),
            other => (None, other.as_ref().filter(|_| !self.call.is_replacement())),
        };
        // A replacement failed and is being rolled back. CloudFormation never learnt its id, so no Delete comes.
        if let Some(attempt) = stray {
            match self.remove(attempt, id_of(request, attempt), true, &mut state.removing).await {
                Ok(progress) => done!(progress),
                // What made the attempt fail, such as a cluster that refuses us, must not fail its rollback too.
                Err(failure) => {
                    tracing::warn!(cause = self.redact(&failure.message), "the failed replacement stays")
                }
            }
        }
        let turn = match self.begin(&properties.common, id.clone(), false).await? {
            Ok(turn) => turn,
            Err(gone) => return Err(gone),
        };
        let step = properties.own.converge(old, &turn, &mut state.converging).await;
        let ended = match &step {
            Ok(Progress::Done(_)) => false,
            Err(Failure { transient: false, .. }) => true,
            _ => self.deadline < self.call.deadline && Instant::now() >= self.deadline,
        };
        if ended && request.request_type == RequestType::Create {
            self.deadline = self.call.deadline.min(Instant::now() + CLEANUP_TIME);
            if let Err(failure) = self.remove(properties, id, true, &mut state.removing).await {
                tracing::warn!(
                    cause = self.redact(&failure.message),
                    "cannot clean up after the failed create"
                );
            }
        }
        step
    }

    async fn delete(&self, state: &mut State<K::Memory>) -> Step<Attributes> {
        let Call { request, properties, physical_id, .. } = self.call;
        let id = Id::parse(physical_id).unwrap_or_else(|| id_of(request, properties));
        // Letting go of retained objects is a courtesy, which an unreachable cluster must not block.
        match self.remove(properties, id, false, &mut state.removing).await {
            Err(failure) if properties.common.retains() => {
                tracing::warn!(
                    cause = self.redact(&failure.message),
                    "the retained objects keep their owner"
                );
                Ok(Progress::Done(Attributes::new()))
            }
            step => Ok(step?.map(|()| Attributes::new())),
        }
    }

    async fn remove(
        &self,
        properties: &'a Properties<K>,
        id: Id,
        undoing: bool,
        memory: &mut K::Memory,
    ) -> Step<()> {
        if K::WRITES
            && let Ok(turn) = self.begin(&properties.common, id, undoing).await?
        {
            return Box::pin(properties.own.remove(&turn, memory)).await;
        }
        Ok(Progress::Done(()))
    }

    /// The inner error says that the cluster is gone.
    async fn begin(
        &self,
        common: &'a Common,
        id: Id,
        undoing: bool,
    ) -> Result<Result<Turn<'_>, Failure>, Failure> {
        let session = self.lifecycle.session(common.role_arn.as_deref()).await?;
        let cluster =
            match Box::pin(gco_eks::connect_as(&self.lifecycle.aws, &session, &id.cluster, self.deadline))
                .await
            {
                Ok(cluster) => cluster.with_deadline(self.deadline).with_write_gate(self.traces.clone()),
                Err(error) if error.is_gone() => return Ok(Err(Failure::new(error))),
                // A blip must not end a long wait, but a missing route should not take an hour to report.
                Err(error) => {
                    let transient = error.is_transient() && self.call.state.is_some();
                    return Err(Failure { message: error.to_string(), transient });
                }
            };
        Ok(Ok(Turn {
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
