//! The inventory of releases: enough to remove each one after its catalog entry has gone.

use std::collections::BTreeSet;

use gco_catalog::Entry;
use gco_release::ReleaseId;
use serde::{Deserialize, Serialize};

use crate::text;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Installed {
    pub namespace: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<String>,
    pub uninstall_timeout_seconds: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub drain_api_groups: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub strip_finalizers: Vec<String>,
    pub uninstall_last: bool,
    /// The newest change found it installed, so that change's rollback must leave it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub adopted: bool,
    /// It was installed before its entry came, and no step has succeeded on it yet, so it is not ours to uninstall.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub provisional: bool,
    /// The change that entered it here, whose rollback removes it at once. See [`crate::state::State::change`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub added_in: Option<u64>,
    /// Its name, if that is not its key: its entry has a `release`, or it is recorded under [`moved_key`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The key that it had before its entry was renamed, or turned to another release.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub former_key: Option<String>,
    /// The chart that it had, and the one that it was last to get. Empty if unknown.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub charts: BTreeSet<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub delete_data: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub retain: bool,
}

/// The key of a release whose entry has moved to another namespace or release name. No entry has `_` in its key.
pub(crate) fn moved_key(id: &ReleaseId) -> String {
    format!("{}_{}", id.name, text::short_digest(&id.namespace, 6))
}

impl Installed {
    pub fn of(entry: &Entry) -> Self {
        Self::default().updated(entry)
    }

    /// A release that was found by its label, with no entry. It may be a load balancer controller, so it is removed
    /// last.
    pub fn found(id: &ReleaseId) -> Self {
        let uninstall_timeout_seconds = Entry::default().uninstall_timeout.as_secs();
        Self {
            namespace: id.namespace.clone(),
            uninstall_timeout_seconds,
            uninstall_last: true,
            ..Self::default()
        }
    }

    /// The same release, with its entry's settings.
    pub fn updated(mut self, entry: &Entry) -> Self {
        self.follow_removal_settings(entry);
        Self {
            namespace: entry.namespace.clone(),
            name: entry.release.clone(),
            depends_on: entry.depends_on.clone(),
            after: entry.after.clone(),
            drain_api_groups: entry.drain_api_groups.clone(),
            strip_finalizers: entry.strip_finalizers.clone(),
            ..self
        }
    }

    /// These may be set in the very edit that disables the entry.
    pub fn follow_removal_settings(&mut self, entry: &Entry) {
        self.uninstall_timeout_seconds = entry.uninstall_timeout.as_secs();
        (self.uninstall_last, self.delete_data, self.retain) =
            (entry.uninstall_last, entry.delete_data, entry.retain);
    }

    pub fn id(&self, key: &str) -> ReleaseId {
        ReleaseId::new(self.name.as_deref().unwrap_or(key), &self.namespace)
    }

    pub fn is(&self, key: &str, id: &ReleaseId) -> bool {
        self.name.as_deref().unwrap_or(key) == id.name && self.namespace == id.namespace
    }

    /// The key of the entry that has it, or had it last.
    pub fn entry_name<'a>(&'a self, key: &'a str) -> &'a str {
        let former = self.former_key.as_deref().or(self.name.as_deref());
        former.filter(|_| key.contains('_')).unwrap_or(key)
    }

    /// The same release, to be recorded under `new` in place of `old`.
    pub fn rekeyed(self, old: &str, new: &str) -> Self {
        let (name, former) = (self.id(old).name, self.entry_name(old).to_owned());
        let former_key =
            if old == new { self.former_key.clone() } else { Some(former).filter(|key| key != new) };
        Self { name: (name != new).then_some(name), former_key, ..self }
    }

    /// False if somebody has put a release of another chart in this one's place.
    pub fn may_have_chart(&self, name: &str) -> bool {
        self.charts.is_empty() || self.charts.contains(name)
    }
}
