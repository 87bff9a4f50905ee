//! What `upgrade_install` would do, found by server-side dry runs.

use std::collections::HashSet;

use gco_k8s::{Batch, Census, Change, Cluster, LastApplied};
use gco_resume::{concurrently, try_concurrently};
use serde::Serialize;

use crate::decide::{Decision, decide, select};
use crate::history::merge_labels;
use crate::hooks::Task;
use crate::journal::{Goal, Journal, Stage};
use crate::manifest::{self, Item};
use crate::previous::PreviousObjects;
use crate::record::Record;
use crate::rollout::Content;
use crate::store::{Store, Stored};
use crate::{
    Action, CrdPolicy, Definitions, Error, ReleaseSpec, UninstallSpec, apply, hooks, render, secrets, upgrade,
};

/// What [`crate::upgrade_install`] would do. See [`plan()`].
#[derive(Clone, Debug, Serialize)]
pub struct Plan {
    /// What would happen to the release as a whole.
    pub action: Action,
    /// The revision that would be deployed afterwards.
    pub revision: u32,
    /// The objects that would be created, changed, deleted or left behind, with Secret data and the values of
    /// secret references masked.
    pub changes: Vec<Change>,
    /// The hooks that would run, as `event: object`.
    pub hooks: Vec<String>,
    /// Whether the labels of an existing record would change.
    pub relabels: bool,
    /// From the render, and about objects that would be taken over or left as they are.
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
    let store = Store::new(cluster, &spec.id)?.with_read_cache();
    let history = store.history().await?;
    let mut plan = match Box::pin(decide(&store, spec, &spec.inputs(), &history)).await? {
        Decision::Keep(current) => {
            let to_repair = select(&current.content.items, &current.to_repair);
            let (changes, mut warnings) =
                Box::pin(changes(&store, spec, &current.content, to_repair, false)).await?;
            let head = &current.stored.head;
            let stale = stale_crds(&store, spec, &current.content).await?;
            warnings.extend(stale.iter().map(stale_warning));
            Plan {
                action: if changes.is_empty() { Action::Unchanged } else { Action::Repaired },
                revision: head.revision,
                changes,
                hooks: Vec::new(),
                relabels: merge_labels(&head.labels, &spec.labels) != head.labels,
                warnings,
                defined: defined(spec, &current.content),
            }
        }
        Decision::Resume => {
            let Stored { head, record } = store.load(history.next_revision() - 1).await?;
            let journal = head.journal.ok_or_else(|| Error::Interrupted(spec.id.clone()))?;
            let crds = render::crds(&store.cluster, spec).await?;
            let content = Content::resume(&store, &history, &record, Stage::Objects, crds).await?;
            Box::pin(revision(&store, spec, &record, journal, &content)).await?
        }
        Decision::Start(draft) => {
            let mut plan =
                Box::pin(revision(&store, spec, &draft.stored.record, draft.journal, &draft.content)).await?;
            let namespace = manifest::namespace_of(&spec.id);
            if history.newest().is_none()
                && !spec.assumed.supplies_namespace(&namespace.name)
                && upgrade::lacks_namespace(&store.cluster, spec).await?
                && plan.changes.iter().all(|change| change.object != namespace)
            {
                plan.changes.insert(0, Change::new(namespace, gco_k8s::Action::Created));
            }
            plan
        }
    };
    plan.defined.review(&store.cluster, &mut plan.changes).await?;
    let redactor = Box::pin(secrets::mask(&store.cluster, Some(spec), &mut plan.changes)).await?;
    plan.warnings.iter_mut().for_each(|warning| *warning = redactor.redact(warning));
    // A custodian detaches some dependants before their owner is deleted, so then only the caller can tell what goes.
    if !cluster.has_custodian() {
        Census::new(&store.cluster).add_cascades(&mut plan.changes, &|_| false).await?;
    }
    Ok(plan)
}

/// What [`crate::uninstall()`] would delete and leave, and the hooks that it would run. Cascades are not included.
pub async fn plan_uninstall(
    cluster: &Cluster,
    spec: &UninstallSpec,
) -> Result<(Vec<Change>, Vec<String>), Error> {
    let store = Store::new(cluster, &spec.id)?;
    let history = store.history().await?;
    let Some(head) = history.newest() else { return Ok(Default::default()) };
    let record = store.load(head.revision).await?.record;
    let previous = PreviousObjects::of_uninstall(&store, &history, &record).await?;
    let prune = previous.on_uninstall(&store, spec.spare_adopted).await?;
    Ok((prune.changes(), describe(&due_tasks(&record, &Goal::Uninstall, spec.no_hooks)?)))
}

async fn revision(
    store: &Store,
    spec: &ReleaseSpec,
    record: &Record,
    mut journal: Journal,
    content: &Content,
) -> Result<Plan, Error> {
    let installs = journal.goal.action() == Action::Installed;
    let (mut changes, warnings) =
        changes(store, spec, content, content.items.iter().collect(), installs).await?;
    journal.warn(warnings);
    let prune = content.previous.on_upgrade(store, &content.crds, spec.rollout.spare_adopted).await?;
    changes.extend(prune.changes());
    journal.warn(prune.warnings);

    let new_items: HashSet<_> =
        content.items.iter().filter(|item| !content.previous.was_deployed(item)).map(Item::key).collect();
    let adopted = record.adopted.iter().filter(|adoption| new_items.contains(&adoption.object.key()));
    journal.warn(adopted.map(|adoption| format!("{} exists, and would be taken over", adoption.object)));
    let stale = stale_crds(store, spec, content).await?;
    journal.warnings.extend(stale.iter().map(stale_warning));
    changes.extend(stale);
    let mut defined = defined(spec, content);
    defined.learn(&crate::rollout::hook_crds(record)?);
    let tasks = due_tasks(record, &journal.goal, spec.rollout.no_hooks)?;
    let batch = Batch::default();
    let mut for_hooks = defined.clone();
    // An install creates it before any hook runs, or fails.
    for_hooks.learn_changes(&[Change::new(manifest::namespace_of(&spec.id), gco_k8s::Action::Created)]);
    changes.extend(hook_changes(store, &batch, spec, &tasks, for_hooks, &changes).await?);
    journal.warn(batch.take_warnings());
    Ok(Plan {
        action: journal.goal.action(),
        revision: record.version,
        changes,
        hooks: describe(&tasks),
        relabels: false,
        warnings: journal.warnings,
        defined,
    })
}

