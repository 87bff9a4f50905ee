//! One step's status, and its form in SSM.

use gco_resume::clock::{self, unix_seconds};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::state::{RunId, Step, StepState};
use crate::{names, text};

const MESSAGE_CHARS: usize = 1024;
/// SSM's limit for a standard parameter.
const VALUE_BYTES: usize = 4096;
/// Holds the row's own status, where `status` holds GCO's word for it.
const OUTCOME: &str = "outcome";

/// One step's status.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Row {
    /// The entry's or step's name, which is also the last part of the parameter's.
    #[serde(skip)]
    pub name: String,
    /// `pending`, `running`, `failed`, `blocked`, or a word for success such as `installed`.
    pub status: String,
    /// What it did, what it waits for, or why it failed.
    pub message: String,
    /// Unix seconds, as are the other times.
    pub updated_at: u64,
    /// The generation of the run that wrote it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<u64>,
    /// When the stack that ran it was created, in Unix milliseconds. It orders runs before `run` does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub epoch: Option<u64>,
    /// The chart version that was installed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The release's Helm revision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<u64>,
    /// `None` for a step that has not started, or never will.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<f64>,
    /// `None` until a step that started has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<f64>,
    /// The step whose end let this one start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waited_for: Option<String>,
    /// Whether the step installs or removes a release.
    #[serde(skip)]
    pub is_chart: bool,
}

impl Row {
    pub(crate) fn new(name: &str, status: &str, message: &str) -> Self {
        Self {
            name: name.to_owned(),
            status: status.to_owned(),
            message: message.to_owned(),
            updated_at: clock::now_millis() / 1000,
            ..Self::default()
        }
    }

    pub(crate) fn in_run(self, run: Option<RunId>) -> Self {
        Self { run: run.map(|run| run.generation), epoch: run.map(|run| run.epoch), ..self }
    }

    pub(crate) fn of(step: &Step, run: Option<RunId>) -> Self {
        let success = step.success.clone().unwrap_or_default();
        let status = match step.state {
            StepState::Waiting => "pending",
            StepState::Running => "running",
            StepState::Done => &success.status,
            StepState::Failed => "failed",
            StepState::Blocked => "blocked",
        };
        let row = Self::new(&step.name, status, &step.message).in_run(run);
        Self {
            version: success.version,
            revision: success.revision,
            started_at: step.started_at.map(unix_seconds::of),
            finished_at: step.started_at.and(step.finished_at).map(unix_seconds::of),
            waited_for: step.waited_for.clone(),
            is_chart: step.is_chart(),
            ..row
        }
    }

    /// Whether the step ended and succeeded.
    pub fn is_healthy(&self) -> bool {
        matches!(
            self.status.as_str(),
            "installed"
                | "uninstalled"
                | "absent"
                | "applied"
                | "validated"
                | "deleted"
                | "quiesced"
                | "kept"
        )
    }

    /// Whether the step has ended, in any way.
    pub fn is_settled(&self) -> bool {
        !matches!(self.status.as_str(), "pending" | "running")
    }

    /// Whether a good run leaves this row, and GCO's `addons status` would take its word for a failure.
    fn is_success_unknown_to_gco(&self) -> bool {
        self.is_healthy() && (self.name == names::KEPT || names::PRUNES.contains(&self.name.as_str()))
    }

    /// The parameter's value. SSM refuses `{{ }}` and more than 4 KB, and template errors bring both.
    pub(crate) fn encode(&self) -> String {
        let name_key = if self.is_chart || self.name == names::HELM_VALIDATION { "chart" } else { "phase" };
        let mut chars = MESSAGE_CHARS;
        loop {
            let mut fields =
                serde_json::json!(Self { message: text::shorten(&self.message, chars), ..self.clone() });
            fields[name_key] = Value::from(self.name.as_str());
            if self.is_success_unknown_to_gco() {
                (fields["status"], fields[OUTCOME]) = ("applied".into(), self.status.as_str().into());
            }
            let value = text::without_double_braces(&fields.to_string());
            if value.len() <= VALUE_BYTES || chars == 0 {
                return value;
            }
            chars /= 2;
        }
    }

    pub(crate) fn decode(name: &str, value: &str) -> Self {
        let fields = serde_json::from_str::<Value>(value).ok().filter(Value::is_object).unwrap_or_default();
        match Self::deserialize(&fields) {
            Ok(row) if !row.status.is_empty() => {
                let is_chart = fields.get("chart").is_some() && name != names::HELM_VALIDATION;
                let status = fields[OUTCOME].as_str().map_or_else(|| row.status.clone(), str::to_owned);
                Self { name: name.to_owned(), status, is_chart, ..row }
            }
            _ => Self { updated_at: 0, ..Self::new(name, "unknown", &text::shorten(value, MESSAGE_CHARS)) },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_template_error_fits_a_parameter_and_reads_back() {
        let message = format!("at <{{{{ .Values.x }}}}>: {}", "{{{\u{1}}}}".repeat(900));
        let value = Row::new("web", "failed", &message).encode();
        assert!(value.len() <= VALUE_BYTES && !value.contains("{{") && !value.contains("}}"), "{value}");
        assert!(Row::decode("web", &value).message.starts_with("at <{{ .Values.x }}>"));
    }

    #[test]
    fn a_runs_own_words_for_success_are_stored_beside_gcos_and_read_back() {
        for (name, status, stored) in [
            (names::PRUNE_MANIFESTS, "deleted", "applied"),
            (names::UNDO_POST_HELM, "deleted", "applied"),
            (names::KEPT, "kept", "applied"),
            (names::PRUNE_MANIFESTS, "failed", "failed"),
            (names::GATEWAY_TEARDOWN, "deleted", "deleted"),
        ] {
            let value = Row::new(name, status, "").encode();
            assert_eq!(serde_json::from_str::<Value>(&value).unwrap()["status"], stored);
            assert_eq!(Row::decode(name, &value).status, status);
        }
        assert_eq!(Row::decode(names::KEPT, r#"{"status":"kept"}"#).status, "kept");
    }

    #[test]
    fn a_row_without_a_run_still_reads() {
        let row =
            Row::decode("keda", r#"{"chart":"keda","status":"installed","message":"ok","updated_at":7}"#);
        assert!(row.is_healthy() && row.is_chart && row.run.is_none());
        assert_eq!(Row::decode("junk", "[1]").status, "unknown");
    }
}
