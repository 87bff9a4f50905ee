//! The order of the steps of a run and of a teardown, stated once.
//!
//! [`crate::graph`] turns a table into an attempt's steps, [`crate::local`] walks it, and [`crate::machines`] writes
//! it as a state machine. After a change here, run `make machines`.

use std::time::Duration;

use crate::state::Kind;
use crate::steps::{Job, Phase};
use crate::tasks::Action;
use crate::{Desired, Input, names};

/// What the steps of one attempt work from.
#[derive(Clone, Copy)]
pub(crate) struct Inputs<'a> {
    /// `None` in a teardown, which goes by the cluster's inventory.
    pub desired: Option<&'a Desired>,
    pub input: &'a Input,
    pub delete_timeout: Duration,
}

pub(crate) struct Row {
    /// The name of its state in the machine.
    pub state: &'static str,
    /// It starts once every lower stage has ended.
    pub stage: u8,
    /// Whether every lower stage must also have succeeded.
    pub strict: bool,
    /// A step that must succeed first.
    pub needs: Option<&'static str>,
    /// Rows in different branches of one stage may run side by side.
    pub branch: Option<u8>,
    pub kind: Kind,
    pub work: Work,
}

pub(crate) enum Work {
    /// One step, which is a task of its own.
    Step {
        name: &'static str,
        action: Action,
        post_helm: bool,
        job: for<'a> fn(Inputs<'a>) -> Option<Job<'a>>,
    },
    /// Any number of steps of the row's kind, taken by lanes. `turn` names the task that a lane repeats.
    Lanes { turn: &'static str },
}

impl Row {
    const fn step(
        stage: u8,
        state: &'static str,
        name: &'static str,
        action: Action,
        job: for<'a> fn(Inputs<'a>) -> Option<Job<'a>>,
    ) -> Self {
        let work = Work::Step { name, action, post_helm: false, job };
        Self { state, stage, strict: false, needs: None, branch: None, kind: Kind::Phase, work }
    }

    const fn lanes(stage: u8, state: &'static str, turn: &'static str, kind: Kind) -> Self {
        Self { state, stage, strict: false, needs: None, branch: None, kind, work: Work::Lanes { turn } }
    }

    const fn post_helm(mut self) -> Self {
        if let Work::Step { post_helm, .. } = &mut self.work {
            *post_helm = true;
        }
        self
    }

    const fn strict(self) -> Self {
        Self { strict: true, ..self }
    }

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

pub(crate) const RUN: &[Row] = &[
    Row::lanes(0, "RemoveFirst", "RemoveNextObstacle", Kind::FirstRemoval),
    Row::step(1, "ApplyBaseManifests", names::BASE_MANIFESTS, Action::ApplyManifests, |it| {
        Some(Job::Apply(it.desired?, Phase::Base))
    }),
    Row::lanes(2, "Charts", "ConvergeNextChart", Kind::Chart).needing(names::BASE_MANIFESTS),
    // A failed chart does not hold these back: most of them do not need it, and the run fails anyway.
    Row::step(3, "ApplyPostHelmManifests", names::POST_HELM_MANIFESTS, Action::ApplyManifests, |it| {
        Some(Job::Apply(it.desired?, Phase::PostHelm))
    })
    .post_helm()
    .needing(names::BASE_MANIFESTS),
    Row::step(
        4,
        "ValidateKubernetesManifests",
        names::MANIFEST_VALIDATION,
        Action::ValidateManifests,
        |it| Some(Job::ValidateManifests(it.desired?)),
    )
    .check(),
    Row::step(4, "ValidateHelmReleases", names::HELM_VALIDATION, Action::ValidateReleases, |it| {
        Some(Job::ValidateReleases(it.desired?))
    })
    .check(),
    Row::step(5, "PublishGatewayEndpoint", names::GATEWAY_ENDPOINT, Action::PublishGatewayEndpoint, |it| {
        Some(Job::Publish(it.input, it.desired?.gateway.as_deref()))
    })
    .check(),
    Row::lanes(6, "RemoveLast", "RemoveNextLeftover", Kind::LastRemoval).strict(),
];

pub(crate) const TEARDOWN: &[Row] = &[
    Row::step(0, "QuiesceEndpointWriters", names::ENDPOINT_WRITERS, Action::QuiesceHealthMonitor, |it| {
        Some(Job::Quiesce(None, it.delete_timeout))
    })
    .strict(),
    Row::step(1, "CleanupGatewayEndpoint", names::GATEWAY_ENDPOINT, Action::CleanupGatewayEndpoint, |it| {
        Some(Job::CleanUpEndpoint(it.input))
    })
    .strict()
    .in_branch(0),
    Row::step(1, "DeletePostHelmObjects", names::POST_HELM_MANIFESTS, Action::DeleteManifests, |it| {
        Some(Job::DeleteObjects(Phase::PostHelm, it.delete_timeout))
    })
    .post_helm()
    .strict()
    .in_branch(1),
    Row::lanes(1, "Charts", "UninstallNextChart", Kind::Chart)
        .needing(names::POST_HELM_MANIFESTS)
        .in_branch(1),
    Row::step(2, "DeleteGatewayObjects", names::GATEWAY_TEARDOWN, Action::DeleteGatewayResources, |it| {
        Some(Job::DeleteGateway(it.delete_timeout))
    })
    .strict(),
    Row::step(3, "AwaitLoadBalancer", names::LOAD_BALANCER, Action::AwaitLoadBalancer, |it| {
        Some(Job::AwaitLoadBalancer(it.input, it.delete_timeout))
    })
    .strict(),
    Row::lanes(4, "Controllers", "UninstallNextController", Kind::Controller).strict(),
    Row::step(5, "DeleteBaseObjects", names::BASE_MANIFESTS, Action::DeleteManifests, |it| {
        Some(Job::DeleteObjects(Phase::Base, it.delete_timeout))
    })
    .strict(),
];

/// The job of the row that a task's event asks for.
pub(crate) fn job<'a>(wanted: (Action, bool), inputs: Inputs<'a>) -> Option<Job<'a>> {
    let table = if inputs.desired.is_some() { RUN } else { TEARDOWN };
    table.iter().find_map(|row| match row.work {
        Work::Step { action, post_helm, job, .. } if (action, post_helm) == wanted => job(inputs),
        _ => None,
    })
}
