//! The trait through which a project takes part in its releases' and sets' decisions to take over or delete.
//!
//! A *holder* is the release or set that has an object. It knows only its own objects, so a [`Custodian`] adds what
//! the rest of the project wants and what holds data. Without one, a release behaves as in Helm, and a set follows its
//! [`crate::Removal`].

use async_trait::async_trait;

use crate::{Error, Facts, Fate, Object, Provenance, decide};

/// A live object that its release or set is about to drop, with what is known about it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Leaving {
    /// The object as it was just read.
    pub live: Object,
    /// Begun by the holder, and completed by [`Custodian::examine`].
    pub facts: Facts,
    /// The holder still wants it, and deletes it only to make it anew, as with a hook.
    pub replacing: bool,
}

impl Leaving {
    /// With the default facts, by which the object is deleted.
    pub fn new(live: Object) -> Self {
        Self { live, facts: Facts::default(), replacing: false }
    }

    /// What [`decide`] says of the facts as they now stand.
    pub fn fate(&self) -> Fate {
        decide(&self.facts)
    }

    /// The objects whose fate is [`Fate::Delete`].
    pub fn doomed(leaving: &[Self]) -> impl Iterator<Item = &Object> {
        leaving.iter().filter(|leaving| leaving.fate() == Fate::Delete).map(|leaving| &leaving.live)
    }
}

/// How a release or a set may take over a live object that is not its own yet.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Takeover {
    /// The project has given the object up, so no `take_ownership` is needed.
    pub granted: bool,
    /// What the new holder records as the object's origin.
    pub provenance: Provenance,
    /// The field managers whose fields pass to the new holder. See [`crate::ApplyOptions::predecessors`].
    pub predecessors: Vec<String>,
}

impl Takeover {
    /// Takes the fields in their order.
    pub fn new(granted: bool, provenance: Provenance, predecessors: &[&str]) -> Self {
        Self { granted, provenance, predecessors: predecessors.iter().map(|&name| name.into()).collect() }
    }
}

/// Speaks for the whole project to one release or set. See [`crate::Cluster::with_custodian`].
#[async_trait]
pub trait Custodian: Send + Sync {
    /// Completes the facts about objects that leave together. Writes nothing.
    async fn examine(&self, leaving: &mut [Leaving]) -> Result<(), Error>;

    /// Records those that stay, and protects data from the deletion of the others. Called before any is deleted.
    async fn secure(&self, leaving: &[Leaving]) -> Result<(), Error>;

    /// `None` if the object is the holder's already, and an error if the holder may not have it.
    async fn takeover(&self, live: &Object, desired: &Object) -> Result<Option<Takeover>, Error>;

    /// Called once the holder has applied an object that it took over.
    async fn taken(&self, live: &Object) -> Result<(), Error>;
}
