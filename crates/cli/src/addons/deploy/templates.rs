//! gco's two templates, and whether a stack has more than they do.

use anyhow::{Result, bail};
use serde_json::Value;

use crate::addons::stacks::{Stack, Stacks};

pub const ADDONS: &str = include_str!("../../../../../templates/addons.yaml");
pub const PROVIDER: &str = include_str!("../../../../../sam/template.yaml");

impl Stacks {
    /// Refuses a stack that somebody has added to. Replacing its template, or deleting it, would delete their part.
    pub async fn check_is_within(&self, stack: &Stack, template: &str) -> Result<()> {
        let theirs = gco_yaml::from_str(&self.template(stack).await?)?;
        let extras = extras(&theirs, &gco_yaml::from_str(template)?);
        if !extras.is_empty() {
            bail!("the stack {} has {}, which this gco's template lacks", stack.name, extras.join(", "));
        }
        Ok(())
    }
}

/// The resources that only `theirs` has, and the further properties of its custom resources.
fn extras(theirs: &Value, ours: &Value) -> Vec<String> {
    let mut extras = Vec::new();
    for (id, resource) in theirs["Resources"].as_object().into_iter().flatten() {
        let own = &ours["Resources"][id];
        if own.is_null() {
            extras.push(id.clone());
        } else if own["Type"].as_str().is_some_and(|kind| kind.starts_with("Custom::")) {
            let properties = resource["Properties"].as_object().into_iter().flat_map(|map| map.keys());
            let further = properties.filter(|key| own["Properties"].get(key).is_none());
            extras.extend(further.map(|key| format!("{id}.{key}")));
        }
    }
    extras
}
