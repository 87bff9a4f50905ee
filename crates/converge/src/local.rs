//! The machines' steps in one process, for a caller that can reach the cluster itself.

use std::mem;
use std::time::Duration;

use futures::TryFutureExt;
use futures::future::try_join_all;
use gco_k8s::Cluster;
use gco_release::ReleaseId;
use gco_resume::{Stop, clock};
use tokio::time::Instant;

use crate::engine::execute::OUTAGE_TIMEOUT;
use crate::engine::{LaneResult, Patience, RunRequest, TeardownRequest};
use crate::error::Class;
use crate::graph::Scope;
use crate::operator::unique_name;
use crate::state::{Attempt, Kind, Redo, RunId, State, Store};
use crate::steps::job::{DEFAULT_DELETE_TIMEOUT, Inputs};
use crate::steps::{RUN, Runner, TEARDOWN};
use crate::{Desired, Engine, Error, Input, Resumable, TEARDOWN_LANES, backoff, cloud};

const LOCAL: &str = "local";
/// Longer than any step's budget, so that a step never comes back pending.
const NO_DEADLINE: Duration = Duration::from_secs(7 * 24 * 3600);

/// Converges everything, or only the named charts. The error gives every failed step's cause.
pub async fn install(engine: &Engine, desired: &Desired, only: &[String]) -> Result<(), Error> {
    desired.check_names(only)?;
    // One discovery now spares a request for each API group later. Without it, those requests are made.
    let store = engine.store();
    let (head, _) = futures::join!(store.head(), engine.cluster.discover());
    let (head, deadline) = (head?, clock::after(NO_DEADLINE));
    refuse_a_stacks(engine, &head).await?;
    // A stack's fence is for its operator to lift; that of an unfinished local uninstall is not.
    if head.fenced && head.attempt.execution.starts_with(LOCAL) {
        engine.lift_fence().await?;
    }
    let attempt = successor(&head, unique_name(LOCAL));
    let engine = &engine.alone_in(&attempt);
    let scope = if only.is_empty() { Scope::Everything } else { Scope::Charts(only) };
    let begun = || begin(engine, &attempt, desired, (scope, false), deadline).map_err(into_error);
    outlast(deadline, begun).await?;
    walk(engine, &attempt, Some(desired), deadline).await.map_err(into_error)?;
    check_causes(
        outlast(deadline, || engine.end_run(&attempt, only.is_empty().then_some(desired))).await?.causes(),
    )
}

/// Removes everything in the project's inventory, in the order that a stack delete would.
pub async fn uninstall(engine: &Engine) -> Result<(), Error> {
    check_no_stack(engine).await?;
    let deadline = clock::after(NO_DEADLINE);
    let attempt = attempt(engine, unique_name(LOCAL)).await?;
    let (engine, request) = (&engine.alone_in(&attempt), TeardownRequest::default());
    let begun = || engine.begin_teardown(&attempt, &request, async { Ok(()) }, deadline).map_err(into_error);
    outlast(deadline, begun).await?;
    tear_down(engine, &attempt, deadline).await.map_err(into_error)
}

/// The projects that install a release, as far as the caller may read their state.
pub async fn projects_with(cluster: &Cluster, id: &ReleaseId) -> Result<Vec<String>, Error> {
    match Store::new(cluster, "", Default::default()).sharers(id).await {
        Ok(sharers) => Ok(sharers.into_iter().flatten().map(|(project, _)| project).collect()),
        Err(error) if error.is_transient() => Err(error),
        Err(_) => Ok(Vec::new()),
    }
}

/// Fails, naming the stack, if the project belongs to one. [`install`] and [`uninstall`] check this themselves.
pub async fn check_no_stack(engine: &Engine) -> Result<(), Error> {
    refuse_a_stacks(engine, &*engine.store().head().await?).await
}

async fn refuse_a_stacks(engine: &Engine, state: &State) -> Result<(), Error> {
    let project = &engine.project;
    match cloud::owning_stack(engine.aws.as_ref(), project, state).await {
        None => Ok(()),
        Some(stack) => Err(Error::permanent(format!(
            "project {project} belongs to the stack {stack}; update or delete that stack, or choose another \
             --project. If the stack is gone, pass --ignore-stack"
        ))),
    }
}

/// The environment of the project's last run in this cluster.
pub async fn last_environment(engine: &Engine) -> Result<Option<String>, Error> {
    Ok(engine.store().head().await?.environment.clone())
}

/// Makes the project a local one, until a stack runs it again. Any run in flight is superseded.
pub async fn ignore_stack(engine: &Engine) -> Result<(), Error> {
    let disown = |state: &mut State| {
        if state.belongs_to_a_stack() {
            (state.stack, state.attempt.execution) = (None, LOCAL.to_owned());
        }
        Ok(())
    };
    engine.store().update(disown).await.map(drop)
}

/// An attempt outside any stack. It keeps the cluster's generation, so that a stack's next run outranks it.
pub(crate) async fn attempt(engine: &Engine, execution: String) -> Result<Attempt, Error> {
    Ok(successor(&*engine.store().head().await?, execution))
}

