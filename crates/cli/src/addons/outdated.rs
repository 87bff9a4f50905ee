//! `gco addons outdated`: newer versions of a project's charts, within each range and beyond it.

use std::process::ExitCode;

use anyhow::Result;
use futures::{StreamExt, stream};
use gco_catalog::Lock;
use gco_chart::semver::{Constraints, Version};
use gco_source::Fetcher;
use serde::Serialize;

use super::files::{self, Selection};
use super::render::DOWNLOADS_AT_ONCE;
use super::requests::{self, Request};
use crate::Global;
use crate::output::{self, GREEN, RED, YELLOW, paint};

#[derive(clap::Args)]
#[command(after_help = "Without --env, it covers every environment.\n\n\
    Examples:\n  gco addons outdated\n  gco addons outdated --env prod -o json")]
pub struct Args {
    /// Include the disabled charts
    #[arg(long)]
    all: bool,
    /// Read the versions from this repository or folder
    #[arg(long, env = "GCO_MIRROR", value_name = "URL", hide_env_values = true)]
    mirror: Option<String>,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Default, Serialize)]
struct Versions {
    /// What a run would install.
    current: Option<String>,
    /// The newest that the entry's range allows.
    wanted: Option<String>,
    /// The newest release, or if `current` is a prerelease, the newest of any kind.
    latest: Option<String>,
    outdated: bool,
}

#[derive(Serialize)]
struct Row<'a> {
    name: &'a str,
    environments: &'a [String],
    chart: &'a str,
    requested: Option<&'a str>,
    #[serde(flatten)]
    versions: Versions,
    error: Option<String>,
}

pub async fn run(args: Args, global: &Global) -> Result<ExitCode> {
    let (bundle, choice) = args.selection.choice()?;
    let mut requests = requests::of(&bundle, &bundle.catalog().in_each_environment(&choice))?;
    requests.retain(|request| request.entry.enabled || args.all);
    let (lock, fetcher) = (bundle.lock()?, files::fetcher(args.mirror.as_deref(), global)?);
    let found = stream::iter(&requests).map(|request| versions(request, lock.as_ref(), &fetcher));
    let found: Vec<_> = found.buffered(DOWNLOADS_AT_ONCE).collect().await;
    let mut rows = Vec::new();
    for (request, found) in requests.iter().zip(found) {
        rows.push(Row {
            name: &request.entry.name,
            environments: &request.environments,
            chart: &request.key.0,
            requested: request.source.version(),
            error: found.as_ref().err().map(output::describe),
            versions: found.unwrap_or_default(),
        });
    }
    output::emit(global.output, &rows, || match rows.is_empty() {
        true => "No remote chart is enabled.\n".to_owned(),
        false => {
            let cells = requests.iter().zip(&rows).map(|(request, row)| row.cells(request));
            output::table(&["NAME", "REQUESTED", "CURRENT", "IN RANGE", "LATEST"], cells)
        }
    })?;
    let failed =
        requests.iter().zip(&rows).filter_map(|(request, row)| Some((request.name(), row.error.as_ref()?)));
    failed.for_each(|(name, error)| output::error(&anyhow::anyhow!("{name}: {error}")));
    Ok(output::exit_code(rows.iter().all(|row| row.error.is_none())))
}

async fn versions(request: &Request, lock: Option<&Lock>, fetcher: &Fetcher) -> Result<Versions> {
    let (source, locked) = (&request.source, lock.and_then(|lock| request.locked_in(lock)));
    if lock.is_some() && locked.is_none() && request.entry.enabled {
        output::warn(format_args!("{}: the lock has no record of it; run `gco addons lock`", request.name()));
    }
    let locked = locked.map(|locked| locked.version.clone());
    if !source.has_versions() {
        return Ok(Versions { current: locked, ..Versions::default() });
    }
    let published = fetcher.versions(source).await?;
    let wanted = match (source.digest(), &locked) {
        (None, _) => source.select(&published)?,
        (Some(_), Some(version)) => version.clone(),
        // Only the chart itself says which version a digest is.
        (Some(_), None) => fetcher.pin(source).await?.version,
    };
    let wanted = Some(wanted);
    let current = locked.or(wanted.clone());
    let parsed = |text: &Option<String>| text.as_deref().and_then(|text| Version::parse(text).ok());
    let is_early = parsed(&current).is_some_and(|version| !version.prerelease.is_empty());
    let releases = Constraints::parse(if is_early { ">=0.0.0-0" } else { "*" })?;
    let latest =
        published.into_iter().rfind(|text| Version::parse(text).is_ok_and(|it| releases.matches(&it)));
    let outdated =
        parsed(&current).is_some_and(|current| parsed(&latest).max(parsed(&wanted)) > Some(current));
    Ok(Versions { current, wanted, latest, outdated })
}

impl Row<'_> {
    fn cells(&self, request: &Request) -> Vec<String> {
        let Versions { current, wanted, latest, outdated } = &self.versions;
        let shown = |version: &Option<String>, colour| match version.as_deref() {
            None => "-".to_owned(),
            Some(text) if version == current || !outdated => text.to_owned(),
            Some(text) => paint(colour, text),
        };
        let current = if self.error.is_some() { paint(RED, "failed") } else { shown(current, GREEN) };
        let requested = self.requested.unwrap_or("-").to_owned();
        vec![request.name(), requested, current, shown(wanted, GREEN), shown(latest, YELLOW)]
    }
}
