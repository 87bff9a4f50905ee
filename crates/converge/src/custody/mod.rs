//! Gathers the facts that [`gco_k8s::decide`] needs, from the whole project, and carries out what it decides.
//!
//! Invariants:
//! - Every step works through a cluster handle that has a [`ProjectCustodian`], so no release or object set takes
//!   over or deletes an object without asking it.
//! - An object that is not deleted is recorded in the [`kept`] set before its old inventory forgets it.
//! - A plan uses the same custodian, with a [`PlanLog`] in place of writes, so it reaches the same decisions.

mod claims;
mod data;
pub(crate) mod kept;
mod log;
mod takeover;
mod wanted;

use std::sync::Arc;

use async_trait::async_trait;
use gco_k8s::{
    ADOPTED_ANNOTATION, ApplyOptions, Cluster, Custodian, DELETE_DATA_ANNOTATION, Fate, Held, Leaving,
    Object, ObjectSet, Provenance, Takeover, Wanted,
};
use gco_release::ReleaseId;
use serde_json::json;

pub(crate) use self::log::PlanLog;
use crate::phase::Phase;
use crate::state::State;
use crate::wants::RenderCache;
use crate::{Desired, Engine, Error, gateway, installed, names, release};

const POLICY_ANNOTATION: &str = "helm.sh/resource-policy";

/// One step's view of the whole project.
#[derive(Clone)]
pub(crate) struct Project {
    pub engine: Engine,
    /// `None` in a teardown, which wants nothing.
    pub desired: Option<Desired>,
    pub head: Arc<State>,
    pub mode: Mode,
    renders: Arc<RenderCache>,
}

#[derive(Clone)]
pub(crate) enum Mode {
    /// A step of a run or teardown.
    Step,
    /// A step that removes whole releases or manifests. It fails if a chart does not render, since that chart might
    /// want the objects.
    Removal,
    /// A single action, whose input may name only some of the project's releases.
    Direct,
    Plan(Arc<PlanLog>),
}

/// The part of the project that has, or is about to have, some objects.
#[derive(Clone, PartialEq)]
pub(crate) enum Holder {
    Release(ReleaseId),
    /// The CRD bundles of the entry with this name.
    Pinned(String),
    Manifests(Phase),
    /// The custom resources that are deleted ahead of this release.
    Drain(ReleaseId),
    /// Objects that the named holder once dropped.
    Kept(String),
}

impl Project {
    pub fn new(
        engine: &Engine,
        desired: Option<&Desired>,
        head: Arc<State>,
        mode: Mode,
        renders: Arc<RenderCache>,
    ) -> Self {
        Self { engine: engine.clone(), desired: desired.cloned(), head, mode, renders }
    }

    /// Whether the step is part of a stack's rollback.
    pub fn is_undoing(&self) -> bool {
        self.head.undoing && matches!(self.mode, Mode::Step | Mode::Removal)
    }

    /// The key of the entry that has this release, or had it last.
    pub fn entry_name<'a>(&'a self, id: &'a ReleaseId) -> &'a str {
        let entry = self.desired.as_ref().and_then(|desired| release::entry_for(desired.plan(), id));
        let recorded = || self.head.release(id).map(|(key, release)| release.entry_name(key));
        entry.map(|entry| entry.name.as_str()).or_else(recorded).unwrap_or(&id.name)
    }

    /// A handle through which `holder` may take and drop objects.
    pub fn cluster_for(&self, holder: Holder, delete_data: bool) -> Cluster {
        self.engine.cluster.with_custodian(Arc::new(ProjectCustodian {
            project: self.clone(),
            holder,
            delete_data,
        }))
    }

    pub fn manifests(&self, phase: Phase) -> ObjectSet {
        let cluster = self.cluster_for(Holder::Manifests(phase), false);
        self.engine.set_on(&cluster, phase.label()).in_change(self.head.change)
    }

    pub fn pinned(&self, entry: &str) -> ObjectSet {
        self.engine
            .set_on(&self.cluster_for(Holder::Pinned(entry.to_owned()), false), &Engine::pinned_name(entry))
    }

    /// Whether this is a plan, and an earlier step of it deletes the object.
    pub fn plans_to_delete(&self, live: &Object) -> bool {
        self.log().is_some_and(|log| log.is_going(live))
    }

    fn log(&self) -> Option<&PlanLog> {
        if let Mode::Plan(log) = &self.mode { Some(log) } else { None }
    }
}

struct ProjectCustodian {
    project: Project,
    holder: Holder,
    /// The holder's entry allows its data to be deleted.
    delete_data: bool,
}

impl ProjectCustodian {
    /// The holder's entry or step.
    fn holder_name(&self) -> &str {
        match &self.holder {
            Holder::Release(id) | Holder::Drain(id) => self.project.entry_name(id),
            Holder::Pinned(name) | Holder::Kept(name) => name,
            Holder::Manifests(phase) => phase.step(),
        }
    }

    /// What kept objects are recorded as coming from. A key can pass to another release, so it stands only for the
    /// release of that very name.
    fn origin(&self) -> String {
        match &self.holder {
            Holder::Release(id) | Holder::Drain(id) if self.holder_name() != id.name => {
                installed::moved_key(id)
            }
            _ => self.holder_name().to_owned(),
        }
    }

