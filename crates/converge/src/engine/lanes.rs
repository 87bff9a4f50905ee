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
    /// Every open step waits for another. The attempt has been at work for this long.
    Waited(Duration),
    Idle,
}

/// What a lane does while every open step waits for another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Patience {
    /// It waits, until the deadline.
    Wait,
    /// It returns at once, as waiting would hold a function.
    Return,
}

impl Engine {
    /// Works on the lane's step until it ends or the deadline passes. A chart that `desired` does not enable is
    /// removed.
    pub(crate) async fn next_chart(
        &self,
        attempt: &Attempt,
        desired: Option<&Desired>,
        (kind, lane): (Kind, u32),
        patience: Patience,
        deadline: Instant,
    ) -> Result<LaneResult, Error> {
        let (store, mut backoff, mut is_fresh) = (self.store(), backoff(), false);
        loop {
            let mut news = store.subscribe();
            let head = self.current_head().await?;
            head.check_owner(attempt)?;
            let running = match self.local {
                Some(_) => store.view(&head, State::claimed).await?,
                None => store.catch_up(&head).await?,
            };
            let waited = || store.view(&head, |state| LaneResult::Waited(state.time_at_work()));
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
                NextStep::NotYet if Instant::now() >= deadline => return waited().await,
                // Nothing is running, so the cached view has missed the end of some step. Read all progress again.
                NextStep::NotYet if running.is_empty() => {
                    if std::mem::replace(&mut is_fresh, true) {
                        if patience == Patience::Return {
                            return waited().await;
                        }
                        backoff.pause(deadline).await;
                    }
                    store.reload(&store.head().await?).await?;
                }
                NextStep::NotYet if patience == Patience::Return => {
                    // The lanes that are running look again after their steps, so the last of them takes what is left.
                    let is_spare =
                        store.view(&head, |state| state.running_lanes_suffice(kind, &running)).await?;
                    return if is_spare { Ok(LaneResult::Idle) } else { waited().await };
                }
                NextStep::NotYet => {
                    let until = deadline.min(clock::after(RECHECK_INTERVAL));
                    match self.local {
                        Some(_) => drop(tokio::time::timeout_at(until, news.changed()).await),
                        None => store.wait_for_an_end(&head, &running, until).await?,
                    }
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
        if self.local.is_some() {
            return Ok(store.claim_in_view(head, name, lane).then_some(Start::Unrecorded));
        }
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
