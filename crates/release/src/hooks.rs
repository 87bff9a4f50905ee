//! Runs the hooks of one event, each exactly once however often the worker dies.
//!
//! - An object left by an earlier run of a Job or Pod is deleted first. Then the journal says that the hook is
//!   starting, and only then is it created. So after a crash, one of that name is this run's, and none means that it
//!   never ran.
//! - A service account, role or binding does nothing by being created, so it needs no such entry if it is new.
//! - Results are stored in the journal before any delete policy removes the objects that show them.
//! - No delete policy removes a CRD.

use gco_k8s::{
    Action, ApplyOptions, Batch, Change, Cluster, Fate, LastApplied, Leaving, Level, Object, ObjectRef,
    Patch, Propagation,
};
use gco_resume::{Resumable, Stop, try_concurrently};
use jiff::Timestamp;
use serde_json::json;

use crate::apply::{self, MANAGER};
use crate::journal::{Goal, HookRun, Phase};
use crate::manifest::{self, HOOK_ANNOTATION};
use crate::operation::{Operation, stored_cause};
use crate::record::{BEFORE_CREATION, Hook, Record};
use crate::store::Store;
use crate::{Error, adoption};

const ON_SUCCESS: &str = "hook-succeeded";
const ON_FAILURE: &str = "hook-failed";
/// A hook Job's least time to live until its result is in the journal, so that it cannot vanish before it is read.
const HOOK_TTL_SECONDS: u64 = 24 * 3600;
const TTL_FIELD: &str = "ttlSecondsAfterFinished";

/// One object of one hook.
pub struct Task {
    key: String,
    /// The hook's position in the record.
    index: usize,
    path: String,
    policies: Vec<String>,
    pub object: Object,
}

impl Task {
    /// Whether a delete policy applies. None does to a CRD, because deleting it would delete its objects.
    fn deletes(&self, policy: &str) -> bool {
        let listed = self.policies.iter().any(|listed| listed == policy);
        !self.object.is_crd() && (listed || (self.policies.is_empty() && policy == BEFORE_CREATION))
    }

    fn runs_to_completion(&self) -> bool {
        manifest::runs_to_completion(&self.object)
    }

    fn only_grants_access(&self) -> bool {
        self.object.is("", "ServiceAccount") || self.object.group() == "rbac.authorization.k8s.io"
    }

    /// Tries the object by a dry run. It is `Recreated` only if it would replace something that is no hook.
    pub async fn plan(&self, store: &Store, batch: &Batch, take_ownership: bool) -> Result<Change, Error> {
        let (cluster, options) = (&store.cluster, ApplyOptions { recreate: true, ..apply::options(false) });
        let live =
            if self.object.name().is_empty() { None } else { cluster.find(&self.object.reference()).await? };
        let mut change =
            batch.plan(cluster, &self.object, live.clone(), LastApplied::Unknown, &options).await?;
        let Some(live) = live.filter(|live| !live.is_crd() && !live.is_terminating()) else {
            return Ok(change);
        };
        if !take_ownership && let Err(error) = check_owner(store, self, &live).await {
            change.refusal = Some(if error.is_terminal() { error.to_string() } else { return Err(error) });
        }
        let is_deleted = self.runs_to_completion()
            || ([BEFORE_CREATION, ON_SUCCESS, ON_FAILURE].iter().any(|policy| self.deletes(policy))
                && cluster.examine_replacement(&live, &live).await?.fate() == Fate::Delete);
        let replaces = is_deleted && change.refusal.is_none() && live.annotation(HOOK_ANNOTATION).is_none();
        Ok(Change { action: if replaces { Action::Recreated } else { Action::Updated }, ..change })
    }

    /// The object of a run. A generated name comes from the run's start, so that every call finds it.
    fn instance(&self, run: &HookRun) -> Object {
        let mut object = self.object.clone();
        if let Some(prefix) = object["metadata"]["generateName"].as_str().filter(|_| object.name().is_empty())
        {
            let suffix = run.started.as_microsecond().rem_euclid(1 << 20);
            let name = format!("{}{suffix:05x}", prefix.chars().take(58).collect::<String>());
            object.set(&["metadata", "name"], name.into());
        }
        object
    }
}

/// An event's hooks by weight and then by name, each with its position in the record.
pub fn in_order<'a>(record: &'a Record, event: &str) -> Vec<(usize, &'a Hook)> {
    let mut hooks: Vec<_> = record.hooks.iter().enumerate().filter(|(_, hook)| hook.runs_on(event)).collect();
    hooks.sort_by_key(|(_, hook)| (hook.weight, &hook.name));
    hooks
}

/// The objects of an event's hooks, in the order in which they run.
pub fn tasks(record: &Record, event: &str) -> Result<Vec<Task>, Error> {
    let mut tasks = Vec::new();
    for (index, hook) in in_order(record, event) {
        for (part, object) in manifest::parse(&hook.manifest, &hook.path)?.into_iter().enumerate() {
            let key = format!("{event}/{index}/{part}");
            tasks.push(Task {
                key,
                index,
                path: hook.path.clone(),
                policies: hook.delete_policies.clone(),
                object,
            });
        }
    }
    Ok(tasks)
}

