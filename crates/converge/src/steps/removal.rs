//! Deletes the manifests' objects, by the cluster's inventory.

use gco_k8s::{Action, Object, ObjectRef, Progress, Removal, Selector, done};
use serde_json::json;

use super::{Context, Finished, Phase, Work};
use crate::{Error, gateway, text};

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

/// Returns the objects that went, as `Kind/namespace/name`.
async fn delete(
    context: &Context<'_>,
    phase: Phase,
    removal: &Removal,
) -> Result<Progress<Vec<String>>, Error> {
    let removal = Removal { keep_adopted: context.is_undoing().await?, ..removal.clone() };
    let report = done!(phase.set(context.engine).delete(&removal, context.deadline).await?);
    if let Some(failure) = report.failure() {
        return Err(Error::lasting(failure));
    }
    let gone = report.removed.iter().filter_map(|outcome| match outcome.result {
        Ok(Action::Deleted) => Some(outcome.object.to_string()),
        Ok(Action::Absent) => Some(format!("{}:already-absent", outcome.object)),
        _ => None,
    });
    Ok(Progress::Done(gone.collect()))
}

fn deleted(gone: Vec<String>) -> Work {
    let result = json!({"status": "deleted", "DeletedCount": gone.len(), "Deleted": gone});
    Ok(Progress::Done(Finished::new("deleted", format!("deleted={}", gone.len()), result)))
}

/// Everything of one pass but the Gateway's objects, which have a step of their own.
pub(super) async fn delete_objects(context: &Context<'_>, phase: Phase) -> Work {
    let ordinary = Removal::only(|object| gateway::removal_tier(object).is_none() && !provides_nodes(object));
    let mut gone = done!(delete(context, phase, &ordinary).await?);

    let members = phase.set(context.engine).members().await?;
    let pools = members.iter().filter(|member| is_node_pool(member)).map(|pool| pool.name.clone());
    context.update(|state| state.node_pools.extend(pools.clone())).await?;
    gone.extend(done!(delete(context, phase, &Removal::only(is_node_pool)).await?));
    done!(await_instances(context).await?);
    gone.extend(done!(delete(context, phase, &Removal::only(provides_nodes)).await?));
    deleted(gone)
}

/// A NodeClaim goes only when Karpenter has terminated its instance.
async fn await_instances(context: &Context<'_>) -> Result<Progress<()>, Error> {
    let (cluster, api_version) = (&context.engine.cluster, format!("{KARPENTER}/v1"));
    for pool in context.engine.store().read().await?.node_pools {
        // A pool that is still there has passed to another owner.
        if cluster.find(&ObjectRef::new(&api_version, "NodePool", None, &pool)).await?.is_some() {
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
            watched => done!(watched?),
        }
    }
    Ok(Progress::Done(()))
}

fn describe_claim(claim: &Object) -> String {
    format!("{} ({})", claim.name(), claim["status"]["providerID"].as_str().unwrap_or("no instance yet"))
}

/// Routes, then Gateways, then their settings, then their classes, each waiting for its finalizers.
pub(super) async fn delete_gateway(context: &Context<'_>) -> Work {
    let mut gone = Vec::new();
    for tier in 0..gateway::REMOVAL_TIERS {
        let removal = Removal::only(move |object| gateway::removal_tier(object) == Some(tier));
        for phase in [Phase::PostHelm, Phase::Base] {
            gone.extend(done!(delete(context, phase, &removal).await?));
        }
    }
    deleted(gone)
}
