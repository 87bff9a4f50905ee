//! Get, list, create, replace and patch, each safe to retry.

use gco_resume::Backoff;
use http::Method;
use serde_json::{Value, json};

use crate::json::{covers, entries, items, text};
use crate::transport::{Call, CallError, JSON, METADATA};
use crate::{ApiResource, Cluster, Error, Object, ObjectRef, Reason};

pub(crate) const PAGE_SIZE: &str = "250";
const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
pub(crate) const PATCH_MANAGER: &str = "gco-patch";
pub(crate) const JSON_PATCH: &str = "application/json-patch+json";

/// Narrows a list. The default selects everything.
#[derive(Debug, Clone, Default)]
pub struct Selector {
    /// A label selector, such as `app=web,tier!=db`. Empty selects all.
    pub labels: String,
    /// A field selector, such as `status.phase=Running`. Empty selects all.
    pub fields: String,
    /// Leave out everything but each object's metadata.
    pub metadata_only: bool,
}

impl Selector {
    /// Selects by label only.
    pub fn labels(labels: impl Into<String>) -> Self {
        Self { labels: labels.into(), ..Self::default() }
    }

    /// Selects by field only.
    pub fn fields(fields: impl Into<String>) -> Self {
        Self { fields: fields.into(), ..Self::default() }
    }

    pub(crate) fn named(name: &str) -> Self {
        let name = name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
        Self::fields(format!("metadata.name={name}"))
    }

    /// The pods that a workload or a Service selects, or `None` if it has no selector.
    pub fn pods_of(object: &Object) -> Option<Self> {
        let selector = &object["spec"]["selector"];
        let labels = if object.is("", "Service") { selector } else { &selector["matchLabels"] };
        let mut terms: Vec<_> =
            entries(labels).map(|(key, value)| format!("{key}={}", text(value))).collect();
        for expression in items(&selector["matchExpressions"]) {
            let key = text(&expression["key"]);
            let values = items(&expression["values"]).iter().map(text).collect::<Vec<_>>().join(",");
            terms.push(match text(&expression["operator"]) {
                "Exists" => key.into(),
                "DoesNotExist" => format!("!{key}"),
                operator => format!("{key} {} ({values})", operator.to_lowercase()),
            });
        }
        (!terms.is_empty()).then(|| Self::labels(terms.join(",")))
    }

    /// The same selection, returning only each object's metadata.
    #[must_use]
    pub fn metadata_only(self) -> Self {
        Self { metadata_only: true, ..self }
    }

    pub(crate) fn narrow(&self, call: Call) -> Call {
        call.query("labelSelector", &self.labels).query("fieldSelector", &self.fields)
    }
}

/// The body of a [`Cluster::patch`]. It has no `Debug`, because it may hold a Secret's values.
#[derive(Clone, PartialEq)]
pub enum Patch {
    /// An array of RFC 6902 operations.
    Json(Value),
    /// An RFC 7386 merge patch, in which null removes a field.
    Merge(Value),
    /// A strategic merge patch. Custom resources refuse it with [`Reason::UnsupportedMediaType`].
    Strategic(Value),
}

impl Cluster {
    /// `None` if there is no such object; [`Error::UnknownKind`] if this version of the kind is not served.
    pub async fn get(&self, reference: &ObjectRef) -> Result<Option<Object>, Error> {
        let call = self.call(Method::GET, "read", reference).await?;
        match self.send_about(reference, &call).await {
            Err(failure) if failure.error.is_not_found() => Ok(None),
            // What a read cache holds for an object that a list has ruled out.
            Ok(Value::Null) => Ok(None),
            answer => Object::new(answer?).map(Some),
        }
    }

    /// Whether the object exists and is not being deleted. Only its metadata is sent.
    pub async fn is_present(&self, reference: &ObjectRef) -> Result<bool, Error> {
        let call = self.call(Method::GET, "read", reference).await?.accept(METADATA);
        match self.send_about(reference, &call).await {
            Err(failure) if failure.error.is_not_found() => Ok(false),
            answer => Ok(answer?["metadata"]["deletionTimestamp"].is_null()),
        }
    }

    /// Like [`Self::get`], but in any version that is served, and `None` if the kind is gone as well.
    pub async fn find(&self, reference: &ObjectRef) -> Result<Option<Object>, Error> {
        match self.get(reference).await {
            Err(Error::UnknownKind { .. }) => match self.relocate(reference).await? {
                Some(moved) => self.get(&moved).await,
                None => Ok(None),
            },
            found => found,
        }
    }

    /// Reads every page. No `namespace` means all of them.
    pub async fn list(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
        selector: &Selector,
    ) -> Result<Vec<Object>, Error> {
        Ok(self.snapshot(&ObjectRef::new(api_version, kind, namespace, ""), selector).await?.0)
    }

