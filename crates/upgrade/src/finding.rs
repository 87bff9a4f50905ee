//! What a version has against an object, a chart or a release.

use std::fmt::Display;

use gco_chart::Capabilities;
use gco_k8s::ObjectRef;
use gco_release::Outline;
use serde::Serialize;

use crate::table::Api;
use crate::{Minor, Upgrade};

/// The sorts of [`Finding`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Problem {
    /// The version no longer serves the object's API.
    Removed,
    /// The version does not serve the object's API yet.
    NotIntroduced,
    /// The version serves the object's API, with a warning.
    Deprecated,
    /// The chart's `kubeVersion` excludes the version, or its first patch releases.
    KubeVersion,
    /// It could not be read or rendered.
    Unchecked,
}

/// One objection. It holds names and versions, and never an object's content.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    /// What sort it is.
    pub problem: Problem,
    /// Whether it fails the check. Otherwise it is a warning.
    pub blocking: bool,
    /// The whole finding, in one sentence.
    pub message: String,
    #[serde(flatten)]
    usage: Option<Usage>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
struct Usage {
    api_version: &'static str,
    kind: &'static str,
    namespace: Option<String>,
    name: String,
    deprecated_in: Option<Minor>,
    removed_in: Option<Minor>,
    replacement: Option<Replacement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
struct Replacement {
    api_version: &'static str,
    kind: &'static str,
}

impl Finding {
    /// What could not be checked does not pass.
    pub fn unchecked(cause: impl Display) -> Self {
        Self { problem: Problem::Unchecked, blocking: true, message: cause.to_string(), usage: None }
    }

    /// `None` if `version` serves the object's API without a warning, or that API is not built in.
    pub fn of_object(object: &ObjectRef, version: Minor) -> Option<Self> {
        let api = Api::find(&object.api_version, &object.kind)?;
        let (problem, stage) = match (api.deprecated, api.removed) {
            _ if version < api.introduced => {
                (Problem::NotIntroduced, format!("not served until {}", api.introduced))
            }
            (_, Some(removed)) if removed <= version => (Problem::Removed, format!("removed in {removed}")),
            (Some(since), removed) if since <= version => {
                let end =
                    removed.map(|removed| format!(" and to be removed in {removed}")).unwrap_or_default();
                (Problem::Deprecated, format!("deprecated since {since}{end}"))
            }
            _ => return None,
        };
        let replacement = api.replacement(version);
        let remedy = match replacement {
            Some(other) if other.kind == api.kind => format!("use {}", other.api_version),
            Some(other) => format!("use {} {}", other.api_version, other.kind),
            None => format!("{version} has no replacement"),
        };
        let usage = Usage {
            api_version: api.api_version,
            kind: api.kind,
            namespace: object.namespace.clone(),
            name: object.name.clone(),
            deprecated_in: api.deprecated,
            removed_in: api.removed,
            replacement: replacement.map(|api| Replacement { api_version: api.api_version, kind: api.kind }),
        };
        let message = format!("{object} uses {}, {stage}; {remedy}", api.api_version);
        Some(Self { problem, blocking: problem != Problem::Deprecated, message, usage: Some(usage) })
    }

    /// Holds a chart's `kubeVersion` against each version on the way. As in an install, a vendor's suffix such as
    /// `-eks-abc1234` does not count.
    pub fn of_kube_version(range: &str, upgrade: &Upgrade) -> Option<Self> {
        let allows = |minor: Minor, patch: u16| {
            let version = Capabilities::of_cluster(&format!("{minor}.{patch}"), "", "", Vec::new());
            range.is_empty() || version.satisfies(range)
        };
        let objection =
            |(minor, first, last): (Minor, u16, u16)| match (first..=last).find(|&it| allows(minor, it)) {
                None if first == last => Some((true, format!("excludes {minor}.{last}"))),
                None => Some((true, format!("excludes {minor}"))),
                Some(_) if !allows(minor, last) => {
                    Some((true, format!("excludes later patch releases of {minor}")))
                }
                Some(least) => (least > first).then(|| (false, format!("needs {minor}.{least} or later"))),
            };
        let (blocking, what) = upgrade.stops().filter_map(objection).max_by_key(|(blocking, _)| *blocking)?;
        let message = format!("the chart's kubeVersion, {range}, {what}");
        Some(Self { problem: Problem::KubeVersion, blocking, message, usage: None })
    }

    /// All that the upgrade has against an installed revision.
    pub fn of_release(outline: &Outline, upgrade: &Upgrade) -> Vec<Self> {
        // No API comes back, so what a version on the way has removed, the last one has too.
        let objects = outline.objects.iter().filter_map(|object| Self::of_object(object, upgrade.to));
        let objects = objects.filter(|finding| finding.problem != Problem::NotIntroduced);
        Self::of_kube_version(&outline.kube_version, upgrade).into_iter().chain(objects).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_held_against_every_minor_and_an_unknown_patch() {
        let check = |range, patch| {
            let found = Finding::of_kube_version(range, &Upgrade { from: Minor(33), to: Minor(35), patch })?;
            Some((found.blocking, found.message.rsplit(", ").next()?.to_owned()))
        };
        for range in ["", ">=1.25.0-0", "<=1.35", "<1.36.0-0", "1.34.x || 1.35.x"] {
            assert_eq!(check(range, None), None, "{range}");
        }
        for (range, patch, blocking, what) in [
            ("<1.35.0-0", None, true, "excludes 1.35"),
            ("1.33.x || 1.35.x", None, true, "excludes 1.34"),
            ("<=1.35.0", None, true, "excludes later patch releases of 1.35"),
            ("1.34.x || >=1.35.1", None, false, "needs 1.35.1 or later"),
            ("1.34.x || >=1.35.1", Some(0), true, "excludes 1.35.0"),
            ("no range", None, true, "excludes 1.35"),
        ] {
            assert_eq!(check(range, patch), Some((blocking, what.to_owned())), "{range}");
        }
        assert_eq!(check("<=1.35.0", Some(0)), None);
    }
}
