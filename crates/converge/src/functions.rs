//! What each of the add-ons' six Lambda functions serves.
//!
//! They are assembled here, and not in each `main`, because a future is compiled in the crate that boxes it. So the
//! engine is compiled once and not six times, and the linker still drops what a binary does not use.

use gco_aws::Aws;
use gco_cfn::{EmptyBucket, Provider};

use crate::tasks::{self, Worker};
use crate::{stack, standalone};

/// Starts a run for a stack's Create or Update, and concludes it.
pub fn orchestrator(aws: Aws) -> Provider {
    outside_the_vpc(aws.clone()).any_resource(stack::Trigger { aws })
}

/// Removes the add-ons when their stack is deleted.
pub fn teardown(aws: Aws) -> Provider {
    let provider = outside_the_vpc(aws.clone()).resource(&[EmptyBucket::TYPE], EmptyBucket::new(&aws));
    provider.any_resource(stack::Teardown { aws })
}

/// Applies, validates and removes manifests.
pub fn kubectl_applier(aws: Aws) -> Provider {
    worker(Worker::KubectlApplier, aws.clone()).any_resource(standalone::Manifests { aws })
}

/// Installs, validates and removes Helm releases.
pub fn helm_installer(aws: Aws) -> Provider {
    worker(Worker::HelmInstaller, aws.clone()).any_resource(standalone::Charts { aws })
}

/// Publishes the Gateway's endpoint. With `GCO_ROLE=guard`, outside the VPC, every resource is a [`stack::Guard`].
pub fn ga_registration(aws: Aws) -> Provider {
    let (provider, guard) = (worker(Worker::GaRegistration, aws.clone()), stack::Guard { aws: aws.clone() });
    match std::env::var("GCO_ROLE").as_deref() {
        Ok("guard") => provider.any_resource(guard),
        _ => {
            provider.resource(&["Custom::GaDeregistration"], guard).any_resource(standalone::Endpoint { aws })
        }
    }
}

/// Makes plans, and serves nothing else.
pub fn planner(aws: Aws) -> Provider {
    Provider::new().tasks(move |task| crate::planner::serve(aws.clone(), task))
}

fn worker(worker: Worker, aws: Aws) -> Provider {
    Provider::new().tasks(move |task| tasks::work(worker, aws.clone(), task))
}

fn outside_the_vpc(aws: Aws) -> Provider {
    Provider::new().tasks(move |task| tasks::respond(aws.clone(), task))
}
