//! One chart's entries out of a repository's `index.yaml`.
//!
//! Public indexes reach tens of megabytes, and their tree would not fit a small function. So only
//! the wanted chart's entries are decoded, and of those only a few fields.

mod block;
mod json;

use gco_yaml::Node;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) const FILE: &str = "index.yaml";
pub(crate) const ORIGIN: &str = "gco.io/origin";
const MANIFEST: &str = "gco.io/manifest";
/// The largest index that is parsed whole, which is needed only when it is neither JSON nor block YAML.
const MAX_WHOLE: usize = 40 << 20;
/// The readers stop one entry past this, so that the excess shows.
const MAX_ENTRIES: usize = 200_000;
const MAX_ENTRY_BYTES: usize = 1 << 20;

#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub(crate) struct Entry {
    #[serde(deserialize_with = "text")]
    pub version: String,
    #[serde(deserialize_with = "text")]
    pub digest: String,
    #[serde(rename = "urls", deserialize_with = "first")]
    pub url: Option<String>,
    #[serde(deserialize_with = "annotations")]
    pub annotations: Annotations,
}

/// What a mirror notes about a chart that gco copied. Both are empty for any other.
#[derive(Debug, Default, PartialEq, Serialize)]
pub(crate) struct Annotations {
    /// As [`ChartSource::origin`](crate::ChartSource::origin) gives it.
    #[serde(rename = "gco.io/origin")]
    pub origin: String,
    /// The digest of an OCI chart's manifest.
    #[serde(rename = "gco.io/manifest", skip_serializing_if = "String::is_empty")]
    pub manifest: String,
}

impl Entry {
    fn from_yaml(entry: Node<'_>) -> Self {
        let text = |node: Option<Node<'_>>| Some(node?.go_string()?.into_owned());
        let noted = |key| text(entry.get("annotations").and_then(|all| all.get(key))).unwrap_or_default();
        Self {
            annotations: Annotations { origin: noted(ORIGIN), manifest: noted(MANIFEST) },
            version: text(entry.get("version")).unwrap_or_default(),
            digest: text(entry.get("digest")).unwrap_or_default(),
            url: text(entry.get("urls").and_then(|urls| urls.items().next())),
        }
    }
}

/// Helm tries only the first URL.
fn first<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<Vec<String>>::deserialize(deserializer)?.into_iter().flatten().next())
}

fn annotations<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Annotations, D::Error> {
    let all = Value::deserialize(deserializer)?;
    let noted = |key| all[key].as_str().unwrap_or_default().to_owned();
    Ok(Annotations { origin: noted(ORIGIN), manifest: noted(MANIFEST) })
}

/// Helm reads `version: 2` as text.
fn text<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Ok(match Value::deserialize(deserializer)? {
        Value::String(text) => text,
        Value::Number(number) => number.to_string(),
        _ => String::new(),
    })
}

/// The entries of `chart`, none if it is not listed; or what is wrong with the index.
pub(crate) fn entries(index: &[u8], chart: &str) -> Result<Vec<Entry>, String> {
    let text = gco_yaml::decode_text(index).ok();
    let quick = text.as_deref().and_then(|text| match text.trim_ascii_start().starts_with('{') {
        true => json::entries(text, chart),
        false => block::entries(text, chart),
    });
    let entries = match quick {
        Some(entries) => entries,
        None if index.len() <= MAX_WHOLE => whole(index, chart)?,
        None => {
            return Err(format!(
                "it is neither valid JSON nor YAML as `helm repo index` writes it, and {MAX_WHOLE} bytes is \
                 the limit on the size of an index in any other form"
            ));
        }
    };
    match entries.len() > MAX_ENTRIES {
        true => Err(format!("it is past the limit of {MAX_ENTRIES} versions of one chart")),
        false => Ok(entries),
    }
}

