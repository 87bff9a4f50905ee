//! Reading all that one revision stores, values and manifest included.

use gco_k8s::Cluster;
use serde_json::{Value, json};

use crate::store::{Store, Stored};
use crate::{Error, ReleaseId, Revision};

/// A whole revision. It has no `Debug`, because values may be secret.
#[derive(Clone)]
pub struct Details {
    /// What a list shows of it.
    pub summary: Revision,
    /// Helm's release record, with such keys as `info`, `chart`, `config`, `manifest` and `hooks`. A patched
    /// revision also has `gco_patched: true`.
    pub record: Value,
    /// What its secret references resolved to.
    pub secrets: Vec<String>,
}

/// A revision, by default the newest; `None` if there is no such record.
pub async fn details(
    cluster: &Cluster,
    id: &ReleaseId,
    revision: Option<u32>,
) -> Result<Option<Details>, Error> {
    let store = Store::new(cluster, id)?;
    let stored = match revision {
        Some(revision) => store.find(revision).await?,
        None => store.newest().await?,
    };
    Ok(stored.map(whole))
}

/// The revision whose values an upgrade may reuse: the last that succeeded, or else the last that was tried. `None` if
/// the release is absent or uninstalled.
pub async fn baseline(cluster: &Cluster, id: &ReleaseId) -> Result<Option<Details>, Error> {
    let store = Store::new(cluster, id)?;
    let history = store.history().await?;
    let Some(head) = history.baseline().or_else(|| history.attempts().next()) else { return Ok(None) };
    Ok(Some(whole(store.load(head.revision).await?)))
}

fn whole(Stored { head, record }: Stored) -> Details {
    let summary = record.summary(head.labels);
    let secrets = record.secrets.clone();
    let mut record = json!(record);
    if let Some(fields) = record.as_object_mut() {
        fields.retain(|key, _| !key.starts_with("gco_") || key == "gco_patched");
    }
    Details { summary, record, secrets }
}
