//! `helm test`: runs the test hooks of a release's newest revision, and stores their results in its record.
//!
//! - A run has a journal of its own, so that an unchanged `upgrade_install` between two calls does not disturb it.
//! - That journal is stored before any test starts, and removed by the write that stores the results.
//! - A test passes only if its Job or Pod is seen to succeed.

use std::time::Duration;

use gco_k8s::Cluster;
use gco_resume::{Progress, Resumable, Stop, clock};
use jiff::Timestamp;
use serde::Serialize;
use tokio::time::Instant;

use crate::journal::{Goal, Journal, Phase};
use crate::operation::Operation;
use crate::session::Session;
use crate::store::Stored;
use crate::{Error, ReleaseId, Revision, Rollout, Status, hooks};

pub(crate) const EVENT: &str = "test";
/// A run that no call has continued for this long after its timeout starts again, since its results are old.
const ABANDONED_RUN: Duration = Duration::from_secs(20 * 60);

/// Which of a release's tests to run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TestSpec {
    /// Which release.
    pub id: ReleaseId,
    /// Bounds each test, counted across calls. Five minutes by default.
    pub timeout: Duration,
    /// Run only the hooks with these names, as with Helm's `--filter name=NAME`. Empty for all.
    pub include: Vec<String>,
    /// Leave out the hooks with these names, as with Helm's `--filter '!name=NAME'`.
    pub exclude: Vec<String>,
    /// Run nothing if the record shows that each of these tests passed when it last ran on this revision.
    pub skip_if_passed: bool,
    /// Replace an object of a test's name that did not come from a chart.
    pub take_ownership: bool,
}

impl TestSpec {
    /// A spec with Helm's defaults.
    pub fn new(id: ReleaseId) -> Self {
        Self {
            id,
            timeout: Rollout::default().timeout,
            include: Vec::new(),
            exclude: Vec::new(),
            skip_if_passed: false,
            take_ownership: false,
        }
    }

    /// The positions of the chosen tests among the record's hooks, in the order in which they run.
    fn select(&self, stored: &Stored) -> Vec<usize> {
        let is_chosen =
            |name| !self.exclude.contains(name) && (self.include.is_empty() || self.include.contains(name));
        let tests = hooks::in_order(&stored.record, EVENT).into_iter();
        tests.filter(|(_, hook)| is_chosen(&hook.name)).map(|(index, _)| index).collect()
    }
}

/// How a run of a release's tests ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use = "a test may have failed"]
pub struct TestReport {
    /// The revision that was tested.
    pub release: Revision,
    /// The tests that ran, in order. As in Helm, none runs after one that fails.
    pub tests: Vec<TestResult>,
    /// Why a test failed, with its template; `None` if all passed. It may quote what the cluster said.
    pub failure: Option<String>,
}

/// One test hook's result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TestResult {
    /// The hook's name, which is that of its object.
    pub name: String,
    /// The object's kind. Only Pods and Jobs run; any other kind succeeds once it is created.
    pub kind: String,
    /// In Helm's words: `Succeeded` or `Failed`.
    pub phase: String,
    /// When it began.
    pub started: Option<Timestamp>,
    /// When it ended.
    pub completed: Option<Timestamp>,
}

/// Runs the tests of the newest revision. One that fails or times out is no error: see [`TestReport::failure`].
pub async fn test(
    cluster: &Cluster,
    spec: &TestSpec,
    deadline: Instant,
) -> Result<Progress<TestReport>, Error> {
    let mut session = Session::new(cluster, &spec.id, deadline)?;
    let result = Box::pin(run(&mut session, spec)).await;
    session.close(result).await
}

async fn run(session: &mut Session, spec: &TestSpec) -> Resumable<TestReport, Error> {
    let (stored, selected) = loop {
        let history = session.store.history().await?;
        let Some(newest) = history.newest() else {
            let message = format!("release {} is not installed; check its name and namespace", spec.id);
            return Err(Error::Invalid(message).into());
        };
        let stored = session.store.load(newest.revision).await?;
        let selected = spec.select(&stored);
        let has_passed = |index: &usize| stored.record.hooks[*index].last_run.phase == "Succeeded";
        let is_due = !spec.skip_if_passed || stored.head.tests.is_some() || !selected.iter().all(has_passed);
        if selected.is_empty() || !is_due {
            return Ok(report(stored, &[], None));
        }
        if session.lock(&history).await? {
            break (stored, selected);
        }
    };
    let (revision, status) = (stored.head.revision, stored.head.status);
    if status.is_pending() || matches!(status, Status::Uninstalling | Status::Uninstalled) {
        let message = format!(
            "revision {revision} of release {} is {status}, so it cannot be tested; deploy the release first",
            spec.id
        );
        return Err(Error::Invalid(message).into());
    }

    let goal = Goal::Test { hooks: selected.clone() };
    let is_recent = |since| clock::age(since) < spec.timeout.saturating_add(ABANDONED_RUN);
    let journal =
        stored.head.tests.clone().filter(|journal| journal.goal == goal && is_recent(journal.since));
    let rollout =
        Rollout { timeout: spec.timeout, take_ownership: spec.take_ownership, ..Rollout::default() };
    let mut operation =
        Operation::new(session, stored, journal.unwrap_or_else(|| Journal::new(goal)), rollout);
    operation.save().await?;
    let failure = match hooks::run(&mut operation, EVENT).await {
        Ok(()) => Ok(None),
        Err(Stop::Failed(Error::Hook(failure))) => Ok(Some(failure)),
        Err(Stop::Failed(error)) if error.is_terminal() => Err(error),
        Err(stop) => return Err(stop),
    };

    let Operation { store, mut stored, journal, .. } = operation;
    journal.copy_hook_runs(&mut stored.record);
    stored.head.tests = None;
    store.replace(&mut stored).await?;
    let ended = |index: &usize| {
        journal
            .hook_runs()
            .any(|(hook, run)| hook == *index && matches!(run.phase, Phase::Succeeded | Phase::Failed))
    };
    Ok(report(stored, &selected.into_iter().filter(ended).collect::<Vec<_>>(), failure?))
}

fn report(Stored { head, record }: Stored, ran: &[usize], failure: Option<String>) -> TestReport {
    let time = |text: &Option<String>| text.as_deref()?.parse().ok();
    let tests = ran.iter().map(|index| &record.hooks[*index]).map(|hook| TestResult {
        name: hook.name.clone(),
        kind: hook.kind.clone(),
        phase: hook.last_run.phase.clone(),
        started: time(&hook.last_run.started_at),
        completed: time(&hook.last_run.completed_at),
    });
    TestReport { tests: tests.collect(), release: record.summary(head.labels), failure }
}
