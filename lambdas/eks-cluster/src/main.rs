//! Serves `Custom::EksCluster`.

use std::process::ExitCode;

use eks_cluster::EksCluster;
use gco_cfn::Provider;

fn main() -> ExitCode {
    gco_cfn::serve(module_path!(), |aws| Provider::new().any_resource(EksCluster::new(aws)))
}
