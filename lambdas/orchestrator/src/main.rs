//! Starts a convergence run for a stack create or update, and concludes it.

use std::process::ExitCode;

use gco_cfn::Provider;
use gco_converge::{stack, tasks};

fn main() -> ExitCode {
    gco_cfn::serve(module_path!(), |aws| {
        Provider::new()
            .any_resource(stack::Trigger { aws: aws.clone() })
            .tasks(move |task| tasks::respond(aws.clone(), task))
    })
}
