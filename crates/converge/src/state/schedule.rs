//! Which step may start next, and what a failure holds back. No I/O.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use gco_resume::clock;

use super::{Kind, State, Step, StepState};
use crate::text;

const CAUSES_SHOWN: usize = 8;
const CAUSE_CHARS: usize = 600;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum NextStep {
    Ready(String),
    /// Steps remain, but they wait for others.
    NotYet,
    NoneLeft,
}

impl State {
    /// The step that `lane` is in the middle of, else one that is free to start.
    ///
    /// The first lane takes those in order. The others begin with the longest chain of dependants, as that sets the
    /// length of the run.
    pub fn next_for(&self, kind: Kind, lane: u32) -> NextStep {
        let open = || self.steps.iter().filter(|step| step.kind == kind && !step.has_ended());
        if let Some(own) = open().find(|step| step.lane == Some(lane)) {
            return NextStep::Ready(own.name.clone());
        }
        let unfinished: HashMap<_, _> =
            self.steps.iter().filter(|step| !step.has_ended()).map(|step| (&step.name, step.stage)).collect();
        let current_stage = unfinished.values().copied().min().unwrap_or_default();
        let mut unclaimed = open().filter(|step| step.lane.is_none()).peekable();
        if unclaimed.peek().is_none() {
            return NextStep::NoneLeft;
        }
        let mut chains: HashMap<&String, usize> = HashMap::new();
        for step in open().rev().filter(|_| lane > 0) {
            let own = chains.get(&step.name).copied().unwrap_or_default();
            for name in step.prerequisites() {
                let longest = chains.entry(name).or_default();
                *longest = (own + 1).max(*longest);
            }
        }
        unclaimed
            .filter(|step| {
                step.stage == current_stage && !step.prerequisites().any(|name| unfinished.contains_key(name))
            })
            .min_by_key(|step| Reverse(chains.get(&step.name)))
            .map_or(NextStep::NotYet, |step| NextStep::Ready(step.name.clone()))
    }

    /// How many lanes the steps of a kind can use.
    pub fn lanes_for(&self, kind: Kind, concurrency: usize) -> usize {
        let in_these_lanes = |step: &Step| {
            !matches!(step.kind, Kind::Phase | Kind::Check) && step.kind.lanes_key() == kind.lanes_key()
        };
        let steps = self.steps.iter().filter(|step| in_these_lanes(step) && !step.has_ended());
        steps.count().min(concurrency.clamp(1, crate::MAX_LANES))
    }

    pub fn running(&self) -> BTreeSet<String> {
        self.steps
            .iter()
            .filter(|step| step.state == StepState::Running)
            .map(|step| step.name.clone())
            .collect()
    }

    pub fn claimed(&self) -> BTreeSet<String> {
        self.steps
            .iter()
            .filter(|step| step.lane.is_some() && !step.has_ended())
            .map(|step| step.name.clone())
            .collect()
    }

    /// Whether the lanes of the `running` steps can take all the remaining steps of a kind without delaying any: no
    /// step's end frees more than one.
    pub fn running_lanes_suffice(&self, kind: Kind, running: &BTreeSet<String>) -> bool {
        let open = self.steps.iter().filter(|step| step.kind == kind && !step.has_ended());
        let open: HashMap<_, _> = open.map(|step| (&step.name, step)).collect();
        let mut frees_one = HashSet::new();
        running.iter().any(|name| open.contains_key(name))
            && open.values().filter(|step| step.lane.is_none()).all(|step| {
                let awaited: HashSet<_> =
                    step.prerequisites().filter(|name| open.contains_key(name)).collect();
                // A prerequisite of another of its prerequisites cannot be the last to end.
                let earlier: HashSet<_> =
                    awaited.iter().flat_map(|name| open[name].prerequisites()).collect();
                awaited.difference(&earlier).all(|last| frees_one.insert(*last))
            })
    }

    /// How long ago the first step began that has a lane.
    pub fn time_at_work(&self) -> Duration {
        let starts = self.steps.iter().filter(|step| step.lane.is_some()).filter_map(|step| step.started_at);
        starts.min().map(clock::age).unwrap_or_default()
    }

    /// Ends the waiting steps that have a result in `trials`, as far as all that they wait for has succeeded. Returns them.
    pub fn accept_trials(&mut self, mut trials: HashMap<String, Step>) -> Vec<Step> {
        let (mut open, mut open_stage, mut accepted) = (HashSet::new(), u8::MAX, Vec::new());
        for step in &mut self.steps {
            let is_free = step.stage <= open_stage && !step.prerequisites().any(|name| open.contains(name));
            if let Some(ended) =
                trials.remove(&step.name).filter(|_| is_free && step.state == StepState::Waiting)
            {
                step.clone_from(&ended);
                accepted.push(ended);
            } else if step.state != StepState::Done {
                open.insert(step.name.clone());
                open_stage = open_stage.min(step.stage);
            }
        }
        accepted
    }

    /// The prerequisite of a step that ended last.
    pub fn last_prerequisite(&self, name: &str) -> Option<String> {
        let step = self.step(name)?;
        self.steps
            .iter()
            .filter(|other| {
                other.stage < step.stage
                    || step.needs.contains(&other.name)
                    || step.after.contains(&other.name)
            })
            .filter_map(|other| other.started_at.and(other.finished_at).map(|at| (at, &other.name)))
            .max_by_key(|(at, _)| *at)
            .map(|(_, name)| name.clone())
    }

    /// Blocks every waiting step that can no longer succeed, naming the failure behind it. Returns their names.
    pub fn block_dependants(&mut self) -> Vec<String> {
        // Each step that went wrong, with the failed step at the root of it.
        let mut roots: HashMap<String, String> = HashMap::new();
        let mut first_failure: Option<(u8, String)> = None;
        let mut blocked = Vec::new();
        for step in &mut self.steps {
            let earlier = first_failure.as_ref().filter(|(stage, _)| step.strict && *stage < step.stage);
            let root = step.needs.iter().find_map(|name| roots.get(name)).or(earlier.map(|(_, name)| name));
            let root = root.cloned();
            if let (StepState::Waiting, Some(root)) = (step.state, &root) {
                step.end(StepState::Blocked, &super::step::blocked_by(root));
                blocked.push(step.name.clone());
            }
            if step.state == StepState::Failed {
                first_failure.get_or_insert_with(|| (step.stage, step.name.clone()));
                roots.insert(step.name.clone(), step.name.clone());
            } else if let (StepState::Blocked, Some(root)) = (step.state, root) {
                roots.insert(step.name.clone(), root);
            }
        }
        blocked
    }

    /// Why the attempt has not succeeded, in a bounded text; `None` if it has.
    pub fn causes(&self) -> Option<String> {
        if self.steps.iter().all(|step| step.state == StepState::Done) {
            return None;
        }
        let in_state = |state| self.steps.iter().filter(move |step| step.state == state);
        let failures = in_state(StepState::Failed)
            .map(|step| format!("{}: {}", step.name, text::shorten(&step.message, CAUSE_CHARS)));
        let mut parts = vec![text::list(failures, CAUSES_SHOWN, "; ")];
        for (label, state) in [
            ("blocked", StepState::Blocked),
            ("still running", StepState::Running),
            ("not started", StepState::Waiting),
        ] {
            let names = text::list(in_state(state).map(|step| step.name.clone()), CAUSES_SHOWN, ", ");
            parts.extend((!names.is_empty()).then(|| format!("{label}: {names}")));
        }
        parts.retain(|part| !part.is_empty());
        Some(parts.join("; "))
    }
}
