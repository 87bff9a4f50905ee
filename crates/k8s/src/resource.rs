//! A kind as the API server serves it: its names, its URLs, and a cache of what discovery found.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::ObjectRef;
use crate::json::{items, text};
use crate::reference::group_of;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':');

/// One kind in one API version, as `kubectl api-resources` lists it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ApiResource {
    /// Such as `apps/v1`, or `v1` for the core group.
    pub api_version: String,
    /// Such as `Deployment`.
    pub kind: String,
    /// The name in URLs, such as `deployments`.
    pub plural: String,
    /// Such as `deployment`. Empty if the server gives none.
    pub singular: String,
    /// Such as `deploy`.
    pub short_names: Vec<String>,
    /// False for a cluster-scoped kind.
    pub namespaced: bool,
    /// What the API offers, whatever the caller's permissions.
    pub verbs: Vec<String>,
}

impl ApiResource {
    /// The API group; empty for the core group.
    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    /// Whether the API offers a verb, such as `list`.
    pub fn supports(&self, verb: &str) -> bool {
        self.verbs.iter().any(|supported| supported == verb)
    }

    /// An object of this kind. `namespace` is dropped if the kind is cluster-scoped.
    pub fn reference(&self, namespace: &str, name: &str) -> ObjectRef {
        ObjectRef::new(&self.api_version, &self.kind, self.namespaced.then_some(namespace), name)
    }

    pub(crate) fn collection_url(&self, namespace: Option<&str>) -> String {
        let root = root_url(&self.api_version);
        match namespace.filter(|_| self.namespaced) {
            Some(namespace) => format!("{root}/namespaces/{}/{}", encode(namespace), self.plural),
            None => format!("{root}/{}", self.plural),
        }
    }

    pub(crate) fn object_url(&self, namespace: Option<&str>, name: &str) -> String {
        format!("{}/{}", self.collection_url(namespace), encode(name))
    }

    /// Reads an entry of either the aggregated or the plain discovery document.
    pub(crate) fn decode(api_version: &str, entry: &Value) -> Self {
        let either =
            |plain: &Value, aggregated: &Value| plain.as_str().unwrap_or(text(aggregated)).to_owned();
        let strings = |list: &Value| items(list).iter().map(|item| text(item).to_owned()).collect();
        Self {
            api_version: api_version.into(),
            kind: either(&entry["kind"], &entry["responseKind"]["kind"]),
            plural: either(&entry["name"], &entry["resource"]),
            singular: either(&entry["singularName"], &entry["singularResource"]),
            short_names: strings(&entry["shortNames"]),
            namespaced: entry["namespaced"] == true || entry["scope"] == "Namespaced",
            verbs: strings(&entry["verbs"]),
        }
    }

    pub(crate) fn is_subresource(&self) -> bool {
        self.plural.contains('/')
    }
}

/// The resources of each group version that has been asked for.
#[derive(Default)]
pub(crate) struct Cache(Mutex<HashMap<String, Arc<[ApiResource]>>>);

impl Cache {
    pub fn lock(&self) -> MutexGuard<'_, HashMap<String, Arc<[ApiResource]>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn forget(&self, api_version: &str) {
        self.lock().remove(api_version);
    }
}

pub(crate) fn root_url(api_version: &str) -> String {
    match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", encode(group), encode(version)),
        None => format!("/api/{}", encode(api_version)),
    }
}

/// Escapes one segment of a path, or one value of a query.
pub(crate) fn encode(part: &str) -> String {
    utf8_percent_encode(part, RESERVED).to_string()
}
