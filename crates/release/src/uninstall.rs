//! `helm uninstall`.

use gco_k8s::{Cluster, Object};
use gco_resume::{Progress, Resumable, Stop};
use jiff::Timestamp;
use tokio::time::Instant;

use crate::history::History;
use crate::journal::{Goal, Journal, Stage};
use crate::past::Past;
use crate::session::Session;
use crate::store::Store;
use crate::work::Work;
use crate::{Error, Removal, Rollout, Status, UninstallSpec, apply, hooks, manifest};

const MAX_KEPT_LISTED: usize = 100;

/// Removes a release in whatever state it is. CRDs from `crds/` and objects with a resource policy stay.
pub async fn uninstall(
    cluster: &Cluster,
    spec: &UninstallSpec,
    deadline: Instant,
) -> Result<Progress<Removal>, Error> {
    let mut session = Session::new(cluster, &spec.id, deadline)?;
    let result = Box::pin(run(&mut session, spec, None)).await;
    session.close(result).await
}

/// `undoes` gives the inputs of the atomic install that this uninstall undoes.
pub(crate) async fn run(
    session: &mut Session,
    spec: &UninstallSpec,
    undoes: Option<&str>,
) -> Resumable<Removal, Error> {
    let (history, doomed_namespace) = loop {
        let history = session.store.history().await?;
        let Some(newest) = history.newest() else {
            // A live worker may be about to store the first record.
            session.outwait_workers(session.deadline).await?;
            if session.store.history().await? == history {
                return Ok(Removal::Absent);
            }
            continue;
        };
        if spec.required_labels.iter().any(|(key, value)| newest.labels.get(key) != Some(value)) {
            return Ok(Removal::NotOwned);
        }
        if newest.status == Status::Uninstalled && spec.keep_history {
            return Ok(Removal::Absent);
        }
        match session.lock(&history).await {
            Ok(true) if session.abandon_pending(&history, spec.timeout).await? => break (history, false),
            Ok(_) => {}
            // Such a namespace admits no Lease and no hook, but the release may have objects elsewhere.
            Err(Stop::Failed(Error::Cluster(error)))
                if error.is_denied() && namespace_is_going(&session.store).await =>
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
        no_hooks: spec.no_hooks || doomed_namespace,
        spare_adopted: spec.spare_adopted,
        ..Rollout::default()
    };
    let mut work = Work::new(session, stored, journal, rollout);
    let mut removal = Remover { history, past: None, late_failure: None };
    match Box::pin(removal.stages(&mut work)).await {
        Err(Stop::Failed(error)) if error.is_verdict() => {
            // The next uninstall starts afresh: with a new clock, and with any hook that failed.
            work.discard_journal().await?;
            return Err(error.into());
        }
        other => other?,
    }
    Box::pin(removal.finish(session, &mut work, spec.keep_history)).await?;
    match removal.late_failure {
        Some(error) => {
            Err(Error::Hook(format!("release {} was uninstalled, but its {error}", spec.id)).into())
        }
        None => Ok(Removal::Uninstalled { kept: work.journal.kept, warnings: work.journal.warnings }),
    }
}

async fn namespace_is_going(store: &Store) -> bool {
    matches!(store.cluster.get(&manifest::namespace_of(&store.id)).await, Ok(Some(live)) if live.is_terminating())
}

struct Remover {
    history: History,
    past: Option<Past>,
    /// A failed post-delete hook, which is reported once the release is gone.
    late_failure: Option<String>,
}

impl Remover {
    async fn stages(&mut self, work: &mut Work) -> Resumable<(), Error> {
        if work.journal.stage <= Stage::PreHooks {
            // The record keeps its status meanwhile, so that after a failed hook the release is as it was.
            if let Some(failure) = Self::hooks(work, "pre-delete").await? {
                let message = format!("{failure}; fix the hook, or uninstall without hooks (--no-hooks)");
                return Err(Error::Hook(message).into());
            }
            work.journal.enter(Stage::Objects);
            work.stored.record.info.deleted = Some(Timestamp::now().to_string());
            work.set_status(Status::Uninstalling, "Deletion in progress", Some(work.journal.clone())).await?;
        }
        if work.journal.stage == Stage::Objects {
            work.save().await?;
            while let Err(stop) = self.delete_objects(work).await {
                work.absorb(stop).await?;
            }
            work.journal.enter(Stage::PostHooks);
        }
        if work.journal.stage == Stage::PostHooks {
            self.late_failure = Self::hooks(work, "post-delete").await?;
        }
        Ok(())
    }

    /// Returns a hook's failure. In a release that never worked, hooks may lack what they need, so it only warns.
    async fn hooks(work: &mut Work, event: &str) -> Resumable<Option<String>, Error> {
        let failure = match hooks::run(work, event).await {
            Err(Stop::Failed(Error::Hook(failure))) => failure,
            other => return other.map(|()| None),
        };
        if !work.journal.never_deployed {
            return Ok(Some(failure));
        }
        work.journal.warn([failure]);
        Ok(None)
    }

    async fn past(&mut self, work: &Work) -> Result<&Past, Error> {
        let past = match self.past.take() {
            Some(past) => past,
            None => Past::of_uninstall(&work.store, &self.history, &work.stored.record).await?,
        };
        Ok(self.past.insert(past))
    }

    /// Objects of the chart's own kinds go before its controller, which may have to clear their finalizers.
    async fn delete_objects(&mut self, work: &mut Work) -> Resumable<(), Error> {
        let past = self.past(work).await?;
        let store = work.step_store();
        let fates = past.on_uninstall(&store, work.rollout.spare_adopted).await?;
        fates.secure(&store.cluster).await?;
        work.journal.kept = fates.kept.iter().take(MAX_KEPT_LISTED).map(ToString::to_string).collect();
        work.journal.warn(fates.warnings);

        let goes_first = |live: &Object| {
            live.group() == "admissionregistration.k8s.io" || past.definitions.scope_of(live).is_some()
        };
        let (first, rest): (Vec<_>, Vec<_>) = fates.doomed.into_iter().partition(goes_first);
        for group in [first, rest] {
            apply::delete(&store.cluster, &group).await?;
            if work.rollout.wait {
                store.cluster.wait_all_gone(&group, work.until()).await?.done()?;
            }
        }
        Ok(())
    }

    /// Deletes or closes the records. A namespace that the chart owns goes with them.
    async fn finish(
        &mut self,
        session: &mut Session,
        work: &mut Work,
        keep_history: bool,
    ) -> Resumable<(), Error> {
        if keep_history {
            work.supersede_others().await?;
            return Ok(work.set_status(Status::Uninstalled, "Uninstallation complete", None).await?);
        }
        let namespace = self.past(work).await?.own_namespace(&work.store, work.rollout.spare_adopted).await?;
        let mut store = work.store.clone();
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
        let namespace = namespace.filter(|_| work.rollout.wait);
        match store.cluster.wait_all_gone(namespace.as_slice(), work.until()).await? {
            Progress::Pending(awaited) if Instant::now() < work.deadline => {
                Err(Error::Timeout { timeout: work.rollout.timeout, awaited, webhook: None }.into())
            }
            progress => Ok(progress.done()?),
        }
    }
}
