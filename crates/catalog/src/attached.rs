//! The values files, patch files and keys that a catalog names.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use crate::bundle::{shown, storage_key};
use crate::error::{Error, Place};
use crate::layer::{RawEntries, RawEntry};
use crate::tree::{self, Body, Node};

/// How much text one plan may read from such files, counting each use.
pub(crate) const MAX_READ_MIB: usize = 64;

/// A place where an entry names a file.
pub(crate) struct Mention<'a> {
    pub path: &'a str,
    pub place: Place,
    /// Such as `web.values`.
    pub label: String,
}

/// The files that `entries` name.
pub(crate) fn mentions(entries: &RawEntries) -> impl Iterator<Item = Mention<'_>> {
    entries.iter().flat_map(|(name, raw): (&String, &RawEntry)| {
        let values = raw.values().iter().map(|item| (item, Some(&*item.node), "values"));
        let patches = raw.patches().iter().map(|item| (item, item.node.get("path"), "patches"));
        values
            .chain(patches)
            .filter_map(move |(item, node, field)| Mention::of(node?, &item.file, &format!("{name}.{field}")))
            .chain(Mention::of_key(name, raw))
    })
}

impl<'a> Mention<'a> {
    /// `None` if the node is not a path.
    pub fn of(node: &'a Node, file: &str, label: &str) -> Option<Self> {
        let path = node.text().trim();
        (matches!(node.body, Body::Scalar { .. }) && !node.is_null() && !path.is_empty()).then(|| Self {
            path,
            place: Place::new(file, node.line),
            label: label.to_owned(),
        })
    }

    /// `None` unless the entry's `verify` is a path.
    pub fn of_key(name: &str, raw: &'a RawEntry) -> Option<Self> {
        let path = raw.fields.get("verify")?.as_str()?;
        let is_path = !["-----", "((secretsmanager:", "((ssm:"].iter().any(|mark| path.contains(mark));
        is_path.then(|| Self { path, place: raw.place.clone(), label: format!("{name}.verify") })
    }

    pub fn error(&self, problem: impl std::fmt::Display) -> Error {
        self.place.error(format_args!("{}: {problem}", self.label))
    }
}

/// Files by their path in the bundle.
#[derive(Clone, Default)]
pub(crate) struct Attached {
    /// The catalog's folder, for messages.
    pub folder: std::path::PathBuf,
    pub files: BTreeMap<String, Arc<[u8]>>,
}

impl Attached {
    fn bytes(&self, mention: &Mention) -> Result<&[u8], Error> {
        let remedy = "name it in charts.yaml, and run `gco addons bundle`";
        let bytes = self.files.get(&storage_key(mention.path)).map(|bytes| &**bytes);
        bytes.ok_or_else(|| mention.error(format_args!("{} is not in the bundle; {remedy}", mention.path)))
    }

    /// The PEM text of a key file. A private key is refused here, so that it is never uploaded with a bundle.
    pub fn key(&self, mention: &Mention) -> Result<String, Error> {
        let text = tree::decode(mention.path, self.bytes(mention)?)?;
        let problem = match text.contains("PRIVATE KEY") {
            true => "is a private key, which does not belong in a project",
            false if text.contains("PUBLIC KEY") => return Ok(text),
            false => "holds no PEM public key",
        };
        Err(mention
            .error(format_args!("{} {problem}; give the cosign.pub of the chart's publisher", mention.path)))
    }

    /// The file's name for messages, and its documents as Helm and kubectl read them. Its size is taken from `room`.
    pub fn read(&self, mention: &Mention, room: &mut usize) -> Result<(String, Vec<Node>), Error> {
        let (path, bytes) = (mention.path, self.bytes(mention)?);
        *room = room.checked_sub(bytes.len()).ok_or_else(|| {
            mention.error(format_args!("with {path}, the files in use pass {MAX_READ_MIB} MiB; use fewer"))
        })?;
        let file = shown(&self.folder.join(Path::new(path)));
        let mut text = tree::decode(&file, bytes)?;
        // Helm reads whole lines, so a block scalar at the very end gains a newline.
        if !text.ends_with('\n') {
            text.push('\n');
        }
        let mut documents = tree::documents(&file, &text)?;
        documents.retain(|document| !document.is_null());
        if let Some(sops) = documents.iter().find_map(|root| root.get("sops")?.get("mac")) {
            let problem = "this file is encrypted with SOPS, which gco cannot read; use secret references";
            return Err(Place::new(&file, sops.line).error(problem));
        }
        Ok((file, documents))
    }
}
