//! The order in which releases are uninstalled: the reverse of their dependencies. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use crate::installed::Installed;
use crate::state::Step;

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
