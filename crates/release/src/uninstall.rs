//! `helm uninstall`: runs the delete hooks, and removes a release's objects and records.

use gco_k8s::{Cluster, Object};
use gco_resume::{Progress, Resumable, Stop};
use jiff::Timestamp;
use tokio::time::Instant;

use crate::history::History;
use crate::journal::{Goal, Journal, Stage};
use crate::operation::Operation;
use crate::previous::PreviousObjects;
use crate::session::Session;
use crate::store::Store;
use crate::{Error, Rollout, Status, UninstallOutcome, UninstallSpec, apply, hooks, manifest};

const MAX_KEPT_LISTED: usize = 100;

/// Removes a release in whatever state it is. CRDs from `crds/` and objects with a resource policy stay.
pub async fn uninstall(
    cluster: &Cluster,
    spec: &UninstallSpec,
    deadline: Instant,
) -> Result<Progress<UninstallOutcome>, Error> {
    let mut session = Session::new(cluster, &spec.id, deadline)?;
    let result = Box::pin(run(&mut session, spec, None)).await;
    session.close(result).await
}

/// `undoes` gives the inputs of the atomic install that this uninstall undoes.
pub(crate) async fn run(
    session: &mut Session,
    spec: &UninstallSpec,
    undoes: Option<&str>,
) -> Resumable<UninstallOutcome, Error> {
    let (history, namespace_terminating) = loop {
        let history = session.store.history().await?;
        let Some(newest) = history.newest() else {
            // A live worker may be about to store the first record.
            session.await_other_workers(session.deadline).await?;
            if session.store.history().await? == history {
                return Ok(UninstallOutcome::Absent);
            }
            continue;
        };
        if spec.required_labels.iter().any(|(key, value)| newest.labels.get(key) != Some(value)) {
            return Ok(UninstallOutcome::NotOwned);
        }
        if newest.status == Status::Uninstalled && spec.keep_history {
            return Ok(UninstallOutcome::Absent);
        }
        match session.lock(&history).await {
            Ok(true) if session.abandon_pending(&history, spec.timeout).await? => break (history, false),
            Ok(_) => {}
            // A terminating namespace refuses new Leases and hooks. Go on without them, because the release may have
            // objects elsewhere.
            Err(Stop::Failed(Error::Cluster(error)))
                if error.is_denied() && namespace_is_terminating(&session.store).await =>
            {
                break (history, true);
            }
            Err(stop) => return Err(stop),
        }
    };

    let stored = session.store.load(history.next_revision() - 1).await?;
    let mut journal =
        stored.head.journal.clone().filter(|journal| journal.goal == Goal::Uninstall).unwrap_or_else(|| {
            let stage = match stored.head.status {
                Status::Uninstalled => Stage::Finish,
                Status::Uninstalling if stored.record.finished_hooks("pre-delete") => Stage::Objects,
                _ => Stage::PreHooks,
            };
            let never_deployed = history.baseline().is_none() && stored.head.status != Status::Uninstalling;
            Journal { stage, never_deployed, ..Journal::new(Goal::Uninstall) }
        });
    journal.undoes = undoes.map(Into::into);
    let rollout = Rollout {
        wait: spec.wait,
        timeout: spec.timeout,
        no_hooks: spec.no_hooks || namespace_terminating,
        spare_adopted: spec.spare_adopted,
        ..Rollout::default()
    };
    let mut operation = Operation::new(session, stored, journal, rollout);
    let mut uninstaller =
        Uninstaller { history, keep_history: spec.keep_history, previous: None, late_failure: None };
    match Box::pin(uninstaller.stages(&mut operation)).await {
        Err(Stop::Failed(error)) if error.is_terminal() => {
            // The next uninstall starts afresh: with a new clock, and with any hook that failed.
            operation.discard_journal().await?;
            return Err(error.into());
        }
        other => other?,
    }
    Box::pin(uninstaller.finish(session, &mut operation)).await?;
    if let Some(error) = uninstaller.late_failure {
        return Err(Error::Hook(format!("release {} was uninstalled, but its {error}", spec.id)).into());
    }
    Ok(UninstallOutcome::Uninstalled { kept: operation.journal.kept, warnings: operation.journal.warnings })
}

async fn namespace_is_terminating(store: &Store) -> bool {
    matches!(store.cluster.get(&manifest::namespace_of(&store.id)).await, Ok(Some(live)) if live.is_terminating())
}

struct Uninstaller {
    history: History,
    keep_history: bool,
    previous: Option<PreviousObjects>,
    /// A failed post-delete hook, which is reported once the release is gone.
    late_failure: Option<String>,
}

