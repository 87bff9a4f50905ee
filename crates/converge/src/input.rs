//! A stack's input, how it is stored, and the checks on its names.

use std::collections::BTreeMap;
use std::path::PathBuf;

use gco_catalog::{Layer, Variables};
use gco_cfn::properties::{self, Timeout};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Map, Value, json};

use crate::Error;
use crate::cloud::Deployment;
use crate::facts::Facts;

/// Version 2 adds an environment, variables and facts. An input with none of them is still written as version 1, and
/// so keeps its digest.
const FORMAT_VERSION: u64 = 2;
const SINCE_VERSION_2: [&str; 2] = ["Environment", "Variables"];

/// What a deployment asks for: the properties of `Custom::HelmInstallCharts`.
///
/// It has no `Debug`, since chart values and replacements may be secret.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Input {
    /// The EKS cluster's name, not its ARN.
    pub cluster_name: String,
    /// The cluster's region.
    pub region: String,
    /// The region of the SSM parameter that gets the load balancer's host name. Empty means `region`.
    pub registry_region: String,
    /// Names the project's records in the cluster and in SSM.
    pub project_name: String,
    /// Any text. Changing it starts a run when nothing else has changed.
    #[serde(alias = "DeploymentTimestamp")]
    pub deployment_token: String,
    /// The `s3://` address of the catalog, manifests and local charts.
    pub bundle: Option<String>,
    /// One of the catalog's environments.
    pub environment: Option<String>,
    /// Values for `((var:NAME))`: a map, one JSON or YAML text, or a list of those.
    pub variables: Value,
    /// `None` leaves the choice to the catalog.
    pub enabled_charts: Option<Vec<String>>,
    /// Overrides by release name: a map, or one JSON or YAML text.
    pub charts: Value,
    /// The values of the manifests' `{{PLACEHOLDERS}}`.
    pub image_replacements: BTreeMap<String, String>,
    /// Goes into the values of each entry that has `role_arn_value`.
    pub keda_operator_role_arn: Option<String>,
    /// Where to fetch charts and CRD bundles in place of their own addresses.
    pub mirror: Option<String>,
    /// The Global Accelerator endpoint group to register the load balancer in. `None` registers nothing.
    pub endpoint_group_arn: Option<String>,
    /// `NAMESPACE/NAME`. By default, the one Gateway in the manifests.
    pub gateway: Option<String>,
    /// The path that Global Accelerator's health check requests.
    pub ga_health_check_path: Option<String>,
    /// Seconds between those checks.
    pub ga_health_check_interval: Option<i32>,
    /// How many checks in a row change an endpoint's health.
    pub ga_health_check_threshold: Option<i32>,
    /// Remove every other endpoint from the group, not only our own stale ones.
    pub ga_exclusive: Option<bool>,
    /// How long each of the two validations waits for readiness. Ten minutes by default.
    #[serde(serialize_with = "as_seconds")]
    pub validation_timeout: Option<Timeout>,
    /// Whether the stack waits for the run, and fails with it. By default it does not.
    pub wait_for_convergence: Option<bool>,
    /// The CLI's files of overrides, which merge after `charts`. They are never stored.
    #[serde(skip)]
    pub override_files: Vec<Layer>,
    /// The CLI's variables, which are stronger than `variables`. They are never stored.
    #[serde(skip)]
    pub variable_flags: Variables,
    /// For a check: a variable that is null, and has no other value, gets a stand-in.
    #[serde(skip)]
    pub stand_ins: bool,
    /// The CLI's mirror in a folder, which takes the place of `mirror`. It is never stored.
    #[serde(skip)]
    pub mirror_folder: Option<PathBuf>,
    /// For listing images: leave them as the charts and manifests name them, whatever `image_registry` says.
    #[serde(skip)]
    pub original_images: bool,
    /// The built-in variables and outputs that its plan uses. `Some` once it has been accepted.
    #[serde(skip)]
    pub(crate) facts: Option<Facts>,
}

fn as_seconds<S: Serializer>(timeout: &Option<Timeout>, serializer: S) -> Result<S::Ok, S::Error> {
    timeout.map(|timeout| timeout.0.as_secs_f64()).serialize(serializer)
}

impl Input {
    /// Reads the fields that it knows out of an event that has others too.
    pub fn from_event(event: &Map<String, Value>) -> Result<Self, Error> {
        let known = json!(Self::default());
        let fields = event.iter().filter(|(key, value)| known.get(key).is_some() && !value.is_null());
        Ok(properties::from_value(fields.map(|(key, value)| (key.clone(), value.clone())).collect())?)
    }

    /// The same properties as a new request, whose outputs and built-in variables are read again.
    #[must_use]
    pub fn reopened(self) -> Self {
        Self { facts: None, ..self }
    }

    /// Refuses a `ClusterName`, `ProjectName` or `Region` that a stack would.
    pub fn check_names(&self) -> Result<(), Error> {
        check_cluster_name(&self.cluster_name)?;
        check_project_name(&self.project_name)?;
        check_region("Region", &self.region)
    }

    pub(crate) fn deployment(&self) -> Deployment {
        Deployment { project: self.project_name.clone(), region: self.region.clone() }
    }

    pub(crate) fn registry_region(&self) -> &str {
        or_else(&self.registry_region, &self.region)
    }

    /// The bare names of the placeholders that it supplies.
    pub(crate) fn placeholders(&self) -> impl Iterator<Item = String> {
        placeholders(&self.image_replacements)
    }

