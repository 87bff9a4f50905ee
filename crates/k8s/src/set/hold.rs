//! Using a set to record objects that nothing applies, such as kept data. Several workers may add to it at once.

use gco_resume::{Backoff, try_concurrently};
use serde_json::json;

use super::inventory::Inventory;
use super::{ObjectSet, owner_of};
use crate::annotations::{DIGEST_ANNOTATION, OWNER_ANNOTATION};
use crate::{Error, Object, ObjectRef, Patch};

/// An object that a set records without applying it. See [`ObjectSet::hold`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Held {
    /// The object as it was read.
    pub live: Object,
    /// The release or set that dropped it.
    pub from: String,
    /// It holds no data, and is due to be deleted if nothing turns out to want it.
    pub pending: bool,
}

impl Held {
    /// Takes the fields in their order.
    pub fn new(live: Object, from: &str, pending: bool) -> Self {
        Self { live, from: from.into(), pending }
    }
}

impl ObjectSet {
    /// Records the objects, and then marks them as this set's. One that changed since it was read is a transient error.
    pub async fn hold(&self, objects: &[Held]) -> Result<(), Error> {
        self.amend(|inventory| {
            for held in objects {
                let member = inventory.entry(&held.live.reference());
                member.uid = held.live.uid().map(Into::into);
                (member.taken_from, member.pending) = (Some(held.from.clone()), held.pending);
            }
        })
        .await?;
        let unmarked =
            objects.iter().map(|held| &held.live).filter(|live| owner_of(live) != Some(&self.owner));
        try_concurrently(unmarked.map(|live| self.mark(live)).collect()).await.map(drop)
    }

    async fn mark(&self, live: &Object) -> Result<(), Error> {
        let annotations = json!({OWNER_ANNOTATION: self.owner, DIGEST_ANNOTATION: null});
        let metadata = json!({"resourceVersion": live.resource_version(), "annotations": annotations});
        let patch = Patch::Merge(json!({"metadata": metadata}));
        match self.cluster.patch_if_present(&live.reference(), &patch).await {
            Err(error) if error.is_conflict() => Err(Error::Contended(live.reference().to_string())),
            patched => patched,
        }
    }

    /// The members that still exist and are still this set's, and those that are not.
    pub async fn held(&self) -> Result<(Vec<Held>, Vec<ObjectRef>), Error> {
        let inventory = self.load().await?;
        let reads = inventory.members().iter().map(|member| self.cluster.find(&member.object));
        let (mut held, mut gone) = (Vec::new(), Vec::new());
        for (member, live) in inventory.members().iter().zip(try_concurrently(reads.collect()).await?) {
            let from = member.taken_from.as_deref().unwrap_or_default();
            match live.filter(|live| owner_of(live) == Some(&self.owner)) {
                Some(live) => held.push(Held::new(live, from, member.pending)),
                None => gone.push(member.object.clone()),
            }
        }
        Ok((held, gone))
    }

    /// Takes objects out of the record, and leaves them as they are.
    pub async fn forget_members(&self, objects: &[ObjectRef]) -> Result<(), Error> {
        self.amend(|inventory| objects.iter().for_each(|object| inventory.forget(object))).await
    }

    /// Removes the owner annotation from a live object, if it names this set.
    pub async fn unmark(&self, live: &Object) -> Result<(), Error> {
        if owner_of(live) != Some(&self.owner) {
            return Ok(());
        }
        self.cluster.annotate(live, json!({OWNER_ANNOTATION: null})).await
    }

    /// Reads, changes and writes the inventory, and starts again if another worker wrote it first.
    async fn amend(&self, change: impl Fn(&mut Inventory)) -> Result<(), Error> {
        let (deadline, mut backoff) = (self.cluster.deadline(), Backoff::default());
        loop {
            let mut inventory = self.load().await?;
            change(&mut inventory);
            match self.save(&mut inventory).await {
                Err(error) if error.is_conflict() || error.is_not_found() => {
                    if !backoff.pause(deadline).await {
                        return Err(Error::Contended(format!("the inventory of {}", self.owner)));
                    }
                }
                saved => return saved,
            }
        }
    }
}
