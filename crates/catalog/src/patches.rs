//! Turns the items of an entry's `patches` and `images` into checked patches.

use gco_chart::patch::{Image, Patch};
use serde_json::Value;

use crate::attached::{Attached, Mention};
use crate::error::{Error, Place};
use crate::expand::{Scope, Unresolved};
use crate::fields::{Field, IMAGE, PATCH};
use crate::layer::Item;
use crate::read::Reader;
use crate::tree::{self, Body, Node};

/// The documents of a patch, from its file, its text or its own structure, and the file that they are in.
pub(crate) fn documents(
    item: &Item,
    label: &str,
    attached: &Attached,
    room: &mut usize,
) -> Result<(String, Vec<Node>), Error> {
    let refuse = |problem: &dyn std::fmt::Display| item.place().error(format_args!("{label}: {problem}"));
    let path = item.node.get("path").and_then(|node| Mention::of(node, &item.file, label));
    let (file, documents) = match (path, item.node.get("patch").filter(|node| !node.is_null())) {
        (Some(mention), None) => attached.read(&mention, room)?,
        (None, Some(text @ Node { body: Body::Scalar { .. }, .. })) => {
            let documents = tree::documents("patch", text.text()).map_err(|error| refuse(&error))?;
            (item.file.to_string(), documents.into_iter().map(|node| node.on_line(text.line)).collect())
        }
        (None, Some(node)) => (item.file.to_string(), vec![node.clone()]),
        _ => return Err(refuse(&"give each item either a `patch`, or the `path` of a file that holds one")),
    };
    match documents.len() {
        0 => Err(refuse(&"this patch is empty; fill it in, or remove it")),
        2.. if item.node.get("target").is_some() => {
            Err(refuse(&"a patch with a `target` must be one document; make an item of each"))
        }
        _ => Ok((file, documents)),
    }
}

/// An item's patches, with their references replaced.
pub(crate) fn patches(
    item: &Item,
    label: &str,
    (file, documents): (String, Vec<Node>),
    scope: &mut Scope,
    unresolved: &mut Vec<Unresolved>,
) -> Result<Vec<Patch>, Error> {
    let mut settings = (*item.node).clone();
    if let Body::Map(members) = &mut settings.body {
        members.retain(|(key, _)| !matches!(key.text(), "patch" | "path"));
    }
    let known = unresolved.len();
    let fields = record(&settings, &item.file, label, PATCH, scope, unresolved)?;
    let mut patches = Vec::new();
    for document in documents {
        let (body, gaps) = scope.expand(&document, &file, label);
        unresolved.extend(gaps.into_iter().map(|gap| gap.unresolved));
        let mut patch = fields.clone();
        patch["patch"] = body.to_value();
        patches.extend(checked(Patch::from_value(patch), &unresolved[known..], item.place(), label)?);
    }
    Ok(patches)
}

pub(crate) fn image(
    item: &Item,
    label: &str,
    scope: &mut Scope,
    unresolved: &mut Vec<Unresolved>,
) -> Result<Option<Image>, Error> {
    let known = unresolved.len();
    let fields = record(&item.node, &item.file, label, IMAGE, scope, unresolved)?;
    checked(Image::from_value(fields), &unresolved[known..], item.place(), label)
}

fn record(
    node: &Node,
    file: &str,
    label: &str,
    fields: &[Field],
    scope: &mut Scope,
    unresolved: &mut Vec<Unresolved>,
) -> Result<Value, Error> {
    let (node, gaps) = scope.expand(node, file, label);
    unresolved.extend(gaps.into_iter().map(|gap| gap.unresolved));
    let mut record = Reader { file }.record(&node, label, fields)?;
    record.retain(|_, value| !value.is_null());
    if let Some(Value::Object(target)) = record.get_mut("target") {
        target.retain(|_, value| !value.is_null());
    }
    Ok(record.into())
}

/// A reference that is still as written may make a patch invalid. The caller reports that reference instead.
fn checked<T>(
    result: Result<T, gco_chart::Error>,
    unresolved: &[Unresolved],
    place: Place,
    label: &str,
) -> Result<Option<T>, Error> {
    match result {
        Err(_) if unresolved.iter().any(|gap| !gap.optional) => Ok(None),
        result => result.map(Some).map_err(|error| place.error(format_args!("{label}: {error}"))),
    }
}
