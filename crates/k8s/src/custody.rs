//! Consults a cluster handle's [`crate::Custodian`]. If it has none, nothing is added to the caller's own decision.

use crate::{Cluster, DELETE_DATA_ANNOTATION, Error, Leaving, Object, Propagation, Takeover};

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