/// Runs an event's hooks in turn, and then applies their delete policies.
pub async fn run(operation: &mut Operation, event: &str) -> Resumable<(), Error> {
    let mut tasks =
        if operation.rollout.no_hooks { Vec::new() } else { tasks(&operation.stored.record, event)? };
    tasks.retain(|task| operation.journal.goal.includes_hook(task.index));
    if tasks.is_empty() {
        return Ok(());
    }
    let mut failure = None;
    for task in &tasks {
        match complete(operation, task).await {
            Err(Stop::Failed(error)) if error.is_terminal() => {
                failure = Some(note_failure(operation, task, event, error));
                break;
            }
            other => other?,
        }
    }
    // Store the results first: once a hook's object is deleted, only the journal shows that it ran.
    operation.save().await?;
    tasks.reverse();
    for together in tasks.chunk_by(|a, b| a.only_grants_access() && b.only_grants_access()) {
        match clean_up(operation, together).await {
            Err(error) if error.is_terminal() && failure.is_some() => {
                tracing::warn!(%error, "a hook's object stays")
            }
            other => other?,
        }
    }
    failure.map_or(Ok(()), |text| Err(Error::Hook(text).into()))
}

async fn complete(operation: &mut Operation, task: &Task) -> Resumable<(), Error> {
    while let Err(stop) = advance(operation, task).await {
        operation.retry_or_stop(stop).await?;
    }
    Ok(())
}

fn note_failure(operation: &mut Operation, task: &Task, event: &str, error: Error) -> String {
    let run = operation.journal.hooks.entry(task.key.clone()).or_insert_with(new_run);
    run.phase = Phase::Failed;
    run.completed.get_or_insert_with(Timestamp::now);
    run.failure.get_or_insert_with(|| format!("{event} hook {}: {}", task.path, stored_cause(&error))).clone()
}

fn new_run() -> HookRun {
    HookRun { phase: Phase::Starting, started: Timestamp::now(), completed: None, uid: None, failure: None }
}

/// Whether a test's Job or Pod was deleted or replaced while it ran, so that nothing shows how it ended.
async fn test_has_vanished(operation: &Operation, task: &Task) -> Result<bool, Error> {
    let is_test = operation.journal.goal.is_test() && task.runs_to_completion();
    let Some(run) =
        operation.journal.hooks.get(&task.key).filter(|run| is_test && run.phase == Phase::Running)
    else {
        return Ok(false);
    };
    let live = operation.cluster().get(&task.instance(run).reference()).await?;
    Ok(live.as_ref().and_then(Object::uid) != run.uid.as_deref())
}

async fn advance(operation: &mut Operation, task: &Task) -> Resumable<(), Error> {
    // Nobody was watching it, so run it again.
    if test_has_vanished(operation, task).await? {
        operation.journal.hooks.remove(&task.key);
    }
    if !operation.journal.hooks.contains_key(&task.key) {
        let reference = task.object.reference();
        let is_served = |served: ObjectRef| served.api_version == reference.api_version;
        if operation.journal.goal == Goal::Uninstall
            && !operation.cluster().relocate(&reference).await?.is_some_and(is_served)
        {
            operation.journal.warn([crate::previous::unserved_warning(&reference)]);
            return Ok(());
        }
        apply::await_kind(operation, &task.object).await?;
        let run = new_run();
        if task.only_grants_access()
            && !task.object.name().is_empty()
            && let Some(live) = operation.cluster().try_create(&task.object, &apply::options(false)).await
        {
            let run = HookRun { phase: Phase::Running, uid: live.uid().map(Into::into), ..run };
            operation.journal.hooks.insert(task.key.clone(), run);
        } else {
            remove_predecessor(operation, task).await?;
        }
        operation.journal.restart_clock();
    }
    let mut run = operation.journal.hooks.entry(task.key.clone()).or_insert_with(new_run).clone();
    match run.phase {
        Phase::Succeeded => return Ok(()),
        Phase::Failed => return Err(Error::Hook(run.failure.unwrap_or_default()).into()),
        Phase::Running => {}
        Phase::Starting => {
            operation.save().await?;
            run.uid = create(operation, task, &run).await?.uid().map(Into::into);
            run.phase = Phase::Running;
            operation.journal.hooks.insert(task.key.clone(), run.clone());
        }
    }
    if task.runs_to_completion() {
        operation.save_waiting().await?;
        let reference = task.instance(&run).reference();
        operation
            .while_leased(operation.cluster().wait(&[reference], Level::Hook, operation.until()))
            .await?
            .done()?;
        if test_has_vanished(operation, task).await? {
            return Err(Error::Hook(format!(
                "{} was deleted before it finished",
                task.instance(&run).reference()
            ))
            .into());
        }
    }
    let succeeded = HookRun { phase: Phase::Succeeded, completed: Some(Timestamp::now()), ..run };
    operation.journal.hooks.insert(task.key.clone(), succeeded);
    operation.journal.restart_clock();
    Ok(())
}

