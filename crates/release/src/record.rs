//! Helm's release record, and its encoding inside a Secret.

use std::io::{Read, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use flate2::Compression;
use gco_k8s::Object;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use crate::adoption::Adoption;
use crate::error::SECRET_LIMIT;
use crate::{Labels, Revision, Status};

/// The delete policy of a hook that names none.
pub const BEFORE_CREATION: &str = "before-hook-creation";
/// Stops a crafted record from exhausting memory.
const MAX_UNPACKED: u64 = 64 * 1024 * 1024;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub name: String,
    pub namespace: String,
    pub version: u32,
    #[serde(deserialize_with = "or_default")]
    pub info: Info,
    pub chart: Value,
    #[serde(deserialize_with = "or_default", skip_serializing_if = "Map::is_empty")]
    pub config: Map<String, Value>,
    pub manifest: String,
    #[serde(deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub hooks: Vec<Hook>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub apply_method: String,
    /// Why the revision that is being undone failed. Helm ignores the field.
    #[serde(rename = "gco_failure", skip_serializing_if = "String::is_empty")]
    pub failure: String,
    /// What this revision, or the failed ones just before it, took over. Helm ignores the field.
    #[serde(rename = "gco_adopted", skip_serializing_if = "Vec::is_empty")]
    pub adopted: Vec<Adoption>,
    /// The texts within `config` that came from secret references. Helm ignores the field.
    #[serde(rename = "gco_secrets", skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<String>,
    /// Whether patches were applied after rendering. Helm ignores the field.
    #[serde(rename = "gco_patched", skip_serializing_if = "std::ops::Not::not")]
    pub patched: bool,
    #[serde(flatten)]
    pub unknown: Map<String, Value>,
}

/// Times stay text, because Helm 3 writes an unset one as `""`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Info {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_deployed: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_deployed: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deleted: Option<String>,
    pub description: String,
    pub status: Status,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub notes: String,
    #[serde(flatten)]
    pub unknown: Map<String, Value>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Hook {
    pub name: String,
    pub kind: String,
    pub path: String,
    pub manifest: String,
    #[serde(deserialize_with = "or_default")]
    pub events: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    pub last_run: LastRun,
    #[serde(skip_serializing_if = "is_zero")]
    pub weight: i64,
    #[serde(deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub delete_policies: Vec<String>,
    #[serde(deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub output_log_policies: Vec<String>,
    #[serde(flatten)]
    pub unknown: Map<String, Value>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LastRun {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completed_at: Option<String>,
    pub phase: String,
}

impl Hook {
    pub fn runs_on(&self, event: &str) -> bool {
        self.events.iter().any(|listed| listed == event)
    }
}

impl Record {
    /// Reads a Secret's `release` key, once the API's own base64 is removed.
    /// Errors never quote the content, which holds values.
    pub fn decode(stored: &[u8]) -> Result<Self, String> {
        decode(stored)
    }

    pub fn encode(&self) -> std::io::Result<String> {
        let json = serde_json::to_vec(self)?;
        let encoded = pack(&json, Compression::default())?;
        // Helm always compresses hardest, so whatever fits for Helm must fit here.
        if encoded.len() > SECRET_LIMIT * 9 / 10 { pack(&json, Compression::best()) } else { Ok(encoded) }
    }

    pub fn chart_field(&self, field: &str) -> &str {
        self.chart["metadata"][field].as_str().unwrap_or_default()
    }

    /// The chart's stored files of one list, `templates` or `files`, as name and base64 text.
    pub fn chart_files(&self, list: &str) -> impl Iterator<Item = (&str, &str)> {
        let files = self.chart[list].as_array().map(Vec::as_slice).unwrap_or_default();
        files
            .iter()
            .filter_map(|file| Some((file["name"].as_str()?, file["data"].as_str().unwrap_or_default())))
    }

    /// What can be read of the root chart's `crds/`. Subcharts are not stored.
    pub fn crds(&self) -> Vec<Object> {
        let files = self.chart_files("files").filter(|(name, _)| name.starts_with("crds/"));
        let texts = files.filter_map(|(_, data)| {
            Some(gco_yaml::decode_text(&BASE64.decode(data).ok()?).ok()?.into_owned())
        });
        texts.flat_map(|text| crate::manifest::parse(&text, "crds").unwrap_or_default()).collect()
    }

    /// Whether every hook of `event` is recorded as having succeeded.
    pub fn finished_hooks(&self, event: &str) -> bool {
        self.hooks.iter().filter(|hook| hook.runs_on(event)).all(|hook| hook.last_run.phase == "Succeeded")
    }

    /// The biggest parts of the record, for the message about one that does not fit.
    pub fn largest_parts(&self) -> String {
        let files = self.chart_files("files").chain(self.chart_files("templates"));
        let mut parts: Vec<_> = files.map(|(name, data)| (data.len() / 4 * 3, name)).collect();
        parts.push((self.manifest.len(), "the rendered manifest"));
        parts.push((serde_json::to_vec(&self.config).map_or(0, |json| json.len()), "the values"));
        parts.sort_unstable_by(|a, b| b.cmp(a));
        let largest: Vec<_> =
            parts.iter().take(3).map(|(size, name)| format!("{name} ({size} bytes)")).collect();
        largest.join(", ")
    }

    pub fn summary(&self, labels: Labels) -> Revision {
        Revision {
            name: self.name.clone(),
            namespace: self.namespace.clone(),
            revision: self.version,
            status: self.info.status,
            chart_name: self.chart_field("name").to_owned(),
            chart_version: self.chart_field("version").to_owned(),
            app_version: self.chart_field("appVersion").to_owned(),
            description: self.info.description.clone(),
            updated: self.info.last_deployed.as_deref().and_then(|time| time.parse::<Timestamp>().ok()),
            labels,
            has_adopted: !self.adopted.is_empty(),
        }
    }
}

/// As [`Record::decode`], for any part of a record.
pub fn decode<T: DeserializeOwned>(stored: &[u8]) -> Result<T, String> {
    let packed = BASE64.decode(stored).map_err(|_| "it is not base64")?;
    let json = if packed.starts_with(&GZIP_MAGIC) { unpack(&packed)? } else { packed };
    serde_json::from_slice(&json)
        .map_err(|error| format!("its JSON is not a release record, at column {}", error.column()))
}

fn pack(json: &[u8], level: Compression) -> std::io::Result<String> {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), level);
    gzip.write_all(json)?;
    Ok(BASE64.encode(gzip.finish()?))
}

