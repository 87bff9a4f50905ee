//! The steps of a run and of a teardown, from the plan and the inventory. No I/O.

use std::collections::BTreeMap;

use gco_catalog::{Entry, Plan};

use crate::installed::{self, Installed};
use crate::names;
use crate::state::{Kind, Settlement, Step, StepState};

const REMOVALS: u8 = 1;
const INSTALLS: u8 = 2;

/// How much of a plan a run covers.
#[derive(Clone, Copy)]
pub(crate) enum Scope<'a> {
    Everything,
    /// No manifests, validation or endpoint. An empty list means every chart.
    Charts(&'a [String]),
}

pub(crate) fn run(plan: &Plan, releases: &BTreeMap<String, Installed>, scope: Scope<'_>) -> Vec<Step> {
    let mut charts = chart_steps(plan, releases);
    if let Scope::Charts(only) = scope {
        charts.retain(|step| only.is_empty() || only.contains(&step.name));
        return charts;
    }
    let mut steps = vec![Step::new(names::BASE_MANIFESTS, Kind::Phase, 0)];
    steps.extend(charts.into_iter().map(|step| step.needing(names::BASE_MANIFESTS)));
    steps.extend([
        // A failed chart does not hold these back: most of them do not need it, and the run fails anyway.
        Step::new(names::POST_HELM_MANIFESTS, Kind::Phase, 3).needing(names::BASE_MANIFESTS),
        Step::new(names::MANIFEST_VALIDATION, Kind::Check, 4).strict(),
        Step::new(names::HELM_VALIDATION, Kind::Check, 4).strict(),
        Step::new(names::GATEWAY_ENDPOINT, Kind::Check, 5).strict(),
    ]);
    steps
}

/// Removals come first, so that a renamed release does not meet its own old objects.
fn chart_steps(plan: &Plan, releases: &BTreeMap<String, Installed>) -> Vec<Step> {
    let mut unwanted: BTreeMap<_, _> =
        releases.iter().map(|(name, release)| (name.as_str(), release)).collect();
    for entry in plan.enabled() {
        unwanted.remove(entry.name.as_str());
    }
    let mut steps = installed::removal_steps(&unwanted, Kind::Chart, REMOVALS);
    steps.extend(
        plan.entries.iter().filter(|entry| !unwanted.contains_key(entry.name.as_str())).map(entry_step),
    );
    steps
}

fn entry_step(entry: &Entry) -> Step {
    let step = Step::new(&entry.name, Kind::Chart, INSTALLS);
    if entry.enabled {
        return Step { needs: entry.depends_on.clone(), after: entry.after.clone(), ..step };
    }
    // A release of this name that is not in the inventory is somebody else's.
    let settlement = Settlement { status: "uninstalled".to_owned(), ..Settlement::default() };
    Step { state: StepState::Done, message: "disabled".to_owned(), settlement: Some(settlement), ..step }
}

pub(crate) fn teardown(releases: &BTreeMap<String, Installed>) -> Vec<Step> {
    let controllers = installed::controllers(releases);
    let (last, first): (BTreeMap<_, _>, BTreeMap<_, _>) = releases
        .iter()
        .map(|(name, release)| (name.as_str(), release))
        .partition(|(name, _)| controllers.contains(name));
    let phase = |name, stage| Step::new(name, Kind::Phase, stage).strict();
    let mut steps = vec![
        phase(names::ENDPOINT_WRITERS, 0),
        phase(names::GATEWAY_ENDPOINT, 1),
        phase(names::POST_HELM_MANIFESTS, 1),
    ];
    let charts = installed::removal_steps(&first, Kind::Chart, 1);
    steps.extend(charts.into_iter().map(|step| step.needing(names::POST_HELM_MANIFESTS)));
    steps.extend([phase(names::GATEWAY_TEARDOWN, 2), phase(names::LOAD_BALANCER, 3)]);
    steps.extend(installed::removal_steps(&last, Kind::Controller, 4).into_iter().map(Step::strict));
    steps.push(phase(names::BASE_MANIFESTS, 5));
    steps
}
