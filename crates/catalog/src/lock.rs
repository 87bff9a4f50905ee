//! `charts.lock`: the version and the digest that each request for a chart was resolved to.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{Error, error_in};
use crate::fields::{LOCK, LOCKED};
use crate::read::Reader;
use crate::tree;

const FORMAT_VERSION: u64 = 1;
const HEADER: &str = "# Written by `gco addons lock`. Commit it, and do not edit it.\n";

/// A project's locked charts. Entries and environments that ask for the same chart and version share one record.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Lock {
    /// No two have the same `chart` and `requested`.
    pub charts: Vec<Locked>,
}

/// One record of a [`Lock`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Locked {
    /// Its address, with no version and no credentials.
    pub chart: String,
    /// The version or range that the catalog asks for, and after `@` any digest that it gives.
    pub requested: String,
    /// The version that was found.
    pub version: String,
    /// `sha256:` and the archive's digest.
    pub digest: String,
    /// The digest of an OCI chart's manifest.
    pub manifest: Option<String>,
}

impl Lock {
    /// Reads a lock. `file` names it in errors.
    pub fn parse(file: &str, bytes: &[u8]) -> Result<Self, Error> {
        let remedy = "restore the file, or write it again with `gco addons lock --update`";
        let root = tree::decode(file, bytes).and_then(|text| tree::document(file, &text));
        let root = root.map_err(|error| error.advising(remedy))?;
        let root = root.ok_or_else(|| error_in(file, "it is empty").advising(remedy))?;
        if let Some(version) = later_version(&root) {
            let problem =
                format!("this gco reads format version {FORMAT_VERSION}, not {version}; upgrade gco");
            return Err(error_in(file, problem));
        }
        Self::read(&Reader { file }, &root).map_err(|error| error.advising(remedy))
    }

    /// Whether these bytes are a lock of a later format, which must not be written over.
    pub fn is_of_later_format(bytes: &[u8]) -> bool {
        let root = tree::decode("", bytes).and_then(|text| tree::document("", &text));
        root.is_ok_and(|root| root.as_ref().and_then(later_version).is_some())
    }

    fn read(reader: &Reader, root: &tree::Node) -> Result<Self, Error> {
        reader.full_record(root, "", LOCK, &[])?;
        let mut lock = Self::default();
        for item in root.get("charts").map_or(&[][..], tree::Node::items) {
            let mut record = reader.full_record(item, "charts", LOCKED, &["manifest"])?;
            for key in ["digest", "manifest"] {
                if let Some(Value::String(hex)) = record.get_mut(key) {
                    hex.insert_str(0, "sha256:");
                }
            }
            let locked: Locked = serde_json::from_value(record)
                .map_err(|error| reader.error(item, "charts", error.to_string()))?;
            // What a merge of two branches leaves when each locked another version.
            if lock.find(&locked.chart, &locked.requested).is_some() {
                return Err(reader.error(item, "charts", format!("{} is locked twice", locked.chart)));
            }
            lock.charts.push(locked);
        }
        Ok(lock)
    }

    /// The record for a request.
    pub fn find(&self, chart: &str, requested: &str) -> Option<&Locked> {
        self.charts.iter().find(|locked| locked.chart == chart && locked.requested == requested)
    }

    /// The file's text. The same records give the same text, in whatever order they are.
    pub fn to_yaml(&self) -> String {
        let mut charts: Vec<&Locked> = self.charts.iter().collect();
        charts.sort();
        let mut text = format!(
            "{HEADER}version: {FORMAT_VERSION}\ncharts:{}\n",
            if charts.is_empty() { " []" } else { "" }
        );
        for Locked { chart, requested, version, digest, manifest } in charts {
            // JSON's strings are YAML's too, and no version can then be taken for a number.
            let [chart, requested, version] =
                [chart, requested, version].map(|text| Value::from(text.as_str()));
            text += &format!(
                "  - chart: {chart}\n    requested: {requested}\n    version: {version}\n    digest: {digest}\n"
            );
            text.extend(manifest.iter().map(|manifest| format!("    manifest: {manifest}\n")));
        }
        text
    }
}

fn later_version(root: &tree::Node) -> Option<u64> {
    root.get("version")?.text().trim().parse().ok().filter(|version| *version > FORMAT_VERSION)
}
