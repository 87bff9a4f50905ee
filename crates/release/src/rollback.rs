//! `helm rollback`: makes a new revision from an earlier one.

use gco_k8s::Cluster;
use gco_resume::{Progress, Resumable};
use tokio::time::Instant;

use crate::history::{Head, History};
use crate::journal::Goal;
use crate::manifest::{self, Item};
use crate::operation::Operation;
use crate::record::{Info, Record};
use crate::rollout::{self, Content, Draft};
use crate::session::Session;
use crate::store::{Store, Stored};
use crate::{CrdPolicy, Definitions, Error, Outcome, RollbackSpec};

/// Makes a new revision from the manifest and hooks of an earlier one. Pending at `deadline`; fails with
/// [`Error::Invalid`] if there is no such revision.
pub async fn rollback(
    cluster: &Cluster,
    spec: &RollbackSpec,
    deadline: Instant,
) -> Result<Progress<Outcome>, Error> {
    let mut session = Session::new(cluster, &spec.id, deadline)?;
    let result = Box::pin(run(&mut session, spec, None)).await;
    session.close(result).await
}

/// `undoes` gives the inputs and the failure of the atomic revision that this rollback undoes.
pub(crate) async fn run(
    session: &mut Session,
    spec: &RollbackSpec,
    undoes: Option<(&str, &str)>,
) -> Resumable<Outcome, Error> {
    let goal = Goal::Rollback { requested: spec.revision };
    let (operation, content) = loop {
        let history = session.store.history().await?;
        let pending = history.newest().filter(|head| head.status.is_pending());
        if pending.and_then(Head::goal) == Some(&goal) {
            if session.lock(&history).await? {
                let operation = Operation::resume(session, &history, spec.rollout.clone()).await?;
                let (store, record) = (&session.store, &operation.stored.record);
                let crds = stored_crds(store, record).await?;
                let content = Content::resume(store, &history, record, operation.journal.stage, crds).await?;
                break (operation, content);
            }
            continue;
        }
        let mut stored = copy_of_target(&session.store, spec, &history).await?;
        stored.record.failure = undoes.map(|(_, failure)| failure.into()).unwrap_or_default();
        let crds = (stored_crds(&session.store, &stored.record).await?, Definitions::default());
        let mut draft = Box::pin(Draft::new(
            &session.store.with_read_cache(),
            &history,
            stored,
            goal.clone(),
            crds,
            &spec.rollout,
        ))
        .await?;
        draft.journal.undoes = undoes.map(|(inputs, _)| inputs.into());
        if session.lock(&history).await? && session.abandon_pending(&history, spec.rollout.timeout).await? {
            break draft.begin(session, spec.rollout.clone()).await?;
        }
    };
    Box::pin(rollout::run(operation, content, CrdPolicy::Skip, None)).await
}

async fn copy_of_target(store: &Store, spec: &RollbackSpec, history: &History) -> Result<Stored, Error> {
    let id = &spec.id;
    let newest = history.newest().ok_or_else(|| Error::Invalid(format!("release {id} is not installed")))?;
    let revision = spec.revision.unwrap_or(newest.revision.saturating_sub(1));
    if history.get(revision).is_none() {
        let stored =
            history.all().iter().map(|head| head.revision.to_string()).collect::<Vec<_>>().join(", ");
        return Err(Error::Invalid(format!("release {id} has no revision {revision}; it has {stored}")));
    }
    let Stored { head, mut record } = store.load(revision).await?;
    record.version = history.next_revision();
    record.info =
        Info { description: format!("Rollback to {revision}"), notes: record.info.notes, ..Info::default() };
    record.hooks.iter_mut().for_each(|hook| hook.last_run = Default::default());
    // Labels say who owns the release now, so they do not go back with it.
    let head = Head { labels: newest.labels.clone(), inputs: head.inputs, ..Head::default() };
    Ok(Stored { head, record })
}

/// The objects of the stored chart's `crds/`. A rollback never writes them, but must not prune them.
async fn stored_crds(store: &Store, record: &Record) -> Result<Vec<Item>, Error> {
    manifest::place(&store.cluster, record.crds(), &Definitions::default()).await
}
