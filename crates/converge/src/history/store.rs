//! Keeps the runs' records in the provider's bucket, and expires them with the inputs and bundles that only they use.

use std::collections::HashSet;
use std::time::{Duration, UNIX_EPOCH};

use futures::{StreamExt, TryStreamExt, stream};
use gco_aws::Condition;

use super::{RUNS_KEPT, Run};
use crate::Error;
use crate::cloud::Records;
use crate::state::RunId;

const READS_AT_ONCE: usize = 8;
const WRITE_TRIES: usize = 5;

pub(super) struct Store(pub Records);

impl Store {
    /// Keys sort as runs do.
    fn key(&self, run: RunId) -> String {
        self.0.key(&format!("history/{:014}-{:08}.json", run.epoch, run.generation))
    }

    async fn read(&self, key: &str) -> Result<Option<(Run, String)>, Error> {
        let Some(stored) = self.0.bucket.get(key).await? else { return Ok(None) };
        let run = serde_json::from_slice::<Run>(&stored.body).ok().filter(|run| run.version.is_readable());
        Ok(Some((run.ok_or_else(|| Error::unreadable(self.0.bucket.url(key)))?, stored.etag)))
    }

    pub async fn has(&self, run: RunId) -> Result<bool, Error> {
        Ok(self.0.bucket.get(&self.key(run)).await?.is_some())
    }

    /// Newest first.
    pub async fn all(&self) -> Result<Vec<Run>, Error> {
        self.read_all(self.0.bucket.list(&self.0.key("history/")).await?).await
    }

    async fn read_all(&self, keys: Vec<String>) -> Result<Vec<Run>, Error> {
        let reads = stream::iter(keys.into_iter().rev()).map(|key| async move { self.read(&key).await });
        let found: Vec<_> = reads.buffered(READS_AT_ONCE).try_collect().await?;
        Ok(found.into_iter().flatten().map(|(run, _)| run).collect())
    }

    /// Leaves the record that a duplicate of the same request has made.
    pub async fn create(&self, run: &Run) -> Result<(), Error> {
        let body = serde_json::json!(run).to_string();
        self.0.bucket.put_if(&self.key(run.id()), body, Condition::Absent).await?;
        Ok(())
    }

    /// `None` if there is no record. It makes none, since a teardown may just have deleted them all.
    pub async fn update(&self, id: RunId, change: impl Fn(&mut Run)) -> Result<Option<Run>, Error> {
        let key = self.key(id);
        for _ in 0..WRITE_TRIES {
            let Some((mut run, etag)) = self.read(&key).await? else { return Ok(None) };
            change(&mut run);
            let body = serde_json::json!(run).to_string();
            if self.0.bucket.put_if(&key, body, Condition::ETag(&etag)).await?.is_some() {
                return Ok(Some(run));
            }
        }
        Err(Error::transient(format!("{} keeps changing", self.0.bucket.url(&key))))
    }

    /// Deletes nothing unless every record can be read.
    pub async fn expire(&self) -> Result<(), Error> {
        let bucket = &self.0.bucket;
        let keys = bucket.list(&self.0.key("history/")).await?;
        if keys.len() <= RUNS_KEPT {
            return Ok(());
        }
        let mut kept = self.read_all(keys).await?;
        let mut expired = kept.split_off(RUNS_KEPT.min(kept.len()));
        // Anything newer may be on its way to a run that has no record yet.
        let horizon = UNIX_EPOCH + Duration::from_secs(kept.last().map_or(0, |oldest| oldest.started_at));
        if !kept.iter().any(|run| run.has_succeeded)
            && let Some(index) = expired.iter().position(|run| run.has_succeeded)
        {
            kept.push(expired.remove(index));
        }
        // Records go first, so that none is ever left without its input.
        for run in &expired {
            bucket.delete(&self.key(run.id())).await?;
        }
        let used: HashSet<_> = kept.iter().flat_map(|run| run.bundle.iter().chain([&run.input])).collect();
        for folder in ["inputs/", "bundles/"] {
            for (key, written) in bucket.list_dated(&self.0.key(folder)).await? {
                if written.is_some_and(|at| at < horizon) && !used.contains(&bucket.url(&key).to_string()) {
                    bucket.delete(&key).await?;
                }
            }
        }
        Ok(())
    }
}
