//! Parses `manifests/` into the objects to apply before the charts (base) and after them (post-Helm).

mod placeholders;
mod substitute;

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::fmt;

use serde_json::Value;

use self::placeholders::Supplied;
pub(crate) use self::placeholders::{bare_name, misspells};
use self::substitute::Document;
use crate::error::{Error, Place};
use crate::read::Reader;
use crate::tree::{self, Body, Node};

/// The `ImageReplacements` property. Keys are `{{NAME}}` or `NAME`.
pub type Replacements = BTreeMap<String, String>;

/// Reads a JSON or YAML map of replacements, each value as it is written. `file` names it in errors.
pub fn parse_replacements(file: &str, bytes: &[u8]) -> Result<Replacements, Error> {
    let Some(root) = tree::document(file, &tree::decode(file, bytes)?)? else {
        return Ok(Replacements::new());
    };
    let reader = Reader { file };
    let pair = |(key, value): &(Node, Node)| match value.body {
        Body::Scalar { .. } => Ok((key.text().to_owned(), value.text().to_owned())),
        _ => Err(reader
            .place(key)
            .error(format_args!("{}: expected text; write a block after `|`", key.text()))),
    };
    reader.members(&root, "")?.iter().map(pair).collect()
}

const POST_HELM_PREFIX: &str = "post-helm-";

/// The objects of both passes. They are parsed together, so that a mistake in either is found before anything
/// is applied.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Manifests {
    /// The files that are applied before the charts.
    pub base: Pass,
    /// The files named `post-helm-*`, which are applied after the charts.
    pub post_helm: Pass,
}

/// The manifests that are applied together, either before or after the charts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pass {
    /// By file name, then in file order.
    pub objects: Vec<Manifest>,
    /// The files that were left out, by name.
    pub skipped: Vec<Skipped>,
}

/// An object that has an `apiVersion`, a `kind` and a `metadata.name`. No namespace is filled in.
#[derive(Clone, PartialEq)]
pub struct Manifest {
    /// The file's name, without its folder.
    pub file: String,
    /// The line where the object starts, counted from 1.
    pub line: usize,
    /// The object, with its placeholders replaced.
    pub object: Value,
}

/// Leaves out the object, which may be a Secret.
impl fmt::Debug for Manifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Manifest({}:{})", self.file, self.line)
    }
}

/// A file that is left out because some of its placeholders have no replacement.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skipped {
    /// The file's name, without its folder.
    pub file: String,
    /// Those placeholders, with their braces, in the order that the file has them. Never empty.
    pub placeholders: Vec<String>,
}

impl Manifests {
    /// Parses `files`, each a name and its bytes. Fails on invalid YAML, a misspelt placeholder, or an object
    /// that is defined twice in different ways. Of identical definitions, the one that is applied first counts.
    pub fn parse<'a>(
        files: impl IntoIterator<Item = (&'a str, &'a [u8])>,
        replacements: &Replacements,
    ) -> Result<Self, Error> {
        let decode = |(file, bytes)| Ok((file, tree::decode(file, bytes)?));
        let files: BTreeMap<&str, String> = files.into_iter().map(decode).collect::<Result<_, Error>>()?;
        let supplied = Supplied::new(replacements, files.values())?;
        let mut manifests = Self::default();
        let mut seen = HashMap::new();
        let mut in_order: Vec<_> = files.iter().collect();
        in_order.sort_by_key(|(file, _)| file.starts_with(POST_HELM_PREFIX));
        for (&file, text) in in_order {
            let pass = if file.starts_with(POST_HELM_PREFIX) {
                &mut manifests.post_helm
            } else {
                &mut manifests.base
            };
            let placeholders = supplied.missing(file, text)?;
            if !placeholders.is_empty() {
                pass.skipped.push(Skipped { file: file.to_owned(), placeholders });
                continue;
            }
            for Document { line, object, written_name } in substitute::documents(file, text, &supplied)? {
                let place = Place::new(file, Some(line));
                match seen.entry(identity(&object, &place)?) {
                    Entry::Vacant(slot) => {
                        slot.insert((place, object.clone()));
                        pass.objects.push(Manifest { file: file.to_owned(), line, object });
                    }
                    Entry::Occupied(first) if first.get().1 == object => {}
                    Entry::Occupied(first) => {
                        let (name, first) =
                            (written_name.as_deref().unwrap_or("this object"), &first.get().0);
                        return Err(place.error(format_args!(
                            "{name} is already defined at {first}, with other content; remove one"
                        )));
                    }
                }
            }
        }
        Ok(manifests)
    }
}

/// Group, kind, namespace and name: two versions of one kind are the same object.
fn identity(object: &Value, place: &Place) -> Result<[String; 4], Error> {
    let text = |field: &str| match object.pointer(&format!("/{}", field.replace('.', "/"))) {
        None | Some(Value::Null) => Ok(None),
        Some(Value::String(text)) => Ok(Some(text.as_str()).filter(|text| !text.is_empty())),
        Some(_) => Err(place.error(format_args!("`{field}` must be text; put it in quotes"))),
    };
    let required = |field: &str| {
        text(field)?.ok_or_else(|| place.error(format_args!("this object has no `{field}`; add it")))
    };
    let group = required("apiVersion")?.rsplit_once('/').map_or("", |(group, _)| group);
    let (kind, name) = (required("kind")?, required("metadata.name")?);
    Ok([group, kind, text("metadata.namespace")?.unwrap_or("default"), name].map(str::to_owned))
}
