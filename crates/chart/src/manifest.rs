//! From rendered files to an ordered manifest and its hooks.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::fields::{self, Fields};
use crate::patch::Patcher;
use crate::{Error, install_rank};

const MAX_DOCUMENTS: usize = 100_000;

/// When a hook runs: a value of the `helm.sh/hook` annotation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HookEvent {
    /// Before an install creates the release's objects.
    PreInstall,
    /// After an install has created them.
    PostInstall,
    /// Before an upgrade changes the release's objects.
    PreUpgrade,
    /// After an upgrade has changed them.
    PostUpgrade,
    /// Before a rollback restores an earlier revision's objects.
    PreRollback,
    /// After a rollback has restored them.
    PostRollback,
    /// Before an uninstall deletes the release's objects.
    PreDelete,
    /// After an uninstall has deleted them.
    PostDelete,
    /// On `helm test`. The older spelling `test-success` is read as this too.
    #[serde(alias = "test-success")]
    Test,
}

/// A document with the `helm.sh/hook` annotation. It serialises as in Helm's release record.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hook {
    /// The object's `metadata.name`.
    pub name: String,
    /// The object's `kind`.
    pub kind: String,
    /// The template that it came from.
    pub path: String,
    /// The rendered YAML document.
    pub manifest: String,
    /// The events in `helm.sh/hook`.
    pub events: Vec<HookEvent>,
    /// `helm.sh/hook-weight`; lower weights run first. Zero if it is missing or not an integer.
    pub weight: i64,
    /// `helm.sh/hook-delete-policy`, in lower case but otherwise unchecked, as in Helm. Empty means
    /// `before-hook-creation`.
    pub delete_policies: Vec<String>,
    /// `helm.sh/hook-output-log-policy`, in lower case: when Helm prints the logs of the hook's pods.
    pub output_log_policies: Vec<String>,
}

/// Splits text into documents as Helm does: at every line that starts with `---`. Blank documents
/// are dropped, and only the last one keeps its trailing white space.
pub fn split_manifest(text: &str) -> Vec<&str> {
    documents(text).collect()
}

fn documents(text: &str) -> impl Iterator<Item = &str> {
    // Go's `\s`, which is narrower than Unicode's white space.
    const BLANKS: [char; 5] = [' ', '\t', '\n', '\r', '\x0C'];
    let finder = memchr::memmem::Finder::new("\n---");
    let text = text.trim_start();
    let mut rest = Some(text.strip_prefix("---").map_or(text, |after| after.trim_start_matches(BLANKS)));
    let parts = std::iter::from_fn(move || {
        let text = rest.take()?;
        let Some(at) = finder.find(text.as_bytes()) else { return Some(text) };
        // As in Helm, white space after `---` belongs to the separator. So a second `---` on the next line
        // has no newline before it, and stays in the document.
        rest = Some(text[at + 4..].trim_start_matches(BLANKS));
        Some(text[..at].trim_end_matches(BLANKS))
    });
    parts.map(str::trim_start).filter(|document| !document.is_empty())
}

#[derive(Default)]
pub(crate) struct Sorted {
    pub(crate) manifest: String,
    pub(crate) hooks: Vec<Hook>,
    pub(crate) warnings: Vec<String>,
}

/// Patches and orders the documents of `files`, which are keyed by path, and sets the hooks apart. Patches come first,
/// as they may change a kind or make an object a hook.
pub(crate) fn sort(files: &BTreeMap<String, String>, patcher: &mut Patcher<'_>) -> Result<Sorted, Error> {
    let mut sorted = Sorted::default();
    let mut objects = Vec::new();
    let all = files.iter().flat_map(|(path, text)| documents(text).map(move |document| (path, document)));
    for (index, (path, document)) in all.enumerate() {
        if index == MAX_DOCUMENTS {
            return Err(Error::Limit(format!(
                "the chart renders more than the limit of {MAX_DOCUMENTS} documents"
            )));
        }
        let Some(document) = patcher.document(path, document)? else { continue };
        let head = fields::parse(&document, Error::Template)
            .and_then(|parsed| Head::of(parsed.root()).map_err(Error::Template))
            .map_err(|error| error.within(&format!("the output of {path} is not valid YAML")))?;
        let Some(events) = head.list("helm.sh/hook") else {
            objects.push((head.kind, path, document));
            continue;
        };
        match serde_json::from_value(events.into()) {
            Ok(events) => sorted.hooks.push(head.into_hook(events, path, &document)),
            Err(_) => sorted
                .warnings
                .push(format!("{path}: a document is left out, as its helm.sh/hook names an unknown event")),
        }
    }
    sorted.hooks.sort_by(|a, b| install_rank(&a.kind).cmp(&install_rank(&b.kind)));
    let mut ranked: Vec<_> =
        objects.iter().map(|(kind, path, document)| (install_rank(kind), path, document)).collect();
    ranked.sort_by_key(|(rank, ..)| *rank);
    sorted.manifest.reserve(ranked.iter().map(|(_, path, document)| path.len() + document.len() + 16).sum());
    for (_, path, document) in ranked {
        sorted.manifest.extend(["---\n# Source: ", path, "\n", document.as_ref(), "\n"]);
    }
    Ok(sorted)
}

/// The fields that decide where a document goes.
#[derive(Default)]
struct Head {
    kind: String,
    name: String,
    annotations: BTreeMap<String, String>,
}

impl Head {
    fn of(root: gco_yaml::Node<'_>) -> Result<Self, String> {
        let fields = Fields::of(root, "the document")?;
        fields.text("apiVersion")?;
        let mut head = Self { kind: fields.text("kind")?, ..Self::default() };
        if let Some(metadata) = fields.get("metadata") {
            let metadata = Fields::of(metadata, "metadata")?;
            head.name = metadata.text("name")?;
            head.annotations = metadata.text_map("annotations")?.unwrap_or_default();
        }
        Ok(head)
    }

    fn list(&self, annotation: &str) -> Option<Vec<String>> {
        Some(self.annotations.get(annotation)?.split(',').map(|item| item.trim().to_lowercase()).collect())
    }

    fn into_hook(self, events: Vec<HookEvent>, path: &str, document: &str) -> Hook {
        Hook {
            weight: self
                .annotations
                .get("helm.sh/hook-weight")
                .and_then(|text| text.parse().ok())
                .unwrap_or(0),
            delete_policies: self.list("helm.sh/hook-delete-policy").unwrap_or_default(),
            output_log_policies: self.list("helm.sh/hook-output-log-policy").unwrap_or_default(),
            name: self.name,
            kind: self.kind,
            path: path.into(),
            manifest: document.into(),
            events,
        }
    }
}
