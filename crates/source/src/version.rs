//! Choosing among published versions, as Helm does.

use gco_chart::semver::{Constraints, Version};

use crate::Error;

pub(crate) fn is_version(text: &str) -> bool {
    Version::parse(text).is_ok()
}

/// Whether `text` has all three numbers, and so names one version. `1.2` is a range.
pub(crate) fn is_exact(text: &str) -> bool {
    let core = text.split(['-', '+']).next().unwrap_or(text);
    core.split('.').count() == 3 && is_version(text)
}

/// No version means the newest that is not a prerelease.
pub(crate) fn constraint(wanted: Option<&str>) -> Result<Constraints, Error> {
    let text = wanted.unwrap_or("*");
    Constraints::parse(text).map_err(|_| {
        Error::invalid(
            "version",
            format!("{text:?} is neither a version (1.2.3) nor a range (^1.2, >=1.2 <2)"),
        )
    })
}

/// Those of `texts` that are whole versions, oldest first.
pub(crate) fn sorted(mut texts: Vec<String>) -> Vec<String> {
    texts.retain(|text| is_exact(text));
    texts.sort_by_cached_key(|text| (Version::parse(text).ok(), text.clone()));
    texts.dedup();
    texts
}

/// The position of the version spelled exactly as `wanted`, or else of the highest that it allows.
pub(crate) fn pick(versions: &[&str], wanted: Option<&str>, chart: &str) -> Result<usize, Error> {
    if let Some(exact) = versions.iter().position(|version| Some(*version) == wanted) {
        return Ok(exact);
    }
    let constraint = constraint(wanted)?;
    let mut newest_first: Vec<(usize, Version)> =
        versions.iter().enumerate().filter_map(|(at, text)| Some((at, Version::parse(text).ok()?))).collect();
    newest_first.sort_by(|(_, a), (_, b)| b.cmp(a));
    if let Some((at, _)) = newest_first.iter().find(|(_, version)| constraint.matches(version)) {
        return Ok(*at);
    }
    let newest: Vec<&str> =
        newest_first.iter().take(5).filter_map(|(at, _)| versions.get(*at).copied()).collect();
    Err(Error::NotFound(match wanted {
        _ if newest.is_empty() => format!("{chart} has no published version; check its name"),
        Some(wanted) => {
            format!("{chart} has no version that matches {wanted}; its newest are {}", newest.join(", "))
        }
        None => format!("{chart} has only prereleases; name one, such as {}", newest.join(", ")),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_versions_are_exact() {
        assert!(["1.2.3", "v1.2.3", "1.2.3-rc.1+b.2"].into_iter().all(is_exact));
        assert!(!["1.2", "1.2-rc.1", "1.2.x", "^1.2.3", "nightly"].into_iter().any(is_exact));
    }

    #[test]
    fn a_missing_version_lists_the_newest() {
        let error = pick(&["1.9.0", "junk", "1.10.0"], Some("2.x"), "app").unwrap_err();
        assert_eq!(error.to_string(), "app has no version that matches 2.x; its newest are 1.10.0, 1.9.0");
    }
}
