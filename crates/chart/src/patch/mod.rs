//! Changes to a chart's objects after rendering, as Kustomize and Flux make them: strategic merges, JSON patches
//! and image overrides. Attach them with [`Chart::with_patches`](crate::Chart::with_patches).

mod apply;
mod image;
mod input;
mod merge;
mod merge_keys;
mod operations;
mod selector;
mod target;
mod unmatched;

use std::fmt;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};

pub(crate) use self::apply::Patcher;
pub use self::image::Image;
use self::input::Input;
use self::operations::Operation;
use self::target::{Identity, Target};
use crate::Error;
use crate::limits::{MIB, memory_size};

const MAX_TEXT_BYTES: usize = MIB;
const MAX_MEMORY_BYTES: usize = 8 * MIB;

/// A strategic merge or a JSON patch, and the objects that it is for. Its `Debug` form leaves out the contents.
///
/// It serialises as Flux writes it, and the same however it was spelled.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Patch {
    body: Body,
    optional: bool,
}

#[derive(Clone, PartialEq)]
enum Body {
    Operations(Target, Vec<Operation>),
    Merge(Target, Value),
    /// Strategic merges that each name their own object.
    Named(Vec<Value>),
}

impl Patch {
    /// Reads `{target, patch, optional}`, where `patch` is YAML or JSON text, or the list or map that it holds.
    /// Errors name the field, and quote nothing from the patch but its keys and paths.
    pub fn from_value(value: Value) -> Result<Self, Error> {
        Self::read(value).map_err(Error::Input)
    }

    fn read(value: Value) -> Result<Self, String> {
        if value.get("op").is_some() || value.get("kind").is_some() {
            return Err("this is the body of a patch; put it under `patch`, beside its `target`".into());
        }
        let mut input = Input::new(value, "a patch", &["target", "patch", "optional"])?;
        let optional = input.flag("optional")?;
        let target = input.take("target").map(Target::read).transpose()?;
        let mut documents = documents(input.take("patch"))?;
        let body = match (target, documents.as_mut_slice()) {
            (_, []) => return Err(format!("`patch` is missing or empty; give {SHAPES}")),
            (Some(target), [Value::Array(items)]) => {
                Body::Operations(target, operations::read(std::mem::take(items))?)
            }
            (None, [Value::Array(_)]) => {
                return Err(
                    "`target` is missing; a list of operations needs one, such as {kind: Deployment}".into(),
                );
            }
            (Some(target), [document]) => {
                check_merge(document)?;
                Body::Merge(target, document.take())
            }
            (Some(_), _) => {
                return Err(
                    "`patch` holds several documents; with a `target`, make each a patch of its own".into()
                );
            }
            (None, _) => {
                documents.iter().try_for_each(|document| check_merge(document).and(check_named(document)))?;
                Body::Named(documents)
            }
        };
        Ok(Self { body, optional })
    }
}

const SHAPES: &str = "a list of JSON patch operations, or a map to merge";

fn documents(patch: Option<Value>) -> Result<Vec<Value>, String> {
    let too_large =
        || "`patch` is larger than the limit of 1 MiB of text or 8 MiB in memory; split it".to_owned();
    let mut documents = match patch {
        Some(Value::String(text)) if text.len() > MAX_TEXT_BYTES => return Err(too_large()),
        Some(Value::String(text)) => gco_yaml::documents(text.trim_start_matches('\u{feff}'))
            .map_err(|error| format!("`patch` is not valid YAML: {error}"))?,
        parsed => parsed.into_iter().collect(),
    };
    documents.iter_mut().try_for_each(|document| normalise(document, 0))?;
    if documents.iter().map(memory_size).sum::<usize>() > MAX_MEMORY_BYTES {
        return Err(too_large());
    }
    Ok(documents)
}

/// Makes whole numbers integers, as reading text does, so that the parsed form of a patch equals its text.
/// Refuses what no patch may hold.
fn normalise(value: &mut Value, depth: usize) -> Result<(), String> {
    if depth > gco_yaml::MAX_DEPTH {
        return Err(format!("`patch` nests deeper than the limit of {} levels", gco_yaml::MAX_DEPTH));
    }
    match value {
        Value::Array(items) => items.iter_mut().try_for_each(|item| normalise(item, depth + 1))?,
        Value::Object(map) => map.values_mut().try_for_each(|item| normalise(item, depth + 1))?,
        // Left as it is, it would become the password.
        Value::String(text) if text.contains("((secretsmanager:") || text.contains("((ssm:") => {
            return Err("`patch` holds a secret reference, which works only in values; pass it as a value, \
                        or have the patch name a Secret"
                .into());
        }
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number.as_f64().filter(|float| *float == (*float as i64) as f64) {
                *value = (whole as i64).into();
            }
        }
        _ => {}
    }
    Ok(())
}

fn check_merge(document: &Value) -> Result<(), String> {
    if !document.is_object() {
        return Err(format!("`patch` must hold {SHAPES}; a file's name goes in `path`"));
    }
    if document.get("op").is_some() && document.get("path").is_some() {
        return Err("`patch` is a single operation; put `- ` before it, to make it a list".into());
    }
    merge::check(document)
}

fn check_named(document: &Value) -> Result<(), String> {
    let Identity { version, kind, name, .. } = Identity::of(document);
    match [("apiVersion", version), ("kind", kind), ("metadata.name", name)].iter().find(|it| it.1.is_empty())
    {
        Some((field, _)) => Err(format!(
            "`patch` has no {field}; name its object by apiVersion, kind and metadata.name, or add a `target`"
        )),
        None => Ok(()),
    }
}

impl TryFrom<Value> for Patch {
    type Error = Error;

    fn try_from(value: Value) -> Result<Self, Error> {
        Self::from_value(value)
    }
}

impl Serialize for Patch {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut value = match &self.body {
            Body::Operations(target, operations) => json!({"target": target, "patch": operations}),
            Body::Merge(target, document) => json!({"target": target, "patch": document}),
            Body::Named(documents) if documents.len() == 1 => json!({"patch": documents[0]}),
            Body::Named(documents) => {
                json!({"patch": documents.iter().map(apply::as_json).collect::<Vec<_>>().join("\n---\n")})
            }
        };
        if self.optional {
            value["optional"] = true.into();
        }
        value.serialize(serializer)
    }
}

impl fmt::Debug for Patch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.body {
            Body::Operations(target, _) | Body::Merge(target, _) => write!(f, "Patch({target})"),
            Body::Named(documents) => write!(f, "Patch({} named)", documents.len()),
        }
    }
}

/// An image's tag and digest as they are written, with their marks.
pub(crate) fn version_of(reference: &str) -> &str {
    image::split(reference).1
}

/// Text for a message: on one line, without control characters, and not too long.
fn shown(text: &str) -> String {
    const MAX_CHARS: usize = 200;
    let escaped = |c: char| match c {
        '\\' | '"' | '\'' => c.to_string(),
        _ => c.escape_debug().to_string(),
    };
    let cut = text.chars().nth(MAX_CHARS).map(|_| "...".to_owned());
    text.chars().take(MAX_CHARS).map(escaped).chain(cut).collect()
}
