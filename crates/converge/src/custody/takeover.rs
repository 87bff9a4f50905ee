//! Whether a holder may have an object that exists, where that object came from, and whose fields change hands.

use std::collections::BTreeSet;

use gco_k8s::{ADOPTED_ANNOTATION, Object, ObjectSet, Provenance, Takeover};
use gco_release::ReleaseId;

use super::{Holder, Mode, Project, ProjectCustodian};
use crate::phase::Phase;
use crate::{Error, installed, names, release};

const TAKE_OWNERSHIP_ANNOTATION: &str = "gco.io/take-ownership";
const CDK_LABEL_PREFIX: &str = "aws.cdk.eks/prune-";
/// GCO writes through the Python Kubernetes client, and its CRD bundles under a name of its own.
const GCO_MANAGERS: [&str; 2] = ["OpenAPI-Generator", "gco-helm-installer"];
const KUBECTL_APPLY: &str = "kubectl-client-side-apply";

/// Whether the release or object set that an object's annotations name still has a right to it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Ownership {
    /// The annotations name none.
    None,
    /// It is the project's, and no longer wants the object.
    GivenUp,
    /// It is the project's, and may still want the object.
    Standing,
    /// It is not the project's, or will stay installed outside the project.
    Foreign,
}

impl ProjectCustodian {
    pub(super) async fn terms(&self, live: &Object, desired: &Object) -> Result<Option<Takeover>, Error> {
        let (release, set) = (gco_release::release_of(live), gco_k8s::owner_of(live));
        let is_kept = set.is_some_and(names::is_kept_set);
        let for_release = matches!(self.holder, Holder::Release(_));
        let is_marked_as_own = release.clone().map(Holder::Release).as_ref() == Some(&self.holder);
        if is_marked_as_own && !is_kept {
            return Ok(None);
        }
        let by_set = self.ownership_by_set(live).await?;
        let by_release = match &release {
            Some(id) if !is_marked_as_own => match self.ownership_by_release(id, live).await? {
                // A kept object still has the annotations of the release that dropped it; they no longer count.
                Ownership::Foreign if is_kept => Ownership::None,
                Ownership::Standing if is_kept && !for_release => Ownership::GivenUp,
                ownership => ownership,
            },
            _ => Ownership::None,
        };
        if let (Some(id), Ownership::Foreign, Ownership::None | Ownership::Foreign, false) =
            (&release, by_release, by_set, for_release)
            && !self.takes_ownership(desired)
        {
            return Err(Error::permanent(format!(
                "{} belongs to Helm release {id}; rename or remove it, or take it over with the annotation \
                 {TAKE_OWNERSHIP_ANNOTATION}: \"true\" (for a CRD bundle, `take_ownership: true`)",
                live.reference()
            )));
        }

        let owners = [by_release, by_set];
        let given_up = owners.contains(&Ownership::GivenUp)
            && owners.iter().all(|ownership| matches!(ownership, Ownership::None | Ownership::GivenUp));
        let granted = if for_release { given_up } else { is_kept || by_set == Ownership::GivenUp };
        let is_unowned = release.is_none() && set.is_none();
        let is_from_predecessor = is_unowned && was_made_by_a_predecessor(live);
        let provenance = match (by_release, by_set, set) {
            _ if live.annotation(ADOPTED_ANNOTATION).is_some() => Provenance::Foreign,
            _ if is_kept || is_from_predecessor => Provenance::Inherited,
            (Ownership::Foreign, ..) => Provenance::Foreign,
            (_, Ownership::Foreign, _) if for_release => Provenance::Foreign,
            (.., Some(set)) => {
                match ObjectSet::new(&self.project.engine.cluster, set).provenance(live).await? {
                    Provenance::Foreign => Provenance::Foreign,
                    _ => Provenance::Inherited,
                }
            }
            (Ownership::None, ..) => Provenance::Foreign,
            _ => Provenance::Inherited,
        };
        let predecessors: &[&str] = if is_from_predecessor {
            &[GCO_MANAGERS[0], GCO_MANAGERS[1], KUBECTL_APPLY, "kubectl-create", "before-first-apply"]
        } else if is_unowned {
            // Take only the fields of an earlier `kubectl apply`, as a `kubectl apply` of this manifest would.
            &[KUBECTL_APPLY]
        } else if for_release && (is_kept || by_set == Ownership::GivenUp) {
            &["gco"]
        } else if !for_release && (is_kept || by_release == Ownership::GivenUp) {
            &["helm"]
        } else {
            &[]
        };
        if let Some(log) = self.project.log() {
            log.note_takeover(live, provenance, is_kept, for_release);
        }
        Ok(Some(Takeover::new(granted, provenance, predecessors)))
    }

