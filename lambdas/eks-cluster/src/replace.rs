//! Decides whether an Update needs another cluster, and which.
//!
//! Invariants:
//! - The choice only reads, and is made before any work, so a refused replacement changes nothing.
//! - A cluster is replaced only with `AllowReplacement`, and only by one of another name.
//! - The replacement is tagged with the name of the cluster that it replaces. That one stays until CloudFormation
//!   sends its Delete.
//! - A rollback never makes a cluster. It returns to the replaced one if that is still ours and fits the properties.

use aws_sdk_eks::types::ClusterStatus;
use gco_cfn::{Error, Request, Stack};

use crate::properties::Properties;
use crate::reconciler::{Observed, owner_of};
use crate::{EksCluster, names, plan, tags};

const CREATOR_ADMIN: &str = "AccessConfig.BootstrapClusterCreatorAdminPermissions";

/// The name of the cluster that would replace `current` to satisfy `properties`.
pub fn successor(request: &Request, current: &str, properties: &Properties) -> String {
    properties.cluster_name.clone().unwrap_or_else(|| names::cluster(request, current))
}

/// The name of the cluster that the Update moves to, or `None` to stay with the current one.
pub async fn choose(
    provider: &EksCluster,
    request: &Request,
    old: Option<&Properties>,
    new: &Properties,
) -> Result<Option<String>, Error> {
    let current = request.physical_id.as_deref().unwrap_or_default();
    let observed = Observed::read(provider, current).await?;
    let mut reasons = observed.as_ref().map(|cluster| replacement_reasons(cluster, new)).unwrap_or_default();
    if observed.is_none() && new.cluster_name.as_ref().is_some_and(|name| name != current) {
        reasons.push("ClusterName");
    }
    // `DescribeCluster` usually omits this setting, so compare with the old properties instead.
    let admin_changed = old.is_some_and(|old| old.creator_is_admin() != new.creator_is_admin())
        && observed.as_ref().is_some_and(|cluster| cluster.live.creator_is_admin.is_none());
    if reasons.is_empty() && !admin_changed {
        return Ok(None);
    }

    if Stack::describe(&provider.aws, &request.stack_id).await?.is_rolling_back() {
        // A rollback never makes a cluster. It may return to the one that has just been replaced.
        let Some(name) = observed.as_ref().and_then(|cluster| cluster.live.tag(tags::REPLACES)) else {
            return Ok(None);
        };
        let is_usable = |earlier: &Observed| {
            earlier.belongs_to(&owner_of(request))
                && !earlier.is(&ClusterStatus::Deleting)
                && replacement_reasons(earlier, new).is_empty()
        };
        return Ok(Observed::read(provider, name).await?.filter(is_usable).map(|earlier| earlier.name));
    }
    reasons.extend(admin_changed.then_some(CREATOR_ADMIN));
    let needs = format!("changing {} of {current} needs a new cluster", reasons.join(" and "));
    let successor = successor(request, current, new);
    if !new.allow_replacement {
        Err(Error::new(format_args!(
            "{needs}. Undo the change, or set AllowReplacement to true, \
             which deletes this cluster with everything in it. Nothing was changed"
        )))
    } else if successor == current {
        Err(Error::new(format_args!("{needs}, which cannot have the same name. Change ClusterName too")))
    } else {
        Ok(Some(successor))
    }
}

fn replacement_reasons(cluster: &Observed, properties: &Properties) -> Vec<&'static str> {
    let mut fields = plan::conflicts(&cluster.live, properties);
    fields.extend(
        properties.cluster_name.as_ref().filter(|&name| *name != cluster.name).map(|_| "ClusterName"),
    );
    fields
}
