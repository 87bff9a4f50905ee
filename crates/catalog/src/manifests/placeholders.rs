//! Finds `{{PLACEHOLDERS}}`, and tells one that was left out on purpose from one that is misspelt.

use std::cell::Cell;
use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use indexmap::IndexSet;

use super::Replacements;
use crate::error::{Error, Place, error_in};

/// How much text the replacements may put into all the manifests together.
const MAX_EXPANSION_MIB: usize = 16;

/// The replacements of one deployment, by bare name.
pub(super) struct Supplied<'a> {
    values: BTreeMap<&'a str, &'a str>,
    /// The names that no manifest mentions.
    unused: HashSet<&'a str>,
    /// The bytes of `MAX_EXPANSION_MIB` that are left.
    room: Cell<usize>,
}

/// Each `{{name}}` or `{{ name }}` in `text`: where it is, and what is between the braces.
pub(super) fn find(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    text.match_indices('{').filter_map(|(start, _)| {
        let rest = text[start..].strip_prefix("{{")?;
        let (inner, after) = rest.split_at(rest.find(|c| !is_name_char(c) && c != ' ')?);
        (!inner.is_empty() && after.starts_with("}}")).then_some((start..start + inner.len() + 4, inner))
    })
}

/// The name in `{{NAME}}` or `NAME`.
pub(crate) fn bare_name(key: &str) -> Option<&str> {
    let name = key.trim();
    let name = name.strip_prefix("{{").and_then(|name| name.strip_suffix("}}")).unwrap_or(name).trim();
    (!name.is_empty() && name.chars().all(is_name_char)).then_some(name)
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.')
}

/// Whether a file is skipped when this placeholder has no replacement. That holds only for upper-case names,
/// because text such as `{{gpu}}` in a Grafana dashboard is ordinary content.
fn is_required(name: &str) -> bool {
    name.bytes().all(|b| b.is_ascii_uppercase() || b.is_ascii_digit() || b == b'_')
}

impl<'a> Supplied<'a> {
    pub fn new<'t>(
        replacements: &'a Replacements,
        texts: impl Iterator<Item = &'t String>,
    ) -> Result<Self, Error> {
        let mut values = BTreeMap::new();
        for (key, value) in replacements {
            let refuse = |problem| Err(error_in("ImageReplacements", format_args!("`{key}` {problem}")));
            let Some(name) = bare_name(key) else {
                return refuse("is not a placeholder; write it as {{NAME}}");
            };
            if values.insert(name, value.as_str()).is_some() {
                return refuse("is given twice, in two spellings; remove one");
            }
        }
        let mut unused: HashSet<&str> = values.keys().copied().collect();
        for (_, name) in texts.flat_map(|text| find(text)) {
            unused.remove(name);
        }
        Ok(Self { values, unused, room: Cell::new(MAX_EXPANSION_MIB << 20) })
    }

    pub fn get(&self, name: &str) -> Option<&'a str> {
        self.values.get(name).copied()
    }

    pub fn values(&self) -> impl Iterator<Item = &'a str> {
        self.values.values().copied()
    }

    /// Counts `bytes` that are about to be put in for `placeholder`. If they pass the limit, says so.
    pub fn spend(&self, placeholder: &str, bytes: usize) -> Result<(), String> {
        let room = self.room.get().checked_sub(bytes).ok_or_else(|| {
            format!(
                "with {placeholder}, the replacements pass the limit of {MAX_EXPANSION_MIB} MiB for all \
                 manifests together; shorten its value, or use it less often"
            )
        })?;
        self.room.set(room);
        Ok(())
    }

    /// The required placeholders in this file that have no replacement. One that looks misspelt is an error,
    /// because skipping the file would delete its objects from the cluster.
    pub fn missing(&self, file: &str, text: &str) -> Result<Vec<String>, Error> {
        let mut missing = IndexSet::new();
        for (range, name) in find(text).filter(|(_, name)| !self.values.contains_key(name)) {
            let written = &text[range.clone()];
            let meant = if !is_required(name) {
                self.values.keys().find(|key| is_required(key) && **key == name.trim())
            } else if missing.insert(written) {
                self.values.keys().find(|key| misspells(name, key, self.unused.contains(**key)))
            } else {
                None
            };
            if let Some(meant) = meant {
                let line = text[..range.start].matches('\n').count() + 1;
                return Err(Place::new(file, Some(line)).error(format_args!(
                    "{written} has no replacement, but {{{{{meant}}}}} has one; correct whichever is \
                     misspelt, or make the two names more distinct"
                )));
            }
        }
        Ok(missing.into_iter().map(str::to_owned).collect())
    }
}

/// Whether `name` looks like a typo of `key`, and not a related name such as MAX_CPU beside MAX_GPU.
pub(crate) fn misspells(name: &str, key: &str, key_is_unused: bool) -> bool {
    let key = key.to_ascii_uppercase().replace(['-', '.'], "_");
    if name.replace('_', "") == key.replace('_', "") {
        return true;
    }
    if strsim::osa_distance(name, &key) != 1 {
        return false;
    }
    let Some((a, b)) = name.split('_').zip(key.split('_')).find(|(a, b)| a != b) else { return false };
    let (short, long) = if a.len() <= b.len() { (a, b) } else { (b, a) };
    let letters = |word: &str| word.replace(|c: char| c.is_ascii_digit(), "");
    if letters(a) == letters(b) || name.split('_').count() != key.split('_').count() {
        // Names that differ only in digits are both real: SUBNET_1 and SUBNET_2, IPV4 and IPV6.
        false
    } else if short.len() == long.len() {
        let swapped = a.bytes().zip(b.bytes()).filter(|(a, b)| a != b).count() == 2;
        let variant = long.len() > 1 && a.as_bytes()[..a.len() - 1] == b.as_bytes()[..b.len() - 1];
        // Two swapped letters are a typo. One changed letter is not, in a short word (CPU, GPU), or at the
        // end of a word (ZONEA, ZONEB) if some manifest uses the key.
        swapped || (long.len() > 3 && (key_is_unused || !variant))
    } else {
        // One extra letter is a typo if no manifest uses the key. Otherwise a short word (CPU, VCPU) or a
        // plural (ZONE, ZONES) is taken for a second real name.
        key_is_unused || (short.len() > 3 && long.strip_suffix('S') != Some(short))
    }
}
