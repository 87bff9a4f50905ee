//! Applying a set.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures::TryFutureExt;
use gco_resume::{Backoff, clock, concurrently};
use serde_json::json;
use tokio::time::Instant;

use super::inventory::{Inventory, Member, is_current};
use super::order::{Stage, batches, stage};
use super::{ObjectSet, Outcome, Report, SetOptions, owner_of};
use crate::annotations::CREATED_ANNOTATION;
use crate::{
    ADOPTED_ANNOTATION, Action, Applied, ApplyOptions, Batch, Error, LastApplied, Level, Object, ObjectRef,
    Progress, Provenance, Reason, Takeover,
};

/// How long a changed CRD's schema may take to reach every API server.
const SCHEMA_LAG: Duration = Duration::from_secs(5);

/// One desired object, and what has become of it so far.
pub(super) struct Item {
    pub object: Object,
    pub reference: ObjectRef,
    /// Why its kind cannot be used, in which case its namespace is only a guess.
    pub unserved: Option<Error>,
    outcome: Option<Outcome>,
}

impl Item {
    fn finish(&mut self, result: Result<Action, Error>) {
        self.outcome = Some(Outcome::new(self.reference.clone(), result));
    }
}

/// An object that is recorded and about to be applied.
struct Write<'a> {
    item: &'a mut Item,
    stamped: Object,
    live: Option<Object>,
    takeover: Option<Takeover>,
}

impl ObjectSet {
    /// Applies `objects` in dependency order, and prunes if all succeed. A failed object does not stop the
    /// others: see [`Report::failure`]. Pending means that only transient errors or finalizers are left.
    pub async fn apply(
        &self,
        objects: &[Object],
        options: &SetOptions,
        deadline: Instant,
    ) -> Result<Progress<Report>, Error> {
        let set = self.until(deadline);
        // Wait for half the remaining time at most, so that even a short call can report an unknown kind as a failure,
        // rather than stay pending for ever.
        let kind_timeout = options.kind_timeout.min(deadline.saturating_duration_since(Instant::now()) / 2);
        let (mut items, mut inventory) = futures::try_join!(set.scoped(objects), set.load())?;

        let all = &Batch::new(items.iter().map(|item| &item.object));
        let early =
            |item: &&mut Item| item.unserved.is_none() && stage(&item.reference) < Stage::Interceptors;
        set.apply_round(items.iter_mut().filter(early).collect(), all, &mut inventory, options).await?;
        set.await_kinds(&mut items, deadline.min(clock::after(kind_timeout))).await;
        let unsure = items.iter().any(|item| item.unserved.is_some())
            && Instant::now() >= deadline
            && !kind_timeout.is_zero();
        let late = |item: &&mut Item| item.unserved.is_none() && item.outcome.is_none();
        set.apply_round(items.iter_mut().filter(late).collect(), all, &mut inventory, options).await?;

        let desired: Vec<_> = items.iter().map(|item| item.reference.key()).collect();
        let positions: HashMap<_, _> = desired.iter().zip(0..).collect();
        let position = |member: &Member| positions.get(&member.object.key()).copied().unwrap_or(usize::MAX);
        inventory.members_mut().sort_by_cached_key(position);
        set.save(&mut inventory).await?;

        let outcome =
            |item: Item| item.outcome.or(item.unserved.map(|error| Outcome::new(item.reference, Err(error))));
        let mut report =
            Report { applied: items.into_iter().filter_map(outcome).collect(), removed: Vec::new() };
        match (report.failure(), &options.prune) {
            (Some(awaited), _) if unsure => return Ok(Progress::Pending(awaited)),
            (None, Some(removal)) => report.removed = set.remove(&mut inventory, &desired, removal).await?,
            _ => {}
        }
        report.conclude()
    }

    /// Settles each object's namespace, and refuses a set that names an object twice.
    pub(super) async fn scoped(&self, objects: &[Object]) -> Result<Vec<Item>, Error> {
        let mut items: Vec<Item> = Vec::new();
        let mut seen = HashSet::new();
        for object in objects {
            if object.name().is_empty() {
                let kind = object.kind();
                return Err(Error::InvalidInput(format!(
                    "a {kind} has only metadata.generateName; give it a name"
                )));
            }
            let mut object = object.clone();
            let alike = |item: &&Item| {
                item.object.api_version() == object.api_version() && item.object.kind() == object.kind()
            };
            let unserved = match items.iter().find(alike).and_then(|item| item.unserved.clone()) {
                Some(known) => Some(known),
                None => match self.cluster.scope(&mut object).await {
                    Err(error @ (Error::UnknownKind { .. } | Error::GroupUnavailable { .. })) => Some(error),
                    scoped => scoped.map(|()| None)?,
                },
            };
            let reference = object.reference();
            let mut identity = reference.clone();
            identity.namespace.get_or_insert_with(|| self.cluster.default_namespace().into());
            if !seen.insert(identity.key()) {
                return Err(Error::InvalidInput(format!("{reference} is listed twice; remove one of them")));
            }
            items.push(Item { object, reference, unserved, outcome: None });
        }
        Ok(items)
    }

