//! What a new input means for the inventory. No I/O.

use std::collections::BTreeMap;

use gco_catalog::Plan;
use gco_release::ReleaseId;

use super::State;
use crate::installed::{self, Installed};
use crate::release;

impl State {
    /// Brings the inventory's entries up to date with a plan, since a teardown will have no catalog.
    pub fn update_inventory(&mut self, plan: &Plan) {
        let for_release = |key: &str, release: &Installed| release::entry_for(plan, &release.id(key));
        // A release that an entry names takes that entry's key, whichever it had, so those choose first.
        let (named, others): (Vec<_>, Vec<_>) = std::mem::take(&mut self.releases)
            .into_iter()
            .partition(|(key, release)| for_release(key, release).is_some());
        for (key, mut release) in named.into_iter().chain(others) {
            let own = for_release(&key, &release);
            let is_wanted = own.is_some_and(|entry| entry.enabled);
            // An entry that turned to another namespace or release name has two releases, until the old one has gone.
            let is_taken =
                self.releases.contains_key(&key) || plan.entry(&key).is_some_and(|entry| entry.enabled);
            let new_key = match own {
                Some(entry) => entry.name.clone(),
                None if is_taken => installed::moved_key(&release.id(&key)),
                None => key.clone(),
            };
            let entry = own.or_else(|| plan.entry(release.entry_name(&key)));
            release = release.rekeyed(&key, &new_key);
            match entry {
                Some(entry) if is_wanted => release = release.updated(entry),
                // Another entry has taken its key. Forget the key, so that no later run follows that entry either.
                Some(entry) if own.is_none() && self.was_renamed_to(&entry.name) => {
                    release.former_key = Some(new_key.clone());
                }
                Some(entry) => release.follow_removal_settings(entry),
                None => {}
            }
            // A rollback leaves what the change being undone only took over.
            if is_wanted || !(self.undoing && release.adopted) {
                self.releases.insert(new_key, release);
            }
        }
    }

    fn was_renamed_to(&self, key: &str) -> bool {
        self.releases.get(key).is_some_and(|release| release.former_key.is_some())
    }

    /// The key and record of a release, if the inventory has it.
    pub fn release(&self, id: &ReleaseId) -> Option<(&str, &Installed)> {
        self.releases
            .iter()
            .map(|(key, release)| (key.as_str(), release))
            .find(|(key, release)| release.is(key, id))
    }

    /// The inventory's releases that the plan does not want.
    pub fn leaving(&self, plan: &Plan) -> BTreeMap<&str, &Installed> {
        let mut leaving: BTreeMap<_, _> =
            self.releases.iter().map(|(key, release)| (key.as_str(), release)).collect();
        for entry in plan.enabled() {
            leaving.remove(entry.name.as_str());
        }
        leaving
    }

    /// Whether a release stays installed when its entry leaves: it is retained, or was never this project's.
    pub fn leaves_installed(&self, release: &Installed) -> bool {
        release.provisional || (release.retain && !self.is_undoing_addition(release))
    }

    /// Whether this attempt is the rollback of the change that added the release.
    pub fn is_undoing_addition(&self, release: &Installed) -> bool {
        self.undoing && release.added_in == Some(self.change)
    }
}
