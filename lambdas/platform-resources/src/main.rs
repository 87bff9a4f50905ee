//! Reads the platform's global inputs from another region, and on delete clears or awaits what would block it.

use std::process::ExitCode;

use gco_cfn::{EmptyBucket, Provider};
use platform_resources::{AcceleratorGroup, InstanceProfileWait, SsmValues};

fn main() -> ExitCode {
    gco_cfn::serve(module_path!(), |aws| {
        Provider::new()
            .resource(&[SsmValues::TYPE], SsmValues::new(&aws))
            .resource(&[AcceleratorGroup::TYPE], AcceleratorGroup::new(&aws))
            .resource(&[InstanceProfileWait::TYPE], InstanceProfileWait::new(&aws))
            .resource(&[EmptyBucket::TYPE], EmptyBucket::new(&aws))
    })
}
