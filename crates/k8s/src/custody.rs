//! Lets a caller that sees a whole project have a say whenever a release or a set takes or drops an object.
//!
//! Without a [`Custodian`], a release behaves as in Helm and a set follows its [`crate::Removal`].

use async_trait::async_trait;

use crate::fate::{DELETE_DATA_ANNOTATION, Facts, Fate, Provenance, decide};
use crate::{Cluster, Error, Object, Propagation};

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

impl Cluster {
    /// See [`Custodian::examine`].
    pub async fn examine(&self, leaving: &mut [Leaving]) -> Result<(), Error> {
        match &self.custodian {
            Some(custodian) if !leaving.is_empty() => custodian.examine(leaving).await,
            _ => Ok(()),
        }
    }

    /// See [`Custodian::secure`].
    pub async fn secure(&self, leaving: &[Leaving]) -> Result<(), Error> {
        match &self.custodian {
            Some(custodian) if !leaving.is_empty() => custodian.secure(leaving).await,
            _ => Ok(()),
        }
    }

    /// See [`Custodian::takeover`].
    pub async fn takeover(&self, live: &Object, desired: &Object) -> Result<Option<Takeover>, Error> {
        match &self.custodian {
            Some(custodian) if !live.is_terminating() => custodian.takeover(live, desired).await,
            _ => Ok(None),
        }
    }

    /// See [`Custodian::taken`].
    pub async fn taken(&self, live: &Object) -> Result<(), Error> {
        match &self.custodian {
            Some(custodian) => custodian.taken(live).await,
            None => Ok(()),
        }
    }

    /// Carries out what was decided for objects that have been examined, and returns those whose deletion has begun.
    pub async fn dismiss(&self, leaving: &[Leaving]) -> Result<Vec<Object>, Error> {
        self.secure(leaving).await?;
        for live in Leaving::doomed(leaving).filter(|live| !live.is_terminating()) {
            self.delete(&live.reference(), live.uid(), Propagation::Background).await?;
        }
        Ok(Leaving::doomed(leaving).cloned().collect())
    }

    /// Judges an object that its holder would delete only to make `desired` in its place.
    pub async fn examine_replacement(&self, live: &Object, desired: &Object) -> Result<Leaving, Error> {
        let mut live = live.clone();
        if let Some(allowed) = desired.annotation(DELETE_DATA_ANNOTATION) {
            live.set_annotation(DELETE_DATA_ANNOTATION, allowed);
        }
        let mut leaving = [Leaving { replacing: true, ..Leaving::new(live) }];
        self.examine(&mut leaving).await?;
        let [leaving] = leaving;
        Ok(leaving)
    }
}
