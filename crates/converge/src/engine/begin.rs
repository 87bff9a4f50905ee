//! Begins and ends runs and teardowns: supersedes the previous attempt, lists the steps, and records the outcome.

use std::time::Duration;

use futures::future::try_join_all;
use gco_k8s::Lease;
use gco_resume::clock;
use tokio::time::Instant;

use super::Engine;
use crate::compat::first_machine;
use crate::custody::kept;
use crate::graph::{self, Pruning, Scope};
use crate::phase::Phase;
use crate::state::{Attempt, Limits, Redo, State, Step};
use crate::steps::{prune, webhooks};
use crate::{Desired, Error, NAMESPACE, PROJECT_LABEL, Resumable, STEP_LABEL};
use crate::{gateway, input, names, preflight, recovery, release};

/// Runs and teardowns begin under the same Lease, so one of them is always clearly first.
const TAKEOVER: &str = "take_over";
/// A run starts after this long even if SSM is throttling its status rows. An unwritten row reads as pending.
const ANNOUNCE_TIMEOUT: Duration = Duration::from_secs(60);

/// What a caller asks of a run, besides its input.
#[derive(Clone)]
pub(crate) struct RunRequest<'a> {
    pub scope: Scope<'a>,
    pub redo: Redo,
    /// The stack whose run it is.
    pub stack: Option<String>,
    /// Placeholders that the stack's last input supplied, and this one does not.
    pub withdrawn: &'a [String],
    /// An earlier run has been to this cluster, so a missing state was lost.
    pub has_run: bool,
    /// The execution follows the first released machine. See [`first_machine`].
    pub first_machine: bool,
}

impl<'a> RunRequest<'a> {
    pub fn new(scope: Scope<'a>, redo: Redo) -> Self {
        Self { scope, redo, stack: None, withdrawn: &[], has_run: false, first_machine: false }
    }
}

/// What a caller asks of a teardown.
#[derive(Default)]
pub(crate) struct TeardownRequest<'a> {
    /// The stack is rolling back, so releases that it only took over stay.
    pub undoing: bool,
    pub stack: Option<&'a str>,
    /// The stack's last input, for a project whose state is lost.
    pub last: Option<&'a Desired>,
}

impl Engine {
    /// The state, rebuilt if it is lost, and an engine that knows the members of any lost inventory. Writes nothing.
    pub(crate) async fn recover_state(&self, has_run: bool) -> Result<(State, Self), Error> {
        let mut state = self.store().read().await?;
        if state == State::default() {
            recovery::rebuild_state(self, &mut state, has_run).await?;
        }
        let engine = recovery::find_members(self, &state).await?;
        Ok((state, engine))
    }

    /// `admit` runs under the takeover Lease, before the first write, and may refuse the run.
    pub(crate) async fn begin_run(
        &self,
        attempt: &Attempt,
        desired: &Desired,
        request: &RunRequest<'_>,
        admit: impl Future<Output = Result<(), Error>>,
        deadline: Instant,
    ) -> Resumable<State> {
        let work = |engine: Self| async move {
            admit.await?;
            let (recovered, engine) = engine.recover_state(request.has_run).await?;
            let mut trial = recovered.clone();
            trial.acquire_for_run(attempt)?;
            trial.open_change(&desired.digest, &request.redo)?;
            trial.update_inventory(desired.plan());
            preflight::check(&engine.with_read_cache(), desired, &trial, request.scope, request.withdrawn)
                .await?;

            engine.take_over(&recovered, |state| state.acquire_for_run(attempt), deadline).await?;
            let reader = engine.with_read_cache();
            let (inventories, ()) =
                futures::try_join!(recovery::inventories(&reader), webhooks::restore(&engine, None))?;
            let pruning = prune::due(&reader, desired, &trial).await?;
            let begin = |state: &mut State| {
                state.check_owner(attempt)?;
                state.inventories.clone_from(&inventories);
                plan_run(state, desired, request, pruning)
            };
            let state = engine.store().compact(begin).await?;
            engine.announce(&state, deadline).await?;
            if inventories.contains(names::KEPT_SET) {
                kept::report(&engine).await?;
            }
            Ok(state)
        };
        self.under_lease(TAKEOVER, Some(attempt), deadline, work).await
    }

    /// Sets the fence and waits for the workers that are still in flight.
    pub(crate) async fn begin_teardown(
        &self,
        attempt: &Attempt,
        request: &TeardownRequest<'_>,
        admit: impl Future<Output = Result<(), Error>>,
        deadline: Instant,
    ) -> Resumable<State> {
        let work = |engine: Self| async move {
            admit.await?;
            let head = engine.store().head().await?;
            let (mut recovered, engine) = engine.recover_state(true).await?;
            if let Some(last) = request.last.filter(|_| *head == State::default()) {
                recovered.update_inventory(last.plan());
                remember_endpoint(&mut recovered, last);
                if !request.undoing {
                    recovery::check_releases(&engine, &recovered, last).await?;
                }
            }
            let engine = match head.is_first_format() {
                true => {
                    recovery::expect_inventories(&mut recovered);
                    recovery::find_members(&engine, &recovered).await?
                }
                false => engine,
            };
            let acquire = |state: &mut State| state.acquire_for_teardown(attempt, request.stack);
            engine.take_over(&recovered, acquire, deadline).await?;
            let begin = |state: &mut State| {
                state.check_owner(attempt)?;
                state.undoing = request.undoing;
                state.releases.retain(|_, release| !(request.undoing && release.adopted));
                state.steps = graph::teardown(&state.releases);
                Ok(())
            };
            let state = engine.store().compact(begin).await?;
            webhooks::restore(&engine, None).await?;
            Ok(state)
        };
        self.under_lease(TAKEOVER, Some(attempt), deadline, work).await
    }

