//! Lets writes past a dead admission webhook that one of our own releases installed.
//!
//! The suspension is recorded on the configuration in the same write, so any later worker can undo it. It names the
//! step that needs it, and the webhook fails closed again when no step does.

use std::collections::BTreeMap;

use gco_k8s::{Cluster, Object, Patch, Selector};
use serde_json::{Value, json};

use crate::{Engine, Error};

const API_VERSION: &str = "admissionregistration.k8s.io/v1";
const SUSPENDED_LABEL: &str = "gco.io/suspended";
const SUSPENDED_NAMES: &str = "gco.io/suspended-webhooks";

async fn configurations(cluster: &Cluster, selector: &Selector) -> Result<Vec<Object>, Error> {
    let list = |kind| cluster.list(API_VERSION, kind, None, selector);
    let (mutating, validating) =
        futures::try_join!(list("MutatingWebhookConfiguration"), list("ValidatingWebhookConfiguration"))?;
    Ok([mutating, validating].concat())
}

/// Each is `WEBHOOK@PROJECT/STEP`, or only the webhook if an earlier version wrote it.
fn suspensions(configuration: &Object) -> Vec<&str> {
    configuration.annotation(SUSPENDED_NAMES).unwrap_or_default().split_terminator(',').collect()
}

fn webhook_of(suspension: &str) -> &str {
    suspension.split('@').next().unwrap_or_default()
}

fn has_webhook(configuration: &Object, name: &str) -> bool {
    configuration["webhooks"]
        .as_array()
        .is_some_and(|webhooks| webhooks.iter().any(|webhook| webhook["name"] == name))
}

/// Returns false, and changes nothing, if no release in the inventory owns the webhook.
pub(super) async fn suspend(engine: &Engine, step: &str, webhook: &str) -> Result<bool, Error> {
    let state = engine.store().read().await?;
    let is_ours = |configuration: &Object| {
        gco_release::release_of(configuration).is_some_and(|id| state.release(&id).is_some())
    };
    let mut owners = configurations(&engine.cluster, &Selector::default()).await?;
    owners.retain(|configuration| has_webhook(configuration, webhook) && is_ours(configuration));
    for configuration in &owners {
        tracing::warn!(webhook, configuration = configuration.name(), "suspending an unavailable webhook");
        let own = format!("{webhook}@{}/{step}", engine.project);
        set_suspensions(&engine.cluster, configuration, &[suspensions(configuration), vec![&own]].concat())
            .await?;
    }
    Ok(!owners.is_empty())
}

/// Ends the suspensions of one step, or of all the project's steps.
pub(crate) async fn restore(engine: &Engine, step: Option<&str>) -> Result<(), Error> {
    let ends =
        |suspension: &&str| match suspension.split_once('@').and_then(|(_, holder)| holder.split_once('/')) {
            Some((project, own)) => project == engine.project && step.is_none_or(|step| step == own),
            None => step.is_none(),
        };
    for configuration in configurations(&engine.cluster, &Selector::labels(SUSPENDED_LABEL)).await? {
        let (ending, remaining): (Vec<_>, Vec<_>) = suspensions(&configuration).into_iter().partition(ends);
        if !ending.is_empty() {
            set_suspensions(&engine.cluster, &configuration, &remaining).await?;
        }
    }
    Ok(())
}

async fn set_suspensions(cluster: &Cluster, configuration: &Object, wanted: &[&str]) -> Result<(), Error> {
    let mut policies = BTreeMap::new();
    policies
        .extend(suspensions(configuration).into_iter().map(|suspension| (webhook_of(suspension), "Fail")));
    policies.extend(wanted.iter().map(|suspension| (webhook_of(suspension), "Ignore")));
    policies.retain(|name, _| has_webhook(configuration, name));
    let webhooks: Vec<Value> =
        policies.iter().map(|(name, policy)| json!({"name": name, "failurePolicy": policy})).collect();
    let suspended = !wanted.is_empty();
    let metadata = json!({
        "resourceVersion": configuration.resource_version(),
        "labels": {SUSPENDED_LABEL: suspended.then_some("true")},
        "annotations": {SUSPENDED_NAMES: suspended.then(|| wanted.join(","))},
    });
    let patch = Patch::Strategic(json!({"metadata": metadata, "webhooks": webhooks}));
    match cluster.patch_if_present(&configuration.reference(), &patch).await {
        Err(error) if error.is_conflict() => Err(Error::transient(error)),
        patched => Ok(patched?),
    }
}
