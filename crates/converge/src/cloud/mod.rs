//! What a deployment keeps in AWS: parameters, its ledger and inputs in the bucket, and executions.

mod execution_input;
mod executions;
mod ledger;
pub(crate) mod metrics;
mod owner;
mod parameters;
mod records;

pub(crate) use self::execution_input::ExecutionInput;
pub(crate) use self::executions::{Machine, lambda_message};
pub use self::executions::{Verdict, verdict};
pub(crate) use self::ledger::{Ledger, Reason, Request, StackResource, TeardownDecision};
pub(crate) use self::owner::owning_stack;
pub use self::parameters::Deployment;
pub(crate) use self::parameters::{Parameters, parameter};
pub(crate) use self::records::Records;

/// A setting that the provider stack gives its functions.
pub(crate) fn setting(name: &str) -> Result<String, crate::Error> {
    optional_setting(name).ok_or_else(|| crate::Error::permanent(format!("the function's {name} is not set")))
}

pub(crate) fn optional_setting(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
