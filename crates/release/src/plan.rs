//! What `upgrade_install` would do, found by server-side dry runs.

use gco_k8s::{Change, Cluster, LastApplied};
use serde::Serialize;

use crate::decide::{Decision, decide, select};
use crate::history::merge_labels;
use crate::journal::{Journal, Stage};
use crate::manifest::{self, Item};
use crate::past::Past;
use crate::record::Record;
use crate::rollout::Content;
use crate::store::{Store, Stored};
use crate::{Action, Definitions, Error, ReleaseSpec, apply, concurrently, hooks, render, upgrade};

#[derive(Clone, Debug, Serialize)]
pub struct Plan {
    pub action: Action,
    /// The revision that would be deployed afterwards.
    pub revision: u32,
    /// The objects that would be created, changed or deleted, with Secret data masked.
    pub changes: Vec<Change>,
    /// The hooks that would run, as `event: object`.
    pub hooks: Vec<String>,
    /// Whether the labels of an existing record would change.
    pub relabels: bool,
    pub warnings: Vec<String>,
    /// What the next release's plan may assume: the spec's assumed kinds, and those that this one would add.
    #[serde(skip)]
    pub defined: Definitions,
}

impl Plan {
    /// Whether `upgrade_install` would do nothing. A new revision counts, even if it changes no object.
    pub fn is_empty(&self) -> bool {
        self.action == Action::Unchanged && !self.relabels
    }
}

/// Renders with `lookup` and compares with the live objects. Writes nothing, and takes no Lease.
pub async fn plan(cluster: &Cluster, spec: &ReleaseSpec) -> Result<Plan, Error> {
    spec.validate()?;
    let store = Store::new(cluster, &spec.id)?;
    let history = store.history().await?;
    match Box::pin(decide(&store, spec, &spec.inputs(), &history)).await? {
        Decision::Keep(kept) => {
            let damaged = select(&kept.content.items, &kept.damaged);
            let changes = Box::pin(changes(&store, spec, &kept.content, damaged)).await?;
            let head = &kept.stored.head;
            Ok(Plan {
                action: if changes.is_empty() { Action::Unchanged } else { Action::Repaired },
                revision: head.revision,
                changes,
                hooks: Vec::new(),
                relabels: merge_labels(&head.labels, &spec.labels) != head.labels,
                warnings: Vec::new(),
                defined: spec.assumed.clone(),
            })
        }
        Decision::Resume => {
            let Stored { head, record } = store.load(history.next_revision() - 1).await?;
            let journal = head.journal.ok_or_else(|| Error::Interrupted(spec.id.clone()))?;
            let crds = render::crds(&store.cluster, spec).await?;
            let content = Content::resume(&store, &history, &record, Stage::Objects, crds).await?;
            Box::pin(revision(&store, spec, &record, journal, &content)).await
        }
        Decision::Start(draft) => {
            let mut plan =
                Box::pin(revision(&store, spec, &draft.stored.record, draft.journal, &draft.content)).await?;
            let namespace = manifest::namespace_of(&spec.id);
            if history.newest().is_none()
                && upgrade::lacks_namespace(&store.cluster, spec).await?
                && plan.changes.iter().all(|change| change.object != namespace)
            {
                plan.changes.insert(0, Change::new(namespace, gco_k8s::Action::Created));
            }
            Ok(plan)
        }
    }
}

async fn revision(
    store: &Store,
    spec: &ReleaseSpec,
    record: &Record,
    mut journal: Journal,
    content: &Content,
) -> Result<Plan, Error> {
    let mut changes = changes(store, spec, content, content.items.iter().collect()).await?;
    let fates = content.past.on_upgrade(store, &content.crds, spec.rollout.spare_adopted).await?;
    changes.extend(fates.doomed.iter().map(|live| Change::new(live.reference(), gco_k8s::Action::Deleted)));
    journal.warn(fates.warnings);

    let mut due = Vec::new();
    for event in journal.goal.events().into_iter().filter(|_| !spec.rollout.no_hooks) {
        due.extend(
            hooks::tasks(record, event)?.iter().map(|task| format!("{event}: {}", task.object.reference())),
        );
    }
    let mut defined = render::definitions(spec, &content.crds);
    defined.learn(content.items.iter().map(|item| &item.object));
    let action = journal.goal.action();
    Ok(Plan {
        action,
        revision: record.version,
        changes,
        hooks: due,
        relabels: false,
        warnings: journal.warnings,
        defined,
    })
}

async fn changes(
    store: &Store,
    spec: &ReleaseSpec,
    content: &Content,
    items: Vec<&Item>,
) -> Result<Vec<Change>, Error> {
    let unknown = Past::default();
    let crds = apply::due_crds(&store.cluster, &content.crds, spec.crds).await?;
    let crds = crds.into_iter().map(|crd| change(store, crd, &unknown));
    let dry_runs = crds.chain(items.into_iter().map(|item| change(store, item, &content.past)));
    let mut changes = concurrently(dry_runs.collect()).await?;
    changes.retain(|change| change.action != gco_k8s::Action::Unchanged);

    // The server judged custom resources by the schema that this plan would replace first.
    let crds = changes.iter().filter(|change| change.object.kind == "CustomResourceDefinition");
    let groups: Vec<_> = crds.filter_map(|crd| Some(crd.object.name.split_once('.')?.1.to_owned())).collect();
    for change in
        changes.iter_mut().filter(|change| groups.iter().any(|group| group == change.object.group()))
    {
        change.refusal = None;
    }
    Ok(changes)
}

async fn change(store: &Store, item: &Item, past: &Past) -> Result<Change, Error> {
    let last = match item.live(&store.cluster).await? {
        Some(live) if live.is_terminating() => {
            return Ok(Change::new(live.reference(), gco_k8s::Action::Recreated));
        }
        Some(live) if manifest::owner(&live).as_ref() == Some(&store.id) => past.last_applied(item),
        _ => LastApplied::Unknown,
    };
    Ok(store.cluster.plan(&item.object, last, &apply::options(false)).await?)
}
