//! A worker's side of the two state machines.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use gco_aws::Aws;
use gco_k8s::Progress;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Action, Order};
use crate::cloud::{Parameters, Records, Ticket, parameter};
use crate::engine::{LaneTurn, Turn};
use crate::graph::Scope;
use crate::state::{Attempt, Kind, Redo, StepState};
use crate::status::{RunInfo, SsmBoard};
use crate::steps::{DEFAULT_DELETE_TIMEOUT, Job};
use crate::{Desired, Engine, Error, Input, MOST_LANES, TEARDOWN_LANES, text};

/// New access entries take some seconds to work, and a new endpoint longer.
const CONNECT_PATIENCE: Duration = Duration::from_secs(75);
/// For a delete that succeeds either way, since no run ever got through.
const COURTESY_PATIENCE: Duration = Duration::from_secs(10);
/// Every result is kept several times in the execution's history.
const MESSAGE_CHARS: usize = 512;

/// An input's address is its digest, so a warm function can keep the last one that it resolved.
static LAST_DESIRED: Mutex<Option<(String, Arc<Desired>)>> = Mutex::new(None);

struct Task<'a> {
    aws: &'a Aws,
    ticket: Ticket,
    attempt: Attempt,
    deadline: Instant,
}

pub(super) async fn work(
    aws: &Aws,
    order: &Order,
    execution: &str,
    ticket: Ticket,
    deadline: Instant,
) -> Result<Value, Error> {
    let attempt = Attempt { run: ticket.run(), execution: execution.to_owned() };
    let task = Task { aws, ticket, attempt, deadline };
    match order.action {
        Action::BeginRun => Box::pin(task.begin_run()).await,
        Action::BeginTeardown => Box::pin(task.begin_teardown()).await,
        Action::NextChart => Box::pin(task.next_chart(order)).await,
        Action::EndTeardown => {
            let causes = task.engine(CONNECT_PATIENCE).await?.end_teardown(&task.attempt).await?;
            Ok(json!({"Complete": causes.is_none(), "Causes": causes}))
        }
        Action::LiftFence => Box::pin(task.lift_fence()).await,
        _ if task.ticket.input_ref.is_some() => Box::pin(task.run_step(order)).await,
        _ => Box::pin(task.teardown_step(order)).await,
    }
}

