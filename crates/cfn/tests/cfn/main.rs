mod answers;
#[path = "../../../aws/tests/aws/loopback.rs"]
mod loopback;
mod probe;
mod properties;
mod waiter;
