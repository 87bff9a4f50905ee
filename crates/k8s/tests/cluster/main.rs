//! Tests against the test bed's API server: `scripts/bed run --no-aws -- cargo test -p gco-k8s`.

mod apply;
mod discovery;
mod faults;
mod lease;
mod proxy;
mod rules;
mod sets;
mod support;
mod waiting;
