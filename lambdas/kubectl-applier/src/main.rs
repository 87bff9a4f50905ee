//! Applies, validates and removes manifests.

use std::process::ExitCode;

use gco_cfn::Provider;
use gco_converge::{standalone, tasks};

fn main() -> ExitCode {
    gco_cfn::serve(module_path!(), |aws| {
        Provider::new()
            .any_resource(standalone::Manifests { aws: aws.clone() })
            .tasks(move |task| tasks::work(tasks::Worker::KubectlApplier, aws.clone(), task))
    })
}
