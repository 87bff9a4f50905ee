//! One round of a wait: as few watches as will show when the unready objects have changed.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, SystemTime};

use futures::stream::{FuturesUnordered, StreamExt};
use gco_resume::{Backoff, CONCURRENCY, clock};
use tokio::time::{Instant, sleep_until};

use super::idle::Subject;
use super::look::{SLICES, slices_of};
use super::{Level, Readiness, assess, strict};
use crate::json::items;
use crate::{Cluster, Error, Object, ObjectRef, Progress, Selector};

/// How soon an object that may turn out to be idle is read again, since no watch shows what happens around it.
const IDLE_ROUND: Duration = Duration::from_secs(3);
/// How soon a CRD that discovery does not show is read again, since its names may have been refused.
const CRD_ROUND: Duration = Duration::from_secs(6);
const CRD_POLL: (Duration, Duration) = (Duration::from_millis(100), Duration::from_millis(800));

/// The objects that were seen to be ready, or to have failed.
type Verdicts = HashMap<ObjectRef, Readiness>;

enum Watch<'a> {
    Absent(&'a ObjectRef),
    /// Objects of one kind in one namespace.
    Objects(Vec<&'a Object>),
    /// CRDs that discovery will show once they are established.
    Crds(Vec<&'a Object>),
    Endpoints(&'a Object),
    /// A Certificate's readiness also depends on its Secret, so it is polled.
    Certificate,
}

fn watches(unready: &[(ObjectRef, Option<Object>)], level: Level) -> Vec<Watch<'_>> {
    let (mut watches, mut crds, mut groups) = (Vec::new(), Vec::new(), BTreeMap::<_, Vec<_>>::new());
    let is_served =
        |crd: &Object| items(&crd["spec"]["versions"]).iter().any(|version| version["served"] == true);
    for (reference, live) in unready {
        match live {
            None => watches.push(Watch::Absent(reference)),
            Some(live) if level == Level::Strict && strict::needs_endpoints(live) => {
                watches.push(Watch::Endpoints(live))
            }
            Some(live) if level == Level::Strict && live.is(strict::CERT_MANAGER, "Certificate") => {
                watches.push(Watch::Certificate);
            }
            Some(live) if live.is_crd() && !live.is_terminating() && is_served(live) => crds.push(live),
            Some(live) => {
                // With no label to narrow it, a watch of the kind would bring everybody's objects.
                let alone = Selector::shared_by([live].into_iter()).labels.is_empty().then(|| live.name());
                groups
                    .entry((live.api_version(), live.kind(), live.namespace(), alone))
                    .or_default()
                    .push(live);
            }
        }
    }
    let crds = (!crds.is_empty()).then_some(Watch::Crds(crds));
    crds.into_iter().chain(groups.into_values().map(Watch::Objects)).chain(watches).collect()
}

impl Cluster {
    /// Watches until the objects have settled, one has failed, or `until`. Objects without a verdict need another look.
    pub(super) async fn watch_round(
        &self,
        unready: &[(ObjectRef, Option<Object>)],
        level: Level,
        until: Instant,
        backoff: &mut Backoff,
    ) -> Result<Verdicts, Error> {
        let (watches, mut running) = (watches(unready, level), FuturesUnordered::new());
        for watch in watches.iter().take(CONCURRENCY) {
            running.push(self.follow_watch(watch, level, until));
        }
        let (mut verdicts, mut must_poll) = (Verdicts::new(), false);
        while let Some(ended) = running.next().await {
            // What was ready when an earlier watch ended may not be now. A CRD stays established.
            verdicts.retain(|object, _| object.is_crd());
            match ended {
                Ok(seen) => verdicts.extend(seen),
                Err(error) if error.is_denied() || error.is_unknown_kind() || error.is_not_found() => {
                    must_poll = true
                }
                Err(error) if !error.is_transient() => return Err(error),
                Err(_) => {}
            }
            if verdicts.values().any(|verdict| *verdict != Readiness::Ready) {
                return Ok(verdicts);
            }
        }
        if must_poll || watches.len() > CONCURRENCY {
            verdicts.retain(|object, _| object.is_crd());
        }
        if must_poll {
            backoff.pause(until).await;
        }
        Ok(verdicts)
    }

    async fn follow_watch(&self, watch: &Watch<'_>, level: Level, until: Instant) -> Result<Verdicts, Error> {
        let done_if = |done| if done { Progress::Done(()) } else { Progress::Pending(String::new()) };
        match watch {
            Watch::Objects(lives) => return self.watch_objects(lives, level, until).await,
            Watch::Crds(crds) => return self.watch_crds(crds, level, until).await,
            Watch::Absent(reference) => {
                let _ = self.watch_object(reference, until, |live| done_if(live.is_some())).await?;
            }
            Watch::Endpoints(service) => {
                let check = |slices: &[Object]| {
                    done_if(!matches!(assess(service, slices, level), Readiness::Waiting(_)))
                };
                let (namespace, until) = (service.namespace(), until.min(clock::after(IDLE_ROUND)));
                let _ =
                    self.watch_list(SLICES.0, SLICES.1, namespace, &slices_of(service), until, check).await?;
            }
            Watch::Certificate => sleep_until(until.min(clock::after(Duration::from_secs(1)))).await,
        }
        Ok(Verdicts::new())
    }

    /// Ends when all are ready at once, or one has failed or gone.
    async fn watch_objects(
        &self,
        lives: &[&Object],
        level: Level,
        until: Instant,
    ) -> Result<Verdicts, Error> {
        let Some(first) = lives.first() else { return Ok(Verdicts::new()) };
        let selector = match lives {
            [only] => Selector::named(only.name()),
            _ => Selector::shared_by(lives.iter().copied()),
        };
        let may_be_idle = lives.iter().any(|live| Subject::of(live, level).is_some());
        let until = if may_be_idle { until.min(clock::after(IDLE_ROUND)) } else { until };
        // Each object's last judged version, so that an event costs one judgement and not one for every object.
        let mut judged: HashMap<_, _> = lives
            .iter()
            .map(|live| (live.name(), (String::new(), Readiness::Waiting(String::new()))))
            .collect();
        let check = |listed: &[Object]| {
            let (mut present, mut waiting, mut failed) = (0, false, false);
            for now in listed {
                let Some((version, state)) = judged.get_mut(now.name()) else { continue };
                if Some(version.as_str()) != now.resource_version() {
                    (*version, *state) =
                        (now.resource_version().unwrap_or_default().into(), assess(now, &[], level));
                }
                present += 1;
                waiting |= matches!(state, Readiness::Waiting(_));
                failed |= matches!(state, Readiness::Failed(_));
            }
            match present == judged.len() {
                true if waiting && !failed => Progress::Pending(String::new()),
                all_present => Progress::Done(all_present),
            }
        };
        let ended = self
            .watch_list(first.api_version(), first.kind(), first.namespace(), &selector, until, check)
            .await?;
        let is_trusted = |state: &Readiness| match state {
            Readiness::Ready => matches!(ended, Progress::Done(true)),
            Readiness::Waiting(_) => false,
            Readiness::Failed(_) => true,
        };
        let settled = judged.into_iter().filter(|(_, (_, state))| is_trusted(state));
        Ok(settled
            .map(|(name, (_, state))| (ObjectRef { name: name.into(), ..first.reference() }, state))
            .collect())
    }

    /// Polls discovery, because a watch makes the server decode and send the whole schema at each change of status.
    async fn watch_crds(&self, crds: &[&Object], level: Level, until: Instant) -> Result<Verdicts, Error> {
        let (give_up, mut backoff) =
            (until.min(clock::after(CRD_ROUND)), Backoff::new(CRD_POLL.0, CRD_POLL.1));
        loop {
            let since = SystemTime::now();
            let has_time = backoff.pause(give_up).await;
            let Some(served) = self.served_crds_since(since).await else {
                return self.watch_objects(&crds[crds.len() - 1..], level, until).await;
            };
            let ready = crds.iter().filter(|crd| served.contains(crd.name()));
            let verdicts: Verdicts = ready.map(|crd| (crd.reference(), Readiness::Ready)).collect();
            if verdicts.len() == crds.len() || !has_time {
                return Ok(verdicts);
            }
        }
    }
}
