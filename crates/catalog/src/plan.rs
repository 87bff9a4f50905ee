//! A deployment's choice from the catalog: overrides merged in, charts enabled, order resolved.

use std::collections::HashSet;

use gco_chart::values::merge;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::catalog::{Catalog, EDGE_KEYS, RawEntry};
use crate::entry::{Entry, Settings};
use crate::error::{Error, Place, closest, error_in, suggestion};
use crate::order;
use crate::read::{Reader, split_names};
use crate::tree::{self, Node};

/// The `Charts` property: fields to merge over each release's entry.
pub type Overrides = Map<String, Value>;

const OVERRIDES: &str = "Charts";

/// The catalog after overrides and `EnabledCharts`, with its entries in install order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Plan {
    /// The catalog's top-level keys. Overrides do not change them.
    pub settings: Settings,
    /// Every entry, each later than all those in its `depends_on` and `after`.
    ///
    /// Those lists hold plain names: enabled releases for an enabled entry, and disabled releases for
    /// a disabled one, so that removal can follow them backwards.
    pub entries: Vec<Entry>,
}

impl Plan {
    /// The entry with this release name, enabled or not.
    pub fn entry(&self, name: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.name == name)
    }

    /// The entries to install, in install order.
    pub fn enabled(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.enabled)
    }

    /// Writes `KedaOperatorRoleArn` to each entry's `role_arn_value`. A blank one changes nothing.
    pub fn set_role_arn(&mut self, arn: &str) {
        self.set_value(|entry| &entry.role_arn_value, arn);
    }

    /// Writes `ClusterName` to each entry's `cluster_name_value`. A blank one changes nothing.
    pub fn set_cluster_name(&mut self, name: &str) {
        self.set_value(|entry| &entry.cluster_name_value, name);
    }

    fn set_value(&mut self, path: fn(&Entry) -> &Vec<String>, text: &str) {
        let text = text.trim();
        for entry in self.entries.iter_mut().filter(|_| !text.is_empty()) {
            let nest = |inner, key: &String| Value::Object(Map::from_iter([(key.clone(), inner)]));
            if let Value::Object(values) = path(entry).iter().rev().fold(text.into(), nest) {
                merge(&mut entry.values, values);
            }
        }
    }
}

/// Reads overrides from JSON or YAML, keeping `version: 1.10` as it is written. `file` names it in errors.
pub fn parse_overrides(file: &str, bytes: &[u8]) -> Result<Overrides, Error> {
    let Some(root) = tree::document(file, &tree::decode(file, bytes)?)? else { return Ok(Map::new()) };
    let reader = Reader { file };
    let entry =
        |(name, entry): &(Node, Node)| Ok((name.text().to_owned(), reader.entry(entry, name.text())?.into()));
    reader.members(&root, "")?.iter().map(entry).collect()
}

impl Catalog {
    /// Merges `overrides` over the entries, and orders them.
    ///
    /// `enabled` lists exactly the charts to install, and its items may be comma-separated. Without
    /// it, each entry's `enabled` decides.
    pub fn select(&self, enabled: Option<&[String]>, overrides: &Overrides) -> Result<Plan, Error> {
        let raw_entries = self.overridden(overrides)?;
        let mut entries =
            raw_entries.iter().map(|(name, raw)| raw.build(name)).collect::<Result<Vec<_>, _>>()?;
        if let Some(enabled) = enabled {
            let names = || enabled.iter().flat_map(|names| split_names(names));
            if let Some(unknown) = names().find(|name| !raw_entries.contains_key(*name)) {
                let hint = suggestion(unknown, raw_entries.keys().map(String::as_str));
                return Err(error_in(
                    "EnabledCharts",
                    format_args!("the catalog has no chart `{unknown}`; {hint}"),
                ));
            }
            let names: HashSet<&str> = names().collect();
            for entry in &mut entries {
                entry.enabled = names.contains(entry.name.as_str());
            }
        }
        // Charts run in file order unless the file declares dependencies. Overrides do not count, unless the
        // file has no entries: one override with `depends_on` must not make all the other charts run at once.
        let deciding = if self.raw_entries.is_empty() { &raw_entries } else { &self.raw_entries };
        let keep_file_order = !deciding.values().any(RawEntry::declares_order);
        Ok(Plan {
            settings: self.settings.clone(),
            entries: order::resolve(entries, &raw_entries, keep_file_order)?,
        })
    }

    fn overridden(&self, overrides: &Overrides) -> Result<IndexMap<String, RawEntry>, Error> {
        let reader = Reader { file: OVERRIDES };
        let place = Place::new(OVERRIDES, None);
        let mut raw_entries = self.raw_entries.clone();
        for (name, fields) in overrides {
            let fields = reader.entry(&Node::from_json(fields), name)?;
            if !raw_entries.contains_key(name) && !fields.contains_key("chart") {
                let hint = closest(name, self.raw_entries.keys().map(String::as_str))
                    .map_or("to add one, give its `chart`".to_owned(), |name| {
                        format!("did you mean `{name}`?")
                    });
                return Err(place.error(format_args!("the catalog has no chart `{name}`; {hint}")));
            }
            let raw = raw_entries.entry(name.clone()).or_insert_with(|| RawEntry::new(place.clone()));
            // The file's entry has already been checked, so report any error in the merged one against the
            // override.
            raw.place = place.clone();
            for (key, edge_place) in EDGE_KEYS.iter().zip(&mut raw.edge_places) {
                edge_place.take_if(|_| fields.contains_key(*key));
            }
            // A null is kept by the merge, because in `values` it tells Helm to drop the chart's default.
            merge(&mut raw.fields, fields);
        }
        Ok(raw_entries)
    }
}
