//! Runs steps so that any of them can be killed, repeated or overtaken.
//!
//! A worker takes its step's Lease and then reads the state. A newer attempt writes the state and then waits
//! for the Leases. So either the worker sees that it is superseded, or the newer attempt waits for it.

mod begin;
mod lanes;
mod turn;

use std::sync::Arc;

use futures::{StreamExt, stream};
use gco_aws::Aws;
use gco_k8s::{Cluster, Lease, LeaseSpec, ObjectSet, Progress};
use tokio::time::Instant;

pub(crate) use self::lanes::LaneTurn;
pub(crate) use self::turn::Turn;
use crate::state::{Attempt, Step, Store, WriteQueue};
use crate::status::{Board, Row};
use crate::{Error, NAMESPACE};

const PROJECT_LABEL: &str = "gco.io/project";
const STEP_LABEL: &str = "gco.io/step";
const ROWS_AT_ONCE: usize = 4;

/// One project's add-ons on one cluster.
#[derive(Clone)]
pub struct Engine {
    pub(crate) project: String,
    pub(crate) cluster: Cluster,
    pub(crate) aws: Option<Aws>,
    pub(crate) board: Arc<dyn Board>,
    pub(crate) state_writes: WriteQueue,
}

impl Engine {
    /// Without `aws`, nothing is published, and credentials are loaded only if a chart or secret needs them.
    pub fn new(
        project: &str,
        cluster: Cluster,
        aws: Option<Aws>,
        board: Arc<dyn Board>,
    ) -> Result<Self, Error> {
        crate::input::check_project_name(project)?;
        // A kubeconfig's namespace must not move objects that a function would put in `default`.
        Ok(Self {
            project: project.to_owned(),
            cluster: cluster.with_default_namespace("default"),
            aws,
            board,
            state_writes: WriteQueue::default(),
        })
    }

    pub(crate) fn store(&self) -> Store {
        Store::new(&self.cluster, &self.project, self.state_writes.clone())
    }

    pub(crate) fn set(&self, name: &str) -> ObjectSet {
        ObjectSet::new(&self.cluster, &format!("{}/{name}", self.project))
    }

    /// Whether an object set's owner is one of this project's.
    pub(crate) fn owns(&self, owner: &str) -> bool {
        owner.split_once('/').is_some_and(|(project, _)| project == self.project)
    }

    /// The objects of a release's pinned CRD bundles.
    pub(crate) fn pinned_set(&self, release: &str) -> ObjectSet {
        self.set(&format!("crds/{release}"))
    }

    /// Does `work` under a step's Lease, with an engine that stops writing before the Lease can expire.
    async fn under_lease<T, F>(
        &self,
        step: &str,
        attempt: Option<&Attempt>,
        deadline: Instant,
        work: impl FnOnce(Self) -> F,
    ) -> Result<Progress<T>, Error>
    where
        F: Future<Output = Result<Progress<T>, Error>>,
    {
        let holder = attempt.and_then(|attempt| attempt.execution.rsplit(':').next()).unwrap_or("task");
        // No project has a dot in its name, so two projects never share a Lease.
        let mut spec =
            LeaseSpec::new(NAMESPACE, &format!("gco.{}.{}", self.project, step.replace('_', "--")), holder);
        spec.labels = [(PROJECT_LABEL, self.project.as_str()), (STEP_LABEL, step)]
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .into();
        let lease = gco_k8s::done!(Lease::acquire(&self.cluster, &spec, deadline).await?);
        let result = work(Self { cluster: self.cluster.with_write_gate(lease.gate()), ..self.clone() }).await;
        if let Err(error) = lease.release().await {
            tracing::warn!(step, %error, "the Lease was not released, and will expire");
        }
        result
    }

    async fn post<'a>(&self, steps: impl IntoIterator<Item = &'a Step>, attempt: &Attempt) {
        let rows: Vec<_> = steps.into_iter().map(|step| Row::of(step, Some(attempt.run))).collect();
        stream::iter(rows)
            .for_each_concurrent(ROWS_AT_ONCE, |row| async move { self.board.post(&row).await })
            .await;
    }
}
