//! Reports stack and cluster drift, on a schedule.

use std::process::ExitCode;

use gco_cfn::Provider;

fn main() -> ExitCode {
    gco_cfn::serve(module_path!(), |aws| {
        Provider::new().tasks(move |task| drift_detector::check(aws.clone(), task))
    })
}
