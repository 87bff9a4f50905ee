//! Runs one step for one invocation: takes its Lease, retries its job, and records the result.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use gco_resume::{Progress, Stop, clock};
use tokio::time::Instant;

use super::Engine;
use crate::cloud::metrics;
use crate::custody::{Mode, Project};
use crate::state::{Attempt, State, Step, StepState, Store};
use crate::status::Row;
use crate::steps::job::{Context, Finished, Job};
use crate::{Error, Resumable, backoff};

/// A step that crashes its worker this often in a row, as by running out of memory, fails, and its lane goes on.
const MAX_CRASHES: u8 = 4;
/// A step fails once it has met nothing but transient errors for this long.
pub(crate) const OUTAGE_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a superseded worker keeps its Lease, so that its requests in flight land before the next attempt starts.
const SETTLE: Duration = Duration::from_secs(1);
const FIRST_RETRY_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(300);

/// Whether the step's progress record already counts this invocation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Start {
    Recorded,
    Unrecorded,
}

impl Engine {
    /// Works on a step of `attempt` until it ends or the deadline passes. A failed step is data, not an error.
    pub(crate) async fn run_step(
        &self,
        attempt: &Attempt,
        job: &Job<'_>,
        deadline: Instant,
    ) -> Result<Step, Error> {
        let (store, head) = (self.store(), self.current_head().await?);
        head.check_owner(attempt)?;
        // It was skipped, or an earlier attempt has done it, so it needs no Lease.
        if let Some(step) = head.step(job.name).filter(|step| step.state == StepState::Done) {
            self.post([step], attempt).await;
            return Ok(step.clone());
        }
        if self.local.is_none() {
            // A step that failed in another process may have blocked this one.
            store.reload(&head).await?;
        }
        self.run_under_lease(attempt, job, Start::Unrecorded, deadline).await
    }

    pub(super) async fn run_under_lease(
        &self,
        attempt: &Attempt,
        job: &Job<'_>,
        mut start: Start,
        deadline: Instant,
    ) -> Result<Step, Error> {
        let name = job.name;
        loop {
            let work = |engine: Self| async move {
                match engine.run_and_record(attempt, job, start, deadline).await {
                    Err(error)
                        if error.is_transient()
                            && Instant::now() < deadline
                            && engine.has_lost_lease().await =>
                    {
                        Ok(None)
                    }
                    step => Ok(Some(step?)),
                }
            };
            match Progress::of(self.under_lease(name, Some(attempt), deadline, work).await)? {
                Progress::Done(Some(step)) => return Ok(step),
                Progress::Done(None) => start = Start::Unrecorded,
                Progress::Pending(message) => {
                    return Ok(Step { message, ..self.store().update_step(attempt, name, |_| ()).await?.1 });
                }
            }
        }
    }

    async fn run_and_record(
        &self,
        attempt: &Attempt,
        job: &Job<'_>,
        start: Start,
        deadline: Instant,
    ) -> Result<Step, Error> {
        let (name, store) = (job.name, self.store());
        let head = store.head().await?;
        head.check_owner(attempt)?;
        let waited_for = store.view(&head, |state| state.last_prerequisite(name)).await?;
        let open = |step: &mut Step| {
            if start == Start::Unrecorded {
                record_start(step, waited_for.clone());
            }
        };
        let ((), mut step) = store.update_step(attempt, name, open).await?;
        if step.has_ended() {
            self.post([&step], attempt).await;
            return Ok(step);
        }
        let result = if step.unreported > MAX_CRASHES {
            Err(Stop::Failed(Error::permanent(format!(
                "its worker died {MAX_CRASHES} times in a row; see its log, and raise WorkerMemory if it ran out"
            ))))
        } else {
            loop {
                let work = self.work_while_allowed(Some(attempt), &head, job, &step, deadline);
                match futures::join!(work, self.post([&step], attempt)).0? {
                    Err(Stop::Failed(error)) if error.may_pass() && step.retries < job.retries => {
                        let failed = step.retries + 1;
                        let schedule = |step: &mut Step| record_retry(step, failed, &error);
                        step = store.update_step(attempt, name, schedule).await?.1;
                    }
                    Err(Stop::Failed(error)) if step.retries > 0 => {
                        break Err(error.about(format_args!("attempt {}", step.retries + 1)).into());
                    }
                    result => break result,
                }
            }
        };
        let ((), step) = store.update_step(attempt, name, |step| record_result(step, &result)).await?;
        let blocked = |state: &State| -> Vec<Step> {
            state.steps.iter().filter(|other| other.is_blocked_by(name)).cloned().collect()
        };
        let blocked = if step.is_unsuccessful() { store.view(&head, blocked).await? } else { Vec::new() };
        self.post(blocked.iter().chain([&step]), attempt).await;
        report_turn(&self.project, &step);
        Ok(step)
    }

