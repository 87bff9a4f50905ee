//! Serves executions of the convergence machine as it was first released, whose events have no `Machine` key.
//!
//! An execution keeps its definition across a provider's update, and so does its redrive. That machine has no states
//! for removals, so its chart lanes take the first ones, and its release validation takes the last.

use crate::names;
use crate::state::{Kind, Step};

/// Reorders a run's steps to match that machine's states.
pub(crate) fn rearrange(steps: &mut [Step]) {
    let stage_of = |name: &str| steps.iter().find(|step| step.name == name).map_or(0, |step| step.stage * 2);
    let (base, validation) = (stage_of(names::BASE_MANIFESTS), stage_of(names::HELM_VALIDATION));
    for step in steps.iter_mut() {
        (step.kind, step.stage) = match step.kind {
            Kind::FirstRemoval => (Kind::Chart, base + 1),
            Kind::LastRemoval => (step.kind, validation + 1),
            kind => (kind, step.stage * 2),
        };
    }
    steps.sort_by_key(|step| step.stage);
}
