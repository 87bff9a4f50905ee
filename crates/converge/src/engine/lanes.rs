//! Charts run in lanes. Each lane takes whichever chart is free to start, so the lanes are the concurrency limit.

use tokio::time::Instant;

use super::turn::{self, Start};
use super::{Engine, Turn};
use crate::state::{Attempt, Claim, Kind, State};
use crate::steps::Job;
use crate::{Desired, Error};

pub(crate) enum LaneTurn {
    Worked(Box<Turn>),
    /// The deadline came while every open chart was waiting for another.
    Waited,
    Idle,
}

impl Engine {
    /// Takes one turn at the lane's chart. A chart that `desired` does not enable is removed.
    pub(crate) async fn next_chart(
        &self,
        attempt: &Attempt,
        desired: Option<&Desired>,
        (kind, lane): (Kind, u32),
        deadline: Instant,
    ) -> Result<LaneTurn, Error> {
        let store = self.store();
        loop {
            let ((claim, start), state) = store.update(|state| claim(state, attempt, kind, lane)).await?;
            match claim {
                Claim::Step(name) => {
                    let entry =
                        desired.and_then(|desired| desired.plan().entry(&name)).filter(|entry| entry.enabled);
                    let job = match desired.zip(entry) {
                        Some((desired, entry)) => Job::Install(desired, entry),
                        None => Job::Uninstall(&name, state.releases.get(&name).cloned()),
                    };
                    let turn = self.turn(attempt, &job, start, deadline).await?;
                    return Ok(LaneTurn::Worked(Box::new(turn)));
                }
                Claim::NoneLeft => return Ok(LaneTurn::Idle),
                Claim::NotYet => {
                    let moved = |state: &State| {
                        (state.attempt != *attempt || state.next_for(kind, lane) != Claim::NotYet)
                            .then_some(())
                    };
                    if store.wait_for(deadline, moved).await?.is_none() {
                        return Ok(LaneTurn::Waited);
                    }
                }
            }
        }
    }
}

/// A new claim also starts its step, which saves a write of the whole state.
fn claim(state: &mut State, attempt: &Attempt, kind: Kind, lane: u32) -> Result<(Claim, Start), Error> {
    state.check_owner(attempt)?;
    let claim = state.next_for(kind, lane);
    if let Claim::Step(name) = &claim
        && state.step_mut(name)?.lane.replace(lane).is_none()
    {
        turn::record_start(state, name)?;
        return Ok((claim, Start::Recorded));
    }
    Ok((claim, Start::Unrecorded))
}
