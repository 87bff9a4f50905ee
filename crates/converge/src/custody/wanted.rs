//! What the whole project wants. A chart is rendered for this only once some object is to be taken or dropped.

use std::sync::{Arc, PoisonError};

use futures::FutureExt;
use gco_catalog::Entry;
use gco_k8s::{Action, ApplyOptions, LastApplied, Object, Wanted};
use gco_release::ReleaseId;

use super::{Holder, Mode, Project};
use crate::wants::{RenderResult, Rendered, Wants, is_claim};
use crate::{Desired, Error, names, release};

impl Project {
    pub(super) async fn rendered(&self, desired: &Desired, entry: &Entry) -> RenderResult {
        let cell = {
            let mut cells = self.renders.entries.lock().unwrap_or_else(PoisonError::into_inner);
            cells.entry(entry.name.clone()).or_default().clone()
        };
        let rendered = || async {
            // Boxed, since the types of the AWS SDK's futures nest too deep for the compiler otherwise.
            match self.render(desired, entry).boxed().await {
                Err(error) if error.is_transient() => Err(error),
                permanent => Ok(permanent),
            }
        };
        let result = cell.get_or_try_init(rendered).await.and_then(Clone::clone);
        result.map_err(|error| error.about(format_args!("cannot tell what {} wants", entry.name)))
    }

    async fn render(&self, desired: &Desired, entry: &Entry) -> RenderResult {
        let fetcher = desired.fetcher(self.engine.aws.clone())?;
        let (mut spec, redactor) = release::spec(&self.engine, desired, entry, &fetcher).await?;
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
        Ok(Arc::new(Rendered { chart_name, chart, pinned: Wants::of(&pinned), objects }))
    }

    /// Whether `uninstall_first` clears a wanted object, because its new chart differs in a field that cannot change.
    pub(super) async fn must_be_recreated(&self, holder: &Holder, live: &Object) -> Result<bool, Error> {
        let (Some(desired), Holder::Release(id)) = (&self.desired, holder) else { return Ok(false) };
        if !desired
            .plan()
            .entry(self.entry_name(id))
            .is_some_and(|entry| entry.uninstall_first && !entry.enabled)
        {
            return Ok(false);
        }
        let (key, options) =
            (live.reference().key(), ApplyOptions { recreate: true, ..ApplyOptions::new("helm") });
        for entry in desired.plan().enabled() {
            let Ok(rendered) = self.rendered(desired, entry).await else { continue };
            if let Some(object) = rendered.objects.iter().find(|object| object.reference().key() == key) {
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
        self.renders.manifests.get_or_try_init(|| async { desired.manifests_want() }).await
    }

    /// Whether any part of the project but `holder` wants the object.
    pub(super) async fn wants(&self, holder: &Holder, live: &Object) -> Result<Wanted, Error> {
        let Some(desired) = &self.desired else { return Ok(Wanted::No) };
        let kind = (live.group().to_owned(), live.kind().to_owned());
        // If another entry defines the kind, its controller stays too, and its objects need not be drained.
        let is_drain = matches!(holder, Holder::Drain(_));
        let needs = |wants: &Wants| wants.needs(live) || (is_drain && wants.defined.contains(&kind));
        if self.manifests_want(desired).await?.needs(live) {
            return Ok(Wanted::Yes);
        }
        let mut unknown = None;
        for entry in desired.plan().enabled() {
            let id = release::id(entry);
            let is_own_chart = matches!(holder, Holder::Release(own) | Holder::Drain(own) if *own == id);
            if is_own_chart && (is_drain || entry.crd_bundles.is_empty()) {
                continue;
            }
            if is_drain && entry.drain_api_groups.contains(&kind.0) {
                return Ok(Wanted::Yes);
            }
            match self.rendered(desired, entry).await {
                Ok(rendered) => {
                    let is_own_bundle = matches!(holder, Holder::Pinned(own) if *own == entry.name);
                    if (!is_own_chart && needs(&rendered.chart))
                        || (!is_own_bundle && needs(&rendered.pinned))
                    {
                        return Ok(Wanted::Yes);
                    }
                }
                Err(error) => unknown = Some(error),
            }
        }
        match (unknown, &self.mode) {
            // A chart that the plan cannot render may render in the run, so the plan lists all that the run might
            // delete.
            (None, _) | (_, Mode::Plan(_)) => Ok(Wanted::No),
            (Some(error), Mode::Removal) if !self.is_undoing() => Err(error),
            _ => Ok(Wanted::Unknown),
        }
    }

    /// Whether a claim, CRD or Namespace serves an object that the project wants, its own holder's objects included.
    pub(super) async fn uses(&self, live: &Object) -> Result<bool, Error> {
        let can_be_used = is_claim(live) || live.is_crd() || live.is("", "Namespace");
        let Some(desired) = self.desired.as_ref().filter(|_| can_be_used) else { return Ok(false) };
        for entry in desired.plan().enabled() {
            match self.rendered(desired, entry).await {
                Ok(rendered) if rendered.chart.uses(live) => return Ok(true),
                Err(error) if error.is_transient() && self.log().is_none() => return Err(error),
                // `wants` has dealt with a chart that does not render.
                _ => {}
            }
        }
        Ok(self.manifests_want(desired).await?.uses(live))
    }

    /// Whether a release was renamed or moved: another entry has the same chart, and wants some of its objects.
    pub async fn has_successor(
        &self,
        id: &ReleaseId,
        chart_name: &str,
        objects: &[Object],
    ) -> Result<bool, Error> {
        let Some(desired) = &self.desired else { return Ok(false) };
        for entry in desired.plan().enabled().filter(|entry| release::id(entry) != *id) {
            match self.rendered(desired, entry).await {
                Ok(rendered)
                    if rendered.chart_name == chart_name
                        && objects.iter().any(|object| rendered.chart.names(&object.reference())) =>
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
        gco_k8s::owner_of(live).is_some_and(|owner| self.engine.owns(owner) && !names::is_kept_set(owner))
    }
}
