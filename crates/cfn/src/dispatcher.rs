//! Routes each of Lambda's events to a resource, the waiter's poll or the task handler.
//!
//! Invariants:
//! - A custom-resource request is answered or handed to the waiter, whether its handler returns, fails, panics or
//!   hangs. If neither is possible the invocation fails, so that Lambda retries it. Only a repeated delivery may go
//!   unanswered, when another is at work on the request or has ended it.
//! - The response URL is read before the rest of the event, so that a malformed request is answered too.
//! - A handler runs only under the resource's [`Lease`], and so never beside that of a newer request.
//! - The physical id is chosen before any work, and stays the same through every poll of the request.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep, timeout_at};
use tracing::Span;

use crate::budget::Budget;
use crate::call::{Caller, RequestStatus, superseded, unfinished};
use crate::current::SawRollback;
use crate::event::{Envelope, Event};
use crate::history::Entry;
use crate::lease::{Acquired, Claim, Lease};
use crate::supervisor::{Fault, supervise};
use crate::waiter::{Poll, Record};
use crate::{Attributes, Error, Provider, Task, Waiter, answer, placeholder, properties};

/// What Lambda says about one invocation.
pub struct Invocation {
    /// When Lambda ends the invocation.
    pub deadline: Instant,
    /// The function that the waiter calls back, with any version or alias.
    pub function_arn: String,
    /// Where a reader of the stack's events finds this invocation's log.
    pub log: String,
}

/// Turns events into calls of a [`Provider`]'s handlers, and their results into answers.
pub struct Dispatcher {
    provider: Provider,
    waiter: Option<Waiter>,
    workers: Handle,
}

impl Dispatcher {
    /// Handlers run on `workers`. Without a `waiter`, pending work is polled only until the invocation ends.
    pub fn new(provider: Provider, waiter: Option<Waiter>, workers: Handle) -> Self {
        Self { provider, waiter, workers }
    }

    /// Serves one event. For a custom-resource event, an error means that no answer was delivered and Lambda should
    /// retry.
    pub async fn handle(&self, event: Value, invocation: &Invocation) -> Result<Value, Error> {
        let result = if let Some(envelope) = Envelope::read(&event) {
            self.request(&envelope, event, invocation).await.map(|()| Value::Null)
        } else if let Some(poll) = event.get("GcoWaiter") {
            self.poll(properties::from_value(poll.clone())?, invocation).await
        } else {
            self.task(event, invocation).await
        };
        result.inspect_err(|error| tracing::error!(errorType = error.error_type, %error, "failed"))
    }

    async fn task(&self, event: Value, invocation: &Invocation) -> Result<Value, Error> {
        let handler = self.provider.tasks.clone().ok_or_else(|| {
            Error::typed(
                "InvalidEvent",
                "this function takes custom-resource events, which have a ResponseURL",
            )
        })?;
        let budget = Budget::new(Instant::now(), invocation.deadline, None);
        let work = async move { handler(Task { event, deadline: budget.work }).await };
        supervise(&self.workers, budget.cutoff, work).await.map_err(Fault::into_error)?
    }

    async fn request(&self, envelope: &Envelope, raw: Value, invocation: &Invocation) -> Result<(), Error> {
        let received = SystemTime::now();
        let mut caller = match self.caller(envelope, &raw) {
            Ok(caller) => caller,
            // The Create was refused in the same way.
            Err(_) if placeholder::is_deleted_by(envelope, &raw) => {
                return send_answer(envelope, None, Ok(Attributes::new()), invocation).await;
            }
            Err(error) => return send_answer(envelope, None, Err(error), invocation).await,
        };
        let request = &caller.event.request;
        tracing::info!(requestType = ?request.request_type, resourceType = request.resource_type, "received");
        let mut record = Record::new(raw, received, caller.event.service_timeout);
        let budget = record.budget(invocation.deadline);
        let result = match self.acquire(&caller, false, budget).await {
            Acquired::Held(lease) => {
                let result = self.begin(&mut caller, &lease, &mut record, budget, invocation).await;
                lease.release(caller.report(result.as_ref().map(Result::is_ok)), budget.end).await;
                let Some(result) = result else { return Ok(()) };
                result
            }
            Acquired::Duplicate | Acquired::Superseded { ended: true } => {
                tracing::info!("another delivery answers this request");
                return Ok(());
            }
            Acquired::Superseded { ended: false } => Err(superseded()),
            Acquired::Busy => {
                Err(Error::new("an earlier request for this resource has not stopped; try again"))
            }
        };
        send_answer(envelope, record.answered_id(), result, invocation).await?;
        if let Some(waiter) = self.waiter.as_ref().filter(|_| record.progress.is_some()) {
            let _ = timeout_at(budget.end - Duration::from_millis(200), waiter.forget(&envelope.key())).await;
        }
        Ok(())
    }

    /// Works on a new request. Returns `None` once the waiter has it.
    async fn begin(
        &self,
        caller: &mut Caller<'_>,
        lease: &Lease,
        record: &mut Record,
        budget: Budget,
        invocation: &Invocation,
    ) -> Option<Result<Attributes, Error>> {
        let key = caller.envelope.key();
        if self.joined_duplicate(&key, budget, invocation).await {
            return None;
        }
        match caller.admit(lease, record, budget).await {
            Ok(true) => {}
            ended => return Some(ended.map(|_| Attributes::new())),
        }
        loop {
            let pause = match caller.call(lease, record, budget).await {
                RequestStatus::Finished(result) => return Some(result),
                RequestStatus::ResumeAfter(pause) => pause,
            };
            match &self.waiter {
                Some(waiter) => {
                    let handed_over = waiter.hand_over(&key, record, &invocation.function_arn);
                    let error = with_time_to_answer(budget, handed_over).await.err()?;
                    return Some(Err(Error::new(format_args!("the waiter could not take over: {error}"))));
                }
                None if Instant::now() + pause < budget.work => sleep(pause).await,
                None => {
                    return Some(
                        record.fail(unfinished("the function's time ran out, and it has no waiter", record)),
                    );
                }
            }
        }
    }

