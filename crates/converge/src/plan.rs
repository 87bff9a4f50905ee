//! What a run would change, found by server-side dry runs. Nothing is written.

use gco_catalog::Entry;
use gco_k8s::{Action, Change};
use gco_release::{Definitions, ReleaseId};

use crate::graph::{self, Scope};
use crate::installed::Installed;
use crate::state::{State, Step};
use crate::steps::{Phase, chart, drain, manifests};
use crate::{Desired, Engine, Error, desired};

/// One step that would change something, or that could not be planned.
#[derive(Clone, Debug, Default)]
pub struct StepPlan {
    pub step: String,
    /// What would happen to a release as a whole.
    pub note: Option<String>,
    /// Secret data, and the values of secret references, are masked.
    pub changes: Vec<Change>,
    pub error: Option<String>,
}

/// The steps that would change something, in the order that a run would take them.
pub async fn changes(engine: &Engine, desired: &Desired) -> Result<Vec<StepPlan>, Error> {
    let state = engine.store().read().await?;
    let steps = graph::run(desired.plan(), &state.releases, Scope::Everything);
    // One step at a time, because a chart may use the kinds that an earlier step would define.
    let (mut plans, mut defined) = (Vec::new(), Definitions::default());
    for step in steps.iter().filter(|step| !step.has_ended()) {
        plans.push(Box::pin(plan_step(engine, desired, &state, step, &mut defined)).await);
    }
    plans.retain(|plan| plan.note.is_some() || plan.error.is_some() || !plan.changes.is_empty());
    Ok(plans)
}

async fn plan_step(
    engine: &Engine,
    desired: &Desired,
    state: &State,
    step: &Step,
    defined: &mut Definitions,
) -> StepPlan {
    let mut plan = StepPlan { step: step.name.clone(), ..StepPlan::default() };
    let phase = Phase::BOTH.into_iter().find(|phase| phase.step() == step.name);
    let entry = desired.plan().entry(&step.name).filter(|entry| entry.enabled);
    let result = match (phase, entry, state.releases.get(&step.name)) {
        (Some(phase), ..) => plan_manifests(engine, desired, phase, defined, &mut plan).await,
        (_, Some(entry), installed) => {
            plan_install(engine, desired, entry, installed, defined, &mut plan).await
        }
        (.., Some(installed)) => plan_removal(engine, installed, &mut plan).await,
        _ => Ok(()),
    };
    plan.error = result.err().map(|error| error.to_string());
    plan.changes.retain(|change| {
        change.refusal.is_some()
            || !matches!(change.action, Action::Unchanged | Action::Absent | Action::Kept)
    });
    plan
}

async fn plan_manifests(
    engine: &Engine,
    desired: &Desired,
    phase: Phase,
    defined: &mut Definitions,
    plan: &mut StepPlan,
) -> Result<(), Error> {
    let objects = desired::objects(phase.pass(desired.manifests()))?;
    defined.learn(&objects);
    plan.changes = phase.set(engine).plan(&objects, &manifests::options(desired.manifests(), false)?).await?;
    Ok(())
}

async fn plan_install(
    engine: &Engine,
    desired: &Desired,
    entry: &Entry,
    installed: Option<&Installed>,
    defined: &mut Definitions,
    plan: &mut StepPlan,
) -> Result<(), Error> {
    if let Some(moved) = installed.filter(|installed| installed.namespace != entry.namespace) {
        plan_removal(engine, moved, plan).await?;
    }
    let fetcher = desired.fetcher(engine.aws.clone())?;
    let pinned = desired.pinned_objects(entry, &fetcher).await?;
    plan.changes.extend(engine.pinned_set(&entry.name).plan(&pinned, &chart::pinned_options()).await?);
    defined.learn(&pinned);

    let (mut spec, redactor) = chart::spec(engine, desired, entry, &fetcher).await?;
    spec.assumed = defined.clone();
    let planned = gco_release::plan(&engine.cluster, &spec).await;
    let mut planned = planned.map_err(|error| Error::from(error).redacted(&redactor))?;
    if !planned.is_empty() {
        let metadata = spec.chart.metadata();
        plan.note =
            Some(format!("would be {}: {} {}", planned.action.as_str(), metadata.name, metadata.version));
    }
    for change in &mut planned.changes {
        change.refusal = change.refusal.take().map(|refusal| redactor.redact(&refusal));
        let sides = change.fields.iter_mut().flat_map(|field| [&mut field.before, &mut field.after]);
        sides.flatten().for_each(|value| redactor.redact_value(value));
    }
    plan.changes.append(&mut planned.changes);
    *defined = planned.defined;
    Ok(())
}

async fn plan_removal(engine: &Engine, installed: &Installed, plan: &mut StepPlan) -> Result<(), Error> {
    let id = ReleaseId::new(&plan.step, &installed.namespace);
    if gco_release::current(&engine.cluster, &id).await?.is_none() {
        return Ok(());
    }
    plan.note = Some(format!("would be uninstalled from {}", installed.namespace));
    let mut doomed = drain::list(&engine.cluster, &installed.drain_api_groups, true).await?;
    doomed.extend(drain::list(&engine.cluster, &installed.drain_api_groups, false).await?);
    doomed.extend(gco_release::objects(&engine.cluster, &id).await?);
    doomed.retain(|object| object.annotation("helm.sh/resource-policy").is_none());
    plan.changes.extend(doomed.iter().map(|object| Change::new(object.reference(), Action::Deleted)));
    Ok(())
}
