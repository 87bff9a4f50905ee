//! Lets one request at a time work on a resource, and only the newest.
//!
//! Invariants:
//! - One object in the bucket holds the resource's [`History`] and its lease, and changes only by compare-and-swap.
//! - A request enters the history, and then waits for the lease. The holder reads the history at each renewal. So an
//!   older request either sees that it is superseded before it begins, or is waited for.
//! - The holder renews until its handler has stopped. One that cannot renew stops well before its lease expires.
//! - A request counts as having written from the moment it has the lease, until its release says otherwise. So a
//!   killed Create is cleaned up.
//! - A request that cannot use the bucket at all goes ahead without a lease, since a VPC may have no route to it.

use std::time::{Duration, SystemTime};

use gco_aws::{Bucket, Condition};
use gco_resume::{Backoff, clock};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout_at};
use tracing::Instrument;

use crate::history::{Entry, History, Report};
use crate::{Error, Request};

const VERSION: u32 = 1;
const DURATION: Duration = Duration::from_secs(30);
const RENEWAL: Duration = Duration::from_secs(2);
/// The rest of [`DURATION`] is for writes in flight, and for clock skew.
const LONGEST_SILENCE: Duration = Duration::from_secs(20);
const BUCKET_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Record {
    version: u32,
    requests: History,
    holder: Option<Holder>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Holder {
    request: String,
    /// Tells two deliveries of one request apart.
    nonce: u64,
    expires: SystemTime,
}

/// One invocation's claim on a resource.
#[derive(Clone)]
pub(crate) struct Claim {
    bucket: Bucket,
    key: String,
    entry: Entry,
    nonce: u64,
}

/// How a claim ended.
pub(crate) enum Acquired {
    Held(Lease),
    /// Another invocation is at work on the same request.
    Duplicate,
    Superseded {
        ended: bool,
    },
    /// An older request has not stopped in time.
    Busy,
}

/// Why the holder must stop.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Interruption {
    Superseded,
    LeaseLost,
}

/// The right to work on a resource. The default is that of a request which goes ahead without one.
#[derive(Default)]
pub(crate) struct Lease {
    held: Option<Held>,
    /// For a Delete that follows a Create: whether that may have written.
    pub create_wrote: Option<bool>,
    /// See [`History::reverts`].
    pub reverts: bool,
    /// An earlier delivery of the request has succeeded.
    pub has_succeeded: bool,
    /// Whether that delivery found the stack rolling back, if it looked.
    pub was_rollback: Option<bool>,
}

struct Held {
    claim: Claim,
    wrote_before: bool,
    renewal: JoinHandle<()>,
    interruption: watch::Receiver<Option<Interruption>>,
}

impl Claim {
    pub fn new(bucket: &Bucket, request: &Request, entry: Entry) -> Self {
        let key = format!("pending/resources/{}.json", request.resource_digest());
        Self { bucket: bucket.clone(), key, entry, nonce: fastrand::u64(..) }
    }

