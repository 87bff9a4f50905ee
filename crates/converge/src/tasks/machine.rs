//! A worker's side of the two state machines.

use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::Duration;

use gco_aws::Aws;
use gco_resume::{Progress, Stop, clock};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::request::TaskRequest;
use crate::cloud::{ExecutionInput, Parameters, Records, parameter};
use crate::engine::{Caches, LaneResult, Patience, RunRequest, TeardownRequest};
use crate::graph::Scope;
use crate::state::{Attempt, Kind, Redo, State, Step, StepState};
use crate::status::{RunInfo, SsmSink};
use crate::steps::job::{DEFAULT_DELETE_TIMEOUT, Inputs};
use crate::steps::{self, Action};
use crate::{
    Desired, Engine, Error, Input, MAX_LANES, Resumable, TEARDOWN_LANES, history, local, operator, text,
};

/// New access entries take some seconds to work, and a new endpoint longer.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(75);
/// For a teardown when no run ever reached the cluster. The delete succeeds either way, so it need not wait long.
const BRIEF_CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Every result is kept several times in the execution's history.
const MESSAGE_CHARS: usize = 512;
const SHORTEST_PAUSE_SECONDS: u64 = 3;

/// An input's address is its digest, so a warm function can keep the last one that it resolved.
static LAST_DESIRED: Mutex<Option<(String, Arc<Desired>)>> = Mutex::new(None);

static CACHES: LazyLock<Arc<Caches>> = LazyLock::new(Arc::default);

struct Task<'a> {
    aws: &'a Aws,
    input: ExecutionInput,
    attempt: Attempt,
    deadline: Instant,
}

pub(super) async fn work(
    aws: &Aws,
    request: &TaskRequest,
    execution: &str,
    input: ExecutionInput,
    deadline: Instant,
) -> Result<Value, Error> {
    history::tag_log(&input);
    let attempt = Attempt { run: input.run(), execution: execution.to_owned() };
    let task = Task { aws, input, attempt, deadline };
    match request.action {
        Action::BeginRun => Box::pin(task.begin_run(request)).await,
        Action::SkipUnchanged => Box::pin(task.skip_unchanged()).await,
        Action::BeginTeardown => Box::pin(task.begin_teardown()).await,
        Action::NextChart => Box::pin(task.next_chart(request)).await,
        Action::EndTeardown => {
            let causes = task.engine(CONNECT_TIMEOUT).await?.end_teardown(&task.attempt).await?;
            Ok(json!({"Complete": causes.is_none(), "Causes": causes}))
        }
        Action::LiftFence => Box::pin(task.lift_fence()).await,
        Action::EndRun => Box::pin(task.end_run(json!({}))).await,
        _ => Box::pin(task.step(request)).await,
    }
}

