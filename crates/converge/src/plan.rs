//! What a run would change, found by server-side dry runs. Nothing is written.

use std::sync::Arc;

use gco_catalog::Entry;
use gco_k8s::{Action, Census, Change, Leaving, Object, ObjectRef, Removal};
use gco_release::Definitions;
use serde::{Deserialize, Serialize};

use crate::custody::{Holder, Mode, PlanLog, Project, kept};
use crate::graph::{self, Scope};
use crate::installed::Installed;
use crate::phase::Phase;
use crate::state::{Kind, Step};
use crate::steps::uninstall::{self, Decision};
use crate::steps::{chart, drain, manifests, prune};
use crate::{Desired, Engine, Error, desired, names, preflight, release};

/// One step that would change something, or that could not be planned.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StepPlan {
    /// The entry's name, or a step such as `base-manifests`.
    pub step: String,
    /// What would happen to a release as a whole.
    pub note: Option<String>,
    /// Secret data, and the values of secret references, are masked.
    pub changes: Vec<Change>,
    /// Why the step could not be planned. `changes` may then be incomplete.
    pub error: Option<String>,
}

impl StepPlan {
    fn is_empty(&self) -> bool {
        self.note.is_none() && self.error.is_none() && self.changes.is_empty()
    }
}

/// A step's plan, with what else a reader should know of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Explained {
    /// What it would change.
    pub plan: StepPlan,
    /// What it takes over, keeps or leaves as it is, and the hooks that it runs. A remark alone is no change.
    pub remarks: Vec<String>,
    /// It could not be planned and has objects in the cluster, so the run may delete what the plan does not list.
    pub may_delete_more: bool,
    /// The data that it would delete or recreate, as `delete_data` or an annotation allows.
    pub lost_data: Vec<ObjectRef>,
}

/// The steps that would change something, in the order that a run would take them.
pub async fn changes(engine: &Engine, desired: &Desired) -> Result<Vec<StepPlan>, Error> {
    let steps = explain(engine, desired, &[]).await?;
    Ok(steps.into_iter().map(|step| step.plan).filter(|plan| !plan.is_empty()).collect())
}

/// As [`changes`], with remarks, for everything or `only` the named charts. Fails if a run would refuse to begin.
pub async fn explain(engine: &Engine, desired: &Desired, only: &[String]) -> Result<Vec<Explained>, Error> {
    let scope = if only.is_empty() { Scope::Everything } else { Scope::Charts(only) };
    let (mut state, engine) = engine.with_read_cache().recover_state(false).await?;
    state.undoing = false;
    state.update_inventory(desired.plan());
    preflight::check(&engine, desired, &state, scope, &[]).await?;
    let steps = graph::run(desired.plan(), &state, prune::due(&engine, desired, &state).await?, scope);

    let log = Arc::new(PlanLog::default());
    let project =
        Project::new(&engine, Some(desired), Arc::new(state), Mode::Plan(log.clone()), Arc::default());
    let planner = Planner { project, desired, log: &log, steps: &steps };
    let mut plans = planner.walk().await;
    // A CRD or Namespace was kept for contents that a later step deletes. In a run that step may come first, so
    // plan again with every deletion known.
    if log.keeps_a_container() {
        plans = planner.walk().await;
    }
    let (mut census, is_spared) =
        (Census::new(&engine.cluster), |object: &Object| log.is_spared(&object.reference()));
    for Explained { plan, .. } in &mut plans {
        census.add_cascades(&mut plan.changes, &is_spared).await?;
    }
    plans.retain(|step| !step.plan.is_empty() || !step.remarks.is_empty() || !step.lost_data.is_empty());
    Ok(plans)
}

struct Planner<'a> {
    project: Project,
    desired: &'a Desired,
    log: &'a PlanLog,
    steps: &'a [Step],
}

