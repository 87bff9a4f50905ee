//! The stacks' parameters: which a template has, those that the user gives, and how they map to an input.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use gco_converge::Input;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value, json};

use super::templates;
use crate::addons::stacks::Parameters;

/// CloudFormation's limit.
const VALUE_BYTES: usize = 4096;
/// The parameters besides `Bundle` and `Environment` that decide what is installed.
pub const OVERRIDES: [&str; 6] =
    ["Variables", "EnabledCharts", "Charts", "ImageReplacements", "KedaOperatorRoleArn", "Mirror"];

/// A template's parameters, with their defaults.
pub struct Declared {
    /// The option that sets them.
    flag: &'static str,
    defaults: Parameters,
}

impl Declared {
    pub fn of(flag: &'static str, template: &str) -> Result<Self> {
        let template = gco_yaml::from_str(template)?;
        let declared = template["Parameters"].as_object().into_iter().flatten();
        Ok(Self { flag, defaults: declared.map(|(key, it)| (key.clone(), text(&it["Default"]))).collect() })
    }

    pub fn of_addons() -> Result<Self> {
        Self::of("--param", templates::ADDONS)
    }

    pub fn has(&self, key: &str) -> bool {
        self.defaults.contains_key(key)
    }

    pub fn defaults(&self) -> &Parameters {
        &self.defaults
    }

    /// No error quotes a value, which may be secret.
    pub fn check(&self, parameters: &Parameters) -> Result<()> {
        for (key, value) in parameters {
            if !self.has(key) {
                let hint = gco_catalog::suggestion(key, self.defaults.keys().map(String::as_str));
                bail!("{}: the template has no parameter {key}; {hint}", self.flag);
            }
            if value.len() > VALUE_BYTES {
                bail!("{key} is over CloudFormation's {VALUE_BYTES} bytes; move it into the catalog");
            }
        }
        Ok(())
    }
}

pub fn from_pairs(flag: &str, pairs: &[String]) -> Result<Parameters> {
    let split =
        |pair: &String| pair.split_once('=').map(|(key, value)| (key.trim().to_owned(), value.to_owned()));
    pairs.iter().map(|pair| split(pair).with_context(|| format!("{flag} takes NAME=VALUE"))).collect()
}

/// `Variables` with `added` over it. The others keep their spelling, since `1.10` is not `1.1`.
pub fn with_variables(earlier: &str, added: &Parameters) -> Result<String> {
    let earlier = if earlier.trim().is_empty() { "{}" } else { earlier };
    let Ok(mut variables) = serde_json::from_str::<BTreeMap<String, Box<RawValue>>>(earlier) else {
        bail!(
            "--var: the stack's Variables is not JSON, so nothing can be added to it; use --param Variables=TEXT"
        );
    };
    for (name, value) in added {
        variables.insert(name.clone(), to_raw_value(value)?);
    }
    Ok(serde_json::to_string(&variables)?)
}

/// What the add-ons template passes to its resource.
pub fn input(parameters: &Parameters, region: &str) -> Result<Input> {
    let given = parameters.iter().filter(|(_, value)| !value.is_empty());
    let mut properties: Map<_, _> = given.map(|(key, value)| (key.clone(), json!(value))).collect();
    properties.insert("Region".into(), region.into());
    Ok(Input::from_event(&properties)?)
}

/// The parameters that ask for `input` again. Those about the stack itself, such as its deletion policy, are left out.
pub fn of_input(input: &Input, provider_mirror: &str) -> Parameters {
    let properties = json!(input);
    let keys = OVERRIDES.into_iter().chain(["Bundle", "Environment", "Gateway"]);
    let mut parameters: Parameters = keys.map(|key| (key.to_owned(), text(&properties[key]))).collect();
    if let Some(charts) = input.enabled_charts.as_ref().filter(|charts| !charts.is_empty()) {
        parameters.insert("EnabledCharts".into(), charts.join(","));
    }
    // The function fills that one in.
    if input.mirror.as_deref() == Some(provider_mirror) {
        parameters.insert("Mirror".into(), String::new());
    }
    parameters
}

fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Object(map) if map.is_empty() => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_input_maps_back_to_the_parameters_that_made_it() {
        let none = Declared::of_addons().unwrap().defaults;
        let some = [
            ("Bundle", "s3://a/b.zip"),
            ("Environment", "prod"),
            ("Variables", "a: 1.10"),
            ("Charts", "{web: {values: {on: 'false'}}}"),
            ("ImageReplacements", r#"{"{{A}}":"b"}"#),
            ("Mirror", "https://own.example"),
        ];
        for given in [&some[..], &[], &[("EnabledCharts", "[]")], &[("EnabledCharts", "a,b")]] {
            let mut wanted = none.clone();
            wanted.extend(given.iter().map(|&(key, value)| (key.into(), value.into())));
            let mut stored = input(&wanted, "us-east-1").unwrap();
            stored.mirror.get_or_insert("https://provider.example".into());
            for (key, value) in of_input(&stored, "https://provider.example") {
                assert_eq!(value, wanted[&key], "{key}");
            }
        }
    }

    #[test]
    fn a_variable_joins_the_others_as_they_were_written() {
        let added = [("b".to_owned(), "x\"y".to_owned())].into();
        assert_eq!(with_variables(r#"{"a": 1.10, "b": 2}"#, &added).unwrap(), r#"{"a":1.10,"b":"x\"y"}"#);
        assert!(with_variables("a: 1", &added).is_err());
    }
}
