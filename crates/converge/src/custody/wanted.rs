//! What the whole project wants. A chart is rendered for this only once some object is to be taken or dropped.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};

use futures::FutureExt;
use gco_catalog::Entry;
use gco_k8s::{Action, ApplyOptions, LastApplied, Object, ObjectKey, ObjectRef, Wanted};
use gco_release::ReleaseId;
use tokio::sync::OnceCell;

use super::data::is_crd;
use super::{Holder, Mode, Project, claims, kept};
use crate::steps::chart;
use crate::{Desired, Error};

/// The objects that one part of the project wants.
#[derive(Default)]
pub(crate) struct Wants {
    keys: HashSet<ObjectKey>,
    namespaces: HashSet<String>,
    /// See [`claims::claim_stem`].
    claims: HashSet<String>,
    /// The claims that its pods mount, by namespace and name.
    mounted: HashSet<(String, String)>,
    /// By group and kind, the custom resources that it has.
    kinds: HashSet<(String, String)>,
    /// The same for those that it defines.
    defined: HashSet<(String, String)>,
}

impl Wants {
    pub fn of(objects: &[Object]) -> Self {
        let mut wants = Self::default();
        for object in objects {
            // A manifest need not say whether its kind is namespaced, so both readings count.
            let namespace = object.namespace().unwrap_or("default");
            for namespace in [None, Some(namespace.to_owned())] {
                wants.keys.insert(ObjectRef { namespace, ..object.reference() }.key());
            }
            wants.namespaces.extend(object.namespace().map(str::to_owned));
            wants.kinds.insert((object.group().into(), object.kind().into()));
            wants.claims.extend(claims::claim_stems(object));
            wants
                .mounted
                .extend(claims::mounted_by(object).into_iter().map(|name| (namespace.into(), name.into())));
            wants.defined.extend(defined_kind(object));
        }
        wants
    }

    pub fn names(&self, object: &ObjectRef) -> bool {
        self.keys.contains(&object.key())
    }

    /// Whether it names the object, or anything that deleting the object would destroy.
    fn needs(&self, live: &Object) -> bool {
        self.names(&live.reference()) || self.has_content_of(live)
    }

    fn has_content_of(&self, live: &Object) -> bool {
        (live.is("", "Namespace") && self.namespaces.contains(live.name()))
            || claims::claim_stem(live).is_some_and(|stem| self.claims.contains(&stem))
            || defined_kind(live).is_some_and(|kind| self.kinds.contains(&kind))
    }

    fn uses(&self, live: &Object) -> bool {
        let name = (live.namespace().unwrap_or_default().to_owned(), live.name().to_owned());
        self.has_content_of(live) || (claims::is_claim(live) && self.mounted.contains(&name))
    }
}

fn defined_kind(crd: &Object) -> Option<(String, String)> {
    let spec = is_crd(crd).then(|| &crd["spec"])?;
    Some((spec["group"].as_str()?.into(), spec["names"]["kind"].as_str()?.into()))
}

/// What one enabled entry wants.
pub(crate) struct Survey {
    pub chart_name: String,
    pub chart: Wants,
    pub pinned: Wants,
    /// The chart's objects, if [`Project::stands_in_the_way`] may need them.
    objects: Vec<Object>,
}

type Surveyed = Result<Arc<Survey>, Error>;

/// The surveys made so far, which steps of one stage share.
#[derive(Default)]
pub(crate) struct Surveys {
    entries: Mutex<HashMap<String, Arc<OnceCell<Surveyed>>>>,
    manifests: OnceCell<Wants>,
}

impl Project {
    pub(super) async fn survey(&self, desired: &Desired, entry: &Entry) -> Surveyed {
        let cell = {
            let mut cells = self.surveys.entries.lock().unwrap_or_else(PoisonError::into_inner);
            cells.entry(entry.name.clone()).or_default().clone()
        };
        let survey = || async {
            // Boxed, since the types of the AWS SDK's futures nest too deep for the compiler otherwise.
            match self.render(desired, entry).boxed().await {
                Err(error) if error.is_transient() => Err(error),
                lasting => Ok(lasting),
            }
        };
        let surveyed = cell.get_or_try_init(survey).await.and_then(Clone::clone);
        surveyed.map_err(|error| error.about(format_args!("cannot tell what {} wants", entry.name)))
    }

    async fn render(&self, desired: &Desired, entry: &Entry) -> Surveyed {
        let fetcher = desired.fetcher(self.engine.aws.clone())?;
        let (mut spec, redactor) = chart::spec(&self.engine, desired, entry, &fetcher).await?;
        let pinned = desired.pinned_objects(entry, &fetcher).await?;
        spec.assumed.learn(&pinned);
        let objects = gco_release::wanted(&self.engine.cluster, &spec).await;
        let mut objects = objects.map_err(|error| Error::from(error).redacted(&redactor))?;
        let mut chart = Wants::of(&objects);
        chart.namespaces.insert(entry.namespace.clone());
        if !desired.plan().entries.iter().any(|other| other.uninstall_first && !other.enabled) {
            objects = Vec::new();
        }
        let chart_name = spec.chart.metadata().name.clone();
        Ok(Arc::new(Survey { chart_name, chart, pinned: Wants::of(&pinned), objects }))
    }

