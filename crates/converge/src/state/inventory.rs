//! What a new input means for the inventory. No I/O.

use std::collections::BTreeMap;

use gco_catalog::Plan;

use super::State;
use crate::installed::{self, Installed};

impl State {
    /// Brings the inventory's entries up to date with a plan, since a teardown will have no catalog.
    pub fn update_inventory(&mut self, plan: &Plan) {
        for (key, mut release) in std::mem::take(&mut self.releases) {
            let id = release.id(&key);
            let entry = plan.entry(&id.name);
            let moves = entry.is_some_and(|entry| entry.enabled && entry.namespace != id.namespace);
            match entry {
                Some(entry) if entry.enabled && !moves => release = release.updated(entry),
                Some(entry) => release.follow_removal_settings(entry),
                None => {}
            }
            // A release that moved to another namespace is two releases, until the old one has gone.
            let is_wanted = entry.is_some_and(|entry| entry.enabled) && !moves;
            let key = if is_wanted {
                id.name.clone()
            } else if moves {
                installed::moved_key(&id)
            } else {
                key
            };
            release.name = (key != id.name).then_some(id.name);
            // A rollback leaves what the change being undone only took over.
            if is_wanted || !(self.undoing && release.adopted) {
                self.releases.insert(key, release);
            }
        }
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