fn defined(spec: &ReleaseSpec, content: &Content) -> Definitions {
    let mut defined = render::definitions(spec, &content.crds);
    defined.learn(content.items.iter().map(|item| &item.object));
    defined
}

/// The hooks that would run, each with its event.
fn due_tasks(record: &Record, goal: &Goal, no_hooks: bool) -> Result<Vec<(&'static str, Task)>, Error> {
    let mut due = Vec::new();
    for event in goal.events().into_iter().filter(|_| !no_hooks) {
        due.extend(hooks::tasks(record, event)?.into_iter().map(|task| (event, task)));
    }
    Ok(due)
}

fn describe(tasks: &[(&str, Task)]) -> Vec<String> {
    tasks.iter().map(|(event, task)| format!("{event}: {}", task.object.reference())).collect()
}

/// The hooks that would be refused, or would delete an object that is no hook. A plan lists no other hook as a change.
async fn hook_changes(
    store: &Store,
    batch: &Batch,
    spec: &ReleaseSpec,
    tasks: &[(&str, Task)],
    mut defined: Definitions,
    others: &[Change],
) -> Result<Vec<Change>, Error> {
    let tries = tasks.iter().map(|(_, task)| task.plan(store, batch, spec.rollout.take_ownership));
    let mut changes = try_concurrently(tries.collect()).await?;
    defined.learn_changes(others);
    defined.review(&store.cluster, &mut changes).await?;
    let mut seen: HashSet<_> = others.iter().map(|change| change.object.key()).collect();

    changes.retain(|change| {
        (change.refusal.is_some() || change.action == gco_k8s::Action::Recreated)
            && seen.insert(change.object.key())
    });
    Ok(changes)
}

/// The objects of `crds/` that differ from the cluster's, and that the policy leaves as they are.
async fn stale_crds(store: &Store, spec: &ReleaseSpec, content: &Content) -> Result<Vec<Change>, Error> {
    let compare = |crd| async move {
        let difference = async {
            let Some(live) = Item::live(crd, &store.cluster).await? else { return Ok(None) };
            apply::crd_difference(&store.cluster, crd, live).await
        };
        match difference.await {
            // A dry run needs the rights to read and write CRDs. Without them, report no difference.
            Err(Error::Cluster(error)) if error.is_denied() => Ok(None),
            difference => difference,
        }
    };
    let crds = content.crds.iter().filter(|_| spec.crds == CrdPolicy::Create);
    let stays = |change| Change { action: gco_k8s::Action::Kept, refusal: None, ..change };
    Ok(try_concurrently(crds.map(compare).collect()).await?.into_iter().flatten().map(stays).collect())
}

fn stale_warning(change: &Change) -> String {
    format!(
        "{} differs from the chart's crds/ but stays as it is; to update it, set crds to upgrade",
        change.object
    )
}

/// The changes to the due `crds/` and to `items`, and the warnings about them.
async fn changes(
    store: &Store,
    spec: &ReleaseSpec,
    content: &Content,
    items: Vec<&Item>,
    installs: bool,
) -> Result<(Vec<Change>, Vec<String>), Error> {
    let (cluster, options) = (&store.cluster, apply::options(true));
    let crds = apply::due_crds(cluster, &content.crds, spec.crds).await?;
    let plans = crds.iter().map(|crd| cluster.plan(&crd.object, LastApplied::Unknown, &options));
    let (mut changes, mut warnings, batch) = (Vec::new(), Vec::new(), apply::batch(&content.items));
    for (crd, plan) in crds.iter().zip(concurrently(plans.collect()).await) {
        match plan {
            Err(error) if error.is_denied() && !installs && spec.crds == CrdPolicy::Create => {
                warnings.push(apply::forbidden_warning(&crd.object))
            }
            change => changes.push(change?),
        }
    }
    let items = items.into_iter().map(|item| change(store, &batch, item, &content.previous));
    changes.extend(try_concurrently(items.collect()).await?);
    changes.retain(|change| change.action != gco_k8s::Action::Unchanged);
    warnings.extend(batch.take_warnings());
    Ok((changes, warnings))
}

async fn change(
    store: &Store,
    batch: &Batch,
    item: &Item,
    previous: &PreviousObjects,
) -> Result<Change, Error> {
    let live = item.live(&store.cluster).await?;
    if let Some(live) = live.as_ref().filter(|live| live.is_terminating()) {
        return Ok(Change::new(live.reference(), gco_k8s::Action::Recreated));
    }
    let params = apply::params(store, item, live.as_ref(), previous).await?;
    Ok(batch.plan(&store.cluster, &item.object, live, params.last, &params.options).await?)
}
