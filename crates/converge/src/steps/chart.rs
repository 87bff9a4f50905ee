//! Installs or removes one release, keeping the inventory ahead of the cluster.

use std::time::Duration;

use gco_aws::Redactor;
use gco_catalog::{CrdPolicy, Entry};
use gco_k8s::{Progress, Removal, SetOptions, done};
use gco_release::{Outcome, ReleaseId, ReleaseSpec, Status, UninstallSpec};
use gco_source::Fetcher;
use serde_json::json;

use super::{Context, Finished, Phase, Work, drain, webhooks};
use crate::installed::Installed;
use crate::state::State;
use crate::{Desired, Engine, Error, gateway};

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
    Ok((spec, redactor))
}

/// Pinned bundles are often shared with other installers, so what was there before us is never removed.
fn pinned_removal() -> Removal {
    Removal { keep_adopted: true, ..Removal::default() }
}

pub(crate) fn pinned_options() -> SetOptions {
    let mut options = SetOptions { prune: Some(pinned_removal()), ..SetOptions::default() };
    options.apply.predecessors.push("gco-helm-installer".to_owned());
    options
}

pub(crate) async fn is_installed(engine: &Engine, entry: &Entry) -> Result<bool, Error> {
    let newest =
        gco_release::current(&engine.cluster, &ReleaseId::new(&entry.name, &entry.namespace)).await?;
    Ok(newest.is_some_and(|release| release.status != Status::Uninstalled))
}

pub(super) async fn install(context: &Context<'_>, desired: &Desired, entry: &Entry) -> Work {
    let engine = context.engine;
    let fetcher = desired.fetcher(engine.aws.clone())?;
    let ((mut spec, redactor), pinned) =
        futures::try_join!(spec(engine, desired, entry, &fetcher), desired.pinned_objects(entry, &fetcher))?;

    let State { mut releases, undoing, .. } = engine.store().read().await?;
    spec.rollout.spare_adopted = undoing && context.attempt.is_some();
    let earlier = releases.remove(&entry.name);
    drop(releases);
    if let Some(moved) = earlier.as_ref().filter(|earlier| earlier.namespace != entry.namespace) {
        done!(remove_release(context, &entry.name, moved).await?);
    }
    let adopted = match earlier.filter(|earlier| earlier.namespace == entry.namespace) {
        Some(earlier) => earlier.adopted,
        None => is_installed(engine, entry).await?,
    };
    let release = Installed { adopted, ..Installed::of(entry) };
    context.update(|state| drop(state.releases.insert(entry.name.clone(), release.clone()))).await?;

    let report =
        done!(engine.pinned_set(&entry.name).apply(&pinned, &pinned_options(), context.deadline).await?);
    if let Some(failure) = report.failure() {
        return Err(Error::lasting(failure).about("CRD bundles"));
    }
    drop(pinned);

    let progress = match desired.plan().settings.suspend_unavailable_webhooks {
        true => upgrade_past_dead_webhooks(context, &spec).await,
        false => {
            gco_release::upgrade_install(&engine.cluster, &spec, context.deadline).await.map_err(Error::from)
        }
    };
    Ok(match progress.map_err(|error| error.redacted(&redactor))? {
        Progress::Done(outcome) => Progress::Done(installed(&entry.name, &outcome, &redactor)),
        Progress::Pending(awaited) => Progress::Pending(redactor.redact(&awaited)),
    })
}