    async fn gather_facts(&self, leaving: &mut [Leaving]) -> Result<(), Error> {
        for Leaving { live, facts, replacing, .. } in leaving.iter_mut() {
            facts.delete_data = self.delete_data || allows_deletion(live);
            facts.protected |= is_protected(live);
            // A release knows which of its Secrets the chart generated.
            let generated = facts.data.take().filter(|_| live.is("", "Secret"));
            facts.data = data::held_in(live).or(generated).filter(|_| !live.is_terminating());
            if *replacing {
                continue;
            }
            facts.undoing |= self.project.is_undoing();
            facts.returns_foreign = !gateway::has_load_balancer(live);
            // Other installers often share the CRDs of a bundle.
            let is_shared = matches!(self.holder, Holder::Pinned(_)) && live.is_crd();
            if is_shared || live.annotation(ADOPTED_ANNOTATION).is_some() {
                facts.provenance = Provenance::Foreign;
            }
            facts.wanted = match self.has_passed_to_a_release(live) {
                true => Wanted::Yes,
                false => self.project.wants(&self.holder, live).await?,
            };
            if facts.wanted == Wanted::Yes
                && facts.data.is_none()
                && self.project.must_be_recreated(&self.holder, live).await?
            {
                facts.wanted = Wanted::No;
            }
        }
        self.examine_containers(leaving).await?;
        for leaving in leaving.iter_mut() {
            self.spare_if_used(leaving).await?;
        }
        if let Some(log) = self.project.log() {
            log.note(leaving, &self.dependants(leaving).await?);
        }
        Ok(())
    }

    /// Even `delete_data` must not take a claim, CRD or Namespace from under an object that stays.
    async fn spare_if_used(&self, leaving: &mut Leaving) -> Result<(), Error> {
        if leaving.fate() == Fate::Delete && !leaving.replacing && self.project.uses(&leaving.live).await? {
            leaving.facts.wanted = Wanted::Yes;
        }
        Ok(())
    }

    /// Whether a release has taken over this set's object. Its apply removes the set's annotation, while the set's
    /// inventory still lists the object.
    fn has_passed_to_a_release(&self, live: &Object) -> bool {
        matches!(self.holder, Holder::Manifests(_) | Holder::Pinned(_))
            && gco_k8s::owner_of(live).is_none()
            && gco_release::release_of(live).is_some()
    }

    async fn hold_what_stays(&self, leaving: &[Leaving]) -> Result<(), Error> {
        let (cluster, origin, mut held) = (&self.project.engine.cluster, self.origin(), Vec::new());
        for leaving in leaving.iter().filter(|leaving| !leaving.replacing) {
            let (live, fate) = (&leaving.live, leaving.fate());
            // Custom resources that a drain leaves belong to others, so they are not recorded as kept.
            if matches!(fate, Fate::Delete | Fate::HandBack)
                || matches!(self.holder, Holder::Drain(_))
                || self.has_passed_to_a_release(live)
            {
                continue;
            }
            if matches!(self.holder, Holder::Release(_)) && self.project.is_applied_by_a_set(live) {
                let fields = ApplyOptions { predecessors: vec!["helm".into()], ..ApplyOptions::new("gco") };
                gco_release::disown(cluster, live).await?;
                cluster.take_over(live.clone(), &fields).await?;
                continue;
            }
            let mut unwanted = leaving.clone();
            unwanted.facts.wanted = Wanted::No;
            held.push((
                Held::new(live.clone(), &origin, unwanted.fate() == Fate::Delete),
                unwanted.facts.provenance,
            ));
        }
        let dependants = self.dependants(leaving).await?;
        let staying = dependants.iter().map(|dependant| &dependant.leaving);
        let staying = staying.filter(|data| !matches!(data.fate(), Fate::Delete | Fate::HandBack));
        let unheld = staying
            .map(|data| &data.live)
            .filter(|live| gco_k8s::owner_of(live).is_none() && gco_release::release_of(live).is_none());
        held.extend(unheld.map(|live| (Held::new(live.clone(), &origin, false), Provenance::Created)));
        if !held.is_empty() {
            let objects: Vec<_> = held.iter().map(|(held, _)| held.clone()).collect();
            kept::hold(&self.project, &objects).await?;
        }
        for (Held { live, .. }, provenance) in &held {
            if *provenance == Provenance::Foreign && live.annotation(ADOPTED_ANNOTATION).is_none() {
                cluster.annotate(live, json!({ADOPTED_ANNOTATION: "{}"})).await?;
            }
        }
        claims::settle(cluster, &dependants).await
    }
}

#[async_trait]
impl Custodian for ProjectCustodian {
    async fn examine(&self, leaving: &mut [Leaving]) -> Result<(), gco_k8s::Error> {
        Ok(self.gather_facts(leaving).await?)
    }

    async fn secure(&self, leaving: &[Leaving]) -> Result<(), gco_k8s::Error> {
        Ok(self.hold_what_stays(leaving).await?)
    }

    async fn takeover(&self, live: &Object, desired: &Object) -> Result<Option<Takeover>, gco_k8s::Error> {
        Ok(self.terms(live, desired).await?)
    }

    async fn taken(&self, live: &Object) -> Result<(), gco_k8s::Error> {
        let cluster = &self.project.engine.cluster;
        match gco_k8s::owner_of(live).filter(|owner| names::is_kept_set(owner)) {
            Some(owner) => ObjectSet::new(cluster, owner).unmark(live).await,
            // Become the only manager of our fields. A shared field would stay when it is dropped from the manifest.
            None => {
                let manager = if matches!(self.holder, Holder::Release(_)) { "helm" } else { "gco" };
                cluster.stop_sharing_fields(live, &ApplyOptions::new(manager)).await
            }
        }
    }
}

fn allows_deletion(live: &Object) -> bool {
    live.annotation(DELETE_DATA_ANNOTATION) == Some("true")
}

fn is_protected(live: &Object) -> bool {
    live.annotation(POLICY_ANNOTATION).is_some_and(|policy| policy.trim().eq_ignore_ascii_case("keep"))
}
