//! Reads a deployment's status rows, and tells those of the newest run from older ones.

use std::collections::BTreeMap;

use gco_aws::Aws;
use serde::{Deserialize, Serialize};

use super::{Deployment, Row};
use crate::cloud::{Parameters, Verdict, parameter, verdict};
use crate::state::RunId;
use crate::{Error, names, text};

/// The `_execution` parameter: the newest run, and its newest attempt.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunInfo {
    /// The EKS cluster.
    pub cluster_name: String,
    /// The stack's `DeploymentToken`.
    pub deployment_token: String,
    /// The execution of the newest attempt.
    pub execution_arn: String,
    /// The digest of the execution input that the stack started the run with.
    pub input_sha256: String,
    /// The cluster's region.
    pub region: String,
    /// Unix seconds.
    pub started_at: u64,
    /// The provider's convergence machine.
    pub state_machine_arn: String,
    /// The provider's teardown machine.
    pub teardown_state_machine_arn: String,
    /// Counts the Creates and Updates. Zero if GCO wrote the parameter.
    pub generation: u64,
    /// When the stack was created, in Unix milliseconds.
    pub epoch: u64,
}

impl RunInfo {
    pub(crate) fn id(&self) -> RunId {
        RunId { epoch: self.epoch, generation: self.generation }
    }

    pub(crate) async fn read(parameters: &Parameters) -> Result<Option<Self>, Error> {
        Ok(parameters.get(parameter::EXECUTION).await?.and_then(|value| serde_json::from_str(&value).ok()))
    }

    pub(crate) async fn write(&self, parameters: &Parameters) -> Result<(), Error> {
        let value = text::canonical_json(&serde_json::json!(self));
        parameters.put(parameter::EXECUTION, &text::without_double_braces(&value)).await
    }

    fn wrote(&self, row: &Row) -> bool {
        match row.run {
            Some(generation) => RunId { epoch: row.epoch.unwrap_or_default(), generation } >= self.id(),
            None => row.updated_at >= self.started_at || row.status == "unknown",
        }
    }
}

/// A deployment's status, sorted by name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    /// One for each step, and one each for kept data and an active teardown, if there are any.
    pub rows: Vec<Row>,
    /// `None` if no stack has started a run.
    pub run: Option<RunInfo>,
}

impl Report {
    /// A deployment with no rows is not healthy.
    pub fn is_healthy(&self) -> bool {
        !self.rows.is_empty() && self.rows.iter().all(Row::is_healthy)
    }

    /// Whether no step is pending or running.
    pub fn is_settled(&self) -> bool {
        self.rows.iter().all(Row::is_settled)
    }

    fn from_parameters(values: &BTreeMap<String, String>) -> Self {
        let run: Option<RunInfo> =
            values.get(parameter::EXECUTION).and_then(|json| serde_json::from_str(json).ok());
        let mut rows: BTreeMap<&str, Row> = values
            .iter()
            .filter(|(name, _)| !name.starts_with('_'))
            .map(|(name, value)| (name.as_str(), Row::decode(name, value)))
            .collect();
        if let Some(run) = &run {
            let pending =
                |name: &str, message: &str| Row::new(name, "pending", message).in_run(Some(run.id()));
            for row in rows.values_mut().filter(|row| !run.wrote(row)) {
                let message = format!("not yet reported by this run; an earlier run left it {}", row.status);
                *row = Row { is_chart: row.is_chart, ..pending(&row.name, &message) };
            }
            // GCO writes no generation, and has other steps, so expect these rows only of gco's own runs.
            for name in names::RUN_PHASES.into_iter().filter(|_| run.generation > 0) {
                rows.entry(name).or_insert_with(|| pending(name, ""));
            }
        }
        if let Some(value) = values.get(names::KEPT) {
            rows.insert(names::KEPT, Row::decode(names::KEPT, value));
        }
        if let Some(execution) = values.get(parameter::FENCE) {
            let message = format!("execution {execution}");
            rows.insert(parameter::FENCE, Row::new(parameter::FENCE, "teardown-active", &message));
        }
        Self { rows: rows.into_values().collect(), run }
    }

    /// The execution has ended, so a row that says `pending` or `running` will never be updated.
    fn mark_stale(&mut self) {
        for row in self.rows.iter_mut().filter(|row| !row.is_settled()) {
            row.message =
                format!("the run ended while this was {}; `gco addons install` runs it again", row.status);
            row.status = "stale".to_owned();
        }
    }
}

/// `None` if no stack has started a run.
pub async fn newest_run(aws: &Aws, deployment: &Deployment) -> Result<Option<RunInfo>, Error> {
    RunInfo::read(&Parameters::new(aws, deployment)).await
}

/// Reads a deployment's rows. A row of an earlier run reads `pending`, or `stale` once the run has ended.
pub async fn read(aws: &Aws, deployment: &Deployment) -> Result<Report, Error> {
    let parameters = Parameters::new(aws, deployment);
    let values = parameters.list().await?;
    let report = Report::from_parameters(&values);
    let Some(run) =
        report.run.as_ref().filter(|_| !report.is_settled() && !values.contains_key(parameter::FENCE))
    else {
        return Ok(report);
    };
    // A reader may lack the right to describe executions; the rows are then shown as they are.
    if matches!(verdict(aws, &run.execution_arn).await, Ok(Verdict::Running) | Err(_)) {
        return Ok(report);
    }
    // The run may have ended, or another begun, since the first look.
    let mut latest = Report::from_parameters(&parameters.list().await?);
    if latest.run == report.run {
        latest.mark_stale();
    }
    Ok(latest)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(values: &[(&str, &str)]) -> Report {
        Report::from_parameters(&values.iter().map(|&(name, value)| (name.into(), value.into())).collect())
    }

    fn status<'a>(report: &'a Report, name: &str) -> &'a str {
        &report.rows.iter().find(|row| row.name == name).unwrap().status
    }

    #[test]
    fn a_green_row_of_an_earlier_run_is_not_current() {
        let mut report = report(&[
            ("_execution", r#"{"generation":2,"epoch":5}"#),
            ("_input", "eJw="),
            ("old", r#"{"status":"installed","run":1,"epoch":5}"#),
            ("other-stack", r#"{"status":"installed","run":9,"epoch":4}"#),
            ("new", r#"{"status":"installed","run":2,"epoch":5}"#),
        ]);
        let statuses = ["old", "other-stack", "new", "helm-validation"].map(|name| status(&report, name));
        assert_eq!(statuses, ["pending", "pending", "installed", "pending"]);
        report.mark_stale();
        assert_eq!(status(&report, "old"), "stale");
        assert!(report.is_settled() && !report.is_healthy());
    }

    #[test]
    fn neither_a_fence_nor_an_empty_deployment_is_healthy() {
        let fenced = report(&[("_teardown", "helm-delete-1"), ("keda", r#"{"status":"installed"}"#)]);
        assert_eq!(status(&fenced, "_teardown"), "teardown-active");
        assert!(!fenced.is_healthy() && !report(&[]).is_healthy());
    }
}
