//! Indexes in block YAML, cut up by indentation so that only a few lines of each entry are parsed.
//!
//! Every function gives up, with `None`, on anything that indentation alone does not settle.

use gco_yaml::Document;

use super::{Entry, MAX_ENTRIES, MAX_ENTRY_BYTES, ORIGIN};

/// The entries of `chart`, or nothing if the whole index has to be parsed to tell.
pub(super) fn entries(index: &str, chart: &str) -> Option<Vec<Entry>> {
    if index.split('\r').skip(1).any(|rest| !rest.starts_with('\n')) {
        return None;
    }
    let charts = value_of(index.strip_prefix("---").unwrap_or(index), "entries")??;
    let Some(list) = value_of(charts, chart)? else { return Some(Vec::new()) };
    blocks(list, |_| true)
        .filter(|item| item.len() <= MAX_ENTRY_BYTES)
        .take(MAX_ENTRIES + 1)
        .map(entry)
        .collect()
}

/// The lines under `name` in a block map; `Some(None)` if the map has no such key.
fn value_of<'a>(map: &'a str, name: &str) -> Option<Option<&'a str>> {
    let mut found = None;
    for member in members(map) {
        let (key, rest) = split_key(member?)?;
        if key == name {
            let (inline, below) = rest.split_once('\n').unwrap_or((rest, ""));
            found = Some(content(inline).is_none().then_some(below)?);
        }
    }
    Some(found)
}

fn entry(item: &str) -> Option<Entry> {
    // Without its dash, the item is a map whose keys line up.
    let (indent, _) = content(item)?;
    let map = format!("{:indent$} {}", "", after_dash(item.get(indent..)?)?);
    let mut wanted = String::new();
    for member in members(&map) {
        let (key, value) = split_key(member?)?;
        // Go's parser lets a quoted string continue at any indentation. If one is still open, cutting by indentation
        // has split it.
        let value = value.trim_ascii();
        if ['"', '\''].into_iter().any(|quote| value.starts_with(quote) && !value.ends_with(quote)) {
            return None;
        }
        if matches!(key, "version" | "urls" | "digest") || (key == "annotations" && value.contains(ORIGIN)) {
            wanted.push_str(member?);
        }
    }
    Some(Entry::from_yaml(Document::first(&wanted).ok()?.root()))
}

/// Each key with its lines; `None` for a key that is not indented like the first. A list may be at its key's depth.
fn members(map: &str) -> impl Iterator<Item = Option<&str>> {
    let mut first = None;
    blocks(map, |line| after_dash(line).is_none()).map(move |member| {
        let (depth, _) = content(member)?;
        (*first.get_or_insert(depth) == depth).then_some(member)
    })
}

/// What follows the dash, if `text` starts a list item.
fn after_dash(text: &str) -> Option<&str> {
    text.strip_prefix('-').filter(|rest| is_separated(rest))
}

fn is_separated(rest: &str) -> bool {
    rest.bytes().next().is_none_or(|byte| byte.is_ascii_whitespace())
}

/// Cuts `text` before each line that is no deeper than its first and that `starts_block` accepts.
fn blocks(mut text: &str, starts_block: fn(&str) -> bool) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (mut first, mut end) = (None, 0);
        for line in text.split_inclusive('\n') {
            match (content(line), first) {
                (Some((depth, _)), None) => first = Some((depth, end)),
                (Some((depth, line)), Some((limit, _))) if depth <= limit && starts_block(line) => break,
                _ => {}
            }
            end += line.len();
        }
        let block = text.get(first?.1..end);
        text = text.get(end..)?;
        block
    })
}

/// A line's indentation and the rest, unless it is blank or a comment.
fn content(line: &str) -> Option<(usize, &str)> {
    let rest = line.trim_ascii_start();
    (!rest.is_empty() && !rest.starts_with('#')).then_some((line.len() - rest.len(), rest))
}

/// Splits `key: rest`, for keys that need no unescaping and are no merge, alias or tag.
fn split_key(member: &str) -> Option<(&str, &str)> {
    let (key, rest) = member.trim_ascii_start().split_once(':')?;
    let unquoted = ['"', '\''].into_iter().find_map(|quote| key.strip_prefix(quote)?.strip_suffix(quote));
    let key = unquoted.unwrap_or(key).trim_ascii_end();
    let is_plain = !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || "-_./+ ".contains(c));
    (is_plain && is_separated(rest)).then_some((key, rest))
}
