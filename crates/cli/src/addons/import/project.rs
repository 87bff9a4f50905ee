//! A project in memory, as a source of an import returns it.
//!
//! Sources give values as the chart should get them. The writer escapes what gco would read as a variable.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use gco_catalog::RESERVED_NAMES;
use serde::Serialize;
use serde_json::Value;

const MAX_KEY_LENGTH: usize = 53;
/// With a private-use character, which no chart's own `((var:` has.
const OWN_REFERENCE: &str = "((\u{e000}var:";

/// What `gco addons check` refuses, with its line, as a `repo_url`. A run is refused too, so nothing is harmed.
pub const FILL_IN: &str = "FILL-IN";

#[derive(Default)]
pub struct Project {
    /// Top-level keys besides `version` and `max_removals`, such as `concurrency`.
    pub settings: Fields,
    pub environments: Vec<Environment>,
    pub entries: Vec<Entry>,
    /// What the source has and the project does not.
    pub not_carried_over: Vec<Note>,
    /// What the user must supply before the project works.
    pub to_fill_in: Vec<Note>,
    /// Anything else to know before the first run.
    pub warnings: Vec<Note>,
    /// Texts in the values files that are secret whatever they look like.
    pub known_secrets: Vec<String>,
    pub(super) files: BTreeMap<String, File>,
}

/// One item of `charts`, at the top or in an environment.
#[derive(Clone, Default)]
pub struct Entry {
    /// From [`keys`].
    pub key: String,
    /// Written above the key; it may have several lines.
    pub comment: Option<String>,
    pub fields: Fields,
}

#[derive(Clone, Default)]
pub struct Environment {
    pub name: String,
    pub comment: Option<String>,
    /// Such as `extends`.
    pub fields: Fields,
    pub entries: Vec<Entry>,
}

/// Keys with their values. The writer puts the well-known ones in a fixed order, and the others as they were set.
#[derive(Clone, Default)]
pub struct Fields(pub Vec<Field>);

#[derive(Clone)]
pub struct Field {
    pub name: String,
    pub value: Value,
    /// Written above the field.
    pub comment: Option<String>,
}

/// A line of the report. It quotes no value.
#[derive(Clone, PartialEq, Eq, Serialize)]
pub struct Note {
    /// An entry's key, a release, or a place in the source.
    pub subject: String,
    pub message: String,
}

#[derive(PartialEq)]
pub enum File {
    /// Chart values.
    Values(Value),
    /// Chart values as somebody wrote them, with their comments.
    ValuesText(String),
    /// Anything else, such as a chart's file or a patch.
    Bytes(Vec<u8>),
    /// Text that is known to hold a secret.
    Secret(String),
}

impl Project {
    /// Adds a file at `path`, which is relative to charts.yaml and has `/` between its parts. The same file may be
    /// added twice.
    pub fn add_file(&mut self, path: &str, file: File) -> Result<()> {
        check_path(path)?;
        if self.files.get(path).is_some_and(|other| *other != file) {
            bail!("two different files would be written to {path}");
        }
        self.files.insert(path.to_owned(), file);
        Ok(())
    }

    /// Whether `folder` is empty, or has exactly these files already.
    pub fn can_hold(&self, folder: &str, files: &[(String, File)]) -> bool {
        let prefix = format!("{folder}/");
        let held = self.files.keys().filter(|path| path.starts_with(&prefix)).count();
        let has = |(name, file): &(String, File)| self.file(&format!("{prefix}{name}")) == Some(file);
        held == 0 || (held == files.len() && files.iter().all(has))
    }

    pub fn file(&self, path: &str) -> Option<&File> {
        self.files.get(path)
    }
}

impl Entry {
    /// An entry with `release`, if that differs from its key.
    pub fn new(key: &str, release: &str) -> Self {
        let mut entry = Self { key: key.to_owned(), ..Self::default() };
        if key != release {
            entry.fields.set("release", release);
        }
        entry
    }
}

