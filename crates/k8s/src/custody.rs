//! Consults a cluster handle's [`crate::Custodian`]. If it has none, nothing is added to the caller's own decision.

use crate::{Cluster, DELETE_DATA_ANNOTATION, Error, Leaving, Object, Propagation, Takeover};

impl Cluster {
    /// Calls [`crate::Custodian::examine`], if the handle has a custodian.
    pub async fn examine(&self, leaving: &mut [Leaving]) -> Result<(), Error> {
        match &self.custodian {
            Some(custodian) if !leaving.is_empty() => custodian.examine(leaving).await,
            _ => Ok(()),
        }
    }

    /// Calls [`crate::Custodian::secure`], if the handle has a custodian.
    pub async fn secure(&self, leaving: &[Leaving]) -> Result<(), Error> {
        match &self.custodian {
            Some(custodian) if !leaving.is_empty() => custodian.secure(leaving).await,
            _ => Ok(()),
        }
    }

    /// Calls [`crate::Custodian::takeover`], if the handle has a custodian.
    pub async fn takeover(&self, live: &Object, desired: &Object) -> Result<Option<Takeover>, Error> {
        match &self.custodian {
            Some(custodian) if !live.is_terminating() => custodian.takeover(live, desired).await,
            _ => Ok(None),
        }
    }

    /// Calls [`crate::Custodian::taken`], if the handle has a custodian.
    pub async fn taken(&self, live: &Object) -> Result<(), Error> {
        match &self.custodian {
            Some(custodian) => custodian.taken(live).await,
            None => Ok(()),
        }
    }

    /// Secures objects that have been examined, and starts deleting those whose fate says so. Returns those.
    pub async fn dismiss(&self, leaving: &[Leaving]) -> Result<Vec<Object>, Error> {
        self.secure(leaving).await?;
        for live in Leaving::doomed(leaving).filter(|live| !live.is_terminating()) {
            self.delete(&live.reference(), live.uid(), Propagation::Background).await?;
        }
        Ok(Leaving::doomed(leaving).cloned().collect())
    }

    /// Gathers the facts about an object that would be deleted only to make `desired` in its place.
    ///
    /// A [`DELETE_DATA_ANNOTATION`] on `desired` counts as if the live object had it.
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