impl Uninstaller {
    async fn stages(&mut self, operation: &mut Operation) -> Resumable<(), Error> {
        if operation.journal.stage <= Stage::PreHooks {
            // The record keeps its status meanwhile, so that after a failed hook the release is as it was.
            if let Some(failure) = Self::hooks(operation, "pre-delete").await? {
                let message = format!("{failure}; fix the hook, or uninstall without hooks (--no-hooks)");
                return Err(Error::Hook(message).into());
            }
            operation.journal.enter(Stage::Objects);
            operation.stored.record.info.deleted = Some(Timestamp::now().to_string());
            let journal = operation.journal.clone();
            operation.set_status(Status::Uninstalling, "Deletion in progress", Some(journal)).await?;
        }
        if operation.journal.stage == Stage::Objects {
            operation.save().await?;
            while let Err(stop) = self.delete_objects(operation).await {
                operation.retry_or_stop(stop).await?;
            }
            operation.journal.enter(Stage::PostHooks);
        }
        if operation.journal.stage == Stage::PostHooks {
            self.late_failure = Self::hooks(operation, "post-delete").await?;
        }
        Ok(())
    }

    /// Runs an event's hooks, and returns the failure of one. If the release was never deployed, its hooks may lack
    /// what they need, so a failure is only a warning.
    async fn hooks(operation: &mut Operation, event: &str) -> Resumable<Option<String>, Error> {
        let failure = match hooks::run(operation, event).await {
            Err(Stop::Failed(Error::Hook(failure))) => failure,
            other => return other.map(|()| None),
        };
        if !operation.journal.never_deployed {
            return Ok(Some(failure));
        }
        operation.journal.warn([failure]);
        Ok(None)
    }

    async fn previous(&mut self, operation: &Operation) -> Result<&PreviousObjects, Error> {
        let Operation { store, stored, .. } = operation;
        let previous = match self.previous.take() {
            Some(previous) => previous,
            None => PreviousObjects::of_uninstall(store, &self.history, &stored.record).await?,
        };
        Ok(self.previous.insert(previous))
    }

    /// Deletes webhooks and the objects of the chart's own CRDs first, while the chart's controller is still there to
    /// clear finalizers.
    async fn delete_objects(&mut self, operation: &mut Operation) -> Resumable<(), Error> {
        let previous = self.previous(operation).await?;
        let store = operation.step_store();
        let prune = previous.on_uninstall(&store, operation.rollout.spare_adopted).await?;
        prune.secure(&store.cluster).await?;
        operation.journal.kept = prune.kept.iter().take(MAX_KEPT_LISTED).map(ToString::to_string).collect();
        operation.journal.warn(prune.warnings);

        let goes_first = |live: &Object| {
            live.group() == "admissionregistration.k8s.io" || previous.definitions.scope_of(live).is_some()
        };
        let (first, rest): (Vec<_>, Vec<_>) = prune.to_delete.into_iter().partition(goes_first);
        for group in [first, rest] {
            apply::delete(&store.cluster, &group).await?;
            if operation.rollout.wait {
                store.cluster.wait_all_gone(&group, operation.until()).await?.done()?;
            }
        }
        Ok(())
    }

    /// Deletes or closes the records. A namespace that the chart owns goes with them.
    async fn finish(&mut self, session: &mut Session, operation: &mut Operation) -> Resumable<(), Error> {
        if self.keep_history {
            operation.supersede_others().await?;
            return Ok(operation.set_status(Status::Uninstalled, "Uninstallation complete", None).await?);
        }
        let previous = self.previous(operation).await?;
        let namespace = previous.own_namespace(&operation.store, operation.rollout.spare_adopted).await?;
        let mut store = operation.store.clone();
        if namespace.is_some() {
            // The Lease would vanish with the namespace, and close the gate before the records are deleted.
            session.unlock().await;
            store = session.store.clone();
        }
        apply::delete(&store.cluster, namespace.as_slice()).await?;
        // Oldest first, so that the record with the journal goes last.
        for head in self.history.all() {
            store.delete(head).await?;
        }
        let namespace = namespace.filter(|_| operation.rollout.wait);
        match store.cluster.wait_all_gone(namespace.as_slice(), operation.until()).await? {
            Progress::Pending(awaited) if Instant::now() < operation.deadline => {
                Err(Error::Timeout { timeout: operation.rollout.timeout, awaited, webhook: None }.into())
            }
            progress => Ok(progress.done()?),
        }
    }
}