impl Fields {
    /// Adds a field, or replaces it. Returns it, for a comment.
    pub fn set(&mut self, name: &str, value: impl Into<Value>) -> &mut Field {
        self.remove(name);
        let at = self.0.len();
        self.0.push(Field { name: name.to_owned(), value: value.into(), comment: None });
        &mut self.0[at]
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.iter().find(|field| field.name == name).map(|field| &field.value)
    }

    pub fn remove(&mut self, name: &str) -> Option<Value> {
        let at = self.0.iter().position(|field| field.name == name)?;
        Some(self.0.remove(at).value)
    }
}

impl Note {
    pub fn new(subject: impl Into<String>, message: impl Into<String>) -> Self {
        Self { subject: subject.into(), message: message.into() }
    }
}

/// Refuses a path that could lead out of the folder that it is relative to.
pub fn check_path(path: &str) -> Result<()> {
    let is_plain = |part: &str| {
        !matches!(part, "" | "." | "..") && !part.contains(|c: char| c == '\\' || c.is_control())
    };
    if !path.split('/').all(is_plain) {
        bail!("{path:?} is not a path inside the project's folder");
    }
    Ok(())
}

/// A reference to a variable, for a source's values or patches. [`escape`] makes it a real one.
pub fn variable(name: &str) -> String {
    format!("{OWN_REFERENCE}{name}))")
}

/// `text` as it is written in values and patches.
pub fn escape(text: &str) -> String {
    text.replace("((var:", "((var::").replace("((output:", "((output::").replace(OWN_REFERENCE, "((var:")
}

/// A valid and unique key for each `(namespace, release)`: the release's name, or else `NAMESPACE-NAME`.
pub fn keys<'a>(releases: impl IntoIterator<Item = (&'a str, &'a str)>) -> Vec<String> {
    let releases: Vec<_> = releases.into_iter().collect();
    let mut uses = BTreeMap::<&str, usize>::new();
    releases.iter().for_each(|(_, name)| *uses.entry(name).or_default() += 1);
    let is_valid = |key: &str| gco_chart::check_release_name(key).is_ok() && !RESERVED_NAMES.contains(&key);
    let keeps_name = |name: &str| uses[name] == 1 && is_valid(name);
    let mut taken: BTreeSet<String> =
        uses.keys().filter(|name| keeps_name(name)).map(|name| (*name).to_owned()).collect();
    let key = |&(namespace, name): &(&str, &str)| {
        if keeps_name(name) {
            return name.to_owned();
        }
        let both = format!("{namespace}-{name}").to_ascii_lowercase();
        let words: Vec<_> =
            both.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let stem = if words.is_empty() { "release".to_owned() } else { words.join("-") };
        let numbered = |number: usize| {
            let suffix = if number == 1 { String::new() } else { format!("-{number}") };
            stem[..stem.len().min(MAX_KEY_LENGTH - suffix.len())].trim_end_matches('-').to_owned() + &suffix
        };
        (1..).map(numbered).find(|key| is_valid(key) && taken.insert(key.clone())).unwrap_or_default()
    };
    releases.iter().map(key).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_unique_and_valid() {
        let long = "x".repeat(60);
        let releases = [
            ("a", "web"),
            ("b", "web"),
            ("c", "a-web"),
            ("a", "helm-validation"),
            (&long, "y"),
            (&long, "y"),
        ];
        let cut = ["x".repeat(53), "x".repeat(51) + "-2"];
        assert_eq!(keys(releases), ["a-web-2", "b-web", "a-web", "a-helm-validation", &cut[0], &cut[1]]);
    }

    #[test]
    fn a_file_stays_inside_the_folder() {
        for path in ["../x", "/x", "a/../../x", "a//b", "a\\..\\b", "a\nb", ""] {
            assert!(Project::default().add_file(path, File::Bytes(Vec::new())).is_err(), "{path}");
        }
    }
}
