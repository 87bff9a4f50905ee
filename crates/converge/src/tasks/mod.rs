//! Events with an `Action`: the machines' tasks, and the same actions invoked directly.
//!
//! A machine's event names its `Execution`. It gets its outcome as data, recorded in the run's state.
//! A direct event carries its own input, gets the action's full result, and fails by raising.

mod conclude;
pub(crate) mod direct;
pub(crate) mod first_machine;
mod machine;

use gco_aws::Aws;
use gco_cfn::{Task, properties};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::cloud::Ticket;
use crate::state::Kind;
use crate::steps::Phase;
use crate::{Error, stack};

/// The `Machine` key in the events of the present machines. See [`first_machine`] for events without it.
pub(crate) const MACHINE_VERSION: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Action {
    BeginRun,
    ApplyManifests,
    NextChart,
    InstallChart,
    UninstallChart,
    ValidateManifests,
    ValidateReleases,
    PublishGatewayEndpoint,
    EndRun,
    ConcludeRun,
    BeginTeardown,
    DrainInstallExecutions,
    QuiesceHealthMonitor,
    CleanupGatewayEndpoint,
    DeleteManifests,
    DeleteGatewayResources,
    AwaitLoadBalancer,
    EndTeardown,
    ConcludeTeardown,
    LiftFence,
}

/// A function that works on the cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Worker {
    KubectlApplier,
    HelmInstaller,
    GaRegistration,
}

impl Action {
    pub(crate) fn worker(self) -> Option<Worker> {
        use Action::*;
        match self {
            BeginRun
            | ApplyManifests
            | ValidateManifests
            | BeginTeardown
            | DeleteManifests
            | DeleteGatewayResources
            | EndTeardown
            | LiftFence => Some(Worker::KubectlApplier),
            NextChart | InstallChart | UninstallChart | ValidateReleases | EndRun | QuiesceHealthMonitor => {
                Some(Worker::HelmInstaller)
            }
            PublishGatewayEndpoint | CleanupGatewayEndpoint | AwaitLoadBalancer => {
                Some(Worker::GaRegistration)
            }
            ConcludeRun | DrainInstallExecutions | ConcludeTeardown => None,
        }
    }
}

/// The keys of an event that say what to do, as opposed to with what input.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Order {
    action: Action,
    execution: Option<String>,
    chart: Option<String>,
    post_helm: Option<bool>,
    #[serde(default)]
    lane: u32,
    #[serde(default)]
    controllers: bool,
    removals: Option<Removals>,
    machine: Option<u32>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Removals {
    First,
    Last,
}

impl Order {
    fn read(event: &Value) -> Result<Self, Error> {
        Ok(properties::from_value(event.clone())?)
    }

    fn phase(&self) -> Phase {
        Phase::of(self.post_helm)
    }

    /// The steps that a lane's event asks for.
    fn lane_kind(&self) -> Kind {
        match self.removals {
            Some(Removals::First) => Kind::FirstRemoval,
            Some(Removals::Last) => Kind::LastRemoval,
            None if self.controllers => Kind::Controller,
            None => Kind::Chart,
        }
    }

    fn is_from_first_machine(&self) -> bool {
        self.machine < Some(MACHINE_VERSION)
    }

    fn misdirected(&self) -> Error {
        Error::lasting(format!("Action: this function does not serve {:?} in this form", self.action))
    }
}

fn ticket(event: &Value) -> Result<Ticket, Error> {
    properties::from_value(event.clone()).map_err(|error| {
        Error::lasting(format!(
            "the execution's input: {error}; copy an earlier execution's, or run `gco addons install`"
        ))
    })
}

/// Serves one of a worker's tasks.
pub async fn work(worker: Worker, aws: Aws, task: Task) -> Result<Value, gco_cfn::Error> {
    let serve = async {
        let order = Order::read(&task.event)?;
        match &order.execution {
            _ if order.action.worker() != Some(worker) => Err(order.misdirected()),
            Some(execution) => {
                machine::work(&aws, &order, execution, ticket(&task.event)?, task.deadline).await
            }
            None => direct::work(&aws, &order, &task.event, task.deadline).await,
        }
    };
    Box::pin(serve).await.map_err(Error::into_task_error)
}

/// Serves the tasks of the functions outside the VPC.
pub async fn respond(aws: Aws, task: Task) -> Result<Value, gco_cfn::Error> {
    let serve = async {
        // The drain has always been asked for with an empty event.
        if task.event == json!({}) {
            return Ok(json!({"StoppedExecutions": stack::stop_runs(&aws, None).await?}));
        }
        let order = Order::read(&task.event)?;
        match order.action {
            Action::ConcludeRun => conclude::conclude(&aws, task.event, true).await,
            Action::ConcludeTeardown => conclude::conclude(&aws, task.event, false).await,
            Action::DrainInstallExecutions => {
                let deployment =
                    order.execution.map(|_| ticket(&task.event)).transpose()?.map(|it| it.deployment());
                Ok(json!({"StoppedExecutions": stack::stop_runs(&aws, deployment.as_ref()).await?}))
            }
            _ => Err(order.misdirected()),
        }
    };
    Box::pin(serve).await.map_err(Error::into_task_error)
}
