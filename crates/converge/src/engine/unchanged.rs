//! Finds the steps of a run that have nothing to do, all at once, before any lane starts.
//!
//! Each step's own job is tried with a cluster handle that refuses every write, and with no time to wait. If it
//! succeeds like that, it has made all its checks and found nothing to change, so it needs no Lease and no lane. Any
//! other outcome is discarded, and the step runs as usual. The trials share one read of each object.
//!
//! A trial counts only if every step that it would have waited for has ended in the same way. Otherwise an earlier step
//! may yet change what it saw.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use futures::{StreamExt, stream};
use gco_k8s::{WriteGate, async_trait};
use gco_resume::clock;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout, timeout_at};

use super::Engine;
use super::execute::{record_result, report_turn};
use crate::custody::{Mode, Project};
use crate::state::{Attempt, Kind, State, Step, StepState};
use crate::steps::job::{Context, DEFAULT_DELETE_TIMEOUT, Inputs};
use crate::steps::{self, chart, prune};
use crate::{Desired, Error, Resumable};

const LEASE: &str = "skip_unchanged";
/// A chart whose repository hangs holds up the other charts for this long at most.
const TRIAL_TIMEOUT: Duration = Duration::from_secs(30);
/// Each holds a chart in memory, which a function has little of.
const TRIALS_IN_A_FUNCTION: usize = 3;
const LOCAL_TRIALS: usize = 16;

/// Notes a write even if the job goes on without it.
#[derive(Default)]
struct NoWrites(AtomicBool);

#[async_trait]
impl WriteGate for NoWrites {
    async fn check(&self) -> Result<(), gco_k8s::Error> {
        self.0.store(true, Ordering::Relaxed);
        Err(gco_k8s::Error::WriteRefused("this is only a trial".into()))
    }
}

impl Engine {
    /// Ends the steps that have nothing to do, and returns the state. No step may be running.
    pub(crate) async fn skip_unchanged(
        &self,
        attempt: &Attempt,
        desired: &Desired,
        deadline: Instant,
    ) -> Resumable<State> {
        let (store, now) = (self.store(), Instant::now());
        let head = self.current_head().await?;
        head.check_owner(attempt)?;
        let mut state = store.view(&head, State::clone).await?;
        // Leave time to record the results.
        let until = now + deadline.saturating_duration_since(now) / 2;
        let (reader, mut unchanged) = (self.with_read_cache(), Vec::new());
        // The checks come second, because they need to know what the charts found.
        for kinds in [[Kind::Phase, Kind::Chart], [Kind::Check, Kind::LastRemoval]] {
            let trials = reader.try_steps(attempt, desired, &state, kinds, until).await;
            unchanged.extend(state.accept_trials(trials));
        }
        drop(reader);
        if unchanged.is_empty() {
            return Ok(state);
        }
        let record =
            |engine: Self| async move { Ok(engine.record_unchanged(attempt, unchanged, deadline).await?) };
        // The Lease is for the status rows, which must not land after a newer run's. A local run's are its own.
        match self.local {
            Some(_) => record(self.clone()).await,
            None => self.under_lease(LEASE, Some(attempt), deadline, record).await,
        }
    }

    /// The steps of these kinds that succeeded without a write, as they would be recorded.
    async fn try_steps(
        &self,
        attempt: &Attempt,
        desired: &Desired,
        state: &State,
        kinds: [Kind; 2],
        until: Instant,
    ) -> HashMap<String, Step> {
        let permits =
            Arc::new(Semaphore::new(if self.local.is_some() { LOCAL_TRIALS } else { TRIALS_IN_A_FUNCTION }));
        let (head, mut trials) = (Arc::new(state.clone()), JoinSet::new());
        for step in state.worth_a_trial(kinds) {
            let (engine, permits, step) = (self.clone(), permits.clone(), step.clone());
            let (attempt, desired, head) = (attempt.clone(), desired.clone(), head.clone());
            // A task each, since parsing and comparing large charts can use every core.
            trials.spawn(async move {
                let _permit = permits.acquire().await;
                timeout(TRIAL_TIMEOUT, Box::pin(engine.try_step(attempt, &desired, head, step)))
                    .await
                    .ok()
                    .flatten()
            });
        }
        let mut passed = HashMap::new();
        while let Ok(Some(trial)) = timeout_at(until, trials.join_next()).await {
            passed.extend(trial.ok().flatten().map(|step| (step.name.clone(), step)));
        }
        passed
    }

    async fn try_step(
        mut self,
        attempt: Attempt,
        desired: &Desired,
        head: Arc<State>,
        mut step: Step,
    ) -> Option<Step> {
        let inputs =
            Inputs { desired: Some(desired), input: &desired.input, delete_timeout: DEFAULT_DELETE_TIMEOUT };
        let job = match (step.kind, prune::PruneStep::named(&step.name)) {
            (_, Some(part)) => prune::job(desired, part),
            (Kind::Chart, _) => chart::job(desired, desired.plan().entry(&step.name)?),
            _ => {
                self.aws = None;
                steps::job_named(&step.name, inputs)?
            }
        };
        // The gate stops only writes to the cluster. A local run's steps make no others.
        if !job.may_be_skipped && self.local.is_none() {
            return None;
        }
        let gate = Arc::new(NoWrites::default());
        self.cluster = self.cluster.with_write_gate(gate.clone());
        let mode = if job.removes { Mode::Removal } else { Mode::Step };
        let project = Project::new(&self, job.desired, head, mode, Arc::default());
        step.started_at = Some(SystemTime::now());
        let context = Context {
            engine: self,
            attempt: Some(attempt),
            project,
            deadline: Instant::now(),
            is_trial: true,
        };
        let result = (job.work)(context).await;
        record_result(&mut step, &result);
        (result.is_ok() && !gate.0.load(Ordering::Relaxed)).then_some(step)
    }

    /// Nothing will write an ended step's row again, so a step is recorded only once its row is written.
    async fn record_unchanged(
        &self,
        attempt: &Attempt,
        steps: Vec<Step>,
        deadline: Instant,
    ) -> Result<State, Error> {
        self.current_head().await?.check_owner(attempt)?;
        let until = clock::after(deadline.saturating_duration_since(Instant::now()) / 2);
        let post = |step: Step| async move {
            self.post([&step], attempt).await;
            report_turn(&self.project, &step);
            (step.name.clone(), step)
        };
        let posts = stream::iter(steps).map(post).buffered(super::ROWS_AT_ONCE);
        let posted: HashMap<_, _> = posts.take_until(tokio::time::sleep_until(until)).collect().await;
        let record = |state: &mut State| {
            state.check_owner(attempt)?;
            state.accept_trials(posted.clone());
            Ok(())
        };
        self.store().update_with_progress(record).await
    }
}

impl State {
    /// The waiting steps of these kinds, unless a step of another kind must come first. A release that the project has
    /// not installed yet has work for certain.
    fn worth_a_trial(&self, kinds: [Kind; 2]) -> impl Iterator<Item = &Step> {
        let open = self.steps.iter().filter(|step| step.state != StepState::Done);
        let chosen = open.take_while(move |step| kinds.contains(&step.kind));
        chosen.filter(|step| {
            let may_be_unchanged = step.kind == Kind::Chart && self.releases.contains_key(&step.name);
            step.state == StepState::Waiting && (may_be_unchanged || !step.is_chart())
        })
    }
}
