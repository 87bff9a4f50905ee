//! `helm upgrade --install`: installs, upgrades or repairs a release, and undoes a failed atomic revision.

use std::time::{Duration, SystemTime};

use gco_k8s::{Cluster, LastApplied, Object};
use gco_resume::{Progress, Resumable, Stop, clock};
use serde_json::json;
use tokio::time::Instant;

use crate::apply::{self, Applier};
use crate::decide::{Current, Decision, decide, keep_if_deployed, select};
use crate::history::{Head, History, merge_labels};
use crate::journal::{Goal, Journal, Origin, Stage};
use crate::manifest::{self, Item};
use crate::operation::Operation;
use crate::rollout::{self, Content};
use crate::session::Session;
use crate::store::Store;
use crate::{Error, Outcome, ReleaseSpec, RollbackSpec, Rollout, UninstallSpec, render, rollback, uninstall};

/// If no call has continued the wait for an unchanged release for this long, its timeout starts again.
const ABANDONED_WAIT: Duration = Duration::from_secs(20 * 60);

/// Brings a release to `spec`, by whatever that takes: an install, an upgrade, a repair or nothing at all.
///
/// If the handle has a read cache, the first decision rests on that. It is checked again before anything is written.
pub async fn upgrade_install(
    cluster: &Cluster,
    spec: &ReleaseSpec,
    deadline: Instant,
) -> Result<Progress<Outcome>, Error> {
    spec.validate()?;
    let mut session = Session::new(cluster, &spec.id, deadline)?;
    let result = Box::pin(converge(&mut session, spec, cluster)).await;
    session.close(result).await
}

async fn converge(session: &mut Session, spec: &ReleaseSpec, first: &Cluster) -> Resumable<Outcome, Error> {
    let mut first = Some(Store::new(&first.with_deadline(session.deadline), &spec.id)?);
    let inputs = spec.inputs();
    let needs_undo = |history: &History| {
        let journal = history.newest().and_then(|head| head.journal.as_ref());
        spec.atomic && journal.is_some_and(|journal| journal.undoes.as_ref() == Some(&inputs))
    };
    loop {
        let reader = first.take().as_ref().unwrap_or(&session.store).with_read_cache();
        let history = reader.history().await?;
        if needs_undo(&history) {
            if session.lock(&history).await? {
                return Err(Box::pin(undo(session, spec, &history)).await?.into());
            }
            continue;
        }
        let decision = match Box::pin(keep_if_deployed(&reader, spec, &inputs, &history)).await? {
            Some(current) => Decision::Keep(Box::new(current)),
            None => Box::pin(decide(&reader, spec, &inputs, &history)).await?,
        };
        let (operation, content) = match decision {
            Decision::Keep(current) if !needs_lease(&current, spec) => {
                return Box::pin(keep(session, spec, *current, &reader.cluster)).await;
            }
            Decision::Keep(current) if session.lock(&history).await? => {
                return Box::pin(keep(session, spec, *current, &session.store.cluster)).await;
            }
            Decision::Resume if session.lock(&history).await? => {
                Box::pin(resume(session, spec, &history)).await?
            }
            Decision::Keep(_) | Decision::Resume => continue,
            Decision::Start(draft) => {
                if history.newest().is_none() && lacks_namespace(&reader.cluster, spec).await? {
                    Box::pin(create_namespace(session, spec, &draft.content.items)).await?;
                }
                if !session.lock(&history).await?
                    || !session.abandon_pending(&history, spec.rollout.timeout).await?
                {
                    continue;
                }
                draft.begin(session, spec.effective_rollout()).await?
            }
        };
        drop(reader);
        let can_undo =
            matches!(operation.journal.goal, Goal::Deploy { origin: Origin::Nothing | Origin::Deployed });
        let undoes = (spec.atomic && can_undo).then_some(inputs.as_str());
        match Box::pin(rollout::run(operation, content, spec.crds, undoes)).await {
            Err(Stop::Failed(Error::Failed { .. }))
                if undoes.is_some() && needs_undo(&session.store.history().await?) => {}
            ended => return ended,
        }
    }
}

async fn resume(
    session: &Session,
    spec: &ReleaseSpec,
    history: &History,
) -> Result<(Operation, Content), Error> {
    let (store, mut operation) =
        (&session.store, Operation::resume(session, history, spec.effective_rollout()).await?);
    relabel(store, &mut operation.stored.head, spec).await?;
    let stage = operation.journal.stage;
    let crds = if stage <= Stage::Objects { render::crds(&store.cluster, spec).await? } else { Vec::new() };
    let content = Content::resume(store, history, &operation.stored.record, stage, crds).await?;
    Ok((operation, content))
}

async fn relabel(store: &Store, head: &mut Head, spec: &ReleaseSpec) -> Result<(), Error> {
    let (labels, journal) = (merge_labels(&head.labels, &spec.labels), head.journal.clone());
    store.annotate(head, &labels, journal.as_ref()).await
}

/// Whether the namespace has to be created, and an error if the spec does not allow that. If the namespace may not be
/// read, assume that it exists: the first write fails if it does not.
pub async fn lacks_namespace(cluster: &Cluster, spec: &ReleaseSpec) -> Result<bool, Error> {
    let lacks = match cluster.get(&manifest::namespace_of(&spec.id)).await {
        Err(error) if error.is_denied() => false,
        namespace => namespace?.is_none_or(|namespace| namespace.is_terminating()),
    };
    if lacks && !spec.create_namespace {
        let name = &spec.id.namespace;
        return Err(Error::Invalid(format!(
            "the namespace {name} does not exist or is being deleted; create it, or have it created (--create-namespace)"
        )));
    }
    Ok(lacks)
}

