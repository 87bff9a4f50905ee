//! Custom resources that only the regional platform needs.

mod accelerator_group;
mod instance_profile;
mod ssm_values;

pub use accelerator_group::AcceleratorGroup;
pub use instance_profile::InstanceProfileWait;
pub use ssm_values::SsmValues;