async fn upgrade_past_dead_webhooks(
    context: &Context<'_>,
    spec: &ReleaseSpec,
) -> Result<Progress<Outcome>, Error> {
    let cluster = &context.engine.cluster;
    let mut suspended = Vec::new();
    let result = loop {
        let result =
            gco_release::upgrade_install(cluster, spec, context.slice(WEBHOOK_PATIENCE_SECONDS)).await;
        let result = result.map_err(Error::from);
        match result.as_ref().err().and_then(|error| error.webhook.clone()) {
            Some(webhook)
                if !suspended.contains(&webhook) && webhooks::suspend(context.engine, &webhook).await? =>
            {
                suspended.push(webhook);
            }
            _ => break result,
        }
    };
    webhooks::restore(cluster).await?;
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

fn chart_result(name: &str, status: &str, message: String) -> Finished {
    let result = json!({"chart": name, "status": status, "message": message});
    Finished::new(status, message, result)
}

/// The custom resources and the release each get the timeout; the rest covers a dead worker's Lease.
pub(super) fn uninstall_budget(release: &Installed) -> Duration {
    Duration::from_secs(release.uninstall_timeout_seconds.saturating_mul(2).saturating_add(90))
}

pub(super) async fn uninstall(context: &Context<'_>, name: &str, release: Option<&Installed>) -> Work {
    let message = match release {
        Some(release) => done!(remove_release(context, name, release).await?),
        None => "already absent".to_owned(),
    };
    let report = done!(context.engine.pinned_set(name).delete(&pinned_removal(), context.deadline).await?);
    if let Some(failure) = report.failure() {
        return Err(Error::lasting(failure).about("CRD bundles"));
    }
    context.update(|state| drop(state.releases.remove(name))).await?;
    Ok(Progress::Done(chart_result(name, "uninstalled", message)))
}

async fn remove_release(
    context: &Context<'_>,
    name: &str,
    release: &Installed,
) -> Result<Progress<String>, Error> {
    let cluster = &context.engine.cluster;
    let id = ReleaseId::new(name, &release.namespace);
    let undoing = context.is_undoing().await?;
    // With the release gone, any custom resources of its groups are another installation's.
    if gco_release::current(cluster, &id).await?.is_some() {
        if let Some(project) = sharer(context, name, release).await? {
            return Ok(Progress::Done(format!("left to project {project}, which installs it too")));
        }
        if release.uninstall_last {
            refuse_while_a_gateway_stands(context.engine).await?;
        }
        let installed_at = match undoing {
            true => gco_release::history(cluster, &id).await?.first().and_then(|first| first.updated),
            false => None,
        };
        done!(drain::custom_resources(context, release, installed_at).await?);
    }
    let timeout = Duration::from_secs(release.uninstall_timeout_seconds);
    let spec = UninstallSpec { wait: true, timeout, spare_adopted: undoing, ..UninstallSpec::new(id) };
    Ok(gco_release::uninstall(cluster, &spec, context.deadline).await?.map(|removal| match removal {
        gco_release::Removal::Uninstalled { kept, warnings } => {
            let kept = (!kept.is_empty()).then(|| format!("kept {}", kept.join(", ")));
            ["uninstalled".to_owned()].into_iter().chain(kept).chain(warnings).collect::<Vec<_>>().join("; ")
        }
        gco_release::Removal::Absent | gco_release::Removal::NotOwned => "already absent".to_owned(),
    }))
}

/// Another project that has the release in its inventory. A direct task was told to remove it regardless.
async fn sharer(context: &Context<'_>, name: &str, release: &Installed) -> Result<Option<String>, Error> {
    if context.attempt.is_none() {
        return Ok(None);
    }
    let shares =
        |state: &State| state.releases.get(name).is_some_and(|other| other.namespace == release.namespace);
    let neighbours = context.engine.store().neighbours().await?;
    Ok(neighbours.into_iter().find(|(_, state)| shares(state)).map(|(project, _)| project))
}

async fn refuse_while_a_gateway_stands(engine: &Engine) -> Result<(), Error> {
    for phase in Phase::BOTH {
        for gateway in phase.set(engine).members().await?.into_iter().filter(gateway::is_gateway) {
            if engine.cluster.find(&gateway).await?.is_some() {
                return Err(Error::lasting(format!(
                    "{gateway} still needs this controller, and its load balancer would leak; remove the Gateway first"
                )));
            }
        }
    }
    Ok(())
}
