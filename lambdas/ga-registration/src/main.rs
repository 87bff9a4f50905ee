//! Publishes the Gateway's endpoint. With `GCO_ROLE=guard`, outside the VPC, it is the delete guard instead.

use std::process::ExitCode;

use gco_cfn::Provider;
use gco_converge::{stack, standalone, tasks};

const GUARD_TYPE: &str = "Custom::GaDeregistration";

fn main() -> ExitCode {
    gco_cfn::serve(module_path!(), |aws| {
        let guard = stack::Guard { aws: aws.clone() };
        let provider = match std::env::var("GCO_ROLE").as_deref() {
            Ok("guard") => Provider::new().any_resource(guard),
            _ => Provider::new()
                .resource(&[GUARD_TYPE], guard)
                .any_resource(standalone::Endpoint { aws: aws.clone() }),
        };
        provider.tasks(move |task| tasks::work(tasks::Worker::GaRegistration, aws.clone(), task))
    })
}
