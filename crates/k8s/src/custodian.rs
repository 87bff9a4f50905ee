//! Lets a caller that sees a whole project have a say whenever a release or a set takes or drops an object.
//!
//! Without a [`Custodian`], a release behaves as in Helm and a set follows its [`crate::Removal`].

use async_trait::async_trait;

use crate::{Error, Facts, Fate, Object, Provenance, decide};

/// A live object that its holder is about to drop.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Leaving {
    pub live: Object,
    pub facts: Facts,
    /// The holder still wants it, and deletes it only to make it anew, as with a hook.
    pub replacing: bool,
}

impl Leaving {
    pub fn new(live: Object) -> Self {
        Self { live, facts: Facts::default(), replacing: false }
    }

    pub fn fate(&self) -> Fate {
        decide(&self.facts)
    }

    /// Those that are to be deleted.
    pub fn doomed(leaving: &[Self]) -> impl Iterator<Item = &Object> {
        leaving.iter().filter(|leaving| leaving.fate() == Fate::Delete).map(|leaving| &leaving.live)
    }
}

/// The terms on which a holder takes a live object that is not its own yet.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Takeover {
    /// The project has given the object up, so no `take_ownership` is needed.
    pub granted: bool,
    pub provenance: Provenance,
    /// The field managers whose fields change hands.
    pub predecessors: Vec<String>,
}

impl Takeover {
    pub fn new(granted: bool, provenance: Provenance, predecessors: &[&str]) -> Self {
        Self { granted, provenance, predecessors: predecessors.iter().map(|&name| name.into()).collect() }
    }
}

/// Acts for one holder: a release or a set.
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
