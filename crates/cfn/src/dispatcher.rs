//! Receives Lambda's events, and routes each to a resource, the waiter's poll or the task handler.
//!
//! Invariants:
//! - A custom-resource request is answered or handed to the waiter, whether its handler returns, fails, panics or
//!   hangs. If neither is possible the invocation fails, so that Lambda retries it.
//! - The response URL is read before the rest of the event, so that a malformed request is answered too.
//! - The physical id is chosen before any work, and stays the same through every poll of the request.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use gco_aws::Aws;
use lambda_runtime::{Diagnostic, LambdaEvent, service_fn};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::runtime::{Builder, Handle};
use tokio::time::{Instant, sleep, timeout_at};
use tracing::{Instrument, Span, field};

use crate::answer;
use crate::budget::{self, Budget};
use crate::event::{Envelope, Event, salvage};
use crate::provider::CallArguments;
use crate::supervisor::{Fault, supervise};
use crate::waiter::{PendingOutcome, Poll, Record};
use crate::{Attributes, Error, Outcome, Provider, RequestType, Task, Waiter, logging, properties};

const HANDLER_STACK_BYTES: usize = 16 << 20;
/// Step Functions refuses a cause of more than 32,768 characters.
const MAX_TASK_ERROR: usize = 16 << 10;

/// Runs a function until Lambda stops it. Call it from a plain `main`, with `module_path!()` to
/// name the crate whose log lines are wanted.
///
/// `build` cannot fail, because a function that does not start leaves CloudFormation waiting:
/// report bad settings from the handlers.
pub fn serve(module: &str, build: impl FnOnce(Aws) -> Provider) -> ExitCode {
    logging::init(module);
    match run(Box::new(build)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!(%error, "the function cannot run");
            ExitCode::FAILURE
        }
    }
}

/// Not generic, so that the Lambda runtime and the AWS configuration are compiled here, and not again in each `main`.
fn run(build: Box<dyn FnOnce(Aws) -> Provider + '_>) -> Result<(), lambda_runtime::Error> {
    // Handlers get a runtime of their own, so that they cannot starve the timers and sockets that answer.
    let workers = Builder::new_multi_thread().thread_stack_size(HANDLER_STACK_BYTES).enable_all().build()?;
    let aws = workers.block_on(Aws::load(None, None))?;
    let waiter = Waiter::from_env(&aws);
    let provider = workers.block_on(async { build(aws) });
    let dispatcher = Dispatcher::new(provider, waiter, workers.handle().clone());

    let service = service_fn(async |LambdaEvent { payload, context }: LambdaEvent<Box<RawValue>>| {
        let config = &context.env_config;
        let invocation = Invocation {
            deadline: budget::to_instant(context.deadline()),
            function_arn: context.invoked_function_arn.clone(),
            log: format!("log group {}, stream {}", config.log_group, config.log_stream),
        };
        let span = tracing::error_span!(
            "invocation",
            requestId = context.request_id,
            xrayTraceId = context.xray_trace_id,
            stack = field::Empty,
            resource = field::Empty,
        );
        let handled = async { dispatcher.handle(salvage(&payload)?, &invocation).await };
        handled.instrument(span).await.map_err(|error| Diagnostic {
            error_message: answer::shorten(&error.message, MAX_TASK_ERROR),
            error_type: error.error_type,
        })
    });
    let result = Builder::new_current_thread().enable_all().build()?.block_on(lambda_runtime::run(service));
    workers.shutdown_background();
    result
}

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

