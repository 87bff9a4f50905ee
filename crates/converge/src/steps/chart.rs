//! Installs one release, keeping the inventory ahead of the cluster.

use std::time::Duration;

use gco_aws::Redactor;
use gco_catalog::Entry;
use gco_k8s::Cluster;
use gco_release::{Action, Comparison, Outcome, ReleaseSpec, TestSpec};
use gco_resume::{Pending, Progress, Stop};

use super::job::{Context, Finished, Job};
use super::webhooks;
use crate::custody::{Holder, Mode, Project};
use crate::installed::{self, Installed};
use crate::{Desired, Error, PROJECT_LABEL, Resumable, cloud, release};

/// How long a dead webhook is retried before it is suspended, where that is allowed.
const WEBHOOK_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) fn job<'a>(desired: &'a Desired, entry: &'a Entry) -> Job<'a> {
    // The release engine times out each hook and wait itself, with a better message; this is only a backstop.
    let waits = if entry.test { 8 } else { 4 };
    let timeout = entry.wait_timeout.saturating_mul(waits).saturating_add(Duration::from_secs(90));
    let job = Job::new(&entry.name, timeout, |context| install(context, desired, entry));
    Job { retries: entry.retries, ..job.wanting(Some(desired)).skippable() }
}

/// Refuses to overwrite a release that is somebody else's, and returns how the installed one compares.
pub(crate) async fn admit(
    project: &Project,
    reader: &Cluster,
    entry: &Entry,
    spec: &ReleaseSpec,
    recorded: Option<&Installed>,
) -> Result<Option<Comparison>, Error> {
    let (engine, id) = (&project.engine, &spec.id);
    let found = gco_release::compare(reader, spec).await?;
    let Some(other) = found.as_ref().filter(|found| !found.same_inputs && !entry.take_ownership) else {
        return Ok(found);
    };
    let is_ours = recorded.is_some_and(|recorded| recorded.may_have_chart(&other.chart_name));
    if !is_ours && other.chart_name != spec.chart.metadata().name {
        return Err(Error::permanent(format!(
            "release {id} exists already, of the chart {}; choose another name or namespace, or replace it with \
             `take_ownership: true`",
            other.chart_name
        )));
    }
    // A rollback must be able to restore what its own change overwrote.
    if matches!(project.mode, Mode::Direct) || project.is_undoing() {
        return Ok(found);
    }
    for sharer in engine.store().sharers(id).await? {
        let (name, state) = match sharer {
            // Otherwise one unreadable neighbour would stop every upgrade in the cluster.
            Err(error) if is_ours && !error.is_transient() => continue,
            sharer => sharer.map_err(|error| {
                error.about(format_args!("cannot tell whether another project installs {id}"))
            })?,
        };
        if !state.belongs_to_a_stack()
            || cloud::owning_stack(engine.aws.as_ref(), &name, &state).await.is_some()
        {
            return Err(Error::permanent(format!(
                "project {name} installs release {id} too, with other values or another version; make the two \
                 entries agree, drop one of them, or overwrite it with `take_ownership: true`"
            )));
        }
    }
    Ok(found)
}

