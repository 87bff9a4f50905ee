//! The inventory of releases: enough to remove each one after its catalog entry has gone.

use std::collections::{BTreeMap, BTreeSet};

use gco_catalog::Entry;
use gco_release::ReleaseId;
use serde::{Deserialize, Serialize};

use crate::state::Step;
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
    /// Its name, if it is recorded under [`moved_key`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The chart that it had, and the one that it was last to get. Empty if unknown.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub charts: BTreeSet<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub delete_data: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub retain: bool,
}

/// The key of a release whose entry has moved to another namespace. No release has `_` in its name.
pub(crate) fn moved_key(id: &ReleaseId) -> String {
    format!("{}_{}", id.name, text::short_digest(&id.namespace, 6))
}

impl Installed {
    pub fn of(entry: &Entry) -> Self {
        Self::default().updated(entry)
    }

    /// A release whose entry is unknown. It may be a controller, so it goes last.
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

    /// False if somebody has put a release of another chart in this one's place.
    pub fn may_have_chart(&self, name: &str) -> bool {
        self.charts.is_empty() || self.charts.contains(name)
    }
}

/// Steps that remove `releases`, each after those that were installed on top of it.
pub(crate) fn removal_steps(releases: &BTreeMap<&str, &Installed>) -> Vec<Step> {
    let mut order = Vec::new();
    let mut seen = BTreeSet::new();
    for name in releases.keys() {
        visit(name, releases, &mut seen, &mut order);
    }
    // Records from different runs can form a cycle; following only the edges that agree with one order breaks it.
    let mut steps: Vec<Step> = Vec::new();
    let mut needs: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    let mut after: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for (name, release) in order.into_iter().rev() {
        let (own_needs, own_after) = (needs.remove(name), after.remove(name));
        steps.push(Step {
            needs: own_needs.unwrap_or_default(),
            after: own_after.unwrap_or_default(),
            ..Step::named(name)
        });
        for (edges, reversed) in [(&release.depends_on, &mut needs), (&release.after, &mut after)] {
            edges.iter().for_each(|below| reversed.entry(below).or_default().push(name.to_owned()));
        }
    }
    steps
}

/// Appends `name` to `order` behind everything that it was installed after.
fn visit<'a>(
    name: &str,
    releases: &BTreeMap<&'a str, &'a Installed>,
    seen: &mut BTreeSet<&'a str>,
    order: &mut Vec<(&'a str, &'a Installed)>,
) {
    let Some((&name, &release)) = releases.get_key_value(name) else { return };
    if seen.insert(name) {
        release.depends_on.iter().chain(&release.after).for_each(|below| visit(below, releases, seen, order));
        order.push((name, release));
    }
}

/// The releases that must outlive the load balancer: those marked so, and all that they depend on.
pub(crate) fn controllers(releases: &BTreeMap<String, Installed>) -> BTreeSet<&str> {
    let mut open: Vec<_> = releases.iter().filter(|(_, release)| release.uninstall_last).collect();
    let mut found = BTreeSet::new();
    while let Some((name, release)) = open.pop() {
        if found.insert(name.as_str()) {
            open.extend(release.depends_on.iter().filter_map(|name| releases.get_key_value(name)));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn releases(edges: &[(&str, &[&str])]) -> BTreeMap<String, Installed> {
        let release = |below: &[&str]| Installed {
            depends_on: below.iter().map(|&name| name.to_owned()).collect(),
            ..Installed::default()
        };
        edges.iter().map(|&(name, below)| (name.to_owned(), release(below))).collect()
    }

    fn removal(releases: &BTreeMap<String, Installed>) -> Vec<(String, Vec<String>)> {
        let all = releases.iter().map(|(name, release)| (name.as_str(), release)).collect();
        removal_steps(&all).into_iter().map(|step| (step.name, step.needs)).collect()
    }

    #[test]
    fn a_release_goes_after_its_dependants() {
        let steps =
            removal(&releases(&[("app", &["operator"]), ("certs", &[]), ("operator", &["certs", "gone"])]));
        let expected =
            [("app", vec![]), ("operator", vec!["app".to_owned()]), ("certs", vec!["operator".to_owned()])];
        assert_eq!(steps, expected.map(|(name, needs)| (name.to_owned(), needs)));
    }

    #[test]
    fn a_cycle_among_old_records_cannot_stall_a_teardown() {
        let steps = removal(&releases(&[("a", &["b"]), ("b", &["a"])]));
        assert_eq!(steps, [("a".to_owned(), vec![]), ("b".to_owned(), vec!["a".to_owned()])]);
    }

    #[test]
    fn what_a_controller_depends_on_stays_as_long_as_it_does() {
        let mut releases = releases(&[("app", &["balancer"]), ("balancer", &["certs"]), ("certs", &[])]);
        releases.get_mut("balancer").unwrap().uninstall_last = true;
        assert_eq!(controllers(&releases), BTreeSet::from(["balancer", "certs"]));
    }
}
