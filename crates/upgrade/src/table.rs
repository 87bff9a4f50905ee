//! The built-in kinds of Kubernetes, and the versions that serve each.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use crate::Minor;

const TEXT: &str = include_str!("apis.txt");

static APIS: LazyLock<Vec<Api>> = LazyLock::new(|| rows().filter_map(Api::parse).collect());

/// A kind in one API version. Stages after [`newest`] are plans, which Kubernetes may postpone.
pub(crate) struct Api {
    pub api_version: &'static str,
    pub kind: &'static str,
    pub introduced: Minor,
    pub deprecated: Option<Minor>,
    pub removed: Option<Minor>,
    is_on_by_default: bool,
    successor: Option<(&'static str, &'static str)>,
}

fn rows() -> impl Iterator<Item = &'static str> {
    TEXT.lines().filter(|line| !line.starts_with('#') && !line.starts_with("newest "))
}

/// The last version that the table was made from.
pub fn newest() -> Minor {
    TEXT.lines().find_map(|line| Minor::of(line.strip_prefix("newest ")?)).unwrap_or(Minor(0))
}

/// `.Capabilities.APIVersions` on `version`: the built-in kinds that are on by default, and what survives of `present`,
/// the list of a cluster that is to be upgraded.
pub fn api_versions(version: Minor, present: &BTreeSet<String>) -> Vec<String> {
    let mut listed = present.clone();
    let (served, gone): (Vec<_>, Vec<_>) = APIS.iter().partition(|api| api.is_served(version));
    for api in gone {
        listed.remove(&api.qualified());
        if !served.iter().any(|other| other.api_version == api.api_version) {
            // The kinds of its subresources go too.
            listed.retain(|entry| !entry.starts_with(&format!("{}/", api.api_version)));
        }
        listed.remove(api.api_version);
    }
    for api in served.iter().filter(|api| api.is_on_by_default || present.contains(&api.qualified())) {
        listed.extend([api.api_version.to_owned(), api.qualified()]);
    }
    listed.into_iter().collect()
}

impl Api {
    fn parse(row: &'static str) -> Option<Self> {
        let mut cells = row.split(' ');
        Some(Self {
            api_version: cells.next()?,
            kind: cells.next()?,
            introduced: Minor::of(cells.next()?)?,
            deprecated: Minor::of(cells.next()?),
            removed: Minor::of(cells.next()?),
            is_on_by_default: cells.next()? == "on",
            successor: cells.next().zip(cells.next()),
        })
    }

    pub fn find(api_version: &str, kind: &str) -> Option<&'static Self> {
        APIS.iter().find(|api| api.kind == kind && api.api_version == api_version)
    }

    pub fn is_removed(&self, version: Minor) -> bool {
        self.removed.is_some_and(|removed| removed <= version)
    }

    pub fn is_deprecated(&self, version: Minor) -> bool {
        self.deprecated.is_some_and(|deprecated| deprecated <= version)
    }

    fn is_served(&self, version: Minor) -> bool {
        self.introduced <= version && !self.is_removed(version)
    }

    /// The best that `version` serves in its place. The table's successor may be gone too, or not there yet, so every
    /// version of each kind along that chain counts.
    pub fn replacement(&self, version: Minor) -> Option<&'static Self> {
        let next = |api: &&Self| api.successor.and_then(|(api_version, kind)| Self::find(api_version, kind));
        let chain: Vec<_> = std::iter::successors(Some(self), next).take(APIS.len()).collect();
        let is_related =
            |api: &&Self| chain.iter().any(|link| link.kind == api.kind && link.group() == api.group());
        // An older API lacks fields, so it only stands in for one that has not come yet.
        let is_progress = |api: &&Self| {
            version < self.introduced
                || (api.introduced >= self.introduced
                    && api.stability() >= self.stability()
                    && !std::ptr::eq(*api, self))
        };
        let candidates =
            APIS.iter().filter(is_related).filter(is_progress).filter(|api| api.is_served(version));
        candidates.max_by_key(|api| {
            (api.is_on_by_default, !api.is_deprecated(version), api.stability(), api.introduced)
        })
    }

    fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    fn stability(&self) -> usize {
        ["alpha", "beta"].iter().position(|level| self.api_version.contains(level)).unwrap_or(2)
    }

    fn qualified(&self) -> String {
        format!("{}/{}", self.api_version, self.kind)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_is_read_and_its_stages_are_in_order() {
        assert_eq!(APIS.len(), rows().count());
        assert_eq!(APIS.iter().map(|api| api.introduced).max(), Some(newest()));
        for api in APIS.iter() {
            let stages: Vec<_> =
                [Some(api.introduced), api.deprecated, api.removed].into_iter().flatten().collect();
            assert!(stages.is_sorted(), "{}", api.qualified());
        }
    }

    #[test]
    fn a_replacement_is_one_that_the_version_serves() {
        let replacement = |api_version, kind, minor| {
            Api::find(api_version, kind).unwrap().replacement(Minor(minor)).map(|api| api.api_version)
        };
        let flow = |minor| replacement("flowcontrol.apiserver.k8s.io/v1beta1", "FlowSchema", minor);
        assert_eq!(flow(23), Some("flowcontrol.apiserver.k8s.io/v1beta2"));
        assert_eq!(flow(26), Some("flowcontrol.apiserver.k8s.io/v1beta3"));
        assert_eq!(flow(32), Some("flowcontrol.apiserver.k8s.io/v1"));
        assert_eq!(replacement("extensions/v1beta1", "Ingress", 18), Some("networking.k8s.io/v1beta1"));
        assert_eq!(replacement("extensions/v1beta1", "PodSecurityPolicy", 24), Some("policy/v1beta1"));
        assert_eq!(replacement("extensions/v1beta1", "PodSecurityPolicy", 25), None);
        assert_eq!(replacement("extensions/v1beta1", "NetworkPolicy", 16), Some("networking.k8s.io/v1"));
        assert_eq!(
            replacement("autoscaling/v2beta1", "HorizontalPodAutoscaler", 22),
            Some("autoscaling/v2beta2")
        );
        assert_eq!(replacement("batch/v1", "CronJob", 20), Some("batch/v1beta1"));
    }

    #[test]
    fn a_cluster_keeps_its_own_apis_and_loses_the_removed() {
        let present = [
            "example.com/v1",
            "example.com/v1/Widget",
            "policy/v1beta1",
            "policy/v1beta1/Eviction",
            "policy/v1beta1/PodSecurityPolicy",
            "internal.apiserver.k8s.io/v1alpha1/StorageVersion",
        ];
        let listed = api_versions(Minor(25), &present.map(String::from).into());
        let kept = present.map(|entry| listed.iter().any(|it| it == entry));
        assert_eq!(kept, [true, true, false, false, false, true]);
    }
}