    /// Whether the cluster has add-ons that a first run would take over: a record, a release or the Gateway.
    pub(crate) async fn finds_add_ons(&self, desired: &Desired) -> Result<bool, Error> {
        let releases = desired.plan().enabled().map(|entry| release::is_installed(self, entry));
        let gateway = async {
            let Some(name) = &desired.gateway else { return Ok(false) };
            Ok::<_, Error>(self.cluster.find(&gateway::reference(name)).await?.is_some())
        };
        let store = self.store();
        let (state, releases, gateway) = futures::try_join!(store.head(), try_join_all(releases), gateway)?;
        Ok(*state != State::default() || releases.contains(&true) || gateway)
    }

    /// Makes the attempt the only writer, waits for earlier workers, and stores what was recovered.
    async fn take_over(
        &self,
        recovered: &State,
        acquire: impl Fn(&mut State) -> Result<(), Error> + Send + Sync,
        deadline: Instant,
    ) -> Resumable<()> {
        let acquire = |state: &mut State| {
            if *state == State::default() {
                state.clone_from(recovered);
            }
            acquire(state)
        };
        self.store().update_with_progress(acquire).await?;
        let workers = format!("{PROJECT_LABEL}={},{STEP_LABEL}!={TAKEOVER}", self.project);
        Lease::wait_released(&self.cluster, NAMESPACE, &workers, deadline).await?.done()?;
        Ok(recovery::rebuild_inventories(self).await?)
    }

    async fn announce(&self, state: &State, deadline: Instant) -> Result<(), Error> {
        // Nothing will write an ended step's row again, so those go first.
        let (ended, open): (Vec<&Step>, Vec<&Step>) = state.steps.iter().partition(|step| step.has_ended());
        for name in &state.retired {
            self.sink.erase(name).await;
        }
        let rows = self.post(ended.into_iter().chain(open), &state.attempt);
        if tokio::time::timeout_at(deadline.min(clock::after(ANNOUNCE_TIMEOUT)), rows).await.is_err() {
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

    /// Moves the steps' records into the state, and returns that.
    ///
    /// With `desired`, a success puts its limits in force.
    pub(crate) async fn end_run(&self, attempt: &Attempt, desired: Option<&Desired>) -> Result<State, Error> {
        let inventories = recovery::inventories(self).await?;
        let end = |state: &mut State| {
            state.check_owner(attempt)?;
            if let Some(desired) = desired.filter(|_| state.causes().is_none()) {
                state.last_success = Some(Limits { max_removals: desired.plan().settings.max_removals });
                state.inventories.clear();
            }
            state.inventories.extend(inventories.iter().cloned());
            Ok(())
        };
        self.store().compact(end).await
    }

    /// Deletes the project's record if every step succeeded; otherwise returns why not.
    pub(crate) async fn end_teardown(&self, attempt: &Attempt) -> Result<Option<String>, Error> {
        let store = self.store();
        // With no record left, this is a repeat of a call whose answer was lost.
        if *store.head().await? == State::default() {
            return Ok(None);
        }
        let causes = store.compact(|state| state.check_owner(attempt)).await?.causes();
        if causes.is_none() {
            store.delete(attempt).await?;
        }
        Ok(causes)
    }

    pub(crate) async fn lift_fence(&self) -> Result<(), Error> {
        let lift = |state: &mut State| {
            state.lift_fence();
            Ok(())
        };
        self.store().update(lift).await.map(drop)
    }
}

fn plan_run(
    state: &mut State,
    desired: &Desired,
    request: &RunRequest<'_>,
    pruning: Pruning,
) -> Result<(), Error> {
    let is_retry = state.open_change(&desired.digest, &request.redo)?;
    state.update_inventory(desired.plan());
    state.stack.clone_from(&request.stack);
    state.environment = desired.environment().map(str::to_owned);
    remember_endpoint(state, desired);
    if let Scope::Everything = request.scope {
        remember_manifests(state, desired);
    }
    let mut steps = graph::run(desired.plan(), state, pruning, request.scope);
    if request.first_machine {
        first_machine::rearrange(&mut steps);
    }
    state.set_steps(steps, is_retry, &request.redo);
    Ok(())
}

/// Records what a teardown will need to know, since it has no catalog.
fn remember_endpoint(state: &mut State, desired: &Desired) {
    state.endpoint_writers = desired.endpoint_writers();
    state.gateways.extend(desired.gateway.clone());
}

/// Records what the next run will compare its placeholders with.
fn remember_manifests(state: &mut State, desired: &Desired) {
    state.supplied = input::placeholders(&desired.replacements).collect();
    state.files.clear();
    for phase in Phase::BOTH {
        let pass = phase.pass(desired.manifests());
        state.files.extend(pass.skipped.iter().map(|skipped| (skipped.file.clone(), false)));
        state.files.extend(pass.objects.iter().map(|manifest| (manifest.file.clone(), true)));
        state.inventories.extend((!pass.objects.is_empty()).then(|| phase.label().to_owned()));
    }
}
