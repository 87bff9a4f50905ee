//! `gco helm lint`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use gco_chart::lint::{Finding, Severity};
use gco_chart::{File, RenderOptions};
use serde::Serialize;

use super::context::Context;
use super::template::capabilities;
use super::values::{self, ValueArgs};
use crate::output::{self, DIM, RED, YELLOW};

/// Stops at a link that leads back to a parent.
const MAX_SUBCHART_DEPTH: usize = 16;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  gco helm lint ./chart --strict -f production.yaml")]
pub struct Args {
    /// Chart folders or archives
    #[arg(default_value = ".")]
    charts: Vec<PathBuf>,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    /// Print only warnings and errors
    #[arg(long)]
    quiet: bool,
    /// Also lint each chart under charts/
    #[arg(long)]
    with_subcharts: bool,
    /// The Kubernetes version that templates see, and that deprecations are judged by
    #[arg(long, value_name = "VERSION")]
    kube_version: Option<String>,
    /// Do not check the values against values.schema.json
    #[arg(long)]
    skip_schema_validation: bool,
    #[command(flatten)]
    values: ValueArgs,
}

#[derive(Serialize)]
struct Report {
    chart: String,
    failed: bool,
    findings: Vec<Finding>,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let values = args.values.load()?;
    let options = RenderOptions {
        capabilities: capabilities(&args.kube_version)?,
        skip_schema_validation: args.skip_schema_validation,
        ..RenderOptions::new("test-release", context.offline_namespace())
    };
    let mut paths = args.charts.clone();
    if args.with_subcharts {
        args.charts.iter().for_each(|chart| add_subcharts(chart, 0, &mut paths));
    }
    let fatal = if args.strict { Severity::Warning } else { Severity::Error };
    let lint = |path: &PathBuf| {
        let mut findings = match read(path) {
            Ok(files) => gco_chart::lint::check(files, &values, &options),
            Err(error) => {
                vec![Finding {
                    severity: Severity::Error,
                    path: ".".into(),
                    message: output::describe(&error),
                }]
            }
        };
        findings.retain(|finding| !args.quiet || finding.severity > Severity::Info);
        let failed = findings.iter().any(|finding| finding.severity >= fatal);
        Report { chart: path.display().to_string(), failed, findings }
    };
    let reports: Vec<_> = paths.iter().map(lint).collect();

    let failed = reports.iter().filter(|report| report.failed).count();
    let summary = format!("{} chart(s) linted, {failed} chart(s) failed", reports.len());
    context.emit(&reports, || {
        let shown = reports.iter().filter(|report| !args.quiet || !report.findings.is_empty());
        let text: String = shown.map(show).collect();
        if failed > 0 || text.is_empty() { text } else { format!("{text}{summary}\n") }
    })?;
    ensure!(failed == 0, summary);
    Ok(())
}

fn read(path: &Path) -> Result<Vec<File>> {
    match path.is_dir() {
        true => Ok(gco_chart::folder_files(path)?),
        false => Ok(gco_chart::archive_files(&values::read(&path.to_string_lossy())?)?),
    }
}

fn add_subcharts(chart: &Path, depth: usize, paths: &mut Vec<PathBuf>) {
    let entries = fs::read_dir(chart.join("charts")).into_iter().flatten().flatten();
    let mut found: Vec<_> =
        entries.map(|entry| entry.path()).filter(|_| depth < MAX_SUBCHART_DEPTH).collect();
    found.sort();
    for path in found {
        if path.join("Chart.yaml").is_file() || path.extension().is_some_and(|extension| extension == "tgz") {
            paths.push(path.clone());
            add_subcharts(&path, depth + 1, paths);
        }
    }
}

fn show(report: &Report) -> String {
    let mut text = format!("==> Linting {}\n", report.chart);
    for Finding { severity, path, message } in &report.findings {
        let label = match severity {
            Severity::Info => output::paint(DIM, "[INFO]"),
            Severity::Warning => output::paint(YELLOW, "[WARNING]"),
            Severity::Error => output::paint(RED, "[ERROR]"),
        };
        text += &format!("{label} {path}: {message}\n");
    }
    text + "\n"
}
