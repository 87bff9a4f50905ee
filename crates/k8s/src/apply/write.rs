//! Sends one object: by server-side apply, or client-side where the server refuses only the apply.

use gco_resume::Backoff;
use http::Method;
use serde_json::{Value, json};

use super::merge::{self, Sets};
use super::ownership::Owners;
use super::{ApplyOptions, Batch, SHORT_RETRY_TIMEOUT, estimate};
use crate::drift::{HPA_ANNOTATION, Prepared, prepare};
use crate::fieldset::{self, field};
use crate::json::items;
use crate::transport::Call;
use crate::verbs::{JSON_PATCH, version_guard};
use crate::{Cluster, Drift, Error, FieldChange, LastApplied, Object, Reason, Selector, managers, status};

/// An object that is ready to be sent.
pub(super) struct Write<'a> {
    pub cluster: Cluster,
    pub dry_run: bool,
    batch: &'a Batch,
    options: &'a ApplyOptions,
    desired: &'a Object,
    prepared: Prepared,
    /// The fields that we give up, so that they keep their values.
    released: Vec<Vec<String>>,
}

impl<'a> Write<'a> {
    pub async fn new(
        cluster: &Cluster,
        batch: &'a Batch,
        (desired, live, last): (&'a Object, Option<&Object>, LastApplied<'_>),
        options: &'a ApplyOptions,
    ) -> Result<Self, Error> {
        let mut prepared = prepare(desired, live, &options.manager, last)?;
        if !matches!(last, LastApplied::Same) {
            prepared.drift.clear();
        }
        // A strict write lets the server judge: its OpenAPI document lags behind a CRD that has just gained the field.
        if !options.strict {
            cluster.excuse_undeclared(&mut prepared).await?;
        }
        let cluster = cluster.clone();
        Ok(Self { cluster, dry_run: false, batch, options, desired, prepared, released: Vec::new() })
    }

    pub fn body(&self) -> &Object {
        &self.prepared.body
    }

    pub fn body_mut(&mut self) -> &mut Object {
        &mut self.prepared.body
    }

    pub fn drift(&self) -> Vec<Drift> {
        self.prepared.drift.iter().map(|(_, drift)| drift.clone()).collect()
    }

    pub async fn create(&mut self) -> Result<Object, Error> {
        let refusal = match self.submit().await {
            Err(error) if self.may_pass_client_side(&error) => error,
            answer => return answer,
        };
        let answer = self.cluster.create_as(self.body(), &self.options.manager, self.dry_run).await;
        self.conclude(refusal, answer)
    }

    /// One apply, which the server refuses as a conflict if the object exists.
    pub async fn create_only(&mut self) -> Result<Object, Error> {
        self.cluster.scope(&mut self.prepared.body).await?;
        // No stored object has this version, and the server disregards the version of one that it creates.
        self.body_mut().set(&["metadata", "resourceVersion"], "1".into());
        self.apply(self.body()).await
    }

    pub async fn update(&mut self, live: &Object) -> Result<Object, Error> {
        let mut live = self.tracked(live).await?;
        self.settle_replicas(&live).await?;
        let refusal = match self.try_update(&mut live).await {
            Err(error) if matches!(error.reason(), Some(Reason::Immutable(_))) => error,
            answer => return answer,
        };
        let filled_in = self.owners(&live).filled_in(self.prepared.versions(&live), self.desired);
        if filled_in.is_empty() {
            return Err(refusal);
        }
        self.released.extend(filled_in);
        self.try_update(&mut live).await
    }

    /// `live` with `managedFields`. If they were erased, an empty apply makes the server list every field again.
    async fn tracked(&self, live: &Object) -> Result<Object, Error> {
        if live.managers().next().is_some() || self.prepared.last.is_null() {
            return Ok(live.clone());
        }
        let metadata = json!({"name": live.name(), "namespace": live.namespace()});
        let nothing = json!({"apiVersion": live.api_version(), "kind": live.kind(), "metadata": metadata});
        self.apply(&Object::new(nothing)?).await
    }

    /// Leaves the replica count to an autoscaler, if there is or will be one.
    async fn settle_replicas(&mut self, live: &Object) -> Result<(), Error> {
        if let Some(replicas) = self.prepared.contested_replicas.take()
            && !self.is_autoscaled(live).await?
        {
            self.body_mut().set(&["spec", "replicas"], replicas);
        }
        let path = vec![field("spec"), field("replicas")];
        if self.body()["spec"]["replicas"].is_null()
            && live["spec"]["replicas"].is_number()
            && fieldset::at(self.owners(live).ours(), &path).is_some()
            && (self.desired.annotation(HPA_ANNOTATION) == Some("true") || self.is_autoscaled(live).await?)
        {
            self.body_mut().remove(&["spec", "replicas"]);
            self.released.push(path);
        }
        Ok(())
    }

