//! A project's record in the cluster: who may write, how far the run has come, what is installed.
//!
//! It is one document, so that a single compare-and-swap checks the fence and records progress.

mod schedule;
mod step;
mod store;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

pub(crate) use self::schedule::Claim;
pub(crate) use self::step::{Kind, Settlement, Step, StepState};
pub(crate) use self::store::{Store, WriteQueue};
use crate::Error;
use crate::installed::Installed;

const FORMAT_VERSION: u32 = 1;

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
    /// A replay redoes finished steps too, but only the first time that its token is seen.
    pub replay: Option<String>,
    /// Limits the attempt to these charts.
    pub only: Vec<String>,
    /// The run is a stack's rollback.
    pub undoing: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct State {
    version: u32,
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
}

impl Default for State {
    fn default() -> Self {
        Self {
            version: FORMAT_VERSION,
            attempt: Attempt::default(),
            input: String::new(),
            replay: None,
            fenced: false,
            undoing: false,
            steps: Vec::new(),
            retired: Vec::new(),
            releases: BTreeMap::new(),
            endpoint_writers: Vec::new(),
            gateways: BTreeSet::new(),
            node_pools: BTreeSet::new(),
        }
    }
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

    /// Makes `attempt` the only writer. Steps that an earlier attempt at the same input finished stay finished.
    pub fn begin_run(
        &mut self,
        attempt: &Attempt,
        input: &str,
        mut steps: Vec<Step>,
        redo: &Redo,
    ) -> Result<(), Error> {
        let lifts_fence = attempt.run.epoch > self.attempt.run.epoch;
        if attempt.run < self.attempt.run || (self.fenced && !lifts_fence) {
            return Err(self.superseded());
        }
        let same_run = attempt.run == self.attempt.run && input == self.input;
        if !same_run && !redo.only.is_empty() {
            return Err(Error::lasting(
                "this input has not run in full yet; install it without --only first",
            ));
        }
        if same_run {
            let replaying = redo.replay.is_some() && redo.replay != self.replay;
            self.carry_over(&mut steps, replaying, &redo.only);
        } else if !redo.undoing {
            self.releases.values_mut().for_each(|release| release.adopted = false);
        }
        self.undoing = redo.undoing;
        let earlier = self.steps.drain(..).map(|step| step.name).chain(std::mem::take(&mut self.retired));
        self.retired = earlier.filter(|name| steps.iter().all(|step| step.name != *name)).collect();
        self.attempt = attempt.clone();
        self.input = input.to_owned();
        self.replay.clone_from(&redo.replay);
        self.fenced = false;
        self.steps = steps;
        self.block_dependants(crate::clock::now());
        Ok(())
    }

    fn carry_over(&self, steps: &mut [Step], replaying: bool, only: &[String]) {
        let earlier: HashMap<_, _> = self.steps.iter().map(|step| (step.name.as_str(), step)).collect();
        let suspects: Vec<_> = self.steps.iter().flat_map(|step| &step.suspects).collect();
        for step in steps.iter_mut().filter(|step| step.kind != Kind::Check) {
            let Some(&before) = earlier.get(step.name.as_str()) else { continue };
            let chosen = only.is_empty() || only.contains(&step.name);
            let keep = match before.state {
                StepState::Done => !(chosen && (replaying || suspects.contains(&&step.name))),
                StepState::Failed => !chosen,
                _ => false,
            };
            if keep {
                step.clone_from(before);
            }
        }
    }

    /// Sets the fence. Every step is idempotent and quick once done, so a repeated teardown starts afresh.
    pub fn begin_teardown(&mut self, attempt: &Attempt, steps: Vec<Step>) -> Result<(), Error> {
        if attempt.run.epoch < self.attempt.run.epoch {
            return Err(self.superseded());
        }
        self.attempt = attempt.clone();
        self.input.clear();
        self.fenced = true;
        self.steps = steps;
        Ok(())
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

    pub fn step_mut(&mut self, name: &str) -> Result<&mut Step, Error> {
        let step = self.steps.iter_mut().find(|step| step.name == name);
        step.ok_or_else(|| Error::lasting(format!("{name} is not a step of the current run")))
    }
}
