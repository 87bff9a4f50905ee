//! `gco addons check`: everything that can be found wrong without a cluster.

mod explain;
mod report;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, ensure};
use futures::{StreamExt, stream};
use gco_catalog::{Entry, Environment, Manifests, Variables};
use gco_chart::{Capabilities, Chart};
use gco_converge::{Desired, Input};
use gco_k8s::Object;
use gco_release::{Definitions, ReleaseSpec};
use serde_json::json;

use self::report::{Checked, Outcome, show};
use super::dependencies::{self, Offline};
use super::files::{self, Files, Labels};
use super::local::chosen_aws;
use crate::output::{self, BOLD, DIM, RED, paint};
use crate::terminal::{self, wrap};
use crate::{Global, runtime};

pub const DOWNLOADS_AT_ONCE: usize = 6;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
    gco addons check --catalog charts.yaml\n  \
    gco addons check --offline --replace CLUSTER_NAME=dev\n  \
    gco addons check --enabled-charts keda --show\n  \
    gco addons check --all-envs\n  \
    gco addons check --env prod --explain web")]
pub struct Args {
    /// Render the disabled charts too
    #[arg(long)]
    all: bool,
    /// Check each of the catalog's environments
    #[arg(long, alias = "all-environments", conflicts_with_all = ["env", "show", "explain", "cluster"])]
    all_envs: bool,
    /// Print this chart's values, each with the layer that set it, instead of the summary
    #[arg(long, value_name = "CHART", conflicts_with_all = ["show", "selector"])]
    explain: Option<String>,
    /// Download nothing: render only the local charts
    #[arg(long)]
    offline: bool,
    /// Print every object as YAML, Secrets included, instead of the summary
    #[arg(long)]
    show: bool,
    /// The Kubernetes version that charts see
    #[arg(long, value_name = "VERSION")]
    kube_version: Option<String>,
    /// A JSON or YAML map, as Variables is. A null marks one that only the stack knows: it keeps its default, or
    /// else gets a stand-in
    #[arg(long, value_name = "FILE")]
    variables: Option<PathBuf>,
    #[command(flatten)]
    labels: Labels,
    #[command(flatten)]
    files: Files,
}

impl Args {
    fn desired(&self, environment: Option<&str>, global: &Global) -> Result<Desired> {
        let mut input = Input::default();
        if let Some(path) = &self.variables {
            input.variable_flags = Variables::parse(&path.display().to_string(), &files::read(path)?)?;
            input.stand_ins = true;
        }
        self.files.desired_with(input, environment, global)
    }
}

/// A chart and its pinned CRDs.
type Fetched = (Arc<Chart>, Vec<Object>);

pub fn run(args: Args, global: &Global) -> Result<ExitCode> {
    if args.all_envs {
        return all_environments(&args, global);
    }
    let desired = args.desired(args.files.environment(), global)?;
    if let Some(chart) = &args.explain {
        return explain::print(&desired, chart, global.output);
    }
    let checked = check(desired, &args, global)?;
    if args.show {
        let nothing = Manifests::default();
        show(if args.labels.are_given() { &nothing } else { checked.desired.manifests() }, checked.charts())?;
    } else {
        output::emit(global.output, &checked.record(), || checked.summary())?;
    }
    checked.failures().for_each(|failure| output::error(&failure));
    Ok(output::exit_code(checked.failures().next().is_none()))
}

