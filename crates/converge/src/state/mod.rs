//! A project's record in the cluster: who may write, how far the run has come, what is installed.
//!
//! [`State`] is the whole of it, as a reader sees it. See [`store`] for how it is split up while a run is under way.

mod inventory;
mod progress;
mod schedule;
mod step;
mod store;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

pub(crate) use self::schedule::NextStep;
pub(crate) use self::step::{Kind, Step, StepState, Success};
pub(crate) use self::store::{Cache, Store};
use crate::Error;
use crate::installed::Installed;
use crate::version::Version;

/// Orders runs. The epoch is the time of the stack's Create, so a new stack outranks an old one's runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct RunId {
    pub epoch: u64,
    pub generation: u64,
}

/// One attempt at a run or a teardown. Only the newest attempt may write.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Attempt {
    pub run: RunId,
    pub execution: String,
}

/// What an attempt at an unchanged input does again.
#[derive(Clone, Debug, Default)]
pub(crate) struct Redo {
    /// A token. The first attempt that has it repeats the finished steps too; a retry of that attempt does not.
    pub replay: Option<String>,
    /// Limits the attempt to these charts.
    pub only: Vec<String>,
    /// The run is a stack's rollback.
    pub undoing: bool,
}

/// Settings that a run takes from the last successful one, so that a wrong input cannot lift its own limits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Limits {
    pub max_removals: Option<usize>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct State {
    /// Format 1 kept all progress in the state itself. It reads as a round that has no progress records yet.
    version: Version<2>,
    pub attempt: Attempt,
    /// Digest of the input that `steps` is progress towards.
    input: String,
    replay: Option<String>,
    /// While set, `attempt` is a teardown and nothing may be installed.
    pub fenced: bool,
    /// `attempt` is a stack's rollback, and so leaves what was only taken over.
    #[serde(default)]
    pub undoing: bool,
    /// In dependency order.
    pub steps: Vec<Step>,
    /// Steps of earlier runs whose status rows have yet to be removed.
    pub retired: Vec<String>,
    pub releases: BTreeMap<String, Installed>,
    /// Deployments, as `namespace/name`, that teardown stops first.
    pub endpoint_writers: Vec<String>,
    /// Gateways, as `namespace/name`, whose load balancers teardown waits for.
    pub gateways: BTreeSet<String>,
    /// NodePools that a teardown has deleted, whose instances may outlast them.
    pub node_pools: BTreeSet<String>,
    /// Only progress records with this number apply to this state.
    #[serde(default)]
    pub round: u64,
    /// The id of the stack that ran last. `None` after a local run.
    #[serde(default)]
    pub stack: Option<String>,
    /// Counts the inputs that have begun to run. A rollback keeps the number of the change that it undoes.
    #[serde(default)]
    pub change: u64,
    #[serde(default)]
    pub last_success: Option<Limits>,
    /// The last input's manifest files, each with whether it was applied or skipped.
    #[serde(default)]
    pub files: BTreeMap<String, bool>,
    /// The placeholders that the last input supplied.
    #[serde(default)]
    pub supplied: BTreeSet<String>,
    /// The sets that should have an inventory, so that a lost one is noticed.
    #[serde(default)]
    pub inventories: BTreeSet<String>,
    /// The last input's environment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub environment: Option<String>,
}

impl State {
    pub fn check_owner(&self, attempt: &Attempt) -> Result<(), Error> {
        if self.attempt == *attempt { Ok(()) } else { Err(self.superseded()) }
    }

    pub fn superseded(&self) -> Error {
        let Attempt { run, execution } = &self.attempt;
        Error::superseded(match (self.fenced, execution.as_str()) {
            (_, "") => "superseded: the add-ons have been torn down, or their fence lifted".to_owned(),
            (true, _) => format!(
                "superseded by teardown {execution}; if that is over and the add-ons should stay, run `gco addons unfence`"
            ),
            (false, _) => format!("superseded by generation {} ({execution})", run.generation),
        })
    }

    /// Whether the last attempt was a stack's.
    pub fn belongs_to_a_stack(&self) -> bool {
        self.stack.is_some() || self.attempt.execution.starts_with("arn:")
    }

