//! Turns manifest text into objects that can be applied: parsed, given a namespace and marked as the release's.

use std::collections::{BTreeMap, HashMap};

pub use gco_k8s::readiness::expires;
use gco_k8s::{Cluster, Object, ObjectKey, ObjectRef};
use gco_resume::try_concurrently;

use crate::{Definitions, Error, ReleaseId};

pub const HOOK_ANNOTATION: &str = "helm.sh/hook";
pub const MANAGED_BY_LABEL: &str = "app.kubernetes.io/managed-by";
pub const NAME_ANNOTATION: &str = "meta.helm.sh/release-name";
pub const NAMESPACE_ANNOTATION: &str = "meta.helm.sh/release-namespace";
pub const POLICY_ANNOTATION: &str = "helm.sh/resource-policy";

/// An object of a manifest, with what the cluster knows of its kind.
pub struct Item {
    pub object: Object,
    pub support: Support,
    /// It did not exist when its revision was checked, earlier in this call.
    pub was_absent: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    Served,
    /// Not served yet, but a CRD of the same release defines it.
    Coming,
    /// The kind is served, in other versions only.
    OtherVersion,
    Unknown,
}

impl Item {
    pub fn key(&self) -> ObjectKey {
        self.object.reference().key()
    }

    pub fn require_support(&self) -> Result<(), Error> {
        match self.support {
            Support::Served | Support::Coming => Ok(()),
            Support::OtherVersion | Support::Unknown => {
                let (api_version, kind) = (self.object.api_version().into(), self.object.kind().into());
                let unknown = gco_k8s::Error::UnknownKind { api_version, kind };
                Err(Error::Invalid(format!("{}: {unknown}", self.object.reference())))
            }
        }
    }

    pub async fn live(&self, cluster: &Cluster) -> Result<Option<Object>, Error> {
        Ok(cluster.find(&self.object.reference()).await?)
    }
}

/// The objects of the items whose kind is served.
pub fn served<'a>(items: impl IntoIterator<Item = &'a Item>) -> Vec<&'a Object> {
    items.into_iter().filter(|item| item.support == Support::Served).map(|item| &item.object).collect()
}

/// [`parse`], or a function like it.
pub type Parse = fn(&str, &str) -> Result<Vec<Object>, Error>;

/// Parses the documents of a manifest. `origin` names it in errors, unless a document names its template.
pub fn parse(text: &str, origin: &str) -> Result<Vec<Object>, Error> {
    let mut objects = Vec::new();
    for document in documents(text) {
        let source =
            document.lines().take(2).find_map(|line| line.strip_prefix("# Source: ")).unwrap_or(origin);
        let invalid = |problem: String| Error::Invalid(format!("{source}: {problem}"));
        // Kubernetes' YAML reader adds a final line break, which changes the value of a trailing block scalar.
        let ending = if document.ends_with('\n') { "" } else { "\n" };
        let value =
            gco_yaml::from_str(&format!("{document}{ending}")).map_err(|error| invalid(error.to_string()))?;
        objects.extend(Object::from_document(value).map_err(|error| invalid(error.to_string()))?);
    }
    Ok(objects)
}

/// As [`parse`], for text that has been applied before and is needed only for its objects' names. A CRD may lack its
/// `spec`, which is most of the text of most charts.
pub fn parse_without_schemas(text: &str, origin: &str) -> Result<Vec<Object>, Error> {
    let mut objects = Vec::new();
    for document in documents(text) {
        let head = document
            .find("\nspec:")
            .map(|at| &document[..=at])
            .filter(|head| head.contains("CustomResourceDefinition"));
        match head.and_then(|head| parse(head, origin).ok()) {
            Some(found) if matches!(&found[..], [crd] if crd.is_crd()) => objects.extend(found),
            _ => objects.extend(parse(document, origin)?),
        }
    }
    Ok(objects)
}

/// The text with each document's trailing white space removed, as Helm 3 stores it. Helm 4 keeps some.
pub fn trimmed(text: &str) -> String {
    documents(text).flat_map(|document| [document.trim_end(), "\n"]).collect()
}

/// Splits before each line that starts with `---`, keeping all white space.
pub fn documents(text: &str) -> impl Iterator<Item = &str> {
    let ends = text.match_indices("\n---").map(|(at, _)| at + 1).chain([text.len()]);
    ends.scan(0, |start, end| text.get(std::mem::replace(start, end)..end))
}

