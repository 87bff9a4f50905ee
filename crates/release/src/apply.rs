//! Writing a revision's objects to the cluster, and waiting for them.

use std::time::Duration;

use futures::TryFutureExt;
use gco_k8s::{
    Action, ApplyOptions, Change, Cluster, LastApplied, Level, Object, Propagation, Provenance, Takeover,
};
use gco_resume::{Resumable, Stop, clock, try_concurrently};
use tokio::time::{Instant, sleep};

use crate::adoption::{self, Adoption};
use crate::manifest::{self, Item};
use crate::operation::Operation;
use crate::previous::PreviousObjects;
use crate::store::Store;
use crate::{CrdPolicy, Error};

pub const MANAGER: &str = "helm";
/// How long Helm waits for a new CRD, whatever the timeout.
const CRD_TIMEOUT: Duration = Duration::from_secs(60);
/// How long after a CRD's update the server may still validate against the old schema.
const SCHEMA_LAG: Duration = Duration::from_secs(2);
/// The pause before a batch that was refused within [`SCHEMA_LAG`] is applied again.
const SCHEMA_RETRY_PAUSE: Duration = Duration::from_millis(300);

/// When `adopting`, fields that kubectl set become ours, and go unless the chart has them. Otherwise they stay.
pub fn options(adopting: bool) -> ApplyOptions {
    let mut options = ApplyOptions::new(MANAGER);
    options.predecessors.retain(|_| adopting);
    options
}

/// The files of `crds/` that `policy` would write now.
pub async fn due_crds<'a>(
    cluster: &Cluster,
    crds: &'a [Item],
    policy: CrdPolicy,
) -> Result<Vec<&'a Item>, Error> {
    let due = try_concurrently(crds.iter().map(|crd| is_due(cluster, crd, policy)).collect()).await?;
    Ok(crds.iter().zip(due).filter_map(|(crd, due)| due.then_some(crd)).collect())
}

async fn is_due(cluster: &Cluster, crd: &Item, policy: CrdPolicy) -> Result<bool, Error> {
    if policy == CrdPolicy::Skip {
        return Ok(false);
    }
    let Some(live) = crd.live(cluster).await?.filter(|live| !live.is_terminating()) else { return Ok(true) };
    Ok(policy == CrdPolicy::Upgrade && crd_difference(cluster, crd, live).await?.is_some())
}

/// What applying a file of `crds/` would change, if anything.
pub async fn crd_difference(cluster: &Cluster, crd: &Item, live: Object) -> Result<Option<Change>, Error> {
    let has_every_field =
        || gco_k8s::diff(Some(&live), Some(&crd.object)).iter().all(|field| field.after.is_none());
    if live.is_crd() && has_every_field() && live["spec"]["versions"] == crd.object["spec"]["versions"] {
        return Ok(None);
    }
    let change = cluster.plan_over(&crd.object, Some(live), LastApplied::Unknown, &options(true)).await?;
    Ok(Some(change).filter(|change| change.action != Action::Unchanged))
}

/// Applies objects, and remembers across batches whether any changed and whether a CRD was just updated.
#[derive(Default)]
pub struct Applier {
    pub changed: bool,
    schema_settles: Option<Instant>,
}

impl Applier {
    /// Writes the files of `crds/` that are due, and waits until they are established.
    pub async fn crds(
        &mut self,
        operation: &Operation,
        crds: &[Item],
        policy: CrdPolicy,
    ) -> Resumable<(), Error> {
        let (cluster, options) = (operation.cluster(), options(true));
        let due = due_crds(&cluster, crds, policy).await?;
        let writes = due.iter().map(|crd| {
            cluster.apply(&crd.object, LastApplied::Unknown, &options).map_ok(|applied| applied.action)
        });
        for (crd, action) in due.iter().zip(try_concurrently(writes.collect()).await?) {
            self.note(&crd.object, action);
        }
        let written: Vec<_> =
            due.iter().filter(|crd| crd.object.is_crd()).map(|crd| crd.object.reference()).collect();
        let until = operation.deadline.min(clock::after(CRD_TIMEOUT));
        Ok(operation.store.cluster.wait(&written, Level::Helm { jobs: false }, until).await?.done()?)
    }

