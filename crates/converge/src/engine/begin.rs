//! Taking over from whatever ran before, and letting go at the end.

use futures::future::try_join_all;
use gco_k8s::{Lease, Progress, done};
use tokio::time::Instant;

use super::{Engine, PROJECT_LABEL, STEP_LABEL};
use crate::graph::{self, Scope};
use crate::installed::Installed;
use crate::state::{Attempt, Redo, State, Step};
use crate::{Desired, Error, NAMESPACE, clock, gateway, steps};

/// Runs and teardowns begin under the same Lease, so one of them is always clearly first.
const TAKEOVER: &str = "take_over";
/// Rows that SSM has not taken by now read as pending all the same.
const ANNOUNCE_SECONDS: u64 = 60;

impl Engine {
    /// `admit` runs under the takeover Lease, before the first write, and may refuse the run.
    pub(crate) async fn begin_run(
        &self,
        attempt: &Attempt,
        desired: &Desired,
        (scope, redo): (Scope<'_>, &Redo),
        admit: impl Future<Output = Result<(), Error>>,
        deadline: Instant,
    ) -> Result<Progress<()>, Error> {
        let work = |engine: Self| async move {
            admit.await?;
            let plan = |state: &mut State| {
                remember(state, desired);
                if redo.undoing {
                    let is_enabled =
                        |name: &str| desired.plan().entry(name).is_some_and(|entry| entry.enabled);
                    state.releases.retain(|name, release| !release.adopted || is_enabled(name));
                }
                state.begin_run(
                    attempt,
                    &desired.digest,
                    graph::run(desired.plan(), &state.releases, scope),
                    redo,
                )
            };
            let state = done!(engine.take_over(attempt, plan, deadline).await?);
            engine.announce(&state, deadline).await?;
            steps::webhooks::restore(&engine.cluster).await?;
            Ok(Progress::Done(()))
        };
        self.under_lease(TAKEOVER, Some(attempt), deadline, work).await
    }

    /// Sets the fence and waits for the workers that are still in flight.
    pub(crate) async fn begin_teardown(
        &self,
        attempt: &Attempt,
        undoing: bool,
        admit: impl Future<Output = Result<(), Error>>,
        deadline: Instant,
    ) -> Result<Progress<()>, Error> {
        let work = |engine: Self| async move {
            admit.await?;
            let plan = |state: &mut State| {
                state.undoing = undoing;
                state.releases.retain(|_, release| !(undoing && release.adopted));
                state.begin_teardown(attempt, graph::teardown(&state.releases))
            };
            Ok(engine.take_over(attempt, plan, deadline).await?.map(drop))
        };
        self.under_lease(TAKEOVER, Some(attempt), deadline, work).await
    }

    /// Whether the cluster has add-ons that a first run would take over: a record, a release or the Gateway.
    pub(crate) async fn finds_add_ons(&self, desired: &Desired) -> Result<bool, Error> {
        let releases = desired.plan().enabled().map(|entry| steps::chart::is_installed(self, entry));
        let gateway = async {
            let Some(name) = &desired.gateway else { return Ok(false) };
            Ok::<_, Error>(self.cluster.find(&gateway::reference(name)).await?.is_some())
        };
        let store = self.store();
        let (state, releases, gateway) = futures::try_join!(store.read(), try_join_all(releases), gateway)?;
        Ok(state != State::default() || releases.contains(&true) || gateway)
    }

    async fn take_over(
        &self,
        attempt: &Attempt,
        plan: impl Fn(&mut State) -> Result<(), Error> + Send + Sync,
        deadline: Instant,
    ) -> Result<Progress<State>, Error> {
        self.store().update(&plan).await?;
        let workers = format!("{PROJECT_LABEL}={},{STEP_LABEL}!={TAKEOVER}", self.project);
        done!(Lease::wait_released(&self.cluster, NAMESPACE, &workers, deadline).await?);
        // A direct task that was in flight may have added to the inventory meanwhile.
        let replan = |state: &mut State| state.check_owner(attempt).and_then(|()| plan(state));
        Ok(Progress::Done(self.store().update(replan).await?.1))
    }

    async fn announce(&self, state: &State, deadline: Instant) -> Result<(), Error> {
        // Nothing will write an ended step's row again, so those go first.
        let (ended, open): (Vec<&Step>, Vec<&Step>) = state.steps.iter().partition(|step| step.has_ended());
        for name in &state.retired {
            self.board.erase(name).await;
        }
        let rows = self.post(ended.into_iter().chain(open), &state.attempt);
        if tokio::time::timeout_at(deadline.min(clock::from_now(ANNOUNCE_SECONDS)), rows).await.is_err() {
            tracing::warn!("not every status row was written before the run began");
        }
        if !state.retired.is_empty() {
            let forget = |latest: &mut State| {
                latest.retired.retain(|name| !state.retired.contains(name));
                Ok(())
            };
            self.store().update(forget).await?;
        }
        Ok(())
    }

    /// Deletes the project's record if every step succeeded; otherwise returns why not.
    pub(crate) async fn end_teardown(&self, attempt: &Attempt) -> Result<Option<String>, Error> {
        let state =
            self.store().delete_if(|state| state.attempt == *attempt && state.causes().is_none()).await?;
        // With no record left, this is a repeat of a call whose answer was lost.
        if state != State::default() {
            state.check_owner(attempt)?;
        }
        Ok(state.causes())
    }

    pub(crate) async fn lift_fence(&self) -> Result<(), Error> {
        let lift = |state: &mut State| {
            state.lift_fence();
            Ok(())
        };
        self.store().update(lift).await.map(drop)
    }
}

/// Records what a teardown will need to know, since it has no catalog.
fn remember(state: &mut State, desired: &Desired) {
    for entry in desired.plan().enabled() {
        if let Some(release) = state.releases.get_mut(&entry.name) {
            *release = Installed {
                namespace: release.namespace.clone(),
                adopted: release.adopted,
                ..Installed::of(entry)
            };
        }
    }
    state.endpoint_writers = desired.endpoint_writers();
    state.gateways.extend(desired.gateway.clone());
}
