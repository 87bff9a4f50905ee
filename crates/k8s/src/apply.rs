//! Converging one object by server-side apply.

use std::time::Duration;

use gco_resume::Backoff;
use http::Method;
use serde::Serialize;
use serde_json::{Value, json};

use crate::drift::{Prepared, prepare};
use crate::json::items;
use crate::verbs::{JSON_PATCH, version_guard};
use crate::{
    Cluster, DELETE_DATA_ANNOTATION, Drift, Error, Fate, FieldChange, LastApplied, Leaving, Object,
    ObjectRef, Propagation, RECREATE_ANNOTATION, Reason, Selector, holds_data, managers, status,
};

/// How long to retry an error that usually clears up within moments.
pub(crate) const SHORT_RETRY_TIMEOUT: Duration = Duration::from_secs(10);

/// How to apply an object. [`Self::new`] gives the defaults.
#[derive(Debug, Clone)]
pub struct ApplyOptions {
    /// The field manager. Its earlier client-side writes are always taken over.
    pub manager: String,
    /// Managers whose fields become ours before a write, so that those which we leave out are removed.
    pub predecessors: Vec<String>,
    /// Refuse unknown fields, rather than drop them.
    pub strict: bool,
    /// Recreate an object when an immutable field changes. Those that hold data need [`RECREATE_ANNOTATION`].
    pub recreate: bool,
    /// This is a rollback, so the live object's [`RECREATE_ANNOTATION`] counts too: if a change had to recreate the
    /// object, so does undoing it.
    pub undoing: bool,
}

impl ApplyOptions {
    /// Strict, never recreating, and taking over from `kubectl create` and `kubectl apply`.
    pub fn new(manager: &str) -> Self {
        let predecessors = ["kubectl-create", "kubectl-client-side-apply", "before-first-apply"];
        Self {
            manager: manager.into(),
            predecessors: predecessors.map(Into::into).into(),
            strict: true,
            recreate: false,
            undoing: false,
        }
    }

    pub(crate) fn may_recreate(&self, object: &Object, live: &Object) -> bool {
        let undone =
            live.annotation(RECREATE_ANNOTATION).filter(|allowed| self.undoing && *allowed == "true");
        match undone.or(object.annotation(RECREATE_ANNOTATION)) {
            Some(allowed) => allowed == "true",
            None => self.recreate && !holds_data(&object.reference()),
        }
    }
}

/// What happened to an object, or in a plan what would.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    /// It already matched.
    Unchanged,
    /// It did not exist.
    Created,
    /// It was changed in place.
    Updated,
    /// Only hand edits were undone.
    Repaired,
    /// It was deleted and made anew, because it could not be changed in place.
    Recreated,
    /// It was pruned, or went with an object that was.
    Deleted,
    /// It was due to be deleted, but was gone already.
    Absent,
    /// It left a set but stays in the cluster: it holds data, or someone else has it.
    Kept,
}

/// The result of [`Cluster::apply`].
#[derive(Debug, Clone)]
pub struct Applied {
    /// What the apply did.
    pub action: Action,
    /// The object as the cluster has it now.
    pub live: Object,
    /// The hand edits that were repaired.
    pub drift: Vec<Drift>,
}

/// One entry of a plan.
#[derive(Debug, Clone, Serialize)]
pub struct Change {
    /// The object that would change.
    pub object: ObjectRef,
    /// What would happen to it.
    pub action: Action,
    /// The fields that would change, with Secret values masked. Empty for a deletion.
    pub fields: Vec<FieldChange>,
    /// The hand edits that would be repaired.
    pub drift: Vec<Drift>,
    /// Why the change would be refused; `None` if nothing shows that it would.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
}

impl Change {
    /// A change with no fields, drift or refusal.
    pub fn new(object: ObjectRef, action: Action) -> Self {
        Self { object, action, fields: Vec::new(), drift: Vec::new(), refusal: None }
    }
}

