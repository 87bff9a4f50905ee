//! Takes a new revision from its checks, through its stages, to deployed or failed.

use gco_k8s::Object;
use gco_resume::{Resumable, Stop, try_concurrently};
use jiff::Timestamp;

use crate::adoption::{self, Adoption};
use crate::apply::{self, Applier};
use crate::history::History;
use crate::journal::{Goal, Journal, Origin, Stage};
use crate::manifest::{self, Item};
use crate::operation::{Operation, stored_cause};
use crate::previous::PreviousObjects;
use crate::record::Record;
use crate::session::Session;
use crate::store::{Store, Stored, encode_new};
use crate::{CrdPolicy, Definitions, Error, Outcome, Rollout, Status, former_hooks, hooks};

/// A failure keeps at least this many records, because only a failed revision's record lists the objects it added.
const HISTORY_WHILE_FAILING: usize = 10;

/// A revision's objects.
#[derive(Default)]
pub struct Content {
    pub crds: Vec<Item>,
    pub items: Vec<Item>,
    pub previous: PreviousObjects,
}

impl Content {
    /// Reads back what the remaining stages of a pending revision need.
    pub async fn resume(
        store: &Store,
        history: &History,
        record: &Record,
        stage: Stage,
        crds: Vec<Item>,
    ) -> Result<Self, Error> {
        let mut content = Self { crds, ..Self::default() };
        if stage <= Stage::Wait {
            let mut definitions = Definitions::default();
            definitions.learn(content.crds.iter().map(|crd| &crd.object));
            definitions.learn(&hook_crds(record)?);
            content.items = store.items(&record.manifest, &mut definitions).await?;
        }
        if stage <= Stage::Objects {
            content.previous =
                PreviousObjects::read(store, &history.before(record.version), &content.items).await?;
        }
        Ok(content)
    }
}

pub fn hook_crds(record: &Record) -> Result<Vec<Object>, Error> {
    let mut crds = Vec::new();
    for hook in record.hooks.iter().filter(|hook| hook.kind == "CustomResourceDefinition") {
        crds.extend(manifest::parse(&hook.manifest, &hook.path)?);
    }
    Ok(crds)
}

/// A revision that passed every check, and of which nothing is written yet.
pub struct Draft {
    pub stored: Stored,
    pub journal: Journal,
    pub content: Content,
    encoded: String,
}

impl Draft {
    /// Completes the record's `info`, and checks its size, its kinds and the owners of its objects.
    pub async fn new(
        store: &Store,
        history: &History,
        mut stored: Stored,
        goal: Goal,
        (crds, mut definitions): (Vec<Item>, Definitions),
        rollout: &Rollout,
    ) -> Result<Self, Error> {
        let mut journal = Journal::new(goal);
        describe(store, history, &mut stored.record, &journal.goal).await?;
        let (record, cluster) = (&stored.record, &store.cluster);

        let objects = manifest::parse(&record.manifest, "the manifest")?;
        if let Some(nameless) = objects.iter().find(|object| object.name().is_empty()) {
            let message =
                format!("a {} has no metadata.name; only hooks can use generateName", nameless.kind());
            return Err(Error::Invalid(message));
        }
        let count = objects.len();
        definitions.learn(&hook_crds(record)?);
        let mut items = manifest::owned_items(cluster, &store.id, objects, &mut definitions).await?;
        journal.warn(
            (items.len() < count).then(|| "the chart renders an object twice; the later one counts".into()),
        );
        items.iter().try_for_each(Item::require_support)?;
        for event in journal.goal.events().into_iter().filter(|_| !rollout.no_hooks) {
            hooks::tasks(record, event)?;
        }

        match history.with_objects().is_empty() {
            true => cluster.prefetch_absent(&manifest::served(&items)).await,
            false => cluster.prefetch(&manifest::served(&items)).await,
        }
        let previous = PreviousObjects::read(store, history, &items).await?;
        let checks = items.iter_mut().map(|item| adoption(store, item, &previous, rollout.take_ownership));
        stored.record.adopted = try_concurrently(checks.collect()).await?.into_iter().flatten().collect();
        crate::secrets::carry(&previous.secrets, &mut stored.record);
        let encoded = encode_new(&stored.record)?;
        if !stored.record.adopted.is_empty() && journal.goal == (Goal::Deploy { origin: Origin::Nothing }) {
            journal.goal = Goal::Deploy { origin: Origin::Fragments };
        }
        Ok(Self { stored, journal, content: Content { crds, items, previous }, encoded })
    }