    /// Waits for the lease until `deadline`. `resumed` says that the waiter has called.
    pub async fn acquire(self, resumed: bool, deadline: Instant) -> Acquired {
        let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(1));
        let (mut first_rival, mut wrote_before) = (None, None);
        loop {
            let attempt = self.update(bucket_deadline(deadline), |record| {
                record.requests.note(&self.entry, resumed);
                let rival = record.holder.clone();
                let rival = rival.filter(|it| it.nonce != self.nonce && it.expires > SystemTime::now());
                if rival.is_none() && !record.requests.is_superseded(&self.entry) {
                    record.holder = Some(self.holder());
                    if let Some(entry) = record.requests.get_mut(&self.entry.key) {
                        wrote_before.get_or_insert(std::mem::replace(&mut entry.report.wrote, true));
                    }
                }
                (rival, record.requests.clone())
            });
            let (rival, history) = match attempt.await {
                Ok(found) => found,
                Err(_) if first_rival.is_some() && backoff.pause(deadline).await => continue,
                Err(_) if first_rival.is_some() => return Acquired::Busy,
                Err(error) => {
                    tracing::warn!(%error, "cannot tell whether a newer request exists; going ahead");
                    return Acquired::Held(Lease::default());
                }
            };
            if history.is_superseded(&self.entry) {
                let ended =
                    history.get(&self.entry.key).is_some_and(|entry| entry.report.succeeded.is_some());
                return Acquired::Superseded { ended };
            }
            let Some(rival) = rival else {
                return Acquired::Held(self.hold(&history, wrote_before.unwrap_or(true)));
            };
            if history.get(&rival.request).is_some_and(|other| !other.contends_with(&self.entry)) {
                return Acquired::Held(Lease::default());
            }
            // Only a renewal shows that the other delivery is alive, and is not the one that Lambda is retrying.
            let first: &Holder = first_rival.get_or_insert_with(|| rival.clone());
            if rival.request == self.entry.key && *first != rival {
                return Acquired::Duplicate;
            }
            if !backoff.pause(deadline).await {
                return Acquired::Busy;
            }
        }
    }

    fn holder(&self) -> Holder {
        Holder { request: self.entry.key.clone(), nonce: self.nonce, expires: SystemTime::now() + DURATION }
    }

    fn holds(&self, record: &Record) -> bool {
        record.holder.as_ref().is_some_and(|holder| holder.nonce == self.nonce)
    }

    fn hold(self, history: &History, wrote_before: bool) -> Lease {
        let (sender, interruption) = watch::channel(None);
        let success =
            history.get(&self.entry.key).map(|it| it.report).filter(|it| it.succeeded == Some(true));
        Lease {
            create_wrote: history.create_before(&self.entry).map(|create| create.report.wrote),
            reverts: history.reverts(&self.entry),
            has_succeeded: success.is_some(),
            was_rollback: success.and_then(|it| it.saw_rollback),
            held: Some(Held {
                renewal: tokio::spawn(self.clone().renew(sender).in_current_span()),
                claim: self,
                wrote_before,
                interruption,
            }),
        }
    }

    async fn renew(self, interruption: watch::Sender<Option<Interruption>>) {
        let mut silent_until = clock::after(LONGEST_SILENCE);
        while Instant::now() < silent_until {
            sleep(RENEWAL).await;
            let next = clock::after(LONGEST_SILENCE);
            let renewed = self.update(silent_until.min(clock::after(BUCKET_TIMEOUT)), |record| {
                self.holds(record).then(|| {
                    record.holder = Some(self.holder());
                    record.requests.is_superseded(&self.entry)
                })
            });
            match renewed.await {
                Ok(Some(superseded)) => {
                    silent_until = next;
                    interruption.send_replace(superseded.then_some(Interruption::Superseded));
                }
                Ok(None) => break,
                Err(error) => tracing::warn!(%error, "cannot renew the resource's lease"),
            }
        }
        interruption.send_replace(Some(Interruption::LeaseLost));
    }

    /// Changes the record. `change` runs again whenever another writer came first, or an answer was lost.
    async fn update<T>(
        &self,
        deadline: Instant,
        mut change: impl FnMut(&mut Record) -> T,
    ) -> Result<T, Error> {
        let swap = async {
            loop {
                let stored = self.bucket.get(&self.key).await?;
                let before = match &stored {
                    None => Some(Record { version: VERSION, ..Record::default() }),
                    Some(stored) => serde_json::from_slice::<Record>(&stored.body).ok(),
                };
                let before = before.filter(|record| record.version == VERSION).ok_or_else(|| {
                    Error::new(format_args!("this version cannot read {}", self.bucket.url(&self.key)))
                })?;
                let mut after = before.clone();
                let result = change(&mut after);
                let condition = stored.as_ref().map_or(Condition::Absent, |it| Condition::ETag(&it.etag));
                if after == before
                    || self.bucket.put_if(&self.key, serde_json::to_vec(&after)?, condition).await?.is_some()
                {
                    return Ok(result);
                }
            }
        };
        timeout_at(deadline, Box::pin(swap)).await.unwrap_or_else(|_| Err(Error::new("S3 did not answer")))
    }
}

impl Lease {
    /// Resolves when the holder must stop.
    pub async fn interrupted(&self) -> Interruption {
        let Some(held) = &self.held else { return std::future::pending().await };
        let mut interruption = held.interruption.clone();
        let why = interruption.wait_for(Option::is_some).await;
        why.ok().and_then(|why| *why).unwrap_or(Interruption::LeaseLost)
    }

    /// Frees the lease, once the handler has stopped. If that fails before `deadline`, it expires.
    pub async fn release(self, report: Report, deadline: Instant) {
        let Some(held) = &self.held else { return };
        held.renewal.abort();
        let claim = &held.claim;
        let released = claim.update(bucket_deadline(deadline), |record| {
            if claim.holds(record) {
                record.holder = None;
                if let Some(entry) = record.requests.get_mut(&claim.entry.key) {
                    entry.report = Report {
                        wrote: held.wrote_before || report.wrote,
                        succeeded: entry.report.succeeded.max(report.succeeded),
                        saw_rollback: entry.report.saw_rollback.max(report.saw_rollback),
                    };
                }
            }
        });
        if let Err(error) = released.await {
            tracing::warn!(%error, "the resource's lease is left to expire");
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.renewal.abort();
    }
}

/// Leaves most of a short invocation for the request itself.
fn bucket_deadline(deadline: Instant) -> Instant {
    clock::after((deadline.saturating_duration_since(Instant::now()) / 4).min(BUCKET_TIMEOUT))
}
