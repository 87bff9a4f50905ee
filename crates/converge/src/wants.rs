//! Which objects a chart or a set of manifests wants, directly or through the objects that it names. No I/O.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use gco_k8s::{Object, ObjectKey, ObjectRef};
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::Error;

/// The objects that one part of the project wants.
#[derive(Default)]
pub(crate) struct Wants {
    keys: HashSet<ObjectKey>,
    pub namespaces: HashSet<String>,
    /// The claims that its StatefulSets would make, each as its [`claim_stem`].
    claims: HashSet<String>,
    /// The claims that its pods mount, by namespace and name.
    mounted: HashSet<(String, String)>,
    /// By group and kind, the custom resources that it has.
    kinds: HashSet<(String, String)>,
    /// The same for those that it defines.
    pub defined: HashSet<(String, String)>,
}

impl Wants {
    pub fn of(objects: &[Object]) -> Self {
        let mut wants = Self::default();
        for object in objects {
            // A manifest need not say whether its kind is namespaced, so both readings count.
            let namespace = object.namespace().unwrap_or("default");
            for namespace in [None, Some(namespace.to_owned())] {
                wants.keys.insert(ObjectRef { namespace, ..object.reference() }.key());
            }
            wants.namespaces.extend(object.namespace().map(str::to_owned));
            wants.kinds.insert((object.group().into(), object.kind().into()));
            wants.claims.extend(claim_stems(object));
            wants.mounted.extend(mounted_by(object).into_iter().map(|name| (namespace.into(), name.into())));
            wants.defined.extend(defined_kind(object));
        }
        wants
    }

    pub fn names(&self, object: &ObjectRef) -> bool {
        self.keys.contains(&object.key())
    }

    /// Whether it names the object, or anything that deleting the object would destroy.
    pub fn needs(&self, live: &Object) -> bool {
        self.names(&live.reference()) || self.has_content_of(live)
    }

    fn has_content_of(&self, live: &Object) -> bool {
        (live.is("", "Namespace") && self.namespaces.contains(live.name()))
            || claim_stem(live).is_some_and(|stem| self.claims.contains(&stem))
            || defined_kind(live).is_some_and(|kind| self.kinds.contains(&kind))
    }

    pub fn uses(&self, live: &Object) -> bool {
        let name = (live.namespace().unwrap_or_default().to_owned(), live.name().to_owned());
        self.has_content_of(live) || (is_claim(live) && self.mounted.contains(&name))
    }
}

fn defined_kind(crd: &Object) -> Option<(String, String)> {
    let spec = crd.is_crd().then(|| &crd["spec"])?;
    Some((spec["group"].as_str()?.into(), spec["names"]["kind"].as_str()?.into()))
}

/// What one enabled entry wants.
pub(crate) struct Rendered {
    pub chart_name: String,
    pub chart: Wants,
    pub pinned: Wants,
    /// The chart's objects, if some entry has `uninstall_first`; otherwise empty, to save memory.
    pub objects: Vec<Object>,
}

pub(crate) type RenderResult = Result<Arc<Rendered>, Error>;

/// The renders made so far, which steps of one stage share.
#[derive(Default)]
pub(crate) struct RenderCache {
    pub entries: Mutex<HashMap<String, Arc<OnceCell<RenderResult>>>>,
    pub manifests: OnceCell<Wants>,
}

pub(crate) fn is_claim(object: &Object) -> bool {
    object.is("", "PersistentVolumeClaim")
}

/// The names of the claims that any pod template in `value` mounts. Custom resources have templates too.
fn mounted_by(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(items) => items.iter().flat_map(mounted_by).collect(),
        Value::Object(fields) => {
            let own = value["persistentVolumeClaim"]["claimName"].as_str();
            own.into_iter().chain(fields.values().flat_map(mounted_by)).collect()
        }
        _ => Vec::new(),
    }
}

/// Whether the claim is from one of the StatefulSet's `volumeClaimTemplates`.
pub(crate) fn is_claim_of(set: &Object, claim: &Object) -> bool {
    claim_stem(claim).is_some_and(|stem| claim_stems(set).any(|own| own == stem))
}

/// A claim's namespace and name, less the ordinal that a StatefulSet would have added.
pub(crate) fn claim_stem(claim: &Object) -> Option<String> {
    let (stem, ordinal) = claim.name().rsplit_once('-').filter(|_| is_claim(claim))?;
    ordinal.parse::<u32>().ok().map(|_| format!("{}/{stem}", claim.namespace().unwrap_or("default")))
}

fn claim_stems(set: &Object) -> impl Iterator<Item = String> {
    let templates = set["spec"]["volumeClaimTemplates"].as_array().filter(|_| set.is("apps", "StatefulSet"));
    let names = templates.into_iter().flatten().filter_map(|template| template["metadata"]["name"].as_str());
    names.map(|template| format!("{}/{template}-{}", set.namespace().unwrap_or("default"), set.name()))
}