/// Whether a request is finished after one call of its handler.
enum RequestStatus {
    Finished(Result<Attributes, Error>),
    ResumeAfter(Duration),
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
        let (event, physical_id) = match self.admit(envelope, &raw, invocation).await {
            Ok(Some(admitted)) => admitted,
            Ok(None) => return send_answer(envelope, None, Ok(Attributes::new()), invocation).await,
            Err(error) => return send_answer(envelope, None, Err(error), invocation).await,
        };
        let mut record = Record::new(raw, physical_id, budget::give_up_at(received, event.service_timeout));
        let give_up_at = budget::to_instant(record.give_up_at);
        let budget = Budget::new(Instant::now(), invocation.deadline, Some(give_up_at));
        let key = envelope.key();
        if self.joined_duplicate(&key, budget, invocation).await {
            return Ok(());
        }
        let result = loop {
            let pause = match self.call_handler(&event, &mut record, budget).await {
                RequestStatus::Finished(result) => break result,
                RequestStatus::ResumeAfter(pause) => pause,
            };
            match &self.waiter {
                Some(waiter) => {
                    let handed_over = waiter.hand_over(&key, &record, &invocation.function_arn);
                    let Err(error) = with_time_to_answer(budget, handed_over).await else { return Ok(()) };
                    let error = Error::new(format_args!("the waiter could not take over: {error}"));
                    send_answer(envelope, Some(&record.physical_id), Err(error), invocation).await?;
                    let _ = timeout_at(budget.end - Duration::from_millis(200), waiter.forget(&key)).await;
                    return Ok(());
                }
                None if Instant::now() + pause < budget.work => sleep(pause).await,
                None => break Err(unfinished("the function's time ran out, and it has no waiter", &record)),
            }
        };
        send_answer(envelope, Some(&record.physical_id), result, invocation).await
    }

    /// The decoded event and its physical id, or `None` for the Delete of what was never created.
    async fn admit(
        &self,
        envelope: &Envelope,
        raw: &Value,
        invocation: &Invocation,
    ) -> Result<Option<(Arc<Event>, String)>, Error> {
        if envelope.physical_id.as_deref().is_some_and(answer::is_never_created)
            && raw["RequestType"] == "Delete"
        {
            return Ok(None);
        }
        let event = decode(envelope, raw)?;
        let request = &event.request;
        tracing::info!(requestType = ?request.request_type, resourceType = request.resource_type, "received");
        let (handler, shared) = (self.provider.handler(&request.resource_type)?, event.clone());
        let give_up_at = budget::to_instant(budget::give_up_at(SystemTime::now(), event.service_timeout));
        let cutoff = Budget::new(Instant::now(), invocation.deadline, Some(give_up_at)).cutoff;
        let admitted = supervise(&self.workers, cutoff, async move { handler.admit(&shared).await }).await;
        Ok(Some((event, admitted.map_err(Fault::into_error)??)))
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
        let event = decode(&envelope, &record.event);

        let give_up_at = budget::to_instant(record.give_up_at);
        let budget = Budget::new(Instant::now(), invocation.deadline, Some(give_up_at));
        let before = record.progress.clone();
        let status = match (event, poll.give_up) {
            (Err(error), _) => RequestStatus::Finished(Err(error)),
            (Ok(_), Some(why)) => RequestStatus::Finished(Err(unfinished(&why, &record))),
            (Ok(event), None) => self.call_handler(&event, &mut record, budget).await,
        };
        match status {
            RequestStatus::ResumeAfter(pause) => {
                if record.progress != before {
                    waiter.save(&poll.key, &record).await?;
                }
                Ok(json!({ "Done": false, "WaitSeconds": pause.as_secs() }))
            }
            RequestStatus::Finished(result) => {
                send_answer(&envelope, Some(&record.physical_id), result, invocation).await?;
                let _ = timeout_at(budget.end - Duration::from_millis(200), waiter.forget(&poll.key)).await;
                Ok(done)
            }
        }
    }

    /// Calls the handler once, and notes its progress in `record`.
    async fn call_handler(&self, event: &Arc<Event>, record: &mut Record, budget: Budget) -> RequestStatus {
        let handler = match self.provider.handler(&event.request.resource_type) {
            Ok(handler) => handler,
            Err(error) => return RequestStatus::Finished(Err(error)),
        };
        let arguments = CallArguments {
            physical_id: record.physical_id.clone(),
            state: record.progress.as_ref().map(|progress| progress.state.clone()),
            deadline: budget.work,
            give_up_at: budget::to_instant(record.give_up_at),
        };
        let shared = event.clone();
        match supervise(&self.workers, budget.cutoff, async move { handler.run(&shared, arguments).await })
            .await
        {
            Ok(Ok(Outcome::Pending { state, waiting_for, interval })) => {
                tracing::info!(waitingFor = waiting_for, "pending");
                record.progress = Some(PendingOutcome { state, waiting_for, interval });
            }
            // A handler that has returned `Pending` before can resume from that state, so one overrun does not fail
            // the request.
            Err(Fault::Overran) if record.progress.is_some() => {
                tracing::warn!("the turn did not end in time")
            }
            Ok(Ok(Outcome::Done(_))) if event.request.request_type == RequestType::Delete => {
                return RequestStatus::Finished(Ok(Attributes::new()));
            }
            Ok(Ok(Outcome::Done(attributes))) => return RequestStatus::Finished(Ok(attributes)),
            Ok(Err(error)) => return RequestStatus::Finished(Err(error)),
            Err(fault) => return RequestStatus::Finished(Err(fault.into_error())),
        }
        record.next_pause().map(RequestStatus::ResumeAfter).unwrap_or_else(|| {
            let why =
                format!("not finished within the ServiceTimeout of {} s", event.service_timeout.as_secs());
            RequestStatus::Finished(Err(unfinished(&why, record)))
        })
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

fn decode(envelope: &Envelope, raw: &Value) -> Result<Arc<Event>, Error> {
    Span::current().record("stack", &envelope.stack_id).record("resource", &envelope.logical_id);
    Event::decode(envelope, raw).map(Arc::new)
}

fn unfinished(why: &str, record: &Record) -> Error {
    match &record.progress {
        Some(progress) => Error::new(format_args!("{why}. Still waiting: {}", progress.waiting_for)),
        None => Error::new(why),
    }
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
