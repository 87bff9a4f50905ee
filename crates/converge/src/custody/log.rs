//! What the custodian would have done in a plan's steps so far. No I/O.

use std::collections::HashSet;
use std::mem::take;
use std::sync::{Mutex, MutexGuard, PoisonError};

use gco_k8s::{Action, Change, Fate, Leaving, Object, ObjectKey, ObjectRef, Provenance};
use gco_release::ReleaseId;

use super::claims::Dependant;

#[derive(Default)]
pub(crate) struct PlanLog(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    remarks: Vec<String>,
    /// The deletions of claims that go with their owners.
    dependants: Vec<Change>,
    /// What holds data, and is deleted or recreated because the user has allowed it.
    lost_data: Vec<ObjectRef>,
    going: HashSet<ObjectKey>,
    uninstalled: Vec<ReleaseId>,
    /// Objects that another holder takes, and data that is detached from its owner.
    spared: HashSet<ObjectKey>,
    keeps_a_container: bool,
}

impl PlanLog {
    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn note(&self, leaving: &[Leaving], dependants: &[Dependant]) {
        let all = leaving.iter().chain(dependants.iter().map(|dependant| &dependant.leaving));
        let lost = all.filter(|leaving| leaving.facts.data.is_some() && leaving.fate() == Fate::Delete);
        self.note_lost_data(lost.map(|leaving| leaving.live.reference()));
        let mut log = self.entries();
        for leaving in leaving.iter().filter(|leaving| !leaving.replacing) {
            let (live, object) = (&leaving.live, leaving.live.reference());
            match (leaving.fate(), &leaving.facts.data) {
                (Fate::Delete | Fate::Postpone, _) => drop(log.going.insert(object.key())),
                (Fate::HandOver, _) => drop(log.spared.insert(object.key())),
                (Fate::HandBack, _) => log.remarks.push(format!("{object} stays: gco did not make it")),
                (Fate::Keep, Some(why)) => {
                    log.keeps_a_container |= live.is_crd() || live.is("", "Namespace");
                    log.remarks.push(format!("{object} is kept: {why}"));
                }
                (Fate::Keep, None) => {
                    log.remarks.push(format!("{object} is kept: its resource policy says so"))
                }
            }
        }
        for Dependant { leaving, owner, .. } in dependants {
            let object = leaving.live.reference();
            if leaving.fate() == Fate::Delete {
                log.going.insert(object.key());
                log.dependants.push(Change::new(object, Action::Deleted));
            } else {
                log.spared.insert(object.key());
                log.remarks.push(format!("{object} is kept, though {} goes", owner.reference()));
            }
        }
    }

    pub(super) fn note_lost_data(&self, objects: impl Iterator<Item = ObjectRef>) {
        self.entries().lost_data.extend(objects);
    }

    pub(super) fn note_takeover(
        &self,
        live: &Object,
        provenance: Provenance,
        was_kept: bool,
        by_release: bool,
    ) {
        let (mut log, object) = (self.entries(), live.reference());
        log.spared.insert(object.key());
        // A release's own plan names what it takes.
        if was_kept {
            log.remarks.push(format!("{object} was kept, and would be taken back"));
        } else if provenance == Provenance::Foreign && !by_release {
            log.remarks.push(format!("{object} exists, and would be taken over"));
        }
    }

    pub fn note_uninstall(&self, id: ReleaseId) {
        self.entries().uninstalled.push(id);
    }

    pub(super) fn is_going(&self, live: &Object) -> bool {
        let (log, object) = (self.entries(), live.reference());
        log.going.contains(&object.key())
            || log.uninstalled.iter().any(|id| gco_release::is_record_of(id, &object))
    }

    pub fn is_spared(&self, object: &ObjectRef) -> bool {
        self.entries().spared.contains(&object.key())
    }

    /// Whether a CRD or Namespace was kept for its contents, which a later step may yet delete.
    pub fn keeps_a_container(&self) -> bool {
        self.entries().keeps_a_container
    }

    /// Takes what was noted since the last call: remarks, the deletions of claims that go with their owners, and lost
    /// data.
    pub fn drain(&self) -> (Vec<String>, Vec<Change>, Vec<ObjectRef>) {
        let log = &mut *self.entries();
        (take(&mut log.remarks), take(&mut log.dependants), take(&mut log.lost_data))
    }
}
