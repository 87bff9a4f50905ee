//! Installs, validates and removes Helm releases.

use std::process::ExitCode;

use gco_cfn::Provider;
use gco_converge::{standalone, tasks};

fn main() -> ExitCode {
    gco_cfn::serve(module_path!(), |aws| {
        Provider::new()
            .any_resource(standalone::Charts { aws: aws.clone() })
            .tasks(move |task| tasks::work(tasks::Worker::HelmInstaller, aws.clone(), task))
    })
}
