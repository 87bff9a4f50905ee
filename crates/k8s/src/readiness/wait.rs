//! Checks the readiness of live objects, once or until a deadline.

use std::time::Duration;

use futures::stream::{FuturesUnordered, StreamExt};
use gco_resume::{CONCURRENCY, clock, try_concurrently};
use tokio::time::{Instant, sleep_until};

use super::idle::Subject;
use super::{Level, Readiness, assess, strict};
use crate::json::text;
use crate::{Cluster, Error, Object, ObjectRef, Progress, Selector, summarize};

/// How many unready objects are searched for a cause. Each costs requests, and a message shows only a few.
const MAX_CAUSES: usize = 20;
/// How long the watches run before every awaited object is read again. Only a few are watched at a time.
const ROUND: Duration = Duration::from_secs(30);
/// How soon an object that may turn out to be idle is read again, since no watch shows what happens around it.
const IDLE_ROUND: Duration = Duration::from_secs(3);
const SLICES: (&str, &str) = ("discovery.k8s.io/v1", "EndpointSlice");

/// An object as last read, or `None` if it is absent, and its readiness.
type Observation = (Option<Object>, Readiness);

impl Cluster {
    /// Checks each object once, and answers in their order. One that is not ready comes with its cause, and a missing
    /// one is waiting, except at [`Level::Hook`].
    pub async fn readiness(&self, objects: &[ObjectRef], level: Level) -> Result<Vec<Readiness>, Error> {
        Ok(self.explain(self.look_at_all(objects, level).await?).await)
    }

    /// Watches until every object is ready. One that fails for good ends the wait with [`Error::Failed`].
    pub async fn wait(
        &self,
        objects: &[ObjectRef],
        level: Level,
        deadline: Instant,
    ) -> Result<Progress<()>, Error> {
        self.wait_knowing(objects.to_vec(), Vec::new(), level, deadline).await
    }

    /// As [`Self::wait`], for objects that have been applied. A Job that has since deleted itself counts as ready.
    pub async fn wait_applied(
        &self,
        objects: &[&Object],
        level: Level,
        deadline: Instant,
    ) -> Result<Progress<()>, Error> {
        let (awaited, if_gone) = objects.iter().map(|object| (object.reference(), once_gone(object))).unzip();
        self.wait_knowing(awaited, if_gone, level, deadline).await
    }

    /// `if_gone` says what each object's absence means, where that is known.
    async fn wait_knowing(
        &self,
        mut awaited: Vec<ObjectRef>,
        mut if_gone: Vec<Option<Readiness>>,
        level: Level,
        deadline: Instant,
    ) -> Result<Progress<()>, Error> {
        let cluster = self.with_deadline(deadline);
        loop {
            let mut observations = cluster.look_at_all(&awaited, level).await?;
            for ((live, state), if_gone) in observations.iter_mut().zip(if_gone) {
                if let (None, Some(ended)) = (live, if_gone) {
                    *state = ended;
                }
            }
            let unready =
                awaited.into_iter().zip(observations).filter(|(_, (_, state))| *state != Readiness::Ready);
            let (references, observations): (Vec<_>, Vec<_>) = unready.unzip();
            if references.is_empty() {
                return Ok(Progress::Done(()));
            }
            if Instant::now() >= deadline
                || observations.iter().any(|(_, state)| matches!(state, Readiness::Failed(_)))
            {
                let mut reasons = Vec::new();
                for (object, state) in references.into_iter().zip(cluster.explain(observations).await) {
                    match state {
                        Readiness::Failed(cause) => {
                            return Err(Error::Failed { object: Box::new(object), cause });
                        }
                        Readiness::Waiting(why) => reasons.push(format!("{object} is not ready: {why}")),
                        Readiness::Ready => {}
                    }
                }
                return Ok(Progress::Pending(summarize(&reasons)));
            }
            let until = deadline.min(clock::after(ROUND));
            let mut watches = FuturesUnordered::new();
            for (index, (reference, (live, _))) in
                references.iter().zip(&observations).enumerate().take(CONCURRENCY)
            {
                let watch = cluster.watch_until_settled(reference, live.as_ref(), level, until);
                watches.push(async move { (index, watch.await) });
            }
            if_gone = observations.iter().map(|(live, _)| live.as_ref().and_then(once_gone)).collect();
            while let Some((index, settled)) = watches.next().await {
                match settled {
                    Ok(Progress::Done(failed @ Readiness::Failed(_))) => {
                        if_gone[index] = Some(failed);
                        break;
                    }
                    Err(error) if !error.is_transient() => return Err(error),
                    _ => {}
                }
            }
            drop(watches);
            awaited = references;
        }
    }