    /// Applies one kind after another, and the objects of a kind together.
    pub async fn objects(
        &mut self,
        operation: &Operation,
        items: &[&Item],
        previous: &PreviousObjects,
    ) -> Resumable<(), Error> {
        for batch in items.chunk_by(|a, b| a.object.kind() == b.object.kind()) {
            for item in batch {
                await_kind(operation, &item.object).await?;
            }
            let actions = loop {
                let schema_may_lag = self.schema_settles.is_some_and(|at| Instant::now() < at);
                let writes = batch.iter().map(|item| apply_one(operation, item, previous));
                match try_concurrently(writes.collect()).await {
                    Err(Error::Cluster(error)) if schema_may_lag && error.reason().is_some() => {
                        sleep(SCHEMA_RETRY_PAUSE).await
                    }
                    result => break result?,
                }
            };
            batch.iter().zip(actions).for_each(|(item, action)| self.note(&item.object, action));
        }
        Ok(())
    }

    fn note(&mut self, object: &Object, action: Action) {
        self.changed |= action != Action::Unchanged;
        if object.is_crd() && matches!(action, Action::Updated | Action::Repaired) {
            self.schema_settles = Some(clock::after(SCHEMA_LAG));
        }
    }
}

async fn apply_one(operation: &Operation, item: &Item, previous: &PreviousObjects) -> Result<Action, Error> {
    let store @ Store { cluster, id } = &operation.step_store();
    let live = cluster.get(&item.object.reference()).await?;
    let ApplyParams { last, options, takeover } = params(store, item, live.as_ref(), previous).await?;
    if let Some(live) = &live {
        // Ownership was checked before the revision began, but that may have been in another call.
        if !operation.rollout.take_ownership && !live.is_terminating() {
            adoption::check(live, id, true, takeover.as_ref())?;
        }
        let is_foreign = takeover.as_ref().is_some_and(|takeover| takeover.provenance == Provenance::Foreign);
        if is_foreign && Adoption::noted_on(live).is_none() {
            Adoption::of(live, None).note(cluster, live).await?;
        }
    }
    let applied = cluster.apply_over(&item.object, live, last, &options).await?;
    if takeover.is_some() {
        cluster.taken(&applied.live).await?;
    }
    Ok(applied.action)
}

/// How an item is applied over a live object.
pub struct ApplyParams<'a> {
    pub last: LastApplied<'a>,
    pub options: ApplyOptions,
    pub takeover: Option<Takeover>,
}

pub async fn params<'a>(
    Store { cluster, id }: &Store,
    item: &Item,
    live: Option<&Object>,
    previous: &'a PreviousObjects,
) -> Result<ApplyParams<'a>, Error> {
    let Some(live) = live else {
        return Ok(ApplyParams { last: LastApplied::Unknown, options: options(false), takeover: None });
    };
    let takeover = adoption::takeover(cluster, live, item, previous.was_deployed(item)).await?;
    let is_marked = manifest::release_of(live).as_ref() == Some(id);
    let last =
        if is_marked && takeover.is_none() { previous.last_applied(item) } else { LastApplied::Unknown };
    let mut options = options(!previous.was_applied(item) || !(is_marked || cluster.has_custodian()));
    if let Some(takeover) = &takeover {
        options.predecessors.clone_from(&takeover.predecessors);
    }
    Ok(ApplyParams { last, options, takeover })
}

/// Waits for discovery to list a kind whose CRD was just written, for [`CRD_TIMEOUT`] at most in one call.
pub async fn await_kind(operation: &Operation, object: &Object) -> Resumable<(), Error> {
    let expiry = clock::after(CRD_TIMEOUT);
    match operation.cluster().await_kind(&object.reference(), expiry.min(operation.deadline)).await {
        Err(error) if error.is_unknown_kind() && Instant::now() < expiry => {
            Err(Stop::Pending(error.to_string()))
        }
        resolved => Ok(resolved.map(drop)?),
    }
}

/// Deletes exactly these objects, one kind after another.
pub async fn delete(cluster: &Cluster, lives: &[Object]) -> Result<(), Error> {
    for batch in lives.chunk_by(|a, b| manifest::delete_order(a) == manifest::delete_order(b)) {
        let deletes = batch.iter().filter(|live| !live.is_terminating()).map(|live| async {
            cluster.delete(&live.reference(), live.uid(), Propagation::Background).await
        });
        try_concurrently(deletes.collect()).await?;
    }
    Ok(())
}

/// Helm's `--wait`.
pub async fn await_ready(operation: &Operation, items: &[Item]) -> Resumable<(), Error> {
    let jobs = operation.rollout.wait_for_jobs;
    let objects = items.iter().map(|item| &item.object);
    let awaited: Vec<_> = objects.filter(|object| jobs || !manifest::expires(object)).collect();
    let cluster = operation.cluster();
    let wait = cluster.wait_applied(&awaited, Level::Helm { jobs }, operation.until());
    Ok(operation.while_leased(wait).await?.done()?)
}
