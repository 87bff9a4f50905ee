//! Waits until live objects are ready: looks at them, watches those that are not, and looks again.

use std::time::Duration;

use gco_resume::{Backoff, clock};
use tokio::time::Instant;

use super::{Level, Readiness};
use crate::{Cluster, Error, Object, ObjectRef, Progress, summarize};

/// How long the watches run before every awaited object is read again. Only a few are watched at a time.
const ROUND: Duration = Duration::from_secs(30);

impl Cluster {
    /// Watches until every object is ready. One that fails for good ends the wait with [`Error::Failed`].
    ///
    /// Only the first look at the objects uses the handle's read cache.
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
        let reader = self.with_deadline(deadline).with_read_cache();
        reader.prefetch(objects).await;
        reader.wait_knowing(awaited, if_gone, level, deadline).await
    }

    /// `if_gone` says what each object's absence means, where that is known.
    async fn wait_knowing(
        &self,
        mut awaited: Vec<ObjectRef>,
        mut if_gone: Vec<Option<Readiness>>,
        level: Level,
        deadline: Instant,
    ) -> Result<Progress<()>, Error> {
        let mut reader = self.with_deadline(deadline);
        let (cluster, mut backoff) = (reader.without_read_cache(), Backoff::default());
        loop {
            let mut observations = reader.look_at_all(&awaited, level).await?;
            for ((live, state), if_gone) in observations.iter_mut().zip(if_gone) {
                // A ready object has no `live` either, but an absent one is ready only as a hook.
                let is_absent = live.is_none() && (level == Level::Hook || *state != Readiness::Ready);
                if let Some(ended) = if_gone.filter(|_| is_absent) {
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
            let unready: Vec<_> =
                references.into_iter().zip(observations.into_iter().map(|(live, _)| live)).collect();
            let until = deadline.min(clock::after(ROUND));
            let mut verdicts = cluster.watch_round(&unready, level, until, &mut backoff).await?;
            let mut lives = Vec::new();
            (awaited, if_gone) = Default::default();
            for (reference, live) in unready {
                match verdicts.remove(&reference) {
                    Some(Readiness::Ready) => continue,
                    failed => if_gone.push(failed.or(live.as_ref().and_then(once_gone))),
                }
                awaited.push(reference);
                lives.extend(live);
            }
            reader = cluster.with_read_cache();
            reader.prefetch(&lives.iter().collect::<Vec<_>>()).await;
        }
    }
}

fn once_gone(object: &Object) -> Option<Readiness> {
    super::expires(object).then_some(Readiness::Ready)
}
