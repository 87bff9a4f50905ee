//! Taking over an object that exists, and remembering enough to give it back.

use gco_k8s::{ADOPTED_ANNOTATION, Cluster, Object, ObjectRef, Patch, Provenance, Takeover};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::manifest::{self, Item, MANAGED_BY_LABEL, NAME_ANNOTATION, NAMESPACE_ANNOTATION};
use crate::{Error, ReleaseId};

/// An object that was taken over, with the values that Helm's ownership label and two annotations had before.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Adoption {
    pub object: ObjectRef,
    managed_by: Option<String>,
    release_name: Option<String>,
    release_namespace: Option<String>,
    /// See [`Provenance::Inherited`].
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    inherited: bool,
}

impl Adoption {
    pub fn of(live: &Object, takeover: Option<&Takeover>) -> Self {
        Self {
            object: live.reference(),
            managed_by: live.label(MANAGED_BY_LABEL).map(Into::into),
            release_name: live.annotation(NAME_ANNOTATION).map(Into::into),
            release_namespace: live.annotation(NAMESPACE_ANNOTATION).map(Into::into),
            inherited: takeover.is_some_and(|terms| terms.provenance != Provenance::Foreign),
        }
    }

    /// The adoption that [`ADOPTED_ANNOTATION`] records, perhaps made by another release or set of the project. If the
    /// annotation holds no earlier values, as when a set wrote it, they count as unset.
    pub fn noted_on(live: &Object) -> Option<Self> {
        let unmarked =
            Self { managed_by: None, release_name: None, release_namespace: None, ..Self::of(live, None) };
        Some(serde_json::from_str(live.annotation(ADOPTED_ANNOTATION)?).unwrap_or(unmarked))
    }

    /// Notes the adoption on the object, where it outlasts the release's records.
    pub async fn note(&self, cluster: &Cluster, live: &Object) -> Result<(), Error> {
        Ok(cluster.annotate(live, json!({ADOPTED_ANNOTATION: json!(self).to_string()})).await?)
    }

    pub fn provenance(&self) -> Provenance {
        if self.inherited { Provenance::Inherited } else { Provenance::Foreign }
    }

    /// Restores the earlier ownership label and annotations. The object keeps the content last applied.
    pub async fn hand_back(&self, cluster: &Cluster) -> Result<(), Error> {
        let annotations = json!({
            NAME_ANNOTATION: self.release_name,
            NAMESPACE_ANNOTATION: self.release_namespace,
            ADOPTED_ANNOTATION: null,
        });
        let metadata = json!({"labels": {MANAGED_BY_LABEL: self.managed_by}, "annotations": annotations});
        patch_metadata(cluster, &self.object, metadata).await
    }
}

/// Removes Helm's ownership label and annotations from an object that has passed to something other than a release.
/// One that is gone is no error.
pub async fn disown(cluster: &Cluster, live: &Object) -> Result<(), Error> {
    let metadata = json!({
        "labels": {MANAGED_BY_LABEL: null},
        "annotations": {NAME_ANNOTATION: null, NAMESPACE_ANNOTATION: null},
    });
    patch_metadata(cluster, &live.reference(), metadata).await
}

async fn patch_metadata(cluster: &Cluster, object: &ObjectRef, metadata: Value) -> Result<(), Error> {
    Ok(cluster.patch_if_present(object, &Patch::Merge(json!({"metadata": metadata}))).await?)
}

/// Asks the custodian whether the release may take over a live object. `None` if there is nothing to take over.
///
/// `known` means that the release deployed the object. If it then names no owner at all, it is still the release's.
pub async fn takeover(
    cluster: &Cluster,
    live: &Object,
    item: &Item,
    known: bool,
) -> Result<Option<Takeover>, Error> {
    let is_unmarked = manifest::release_of(live).is_none() && gco_k8s::owner_of(live).is_none();
    if is_unmarked && (known || manifest::is_recreated_by_aggregation(live)) {
        return Ok(None);
    }
    Ok(cluster.takeover(live, &item.object).await?)
}

/// As [`manifest::check_owner`], but passes an object that the project has given up.
pub fn check(live: &Object, id: &ReleaseId, known: bool, takeover: Option<&Takeover>) -> Result<(), Error> {
    if takeover.is_some_and(|terms| terms.granted) { Ok(()) } else { manifest::check_owner(live, id, known) }
}
