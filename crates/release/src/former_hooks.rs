//! Objects that change between being a hook and being part of the manifest.
//!
//! A hook's object has no ownership annotations, so only the release's records show whose it is.

use gco_k8s::{Object, ObjectRef};
use gco_resume::try_concurrently;
use serde_json::json;

use crate::history::History;
use crate::manifest::{self, HOOK_ANNOTATION, Item};
use crate::record::Record;
use crate::store::Store;
use crate::{Error, adoption};

/// For each of the `new` items that exists because a hook of an earlier revision made it, that hook's object.
pub async fn find(store: &Store, history: &History, new: &[&Item]) -> Result<Vec<Object>, Error> {
    let mut found = Vec::new();
    if history.newest().is_none() {
        return Ok(found);
    }
    let lives = try_concurrently(new.iter().map(|item| item.live(&store.cluster)).collect()).await?;
    let is_hook =
        |live: &Object| live.annotation(HOOK_ANNOTATION).is_some() && manifest::release_of(live).is_none();
    let mut sought: Vec<_> =
        lives.into_iter().flatten().filter(is_hook).map(|live| live.reference()).collect();
    for head in history.all().iter().rev() {
        if sought.is_empty() {
            break;
        }
        let Some(stored) = store.find(head.revision).await? else { continue };
        sought.retain(|live| hook_for(store, &stored.record, live).map(|hook| found.push(hook)).is_none());
    }
    Ok(found)
}

/// Makes those of the `dropped` objects that `record` has as hooks into hooks again, so that a rollback does not prune
/// what existed before the change that it undoes.
pub async fn hand_back(store: &Store, record: &Record, dropped: Vec<&ObjectRef>) -> Result<(), Error> {
    for hook in dropped.into_iter().filter_map(|reference| hook_for(store, record, reference)) {
        let live = store.cluster.find(&hook.reference()).await?;
        if let Some(live) = live.filter(|live| manifest::release_of(live).as_ref() == Some(&store.id)) {
            // In this order, an interruption leaves an object that is still known as the release's.
            store.cluster.annotate(&live, json!({HOOK_ANNOTATION: hook.annotation(HOOK_ANNOTATION)})).await?;
            adoption::disown(&store.cluster, &live).await?;
        }
    }
    Ok(())
}

/// The object of the record's hook that makes `wanted`.
fn hook_for(store: &Store, record: &Record, wanted: &ObjectRef) -> Option<Object> {
    let named = record.hooks.iter().filter(|hook| hook.name == wanted.name && hook.kind == wanted.kind);
    let objects = named.flat_map(|hook| manifest::parse(&hook.manifest, &hook.path).unwrap_or_default());
    let mut placed = objects.map(|mut object| {
        let namespace = object.namespace().unwrap_or(&store.id.namespace).to_owned();
        object.set_namespace(wanted.namespace.is_some().then_some(&namespace));
        object
    });
    placed.find(|object| object.reference().key() == wanted.key())
}
