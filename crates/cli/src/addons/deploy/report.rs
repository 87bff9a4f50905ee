//! How a deploy, a rollback or a destroy ended on each cluster.

use std::process::ExitCode;

use anyhow::Result;
use serde_json::{Value, json};

use super::say;
use super::site::Site;
use crate::addons::view::{Section, fleet, now, rows};
use crate::output::{self, DIM, Format, GREEN, RED, paint};
use crate::terminal::page_columns;

#[derive(Clone, Default, PartialEq)]
pub enum Outcome {
    /// A failure elsewhere, or the user, stopped the command before it got here.
    #[default]
    Skipped,
    Unchanged,
    Deployed,
    Destroyed,
    /// Before any run, with this cause.
    Failed(String),
    RunFailed(String),
}

impl Outcome {
    pub fn is_failure(&self) -> bool {
        self.cause().is_some()
    }

    fn cause(&self) -> Option<&str> {
        match self {
            Self::Failed(cause) | Self::RunFailed(cause) => Some(cause),
            _ => None,
        }
    }

    fn word(&self) -> &'static str {
        match self {
            Self::Skipped => "skipped",
            Self::Unchanged => "unchanged",
            Self::Deployed => "deployed",
            Self::Destroyed => "destroyed",
            Self::Failed(_) | Self::RunFailed(_) => "failed",
        }
    }

    fn has_run(&self) -> bool {
        matches!(self, Self::Unchanged | Self::Deployed | Self::RunFailed(_))
    }
}

/// Prints the result and the failures. Success means that every cluster is as it was asked to be.
pub async fn finish(results: &[(&Site, &Outcome)], format: Format) -> Result<ExitCode> {
    let targets: Vec<_> = results.iter().map(|(site, _)| site.target.clone()).collect();
    let sections = crate::addons::status::read(&targets).await;
    let records: Value =
        results.iter().zip(&sections).map(|(&(site, outcome), it)| record(site, outcome, it)).collect();
    let columns = Some(page_columns());
    output::emit(format, &records, || match results {
        [(_, Outcome::Deployed | Outcome::RunFailed(_))] => {
            format!(
                "\n{}",
                rows::sections(&sections, columns, |report| rows::table(&report.rows, columns, now()))
            )
        }
        [(site, Outcome::Unchanged)] => {
            say::paragraph(&format!("{}: no changes", site.target.title())) + "\n"
        }
        [(site, Outcome::Destroyed)] => say::paragraph(&format!("{}: destroyed", site.target.title())) + "\n",
        [_] => String::new(),
        _ => {
            let words = results.iter().map(|(_, outcome)| match outcome {
                Outcome::Skipped => paint(DIM, outcome.word()),
                _ => paint(if outcome.is_failure() { RED } else { GREEN }, outcome.word()),
            });
            format!("\n{}", fleet::grid(&sections, "RESULT", words))
        }
    })?;
    for ((site, outcome), section) in results.iter().zip(&sections) {
        let Some(cause) = outcome.cause() else { continue };
        say::error(&if results.len() > 1 { format!("{}: {cause}", site.label()) } else { cause.to_owned() });
        if outcome.has_run() {
            let options = site.target.options();
            output::note(say::paragraph(&format!("To see its log: gco addons logs{options}")));
            if section.run().is_some_and(|run| run.generation > 1) {
                output::note(say::paragraph(&format!("To go back: gco addons rollback{options}")));
            }
        }
    }
    Ok(output::exit_code(
        results.iter().all(|(_, outcome)| !outcome.is_failure() && **outcome != Outcome::Skipped),
    ))
}

fn record(site: &Site, outcome: &Outcome, section: &Section) -> Value {
    let run = section.run().filter(|_| outcome.has_run());
    json!({
        "environment": site.environment,
        "wave": site.wave(),
        "account": site.account,
        "region": site.target.deployment.region,
        "cluster": site.cluster,
        "project": site.target.deployment.project,
        "provider_stack": site.provider.name,
        "addons_stack": site.addons.name,
        "outcome": outcome.word(),
        "message": outcome.cause(),
        "run": run.map(|run| run.generation),
        "execution_arn": run.map(|run| &run.execution_arn),
    })
}
