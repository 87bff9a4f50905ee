//! A patch to an object that belongs to someone else.
//!
//! Each patch also sets an annotation on its target, the marker, in the same write. The marker alone says whether the
//! patch is in effect, so a JSON patch is never applied twice, and no patch is undone unless it was applied.

use gco_cfn::{Attributes, Direction};
use gco_k8s::{Error, Object, ObjectRef, Patch, Progress, Reason, diff};
use gco_resume::Failure;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::context::Context;
use crate::digest;
use crate::kind::{Kind, Resumable};
use crate::properties::documents;

const MARKER_PREFIX: &str = "patch.gco.io/";
/// Ends the marker of a patch that was in effect before its resource existed.
const FOUND: &str = "-found";
const CONFLICT_TRIES: usize = 8;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct ObjectPatch {
    resource_name: String,
    resource_namespace: Option<String>,
    #[serde(alias = "ApplyPatch")]
    apply_patch_json: String,
    #[serde(alias = "RestorePatch")]
    restore_patch_json: Option<String>,
    patch_type: Option<PatchType>,
    wait: Option<bool>,
    already_applied: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum PatchType {
    Strategic,
    Merge,
    Json,
}

/// One write to the target: a patch, if any, and the marker's new value.
struct Edit {
    kind: PatchType,
    body: Option<Value>,
    marker: Option<String>,
}

impl Kind for ObjectPatch {
    #[rustfmt::skip]
    const PROPERTIES: &'static [&'static str] = &[
        "ResourceName", "ResourceNamespace", "ApplyPatch", "RestorePatch", "ApplyPatchJson", "RestorePatchJson",
        "PatchType", "Wait", "AlreadyApplied",
    ];
    type SavedState = ();

    fn check(&self) -> Result<Value, Failure> {
        self.type_and_name()?;
        Ok(json!([self.apply_patch()?, self.restore_patch()?]))
    }

    fn target(&self) -> String {
        format!("{}/{}", self.namespace(), self.resource_name)
    }

    async fn converge(
        &self,
        old: Option<&Self>,
        context: &Context<'_>,
        (): &mut (),
    ) -> Resumable<Attributes> {
        let (resource_type, name) = self.type_and_name()?;
        let target = context.cluster.resource_named(resource_type).await?.reference(self.namespace(), name);
        if self.wait == Some(true) {
            let exists = |live: Option<&Object>| match live {
                Some(_) => Progress::Done(()),
                None => Progress::Pending(format!("{target} does not exist")),
            };
            context.cluster.watch_object(&target, context.deadline, exists).await?.done()?;
        }
        let fingerprint = self.fingerprint()?;
        if let Some(old) = old
            && old.fingerprint()? != fingerprint
        {
            old.undo(context, &target, false).await?;
        }
        let body = context.resolve(self.apply_patch()?).await?;
        let (kind, adopting) = (self.kind(), self.already_applied == Some(true) && old.is_none());
        let edited = edit(context, &target, |live| {
            let own = marker(context, live).filter(|own| own.starts_with(&fingerprint));
            let in_effect = adopting || own.is_some() || is_shared(context, live, &fingerprint);
            // Only a JSON patch could take effect twice; the others also repair a hand edit.
            let body = Some(body.clone()).filter(|_| !(in_effect && kind == PatchType::Json));
            Some(Edit { kind, body, marker: Some(own.unwrap_or(&fingerprint).into()) })
        });
        let missing = || Failure::permanent(format!("{target} does not exist; create it first, or set Wait"));
        let (before, after) = edited.await?.ok_or_else(missing)?;
        let only_marked =
            diff(Some(&before), Some(&after)).iter().all(|change| change.path.contains(MARKER_PREFIX));
        if old.is_none() && only_marked && marker(context, &before).is_none() {
            let found =
                || Edit { kind: PatchType::Merge, body: None, marker: Some(format!("{fingerprint}{FOUND}")) };
            edit(context, &target, |_| Some(found())).await?;
        }
        Ok(Attributes::new())
    }

    async fn remove(&self, context: &Context<'_>, (): &mut ()) -> Resumable<()> {
        let (resource_type, name) = self.type_and_name()?;
        let target = match context.cluster.resource_named(resource_type).await {
            Err(error) if error.is_unknown_kind() => return Ok(()),
            resource => resource?.reference(self.namespace(), name),
        };
        let Some(live) = context.cluster.find(&target).await? else { return Ok(()) };
        let found = marker(context, &live).is_some_and(|marker| marker.ends_with(FOUND));
        let keep = context.common.retains()
            || is_shared(context, &live, &self.fingerprint()?)
            || (found && context.direction().await? == Direction::RollingBack);
        Ok(self.undo(context, &target, keep).await?)
    }
}

impl ObjectPatch {
    /// Removes this patch's marker, and unless told to `keep` its effect, sends the restore patch.
    async fn undo(&self, context: &Context<'_>, target: &ObjectRef, keep: bool) -> Result<(), Failure> {
        let fingerprint = self.fingerprint()?;
        let body = match self.restore_patch()? {
            Some(body) if !keep => Some(context.resolve(body).await?),
            _ => None,
        };
        let restore = |live: &Object| {
            let applied = marker(context, live)?.starts_with(&fingerprint);
            applied.then(|| Edit { kind: self.kind(), body: body.clone(), marker: None })
        };
        edit(context, target, restore).await.map(drop)
    }

