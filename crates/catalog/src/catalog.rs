//! `charts.yaml`: the releases that a deployment chooses from.

use indexmap::IndexMap;
use serde_json::{Map, Value};

use crate::entry::{Entry, Settings};
use crate::error::{Error, Place, error_in};
use crate::fields::{FORMAT_VERSION, TOP_LEVEL};
use crate::read::Reader;
use crate::tree::{self, Node};

const SHIPPED: &str = include_str!("../../../charts.yaml");

/// The fields that an entry takes from the shipped entry of the same name, if its file has no format
/// `version` and it does not set them itself.
const INHERITED: [&str; 11] = [
    "retries",
    "crds",
    "crd_bundles",
    "depends_on",
    "after",
    "role_arn_value",
    "cluster_name_value",
    "uninstall_timeout",
    "drain_api_groups",
    "strip_finalizers",
    "uninstall_last",
];

/// A checked `charts.yaml`. [`Catalog::select`] makes a deployment's plan from it.
#[derive(Clone)]
pub struct Catalog {
    pub(crate) settings: Settings,
    pub(crate) raw_entries: IndexMap<String, RawEntry>,
    entries: Vec<Entry>,
    warnings: Vec<String>,
    /// The position of `charts:`, if that key has no value.
    blank: Option<Place>,
}

/// An entry as it was written, so that overrides can merge into it.
#[derive(Clone)]
pub(crate) struct RawEntry {
    pub place: Place,
    pub fields: Map<String, Value>,
    pub inherited: Map<String, Value>,
    /// Where `depends_on` and `after` were written.
    pub edge_places: [Option<Place>; 2],
}

pub(crate) const EDGE_KEYS: [&str; 2] = ["depends_on", "after"];

impl RawEntry {
    pub fn new(place: Place) -> Self {
        Self { place, fields: Map::new(), inherited: Map::new(), edge_places: [None, None] }
    }

    pub fn declares(&self, key: &str) -> bool {
        self.fields.get(key).is_some_and(|value| !value.is_null())
    }

    pub fn declares_order(&self) -> bool {
        EDGE_KEYS.iter().any(|key| self.declares(key))
    }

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
}

impl Catalog {
    /// Reads a catalog. `file` names it in errors.
    pub fn parse(file: &str, bytes: &[u8]) -> Result<Self, Error> {
        let catalog = Self::parse_stored(file, bytes)?;
        catalog.check_complete()?;
        Ok(catalog)
    }

    /// Fails if `charts:` has no value. That usually means a truncated file, and reading it as an empty
    /// catalog would uninstall every release.
    pub fn check_complete(&self) -> Result<(), Error> {
        let problem =
            "`charts` has no value, as if the file were cut off; write `charts: {}` if you mean to have none";
        self.blank.as_ref().map_or(Ok(()), |place| Err(place.error(problem)))
    }

    /// As [`Self::parse`], without [`Self::check_complete`]. A bundle that is already deployed must stay
    /// readable even if it fails that check.
    pub(crate) fn parse_stored(file: &str, bytes: &[u8]) -> Result<Self, Error> {
        let text = tree::decode(file, bytes)?;
        let (mut catalog, version) = Self::read(file, &text)?;
        if version.is_none() {
            catalog.inherit(&Self::read("charts.yaml", SHIPPED)?.0);
        }
        catalog.entries =
            catalog.raw_entries.iter().map(|(name, raw)| raw.build(name)).collect::<Result<_, _>>()?;
        Ok(catalog)
    }

    /// The catalog that comes with gco.
    pub fn shipped() -> Result<Self, Error> {
        Self::parse("charts.yaml", SHIPPED.as_bytes())
    }

    /// The top-level keys, with their defaults filled in.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The entries in file order, before overrides and with their dependencies unresolved.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Messages about input that was accepted but may be a mistake, such as a repeated key in `values`.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    fn read(file: &str, text: &str) -> Result<(Self, Option<u64>), Error> {
        // An empty catalog uninstalls everything, so it has to be written on purpose.
        let no_charts =
            || error_in(file, "there is no `charts` key; write `charts: {}` if you mean to have none");
        let root = tree::document(file, text)?.ok_or_else(no_charts)?;
        let reader = Reader { file };
        let members = reader.members(&root, "")?;
        let find = |name: &str| members.iter().find(|(key, _)| key.text() == name);

        // Check the version first, so that a newer file gets "upgrade gco" and not "unknown key".
        let version =
            find("version").map(|(key, value)| reader.field(key, value, "", TOP_LEVEL)).transpose()?;
        let version = version.and_then(|(_, value)| value.as_u64());
        if let (Some(version), Some((key, _))) = (version.filter(|v| *v != FORMAT_VERSION), find("version")) {
            return Err(reader.place(key).error(format_args!(
                "this gco reads format version {FORMAT_VERSION}, not {version}; upgrade gco or correct `version`"
            )));
        }

        let mut settings = Map::new();
        for (key, value) in members.iter().filter(|(key, _)| !only_holds_anchors(key, text)) {
            let (name, value) = reader.field(key, value, "", TOP_LEVEL)?;
            settings.extend((!value.is_null()).then_some((name, value)));
        }
        let settings = serde_json::from_value(settings.into()).map_err(|error| error_in(file, error))?;

        let (key, charts) = find("charts").ok_or_else(no_charts)?;
        let blank = charts.is_null().then(|| reader.place(key));
        let mut catalog =
            Self { settings, raw_entries: IndexMap::new(), entries: Vec::new(), warnings: Vec::new(), blank };
        for (key, entry) in reader.members(charts, "charts")? {
            let mut raw = RawEntry::new(reader.place(key));
            raw.fields = reader.entry(entry, key.text())?;
            raw.edge_places = EDGE_KEYS.map(|edge| entry.get(edge).map(|node| reader.place(node)));
            if let Some(repeated) = entry.get("values").and_then(Node::repeated_key) {
                let (place, key) = (reader.place(repeated), repeated.text());
                catalog
                    .warnings
                    .push(format!("{place}: `{key}` is repeated in values; as in Helm, the last one wins"));
            }
            for (name, node) in ["enabled", "version", "namespace"].map(|name| (name, entry.get(name))) {
                let blank = node.filter(|node| node.is_null()).map(|node| reader.place(node));
                catalog
                    .warnings
                    .extend(blank.map(|place| format!("{place}: `{name}` is blank, so its default applies")));
            }
            catalog.raw_entries.insert(key.text().to_owned(), raw);
        }
        Ok((catalog, version))
    }

    fn inherit(&mut self, shipped: &Self) {
        for (name, raw) in &mut self.raw_entries {
            let fields = shipped.raw_entries.get(name).into_iter().flat_map(|shipped| &shipped.fields);
            let inherited = fields.filter(|(key, _)| INHERITED.contains(&key.as_str()));
            raw.inherited = inherited.map(|(key, value)| (key.clone(), value.clone())).collect();
        }
    }
}

/// Whether a top-level key is there only for others to refer to: `x-anything`, or `defaults: &defaults`.
fn only_holds_anchors(key: &Node, text: &str) -> bool {
    let anchored = || {
        let line = key.line.and_then(|line| text.lines().nth(line.saturating_sub(1))).unwrap_or_default();
        line.split_once(':').is_some_and(|(_, rest)| rest.trim_start().starts_with('&'))
    };
    !TOP_LEVEL.iter().any(|field| field.name == key.text())
        && (key.text().starts_with("x-") || key.text() == "$schema" || anchored())
}
