//! The steps of a run and of a teardown, and their order.
//!
//! [`crate::graph`] turns a table into an attempt's steps, [`crate::local`] walks it, and [`crate::machines`] writes
//! it as a state machine. After a change here, run `make machines`.
//!
//! A step is safe to repeat and to kill at any point. It knows nothing of Leases, the fence or status rows.

pub(crate) mod chart;
pub(crate) mod drain;
pub(crate) mod endpoint;
pub(crate) mod job;
pub(crate) mod manifests;
pub(crate) mod prune;
pub(crate) mod quiesce;
pub(crate) mod removal;
pub(crate) mod restart;
pub(crate) mod uninstall;
pub(crate) mod validate_manifests;
pub(crate) mod validate_releases;
pub(crate) mod webhooks;

use serde::{Deserialize, Serialize};

use self::job::{Inputs, Job};
use crate::names;
use crate::phase::Phase;
use crate::state::Kind;

/// The `Action` key of a task's event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Action {
    BeginRun,
    SkipUnchanged,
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

/// A Lambda function that runs in the VPC and calls the cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Worker {
    /// Applies, validates and removes manifests, and begins every run and teardown.
    KubectlApplier,
    /// Installs, validates and removes releases.
    HelmInstaller,
    /// Publishes and withdraws the Gateway's endpoint.
    GaRegistration,
}

impl Action {
    /// The function that serves it. `None` for the orchestrator and the teardown function, which are outside the VPC.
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
            SkipUnchanged | NextChart | InstallChart | UninstallChart | ValidateReleases | EndRun
            | QuiesceHealthMonitor => Some(Worker::HelmInstaller),
            PublishGatewayEndpoint | CleanupGatewayEndpoint | AwaitLoadBalancer => {
                Some(Worker::GaRegistration)
            }
            ConcludeRun | DrainInstallExecutions | ConcludeTeardown => None,
        }
    }
}

/// One entry of a table: a step, or a group of steps that lanes take.
pub(crate) struct StepSpec {
    /// The name of its state in the machine.
    pub state: &'static str,
    /// It starts once every lower stage has ended.
    pub stage: u8,
    /// Whether every lower stage must also have succeeded.
    pub strict: bool,
    /// A step that must succeed first.
    pub needs: Option<&'static str>,
    /// Entries in different branches of one stage may run side by side.
    pub branch: Option<u8>,
    pub kind: Kind,
    pub runner: Runner,
}

/// `None` if the inputs lack what the step needs, as a teardown's lack a catalog.
type MakeJob = for<'a> fn(Inputs<'a>) -> Option<Job<'a>>;