    async fn watch_until_settled(
        &self,
        reference: &ObjectRef,
        live: Option<&Object>,
        level: Level,
        until: Instant,
    ) -> Result<Progress<Readiness>, Error> {
        let settle = |state| match state {
            Readiness::Waiting(why) => Progress::Pending(why),
            settled => Progress::Done(settled),
        };
        let may_be_idle = live.is_some_and(|live| Subject::of(live, level).is_some());
        let until = if may_be_idle { until.min(clock::after(IDLE_ROUND)) } else { until };
        match live.filter(|_| level == Level::Strict) {
            Some(service) if strict::needs_endpoints(service) => {
                let check = |slices: &[Object]| settle(assess(service, slices, level));
                self.watch_list(SLICES.0, SLICES.1, service.namespace(), &slices_of(service), until, check)
                    .await
            }
            // Poll, because its readiness also depends on its Secret, and a watch follows one object.
            Some(certificate) if certificate.is(strict::CERT_MANAGER, "Certificate") => {
                sleep_until(until.min(clock::after(Duration::from_secs(1)))).await;
                Ok(Progress::Pending(String::new()))
            }
            _ => {
                let came_or_went = |now: Option<&Object>| live.is_some() != now.is_some();
                let check = |now: Option<&Object>| match judge(now, &[], level) {
                    state if came_or_went(now) => Progress::Done(state),
                    state => settle(state),
                };
                self.watch_object(reference, until, check).await
            }
        }
    }

    async fn look_at_all(&self, objects: &[ObjectRef], level: Level) -> Result<Vec<Observation>, Error> {
        try_concurrently(objects.iter().map(|object| self.look_at(object, level)).collect()).await
    }

    async fn look_at(&self, reference: &ObjectRef, level: Level) -> Result<Observation, Error> {
        match self.find(reference).await {
            Err(error @ Error::GroupUnavailable { .. }) => Ok((None, Readiness::Waiting(error.to_string()))),
            live => self.judge_live(live?, level).await,
        }
    }

    pub(crate) async fn judge_live(&self, live: Option<Object>, level: Level) -> Result<Observation, Error> {
        let related = match live.as_ref().filter(|_| level == Level::Strict) {
            Some(service) if strict::needs_endpoints(service) => {
                self.list(SLICES.0, SLICES.1, service.namespace(), &slices_of(service)).await?
            }
            Some(certificate) if certificate.is(strict::CERT_MANAGER, "Certificate") => {
                let name = text(&certificate["spec"]["secretName"]);
                let secret = ObjectRef::new("v1", "Secret", certificate.namespace(), name);
                if name.is_empty() { Vec::new() } else { self.get(&secret).await?.into_iter().collect() }
            }
            _ => Vec::new(),
        };
        let mut state = judge(live.as_ref(), &related, level);
        if let (Some(live), Readiness::Waiting(_)) = (&live, &state)
            && Box::pin(self.is_idle(live, level)).await?
        {
            state = Readiness::Ready;
        }
        Ok((live, state))
    }

    /// Adds the cause to the first few objects that are not ready.
    pub(crate) async fn explain(&self, mut observations: Vec<Observation>) -> Vec<Readiness> {
        let mut lookups = Vec::new();
        for observation in &mut observations {
            if let (Some(live), Readiness::Waiting(why) | Readiness::Failed(why)) = observation
                && lookups.len() < MAX_CAUSES
            {
                lookups.push(async move {
                    if let Some(cause) = self.stall_cause(live).await {
                        *why = format!("{why}: {cause}");
                    }
                });
            }
        }
        futures::future::join_all(lookups).await;
        observations.into_iter().map(|(_, state)| state).collect()
    }
}

fn judge(live: Option<&Object>, related: &[Object], level: Level) -> Readiness {
    match live {
        Some(live) => assess(live, related, level),
        // A hook may delete itself when it is done, as a Job with a time to live does.
        None if level == Level::Hook => Readiness::Ready,
        None => Readiness::Waiting("it does not exist".into()),
    }
}

fn once_gone(object: &Object) -> Option<Readiness> {
    super::expires(object).then_some(Readiness::Ready)
}

fn slices_of(service: &Object) -> Selector {
    Selector::labels(format!("kubernetes.io/service-name={}", service.name()))
}
