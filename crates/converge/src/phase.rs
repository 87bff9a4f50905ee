//! The two passes of manifests: before the charts, and after them.

use gco_catalog::{Manifests, Pass};
use gco_k8s::ObjectSet;

use crate::{Engine, names};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Base,
    PostHelm,
}

impl Phase {
    pub const BOTH: [Self; 2] = [Self::Base, Self::PostHelm];

    /// From an event's `PostHelm`.
    pub fn of(post_helm: Option<bool>) -> Self {
        if post_helm == Some(true) { Self::PostHelm } else { Self::Base }
    }

    /// The name of its inventory.
    pub fn label(self) -> &'static str {
        match self {
            Self::Base => "base",
            Self::PostHelm => "post-helm",
        }
    }

    pub fn step(self) -> &'static str {
        match self {
            Self::Base => names::BASE_MANIFESTS,
            Self::PostHelm => names::POST_HELM_MANIFESTS,
        }
    }

    pub fn pass(self, manifests: &Manifests) -> &Pass {
        match self {
            Self::Base => &manifests.base,
            Self::PostHelm => &manifests.post_helm,
        }
    }

    pub fn set(self, engine: &Engine) -> ObjectSet {
        engine.set(self.label())
    }
}
