//! Kubernetes versions, and the way from one to another.

use std::fmt;

use serde::{Serialize, Serializer};

/// Stands for the patch release that a cluster will run, which nobody knows beforehand. EKS moves clusters to new
/// ones, so only a range that allows the late ones is safe.
const LATE_PATCH: u16 = 99;

/// Kubernetes 1.x, by its minor number. Displays as `1.34`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Minor(pub u16);

impl Minor {
    /// Of a version as a server or a flag gives it, such as `1.34` or `v1.34.1-eks-abc1234`.
    pub fn of(version: &str) -> Option<Self> {
        let rest = version.trim_start().trim_start_matches('v').strip_prefix("1.")?;
        rest.split(['.', '-', '+']).next()?.parse().ok().map(Self)
    }
}

impl fmt::Display for Minor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.0)
    }
}

impl Serialize for Minor {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A cluster's way to another version, through every minor in between.
#[derive(Clone, Copy, Debug)]
pub struct Upgrade {
    /// What it runs now.
    pub from: Minor,
    /// Where it ends.
    pub to: Minor,
    /// The patch release of `to`, if it is known.
    pub patch: Option<u16>,
}

impl Upgrade {
    /// The version to render for, such as `v1.35.2`. Without a `patch`, it is a late one.
    pub fn version(&self) -> String {
        format!("v{}.{}", self.to, self.patch.unwrap_or(LATE_PATCH))
    }

    /// Each version that the cluster will run, with the first and the last patch release that it may have.
    pub(crate) fn stops(&self) -> impl Iterator<Item = (Minor, u16, u16)> {
        let between = (self.from.0.saturating_add(1)..self.to.0).map(|minor| (Minor(minor), 0, LATE_PATCH));
        between.chain([(self.to, self.patch.unwrap_or(0), self.patch.unwrap_or(LATE_PATCH))])
    }
}
