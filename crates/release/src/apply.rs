//! Writing a revision's objects to the cluster, and waiting for them.

use std::time::Duration;

use gco_k8s::{
    Action, ApplyOptions, Change, Cluster, LastApplied, Level, Object, ObjectRef, Progress, Propagation,
    Provenance, Takeover,
};
use tokio::time::{Instant, sleep};

use crate::adoption::{self, Adoption};
use crate::error::{Step, Stop, finished};
use crate::manifest::{self, Item};
use crate::past::Past;
use crate::work::Work;
use crate::{CrdPolicy, Error, ReleaseId, concurrently};

pub const MANAGER: &str = "helm";
/// How long Helm waits for a new CRD, whatever the timeout.
const CRD_PATIENCE: Duration = Duration::from_secs(60);
/// How long after a CRD's update the server may still validate against the old schema.
const SCHEMA_LAG: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(100);

/// Fields that kubectl added to an object of ours are not ours to remove, unless the object is being adopted.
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
    let due = concurrently(crds.iter().map(|crd| is_due(cluster, crd, policy)).collect()).await?;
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
    let looks_current = manifest::is_crd(&live)
        && contains(&live, &crd.object)
        && live["spec"]["versions"] == crd.object["spec"]["versions"];
    if looks_current {
        return Ok(None);
    }
    let change = cluster.plan_over(&crd.object, Some(live), LastApplied::Unknown, &options(true)).await?;
    Ok(Some(change).filter(|change| change.action != Action::Unchanged))
}

/// Whether `live` has every field that `wanted` sets.
fn contains(live: &Object, wanted: &Object) -> bool {
    gco_k8s::diff(Some(live), Some(wanted)).iter().all(|field| field.after.is_none())
}

/// Applies objects, and remembers what later steps of the same call must allow for.
#[derive(Default)]
pub struct Applier {
    pub changed: bool,
    schema_settles: Option<Instant>,
}

impl Applier {
    /// Writes the files of `crds/` that are due, and waits until they are established.
    pub async fn crds(&mut self, work: &Work, crds: &[Item], policy: CrdPolicy) -> Step<()> {
        let (cluster, options) = (work.cluster(), options(true));
        let due = due_crds(&cluster, crds, policy).await?;
        let writes = due.iter().map(|crd| async {
            let applied = cluster.apply(&crd.object, LastApplied::Unknown, &options).await?;
            Ok::<_, Error>(applied.action)
        });
        for (crd, action) in due.iter().zip(concurrently(writes.collect()).await?) {
            self.note(&crd.object, action);
        }
        let written: Vec<_> = due
            .iter()
            .filter(|crd| manifest::is_crd(&crd.object))
            .map(|crd| crd.object.reference())
            .collect();
        let until = work.deadline.min(Instant::now() + CRD_PATIENCE);
        finished(work.store.cluster.wait(&written, Level::Helm { jobs: false }, until).await?)
    }

