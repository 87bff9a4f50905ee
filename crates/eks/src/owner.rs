//! The tag that says which CloudFormation resource manages a cluster.

use std::fmt;

/// The tag that marks a cluster or role as managed by a `Custom::EksCluster` resource.
pub const OWNER_TAG: &str = "gco:owner";

/// The value of [`OWNER_TAG`]: `STACK/RESOURCE/DIGEST`. The digest tells a stack from a later one of the same name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    /// The stack's name, cut to 128 characters.
    pub stack: String,
    /// The resource's logical id, cut to 94 characters.
    pub resource: String,
    digest: String,
}

impl Owner {
    /// The names are cut so that the whole fits a tag's 256 characters.
    pub fn new(stack: &str, resource: &str, digest: &str) -> Self {
        let cut = |text: &str, length| text.chars().take(length).collect();
        Self { stack: cut(stack, 128), resource: cut(resource, 94), digest: cut(digest, 32) }
    }

    /// `None` if the tag's value does not have three parts.
    pub fn parse(tag: &str) -> Option<Self> {
        let (stack, rest) = tag.split_once('/')?;
        let (resource, digest) = rest.split_once('/')?;
        Some(Self::new(stack, resource, digest))
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.stack, self.resource, self.digest)
    }
}
