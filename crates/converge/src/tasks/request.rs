//! What a task's event asks for.

use gco_cfn::properties;
use serde::Deserialize;
use serde_json::Value;

use crate::Error;
use crate::phase::Phase;
use crate::state::Kind;
use crate::steps::Action;

/// The `Machine` key in the events of the present machines. See [`crate::compat::first_machine`] for events without it.
pub(crate) const MACHINE_VERSION: u32 = 3;

/// The keys of an event that say what to do, as opposed to with what input.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct TaskRequest {
    pub action: Action,
    pub execution: Option<String>,
    pub chart: Option<String>,
    pub post_helm: Option<bool>,
    #[serde(default)]
    pub lane: u32,
    #[serde(default)]
    controllers: bool,
    removals: Option<Removals>,
    machine: Option<u32>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Removals {
    First,
    Last,
}

impl TaskRequest {
    pub fn read(event: &Value) -> Result<Self, Error> {
        Ok(properties::from_value(event.clone())?)
    }

    pub fn phase(&self) -> Phase {
        Phase::of(self.post_helm)
    }

    /// The steps that a lane's event asks for.
    pub fn lane_kind(&self) -> Kind {
        match self.removals {
            Some(Removals::First) => Kind::FirstRemoval,
            Some(Removals::Last) => Kind::LastRemoval,
            None if self.controllers => Kind::Controller,
            None => Kind::Chart,
        }
    }

    pub fn is_from_first_machine(&self) -> bool {
        self.machine < Some(2)
    }

    /// Whether the machine has a Wait state for a lane. An execution keeps the definition that it began with.
    pub fn machine_waits(&self) -> bool {
        self.machine >= Some(3)
    }

    pub fn misdirected(&self) -> Error {
        Error::permanent(format!("Action: this function does not serve {:?} in this form", self.action))
    }
}
