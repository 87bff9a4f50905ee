//! An entry as it is written, and the layers that change it: environments and overrides.

use std::sync::Arc;

use gco_chart::values::merge;
use indexmap::IndexMap;
use serde_json::{Map, Value};

use crate::entry::Entry;
use crate::error::{Error, Place, closest};
use crate::read::Reader;
use crate::tree::{self, Node};

pub(crate) const EDGE_KEYS: [&str; 2] = ["depends_on", "after"];
/// The fields that a layer adds to, where it replaces any other list.
const LIST_KEYS: [&str; 3] = ["values", "patches", "images"];

/// Entries by key, in file order.
pub(crate) type RawEntries = IndexMap<String, RawEntry>;

/// An entry as it was written, so that later layers can merge into it.
#[derive(Clone)]
pub(crate) struct RawEntry {
    pub place: Place,
    /// In their canonical form, without those of `lists`.
    pub fields: Map<String, Value>,
    pub inherited: Map<String, Value>,
    /// Where `depends_on` and `after` were written.
    pub edge_places: [Option<Place>; 2],
    /// By [`LIST_KEYS`]. `None` is an explicit null, which drops what earlier layers gave.
    lists: [Option<Vec<Item>>; 3],
}

/// One item of `values`, `patches` or `images`.
#[derive(Clone)]
pub(crate) struct Item {
    pub file: Arc<str>,
    /// Such as `entry` or `environment prod`.
    pub layer: Arc<str>,
    pub node: Arc<Node>,
}

impl Item {
    pub fn place(&self) -> Place {
        Place::new(&self.file, self.node.line)
    }
}

impl RawEntry {
    pub fn read(reader: &Reader, (key, node): &(Node, Node), layer: &str) -> Result<Self, Error> {
        let name = key.text();
        let mut fields = reader.entry(node, name)?;
        let parsed = reader.embedded(node, name)?;
        let node = parsed.as_ref().unwrap_or(node);
        let (file, layer): (Arc<str>, Arc<str>) = (reader.file.into(), layer.into());
        let item = |node| Item { file: file.clone(), layer: layer.clone(), node: Arc::new(node) };
        let mut lists = [const { Some(Vec::new()) }; 3];
        for (list, key) in lists.iter_mut().zip(LIST_KEYS) {
            match (fields.remove(key), node.get(key)) {
                (Some(Value::Null), _) => *list = None,
                (_, Some(node)) => *list = Some(reader.list(node, key)?.into_iter().map(item).collect()),
                _ => {}
            }
        }
        let place = |key: &str| node.get(key).map(|node| reader.place(node));
        Ok(Self {
            place: reader.place(key),
            fields,
            inherited: Map::new(),
            edge_places: EDGE_KEYS.map(place),
            lists,
        })
    }

    pub fn values(&self) -> &[Item] {
        self.lists[0].as_deref().unwrap_or_default()
    }

    pub fn patches(&self) -> &[Item] {
        self.lists[1].as_deref().unwrap_or_default()
    }

    pub fn images(&self) -> &[Item] {
        self.lists[2].as_deref().unwrap_or_default()
    }

    pub fn declares(&self, key: &str) -> bool {
        self.fields.get(key).is_some_and(|value| !value.is_null())
    }

    pub fn declares_order(&self) -> bool {
        EDGE_KEYS.iter().any(|key| self.declares(key))
    }

    /// The entry, still without its values, patches and images.
    pub fn build(&self, name: &str) -> Result<Entry, Error> {
        let mut fields = self.inherited.clone();
        // An inherited `strip_finalizers` was chosen for the shipped entry's API groups. If this entry lists
        // its own groups, do not inherit it: stripping finalizers from other groups may leak resources.
        if self.fields.contains_key("drain_api_groups") {
            fields.remove("strip_finalizers");
        }
        fields.extend(self.fields.clone());
        Entry::build(name, fields).map_err(|message| self.place.error(format_args!("{name}: {message}")))
    }

    fn merge(&mut self, later: &Self) {
        // What is below has been checked, so report any error in the merged entry against the later layer.
        self.place = later.place.clone();
        for (place, new) in self.edge_places.iter_mut().zip(&later.edge_places) {
            *place = new.clone().or(place.take());
        }
        merge(&mut self.fields, later.fields.clone());
        for (list, more) in self.lists.iter_mut().zip(&later.lists) {
            *list = more.as_ref().map(|more| [list.take().unwrap_or_default(), more.clone()].concat());
        }
    }
}

/// Fields to merge over the entries: the `Charts` property, a file of overrides, or an environment's `charts`.
#[derive(Clone, Default)]
pub struct Layer(pub(crate) RawEntries);

impl Layer {
    /// Reads overrides from JSON or YAML. `file` names them in errors.
    pub fn parse(file: &str, bytes: &[u8]) -> Result<Self, Error> {
        let root = tree::document(file, &tree::decode(file, bytes)?)?;
        root.map_or(Ok(Self::default()), |root| Self::read(&Reader { file }, &root, "", "overrides"))
    }

    /// Reads overrides from a resource property. `file` names it in errors.
    pub fn from_map(file: &str, overrides: &Map<String, Value>) -> Result<Self, Error> {
        Self::read(&Reader { file }, &Node::from_json(&overrides.clone().into()), "", "overrides")
    }

    pub(crate) fn read(reader: &Reader, node: &Node, path: &str, layer: &str) -> Result<Self, Error> {
        let entry =
            |member: &(Node, Node)| Ok((member.0.text().to_owned(), RawEntry::read(reader, member, layer)?));
        reader.members(node, path)?.iter().map(entry).collect::<Result<_, _>>().map(Self)
    }

    /// Fails for an entry that is not among `known`, unless this layer gives its chart.
    pub(crate) fn check_names(&self, known: &[&RawEntries]) -> Result<(), Error> {
        let is_known = |name: &String| known.iter().any(|entries| entries.contains_key(name));
        match self.0.iter().find(|(name, raw)| !is_known(name) && !raw.fields.contains_key("chart")) {
            None => Ok(()),
            Some((name, raw)) => {
                let hint = closest(name, known.iter().flat_map(|entries| entries.keys()).map(String::as_str))
                    .map_or("to add one, give its `chart`".to_owned(), |name| {
                        format!("did you mean `{name}`?")
                    });
                Err(raw.place.error(format_args!("the catalog has no chart `{name}`; {hint}")))
            }
        }
    }

    pub(crate) fn apply(&self, entries: &mut RawEntries) -> Result<(), Error> {
        self.check_names(&[entries])?;
        for (name, later) in &self.0 {
            entries.entry(name.clone()).and_modify(|raw| raw.merge(later)).or_insert_with(|| later.clone());
        }
        Ok(())
    }
}
