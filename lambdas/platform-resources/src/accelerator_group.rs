//! `Custom::AcceleratorSecurityGroup`: Global Accelerator never deletes the group that it makes in a VPC, and
//! that group would block the VPC's own delete.

use std::time::Duration;

use gco_aws::{Aws, security_groups};
use gco_cfn::{Call, Error, Outcome, Request, Resource};
use serde::Deserialize;

const GROUP_NAME: &str = "GlobalAccelerator";
const POLL_INTERVAL: Duration = Duration::from_secs(5);

/// Does nothing until its Delete, which deletes the VPC's `GlobalAccelerator` security group once that is unused.
pub struct AcceleratorGroup {
    aws: Aws,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
pub struct Properties {
    vpc_id: String,
}

impl AcceleratorGroup {
    /// The resource type in a template.
    pub const TYPE: &str = "Custom::AcceleratorSecurityGroup";

    /// Works in `aws`'s region.
    pub fn new(aws: &Aws) -> Self {
        Self { aws: aws.clone() }
    }

    async fn remove(&self, vpc_id: &str) -> Result<(), gco_aws::Error> {
        let Some(id) = security_groups::find(&self.aws, vpc_id, GROUP_NAME).await? else { return Ok(()) };
        let deleted = security_groups::delete(&self.aws, &id).await;
        deleted.map_err(|error| error.about(format_args!("Global Accelerator's security group {id}")))
    }
}

impl Resource for AcceleratorGroup {
    type Properties = Properties;
    type State = ();

    /// EC2's filters take wildcards, which would reach other VPCs.
    fn validate(&self, _: &Request, properties: &Properties) -> Result<(), Error> {
        match properties.vpc_id.strip_prefix("vpc-") {
            Some(rest) if rest.bytes().all(|byte| byte.is_ascii_alphanumeric()) => Ok(()),
            _ => Err(Error::new("VpcId: give the id of one VPC, such as vpc-0123456789abcdef0")),
        }
    }

    fn physical_id(&self, _: &Request, properties: &Properties) -> String {
        format!("{}/{GROUP_NAME}", properties.vpc_id)
    }

    fn replaces(&self, old: &Properties, new: &Properties) -> bool {
        old.vpc_id != new.vpc_id
    }

    async fn create(&self, _: Call<Self>) -> Result<Outcome<()>, Error> {
        Ok(Outcome::done())
    }

    async fn delete(&self, call: Call<Self>) -> Result<Outcome<()>, Error> {
        self.validate(&call.request, &call.properties)?;
        match self.remove(&call.properties.vpc_id).await {
            Ok(()) => Ok(Outcome::done()),
            // The accelerator's network interfaces go some minutes after its last endpoint.
            Err(error) if error.is_transient() || error.has_code("DependencyViolation") => {
                Ok(Outcome::pending((), error.to_string(), POLL_INTERVAL))
            }
            Err(error) => Err(error.into()),
        }
    }
}
