//! A `HelmChart`'s `Patches` and `Images`.

use gco_chart::patch::{Image, Patch};
use gco_resume::Failure;
use serde_json::Value;

use crate::properties::documents;

pub fn patches(given: Option<&Value>) -> Result<Vec<Patch>, Failure> {
    items("Patches", given, |item| {
        let body = item.get("patch").or(item.get("Patch")).filter(|body| !body.is_string());
        if given.is_some_and(Value::is_array) && body.is_some_and(may_have_been_typed) {
            return Err(
                "`patch` must be text here (write `patch: |`), because it has a number or a boolean, \
                        and CloudFormation turns those into strings"
                    .into(),
            );
        }
        Patch::from_value(item).map_err(|error| error.to_string())
    })
}

pub fn images(given: Option<&Value>) -> Result<Vec<Image>, Failure> {
    items("Images", given, |item| Image::from_value(item).map_err(|error| error.to_string()))
}

/// Reads a list, or the text of one.
fn items<T>(
    property: &str,
    given: Option<&Value>,
    read: impl Fn(Value) -> Result<T, String>,
) -> Result<Vec<T>, Failure> {
    let mut found = match given {
        Some(Value::String(text)) => documents(property, text)?,
        other => other.into_iter().cloned().collect(),
    };
    let items = match &mut found[..] {
        [] => Vec::new(),
        [Value::Array(items)] => std::mem::take(items),
        _ => {
            return Err(Failure::permanent(format_args!(
                "{property} must be a list, or the YAML or JSON text of one"
            )));
        }
    };
    let read = |(position, item)| {
        read(item)
            .map_err(|problem| Failure::permanent(format_args!("{property}, item {position}: {problem}")))
    };
    (1..).zip(items).map(read).collect()
}

/// Whether a string in it is what CloudFormation makes of a number or a boolean.
fn may_have_been_typed(value: &Value) -> bool {
    match value {
        Value::String(text) => matches!(serde_json::from_str(text), Ok(Value::Bool(_) | Value::Number(_))),
        Value::Array(items) => items.iter().any(may_have_been_typed),
        Value::Object(map) => map.values().any(may_have_been_typed),
        _ => false,
    }
}
