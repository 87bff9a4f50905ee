//! What to publish, and where.

use gco_aws::Arn;

use crate::Error;

/// Where a deployment's endpoint is published.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    /// The `ProjectName`, which starts the names of the SSM parameters.
    pub project: String,
    /// The region of the cluster and its load balancer.
    pub region: String,
    /// The region whose Parameter Store gets the hostname.
    pub registry_region: String,
    /// The ARN of a Global Accelerator endpoint group. Blank counts as none.
    pub endpoint_group: Option<String>,
    /// The group is ours alone: every other endpoint is removed from it, whoever added it.
    pub exclusive: bool,
    /// Used only with an endpoint group.
    pub health_check: HealthCheck,
}

/// The endpoint group's health check, which is always HTTPS on port 443. Global Accelerator applies it to
/// instances and addresses only: a load balancer's health is that of its target groups.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HealthCheck {
    /// Starts with `/`, and has at most 255 characters. The default is `/api/v1/health`.
    pub path: String,
    /// 10 or 30, which is the default.
    pub interval_seconds: i32,
    /// How many checks in a row change an endpoint's health: 1 to 10, by default 3.
    pub threshold: i32,
}

/// The Gateway whose load balancer is meant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gateway {
    /// The EKS cluster's name.
    pub cluster: String,
    /// `namespace/name`
    pub name: String,
    /// The hostname in the Gateway's status. Without one, the ownership tags alone decide.
    pub address: Option<String>,
}

impl Default for HealthCheck {
    fn default() -> Self {
        Self { path: "/api/v1/health".into(), interval_seconds: 30, threshold: 3 }
    }
}

impl Target {
    /// A target with no endpoint group.
    pub fn new(
        project: impl Into<String>,
        region: impl Into<String>,
        registry_region: impl Into<String>,
    ) -> Self {
        Self {
            project: project.into(),
            region: region.into(),
            registry_region: registry_region.into(),
            endpoint_group: None,
            exclusive: false,
            health_check: HealthCheck::default(),
        }
    }

    /// Checks the settings without calling AWS, as `publish` does first.
    pub fn validate(&self) -> Result<(), Error> {
        let HealthCheck { path, interval_seconds, threshold } = &self.health_check;
        let is_path = path.starts_with('/') && path.len() <= 255 && made_of(path, r"-@:%_\+.~#?&/=");
        let is_region = |region: &str| region.contains('-') && made_of(region, "-");
        let group = self.endpoint_group.as_deref().unwrap_or_default().trim();
        let checks = [
            (
                made_of(&self.project, "_.-"),
                "ProjectName",
                &self.project as &dyn std::fmt::Debug,
                "letters, digits and _.-",
            ),
            (is_region(&self.region), "Region", &self.region, "a region, such as us-east-1"),
            (
                is_region(&self.registry_region),
                "RegistryRegion",
                &self.registry_region,
                "a region, such as us-east-2",
            ),
            (
                group.is_empty() || self.group().is_some(),
                "EndpointGroupArn",
                &group,
                "the ARN of an endpoint group",
            ),
            (is_path, "GaHealthCheckPath", path, "a URL path of at most 255 characters that starts with /"),
            (matches!(interval_seconds, 10 | 30), "GaHealthCheckInterval", interval_seconds, "10 or 30"),
            (matches!(threshold, 1..=10), "GaHealthCheckThreshold", threshold, "1 to 10"),
        ];
        match checks.into_iter().find(|(holds, ..)| !holds) {
            Some((_, field, value, wanted)) => {
                Err(Error::invalid(field, format!("it is {value:?}; give {wanted}")))
            }
            None => Ok(()),
        }
    }

    /// The endpoint group's ARN, or `None` if it is malformed. `publish` refuses a malformed one, so a delete has
    /// nothing to remove from it.
    pub(crate) fn group(&self) -> Option<&str> {
        self.endpoint_group.as_deref().map(str::trim).filter(|group| {
            Arn::parse(group).is_some_and(|arn| {
                let parts: Vec<&str> = arn.resource.split('/').collect();
                arn.service == "globalaccelerator"
                    && matches!(parts[..], ["accelerator", _, "listener", _, "endpoint-group", id] if !id.is_empty())
            })
        })
    }
}

fn made_of(text: &str, punctuation: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_setting_is_named() {
        let refusal = |change: fn(&mut Target)| {
            let mut target = Target::new("gco", "us-east-1", "us-east-2");
            change(&mut target);
            target.validate().err().map(|error| error.to_string()).unwrap_or_default()
        };
        assert_eq!(refusal(|target| target.endpoint_group = Some(" ".into())), "");
        assert_eq!(
            refusal(|target| target.health_check.interval_seconds = 20),
            "invalid GaHealthCheckInterval: it is 20; give 10 or 30"
        );
        assert!(refusal(|target| target.project = "a/b".into()).contains("ProjectName"));
        assert!(refusal(|target| target.registry_region.clear()).contains("RegistryRegion"));
        assert!(refusal(|target| target.health_check.path = "healthz".into()).contains("GaHealthCheckPath"));
        assert!(refusal(|target| target.health_check.threshold = 0).contains("GaHealthCheckThreshold"));
        let accelerator = |target: &mut Target| {
            target.endpoint_group = Some("arn:aws:globalaccelerator::111122223333:accelerator/a".into());
        };
        assert!(refusal(accelerator).contains("EndpointGroupArn"));
    }
}
