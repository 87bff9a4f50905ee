//! Runs steps so that any of them can be killed, repeated or superseded.
//!
//! Invariants:
//! - The state names one attempt, and only that attempt may write.
//! - A worker takes its step's Lease, and then reads the state. A newer attempt writes the state, and then waits for
//!   the Leases. So either the worker sees that it is superseded, or the newer attempt waits for it.
//! - A worker that cannot renew its Lease stops writing before the Lease can expire. It goes on if it renews the Lease
//!   before anyone takes or deletes it; otherwise it starts again, from taking the Lease and reading the state.
//! - A step that is found to have [nothing to do](unchanged) writes nothing to the cluster, and takes no Lease.
//! - While the fence is set, only steps that remove things may run.

mod begin;
pub(crate) mod execute;
mod lanes;
mod unchanged;

use std::sync::{Arc, Mutex, PoisonError};

use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, stream};
use gco_aws::Aws;
use gco_k8s::{Cluster, Lease, LeaseSpec, Object, ObjectSet, WriteGate};
use tokio::time::Instant;

pub(crate) use self::begin::{RunRequest, TeardownRequest};
pub(crate) use self::lanes::{LaneResult, Patience};
use crate::state::{Attempt, Cache, Kind, State, Step, Store};
use crate::status::{Row, StatusSink};
use crate::wants::RenderCache;
use crate::{Error, NAMESPACE, PROJECT_LABEL, Resumable, STEP_LABEL};

const ROWS_AT_ONCE: usize = 4;

/// One project's add-ons on one cluster.
#[derive(Clone)]
pub struct Engine {
    pub(crate) project: String,
    pub(crate) cluster: Cluster,
    pub(crate) aws: Option<Aws>,
    pub(crate) sink: Arc<dyn StatusSink>,
    pub(crate) caches: Arc<Caches>,
    /// Objects whose annotations say that the project applied them. They stand in for an inventory that is lost.
    pub(crate) recovered: Arc<[Object]>,
    /// The gate of the Lease that this engine works under.
    pub(crate) lease: Option<Arc<dyn WriteGate>>,
    /// Set if every step of the attempt runs in this process. Its own view of their progress is then complete, and one
    /// watch for a takeover serves them all.
    pub(crate) local: Option<Takeover>,
}

/// Ends when the attempt is superseded.
type Takeover = Shared<BoxFuture<'static, Error>>;

/// What a warm function keeps from step to step. Losing it costs only time.
#[derive(Default)]
pub(crate) struct Caches {
    states: Arc<Cache>,
    renders: Mutex<Option<(Stage, Arc<RenderCache>)>>,
}

/// The steps of one kind in one round of an attempt.
type Stage = (Attempt, u64, Kind);

impl Engine {
    /// Fails if `project` is not a valid project name.
    ///
    /// Without `aws`, nothing is published, and credentials are loaded only if a chart or secret needs them.
    pub fn new(
        project: &str,
        cluster: Cluster,
        aws: Option<Aws>,
        sink: Arc<dyn StatusSink>,
    ) -> Result<Self, Error> {
        crate::input::check_project_name(project)?;
        // A kubeconfig's namespace must not move objects that a function would put in `default`.
        Ok(Self {
            project: project.to_owned(),
            cluster: cluster.with_default_namespace("default"),
            aws,
            sink,
            caches: Arc::default(),
            recovered: Arc::default(),
            lease: None,
            local: None,
        })
    }

    /// An engine for an attempt that no other process works on.
    pub(crate) fn alone_in(&self, attempt: &Attempt) -> Self {
        let (store, attempt) = (self.store(), attempt.clone());
        let takeover = async move { execute::overtaken(&store, Some(&attempt), false).await };
        Self { local: Some(takeover.boxed().shared()), ..self.clone() }
    }

