//! The recent requests for one resource, in the order in which CloudFormation made them. No I/O.
//!
//! Lambda may deliver events late, twice and out of order, and they have no sequence number. So they are ordered by the
//! time at which their response URLs were signed, and within one second by arrival.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::event::{Envelope, Event, short_digest};
use crate::{RequestType, answer, placeholder};

/// A delivery of a request that has been dropped from the history is still placed by its time.
const KEPT: usize = 24;

/// One request. It holds no properties and no response URL.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub key: String,
    kind: Kind,
    sent: Option<SystemTime>,
    #[serde(flatten)]
    pub report: Report,
}

/// What the deliveries of one request have done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Report {
    /// A handler may have changed something.
    pub wrote: bool,
    /// Whether any has succeeded, once one has come to a result.
    pub succeeded: Option<bool>,
    /// Whether any found the stack rolling back, once one has looked.
    pub saw_rollback: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Kind {
    Create,
    /// With hashes of the properties.
    Update {
        from: String,
        to: String,
    },
    Delete {
        id: String,
        placeholder: bool,
    },
}

impl Entry {
    pub fn new(envelope: &Envelope, event: &Event) -> Self {
        let request = &event.request;
        let id = request.physical_id.clone().unwrap_or_default();
        let hash =
            |properties: &serde_json::Value| short_digest(&[&request.stack_id, &properties.to_string()]);
        let kind = match (request.request_type, &event.old_properties) {
            (RequestType::Delete, _) => {
                Kind::Delete { placeholder: placeholder::is_cloudformations(&id, &request.logical_id), id }
            }
            (RequestType::Update, Some(old)) if !answer::is_never_created(&id) => {
                Kind::Update { from: hash(old), to: hash(&event.properties) }
            }
            _ => Kind::Create,
        };
        let key = format!("{:?}-{}", request.request_type, envelope.key());
        Self { key, kind, sent: envelope.signed_at(), report: Report::default() }
    }

    /// Deletes of different physical ids remove different things, so neither replaces the other.
    pub fn contends_with(&self, other: &Self) -> bool {
        !matches!((&self.kind, &other.kind), (Kind::Delete { id, .. }, Kind::Delete { id: other, .. }) if id != other)
    }
}

/// Oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct History(Vec<Entry>);

impl History {
    /// Adds a request, unless it is there. One that is `resumed` arrived before the history was kept.
    pub fn note(&mut self, entry: &Entry, resumed: bool) {
        if self.get(&entry.key).is_some() {
            return;
        }
        let times = |other: &Entry| entry.sent.zip(other.sent);
        let follows = |other: &Entry| match times(other) {
            Some((own, other)) if own != other => other > own,
            _ => resumed || (entry.kind == Kind::Create && self.awaits_its_create(other)),
        };
        let place = self.0.iter().rposition(|other| !follows(other)).map_or(0, |earlier| earlier + 1);
        self.0.insert(place, entry.clone());
        self.0.drain(..self.0.len().saturating_sub(KEPT).min(place));
    }

