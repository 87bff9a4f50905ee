//! Reading YAML into fixed fields as Go does: keys match in any case, a number or a boolean may fill
//! a string, null leaves a field alone, and unknown keys are ignored.

use std::collections::BTreeMap;

use gco_yaml::{Document, Kind, Node};

use crate::Error;

/// Parses a file, reporting problems as `kind`.
pub(crate) fn parse(text: &str, kind: fn(String) -> Error) -> Result<Document, Error> {
    let checked = Document::first(text).and_then(|document| document.check().map(|()| document));
    checked.map_err(|error| Error::from_yaml(error, kind))
}

pub(crate) struct Fields<'a>(Vec<(Node<'a>, Node<'a>)>);

impl<'a> Fields<'a> {
    pub(crate) fn of(node: Node<'a>, name: &str) -> Result<Self, String> {
        match node.kind() == Kind::Mapping || node.is_null() {
            true => Ok(Self(node.entries())),
            false => Err(mismatch(node, name, "a map")),
        }
    }

    pub(crate) fn get(&self, name: &str) -> Option<Node<'a>> {
        let named =
            self.0.iter().filter(|(key, _)| key.text().is_some_and(|key| key.eq_ignore_ascii_case(name)));
        // If a key is written in several cases, Go assigns them in byte order, so the last in that order
        // wins.
        named.max_by_key(|(key, _)| key.text()).map(|(_, value)| *value).filter(|value| !value.is_null())
    }

    pub(crate) fn text(&self, name: &str) -> Result<String, String> {
        self.get(name).map_or(Ok(String::new()), |node| text(node, name))
    }

    pub(crate) fn flag(&self, name: &str) -> Result<bool, String> {
        let Some(node) = self.get(name) else { return Ok(false) };
        node.to_json()
            .ok()
            .and_then(|value| value.as_bool())
            .ok_or_else(|| mismatch(node, name, "true or false"))
    }

    pub(crate) fn list<T>(
        &self,
        name: &str,
        item: impl Fn(Node<'a>) -> Result<T, String>,
    ) -> Result<Option<Vec<T>>, String> {
        let read = |node: Node<'a>| match node.kind() {
            Kind::Sequence if node.items().count() > MAX_ITEMS => Err(too_large(node, name)),
            Kind::Sequence => node
                .to_json()
                .map_err(|_| too_large(node, name))
                .and_then(|_| node.items().map(&item).collect()),
            _ => Err(mismatch(node, name, "a list")),
        };
        self.get(name).map(read).transpose()
    }

    pub(crate) fn texts(&self, name: &str) -> Result<Vec<String>, String> {
        Ok(self.list(name, |node| text(node, name))?.unwrap_or_default())
    }

    pub(crate) fn text_map(&self, name: &str) -> Result<Option<BTreeMap<String, String>>, String> {
        let read = |node: Node<'a>| {
            node.to_json().map_err(|_| too_large(node, name))?;
            let entries = Self::of(node, name)?.0.into_iter();
            entries
                .map(|(key, value)| text(key, name).and_then(|key| Ok((key.clone(), text(value, &key)?))))
                .collect()
        };
        self.get(name).map(read).transpose()
    }
}

const MAX_ITEMS: usize = 10_000;

fn text(node: Node<'_>, name: &str) -> Result<String, String> {
    node.go_string().map(String::from).ok_or_else(|| mismatch(node, name, "text"))
}

fn mismatch(node: Node<'_>, name: &str, expected: &str) -> String {
    format!("line {}: {name} must be {expected}", node.line())
}

fn too_large(node: Node<'_>, name: &str) -> String {
    format!("line {}: {name} is past the limit of {MAX_ITEMS} items or 48 MiB", node.line())
}
