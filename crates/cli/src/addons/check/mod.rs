//! `gco addons check`: everything that can be found wrong without a cluster.

pub mod apis;
mod explain;
mod report;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use gco_catalog::{Environment, Manifests, Variables};
use gco_converge::{Desired, Input};
use serde_json::json;

use self::report::{Checked, show};
use super::files::{self, Files, Labels};
use super::render;
use crate::output::{self, BOLD, DIM, RED, paint};
use crate::terminal::{self, wrap};
use crate::{Global, runtime};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
    gco addons check --catalog charts.yaml\n  \
    gco addons check --offline --replace CLUSTER_NAME=dev\n  \
    gco addons check --enabled-charts keda --show\n  \
    gco addons check --all-envs\n  \
    gco addons check --kube-version 1.35\n  \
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
    /// The Kubernetes version that charts see. An API that it lacks is an error, and a deprecated one a warning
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
    for Environment { name, .. } in &environments {
        let desired = args.desired(Some(name), global);
        let (mut record, summary) = match desired.and_then(|desired| check(desired, args, global)) {
            Ok(checked) => {
                failures
                    .extend(checked.failures().map(|failure| failure.context(format!("environment {name}"))));
                (checked.record(), checked.summary())
            }
            // A base may leave variables to those that extend it. They are checked with all of its layers.
            Err(error) if files::is_base(name, &environments) => {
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
    let (capabilities, version) =
        args.kube_version.as_deref().map(apis::target).transpose()?.unwrap_or_default();
    let options =
        render::Options { only, disabled: args.all, offline: args.offline, capabilities, upgrade: false };
    let outcomes = runtime::block_on(render::all(&desired, &options, global))?;
    let findings_of = |outcome| version.map(|version| apis::of_entry(outcome, version)).unwrap_or_default();
    let findings = outcomes.iter().map(findings_of).collect();
    let files =
        version.filter(|_| !args.labels.are_given()).map(|it| apis::of_manifests(desired.manifests(), it));
    let checked = Checked { desired, outcomes, findings, files: files.unwrap_or_default() };
    checked.api_messages(false).for_each(output::warn);
    Ok(checked)
}
