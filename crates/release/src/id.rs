//! The name of a release.

/// Names a release. Displays as `namespace/name`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ReleaseId {
    /// At most 53 characters, as in Helm.
    pub name: String,
    /// Holds the release's records, and is the default for its objects.
    pub namespace: String,
}

impl ReleaseId {
    /// Checks nothing: see [`Self::validate`].
    pub fn new(name: impl Into<String>, namespace: impl Into<String>) -> Self {
        Self { name: name.into(), namespace: namespace.into() }
    }
}

impl std::fmt::Display for ReleaseId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
