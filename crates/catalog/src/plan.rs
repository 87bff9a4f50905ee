//! The entries that a deployment installs, in order.

use gco_chart::values::merge;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::catalog::Catalog;
use crate::entry::{Entry, Settings};
use crate::error::Error;
use crate::layer::Layer;
use crate::read::Reader;
use crate::resolve::Choice;
use crate::tree::{self, Node};

/// The `Charts` property: fields to merge over each release's entry.
pub type Overrides = Map<String, Value>;

/// The catalog after its environment, overrides and `EnabledCharts`, with its entries in install order.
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
    /// The entry with this key, enabled or not.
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
    /// it, each entry's `enabled` decides. A reference with no value stays as written; [`Catalog::resolve`]
    /// reports those.
    pub fn select(&self, enabled: Option<&[String]>, overrides: &Overrides) -> Result<Plan, Error> {
        let overrides = vec![Layer::from_map("Charts", overrides)?];
        let choice = Choice { enabled: enabled.map(<[_]>::to_vec), overrides, ..Choice::default() };
        Ok(self.resolve(&choice)?.plan)
    }
}