    /// The outer error means that this worker has lost the right to write; the inner result is the step's.
    pub(crate) async fn work_while_allowed(
        &self,
        attempt: Option<&Attempt>,
        head: &Arc<State>,
        job: &Job<'_>,
        step: &Step,
        deadline: Instant,
    ) -> Result<Resumable<Finished>, Error> {
        let overtaken = async {
            match &self.local {
                Some(takeover) => takeover.clone().await,
                None => overtaken(&self.store(), attempt, job.removes).await,
            }
        };
        let error = tokio::select! {
            result = self.work(attempt, head, job, step, deadline) => return match result {
                Err(Stop::Failed(error)) if error.is_transient() && self.has_lost_lease().await => Err(error),
                result => Ok(result),
            },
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
    ) -> Resumable<Finished> {
        if let Some(due) = step.retry_at {
            let due = clock::after(due.duration_since(SystemTime::now()).unwrap_or_default());
            tokio::time::sleep_until(due.min(deadline)).await;
            if due >= deadline {
                return Err(Stop::Pending(step.message.clone()));
            }
        }
        let (mut shown, started_at) =
            (step.clone(), step.retry_at.or(step.started_at).unwrap_or_else(SystemTime::now));
        let give_up = clock::expiry(started_at, job.timeout);
        let (mode, renders) = match attempt {
            None => (Mode::Direct, Arc::default()),
            Some(_) if job.removes => (Mode::Removal, self.renders(head, step.kind)),
            Some(_) => (Mode::Step, self.renders(head, step.kind)),
        };
        let project = Project::new(self, job.desired, head.clone(), mode, renders);
        let context = Context {
            engine: self.clone(),
            attempt: attempt.cloned(),
            project,
            deadline: deadline.min(give_up),
            is_trial: false,
        };
        let (mut backoff, mut faulty_since) = (backoff(), None);
        loop {
            let obstacle = match (job.work)(context.clone()).await {
                Err(Stop::Pending(awaited)) => {
                    faulty_since = None;
                    Error::transient(awaited)
                }
                Err(Stop::Failed(error)) if self.has_lost_lease().await => return Err(error.into()),
                // A dead webhook is retried until the step's timeout: another chart may still be starting its pods.
                Err(Stop::Failed(error))
                    if error.is_transient()
                        && (error.webhook.is_some()
                            || faulty_since.get_or_insert_with(Instant::now).elapsed() <= OUTAGE_TIMEOUT) =>
                {
                    error
                }
                ended => return ended,
            };
            backoff.pause(context.deadline).await;
            if Instant::now() >= give_up {
                let seconds = clock::age(started_at).as_secs_f64();
                return Err(obstacle.about(format_args!("gave up after {seconds:.0}s")).into());
            }
            if Instant::now() >= deadline {
                return Err(Stop::Pending(obstacle.to_string()));
            }
            if shown.message != obstacle.to_string() {
                shown.message = obstacle.to_string();
                self.sink.post(&Row::of(&shown, attempt.map(|attempt| attempt.run))).await;
            }
        }
    }
}

/// Watches the state until work is no longer allowed, and returns why.
pub(super) async fn overtaken(store: &Store, attempt: Option<&Attempt>, removes: bool) -> Error {
    let mut backoff = backoff();
    loop {
        let until = clock::after(Duration::from_secs(600));
        if let Ok(Some(state)) = store.wait_for_takeover(attempt, until).await
            && let Err(error) = check_allowed(&state, attempt, removes)
        {
            return error;
        }
        // The Lease still keeps a newer attempt out, so a broken watch only makes it wait longer.
        backoff.pause(until).await;
    }
}

pub(super) fn report_turn(project: &str, step: &Step) {
    let row = Row::of(step, None);
    tracing::info!(project, step = step.name, status = row.status, detail = row.message, "turn ended");
    metrics::step_ended(project, &row);
}

/// `removes` is [`Job::removes`].
pub(crate) fn check_allowed(state: &State, attempt: Option<&Attempt>, removes: bool) -> Result<(), Error> {
    match attempt {
        Some(attempt) => state.check_owner(attempt),
        None if state.fenced && !removes => Err(Error::fenced()),
        None => Ok(()),
    }
}

pub(crate) fn record_start(step: &mut Step, waited_for: Option<String>) {
    if step.state == StepState::Waiting {
        (step.state, step.started_at, step.waited_for) =
            (StepState::Running, Some(SystemTime::now()), waited_for);
    }
    if step.state == StepState::Running {
        step.unreported = step.unreported.saturating_add(1);
    }
}

/// Schedules the attempt after the `failed`th. The count and the time are stored, so they outlast the invocation.
fn record_retry(step: &mut Step, failed: u8, error: &Error) {
    let pause = retry_pause(failed);
    (step.retries, step.retry_at) = (failed, Some(SystemTime::now() + pause));
    step.report(&format!("attempt {failed} failed, and another follows {}s later: {error}", pause.as_secs()));
}

fn retry_pause(failed: u8) -> Duration {
    FIRST_RETRY_PAUSE
        .saturating_mul(2u32.saturating_pow(failed.saturating_sub(1).into()))
        .min(LONGEST_RETRY_PAUSE)
}

pub(crate) fn record_result(step: &mut Step, result: &Resumable<Finished>) {
    match result {
        Ok(finished) => {
            step.success = Some(finished.success.clone());
            step.end(StepState::Done, &finished.message);
        }
        Err(Stop::Pending(awaited)) => {
            step.state = StepState::Running;
            step.report(awaited);
        }
        Err(Stop::Failed(error)) => {
            step.suspects.clone_from(&error.suspects);
            step.end(StepState::Failed, &error.to_string());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_between_attempts_doubles_up_to_five_minutes() {
        let seconds = [1, 2, 3, 4, 5, u8::MAX].map(|failed| retry_pause(failed).as_secs());
        assert_eq!(seconds, [30, 60, 120, 240, 300, 300]);
    }
}
