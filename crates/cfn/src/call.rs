//! Calls a request's handler, and stops it once its request no longer counts.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use gco_aws::Aws;
use gco_resume::clock;
use tokio::runtime::Handle;
use tokio::time::{sleep, timeout_at};

use crate::budget::{self, Budget};
use crate::current::{Current, SawRollback, Writes};
use crate::event::{Envelope, Event};
use crate::history::Report;
use crate::lease::{Interruption, Lease};
use crate::placeholder::{self, Deletion};
use crate::provider::{CallArguments, Handler};
use crate::supervisor::{Fault, supervise};
use crate::waiter::{PendingOutcome, Record};
use crate::{Attributes, Error, Outcome, RequestType, cancellation};

/// How long a write may be in flight. Dropping its handler sooner would not stop it from landing.
const WRITE_TIME: Duration = Duration::from_secs(10);
/// For what a dropped handler does in the background, such as releasing its locks. Lambda freezes an idle process.
const DROP_TIME: Duration = Duration::from_millis(1500);
/// How long a Delete looks for what may never have been made.
const BEST_EFFORT_TIME: Duration = Duration::from_secs(45);

/// Whether a request is finished after one call of its handler.
pub(crate) enum RequestStatus {
    Finished(Result<Attributes, Error>),
    ResumeAfter(Duration),
}

/// Calls the handler of one request, during one invocation.
pub(crate) struct Caller<'a> {
    pub envelope: &'a Envelope,
    pub event: Arc<Event>,
    pub handler: Arc<dyn Handler>,
    pub workers: &'a Handle,
    /// For asking CloudFormation whether it has cancelled the request.
    pub aws: Option<&'a Aws>,
    /// Whether any call may have written.
    pub wrote: bool,
    pub saw_rollback: SawRollback,
}

impl Caller<'_> {
    /// Checks the properties and chooses the physical id. False for a Delete of what was never made, or is gone.
    pub async fn admit(&self, lease: &Lease, record: &mut Record, budget: Budget) -> Result<bool, Error> {
        if lease.has_succeeded && self.event.request.request_type == RequestType::Delete {
            return Ok(false);
        }
        (record.origin.reverts, record.origin.has_succeeded) = (lease.reverts, lease.has_succeeded);
        record.origin.was_rollback = lease.was_rollback;
        let (handler, event, create_wrote) = (self.handler.clone(), self.event.clone(), lease.create_wrote);
        let admit = async move {
            let request = &event.request;
            if let (RequestType::Delete, Some(id)) = (request.request_type, &request.physical_id) {
                match placeholder::decide(id, &request.logical_id, handler.created_id(&event), create_wrote) {
                    Deletion::Ordinary => {}
                    Deletion::Nothing => return Ok(None),
                    Deletion::Undo { id, certain } => return Ok(Some((id, Some(certain)))),
                }
            }
            handler.admit(&event).await.map(|id| Some((id, None)))
        };
        let admit = self.current(record, Writes::default()).scope(admit);
        let admitted = supervise(self.workers, budget.cutoff, admit).await.map_err(Fault::into_error)??;
        let Some((id, undo)) = admitted else { return Ok(false) };
        record.physical_id = id;
        (record.origin.undoes_create, record.origin.best_effort) = (undo.is_some(), undo == Some(false));
        Ok(true)
    }

    /// Calls the handler once, and notes its progress in `record`.
    pub async fn call(&mut self, lease: &Lease, record: &mut Record, budget: Budget) -> RequestStatus {
        let probing = record.origin.best_effort && record.progress.is_none();
        let arguments = CallArguments {
            physical_id: record.physical_id.clone(),
            state: record.progress.as_ref().map(|progress| progress.state.clone()),
            deadline: if probing { budget.work.min(clock::after(BEST_EFFORT_TIME)) } else { budget.work },
            give_up_at: budget::to_instant(record.give_up_at),
        };
        let (handler, event, writes) = (self.handler.clone(), self.event.clone(), Writes::default());
        let started = writes.clone();
        let work = self.current(record, writes.clone()).scope(async move {
            started.open();
            handler.run(&event, arguments).await
        });
        let stop = async {
            tokio::select! {
                why = lease.interrupted() => why,
                () = cancellation::wait(self.aws, self.envelope, &self.event.request, record.origin.received) => {
                    Interruption::Superseded
                }
            }
        };
        let result = until(stop, &writes, supervise(self.workers, budget.cutoff, work)).await;
        self.wrote |= writes.any();
        let result = match result {
            Ok(result) => result,
            Err(Interruption::Superseded) => return RequestStatus::Finished(Err(superseded())),
            Err(Interruption::LeaseLost) => return self.pause(record),
        };
        RequestStatus::Finished(match result {
            Ok(Ok(Outcome::Pending { waiting_for, .. })) if probing && !self.wrote => {
                record.fail(Error::new(waiting_for))
            }
            Ok(Ok(Outcome::Pending { state, waiting_for, interval })) => {
                tracing::info!(waitingFor = waiting_for, "pending");
                record.progress = Some(PendingOutcome { state, waiting_for, interval });
                return self.pause(record);
            }
            // A handler that has returned `Pending` before can resume from that state, so one overrun does not fail
            // the request.
            Err(Fault::Overran) if record.progress.is_some() => {
                tracing::warn!("the turn did not end in time");
                return self.pause(record);
            }
            Ok(Ok(Outcome::Done(_))) if self.event.request.request_type == RequestType::Delete => {
                Ok(Attributes::new())
            }
            Ok(Ok(Outcome::Done(attributes))) => Ok(attributes),
            Ok(Err(error)) => record.fail(error),
            Err(fault) => record.fail(fault.into_error()),
        })
    }

    /// Leaves the request to a later call, if there is time for one.
    pub fn pause(&self, record: &Record) -> RequestStatus {
        record.next_pause().map(RequestStatus::ResumeAfter).unwrap_or_else(|| {
            let seconds = self.event.service_timeout.as_secs();
            let why = format!("not finished within the ServiceTimeout of {seconds} s");
            RequestStatus::Finished(record.fail(unfinished(&why, record)))
        })
    }

    /// What the history is to keep of these calls.
    pub fn report(&self, succeeded: Option<bool>) -> Report {
        Report { wrote: self.wrote, succeeded, saw_rollback: self.saw_rollback.get() }
    }

    fn current(&self, record: &Record, writes: Writes) -> Current {
        let saw_rollback = self.saw_rollback.clone();
        Current { request: self.event.request.clone(), origin: record.origin, writes, saw_rollback }
    }
}

/// Runs `work` unless `stop` comes first. Then it lets no write begin, and returns when the others have landed.
async fn until<T>(
    stop: impl Future<Output = Interruption>,
    writes: &Writes,
    work: impl Future<Output = T>,
) -> Result<T, Interruption> {
    let why = {
        let mut work = pin!(work);
        let why = tokio::select! {
            result = &mut work => return Ok(result),
            why = stop => why,
        };
        tracing::warn!(?why, "stopping");
        writes.close();
        if let (Interruption::Superseded, Some(latest)) = (why, writes.latest()) {
            let _ = timeout_at(latest + WRITE_TIME, work).await;
        }
        why
    };
    if writes.any() {
        sleep(DROP_TIME).await;
    }
    Err(why)
}

pub(crate) fn superseded() -> Error {
    Error::new("stopped, because CloudFormation has cancelled this request or sent a newer one")
}

pub(crate) fn unfinished(why: &str, record: &Record) -> Error {
    match &record.progress {
        Some(progress) => Error::new(format_args!("{why}. Still waiting: {}", progress.waiting_for)),
        None => Error::new(why),
    }
}
