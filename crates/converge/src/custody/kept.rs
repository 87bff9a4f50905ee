//! The objects that no entry or manifest has any more, and that the project still tracks.
//!
//! They are data that was kept, objects that another entry is about to take over, and objects whose deletion waits
//! until a chart that might want them renders.

use std::collections::BTreeMap;

use gco_k8s::{Action, Change, Held, Leaving, Object, ObjectRef};
use tokio::time::Instant;

use super::{Holder, Project, allows_deletion, claims};
use crate::status::Row;
use crate::{Engine, Error, Resumable, names, text};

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

/// Decides again for the members whose deletion was waiting, and for data that `delete_data` has been set on since.
async fn examine(project: &Project, held: &[Held]) -> Result<Vec<(gco_k8s::Cluster, Vec<Leaving>)>, Error> {
    // Only a disabled entry counts: an enabled one's operator may be using a claim that the chart does not name.
    let entry_allows = |from: &str| {
        let entry = project.desired.as_ref().and_then(|desired| desired.plan().entry(from));
        entry.is_some_and(|entry| entry.delete_data && !entry.enabled)
    };
    let mut groups: BTreeMap<&str, Vec<Leaving>> = BTreeMap::new();
    for Held { live, from, pending, .. } in held {
        if *pending || ((allows_deletion(live) || entry_allows(from)) && !project.is_undoing()) {
            groups.entry(from).or_default().push(Leaving::new(live.clone()));
        }
    }
    let mut examined = Vec::new();
    for (from, mut leaving) in groups {
        let cluster =
            project.cluster_for(Holder::Kept(from.to_owned()), entry_allows(from) && !project.is_undoing());
        cluster.examine(&mut leaving).await?;
        examined.push((cluster, leaving));
    }
    Ok(examined)
}

/// What [`sweep`] would delete, and the data that it would go on keeping.
pub(crate) async fn plan(project: &Project) -> Result<(Vec<Change>, Vec<ObjectRef>), Error> {
    let (mut held, _) = project.engine.set(names::KEPT_SET).held().await?;
    let examined = examine(project, &held).await?;
    let deleted: Vec<_> =
        examined.iter().flat_map(|(_, leaving)| Leaving::doomed(leaving)).map(Object::reference).collect();
    held.retain(|held| !held.pending && !deleted.contains(&held.live.reference()));
    let changes = deleted.into_iter().map(|object| Change::new(object, Action::Deleted));
    Ok((changes.collect(), held.iter().map(|held| held.live.reference()).collect()))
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