    /// The objects of a collection (a reference without a name), and the version to watch it from.
    pub(crate) async fn snapshot(
        &self,
        collection: &ObjectRef,
        selector: &Selector,
    ) -> Result<(Vec<Object>, String), Error> {
        let resource = self.resolve(&collection.api_version, &collection.kind).await?;
        let (mut objects, mut next, mut limit) = (Vec::new(), String::new(), PAGE_SIZE);
        loop {
            let call = list_call(&resource, collection.namespace.as_deref(), selector, limit)
                .query("continue", &next);
            let mut page = match self.send_about(collection, &call).await {
                Err(failure) if failure.error.reason() == Some(&Reason::Expired) && !next.is_empty() => {
                    (objects, next, limit) = (Vec::new(), String::new(), "");
                    continue;
                }
                page => page?,
            };
            for mut item in
                page.get_mut("items").and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default()
            {
                if let Some(fields) = item.as_object_mut() {
                    fields.insert("apiVersion".into(), resource.api_version.as_str().into());
                    fields.insert("kind".into(), resource.kind.as_str().into());
                }
                objects.push(Object::new(item)?);
            }
            next = text(&page["metadata"]["continue"]).into();
            if next.is_empty() {
                return Ok((objects, text(&page["metadata"]["resourceVersion"]).into()));
            }
        }
    }

    /// Fails with [`Reason::AlreadyExists`] if another writer made the object.
    pub async fn create(&self, object: &Object) -> Result<Object, Error> {
        self.create_as(object, "", false).await
    }

    pub(crate) async fn create_as(
        &self,
        object: &Object,
        manager: &str,
        dry_run: bool,
    ) -> Result<Object, Error> {
        let mut object = object.clone();
        self.scope(&mut object).await?;
        if object.name().is_empty() {
            // Were the server to choose the name, a retry could make a second object.
            let prefix: String = text(&object["metadata"]["generateName"]).chars().take(58).collect();
            let suffix: String = std::iter::repeat_with(fastrand::lowercase).take(5).collect();
            object.set(&["metadata", "name"], format!("{prefix}{suffix}").into());
        }
        let reference = object.reference();
        let url = self.resolve(object.api_version(), object.kind()).await?.collection_url(object.namespace());
        let call = Call::new(Method::POST, format!("create {reference}"), url).query("fieldManager", manager);
        self.write(&object, &call.dry_run(dry_run).body(JSON, object.kind(), &object)).await
    }

    /// Guarded by the object's `resourceVersion`, if it has one: a stale one fails with [`Reason::Conflict`].
    pub async fn replace(&self, object: &Object) -> Result<Object, Error> {
        let call = self.call(Method::PUT, "replace", &object.reference()).await?;
        self.write(object, &call.body(JSON, object.kind(), object)).await
    }

    /// Replaces an object that has a `resourceVersion`, and creates any other. Either conflicts with another writer.
    pub(crate) async fn store(&self, object: &Object) -> Result<Object, Error> {
        if object.resource_version().is_some() {
            self.replace(object).await
        } else {
            self.create(object).await
        }
    }

    /// Patches as the field manager `gco-patch`. A JSON patch takes effect once, however often it is retried.
    pub async fn patch(&self, reference: &ObjectRef, patch: &Patch) -> Result<Object, Error> {
        let (content_type, body) = match patch {
            Patch::Json(operations) => return self.patch_once(reference, operations).await,
            Patch::Merge(body) => ("application/merge-patch+json", body),
            Patch::Strategic(body) => ("application/strategic-merge-patch+json", body),
        };
        match self.send_patch(reference, content_type, body).await {
            Ok(answer) => Object::new(answer),
            Err(failure) if failure.error.is_conflict() => self.recover(reference, failure, body).await,
            Err(failure) => Err(failure.error),
        }
    }

    /// Sets annotations, or with null removes them, on exactly this object. One that has gone is no error.
    pub async fn annotate(&self, live: &Object, annotations: Value) -> Result<(), Error> {
        let patch = Patch::Merge(json!({"metadata": {"uid": live.uid(), "annotations": annotations}}));
        self.patch_if_present(&live.reference(), &patch).await
    }

