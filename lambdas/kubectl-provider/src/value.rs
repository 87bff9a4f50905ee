//! A value read from an object.

use std::time::Duration;

use gco_cfn::Attributes;
use gco_cfn::properties::Timeout;
use gco_k8s::{Object, Progress};
use serde::Deserialize;
use serde_json::Value;

use crate::failure::Failure;
use crate::jsonpath::Template;
use crate::lifecycle::{Kind, Step};
use crate::properties::Common;
use crate::turn::Turn;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
/// How long an unknown type may be a CRD that is still on its way, rather than a misspelling.
const TYPE_PATIENCE: Duration = Duration::from_secs(20);

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct ObjectValue {
    object_type: String,
    object_name: String,
    object_namespace: Option<String>,
    json_path: String,
    timeout_seconds: Option<Timeout>,
    allow_empty: Option<bool>,
}

impl Kind for ObjectValue {
    const PROPERTIES: &'static [&'static str] =
        &["ObjectType", "ObjectName", "ObjectNamespace", "JsonPath", "TimeoutSeconds", "AllowEmpty"];
    const WRITES: bool = false;
    type Memory = ();

    fn check(&self) -> Result<Value, Failure> {
        self.template().map(|_| Value::Null)
    }

    fn target(&self) -> String {
        "value".into()
    }

    fn time_limit(&self, common: &Common) -> Option<Duration> {
        Some(common.timeout.or(self.timeout_seconds).map_or(DEFAULT_TIMEOUT, |timeout| timeout.0))
    }

    async fn converge(&self, _: Option<&Self>, turn: &Turn<'_>, (): &mut ()) -> Step<Attributes> {
        let resource = match turn.cluster.resource_named(&self.object_type).await {
            Err(error) if error.is_unknown_kind() && turn.elapsed < TYPE_PATIENCE => {
                return Ok(Progress::Pending(error.to_string()));
            }
            resource => resource?,
        };
        let object =
            resource.reference(self.object_namespace.as_deref().unwrap_or("default"), &self.object_name);
        let template = self.template()?;
        let read = |live: Option<&Object>| match live.map(|live| template.render(live)) {
            None => Progress::Pending(format!("{object} does not exist")),
            Some(Some(value)) if !value.is_empty() || self.allow_empty != Some(false) => {
                Progress::Done(value)
            }
            Some(_) => Progress::Pending(format!("{object} has no value at {}", self.json_path)),
        };
        let value = turn.cluster.watch_object(&object, turn.deadline, read).await?;
        Ok(value.map(|value| Attributes::new().with("Value", value).no_echo(object.is("", "Secret"))))
    }

    async fn remove(&self, _: &Turn<'_>, (): &mut ()) -> Step<()> {
        Ok(Progress::Done(()))
    }
}

impl ObjectValue {
    fn template(&self) -> Result<Template, Failure> {
        Template::parse(&self.json_path).map_err(|problem| {
            Failure::new(format_args!(
                "JsonPath {} is invalid: {problem}; write it as for kubectl, such as .data.colour",
                self.json_path
            ))
        })
    }
}
