//! Lets writes past a dead admission webhook that one of our own releases installed.
//!
//! The suspension is recorded on the configuration in the same write, so any later worker can undo it.

use gco_k8s::{Cluster, Object, Patch, Selector};
use serde_json::{Value, json};

use crate::{Engine, Error};

const API_VERSION: &str = "admissionregistration.k8s.io/v1";
const SUSPENDED_LABEL: &str = "gco.io/suspended";
const SUSPENDED_NAMES: &str = "gco.io/suspended-webhooks";

async fn configurations(cluster: &Cluster, selector: &Selector) -> Result<Vec<Object>, Error> {
    let mut found = cluster.list(API_VERSION, "MutatingWebhookConfiguration", None, selector).await?;
    found.extend(cluster.list(API_VERSION, "ValidatingWebhookConfiguration", None, selector).await?);
    Ok(found)
}

fn suspended_names(configuration: &Object) -> Vec<&str> {
    configuration.annotation(SUSPENDED_NAMES).unwrap_or_default().split_terminator(',').collect()
}

fn has_webhook(configuration: &Object, name: &str) -> bool {
    configuration["webhooks"]
        .as_array()
        .is_some_and(|webhooks| webhooks.iter().any(|webhook| webhook["name"] == name))
}

/// Returns false, and changes nothing, if no release in the inventory owns the webhook.
pub(super) async fn suspend(engine: &Engine, webhook: &str) -> Result<bool, Error> {
    let releases = engine.store().read().await?.releases;
    let is_ours = |configuration: &Object| {
        let release =
            configuration.annotation("meta.helm.sh/release-name").and_then(|name| releases.get(name));
        release.is_some_and(|release| {
            configuration.annotation("meta.helm.sh/release-namespace") == Some(&release.namespace)
        })
    };
    let mut owners = configurations(&engine.cluster, &Selector::default()).await?;
    owners.retain(|configuration| has_webhook(configuration, webhook) && is_ours(configuration));
    for configuration in &owners {
        tracing::warn!(webhook, configuration = configuration.name(), "suspending an unavailable webhook");
        let names = [suspended_names(configuration), vec![webhook]].concat();
        set_policy(&engine.cluster, configuration, &names, true).await?;
    }
    Ok(!owners.is_empty())
}

/// Makes every suspended webhook fail closed again.
pub(crate) async fn restore(cluster: &Cluster) -> Result<(), Error> {
    for configuration in configurations(cluster, &Selector::labels(SUSPENDED_LABEL)).await? {
        set_policy(cluster, &configuration, &suspended_names(&configuration), false).await?;
    }
    Ok(())
}

async fn set_policy(
    cluster: &Cluster,
    configuration: &Object,
    names: &[&str],
    suspended: bool,
) -> Result<(), Error> {
    let policy = if suspended { "Ignore" } else { "Fail" };
    let present = names.iter().filter(|name| has_webhook(configuration, name));
    let webhooks: Vec<Value> = present.map(|name| json!({"name": name, "failurePolicy": policy})).collect();
    let metadata = json!({
        "resourceVersion": configuration.resource_version(),
        "labels": {SUSPENDED_LABEL: suspended.then_some("true")},
        "annotations": {SUSPENDED_NAMES: suspended.then(|| names.join(","))},
    });
    let patch = Patch::Strategic(json!({"metadata": metadata, "webhooks": webhooks}));
    match cluster.patch(&configuration.reference(), &patch).await {
        Err(error) if error.is_conflict() => Err(Error::transient(error)),
        Err(error) if !error.is_not_found() => Err(error.into()),
        _ => Ok(()),
    }
}