    pub fn is_first_format(&self) -> bool {
        self.version.0 == 1
    }

    /// Makes `attempt` the only writer. [`Self::open_change`] and [`Self::set_steps`] follow once the others have
    /// stopped.
    pub fn acquire_for_run(&mut self, attempt: &Attempt) -> Result<(), Error> {
        let lifts_fence = attempt.run.epoch > self.attempt.run.epoch;
        if attempt.run < self.attempt.run || (self.fenced && !lifts_fence) {
            return Err(self.superseded());
        }
        if attempt.run != self.attempt.run {
            self.input.clear();
        }
        self.acquire(attempt, false);
        Ok(())
    }

    /// Sets the fence. The stack that the cluster knows as the owner may do so even if it has lost its ledger.
    pub fn acquire_for_teardown(&mut self, attempt: &Attempt, stack: Option<&str>) -> Result<(), Error> {
        if attempt.run.epoch < self.attempt.run.epoch && (stack.is_none() || stack != self.stack.as_deref()) {
            return Err(self.superseded());
        }
        self.input.clear();
        self.acquire(attempt, true);
        Ok(())
    }

    fn acquire(&mut self, attempt: &Attempt, fenced: bool) {
        (self.attempt, self.fenced) = (attempt.clone(), fenced);
        for step in self.steps.iter_mut().filter(|step| step.state == StepState::Running) {
            step.state = StepState::Waiting;
        }
    }

    /// Notes which input is to run, and returns whether an earlier attempt has already run it.
    pub fn open_change(&mut self, input: &str, redo: &Redo) -> Result<bool, Error> {
        let is_retry = input == self.input;
        if !is_retry && !redo.only.is_empty() {
            return Err(Error::permanent(
                "this input has not run in full yet; install it without --only first",
            ));
        }
        if !is_retry && !redo.undoing {
            self.change += 1;
            self.releases.values_mut().for_each(|release| release.adopted = false);
        }
        self.undoing = redo.undoing;
        self.input = input.to_owned();
        Ok(is_retry)
    }

    /// In a retry, steps that an earlier attempt finished stay finished.
    pub fn set_steps(&mut self, mut steps: Vec<Step>, is_retry: bool, redo: &Redo) {
        if is_retry {
            let replaying = redo.replay.is_some() && redo.replay != self.replay;
            self.carry_over(&mut steps, replaying, &redo.only);
        }
        let earlier = self.steps.drain(..).map(|step| step.name).chain(std::mem::take(&mut self.retired));
        let names: BTreeSet<_> = steps.iter().map(|step| &step.name).collect();
        self.retired = earlier.filter(|name| !names.contains(name)).collect();
        self.replay.clone_from(&redo.replay);
        self.steps = steps;
        self.block_dependants();
    }

    fn carry_over(&self, steps: &mut [Step], replaying: bool, only: &[String]) {
        let earlier: HashMap<_, _> = self.steps.iter().map(|step| (step.name.as_str(), step)).collect();
        let suspects: Vec<_> = self.steps.iter().flat_map(|step| &step.suspects).collect();
        for step in steps.iter_mut().filter(|step| !matches!(step.kind, Kind::Check | Kind::LastRemoval)) {
            let Some(&before) = earlier.get(step.name.as_str()) else { continue };
            let chosen = only.is_empty() || only.contains(&step.name);
            let keep = match before.state {
                StepState::Done => !(chosen && (replaying || suspects.contains(&&step.name))),
                StepState::Failed => !chosen,
                _ => false,
            };
            if keep {
                // Keep the new kind and stage: the earlier attempt may have followed the first released machine.
                *step = Step { kind: step.kind, stage: step.stage, ..before.clone() };
            }
        }
    }

    /// Lets runs begin again, and stops the teardown that set the fence.
    pub fn lift_fence(&mut self) {
        if self.fenced {
            self.fenced = false;
            self.attempt.execution.clear();
        }
    }

    pub fn step(&self, name: &str) -> Option<&Step> {
        self.steps.iter().find(|step| step.name == name)
    }
}
