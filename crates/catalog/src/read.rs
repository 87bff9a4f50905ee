//! Reads catalog fields as people spell them, and gives each one its single canonical form.

use std::collections::HashMap;

use gco_chart::images::{Prefix, Reference};
use indexmap::IndexSet;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::Exemption;
use crate::error::{Error, Place};
use crate::fields::{ENTRY, Field, Kind, suggest_key};
use crate::tree::{self, Body, Node};

const LONGEST_TIMEOUT_SECONDS: f64 = 24.0 * 3600.0;

/// Reads the nodes of one file or resource property.
pub(crate) struct Reader<'a> {
    pub file: &'a str,
}

impl Reader<'_> {
    pub fn place(&self, node: &Node) -> Place {
        Place::new(self.file, node.line)
    }

    pub fn error(&self, node: &Node, path: &str, message: impl AsRef<str>) -> Error {
        let separator = if path.is_empty() { "" } else { ": " };
        self.place(node).error(format_args!("{path}{separator}{}", message.as_ref()))
    }

    /// The members of a map whose keys must not repeat. Null is an empty map.
    pub fn members<'n>(&self, node: &'n Node, path: &str) -> Result<&'n [(Node, Node)], Error> {
        let members = match &node.body {
            Body::Map(members) => members.as_slice(),
            _ if node.is_null() => &[],
            _ => {
                return Err(self.error(
                    node,
                    path,
                    format!("expected `key: value` pairs, found {}", node.shape()),
                ));
            }
        };
        let mut seen = HashMap::new();
        for (key, _) in members {
            if let Some(line) = seen.insert(key.text(), key.line) {
                let first = line.map(|line| format!(" (first on line {line})")).unwrap_or_default();
                let message = format!("`{}` is repeated{first}; merge the two or remove one", key.text());
                return Err(self.error(key, path, message));
            }
        }
        Ok(members)
    }

    /// The canonical fields of a map. A null field stays null, so that an override can unset one.
    pub fn record(&self, node: &Node, path: &str, fields: &[Field]) -> Result<Map<String, Value>, Error> {
        self.members(node, path)?.iter().map(|(key, value)| self.field(key, value, path, fields)).collect()
    }

    pub fn field(
        &self,
        key: &Node,
        value: &Node,
        path: &str,
        fields: &[Field],
    ) -> Result<(String, Value), Error> {
        let name = key.text();
        // Kustomize's keys are in camelCase, beside ours in snake_case, so they may be written either way.
        let is_snake_case_of = |known: &str| {
            known.contains(char::is_uppercase)
                && name.contains('_')
                && name.replace('_', "") == known.to_lowercase()
        };
        let Some(field) = fields.iter().find(|field| field.name == name || is_snake_case_of(field.name))
        else {
            let hint = suggest_key(name, fields);
            return Err(self.error(key, path, format!("unknown key `{name}`; {hint}")));
        };
        let path = if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
        let value = if value.is_null() { Value::Null } else { self.value(value, &path, field.kind)? };
        Ok((field.name.to_owned(), value))
    }

    /// One chart's fields, which may come as JSON or YAML text.
    pub fn entry(&self, node: &Node, name: &str) -> Result<Map<String, Value>, Error> {
        match self.embedded(node, name)? {
            Some(parsed) => self.record(&parsed, name, ENTRY),
            None => self.record(node, name, ENTRY),
        }
    }

    /// Parses a string as a JSON or YAML document. CloudFormation turns a property's numbers and booleans
    /// into strings, so users pass a whole document as text to keep their types.
    pub fn embedded(&self, node: &Node, path: &str) -> Result<Option<Node>, Error> {
        let Body::Scalar { value: Value::String(text), .. } = &node.body else { return Ok(None) };
        let parsed = tree::document(path, text).map_err(|error| self.place(node).error(error))?;
        Ok(Some(parsed.unwrap_or_else(|| Node::from_json(&Value::Null)).on_line(node.line)))
    }

    /// The items of `values`, `patches` or `images`. The list, or an item, may come as JSON or YAML text.
    pub fn list(&self, node: &Node, path: &str) -> Result<Vec<Node>, Error> {
        let parsed = self.embedded(node, path)?;
        let items = parsed.as_ref().unwrap_or(node).items().iter().filter(|item| !item.is_null());
        let item = |item: &Node| {
            let parsed = self.embedded(item, path).ok().flatten();
            parsed.filter(|parsed| matches!(parsed.body, Body::Map(_))).unwrap_or_else(|| item.clone())
        };
        Ok(items.map(item).collect())
    }

    fn values(&self, node: &Node, path: &str) -> Result<Value, Error> {
        let value = |item: &Node| match item.to_value() {
            Value::String(file) if !file.trim().is_empty() && !file.trim().contains('\n') => Ok(file.into()),
            values @ Value::Object(_) => Ok(values),
            _ => Err(self.error(item, path, "expected the values, as `key: value` pairs, or a file's path")),
        };
        let mut items = self.list(node, path)?.iter().map(value).collect::<Result<Vec<_>, _>>()?;
        Ok(match items[..] {
            [] if self.embedded(node, path)?.is_some_and(|parsed| parsed.is_null()) => Value::Null,
            [Value::Object(_)] => items.remove(0),
            _ => items.into(),
        })
    }

    fn value(&self, node: &Node, path: &str, kind: Kind) -> Result<Value, Error> {
        let expected = |what: &str| {
            let found: String = node.text().trim().chars().take(80).collect();
            self.error(node, path, format!("expected {what}, found `{found}`"))
        };
        Ok(match kind {
            Kind::Verbatim | Kind::Text | Kind::TextOrNull => {
                if node.line.is_none() && node.to_value().is_f64() {
                    return Err(self.error(node, path, "a number loses its final zeros; put it in quotes"));
                }
                let text = self.scalar(node, path)?;
                // CloudFormation templates pass "" for a parameter that was left out.
                match kind {
                    _ if text.is_empty() => Value::Null,
                    Kind::Verbatim => node.text().into(),
                    _ => text.into(),
                }
            }
            Kind::Flag => flag(self.scalar(node, path)?).ok_or_else(|| expected("true or false"))?.into(),
            Kind::Count { min, max } => count(self.scalar(node, path)?)
                .filter(|count| (min..=max).contains(count))
                .ok_or_else(|| expected(&format!("a whole number from {min} to {max}")))?
                .into(),
            Kind::Duration => seconds(self.scalar(node, path)?)
                .ok_or_else(|| expected("a time from 1s to 24h, such as 10m, 1h30m or 600"))?
                .into(),
            Kind::Sha256 => {
                let text = self.scalar(node, path)?.to_ascii_lowercase();
                let hex = text.strip_prefix("sha256:").unwrap_or(&text);
                if hex.len() != 64 || !hex.bytes().all(|b| b.is_ascii_hexdigit()) {
                    return Err(expected("64 hex digits"));
                }
                hex.into()
            }
            Kind::Choice(choices) => {
                let text = self.scalar(node, path)?;
                let choice = choices.iter().find(|choice| choice.eq_ignore_ascii_case(text));
                (*choice.ok_or_else(|| expected(&format!("one of {}", choices.join(", "))))?).into()
            }
            Kind::Names => self.names(node, path)?.into(),
            Kind::Images | Kind::ImagePrefixes => {
                let read = |name| match kind {
                    Kind::Images => Reference::parse(name).map(String::from),
                    _ => image_prefix(name),
                };
                let names = self.names(node, path)?.into_iter().map(read).collect::<Result<Vec<_>, _>>();
                names.map_err(|error| self.error(node, path, error.to_string()))?.into()
            }
            Kind::Key => match (&node.body, node.text().trim()) {
                (Body::Scalar { .. }, "") => Value::Null,
                (_, text) if text.contains("PRIVATE KEY") => {
                    return Err(self.error(
                        node,
                        path,
                        "this is a private key, which does not belong in a project; give cosign.pub",
                    ));
                }
                (Body::Scalar { .. }, text) if flag(text).is_none() => text.into(),
                _ => {
                    let problem = "expected the path of a cosign public key, as in `verify: cosign.pub`, or its PEM text";
                    return Err(self.error(node, path, problem));
                }
            },
            Kind::FlagOrNames => match flag(node.text().trim()) {
                Some(flag) => flag.into(),
                None => self.names(node, path)?.into(),
            },
            Kind::ValuesPath => match &node.body {
                Body::List(keys) => {
                    keys.iter().map(|key| self.scalar(key, path)).collect::<Result<_, _>>()?
                }
                _ => dotted(self.scalar(node, path)?).into(),
            },
            Kind::Values => self.values(node, path)?,
            Kind::Items(fields) => self
                .list(node, path)?
                .iter()
                .map(|item| self.record(item, path, fields))
                .collect::<Result<_, _>>()?,
            Kind::Record(fields) => self.record(node, path, fields)?.into(),
            Kind::Patch => node.to_value(),
            Kind::Labels => {
                let label = |(key, value): &(Node, Node)| {
                    let text = self.scalar(value, path)?;
                    Ok((key.text().to_owned(), if value.is_null() { Value::Null } else { text.into() }))
                };
                self.members(node, path)?.iter().map(label).collect::<Result<Map<_, _>, Error>>()?.into()
            }
            Kind::Workloads => self
                .names(node, path)?
                .into_iter()
                .map(|name| self.workload(node, path, name))
                .collect::<Result<_, _>>()?,
            // Overrides are read twice, the second time in the form that the first gave them.
            Kind::Exemptions if Vec::<Exemption>::deserialize(node.to_value()).is_ok() => node.to_value(),
            Kind::Exemptions => self
                .names(node, path)?
                .into_iter()
                .map(|name| self.exemption(node, path, name))
                .collect::<Result<_, _>>()?,
            Kind::Records(fields) => node
                .items()
                .iter()
                .map(|item| self.full_record(item, path, fields, &[]))
                .collect::<Result<_, _>>()?,
            // The catalog reads these itself, to keep their order and lines.
            Kind::Charts(_) | Kind::Environments | Kind::Variables | Kind::Replacements => Value::Null,
            Kind::Unused => Value::Null,
        })
    }

    fn scalar<'n>(&self, node: &'n Node, path: &str) -> Result<&'n str, Error> {
        match node.body {
            Body::Scalar { .. } => Ok(node.text().trim()),
            _ => Err(self.error(node, path, format!("expected one value, found {}", node.shape()))),
        }
    }

    fn names<'n>(&self, node: &'n Node, path: &str) -> Result<Vec<&'n str>, Error> {
        let mut names = IndexSet::new();
        for item in node.items().iter().filter(|item| !item.is_null()) {
            names.extend(split_names(self.scalar(item, path)?));
        }
        Ok(names.into_iter().collect())
    }

    fn workload(&self, node: &Node, path: &str, text: &str) -> Result<Value, Error> {
        match text.split('/').collect::<Vec<_>>()[..] {
            [namespace, name] if !namespace.is_empty() && !name.is_empty() => {
                Ok(json!({"namespace": namespace, "name": name}))
            }
            _ => Err(self.error(node, path, format!("expected namespace/name, found `{text}`"))),
        }
    }

    fn exemption(&self, node: &Node, path: &str, text: &str) -> Result<Value, Error> {
        let expected = "expected Kind/name, Kind/namespace/name or Kind/*, such as Ingress/web";
        let exemption = Exemption::parse(text).map(|exemption| json!(exemption));
        exemption.ok_or_else(|| self.error(node, path, format!("{expected}, found `{text}`")))
    }

    /// A map that has each of `fields` that is not `optional`.
    pub fn full_record(
        &self,
        node: &Node,
        path: &str,
        fields: &[Field],
        optional: &[&str],
    ) -> Result<Value, Error> {
        let record = self.record(node, path, fields)?;
        let mut required = fields.iter().filter(|field| !optional.contains(&field.name));
        match required.find(|field| record.get(field.name).is_none_or(Value::is_null)) {
            Some(field) => Err(self.error(node, path, format!("`{}` is missing; add it", field.name))),
            None => Ok(record.into()),
        }
    }
}

