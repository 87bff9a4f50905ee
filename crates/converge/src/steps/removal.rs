//! Deletes the manifests' objects, by the cluster's inventory.

use std::sync::Arc;
use std::time::Duration;

use gco_k8s::{Action, Object, ObjectFilter, ObjectRef, Removal, Selector};
use gco_resume::Progress;

use super::job::{CHANGES_SHOWN, Context, Finished, Job};
use super::manifests;
use crate::custody::kept;
use crate::phase::Phase;
use crate::{Error, Resumable, gateway, names, text};

const KARPENTER: &str = "karpenter.sh";

fn is_node_pool(object: &ObjectRef) -> bool {
    object.is(KARPENTER, "NodePool")
}

/// NodePools and their classes go last: until then, pods may need a node to shut down on.
fn provides_nodes(object: &ObjectRef) -> bool {
    is_node_pool(object)
        || object.is("eks.amazonaws.com", "NodeClass")
        || object.is("karpenter.k8s.aws", "EC2NodeClass")
}

/// The objects that went, as `Kind/namespace/name`.
type Gone = Resumable<Vec<String>>;

fn everything() -> ObjectFilter {
    Arc::new(|_| true)
}

/// Removes the members that both filters choose.
async fn delete(
    context: &Context,
    phase: Phase,
    chosen: &ObjectFilter,
    group: impl Fn(&ObjectRef) -> bool + Send + Sync + 'static,
) -> Gone {
    let chosen = chosen.clone();
    let removal = Removal {
        only: Some(Arc::new(move |object| chosen(object) && group(object))),
        ..manifests::removal()
    };
    let report = context.project.manifests(phase).delete(&removal, context.deadline).await?.done()?;
    if let Some(failure) = report.failure() {
        return Err(Error::permanent(failure).into());
    }
    let gone = report.removed.iter().filter_map(|outcome| match outcome.result {
        Ok(Action::Deleted) => Some(outcome.object.to_string()),
        Ok(Action::Absent) => Some(format!("{}:already-absent", outcome.object)),
        _ => None,
    });
    Ok(gone.collect())
}

pub(crate) fn deleted(gone: &[String]) -> Finished {
    let changes = gone.iter().map(|object| format!("deleted {object}"));
    Finished::new("deleted", format!("deleted={}", gone.len())).changing(&text::list(
        changes,
        CHANGES_SHOWN,
        ", ",
    ))
}

/// A teardown's step for one pass. The base pass, which is the last, also deletes the kept objects that are due.
pub(super) fn objects_job<'a>(phase: Phase, timeout: Duration) -> Job<'a> {
    Job::new(phase.step(), timeout, move |context| delete_objects(context, phase)).removing()
}

pub(crate) fn gateway_job<'a>(timeout: Duration) -> Job<'a> {
    let work = |context| async move { Ok(deleted(&delete_gateway(&context).await?)) };
    Job::new(names::GATEWAY_TEARDOWN, timeout, work).removing()
}

async fn delete_objects(context: Context, phase: Phase) -> Resumable<Finished> {
    let mut gone = ordinary(&context, phase, &everything(), true).await?;
    if phase == Phase::Base {
        gone.extend(kept::sweep(&context.project, context.deadline).await?);
    }
    Ok(deleted(&gone))
}

/// The chosen objects of one pass, apart from those that [`load_balanced`] removes.
pub(super) async fn ordinary(
    context: &Context,
    phase: Phase,
    chosen: &ObjectFilter,
    awaits_nodes: bool,
) -> Gone {
    let is_ordinary = |object: &ObjectRef| gateway::removal_tier(object).is_none() && !provides_nodes(object);
    let mut gone = delete(context, phase, chosen, is_ordinary).await?;
    if awaits_nodes {
        let members = phase.set(&context.engine).members().await?;
        let pools = members
            .iter()
            .filter(|member| is_node_pool(member) && chosen(member))
            .map(|pool| pool.name.clone());
        context.update(|state| state.node_pools.extend(pools.clone())).await?;
    }
    gone.extend(delete(context, phase, chosen, is_node_pool).await?);
    if awaits_nodes {
        await_instances(context).await?;
    }
    gone.extend(delete(context, phase, chosen, provides_nodes).await?);
    Ok(gone)
}

/// A NodeClaim goes only when Karpenter has terminated its instance.
async fn await_instances(context: &Context) -> Resumable<()> {
    let (cluster, api_version) = (&context.engine.cluster, format!("{KARPENTER}/v1"));
    for pool in &context.engine.store().head().await?.node_pools {
        // A pool that is still there has passed to another owner.
        if cluster.find(&ObjectRef::new(&api_version, "NodePool", None, pool)).await?.is_some() {
            continue;
        }
        let none_left = |claims: &[Object]| match text::list(claims.iter().map(describe_claim), 10, ", ") {
            left if left.is_empty() => Progress::Done(()),
            left => Progress::Pending(format!("NodePool {pool} still has the NodeClaims {left}")),
        };
        let selector = Selector::labels(format!("{KARPENTER}/nodepool={pool}"));
        match cluster
            .watch_list(&api_version, "NodeClaim", None, &selector, context.deadline, none_left)
            .await
        {
            Err(error) if error.is_unknown_kind() => {}
            watched => watched?.done()?,
        }
    }
    Ok(())
}

fn describe_claim(claim: &Object) -> String {
    format!("{} ({})", claim.name(), claim["status"]["providerID"].as_str().unwrap_or("no instance yet"))
}

pub(crate) async fn delete_gateway(context: &Context) -> Gone {
    load_balanced(context, &everything(), &everything()).await
}

/// Routes, then Gateways, then their settings, then their classes, each waiting for its finalizers.
pub(super) async fn load_balanced(context: &Context, post_helm: &ObjectFilter, base: &ObjectFilter) -> Gone {
    let mut gone = Vec::new();
    for tier in 0..gateway::REMOVAL_TIERS {
        for (phase, chosen) in [(Phase::PostHelm, post_helm), (Phase::Base, base)] {
            let in_tier = move |object: &ObjectRef| gateway::removal_tier(object) == Some(tier);
            gone.extend(delete(context, phase, chosen, in_tier).await?);
        }
    }
    Ok(gone)
}
