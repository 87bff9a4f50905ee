//! The journal: the progress of an unfinished operation, in an annotation on the release's newest record.
//!
//! - A new revision's record is created with its journal, before any of its hooks or objects is written.
//! - Only a call with the same [`Goal`] continues a journal.
//! - The stored stage may lag behind the work, so every stage is safe to repeat. Hooks are not, so each is stored as
//!   starting before it is created.
//! - A timeout counts from [`Journal::since`], across calls.
//! - The write that ends an operation removes the journal, unless a failed atomic revision has yet to be undone.
//! - Helm drops annotations whenever it rewrites a record. A record with no journal, or with one in another format, is
//!   treated as Helm's.

use std::collections::BTreeMap;
use std::time::SystemTime;

use gco_resume::clock;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Action;
use crate::record::{BEFORE_CREATION, LastRun, Record};

const FORMAT: u32 = 1;
const MAX_WARNINGS: usize = 30;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Journal {
    pub format: u32,
    pub goal: Goal,
    pub stage: Stage,
    /// When the present hook or wait began.
    #[serde(with = "clock::rfc3339")]
    pub since: SystemTime,
    /// Whether a wait has begun since then. If not, the next call restarts the clock, so that time with no worker does
    /// not count against the timeout.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub waiting: bool,
    /// Keyed by `event/hook/object`, the last two being positions in the record and in the hook.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub hooks: BTreeMap<String, HookRun>,
    /// The inputs digest of the failed atomic revision that this operation undoes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undoes: Option<String>,
    /// Kept for the call that finishes the operation, which returns them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// The objects that an uninstall spared.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kept: Vec<String>,
    /// No revision had succeeded when an uninstall began. The status `uninstalling` no longer shows that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub never_deployed: bool,
    /// Server-side apply refused an object as the chart has it, so Helm 4 could not apply this revision that way.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub client_side: bool,
}

/// What the operation is for. Only a call with the same goal continues it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Goal {
    /// Roll out the chart and values that the record's inputs digest stands for.
    Deploy {
        origin: Origin,
    },
    Rollback {
        requested: Option<u32>,
    },
    Uninstall,
    /// Repair and wait for a deployed revision that needs no successor. `seen` is when a call last did so.
    Await {
        repaired: bool,
        #[serde(with = "clock::rfc3339")]
        seen: SystemTime,
    },
    /// Run the test hooks at these positions in the record.
    Test {
        hooks: Vec<usize>,
    },
}

/// What a new revision starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Origin {
    /// No earlier objects, so an uninstall can undo the revision without deleting anything older.
    Nothing,
    /// Adopted objects, or an attempt that ended before its pre-install hooks did.
    Fragments,
    /// An install that got past its pre-install hooks, but never succeeded.
    FailedInstall,
    Deployed,
}

impl Goal {
    /// The hook events before and after the objects change.
    pub fn events(&self) -> [&'static str; 2] {
        match self {
            Self::Deploy { origin: Origin::Nothing | Origin::Fragments } => ["pre-install", "post-install"],
            // Pre-install hooks may have made data, such as a password, that a second run would replace.
            Self::Deploy { origin: Origin::FailedInstall } => ["pre-upgrade", "post-install"],
            Self::Deploy { origin: Origin::Deployed } => ["pre-upgrade", "post-upgrade"],
            Self::Rollback { .. } => ["pre-rollback", "post-rollback"],
            Self::Uninstall => ["pre-delete", "post-delete"],
            Self::Await { .. } | Self::Test { .. } => ["", ""],
        }
    }

    pub fn action(&self) -> Action {
        match self {
            Self::Deploy { origin: Origin::Deployed } => Action::Upgraded,
            Self::Deploy { .. } => Action::Installed,
            Self::Rollback { .. } => Action::RolledBack,
            Self::Await { repaired: true, .. } => Action::Repaired,
            Self::Await { .. } | Self::Uninstall | Self::Test { .. } => Action::Unchanged,
        }
    }

    pub fn is_test(&self) -> bool {
        matches!(self, Self::Test { .. })
    }