    /// Applies one kind after another, and the objects of a kind together.
    pub async fn objects(&mut self, work: &Work, items: &[&Item], past: &Past) -> Step<()> {
        for batch in items.chunk_by(|a, b| a.object.kind() == b.object.kind()) {
            for item in batch {
                await_kind(work, &item.object).await?;
            }
            let actions = loop {
                let (cluster, schema_may_lag) =
                    (work.cluster(), self.schema_settles.is_some_and(|at| Instant::now() < at));
                match concurrently(batch.iter().map(|item| apply_one(&cluster, work, item, past)).collect())
                    .await
                {
                    Err(Error::Cluster(error)) if schema_may_lag && error.reason().is_some() => {
                        sleep(POLL * 3).await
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
        if manifest::is_crd(object) && matches!(action, Action::Updated | Action::Repaired) {
            self.schema_settles = Some(Instant::now() + SCHEMA_LAG);
        }
    }
}

async fn apply_one(cluster: &Cluster, work: &Work, item: &Item, past: &Past) -> Result<Action, Error> {
    let Some(live) = cluster.get(&item.object.reference()).await? else {
        return Ok(cluster
            .apply_over(&item.object, None, LastApplied::Unknown, &options(false))
            .await?
            .action);
    };
    let Terms { last, options, takeover } = terms(cluster, &work.store.id, item, &live, past).await?;
    // Ownership was checked before the revision began, but that may have been in another call.
    if !work.rollout.take_ownership && !live.is_terminating() {
        adoption::check(&live, &work.store.id, true, takeover.as_ref())?;
    }
    let is_foreign = takeover.as_ref().is_some_and(|terms| terms.provenance == Provenance::Foreign);
    if is_foreign && Adoption::noted_on(&live).is_none() {
        Adoption::of(&live, None).note(cluster, &live).await?;
    }
    let applied = cluster.apply_over(&item.object, Some(live), last, &options).await?;
    if takeover.is_some() {
        cluster.taken(&applied.live).await?;
    }
    Ok(applied.action)
}

/// How an item is applied over a live object.
pub struct Terms<'a> {
    pub last: LastApplied<'a>,
    pub options: ApplyOptions,
    pub takeover: Option<Takeover>,
}

pub async fn terms<'a>(
    cluster: &Cluster,
    id: &ReleaseId,
    item: &Item,
    live: &Object,
    past: &'a Past,
) -> Result<Terms<'a>, Error> {
    let takeover = adoption::takeover(cluster, live, item, past.was_deployed(item)).await?;
    let is_marked = manifest::owner(live).as_ref() == Some(id);
    let last = if is_marked && takeover.is_none() { past.last_applied(item) } else { LastApplied::Unknown };
    let mut options = options(!past.was_applied(item) || !(is_marked || cluster.has_custodian()));
    if let Some(takeover) = &takeover {
        options.predecessors.clone_from(&takeover.predecessors);
    }
    Ok(Terms { last, options, takeover })
}

/// Waits for discovery to list a kind whose CRD was just written.
pub async fn await_kind(work: &Work, object: &Object) -> Step<()> {
    let patience = Instant::now() + CRD_PATIENCE;
    loop {
        match work.cluster().resolve(object.api_version(), object.kind()).await {
            Err(error) if error.is_unknown_kind() && Instant::now() < patience => {
                if Instant::now() >= work.deadline {
                    return Err(Stop::Pending(error.to_string()));
                }
                sleep(POLL).await;
            }
            resolved => return Ok(resolved.map(drop)?),
        }
    }
}

/// Deletes exactly these objects, one kind after another.
pub async fn delete(cluster: &Cluster, lives: &[Object]) -> Result<(), Error> {
    for batch in lives.chunk_by(|a, b| manifest::delete_order(a) == manifest::delete_order(b)) {
        let deletes = batch.iter().filter(|live| !live.is_terminating()).map(|live| async {
            cluster.delete(&live.reference(), live.uid(), Propagation::Background).await
        });
        concurrently(deletes.collect()).await?;
    }
    Ok(())
}

/// Helm's `--wait`.
pub async fn await_ready(work: &Work, items: &[Item]) -> Step<()> {
    let select = |expiring: bool| -> Vec<ObjectRef> {
        let objects = items.iter().map(|item| &item.object);
        objects.filter(|object| manifest::expires(object) == expiring).map(Object::reference).collect()
    };
    let (cluster, jobs) = (work.cluster(), work.rollout.wait_for_jobs);
    let (lasting, expiring) = (select(false), if jobs { select(true) } else { Vec::new() });
    let progress = futures::try_join!(
        cluster.wait(&lasting, Level::Helm { jobs }, work.until()),
        // At this level, a Job that is gone has finished.
        cluster.wait(&expiring, Level::Hook, work.until()),
    )?;
    match progress {
        (Progress::Done(()), other) | (other, _) => finished(other),
    }
}