fn all_environments(args: &Args, global: &Global) -> Result<ExitCode> {
    let environments = args.files.environments()?;
    ensure!(!environments.is_empty(), "the catalog has no `environments`; leave out --all-envs");
    let (mut records, mut summaries, mut failures) = (Vec::new(), Vec::new(), Vec::new());
    for Environment { name, cluster, .. } in &environments {
        let is_base =
            cluster.is_none() && environments.iter().any(|other| other.extends.as_ref() == Some(name));
        let desired = args.desired(Some(name), global);
        let (mut record, summary) = match desired.and_then(|desired| check(desired, args, global)) {
            Ok(checked) => {
                failures
                    .extend(checked.failures().map(|failure| failure.context(format!("environment {name}"))));
                (checked.record(), checked.summary())
            }
            // A base may leave variables to those that extend it. They are checked with all of its layers.
            Err(error) if is_base => {
                let message = format!("incomplete by itself: {}", output::describe(&error));
                let text = paint(DIM, wrap(&message, "", terminal::columns()).join("\n")) + "\n";
                (json!({"valid": true, "message": message}), text)
            }
            Err(error) => {
                let record = json!({"valid": false, "message": output::describe(&error)});
                failures.push(error.context(format!("environment {name}")));
                (record, paint(RED, "failed") + "\n")
            }
        };
        record["name"] = name.as_str().into();
        records.push(record);
        summaries.push(format!("{}\n{summary}", paint(BOLD, format!("environment {name}"))));
    }
    let data = json!({"valid": failures.is_empty(), "environments": records});
    output::emit(global.output, &data, || summaries.join("\n"))?;
    failures.iter().for_each(output::error);
    Ok(output::exit_code(failures.is_empty()))
}

fn check(desired: Desired, args: &Args, global: &Global) -> Result<Checked> {
    desired.warnings().iter().for_each(output::warn);
    desired.lacking().iter().for_each(output::warn);
    let only = args.labels.chosen(&desired)?;
    let outcomes = runtime::block_on(render_all(&desired, &only, args, global))?;
    Ok(Checked { desired, outcomes })
}

async fn render_all(
    desired: &Desired,
    only: &[String],
    args: &Args,
    global: &Global,
) -> Result<Vec<Outcome>> {
    let fetcher = desired.fetcher(chosen_aws(global).await?)?;
    let capabilities =
        args.kube_version.as_deref().map_or(Ok(Capabilities::default()), Capabilities::for_kube_version)?;
    let mut defined = Definitions::default();
    for manifest in &desired.manifests().base.objects {
        defined.learn(&Object::new(manifest.object.clone()).ok());
    }
    let fetch = async |entry: &Entry| {
        if !only.is_empty() && !only.contains(&entry.name) {
            return Err(Outcome::Skipped("not selected"));
        }
        if !entry.enabled && !args.all {
            return Err(Outcome::Skipped("disabled"));
        }
        if args.offline && entry.local_path().is_none() {
            return Err(Outcome::Skipped("not downloaded"));
        }
        let failed = |error: gco_converge::Error| Outcome::Failed(error.to_string());
        let pinned = if args.offline {
            Vec::new()
        } else {
            desired.pinned_objects(entry, &fetcher).await.map_err(failed)?
        };
        let Some(path) = entry.local_path() else {
            return Ok((desired.chart(entry, &fetcher).await.map_err(failed)?, pinned));
        };
        match dependencies::chart(desired.bundle(), path, (!args.offline).then_some(&fetcher)).await {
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
        let objects = render(desired, entry, chart, (&capabilities, &defined))
            .map_err(|error| Outcome::Failed(format!("{error:#}")))?;
        defined.learn(&objects);
        Ok(Outcome::Rendered { version, objects })
    };
    Ok(entries.iter().zip(fetched).map(outcome).map(|result| result.unwrap_or_else(|left| left)).collect())
}

fn render(
    desired: &Desired,
    entry: &Entry,
    chart: Arc<Chart>,
    (capabilities, defined): (&Capabilities, &Definitions),
) -> Result<Vec<Object>> {
    let spec = ReleaseSpec {
        assumed: defined.clone(),
        ..gco_converge::release_spec(entry, chart, desired.values(entry)?)
    };
    let rendered = gco_release::render_offline(&spec, capabilities.clone(), false)?;
    for warning in &rendered.warnings {
        output::warn(format_args!("{}: {warning}", entry.name));
    }
    Ok(gco_release::rendered_objects(&rendered)?)
}