impl Task<'_> {
    fn parameters(&self) -> Parameters {
        Parameters::new(self.aws, &self.ticket.deployment())
    }

    fn records(&self) -> Result<Records, Error> {
        Records::new(self.aws, &self.ticket.deployment())
    }

    fn delete_timeout(&self) -> Duration {
        self.ticket.delete_timeout_seconds.map_or(DEFAULT_DELETE_TIMEOUT, Duration::from_secs)
    }

    async fn engine(&self, patience: Duration) -> Result<Engine, Error> {
        let aws = self.aws.in_region(&self.ticket.region);
        let until = self.deadline.min(Instant::now() + patience.min(self.delete_timeout()));
        let cluster = gco_eks::connect(&aws, &self.ticket.cluster_name, until).await?;
        Engine::new(&self.ticket.project_name, cluster, Some(aws), Arc::new(SsmBoard(self.parameters())))
    }

    async fn desired(&self) -> Result<Arc<Desired>, Error> {
        let address = self.ticket.input_ref.clone().unwrap_or_default();
        let last = || LAST_DESIRED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, desired)) = last().clone().filter(|(known, _)| *known == address) {
            return Ok(desired);
        }
        let desired =
            Arc::new(Desired::load(self.aws, &Records::load_input(self.aws, &address).await?).await?);
        *last() = Some((address, desired.clone()));
        Ok(desired)
    }

    async fn begin_run(&self) -> Result<Value, Error> {
        let (records, run) = (self.records()?, self.attempt.run);
        let ledger = records.ledger().await?;
        ledger.check_current(run)?;
        let desired = self.desired().await?;
        // The input was checked against the ledger when it was stored; an edited ticket must not redirect it.
        if (&desired.input.cluster_name, desired.input.deployment())
            != (&self.ticket.cluster_name, self.ticket.deployment())
        {
            return Err(Error::lasting(
                "the execution's input names another cluster or project than its InputRef",
            ));
        }
        let engine = self.engine(CONNECT_PATIENCE).await?;
        let admit = async {
            let inherits = !ledger.reached && engine.finds_add_ons(&desired).await?;
            records.update(|ledger| ledger.check_current(run).map(|()| ledger.reach(inherits))).await?;
            self.point_readers_here().await
        };
        let redo = Redo {
            replay: self.ticket.replay.clone(),
            only: self.ticket.only.clone(),
            undoing: self.ticket.undoing,
        };
        let begun = engine
            .begin_run(&self.attempt, &desired, (Scope::Everything, &redo), admit, self.deadline)
            .await?;
        Ok(begun_result(begun, desired.plan().settings.concurrency))
    }

    /// A retry or a replay becomes the execution that `gco addons status` links to.
    async fn point_readers_here(&self) -> Result<(), Error> {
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
        let engine = self.engine(if reached { CONNECT_PATIENCE } else { COURTESY_PATIENCE }).await?;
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
        Ok(begun_result(
            engine.begin_teardown(&self.attempt, self.ticket.undoing, admit, self.deadline).await?,
            TEARDOWN_LANES,
        ))
    }

    async fn lift_fence(&self) -> Result<Value, Error> {
        self.engine(CONNECT_PATIENCE).await?.lift_fence().await?;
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

    async fn next_chart(&self, order: &Order) -> Result<Value, Error> {
        let desired = match self.ticket.input_ref {
            Some(_) => Some(self.desired().await?),
            None => None,
        };
        let lane = (if order.controllers { Kind::Controller } else { Kind::Chart }, order.lane);
        let engine = self.engine(CONNECT_PATIENCE).await?;
        let mut result =
            match engine.next_chart(&self.attempt, desired.as_deref(), lane, self.deadline).await? {
                LaneTurn::Worked(turn) => step_result(&turn),
                LaneTurn::Waited => json!({"Outcome": "pending"}),
                LaneTurn::Idle => json!({"Outcome": "idle"}),
            };
        result["Lane"] = order.lane.into();
        Ok(result)
    }

    async fn run_step(&self, order: &Order) -> Result<Value, Error> {
        let desired = self.desired().await?;
        let job = match order.action {
            Action::ApplyManifests => Job::Apply(&desired, order.phase()),
            Action::ValidateManifests => Job::ValidateManifests(&desired),
            Action::ValidateReleases => Job::ValidateReleases(&desired),
            Action::PublishGatewayEndpoint => Job::Publish(&desired.input, desired.gateway.as_deref()),
            _ => return Err(order.misdirected()),
        };
        let turn = self.engine(CONNECT_PATIENCE).await?.take_turn(&self.attempt, &job, self.deadline).await?;
        let mut result = step_result(&turn);
        if order.action == Action::PublishGatewayEndpoint && turn.step.has_ended() {
            let causes = turn.state.causes();
            result["Complete"] = causes.is_none().into();
            result["Causes"] = causes.into();
            result["DeploymentToken"] = desired.input.deployment_token.as_str().into();
        }
        Ok(result)
    }

    async fn teardown_step(&self, order: &Order) -> Result<Value, Error> {
        let (ticket, timeout) = (&self.ticket, self.delete_timeout());
        let input = Input {
            cluster_name: ticket.cluster_name.clone(),
            region: ticket.region.clone(),
            registry_region: ticket.registry_region.clone(),
            project_name: ticket.project_name.clone(),
            endpoint_group_arn: ticket.endpoint_group_arn.clone(),
            ..Input::default()
        };
        let job = match order.action {
            Action::QuiesceHealthMonitor => Job::Quiesce(None, timeout),
            Action::CleanupGatewayEndpoint => Job::CleanUpEndpoint(&input),
            Action::DeleteManifests => Job::DeleteObjects(order.phase(), timeout),
            Action::DeleteGatewayResources => Job::DeleteGateway(timeout),
            Action::AwaitLoadBalancer => Job::AwaitLoadBalancer(&input, timeout),
            _ => return Err(order.misdirected()),
        };
        Ok(step_result(
            &self.engine(CONNECT_PATIENCE).await?.take_turn(&self.attempt, &job, self.deadline).await?,
        ))
    }
}

fn begun_result(begun: Progress<()>, concurrency: usize) -> Value {
    let lanes: Vec<Value> = (0..concurrency.min(MOST_LANES)).map(|lane| json!({"Lane": lane})).collect();
    match begun {
        Progress::Done(()) => json!({"Outcome": "done", "Lanes": lanes}),
        Progress::Pending(awaited) => json!({"Outcome": "pending", "Message": awaited, "Lanes": lanes}),
    }
}

fn step_result(turn: &Turn) -> Value {
    let outcome = match turn.step.state {
        StepState::Waiting | StepState::Running => "pending",
        StepState::Done => "done",
        StepState::Failed => "failed",
        StepState::Blocked => "blocked",
    };
    json!({"Step": turn.step.name, "Outcome": outcome, "Message": text::shorten(&turn.step.message, MESSAGE_CHARS)})
}
