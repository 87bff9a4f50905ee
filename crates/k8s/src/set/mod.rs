//! Sets of objects with one owner and a recorded inventory.
//!
//! - An object enters the inventory before it is written, and leaves it only once it is gone or given up.
//! - Each object names its owner in an annotation. A set deletes only members that are still its own.
//! - An apply prunes only if every object was applied.

mod converge;
mod hold;
mod inspect;
mod inventory;
mod order;
mod remove;

use std::sync::Arc;
use std::time::Duration;

pub use self::hold::Held;
use self::inventory::Member;
use crate::annotations::OWNER_ANNOTATION;
use crate::{
    Action, ApplyOptions, Cluster, Drift, Error, Object, ObjectRef, Propagation, Provenance, Readiness,
    summarize,
};

const MANAGER: &str = "gco";

/// Chooses the members that a [`Removal`] applies to.
pub type ObjectFilter = Arc<dyn Fn(&ObjectRef) -> bool + Send + Sync>;
type AdoptionRule = Arc<dyn Fn(&Object) -> bool + Send + Sync>;

/// The set that last applied a live object.
pub fn owner_of(live: &Object) -> Option<&str> {
    live.annotation(OWNER_ANNOTATION)
}

/// The objects of one owner. Two workers must not change the same set at once.
#[derive(Debug, Clone)]
pub struct ObjectSet {
    cluster: Cluster,
    owner: String,
    namespace: String,
    change: Option<u64>,
    recovered: Arc<[Member]>,
}

/// How [`ObjectSet::apply`] applies and prunes.
#[derive(Clone)]
pub struct SetOptions {
    /// By default, [`ApplyOptions::new`] for the field manager `gco`.
    pub apply: ApplyOptions,
    /// Whether a live object that is not this set's may be taken over. By default, any may.
    pub adopt: Option<AdoptionRule>,
    /// How long to wait for a kind that the cluster does not serve yet. 30 seconds by default, and never more than
    /// half the time to the deadline.
    pub kind_timeout: Duration,
    /// How to remove the objects that left the set, once all others are applied. `None` keeps them recorded.
    pub prune: Option<Removal>,
}

impl Default for SetOptions {
    fn default() -> Self {
        Self {
            apply: ApplyOptions::new(MANAGER),
            adopt: None,
            kind_timeout: Duration::from_secs(30),
            prune: Some(Removal::default()),
        }
    }
}

/// Which members to remove, and how.
#[derive(Clone, Default)]
pub struct Removal {
    /// Members that this rejects are not touched, and stay recorded.
    pub only: Option<ObjectFilter>,
    /// Also delete objects that hold data, rather than leave them and forget them.
    pub delete_data: bool,
    /// Leave every object, and only give up its ownership.
    pub orphan: bool,
    /// Leave the objects that existed before the set took them over, as a rollback should.
    pub keep_adopted: bool,
    /// Give an object back to the set that it was taken from, if that still records it.
    pub hand_back: bool,
    /// What becomes of a deleted member's dependants. In the background by default.
    pub propagation: Propagation,
}

impl Removal {
    /// The default removal, limited to the members that `filter` accepts.
    pub fn only(filter: impl Fn(&ObjectRef) -> bool + Send + Sync + 'static) -> Self {
        Self { only: Some(Arc::new(filter)), ..Self::default() }
    }
}

/// What happened to one object of a set.
#[derive(Debug, Clone)]
pub struct Outcome {
    /// The object that was applied or removed.
    pub object: ObjectRef,
    /// What was done, or why it could not be.
    pub result: Result<Action, Error>,
    /// The hand edits that were repaired.
    pub drift: Vec<Drift>,
}

impl Outcome {
    fn new(object: ObjectRef, result: Result<Action, Error>) -> Self {
        Self { object, result, drift: Vec::new() }
    }
}

/// What one call did. Work finished by an earlier call shows as unchanged, or not at all.
#[derive(Debug, Clone, Default)]
pub struct Report {
    /// One for each desired object, in the order given.
    pub applied: Vec<Outcome>,
    /// One for each member that was due to leave. It ends with the first batch in which one could not.
    pub removed: Vec<Outcome>,
}

impl Report {
    /// Each object that could not be applied or removed, with the reason.
    pub fn errors(&self) -> impl Iterator<Item = (&ObjectRef, &Error)> {
        let outcomes = self.applied.iter().chain(&self.removed);
        outcomes.filter_map(|outcome| Some((&outcome.object, outcome.result.as_ref().err()?)))
    }

    /// The first few errors as one message, or `None` if all went well.
    pub fn failure(&self) -> Option<String> {
        let describe = |(object, error): (&ObjectRef, &Error)| match error.to_string() {
            message if message.contains(&object.name) => message,
            message => format!("{object}: {message}"),
        };
        let mut errors: Vec<_> = self.errors().collect();
        errors.sort_by_key(|(_, error)| error.is_transient());
        Some(summarize(errors.into_iter().map(describe))).filter(|text| !text.is_empty())
    }

