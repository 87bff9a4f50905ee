//! `charts.yaml`: the releases that a deployment chooses from.

use gco_chart::values::merge;
use serde_json::{Map, Value};

use crate::attached::Attached;
use crate::entry::{Entry, Settings};
use crate::environment::{Environment, Environments};
use crate::error::{Error, Place, error_in};
use crate::fields::{FORMAT_VERSION, TOP_LEVEL};
use crate::layer::{Layer, RawEntries, RawEntry};
use crate::read::Reader;
use crate::tree::{self, Node};
use crate::variables::Variables;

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

/// Settings that are ignored if they have an anchor. A catalog from before they existed may hold a shared value under
/// such a key, and its images must not begin to change.
const SHADOWED: [&str; 2] = ["image_registry", "ignore_images"];

/// A checked `charts.yaml`. [`Catalog::select`] makes a deployment's plan from it.
#[derive(Clone)]
pub struct Catalog {
    pub(crate) file: String,
    pub(crate) settings: Settings,
    pub(crate) raw_entries: RawEntries,
    pub(crate) variables: Variables,
    pub(crate) environments: Environments,
    /// As it is written, since it may hold variables.
    pub(crate) image_registry: Option<Node>,
    /// Empty until a [`Bundle`](crate::Bundle) fills it.
    pub(crate) attached: Attached,
    entries: Vec<Entry>,
    warnings: Vec<String>,
    /// The position of `charts:`, if that key has no value.
    blank: Option<Place>,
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
        let entry = |(name, raw): (&String, &RawEntry)| {
            let mut entry = raw.build(name)?;
            for item in raw.values() {
                if let Value::Object(values) = item.node.to_value() {
                    merge(&mut entry.values, values);
                }
            }
            Ok(entry)
        };
        catalog.entries = catalog.raw_entries.iter().map(entry).collect::<Result<_, Error>>()?;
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

    /// The entries in file order, as they are written: without values files, patches, variables or overrides,
    /// and with their dependencies unresolved.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The environments, in file order.
    pub fn environments(&self) -> Vec<Environment> {
        self.environments.0.keys().filter_map(|name| self.environments.describe(name)).collect()
    }

    /// The environment of this name. The error suggests another.
    pub fn environment(&self, name: &str) -> Result<Environment, Error> {
        self.environments.describe(name).ok_or_else(|| error_in(&self.file, self.environments.unknown(name)))
    }

    /// The entries, and each environment's changes to them.
    pub(crate) fn layers(&self) -> impl Iterator<Item = &RawEntries> {
        [&self.raw_entries].into_iter().chain(self.environments.0.values().map(|it| &it.charts.0))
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
        let raw_entries = Layer::read(&reader, charts, "charts", "entry")?.0;
        let mut warnings = Vec::new();
        for (key, _) in SHADOWED.into_iter().filter_map(find).filter(|(key, _)| has_anchor(key, text)) {
            let (place, name) = (reader.place(key), key.text());
            warnings.push(format!(
                "{place}: `{name}` has an anchor, so it only holds a shared value; put that under `x-{name}`, and if \
                 you mean the setting, give it the alias"
            ));
        }
        if let Some((key, _)) = find("image_registry").filter(|(_, value)| value.is_null()) {
            warnings
                .push(format!("{}: `image_registry` is blank, so no image is rewritten", reader.place(key)));
        }
        for (_, entry) in reader.members(charts, "charts")? {
            for (name, node) in
                ["enabled", "version", "namespace", "verify"].map(|name| (name, entry.get(name)))
            {
                let blank = node.filter(|node| node.is_null()).map(|node| reader.place(node));
                warnings
                    .extend(blank.map(|place| format!("{place}: `{name}` is blank, so its default applies")));
            }
        }
        let variables = section(find("variables"), text, &mut warnings, |node| {
            Variables::read(&reader, node, "variables")
        })?;
        let environments = section(find("environments"), text, &mut warnings, |node| {
            Environments::read(&reader, node, &raw_entries)
        })?;
        let mut catalog = Self {
            file: file.to_owned(),
            settings,
            raw_entries,
            variables,
            environments,
            image_registry: find("image_registry")
                .filter(|(key, _)| !has_anchor(key, text))
                .map(|(_, node)| node.clone()),
            attached: Attached::default(),
            entries: Vec::new(),
            warnings: Vec::new(),
            blank,
        };
        let values = catalog.layers().flat_map(|entries| entries.values()).flat_map(RawEntry::values);
        catalog.warnings = values.filter_map(|item| repeated_key(file, &item.node)).chain(warnings).collect();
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

/// A warning about a key that a map of values has twice.
pub(crate) fn repeated_key(file: &str, values: &Node) -> Option<String> {
    let key = values.repeated_key()?;
    let place = Place::new(file, key.line);
    Some(format!("{place}: `{}` is repeated in values; as in Helm, the last one wins", key.text()))
}

/// Reads `variables` or `environments`. Any key with an anchor may hold shared values of any shape, and older
/// catalogs may use these two names for that.
fn section<T: Default>(
    member: Option<&(Node, Node)>,
    text: &str,
    warnings: &mut Vec<String>,
    read: impl FnOnce(&Node) -> Result<T, Error>,
) -> Result<T, Error> {
    let Some((key, node)) = member else { return Ok(T::default()) };
    read(node).or_else(|error| {
        warnings.push(format!("{error}; so `{}` is ignored, but for its anchor", key.text()));
        if has_anchor(key, text) { Ok(T::default()) } else { Err(error) }
    })
}

/// Whether a top-level key is there only for others to refer to: `x-anything`, or `defaults: &defaults`.
fn only_holds_anchors(key: &Node, text: &str) -> bool {
    (SHADOWED.contains(&key.text()) || !TOP_LEVEL.iter().any(|field| field.name == key.text()))
        && (key.text().starts_with("x-") || key.text() == "$schema" || has_anchor(key, text))
}

fn has_anchor(key: &Node, text: &str) -> bool {
    let line = key.line.and_then(|line| text.lines().nth(line.saturating_sub(1))).unwrap_or_default();
    line.split_once(':').is_some_and(|(_, rest)| rest.trim_start().starts_with('&'))
}
