//! Images within text: arguments, variables, scripts and configuration files.
//!
//! Much else looks like an image, such as `redis:6379` and `example.com/gpu:NoSchedule`. So a word counts only if its
//! shape leaves little doubt, or the name that it is given under says "image".

use std::collections::BTreeSet;
use std::ops::Range;

use super::name::{Reference, split_host};

/// A label is read again for each word under it, so a longer one would make the search quadratic.
const MAX_LABEL: usize = 320;

/// What settles a doubt about a word.
pub(super) struct Known<'a> {
    /// Images that the entry names.
    pub named: &'a [Reference],
    /// The registries of the object's other images.
    pub hosts: BTreeSet<String>,
}

/// Each image in `text`, with where it is written. `label` is the name that the whole text is given under.
pub(super) fn images(text: &str, label: &str, known: &Known) -> Vec<(Range<usize>, Reference)> {
    let (mut found, mut label, mut end) = (Vec::new(), label, 0);
    while let Some(start) = text[end..].find(is_word).map(|offset| end + offset) {
        let gap = &text[end..start];
        end = text[start..].find(|c| !is_word(c)).map_or(text.len(), |length| start + length);
        let word = &text[start..end];
        if label.len() > MAX_LABEL || gap.contains(|c| !" \t=,[\"'\\".contains(c)) {
            label = "";
        }
        // The rest of a word that ends in a variable or a wildcard is not known.
        let is_whole = word.contains([':', '/']) && !text[end..].starts_with(['$', '{', '*', '%']);
        match is_whole.then(|| Reference::read(word)).flatten() {
            Some(image) if is_image(word, &image, label, known) => {
                found.push((start..end, image));
            }
            _ if word == ":" => {}
            _ => label = word,
        }
    }
    found
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || "._-:/@".contains(c)
}

fn is_image(word: &str, image: &Reference, label: &str, known: &Known) -> bool {
    if known.named.iter().any(|named| named.name == image.name) {
        return true;
    }
    let label = label.rsplit('/').next().unwrap_or(label).trim_end_matches(':').to_ascii_lowercase();
    let is_labelled = label.contains("image") && !label.contains("secret") && !label.contains("policy");
    let (host, path) = split_host(word).map_or((None, word), |(host, path)| (Some(host), path));
    let Some(tag) = image.tag.as_deref().filter(|_| image.digest.is_none()) else {
        // A dot would make it a file on the web.
        return image.digest.is_some() || (is_labelled && host.is_some() && !path.contains('.'));
    };
    let is_number = tag.bytes().all(|byte| byte.is_ascii_digit());
    if is_labelled {
        return !is_number || word.contains('/') || label.ends_with("image");
    }
    let numbered = tag.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit());
    let is_version = tag == "latest" || (numbered && (tag.contains('.') || tag.starts_with('v')));
    match host {
        // A label's key, with its value.
        Some(host) if host.ends_with("kubernetes.io") => false,
        // A file with a line number is the only other word of several parts that ends like this.
        Some(host) => {
            is_version
                || known.hosts.contains(host)
                || (path.contains('/') && !(is_number && path.contains('.')))
        }
        None => {
            is_version
                && word.contains('/')
                && !tag.trim_start_matches('v').bytes().all(|byte| byte.is_ascii_digit())
        }
    }
}
