//! Which objects hold data, in themselves or in what they contain.

use std::collections::HashSet;

use gco_k8s::{Census, Fate, Leaving, Object, Wanted};

use super::{Holder, ProjectCustodian, is_protected};
use crate::{Error, names, text};

const SNAPSHOTS: &str = "snapshot.storage.k8s.io";
const GROUP_SNAPSHOTS: &str = "groupsnapshot.storage.k8s.io";

/// Why deleting this object would lose data, as far as the object itself shows.
pub(super) fn held_in(live: &Object) -> Option<String> {
    let why = match (live.group(), live.kind()) {
        ("", "PersistentVolumeClaim") => "it is a claim",
        ("", "PersistentVolume") => "it is a volume",
        (SNAPSHOTS | GROUP_SNAPSHOTS, kind) if !kind.ends_with("Class") => "it is a snapshot",
        ("", "Secret") if live.annotation("gco.io/generate-keys").is_some() => "gco generated its content",
        ("", "Secret") if was_filled_in(live) => "somebody else filled it in",
        _ => return None,
    };
    Some(why.into())
}

/// Whether a Secret has a key that its manifest does not. A service account's token can be issued again.
fn was_filled_in(secret: &Object) -> bool {
    let is_ours = |key: &String| {
        let wrote =
            |manager| ["data", "stringData"].iter().any(|map| secret.has_field_manager(manager, &[map, key]));
        wrote("gco") || wrote("helm")
    };
    secret["type"] != "kubernetes.io/service-account-token"
        && !secret["data"].as_object().into_iter().flatten().all(|(key, _)| is_ours(key))
}

/// What Kubernetes puts in a namespace by itself, or derives from other objects in it.
fn is_incidental(object: &Object) -> bool {
    let is_derived = object.owner_uids().next().is_some() && held_in(object).is_none();
    is_derived
        || matches!(
            (object.group(), object.kind(), object.name()),
            ("", "ServiceAccount", "default")
                | ("", "ConfigMap", "kube-root-ca.crt")
                | ("", "Endpoints", _)
                | ("coordination.k8s.io", "Lease", _)
        )
}

impl ProjectCustodian {
    /// A CRD or a Namespace holds data if it holds anything that is not going anyway.
    pub(super) async fn examine_containers(&self, leaving: &mut [Leaving]) -> Result<(), Error> {
        let is_container = |live: &Object| live.is_crd() || live.is("", "Namespace");
        let doomed =
            leaving.iter().filter(|other| other.fate() == Fate::Delete && !is_container(&other.live));
        let going: HashSet<String> = doomed.filter_map(|other| other.live.uid().map(Into::into)).collect();
        let mut census = Census::new(&self.project.engine.cluster);
        for Leaving { live, facts, .. } in leaving {
            if !is_container(live) || live.is_terminating() || facts.wanted == Wanted::Yes || facts.protected
            {
                continue;
            }
            let contents = if live.is_crd() {
                census.instances(live).await?
            } else {
                let listing = census.list(Some(live.name())).await?;
                let others =
                    listing.objects.iter().filter(|object| !is_incidental(object) || is_protected(object));
                listing.unread.is_empty().then(|| others.cloned().collect())
            };
            let Some(mut contents) = contents else {
                facts.data = Some("not all that it holds could be listed".into());
                continue;
            };
            contents.retain(|object| !self.is_going(object, &going));
            facts.protected =
                contents.iter().any(|object| is_protected(object) || self.is_held_by_another(object));
            let names = text::list(contents.iter().map(|object| object.reference().to_string()), 3, ", ");
            facts.data = (!contents.is_empty()).then(|| format!("it holds {names}"));
        }
        Ok(())
    }

    /// Whether the object is another release's, or data of an object set. One entry's `delete_data` never deletes
    /// those.
    fn is_held_by_another(&self, object: &Object) -> bool {
        let is_record = object.is("", "Secret") && object.label("owner") == Some("helm");
        is_record
            || gco_release::release_of(object).is_some_and(|id| Holder::Release(id) != self.holder)
            || gco_k8s::owner_of(object)
                .is_some_and(|set| names::is_kept_set(set) || held_in(object).is_some())
    }

    fn is_going(&self, object: &Object, going: &HashSet<String>) -> bool {
        object.is_terminating()
            || object.uid().is_some_and(|uid| going.contains(uid))
            || matches!(&self.holder, Holder::Release(id) if gco_release::is_record_of(id, &object.reference()))
            || self.project.plans_to_delete(object)
    }
}
