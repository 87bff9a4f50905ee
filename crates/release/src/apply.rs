//! Writing a revision's objects to the cluster, and waiting for them.

use std::time::Duration;

use gco_k8s::{
    Action, ApplyOptions, Batch, Change, Cluster, LastApplied, Level, Object, ObjectRef, Propagation,
    Provenance, Reason, Takeover,
};
use gco_resume::{Progress, Resumable, Stop, clock, try_concurrently};
use tokio::time::{Instant, sleep};

use crate::adoption::{self, Adoption};
use crate::manifest::{self, HOOK_ANNOTATION, Item};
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

/// Built-in API groups whose objects no controller reports on.
const CONFIGURATION_GROUPS: [&str; 2] = ["rbac.authorization.k8s.io", "admissionregistration.k8s.io"];

/// When `adopting`, fields that kubectl set become ours, and go unless the chart has them. Otherwise they stay.
pub fn options(adopting: bool) -> ApplyOptions {
    let mut options = ApplyOptions { strict: false, ..ApplyOptions::new(MANAGER) };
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
    let live = match crd.live(cluster).await {
        // A namespace's admin may not read CRDs, but anybody can see which kinds are served.
        Err(Error::Cluster(error)) if error.is_denied() && policy == CrdPolicy::Create => {
            return Ok(crd.object.is_crd() && !is_served(cluster, &crd.object).await?);
        }
        live => live?,
    };
    let Some(live) = live.filter(|live| !live.is_terminating()) else { return Ok(true) };
    Ok(policy == CrdPolicy::Upgrade && crd_difference(cluster, crd, live).await?.is_some())
}

