//! A value read from an object.

use std::time::Duration;

use gco_cfn::Attributes;
use gco_cfn::properties::Timeout;
use gco_k8s::{Object, Progress};
use gco_resume::{Failure, Stop};
use serde::Deserialize;
use serde_json::Value;

use crate::context::Context;
use crate::jsonpath::Template;
use crate::kind::{Kind, Resumable};
use crate::properties::Common;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
/// How long to wait for an unknown type, whose CRD may still be on its way. After that it counts as a misspelling.
const UNKNOWN_TYPE_TIMEOUT: Duration = Duration::from_secs(20);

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
    type SavedState = ();

    fn check(&self) -> Result<Value, Failure> {
        self.template().map(|_| Value::Null)
    }

    fn target(&self) -> String {
        "value".into()
    }

    fn time_limit(&self, common: &Common) -> Option<Duration> {
        Some(common.timeout.or(self.timeout_seconds).map_or(DEFAULT_TIMEOUT, |timeout| timeout.0))
    }

    async fn converge(&self, _: Option<&Self>, context: &Context<'_>, (): &mut ()) -> Resumable<Attributes> {
        let resource = match context.cluster.resource_named(&self.object_type).await {
            Err(error) if error.is_unknown_kind() && context.elapsed < UNKNOWN_TYPE_TIMEOUT => {
                return Err(Stop::Pending(error.to_string()));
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
        let value = context.cluster.watch_object(&object, context.deadline, read).await?.done()?;
        Ok(Attributes::new().with("Value", value).no_echo(object.is("", "Secret")))
    }

    async fn remove(&self, _: &Context<'_>, (): &mut ()) -> Resumable<()> {
        Ok(())
    }
}

impl ObjectValue {
    fn template(&self) -> Result<Template, Failure> {
        Template::parse(&self.json_path).map_err(|problem| {
            Failure::permanent(format_args!(
                "JsonPath {} is invalid: {problem}; write it as for kubectl, such as .data.colour",
                self.json_path
            ))
        })
    }
}