    /// Waits for the kinds that are not served yet, and gives their objects a namespace.
    async fn await_kinds(&self, items: &mut [Item], until: Instant) {
        let mut missing = HashSet::new();
        for item in items.iter_mut().filter(|item| item.unserved.is_some()) {
            let kind = (item.reference.api_version.clone(), item.reference.kind.clone());
            if !missing.contains(&kind) {
                let served = self.cluster.await_kind(&item.reference, until);
                item.unserved = served.and_then(|_| self.cluster.scope(&mut item.object)).await.err();
                item.reference = item.object.reference();
                missing.extend(item.unserved.is_some().then_some(kind));
            }
        }
    }

    /// Reads the objects, records them, and only then writes them.
    async fn apply_round(
        &self,
        items: Vec<&mut Item>,
        all: &Batch,
        inventory: &mut Inventory,
        options: &SetOptions,
    ) -> Result<(), Error> {
        let reader = self.cluster.with_read_cache();
        let objects: Vec<_> = items.iter().map(|item| &item.object).collect();
        match inventory.members().is_empty() {
            true => reader.prefetch_absent(&objects).await,
            false => reader.prefetch(&objects).await,
        }
        let lives = concurrently(items.iter().map(|item| reader.get(&item.reference)).collect()).await;
        drop(reader);
        let mut writes = Vec::new();
        for (item, live) in items.into_iter().zip(lives) {
            let admitted = async {
                let live = live?;
                Ok((self.admit(item, live.as_ref(), inventory, options).await?, live))
            };
            match admitted.await {
                Ok((takeover, live)) => {
                    let stamped = self.stamp(item, live.as_ref(), inventory);
                    let stays = |live: &&Object| {
                        let edited = || {
                            !crate::drift(&stamped, live, &options.apply.manager)
                                .is_ok_and(|drift| drift.is_empty())
                        };
                        is_current(&stamped, live) && !live.is_terminating() && !edited()
                    };
                    inventory.entry(&item.reference).uid =
                        live.as_ref().filter(stays).and_then(Object::uid).map(Into::into);
                    writes.push(Write { item, stamped, live, takeover });
                }
                Err(error) => item.finish(Err(error)),
            }
        }
        if writes.is_empty() {
            return Ok(());
        }
        self.save(inventory).await?;

        let mut schema_settles = Instant::now();
        let mut remaining = batches(writes, |write| &write.item.reference).into_iter();
        while let Some(batch) = remaining.next() {
            // An object that keeps failing must leave time for the batches after it.
            let left = self.cluster.deadline().saturating_duration_since(Instant::now());
            let set = self.until(clock::after(if remaining.len() == 0 { left } else { left / 2 }));
            let work = batch.iter().map(|write| set.write(write, all, inventory, options, schema_settles));
            let mut results = concurrently(work.collect()).await;
            set.await_crds(&mut results, options).await;
            for (Write { item, .. }, result) in batch.into_iter().zip(results) {
                match result {
                    Ok(Applied { action, live, drift }) => {
                        if action != Action::Unchanged && live.is_crd() {
                            schema_settles = clock::after(SCHEMA_LAG);
                        }
                        let member = inventory.entry(&item.reference);
                        member.uid = live.uid().map(Into::into);
                        member.replicas = item.object["spec"].get("replicas").cloned();
                        item.outcome =
                            Some(Outcome { object: item.reference.clone(), result: Ok(action), drift });
                    }
                    Err(error) if error.is_gate_closed() => return Err(error),
                    Err(error) => item.finish(Err(error)),
                }
            }
        }
        Ok(())
    }

    /// Decides whether the set may have an object, and notes where it came from.
    pub(super) async fn admit(
        &self,
        item: &Item,
        live: Option<&Object>,
        inventory: &mut Inventory,
        options: &SetOptions,
    ) -> Result<Option<Takeover>, Error> {
        let (reference, mut takeover) = (&item.reference, None);
        let is_new = inventory.member(reference).is_none();
        match live {
            Some(live) if inventory.member(reference).is_some_and(|member| member.is(live, &self.owner)) => {}
            Some(live) if !live.is_terminating() => {
                let owner = owner_of(live).map(str::to_owned);
                let ours = owner.as_ref() == Some(&self.owner);
                if !ours && options.adopt.as_ref().is_some_and(|may_adopt| !may_adopt(live)) {
                    return Err(Error::NotOurs { object: Box::new(reference.clone()), owner });
                }
                takeover = self.cluster.takeover(live, &item.object).await?;
                let given_up = takeover.as_ref().is_some_and(|takeover| takeover.granted);
                let member = inventory.entry(reference);
                (member.adopted, member.taken_from) = (true, owner.filter(|_| !ours && !given_up));
                member.inherited =
                    takeover.as_ref().is_some_and(|terms| terms.provenance != Provenance::Foreign);
            }
            _ => inventory.entry(reference).adopted = false,
        }
        if is_new {
            inventory.entry(reference).added_in = self.change;
        }
        Ok(takeover)
    }

