//! Removes one release, or lets it go, and only then forgets it.

use std::time::Duration;

use gco_k8s::{Census, Cluster, Leaving, Object, ObjectRef, Progress, done};
use gco_release::{ReleaseId, UninstallSpec};

use super::chart::{chart_result, pinned_removal};
use super::{Context, Phase, Work, drain};
use crate::custody::{Holder, Mode, Project};
use crate::installed::Installed;
use crate::{Engine, Error, PROJECT_LABEL, gateway};

/// What becomes of a release that has left the project.
pub(crate) enum Departure {
    Absent,
    /// It stays installed, for this reason.
    Stays(String),
    Uninstall(Cluster, UninstallSpec),
}

/// The custom resources and the release each get the timeout; the rest covers a dead worker's Lease.
pub(super) fn budget(release: &Installed) -> Duration {
    Duration::from_secs(release.uninstall_timeout_seconds.saturating_mul(2).saturating_add(90))
}

/// Decides for a run and for its plan alike. Writes nothing.
pub(crate) async fn departure(
    project: &Project,
    id: &ReleaseId,
    release: &Installed,
) -> Result<Departure, Error> {
    let engine = &project.engine;
    // With the release gone, any custom resources of its groups are another installation's.
    let Some(newest) = gco_release::current(&engine.cluster, id).await? else { return Ok(Departure::Absent) };
    let is_addition = project.is_undoing() && project.head.is_undoing_addition(release);
    if release.retain && !is_addition {
        return Ok(Departure::Stays("retained: it stays installed, and has left the project".into()));
    }
    if !release.may_have_chart(&newest.chart_name) {
        return Ok(Departure::Stays(format!("left alone: it is now a release of {}", newest.chart_name)));
    }
    // A direct task was told to remove it regardless.
    let is_direct = matches!(project.mode, Mode::Direct);
    if release.provisional && !is_direct {
        return Ok(Departure::Stays("left alone: it was there before, and was never taken over".into()));
    }
    if !is_direct
        && let Some(sharer) = engine.store().sharers(id).await?.into_iter().min_by_key(Result::is_err)
    {
        let (sharer, _) =
            sharer.map_err(|error| error.about("cannot tell whether another project installs it too"))?;
        return Ok(Departure::Stays(format!("left to project {sharer}, which installs it too")));
    }
    let mut objects = gco_release::objects(&engine.cluster, id).await?;
    objects.extend(gco_release::stored_crds(&engine.cluster, id).await?);
    let has_successor = project.has_successor(id, &newest.chart_name, &objects).await?;
    if release.uninstall_last && !is_addition && !has_successor {
        refuse_while_it_serves(project, id, &objects).await?;
    }
    let spec = UninstallSpec {
        wait: true,
        timeout: Duration::from_secs(release.uninstall_timeout_seconds),
        // A delete hook would clean up what the successor has taken over.
        no_hooks: has_successor,
        ..UninstallSpec::new(id.clone())
    };
    Ok(Departure::Uninstall(project.cluster_for(Holder::Release(id.clone()), release.delete_data), spec))
}

/// Judges the objects that still carry the marks of a release whose own records are lost.
pub(crate) async fn orphans(
    project: &Project,
    id: &ReleaseId,
    release: &Installed,
) -> Result<(Cluster, Vec<Leaving>), Error> {
    let (cluster, mut leaving) =
        (project.cluster_for(Holder::Release(id.clone()), release.delete_data), Vec::new());
    if release.retain
        || matches!(project.mode, Mode::Direct)
        || !project.engine.store().sharers(id).await?.is_empty()
    {
        return Ok((cluster, leaving));
    }
    // Controllers copy annotations to what they make. A CRD may have come from `crds/` since.
    let is_orphan = |object: &Object| {
        gco_release::release_of(object).as_ref() == Some(id)
            && object.managers().any(|manager| manager == "helm")
            && gco_k8s::owner_of(object).is_none()
            && object.kind() != "CustomResourceDefinition"
    };
    for found in Census::new(&cluster).search(None, &is_orphan).await?.objects {
        let Some(mut orphan) = cluster.find(&found.reference()).await?.map(Leaving::new) else { continue };
        orphan.facts.data = found.is("", "Secret").then(|| "the chart may have generated its content".into());
        leaving.push(orphan);
    }
    cluster.examine(&mut leaving).await?;
    Ok((cluster, leaving))
}