fn unpack(packed: &[u8]) -> Result<Vec<u8>, String> {
    let mut json = Vec::new();
    let mut gzip = flate2::read::GzDecoder::new(packed).take(MAX_UNPACKED + 1);
    gzip.read_to_end(&mut json).map_err(|_| "its gzip data is damaged")?;
    if json.len() as u64 > MAX_UNPACKED {
        return Err(format!("it unpacks to more than the limit of {} MiB", MAX_UNPACKED >> 20));
    }
    Ok(json)
}

pub fn or_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(from: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

fn is_zero(number: &i64) -> bool {
    *number == 0
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn decode_json(json: &Value) -> Result<Record, String> {
        Record::decode(BASE64.encode(json.to_string()).as_bytes())
    }

    #[test]
    fn unknown_fields_and_unset_times_survive_a_rewrite() {
        let original = json!({
            "name": "web", "namespace": "apps", "version": 2, "manifest": "", "future": [1],
            "info": {"deleted": "", "description": "", "status": "deployed", "rollback_revision": 1},
            "chart": {"metadata": {"name": "web"}, "future": true},
            "hooks": [{"name": "h", "kind": "Job", "path": "p", "manifest": "", "events": ["test"],
                       "last_run": {"started_at": "", "phase": ""}, "future": 3}],
        });
        let encoded = decode_json(&original).unwrap().encode().unwrap();
        assert_eq!(serde_json::to_value(Record::decode(encoded.as_bytes()).unwrap()).unwrap(), original);
    }

    #[test]
    fn a_damaged_record_is_reported_without_its_content() {
        let error = decode_json(&json!({"version": "hunter2"})).err().unwrap();
        assert!(!error.contains("hunter2"), "{error}");
        assert!(Record::decode(b"!!").is_err());
        assert!(Record::decode(BASE64.encode([0x1f, 0x8b, 0]).as_bytes()).is_err());
    }

    #[test]
    fn a_record_that_unpacks_without_bound_is_refused() {
        let bomb = pack(&vec![b' '; MAX_UNPACKED as usize + 1], Compression::fast()).unwrap();
        assert!(Record::decode(bomb.as_bytes()).err().unwrap().contains("64 MiB"));
    }

    #[test]
    fn whole_floats_are_stored_as_integers() {
        let values = json!({"a": [1e6, 0.5], "b": {"c": 3}});
        let stored = Value::Object(gco_chart::values::as_go_writes(values.as_object().unwrap()));
        assert_eq!(stored.to_string(), r#"{"a":[1000000,0.5],"b":{"c":3}}"#);
    }
}
