//! Installs one release, keeping the inventory ahead of the cluster.

use std::sync::Arc;

use gco_aws::Redactor;
use gco_catalog::{CrdPolicy, Entry};
use gco_chart::{Chart, Values};
use gco_k8s::{Cluster, Progress, Removal, SetOptions, done};
use gco_release::{Comparison, Outcome, ReleaseId, ReleaseSpec, Status};
use gco_source::Fetcher;
use serde_json::json;

use super::{Context, Finished, Work, uninstall, webhooks};
use crate::custody::{Holder, Mode, Project};
use crate::installed::{self, Installed};
use crate::{Desired, Engine, Error, PROJECT_LABEL, cloud};

/// How long a dead webhook is retried before it is suspended, where that is allowed.
const WEBHOOK_PATIENCE_SECONDS: u64 = 30;

/// What the release should be, and what removes its secrets from a message.
pub(crate) async fn spec(
    engine: &Engine,
    desired: &Desired,
    entry: &Entry,
    fetcher: &Fetcher,
) -> Result<(ReleaseSpec, Redactor), Error> {
    let (chart, (values, redactor)) = futures::try_join!(
        desired.chart(entry, fetcher),
        desired.resolved_values(entry, engine.aws.as_ref())
    )?;
    Ok((release_spec(entry, chart, values), redactor))
}

/// An entry's release, given its chart and values.
pub fn release_spec(entry: &Entry, chart: Arc<Chart>, values: Values) -> ReleaseSpec {
    let mut spec = ReleaseSpec::new(ReleaseId::new(&entry.name, &entry.namespace), chart, values);
    spec.rollout.wait = entry.wait;
    spec.rollout.timeout = entry.wait_timeout;
    spec.rollout.history_max = entry.history_max;
    spec.rollout.take_ownership = entry.take_ownership;
    spec.create_namespace = entry.create_namespace;
    spec.atomic = entry.atomic;
    spec.crds = match entry.crds {
        CrdPolicy::Create => gco_release::CrdPolicy::Create,
        CrdPolicy::Upgrade => gco_release::CrdPolicy::Upgrade,
        CrdPolicy::Skip => gco_release::CrdPolicy::Skip,
    };
    spec
}

/// Pinned bundles are often shared with other installers, so what was there before us is never removed.
pub(crate) fn pinned_removal() -> Removal {
    Removal { keep_adopted: true, ..Removal::default() }
}

pub(crate) fn pinned_options() -> SetOptions {
    SetOptions { prune: Some(pinned_removal()), ..SetOptions::default() }
}

pub(crate) async fn is_installed(engine: &Engine, entry: &Entry) -> Result<bool, Error> {
    let newest =
        gco_release::current(&engine.cluster, &ReleaseId::new(&entry.name, &entry.namespace)).await?;
    Ok(newest.is_some_and(|release| release.status != Status::Uninstalled))
}