impl Task<'_> {
    fn parameters(&self) -> Parameters {
        Parameters::new(self.aws, &self.input.deployment())
    }

    fn records(&self) -> Result<Records, Error> {
        Records::new(self.aws, &self.input.deployment())
    }

    fn delete_timeout(&self) -> Duration {
        self.input.delete_timeout_seconds.map_or(DEFAULT_DELETE_TIMEOUT, Duration::from_secs)
    }

    async fn engine(&self, timeout: Duration) -> Result<Engine, Error> {
        let aws = self.aws.in_region(&self.input.region);
        let until = self.deadline.min(clock::after(timeout.min(self.delete_timeout())));
        let cluster = gco_eks::connect(&aws, &self.input.cluster_name, until).await?;
        let sink = Arc::new(SsmSink(self.parameters()));
        Ok(Engine {
            caches: CACHES.clone(),
            ..Engine::new(&self.input.project_name, cluster, Some(aws), sink)?
        })
    }

    async fn desired(&self) -> Result<Arc<Desired>, Error> {
        let address = self.input.input_ref.clone().unwrap_or_default();
        let last = || LAST_DESIRED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, desired)) = last().clone().filter(|(known, _)| *known == address) {
            return Ok(desired);
        }
        let desired =
            Arc::new(Desired::load(self.aws, &Records::load_input(self.aws, &address).await?).await?);
        *last() = Some((address, desired.clone()));
        Ok(desired)
    }

    /// `None` in a teardown.
    async fn desired_in_a_run(&self) -> Result<Option<Arc<Desired>>, Error> {
        match self.input.input_ref {
            Some(_) => self.desired().await.map(Some),
            None => Ok(None),
        }
    }

    async fn begin_run(&self, request: &TaskRequest) -> Result<Value, Error> {
        let (records, run) = (self.records()?, self.attempt.run);
        if !records.recover(&self.parameters(), None).await? {
            return Err(Error::permanent(format!(
                "{} is lost; update the stack to write it again",
                records.ledger_url()
            )));
        }
        let ledger = records.ledger().await?;
        ledger.check_current(run)?;
        let desired = self.desired().await?;
        // Anyone who can start an execution can edit its input, so it must agree with the stored input.
        if (&desired.input.cluster_name, desired.input.deployment())
            != (&self.input.cluster_name, self.input.deployment())
        {
            return Err(Error::permanent(
                "the execution's input names another cluster or project than its InputRef",
            ));
        }
        let engine = self.engine(CONNECT_TIMEOUT).await?;
        let admit = async {
            let inherits = !ledger.reached && engine.finds_add_ons(&desired).await?;
            records.update(|ledger| ledger.check_current(run).map(|()| ledger.reach(inherits))).await?;
            self.update_run_info().await
        };
        let redo = Redo {
            replay: self.input.replay.clone(),
            only: self.input.only.clone(),
            undoing: self.input.undoing,
        };
        let run = RunRequest {
            stack: self.input.stack_id.clone().or(ledger.owning_stack().map(str::to_owned)),
            withdrawn: &self.input.withdrawn,
            has_run: ledger.reached,
            first_machine: request.is_from_first_machine(),
            ..RunRequest::new(Scope::Everything, redo)
        };
        let begun = engine.begin_run(&self.attempt, &desired, &run, admit, self.deadline).await;
        begun_result(begun, desired.plan().settings.concurrency)
    }

    async fn skip_unchanged(&self) -> Result<Value, Error> {
        let (desired, engine) = (self.desired().await?, self.engine(CONNECT_TIMEOUT).await?);
        let state = match engine.skip_unchanged(&self.attempt, &desired, self.deadline).await {
            Ok(state) => state,
            // The machine goes on after any error, with the lanes that the run began with.
            Err(Stop::Pending(awaited)) => return Err(Error::transient(awaited)),
            Err(Stop::Failed(error)) => return Err(error),
        };
        begun_result(Ok(state), desired.plan().settings.concurrency)
    }

    /// Adds the outcome of the whole run to `result`.
    async fn end_run(&self, mut result: Value) -> Result<Value, Error> {
        let desired = self.desired().await?;
        let state = self.engine(CONNECT_TIMEOUT).await?.end_run(&self.attempt, Some(&desired)).await?;
        let (causes, (changes, failed)) = (state.causes(), history::recording::summary(&state));
        (result["Changes"], result["FailedSteps"]) = (json!(changes), json!(failed));
        result["Complete"] = causes.is_none().into();
        result["Causes"] = causes.into();
        result["DeploymentToken"] = desired.input.deployment_token.as_str().into();
        Ok(result)
    }

    /// A retry or a replay becomes the execution that `gco addons status` links to.
    async fn update_run_info(&self) -> Result<(), Error> {
        let parameters = self.parameters();
        match RunInfo::read(&parameters).await? {
            Some(info) if info.id() == self.attempt.run && info.execution_arn != self.attempt.execution => {
                RunInfo { execution_arn: self.attempt.execution.clone(), ..info }.write(&parameters).await
            }
            _ => Ok(()),
        }
    }

    async fn begin_teardown(&self) -> Result<Value, Error> {
        let records = self.records()?;
        let reached = records.ledger().await?.reached;
        let engine = self.engine(if reached { CONNECT_TIMEOUT } else { BRIEF_CONNECT_TIMEOUT }).await?;
        // An old teardown, retried from the console, must not remove a new stack's add-ons.
        let admit = async {
            let ledger = records.ledger().await?;
            let is_current = ledger.closed && ledger.run.epoch == self.attempt.run.epoch;
            if is_current {
                Ok(())
            } else {
                Err(Error::superseded("superseded: no delete is waiting for this teardown"))
            }
        };
        let last = match reached && *engine.store().head().await? == State::default() {
            true => self
                .last_desired()
                .await
                .inspect_err(|error| tracing::warn!(%error, "the last input is unknown"))
                .ok(),
            false => None,
        };
        let request = TeardownRequest {
            undoing: self.input.undoing,
            stack: self.input.stack_id.as_deref(),
            last: last.as_ref(),
        };
        let begun = engine.begin_teardown(&self.attempt, &request, admit, self.deadline).await;
        begun_result(begun, TEARDOWN_LANES)
    }

    async fn last_desired(&self) -> Result<Desired, Error> {
        Desired::load(self.aws, &operator::stored_input(self.aws, &self.input.deployment()).await?).await
    }

    async fn lift_fence(&self) -> Result<Value, Error> {
        self.engine(CONNECT_TIMEOUT).await?.lift_fence().await?;
        let reopen = |ledger: &mut crate::cloud::Ledger| {
            ledger.reopen();
            Ok(())
        };
        self.records()?.update(reopen).await?;
        let parameters = self.parameters();
        parameters.delete(parameter::ABANDON).await?;
        parameters.delete(parameter::FENCE).await?;
        Ok(json!({"Outcome": "done"}))
    }

    async fn next_chart(&self, request: &TaskRequest) -> Result<Value, Error> {
        let (desired, lane) = (self.desired_in_a_run().await?, (request.lane_kind(), request.lane));
        let engine = self.engine(CONNECT_TIMEOUT).await?;
        let patience = if request.machine_waits() { Patience::Return } else { Patience::Wait };
        let lanes = desired.as_ref().map_or(TEARDOWN_LANES, |desired| desired.plan().settings.concurrency);
        let mut result = match engine
            .next_chart(&self.attempt, desired.as_deref(), lane, patience, self.deadline)
            .await?
        {
            LaneResult::Worked(step) => step_result(&step),
            LaneResult::Waited(_) if patience == Patience::Wait => json!({"Outcome": "pending"}),
            LaneResult::Waited(at_work) => {
                json!({"Outcome": "waiting", "Seconds": pause_seconds(at_work, lanes)})
            }
            LaneResult::Idle => json!({"Outcome": "idle"}),
        };
        result["Lane"] = request.lane.into();
        Ok(result)
    }

    async fn step(&self, request: &TaskRequest) -> Result<Value, Error> {
        let (desired, input) = (self.desired_in_a_run().await?, &self.input);
        let for_teardown = Input {
            cluster_name: input.cluster_name.clone(),
            region: input.region.clone(),
            registry_region: input.registry_region.clone(),
            project_name: input.project_name.clone(),
            endpoint_group_arn: input.endpoint_group_arn.clone(),
            ..Input::default()
        };
        let desired = desired.as_deref();
        let input = desired.map_or(&for_teardown, |desired| &desired.input);
        let inputs = Inputs { desired, input, delete_timeout: self.delete_timeout() };
        let job = steps::job_for((request.action, request.post_helm == Some(true)), inputs)
            .ok_or_else(|| request.misdirected())?;
        let engine = self.engine(CONNECT_TIMEOUT).await?;
        let step = engine.run_step(&self.attempt, &job, self.deadline).await?;
        let mut result = step_result(&step);
        if !request.is_from_first_machine() || !step.has_ended() {
            return Ok(result);
        }
        match request.action {
            Action::ValidateReleases => {
                let lanes = (Kind::LastRemoval, 1);
                let removed = local::in_lanes(&engine, &self.attempt, desired, lanes, self.deadline).await;
                if !Progress::of(removed)?.is_done() {
                    result["Outcome"] = "pending".into();
                }
                Ok(result)
            }
            Action::PublishGatewayEndpoint => self.end_run(result).await,
            _ => Ok(result),
        }
    }
}