fn successor(state: &State, execution: String) -> Attempt {
    let run = state.attempt.run;
    // A stack that never started a run has epoch zero, and so cannot tear this one down.
    Attempt { run: RunId { epoch: run.epoch.max(1), ..run }, execution }
}

pub(crate) async fn begin(
    engine: &Engine,
    attempt: &Attempt,
    desired: &Desired,
    (scope, undoing): (Scope<'_>, bool),
    deadline: Instant,
) -> Resumable<()> {
    let redo = Redo { replay: Some(attempt.execution.clone()), only: Vec::new(), undoing };
    let request = RunRequest::new(scope, redo);
    Box::pin(engine.begin_run(attempt, desired, &request, async { Ok(()) }, deadline)).await.map(drop)
}

/// The steps of a teardown that has begun.
pub(crate) async fn tear_down(engine: &Engine, attempt: &Attempt, deadline: Instant) -> Resumable<()> {
    walk(engine, attempt, None, deadline).await?;
    Ok(check_causes(outlast(deadline, || engine.end_teardown(attempt)).await?)?)
}

/// Takes the attempt's steps in the order of their table: a run's, or without `desired`, a teardown's.
pub(crate) async fn walk(
    engine: &Engine,
    attempt: &Attempt,
    desired: Option<&Desired>,
    deadline: Instant,
) -> Resumable<()> {
    let no_input = Input::default();
    let input = desired.map_or(&no_input, |desired| &desired.input);
    let inputs = Inputs { desired, input, delete_timeout: DEFAULT_DELETE_TIMEOUT };
    // AWS is here for charts and secrets. Only a stack publishes, since only its guard would withdraw.
    let offline = Engine { aws: None, ..engine.clone() };
    let (state, mut may_skip) = (outlast(deadline, || engine.current_head()).await?, true);
    for spec in if desired.is_some() { RUN } else { TEARDOWN } {
        // Before the charts, and again after them for the steps that follow.
        if let Some(desired) = desired.filter(|_| engine.local.is_some() && mem::take(&mut may_skip)) {
            outlast(deadline, || engine.skip_unchanged(attempt, desired, deadline).map_err(into_error))
                .await?;
        }
        match spec.runner {
            Runner::Lanes { .. } => {
                let concurrency =
                    desired.map_or(TEARDOWN_LANES, |desired| desired.plan().settings.concurrency);
                let lanes = (spec.kind, state.lanes_for(spec.kind, concurrency));
                in_lanes(engine, attempt, desired, lanes, deadline).await?;
                may_skip = spec.kind == Kind::Chart;
            }
            Runner::Task { name, job, .. } => {
                let Some(job) = job(inputs).filter(|_| state.step(name).is_some()) else { continue };
                let step = outlast(deadline, || offline.run_step(attempt, &job, deadline)).await?;
                if !step.has_ended() {
                    return Err(Stop::Pending(format!("{}: {}", step.name, step.message)));
                }
            }
        }
    }
    Ok(())
}

pub(crate) async fn in_lanes(
    engine: &Engine,
    attempt: &Attempt,
    desired: Option<&Desired>,
    (kind, count): (Kind, usize),
    deadline: Instant,
) -> Resumable<()> {
    let mut lanes = Vec::new();
    for lane in (0..).take(count) {
        lanes.push(Box::pin(async move {
            loop {
                match outlast(deadline, || {
                    engine.next_chart(attempt, desired, (kind, lane), Patience::Wait, deadline)
                })
                .await?
                {
                    LaneResult::Worked(step) if step.has_ended() => {}
                    LaneResult::Worked(step) => {
                        return Ok(Some(format!("{}: {}", step.name, step.message)));
                    }
                    LaneResult::Waited(_) => return Ok(Some("other charts".to_owned())),
                    LaneResult::Idle => return Ok::<_, Error>(None),
                }
            }
        }));
    }
    let awaited: Vec<String> = try_join_all(lanes).await?.into_iter().flatten().collect();
    if awaited.is_empty() { Ok(()) } else { Err(Stop::Pending(awaited.join("; "))) }
}

/// Repeats a task through an outage, as a state machine's `Retry` does.
async fn outlast<T, F>(deadline: Instant, task: impl Fn() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    let (mut backoff, mut give_up) = (backoff(), None);
    loop {
        let started = Instant::now();
        let error = match Box::pin(task()).await {
            Err(error) if error.is_transient() => error,
            ended => return ended,
        };
        // A try that lasted this long was at work, so it has met a new outage.
        give_up.take_if(|_| started.elapsed() > OUTAGE_TIMEOUT);
        if !backoff.pause(*give_up.get_or_insert_with(|| deadline.min(clock::after(OUTAGE_TIMEOUT)))).await {
            return Err(error);
        }
        tracing::warn!(%error, "trying again");
    }
}

fn into_error(stop: Stop<Error>) -> Error {
    match stop {
        Stop::Pending(awaited) => Error::transient(awaited),
        Stop::Failed(error) => error,
    }
}

fn check_causes(causes: Option<String>) -> Result<(), Error> {
    causes.map_or(Ok(()), |causes| Err(Error::new(Class::StepsFailed, causes)))
}
