//! One call's access to a release: its deadline, and the Lease that keeps other gco workers out.
//!
//! - A call reads and decides without the Lease, takes it, and then checks that the records have not changed.
//! - While the Lease is held, every write passes its gate.
//! - Helm takes no Lease, so its pending revision counts as abandoned only after a whole timeout without a change.
//! - A user who may not use Leases works without one, as Helm does, and treats every pending revision as Helm's.

use std::sync::Arc;
use std::time::Duration;

use gco_k8s::{Cluster, Lease, LeaseSpec, Object, Reason, WriteGate};
use gco_resume::{Progress, Resumable, Stop, clock};
use tokio::time::Instant;

use crate::history::{Head, History};
use crate::store::Store;
use crate::{Error, ReleaseId, Status};

const LEASE_LABEL: &str = "gco.io/release";

pub struct Session {
    pub store: Store,
    pub deadline: Instant,
    /// The Lease, and the cluster handle as it was without the Lease's gate.
    lease: Option<(Lease, Cluster)>,
}

impl Session {
    pub fn new(cluster: &Cluster, id: &ReleaseId, deadline: Instant) -> Result<Self, Error> {
        Ok(Self {
            store: Store::new(&cluster.without_read_cache().with_deadline(deadline), id)?,
            deadline,
            lease: None,
        })
    }

    /// Takes the Lease. False if the records changed after `seen` was read, so that decisions are stale.
    pub async fn lock(&mut self, seen: &History) -> Resumable<bool, Error> {
        if self.lease.is_none() {
            let Store { cluster, id } = &self.store;
            let mut spec = LeaseSpec::new(&id.namespace, &format!("gco.release.{}", id.name), "gco");
            spec.labels.insert(LEASE_LABEL.into(), id.name.clone());
            match Lease::acquire(cluster, &spec, self.deadline).await {
                Err(error) if error.reason() == Some(&Reason::Forbidden) => {
                    tracing::warn!(%error, "working without the release's Lease")
                }
                acquired => {
                    let lease = acquired?.done()?;
                    let gated = cluster.with_write_gate(lease.gate());
                    self.lease = Some((lease, std::mem::replace(&mut self.store.cluster, gated)));
                }
            }
        }
        Ok(self.store.history().await? == *seen)
    }

    /// Waits until `deadline` for another worker's Lease, and deletes one that a dead worker left.
    pub async fn await_other_workers(&self, deadline: Instant) -> Resumable<(), Error> {
        let Store { cluster, id } = &self.store;
        if self.lease.is_some() {
            return Ok(());
        }
        let selector = format!("{LEASE_LABEL}={}", id.name);
        match Lease::wait_released(cluster, &id.namespace, &selector, deadline).await {
            Err(error) if error.reason() == Some(&Reason::Forbidden) => Ok(()),
            released => Ok(released?.done()?),
        }
    }

    /// Marks the newest revision failed if it is pending. While the Lease is held, no gco worker is on it.
    ///
    /// False if the record changed meanwhile, as when Helm is still running, so that the caller must decide again.
    pub async fn abandon_pending(&self, history: &History, timeout: Duration) -> Resumable<bool, Error> {
        let Some(head) = history.newest().filter(|head| head.status.is_pending()) else { return Ok(true) };
        let may_be_active = head.journal.is_none() || self.lease.is_none();
        if may_be_active && self.helm_is_active(head, timeout).await? {
            return Ok(false);
        }
        let mut stored = self.store.load(head.revision).await?;
        if stored.head != *head {
            return Ok(false);
        }
        if let Some(journal) = stored.head.journal.take() {
            journal.copy_hook_runs(&mut stored.record);
        }
        stored.record.info.status = Status::Failed;
        stored.record.info.description = format!("Interrupted while {}: its worker is gone", head.status);
        self.store.replace(&mut stored).await?;
        tracing::warn!(release = %self.store.id, revision = head.revision, "marked an abandoned revision failed");
        Ok(true)
    }

    /// Waits for Helm to change a pending record. False once the record has not changed for `timeout`.
    async fn helm_is_active(&self, head: &Head, timeout: Duration) -> Resumable<bool, Error> {
        // Helm's timestamps are whole seconds.
        let presumed_dead =
            clock::expiry(head.touched.into(), timeout.saturating_add(Duration::from_secs(1)));
        let awaited = format!("Helm may be at work on revision {}, which is {}", head.revision, head.status);
        let changed = |secret: Option<&Object>| match secret.and_then(Object::resource_version) {
            Some(version) if version == head.resource_version => Progress::Pending(awaited.clone()),
            _ => Progress::Done(()),
        };
        let (secret, until) = (self.store.secret(head.revision), self.deadline.min(presumed_dead));
        match self.store.cluster.watch_object(&secret, until, changed).await? {
            Progress::Done(()) => Ok(true),
            Progress::Pending(_) if Instant::now() >= presumed_dead => Ok(false),
            Progress::Pending(awaited) => Err(Stop::Pending(awaited)),
        }
    }

    /// The gate of the Lease, while it is held.
    pub fn gate(&self) -> Option<Arc<dyn WriteGate>> {
        self.lease.as_ref().map(|(lease, _)| lease.gate())
    }

    pub async fn unlock(&mut self) {
        let Some((lease, ungated)) = self.lease.take() else { return };
        self.store.cluster = ungated;
        if let Err(error) = lease.release().await {
            tracing::warn!(%error, "the release's Lease is left to expire");
        }
    }

    pub async fn close<T>(mut self, result: Resumable<T, Error>) -> Result<Progress<T>, Error> {
        self.unlock().await;
        Progress::of(result)
    }
}
