//! One invocation's turn at one step.

use std::sync::Arc;
use std::time::Duration;

use gco_k8s::Progress;
use serde_json::Value;
use tokio::time::Instant;

use super::Engine;
use crate::Error;
use crate::clock::{self, Backoff};
use crate::cloud::metrics;
use crate::custody::{Mode, Project};
use crate::state::{Attempt, Kind, State, Step, StepState};
use crate::status::Row;
use crate::steps::{Context, Finished, Job};

/// A step that keeps killing its worker, by running out of memory for one, must not take its lane with it.
const MOST_DEATHS: u8 = 4;
/// The clients have already retried; a fault that outlasts this is not going to pass.
const FAULT_PATIENCE: Duration = Duration::from_secs(120);
/// Time for abandoned work's requests to land and its own Leases to go, before the next attempt is let in.
const SETTLE: Duration = Duration::from_secs(1);

/// Whether the state already counts this turn.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Start {
    Recorded,
    Unrecorded,
}

impl Engine {
    /// Works on a step of `attempt` until it ends or the deadline passes. A failed step is data, not an error.
    pub(crate) async fn take_turn(
        &self,
        attempt: &Attempt,
        job: &Job<'_>,
        deadline: Instant,
    ) -> Result<Step, Error> {
        // Whether it is blocked depends on steps that other processes took.
        self.store().read().await?;
        self.turn(attempt, job, Start::Unrecorded, deadline).await
    }

    pub(super) async fn turn(
        &self,
        attempt: &Attempt,
        job: &Job<'_>,
        start: Start,
        deadline: Instant,
    ) -> Result<Step, Error> {
        let name = job.name();
        let work = |engine: Self| async move {
            engine.recorded_turn(attempt, job, start, deadline).await.map(Progress::Done)
        };
        match self.under_lease(name, Some(attempt), deadline, work).await? {
            Progress::Done(step) => Ok(step),
            Progress::Pending(message) => {
                Ok(Step { message, ..self.store().update_step(attempt, name, |_| ()).await?.1 })
            }
        }
    }

    async fn recorded_turn(
        &self,
        attempt: &Attempt,
        job: &Job<'_>,
        start: Start,
        deadline: Instant,
    ) -> Result<Step, Error> {
        let (name, store) = (job.name(), self.store());
        let head = store.head().await?;
        head.check_owner(attempt)?;
        let waited_for = store.view(&head, |state| state.last_prerequisite(name)).await?;
        let open = |step: &mut Step| {
            if start == Start::Unrecorded {
                record_start(step, waited_for.clone());
            }
        };
        let ((), step) = store.update_step(attempt, name, open).await?;
        if step.has_ended() {
            self.post([&step], attempt).await;
            return Ok(step);
        }
        let result = if step.unreported > MOST_DEATHS {
            Err(Error::lasting(format!(
                "its worker died {MOST_DEATHS} times in a row; see its log, and raise WorkerMemory if it ran out"
            )))
        } else {
            let work = self.work_while_allowed(Some(attempt), &head, job, &step, deadline);
            futures::join!(work, self.post([&step], attempt)).0?
        };
        let ((), step) = store.update_step(attempt, name, |step| record(step, &result)).await?;
        let blocked = |state: &State| -> Vec<Step> {
            state.steps.iter().filter(|other| other.is_blocked_by(name)).cloned().collect()
        };
        let blocked = if step.went_wrong() { store.view(&head, blocked).await? } else { Vec::new() };
        self.post(blocked.iter().chain([&step]), attempt).await;
        let row = Row::of(&step, None);
        tracing::info!(
            project = self.project,
            step = name,
            status = row.status,
            detail = row.message,
            "turn ended"
        );
        metrics::step_ended(&self.project, &row);
        Ok(step)
    }

    /// Does a job that belongs to no run, and returns its result. It still takes its Lease and respects the fence.
    pub(crate) async fn perform(&self, job: &Job<'_>, deadline: Instant) -> Result<Progress<Value>, Error> {
        let work = |engine: Self| async move {
            let head = engine.store().head().await?;
            check_allowed(&head, None, job)?;
            let mut step = Step::new(job.name(), if job.is_chart() { Kind::Chart } else { Kind::Phase }, 0);
            (step.state, step.started_at) = (StepState::Running, Some(clock::now()));
            let result = engine.work_while_allowed(None, &head, job, &step, deadline).await?;
            record(&mut step, &result);
            engine.board.post(&Row::of(&step, None)).await;
            result.map(|progress| progress.map(|finished| finished.result))
        };
        self.under_lease(job.name(), None, deadline, work).await
    }

