//! The charts and CRD bundles of a mirror.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use futures::{StreamExt, stream};
use gco_catalog::{Bundle, CrdBundle};
use gco_converge::{chart_source, lock};
use gco_source::{ChartSource, Fetcher, MirrorWriter, Mirrored};

use super::Row;
use crate::addons::images::{Project, listed};
use crate::addons::{dependencies, requests};
use crate::output;

/// Each may hold a repository's whole index in memory.
const AT_ONCE: usize = 3;

/// All that a project downloads.
pub struct Wanted {
    bundle: Arc<Bundle>,
    /// Each with its row's name.
    charts: Vec<(String, ChartSource)>,
    /// The paths of the local charts, for their dependencies.
    local: BTreeSet<String>,
    /// By digest.
    crd_bundles: BTreeMap<String, CrdBundle>,
}

impl Wanted {
    pub fn of(Project { files, all, .. }: &Project) -> Result<Self> {
        let (bundle, choice) = files.choice()?;
        let choices = bundle.catalog().in_each_environment(&choice);
        let (mut charts, mut local, mut crd_bundles) = (Vec::new(), BTreeSet::new(), BTreeMap::new());
        let mut left_out = BTreeSet::new();
        for mut request in requests::of(&bundle, &choices)? {
            request.entry.enabled |= all;
            lock::apply(&bundle, std::slice::from_mut(&mut request.entry))?;
            if !request.entry.enabled {
                left_out.insert(request.name());
            } else if request.source.is_mirrored() {
                charts.push((request.name(), chart_source(&request.entry)?));
            }
        }
        for choice in &choices {
            for entry in bundle.catalog().layered_entries(choice)?.into_iter().filter(|it| it.enabled || *all)
            {
                local.extend(entry.local_path().map(str::to_owned));
                crd_bundles.extend(entry.crd_bundles.into_iter().map(|it| (it.sha256.clone(), it)));
            }
        }
        if !left_out.is_empty() && choice.enabled.is_none() {
            output::note(format_args!(
                "Disabled, and so left out: {}. If a stack enables any, pass --all.",
                listed(&left_out)
            ));
        }
        Ok(Self { bundle, charts, local, crd_bundles })
    }

    /// The rows of the charts, and of the CRD bundles.
    pub async fn copy(mut self, writer: &MirrorWriter, origins: &Fetcher) -> (Vec<Row>, Vec<Row>) {
        let mut unread = Vec::new();
        for path in self.local {
            match dependencies::downloads(&self.bundle, &path, origins).await {
                Ok(sources) => {
                    let named = |source: ChartSource| (format!("{} (for {path})", source.origin()), source);
                    self.charts.extend(sources.into_iter().map(named));
                }
                Err(error) => unread.push(Row::new(path, Err(output::describe(&error)))),
            }
        }
        let charts =
            stream::iter(self.charts).map(async |(name, source)| row(name, writer.chart(&source).await));
        let mut charts: Vec<_> = charts.buffered(AT_ONCE).collect().await;
        charts.extend(unread);
        let bundles = stream::iter(self.crd_bundles.into_values())
            .map(async |it| row(it.name, writer.pinned(&it.url, it.size, &it.sha256).await));
        (charts, bundles.buffered(AT_ONCE).collect().await)
    }
}

/// Also shows the row as progress.
fn row(name: String, result: Result<Mirrored, gco_source::Error>) -> Row {
    let version = result.as_ref().ok().and_then(|mirrored| mirrored.version.clone());
    let result = result.map(|mirrored| (mirrored.digest, mirrored.copied)).map_err(|error| error.to_string());
    let row = Row { version, ..Row::new(name, result) };
    output::note(format_args!("{}: {}", row.name, row.result()));
    row
}
