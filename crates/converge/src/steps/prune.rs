//! Removes the manifests' objects that have left the input.

use std::collections::HashSet;
use std::sync::Arc;

use gco_k8s::{ObjectFilter, ObjectRef};

use super::job::{APPLY_TIMEOUT, Context, Finished, Job};
use super::removal;
use crate::custody::kept;
use crate::graph::Pruning;
use crate::phase::Phase;
use crate::state::State;
use crate::wants::Wants;
use crate::{Desired, Engine, Error, Resumable, desired, gateway, names};

/// One of the four steps that prune manifests: a rollback's or a run's, before the uninstalls or after them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct PruneStep {
    pub name: &'static str,
    /// Only what the change being undone added.
    additions: bool,
    ahead_of_releases: bool,
}

impl PruneStep {
    const ALL: [Self; 4] = [
        Self { name: names::UNDO_POST_HELM, additions: true, ahead_of_releases: true },
        Self { name: names::UNDO_MANIFESTS, additions: true, ahead_of_releases: false },
        Self { name: names::PRUNE_POST_HELM, additions: false, ahead_of_releases: true },
        Self { name: names::PRUNE_MANIFESTS, additions: false, ahead_of_releases: false },
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|part| part.name == name)
    }

    /// Whether it is the last step of a run.
    pub fn is_last(self) -> bool {
        self.name == names::PRUNE_MANIFESTS
    }

    /// The members of a pass that this step removes, or that an earlier one should have.
    pub async fn leaving(
        self,
        engine: &Engine,
        desired: &Desired,
        change: u64,
        phase: Phase,
    ) -> Result<Vec<ObjectRef>, Error> {
        let set = phase.set(engine);
        let mut members = if self.additions { set.added_in(change).await? } else { set.members().await? };
        let wanted = Wants::of(&desired::objects(phase.pass(desired.manifests()))?);
        members
            .retain(|member| !wanted.names(member) && (!self.ahead_of_releases || goes_ahead(phase, member)));
        Ok(members)
    }
}

/// The members of both passes that a run removes once all else has succeeded.
pub(super) async fn leaving_last(context: &Context) -> Result<Vec<ObjectRef>, Error> {
    let ([.., last], project, mut members) = (PruneStep::ALL, &context.project, Vec::new());
    if let Some(desired) = &project.desired {
        for phase in Phase::BOTH {
            members.extend(last.leaving(&context.engine, desired, project.head.change, phase).await?);
        }
    }
    Ok(members)
}

/// Whether the object may have a finalizer that only a release can clear.
pub(crate) fn goes_ahead(phase: Phase, member: &ObjectRef) -> bool {
    phase == Phase::PostHelm || gateway::removal_tier(member).is_some()
}

pub(crate) fn among(members: Vec<ObjectRef>) -> ObjectFilter {
    let members: HashSet<_> = members.into_iter().collect();
    Arc::new(move |object| members.contains(object))
}

/// Which of the steps a run needs.
pub(crate) async fn due(engine: &Engine, desired: &Desired, state: &State) -> Result<Pruning, Error> {
    let ([_, undo, ahead, _], mut due) = (PruneStep::ALL, Pruning::default());
    for phase in Phase::BOTH {
        due.additions |=
            state.undoing && !undo.leaving(engine, desired, state.change, phase).await?.is_empty();
        due.ahead_of_releases |= !ahead.leaving(engine, desired, state.change, phase).await?.is_empty();
    }
    Ok(due)
}

pub(crate) fn job(desired: &Desired, part: PruneStep) -> Job<'_> {
    let work = move |context| async move { prune(&context, desired, part).await };
    Job::new(part.name, APPLY_TIMEOUT, work).wanting(Some(desired)).removing()
}

async fn prune(context: &Context, desired: &Desired, part: PruneStep) -> Resumable<Finished> {
    let (engine, head) = (&context.engine, &context.project.head);
    let in_post_helm = part.leaving(engine, desired, head.change, Phase::PostHelm).await?;
    let in_base = part.leaving(engine, desired, head.change, Phase::Base).await?;
    let mut gone = Vec::new();
    if !part.is_last() || !in_post_helm.is_empty() || !in_base.is_empty() {
        // Wait for a NodePool's instances only if a release is leaving, since that might be Karpenter.
        let awaits_nodes = part.ahead_of_releases && !head.leaving(desired.plan()).is_empty();
        let [post_helm, base] = [in_post_helm, in_base].map(among);
        gone = removal::ordinary(context, Phase::PostHelm, &post_helm, awaits_nodes).await?;
        gone.extend(removal::load_balanced(context, &post_helm, &base).await?);
        gone.extend(removal::ordinary(context, Phase::Base, &base, false).await?);
    }
    if part.is_last() {
        gone.extend(kept::sweep(&context.project, context.deadline).await?);
    }
    Ok(removal::deleted(&gone))
}