impl Cluster {
    /// Makes the live object match `desired`, taking fields over by force except from controllers.
    /// Sends no write at all if `desired` is what was last applied and nobody has edited it.
    pub async fn apply(
        &self,
        desired: &Object,
        last: LastApplied<'_>,
        options: &ApplyOptions,
    ) -> Result<Applied, Error> {
        let live = if desired.name().is_empty() { None } else { self.get(&desired.reference()).await? };
        self.apply_over(desired, live, last, options).await
    }

    /// [`Self::apply`], for a caller that has just read the live object.
    pub async fn apply_over(
        &self,
        desired: &Object,
        mut live: Option<Object>,
        last: LastApplied<'_>,
        options: &ApplyOptions,
    ) -> Result<Applied, Error> {
        if desired.name().is_empty() {
            let live = self.create_as(desired, &options.manager, false).await?;
            return Ok(Applied { action: Action::Created, live, drift: Vec::new() });
        }
        if let Some(terminating) = live.take_if(|live| live.is_terminating()) {
            self.await_deleted(&terminating).await?;
        }
        let last = last.compared_with(desired);
        let Prepared { mut body, drift, .. } = self.prepare(desired, live.as_ref(), last, options).await?;
        let Some(live) = live else {
            let live = self.submit(&mut body, options, false).await?;
            return Ok(Applied { action: Action::Created, live, drift });
        };
        if matches!(last, LastApplied::Same) && drift.is_empty() {
            return Ok(Applied { action: Action::Unchanged, live, drift });
        }
        self.take_over(live.clone(), options).await?;
        let (action, live) = match self.submit(&mut body, options, false).await {
            Ok(after) if after.resource_version() == live.resource_version() => (Action::Unchanged, after),
            Ok(after) => (if drift.is_empty() { Action::Updated } else { Action::Repaired }, after),
            Err(error)
                if matches!(error.reason(), Some(Reason::Immutable(_)))
                    && options.may_recreate(desired, &live) =>
            {
                (Action::Recreated, self.recreate(desired, &live, options).await?)
            }
            Err(error) => return Err(error),
        };
        Ok(Applied { action, live, drift })
    }

    pub(crate) async fn prepare(
        &self,
        desired: &Object,
        live: Option<&Object>,
        last: LastApplied<'_>,
        options: &ApplyOptions,
    ) -> Result<Prepared, Error> {
        let mut prepared = prepare(desired, live, &options.manager, last)?;
        if !matches!(last, LastApplied::Same) {
            prepared.drift.clear();
        }
        if let (Some(replicas), Some(live)) = (prepared.contested_replicas.take(), live)
            && !self.is_autoscaled(live).await?
        {
            prepared.body.set(&["spec", "replicas"], replicas);
        }
        Ok(prepared)
    }

    /// Whether an HPA targets the object. If HPAs may not be listed, assume so, which leaves the replica count alone.
    async fn is_autoscaled(&self, live: &Object) -> Result<bool, Error> {
        match self
            .list("autoscaling/v2", "HorizontalPodAutoscaler", live.namespace(), &Selector::default())
            .await
        {
            Err(error) if error.is_denied() => Ok(true),
            autoscalers => Ok(autoscalers?.iter().any(|autoscaler| {
                let target = &autoscaler["spec"]["scaleTargetRef"];
                target["kind"] == live.kind() && target["name"] == live.name()
            })),
        }
    }

    /// Makes the fields of `options.predecessors` the manager's own, so that its next apply removes those it leaves
    /// out.
    pub async fn take_over(&self, live: Object, options: &ApplyOptions) -> Result<(), Error> {
        self.rewrite_managers(live, |live| managers::migrated(live, &options.manager, &options.predecessors))
            .await
    }

    /// Makes the manager the only one of `options.predecessors` to own the fields that it has applied. No field
    /// changes.
    pub async fn stop_sharing_fields(&self, live: &Object, options: &ApplyOptions) -> Result<(), Error> {
        self.rewrite_managers(live.clone(), |live| {
            managers::unshared(live, &options.manager, &options.predecessors)
        })
        .await
    }