    pub fn get(&self, key: &str) -> Option<&Entry> {
        self.0.iter().find(|entry| entry.key == key)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Entry> {
        self.0.iter_mut().find(|entry| entry.key == key)
    }

    pub fn is_superseded(&self, entry: &Entry) -> bool {
        self.0.iter().rev().take_while(|later| later.key != entry.key).any(|later| later.contends_with(entry))
    }

    /// The Create that a Delete follows, with no Update in between.
    pub fn create_before(&self, delete: &Entry) -> Option<&Entry> {
        self.before(delete).find(|earlier| earlier.kind != delete.kind).filter(|it| it.kind == Kind::Create)
    }

    /// Whether an Update changes the properties back to what they were before the last one, as a rollback does.
    pub fn reverts(&self, update: &Entry) -> bool {
        let Kind::Update { from, to } = &update.kind else { return false };
        let reverse = Kind::Update { from: to.clone(), to: from.clone() };
        self.before(update).next().is_some_and(|earlier| earlier.kind == reverse)
    }

    /// Whether `entry` is the Delete of a cancelled Create that has not arrived.
    fn awaits_its_create(&self, entry: &Entry) -> bool {
        matches!(entry.kind, Kind::Delete { placeholder: true, .. }) && self.create_before(entry).is_none()
    }

    /// Newest first.
    fn before<'a>(&'a self, entry: &Entry) -> impl Iterator<Item = &'a Entry> + use<'a> {
        let place = self.0.iter().position(|other| other.key == entry.key).unwrap_or_default();
        self.0[..place].iter().rev()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn entry(key: &str, kind: Kind, second: Option<u64>) -> Entry {
        let sent = second.map(|second| SystemTime::UNIX_EPOCH + Duration::from_secs(second));
        Entry { key: key.into(), kind, sent, report: Report::default() }
    }

    fn delete(id: &str) -> Kind {
        Kind::Delete { id: id.into(), placeholder: id == "placeholder" }
    }

    fn update(from: &str, to: &str) -> Kind {
        Kind::Update { from: from.into(), to: to.into() }
    }

    fn history<'a>(arrivals: impl IntoIterator<Item = &'a Entry>) -> History {
        let mut history = History::default();
        arrivals.into_iter().for_each(|entry| history.note(entry, false));
        history
    }

    #[test]
    fn every_order_of_arrival_gives_cloudformations_order() {
        let kinds = [Kind::Create, delete("placeholder"), Kind::Create, update("a", "b"), update("b", "a")];
        let made: Vec<_> =
            (0..).zip(kinds).map(|(at, kind)| entry(&at.to_string(), kind, Some(at))).collect();
        for seed in 0..200 {
            let mut arrivals: Vec<_> = made.iter().chain(&made).collect();
            fastrand::Rng::with_seed(seed).shuffle(&mut arrivals);
            let history = history(arrivals);
            assert_eq!(history.0, made);
            assert_eq!(made.iter().filter(|entry| !history.is_superseded(entry)).count(), 1);
            assert!(history.reverts(&made[4]) && !history.reverts(&made[3]));
        }
    }

    #[test]
    fn a_placeholders_delete_outranks_one_create_of_the_same_second() {
        for second in [None, Some(7)] {
            let [late, again] = ["late", "again"].map(|key| entry(key, Kind::Create, second));
            let undo = entry("undo", delete("placeholder"), second);
            let history = history([&undo, &late, &again]);
            assert_eq!(history.0, [late, undo, again]);
        }
    }

    #[test]
    fn a_delete_does_not_take_an_earlier_resources_create_for_its_own() {
        let (create, gone) = (entry("1", Kind::Create, Some(1)), entry("2", delete("real"), Some(2)));
        let [undo, retry] = [4, 5].map(|at| entry(&at.to_string(), delete("placeholder"), Some(at)));
        assert_eq!(history([&create, &gone, &undo]).create_before(&undo), None);
        assert_eq!(history([&create, &undo, &retry]).create_before(&retry), Some(&create));
    }

    #[test]
    fn deletes_supersede_only_deletes_of_the_same_id() {
        let [first, other, again] =
            [("1", "a"), ("2", "b"), ("3", "a")].map(|(key, id)| entry(key, delete(id), None));
        assert!(!history([&first, &other]).is_superseded(&first));
        assert!(history([&first, &other, &again]).is_superseded(&first));
    }

    #[test]
    fn a_request_older_than_all_that_are_kept_is_superseded() {
        let made: Vec<_> = (0..99).map(|at| entry(&at.to_string(), update("a", "b"), Some(at))).collect();
        let mut history = history(&made);
        assert_eq!(history.0.len(), KEPT);
        history.note(&made[0], false);
        let unknown = entry("resumed", Kind::Create, None);
        history.note(&unknown, true);
        assert!(history.is_superseded(&made[0]) && history.is_superseded(&unknown));
        assert!(!history.is_superseded(&made[98]));
    }
}