fn begun_result(begun: Resumable<State>, concurrency: usize) -> Result<Value, Error> {
    let (mut result, state) = match Progress::of(begun)? {
        Progress::Done(state) => (json!({"Outcome": "done"}), state),
        Progress::Pending(awaited) => (json!({"Outcome": "pending", "Message": awaited}), State::default()),
    };
    for kind in [Kind::FirstRemoval, Kind::Chart, Kind::LastRemoval] {
        result[kind.lanes_key()] =
            (0..state.lanes_for(kind, concurrency)).map(|lane| json!({"Lane": lane})).collect();
    }
    Ok(result)
}

/// How long the machine lets a lane wait before it looks again. The pause grows with the run's age and its lanes, so that
/// all the looks of a 24-hour run stay well within Step Functions' 25,000 events.
fn pause_seconds(at_work: Duration, lanes: usize) -> u64 {
    (at_work.as_secs() * lanes.min(MAX_LANES) as u64 / 50).max(SHORTEST_PAUSE_SECONDS)
}

fn step_result(step: &Step) -> Value {
    let outcome = match step.state {
        StepState::Waiting | StepState::Running => "pending",
        StepState::Done => "done",
        StepState::Failed => "failed",
        StepState::Blocked => "blocked",
    };
    json!({"Step": step.name, "Outcome": outcome, "Message": text::shorten(&step.message, MESSAGE_CHARS)})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lanes_that_wait_for_a_day_use_under_a_quarter_of_an_executions_events() {
        for lanes in 2..=MAX_LANES {
            let ages = std::iter::successors(Some(0), |age| {
                Some(age + pause_seconds(Duration::from_secs(*age), lanes))
            });
            let looks = ages.take_while(|age| *age < 86_400).count() * (lanes - 1);
            // A look is a Task, a Choice and a Wait.
            assert!(looks * (5 + 2 + 2) < 25_000 / 4, "{lanes} lanes look {looks} times");
        }
    }
}
