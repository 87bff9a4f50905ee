//! Indexes in JSON, as `helm repo index --json` writes them. Whatever is not wanted is skipped unread.

use std::fmt;

use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::{Entry, MAX_ENTRIES, MAX_ENTRY_BYTES};

/// The entries of `chart`, or nothing if this is not a JSON index.
pub(super) fn entries(index: &str, chart: &str) -> Option<Vec<Entry>> {
    let member = |object, name| serde_json::Deserializer::from_str(object).deserialize_map(Member(name)).ok();
    let Some(listed) = member(member(index, "entries")??.get(), chart)? else { return Some(Vec::new()) };
    serde_json::Deserializer::from_str(listed.get()).deserialize_seq(Entries).ok()
}

/// Finds the text of one member of an object.
struct Member<'a>(&'a str);

impl<'de> Visitor<'de> for Member<'_> {
    type Value = Option<&'de RawValue>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        let mut found = None;
        while let Some((key, value)) = object.next_entry::<String, &RawValue>()? {
            if key == self.0 {
                found = Some(value);
            }
        }
        Ok(found)
    }
}

struct Entries;

impl<'de> Visitor<'de> for Entries {
    type Value = Vec<Entry>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let mut entries = Vec::new();
        while let Some(entry) = list.next_element::<&RawValue>()? {
            if entries.len() <= MAX_ENTRIES && entry.get().len() <= MAX_ENTRY_BYTES {
                entries.extend(serde_json::from_str(entry.get()).ok());
            }
        }
        Ok(entries)
    }
}
