//! Works out, without writing, what a release needs. `upgrade_install` and `plan` share it, so they agree.

use gco_resume::try_concurrently;

use crate::apply::{self, MANAGER};
use crate::history::{Head, History, merge_labels};
use crate::journal::{Goal, Origin};
use crate::manifest::{self, Item};
use crate::previous::PreviousObjects;
use crate::render::Lookups;
use crate::rollout::{Content, Draft};
use crate::same_release::renders_alike;
use crate::store::{Store, Stored};
use crate::{Error, ReleaseSpec, Status, adoption, render};

pub enum Decision {
    /// The deployed revision has this chart and these values.
    Keep(Box<Current>),
    /// A pending revision has this chart and these values, and a journal to continue from.
    Resume,
    /// A new revision is needed.
    Start(Box<Draft>),
}

/// A deployed revision that needs no successor, and what of it needs repair.
pub struct Current {
    pub stored: Stored,
    pub content: Content,
    pub crds_are_due: bool,
    /// Whether each object is missing or edited, or its CRD is due.
    pub to_repair: Vec<bool>,
}

impl Current {
    pub fn needs_repair(&self) -> bool {
        self.crds_are_due || self.to_repair.contains(&true)
    }
}

pub fn select<'a>(items: &'a [Item], chosen: &[bool]) -> Vec<&'a Item> {
    items.iter().zip(chosen).filter_map(|(item, chosen)| chosen.then_some(item)).collect()
}

/// Give it a store [with a read cache](Store::with_read_cache), as it looks at some objects more than once.
pub async fn decide(
    store: &Store,
    spec: &ReleaseSpec,
    inputs: &str,
    history: &History,
) -> Result<Decision, Error> {
    let newest = history.newest();
    let pending = newest.filter(|head| head.status.is_pending() && head.inputs.as_deref() == Some(inputs));
    if let Some(Goal::Deploy { .. }) = pending.and_then(Head::goal) {
        return Ok(Decision::Resume);
    }
    let mut crds = render::crds(&store.cluster, spec).await?;
    if let Some(head) = newest.filter(|head| head.status == Status::Deployed && !spec.new_revision)
        && head.inputs.as_deref().is_none_or(|stored| stored == inputs)
    {
        let stored = store.load(head.revision).await?;
        if (head.inputs.is_some() || renders_alike(store, spec, &crds, &stored.record).await?)
            && let Some(current) = examine(store, spec, stored, &mut crds).await?
        {
            return Ok(Decision::Keep(Box::new(current)));
        }
    }

    let origin = origin(store, history).await?;
    let (revision, is_upgrade) = (history.next_revision(), origin.is_upgrade());
    let (record, warnings) =
        render::render(&store.cluster, spec, &crds, revision, is_upgrade, Lookups::Live).await?;
    let labels = history.attempts().next().map(|head| head.labels.clone()).unwrap_or_default();
    let labels = merge_labels(&labels, &spec.labels);
    let stored = Stored { head: Head { labels, inputs: Some(inputs.into()), ..Head::default() }, record };
    let definitions = render::definitions(spec, &crds);
    let mut draft =
        Draft::new(store, history, stored, Goal::Deploy { origin }, (crds, definitions), &spec.rollout)
            .await?;
    draft.journal.warn(warnings);
    Ok(Decision::Start(Box::new(draft)))
}

/// The usual case of [`decide`], without parsing `crds/`: gco deployed the newest revision from this very spec, and its
/// CRDs are there. The content has none of them, so it serves a run and not a plan.
pub async fn keep_if_deployed(
    store: &Store,
    spec: &ReleaseSpec,
    inputs: &str,
    history: &History,
) -> Result<Option<Current>, Error> {
    let is_same = |head: &&Head| head.status == Status::Deployed && head.inputs.as_deref() == Some(inputs);
    let Some(head) = history.newest().filter(is_same).filter(|_| !spec.new_revision) else { return Ok(None) };
    match futures::try_join!(store.load(head.revision), render::crds_are_present(&store.cluster, spec))? {
        (stored, true) => examine(store, spec, stored, &mut Vec::new()).await,
        _ => Ok(None),
    }
}

/// What a new revision would start from, which decides its hooks and whether it can be undone.
pub async fn origin(store: &Store, history: &History) -> Result<Origin, Error> {
    if history.baseline().is_some() {
        return Ok(Origin::Deployed);
    }
    for head in history.attempts() {
        if store.find(head.revision).await?.is_some_and(|stored| stored.record.finished_hooks("pre-install"))
        {
            return Ok(Origin::FailedInstall);
        }
    }
    Ok(if history.with_objects().is_empty() { Origin::Nothing } else { Origin::Fragments })
}

/// Compares the live objects with the stored manifest. `None` if the cluster no longer serves all of it,
/// which only a new render can mend.
async fn examine(
    store: &Store,
    spec: &ReleaseSpec,
    stored: Stored,
    crds: &mut Vec<Item>,
) -> Result<Option<Current>, Error> {
    let mut definitions = render::definitions(spec, crds);
    let items = store.items(&stored.record.manifest, &mut definitions).await?;
    if items.iter().any(|item| item.require_support().is_err()) {
        return Ok(None);
    }
    let checks = async {
        store.cluster.prefetch(&manifest::served(&items)).await;
        try_concurrently(
            items.iter().map(|item| needs_repair(store, item, spec.rollout.take_ownership)).collect(),
        )
        .await
    };
    let (mut to_repair, due) = futures::try_join!(checks, apply::due_crds(&store.cluster, crds, spec.crds))?;
    // These were judged by a schema that is about to change, and the new one may have a field that was left out.
    for (item, repair) in items.iter().zip(&mut to_repair) {
        *repair |= due.iter().any(|crd| crd.object["spec"]["group"] == item.object.group());
    }
    let crds_are_due = !due.is_empty();
    let content = Content { previous: PreviousObjects::unchanged(&items), items, crds: std::mem::take(crds) };
    Ok(Some(Current { stored, content, crds_are_due, to_repair }))
}

async fn needs_repair(store: &Store, item: &Item, take_ownership: bool) -> Result<bool, Error> {
    let Some(live) = item.live(&store.cluster).await?.filter(|live| !live.is_terminating()) else {
        return Ok(!manifest::expires(&item.object));
    };
    let takeover = adoption::takeover(&store.cluster, &live, item, true).await?;
    if !take_ownership {
        adoption::check(&live, &store.id, true, takeover.as_ref())?;
    }
    Ok(takeover.is_some()
        || manifest::release_of(&live).as_ref() != Some(&store.id)
        || !store.cluster.drift(&item.object, &live, MANAGER).await?.is_empty())
}
