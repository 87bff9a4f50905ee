//! Single actions. Each is a step's job, changed where it has no run around it to rely on.

use std::sync::OnceLock;

use gco_catalog::Entry;
use gco_resume::Stop;
use serde_json::Value;
use tokio::time::Instant;

use super::results;
use crate::engine::execute::{check_allowed, record_result, record_start};
use crate::installed::Installed;
use crate::phase::Phase;
use crate::state::{Kind, State, Step};
use crate::status::Row;
use crate::steps::job::{Context, DEFAULT_DELETE_TIMEOUT, Finished, Job};
use crate::steps::{
    chart, endpoint, manifests, quiesce, removal, uninstall, validate_manifests, validate_releases,
};
use crate::{Desired, Engine, Input, Resumable, release};

pub(super) struct Actions {
    pub engine: Engine,
    pub deadline: Instant,
}

impl Actions {
    /// Prunes as well, since no later step will.
    pub async fn apply(&self, desired: &Desired, phase: Phase) -> Resumable<Value> {
        let work = |context| async move {
            let applied = manifests::apply(&context, desired, phase, Some(manifests::removal())).await?;
            Ok((
                manifests::finished(phase.pass(desired.manifests())),
                results::applied(desired, phase, applied)?,
            ))
        };
        self.run_instead(manifests::job(desired, phase), work).await
    }

    /// Also removes the release from a namespace or name that its entry has left, since no later step will.
    pub async fn install(&self, desired: &Desired, entry: &Entry) -> Resumable<Value> {
        let work = |context: Context| async move {
            let finished = chart::install(context.clone(), desired, entry).await?;
            for (key, old) in context.engine.store().read().await?.releases {
                if old.entry_name(&key) == entry.name && !old.is(&key, &crate::release::id(entry)) {
                    uninstall::uninstall(context.clone(), &key, Some(&old)).await?;
                }
            }
            Ok(finished)
        };
        self.run_chart(chart::job(desired, entry).doing(work)).await
    }

    pub async fn uninstall(&self, desired: &Desired, entry: &Entry) -> Resumable<Value> {
        self.run_chart(uninstall::job(Some(desired), &entry.name, Some(&Installed::of(entry)))).await
    }

    /// Looks once, and leaves any waiting to the caller's retries.
    pub async fn validate_manifests(&self, desired: &Desired) -> Resumable<Value> {
        let work = |context| async move {
            let found = validate_manifests::look(&context, desired).await?;
            Ok((
                validate_manifests::conclude(desired, &found)?,
                results::manifests_validated(desired, &found),
            ))
        };
        self.run_instead(validate_manifests::job(desired), work).await
    }

    /// Looks once, as above. A disabled entry's release must be gone, since no later step will remove it.
    pub async fn validate_releases(&self, desired: &Desired) -> Resumable<Value> {
        let work = |context| async move {
            let mut found = validate_releases::look(&context, desired, &State::default()).await?;
            for (entry, found) in desired.plan().entries.iter().zip(&mut found) {
                if !entry.enabled && !entry.retain && release::is_installed(&context.engine, entry).await? {
                    found.faults.push("it is disabled, but still installed".to_owned());
                }
            }
            Ok((validate_releases::conclude(&found)?, results::releases_validated(desired, &found)))
        };
        self.run_instead(validate_releases::job(desired), work).await
    }

    pub async fn publish(&self, input: &Input, gateway: &str) -> Resumable<Value> {
        let work = |context| async move {
            let (finished, published) = endpoint::publish(&context, input, Some(gateway)).await?;
            Ok((finished, results::published(published)))
        };
        self.run_instead(endpoint::publish_job(input, Some(gateway)), work).await
    }

    pub async fn quiesce(&self, desired: &Desired) -> Resumable<Value> {
        let writers = desired.endpoint_writers();
        self.run(quiesce::job(Some(&writers), DEFAULT_DELETE_TIMEOUT), Kind::Phase).await.map(results::status)
    }

    pub async fn delete_gateway(&self) -> Resumable<Value> {
        let work = |context| async move {
            let gone = removal::delete_gateway(&context).await?;
            Ok((removal::deleted(&gone), results::deleted(&gone)))
        };
        self.run_instead(removal::gateway_job(DEFAULT_DELETE_TIMEOUT), work).await
    }

    async fn run_chart(&self, job: Job<'_>) -> Resumable<Value> {
        let name = job.name;
        let mut result = results::status(self.run(job, Kind::Chart).await?);
        result["chart"] = name.into();
        Ok(result)
    }

    /// Runs `work` under the name, Lease and timeout of `job`, and returns its JSON.
    async fn run_instead<F>(&self, job: Job<'_>, work: impl Fn(Context) -> F + Sync) -> Resumable<Value>
    where
        F: Future<Output = Resumable<(Finished, Value)>> + Send,
    {
        let result = OnceLock::new();
        let keep_result = |context| async {
            let (finished, json) = work(context).await?;
            result.get_or_init(|| json);
            Ok::<_, Stop<_>>(finished)
        };
        self.run(job.doing(keep_result), Kind::Phase).await?;
        Ok(result.into_inner().unwrap_or_default())
    }

    async fn run(&self, job: Job<'_>, kind: Kind) -> Resumable<Finished> {
        let job = &job;
        let work = |engine: Engine| async move {
            let head = engine.store().head().await?;
            check_allowed(&head, None, job.removes)?;
            let mut step = Step::new(job.name, kind, 0);
            record_start(&mut step, None);
            let result = engine.work_while_allowed(None, &head, job, &step, self.deadline).await?;
            record_result(&mut step, &result);
            engine.sink.post(&Row::of(&step, None)).await;
            result
        };
        self.engine.under_lease(job.name, None, self.deadline, work).await
    }
}