    /// As [`Self::patch`], but an object that is gone is no error.
    pub async fn patch_if_present(&self, reference: &ObjectRef, patch: &Patch) -> Result<(), Error> {
        match self.patch(reference, patch).await {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    /// Guards the patch by resource version, because a retry of operations such as "append" would repeat them.
    async fn patch_once(&self, reference: &ObjectRef, operations: &Value) -> Result<Object, Error> {
        let parsed: json_patch::Patch = serde_json::from_value(operations.clone()).map_err(|_| {
            Error::InvalidInput(format!(
                "a JSON patch of {reference} must be an array of operations with op and path"
            ))
        })?;
        let (deadline, mut backoff) = (self.deadline(), Backoff::default());
        let has_own_guard =
            items(operations).iter().any(|operation| operation["path"] == "/metadata/resourceVersion");
        loop {
            let call = self.call(Method::GET, "patch", reference).await?;
            let mut expected = self.send_about(reference, &call).await?;
            let mut guarded = vec![version_guard(text(&expected["metadata"]["resourceVersion"]))];
            guarded.extend_from_slice(items(operations));
            let mut failure = match self.send_patch(reference, JSON_PATCH, &guarded.into()).await {
                Ok(answer) => return Object::new(answer),
                Err(failure) => failure,
            };
            failure.may_have_landed &= json_patch::patch(&mut expected, &parsed).is_ok();
            // `recover` checks only the fields that should be present, so removals are checked here.
            let removed = items(operations).iter().filter(|operation| operation["op"] == "remove");
            let removed: Vec<_> = removed.map(|operation| text(&operation["path"])).collect();
            let conflict = failure.error.clone();
            let removals_agree = |live: &Object| {
                removed.iter().all(|path| live.pointer(path).is_some() == expected.pointer(path).is_some())
            };
            let error = match self.recover(reference, failure, &expected).await {
                Ok(live) if removals_agree(&live) => return Ok(live),
                Ok(_) => conflict,
                Err(error) => error,
            };
            if !error.is_conflict() || has_own_guard || !backoff.pause(deadline).await {
                return Err(error);
            }
        }
    }

    pub(crate) async fn send_patch(
        &self,
        reference: &ObjectRef,
        content_type: &'static str,
        body: &Value,
    ) -> Result<Value, CallError> {
        let unsent = |error| CallError { error, may_have_landed: false };
        let call = self
            .call(Method::PATCH, "patch", reference)
            .await
            .map_err(unsent)?
            .query("fieldManager", PATCH_MANAGER);
        self.send_about(reference, &call.body(content_type, &reference.kind, body)).await
    }

    async fn write(&self, object: &Object, call: &Call) -> Result<Object, Error> {
        let reference = object.reference();
        match self.send_about(&reference, call).await {
            Ok(answer) => Object::new(answer),
            Err(failure) if failure.error.is_conflict() && failure.may_have_landed => {
                let mut expected = object.clone();
                crate::secret::fold_string_data(&mut expected);
                self.recover(&reference, failure, &expected).await
            }
            Err(failure) => Err(failure.error),
        }
    }

    /// Succeeds if an earlier try of the failed write turns out to have landed.
    async fn recover(
        &self,
        reference: &ObjectRef,
        failure: CallError,
        written: &Value,
    ) -> Result<Object, Error> {
        if failure.may_have_landed
            && let Some(live) = self.get(reference).await?
        {
            let mut written = written.clone();
            for volatile in
                ["/status", "/metadata/resourceVersion", "/metadata/generation", "/metadata/managedFields"]
            {
                crate::json::remove_pointer(&mut written, volatile);
            }
            if covers(&live, &written) {
                return Ok(live);
            }
        }
        Err(failure.error)
    }

    /// A request for one object. `verb` is for messages, as in "cannot delete Pod/default/web".
    pub(crate) async fn call(
        &self,
        method: Method,
        verb: &str,
        reference: &ObjectRef,
    ) -> Result<Call, Error> {
        let namespace = reference.namespace.as_deref().filter(|name| !name.is_empty());
        let namespace = namespace.unwrap_or(self.default_namespace());
        for part in [&reference.name, namespace] {
            if matches!(part, "" | "." | "..") || part.contains(['/', '%']) {
                return Err(Error::InvalidInput(format!("{reference}: {part:?} is not a valid name")));
            }
        }
        let resource = self.resolve(&reference.api_version, &reference.kind).await?;
        let url = resource.object_url(Some(namespace), &reference.name);
        Ok(Call::new(method, format!("{verb} {reference}"), url))
    }

    /// Sends a call, and tells a missing object from a kind that vanished since it was cached.
    pub(crate) async fn send_about(&self, reference: &ObjectRef, call: &Call) -> Result<Value, CallError> {
        let mut answer = self.send(call).await;
        if let Err(failure) = &mut answer
            && matches!(&failure.error, Error::Api(api) if api.unknown_path)
        {
            self.shared.discovery.forget(&reference.api_version);
            if let Err(error) = self.resolve(&reference.api_version, &reference.kind).await {
                failure.error = error;
            }
        }
        answer
    }
}

pub(crate) fn list_call(
    resource: &ApiResource,
    namespace: Option<&str>,
    selector: &Selector,
    limit: &str,
) -> Call {
    let call = Call::get(format!("list {}", resource.plural), resource.collection_url(namespace));
    selector.narrow(call).query("limit", limit).accept(if selector.metadata_only {
        METADATA_LIST
    } else {
        JSON
    })
}

/// A JSON patch operation that makes the patch conflict if the object has changed.
pub(crate) fn version_guard(resource_version: &str) -> Value {
    json!({"op": "replace", "path": "/metadata/resourceVersion", "value": resource_version})
}
