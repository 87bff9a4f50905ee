//! Checks every Helm release in the cluster, whoever installed it.

use anyhow::{Context, Result, anyhow};
use futures::{StreamExt, TryStreamExt, stream};
use gco_release::RecordRef;
use gco_upgrade::{Finding, Upgrade};
use serde::Serialize;

use super::site::Site;
use crate::output;

/// Each may unpack to 64 MiB.
const RECORDS_AT_ONCE: usize = 4;

/// One revision. The chart is unknown if its record cannot be read.
#[derive(Serialize)]
pub struct Release {
    pub name: String,
    pub namespace: String,
    pub revision: u32,
    pub chart: Option<String>,
    pub version: Option<String>,
    pub findings: Vec<Finding>,
}

pub async fn check(site: &Site, upgrade: &Upgrade) -> Result<Vec<Release>> {
    let cluster = &site.server.as_ref().map_err(|error| anyhow!(output::describe(error)))?.cluster;
    let records = gco_release::records_in_use(cluster).await;
    let records = records.context("it takes the right to read Secrets and ConfigMaps in every namespace")?;
    let releases = stream::iter(records).map(async |record| {
        let (chart, version, findings) = match record.outline(cluster).await {
            Ok(outline) => {
                let findings = Finding::of_release(&outline, upgrade);
                (Some(outline.chart_name), Some(outline.chart_version), findings)
            }
            // In an outage, each of the others would be retried for as long.
            Err(gco_release::Error::Cluster(error)) if error.is_transient() => return Err(error),
            Err(error) => (None, None, vec![Finding::unchecked(error)]),
        };
        let RecordRef { release, revision, .. } = record;
        Ok(Release { name: release.name, namespace: release.namespace, revision, chart, version, findings })
    });
    Ok(releases.buffered(RECORDS_AT_ONCE).try_collect().await?)
}
