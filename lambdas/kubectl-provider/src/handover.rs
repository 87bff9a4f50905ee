//! Which resource owns a Helm release, and how a release passes from one resource to another.
//!
//! Invariants:
//! - The owner is in the labels of the release's newest record. Only the owner uninstalls the release.
//! - A resource may take over a release of its own stack or of none. Another stack's needs `Overwrite`.
//! - Taking over records the earlier owner and the deployed revision, so that a rollback can restore both.
//! - When that earlier owner is deleted it erases its name, so a release is never handed back to a resource that is
//!   gone.

use gco_k8s::{ObjectRef, Patch};
use gco_release::{Labels, Revision, Status};
use gco_resume::Failure;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::context::Context;
use crate::digest;

const RESOURCE: &str = "gco.io/resource";
const STACK: &str = "gco.io/stack";
/// Present on a release that existed before its resource: the earlier resource, or `none`.
const TAKEN_FROM: &str = "gco.io/taken-from";
const TAKEN_FROM_STACK: &str = "gco.io/taken-from-stack";
/// The revision that was deployed at that time.
const TAKEN_AT: &str = "gco.io/taken-at";
const NONE: &str = "none";

/// How a release was before a resource took it over.
#[derive(Clone, Serialize, Deserialize)]
pub struct Origin {
    pub resource: Option<String>,
    stack: Option<String>,
    pub revision: Option<u32>,
}

impl Origin {
    pub fn of(release: &Revision) -> Option<Self> {
        let label = |key| release.labels.get(key).filter(|value| *value != NONE).cloned();
        release.labels.contains_key(TAKEN_FROM).then(|| Self {
            resource: label(TAKEN_FROM),
            stack: label(TAKEN_FROM_STACK),
            revision: label(TAKEN_AT).and_then(|revision| revision.parse().ok()),
        })
    }
}

pub fn ownership(context: &Context) -> Labels {
    [(RESOURCE.into(), context.id.resource.clone())].into()
}

pub fn is_ours(context: &Context, release: &Revision) -> bool {
    release.labels.get(RESOURCE) == Some(&context.id.resource)
}

/// The labels that make a release this resource's. Another stack's release is refused without `overwrite`.
pub fn claim(context: &Context, current: Option<&Revision>, overwrite: bool) -> Result<Labels, Failure> {
    let stack = digest(context.request.stack_name());
    let mut labels = ownership(context);
    if let Some(release) = current.filter(|release| release.status != Status::Uninstalled) {
        if !overwrite
            && release.labels.get(STACK).is_some_and(|other| *other != stack)
            && !is_ours(context, release)
        {
            return Err(Failure::permanent(format_args!(
                "the release {}/{} belongs to another stack. Choose another name, or set Overwrite to take it over",
                release.namespace, release.name
            )));
        }
        let label = |key| release.labels.get(key).cloned();
        if is_ours(context, release) {
            labels.extend(
                [TAKEN_FROM, TAKEN_FROM_STACK, TAKEN_AT]
                    .into_iter()
                    .filter_map(|key| Some((key.into(), label(key)?))),
            );
        } else {
            let deployed = (release.status == Status::Deployed).then(|| release.revision.to_string());
            let origin =
                [(TAKEN_FROM, label(RESOURCE)), (TAKEN_FROM_STACK, label(STACK)), (TAKEN_AT, deployed)];
            labels.extend(origin.map(|(key, value)| (key.into(), value.unwrap_or_else(|| NONE.into()))));
        }
    }
    labels.insert(STACK.into(), stack);
    Ok(labels)
}

/// Passes a release to the resource that it came from, or with `None` to nobody.
pub async fn pass_on(context: &Context<'_>, release: &Revision, to: Option<&Origin>) -> Result<(), Failure> {
    let (resource, stack) = to.map(|to| (to.resource.as_ref(), to.stack.as_ref())).unwrap_or_default();
    let labels =
        json!({RESOURCE: resource, STACK: stack, TAKEN_FROM: null, TAKEN_FROM_STACK: null, TAKEN_AT: null});
    relabel(context, release, labels).await
}

/// If the release was taken from this resource, erases that note, because a deleted resource cannot have it back.
pub async fn forget_origin(context: &Context<'_>, release: &Revision) -> Result<(), Failure> {
    if release.labels.get(TAKEN_FROM) == Some(&context.id.resource) {
        relabel(context, release, json!({TAKEN_FROM: NONE, TAKEN_FROM_STACK: NONE})).await?;
    }
    Ok(())
}

async fn relabel(context: &Context<'_>, release: &Revision, labels: Value) -> Result<(), Failure> {
    let name = format!("sh.helm.release.v1.{}.v{}", release.name, release.revision);
    let record = ObjectRef::new("v1", "Secret", Some(&release.namespace), &name);
    context.cluster.patch(&record, &Patch::Merge(json!({"metadata": {"labels": labels}}))).await?;
    Ok(())
}
