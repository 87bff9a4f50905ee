//! The charts and CRD bundles of a mirror.

use std::sync::Arc;

use anyhow::Result;
use futures::{StreamExt, stream};
use gco_catalog::{Bundle, CrdBundle};
use gco_converge::{chart_source, lock};
use gco_source::{ChartSource, Fetcher, MirrorWriter, Mirrored};

use super::{Row, Status};
use crate::addons::files::Files;
use crate::addons::{dependencies, requests};
use crate::output;

/// Each may hold a repository's whole index in memory.
const AT_ONCE: usize = 3;

/// All that a project downloads. A stack may enable any entry, so the disabled ones count, but may fail.
pub struct Wanted {
    bundle: Arc<Bundle>,
    /// Each with its name, and whether it is enabled.
    charts: Vec<(String, ChartSource, bool)>,
    crd_bundles: Vec<(CrdBundle, bool)>,
}

impl Wanted {
    pub fn of(files: &Files) -> Result<Self> {
        let (bundle, choice) = files.choice()?;
        let choices = requests::in_each_environment(&bundle, &choice);
        let is_wanted = |enabled: bool| enabled || choice.enabled.is_none();
        let (mut charts, mut crd_bundles) = (Vec::new(), Vec::<(CrdBundle, bool)>::new());
        for mut request in requests::of(&bundle, &choices)? {
            lock::apply(&bundle, std::slice::from_mut(&mut request.entry))?;
            if request.source.is_mirrored() && is_wanted(request.entry.enabled) {
                charts.push((request.name(), chart_source(&request.entry)?, request.entry.enabled));
            }
        }
        for choice in &choices {
            for entry in
                bundle.catalog().layered_entries(choice)?.into_iter().filter(|it| is_wanted(it.enabled))
            {
                for pinned in entry.crd_bundles {
                    match crd_bundles.iter_mut().find(|(known, _)| known.sha256 == pinned.sha256) {
                        Some((_, enabled)) => *enabled |= entry.enabled,
                        None => crd_bundles.push((pinned, entry.enabled)),
                    }
                }
            }
        }
        Ok(Self { bundle, charts, crd_bundles })
    }

    /// The rows of the charts, and of the CRD bundles.
    pub async fn copy(mut self, writer: &MirrorWriter, origins: &Fetcher) -> (Vec<Row>, Vec<Row>) {
        let mut unread = Vec::new();
        for path in self.bundle.local_charts() {
            match dependencies::downloads(&self.bundle, &path, origins).await {
                Ok(sources) => {
                    let named =
                        |source: ChartSource| (format!("{} (for {path})", source.origin()), source, true);
                    self.charts.extend(sources.into_iter().map(named));
                }
                Err(error) => unread.push(Row::new(path, Err(output::describe(&error)))),
            }
        }
        let charts = stream::iter(self.charts)
            .map(async |(name, source, enabled)| row(name, writer.chart(&source).await, enabled));
        let mut charts: Vec<_> = charts.buffered(AT_ONCE).collect().await;
        charts.extend(unread);
        let bundles = stream::iter(self.crd_bundles).map(async |(it, enabled)| {
            row(it.name, writer.pinned(&it.url, it.size, &it.sha256).await, enabled)
        });
        (charts, bundles.buffered(AT_ONCE).collect().await)
    }
}

/// Also shows the row as progress.
fn row(name: String, result: Result<Mirrored, gco_source::Error>, is_enabled: bool) -> Row {
    let version = result.as_ref().ok().and_then(|mirrored| mirrored.version.clone());
    let result = result.map(|mirrored| (mirrored.digest, mirrored.copied)).map_err(|error| error.to_string());
    let mut row = Row { version, ..Row::new(name, result) };
    if row.status == Status::Failed && !is_enabled {
        row.status = Status::Skipped;
    }
    output::note(format_args!("{}: {}", row.name, row.result()));
    row
}
