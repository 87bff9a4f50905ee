//! What a deployment keeps in AWS: parameters, its ledger and inputs in the bucket, and executions.

mod executions;
mod ledger;
pub(crate) mod metrics;
mod owner;
mod parameters;
mod records;
mod ticket;

pub(crate) use self::executions::{Machine, lambda_message};
pub use self::executions::{Verdict, verdict};
pub(crate) use self::ledger::{Ending, Holder, Ledger, Reason, Request};
pub(crate) use self::owner::owning_stack;
pub use self::parameters::Deployment;
pub(crate) use self::parameters::{Parameters, parameter};
pub(crate) use self::records::Records;
pub(crate) use self::ticket::Ticket;

/// A setting that the provider stack gives its functions.
pub(crate) fn setting(name: &str) -> Result<String, crate::Error> {
    optional_setting(name).ok_or_else(|| crate::Error::lasting(format!("the function's {name} is not set")))
}

pub(crate) fn optional_setting(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
