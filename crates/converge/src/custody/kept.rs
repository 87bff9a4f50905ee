//! The objects that no entry or manifest has any more, and that the project still tracks.
//!
//! They are data that was kept, objects that another entry is about to take over, and objects whose deletion waits
//! until a chart that might want them renders.

use std::collections::BTreeMap;

use gco_catalog::{Entry, Plan};
use gco_k8s::{Action, Change, Held, Leaving, Object, ObjectRef};
use tokio::time::Instant;

use super::{Holder, Project, allows_deletion, claims};
use crate::status::Row;
use crate::{Desired, Engine, Error, Resumable, installed, names, release, text};

/// As many as fit a status row.
const NAMES_SHOWN: usize = 12;

pub(super) async fn hold(project: &Project, objects: &[Held]) -> Result<(), Error> {
    project.engine.set(names::KEPT_SET).hold(objects).await?;
    if objects.iter().any(|held| !held.pending) {
        report(&project.engine).await?;
    }
    Ok(())
}

/// Shows what is kept in the status.
pub(crate) async fn report(engine: &Engine) -> Result<(), Error> {
    let (held, _) = engine.set(names::KEPT_SET).held().await?;
    match text::list(
        held.iter().filter(|held| !held.pending).map(|held| held.live.reference().to_string()),
        NAMES_SHOWN,
        ", ",
    ) {
        none if none.is_empty() => engine.sink.erase(names::KEPT).await,
        listed => engine.sink.post(&Row::new(names::KEPT, "kept", &listed)).await,
    }
    Ok(())
}

/// Whether the catalog asks for the deletion of what was kept from a release.
fn catalog_allows(plan: &Plan, Held { live, from, .. }: &Held) -> bool {
    let is_origin = |entry: &Entry| {
        (entry.name == *from && entry.release.as_ref().is_none_or(|name| name == from))
            || installed::moved_key(&release::id(entry)) == *from
    };
    // A plain name has no namespace, so the release may be another entry's by now.
    let may_be_origin = |entry: &&Entry| {
        is_origin(entry) || (entry.release_name() == from && live.namespace() == Some(&entry.namespace))
    };
    // Only a disabled entry counts: an enabled one's operator may be using a claim that the chart does not name.
    plan.entries.iter().any(is_origin)
        && plan.entries.iter().filter(may_be_origin).all(|entry| entry.delete_data && !entry.enabled)
}

/// Decides again for the members whose deletion was waiting, and for data that `delete_data` has been set on since.
async fn examine(project: &Project, held: &[Held]) -> Result<Vec<(gco_k8s::Cluster, Vec<Leaving>)>, Error> {
    let plan = project.desired.as_ref().map(Desired::plan).filter(|_| !project.is_undoing());
    let mut groups: BTreeMap<(&str, bool), Vec<Leaving>> = BTreeMap::new();
    for member @ Held { live, from, pending, .. } in held {
        let delete_data = plan.is_some_and(|plan| catalog_allows(plan, member));
        if *pending || delete_data || (allows_deletion(live) && !project.is_undoing()) {
            groups.entry((from, delete_data)).or_default().push(Leaving::new(live.clone()));
        }
    }
    let mut examined = Vec::new();
    for ((from, delete_data), mut leaving) in groups {
        let cluster = project.cluster_for(Holder::Kept(from.to_owned()), delete_data);
        cluster.examine(&mut leaving).await?;
        examined.push((cluster, leaving));
    }
    Ok(examined)
}

/// What [`sweep`] would delete, and the data that it would go on keeping.
pub(crate) async fn plan(project: &Project) -> Result<(Vec<Change>, Vec<ObjectRef>), Error> {
    let (held, _) = project.engine.set(names::KEPT_SET).held().await?;
    let examined = examine(project, &held).await?;
    let deleted: Vec<_> =
        examined.iter().flat_map(|(_, leaving)| Leaving::doomed(leaving)).map(Object::reference).collect();
    let data = held.iter().filter(|held| !held.pending).map(|held| held.live.reference());
    let (lost, staying): (Vec<_>, _) = data.partition(|object| deleted.contains(object));
    // A kept Secret no longer shows that its chart generated it.
    if let Some(log) = project.log() {
        log.note_lost_data(lost.into_iter());
    }
    let changes = deleted.into_iter().map(|object| Change::new(object, Action::Deleted));
    Ok((changes.collect(), staying))
}

/// Deletes the members that are due, and forgets those that have gone or been taken. Returns what it deleted.
pub(crate) async fn sweep(project: &Project, deadline: Instant) -> Resumable<Vec<String>> {
    let set = project.engine.set(names::KEPT_SET);
    let (members, mut gone) = set.held().await?;
    let mut held = Vec::new();
    for member in members {
        if claims::is_in_use(&project.engine.cluster, &member.live).await? {
            set.unmark(&member.live).await?;
            gone.push(member.live.reference());
        } else {
            held.push(member);
        }
    }
    let mut deleted = Vec::new();
    for (cluster, leaving) in examine(project, &held).await? {
        deleted.extend(cluster.dismiss(&leaving).await?);
    }
    project.engine.cluster.wait_all_gone(&deleted, deadline).await?.done()?;
    gone.extend(deleted.iter().map(Object::reference));
    if !gone.is_empty() {
        set.forget_members(&gone).await?;
    }
    if !held.is_empty() || !gone.is_empty() {
        report(&project.engine).await?;
    }
    Ok(deleted.iter().map(|live| live.reference().to_string()).collect())
}
