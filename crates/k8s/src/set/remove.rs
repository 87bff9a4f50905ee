//! Pruning and deleting a set.

use serde_json::json;
use tokio::time::Instant;

use super::inventory::{Inventory, Member};
use super::order::batches;
use super::{DIGEST_ANNOTATION, OWNER_ANNOTATION, ObjectSet, Outcome, Removal, Report, holds_data};
use crate::{Action, Error, Object, ObjectKey, Patch, Progress, concurrently};

/// What is to become of a member that leaves the set.
pub(super) enum Fate {
    Absent,
    /// It stays as it is.
    Keep,
    /// It stays, and passes to this owner or to none.
    PassTo(Object, Option<String>),
    Delete(Object),
}

impl ObjectSet {
    /// Removes the members that are not among `objects`, for a caller that applied with no `prune`.
    pub async fn prune(
        &self,
        objects: &[Object],
        removal: &Removal,
        deadline: Instant,
    ) -> Result<Progress<Report>, Error> {
        let set = self.until(deadline);
        let (items, mut inventory) = futures::try_join!(set.scoped(objects), set.load())?;
        let removed = set.remove(&mut inventory, &set.keys_to_keep(&items), removal).await?;
        Report { applied: Vec::new(), removed }.conclude()
    }

    /// Removes members in the reverse of their order, waiting for each batch's finalizers before the next.
    /// The inventory goes with its last member. Pending names what is left, and what holds it.
    pub async fn delete(&self, removal: &Removal, deadline: Instant) -> Result<Progress<Report>, Error> {
        self.prune(&[], removal, deadline).await
    }

    /// Drops the inventory, and leaves every object as it is.
    pub async fn forget(&self) -> Result<(), Error> {
        let mut inventory = self.load().await?;
        inventory.members_mut().clear();
        self.save(&mut inventory).await
    }

    /// An object whose scope is unknown is kept under either scope.
    pub(super) fn keys_to_keep(&self, items: &[super::converge::Item]) -> Vec<ObjectKey> {
        let mut keys = Vec::new();
        for item in items {
            keys.push(item.reference.key());
            if item.unserved.is_some() {
                for namespace in
                    [None, Some(item.object.namespace().unwrap_or(self.cluster.default_namespace()).into())]
                {
                    keys.push(crate::ObjectRef { namespace, ..item.reference.clone() }.key());
                }
            }
        }
        keys
    }

    pub(super) async fn remove(
        &self,
        inventory: &mut Inventory,
        keep: &[ObjectKey],
        removal: &Removal,
    ) -> Result<Vec<Outcome>, Error> {
        let mut outcomes = Vec::new();
        for batch in batches(leaving(inventory, keep, removal), |member| &member.object).into_iter().rev() {
            let results =
                concurrently(batch.iter().map(|member| self.dismiss(member, removal)).collect()).await;
            let mut blocked = false;
            for (member, result) in batch.into_iter().zip(results) {
                let result = match result {
                    Ok(Fate::Delete(live)) => match self
                        .cluster
                        .wait_gone(&member.object, live.uid(), self.cluster.deadline())
                        .await
                    {
                        Ok(Progress::Done(())) => Ok(Action::Deleted),
                        Ok(Progress::Pending(why)) => Err(Error::Terminating(why)),
                        Err(error) => Err(error),
                    },
                    Ok(Fate::Absent) => Ok(Action::Absent),
                    other => other.map(|_| Action::Kept),
                };
                if result.is_ok() {
                    inventory.forget(&member.object);
                }
                blocked |= result.is_err();
                outcomes.push(Outcome::new(member.object, result));
            }
            // What comes next may be the controller that has yet to clear a finalizer.
            if blocked {
                break;
            }
        }
        self.save(inventory).await?;
        Ok(outcomes)
    }

    /// Starts what is to become of a member.
    async fn dismiss(&self, member: &Member, removal: &Removal) -> Result<Fate, Error> {
        let fate = self.fate(member, removal).await?;
        match &fate {
            Fate::Delete(live) if !live.is_terminating() => {
                self.cluster.delete(&live.reference(), live.uid(), removal.propagation).await?;
            }
            Fate::PassTo(live, heir) => {
                let annotations = json!({OWNER_ANNOTATION: heir, DIGEST_ANNOTATION: null});
                let patch =
                    Patch::Merge(json!({"metadata": {"uid": live.uid(), "annotations": annotations}}));
                self.cluster.patch(&live.reference(), &patch).await?;
            }
            _ => {}
        }
        Ok(fate)
    }

    pub(super) async fn fate(&self, member: &Member, removal: &Removal) -> Result<Fate, Error> {
        let Some(live) = self.cluster.find(&member.object).await? else { return Ok(Fate::Absent) };
        if !member.is(&live, &self.owner) {
            return Ok(Fate::Keep);
        }
        if let Some(previous) = member.taken_from.as_ref().filter(|_| removal.hand_back) {
            let inventory = Self { owner: previous.clone(), ..self.clone() }.load().await?;
            if inventory.member(&member.object).is_some() {
                return Ok(Fate::PassTo(live, Some(previous.clone())));
            }
        }
        // The API server never lets these go.
        let permanent =
            live.is("", "Namespace") && matches!(live.name(), "default" | "kube-system" | "kube-public");
        let spared = removal.orphan
            || permanent
            || (holds_data(&member.object) && !removal.delete_data)
            || (member.adopted && removal.keep_adopted);
        Ok(if spared { Fate::PassTo(live, None) } else { Fate::Delete(live) })
    }
}

pub(super) fn leaving(inventory: &Inventory, keep: &[ObjectKey], removal: &Removal) -> Vec<Member> {
    let selected = |member: &&Member| removal.only.as_ref().is_none_or(|only| only(&member.object));
    inventory
        .members()
        .iter()
        .filter(|member| !keep.contains(&member.object.key()))
        .filter(selected)
        .cloned()
        .collect()
}