    /// An engine for one look at the cluster. See [`Cluster::with_read_cache`].
    pub(crate) fn with_read_cache(&self) -> Self {
        Self { cluster: self.cluster.with_read_cache(), ..self.clone() }
    }

    /// The state, as fresh as choosing the next step needs it. A step that writes reads it again under its Lease.
    pub(crate) async fn current_head(&self) -> Result<Arc<State>, Error> {
        match self.local {
            Some(_) => self.store().known_head().await,
            None => self.store().head().await,
        }
    }

    pub(crate) fn store(&self) -> Store {
        Store::new(&self.cluster, &self.project, self.caches.states.clone())
    }

    pub(crate) fn set(&self, name: &str) -> ObjectSet {
        self.set_on(&self.cluster, name)
    }

    pub(crate) fn set_on(&self, cluster: &Cluster, name: &str) -> ObjectSet {
        ObjectSet::new(cluster, &format!("{}/{name}", self.project)).recovered_from(&self.recovered)
    }

    /// Each stage gets a new cache, since `lookup` and API versions may change a render once earlier stages have run.
    fn renders(&self, head: &State, kind: Kind) -> Arc<RenderCache> {
        let (stage, mut known) = (
            (head.attempt.clone(), head.round, kind),
            self.caches.renders.lock().unwrap_or_else(PoisonError::into_inner),
        );
        known.take_if(|(other, _)| *other != stage);
        known.get_or_insert_with(|| (stage, Arc::default())).1.clone()
    }

    /// Whether an object set's owner is one of this project's.
    pub(crate) fn owns(&self, owner: &str) -> bool {
        owner.split_once('/').is_some_and(|(project, _)| project == self.project)
    }

    /// The objects of a release's pinned CRD bundles.
    pub(crate) fn pinned_set(&self, release: &str) -> ObjectSet {
        self.set(&Self::pinned_name(release))
    }

    pub(crate) fn pinned_name(release: &str) -> String {
        format!("crds/{release}")
    }

    /// Does `work` under a step's Lease, with an engine that stops writing before the Lease can expire.
    pub(crate) async fn under_lease<T, F>(
        &self,
        step: &str,
        attempt: Option<&Attempt>,
        deadline: Instant,
        work: impl FnOnce(Self) -> F,
    ) -> Resumable<T>
    where
        F: Future<Output = Resumable<T>>,
    {
        let holder = attempt.and_then(|attempt| attempt.execution.rsplit(':').next()).unwrap_or("task");
        // No project has a dot in its name, so two projects never share a Lease. `gco.release.*` are releases' own.
        let prefix = if self.project == "release" { "gco-project" } else { "gco" };
        let name = format!("{prefix}.{}.{}", self.project, step.replace('_', "--"));
        let mut spec = LeaseSpec::new(NAMESPACE, &name, holder);
        spec.labels = [(PROJECT_LABEL, self.project.as_str()), (STEP_LABEL, step)]
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .into();
        let lease = Lease::acquire(&self.cluster, &spec, deadline).await?.done()?;
        let cluster = self.cluster.with_write_gate(lease.gate());
        let result = work(Self { cluster, lease: Some(lease.gate()), ..self.clone() }).await;
        if let Err(error) = lease.release().await {
            tracing::warn!(step, %error, "the Lease was not released, and will expire");
        }
        result
    }

    /// Whether the Lease was taken or deleted, so that no write of this engine can succeed again.
    async fn has_lost_lease(&self) -> bool {
        let Some(gate) = &self.lease else { return false };
        gate.check().await.is_err_and(|error| error.is_gate_closed())
    }

    async fn post<'a>(&self, steps: impl IntoIterator<Item = &'a Step>, attempt: &Attempt) {
        let rows: Vec<_> = steps.into_iter().map(|step| Row::of(step, Some(attempt.run))).collect();
        stream::iter(rows)
            .for_each_concurrent(ROWS_AT_ONCE, |row| async move { self.sink.post(&row).await })
            .await;
    }
}
