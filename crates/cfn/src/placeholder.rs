//! Decides what the Delete of a placeholder id does.
//!
//! CloudFormation deletes every resource whose Create it began. If it got no id for it, as when it cancelled the Create
//! because another resource had failed, it makes one up. A Create that made nothing answers with one of ours.

use serde_json::Value;

use crate::answer;
use crate::event::Envelope;

/// CloudFormation may shorten the logical id, but not to a part of a UUID, which is what CDK's provider used as an id.
const SHORTEST_NAME: usize = 8;

/// What a Delete is to do.
#[derive(Debug, PartialEq)]
pub(crate) enum Deletion {
    /// The id is the resource's own.
    Ordinary,
    /// The Create made nothing.
    Nothing,
    /// Remove what the Create made under `id`. If it is not `certain` that there is anything, a failure is no error.
    Undo { id: String, certain: bool },
}

/// Whether `id` has the form `STACK-LOGICALID-RANDOM`.
pub(crate) fn is_cloudformations(id: &str, logical_id: &str) -> bool {
    let [random, name, _stack] = id.rsplitn(3, '-').collect::<Vec<_>>()[..] else { return false };
    (12..=13).contains(&random.len())
        && random.bytes().all(|byte| byte.is_ascii_alphanumeric())
        && (name == logical_id || (name.len() >= SHORTEST_NAME && logical_id.starts_with(name)))
}

/// Whether `event`, which need not be valid, is the Delete of a placeholder.
pub(crate) fn is_deleted_by(envelope: &Envelope, event: &Value) -> bool {
    let id = envelope.physical_id.as_deref().unwrap_or_default();
    event["RequestType"] == "Delete"
        && (answer::is_never_created(id) || is_cloudformations(id, &envelope.logical_id))
}

/// `created_id` is what a Create with the Delete's properties would choose, unless it would refuse them. `create_wrote`
/// is `None` unless the history has the Create that this Delete follows.
pub(crate) fn decide(
    id: &str,
    logical_id: &str,
    created_id: Option<String>,
    create_wrote: Option<bool>,
) -> Deletion {
    let never_created = answer::is_never_created(id);
    let is_placeholder = never_created || create_wrote.is_some() || is_cloudformations(id, logical_id);
    match (created_id, create_wrote) {
        (own, _) if !is_placeholder || own.as_deref() == Some(id) => Deletion::Ordinary,
        (None, Some(true)) if !never_created => Deletion::Ordinary,
        (Some(id), Some(true)) => Deletion::Undo { id, certain: true },
        (Some(id), None) if !never_created => Deletion::Undo { id, certain: false },
        _ => Deletion::Nothing,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MADE_UP: &str = "my-app-Database-1A2B3C4D5E6F";

    #[test]
    fn only_cloudformations_own_ids_are_taken_for_placeholders() {
        assert!(is_cloudformations(MADE_UP, "Database") && is_cloudformations(MADE_UP, "DatabaseChart"));
        assert!(is_cloudformations("app-Db-aB3dE6gH9jK2m", "Db"));
        for id in
            ["helm-Applications", "app-Other-1A2B3C4D5E6F", "app-abcdCache-1a2b3c4d", "c/manifest/00", ""]
        {
            assert!(!is_cloudformations(id, "abcdCache"), "{id}");
        }
        assert!(!is_cloudformations("270a2c1e-36e4-43c3-abcd-7b4e929c7054", "abcdCache"));
    }

    #[test]
    fn a_delete_cleans_up_as_far_as_its_create_got() {
        let decide = |id, own: Option<&str>, wrote| decide(id, "Database", own.map(Into::into), wrote);
        let undo = |certain| Deletion::Undo { id: "own".into(), certain };
        assert_eq!(decide(MADE_UP, Some("own"), Some(true)), undo(true));
        assert_eq!(decide(MADE_UP, Some("own"), None), undo(false));
        assert_eq!(decide(MADE_UP, Some("own"), Some(false)), Deletion::Nothing);
        assert_eq!(decide(MADE_UP, None, None), Deletion::Nothing);
        // A second delivery of a Create may get further than the one that answered.
        assert_eq!(decide("gco:never-created", Some("own"), Some(true)), undo(true));
        assert_eq!(decide("gco:never-created", Some("own"), None), Deletion::Nothing);
        assert_eq!(decide(MADE_UP, Some(MADE_UP), None), Deletion::Ordinary);
        assert_eq!(decide("replaced", Some("own"), None), Deletion::Ordinary);
        assert_eq!(decide("own", None, Some(true)), Deletion::Ordinary);
    }
}