    /// Stores the pending record.
    pub async fn begin(mut self, session: &Session, rollout: Rollout) -> Result<(Operation, Content), Error> {
        self.stored.head.journal = Some(self.journal.clone());
        session.store.create(&mut self.stored, &self.encoded).await?;
        Ok((Operation::new(session, self.stored, self.journal, rollout), self.content))
    }
}

async fn describe(store: &Store, history: &History, record: &mut Record, goal: &Goal) -> Result<(), Error> {
    let now = Timestamp::now().to_string();
    let earlier = match history.attempts().next() {
        Some(head) => store.find(head.revision).await?.map(|stored| stored.record),
        None => None,
    };
    // Helm 4 continues with the newest record's method. A client-side release stays so until every object is applied.
    record.apply_method = apply_method(earlier.as_ref().is_some_and(|earlier| earlier.apply_method != "ssa"));
    let info = &mut record.info;
    info.first_deployed =
        earlier.and_then(|earlier| earlier.info.first_deployed).or_else(|| Some(now.clone()));
    info.last_deployed = Some(now);
    (info.status, info.description) = match goal {
        Goal::Deploy { origin } if origin.is_upgrade() => {
            (Status::PendingUpgrade, "Preparing upgrade".into())
        }
        Goal::Deploy { .. } => (Status::PendingInstall, "Initial install underway".into()),
        _ => (Status::PendingRollback, std::mem::take(&mut info.description)),
    };
    Ok(())
}

fn apply_method(client_side: bool) -> String {
    if client_side { "csa" } else { "ssa" }.into()
}

/// An object that exists and is not the release's yet is refused, unless it may be adopted.
async fn adoption(
    store: &Store,
    item: &mut Item,
    previous: &PreviousObjects,
    take_ownership: bool,
) -> Result<Option<Adoption>, Error> {
    let live = item.live(&store.cluster).await?;
    item.was_absent = live.is_none();
    let Some(live) = live.filter(|live| !live.is_terminating()) else { return Ok(None) };
    let known = previous.was_deployed(item);
    let takeover = adoption::takeover(&store.cluster, &live, item, known).await?;
    match adoption::check(&live, &store.id, known, takeover.as_ref()) {
        Err(error) if !take_ownership => Err(error),
        Ok(()) if takeover.is_none() => {
            Ok(previous.carried_adoption(item, store.cluster.has_custodian()).cloned())
        }
        _ => Ok(Some(Adoption::of(&live, takeover.as_ref()))),
    }
}

/// Runs the remaining stages. With `undoes`, a failure leaves a journal which says that the revision must be undone.
pub async fn run(
    mut operation: Operation,
    content: Content,
    crds: CrdPolicy,
    undoes: Option<&str>,
) -> Resumable<Outcome, Error> {
    match stages(&mut operation, content, crds).await {
        Err(Stop::Failed(cause)) if cause.is_terminal() => {
            return Err(fail(&mut operation, cause, undoes).await.into());
        }
        other => other?,
    }
    // Do these before marking the revision deployed: that removes the journal, so no later call would do them.
    trim(&operation, operation.rollout.history_max).await?;
    operation.supersede_others().await?;
    let description = match operation.stored.record.info.status {
        Status::PendingInstall => "Install complete".into(),
        Status::PendingUpgrade => "Upgrade complete".into(),
        _ => operation.stored.record.info.description.clone(),
    };
    operation.stored.record.failure.clear();
    operation.stored.record.apply_method = apply_method(operation.journal.client_side);
    operation.set_status(Status::Deployed, &description, None).await?;
    Ok(operation.outcome())
}

