//! Decides what becomes of an object that its release or set no longer has. No I/O.
//!
//! Every prune, uninstall, drain and recreation asks [`decide`], in a plan as in a run. It never says to delete:
//!
//! - an object that another part of the project wants;
//! - an object that a part which could not be rendered might want, unless this is a rollback;
//! - an object that holds data, unless the user has allowed the loss;
//! - a protected object;
//! - somebody else's object, if the facts say that those are given back;
//! - in a rollback, an object that its holder did not create.

use serde::{Deserialize, Serialize};

use crate::ObjectRef;
use crate::reference::{CRD_GROUP, CRD_KIND};

/// Where an object came from.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Provenance {
    /// Its present holder made it.
    #[default]
    Created,
    /// It was taken over from another part of the project, or from a tool that gco replaces.
    Inherited,
    /// Somebody else made it.
    Foreign,
}

/// Whether any other part of the project wants an object.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Wanted {
    /// None does, or the holder has no custodian to ask.
    #[default]
    No,
    /// None is known to, but a chart or manifest could not be rendered.
    Unknown,
    /// Another chart or manifest has it.
    Yes,
}

/// All that the decision depends on. The default describes an object that is simply deleted.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Facts {
    /// Whether another part of the project wants it.
    pub wanted: Wanted,
    /// Who made it.
    pub provenance: Provenance,
    /// Why deleting it would lose data, such as "it is a claim"; `None` if it would not.
    pub data: Option<String>,
    /// The user has allowed that loss.
    pub delete_data: bool,
    /// Nothing may delete it, as with `helm.sh/resource-policy: keep`.
    pub protected: bool,
    /// Give a [`Provenance::Foreign`] object back. Otherwise it is deleted, as Helm does.
    pub returns_foreign: bool,
    /// The change is a rollback, which may delete only what it is undoing.
    pub undoing: bool,
}

/// What becomes of an object that leaves its release or set.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    /// No rule spares it.
    Delete,
    /// It stays, with no holder.
    Keep,
    /// It passes to the part of the project that wants it.
    HandOver,
    /// It returns to whoever had it before.
    HandBack,
    /// It stays for now, and is decided again once every chart and manifest can be rendered.
    Postpone,
}

/// Namespaces, CRDs, volumes and claims: deleting one destroys what it holds.
pub fn holds_data(object: &ObjectRef) -> bool {
    matches!(
        (object.group(), object.kind.as_str()),
        ("", "Namespace" | "PersistentVolume" | "PersistentVolumeClaim") | (CRD_GROUP, CRD_KIND)
    )
}

/// Applies the first rule that fits: wanted elsewhere, somebody else's, holds data, older than a rollback's change,
/// protected, possibly wanted. If none does, the object is deleted.
pub fn decide(facts: &Facts) -> Fate {
    let older_than_the_undone_change = facts.undoing && facts.provenance != Provenance::Created;
    let loses_data = facts.data.is_some() && (!facts.delete_data || older_than_the_undone_change);
    if facts.wanted == Wanted::Yes {
        Fate::HandOver
    } else if facts.provenance == Provenance::Foreign && (facts.returns_foreign || facts.undoing) {
        Fate::HandBack
    } else if loses_data {
        Fate::Keep
    } else if older_than_the_undone_change {
        Fate::HandBack
    } else if facts.protected {
        Fate::Keep
    } else if facts.wanted == Wanted::Unknown && !facts.undoing {
        // A rollback does not postpone: this object was made by the change being undone, so the configuration from
        // before that change cannot want it.
        Fate::Postpone
    } else {
        Fate::Delete
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn every_case() -> Vec<Facts> {
        let mut cases = Vec::new();
        for wanted in [Wanted::No, Wanted::Unknown, Wanted::Yes] {
            for provenance in [Provenance::Created, Provenance::Inherited, Provenance::Foreign] {
                cases.extend((0..32).map(|bits: u8| Facts {
                    wanted,
                    provenance,
                    data: (bits & 1 != 0).then(|| "it is a claim".into()),
                    delete_data: bits & 2 != 0,
                    protected: bits & 4 != 0,
                    returns_foreign: bits & 8 != 0,
                    undoing: bits & 16 != 0,
                }));
            }
        }
        cases
    }

    #[test]
    fn no_combination_of_facts_deletes_what_a_rule_spares() {
        for facts in every_case().into_iter().filter(|facts| decide(facts) == Fate::Delete) {
            assert!(facts.wanted != Wanted::Yes && !facts.protected, "{facts:?}");
            assert!(facts.wanted == Wanted::No || facts.undoing, "{facts:?}");
            assert!(facts.data.is_none() || facts.delete_data, "{facts:?}");
            assert!(facts.provenance != Provenance::Foreign || !facts.returns_foreign, "{facts:?}");
            assert!(facts.provenance == Provenance::Created || !facts.undoing, "{facts:?}");
        }
    }

    #[test]
    fn what_no_rule_spares_is_deleted() {
        let claim = Facts { data: Some("it is a claim".into()), delete_data: true, ..Facts::default() };
        let inherited =
            Facts { provenance: Provenance::Inherited, returns_foreign: true, ..Facts::default() };
        let addition = Facts { wanted: Wanted::Unknown, undoing: true, ..Facts::default() };
        for facts in [Facts::default(), claim, inherited, addition] {
            assert_eq!(decide(&facts), Fate::Delete, "{facts:?}");
        }
    }
}
