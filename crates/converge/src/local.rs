//! The machines' steps in one process, for a caller that can reach the cluster itself.

use futures::future::try_join_all;
use gco_k8s::{Progress, done};
use tokio::time::Instant;

use crate::engine::LaneTurn;
use crate::error::Class;
use crate::graph::Scope;
use crate::operator::unique_name;
use crate::state::{Attempt, Kind, Redo, RunId};
use crate::steps::{DEFAULT_DELETE_TIMEOUT, Job, Phase};
use crate::{Desired, Engine, Error, Input, MOST_LANES, TEARDOWN_LANES, clock};

const LOCAL: &str = "local";
/// Longer than any step's budget, so that a step never comes back pending.
const NO_DEADLINE_SECONDS: u64 = 7 * 24 * 3600;

/// Converges everything, or only the named charts. The error gives every failed step's cause.
pub async fn install(engine: &Engine, desired: &Desired, only: &[String]) -> Result<(), Error> {
    desired.check_names(only)?;
    let deadline = clock::from_now(NO_DEADLINE_SECONDS);
    // A stack's fence is for its operator to lift; that of an unfinished local uninstall is not.
    if engine.store().read().await?.attempt.execution.starts_with(LOCAL) {
        engine.lift_fence().await?;
    }
    let attempt = attempt(engine, unique_name(LOCAL)).await?;
    let scope = if only.is_empty() { Scope::Everything } else { Scope::Charts(only) };
    finished(begin(engine, &attempt, desired, (scope, false), deadline).await?)?;
    let whole = |jobs| if only.is_empty() { jobs } else { Vec::new() };
    let after_charts = vec![
        Job::Apply(desired, Phase::PostHelm),
        Job::ValidateManifests(desired),
        Job::ValidateReleases(desired),
    ];
    let publish = vec![Job::Publish(&desired.input, desired.gateway.as_deref())];
    finished(in_turn(engine, &attempt, whole(vec![Job::Apply(desired, Phase::Base)]), deadline).await?)?;
    finished(in_lanes(engine, &attempt, Some(desired), Kind::Chart, deadline).await?)?;
    finished(in_turn(engine, &attempt, whole(after_charts), deadline).await?)?;
    // AWS is here for charts and secrets. Only a stack publishes, since only its guard would withdraw.
    finished(in_turn(&Engine { aws: None, ..engine.clone() }, &attempt, whole(publish), deadline).await?)?;
    verdict(engine.store().read().await?.causes())
}

/// Removes everything in the project's inventory, in the order that a stack delete would.
pub async fn uninstall(engine: &Engine) -> Result<(), Error> {
    let deadline = clock::from_now(NO_DEADLINE_SECONDS);
    // What a stack published is for that stack's guard to withdraw.
    let engine = &Engine { aws: None, ..engine.clone() };
    let attempt = attempt(engine, unique_name(LOCAL)).await?;
    finished(engine.begin_teardown(&attempt, false, async { Ok(()) }, deadline).await?)?;
    finished(tear_down(engine, &attempt, deadline).await?)
}

/// An attempt outside any stack. It keeps the cluster's generation, so that a stack's next run outranks it.
pub(crate) async fn attempt(engine: &Engine, execution: String) -> Result<Attempt, Error> {
    let run = engine.store().read().await?.attempt.run;
    // A stack that never started a run has epoch zero, and so cannot tear this one down.
    Ok(Attempt { run: RunId { epoch: run.epoch.max(1), ..run }, execution })
}

pub(crate) async fn begin(
    engine: &Engine,
    attempt: &Attempt,
    desired: &Desired,
    (scope, undoing): (Scope<'_>, bool),
    deadline: Instant,
) -> Result<Progress<()>, Error> {
    let redo = Redo { replay: Some(attempt.execution.clone()), only: Vec::new(), undoing };
    Box::pin(engine.begin_run(attempt, desired, (scope, &redo), async { Ok(()) }, deadline)).await
}

/// The steps of a teardown that has begun.
pub(crate) async fn tear_down(
    engine: &Engine,
    attempt: &Attempt,
    deadline: Instant,
) -> Result<Progress<()>, Error> {
    let (input, timeout) = (&Input::default(), DEFAULT_DELETE_TIMEOUT);
    let first = vec![
        Job::Quiesce(None, timeout),
        Job::CleanUpEndpoint(input),
        Job::DeleteObjects(Phase::PostHelm, timeout),
    ];
    done!(in_turn(engine, attempt, first, deadline).await?);
    done!(in_lanes(engine, attempt, None, Kind::Chart, deadline).await?);
    done!(
        in_turn(
            engine,
            attempt,
            vec![Job::DeleteGateway(timeout), Job::AwaitLoadBalancer(input, timeout)],
            deadline
        )
        .await?
    );
    done!(in_lanes(engine, attempt, None, Kind::Controller, deadline).await?);
    done!(in_turn(engine, attempt, vec![Job::DeleteObjects(Phase::Base, timeout)], deadline).await?);
    verdict(engine.end_teardown(attempt).await?).map(Progress::Done)
}

async fn in_turn(
    engine: &Engine,
    attempt: &Attempt,
    jobs: Vec<Job<'_>>,
    deadline: Instant,
) -> Result<Progress<()>, Error> {
    for job in &jobs {
        let step = Box::pin(engine.take_turn(attempt, job, deadline)).await?.step;
        if !step.has_ended() {
            return Ok(Progress::Pending(format!("{}: {}", step.name, step.message)));
        }
    }
    Ok(Progress::Done(()))
}

pub(crate) async fn in_lanes(
    engine: &Engine,
    attempt: &Attempt,
    desired: Option<&Desired>,
    kind: Kind,
    deadline: Instant,
) -> Result<Progress<()>, Error> {
    let count = desired.map_or(TEARDOWN_LANES, |desired| desired.plan().settings.concurrency).min(MOST_LANES);
    let mut lanes = Vec::new();
    for lane in (0..).take(count) {
        lanes.push(Box::pin(async move {
            loop {
                match engine.next_chart(attempt, desired, (kind, lane), deadline).await? {
                    LaneTurn::Worked(turn) if turn.step.has_ended() => {}
                    LaneTurn::Worked(turn) => {
                        return Ok(Some(format!("{}: {}", turn.step.name, turn.step.message)));
                    }
                    LaneTurn::Waited => return Ok(Some("other charts".to_owned())),
                    LaneTurn::Idle => return Ok::<_, Error>(None),
                }
            }
        }));
    }
    let awaited: Vec<String> = try_join_all(lanes).await?.into_iter().flatten().collect();
    Ok(if awaited.is_empty() { Progress::Done(()) } else { Progress::Pending(awaited.join("; ")) })
}

fn finished(progress: Progress<()>) -> Result<(), Error> {
    match progress {
        Progress::Done(()) => Ok(()),
        Progress::Pending(awaited) => Err(Error::transient(awaited)),
    }
}

fn verdict(causes: Option<String>) -> Result<(), Error> {
    causes.map_or(Ok(()), |causes| Err(Error::new(Class::StepsFailed, causes)))
}
