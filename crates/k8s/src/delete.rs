//! Deleting an object, and waiting until it is gone.

use gco_resume::try_concurrently;
use http::Method;
use serde_json::json;
use tokio::time::Instant;

use crate::json::{items, text};
use crate::transport::{Call, JSON};
use crate::{Cluster, Error, Object, ObjectRef, Progress, summarize};

/// What becomes of the objects that a deleted one owns.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize)]
pub enum Propagation {
    /// The owner goes at once, and the garbage collector deletes them afterwards.
    #[default]
    Background,
    /// The owner stays, terminating, until those that block its deletion are gone.
    Foreground,
    /// They stay, and lose the owner reference.
    Orphan,
}

impl Cluster {
    /// Starts a deletion. With a `uid`, a newer object of the same name is left alone.
    /// Returns false if there was nothing to delete, which includes a kind that is gone.
    pub async fn delete(
        &self,
        reference: &ObjectRef,
        uid: Option<&str>,
        propagation: Propagation,
    ) -> Result<bool, Error> {
        let options = json!({"propagationPolicy": propagation, "preconditions": {"uid": uid}});
        // The second round is for a version that was withdrawn since it was cached.
        for _ in 0..2 {
            let Some(served) = self.relocate(reference).await? else { break };
            let call = self.call(Method::DELETE, "delete", &served).await?;
            let Err(failure) = self.send_about(&served, &call.body(JSON, "", &options)).await else {
                return Ok(true);
            };
            if failure.error.is_not_found() {
                return Ok(failure.may_have_landed);
            } else if failure.error.is_conflict() {
                return match self.find(&served).await?.filter(|live| uid.is_none() || live.uid() == uid) {
                    Some(live) if live.is_terminating() => Ok(true),
                    Some(_) => Err(failure.error),
                    None => Ok(failure.may_have_landed),
                };
            } else if !failure.error.is_unknown_kind() {
                return Err(failure.error);
            }
        }
        Ok(false)
    }

    /// Deletes an object only if it is still as it was read; otherwise fails with a conflict.
    pub async fn delete_unchanged(&self, live: &Object) -> Result<(), Error> {
        let call = self.call(Method::DELETE, "delete", &live.reference()).await?;
        let options = json!({"preconditions": {"resourceVersion": live.resource_version()}});
        match self.send(&call.body(JSON, "", &options)).await {
            Err(failure) if !failure.error.is_not_found() => Err(failure.error),
            _ => Ok(()),
        }
    }

    /// Deletes the objects of a kind in one namespace that have these labels, in one request.
    pub async fn delete_labelled(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        labels: &str,
    ) -> Result<(), Error> {
        let resource = self.resolve(api_version, kind).await?;
        let url = resource.collection_url(Some(namespace));
        let call = Call::new(Method::DELETE, format!("delete {}", resource.plural), url);
        Ok(self.send(&call.query("labelSelector", labels)).await.map(drop)?)
    }

    /// Waits until the object is absent or, given its `uid`, replaced. Pending names the finalizers that hold it.
    pub async fn wait_gone(
        &self,
        reference: &ObjectRef,
        uid: Option<&str>,
        deadline: Instant,
    ) -> Result<Progress<()>, Error> {
        self.watch_object(reference, deadline, |live| match live {
            Some(live) if uid.is_none() || live.uid() == uid => Progress::Pending(why_still_there(live)),
            _ => Progress::Done(()),
        })
        .await
    }

    /// [`Self::wait_gone`] for objects that were read from the cluster.
    pub async fn wait_all_gone(&self, objects: &[Object], deadline: Instant) -> Result<Progress<()>, Error> {
        let wait = |live| async move { self.wait_gone(&Object::reference(live), live.uid(), deadline).await };
        let waits = try_concurrently(objects.iter().map(wait).collect()).await?;
        let left: Vec<_> = waits.into_iter().filter_map(|progress| Some(progress.done().err()?.0)).collect();
        Ok(if left.is_empty() { Progress::Done(()) } else { Progress::Pending(summarize(&left)) })
    }
}

fn why_still_there(live: &Object) -> String {
    let mut why = format!("{} is still there", live.reference());
    let finalizers = live.finalizers();
    if !finalizers.is_empty() {
        why += &format!(", held by the finalizer {}", finalizers.join(" and "));
    }
    if live.is("", "Namespace") {
        for blocker in
            items(&live["status"]["conditions"]).iter().filter(|condition| condition["status"] == "True")
        {
            why += &format!(" ({})", text(&blocker["message"]));
        }
    }
    why
}
