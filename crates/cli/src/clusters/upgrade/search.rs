//! Looks for the lowest newer version of a chart that passes.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, stream};
use gco_catalog::Entry;
use gco_chart::Chart;
use gco_gotemplate::semver::Version;
use gco_upgrade::{Finding, Upgrade};
use serde::Serialize;

use super::project::Judge;
use crate::addons::render::DOWNLOADS_AT_ONCE;
use crate::output;

/// How many versions are tried in turn. The rest are bisected, which can miss a pass between two failures.
const IN_TURN: usize = 30;
const TIME_LIMIT: Duration = Duration::from_secs(180);

#[derive(Serialize)]
pub struct Advice {
    lowest_passing_version: Option<String>,
    /// Whether every version before that one was tried, or every newer version if none passes.
    exhaustive: bool,
    pub message: String,
}

impl Advice {
    fn none(exhaustive: bool, message: String) -> Self {
        Self { lowest_passing_version: None, exhaustive, message }
    }
}

pub async fn lowest_passing(judge: &Judge<'_>, entry: &Entry, current: &str) -> Advice {
    if entry.local_path().is_some() {
        return Advice::none(true, "it is a local chart, so change it in place".into());
    }
    let found = tokio::time::timeout(TIME_LIMIT, Box::pin(search(judge, entry, current))).await;
    found.context("it took over three minutes").flatten().unwrap_or_else(|error| {
        Advice::none(false, format!("the search for a newer version failed: {}", output::describe(&error)))
    })
}

async fn search(judge: &Judge<'_>, entry: &Entry, current: &str) -> Result<Advice> {
    let (source, current) = (gco_converge::chart_source(entry)?, Version::parse(current)?);
    let mut versions = judge.fetcher.versions(&source).await?;
    if versions.is_empty() {
        return Ok(Advice::none(false, "its address lists no versions to try".into()));
    }
    versions.retain(|text| Version::parse(text).is_ok_and(|it| it.prerelease.is_empty() && it > current));
    let download =
        async |index: usize| judge.fetcher.chart(&source.clone().at_version(&versions[index])).await.ok();
    let passing = |chart: Option<Arc<Chart>>| chart.filter(|chart| judge.passes(entry, chart));
    let found =
        |index: usize, chart: &Chart, exhaustive| found(&versions[index], chart, exhaustive, judge.upgrade);

    let (count, mut exhaustive) = (versions.len(), true);
    let mut first = stream::iter(0..count.min(IN_TURN)).map(download).buffered(DOWNLOADS_AT_ONCE).enumerate();
    while let Some((index, chart)) = first.next().await {
        exhaustive &= chart.is_some();
        if let Some(chart) = passing(chart) {
            return Ok(found(index, &chart, exhaustive));
        }
    }
    let (mut low, mut high, mut best) = (IN_TURN, count, None);
    while low < high {
        let middle = low.midpoint(high);
        match passing(download(middle).await) {
            Some(chart) => (high, best) = (middle, Some(chart)),
            None => low = middle + 1,
        }
    }
    Ok(match (best, versions.last()) {
        (Some(chart), _) => found(high, &chart, exhaustive && high == IN_TURN),
        (None, None) => Advice::none(true, "no newer version is published".into()),
        (None, Some(last)) if exhaustive && count <= IN_TURN => {
            Advice::none(true, format!("no newer version passes with these values, up to {last}"))
        }
        (None, Some(last)) => Advice::none(
            false,
            format!("no newer version that was tried passes, up to {last}; some were left out"),
        ),
    })
}

fn found(version: &str, chart: &Chart, exhaustive: bool, upgrade: &Upgrade) -> Advice {
    let mut message = match exhaustive {
        true => format!("the lowest version that passes is {version}"),
        false => format!("version {version} passes; some lower ones were not tried"),
    };
    let today = Upgrade { to: upgrade.from, patch: None, ..*upgrade };
    if Finding::of_kube_version(&chart.metadata().kube_version, &today).is_some_and(|it| it.blocking) {
        message += &format!(", but it cannot be installed on {}", upgrade.from);
    }
    Advice { lowest_passing_version: Some(version.to_owned()), exhaustive, message }
}
