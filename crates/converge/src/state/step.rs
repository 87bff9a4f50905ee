//! One step's place in a run, and its progress.

use std::time::SystemTime;

use gco_resume::clock::unix_seconds;
use serde::{Deserialize, Serialize};

use crate::{names, text};

/// Keeps a record of hundreds of failed steps well inside a ConfigMap.
const MESSAGE_CHARS: usize = 1024;

/// What runs a step, and when.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    /// A named task of the machine.
    Phase,
    /// A named task that every attempt repeats, because it checks or publishes the result of the others.
    Check,
    /// Any free lane.
    #[default]
    Chart,
    /// Any free lane, once the load balancer has gone.
    Controller,
    /// Any free lane, before anything is applied.
    FirstRemoval,
    /// Any free lane, once all else has succeeded.
    LastRemoval,
}

impl Kind {
    /// The key under which a machine is told the lanes for steps of this kind.
    pub fn lanes_key(self) -> &'static str {
        match self {
            Self::FirstRemoval => "FirstLanes",
            Self::LastRemoval => "LastLanes",
            _ => "Lanes",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum StepState {
    #[default]
    Waiting,
    Running,
    Done,
    Failed,
    Blocked,
}

/// What a step that succeeded reports.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Success {
    /// The status row's word for it, such as `installed`.
    pub status: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<u64>,
    /// What it changed, for the history. It names releases and objects, and quotes no value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub change: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Step {
    pub name: String,
    pub kind: Kind,
    /// A step waits for every lower stage to end.
    pub stage: u8,
    /// Whether every lower stage must also have succeeded.
    #[serde(default, skip_serializing_if = "is_default")]
    pub strict: bool,
    /// Steps that must succeed first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs: Vec<String>,
    /// Steps that must end first, in any way.
    #[serde(default, skip_serializing_if = "is_default")]
    pub after: Vec<String>,
    pub state: StepState,
    #[serde(default, skip_serializing_if = "is_default")]
    pub lane: Option<u32>,
    /// Invocations in a row that started this step and never reported back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unreported: u8,
    /// How many further attempts have been scheduled after failures.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retries: u8,
    /// When the last of those begins.
    #[serde(default, skip_serializing_if = "is_default", with = "unix_seconds")]
    pub retry_at: Option<SystemTime>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
    #[serde(default, skip_serializing_if = "is_default", rename = "settlement")]
    pub success: Option<Success>,
    #[serde(default, skip_serializing_if = "is_default", with = "unix_seconds")]
    pub started_at: Option<SystemTime>,
    #[serde(default, skip_serializing_if = "is_default", with = "unix_seconds")]
    pub finished_at: Option<SystemTime>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub waited_for: Option<String>,
    /// The finished steps whose objects failed this validation. A retry repeats them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspects: Vec<String>,
}

pub(super) fn blocked_by(name: &str) -> String {
    format!("blocked by {name}, which failed")
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Step {
    pub fn new(name: &str, kind: Kind, stage: u8) -> Self {
        Self { name: name.to_owned(), kind, stage, ..Self::default() }
    }

    /// A step whose kind and stage are set later, from its table.
    pub fn named(name: &str) -> Self {
        Self::new(name, Kind::Chart, 0)
    }

    /// Whether it installs or removes a release.
    pub fn is_chart(&self) -> bool {
        !matches!(self.kind, Kind::Phase | Kind::Check) && !names::PRUNES.contains(&self.name.as_str())
    }

    /// The steps that must end first, whether or not they must succeed.
    pub fn prerequisites(&self) -> impl Iterator<Item = &String> {
        self.needs.iter().chain(&self.after)
    }

    pub fn is_blocked_by(&self, name: &str) -> bool {
        self.state == StepState::Blocked && self.message == blocked_by(name)
    }

    pub fn has_ended(&self) -> bool {
        !matches!(self.state, StepState::Waiting | StepState::Running)
    }

    pub fn is_unsuccessful(&self) -> bool {
        matches!(self.state, StepState::Failed | StepState::Blocked)
    }

    pub fn report(&mut self, message: &str) {
        self.unreported = 0;
        self.message = text::shorten(message, MESSAGE_CHARS);
    }

    pub fn end(&mut self, state: StepState, message: &str) {
        self.state = state;
        self.finished_at = Some(SystemTime::now());
        self.report(message);
    }
}
