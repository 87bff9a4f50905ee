//! Downloads and renders a project's charts without a cluster.

use std::sync::Arc;

use anyhow::Result;
use futures::{StreamExt, stream};
use gco_catalog::Entry;
use gco_chart::{Capabilities, Chart};
use gco_converge::Desired;
use gco_k8s::Object;
use gco_release::{Definitions, ReleaseSpec};

use super::dependencies::{self, Offline};
use super::local::chosen_aws;
use crate::{Global, output};

pub const DOWNLOADS_AT_ONCE: usize = 6;

#[derive(Default)]
pub struct Options {
    /// The entries' keys. Empty means all.
    pub only: Vec<String>,
    /// Render the disabled entries too.
    pub disabled: bool,
    /// Download nothing.
    pub offline: bool,
    pub capabilities: Capabilities,
    /// Add the objects that differ in an upgrade.
    pub upgrade: bool,
}

pub enum Outcome {
    /// Not rendered, for this reason.
    Skipped(&'static str),
    Rendered {
        version: String,
        objects: Vec<Object>,
        /// The objects of its CRD bundles. Empty if offline.
        pinned: Vec<Object>,
    },
    Failed(String),
}

/// A chart and its pinned CRDs.
type Fetched = (Arc<Chart>, Vec<Object>);

/// The outcome of each of the plan's entries, in their order.
pub async fn all(desired: &Desired, options: &Options, global: &Global) -> Result<Vec<Outcome>> {
    let fetcher = desired.fetcher(chosen_aws(global).await?)?;
    let mut defined = Definitions::default();
    for manifest in &desired.manifests().base.objects {
        defined.learn(&Object::new(manifest.object.clone()).ok());
    }
    let fetch = async |entry: &Entry| {
        if !options.only.is_empty() && !options.only.contains(&entry.name) {
            return Err(Outcome::Skipped("not selected"));
        }
        if !entry.enabled && !options.disabled {
            return Err(Outcome::Skipped("disabled"));
        }
        if options.offline && entry.local_path().is_none() {
            return Err(Outcome::Skipped("not downloaded"));
        }
        let failed = |error: gco_converge::Error| Outcome::Failed(error.to_string());
        let pinned = if options.offline {
            Vec::new()
        } else {
            desired.pinned_objects(entry, &fetcher).await.map_err(failed)?
        };
        let Some(path) = entry.local_path() else {
            return Ok((desired.chart(entry, &fetcher).await.map_err(failed)?, pinned));
        };
        match dependencies::chart(desired.bundle(), path, (!options.offline).then_some(&fetcher)).await {
            Ok(chart) => Ok((Arc::new(chart), pinned)),
            Err(error) if error.is::<Offline>() => Err(Outcome::Skipped("dependencies not downloaded")),
            Err(error) => Err(Outcome::Failed(output::describe(&error))),
        }
    };
    let entries = &desired.plan().entries;
    let fetched: Vec<_> = stream::iter(entries).map(fetch).buffered(DOWNLOADS_AT_ONCE).collect().await;

    // In install order, since a chart may look for the APIs that earlier ones bring.
    let outcome = |(entry, fetched): (&Entry, Result<Fetched, Outcome>)| {
        let (chart, pinned) = fetched?;
        defined.learn(&pinned);
        let version = chart.metadata().version.clone();
        let objects = one(desired, entry, chart, &defined, options)
            .map_err(|error| Outcome::Failed(format!("{error:#}")))?;
        defined.learn(&objects);
        Ok(Outcome::Rendered { version, objects, pinned })
    };
    Ok(entries.iter().zip(fetched).map(outcome).map(|result| result.unwrap_or_else(|left| left)).collect())
}

/// The objects of one chart, its hooks and its `crds/`. It may use the kinds that are `defined`.
pub fn one(
    desired: &Desired,
    entry: &Entry,
    chart: Arc<Chart>,
    defined: &Definitions,
    options: &Options,
) -> Result<Vec<Object>> {
    let spec = ReleaseSpec {
        assumed: defined.clone(),
        ..gco_converge::release_spec(entry, chart, desired.values(entry)?)
    };
    let rendered = gco_release::render_offline(&spec, options.capabilities.clone(), false)?;
    for warning in &rendered.warnings {
        output::warn(format_args!("{}: {warning}", entry.name));
    }
    let mut objects = gco_release::rendered_objects(&rendered)?;
    // Some charts refuse to render an upgrade without the cluster's Secrets.
    if options.upgrade
        && let Ok(mut upgrade) = gco_release::render_offline(&spec, options.capabilities.clone(), true)
    {
        upgrade.crds.clear();
        let mut more = gco_release::rendered_objects(&upgrade)?;
        more.retain(|object| !objects.contains(object));
        objects.extend(more);
    }
    Ok(objects)
}
