//! Looking at a set without changing anything.

use gco_resume::try_concurrently;

use super::converge::{Item, last_applied, remembered};
use super::inventory::{Inventory, is_current};
use super::remove::{Disposal, leaving};
use super::{Finding, MANAGER, ObjectSet, Removal, SetOptions};
use crate::readiness::expires;
use crate::{Action, Batch, Change, Error, Level, Object, ObjectKey, Readiness};

impl ObjectSet {
    /// Checks each object once, in the order given: that it exists, is as applied, and is ready. A Job that
    /// was applied and has deleted itself passes.
    pub async fn verify(&self, objects: &[Object], level: Level) -> Result<Vec<Finding>, Error> {
        let (items, inventory) = futures::try_join!(self.scoped(objects), self.load())?;
        let lives = self.read(&items).await?;
        let reader = self.cluster.with_read_cache();
        reader.prefetch_related(items.iter().map(|item| &item.reference), level).await;
        let judged = lives.iter().map(|live| reader.judge_live(live.clone(), level));
        let states = self.cluster.explain(try_concurrently(judged.collect()).await?).await;
        let mut findings = Vec::new();
        for ((item, live), readiness) in items.into_iter().zip(lives).zip(states) {
            let stamped = inventory.stamp(&item.object);
            let current = live.as_ref().filter(|live| is_current(&stamped, live));
            let drift = match current {
                Some(live) => self.cluster.drift(&stamped, live, MANAGER).await?,
                None => Vec::new(),
            };
            let has_expired =
                live.is_none() && expires(&item.object) && inventory.member(&item.reference).is_some();
            findings.push(Finding {
                object: item.reference,
                present: live.is_some() || has_expired,
                current: current.is_some() || has_expired,
                drift,
                readiness: if has_expired { Readiness::Ready } else { readiness },
            });
        }
        Ok(findings)
    }

    /// What [`Self::apply`] would do: one change for each object in the order given, then what it would prune.
    pub async fn plan(&self, objects: &[Object], options: &SetOptions) -> Result<Vec<Change>, Error> {
        let (items, mut inventory) = futures::try_join!(self.scoped(objects), self.load())?;
        let (mut work, all) = (Vec::new(), &Batch::new(items.iter().map(|item| &item.object)));
        for (item, live) in items.iter().zip(self.read(&items).await?) {
            let admitted = self.admit(item, live.as_ref(), &mut inventory, options).await;
            let (stamped, remembered) =
                (self.stamp(item, live.as_ref(), &inventory), remembered(&inventory, &item.reference));
            work.push(async move {
                match admitted {
                    Ok(takeover) => {
                        let last = last_applied(&stamped, live.as_ref(), remembered.as_ref());
                        let options = self.apply_options(options, takeover.as_ref());
                        all.plan(&self.cluster, &stamped, live, last, &options).await
                    }
                    Err(error) => Ok(Change {
                        refusal: Some(error.to_string()),
                        ..Change::new(stamped.reference(), Action::Updated)
                    }),
                }
            });
        }
        let mut changes = try_concurrently(work).await?;
        if let Some(removal) = &options.prune {
            changes.extend(self.removals(&inventory, &self.keys_to_keep(&items), removal).await?);
        }
        Ok(changes)
    }

    /// What [`Self::prune`] would do.
    pub async fn plan_prune(&self, objects: &[Object], removal: &Removal) -> Result<Vec<Change>, Error> {
        let (items, inventory) = futures::try_join!(self.scoped(objects), self.load())?;
        self.removals(&inventory, &self.keys_to_keep(&items), removal).await
    }

    async fn removals(
        &self,
        inventory: &Inventory,
        keep: &[ObjectKey],
        removal: &Removal,
    ) -> Result<Vec<Change>, Error> {
        let (judged, _) = self.judge(leaving(inventory, keep, removal), removal).await?;
        let mut changes = Vec::new();
        for (member, disposal) in judged {
            let action = match disposal? {
                Disposal::Absent => continue,
                Disposal::Delete(_) => Action::Deleted,
                Disposal::Leave | Disposal::PassTo(..) => Action::Kept,
            };
            changes.push(Change::new(member.object, action));
        }
        Ok(changes)
    }

    async fn read(&self, items: &[Item]) -> Result<Vec<Option<Object>>, Error> {
        let reader = self.cluster.with_read_cache();
        reader.prefetch(&items.iter().map(|item| &item.object).collect::<Vec<_>>()).await;
        try_concurrently(items.iter().map(|item| reader.find(&item.reference)).collect()).await
    }
}