    fn type_and_name(&self) -> Result<(&str, &str), Failure> {
        let parts =
            self.resource_name.split_once('/').filter(|(kind, name)| !kind.is_empty() && !name.is_empty());
        parts.ok_or_else(|| Failure::permanent("ResourceName must be TYPE/NAME, such as deployment/coredns"))
    }

    fn namespace(&self) -> &str {
        self.resource_namespace.as_deref().unwrap_or("default")
    }

    fn kind(&self) -> PatchType {
        self.patch_type.unwrap_or(PatchType::Strategic)
    }

    fn apply_patch(&self) -> Result<Value, Failure> {
        self.parse("ApplyPatch", &self.apply_patch_json)
    }

    fn restore_patch(&self) -> Result<Option<Value>, Failure> {
        self.restore_patch_json.as_ref().map(|text| self.parse("RestorePatch", text)).transpose()
    }

    fn parse(&self, property: &str, text: &str) -> Result<Value, Failure> {
        match (<[Value; 1]>::try_from(documents(property, text)?), self.kind()) {
            (Ok([body @ Value::Array(_)]), PatchType::Json) => Ok(body),
            // CDK's types make `{}` the natural way to restore nothing.
            (Ok([Value::Object(body)]), PatchType::Json) if body.is_empty() => Ok(json!([])),
            (_, PatchType::Json) => {
                Err(Failure::permanent(format_args!("{property} must be a list of operations")))
            }
            (Ok([body @ Value::Object(_)]), _)
                if body["metadata"].is_null() || body["metadata"].is_object() =>
            {
                Ok(body)
            }
            _ => Err(Failure::permanent(format_args!(
                "{property} must be one mapping, unless PatchType is json"
            ))),
        }
    }

    fn fingerprint(&self) -> Result<String, Failure> {
        Ok(digest(&format!("{:?} {}", self.kind(), self.apply_patch()?)))
    }
}

fn marker_key(context: &Context) -> String {
    format!("{MARKER_PREFIX}{}", digest(&context.id.to_string()))
}

fn marker<'a>(context: &Context, live: &'a Object) -> Option<&'a str> {
    live.annotation(&marker_key(context))
}

/// Whether another resource holds the same patch, as both do while a logical id is renamed.
fn is_shared(context: &Context, live: &Object, fingerprint: &str) -> bool {
    let own = marker_key(context);
    live["metadata"]["annotations"].as_object().into_iter().flatten().any(|(key, value)| {
        key.starts_with(MARKER_PREFIX)
            && *key != own
            && value.as_str().is_some_and(|value| value.starts_with(fingerprint))
    })
}

/// Decides on an edit from the live object, and writes it only if that is unchanged.
/// Returns the object before and after, or `None` if it is missing or needs no edit.
async fn edit(
    context: &Context<'_>,
    target: &ObjectRef,
    decide: impl Fn(&Object) -> Option<Edit> + Send,
) -> Result<Option<(Object, Object)>, Failure> {
    for _ in 0..CONFLICT_TRIES {
        let Some(live) = context.cluster.find(target).await? else { return Ok(None) };
        let Some(edit) = decide(&live) else { return Ok(None) };
        match send(context, &live, edit.into_patch(&marker_key(context), &live)).await {
            Err(error) if error.is_conflict() || error.is_not_found() => {}
            after => return Ok(Some((live, after?))),
        }
    }
    Err(Failure { message: format!("{target} keeps changing"), transient: true })
}

/// Sends the patch. The API server has no strategic merge for custom resources, so they get a JSON merge patch.
async fn send(context: &Context<'_>, live: &Object, patch: Patch) -> Result<Object, Error> {
    let reference = live.reference();
    let Patch::Strategic(body) = &patch else { return context.cluster.patch(&reference, &patch).await };
    if !live.group().contains('.') || live.group().ends_with(".k8s.io") {
        match context.cluster.patch(&reference, &patch).await {
            Err(error) if error.reason() == Some(&Reason::UnsupportedMediaType) => {}
            answer => return answer,
        }
    }
    context.cluster.patch(&reference, &Patch::Merge(body.clone())).await
}

impl Edit {
    fn into_patch(self, key: &str, live: &Object) -> Patch {
        let Some(Value::Array(operations)) = self.body else {
            let mut body = self.body.unwrap_or_else(|| json!({}));
            let metadata = &mut body["metadata"];
            metadata["resourceVersion"] = live.resource_version().into();
            if !metadata["annotations"].is_object() {
                // `annotations: null` cannot be sent together with the marker, so remove each annotation by name.
                let all = live["metadata"]["annotations"]
                    .as_object()
                    .filter(|_| metadata.get("annotations").is_some());
                metadata["annotations"] = Value::Object(
                    all.into_iter().flatten().map(|(key, _)| (key.clone(), Value::Null)).collect(),
                );
            }
            metadata["annotations"][key] = self.marker.into();
            return if self.kind == PatchType::Strategic {
                Patch::Strategic(body)
            } else {
                Patch::Merge(body)
            };
        };
        let path = format!("/metadata/annotations/{}", key.replace('/', "~1"));
        let mut all = vec![
            json!({"op": "replace", "path": "/metadata/resourceVersion", "value": live.resource_version()}),
        ];
        if live["metadata"]["annotations"].is_null() {
            all.push(json!({"op": "add", "path": "/metadata/annotations", "value": {}}));
        }
        all.extend(self.marker.is_none().then(|| json!({"op": "remove", "path": path})));
        all.extend(operations);
        all.extend(self.marker.map(|marker| json!({"op": "add", "path": path, "value": marker})));
        Patch::Json(all.into())
    }
}