    /// Pending if every error may yet clear up; an error if the worker lost its right to write.
    fn conclude(self) -> Result<crate::Progress<Self>, Error> {
        if let Some((_, error)) = self.errors().find(|(_, error)| error.is_gate_closed()) {
            return Err(error.clone());
        }
        Ok(match self.failure().filter(|_| self.errors().all(|(_, error)| error.is_transient())) {
            Some(awaited) => crate::Progress::Pending(awaited),
            None => crate::Progress::Done(self),
        })
    }
}

/// The state of one desired object, from [`ObjectSet::verify`].
#[derive(Debug, Clone)]
pub struct Finding {
    /// The object that was checked.
    pub object: ObjectRef,
    /// Whether it exists.
    pub present: bool,
    /// The live object was last applied from this very manifest, by this set.
    pub current: bool,
    /// Its hand edits. Empty unless it is `current`.
    pub drift: Vec<Drift>,
    /// At the level asked for, with the cause if it is not ready.
    pub readiness: Readiness,
}

impl Finding {
    /// What is wrong, naming the object; `None` if nothing is.
    pub fn problem(&self) -> Option<String> {
        let problem = match &self.readiness {
            Readiness::Waiting(why) | Readiness::Failed(why) => format!("is not ready: {why}"),
            Readiness::Ready if !self.current => "was last applied from a different manifest".into(),
            Readiness::Ready if self.drift.is_empty() => return None,
            Readiness::Ready => format!("has drifted: {}", summarize(&self.drift)),
        };
        Some(format!("{} {problem}", self.object))
    }
}

impl ObjectSet {
    /// `owner` is any text that tells this set from all others in the cluster.
    pub fn new(cluster: &Cluster, owner: &str) -> Self {
        Self {
            cluster: cluster.clone(),
            owner: owner.into(),
            namespace: "kube-system".into(),
            change: None,
            recovered: Arc::default(),
        }
    }

    /// Keeps the inventory in another namespace than kube-system.
    #[must_use]
    pub fn recorded_in(self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self }
    }

    /// Notes on each new member that this change added it. See [`Self::added_in`].
    #[must_use]
    pub fn in_change(self, change: u64) -> Self {
        Self { change: Some(change), ..self }
    }

    /// What the inventory records, in the order of the manifests.
    pub async fn members(&self) -> Result<Vec<ObjectRef>, Error> {
        self.members_that(|_| true).await
    }

    /// The members that existed before this set took them over.
    pub async fn adopted(&self) -> Result<Vec<ObjectRef>, Error> {
        self.members_that(|member| member.adopted).await
    }

    /// The members that a change added, which its rollback removes.
    pub async fn added_in(&self, change: u64) -> Result<Vec<ObjectRef>, Error> {
        self.members_that(|member| member.added_in == Some(change)).await
    }

    async fn members_that(&self, chosen: impl Fn(&Member) -> bool) -> Result<Vec<ObjectRef>, Error> {
        let inventory = self.load().await?;
        let members = inventory.members().iter().filter(|member| chosen(member));
        Ok(members.map(|member| member.object.clone()).collect())
    }

    /// Where one of this set's objects came from. One that neither the inventory nor an annotation shows the set to
    /// have created counts as foreign, because foreign objects are deleted less.
    pub async fn provenance(&self, live: &Object) -> Result<Provenance, Error> {
        let inventory = self.load().await?;
        let recorded = inventory.member(&live.reference()).filter(|member| member.is(live, &self.owner));
        Ok(recorded.map_or_else(|| Member::rebuilt(live).provenance(), Member::provenance))
    }

    /// Recovers from a lost inventory: while there is none, those of `objects` that name this set as their owner count
    /// as its members.
    #[must_use]
    pub fn recovered_from(self, objects: &[Object]) -> Self {
        // Also require one of our field managers, because controllers copy the owner annotation to what they make, as
        // from a Deployment to its ReplicaSets.
        let is_ours = |live: &&Object| {
            owner_of(live) == Some(&self.owner)
                && live.managers().any(|manager| matches!(manager, MANAGER | crate::verbs::PATCH_MANAGER))
        };
        Self { recovered: objects.iter().filter(is_ours).map(Member::rebuilt).collect(), ..self }
    }

    /// Stores the members from [`Self::recovered_from`].
    pub async fn rebuild(&self) -> Result<(), Error> {
        self.save(&mut self.load().await?).await
    }

    /// Whether [`Self::adopted`] lists any member.
    pub async fn has_adopted(&self) -> Result<bool, Error> {
        Ok(!self.adopted().await?.is_empty())
    }

    fn until(&self, deadline: tokio::time::Instant) -> Self {
        Self { cluster: self.cluster.with_deadline(deadline), ..self.clone() }
    }
}
