//! Waits for a condition on an object or a list, by watching it.

use std::time::Duration;

use gco_resume::{Backoff, clock};
use http_body_util::BodyExt;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use crate::json::text;
use crate::transport::Call;
use crate::{Cluster, Error, Object, ObjectRef, Progress, Selector};

/// A watch is renewed this often, because a connection can die without a sign.
const WATCH_TIMEOUT: Duration = Duration::from_secs(60);

type Check<'a> = &'a mut (dyn FnMut(&[Object]) -> bool + Send);

impl Cluster {
    /// Calls `check` with the object (`None` while it is absent), at once and after each change, until it
    /// is done or the deadline passes. Returns its last answer. Polls if the caller may not watch.
    pub async fn watch_object<T: Send>(
        &self,
        reference: &ObjectRef,
        deadline: Instant,
        mut check: impl FnMut(Option<&Object>) -> Progress<T> + Send,
    ) -> Result<Progress<T>, Error> {
        let mut last = Progress::Pending(String::new());
        let mut record = |objects: &[Object]| {
            last = check(objects.first());
            last.is_done()
        };
        self.without_read_cache().with_deadline(deadline).follow_object(reference, &mut record).await?;
        Ok(last)
    }

    /// Like [`Self::watch_object`], for everything that [`Self::list`] would return.
    pub async fn watch_list<T: Send>(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
        selector: &Selector,
        deadline: Instant,
        mut check: impl FnMut(&[Object]) -> Progress<T> + Send,
    ) -> Result<Progress<T>, Error> {
        let mut last = Progress::Pending(String::new());
        let mut record = |objects: &[Object]| {
            last = check(objects);
            last.is_done()
        };
        let collection = ObjectRef::new(api_version, kind, namespace, "");
        self.without_read_cache().with_deadline(deadline).follow(&collection, selector, &mut record).await?;
        Ok(last)
    }

    async fn follow_object(&self, reference: &ObjectRef, check: Check<'_>) -> Result<(), Error> {
        let (deadline, mut backoff) = (self.deadline(), Backoff::default());
        let selector = Selector::named(&reference.name);
        loop {
            if check(self.find(reference).await?.as_slice()) || Instant::now() >= deadline {
                return Ok(());
            }
            if let Some(served) = self.relocate(reference).await? {
                match self.follow(&served, &selector, check).await {
                    Err(error) if error.is_denied() || error.is_unknown_kind() || error.is_not_found() => {}
                    ended => return ended,
                }
            }
            backoff.pause(deadline).await;
        }
    }

    /// Lists and then watches. If the watch expires or its connection drops, it lists again.
    async fn follow(
        &self,
        collection: &ObjectRef,
        selector: &Selector,
        check: Check<'_>,
    ) -> Result<(), Error> {
        let (deadline, mut backoff) = (self.deadline(), Backoff::default());
        loop {
            let (mut objects, version) = self.snapshot(collection, selector).await?;
            if check(&objects) || Instant::now() >= deadline {
                return Ok(());
            }
            let resource = self.resolve(&collection.api_version, &collection.kind).await?;
            let call = Call::get(
                format!("watch {}", resource.plural),
                resource.collection_url(collection.namespace.as_deref()),
            );
            let call = selector.narrow(call).query("watch", "true").query("resourceVersion", &version);
            let renewal = deadline.min(clock::after(WATCH_TIMEOUT));
            match timeout_at(renewal, Box::pin(self.stream(&call, &mut objects, check))).await {
                Ok(Some(())) => return Ok(()),
                Ok(None) => drop(backoff.pause(deadline).await),
                Err(_) => backoff = Backoff::default(),
            }
        }
    }

    /// `Some` once `check` holds, and `None` if the watch ends first.
    async fn stream(&self, call: &Call, objects: &mut Vec<Object>, check: Check<'_>) -> Option<()> {
        let mut body = self.open(call, &mut Duration::default()).await.ok()?.into_body();
        let mut line = Vec::new();
        loop {
            let Ok(chunk) = body.frame().await?.ok()?.into_data() else { continue };
            for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
                line.extend_from_slice(piece);
                if piece.ends_with(b"\n") {
                    apply_event(objects, serde_json::from_slice(&std::mem::take(&mut line)).ok()?)?;
                    if check(objects) {
                        return Some(());
                    }
                }
            }
        }
    }
}

/// Applies an event to the known objects. `None` for an error event.
fn apply_event(objects: &mut Vec<Object>, mut event: Value) -> Option<()> {
    let object = Object::new(event.get_mut("object")?.take()).ok()?;
    let known = objects
        .iter()
        .position(|known| known.name() == object.name() && known.namespace() == object.namespace());
    match (text(&event["type"]), known) {
        ("DELETED", Some(index)) => drop(objects.remove(index)),
        ("DELETED", None) => {}
        ("ADDED" | "MODIFIED", Some(index)) => objects[index] = object,
        ("ADDED" | "MODIFIED", None) => objects.push(object),
        _ => return None,
    }
    Some(())
}
