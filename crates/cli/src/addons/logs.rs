//! `gco addons logs`: what the functions logged during one run.

use std::process::ExitCode;

use anyhow::{Context, Result};
use gco_aws::During;
use gco_converge::history;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::fleet::Clusters;
use super::history::Number;
use super::target::Project;
use super::view::without_status;
use crate::Global;
use crate::output::{self, DIM, RED, YELLOW, paint};
use crate::terminal::{page_columns, wrap};

/// The orchestrator logs a little before it records the start.
const LEAD_SECONDS: u64 = 120;
const TIME_COLUMNS: usize = "00:00:00 ".len();

#[derive(clap::Args)]
#[command(
    after_help = "Times are UTC.\n\nExamples:\n  gco addons logs\n  gco addons logs 7 --step keda --env prod"
)]
pub struct Args {
    /// A run of `gco addons history` [default: the newest]
    run: Option<Number>,
    /// Only the lines about this chart or step
    #[arg(long, value_name = "NAME")]
    step: Option<String>,
    #[command(flatten)]
    project: Project,
    #[command(flatten)]
    clusters: Clusters,
}

#[derive(Serialize, Deserialize)]
struct Line {
    timestamp: jiff::Timestamp,
    level: String,
    #[serde(default)]
    message: String,
    step: Option<String>,
    #[serde(skip_serializing)]
    span: Value,
    #[serde(flatten)]
    fields: Map<String, Value>,
}

pub async fn run(args: Args, global: &Global) -> Result<ExitCode> {
    let target = args.clusters.target(&args.project, global).await?;
    let runs = history::list(&target.aws, &target.deployment).await?;
    let run = match args.run {
        Some(number) => number.among(&runs)?,
        None => runs
            .first()
            .context("no run is on record yet; the history begins with the stack's next update")?,
    };
    let tag = run.log_tag(&target.deployment);
    let call = aws_sdk_cloudwatchlogs::Client::new(target.aws.config()).filter_log_events();
    let call = call.set_log_group_name(run.log_group.clone()).filter_pattern(format!("\"{tag}\""));
    let call = call.start_time(run.started_at.saturating_sub(LEAD_SECONDS) as i64 * 1000);
    let pages = Box::pin(call.into_paginator().send().try_collect()).await.during("logs:FilterLogEvents")?;
    let events = pages.into_iter().flat_map(|page| page.events.unwrap_or_default());
    let mut lines: Vec<Line> =
        events.filter_map(|event| serde_json::from_str(&event.message?).ok()).collect();
    lines.retain(|line| line.span["run"] == *tag && (args.step.is_none() || line.step == args.step));
    lines.sort_by_key(|line| line.timestamp);
    if lines.is_empty() {
        output::warn(format_args!(
            "run {} has no such lines; they take some seconds to arrive,\nand expire after the provider's LogRetentionDays",
            run.run
        ));
    }
    output::emit(global.output, &lines, || lines.iter().map(|line| line.text(page_columns())).collect())?;
    Ok(ExitCode::SUCCESS)
}

impl Line {
    fn text(&self, columns: usize) -> String {
        let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let text = match (&self.step, self.fields.get("status"), self.fields.get("detail")) {
            (Some(step), Some(status), Some(detail)) => {
                let status = plain(status);
                format!("{step}: {status} {}", without_status(&status, &plain(detail)))
            }
            (step, ..) => {
                let mut text =
                    step.as_ref().map(|step| format!("{step}: ")).unwrap_or_default() + &self.message;
                let fields = self
                    .fields
                    .iter()
                    .filter(|(key, _)| !matches!(key.as_str(), "target" | "project" | "execution"));
                text.extend(fields.map(|(key, value)| format!(" {key}={}", plain(value))));
                text
            }
        };
        let text = wrap(text.trim_end(), &" ".repeat(TIME_COLUMNS), Some(columns)).join("\n");
        let text = match self.level.as_str() {
            "ERROR" => paint(RED, text.trim_start()),
            "WARN" => paint(YELLOW, text.trim_start()),
            _ => text.trim_start().to_owned(),
        };
        format!("{} {text}\n", paint(DIM, self.timestamp.strftime("%H:%M:%S")))
    }
}