async fn remove_predecessor(operation: &Operation, task: &Task) -> Resumable<(), Error> {
    if task.object.name().is_empty() || task.object.is_crd() {
        return Ok(());
    }
    let (cluster, reference) = (operation.cluster(), task.object.reference());
    let Some(live) = cluster.get(&reference).await? else { return Ok(()) };
    if !live.is_terminating() {
        if !operation.rollout.take_ownership {
            check_owner(&operation.store, task, &live).await?;
        }
        // A Job or a Pod cannot run a second time, so it is replaced whatever its policy.
        if !(task.runs_to_completion()
            || (task.deletes(BEFORE_CREATION) && spared(&cluster, vec![live.clone()]).await?.is_empty()))
        {
            return Ok(());
        }
        cluster.delete(&reference, live.uid(), Propagation::Background).await?;
    }
    Ok(cluster.wait_gone(&reference, live.uid(), operation.until()).await?.done()?)
}

async fn check_owner(store: &Store, task: &Task, live: &Object) -> Result<(), Error> {
    let takeover = store.cluster.takeover(live, &task.object).await?;
    adoption::check(live, &store.id, came_from_a_chart(live), takeover.as_ref())
}

/// Those of the hooks' objects that a delete policy may not remove, because the custodian says that they hold data. It
/// is told that the others will go.
async fn spared(cluster: &Cluster, lives: Vec<Object>) -> Result<Vec<Object>, Error> {
    let mut leaving: Vec<_> = lives.into_iter().map(Leaving::new).collect();
    leaving.iter_mut().for_each(|leaving| leaving.replacing = true);
    cluster.examine(&mut leaving).await?;
    let (going, staying): (Vec<_>, Vec<_>) =
        leaving.into_iter().partition(|leaving| leaving.fate() == Fate::Delete);
    cluster.secure(&going).await?;
    Ok(staying.into_iter().map(|leaving| leaving.live).collect())
}

/// Hooks have no ownership annotations, so only this tells an earlier hook's object from one that somebody else made.
fn came_from_a_chart(live: &Object) -> bool {
    live.annotation(HOOK_ANNOTATION).is_some() || live.has_field_manager(MANAGER, &[])
}

async fn create(operation: &mut Operation, task: &Task, run: &HookRun) -> Result<Object, Error> {
    let (cluster, mut object) = (operation.cluster(), task.instance(run));
    if has_short_ttl(&object) {
        object.set(&["spec", TTL_FIELD], HOOK_TTL_SECONDS.into());
    }
    if let Some(created) = cluster.try_create(&object, &apply::options(false)).await {
        return Ok(created);
    }
    let live = match cluster.get(&object.reference()).await? {
        Some(started) if task.runs_to_completion() => return Ok(started),
        live => live,
    };
    let batch = Batch::default();
    let applied = batch.apply(&cluster, &object, live, LastApplied::Unknown, &apply::options(false)).await?;
    operation.journal.note_refusals(&batch);
    Ok(applied.live)
}

fn has_short_ttl(object: &Object) -> bool {
    manifest::expires(object)
        && object["spec"][TTL_FIELD].as_u64().is_some_and(|seconds| seconds < HOOK_TTL_SECONDS)
}

/// Applies the delete policies of hooks whose objects can be judged together.
async fn clean_up(operation: &Operation, tasks: &[Task]) -> Result<(), Error> {
    let (cluster, mut due) = (&operation.store.cluster, Vec::new());
    for task in tasks {
        let Some(run) = operation.journal.hooks.get(&task.key).filter(|run| run.uid.is_some()) else {
            continue;
        };
        let object = task.instance(run);
        if task.deletes(if run.phase == Phase::Succeeded { ON_SUCCESS } else { ON_FAILURE }) {
            due.push((
                object.reference(),
                run.uid.as_deref(),
                cluster.has_custodian() && !task.runs_to_completion(),
            ));
        } else {
            restore_ttl(cluster, &object, run).await?;
        }
    }
    let guarded =
        due.iter().filter(|(.., is_guarded)| *is_guarded).map(|(reference, ..)| cluster.get(reference));
    let lives = try_concurrently(guarded.collect()).await?.into_iter().flatten().collect();
    let staying = spared(cluster, lives).await?;
    for (reference, uid, _) in due.iter().filter(|(_, uid, _)| !staying.iter().any(|live| live.uid() == *uid))
    {
        cluster.delete(reference, *uid, Propagation::Background).await?;
    }
    Ok(())
}

async fn restore_ttl(cluster: &Cluster, object: &Object, run: &HookRun) -> Result<(), Error> {
    if has_short_ttl(object)
        && let Some(live) = cluster.get(&object.reference()).await?
        && live.uid() == run.uid.as_deref()
        && !has_short_ttl(&live)
    {
        // Use a patch, because the Job may expire at once, and a retried apply would then create it again.
        let restore = json!({"spec": {TTL_FIELD: object["spec"][TTL_FIELD]}});
        cluster.patch_if_present(&live.reference(), &Patch::Merge(restore)).await?;
    }
    Ok(())
}
