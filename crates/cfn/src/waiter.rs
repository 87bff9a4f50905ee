//! Continues a pending request across invocations: the function's side of `sam/waiter.asl.json`.
//!
//! Invariants:
//! - The request is stored in the bucket. The state machine gets only its key, so no properties or response URL enter
//!   the execution's history.
//! - The record is stored before its execution starts, and only if there is none yet. Duplicate deliveries of an
//!   event therefore share one record and one execution.
//! - The record is deleted only after the answer is delivered. A poll that finds none has nothing left to do.
//! - A record of another format version is refused.

use std::time::{Duration, SystemTime};

use gco_aws::{Aws, Bucket, Condition, During, NoneIf};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::budget::{self, Budget};
use crate::current::Origin;
use crate::{Attributes, Error};

const RECORD_VERSION: u32 = 1;
/// Each poll adds nine events to the execution's history. An hour of polls must stay below Step Functions' limit of
/// 25,000.
const SHORTEST_INTERVAL: Duration = Duration::from_secs(2);

/// A request that is under way. It has no `Debug`, because the event holds secrets.
#[derive(Serialize, Deserialize)]
pub(crate) struct Record {
    version: u32,
    /// Tells this execution from an earlier, finished one for the same event.
    nonce: u32,
    pub event: Value,
    /// Empty until the request is admitted.
    pub physical_id: String,
    pub give_up_at: SystemTime,
    pub progress: Option<PendingOutcome>,
    #[serde(default)]
    pub origin: Origin,
}

/// What the handler last returned in [`crate::Outcome::Pending`].
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct PendingOutcome {
    pub state: Value,
    pub waiting_for: String,
    pub interval: Duration,
}

impl Record {
    pub fn new(event: Value, received: SystemTime, service_timeout: Duration) -> Self {
        Self {
            version: RECORD_VERSION,
            nonce: fastrand::u32(..),
            event,
            physical_id: String::new(),
            give_up_at: budget::give_up_at(received, service_timeout),
            progress: None,
            origin: Origin { received: Some(received), ..Origin::default() },
        }
    }

    /// The division of an invocation that ends at `end`.
    pub fn budget(&self, end: Instant) -> Budget {
        Budget::new(Instant::now(), end, Some(budget::to_instant(self.give_up_at)))
    }

    /// The chosen id, for the answer. A placeholder's Delete is answered with the placeholder.
    pub fn answered_id(&self) -> Option<&str> {
        Some(self.physical_id.as_str()).filter(|id| !id.is_empty() && !self.origin.undoes_create)
    }

    /// The result of the request when its work has failed.
    pub fn fail(&self, error: Error) -> Result<Attributes, Error> {
        if !self.origin.best_effort {
            return Err(error);
        }
        tracing::warn!(%error, "cannot clean up after the cancelled Create, which is not known to have begun");
        Ok(Attributes::new())
    }

    /// The pause before the next poll, shortened to leave time for a last one. `None` when time is up.
    pub fn next_pause(&self) -> Option<Duration> {
        let left = self.give_up_at.duration_since(SystemTime::now()).ok()?;
        (left > SHORTEST_INTERVAL * 3 / 2).then(|| self.interval().min(left / 2).max(SHORTEST_INTERVAL))
    }

    fn interval(&self) -> Duration {
        self.progress.as_ref().map_or(SHORTEST_INTERVAL, |progress| progress.interval)
    }
}

/// The event that the machine sends, under the key `GcoWaiter`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Poll {
    pub key: String,
    /// Set when the machine gives up. The request then fails with this reason, and the handler, which may be what
    /// keeps crashing, is not called.
    pub give_up: Option<String>,
}

/// The state machine and bucket through which pending requests continue.
pub struct Waiter {
    aws: Aws,
    machines: aws_sdk_sfn::Client,
    machine_arn: String,
    bucket: Bucket,
}