    /// `rewritten` gives the new `managedFields`, or `None` once they are as wanted.
    async fn rewrite_managers(
        &self,
        mut live: Object,
        rewritten: impl Fn(&Object) -> Option<Vec<Value>>,
    ) -> Result<(), Error> {
        let (reference, deadline, mut backoff) = (live.reference(), self.deadline(), Backoff::default());
        while let Some(entries) = rewritten(&live) {
            let patch = json!([
                version_guard(live.resource_version().unwrap_or_default()),
                {"op": "replace", "path": "/metadata/managedFields", "value": entries},
            ]);
            match self.send_patch(&reference, JSON_PATCH, &patch).await.map_err(Error::from) {
                Err(error) if error.is_conflict() && backoff.pause(deadline).await => {}
                Err(error) if !error.is_not_found() => return Err(error),
                _ => break,
            }
            let Some(newer) = self.get(&reference).await? else { break };
            live = newer;
        }
        Ok(())
    }

    /// Sends the server-side apply, and briefly retries a conflict or a namespace that is not ready for use.
    pub(crate) async fn submit(
        &self,
        body: &mut Object,
        options: &ApplyOptions,
        dry_run: bool,
    ) -> Result<Object, Error> {
        self.scope(body).await?;
        let reference = body.reference();
        let (settled, mut backoff) = (self.within(SHORT_RETRY_TIMEOUT).deadline(), Backoff::default());
        loop {
            let call = self
                .call(Method::PATCH, "apply", &reference)
                .await?
                .query("fieldManager", &options.manager)
                .query("force", "true")
                .query("fieldValidation", if options.strict { "Strict" } else { "Ignore" })
                .dry_run(dry_run)
                .body("application/apply-patch+yaml", &reference.kind, body);
            let error = match self.send_about(&reference, &call).await {
                Ok(answer) => return Object::new(answer),
                Err(failure) => failure.error,
            };
            // Server-side apply refuses undeclared fields even when told to ignore them.
            let undeclared =
                if options.strict { Vec::new() } else { status::undeclared_fields(error.server_message()) };
            if undeclared.iter().filter(|path| remove_field(body.value_mut(), path)).count() > 0 {
                continue;
            }
            let is_temporary =
                error.is_conflict() || status::is_namespace_initializing(error.server_message());
            if !is_temporary || !backoff.pause(settled).await {
                return Err(error);
            }
        }
    }

    async fn recreate(
        &self,
        desired: &Object,
        live: &Object,
        options: &ApplyOptions,
    ) -> Result<Object, Error> {
        // A Secret keeps the values of its generated keys.
        let source = Some(live).filter(|_| desired.is("", "Secret"));
        let mut body = prepare(desired, source, &options.manager, LastApplied::Unknown)?.body;
        let leaving = self.examine_replacement(live, desired).await?;
        check_replaceable(&leaving)?;
        // Try the new object by a dry run first, so that the old one is not deleted for an invalid one. The server
        // validates before it checks the name, so "already exists" means valid. A Service is exempt, because the dry
        // run fails on the addresses that the live one still holds.
        match self.create_as(&body, &options.manager, true).await {
            Err(error) if !error.is_conflict() && !error.is_denied() && !body.is("", "Service") => {
                return Err(error);
            }
            _ => {}
        }
        self.secure(&[leaving]).await?;
        self.delete(&live.reference(), live.uid(), Propagation::Background).await?;
        self.await_deleted(live).await?;
        self.submit(&mut body, options, false).await
    }

    async fn await_deleted(&self, terminating: &Object) -> Result<(), Error> {
        let progress = self.wait_gone(&terminating.reference(), terminating.uid(), self.deadline()).await?;
        progress
            .done()
            .map_err(|why| Error::Terminating(format!("{}; it must go before it can be made anew", why.0)))
    }
}

/// Fails unless the object may be deleted in order to be made anew.
pub(crate) fn check_replaceable(leaving: &Leaving) -> Result<(), Error> {
    if leaving.fate() == Fate::Delete {
        return Ok(());
    }
    let (object, why) =
        (leaving.live.reference(), leaving.facts.data.as_deref().unwrap_or("it must be kept"));
    let message = format!(
        "{object} cannot be changed in place, and is not recreated because {why}; undo the change, or allow \
         the loss with `delete_data: true` or the annotation {DELETE_DATA_ANNOTATION}: \"true\""
    );
    Err(Error::Custody { message, transient: false })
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
