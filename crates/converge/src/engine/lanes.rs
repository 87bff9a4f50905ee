//! Charts run in lanes. Each lane takes whichever step is free to start, so the lanes are the concurrency limit.

use std::sync::Arc;
use std::time::Duration;

use gco_resume::clock;
use tokio::time::Instant;

use super::Engine;
use super::execute::{Start, record_start};
use crate::state::{Attempt, Kind, NextStep, State, Step};
use crate::steps::{chart, prune, uninstall};
use crate::{Desired, Error, backoff};

/// How often a waiting lane checks whether it is superseded. A dead worker's step never ends, so a watch is not enough.
const RECHECK_INTERVAL: Duration = Duration::from_secs(30);

pub(crate) enum LaneResult {
    Worked(Box<Step>),
    /// The deadline came while every open step was waiting for another.
    Waited,
    Idle,
}

impl Engine {
    /// Works on the lane's step until it ends or the deadline passes. A chart that `desired` does not enable is
    /// removed.
    pub(crate) async fn next_chart(
        &self,
        attempt: &Attempt,
        desired: Option<&Desired>,
        (kind, lane): (Kind, u32),
        deadline: Instant,
    ) -> Result<LaneResult, Error> {
        let (store, mut backoff, mut is_fresh) = (self.store(), backoff(), false);
        loop {
            let head = store.head().await?;
            head.check_owner(attempt)?;
            let running = store.catch_up(&head).await?;
            match store.view(&head, |state| state.next_for(kind, lane)).await? {
                NextStep::Ready(name) => {
                    let Some(start) = self.claim(attempt, &head, &name, lane).await? else { continue };
                    let entry = desired.and_then(|desired| desired.plan().entry(&name));
                    let release;
                    let job = match (desired, prune::PruneStep::named(&name), entry) {
                        (Some(desired), Some(part), _) => prune::job(desired, part),
                        (Some(desired), _, Some(entry)) if entry.enabled => chart::job(desired, entry),
                        _ => {
                            release = store.release(&head, &name).await?;
                            uninstall::job(desired, &name, release.as_ref())
                        }
                    };
                    return Ok(LaneResult::Worked(Box::new(
                        self.run_under_lease(attempt, &job, start, deadline).await?,
                    )));
                }
                NextStep::NoneLeft => return Ok(LaneResult::Idle),
                NextStep::NotYet if Instant::now() >= deadline => return Ok(LaneResult::Waited),
                // Nothing is running, so the cached view has missed the end of some step. Read all progress again.
                NextStep::NotYet if running.is_empty() => {
                    if std::mem::replace(&mut is_fresh, true) {
                        backoff.pause(deadline).await;
                    }
                    store.reload(&head).await?;
                }
                NextStep::NotYet => {
                    let until = deadline.min(clock::after(RECHECK_INTERVAL));
                    store.wait_for_an_end(&head, &running, until).await?;
                }
            }
        }
    }

    /// `None` if another lane came first. A new claim also starts its step, which saves a write.
    async fn claim(
        &self,
        attempt: &Attempt,
        head: &Arc<State>,
        name: &str,
        lane: u32,
    ) -> Result<Option<Start>, Error> {
        let store = self.store();
        let waited_for = store.view(head, |state| state.last_prerequisite(name)).await?;
        let take = |step: &mut Step| match step.lane {
            _ if step.has_ended() => None,
            Some(holder) => (holder == lane).then_some(Start::Unrecorded),
            None => {
                step.lane = Some(lane);
                record_start(step, waited_for.clone());
                Some(Start::Recorded)
            }
        };
        Ok(store.update_step(attempt, name, take).await?.0)
    }
}