/// Refuses to overwrite a release that is somebody else's, and returns how the installed one compares.
pub(crate) async fn admit(
    project: &Project,
    entry: &Entry,
    spec: &ReleaseSpec,
    recorded: Option<&Installed>,
) -> Result<Option<Comparison>, Error> {
    let (engine, id) = (&project.engine, &spec.id);
    let found = gco_release::compare(&engine.cluster, spec).await?;
    let Some(other) = found.as_ref().filter(|found| !found.same_inputs && !entry.take_ownership) else {
        return Ok(found);
    };
    let is_ours = recorded.is_some_and(|recorded| recorded.may_have_chart(&other.chart_name));
    if !is_ours && other.chart_name != spec.chart.metadata().name {
        return Err(Error::lasting(format!(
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
        if !state.is_a_stacks() || cloud::owning_stack(engine.aws.as_ref(), &name, &state).await.is_some() {
            return Err(Error::lasting(format!(
                "project {name} installs release {id} too, with other values or another version; make the two \
                 entries agree, drop one of them, or overwrite it with `take_ownership: true`"
            )));
        }
    }
    Ok(found)
}

/// Enters the release in the inventory, before anything of it is written.
async fn record(context: &Context<'_>, entry: &Entry, spec: &mut ReleaseSpec) -> Result<Installed, Error> {
    let (engine, head) = (context.engine, &context.project.head);
    let (store, name) = (engine.store(), &entry.name);
    let mut earlier = store.release(head, name).await?;
    // A run has set such a release aside as it began, but a direct task has not.
    if let Some(moved) = earlier.take_if(|earlier| earlier.namespace != entry.namespace) {
        let key = installed::moved_key(&moved.id(name));
        store
            .set_release(context.attempt, &key, Some(Installed { name: Some(name.clone()), ..moved }))
            .await?;
    }
    let found = admit(&context.project, entry, spec, earlier.as_ref()).await?;
    let adopted = found.is_some();
    let new =
        || Installed { adopted, provisional: adopted, added_in: Some(head.change), ..Installed::default() };
    let mut release = earlier.clone().unwrap_or_else(new).updated(entry);
    let charts = found.iter().map(|found| &found.chart_name).chain([&spec.chart.metadata().name]);
    release.charts = charts.cloned().collect();

    // The label lets a lost state be rebuilt, and so the release be uninstalled. It is worth no write of its own.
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
        store.set_release(context.attempt, name, Some(release.clone())).await?;
    }
    Ok(release)
}

pub(super) async fn install(context: &Context<'_>, desired: &Desired, entry: &Entry) -> Work {
    let (engine, project) = (context.engine, &context.project);
    let fetcher = desired.fetcher(engine.aws.clone())?;
    let ((mut spec, redactor), pinned) =
        futures::try_join!(spec(engine, desired, entry, &fetcher), desired.pinned_objects(entry, &fetcher))?;
    let recorded = record(context, entry, &mut spec).await?;

    let report =
        done!(project.pinned(&entry.name).apply(&pinned, &pinned_options(), context.deadline).await?);
    if let Some(failure) = report.failure() {
        return Err(Error::lasting(failure).about("CRD bundles"));
    }
    drop(pinned);

    let cluster = project.cluster_for(Holder::Release(spec.id.clone()), entry.delete_data);
    let progress = match desired.plan().settings.suspend_unavailable_webhooks {
        true => upgrade_past_dead_webhooks(context, &cluster, &spec).await,
        false => gco_release::upgrade_install(&cluster, &spec, context.deadline).await.map_err(Error::from),
    };
    let outcome = match progress.map_err(|error| error.redacted(&redactor))? {
        Progress::Done(outcome) => outcome,
        Progress::Pending(awaited) => return Ok(Progress::Pending(redactor.redact(&awaited))),
    };
    if recorded.provisional {
        let ours = Installed { provisional: false, ..recorded };
        engine.store().set_release(context.attempt, &entry.name, Some(ours)).await?;
    }
    // A direct task has no later step to remove the release from its old namespace.
    if context.attempt.is_none() {
        for (key, old) in engine.store().read().await?.releases {
            if old.name.as_ref() == Some(&entry.name) && old.namespace != entry.namespace {
                done!(uninstall::uninstall(context, &key, Some(&old)).await?);
            }
        }
    }
    Ok(Progress::Done(installed(&entry.name, &outcome, &redactor)))
}

async fn upgrade_past_dead_webhooks(
    context: &Context<'_>,
    cluster: &Cluster,
    spec: &ReleaseSpec,
) -> Result<Progress<Outcome>, Error> {
    let step = &spec.id.name;
    let mut suspended = Vec::new();
    let result = loop {
        let result =
            gco_release::upgrade_install(cluster, spec, context.slice(WEBHOOK_PATIENCE_SECONDS)).await;
        let result = result.map_err(Error::from);
        match result.as_ref().err().and_then(|error| error.webhook.clone()) {
            Some(webhook)
                if !suspended.contains(&webhook)
                    && webhooks::suspend(context.engine, step, &webhook).await? =>
            {
                suspended.push(webhook);
            }
            _ => break result,
        }
    };
    webhooks::restore(context.engine, Some(step)).await?;
    result
}

fn installed(name: &str, outcome: &Outcome, redactor: &Redactor) -> Finished {
    let release = &outcome.release;
    let (action, revision) = (outcome.action.as_str(), release.revision);
    let summary = format!("{action}: {} {}, revision {revision}", release.chart_name, release.chart_version);
    let message = redactor.redact(&[&[summary], outcome.warnings.as_slice()].concat().join("; "));
    let mut finished = chart_result(name, "installed", message);
    finished.settlement.version = Some(release.chart_version.clone());
    finished.settlement.revision = Some(revision.into());
    finished
}

pub(super) fn chart_result(name: &str, status: &str, message: String) -> Finished {
    let result = json!({"chart": name, "status": status, "message": message});
    Finished::new(status, message, result)
}
