//! Removes the add-ons when their stack is deleted.

use std::process::ExitCode;

use gco_cfn::{EmptyBucket, Provider};
use gco_converge::{stack, tasks};

fn main() -> ExitCode {
    gco_cfn::serve(module_path!(), |aws| {
        Provider::new()
            .resource(&[EmptyBucket::TYPE], EmptyBucket::new(&aws))
            .any_resource(stack::Teardown { aws: aws.clone() })
            .tasks(move |task| tasks::respond(aws.clone(), task))
    })
}