    fn caller<'a>(&'a self, envelope: &'a Envelope, raw: &Value) -> Result<Caller<'a>, Error> {
        Span::current().record("stack", &envelope.stack_id).record("resource", &envelope.logical_id);
        let event = Arc::new(Event::decode(envelope, raw)?);
        let handler = self.provider.handler(&event.request.resource_type)?;
        let aws = self.waiter.as_ref().map(Waiter::aws);
        Ok(Caller {
            envelope,
            event,
            handler,
            workers: &self.workers,
            aws,
            wrote: false,
            saw_rollback: SawRollback::default(),
        })
    }

    async fn acquire(&self, caller: &Caller<'_>, resumed: bool, budget: Budget) -> Acquired {
        let Some(waiter) = self.waiter.as_ref().filter(|_| caller.handler.needs_lease()) else {
            return Acquired::Held(Lease::default());
        };
        let claim =
            Claim::new(waiter.bucket(), &caller.event.request, Entry::new(caller.envelope, &caller.event));
        Box::pin(claim.acquire(resumed, budget.work)).await
    }

    /// Whether the waiter already has this request, from an earlier delivery of the same event. If S3 or Step
    /// Functions is slow to say, the answer is no: handlers are safe to call twice.
    async fn joined_duplicate(&self, key: &str, budget: Budget, invocation: &Invocation) -> bool {
        let Some(waiter) = &self.waiter else { return false };
        let join = async {
            let record = waiter.load(key).await.ok()??;
            waiter.start(key, &record, &invocation.function_arn).await.ok()
        };
        let timeout = (budget.work.saturating_duration_since(Instant::now()) / 4).min(Duration::from_secs(5));
        let joined = matches!(tokio::time::timeout(timeout, join).await, Ok(Some(())));
        if joined {
            tracing::info!("joined the waiter of an earlier delivery");
        }
        joined
    }

    async fn poll(&self, poll: Poll, invocation: &Invocation) -> Result<Value, Error> {
        let waiter = self.waiter.as_ref();
        let waiter =
            waiter.ok_or_else(|| Error::new("WAITER_STATE_MACHINE_ARN or STATE_BUCKET is not set"))?;
        let done = json!({ "Done": true, "WaitSeconds": 0 });
        let Some(mut record) = waiter.load(&poll.key).await? else { return Ok(done) };
        let envelope =
            Envelope::read(&record.event).ok_or_else(|| Error::new("the stored event is damaged"))?;

        let budget = record.budget(invocation.deadline);
        let before = record.progress.clone();
        let status = match (self.caller(&envelope, &record.event), poll.give_up) {
            (Err(error), _) => RequestStatus::Finished(Err(error)),
            (Ok(_), Some(why)) => RequestStatus::Finished(record.fail(unfinished(&why, &record))),
            (Ok(caller), None) => self.resume(caller, &mut record, budget).await,
        };
        match status {
            RequestStatus::ResumeAfter(pause) => {
                if record.progress != before {
                    waiter.save(&poll.key, &record).await?;
                }
                Ok(json!({ "Done": false, "WaitSeconds": pause.as_secs() }))
            }
            RequestStatus::Finished(result) => {
                send_answer(&envelope, record.answered_id(), result, invocation).await?;
                let _ = timeout_at(budget.end - Duration::from_millis(200), waiter.forget(&poll.key)).await;
                Ok(done)
            }
        }
    }

    async fn resume(&self, mut caller: Caller<'_>, record: &mut Record, budget: Budget) -> RequestStatus {
        match self.acquire(&caller, true, budget).await {
            Acquired::Held(lease) => {
                let status = caller.call(&lease, record, budget).await;
                let succeeded = match &status {
                    RequestStatus::Finished(result) => Some(result.is_ok()),
                    RequestStatus::ResumeAfter(_) => None,
                };
                lease.release(caller.report(succeeded), budget.end).await;
                status
            }
            Acquired::Superseded { .. } => RequestStatus::Finished(Err(superseded())),
            Acquired::Duplicate | Acquired::Busy => caller.pause(record),
        }
    }
}

async fn send_answer(
    envelope: &Envelope,
    chosen_id: Option<&str>,
    result: Result<Attributes, Error>,
    invocation: &Invocation,
) -> Result<(), Error> {
    let body = answer::body(envelope, chosen_id, result, &invocation.log);
    answer::deliver(&envelope.response_url, &body, invocation.deadline).await
}

/// Lets `call` run past the cutoff, by at most half of the time that is reserved for the answer.
async fn with_time_to_answer(
    budget: Budget,
    call: impl Future<Output = Result<(), Error>>,
) -> Result<(), Error> {
    let grace = (budget.end.saturating_duration_since(budget.cutoff) / 2).min(Duration::from_secs(10));
    timeout_at(budget.cutoff + grace, call).await.unwrap_or_else(|_| {
        Err(Error::new("S3 or Step Functions did not answer; check the function's network path to both"))
    })
}
