//! Decides what becomes of an object that its release or set no longer has. No I/O.
//!
//! Every prune, uninstall, drain and recreation asks [`decide`], in a plan as in a run.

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
    #[default]
    No,
    /// A part could not be rendered.
    Unknown,
    Yes,
}

/// All that the decision depends on. The default describes an object that is simply deleted.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Facts {
    pub wanted: Wanted,
    pub provenance: Provenance,
    /// Why deleting it would lose data, such as "it is a claim".
    pub data: Option<String>,
    /// The user has allowed that loss.
    pub delete_data: bool,
    /// Nothing may delete it, as with `helm.sh/resource-policy: keep`.
    pub protected: bool,
    /// Foreign objects are given back. Helm itself deletes them.
    pub returns_foreign: bool,
    /// The change is a rollback, which may delete only what it is undoing.
    pub undoing: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Delete,
    /// It stays, with no holder.
    Keep,
    /// It passes to the part of the project that wants it.
    HandOver,
    /// It returns to whoever had it before.
    HandBack,
    /// It is judged again once every part has been rendered.
    Postpone,
}

/// Namespaces, CRDs, volumes and claims: deleting one destroys what it holds.
pub fn holds_data(object: &ObjectRef) -> bool {
    matches!(
        (object.group(), object.kind.as_str()),
        ("", "Namespace" | "PersistentVolume" | "PersistentVolumeClaim") | (CRD_GROUP, CRD_KIND)
    )
}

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
        // A rollback need not wait: the earlier input cannot want what only the undone change made.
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