/// Gives each object the namespace that it will have. Of two with one identity, the later stays.
pub async fn place(
    cluster: &Cluster,
    objects: Vec<Object>,
    definitions: &Definitions,
) -> Result<Vec<Item>, Error> {
    let samples: BTreeMap<_, _> =
        objects.iter().map(|object| (type_of(object), object.reference())).collect();
    let lookups = samples.values().map(|sample| cluster.relocate(sample)).collect();
    let served: HashMap<_, _> = samples.keys().zip(try_concurrently(lookups).await?).collect();

    let (mut items, mut positions) = (Vec::<Item>::new(), HashMap::new());
    for mut object in objects {
        let kind = type_of(&object);
        let (support, namespaced) =
            match (served.get(&kind).and_then(Option::as_ref), definitions.scope_of(&object)) {
                (Some(found), _) if found.api_version == kind.0 => {
                    (Support::Served, found.namespace.is_some())
                }
                (_, Some(namespaced)) => (Support::Coming, namespaced),
                (Some(found), None) => (Support::OtherVersion, found.namespace.is_some()),
                (None, None) => (Support::Unknown, true),
            };
        let namespace = object.namespace().unwrap_or(cluster.default_namespace()).to_owned();
        object.set_namespace(namespaced.then_some(&namespace));
        let item = Item { object, support, was_absent: false };
        let position = *positions.entry(item.key()).or_insert(items.len());
        match items.get_mut(position) {
            Some(earlier) => *earlier = item,
            None => items.push(item),
        }
    }
    Ok(items)
}

/// Marks objects as the release's and places them. `definitions` gains their CRDs.
pub async fn owned_items(
    cluster: &Cluster,
    id: &ReleaseId,
    mut objects: Vec<Object>,
    definitions: &mut Definitions,
) -> Result<Vec<Item>, Error> {
    // Skip objects with only `generateName`. Helm 3 creates them, but does not record the names they got.
    objects.retain(|object| !object.name().is_empty());
    objects.iter_mut().for_each(|object| mark_owned(object, id));
    definitions.learn(&objects);
    place(cluster, objects, definitions).await
}

pub fn mark_owned(object: &mut Object, id: &ReleaseId) {
    object.set_label(MANAGED_BY_LABEL, "Helm");
    object.set_annotation(NAME_ANNOTATION, &id.name);
    object.set_annotation(NAMESPACE_ANNOTATION, &id.namespace);
}

/// The release that a live object's `meta.helm.sh` annotations name; `None` unless it has both.
pub fn release_of(live: &Object) -> Option<ReleaseId> {
    Some(ReleaseId::new(live.annotation(NAME_ANNOTATION)?, live.annotation(NAMESPACE_ANNOTATION)?))
}

/// Refuses an object that another release owns. Unless it is `known` to be this release's, also refuses one that lacks
/// Helm's ownership label or annotations.
pub fn check_owner(live: &Object, id: &ReleaseId, known: bool) -> Result<(), Error> {
    let owner = match release_of(live) {
        Some(other) if other != *id => format!("release {other}"),
        Some(_) if live.label(MANAGED_BY_LABEL) == Some("Helm") => return Ok(()),
        _ if known || is_recreated_by_aggregation(live) => return Ok(()),
        _ => "no Helm release".into(),
    };
    Err(Error::NotOwned { object: Box::new(live.reference()), owner })
}

/// Whether this is an aggregated ClusterRole that came back after its deletion. The aggregation controller applies its
/// rules, and an apply that races with the delete creates the role again, without Helm's annotations.
pub fn is_recreated_by_aggregation(live: &Object) -> bool {
    live.managers().eq(["clusterrole-aggregation-controller"])
}

/// Helm's uninstall order, but with aggregated ClusterRoles before other ClusterRoles. Deleting one that they
/// aggregate first would start the race that [`is_recreated_by_aggregation`] describes.
pub fn delete_order(live: &Object) -> ((usize, &str), bool) {
    (gco_chart::uninstall_rank(live.kind()), live["aggregationRule"].is_null())
}

/// Whether a hook of this kind is awaited until it ends.
pub fn runs_to_completion(object: &Object) -> bool {
    object.is("batch", "Job") || object.is("", "Pod")
}

pub fn namespace_of(id: &ReleaseId) -> ObjectRef {
    ObjectRef::new("v1", "Namespace", None, &id.namespace)
}

fn type_of(object: &Object) -> (String, String) {
    (object.api_version().into(), object.kind().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_final_block_scalar_keeps_its_line_break() {
        let document = "---\n# Source: c/templates/a.yaml\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  a: |\n    x\n";
        let objects = parse(&document.repeat(2), "manifest").unwrap();
        assert_eq!(objects.iter().map(|object| &object["data"]["a"]).collect::<Vec<_>>(), ["x\n", "x\n"]);
    }

    #[test]
    fn a_bad_document_is_named_by_its_template() {
        let error = parse("---\n# Source: c/templates/a.yaml\nkind: Pod\n", "manifest").unwrap_err();
        assert!(error.to_string().starts_with("c/templates/a.yaml: "), "{error}");
    }

    #[test]
    fn familiarity_excuses_missing_marks_but_not_another_owner() {
        let (ours, theirs) = (ReleaseId::new("a", "ns"), ReleaseId::new("a", "other"));
        let mut live = parse("{apiVersion: v1, kind: Secret, metadata: {name: s}}", "").unwrap().remove(0);
        assert!(check_owner(&live, &ours, false).is_err());
        assert!(check_owner(&live, &ours, true).is_ok());
        mark_owned(&mut live, &theirs);
        assert!(check_owner(&live, &ours, true).is_err());
        assert!(check_owner(&live, &theirs, false).is_ok());
    }
}
