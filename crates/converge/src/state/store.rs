use std::sync::Arc;
use std::time::Duration;

use gco_k8s::{Cluster, Object, ObjectRef, Progress, Propagation, Selector};
use serde_json::json;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::{Attempt, FORMAT_VERSION, State};
use crate::{Error, NAMESPACE, clock, text};

const KEY: &str = "state.json";
/// Copies of two fields, so that a worker can watch for them and be spared every other lane's progress.
const ATTEMPT_LABEL: &str = "gco.io/attempt";
const FENCED_LABEL: &str = "gco.io/fenced";

fn attempt_label(attempt: &Attempt) -> String {
    text::short_digest(&json!(attempt).to_string(), 32)
}

/// The ConfigMap that holds a project's [`State`]. While there is none, the state is the default.
#[derive(Clone)]
pub(crate) struct Store {
    cluster: Cluster,
    reference: ObjectRef,
    queue: WriteQueue,
}

/// Lanes that share a process take turns to write, since all but one of them would lose the swap.
pub(crate) type WriteQueue = Arc<Mutex<()>>;

impl Store {
    pub fn new(cluster: &Cluster, project: &str, queue: WriteQueue) -> Self {
        let reference = ObjectRef::new("v1", "ConfigMap", Some(NAMESPACE), &format!("gco.{project}.state"));
        Self { cluster: cluster.clone(), reference, queue }
    }

    fn decode(&self, live: Option<&Object>) -> Result<State, Error> {
        let Some(live) = live else { return Ok(State::default()) };
        serde_json::from_str::<State>(live["data"][KEY].as_str().unwrap_or_default())
            .ok()
            .filter(|state| state.version <= FORMAT_VERSION)
            .ok_or_else(|| Error::unreadable(&self.reference))
    }

    pub async fn read(&self) -> Result<State, Error> {
        self.decode(self.cluster.get(&self.reference).await?.as_ref())
    }

    /// The cluster's other projects, except those that are being torn down.
    pub async fn neighbours(&self) -> Result<Vec<(String, State)>, Error> {
        let selector = Selector::labels(format!("{FENCED_LABEL}=false"));
        let records = self.cluster.list("v1", "ConfigMap", Some(NAMESPACE), &selector).await?;
        let neighbour = |live: &Object| {
            let project = live.name().strip_prefix("gco.")?.strip_suffix(".state")?;
            Some((project.to_owned(), self.decode(Some(live)).ok()?))
        };
        Ok(records.iter().filter(|live| live.name() != self.reference.name).filter_map(neighbour).collect())
    }

    /// Applies `change` as one atomic step, and returns its result with the new state. It may run more than once.
    pub async fn update<T>(
        &self,
        change: impl Fn(&mut State) -> Result<T, Error> + Send,
    ) -> Result<(T, State), Error> {
        let _turn = self.queue.lock().await;
        let deadline = clock::from_now(30);
        loop {
            let live = self.cluster.get(&self.reference).await?;
            let before = self.decode(live.as_ref())?;
            let mut state = before.clone();
            let result = change(&mut state)?;
            if state == before {
                return Ok((result, state));
            }
            match self.write(&state, live.as_ref()).await {
                Ok(()) => return Ok((result, state)),
                Err(error) if !error.is_conflict() && !error.is_not_found() => return Err(error.into()),
                Err(error) if Instant::now() >= deadline => return Err(Error::transient(error)),
                Err(_) => tokio::time::sleep(Duration::from_millis(fastrand::u64(2..40))).await,
            }
        }
    }

    async fn write(&self, state: &State, live: Option<&Object>) -> Result<(), gco_k8s::Error> {
        let version = live.and_then(Object::resource_version);
        let labels =
            json!({ATTEMPT_LABEL: attempt_label(&state.attempt), FENCED_LABEL: state.fenced.to_string()});
        let object = Object::new(json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": self.reference.name, "namespace": NAMESPACE, "labels": labels, "resourceVersion": version},
            "data": {KEY: json!(state).to_string()},
        }))?;
        match live {
            Some(_) => self.cluster.replace(&object).await.map(drop),
            None => self.cluster.create(&object).await.map(drop),
        }
    }

    /// Watches until `check` finds something in the state, or the deadline passes.
    pub async fn wait_for<T: Send>(
        &self,
        deadline: Instant,
        check: impl Fn(&State) -> Option<T> + Send + Sync,
    ) -> Result<Option<T>, Error> {
        let look = |live: Option<&Object>| match self.decode(live).map(|state| check(&state)).transpose() {
            Some(found) => Progress::Done(found),
            None => Progress::Pending(String::new()),
        };
        found(self.cluster.watch_object(&self.reference, deadline, look).await?)
    }

    /// Watches for the state that supersedes `attempt`, or with none, for the fence.
    pub async fn wait_for_takeover(
        &self,
        attempt: Option<&Attempt>,
        deadline: Instant,
    ) -> Result<Option<State>, Error> {
        let labels = match attempt {
            Some(attempt) => format!("{ATTEMPT_LABEL}!={}", attempt_label(attempt)),
            None => format!("{FENCED_LABEL}=true"),
        };
        let selector =
            Selector { labels, ..Selector::fields(format!("metadata.name={}", self.reference.name)) };
        let look = |found: &[Object]| match found.first() {
            Some(live) => Progress::Done(self.decode(Some(live))),
            None => Progress::Pending(String::new()),
        };
        found(self.cluster.watch_list("v1", "ConfigMap", Some(NAMESPACE), &selector, deadline, look).await?)
    }

    /// Deletes the record if `may_go` agrees, and returns the state that it judged.
    pub async fn delete_if(&self, may_go: impl Fn(&State) -> bool + Send) -> Result<State, Error> {
        let live = self.cluster.get(&self.reference).await?;
        let state = self.decode(live.as_ref())?;
        if let Some(live) = live.filter(|_| may_go(&state)) {
            self.cluster.delete(&self.reference, live.uid(), Propagation::Background).await?;
        }
        Ok(state)
    }
}

fn found<T>(watched: Progress<Result<T, Error>>) -> Result<Option<T>, Error> {
    match watched {
        Progress::Done(found) => found.map(Some),
        Progress::Pending(_) => Ok(None),
    }
}