    /// Whether `uninstall_first` clears a wanted object, because its new chart differs in a field that cannot change.
    pub(super) async fn stands_in_the_way(&self, holder: &Holder, live: &Object) -> Result<bool, Error> {
        let (Some(desired), Holder::Release(id)) = (&self.desired, holder) else { return Ok(false) };
        if !desired.plan().entry(&id.name).is_some_and(|entry| entry.uninstall_first && !entry.enabled) {
            return Ok(false);
        }
        let (key, options) =
            (live.reference().key(), ApplyOptions { recreate: true, ..ApplyOptions::new("helm") });
        for entry in desired.plan().enabled() {
            let Ok(survey) = self.survey(desired, entry).await else { continue };
            if let Some(object) = survey.objects.iter().find(|object| object.reference().key() == key) {
                let change = self
                    .engine
                    .cluster
                    .plan_over(object, Some(live.clone()), LastApplied::Unknown, &options)
                    .await?;
                return Ok(change.action == Action::Recreated);
            }
        }
        Ok(false)
    }

    pub(super) async fn manifests_want(&self, desired: &Desired) -> Result<&Wants, Error> {
        self.surveys.manifests.get_or_try_init(|| async { desired.manifests_want() }).await
    }

    /// Whether any part of the project but `holder` wants the object.
    pub(super) async fn wants(&self, holder: &Holder, live: &Object) -> Result<Wanted, Error> {
        let Some(desired) = &self.desired else { return Ok(Wanted::No) };
        let kind = (live.group().to_owned(), live.kind().to_owned());
        // While a kind's definition stays, so does its controller, and nothing needs draining.
        let is_drain = matches!(holder, Holder::Drain(_));
        let needs = |wants: &Wants| wants.needs(live) || (is_drain && wants.defined.contains(&kind));
        if self.manifests_want(desired).await?.needs(live) {
            return Ok(Wanted::Yes);
        }
        let mut unknown = None;
        for entry in desired.plan().enabled() {
            let id = ReleaseId::new(&entry.name, &entry.namespace);
            let is_own_chart = matches!(holder, Holder::Release(own) | Holder::Drain(own) if *own == id);
            if is_own_chart && (is_drain || entry.crd_bundles.is_empty()) {
                continue;
            }
            if is_drain && entry.drain_api_groups.contains(&kind.0) {
                return Ok(Wanted::Yes);
            }
            match self.survey(desired, entry).await {
                Ok(survey) => {
                    let is_own_bundle = matches!(holder, Holder::Pinned(own) if *own == entry.name);
                    if (!is_own_chart && needs(&survey.chart)) || (!is_own_bundle && needs(&survey.pinned)) {
                        return Ok(Wanted::Yes);
                    }
                }
                Err(error) => unknown = Some(error),
            }
        }
        match (unknown, &self.mode) {
            // The run may be able to render what the plan cannot, so the plan lists the most that it might delete.
            (None, _) | (_, Mode::Plan(_)) => Ok(Wanted::No),
            (Some(error), Mode::Removal) if !self.is_undoing() => Err(error),
            _ => Ok(Wanted::Unknown),
        }
    }

    /// Whether a claim, CRD or Namespace serves an object that the project wants, its own holder's objects included.
    pub(super) async fn uses(&self, live: &Object) -> Result<bool, Error> {
        let can_be_used = claims::is_claim(live) || is_crd(live) || live.is("", "Namespace");
        let Some(desired) = self.desired.as_ref().filter(|_| can_be_used) else { return Ok(false) };
        for entry in desired.plan().enabled() {
            match self.survey(desired, entry).await {
                Ok(survey) if survey.chart.uses(live) => return Ok(true),
                Err(error) if error.is_transient() && self.log().is_none() => return Err(error),
                // `wants` has dealt with a chart that does not render.
                _ => {}
            }
        }
        Ok(self.manifests_want(desired).await?.uses(live))
    }

    /// Whether an entry carries on a release under another name or namespace: the same chart, with some of its objects.
    pub async fn has_successor(
        &self,
        id: &ReleaseId,
        chart_name: &str,
        objects: &[Object],
    ) -> Result<bool, Error> {
        let Some(desired) = &self.desired else { return Ok(false) };
        for entry in
            desired.plan().enabled().filter(|entry| ReleaseId::new(&entry.name, &entry.namespace) != *id)
        {
            match self.survey(desired, entry).await {
                Ok(survey)
                    if survey.chart_name == chart_name
                        && objects.iter().any(|object| survey.chart.names(&object.reference())) =>
                {
                    return Ok(true);
                }
                Err(error) if matches!(self.mode, Mode::Removal) && !self.is_undoing() => return Err(error),
                _ => {}
            }
        }
        Ok(false)
    }

    /// Whether the object is a current member of the project's manifests or CRD bundles.
    pub(super) fn is_applied_by_a_set(&self, live: &Object) -> bool {
        gco_k8s::owner_of(live).is_some_and(|owner| self.engine.owns(owner) && !kept::is_holding_set(owner))
    }
}
