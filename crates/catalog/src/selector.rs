//! Chooses entries by their labels, with helmfile's syntax.

use std::collections::BTreeSet;

use crate::entry::Entry;
use crate::error::{Error, error_in, suggestion};
use crate::plan::Plan;

const IMPLICIT: [&str; 4] = ["name", "release", "namespace", "chart"];

impl Plan {
    /// The names of the entries, enabled or not, that match any of `selectors`. A selector is `KEY=VALUE` or
    /// `KEY!=VALUE`, or several with commas, which must all hold. Fails if one of them matches nothing.
    pub fn matching(&self, selectors: &[String]) -> Result<Vec<String>, Error> {
        let mut chosen = BTreeSet::new();
        for selector in selectors {
            let refuse = |problem: String| error_in(format_args!("-l {selector}"), problem);
            let mut entries: Vec<_> = self.entries.iter().enumerate().collect();
            for term in selector.split(',') {
                let (key, value) =
                    term.split_once('=').ok_or_else(|| refuse("write KEY=VALUE or KEY!=VALUE".into()))?;
                let (key, equal) = key.strip_suffix('!').map_or((key, true), |key| (key, false));
                let (key, value) = (key.trim(), value.trim_start_matches('=').trim());
                let known: BTreeSet<_> = self.entries.iter().filter_map(|entry| label(entry, key)).collect();
                // With `!=`, a misspelt key would choose every entry.
                if known.is_empty() {
                    let keys = self.entries.iter().flat_map(|entry| entry.labels.keys().map(String::as_str));
                    let hint = suggestion(key, keys.chain(IMPLICIT).collect::<BTreeSet<_>>());
                    return Err(refuse(format!("no entry has the label `{key}`; {hint}")));
                }
                if equal && !known.contains(value) {
                    return Err(refuse(format!("no entry has {key}={value}; {}", suggestion(value, known))));
                }
                entries.retain(|(_, entry)| (label(entry, key) == Some(value)) == equal);
            }
            if entries.is_empty() {
                return Err(refuse("no entry matches all of it; repeat -l to choose alternatives".into()));
            }
            chosen.extend(entries.into_iter().map(|(index, _)| index));
        }
        Ok(chosen.into_iter().map(|index| self.entries[index].name.clone()).collect())
    }
}

fn label<'a>(entry: &'a Entry, key: &str) -> Option<&'a str> {
    entry.labels.get(key).map(String::as_str).or(match key {
        "name" => Some(&entry.name),
        "release" => Some(entry.release_name()),
        "namespace" => Some(&entry.namespace),
        "chart" => entry.chart.trim_end_matches('/').rsplit('/').next(),
        _ => None,
    })
}