    /// If HPAs may not be listed, assume that one targets the object, which leaves the replica count alone.
    async fn is_autoscaled(&self, live: &Object) -> Result<bool, Error> {
        let scales = |autoscaler: &Object| {
            let target = &autoscaler["spec"]["scaleTargetRef"];
            // KEDA's ScaledObject may leave the kind out.
            target["kind"].as_str().unwrap_or("Deployment") == live.kind()
                && target["name"] == live.name()
                && autoscaler.namespace().is_none_or(|namespace| Some(namespace) == live.namespace())
        };
        if self.batch.autoscalers.iter().any(scales) {
            return Ok(true);
        }
        let all = Selector::default();
        match self.cluster.list("autoscaling/v2", "HorizontalPodAutoscaler", live.namespace(), &all).await {
            Err(error) if error.is_denied() => Ok(true),
            autoscalers => Ok(autoscalers?.iter().any(scales)),
        }
    }

    /// Who should own what when the body is applied over `live`.
    fn owners(&self, live: &Object) -> Owners {
        let (ApplyOptions { manager, predecessors, .. }, versions) =
            (self.options, self.prepared.versions(live));
        let migrated = managers::migrated(live, manager, predecessors);
        let entries = migrated.as_deref().unwrap_or(items(&live["metadata"]["managedFields"]));
        let mut owners = Owners::new(entries, manager, live.api_version());
        self.prepared.inherit(&mut owners, live);
        owners.claim_obsolete(live, versions);
        self.released.iter().for_each(|path| owners.release(path));
        owners
    }

    /// The `managedFields` that the apply needs; `None` if `live` has them.
    fn reassigned(&self, live: &Object) -> Option<Vec<Value>> {
        let present = items(&live["metadata"]["managedFields"]);
        let present = Owners::new(present, &self.options.manager, live.api_version()).into_entries("Apply");
        Some(self.owners(live).into_entries("Apply")).filter(|wanted| *wanted != present)
    }

    async fn try_update(&mut self, live: &mut Object) -> Result<Object, Error> {
        // A dry run cannot move fields between managers, so only a client-side one shows what the apply would do.
        let foresee = self.dry_run && self.reassigned(live).is_some();
        if !self.dry_run {
            *live = self.cluster.rewrite_managers(live.clone(), |live| self.reassigned(live)).await?;
        }
        let refusal = match self.submit().await {
            Err(error) if self.may_pass_client_side(&error) => error,
            Err(error) if foresee && matches!(error.reason(), Some(Reason::Immutable(_))) => error,
            Ok(_) if foresee => return self.overwrite(live, &[]).await,
            answer => return answer,
        };
        let mut answer = self.overwrite(live, &[]).await;
        if foresee && answer.is_ok() && status::list_fault(refusal.server_message()).is_none() {
            return answer;
        }
        if let Err(error) = &answer
            && error.reason() == Some(&Reason::Invalid)
            && self.merged(live, error.refused_fields()) != self.merged(live, &[])
        {
            answer = self.overwrite(live, error.refused_fields()).await;
            // The clash is gone, so the next apply will pass. It must not conflict with this write.
            if let (Ok(written), false) = (&answer, self.dry_run) {
                self.cluster.take_over(written.clone(), self.options).await?;
            }
        }
        self.conclude(refusal, answer)
    }

    fn may_pass_client_side(&self, refusal: &Error) -> bool {
        refusal.reason() == Some(&Reason::Invalid)
            && (!self.options.strict || status::undeclared_fields(refusal.server_message()).is_empty())
    }

    /// Warns that a client-side write was needed, or picks the more telling of the two refusals.
    fn conclude(&self, refusal: Error, answer: Result<Object, Error>) -> Result<Object, Error> {
        let list_fault = status::list_fault(refusal.server_message());
        match &answer {
            Ok(_) => {
                let (object, why) =
                    (self.desired.reference(), list_fault.unwrap_or(refusal.server_message()));
                self.batch.warn(format!(
                    "{object} is written client-side, as server-side apply refuses it ({why})"
                ));
                answer
            }
            Err(error) if error.reason() == Some(&Reason::Invalid) && list_fault.is_none() => Err(refusal),
            Err(_) => answer,
        }
    }

    /// `live` as the apply should leave it, but exactly as the body has it around the `refused` fields.
    fn merged(&self, live: &Object, refused: &[String]) -> Value {
        let owners = self.owners(live);
        let mut merged = merge::mapping(
            live,
            self.body(),
            Sets { ours: Some(owners.ours()), theirs: Some(&owners.theirs()) },
        );
        for path in refused {
            merge::overwrite_around(&mut merged, self.body(), path);
        }
        // As after any client-side write, so that both Helms know how to continue.
        merged["metadata"]["managedFields"] = owners.into_entries("Update").into();
        merged
    }

    /// What [`Self::update`] would change, as far as the client can tell.
    pub fn estimate(&self, live: &Object) -> Result<Vec<FieldChange>, Error> {
        let merged = Object::new(self.merged(live, &[]))?;
        Ok(estimate::fields(live, &merged, &self.prepared.last, self.body()))
    }