/// How the machine runs an entry.
pub(crate) enum Runner {
    /// One step, which is a task of its own.
    Task { name: &'static str, action: Action, post_helm: bool, job: MakeJob },
    /// Any number of steps of the entry's kind, taken by lanes. `task` names the state that each lane repeats.
    Lanes { task: &'static str },
}

impl StepSpec {
    const fn step(stage: u8, state: &'static str, name: &'static str, action: Action, job: MakeJob) -> Self {
        let runner = Runner::Task { name, action, post_helm: false, job };
        Self { state, stage, strict: false, needs: None, branch: None, kind: Kind::Phase, runner }
    }

    const fn lanes(stage: u8, state: &'static str, task: &'static str, kind: Kind) -> Self {
        let runner = Runner::Lanes { task };
        Self { state, stage, strict: false, needs: None, branch: None, kind, runner }
    }

    const fn post_helm(mut self) -> Self {
        if let Runner::Task { post_helm, .. } = &mut self.runner {
            *post_helm = true;
        }
        self
    }

    const fn strict(self) -> Self {
        Self { strict: true, ..self }
    }

    /// Every attempt repeats it, even if an earlier attempt at the same input finished it.
    const fn check(self) -> Self {
        Self { kind: Kind::Check, ..self.strict() }
    }

    const fn needing(self, name: &'static str) -> Self {
        Self { needs: Some(name), ..self }
    }

    const fn in_branch(self, branch: u8) -> Self {
        Self { branch: Some(branch), ..self }
    }
}

pub(crate) const RUN: &[StepSpec] = &[
    StepSpec::lanes(0, "RemoveFirst", "RemoveNextObstacle", Kind::FirstRemoval),
    StepSpec::step(1, "ApplyBaseManifests", names::BASE_MANIFESTS, Action::ApplyManifests, |it| {
        Some(manifests::job(it.desired?, Phase::Base))
    }),
    StepSpec::lanes(2, "Charts", "ConvergeNextChart", Kind::Chart).needing(names::BASE_MANIFESTS),
    // A failed chart does not hold these back: most of them do not need it, and the run fails anyway.
    StepSpec::step(3, "ApplyPostHelmManifests", names::POST_HELM_MANIFESTS, Action::ApplyManifests, |it| {
        Some(manifests::job(it.desired?, Phase::PostHelm))
    })
    .post_helm()
    .needing(names::BASE_MANIFESTS),
    StepSpec::step(
        4,
        "ValidateKubernetesManifests",
        names::MANIFEST_VALIDATION,
        Action::ValidateManifests,
        |it| Some(validate_manifests::job(it.desired?)),
    )
    .check(),
    StepSpec::step(4, "ValidateHelmReleases", names::HELM_VALIDATION, Action::ValidateReleases, |it| {
        Some(validate_releases::job(it.desired?))
    })
    .check(),
    StepSpec::step(
        5,
        "PublishGatewayEndpoint",
        names::GATEWAY_ENDPOINT,
        Action::PublishGatewayEndpoint,
        |it| Some(endpoint::publish_job(it.input, it.desired?.gateway.as_deref()).wanting(it.desired)),
    )
    .check(),
    StepSpec::lanes(6, "RemoveLast", "RemoveNextLeftover", Kind::LastRemoval).strict(),
];

pub(crate) const TEARDOWN: &[StepSpec] = &[
    StepSpec::step(
        0,
        "QuiesceEndpointWriters",
        names::ENDPOINT_WRITERS,
        Action::QuiesceHealthMonitor,
        |it| Some(quiesce::job(None, it.delete_timeout)),
    )
    .strict(),
    StepSpec::step(
        1,
        "CleanupGatewayEndpoint",
        names::GATEWAY_ENDPOINT,
        Action::CleanupGatewayEndpoint,
        |it| Some(endpoint::cleanup_job(it.input)),
    )
    .strict()
    .in_branch(0),
    StepSpec::step(1, "DeletePostHelmObjects", names::POST_HELM_MANIFESTS, Action::DeleteManifests, |it| {
        Some(removal::objects_job(Phase::PostHelm, it.delete_timeout))
    })
    .post_helm()
    .strict()
    .in_branch(1),
    StepSpec::lanes(1, "Charts", "UninstallNextChart", Kind::Chart)
        .needing(names::POST_HELM_MANIFESTS)
        .in_branch(1),
    StepSpec::step(
        2,
        "DeleteGatewayObjects",
        names::GATEWAY_TEARDOWN,
        Action::DeleteGatewayResources,
        |it| Some(removal::gateway_job(it.delete_timeout)),
    )
    .strict(),
    StepSpec::step(3, "AwaitLoadBalancer", names::LOAD_BALANCER, Action::AwaitLoadBalancer, |it| {
        Some(endpoint::load_balancer_job(it.input, it.delete_timeout))
    })
    .strict(),
    StepSpec::lanes(4, "Controllers", "UninstallNextController", Kind::Controller).strict(),
    StepSpec::step(5, "DeleteBaseObjects", names::BASE_MANIFESTS, Action::DeleteManifests, |it| {
        Some(removal::objects_job(Phase::Base, it.delete_timeout))
    })
    .strict(),
];

/// The job for a task's `Action` and `PostHelm`.
pub(crate) fn job_for<'a>(wanted: (Action, bool), inputs: Inputs<'a>) -> Option<Job<'a>> {
    let table = if inputs.desired.is_some() { RUN } else { TEARDOWN };
    table.iter().find_map(|spec| match spec.runner {
        Runner::Task { action, post_helm, job, .. } if (action, post_helm) == wanted => job(inputs),
        _ => None,
    })
}

/// The job of a run's step that is a task of its own.
pub(crate) fn job_named<'a>(wanted: &str, inputs: Inputs<'a>) -> Option<Job<'a>> {
    RUN.iter().find_map(|spec| match spec.runner {
        Runner::Task { name, job, .. } if name == wanted => job(inputs),
        _ => None,
    })
}