    /// Refuses an input whose `Bundle` or `EnabledCharts` has turned empty. That would uninstall everything, and
    /// usually means that a deploy script lost a variable.
    pub(crate) fn check_follows(&self, earlier: &Self) -> Result<(), Error> {
        let lost = match (&earlier.bundle, &earlier.enabled_charts) {
            _ if self.bundle.is_some() || self.enabled_charts.is_some() => return Ok(()),
            (Some(_), _) => "Bundle",
            (None, Some(charts)) if !charts.is_empty() => "EnabledCharts",
            _ => return Ok(()),
        };
        Err(Error::permanent(format!(
            "{lost}: it has turned empty, which would remove the add-ons; give it again, or if that is what you \
             want, set EnabledCharts to []"
        )))
    }

    pub(crate) fn encode(&self) -> String {
        let mut input = json!(self);
        let facts = self.facts.as_ref().filter(|facts| !facts.is_empty());
        let is_first =
            facts.is_none() && SINCE_VERSION_2.iter().all(|key| input[key].is_null() || input[key] == "");
        if let Some(fields) = input.as_object_mut().filter(|_| is_first) {
            fields.retain(|key, _| !SINCE_VERSION_2.contains(&key.as_str()));
            return json!({"Version": 1, "Input": input}).to_string();
        }
        json!({"Version": FORMAT_VERSION, "Input": input, "Facts": facts}).to_string()
    }

    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        let stored: Value = serde_json::from_slice(bytes).ok()?;
        stored.get("Version")?.as_u64().filter(|&version| version <= FORMAT_VERSION)?;
        let facts = Option::<Facts>::deserialize(&stored["Facts"]).ok()?.unwrap_or_default();
        Some(Self { facts: Some(facts), ..Self::from_event(stored.get("Input")?.as_object()?).ok()? })
    }
}

pub(crate) fn placeholders(replacements: &BTreeMap<String, String>) -> impl Iterator<Item = String> {
    replacements.keys().map(|key| key.trim_matches(['{', '}', ' ']).to_owned())
}

pub(crate) fn or_else<'a>(text: &'a str, fallback: &'a str) -> &'a str {
    if text.is_empty() { fallback } else { text }
}

pub(crate) fn check_cluster_name(name: &str) -> Result<(), Error> {
    let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    if (1..=100).contains(&name.len()) && name.bytes().all(legal) {
        return Ok(());
    }
    Err(Error::permanent("ClusterName: give the EKS cluster's name, not its ARN or address"))
}

/// The name appears in SSM paths, ConfigMap and Lease names, and labels, so it must be valid in all of them.
pub(crate) fn check_project_name(name: &str) -> Result<(), Error> {
    let reserved = name.starts_with("aws") || name.starts_with("ssm");
    if name.len() <= 40 && is_label(name) && !reserved {
        return Ok(());
    }
    Err(Error::permanent(
        "ProjectName: give 1 to 40 lower-case letters, digits and inner hyphens, not starting with aws or ssm",
    ))
}

pub(crate) fn check_region(field: &str, region: &str) -> Result<(), Error> {
    if is_label(region) && region.contains('-') {
        return Ok(());
    }
    Err(Error::permanent(format!("{field}: give an AWS region, such as us-east-1")))
}

fn is_label(text: &str) -> bool {
    let legal = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    !text.is_empty() && text.bytes().all(legal) && !text.starts_with('-') && !text.ends_with('-')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stringified_properties_are_coerced_and_survive_storage() {
        let input: Input = properties::from_value(json!({
            "DeploymentTimestamp": 7,
            "EnabledCharts": "keda, kueue",
            "Bundle": "",
            "Charts": "{keda: {values: {on: false, text: 'false'}}}",
            "WaitForConvergence": "False",
            "ValidationTimeout": "2m",
        }))
        .unwrap();
        let input = Input::decode(input.encode().as_bytes()).unwrap();
        assert_eq!(input.deployment_token, "7");
        assert_eq!(input.enabled_charts.unwrap(), ["keda", "kueue"]);
        assert_eq!((input.bundle, input.wait_for_convergence), (None, Some(false)));
        assert_eq!(input.charts, "{keda: {values: {on: false, text: 'false'}}}");
        assert_eq!(input.validation_timeout.unwrap().0.as_secs(), 120);
    }

    #[test]
    fn a_misspelt_property_is_refused() {
        let error = properties::from_value::<Input>(json!({"EnabledChart": "keda"})).err().unwrap();
        assert!(error.to_string().contains("EnabledChart"), "{error}");
    }

    #[test]
    fn an_input_of_a_later_format_is_not_misread() {
        assert!(Input::decode(br#"{"Version":3,"Input":{}}"#).is_none());
    }

    #[test]
    fn only_an_input_that_uses_version_2_is_stored_as_it() {
        let stored = |input: &Input| serde_json::from_str::<Value>(&input.encode()).unwrap();
        let mut input: Input = properties::from_value(json!({"Environment": "", "Variables": ""})).unwrap();
        assert_eq!(stored(&input)["Version"], 1);
        assert_eq!(input.encode(), Input::default().encode());
        input.facts = Some([("var:vpc_id".into(), "vpc-1".into())].into());
        assert_eq!(stored(&input)["Version"], 2);
        assert_eq!(Input::decode(input.encode().as_bytes()).unwrap().facts, input.facts);
    }
}
