//! Tags, including those in which the provider keeps its own records.

use std::collections::BTreeMap;

pub use gco_eks::OWNER_TAG as OWNER;

pub type Tags = BTreeMap<String, String>;

/// The owner before an adoption, or [`NOBODY`]. A rollback hands the cluster back.
pub const ADOPTED_FROM: &str = "gco:adopted-from";
pub const NOBODY: &str = "none";
/// The cluster that this one was made to replace.
pub const REPLACES: &str = "gco:replaces";
/// Present while the cluster may hold bound objects. Without it a delete does not dial the cluster.
pub const BOUND_OBJECTS: &str = "gco:bound-objects";

const RECORDS: [&str; 4] = [OWNER, ADOPTED_FROM, REPLACES, BOUND_OBJECTS];
/// EKS and IAM allow 50.
pub const MOST_USER_TAGS: usize = 50 - RECORDS.len();

pub fn is_reserved(key: &str) -> bool {
    key.get(..4).is_some_and(|prefix| prefix.eq_ignore_ascii_case("aws:")) || RECORDS.contains(&key)
}

pub fn unreserved(tags: &Tags) -> Tags {
    tags.iter()
        .filter(|(key, _)| !is_reserved(key))
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect()
}

/// The resource's own tags win over the stack's.
pub fn merge(stack: &Tags, own: &Tags) -> Tags {
    let mut merged = unreserved(stack);
    merged.extend(own.clone());
    merged
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Edit {
    pub set: Tags,
    pub remove: Vec<String>,
}

impl Edit {
    /// What makes `live` equal to `desired`, leaving reserved tags alone.
    pub fn between(live: &Tags, desired: &Tags) -> Self {
        let mut set = desired.clone();
        set.retain(|key, value| live.get(key) != Some(value));
        Self { set, remove: unreserved(live).into_keys().filter(|key| !desired.contains_key(key)).collect() }
    }

    pub fn setting(key: &str, value: &str) -> Self {
        Self { set: Tags::from([(key.to_owned(), value.to_owned())]), remove: Vec::new() }
    }

    pub fn removing(keys: &[&str]) -> Self {
        Self { set: Tags::new(), remove: keys.iter().map(|&key| key.to_owned()).collect() }
    }
}
