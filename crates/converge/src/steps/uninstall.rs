//! Uninstalls one release, or leaves it installed, and only then removes it from the inventory.

use std::time::Duration;

use gco_k8s::{Census, Cluster, Leaving, Object, ObjectRef};
use gco_release::{ReleaseId, UninstallOutcome, UninstallSpec};

use super::drain;
use super::job::{APPLY_TIMEOUT, Context, Finished, Job};
use crate::custody::{Holder, Mode, Project};
use crate::installed::Installed;
use crate::phase::Phase;
use crate::release::pinned_removal;
use crate::{Desired, Error, PROJECT_LABEL, Resumable, gateway};

const ABSENT: &str = "already absent";

/// What becomes of a release that has left the project.
pub(crate) enum Decision {
    Absent,
    /// It stays installed, for this reason.
    Stays(String),
    Uninstall(Cluster, UninstallSpec),
}

/// `key` is the release's key in the inventory, and `release` its record there, if it has one.
pub(crate) fn job<'a>(desired: Option<&'a Desired>, key: &'a str, release: Option<&'a Installed>) -> Job<'a> {
    // The custom resources and the release each get the timeout; the rest covers a dead worker's Lease.
    let seconds =
        release.map(|release| release.uninstall_timeout_seconds.saturating_mul(2).saturating_add(90));
    let timeout = seconds.map_or(APPLY_TIMEOUT, Duration::from_secs);
    Job::new(key, timeout, move |context| uninstall(context, key, release)).wanting(desired).removing()
}

/// Decides for a run and for its plan alike. Writes nothing.
pub(crate) async fn decide(
    project: &Project,
    id: &ReleaseId,
    release: &Installed,
) -> Result<Decision, Error> {
    let engine = &project.engine;
    // With the release gone, any custom resources of its groups are another installation's.
    let Some(newest) = gco_release::current(&engine.cluster, id).await? else { return Ok(Decision::Absent) };
    let is_addition = project.is_undoing() && project.head.is_undoing_addition(release);
    if release.retain && !is_addition {
        return Ok(Decision::Stays("retained: it stays installed, and has left the project".into()));
    }
    if !release.may_have_chart(&newest.chart_name) {
        return Ok(Decision::Stays(format!("left alone: it is now a release of {}", newest.chart_name)));
    }
    // A single action names the release to uninstall, so it is not protected as another owner's.
    let is_direct = matches!(project.mode, Mode::Direct);
    if release.provisional && !is_direct {
        return Ok(Decision::Stays("left alone: it was there before, and was never taken over".into()));
    }
    if !is_direct
        && let Some(sharer) = engine.store().sharers(id).await?.into_iter().min_by_key(Result::is_err)
    {
        let (sharer, _) =
            sharer.map_err(|error| error.about("cannot tell whether another project installs it too"))?;
        return Ok(Decision::Stays(format!("left to project {sharer}, which installs it too")));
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
    Ok(Decision::Uninstall(project.cluster_for(Holder::Release(id.clone()), release.delete_data), spec))
}

/// For a release whose Helm Secrets are lost: finds the objects that are still annotated as its own, and decides for
/// each.
pub(crate) async fn orphans(
    project: &Project,
    id: &ReleaseId,
    release: &Installed,
) -> Result<(Cluster, Vec<Leaving>), Error> {
    let (cluster, mut leaving) =
        (project.cluster_for(Holder::Release(id.clone()), release.delete_data), Vec::new());
    if release.retain
        || release.provisional
        || matches!(project.mode, Mode::Direct)
        || !project.engine.store().sharers(id).await?.is_empty()
    {
        return Ok((cluster, leaving));
    }
    // Controllers copy Helm's annotations to what they make, so Helm must also be a field manager. CRDs are left, since
    // the chart may have moved one to `crds/`.
    let is_orphan = |object: &Object| {
        gco_release::release_of(object).as_ref() == Some(id)
            && object.has_field_manager("helm", &[])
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

pub(crate) async fn uninstall(
    context: Context,
    key: &str,
    release: Option<&Installed>,
) -> Resumable<Finished> {
    let engine = &context.engine;
    let message = match release {
        Some(release) => remove(&context, &release.id(key), release).await?,
        None => ABSENT.to_owned(),
    };
    let pinned = context.project.pinned(key);
    if release.is_some_and(|release| release.retain) {
        pinned.forget().await?;
    } else if let Some(failure) = pinned.delete(&pinned_removal(), context.deadline).await?.done()?.failure()
    {
        return Err(Error::permanent(failure).about("CRD bundles").into());
    }
    engine.store().set_release(context.attempt.as_ref(), key, None).await?;
    // A warning may quote a hook's output, so the history gets only the first part.
    let change = message.split("; ").next().filter(|first| *first != ABSENT).unwrap_or_default();
    Ok(Finished::new("uninstalled", &message).changing(change))
}

async fn remove(context: &Context, id: &ReleaseId, release: &Installed) -> Resumable<String> {
    let (engine, project) = (&context.engine, &context.project);
    let (cluster, spec) = match decide(project, id, release).await? {
        Decision::Absent => {
            let (cluster, leaving) = orphans(project, id, release).await?;
            let doomed = cluster.dismiss(&leaving).await?;
            cluster.wait_all_gone(&doomed, context.deadline).await?.done()?;
            // A live worker may be about to store the first record, and the uninstall waits for that.
            (cluster, UninstallSpec::new(id.clone()))
        }
        Decision::Stays(why) => {
            gco_release::remove_label(&engine.cluster, id, PROJECT_LABEL, &engine.project).await?;
            return Ok(why);
        }
        Decision::Uninstall(cluster, spec) => {
            drain::custom_resources(context, id, release).await?;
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
    Ok(match removal.done()? {
        UninstallOutcome::Uninstalled { kept, warnings } => {
            let done =
                if release.name.is_some() { format!("uninstalled {id}") } else { "uninstalled".into() };
            let kept = (!kept.is_empty()).then(|| format!("kept {}", kept.join(", ")));
            [done].into_iter().chain(kept).chain(warnings).collect::<Vec<_>>().join("; ")
        }
        UninstallOutcome::Absent | UninstallOutcome::NotOwned => ABSENT.to_owned(),
    })
}

/// Refuses to remove the controller of one of the manifests' Gateways or Ingresses.
async fn refuse_while_it_serves(project: &Project, id: &ReleaseId, objects: &[Object]) -> Result<(), Error> {
    let engine = &project.engine;
    let pinned = engine.pinned_set(project.entry_name(id)).members().await?;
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
                return Err(Error::permanent(format!(
                    "{member} still needs this controller, and its load balancer would leak; remove the {} first, or \
                     if another controller now serves it, set `uninstall_last: false` on the disabled entry",
                    member.kind
                )));
            }
        }
    }
    Ok(())
}
