//! The custom-resource protocol, against servers on loopback.

mod answers;
#[path = "../../../aws/tests/aws/loopback.rs"]
mod loopback;
mod probe;
mod properties;
mod waiter;