/// Creates the release's namespace, once one that is being deleted has gone. One that has appeared is left alone.
async fn create_namespace(session: &Session, spec: &ReleaseSpec, items: &[Item]) -> Resumable<(), Error> {
    let (cluster, reference) = (&session.store.cluster, manifest::namespace_of(&spec.id));
    let name = &reference.name;
    let mut namespace = Object::new(
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {"name": name}}}),
    )?;
    // If the chart has the namespace too, a retry must recognise it as the release's own.
    if items.iter().any(|item| item.object.reference() == reference) {
        manifest::mark_owned(&mut namespace, &spec.id);
    }
    let options = apply::options(false);
    if cluster.try_create(&namespace, &options).await.is_some() {
        return Ok(());
    }
    let expiry = clock::after(spec.rollout.timeout);
    if let Some(terminating) = cluster.get(&reference).await?.filter(Object::is_terminating) {
        match cluster.wait_gone(&reference, terminating.uid(), session.deadline.min(expiry)).await? {
            Progress::Pending(awaited) if Instant::now() >= expiry => {
                return Err(Error::Timeout { timeout: spec.rollout.timeout, awaited, webhook: None }.into());
            }
            progress => progress.done()?,
        }
    }
    if cluster.get(&reference).await?.is_none() {
        cluster.apply_over(&namespace, None, LastApplied::Unknown, &options).await?;
    }
    Ok(())
}

fn needs_lease(current: &Current, spec: &ReleaseSpec) -> bool {
    let head = &current.stored.head;
    let interrupts = head.goal().is_some_and(|goal| !matches!(goal, Goal::Await { .. }));
    current.needs_repair() || interrupts || merge_labels(&head.labels, &spec.labels) != head.labels
}

/// Repairs and awaits the deployed revision. A journal is stored only if that is not done by the call's deadline.
///
/// The wait begins from whatever `seen` has in its read cache.
async fn keep(
    session: &Session,
    spec: &ReleaseSpec,
    current: Current,
    seen: &Cluster,
) -> Resumable<Outcome, Error> {
    let Current { mut stored, content, mut crds_are_due, mut to_repair } = current;
    relabel(&session.store, &mut stored.head, spec).await?;
    let is_recent = |seen| clock::age(seen) < ABANDONED_WAIT;
    let (mut repaired, since) = match stored.head.journal {
        Some(Journal { goal: Goal::Await { repaired, seen }, since, .. }) if is_recent(seen) => {
            (repaired, since)
        }
        _ => (false, SystemTime::now()),
    };
    let journal =
        Journal { since, waiting: true, ..Journal::new(Goal::Await { repaired, seen: SystemTime::now() }) };
    let mut operation = Operation::new(session, stored, journal, spec.effective_rollout());
    let mut applier = Applier::new(&content.items, seen);
    let result = loop {
        let attempt: Resumable<(), Error> = async {
            if crds_are_due {
                applier.crds(&mut operation, &content.crds, spec.crds).await?;
            }
            applier.objects(&mut operation, &select(&content.items, &to_repair), &content.previous).await?;
            (crds_are_due, to_repair) = Default::default();
            if operation.rollout.wait {
                Ok(operation.while_leased(applier.ready(&operation, &content.items)).await?.done()?)
            } else {
                Ok(())
            }
        }
        .await;
        repaired |= applier.changed;
        operation.journal.goal = Goal::Await { repaired, seen: SystemTime::now() };
        let Err(stop) = attempt else { break Ok(()) };
        match operation.retry_or_stop(stop).await {
            Ok(()) => {}
            Err(Stop::Failed(error)) if error.is_terminal() => break Err(error),
            Err(stop) => return Err(stop),
        }
    };
    operation.discard_journal().await?;
    result?;
    // A worker that died after its last write left a Lease that nothing else would remove.
    let _ = session.await_other_workers(Instant::now()).await;
    Ok(operation.outcome())
}

/// Rolls back or uninstalls a failed atomic revision. Returns the error to report, since the call has failed whether
/// or not that works.
async fn undo(session: &mut Session, spec: &ReleaseSpec, history: &History) -> Resumable<Error, Error> {
    let inputs = &spec.inputs();
    let cause = session.store.load(history.next_revision() - 1).await?.record.failure;
    let (id, rollout) = (spec.id.clone(), Rollout { spare_adopted: true, ..spec.effective_rollout() });
    let undone = match history.baseline().map(|head| head.revision) {
        Some(revision) => {
            let target = RollbackSpec { id, revision: Some(revision), rollout };
            let rolled_back = Box::pin(rollback::run(session, &target, Some((inputs, &cause)))).await;
            rolled_back.map(|_| format!("was rolled back to revision {revision}"))
        }
        None => {
            let target = UninstallSpec {
                wait: true,
                timeout: rollout.timeout,
                no_hooks: rollout.no_hooks,
                ..UninstallSpec::new(id)
            };
            Box::pin(uninstall::run(session, &target, Some(inputs))).await.map(|_| "was uninstalled".into())
        }
    };
    let undoing = match undone {
        Err(Stop::Failed(error)) if error.is_terminal() => {
            give_up_undo(&session.store).await?;
            format!("could not be undone ({error})")
        }
        undone => undone?,
    };
    Ok(Error::Undone { release: spec.id.clone(), undoing, cause })
}

/// Lets the next call try the upgrade again, rather than an undo that cannot work.
async fn give_up_undo(store: &Store) -> Result<(), Error> {
    let Some(mut head) = store.history().await?.newest().cloned() else { return Ok(()) };
    let labels = head.labels.clone();
    store.annotate(&mut head, &labels, None).await
}