impl Waiter {
    /// `machine_arn` is the waiter state machine, and `bucket` holds the pending requests. Makes no call.
    pub fn new(aws: &Aws, machine_arn: &str, bucket: &str) -> Self {
        Self {
            aws: aws.clone(),
            machines: aws_sdk_sfn::Client::new(aws.config()),
            machine_arn: machine_arn.to_owned(),
            bucket: Bucket::new(aws, bucket),
        }
    }

    pub(crate) fn from_env(aws: &Aws) -> Option<Self> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        Some(Self::new(aws, &variable("WAITER_STATE_MACHINE_ARN")?, &variable("STATE_BUCKET")?))
    }

    pub(crate) fn aws(&self) -> &Aws {
        &self.aws
    }

    pub(crate) fn bucket(&self) -> &Bucket {
        &self.bucket
    }

    pub(crate) async fn load(&self, key: &str) -> Result<Option<Record>, Error> {
        let Some(stored) = self.bucket.get(&object_key(key)).await? else { return Ok(None) };
        match serde_json::from_slice::<Record>(&stored.body) {
            Ok(record) if record.version == RECORD_VERSION => Ok(Some(record)),
            _ => Err(Error::new(format_args!(
                "{} is not a pending request that this version can read",
                self.bucket.url(&object_key(key))
            ))),
        }
    }

    pub(crate) async fn save(&self, key: &str, record: &Record) -> Result<(), Error> {
        self.bucket.put(&object_key(key), serde_json::to_vec(record)?).await?;
        Ok(())
    }

    /// Stores the request and starts its execution, or joins that of a duplicate which got there first.
    pub(crate) async fn hand_over(&self, key: &str, record: &Record, function: &str) -> Result<(), Error> {
        let body = serde_json::to_vec(record)?;
        if self.bucket.put_if(&object_key(key), body, Condition::Absent).await?.is_some() {
            return self.start(key, record, function).await;
        }
        match self.load(key).await? {
            Some(first) => self.start(key, &first, function).await,
            // The duplicate has been answered already, or its write is still in flight.
            None => Ok(()),
        }
    }

    /// Starting twice for one record is harmless, which covers a crash between storing and starting.
    pub(crate) async fn start(&self, key: &str, record: &Record, function: &str) -> Result<(), Error> {
        let input = json!({
            "Function": function,
            "Key": key,
            "Deadline": record.give_up_at.duration_since(SystemTime::UNIX_EPOCH)?.as_secs(),
            "WaitSeconds": record.next_pause().unwrap_or(SHORTEST_INTERVAL).as_secs(),
        });
        let call = self.machines.start_execution().state_machine_arn(&self.machine_arn);
        let call = call.name(format!("{key}-{:08x}", record.nonce)).input(input.to_string());
        Box::pin(call.send()).await.during("states:StartExecution").none_if("ExecutionAlreadyExists")?;
        Ok(())
    }

    /// Deletes the record with its older versions, which hold the response URL too.
    pub(crate) async fn forget(&self, key: &str) {
        let key = object_key(key);
        let purged = async {
            while self.bucket.purge_some(&key).await? > 0 {}
            Ok::<_, gco_aws::Error>(())
        };
        if purged.await.is_err()
            && let Err(error) = self.bucket.delete(&key).await
        {
            tracing::warn!(%error, "the answered request stays in the bucket");
        }
    }
}

fn object_key(key: &str) -> String {
    format!("pending/{key}.json")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The emulator has no limit on an execution's history, so no other test would notice.
    #[test]
    fn the_machine_may_poll_at_its_fastest_until_it_times_out() {
        const MAX_EVENTS: u64 = 25_000;
        const EVENTS_OF_A_WAIT_A_TASK_AND_A_CHOICE: u64 = 2 + 5 + 2;
        let machine: Value = serde_json::from_str(include_str!("../../../sam/waiter.asl.json")).unwrap();
        let polls = machine["TimeoutSeconds"].as_u64().unwrap() / SHORTEST_INTERVAL.as_secs();
        assert!(polls * EVENTS_OF_A_WAIT_A_TASK_AND_A_CHOICE < MAX_EVENTS);
    }
}