    /// The outer error means that this worker has lost the right to write; the inner result is the step's.
    async fn work_while_allowed(
        &self,
        attempt: Option<&Attempt>,
        head: &Arc<State>,
        job: &Job<'_>,
        step: &Step,
        deadline: Instant,
    ) -> Result<Result<Progress<Finished>, Error>, Error> {
        let store = self.store();
        let overtaken = async {
            let mut backoff = Backoff::new();
            loop {
                let until = clock::from_now(600);
                if let Ok(Some(state)) = store.wait_for_takeover(attempt, until).await
                    && let Err(error) = check_allowed(&state, attempt, job)
                {
                    return error;
                }
                // The Lease still keeps a newer attempt out, so a broken watch only makes it wait longer.
                backoff.sleep_within(until).await;
            }
        };
        let error = tokio::select! {
            result = self.work(attempt, head, job, step, deadline) => return Ok(result),
            error = overtaken => error,
        };
        tokio::time::sleep(SETTLE).await;
        Err(error)
    }

    async fn work(
        &self,
        attempt: Option<&Attempt>,
        head: &Arc<State>,
        job: &Job<'_>,
        step: &Step,
        deadline: Instant,
    ) -> Result<Progress<Finished>, Error> {
        let (mut shown, started_at) = (step.clone(), step.started_at.unwrap_or_else(clock::now));
        let give_up = clock::end_of(job.budget(), started_at);
        let (mode, surveys) = match attempt {
            None => (Mode::Direct, Arc::default()),
            Some(_) if job.removes() => (Mode::Removal, self.surveys(head, step.kind)),
            Some(_) => (Mode::Step, self.surveys(head, step.kind)),
        };
        let project = Project::new(self, job.desired(), head.clone(), mode, surveys);
        let context = Context { engine: self, attempt, project, deadline: deadline.min(give_up) };
        let (mut backoff, mut faulty_since) = (Backoff::new(), None);
        loop {
            let obstacle = match job.work(&context).await {
                Ok(Progress::Done(finished)) => return Ok(Progress::Done(finished)),
                Ok(Progress::Pending(awaited)) => {
                    faulty_since = None;
                    Error::transient(awaited)
                }
                Err(error) if !error.is_transient() => return Err(error),
                // A webhook's pods may be the very thing that another chart is still starting.
                Err(error) if error.webhook.is_some() => error,
                Err(error) if faulty_since.get_or_insert_with(Instant::now).elapsed() > FAULT_PATIENCE => {
                    return Err(error);
                }
                Err(error) => error,
            };
            backoff.sleep_within(context.deadline).await;
            if Instant::now() >= give_up {
                return Err(obstacle.about(format_args!("gave up after {:.0}s", clock::now() - started_at)));
            }
            if Instant::now() >= deadline {
                return Ok(Progress::Pending(obstacle.to_string()));
            }
            if shown.message != obstacle.to_string() {
                shown.message = obstacle.to_string();
                self.board.post(&Row::of(&shown, attempt.map(|attempt| attempt.run))).await;
            }
        }
    }
}

fn check_allowed(state: &State, attempt: Option<&Attempt>, job: &Job<'_>) -> Result<(), Error> {
    match attempt {
        Some(attempt) => state.check_owner(attempt),
        None if state.fenced && !job.removes() => Err(Error::fenced()),
        None => Ok(()),
    }
}

pub(super) fn record_start(step: &mut Step, waited_for: Option<String>) {
    if step.state == StepState::Waiting {
        (step.state, step.started_at, step.waited_for) = (StepState::Running, Some(clock::now()), waited_for);
    }
    if step.state == StepState::Running {
        step.unreported = step.unreported.saturating_add(1);
    }
}

fn record(step: &mut Step, result: &Result<Progress<Finished>, Error>) {
    match result {
        Ok(Progress::Done(finished)) => {
            step.settlement = Some(finished.settlement.clone());
            step.end(StepState::Done, &finished.message, clock::now());
        }
        Ok(Progress::Pending(awaited)) => {
            step.state = StepState::Running;
            step.report(awaited);
        }
        Err(error) => {
            step.suspects.clone_from(&error.suspects);
            step.end(StepState::Failed, &error.to_string(), clock::now());
        }
    }
}