    fn takes_ownership(&self, desired: &Object) -> bool {
        let entry = self.project.desired.as_ref().and_then(|all| all.plan().entry(self.holder_name()));
        desired.annotation(TAKE_OWNERSHIP_ANNOTATION) == Some("true")
            || entry.is_some_and(|entry| entry.take_ownership)
    }

    async fn ownership_by_set(&self, live: &Object) -> Result<Ownership, Error> {
        let Some(owner) = gco_k8s::owner_of(live) else { return Ok(Ownership::None) };
        if !self.project.engine.owns(owner) {
            return Ok(Ownership::Foreign);
        }
        let (Some(desired), Holder::Release(_), false) =
            (&self.project.desired, &self.holder, names::is_kept_set(owner))
        else {
            return Ok(Ownership::GivenUp);
        };
        let bundles = owner.rsplit_once("/crds/").and_then(|(_, name)| desired.plan().entry(name));
        let is_wanted = match bundles.filter(|entry| entry.enabled) {
            Some(entry) => self.project.rendered(desired, entry).await?.pinned.names(&live.reference()),
            None => self.project.manifests_want(desired).await?.names(&live.reference()),
        };
        Ok(if is_wanted { Ownership::Standing } else { Ownership::GivenUp })
    }

    async fn ownership_by_release(&self, id: &ReleaseId, live: &Object) -> Result<Ownership, Error> {
        let Project { engine, desired, head, mode, .. } = &self.project;
        let store = engine.store();
        let entry = desired.as_ref().and_then(|desired| release::entry_for(desired.plan(), id));
        let (mut recorded, moved) = (None, installed::moved_key(id));
        let known = head.release(id).map(|(key, _)| key);
        for key in BTreeSet::from_iter(known.into_iter().chain([self.project.entry_name(id), &moved])) {
            let release = match mode {
                Mode::Plan(_) => head.releases.get(key).cloned(),
                _ => store.release(head, key).await?,
            };
            let release = release.filter(|release| release.is(key, id));
            recorded = recorded.or(release.map(|release| (release.entry_name(key).to_owned(), release)));
        }
        let (Some((name, recorded)), Some(desired)) = (recorded, desired) else {
            return Ok(Ownership::Foreign);
        };
        let Some(entry) = entry.filter(|entry| entry.enabled) else {
            let has_moved = desired.plan().entry(&name).is_some_and(|entry| entry.enabled);
            let stays = head.leaves_installed(&recorded) || !store.sharers(id).await?.is_empty();
            return Ok(match mode {
                _ if stays => Ownership::Foreign,
                Mode::Direct if !has_moved => Ownership::Standing,
                _ => Ownership::GivenUp,
            });
        };
        // kubectl-applier cannot fetch charts, so for a manifest assume that the release still wants the object. If it
        // does not, the release hands the object over when it drops it.
        let asks = matches!(
            (&self.holder, mode),
            (Holder::Manifests(Phase::PostHelm), Mode::Plan(_)) | (Holder::Release(_), _)
        );
        let given_up = asks && !self.project.rendered(desired, entry).await?.chart.names(&live.reference());
        Ok(if given_up { Ownership::GivenUp } else { Ownership::Standing })
    }
}

/// Whether GCO or CDK's kubectl provider made the object. gco replaces those, so their objects count as its own.
fn was_made_by_a_predecessor(live: &Object) -> bool {
    let mut labels = live["metadata"]["labels"].as_object().into_iter().flatten();
    let by_gco = live.managers().any(|manager| GCO_MANAGERS.contains(&manager))
        && !live.managers().any(|manager| manager == "kubectl-create");
    by_gco || labels.any(|(key, _)| key.starts_with(CDK_LABEL_PREFIX))
}