async fn stages(operation: &mut Operation, mut content: Content, crds: CrdPolicy) -> Resumable<(), Error> {
    let [before, after] = operation.journal.goal.events();
    let mut applier = Applier::new(&content.items, &operation.store.cluster);
    loop {
        let (result, next) = match operation.journal.stage {
            Stage::Crds => (applier.crds(operation, &content.crds, crds).await, Stage::PreHooks),
            Stage::PreHooks => {
                hooks::run(operation, before).await?;
                (Ok(()), Stage::Objects)
            }
            Stage::Objects => (change_objects(operation, &content, &mut applier).await, Stage::Wait),
            Stage::Wait => (wait(operation, &mut content, &mut applier).await, Stage::PostHooks),
            Stage::PostHooks => {
                hooks::run(operation, after).await?;
                (Ok(()), Stage::Finish)
            }
            Stage::Finish | Stage::Undo => return Ok(()),
        };
        match result {
            Ok(()) => operation.journal.enter(next),
            Err(stop) => operation.retry_or_stop(stop).await?,
        }
    }
}

async fn change_objects(
    operation: &mut Operation,
    content: &Content,
    applier: &mut Applier,
) -> Resumable<(), Error> {
    applier.objects(operation, &content.items.iter().collect::<Vec<_>>(), &content.previous).await?;
    let store = operation.step_store();
    if operation.rollout.spare_adopted || matches!(operation.journal.goal, Goal::Rollback { .. }) {
        former_hooks::hand_back(&store, &operation.stored.record, content.previous.dropped().collect())
            .await?;
    }
    let prune = content.previous.on_upgrade(&store, &content.crds, operation.rollout.spare_adopted).await?;
    prune.secure(&store.cluster).await?;
    operation.journal.warn(prune.warnings);
    Ok(apply::delete(&store.cluster, &prune.to_delete).await?)
}

async fn wait(
    operation: &mut Operation,
    content: &mut Content,
    applier: &mut Applier,
) -> Resumable<(), Error> {
    (content.crds, content.previous) = Default::default();
    if !operation.rollout.wait {
        return Ok(());
    }
    let ready = applier.ready(operation, &content.items);
    operation.wait_for(ready).await
}

async fn trim(operation: &Operation, limit: usize) -> Result<(), Error> {
    if limit == 0 || operation.stored.head.revision as usize <= limit {
        return Ok(());
    }
    let history = operation.store.history().await?;
    // Keep the first record until an install succeeds, because it shows that the pre-install hooks have run.
    let never_succeeded = history.baseline().is_none() && operation.journal.stage != Stage::Finish;
    let first = history.attempts().last().filter(|_| never_succeeded);
    for head in history.surplus(limit).into_iter().filter(|head| Some(*head) != first) {
        operation.store.delete(head).await?;
    }
    Ok(())
}

/// Marks the revision failed, and returns the error to report.
async fn fail(operation: &mut Operation, cause: Error, undoes: Option<&str>) -> Error {
    let (release, revision, text) =
        (operation.store.id.clone(), operation.stored.head.revision, stored_cause(&cause));
    let action = match operation.stored.record.info.status {
        Status::PendingInstall => "Release",
        Status::PendingUpgrade => "Upgrade",
        _ => "Rollback",
    };
    // `history` and `status` print the description, and know nothing of the secrets.
    let text = gco_aws::Redactor::from_iter(&operation.stored.record.secrets).redact(&text);
    let description = format!("{action} {:?} failed: {text}", release.name);
    let note = undoes.map(|inputs| {
        operation.stored.record.failure = text;
        Journal { stage: Stage::Undo, undoes: Some(inputs.into()), ..operation.journal.clone() }
    });
    if operation.journal.client_side {
        operation.stored.record.apply_method = apply_method(true);
    }
    let limit = operation.rollout.history_max;
    let marked = async {
        trim(operation, if limit == 0 { 0 } else { limit.max(HISTORY_WHILE_FAILING) }).await?;
        operation.set_status(Status::Failed, &description, note).await
    };
    match marked.await {
        Ok(()) => Error::Failed { release, revision, cause: Box::new(cause) },
        Err(error) if error.is_terminal() => cause,
        Err(error) => error,
    }
}
