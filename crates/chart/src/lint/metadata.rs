//! The rules for `Chart.yaml` that loading a chart does not enforce.

use std::collections::HashSet;

use gco_yaml::Node;

use super::{Findings, Severity};
use crate::fields::{self, Fields};
use crate::semver::Version;
use crate::{Error, Metadata};

const FILE: &str = "Chart.yaml";
const KEYS: &str = "name home sources version description keywords maintainers icon apiVersion condition tags \
                    appVersion deprecated annotations kubeVersion dependencies type";
const MAINTAINER_KEYS: &str = "name email url";
const DEPENDENCY_KEYS: &str = "name version repository condition tags enabled import-values alias";

pub(super) fn check(data: &[u8], found: &mut Findings) {
    // A file that cannot be read is reported when the chart fails to load.
    let Ok(text) = gco_yaml::decode_text(data) else { return };
    let Ok(document) = fields::parse(&text, Error::Chart) else { return };
    let (root, mut metadata) = (document.root(), Metadata::default());
    let (Ok(()), Ok(fields)) = (metadata.update(root), Fields::of(root, FILE)) else { return };

    check_keys(root, KEYS, found);
    for (list, keys) in [("maintainers", MAINTAINER_KEYS), ("dependencies", DEPENDENCY_KEYS)] {
        fields.get(list).into_iter().flat_map(Node::items).for_each(|entry| check_keys(entry, keys, found));
    }
    if metadata.icon.is_empty() {
        found.add(Severity::Info, FILE, "icon is recommended");
    }
    if Version::parse(&metadata.version).is_ok() && !is_strict(&metadata.version) {
        let message = format!("version {:?} is not strict SemVer 2; write it as 1.2.3", metadata.version);
        found.add(Severity::Warning, FILE, message);
    }

    let mut refuse = |message: String| found.add(Severity::Error, FILE, message);
    if fields.get("apiVersion").is_none() {
        refuse("apiVersion is required; write v2".into());
    }
    for key in ["version", "appVersion"] {
        if root.get(key).is_some_and(|node| !node.to_json().is_ok_and(|value| value.is_string())) {
            refuse(format!("{key} should be of type string; put it in quotes"));
        }
    }
    for maintainer in &metadata.maintainers {
        let (name, email, url) = (&maintainer.name, &maintainer.email, &maintainer.url);
        if name.is_empty() {
            refuse("each maintainer requires a name".into());
        } else if !email.is_empty() && !is_email(email) {
            refuse(format!("invalid email {email:?} for maintainer {name:?}"));
        } else if !url.is_empty() && (url.contains(' ') || !(url.contains('.') || has_scheme(url))) {
            refuse(format!("invalid url {url:?} for maintainer {name:?}"));
        }
    }
    for source in metadata.sources.iter().filter(|source| !has_scheme(source)) {
        refuse(format!("invalid source URL {source:?}; start it with https://"));
    }
    if !metadata.icon.is_empty() && !has_scheme(&metadata.icon) {
        refuse(format!("invalid icon URL {:?}; start it with https://", metadata.icon));
    }
    let has_dependencies = metadata.dependencies.is_some_and(|entries| !entries.is_empty());
    for (key, is_used) in [("type", !metadata.kind.is_empty()), ("dependencies", has_dependencies)] {
        if is_used && metadata.api_version != "v2" {
            refuse(format!("{key} is valid only with apiVersion v2"));
        }
    }
}

fn check_keys(map: Node<'_>, known: &str, found: &mut Findings) {
    let mut seen = HashSet::new();
    for (node, _) in map.written_entries() {
        let Some(key) = node.text().filter(|key| *key != "<<") else { continue };
        let problem = if !known.split(' ').any(|name| name.eq_ignore_ascii_case(key)) {
            "unknown"
        } else if !seen.insert(key) {
            "repeated"
        } else {
            continue;
        };
        found.add(
            Severity::Warning,
            FILE,
            format_args!("line {}: the key {key:?} is {problem}", node.line()),
        );
    }
}

/// Three numbers without leading zeros, and no `v`.
fn is_strict(version: &str) -> bool {
    let numbers: Vec<_> = version.split(['-', '+']).next().unwrap_or_default().split('.').collect();
    numbers.len() == 3 && numbers.iter().all(|text| text.parse::<u64>().is_ok_and(|n| n.to_string() == *text))
}

fn is_email(text: &str) -> bool {
    let is_whole = |(user, host): (&str, &str)| !user.is_empty() && host.trim_matches('.').contains('.');
    !text.contains([' ', '<', '>', ',']) && text.split_once('@').is_some_and(is_whole)
}

fn has_scheme(url: &str) -> bool {
    url.split_once(':').is_some_and(|(scheme, _)| {
        scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    })
}