/// Enters the release in the inventory, before anything of it is written. Also says if it is new to both
/// the inventory and the cluster.
async fn record(
    context: &Context,
    reader: &Cluster,
    entry: &Entry,
    spec: &mut ReleaseSpec,
) -> Resumable<(Installed, bool)> {
    let (engine, head) = (&context.engine, &context.project.head);
    let (store, name) = (engine.store(), &entry.name);
    let mut earlier = match context.attempt {
        _ if context.is_trial => head.releases.get(name).cloned(),
        Some(_) => store.own_release(head, name).await?,
        None => store.release(head, name).await?,
    };
    let is_unrecorded =
        earlier.is_none() && !head.releases.iter().any(|(key, other)| other.entry_name(key) == name);
    // The entry has turned to another release. A run moves the old one to its own key as it begins; a single action
    // has not.
    if let Some(moved) = earlier.take_if(|earlier| !earlier.is(name, &spec.id)) {
        let key = installed::moved_key(&moved.id(name));
        store.set_release(context.attempt.as_ref(), &key, Some(moved.rekeyed(name, &key))).await?;
    }
    let found = admit(&context.project, reader, entry, spec, earlier.as_ref()).await?;
    if context.is_trial && !found.as_ref().is_some_and(|found| found.same_inputs) {
        return Err(Stop::Pending("it has changed, so there is no need to render it twice".into()));
    }
    let adopted = found.is_some();
    let new =
        || Installed { adopted, provisional: adopted, added_in: Some(head.change), ..Installed::default() };
    let mut release = earlier.clone().unwrap_or_else(new).updated(entry);
    let charts = found.iter().map(|found| &found.chart_name).chain([&spec.chart.metadata().name]);
    release.charts = charts.cloned().collect();

    // The label lets a lost state be rebuilt. Adding it would make a new revision, so it waits for the next real
    // change.
    let is_labelled =
        found.as_ref().is_some_and(|found| found.labels.get(PROJECT_LABEL) == Some(&engine.project));
    if entry.retain && is_labelled {
        spec.labels.insert(PROJECT_LABEL.into(), "null".into());
    } else if !(entry.retain || release.adopted || release.provisional)
        && found.is_none_or(|found| !found.same_inputs)
    {
        spec.labels.insert(PROJECT_LABEL.into(), engine.project.clone());
    }
    if earlier.as_ref() != Some(&release) {
        store.set_release(context.attempt.as_ref(), name, Some(release.clone())).await?;
    }
    Ok((release, is_unrecorded && !adopted))
}

pub(crate) async fn install(context: Context, desired: &Desired, entry: &Entry) -> Resumable<Finished> {
    let (engine, project) = (&context.engine, &context.project);
    let fetcher = desired.fetcher(engine.aws.clone())?;
    let ((mut spec, redactor), pinned) = futures::try_join!(
        release::spec(engine, desired, entry, &fetcher),
        desired.pinned_objects(entry, &fetcher)
    )?;
    let cluster = project.cluster_for(Holder::Release(spec.id.clone()), entry.delete_data);
    let cluster = cluster.with_secrets(redactor.secrets());
    // The release is looked at before and after its bundles, so the two looks can be one only if it has none.
    let reader = if pinned.is_empty() { cluster.with_read_cache() } else { cluster.clone() };
    let (recorded, is_new) = record(&context, &reader, entry, &mut spec).await?;

    // An entry that was never recorded has no earlier bundles to prune.
    if !pinned.is_empty() || !is_new {
        let report = project
            .pinned(&entry.name)
            .apply(&pinned, &release::pinned_options(), context.deadline)
            .await?
            .done()?;
        if let Some(failure) = report.failure() {
            return Err(Error::permanent(failure).about("CRD bundles").into());
        }
    }
    drop(pinned);
    // The entry was renamed, and its bundles have just passed to the new key's inventory.
    if let Some(former) = recorded.former_key.as_ref().filter(|key| desired.plan().entry(key).is_none()) {
        project.pinned(former).forget().await?;
    }

    let progress = match desired.plan().settings.suspend_unavailable_webhooks {
        true => upgrade_past_dead_webhooks(&context, &cluster, &entry.name, &spec).await,
        false => gco_release::upgrade_install(&reader, &spec, context.deadline).await.map_err(Error::from),
    };
    let progress = match progress.map_err(|error| error.redacted(&redactor)) {
        Err(error) if entry.retries > 0 && error.may_pass() && !error.is_transient() => {
            let refused = Box::pin(would_be_refused(project, entry, &spec)).await;
            return Err(error.passing(!refused).into());
        }
        progress => progress?,
    };
    let outcome = progress.done().map_err(|Pending(awaited)| Pending(redactor.redact(&awaited)))?;
    if recorded.provisional || recorded.former_key.is_some() {
        let ours = Installed { provisional: false, former_key: None, ..recorded };
        engine.store().set_release(context.attempt.as_ref(), &entry.name, Some(ours)).await?;
    }
    let mut finished = finished(&outcome, &redactor);
    if entry.test {
        match run_tests(&context, &cluster, entry, &outcome, &redactor).await? {
            0 => {}
            1 => finished.message.push_str("; 1 test passed"),
            passed => finished.message.push_str(&format!("; {passed} tests passed")),
        }
    }
    Ok(finished)
}