/// A host, a repository or a whole image, as the start of images' names.
fn image_prefix(text: &str) -> Result<String, gco_chart::Error> {
    let repository = || Reference::parse(text).map(|image| image.name().to_owned());
    // `redis:7` is an image, although it could be a host and a port.
    match text.contains(['.', '/']) || text.starts_with("localhost") {
        true => Prefix::parse(text).map(String::from).or_else(|_| repository()),
        false => repository(),
    }
}

/// The names in comma-separated text.
pub(crate) fn split_names(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c == ',' || c.is_whitespace()).filter(|name| !name.is_empty())
}

pub(crate) fn flag(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "y" | "on" | "1" => Some(true),
        "false" | "no" | "n" | "off" | "0" => Some(false),
        _ => None,
    }
}

fn count(text: &str) -> Option<u64> {
    text.strip_suffix(".0").unwrap_or(text).replace('_', "").parse().ok()
}

fn seconds(text: &str) -> Option<u64> {
    let seconds = gco_resume::parse_duration(text)?.as_secs_f64();
    (seconds > 0.0 && seconds <= LONGEST_TIMEOUT_SECONDS).then(|| seconds.ceil() as u64)
}

/// Splits at dots, except those written `\.`, as `--set` does.
fn dotted(text: &str) -> Vec<String> {
    let protected = text.replace("\\.", "\0");
    protected.split('.').filter(|key| !key.is_empty()).map(|key| key.replace('\0', ".")).collect()
}
