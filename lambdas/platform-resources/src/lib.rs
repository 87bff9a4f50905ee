//! Custom resources that only the regional platform needs.

mod accelerator_group;
mod ssm_values;

pub use accelerator_group::AcceleratorGroup;
pub use ssm_values::SsmValues;