    /// False for a hook, given by its position in the record, that a test's filter leaves out.
    pub fn includes_hook(&self, index: usize) -> bool {
        !matches!(self, Self::Test { hooks } if !hooks.contains(&index))
    }
}

impl Origin {
    /// Whether templates see `.Release.IsUpgrade`, and pre-upgrade hooks run.
    pub fn is_upgrade(self) -> bool {
        matches!(self, Self::FailedInstall | Self::Deployed)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    Crds,
    PreHooks,
    Objects,
    Wait,
    PostHooks,
    Finish,
    /// An atomic revision failed, and has yet to be rolled back or uninstalled.
    Undo,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HookRun {
    pub phase: Phase,
    pub started: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub completed: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// The object is about to be created. An earlier run's Job or Pod is gone, so one of that name is this run's.
    Starting,
    Running,
    Succeeded,
    Failed,
}

impl Journal {
    pub fn new(goal: Goal) -> Self {
        Self {
            format: FORMAT,
            goal,
            stage: Stage::Crds,
            since: SystemTime::now(),
            waiting: false,
            hooks: BTreeMap::new(),
            undoes: None,
            warnings: Vec::new(),
            kept: Vec::new(),
            never_deployed: false,
            client_side: false,
        }
    }

    /// `None` if the text is damaged or in another format. The revision is then treated as Helm's own.
    pub fn parse(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok().filter(|journal: &Self| journal.format == FORMAT)
    }

    pub fn to_text(&self) -> String {
        serde_json::json!(self).to_string()
    }

    pub fn warn(&mut self, warnings: impl IntoIterator<Item = String>) {
        for warning in warnings {
            if self.warnings.len() < MAX_WARNINGS && !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }
    }

    pub fn note_refusals(&mut self, batch: &gco_k8s::Batch) {
        let warnings = batch.take_warnings();
        self.client_side |= !warnings.is_empty();
        self.warn(warnings);
    }

    pub fn restart_clock(&mut self) {
        (self.since, self.waiting) = (SystemTime::now(), false);
    }

    pub fn enter(&mut self, stage: Stage) {
        self.stage = stage;
        self.restart_clock();
    }

    /// Each run, with its hook's position in the record.
    pub fn hook_runs(&self) -> impl Iterator<Item = (usize, &HookRun)> {
        self.hooks.iter().filter_map(|(key, run)| Some((key.split('/').nth(1)?.parse().ok()?, run)))
    }

    /// Copies the hooks' results into the record, where Helm shows them.
    pub fn copy_hook_runs(&self, record: &mut Record) {
        let mut latest = BTreeMap::<usize, &HookRun>::new();
        for (index, run) in self.hook_runs() {
            let known = latest.entry(index).or_insert(run);
            *known = std::cmp::max_by_key(*known, run, |run| run.started);
        }
        for (index, run) in latest {
            let Some(hook) = record.hooks.get_mut(index) else { continue };
            let phase = match run.phase {
                Phase::Starting | Phase::Running => "Unknown",
                Phase::Succeeded => "Succeeded",
                Phase::Failed => "Failed",
            };
            hook.last_run = LastRun {
                started_at: Some(run.started.to_string()),
                completed_at: run.completed.map(|time| time.to_string()),
                phase: phase.into(),
            };
            if hook.delete_policies.is_empty() {
                hook.delete_policies.push(BEFORE_CREATION.into());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_format_stays_readable() {
        let text = r#"{"format":1,"goal":{"type":"deploy","origin":"nothing"},"stage":"postHooks",
            "since":"2026-01-01T00:00:00Z",
            "hooks":{"post-install/0/0":{"phase":"Running","started":"2026-01-01T00:00:00Z","uid":"u"}}}"#;
        let journal = Journal::parse(text).unwrap();
        assert_eq!(journal.goal, Goal::Deploy { origin: Origin::Nothing });
        assert!(journal.to_text().contains(r#""since":"2026-01-01T00:00:00Z""#));
        assert_eq!(Journal::parse(&journal.to_text()), Some(journal));
        assert_eq!(Journal::parse(&text.replace(r#""format":1"#, r#""format":2"#)), None);
    }
}
