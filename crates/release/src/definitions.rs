//! Tracks the kinds and namespaces that a change creates, so that a plan or a render can assume them.

use std::collections::{BTreeMap, BTreeSet};

use gco_k8s::{Action, Change, Cluster, Object, ObjectRef};

use crate::Error;

/// The kinds and namespaces that objects yet to be applied define.
#[derive(Clone, Debug, Default)]
pub struct Definitions {
    /// Whether each is namespaced, by API version and kind.
    kinds: BTreeMap<(String, String), bool>,
    namespaces: BTreeSet<String>,
    /// API groups with a CRD that is about to change.
    changing: BTreeSet<String>,
}

impl Definitions {
    /// Notes the Namespaces among `objects`, and each served version of the CRDs. Other objects are ignored.
    pub fn learn<'a>(&mut self, objects: impl IntoIterator<Item = &'a Object>) {
        for object in objects {
            if object.is("", "Namespace") {
                self.namespaces.insert(object.name().into());
            }
            let spec = &object["spec"];
            let (true, Some(group), Some(kind)) =
                (object.is_crd(), spec["group"].as_str(), spec["names"]["kind"].as_str())
            else {
                continue;
            };
            let served =
                spec["versions"].as_array().into_iter().flatten().filter(|version| version["served"] == true);
            for version in served.filter_map(|version| version["name"].as_str()) {
                self.kinds.insert((format!("{group}/{version}"), kind.into()), spec["scope"] == "Namespaced");
            }
        }
    }

    /// Notes the CRDs and namespaces that a plan writes.
    pub(crate) fn learn_changes(&mut self, changes: &[Change]) {
        for Change { object, .. } in changes.iter().filter(|change| is_write(change)) {
            match object.kind.as_str() {
                "CustomResourceDefinition" => {
                    self.changing.extend(object.name.split_once('.').map(|(_, group)| group.into()))
                }
                "Namespace" => drop(self.namespaces.insert(object.name.clone())),
                _ => {}
            }
        }
    }

    /// Corrects a plan's refusals. It refuses a new object whose kind or namespace neither exists nor is coming, and
    /// clears the refusals in an API group whose CRD changes. It also notes what the plan creates.
    pub async fn review(&mut self, cluster: &Cluster, changes: &mut [Change]) -> Result<(), Error> {
        self.learn_changes(changes);
        for change in changes.iter_mut().filter(|change| is_write(change)) {
            let ObjectRef { api_version, kind, namespace, .. } = &change.object;
            let coming = self.kinds.get(&(api_version.clone(), kind.clone())).copied();
            // The dry run used the old schema, which the same change replaces before it applies this object.
            if self.changing.contains(change.object.group()) {
                change.refusal = None;
            }
            if change.action != Action::Created {
                continue;
            }
            let namespaced = match (cluster.resolve(api_version, kind).await, coming) {
                (Ok(served), _) => served.namespaced,
                (Err(error), Some(namespaced)) if error.is_unknown_kind() => namespaced,
                (Err(error), None) if error.is_unknown_kind() => {
                    change.refusal = Some(error.to_string());
                    continue;
                }
                (Err(error), _) => return Err(error.into()),
            };
            if let Some(name) = namespace.as_ref().filter(|_| namespaced)
                && !self.has_namespace(cluster, name).await?
            {
                change.refusal =
                    Some(format!("the namespace {name} does not exist; add it, or correct the name"));
            }
        }
        Ok(())
    }

    async fn has_namespace(&mut self, cluster: &Cluster, name: &str) -> Result<bool, Error> {
        if !self.namespaces.contains(name) {
            match cluster.get(&ObjectRef::new("v1", "Namespace", None, name)).await {
                Ok(None) => return Ok(false),
                Err(error) if !error.is_denied() => return Err(error.into()),
                _ => self.namespaces.insert(name.into()),
            };
        }
        Ok(true)
    }

    pub(crate) fn supplies_namespace(&self, name: &str) -> bool {
        self.namespaces.contains(name)
    }

    /// Whether objects of this type are namespaced; `None` if it is not defined here.
    pub(crate) fn scope_of(&self, object: &Object) -> Option<bool> {
        self.kinds.get(&(object.api_version().into(), object.kind().into())).copied()
    }

    /// As `.Capabilities.APIVersions` lists them.
    pub(crate) fn api_versions(&self) -> impl Iterator<Item = String> {
        self.kinds.keys().flat_map(|(version, kind)| [version.clone(), format!("{version}/{kind}")])
    }
}

fn is_write(change: &Change) -> bool {
    matches!(change.action, Action::Created | Action::Updated | Action::Repaired | Action::Recreated)
}
