//! Charts run in lanes. Each lane takes whichever step is free to start, so the lanes are the concurrency limit.

use std::sync::Arc;

use tokio::time::Instant;

use super::Engine;
use super::turn::{self, Start};
use crate::clock::{self, Backoff};
use crate::state::{Attempt, Claim, Kind, State, Step};
use crate::steps::{Job, prune};
use crate::{Desired, Error};

/// How often a waiting lane looks up, in case the worker that it waits for was superseded after it had died.
const WAIT_SECONDS: u64 = 30;

pub(crate) enum LaneTurn {
    Worked(Box<Step>),
    /// The deadline came while every open step was waiting for another.
    Waited,
    Idle,
}

impl Engine {
    /// Takes one turn at the lane's step. A chart that `desired` does not enable is removed.
    pub(crate) async fn next_chart(
        &self,
        attempt: &Attempt,
        desired: Option<&Desired>,
        (kind, lane): (Kind, u32),
        deadline: Instant,
    ) -> Result<LaneTurn, Error> {
        let (store, mut backoff, mut is_fresh) = (self.store(), Backoff::new(), false);
        loop {
            let head = store.head().await?;
            head.check_owner(attempt)?;
            let running = store.catch_up(&head).await?;
            match store.view(&head, |state| state.next_for(kind, lane)).await? {
                Claim::Step(name) => {
                    let Some(start) = self.claim(attempt, &head, &name, lane).await? else { continue };
                    let job = self.job_named(&name, desired, &head).await?;
                    return Ok(LaneTurn::Worked(Box::new(self.turn(attempt, &job, start, deadline).await?)));
                }
                Claim::NoneLeft => return Ok(LaneTurn::Idle),
                Claim::NotYet if Instant::now() >= deadline => return Ok(LaneTurn::Waited),
                // With nothing to wait for, the view has missed a step that no lane of this kind takes.
                Claim::NotYet if running.is_empty() => {
                    if std::mem::replace(&mut is_fresh, true) {
                        backoff.sleep_within(deadline).await;
                    }
                    store.reload(&head).await?;
                }
                Claim::NotYet => {
                    store
                        .wait_for_an_end(&head, &running, deadline.min(clock::from_now(WAIT_SECONDS)))
                        .await?;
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
                turn::record_start(step, waited_for.clone());
                Some(Start::Recorded)
            }
        };
        Ok(store.update_step(attempt, name, take).await?.0)
    }

    async fn job_named<'a>(
        &self,
        name: &'a str,
        desired: Option<&'a Desired>,
        head: &State,
    ) -> Result<Job<'a>, Error> {
        if let Some(desired) = desired {
            if let Some(part) = prune::Part::named(name) {
                return Ok(Job::Prune(desired, part));
            }
            if let Some(entry) = desired.plan().entry(name).filter(|entry| entry.enabled) {
                return Ok(Job::Install(desired, entry));
            }
        }
        Ok(Job::Uninstall(desired, name, self.store().release(head, name).await?))
    }
}
