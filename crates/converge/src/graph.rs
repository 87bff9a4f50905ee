//! The steps of one run or teardown, from its table, the plan and the inventory. No I/O.

use std::collections::BTreeMap;

use gco_catalog::{Entry, Plan};

use crate::installed::Installed;
use crate::names;
use crate::state::{Kind, State, Step, StepState, Success};
use crate::steps::{RUN, Runner, StepSpec, TEARDOWN};
use crate::uninstall_order::{controllers, removal_steps};

/// How much of a plan a run covers.
#[derive(Clone, Copy)]
pub(crate) enum Scope<'a> {
    Everything,
    /// No manifests, validation or endpoint. An empty list means every chart.
    Charts(&'a [String]),
}

impl Scope<'_> {
    pub fn covers(self, step: &str) -> bool {
        match self {
            Self::Everything => true,
            Self::Charts(only) => only.is_empty() || only.iter().any(|name| name == step),
        }
    }
}

/// Which of the steps that prune manifests have something to do.
#[derive(Clone, Copy, Default)]
pub(crate) struct Pruning {
    /// A rollback finds objects that the change being undone added.
    pub additions: bool,
    /// Some objects that left the input must be deleted before any release is uninstalled.
    pub ahead_of_releases: bool,
}

/// `state` must have been through [`State::update_inventory`].
pub(crate) fn run(plan: &Plan, state: &State, pruning: Pruning, scope: Scope<'_>) -> Vec<Step> {
    let leaving = state.leaving(plan);
    let goes_first = |key: &str, release: &Installed| {
        state.is_undoing_addition(release) || plan.entry(key).is_some_and(|entry| entry.uninstall_first)
    };
    let (first, last): (BTreeMap<_, _>, BTreeMap<_, _>) =
        leaving.iter().partition(|(key, release)| goes_first(key, release));
    let mut steps = expand(RUN, |kind| match kind {
        Kind::FirstRemoval => {
            let prunes =
                [names::UNDO_POST_HELM, names::UNDO_MANIFESTS].map(|name| pruning.additions.then_some(name));
            removals(&first, prunes)
        }
        Kind::LastRemoval => removals(
            &last,
            [pruning.ahead_of_releases.then_some(names::PRUNE_POST_HELM), Some(names::PRUNE_MANIFESTS)],
        ),
        _ => plan
            .entries
            .iter()
            .filter(|entry| !leaving.contains_key(entry.name.as_str()))
            .map(entry_step)
            .collect(),
    });
    if let Scope::Charts(_) = scope {
        steps.retain(|step| !matches!(step.kind, Kind::Phase | Kind::Check) && scope.covers(&step.name));
    }
    steps
}

pub(crate) fn teardown(releases: &BTreeMap<String, Installed>) -> Vec<Step> {
    let controllers = controllers(releases);
    expand(TEARDOWN, |kind| {
        let in_lanes = |(key, _): &(&str, _)| controllers.contains(key) == (kind == Kind::Controller);
        let releases = releases.iter().map(|(key, release)| (key.as_str(), release));
        removal_steps(&releases.filter(in_lanes).collect())
    })
}

/// The steps of a table. `in_lanes` supplies those of an entry that lanes take.
fn expand(table: &[StepSpec], in_lanes: impl Fn(Kind) -> Vec<Step>) -> Vec<Step> {
    let mut steps = Vec::new();
    for spec in table {
        let own = match spec.runner {
            Runner::Task { name, .. } => vec![Step::named(name)],
            Runner::Lanes { .. } => in_lanes(spec.kind),
        };
        steps.extend(own.into_iter().map(|mut step| {
            step.needs.extend(spec.needs.map(str::to_owned));
            Step { kind: spec.kind, stage: spec.stage, strict: spec.strict, ..step }
        }));
    }
    steps
}

/// Prunes post-Helm objects, then uninstalls, then prunes base objects: post-Helm objects may have finalizers that
/// only a release can clear, and releases may need base objects.
fn removals(releases: &BTreeMap<&str, &Installed>, [before, after]: [Option<&str>; 2]) -> Vec<Step> {
    let mut steps: Vec<_> = before.map(Step::named).into_iter().collect();
    for mut step in removal_steps(releases) {
        step.needs.extend(before.map(str::to_owned));
        steps.push(step);
    }
    let needs = steps.iter().map(|step| step.name.clone()).collect();
    steps.extend(after.map(|name| Step { needs, ..Step::named(name) }));
    steps
}

fn entry_step(entry: &Entry) -> Step {
    let step = Step::named(&entry.name);
    if entry.enabled {
        return Step { needs: entry.depends_on.clone(), after: entry.after.clone(), ..step };
    }
    // A disabled entry that is not in the inventory needs no work: any release of that name is somebody else's.
    let success = Success { status: "uninstalled".to_owned(), ..Success::default() };
    Step { state: StepState::Done, message: "disabled".to_owned(), success: Some(success), ..step }
}
