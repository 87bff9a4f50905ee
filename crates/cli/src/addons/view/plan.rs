//! A whole plan, as text and for programs.

use gco_converge::plan::Explained;
use gco_k8s::{Action, Change};
use serde_json::{Value, json};

use super::diff;
use crate::output::{BOLD, DIM, RED, paint};
use crate::terminal::wrap;

pub const ESTIMATE: &str = "This identity may not write, so objects were compared without a server-side dry run. \
    Defaults, admission and invalid or immutable fields are not accounted for.";

pub struct Plan {
    pub title: String,
    pub steps: Vec<Explained>,
    /// Some object was compared without a dry run.
    pub is_estimate: bool,
}

/// How many objects would be created, changed, deleted and kept.
pub fn counts<'a>(changes: impl IntoIterator<Item = &'a Change>) -> [usize; 4] {
    let mut counts = [0; 4];
    for change in changes {
        counts[match change.action {
            Action::Created => 0,
            Action::Deleted => 2,
            Action::Kept => 3,
            _ => 1,
        }] += 1;
    }
    counts
}

pub fn destroys(change: &Change) -> bool {
    matches!(change.action, Action::Deleted | Action::Recreated)
}

/// Why a step could not be planned, or why its first refused object would be.
pub fn error_of(Explained { plan, .. }: &Explained) -> Option<&String> {
    plan.error.as_ref().or(plan.changes.iter().find_map(|change| change.refusal.as_ref()))
}

impl Plan {
    pub fn has_changes(&self) -> bool {
        self.steps.iter().any(|step| step.plan.note.is_some() || !step.plan.changes.is_empty())
    }

    pub fn has_errors(&self) -> bool {
        self.first_error().is_some()
    }

    pub fn first_error(&self) -> Option<String> {
        self.steps.iter().find_map(|step| Some(format!("{}: {}", step.plan.step, error_of(step)?)))
    }

    pub fn summary(&self) -> String {
        let [create, change, delete, keep] = counts(self.steps.iter().flat_map(|step| &step.plan.changes));
        let kept = if keep > 0 { format!(", {keep} to keep") } else { String::new() };
        let tally = format!("{create} to create, {change} to change, {delete} to delete{kept}");
        match (self.has_changes(), self.has_errors()) {
            (false, false) => "no changes".to_owned(),
            (_, false) => tally,
            (_, true) => format!("{tally}, with errors"),
        }
    }

    pub fn json(&self) -> Value {
        let change = |Change { object, action, fields, drift, refusal }: &Change| {
            let object = json!({"apiVersion": object.api_version, "kind": object.kind, "namespace": object.namespace, "name": object.name});
            json!({"object": object, "action": action, "fields": fields, "drift": drift, "refusal": refusal})
        };
        let step = |Explained { plan, remarks, .. }: &Explained| {
            let changes: Value = plan.changes.iter().map(change).collect();
            json!({"name": plan.step, "changes": changes, "note": plan.note, "error": plan.error, "remarks": remarks})
        };
        let steps: Value = self.steps.iter().map(step).collect();
        json!({"changed": self.has_changes(), "dry_run": !self.is_estimate, "steps": steps})
    }

    pub fn text(&self, full: bool, columns: Option<usize>) -> String {
        let body: String = self.steps.iter().map(|step| describe(step, full, columns)).collect();
        let summary = format!("{}: {}", self.title, self.summary());
        format!("{body}{}\n", paint(BOLD, wrap(&summary, "", columns).join("\n")))
    }
}

fn describe(Explained { plan, remarks, .. }: &Explained, full: bool, columns: Option<usize>) -> String {
    let line = |style, text: &String| paint(style, wrap(text, "  ", columns).join("\n")) + "\n";
    let mut body: String = plan.error.iter().map(|error| line(RED, error)).collect();
    body.extend(plan.note.iter().map(|note| line(DIM, note)));
    body.extend(plan.changes.iter().map(|change| diff::change(change, full, columns)));
    body.extend(remarks.iter().map(|remark| line(DIM, remark)));
    if body.is_empty() { body } else { format!("{}\n{body}\n", paint(BOLD, &plan.step)) }
}
