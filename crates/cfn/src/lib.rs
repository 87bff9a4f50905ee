//! The entry point of every function: the CloudFormation custom-resource protocol, and plain task events.
//!
//! ```text
//! fn main() -> ExitCode {
//!     gco_cfn::serve(module_path!(), |aws| {
//!         Provider::new()
//!             .resource(&["Custom::Thing"], Thing::new(aws))
//!             .tasks(|task| async move { Ok(json!({ "Action": task.action() })) })
//!     })
//! }
//! ```
//!
//! A [`Resource`] never talks to CloudFormation. Whether it returns, fails, panics or hangs, one
//! valid answer is sent in time. Work that is [`Outcome::pending`] continues through the waiter
//! machine named by `WAITER_STATE_MACHINE_ARN`, with its event kept in `STATE_BUCKET`. Without
//! those two variables it is polled for as long as the invocation lasts.
//!
//! With them, the newest request for a resource wins too: an older one is stopped, and the newer waits for that.

mod answer;
mod budget;
mod call;
mod cancellation;
mod current;
mod direction;
mod dispatcher;
mod empty_bucket;
mod error;
mod event;
mod history;
mod lease;
mod logging;
mod placeholder;
pub mod properties;
mod provider;
mod resource;
mod runtime;
mod stack;
mod supervisor;
mod waiter;

pub use answer::Attributes;
pub use current::Writes;
pub use direction::Direction;
pub use dispatcher::{Dispatcher, Invocation};
pub use empty_bucket::EmptyBucket;
pub use error::Error;
pub use event::{Request, RequestType};
pub use provider::{Provider, Task};
pub use resource::{Call, Outcome, Resource};
pub use runtime::serve;
pub use stack::Stack;
pub use waiter::Waiter;

/// The former name of [`Dispatcher`].
#[deprecated(note = "renamed to `Dispatcher`")]
pub type Edge = Dispatcher;
