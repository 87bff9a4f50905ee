//! Work that stops at a deadline and is resumed by a later call, perhaps in another process.
//!
//! A Lambda invocation ends after 15 minutes, and a rollout may take longer. So every wait in gco has a deadline, and
//! reaching it is not an error.
//!
//! | Need | Use |
//! |---|---|
//! | Say "not done yet" | [`Resumable`] inside a crate, where `?` passes it up; [`Progress`] in a public signature |
//! | Keep a timeout across invocations | Store when it began, and ask [`clock::expiry`] |
//! | Try again | [`Backoff`], on errors that are [`Retryable`] |
//! | Read a timeout that a user wrote | [`parse_duration`] |
//! | Send many requests | [`concurrently`], [`try_concurrently`] |

mod backoff;
pub mod clock;
mod concurrency;
mod duration;
mod failure;
mod progress;

pub use backoff::Backoff;
pub use concurrency::{CONCURRENCY, concurrently, try_concurrently};
pub use duration::parse_duration;
pub use failure::{Failure, Retryable};
pub use progress::{Pending, Progress, Resumable, Stop};
