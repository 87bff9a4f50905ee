//! Registers a function's handlers, and calls a [`Resource`] with JSON in place of its own types.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::Value;
use tokio::time::Instant;

use crate::event::Event;
use crate::{Call, Error, Outcome, RequestType, Resource, answer, properties};

/// An event that is not from CloudFormation, such as a Step Functions task or a schedule.
pub struct Task {
    /// The payload, as it was sent.
    pub event: Value,
    /// Return by this time. A task that runs well past it fails with the type `DeadlineExceeded`.
    pub deadline: Instant,
}

impl Task {
    /// The event's `Action` field, if that is a string.
    pub fn action(&self) -> Option<&str> {
        self.event.get("Action")?.as_str()
    }
}

type TaskHandler = dyn Fn(Task) -> BoxFuture<'static, Result<Value, Error>> + Send + Sync;

/// What one function serves.
#[derive(Default)]
pub struct Provider {
    by_type: BTreeMap<String, Arc<dyn Handler>>,
    other_types: Option<Arc<dyn Handler>>,
    pub(crate) tasks: Option<Arc<TaskHandler>>,
}

impl Provider {
    /// Serves nothing until handlers are added.
    pub fn new() -> Self {
        Self::default()
    }

    /// Serves the resource types named in `types`, such as `Custom::Thing`.
    #[must_use]
    pub fn resource(mut self, types: &[&str], resource: impl Resource) -> Self {
        let handler: Arc<dyn Handler> = Arc::new(resource);
        self.by_type.extend(types.iter().map(|&name| (name.to_owned(), handler.clone())));
        self
    }

    /// Serves every type that [`Provider::resource`] has not named.
    #[must_use]
    pub fn any_resource(mut self, resource: impl Resource) -> Self {
        self.other_types = Some(Arc::new(resource));
        self
    }

    /// Serves every event that has no `ResponseURL` and is not the waiter's.
    #[must_use]
    pub fn tasks<F>(mut self, handler: impl Fn(Task) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Value, Error>> + Send + 'static,
    {
        self.tasks = Some(Arc::new(move |task| handler(task).boxed()));
        self
    }

    pub(crate) fn handler(&self, resource_type: &str) -> Result<Arc<dyn Handler>, Error> {
        self.by_type.get(resource_type).or(self.other_types.as_ref()).cloned().ok_or_else(|| {
            let served: Vec<_> = self.by_type.keys().map(String::as_str).collect();
            let served = if served.is_empty() { "no custom resources".to_owned() } else { served.join(", ") };
            Error::new(format_args!(
                "{resource_type} is not served by this ServiceToken, which serves {served}"
            ))
        })
    }
}

/// The parts of a [`Call`] that do not come from the event.
pub(crate) struct CallArguments {
    pub physical_id: String,
    pub state: Option<Value>,
    pub deadline: Instant,
    pub give_up_at: Instant,
}

/// A [`Resource`] with its types erased.
pub(crate) trait Handler: Send + Sync {
    fn needs_lease(&self) -> bool;

    /// The id that a Create with these properties would choose, unless it would refuse them.
    fn created_id(&self, event: &Event) -> Option<String>;

    /// Checks the properties and chooses the physical id, without side effects.
    fn admit<'a>(&'a self, event: &'a Event) -> BoxFuture<'a, Result<String, Error>>;

    fn run<'a>(
        &'a self,
        event: &'a Event,
        arguments: CallArguments,
    ) -> BoxFuture<'a, Result<Outcome<Value>, Error>>;
}

impl<R: Resource> Handler for R {
    fn needs_lease(&self) -> bool {
        R::NEEDS_LEASE
    }

    fn created_id(&self, event: &Event) -> Option<String> {
        let properties = decode_properties::<R>(event).ok()?;
        self.validate(&event.request, &properties).ok()?;
        answer::check_physical_id(self.physical_id(&event.request, &properties)).ok()
    }

    fn admit<'a>(&'a self, event: &'a Event) -> BoxFuture<'a, Result<String, Error>> {
        Box::pin(async move {
            let request = &event.request;
            let new = decode_properties::<R>(event)?;
            if request.request_type != RequestType::Delete {
                self.validate(request, &new)?;
            }
            let chosen = match request.physical_id.as_ref().filter(|id| !answer::is_never_created(id)) {
                None => self.physical_id(request, &new),
                Some(incoming) if request.request_type == RequestType::Delete => return Ok(incoming.clone()),
                Some(incoming) => {
                    let old = old_properties(self, event);
                    match self.replacement_id(request, old.as_ref(), &new).await? {
                        Some(replacement) => replacement,
                        None => return Ok(incoming.clone()),
                    }
                }
            };
            answer::check_physical_id(chosen)
        })
    }

    fn run<'a>(
        &'a self,
        event: &'a Event,
        arguments: CallArguments,
    ) -> BoxFuture<'a, Result<Outcome<Value>, Error>> {
        Box::pin(async move {
            let state = arguments.state.map(serde_json::from_value).transpose().map_err(|_| {
                Error::new("the provider changed while this request was pending; deploy the stack again")
            })?;
            let mut call = Call::<R> {
                request: event.request.clone(),
                physical_id: arguments.physical_id,
                properties: decode_properties::<R>(event)?,
                old_properties: old_properties(self, event),
                state,
                deadline: arguments.deadline,
                give_up_at: arguments.give_up_at,
            };
            // With rollback disabled, a refused Create is retried as an Update.
            if call.request.request_type == RequestType::Update
                && call.request.physical_id.as_deref().is_some_and(answer::is_never_created)
            {
                call.request.request_type = RequestType::Create;
                (call.request.physical_id, call.old_properties) = (None, None);
            }
            let outcome = match call.request.request_type {
                RequestType::Create => self.create(call).boxed(),
                RequestType::Update => self.update(call).boxed(),
                RequestType::Delete => self.delete(call).boxed(),
            };
            Ok(match outcome.await? {
                Outcome::Done(attributes) => Outcome::Done(attributes),
                Outcome::Pending { state, waiting_for, interval } => {
                    Outcome::pending(serde_json::to_value(state)?, waiting_for, interval)
                }
            })
        })
    }
}

fn decode_properties<R: Resource>(event: &Event) -> Result<R::Properties, Error> {
    properties::from_value(event.properties.clone()).map_err(|error| {
        let remedy = match event.request.request_type {
            RequestType::Delete => ". Correct them with an update, or retain the resource when deleting",
            _ => "",
        };
        Error::new(format_args!("invalid properties: {error}{remedy}"))
    })
}

fn old_properties<R: Resource>(resource: &R, event: &Event) -> Option<R::Properties> {
    let old = properties::from_value(event.old_properties.clone()?).ok()?;
    resource.validate(&event.request, &old).is_ok().then_some(old)
}
