//! Merges an entry's values files and maps, and tells which of them set a value.

use std::sync::Arc;

use gco_chart::Values;
use gco_chart::values::merge;
use serde::Serialize;
use serde_json::Value;

use crate::attached::{Attached, Mention};
use crate::entry::Entry;
use crate::error::{Error, Place};
use crate::expand::{Scope, Unresolved};
use crate::layer::Item;
use crate::tree::{Body, Node};

/// One value of an entry, and where it comes from.
#[derive(Clone, Serialize)]
#[non_exhaustive]
pub struct Origin {
    /// The keys that lead to it. A list counts as one value.
    pub path: Vec<String>,
    /// The value that the chart gets. Secret references are not resolved.
    pub value: Value,
    /// `entry`, `environment NAME`, `overrides`, `cluster_name_value` or `role_arn_value`.
    pub layer: String,
    /// The file and line, or the property. Empty for the last two layers.
    pub place: String,
    /// The variables in it, each with where it got its value.
    pub variables: Vec<String>,
    /// The places whose values it replaces, from the weakest.
    pub replaces: Vec<String>,
}

/// One map of values, as it is written.
pub(crate) struct Document {
    pub file: String,
    layer: Arc<str>,
    pub node: Arc<Node>,
}

/// The maps that an item of `values` stands for: itself, or its file's documents.
pub(crate) fn documents(
    item: &Item,
    label: &str,
    attached: &Attached,
    room: &mut usize,
) -> Result<Vec<Document>, Error> {
    let document = |file: &str, node| Document { file: file.to_owned(), layer: item.layer.clone(), node };
    let Some(mention) = Mention::of(&item.node, &item.file, label) else {
        return Ok(vec![document(&item.file, item.node.clone())]);
    };
    if mention.path.ends_with(".gotmpl") {
        return Err(mention.error("gco does not run templates; write ((var:NAME)) in a plain YAML file"));
    }
    let (file, nodes) = attached.read(&mention, room)?;
    let checked = nodes.into_iter().map(|node| match node.body {
        Body::Map(_) => Ok(document(&file, Arc::new(node))),
        _ => Err(Place::new(&file, node.line)
            .error(format_args!("expected the values, as `key: value` pairs, found {}", node.shape()))),
    });
    checked.collect()
}

/// Merges the documents in order. A reference that a later document replaces needs no value.
pub(crate) fn merged(documents: &[Document], label: &str, scope: &mut Scope) -> (Values, Vec<Unresolved>) {
    let (mut values, mut gaps) = (Values::new(), Vec::<crate::expand::Gap>::new());
    for document in documents {
        let (node, own) = scope.expand(&document.node, &document.file, label);
        let Value::Object(layer) = node.to_value() else { continue };
        gaps.retain(|gap| !replaces(&layer, &gap.path));
        gaps.extend(own);
        // A null is kept by the merge, because it tells Helm to drop the chart's default.
        merge(&mut values, layer);
    }
    (values, gaps.into_iter().map(|gap| gap.unresolved).collect())
}

fn replaces(layer: &Values, path: &[String]) -> bool {
    match path.split_first().and_then(|(key, rest)| Some((layer.get(key)?, rest))) {
        Some((Value::Object(inner), rest)) => replaces(inner, rest),
        found => found.is_some(),
    }
}

/// The origin of each of `entry`'s values, given the documents that they were merged from.
pub(crate) fn origins(entry: &Entry, documents: &[Document], scope: &mut Scope) -> Vec<Origin> {
    let expanded: Vec<_> = documents.iter().map(|it| scope.expand(&it.node, &it.file, "").0).collect();
    let mut leaves = Vec::new();
    collect_leaves(&entry.values, &mut Vec::new(), &mut leaves);
    let origin = |(path, value): (Vec<String>, &Value)| {
        let setters = documents.iter().zip(&expanded).filter_map(|(it, node)| Some((it, find(node, &path)?)));
        let mut setters: Vec<_> = setters.collect();
        let place = |(document, (key, _)): &(&Document, &(Node, Node))| {
            Place::new(&document.file, key.line).to_string()
        };
        let last = setters.pop_if(|(_, (_, node))| node.to_value() == *value);
        let mut variables = Vec::new();
        if let Some(written) = last.and_then(|(document, _)| written_at(&document.node, &path)) {
            written.walk(&mut |node| variables.extend(scope.sources(node.text())));
        }
        let by_field = if path == entry.role_arn_value { "role_arn_value" } else { "cluster_name_value" };
        Origin {
            value: value.clone(),
            layer: last.map_or(by_field, |(document, _)| &document.layer).to_owned(),
            place: last.as_ref().map(place).unwrap_or_default(),
            variables,
            replaces: setters.iter().map(place).collect(),
            path,
        }
    };
    leaves.into_iter().map(origin).collect()
}

fn collect_leaves<'a>(
    values: &'a Values,
    path: &mut Vec<String>,
    leaves: &mut Vec<(Vec<String>, &'a Value)>,
) {
    for (key, value) in values {
        path.push(key.clone());
        match value {
            Value::Object(inner) if !inner.is_empty() => collect_leaves(inner, path, leaves),
            _ => leaves.push((path.clone(), value)),
        }
        path.pop();
    }
}

/// The key and value at `path`.
fn find<'a>(node: &'a Node, path: &[String]) -> Option<&'a (Node, Node)> {
    let (Body::Map(members), Some((first, rest))) = (&node.body, path.split_first()) else { return None };
    let member = members.iter().rev().find(|(key, _)| key.key() == *first)?;
    if rest.is_empty() { Some(member) } else { find(&member.1, rest) }
}

/// What is written at `path`, or the reference that stands for a map above it.
fn written_at<'a>(node: &'a Node, path: &[String]) -> Option<&'a Node> {
    let nearest = (1..=path.len()).rev().find_map(|length| Some((length, find(node, &path[..length])?)));
    let (length, (_, value)) = nearest?;
    (length == path.len() || matches!(value.body, Body::Scalar { .. })).then_some(value)
}
