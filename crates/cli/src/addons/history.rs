//! `gco addons history`: a stack's runs.

use std::num::ParseIntError;
use std::process::ExitCode;
use std::str::FromStr;

use anyhow::{Context, Result};
use gco_converge::history::{self, Outcome, Run};
use serde_json::{Value, json};

use super::fleet::Clusters;
use super::target::Project;
use crate::Global;
use crate::output::{self, CYAN, DIM, GREEN, RED, YELLOW, paint};
use crate::terminal::{cut, page_columns, wrap};

const DIGEST_CHARS: usize = 8;
/// What the columns besides BY take.
const OTHER_COLUMNS: usize = 56;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  gco addons history\n  gco addons history --env prod -o json")]
pub struct Args {
    #[command(flatten)]
    project: Project,
    #[command(flatten)]
    clusters: Clusters,
}

/// A run's number, as the user gives it.
#[derive(Clone, Copy)]
pub struct Number(u64);

impl FromStr for Number {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.trim_start_matches('#').parse().map(Self)
    }
}

impl Number {
    pub fn among(self, runs: &[Run]) -> Result<&Run> {
        let found = runs.iter().find(|run| run.run == self.0);
        found.with_context(|| {
            format!("there is no run {}, or it has expired; see `gco addons history`", self.0)
        })
    }
}

pub async fn run(args: Args, global: &Global) -> Result<ExitCode> {
    let target = args.clusters.target(&args.project, global).await?;
    let runs = history::list(&target.aws, &target.deployment).await?;
    output::emit(global.output, &runs.iter().map(record).collect::<Value>(), || match runs.is_empty() {
        true => format!("{} has no history yet.\nIt begins with the stack's next update.\n", target.title()),
        false => table(&runs, page_columns()),
    })?;
    Ok(ExitCode::SUCCESS)
}

pub fn started(run: &Run) -> String {
    let time = jiff::Timestamp::from_second(run.started_at as i64).unwrap_or_default();
    time.strftime("%Y-%m-%d %H:%M").to_string()
}

fn digest(address: &str) -> &str {
    address.rsplit('/').next().unwrap_or_default().trim_end_matches(".json")
}

fn record(run: &Run) -> Value {
    let changes: Value = run.changes.iter().map(|it| json!({"step": it.step, "change": it.change})).collect();
    json!({
        "run": run.run,
        "outcome": run.outcome,
        "started_at": run.started_at,
        "finished_at": run.finished_at,
        "by": run.origin.by,
        "commit": run.origin.commit,
        "rollback_to": run.origin.rollback_to,
        "stack_rollback": run.undoing,
        "environment": run.environment,
        "input": digest(&run.input),
        "bundle": run.bundle,
        "execution_arn": run.execution_arn,
        "changes": changes,
        "failed_steps": run.failed_steps,
    })
}

/// A line for each run, with what it did below.
fn table(runs: &[Run], columns: usize) -> String {
    let short = |text: &str| text.chars().take(DIGEST_CHARS).collect();
    let cells = |run: &Run| {
        let style = match run.outcome {
            Outcome::Succeeded => GREEN,
            Outcome::Running => CYAN,
            Outcome::Failed => RED,
            _ => YELLOW,
        };
        // A user's name, or that of a role's session.
        let by = run.origin.by.as_deref().and_then(|arn| arn.rsplit(['/', ':']).next()).unwrap_or("-");
        vec![
            run.run.to_string(),
            started(run),
            paint(style, run.outcome.as_str()),
            cut(by, columns.saturating_sub(OTHER_COLUMNS).max(DIGEST_CHARS)),
            short(run.origin.commit.as_deref().unwrap_or("-")),
            short(digest(&run.input)),
        ]
    };
    let grid =
        output::table(&["RUN", "STARTED (UTC)", "OUTCOME", "BY", "COMMIT", "INPUT"], runs.iter().map(cells));
    let mut lines = grid.lines();
    let mut text = lines.next().unwrap_or_default().to_owned() + "\n";
    for (line, run) in lines.zip(runs) {
        let cause = run.origin.rollback_to.map(|to| format!("rollback to run {to}"));
        let cause = cause.or(run.undoing.then(|| "CloudFormation's rollback of a failed update".to_owned()));
        let changes = run.changes.iter().map(|it| (DIM, format!("{}: {}", it.step, it.change)));
        let failed =
            (!run.failed_steps.is_empty()).then(|| (RED, format!("failed: {}", run.failed_steps.join(", "))));
        text += &format!("{line}\n");
        for (style, detail) in cause.map(|cause| (YELLOW, cause)).into_iter().chain(changes).chain(failed) {
            text += &(paint(style, wrap(&detail, "     ", Some(columns)).join("\n")) + "\n");
        }
    }
    text
}
