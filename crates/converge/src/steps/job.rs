//! What a step is given, and what it returns.

use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use gco_resume::clock;
use tokio::time::Instant;

use crate::custody::Project;
use crate::state::{Attempt, State, Success};
use crate::{Desired, Engine, Error, Input, Resumable, text};

pub(crate) const APPLY_TIMEOUT: Duration = Duration::from_secs(600);
pub(crate) const DEFAULT_DELETE_TIMEOUT: Duration = Duration::from_secs(600);
/// A message names this many failures, and counts the rest.
pub(crate) const REASONS_SHOWN: usize = 20;
/// A step's entry in the history names this many objects, and counts the rest.
pub(crate) const CHANGES_SHOWN: usize = 5;
const CHANGE_CHARS: usize = 400;

/// What the steps of one attempt work from.
#[derive(Clone, Copy)]
pub(crate) struct Inputs<'a> {
    /// `None` in a teardown, which reads what to remove from the cluster's inventory.
    pub desired: Option<&'a Desired>,
    pub input: &'a Input,
    pub delete_timeout: Duration,
}

/// The work of one step, ready for the engine to run.
pub(crate) struct Job<'a> {
    /// The name of the step, its Lease and its status row.
    pub name: &'a str,
    /// How long the step may take in all, over any number of invocations.
    pub timeout: Duration,
    /// What the project wants. A job that takes over or drops objects in a run needs it.
    pub desired: Option<&'a Desired>,
    /// Whether it only removes things, and so may run behind a teardown's fence.
    pub removes: bool,
    /// Whether it may be tried without writes, and skipped if it succeeds so. It must change nothing outside the cluster.
    pub may_be_skipped: bool,
    /// Further attempts after a failure that may pass. Each has the whole timeout.
    pub retries: u8,
    /// Called again after a wait or a transient error.
    pub work: Box<dyn Fn(Context) -> BoxFuture<'a, Resumable<Finished>> + Send + Sync + 'a>,
}

impl<'a> Job<'a> {
    pub fn new<F>(name: &'a str, timeout: Duration, work: impl Fn(Context) -> F + Send + Sync + 'a) -> Self
    where
        F: Future<Output = Resumable<Finished>> + Send + 'a,
    {
        let work = Box::new(move |context| work(context).boxed());
        Self { name, timeout, desired: None, removes: false, may_be_skipped: false, retries: 0, work }
    }

    /// The same step, with other work.
    pub fn doing<'b, F>(self, work: impl Fn(Context) -> F + Send + Sync + 'b) -> Job<'b>
    where
        'a: 'b,
        F: Future<Output = Resumable<Finished>> + Send + 'b,
    {
        Job { desired: self.desired, removes: self.removes, ..Job::new(self.name, self.timeout, work) }
    }

    pub fn wanting(self, desired: Option<&'a Desired>) -> Self {
        Self { desired, ..self }
    }

    pub fn skippable(self) -> Self {
        Self { may_be_skipped: true, ..self }
    }

    pub fn removing(self) -> Self {
        Self { removes: true, ..self }
    }
}

/// What a job works with during one invocation.
#[derive(Clone)]
pub(crate) struct Context {
    /// Its writes stop if the step's Lease is lost.
    pub engine: Engine,
    /// Writes to the state fail once this is superseded. `None` for a [single action](crate::compat).
    pub attempt: Option<Attempt>,
    /// Every object is taken over and dropped through this.
    pub project: Project,
    pub deadline: Instant,
    /// Every write is refused, and any result but success is discarded. `project.head` has the steps' progress.
    pub is_trial: bool,
}

impl Context {
    /// Changes the state, unless this attempt has been superseded.
    pub async fn update(&self, change: impl Fn(&mut State) + Send + Sync) -> Result<(), Error> {
        let guarded = |state: &mut State| {
            self.attempt.as_ref().map_or(Ok(()), |attempt| state.check_owner(attempt))?;
            change(state);
            Ok(())
        };
        self.engine.store().update(guarded).await.map(drop)
    }

    /// The deadline, or `timeout` from now if that is sooner.
    pub fn within(&self, timeout: Duration) -> Instant {
        self.deadline.min(clock::after(timeout))
    }
}

/// A job's success, as the state and the status row show it.
pub(crate) struct Finished {
    pub success: Success,
    pub message: String,
}

impl Finished {
    pub fn new(status: &str, message: impl Into<String>) -> Self {
        Self { success: Success { status: status.to_owned(), ..Success::default() }, message: message.into() }
    }

    /// Notes what the step changed, unless that is empty.
    pub fn changing(mut self, change: &str) -> Self {
        self.success.change = (!change.is_empty()).then(|| text::shorten(change, CHANGE_CHARS));
        self
    }
}
