//! The orchestrator's side of the history: a run's start and each attempt's end. Failures are only logged.

use std::time::Duration;

use gco_aws::Aws;
use gco_resume::clock;

use super::store::Store;
use super::{Origin, Outcome, Run, StepChange, event, origin_key};
use crate::cloud::{Deployment, ExecutionInput, Parameters, Records, optional_setting};
use crate::state::State;
use crate::{Error, Input, status};

/// With their texts' own limits, this keeps a task's result and an event far below 256 KiB.
const STEPS_RECORDED: usize = 200;
const ORIGIN_BYTES: usize = 4096;
/// The orchestrator has two minutes, and other things to do in them.
const TIMEOUT: Duration = Duration::from_secs(20);

/// How an attempt ended.
pub(crate) struct Ending<'a> {
    pub input: &'a ExecutionInput,
    pub execution: &'a str,
    pub outcome: Outcome,
    pub changes: Vec<StepChange>,
    pub failed_steps: Vec<String>,
}

/// What the steps of a finished attempt changed, and which of them failed.
pub(crate) fn summary(state: &State) -> (Vec<StepChange>, Vec<&str>) {
    let changes = state.steps.iter().filter_map(|step| {
        let change = step.success.as_ref()?.change.clone()?;
        let finished_at = clock::unix_seconds::of(step.finished_at?).ceil() as u64;
        Some(StepChange { step: step.name.clone(), change, finished_at })
    });
    let failed = state.steps.iter().filter(|step| step.state == crate::state::StepState::Failed);
    (changes.take(STEPS_RECORDED).collect(), failed.map(|step| &*step.name).take(STEPS_RECORDED).collect())
}

async fn or_warn<T>(what: &str, work: impl Future<Output = Result<T, Error>>) -> Option<T> {
    let result = tokio::time::timeout(TIMEOUT, Box::pin(work)).await;
    let result = result.unwrap_or_else(|_| Err(Error::transient("it took too long")));
    result.inspect_err(|error| tracing::warn!(%error, "{what}")).ok()
}

fn new_run(execution_input: &ExecutionInput, input: &Input, execution_arn: &str) -> Run {
    Run {
        epoch: execution_input.epoch,
        run: execution_input.generation,
        started_at: clock::now_millis() / 1000,
        undoing: execution_input.undoing,
        environment: input.environment.clone(),
        input: execution_input.input_ref.clone().unwrap_or_default(),
        bundle: input.bundle.clone(),
        execution_arn: execution_arn.to_owned(),
        log_group: optional_setting("AWS_LAMBDA_LOG_GROUP_NAME"),
        ..Run::default()
    }
}

/// Call it before SSM names the new run.
pub(crate) async fn started(aws: &Aws, execution_input: &ExecutionInput, input: &Input, execution: &str) {
    let deployment = execution_input.deployment();
    if execution_input.generation > 1 {
        or_warn("the previous run is not in the history", record_previous(aws, &deployment)).await;
    }
    let record = async {
        let (store, mut run) =
            (Store(Records::new(aws, &deployment)?), new_run(execution_input, input, execution));
        let (bucket, key) = (&store.0.bucket, origin_key(input.bundle.as_deref().unwrap_or_default()));
        let announced = if run.undoing { None } else { bucket.get(&key).await? };
        if let Some(stored) = announced.as_ref().filter(|stored| stored.body.len() <= ORIGIN_BYTES) {
            run.origin = serde_json::from_slice::<Origin>(&stored.body).unwrap_or_default();
        }
        store.create(&run).await?;
        // The next run with this bundle may be somebody else's.
        if let Some(stored) = announced {
            bucket.delete_if(&key, &stored.etag).await?;
        }
        Ok(())
    };
    or_warn("the run is not in the history", record).await;
}

/// A provider from before there was a history has left no record of its last run, which a rollback would need.
async fn record_previous(aws: &Aws, deployment: &Deployment) -> Result<(), Error> {
    let previous = ExecutionInput::load(&Parameters::new(aws, deployment)).await?;
    let (store, address) =
        (Store(Records::new(aws, deployment)?), previous.input_ref.clone().unwrap_or_default());
    if !store.0.holds(&address) || store.has(previous.run()).await? {
        return Ok(());
    }
    let (input, report) = (Records::load_input(aws, &address).await?, status::read(aws, deployment).await?);
    let outcome = match (report.is_healthy(), report.is_settled()) {
        (true, _) => Outcome::Succeeded,
        (false, true) => Outcome::Failed,
        (false, false) => Outcome::Running,
    };
    let info = report.run.unwrap_or_default();
    let run = Run {
        started_at: info.started_at,
        outcome,
        has_succeeded: outcome == Outcome::Succeeded,
        ..new_run(&previous, &input, &info.execution_arn)
    };
    store.create(&run).await
}

/// Records the attempt's end, publishes it, and expires old runs.
pub(crate) async fn ended(aws: &Aws, ending: &Ending<'_>) {
    let store = || Ok::<_, Error>(Store(Records::new(aws, &ending.input.deployment())?));
    let update = async { store()?.update(ending.input.run(), |run| ending.enter(run)).await };
    let record = or_warn("the run's end is not in the history", update).await.flatten();
    or_warn("the run's end was not published", event::publish(aws, ending, record.as_ref())).await;
    // Without its record, nothing would protect this run's input.
    if record.is_some() {
        or_warn("old runs were not expired", async { store()?.expire().await }).await;
    }
}

impl Ending<'_> {
    fn enter(&self, run: &mut Run) {
        // A step that is finished for this input stays so, and may have done its work in an earlier run.
        for change in self.changes.iter().filter(|change| change.finished_at >= run.started_at) {
            if !run.changes.contains(change) {
                run.changes.push(change.clone());
            }
        }
        run.changes.truncate(STEPS_RECORDED);
        let tells = match self.outcome {
            Outcome::Succeeded => self.input.only.is_empty(),
            Outcome::Failed => true,
            _ => run.outcome == Outcome::Running,
        };
        if tells {
            (run.outcome, run.failed_steps) = (self.outcome, self.failed_steps.clone());
            run.has_succeeded |= self.outcome == Outcome::Succeeded;
            run.execution_arn = self.execution.to_owned();
            run.finished_at = Some(clock::now_millis() / 1000);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_attempt_makes_a_run_a_success_and_no_later_one_undoes_that() {
        let mut run = Run::default();
        let mut end = |outcome, only: &[&str]| {
            let input =
                &ExecutionInput { only: only.iter().map(|&it| it.into()).collect(), ..Default::default() };
            Ending { input, execution: "", outcome, changes: Vec::new(), failed_steps: Vec::new() }
                .enter(&mut run);
            (run.outcome, run.has_succeeded)
        };
        assert_eq!(end(Outcome::Superseded, &[]), (Outcome::Superseded, false));
        assert_eq!(end(Outcome::Failed, &[]), (Outcome::Failed, false));
        assert_eq!(end(Outcome::Succeeded, &["web"]), (Outcome::Failed, false));
        assert_eq!(end(Outcome::Succeeded, &[]), (Outcome::Succeeded, true));
        assert_eq!(end(Outcome::Stopped, &[]), (Outcome::Succeeded, true));
        assert_eq!(end(Outcome::Failed, &["web"]), (Outcome::Failed, true));
    }
}
