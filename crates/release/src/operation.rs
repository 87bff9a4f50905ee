//! An install, upgrade, rollback, uninstall, repair or test under way on one revision, with its journal and its timeout.

use std::sync::Arc;
use std::time::Duration;

use gco_k8s::{Cluster, WriteGate};
use gco_resume::{Progress, Resumable, Stop, clock};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::history::History;
use crate::journal::Journal;
use crate::session::Session;
use crate::store::{Store, Stored};
use crate::{Error, Outcome, Rollout, Status};

const RETRY_PAUSE: Duration = Duration::from_millis(500);
const UNSAVED_WAIT: Duration = Duration::from_secs(1);
const MAX_CAUSE_BYTES: usize = 1500;

pub struct Operation {
    pub store: Store,
    pub stored: Stored,
    /// May be ahead of the stored journal until [`Self::save`].
    pub journal: Journal,
    pub rollout: Rollout,
    pub deadline: Instant,
    lease: Option<Arc<dyn WriteGate>>,
}

impl Operation {
    pub fn new(session: &Session, stored: Stored, mut journal: Journal, rollout: Rollout) -> Self {
        if !journal.waiting {
            journal.restart_clock();
        }
        Self {
            store: session.store.clone(),
            stored,
            journal,
            rollout,
            deadline: session.deadline,
            lease: session.gate(),
        }
    }

    /// Continues the journal of the newest record.
    pub async fn resume(session: &Session, history: &History, rollout: Rollout) -> Result<Self, Error> {
        let stored = session.store.load(history.newest().map_or(0, |head| head.revision)).await?;
        let journal =
            stored.head.journal.clone().ok_or_else(|| Error::Interrupted(session.store.id.clone()))?;
        Ok(Self::new(session, stored, journal, rollout))
    }

    /// When the present step must stop waiting.
    pub fn until(&self) -> Instant {
        self.deadline.min(clock::expiry(self.journal.since, self.rollout.timeout))
    }

    /// The store, with [`Self::cluster`] as its handle.
    pub fn step_store(&self) -> Store {
        Store { cluster: self.cluster(), id: self.store.id.clone() }
    }

    /// A handle whose retries end with the present step.
    pub fn cluster(&self) -> Cluster {
        self.store.cluster.with_deadline(self.until())
    }

    /// Ends a wait once the Lease is lost: whoever took it may have removed what is awaited.
    pub async fn while_leased<T>(
        &self,
        wait: impl Future<Output = Result<T, gco_k8s::Error>>,
    ) -> Result<T, Error> {
        let Some(lease) = &self.lease else { return Ok(wait.await?) };
        let lost = async {
            loop {
                sleep(RETRY_PAUSE).await;
                match lease.check().await {
                    Err(error) if error.is_gate_closed() => return error,
                    _ => {}
                }
            }
        };
        tokio::select! {
            ended = wait => Ok(ended?),
            error = lost => Err(error.into()),
        }
    }

    /// Runs a wait. Unless that ends within moments, it saves the journal, so that a later call continues its clock.
    pub async fn wait_for(
        &mut self,
        wait: impl Future<Output = Result<Progress<()>, gco_k8s::Error>>,
    ) -> Resumable<(), Error> {
        let mut wait = Box::pin(wait);
        let ended = match timeout(UNSAVED_WAIT, &mut wait).await {
            Ok(ended) => ended?,
            Err(_) => {
                self.save_waiting().await?;
                self.while_leased(wait).await?
            }
        };
        Ok(ended.done()?)
    }

    pub async fn save(&mut self) -> Result<(), Error> {
        if self.journal.goal.is_test() {
            return self.store.annotate_tests(&mut self.stored.head, &self.journal).await;
        }
        let labels = self.stored.head.labels.clone();
        self.store.annotate(&mut self.stored.head, &labels, Some(&self.journal)).await
    }

    /// Saves, and keeps the clock running until the next call, even if this one is killed.
    pub async fn save_waiting(&mut self) -> Result<(), Error> {
        self.journal.waiting = true;
        self.save().await
    }

    pub async fn discard_journal(&mut self) -> Result<(), Error> {
        let labels = self.stored.head.labels.clone();
        self.store.annotate(&mut self.stored.head, &labels, None).await
    }

    /// Rewrites the record with a new status and the hooks' results, and `journal` in place of the stored one.
    pub async fn set_status(
        &mut self,
        status: Status,
        description: &str,
        journal: Option<Journal>,
    ) -> Result<(), Error> {
        let mut next = Stored { head: self.stored.head.clone(), record: self.stored.record.clone() };
        self.journal.copy_hook_runs(&mut next.record);
        next.record.info.status = status;
        next.record.info.description = description.into();
        next.head.journal = journal;
        self.store.replace(&mut next).await?;
        self.stored = next;
        Ok(())
    }

    /// Handles a step that did not finish. After a wait or a transient error it pauses, and returns `Ok` to try again,
    /// unless the timeout or the call's deadline has passed. Any other error is passed on.
    pub async fn retry_or_stop(&mut self, stop: Stop<Error>) -> Resumable<(), Error> {
        let (awaited, webhook) = match &stop {
            Stop::Pending(awaited) => (awaited.clone(), None),
            Stop::Failed(Error::Cluster(error)) if error.is_transient() && !error.is_gate_closed() => {
                (error.to_string(), error.unreachable_webhook().map(String::from))
            }
            _ => return Err(stop),
        };
        sleep_until(self.until().min(clock::after(RETRY_PAUSE))).await;
        if clock::age(self.journal.since) >= self.rollout.timeout {
            return Err(Error::Timeout { timeout: self.rollout.timeout, awaited, webhook }.into());
        }
        if Instant::now() >= self.deadline {
            self.save_waiting().await?;
            // Return an unreachable webhook as an error, not as pending, so that the caller can see which it is.
            return Err(if webhook.is_some() { stop } else { Stop::Pending(awaited) });
        }
        Ok(())
    }

    /// Marks every other deployed or uninstalling revision as superseded.
    pub async fn supersede_others(&self) -> Result<(), Error> {
        if self.stored.head.revision == 1 {
            return Ok(());
        }
        for head in self.store.history().await?.all() {
            if head.revision != self.stored.head.revision
                && matches!(head.status, Status::Deployed | Status::Uninstalling)
                && let Some(mut other) = self.store.find(head.revision).await?
            {
                other.record.info.status = Status::Superseded;
                (other.head.journal, other.head.tests) = (None, None);
                self.store.replace(&mut other).await?;
            }
        }
        Ok(())
    }

    pub fn outcome(self) -> Outcome {
        let Stored { head, record } = self.stored;
        Outcome {
            action: self.journal.goal.action(),
            release: record.summary(head.labels),
            warnings: self.journal.warnings,
            notes: record.info.notes,
        }
    }
}

/// An error's text, short enough to store.
pub fn stored_cause(error: &Error) -> String {
    let mut text = error.to_string();
    text.truncate(text.floor_char_boundary(MAX_CAUSE_BYTES));
    text
}