    /// Replaces the object with [`Self::merged`]. It is sent as a patch, which needs no other right than an apply.
    async fn overwrite(&self, live: &mut Object, refused: &[String]) -> Result<Object, Error> {
        let (cluster, reference) = (&self.cluster, self.body().reference());
        let (deadline, mut backoff) = (cluster.deadline(), Backoff::default());
        loop {
            let patch = json!([{"op": "replace", "path": "", "value": self.merged(live, refused)}]);
            let call = self.patch(self.body()).await?.body(JSON_PATCH, &reference.kind, &patch);
            match cluster.send_about(&reference, &call).await.map_err(Error::from) {
                Err(error) if error.is_conflict() && backoff.pause(deadline).await => {
                    *live = cluster
                        .get(&reference)
                        .await?
                        .ok_or_else(|| Error::Contended(reference.to_string()))?;
                }
                answer => return Object::new(answer?),
            }
        }
    }

    /// Applies the body. Unless the options are strict, the fields that the kind does not have are left out.
    async fn submit(&mut self) -> Result<Object, Error> {
        self.cluster.scope(&mut self.prepared.body).await?;
        loop {
            let error = match self.apply(self.body()).await {
                // Server-side apply refuses undeclared fields even when told to ignore them.
                Err(error) if !self.options.strict => error,
                answer => return answer,
            };
            let mut dropped = status::undeclared_fields(error.server_message());
            dropped.retain(|path| remove_field(self.prepared.body.value_mut(), path));
            if dropped.is_empty() {
                return Err(error);
            }
            for path in dropped {
                let (object, path) = (self.desired.reference(), path.trim_start_matches('.'));
                self.batch.warn(format!("{object}: {path} is left out, as the cluster knows no such field"));
            }
        }
    }

    /// Sends a server-side apply, and briefly retries a conflict or a namespace that is not ready for use.
    async fn apply(&self, body: &Object) -> Result<Object, Error> {
        let reference = body.reference();
        let (settled, mut backoff) =
            (self.cluster.within(SHORT_RETRY_TIMEOUT).deadline(), Backoff::default());
        loop {
            let call = self.patch(body).await?.query("force", "true");
            let call = call.body("application/apply-patch+yaml", &reference.kind, body);
            let error = match self.cluster.send_about(&reference, &call).await {
                Ok(answer) => return Object::new(answer),
                Err(failure) => failure.error,
            };
            let is_temporary =
                error.is_conflict() || status::is_namespace_initializing(error.server_message());
            if !is_temporary || !backoff.pause(settled).await {
                return Err(error);
            }
        }
    }

    async fn patch(&self, object: &Object) -> Result<Call, Error> {
        let call = self.cluster.call(Method::PATCH, "apply", &object.reference()).await?;
        let validation = if self.options.strict { "Strict" } else { "Ignore" };
        Ok(call
            .query("fieldManager", &self.options.manager)
            .query("fieldValidation", validation)
            .dry_run(self.dry_run))
    }
}

impl Cluster {
    /// `rewritten` gives the new `managedFields`, or `None` once they are as wanted. Returns the object as last seen.
    pub(super) async fn rewrite_managers(
        &self,
        mut live: Object,
        rewritten: impl Fn(&Object) -> Option<Vec<Value>>,
    ) -> Result<Object, Error> {
        let (reference, deadline, mut backoff) = (live.reference(), self.deadline(), Backoff::default());
        while let Some(mut entries) = rewritten(&live) {
            // The server ignores an empty list, and reads one empty entry as none.
            entries.extend(entries.is_empty().then(fieldset::empty));
            let patch = json!([
                version_guard(live.resource_version().unwrap_or_default()),
                {"op": "add", "path": "/metadata/managedFields", "value": entries},
            ]);
            match self.send_patch(&reference, JSON_PATCH, &patch).await.map_err(Error::from) {
                Err(error) if error.is_conflict() && backoff.pause(deadline).await => {}
                Err(error) if error.is_not_found() => break,
                answer => return Object::new(answer?),
            }
            let Some(newer) = self.get(&reference).await? else { break };
            live = newer;
        }
        Ok(live)
    }
}

/// Removes the field at a path as the server spells it, such as `.spec.ports[port=80,protocol="TCP"].colour`.
fn remove_field(value: &mut Value, path: &str) -> bool {
    if let Some((selector, rest)) = path.strip_prefix('[').and_then(|path| path.split_once(']')) {
        let is_selected = |item: &Value| {
            let mut keys = selector.split(',').filter_map(|pair| pair.split_once('='));
            keys.all(|(key, wanted)| {
                item.get(key).is_none_or(|given| wanted.parse::<Value>().is_ok_and(|v| v == *given))
            })
        };
        let index = selector.parse().ok().or_else(|| items(value).iter().position(is_selected));
        return index
            .and_then(|index: usize| value.get_mut(index))
            .is_some_and(|item| remove_field(item, rest));
    }
    let (Some(path), Some(fields)) = (path.strip_prefix('.'), value.as_object_mut()) else { return false };
    fields.remove(path).is_some()
        || fields
            .iter_mut()
            .any(|(key, child)| path.strip_prefix(key.as_str()).is_some_and(|rest| remove_field(child, rest)))
}
