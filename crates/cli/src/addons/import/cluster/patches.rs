//! Carries over what a post-renderer did: its changes as patches, and the objects that it added as manifests.

use anyhow::Result;
use gco_chart::patch::Patch;
use gco_k8s::Object;
use gco_release::{Error, ReleaseSpec};
use serde_json::{Value, json};

use super::difference::{Difference, HOOK, is_hook};
use super::reproduce::Reproduction;
use super::{Import, some};
use crate::addons::import::project::{File, Note, escape};
use crate::addons::import::{secrets, yaml};

/// Returns whether a run would now make no revision, or `None` if some objects still differ.
pub(super) async fn write(from: &Reproduction, cause: &str, import: &mut Import<'_>) -> Result<Option<bool>> {
    let mut patches = patches(&from.difference, import);
    let patched = match try_out(from, &patches, import).await {
        Err(error @ Error::Cluster(_)) => return Err(error.into()),
        tried => tried.ok().filter(|tried| tried.is_closer_than(from)),
    };
    let altered = |difference: &Difference| {
        some(difference.changed.iter().map(|(object, _)| object).chain(&difference.removed).map(shown))
    };
    let left = altered(&patched.as_ref().unwrap_or(from).difference);
    if !left.is_empty() {
        import.warn(format!(
            "THE FIRST RUN WILL CHANGE {left}. The deployed manifest is not what the chart renders ({cause}), and \
             no patch was found that reproduces it. Read the plan, and write `patches` for what must stay"
        ));
    }
    if patched.is_some() {
        import.warn(format!(
            "the deployed manifest is not what the chart renders: {cause}. `patches` now reproduce {}; review them, \
             as they win over values",
            altered(&from.difference)
        ));
        for (index, patch) in patches.iter_mut().enumerate() {
            if patch["target"]["kind"] == "Secret" && writes_data(&patch["patch"]) {
                let path = format!("patches/{}-{}.yaml", import.entry.key, index + 1);
                import.project.add_file(&path, File::Secret(escape(&yaml::document(&patch["patch"])?)))?;
                *patch = json!({"target": patch["target"], "path": path});
            }
        }
        import.entry.fields.set("patches", patches).comment = Some(format!("As it was deployed: {cause}."));
    }
    write_added(&from.difference.added, import)?;
    Ok(left.is_empty().then(|| patched.is_some_and(|patched| patched.is_same)))
}

async fn try_out(from: &Reproduction, patches: &[Value], import: &Import<'_>) -> Result<Reproduction, Error> {
    let patches = patches.iter().cloned().map(Patch::from_value).collect::<Result<_, _>>()?;
    let chart = (*from.spec.chart).clone().with_patches(patches, Vec::new());
    Reproduction::of(import.release, ReleaseSpec { chart: chart.into(), ..from.spec.clone() }).await
}

/// Objects of one kind that need the same change share a patch.
fn patches(difference: &Difference, import: &Import) -> Vec<Value> {
    let changes = difference.changed.iter().map(|(object, operations)| (object, json!(operations)));
    let removals = difference.removed.iter().map(|object| {
        let metadata = json!({"name": object.name()});
        (object, json!({"$patch": "delete", "apiVersion": object.api_version(), "kind": object.kind(), "metadata": metadata}))
    });
    let mut groups: Vec<(Value, Vec<String>)> = Vec::new();
    for (object, body) in removals.chain(changes) {
        let patch = json!({"target": target(object, import), "patch": body});
        let name = regex::escape(object.name()).replace("\\-", "-");
        match groups.iter_mut().find(|(other, _)| *other == patch) {
            Some((_, names)) => names.push(name),
            None => groups.push((patch, vec![name])),
        }
    }
    let named = |(mut patch, names): (Value, Vec<String>)| {
        patch["target"]["name"] = names.join("|").into();
        patch
    };
    groups.into_iter().map(named).collect()
}

/// What tells an object from the others of its name.
fn target(object: &Object, import: &Import) -> Value {
    let namespace = |object: &Object| object.namespace().unwrap_or(&import.id.namespace).to_owned();
    let mut target = json!({"kind": object.kind()});
    for other in
        import.release.objects.iter().filter(|it| (it.kind(), it.name()) == (object.kind(), object.name()))
    {
        if other.group() != object.group() {
            target["group"] = regex::escape(object.group()).into();
        }
        if is_hook(other) != is_hook(object) {
            target["annotationSelector"] = format!("{}{HOOK}", if is_hook(object) { "" } else { "!" }).into();
        }
        if namespace(other) != namespace(object) {
            target["namespace"] = namespace(object).into();
        }
    }
    target
}

fn writes_data(operations: &Value) -> bool {
    let mut paths =
        operations.as_array().into_iter().flatten().filter_map(|operation| operation["path"].as_str());
    paths.any(|path| path.starts_with("/data") || path.starts_with("/stringData"))
}

/// The first run drops these from the release, which hands them to the manifests instead of deleting them.
fn write_added(added: &[Object], import: &mut Import<'_>) -> Result<()> {
    let (hooks, objects): (Vec<_>, Vec<_>) = added.iter().partition(|object| is_hook(object));
    if !hooks.is_empty() {
        let message =
            format!("the hooks {}, which its chart does not render", some(hooks.into_iter().map(shown)));
        import.project.not_carried_over.push(Note::new(&import.entry.key, message));
    }
    if objects.is_empty() {
        return Ok(());
    }
    let mut documents = Vec::new();
    for object in &objects {
        let mut object = (*object).clone();
        // A manifest's default is not the release's namespace. A cluster-scoped object ignores it.
        if object.namespace().is_none() {
            object.set_namespace(Some(&import.id.namespace));
        }
        documents.push(yaml::manifest(&object)?);
    }
    let (path, text) = (format!("manifests/post-helm-{}.yaml", import.entry.key), documents.join("---\n"));
    let is_secret =
        objects.iter().any(|object| object.is("", "Secret") || !secrets::find(object, "").is_empty());
    import
        .project
        .add_file(&path, if is_secret { File::Secret(text) } else { File::Bytes(text.into_bytes()) })?;
    import.warn(format!(
        "its chart does not render {}; the first run moves them from the release to {path}",
        some(objects.into_iter().map(shown))
    ));
    Ok(())
}

fn shown(object: &Object) -> String {
    format!("{}/{}", object.kind(), object.name())
}