fn whole(index: &[u8], chart: &str) -> Result<Vec<Entry>, String> {
    // A parser's message could quote the body, and that may be a login page that echoes the request.
    let not_an_index = || "it is not a chart repository's index; check the repository's address".to_owned();
    let text = gco_yaml::decode_text(index).map_err(|_| not_an_index())?;
    let document = gco_yaml::Document::first(&text).map_err(|_| not_an_index())?;
    let root = document.root();
    let charts = root.get("entries").or_else(|| root.get("apiVersion")).ok_or_else(not_an_index)?;
    let listed = charts.get(chart).into_iter().flat_map(Node::items);
    Ok(listed.take(MAX_ENTRIES + 1).map(Entry::from_yaml).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    const AS_HELM_WRITES: &str = "apiVersion: v1
entries:
  app-two:
  - version: 9.0.0
    urls: [two.tgz]
  app:
  - annotations:
      notes: |
        version: 7.0.0
        - urls:
    dependencies:
    - name: app
      version: 8.0.0
    description: 'folded
      version: 6.0.0'
    digest: abc
    urls:
    - a.tgz
# A comment.

    - b.tgz
    version: 1.0.0
  - version: \"2\"
    urls:
    - c.tgz
  empty: []
generated: \"2026-01-01T00:00:00Z\"
";

    #[test]
    fn the_quick_reader_agrees_with_the_whole_parser() {
        let indented = "---\nentries: # charts\n    \"app\":\n        -   urls:\n              - a.tgz\n            version: 3\n        -\n          version: 4.0.0\n";
        for (index, count) in [(AS_HELM_WRITES, 2), (&AS_HELM_WRITES.replace('\n', "\r\n"), 2), (indented, 2)]
        {
            assert_eq!(block::entries(index, "app").unwrap().len(), count);
            for chart in ["app", "app-two", "absent"] {
                assert_eq!(block::entries(index, chart).unwrap(), whole(index.as_bytes(), chart).unwrap());
            }
        }
    }

    #[test]
    fn every_other_spelling_is_read_too() {
        let expected = [Entry { version: "1.0.0".into(), url: Some("a.tgz".into()), ..Entry::default() }];
        for index in [
            r#"{"entries": {"b": [{"urls": 1}], "app": [null, {"version": "1.0.0", "urls": ["a.tgz"]}]}}"#,
            "{entries: {app: [{version: 1.0.0, urls: [a.tgz]}]}}",
            "entries:\n  app: [{version: 1.0.0, urls: [a.tgz]}]\n",
            "entries:\n  app:\n  - {version: 1.0.0, urls: [a.tgz]}\n",
            "entries:\n  b:\n  - urls: &u [a.tgz]\n  app:\n  - version: 1.0.0\n    urls: *u\n",
            "entries:\n  b:\n  - &e\n    urls: [a.tgz]\n  app:\n  - <<: *e\n    version: 1.0.0\n",
            "\u{feff}  entries:\n    app:\n    - version: 1.0.0\n      urls: [a.tgz]\n",
        ] {
            assert_eq!(entries(index.as_bytes(), "app").unwrap(), expected, "{index}");
        }
    }

    #[test]
    fn the_quick_reader_never_contradicts_the_whole_parser_on_damaged_indexes() {
        let pieces = ["", " ", "\n", "- ", ": ", "#", "\t", "é", "&a ", "*a", "|", "\r", "---\n", "? "];
        let (mut random, mut compared) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..5000 {
            let mut index = AS_HELM_WRITES.to_owned();
            let at = random.usize(..index.len() - 3);
            index.replace_range(at..at + random.usize(..3), pieces[random.usize(..pieces.len())]);
            if let (Some(mut quick), Ok(mut whole)) =
                (block::entries(&index, "app"), whole(index.as_bytes(), "app"))
            {
                [&mut quick, &mut whole]
                    .into_iter()
                    .for_each(|list| list.retain(|entry| entry.url.is_some()));
                assert_eq!(quick, whole, "{index:?}");
                compared += 1;
            }
        }
        assert!(compared > 1000, "{compared}");
    }

    #[test]
    fn too_many_versions_are_refused() {
        let index = format!(r#"{{"entries": {{"app": [{}{{}}]}}}}"#, "{},".repeat(MAX_ENTRIES));
        assert!(entries(index.as_bytes(), "app").unwrap_err().contains("limit of 200000 versions"));
    }

    #[test]
    fn other_documents_are_not_indexes() {
        for body in ["", "<html>Sign in</html>", "{\"error\": 1}", "[", "entries: ["] {
            assert!(
                entries(body.as_bytes(), "app").unwrap_err().contains("not a chart repository"),
                "{body}"
            );
        }
    }
}