async fn is_served(cluster: &Cluster, crd: &Object) -> Result<bool, Error> {
    let [group, version, kind] = ["/spec/group", "/spec/versions/0/name", "/spec/names/kind"]
        .map(|pointer| crd.pointer(pointer).and_then(|value| value.as_str()).unwrap_or_default());
    Ok(cluster.relocate(&ObjectRef::new(&format!("{group}/{version}"), kind, None, "")).await?.is_some())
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
pub struct Applier {
    pub changed: bool,
    batch: Batch,
    schema_settles: Option<Instant>,
    /// Its read cache has objects as they were last seen, so that the wait need not read them. `None` after a wait.
    seen: Option<Cluster>,
}

impl Applier {
    /// `items` is the whole manifest. If `seen` has a read cache, the wait begins from that.
    pub fn new(items: &[Item], seen: &Cluster) -> Self {
        Self { changed: false, batch: batch(items), schema_settles: None, seen: Some(seen.with_read_cache()) }
    }

    /// Writes the files of `crds/` that are due, and waits until they are established.
    pub async fn crds<'a>(
        &mut self,
        operation: &mut Operation,
        crds: &'a [Item],
        policy: CrdPolicy,
    ) -> Resumable<(), Error> {
        let (cluster, options) = (operation.cluster(), options(true));
        if crds.is_empty() || policy == CrdPolicy::Skip {
            return Ok(());
        }
        let served = cluster.served_crds().await;
        let (cluster, options, served, reader) = (&cluster, &options, &served, &cluster.with_read_cache());
        let write = |crd: &'a Item| async move {
            let is_new = served
                .as_ref()
                .is_some_and(|names| crd.object.is_crd() && !names.contains(crd.object.name()));
            let created = if is_new { cluster.try_create(&crd.object, options).await } else { None };
            let (action, live) = match created {
                Some(live) => (Action::Created, live),
                None if is_due(cluster, crd, policy).await? => {
                    match cluster.apply(&crd.object, LastApplied::Unknown, options).await {
                        Ok(applied) => (applied.action, applied.live),
                        Err(refusal) => return Ok(Some(Err(refusal))),
                    }
                }
                None => return Ok(None),
            };
            reader.remember(&live).await;
            Ok::<_, Error>(Some(Ok(action)))
        };
        let results = try_concurrently(crds.iter().map(write).collect()).await?;
        // Helm creates `crds/` only on an install, so an upgrade must not need the right to.
        let is_optional =
            policy == CrdPolicy::Create && operation.journal.goal.action() != crate::Action::Installed;
        let mut written = Vec::new();
        for (crd, result) in crds.iter().zip(results).filter_map(|(crd, result)| Some((crd, result?))) {
            match result {
                Err(error) if is_optional && error.reason() == Some(&Reason::Forbidden) => {
                    operation.journal.warn([forbidden_warning(&crd.object)])
                }
                action => {
                    self.note(&crd.object, action?);
                    written.extend(crd.object.is_crd().then(|| crd.object.reference()));
                }
            }
        }
        let until = operation.deadline.min(clock::after(CRD_TIMEOUT));
        Ok(reader.wait(&written, Level::Helm { jobs: false }, until).await?.done()?)
    }

    /// Applies one kind after another, and the objects of a kind together.
    pub async fn objects(
        &mut self,
        operation: &mut Operation,
        items: &[&Item],
        previous: &PreviousObjects,
    ) -> Resumable<(), Error> {
        for batch in items.chunk_by(|a, b| a.object.kind() == b.object.kind()) {
            for item in batch {
                await_kind(operation, &item.object).await?;
            }
            let actions = loop {
                let schema_may_lag = self.schema_settles.is_some_and(|at| Instant::now() < at);
                // A field that the server does not know yet must be refused and retried, not dropped.
                let reader = operation.cluster().with_read_cache();
                reader
                    .prefetch(&manifest::served(batch.iter().copied().filter(|item| !item.was_absent)))
                    .await;
                let writes =
                    batch.iter().map(|item| self.object(operation, &reader, item, previous, schema_may_lag));
                let result = try_concurrently(writes.collect()).await;
                operation.journal.note_refusals(&self.batch);
                match result {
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

    async fn object(
        &self,
        operation: &Operation,
        reader: &Cluster,
        item: &Item,
        previous: &PreviousObjects,
        strict: bool,
    ) -> Result<Action, Error> {
        let store @ Store { cluster, id } = &operation.step_store();
        if item.was_absent
            && let Some(live) =
                cluster.try_create(&item.object, &ApplyOptions { strict, ..options(false) }).await
        {
            self.remember(&live).await;
            return Ok(Action::Created);
        }
        let live = reader.get(&item.object.reference()).await?;
        let ApplyParams { last, options, takeover } = params(store, item, live.as_ref(), previous).await?;
        if let Some(live) = &live {
            // Ownership was checked before the revision began, but that may have been in another call.
            if !operation.rollout.take_ownership && !live.is_terminating() {
                adoption::check(live, id, true, takeover.as_ref())?;
            }
            let is_foreign =
                takeover.as_ref().is_some_and(|takeover| takeover.provenance == Provenance::Foreign);
            if is_foreign && Adoption::noted_on(live).is_none() {
                Adoption::of(live, None).note(cluster, live).await?;
            }
        }
        let applied =
            self.batch.apply(cluster, &item.object, live, last, &ApplyOptions { strict, ..options }).await?;
        if takeover.is_some() {
            cluster.taken(&applied.live).await?;
        }
        self.remember(&applied.live).await;
        Ok(applied.action)
    }

    /// A custom resource is left out: it counts as ready until its operator, some time later, says otherwise.
    async fn remember(&self, live: &Object) {
        let has_known_rules =
            !live.group().contains('.') || CONFIGURATION_GROUPS.contains(&live.group()) || live.is_crd();
        if let Some(seen) = self.seen.as_ref().filter(|_| has_known_rules) {
            seen.remember(live).await;
        }
    }

    /// Helm's `--wait`.
    pub fn ready<'a>(
        &mut self,
        operation: &Operation,
        items: &'a [Item],
    ) -> impl Future<Output = Result<Progress<()>, gco_k8s::Error>> + use<'a> {
        let (jobs, until) = (operation.rollout.wait_for_jobs, operation.until());
        let objects = items.iter().map(|item| &item.object);
        let awaited: Vec<_> = objects.filter(|object| jobs || !manifest::expires(object)).collect();
        let cluster = self.seen.take().unwrap_or_else(|| operation.cluster());
        async move { cluster.wait_applied(&awaited, Level::Helm { jobs }, until).await }
    }

    fn note(&mut self, object: &Object, action: Action) {
        self.changed |= action != Action::Unchanged;
        if object.is_crd() && matches!(action, Action::Updated | Action::Repaired) {
            self.schema_settles = Some(clock::after(SCHEMA_LAG));
        }
    }
}

pub fn batch(items: &[Item]) -> Batch {
    Batch::new(items.iter().map(|item| &item.object))
}

pub fn forbidden_warning(crd: &Object) -> String {
    format!("{} of crds/ is missing, and you may not create it; ask a cluster admin to", crd.reference())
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
    let last = match previous.last_applied(item) {
        LastApplied::Same if !is_marked => LastApplied::Unknown,
        _ if takeover.is_some() => LastApplied::Unknown,
        last => last,
    };
    let mut options = options(!previous.was_applied(item) || !(is_marked || cluster.has_custodian()));
    if let Some(takeover) = &takeover {
        options.predecessors.clone_from(&takeover.predecessors);
    }
    // A hook's Job or Pod is replaced at every run, so it may be when it becomes an ordinary object too.
    options.recreate = manifest::runs_to_completion(live) && live.annotation(HOOK_ANNOTATION).is_some();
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