impl Planner<'_> {
    /// One step at a time, because a chart may use the kinds that an earlier step would define.
    async fn walk(&self) -> Vec<Explained> {
        let (mut plans, mut defined, mut cleared) = (Vec::new(), Definitions::default(), Vec::new());
        for step in self.steps.iter().filter(|step| !step.has_ended()) {
            let mut planned = Box::pin(self.step(&step.name, &mut defined)).await;
            allow_for(&cleared, &mut planned.plan.changes);
            let deleted = planned.plan.changes.iter().filter(|change| change.action == Action::Deleted);
            cleared.extend(
                deleted.map(|change| change.object.clone()).filter(|_| step.kind == Kind::FirstRemoval),
            );
            plans.push(planned);
        }
        plans
    }

    async fn step(&self, name: &str, defined: &mut Definitions) -> Explained {
        let mut step = Explained::default();
        step.plan.step = name.to_owned();
        let phase = Phase::BOTH.into_iter().find(|phase| phase.step() == name);
        let entry = self.desired.plan().entry(name).filter(|entry| entry.enabled);
        let installed = self.project.head.releases.get(name);
        step.may_delete_more = entry.is_none() || installed.is_some();
        let result = match (phase, entry, installed, prune::PruneStep::named(name)) {
            (Some(phase), ..) => self.manifests(phase, defined, &mut step).await,
            (_, Some(entry), ..) => self.install(entry, installed, defined, &mut step).await,
            (_, _, Some(installed), _) => self.removal(installed, &mut step).await,
            (.., Some(part)) => self.prune(part, &mut step).await,
            _ => Ok(()),
        };
        step.may_delete_more &= result.is_err();
        step.plan.error = result.err().map(|error| error.to_string());
        step.plan.changes.retain(|change| match change.action {
            Action::Unchanged | Action::Absent => change.refusal.is_some(),
            Action::Kept => !self.log.is_spared(&change.object),
            _ => true,
        });
        let (remarks, dependants, lost_data) = self.log.drain();
        step.lost_data = lost_data;
        step.plan.changes.extend(dependants);
        for remark in remarks {
            if !step.remarks.contains(&remark) {
                step.remarks.push(remark);
            }
        }
        step
    }

    async fn manifests(
        &self,
        phase: Phase,
        defined: &mut Definitions,
        step: &mut Explained,
    ) -> Result<(), Error> {
        let objects = desired::objects(phase.pass(self.desired.manifests()))?;
        defined.learn(&objects);
        let mut changes =
            self.project.manifests(phase).plan(&objects, &manifests::options(false, None)).await?;
        // An object may be moving here from a chart.
        gco_release::mask_secrets(&self.project.engine.cluster, &mut changes).await?;
        step.plan.changes = changes;
        Ok(defined.review(&self.project.engine.cluster, &mut step.plan.changes).await?)
    }

    async fn prune(&self, part: prune::PruneStep, step: &mut Explained) -> Result<(), Error> {
        let Project { engine, head, .. } = &self.project;
        let has_gone_ahead =
            part.is_last() && self.steps.iter().any(|step| step.name == names::PRUNE_POST_HELM);
        for phase in [Phase::PostHelm, Phase::Base] {
            let mut leaving = part.leaving(engine, self.desired, head.change, phase).await?;
            leaving.retain(|member| !(has_gone_ahead && prune::goes_ahead(phase, member)));
            let removal = Removal { only: Some(prune::among(leaving)), ..manifests::removal() };
            step.plan.changes.extend(self.project.manifests(phase).plan_prune(&[], &removal).await?);
        }
        if part.is_last() {
            let (deleted, mut staying) = kept::plan(&self.project).await?;
            step.plan.changes.extend(deleted);
            staying.retain(|object| !self.log.is_spared(object));
            step.remarks.extend(
                staying.iter().map(|object| format!("{object} was kept by an earlier run, and stays")),
            );
        }
        Ok(())
    }

    async fn install(
        &self,
        entry: &Entry,
        installed: Option<&Installed>,
        defined: &mut Definitions,
        step: &mut Explained,
    ) -> Result<(), Error> {
        let (engine, desired, plan) = (&self.project.engine, self.desired, &mut step.plan);
        // A release that is not the project's yet may have objects to lose too.
        step.may_delete_more = step.may_delete_more || release::is_installed(engine, entry).await?;
        let fetcher = desired.fetcher(engine.aws.clone())?;
        let pinned = desired.pinned_objects(entry, &fetcher).await?;
        plan.changes
            .extend(self.project.pinned(&entry.name).plan(&pinned, &release::pinned_options()).await?);
        defined.learn(&pinned);
        defined.review(&engine.cluster, &mut plan.changes).await?;

        let (mut spec, redactor) = release::spec(engine, desired, entry, &fetcher).await?;
        if let Some(found) = chart::admit(&self.project, &engine.cluster, entry, &spec, installed)
            .await?
            .filter(|_| installed.is_none())
        {
            step.remarks
                .push(format!("release {} of {} exists, and would be taken over", spec.id, found.chart_name));
        }
        spec.assumed = defined.clone();
        let cluster = self.project.cluster_for(Holder::Release(spec.id.clone()), entry.delete_data);
        let planned = gco_release::plan(&cluster.with_secrets(redactor.secrets()), &spec).await;
        let mut planned = planned.map_err(|error| Error::from(error).redacted(&redactor))?;
        if !planned.is_empty() {
            let metadata = spec.chart.metadata();
            plan.note =
                Some(format!("would be {}: {} {}", planned.action.as_str(), metadata.name, metadata.version));
        }
        plan.changes.append(&mut planned.changes);
        step.remarks.extend(
            planned.warnings.iter().chain(&hook_remarks(planned.hooks)).map(|text| redactor.redact(text)),
        );
        *defined = planned.defined;
        Ok(())
    }

    async fn removal(&self, installed: &Installed, step: &mut Explained) -> Result<(), Error> {
        let (id, plan) = (installed.id(&step.plan.step), &mut step.plan);
        match uninstall::decide(&self.project, &id, installed).await? {
            Decision::Absent => {
                let (_, leaving) = uninstall::orphans(&self.project, &id, installed).await?;
                plan.changes.extend(deletions(&leaving));
            }
            Decision::Stays(why) => plan.note = Some(format!("would not be uninstalled ({why})")),
            Decision::Uninstall(cluster, spec) => {
                plan.note = Some(format!("would be uninstalled from {}", id.namespace));
                self.log.note_uninstall(id.clone());
                for namespaced in [true, false] {
                    let (_, leaving) = drain::examine(&self.project, &id, installed, namespaced).await?;
                    plan.changes.extend(deletions(&leaving));
                }
                let (mut changes, hooks) = gco_release::plan_uninstall(&cluster, &spec).await?;
                changes.retain(|change| plan.changes.iter().all(|drained| drained.object != change.object));
                plan.changes.extend(changes);
                step.remarks.extend(hook_remarks(hooks));
            }
        }
        if !installed.retain {
            plan.changes
                .extend(self.project.pinned(&plan.step).plan_prune(&[], &release::pinned_removal()).await?);
        }
        Ok(())
    }
}

/// Drops refusals that a run would not meet: the dry runs still saw the objects that `uninstall_first` removes.
fn allow_for(cleared: &[ObjectRef], changes: &mut [Change]) {
    let frees_addresses = cleared.iter().any(|object| object.is("", "Service"));
    for change in changes.iter_mut().filter(|change| change.refusal.is_some()) {
        if cleared.iter().any(|object| object.key() == change.object.key()) {
            *change = Change::new(change.object.clone(), Action::Created);
        } else if frees_addresses && change.object.is("", "Service") {
            change.refusal = None;
        }
    }
}

fn deletions(leaving: &[Leaving]) -> Vec<Change> {
    Leaving::doomed(leaving).map(|live| Change::new(live.reference(), Action::Deleted)).collect()
}

fn hook_remarks(hooks: Vec<String>) -> Vec<String> {
    hooks.into_iter().map(|hook| format!("runs the hook {hook}")).collect()
}
