//! Reads what to check from the event and the function's environment.

use gco_cfn::{Error, properties};
use gco_converge::status::Deployment;
use serde::Deserialize;
use serde_json::Value;

/// What one invocation checks: the function's settings, unless the event names something else.
pub(crate) struct Target {
    pub stack: Option<String>,
    pub project: Option<String>,
    pub repair: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "PascalCase")]
struct Event {
    stack_name: Option<String>,
    project_name: Option<String>,
    repair: Option<bool>,
}

pub(crate) fn setting(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl Target {
    pub fn read(event: Value) -> Result<Self, Error> {
        let is_schedule = event.is_null() || event.get("detail-type").is_some();
        let event: Event = if is_schedule { Event::default() } else { properties::from_value(event)? };
        let (stack, project) = match (event.stack_name, event.project_name) {
            (None, None) => (setting("STACK_NAME"), setting("PROJECT_NAME")),
            named => named,
        };
        if stack.is_none() && project.is_none() {
            return Err(Error::new("there is nothing to check; give StackName, ProjectName or both"));
        }
        let repair = event.repair.unwrap_or_else(|| setting("REPAIR").is_some_and(|value| value == "true"));
        Ok(Self { stack, project, repair })
    }

    pub fn deployment(&self, region: &str) -> Option<Deployment> {
        self.project.clone().map(|project| Deployment { project, region: region.to_owned() })
    }

    pub fn name(&self) -> &str {
        self.project.as_deref().or(self.stack.as_deref().map(crate::stacks::name_of)).unwrap_or_default()
    }
}