/// Whether a dry run shows that the release or one of its hooks is invalid, or somebody else's.
async fn would_be_refused(project: &Project, entry: &Entry, spec: &ReleaseSpec) -> bool {
    let mut planner = project.clone();
    planner.mode = Mode::Plan(Default::default());
    let cluster = planner.cluster_for(Holder::Release(spec.id.clone()), entry.delete_data);
    match gco_release::plan(&cluster, spec).await {
        Ok(plan) => plan.changes.iter().any(|change| change.refusal.is_some()),
        Err(error) => !error.is_transient(),
    }
}

/// Returns how many tests ran. The release's record shows whether they have passed on this revision, so a retry after a
/// failure or a crash runs them although the release is then unchanged.
async fn run_tests(
    context: &Context,
    cluster: &Cluster,
    entry: &Entry,
    outcome: &Outcome,
    redactor: &Redactor,
) -> Resumable<usize> {
    let mut spec = TestSpec::new(release::id(entry));
    (spec.timeout, spec.take_ownership) = (entry.wait_timeout, entry.take_ownership);
    spec.skip_if_passed = outcome.action == Action::Unchanged;
    let progress = gco_release::test(cluster, &spec, context.deadline).await;
    let progress = progress.map_err(|error| Error::from(error).redacted(redactor))?;
    let report = progress.done().map_err(|Pending(awaited)| Pending(redactor.redact(&awaited)))?;
    match report.failure {
        None => Ok(report.tests.iter().filter(|test| matches!(test.kind.as_str(), "Pod" | "Job")).count()),
        Some(failure) => {
            let message =
                format!("revision {} is deployed, but failed its {failure}", report.release.revision);
            Err(Error::permanent(message).passing(true).redacted(redactor).into())
        }
    }
}

async fn upgrade_past_dead_webhooks(
    context: &Context,
    cluster: &Cluster,
    step: &str,
    spec: &ReleaseSpec,
) -> Result<Progress<Outcome>, Error> {
    let mut suspended = Vec::new();
    let result = loop {
        let result = gco_release::upgrade_install(cluster, spec, context.within(WEBHOOK_TIMEOUT)).await;
        let result = result.map_err(Error::from);
        match result.as_ref().err().and_then(|error| error.webhook.clone()) {
            Some(webhook)
                if !suspended.contains(&webhook)
                    && webhooks::suspend(&context.engine, step, &webhook).await? =>
            {
                suspended.push(webhook);
            }
            _ => break result,
        }
    };
    webhooks::restore(&context.engine, Some(step)).await?;
    result
}

fn finished(outcome: &Outcome, redactor: &Redactor) -> Finished {
    let release = &outcome.release;
    let (action, revision) = (outcome.action.as_str(), release.revision);
    let summary = format!("{action}: {} {}, revision {revision}", release.chart_name, release.chart_version);
    let change = if outcome.action == Action::Unchanged { String::new() } else { redactor.redact(&summary) };
    let message = redactor.redact(&[&[summary], outcome.warnings.as_slice()].concat().join("; "));
    let mut finished = Finished::new("installed", message).changing(&change);
    finished.success.version = Some(release.chart_version.clone());
    finished.success.revision = Some(revision.into());
    finished
}