pub(super) async fn uninstall(context: &Context<'_>, key: &str, release: Option<&Installed>) -> Work {
    let engine = context.engine;
    let message = match release {
        Some(release) => done!(remove(context, &release.id(key), release).await?),
        None => "already absent".to_owned(),
    };
    let pinned = context.project.pinned(key);
    if release.is_some_and(|release| release.retain) {
        pinned.forget().await?;
    } else if let Some(failure) = done!(pinned.delete(&pinned_removal(), context.deadline).await?).failure() {
        return Err(Error::lasting(failure).about("CRD bundles"));
    }
    engine.store().set_release(context.attempt, key, None).await?;
    Ok(Progress::Done(chart_result(key, "uninstalled", message)))
}

async fn remove(
    context: &Context<'_>,
    id: &ReleaseId,
    release: &Installed,
) -> Result<Progress<String>, Error> {
    let (engine, project) = (context.engine, &context.project);
    let (cluster, spec) = match departure(project, id, release).await? {
        Departure::Absent => {
            let (cluster, leaving) = orphans(project, id, release).await?;
            let doomed = cluster.dismiss(&leaving).await?;
            done!(cluster.wait_all_gone(&doomed, context.deadline).await?);
            // A live worker may be about to store the first record, and the uninstall waits for that.
            (cluster, UninstallSpec::new(id.clone()))
        }
        Departure::Stays(why) => {
            gco_release::remove_label(&engine.cluster, id, PROJECT_LABEL, &engine.project).await?;
            return Ok(Progress::Done(why));
        }
        Departure::Uninstall(cluster, spec) => {
            done!(drain::custom_resources(context, id, release).await?);
            (cluster, spec)
        }
    };
    let removal = match gco_release::uninstall(&cluster, &spec, context.deadline).await {
        // A rollback must not depend on the hooks of the very chart that it is undoing.
        Err(gco_release::Error::Hook(failure))
            if project.is_undoing() && project.head.is_undoing_addition(release) =>
        {
            tracing::warn!(release = %id, failure, "uninstalling without hooks");
            gco_release::uninstall(&cluster, &UninstallSpec { no_hooks: true, ..spec }, context.deadline)
                .await?
        }
        removal => removal?,
    };
    Ok(removal.map(|removal| match removal {
        gco_release::Removal::Uninstalled { kept, warnings } => {
            let done = format!(
                "uninstalled{}",
                if release.name.is_some() { format!(" {id}") } else { String::new() }
            );
            let kept = (!kept.is_empty()).then(|| format!("kept {}", kept.join(", ")));
            [done].into_iter().chain(kept).chain(warnings).collect::<Vec<_>>().join("; ")
        }
        gco_release::Removal::Absent | gco_release::Removal::NotOwned => "already absent".to_owned(),
    }))
}

/// Refuses to remove the controller of one of the manifests' Gateways or Ingresses.
async fn refuse_while_it_serves(project: &Project, id: &ReleaseId, objects: &[Object]) -> Result<(), Error> {
    let engine: &Engine = &project.engine;
    let pinned = engine.pinned_set(&id.name).members().await?;
    let texts = objects.iter().map(|object| object.to_string());
    let texts: Vec<String> = texts.chain(pinned.iter().map(ObjectRef::to_string)).collect();
    for phase in Phase::BOTH {
        for member in phase.set(engine).members().await?.iter().filter(|member| gateway::has_class(member)) {
            let Some(live) = engine.cluster.find(member).await?.filter(|live| !project.plans_to_delete(live))
            else {
                continue;
            };
            let Some(class) = gateway::class_of(&live) else { continue };
            let Some(class) = engine.cluster.find(&class).await? else { continue };
            if gco_release::release_of(&class).as_ref() == Some(id)
                || texts.iter().any(|text| gateway::names_controller_of(text, &class))
            {
                return Err(Error::lasting(format!(
                    "{member} still needs this controller, and its load balancer would leak; remove the {} first, or \
                     if another controller now serves it, set `uninstall_last: false` on the disabled entry",
                    member.kind
                )));
            }
        }
    }
    Ok(())
}
