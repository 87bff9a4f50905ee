//! Variables as they are declared in a catalog, or given by a stack or a flag.

use indexmap::IndexMap;
use serde_json::Value;

use crate::error::{Error, Place};
use crate::read::Reader;
use crate::reference::{Reference, is_variable_name};
use crate::tree::{self, Body, Node};

/// The variables that need no declaration.
pub(crate) const BUILT_IN: [&str; 6] =
    ["cluster_name", "region", "account_id", "partition", "vpc_id", "environment"];

/// Values for references. It has no `Debug`, because they may be secret.
#[derive(Clone, Default)]
pub struct Variables(pub(crate) IndexMap<Reference, Definition>);

#[derive(Clone)]
pub(crate) struct Definition {
    pub place: Place,
    /// Null declares a variable that has no value yet.
    pub node: Node,
}

impl Variables {
    /// Reads a map, JSON or YAML text of one, or a list of those in which later items win. `file` names it in errors.
    pub fn from_value(file: &str, value: &Value) -> Result<Self, Error> {
        let mut merged = Self::default();
        for item in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
            merged.extend(&Self::from_item(file, item)?);
        }
        Ok(merged)
    }

    /// Reads a JSON or YAML file of a map.
    pub fn parse(file: &str, bytes: &[u8]) -> Result<Self, Error> {
        let root = tree::document(file, &tree::decode(file, bytes)?)?;
        let empty = || Place::new(file, None).error("it is empty; write `{}` if there are no variables");
        Self::read(&Reader { file }, &root.ok_or_else(empty)?, "")
    }

    fn from_item(file: &str, value: &Value) -> Result<Self, Error> {
        let (reader, node) = (Reader { file }, Node::from_json(value));
        Self::read(&reader, reader.embedded(&node, file)?.as_ref().unwrap_or(&node), "")
    }

    /// Gives a variable, or `output:STACK#KEY`, this text. `source` names the flag in messages.
    pub fn set(&mut self, source: &str, name: &str, text: &str) -> Result<(), Error> {
        let place = Place::new(source, None);
        let reference = reference(name.trim()).map_err(|problem| place.error(problem))?;
        self.0.insert(reference, Definition { place, node: Node::from_json(&text.into()) });
        Ok(())
    }

    /// Adds `stronger`, whose values replace these.
    pub fn extend(&mut self, stronger: &Self) {
        self.0.extend(stronger.0.clone());
    }

    /// The references that are named, but are null.
    pub fn without_value(&self) -> impl Iterator<Item = &Reference> {
        self.0.iter().filter(|(_, definition)| definition.node.is_null()).map(|(reference, _)| reference)
    }

    pub(crate) fn read(reader: &Reader, node: &Node, path: &str) -> Result<Self, Error> {
        let definition = |(key, value): &(Node, Node)| {
            let reference = reference(key.text()).map_err(|problem| reader.error(key, path, problem))?;
            Ok((reference, Definition { place: reader.place(key), node: as_written(value.clone()) }))
        };
        reader.members(node, path)?.iter().map(definition).collect::<Result<_, _>>().map(Self)
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().filter_map(|reference| match reference {
            Reference::Variable(name) => Some(name.as_str()),
            _ => None,
        })
    }
}

fn reference(name: &str) -> Result<Reference, String> {
    match Reference::parse(name) {
        Some(output @ Reference::Output { .. }) => Ok(output),
        _ if is_variable_name(name) => Ok(Reference::Variable(name.to_owned())),
        _ => Err(format!(
            "`{}` is not a variable's name; use at most 100 letters, digits, `_`, `-` and `.`",
            name.chars().take(100).collect::<String>()
        )),
    }
}

/// Keeps as text a number that would not be written back the same, such as a version or an account id.
fn as_written(mut node: Node) -> Node {
    if let Body::Scalar { text, value, .. } = &mut node.body
        && value.as_number().is_some_and(|number| number.to_string() != *text)
    {
        *value = text.as_str().into();
    }
    node
}
