//! `Custom::InstanceProfileWait`: Auto Mode's instance profile outlives its cluster for a while, and IAM refuses to
//! delete a role that is in one.

use std::time::Duration;

use gco_aws::{Aws, During, NoneIf};
use gco_cfn::{Call, Error, Outcome, Resource};
use serde::Deserialize;

const POLL_INTERVAL: Duration = Duration::from_secs(5);

/// Does nothing until its Delete, which waits until a deleted cluster's node role is in no instance profile.
pub struct InstanceProfileWait {
    aws: Aws,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
pub struct Properties {
    cluster_name: String,
    role_name: String,
}

impl InstanceProfileWait {
    /// The resource type in a template.
    pub const TYPE: &str = "Custom::InstanceProfileWait";

    /// Looks for the cluster in `aws`'s region.
    pub fn new(aws: &Aws) -> Self {
        Self { aws: aws.clone() }
    }

    async fn first_profile(&self, role: &str) -> Result<Option<String>, gco_aws::Error> {
        let call =
            aws_sdk_iam::Client::new(self.aws.config()).list_instance_profiles_for_role().role_name(role);
        let answer = Box::pin(call.send()).await.during("iam:ListInstanceProfilesForRole");
        let profiles =
            answer.none_if("NoSuchEntity")?.into_iter().flat_map(|answer| answer.instance_profiles);
        Ok(profiles.map(|profile| profile.instance_profile_name).next())
    }
}

impl Resource for InstanceProfileWait {
    type Properties = Properties;
    type State = ();

    async fn create(&self, _: Call<Self>) -> Result<Outcome<()>, Error> {
        Ok(Outcome::done())
    }

    async fn delete(&self, call: Call<Self>) -> Result<Outcome<()>, Error> {
        let Properties { cluster_name, role_name } = &call.properties;
        // The rollback of the update that added this resource deletes it too, and the cluster then keeps its profile.
        if call.state.is_none() && !gco_eks::is_gone(&self.aws, cluster_name).await? {
            return Ok(Outcome::done());
        }
        let awaited = match self.first_profile(role_name).await {
            Ok(None) => return Ok(Outcome::done()),
            Ok(Some(profile)) => format!(
                "the role {role_name} is in the instance profile {profile}; remove it from there, and delete again"
            ),
            Err(error) if error.is_transient() => error.to_string(),
            Err(error) => return Err(error.into()),
        };
        Ok(Outcome::pending((), awaited, POLL_INTERVAL))
    }
}
