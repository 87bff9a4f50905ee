//! Pruning and deleting a set.

use gco_resume::concurrently;
use serde_json::json;
use tokio::time::Instant;

use super::inventory::{Inventory, Member};
use super::order::batches;
use super::{ObjectSet, Outcome, Removal, Report};
use crate::annotations::{CREATED_ANNOTATION, DIGEST_ANNOTATION, OWNER_ANNOTATION};
use crate::{ADOPTED_ANNOTATION, Action, Error, Fate, Leaving, Object, ObjectKey, Progress, holds_data};

/// What the set does with a member that leaves it.
pub(super) enum Disposal {
    Absent,
    /// Write nothing: it belongs to somebody else, or the custodian records it.
    Leave,
    /// It stays, and passes to this owner or to none.
    PassTo(Object, Option<String>),
    Delete(Object),
}

/// A member's disposal, or why it could not be read.
type Judged = (Member, Result<Disposal, Error>);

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

    /// The keys that a prune must spare. An unserved kind may or may not be namespaced, so both its keys are spared.
    pub(super) fn keys_to_keep(&self, items: &[super::converge::Item]) -> Vec<ObjectKey> {
        let mut keys = Vec::new();
        for item in items {
            keys.push(item.reference.key());
            if item.unserved.is_some() {
                let namespace = item.object.namespace().unwrap_or(self.cluster.default_namespace());
                for namespace in [None, Some(namespace.into())] {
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
        let (judged, examined) = self.judge(leaving(inventory, keep, removal), removal).await?;
        self.cluster.secure(&examined).await?;
        for batch in batches(judged, |(member, _)| &member.object).into_iter().rev() {
            let (members, disposals): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
            let results =
                concurrently(disposals.into_iter().map(|due| self.dispose(due, removal)).collect()).await;
            let mut blocked = false;
            for (member, result) in members.into_iter().zip(results) {
                let result = match result {
                    Ok(Disposal::Delete(live)) => {
                        let gone =
                            self.cluster.wait_gone(&member.object, live.uid(), self.cluster.deadline()).await;
                        gone.and_then(|gone| gone.done().map_err(|why| Error::Terminating(why.0)))
                            .map(|()| Action::Deleted)
                    }
                    Ok(Disposal::Absent) => Ok(Action::Absent),
                    other => other.map(|_| Action::Kept),
                };
                if result.is_ok() {
                    inventory.forget(&member.object);
                }
                blocked |= result.is_err();
                outcomes.push(Outcome::new(member.object, result));
            }
            // Stop here, because a later batch may hold the controller that has yet to clear a finalizer.
            if blocked {
                break;
            }
        }
        self.save(inventory).await?;
        Ok(outcomes)
    }

    /// Starts the deletion of a member, or changes its owner annotation. It does not wait.
    async fn dispose(&self, disposal: Result<Disposal, Error>, removal: &Removal) -> Result<Disposal, Error> {
        match &disposal {
            Ok(Disposal::Delete(live)) if !live.is_terminating() => {
                self.cluster.delete(&live.reference(), live.uid(), removal.propagation).await?;
            }
            Ok(Disposal::PassTo(live, new_owner)) => {
                let mut annotations = json!({OWNER_ANNOTATION: new_owner, DIGEST_ANNOTATION: null});
                if new_owner.is_none() {
                    annotations[ADOPTED_ANNOTATION] = json!(null);
                    annotations[CREATED_ANNOTATION] = json!(null);
                }
                self.cluster.annotate(live, annotations).await?;
            }
            _ => {}
        }
        disposal
    }

    /// Decides for all members together, since a CRD or a Namespace may hold others of them. Writes nothing.
    pub(super) async fn judge(
        &self,
        members: Vec<Member>,
        removal: &Removal,
    ) -> Result<(Vec<Judged>, Vec<Leaving>), Error> {
        let looks = concurrently(members.iter().map(|member| self.look_at(member, removal)).collect()).await;
        let mut judged: Vec<Judged> = members.into_iter().zip(looks).collect();
        let mut examined = Vec::new();
        for (member, disposal) in &judged {
            let Ok(Disposal::Delete(live)) = disposal else { continue };
            let mut leaving = Leaving::new(live.clone());
            let facts = &mut leaving.facts;
            facts.provenance = member.provenance();
            facts.data = holds_data(&member.object).then(|| format!("it is a {}", member.object.kind));
            (facts.delete_data, facts.undoing) = (removal.delete_data, removal.keep_adopted);
            // The API server refuses to delete these namespaces.
            let permanent =
                live.is("", "Namespace") && matches!(live.name(), "default" | "kube-system" | "kube-public");
            facts.protected = removal.orphan || permanent;
            examined.push(leaving);
        }
        self.cluster.examine(&mut examined).await?;
        let undecided = judged.iter_mut().filter(|(_, disposal)| matches!(disposal, Ok(Disposal::Delete(_))));
        for ((_, disposal), leaving) in undecided.zip(&examined) {
            match leaving.fate() {
                Fate::Delete => {}
                Fate::Keep | Fate::HandOver | Fate::Postpone if self.cluster.has_custodian() => {
                    *disposal = Ok(Disposal::Leave);
                }
                _ => *disposal = Ok(Disposal::PassTo(leaving.live.clone(), None)),
            }
        }
        Ok((judged, examined))
    }

    /// Reads a member. Here `Delete` means only that it is still this set's: [`Self::judge`] may yet spare it.
    async fn look_at(&self, member: &Member, removal: &Removal) -> Result<Disposal, Error> {
        let Some(live) = self.cluster.find(&member.object).await? else { return Ok(Disposal::Absent) };
        if !member.is(&live, &self.owner) {
            return Ok(Disposal::Leave);
        }
        if let Some(previous) = member.taken_from.as_ref().filter(|_| removal.hand_back) {
            let inventory = Self::new(&self.cluster, previous).recorded_in(&self.namespace).load().await?;
            if inventory.member(&member.object).is_some() {
                return Ok(Disposal::PassTo(live, Some(previous.clone())));
            }
        }
        Ok(Disposal::Delete(live))
    }
}

pub(super) fn leaving(inventory: &Inventory, keep: &[ObjectKey], removal: &Removal) -> Vec<Member> {
    let selected = |member: &&Member| removal.only.as_ref().is_none_or(|only| only(&member.object));
    let unwanted = inventory.members().iter().filter(|member| !keep.contains(&member.object.key()));
    unwanted.filter(selected).cloned().collect()
}
