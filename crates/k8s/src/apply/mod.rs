//! Converging one object.
//!
//! `ownership.rs` settles which fields are ours, and `write.rs` sends the object.

pub(crate) mod body;
mod defaults;
mod estimate;
mod merge;
pub(crate) mod ownership;
mod plan;
mod write;

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::estimate::Estimates;
use self::write::Write;
use crate::{
    Cluster, DELETE_DATA_ANNOTATION, Drift, Error, Fate, FieldChange, LastApplied, Leaving, Object,
    ObjectRef, Propagation, RECREATE_ANNOTATION, Reason, holds_data, managers,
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
    /// Refuse unknown fields, rather than drop them with a warning.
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

    fn may_recreate(&self, object: &Object, live: &Object) -> bool {
        let undone =
            live.annotation(RECREATE_ANNOTATION).filter(|allowed| self.undoing && *allowed == "true");
        match undone.or(object.annotation(RECREATE_ANNOTATION)) {
            Some(allowed) => allowed == "true",
            None => self.recreate && !holds_data(&object.reference()),
        }
    }
}

/// What happened to an object, or in a plan what would.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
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
#[derive(Debug, Clone, Serialize, Deserialize)]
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
        live: Option<Object>,
        last: LastApplied<'_>,
        options: &ApplyOptions,
    ) -> Result<Applied, Error> {
        Batch::default().apply(self, desired, live, last, options).await
    }

    /// Applies an object that is thought to be absent, in one request that cannot overwrite anything.
    ///
    /// `None` if it exists, or if the one try fails in any way. Read it then, and use [`Self::apply_over`].
    pub async fn try_create(&self, desired: &Object, options: &ApplyOptions) -> Option<Object> {
        let (mut cluster, batch) = (self.within(Duration::ZERO), Batch::default());
        cluster.brief = desired.is_crd();
        let mut write =
            Write::new(&cluster, &batch, (desired, None, LastApplied::Unknown), options).await.ok()?;
        let answer = Box::pin(write.create_only()).await.ok()?;
        if !desired.is_crd() {
            return Some(answer);
        }
        // A new CRD has no status yet, and its schema is too large to be worth sending back.
        let mut live = write.body().clone();
        live.remove(&["status"]);
        live.set(&["metadata"], answer["metadata"].clone());
        Some(live)
    }

    /// Makes the fields of `options.predecessors` the manager's own, so that its next apply removes those it leaves
    /// out.
    pub async fn take_over(&self, live: Object, options: &ApplyOptions) -> Result<(), Error> {
        let migrated = |live: &Object| managers::migrated(live, &options.manager, &options.predecessors);
        self.rewrite_managers(live, migrated).await.map(drop)
    }

    /// Makes the manager the only one of `options.predecessors` to own the fields that it has applied. No field
    /// changes.
    pub async fn stop_sharing_fields(&self, live: &Object, options: &ApplyOptions) -> Result<(), Error> {
        let unshared = |live: &Object| managers::unshared(live, &options.manager, &options.predecessors);
        self.rewrite_managers(live.clone(), unshared).await.map(drop)
    }

    async fn await_deleted(&self, terminating: &Object) -> Result<(), Error> {
        let progress = self.wait_gone(&terminating.reference(), terminating.uid(), self.deadline()).await?;
        progress
            .done()
            .map_err(|why| Error::Terminating(format!("{}; it must go before it can be made anew", why.0)))
    }
}

/// Objects that are applied together. One may hand its replica count to an autoscaler among the others, and their
/// warnings are collected.
#[derive(Debug, Default)]
pub struct Batch {
    autoscalers: Vec<Object>,
    warnings: Mutex<BTreeSet<String>>,
}

impl Batch {
    /// A batch for these objects, of which it need not apply all.
    pub fn new<'a>(objects: impl IntoIterator<Item = &'a Object>) -> Self {
        let autoscalers = objects.into_iter().filter(|object| object["spec"]["scaleTargetRef"].is_object());
        Self { autoscalers: autoscalers.cloned().collect(), warnings: Mutex::default() }
    }

    /// What server-side apply has refused since the last call, and what was done instead.
    pub fn take_warnings(&self) -> BTreeSet<String> {
        std::mem::take(&mut self.warnings.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn warn(&self, warning: String) {
        tracing::warn!("{warning}");
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner).insert(warning);
    }

    /// [`Cluster::apply_over`] for one of the objects.
    pub async fn apply(
        &self,
        cluster: &Cluster,
        desired: &Object,
        mut live: Option<Object>,
        last: LastApplied<'_>,
        options: &ApplyOptions,
    ) -> Result<Applied, Error> {
        if desired.name().is_empty() {
            let live = cluster.create_as(desired, &options.manager, false).await?;
            return Ok(Applied { action: Action::Created, live, drift: Vec::new() });
        }
        if let Some(terminating) = live.take_if(|live| live.is_terminating()) {
            cluster.await_deleted(&terminating).await?;
        }
        let last = last.compared_with(desired);
        let mut write = Write::new(cluster, self, (desired, live.as_ref(), last), options).await?;
        let drift = write.drift();
        let Some(live) = live else {
            return Ok(Applied { action: Action::Created, live: Box::pin(write.create()).await?, drift });
        };
        if matches!(last, LastApplied::Same) && drift.is_empty() {
            return Ok(Applied { action: Action::Unchanged, live, drift });
        }
        let (action, live) = match Box::pin(write.update(&live)).await {
            Ok(after) if after.resource_version() == live.resource_version() => (Action::Unchanged, after),
            Ok(after) => (if drift.is_empty() { Action::Updated } else { Action::Repaired }, after),
            Err(error)
                if matches!(error.reason(), Some(Reason::Immutable(_)))
                    && options.may_recreate(desired, &live) =>
            {
                (Action::Recreated, Box::pin(self.recreate(cluster, desired, &live, options)).await?)
            }
            Err(error) => return Err(error),
        };
        Ok(Applied { action, live, drift })
    }

    async fn recreate(
        &self,
        cluster: &Cluster,
        desired: &Object,
        live: &Object,
        options: &ApplyOptions,
    ) -> Result<Object, Error> {
        // A Secret keeps the values of its generated keys.
        let source = Some(live).filter(|_| desired.is("", "Secret"));
        let mut write = Write::new(cluster, self, (desired, source, LastApplied::Unknown), options).await?;
        let leaving = cluster.examine_replacement(live, desired).await?;
        check_replaceable(&leaving)?;
        // Try the new object by a dry run first, so that the old one is not deleted for an invalid one. The server
        // validates before it checks the name, so "already exists" means valid. A Service is exempt, because the dry
        // run fails on the addresses that the live one still holds.
        match cluster.create_as(write.body(), &options.manager, true).await {
            Err(error) if !error.is_conflict() && !error.is_denied() && !desired.is("", "Service") => {
                return Err(error);
            }
            _ => {}
        }
        cluster.secure(&[leaving]).await?;
        cluster.delete(&live.reference(), live.uid(), Propagation::Background).await?;
        cluster.await_deleted(live).await?;
        write.create().await
    }
}

/// Fails unless the object may be deleted in order to be made anew.
fn check_replaceable(leaving: &Leaving) -> Result<(), Error> {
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
