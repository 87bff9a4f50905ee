//! Answers questions about a release's revisions from their Secrets' metadata alone, without decoding them.

use jiff::Timestamp;

use crate::journal::{Goal, Journal};
use crate::{Labels, Status};

/// The metadata of one record.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Head {
    pub revision: u32,
    pub status: Status,
    pub uid: String,
    pub resource_version: String,
    /// The user's labels.
    pub labels: Labels,
    /// When it was last written.
    pub touched: Timestamp,
    /// The digest of the chart and values. `None` if Helm wrote the record last, since it drops annotations.
    pub inputs: Option<String>,
    pub journal: Option<Journal>,
    /// The journal of an unfinished run of the chart's tests.
    pub tests: Option<Journal>,
}

impl Head {
    /// What the record's unfinished operation is for, if it has a journal.
    pub fn goal(&self) -> Option<&Goal> {
        self.journal.as_ref().map(|journal| &journal.goal)
    }
}

/// A release's records, oldest first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct History(Vec<Head>);

impl History {
    pub fn new(mut heads: Vec<Head>) -> Self {
        heads.sort_by_key(|head| head.revision);
        Self(heads)
    }

    pub fn all(&self) -> &[Head] {
        &self.0
    }

    pub fn newest(&self) -> Option<&Head> {
        self.0.last()
    }

    pub fn get(&self, revision: u32) -> Option<&Head> {
        self.0.iter().find(|head| head.revision == revision)
    }

    /// The history as it was before `revision` was made.
    pub fn before(&self, revision: u32) -> Self {
        Self(self.0.iter().filter(|head| head.revision < revision).cloned().collect())
    }

    pub fn next_revision(&self) -> u32 {
        self.newest().map_or(1, |head| head.revision.saturating_add(1))
    }

    /// The revisions since the last uninstall began, newest first.
    pub fn attempts(&self) -> impl Iterator<Item = &Head> {
        let newest_first = self.0.iter().rev();
        newest_first.take_while(|head| !matches!(head.status, Status::Uninstalling | Status::Uninstalled))
    }

    /// The last revision that succeeded and has not been uninstalled since.
    pub fn baseline(&self) -> Option<&Head> {
        self.attempts().find(|head| head.status.succeeded())
    }

    /// The revisions whose objects may still exist, newest first.
    pub fn with_objects(&self) -> Vec<&Head> {
        let mut found = Vec::new();
        for head in self.0.iter().rev().take_while(|head| head.status != Status::Uninstalled) {
            // The status `uninstalling` replaces `deployed`. If the last success is superseded, the uninstalling
            // revision must have been the deployed one, and has pruned the objects of all before it.
            if head.status == Status::Superseded
                && let Some(deployed) =
                    found.iter().rposition(|head: &&Head| head.status == Status::Uninstalling)
            {
                found.truncate(deployed + 1);
                break;
            }
            found.push(head);
            if head.status.succeeded() {
                break;
            }
        }
        found
    }

    /// The oldest records beyond `limit`. The newest stays, as does the last success before it.
    pub fn surplus(&self, limit: usize) -> Vec<&Head> {
        let Some((_, older)) = self.0.split_last().filter(|_| limit > 0) else { return Vec::new() };
        let fallback = older.iter().rfind(|head| head.status.succeeded()).map(|head| head.revision);
        let spare = older.iter().filter(|head| Some(head.revision) != fallback);
        spare.take(self.0.len().saturating_sub(limit)).collect()
    }
}

/// Helm's merge of record labels: new ones win, and `null` removes.
pub fn merge_labels(current: &Labels, wanted: &Labels) -> Labels {
    let mut merged = current.clone();
    merged.extend(wanted.clone());
    merged.retain(|_, value| value != "null");
    merged
}

#[cfg(test)]
mod tests {
    use super::*;
    use Status::*;

    fn history(statuses: &[Status]) -> History {
        let head = |(revision, &status)| Head { revision, status, ..Head::default() };
        History::new((1..).zip(statuses).map(head).collect())
    }

    fn revisions(heads: Vec<&Head>) -> Vec<u32> {
        heads.iter().map(|head| head.revision).collect()
    }

    #[test]
    fn objects_may_remain_from_every_revision_since_the_last_success() {
        assert_eq!(revisions(history(&[Superseded, Deployed, Failed, Failed]).with_objects()), [4, 3, 2]);
        assert_eq!(revisions(history(&[Superseded, Uninstalled, Failed]).with_objects()), [3]);
        assert_eq!(revisions(history(&[Deployed, Uninstalling]).with_objects()), [2, 1]);
        assert_eq!(revisions(history(&[Superseded, Failed, Uninstalling]).with_objects()), [3]);
    }

    #[test]
    fn an_uninstall_ends_the_baseline() {
        assert_eq!(history(&[Deployed, Failed]).baseline().map(|head| head.revision), Some(1));
        assert_eq!(history(&[Superseded, Uninstalled, Failed]).baseline(), None);
    }

    #[test]
    fn trimming_spares_the_revision_to_fall_back_to() {
        let failing = history(&[Superseded, Deployed, Failed, Failed, PendingUpgrade]);
        assert_eq!(revisions(failing.surplus(3)), [1, 3]);
        assert_eq!(revisions(failing.surplus(1)), [1, 3, 4]);
        assert!(failing.surplus(0).is_empty());
        assert!(failing.surplus(5).is_empty());
    }
}