    /// The object as it is sent, with the set's annotations. One that is otherwise unchanged does not gain
    /// [`CREATED_ANNOTATION`], since that alone would cause a write.
    pub(super) fn stamp(&self, item: &Item, live: Option<&Object>, inventory: &Inventory) -> Object {
        let mut stamped = inventory.stamp(&item.object);
        let is_ours = inventory
            .member(&item.reference)
            .is_some_and(|member| member.provenance() != Provenance::Foreign);
        let is_due = live
            .is_none_or(|live| !is_current(&stamped, live) || live.annotation(CREATED_ANNOTATION).is_some());
        if self.cluster.has_custodian() && is_ours && is_due {
            stamped.set_annotation(CREATED_ANNOTATION, "true");
        }
        stamped
    }

    /// With a custodian, other managers' fields are taken over only when the object itself is, so that a field which
    /// somebody adds later stays.
    pub(super) fn apply_options(&self, options: &SetOptions, takeover: Option<&Takeover>) -> ApplyOptions {
        let mut apply = options.apply.clone();
        if self.cluster.has_custodian() {
            apply.predecessors = takeover.map(|terms| terms.predecessors.clone()).unwrap_or_default();
        }
        apply
    }

    async fn write(
        &self,
        write: &Write<'_>,
        all: &Batch,
        inventory: &Inventory,
        options: &SetOptions,
        schema_settles: Instant,
    ) -> Result<Applied, Error> {
        let Write { item, stamped, live, takeover } = write;
        let apply_options = self.apply_options(options, takeover.as_ref());
        if let Some(live) = live.as_ref().filter(|live| live.annotation(ADOPTED_ANNOTATION).is_none())
            && takeover.as_ref().is_some_and(|terms| terms.provenance == Provenance::Foreign)
            && owner_of(live) != Some(&self.owner)
        {
            self.cluster.annotate(live, json!({ADOPTED_ANNOTATION: "{}"})).await?;
        }
        if live.is_none()
            && stamped.is_crd()
            && let Some(live) = self.cluster.try_create(stamped, &apply_options).await
        {
            return Ok(Applied { action: Action::Created, live, drift: Vec::new() });
        }
        let remembered = remembered(inventory, &item.reference);
        let last = last_applied(stamped, live.as_ref(), remembered.as_ref());
        let mut backoff = Backoff::default();
        let applied = loop {
            match all.apply(&self.cluster, stamped, live.clone(), last, &apply_options).await {
                Err(error)
                    if error.reason() == Some(&Reason::Invalid)
                        && stage(&item.reference) == Stage::Workloads
                        && backoff.pause(schema_settles).await => {}
                applied => break applied?,
            }
        };
        if takeover.is_some() {
            self.cluster.taken(&applied.live).await?;
        }
        Ok(applied)
    }

    /// Waits until the CRDs that a batch has written are established. One that cannot be gets that as its result.
    async fn await_crds(&self, results: &mut [Result<Applied, Error>], options: &SetOptions) {
        let is_due = |applied: &&Applied| applied.live.is_crd() && applied.action != Action::Unchanged;
        let (reader, until) =
            (self.cluster.with_read_cache(), self.cluster.within(options.kind_timeout).deadline());
        let mut awaited = Vec::new();
        for applied in results.iter().flatten().filter(is_due) {
            reader.remember(&applied.live).await;
            awaited.push(applied.live.reference());
        }
        // Ignore a timeout here: the objects of that kind then report that it is not served.
        while let Err(error) = reader.wait(&awaited, Level::Strict, until).await {
            let is_meant =
                |crd: &ObjectRef| !matches!(&error, Error::Failed { object, .. } if **object != *crd);
            let failed: Vec<_> = awaited.extract_if(.., |crd| is_meant(crd)).collect();
            for result in results.iter_mut() {
                if result.as_ref().is_ok_and(|applied| failed.contains(&applied.live.reference())) {
                    *result = Err(error.clone());
                }
            }
        }
    }
}

/// As much of the last applied object as the inventory keeps.
pub(super) fn remembered(inventory: &Inventory, object: &ObjectRef) -> Option<serde_json::Value> {
    match inventory.member(object)? {
        member if member.replicas.is_some() => Some(json!({"spec": {"replicas": member.replicas}})),
        member => (!member.adopted).then(|| json!({})),
    }
}

pub(super) fn last_applied<'a>(
    stamped: &Object,
    live: Option<&Object>,
    remembered: Option<&'a serde_json::Value>,
) -> LastApplied<'a> {
    match live {
        Some(live) if is_current(stamped, live) => LastApplied::Same,
        _ => remembered.map_or(LastApplied::Unknown, LastApplied::Was),
    }
}
