//! CloudWatch metrics in the embedded format: a log line each, so they need no call and no permission.

use std::io::Write;

use gco_resume::clock;
use serde_json::{Value, json};

use super::optional_setting;
use crate::status::Row;

pub(crate) fn run_ended(project: &str, succeeded: bool) {
    let (good, bad) = (u8::from(succeeded), u8::from(!succeeded));
    emit(project, None, &[("RunsSucceeded", "Count", good.into()), ("RunsFailed", "Count", bad.into())]);
}

pub(crate) fn step_ended(project: &str, row: &Row) {
    if let (Some(start), Some(end)) = (row.started_at, row.finished_at) {
        let failed = u8::from(!row.is_healthy());
        emit(
            project,
            Some(&row.name),
            &[("StepDuration", "Seconds", end - start), ("StepsFailed", "Count", failed.into())],
        );
    }
}

fn emit(project: &str, step: Option<&str>, metrics: &[(&str, &str, f64)]) {
    let Some(function) = optional_setting("AWS_LAMBDA_FUNCTION_NAME") else { return };
    // The step is a searchable field and not a dimension, since CloudWatch bills for each distinct metric.
    let definitions: Vec<Value> =
        metrics.iter().map(|(name, unit, _)| json!({"Name": name, "Unit": unit})).collect();
    let directive =
        json!({"Namespace": "gco", "Dimensions": [["Function"], ["Project"]], "Metrics": definitions});
    let mut line = json!({
        "_aws": {"Timestamp": clock::now_millis(), "CloudWatchMetrics": [directive]},
        "Function": function,
        "Project": project,
        "Step": step,
    });
    for (name, _, value) in metrics {
        line[name] = json!(value);
    }
    // A lost metric must not fail a step.
    let _ = writeln!(std::io::stdout(), "{line}");
}
