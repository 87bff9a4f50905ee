//! Reads and writes a project's state: one ConfigMap, plus a progress record for each step that has started.
//!
//! Invariants:
//! - Every write is a compare-and-swap. It starts from the cached copy, and reads only if that loses. A decision not to
//!   write always rests on a read.
//! - While an attempt is under way, each step writes a record of its own, and no chart rewrites the state.
//! - Only records of the state's `round` count. A write that moves them into the state starts a new round.
//! - Within a round a step only moves forward, so a cached view can be late but never wrong.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use gco_k8s::{Cluster, Object, ObjectRef, Selector};
use gco_resume::{Backoff, Progress, clock};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::Instant;

use super::{Attempt, State};
use crate::{Error, NAMESPACE, text};

/// How long a write keeps losing to other writers before it fails.
pub(super) const CONFLICT_TIMEOUT: Duration = Duration::from_secs(30);
const CONFLICT_PAUSE: Duration = Duration::from_millis(30);
const KEY: &str = "state.json";
/// Copies of two fields, so that a worker can watch for a takeover without reading the state.
const ATTEMPT_LABEL: &str = "gco.io/attempt";
pub(super) const FENCED_LABEL: &str = "gco.io/fenced";

fn attempt_label(attempt: &Attempt) -> String {
    text::short_digest(&json!(attempt).to_string(), 32)
}

/// What a process remembers of each project's state, so that it reads the whole of one only when it has changed.
#[derive(Default)]
pub(crate) struct Cache {
    projects: Mutex<HashMap<String, Known>>,
    /// Marked as changed whenever a view is.
    pub(super) news: watch::Sender<()>,
}

pub(super) struct Known {
    /// The ConfigMap's UID and resource version.
    version: (String, String),
    pub head: Arc<State>,
    /// The state with as much progress as this process has seen.
    pub view: Option<State>,
    /// The progress records as this process last read or wrote them, by step.
    pub records: HashMap<String, Object>,
}

fn version_of(live: &Object) -> (String, String) {
    (live.uid().unwrap_or_default().to_owned(), live.resource_version().unwrap_or_default().to_owned())
}

/// A stored state, with its resource version.
type Versioned = (String, Arc<State>);

/// What a write of the state does with the progress records.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Merge {
    Nothing,
    Copy,
    Move,
}

/// The ConfigMaps that hold a project's [`State`]. While there is none, the state is the default.
#[derive(Clone)]
pub(crate) struct Store {
    pub(super) cluster: Cluster,
    pub(super) project: String,
    pub(super) cache: Arc<Cache>,
}

impl Store {
    pub fn new(cluster: &Cluster, project: &str, cache: Arc<Cache>) -> Self {
        Self { cluster: cluster.clone(), project: project.to_owned(), cache }
    }

    pub fn reference(&self) -> ObjectRef {
        ObjectRef::new("v1", "ConfigMap", Some(NAMESPACE), &format!("gco.{}.state", self.project))
    }

    pub(super) fn known(&self) -> MutexGuard<'_, HashMap<String, Known>> {
        self.cache.projects.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// This project's entry in [`Self::known`], unless that has moved on from `head`.
    pub(super) fn known_at<'a>(
        &self,
        projects: &'a mut HashMap<String, Known>,
        head: &Arc<State>,
    ) -> Option<&'a mut Known> {
        projects.get_mut(&self.project).filter(|known| Arc::ptr_eq(&known.head, head))
    }

    fn decode(&self, live: Option<&Object>) -> Result<State, Error> {
        let Some(live) = live else { return Ok(State::default()) };
        serde_json::from_str::<State>(live["data"][KEY].as_str().unwrap_or_default())
            .ok()
            .filter(|state| state.version.is_readable())
            .ok_or_else(|| Error::unreadable(self.reference()))
    }

    pub(super) async fn list(&self, selector: &Selector) -> Result<Vec<Object>, Error> {
        Ok(self.cluster.list("v1", "ConfigMap", Some(NAMESPACE), selector).await?)
    }

    fn by_name(&self) -> Selector {
        Selector::fields(format!("metadata.name={}", self.reference().name))
    }

    /// The state as it is stored, without the progress of its steps.
    pub async fn head(&self) -> Result<Arc<State>, Error> {
        if self.known().contains_key(&self.project)
            && let Some(metadata) = self.list(&self.by_name().metadata_only()).await?.first()
        {
            return self.head_at(metadata).await;
        }
        Ok(self.fetch().await?.map(|(_, head)| head).unwrap_or_default())
    }

    /// [`Self::head`] as this process last saw it.
    pub async fn known_head(&self) -> Result<Arc<State>, Error> {
        match self.cached() {
            Some((_, head)) => Ok(head),
            None => self.head().await,
        }
    }

    /// [`Self::head`], for a caller that has just read the ConfigMap's metadata.
    pub(super) async fn head_at(&self, metadata: &Object) -> Result<Arc<State>, Error> {
        if let Some(known) =
            self.known().get(&self.project).filter(|known| known.version == version_of(metadata))
        {
            return Ok(known.head.clone());
        }
        Ok(self.fetch().await?.map(|(_, head)| head).unwrap_or_default())
    }

    fn cached(&self) -> Option<Versioned> {
        self.known().get(&self.project).map(|known| (known.version.1.clone(), known.head.clone()))
    }

    async fn fetch(&self) -> Result<Option<Versioned>, Error> {
        let Some(live) = self.cluster.get(&self.reference()).await? else {
            self.known().remove(&self.project);
            return Ok(None);
        };
        Ok(Some((version_of(&live).1, self.keep(&live, self.decode(Some(&live))?, None))))
    }

    fn keep(&self, live: &Object, head: State, view: Option<State>) -> Arc<State> {
        let (version, mut cache) = (version_of(live), self.known());
        // Another lane may have cached it meanwhile. Return that copy, since views are matched by pointer.
        if let Some(known) = cache.get(&self.project).filter(|known| known.version == version) {
            return known.head.clone();
        }
        let head = Arc::new(head);
        cache.insert(
            self.project.clone(),
            Known { version, head: head.clone(), view, records: HashMap::new() },
        );
        self.cache.news.send_replace(());
        head
    }

    /// The state with every step's progress.
    pub async fn read(&self) -> Result<State, Error> {
        self.reload(&self.head().await?).await
    }

    /// Applies `change` as one atomic step, and returns the new state. It may run more than once.
    ///
    /// It sees no progress, so it must not rely on `steps` or `releases`.
    pub async fn update(
        &self,
        change: impl Fn(&mut State) -> Result<(), Error> + Send + Sync,
    ) -> Result<State, Error> {
        self.swap(Merge::Nothing, change).await
    }

    /// As [`Self::update`], but copies all progress into the state first. The progress records stay valid.
    pub async fn update_with_progress(
        &self,
        change: impl Fn(&mut State) -> Result<(), Error> + Send + Sync,
    ) -> Result<State, Error> {
        self.swap(Merge::Copy, change).await
    }

    /// As [`Self::update`], but moves all progress into the state first. No worker may be at work.
    pub async fn compact(
        &self,
        change: impl Fn(&mut State) -> Result<(), Error> + Send + Sync,
    ) -> Result<State, Error> {
        self.swap(Merge::Move, change).await
    }

    async fn swap(
        &self,
        merge: Merge,
        change: impl Fn(&mut State) -> Result<(), Error> + Send + Sync,
    ) -> Result<State, Error> {
        let (deadline, mut cached) = (clock::after(CONFLICT_TIMEOUT), self.cached());
        loop {
            let is_fresh = cached.is_none();
            let stored = if is_fresh { self.fetch().await? } else { cached.take() };
            let (version, before) =
                stored.map_or_else(Default::default, |(version, head)| (Some(version), head));
            let mut state = State::clone(&before);
            let has_records =
                merge != Merge::Nothing && version.is_some() && self.add_progress(&mut state).await?;
            if merge == Merge::Move {
                // Use the time and not a counter, so that a state that was lost and rebuilt ignores its old records.
                state.round = clock::now_millis().max(state.round + 1);
            }
            match change(&mut state) {
                Ok(()) if state != *before => {}
                unwritten if is_fresh => return unwritten.map(|()| state),
                _ => continue,
            }
            state.version = Default::default();
            let labels =
                json!({ATTEMPT_LABEL: attempt_label(&state.attempt), FENCED_LABEL: state.fenced.to_string()});
            let data = json!({KEY: json!(state).to_string()});
            if let Some(live) =
                self.write(&self.reference().name, labels, data, version.as_deref(), deadline).await?
            {
                self.keep(&live, state.clone(), (merge != Merge::Nothing).then(|| state.clone()));
                if merge == Merge::Move && (has_records || state.fenced) {
                    self.delete_rounds_before(state.round).await?;
                }
                return Ok(state);
            }
        }
    }

    /// Creates a ConfigMap, or replaces the one at `version`. `None` if another writer came first, and the caller should
    /// try again.
    pub(super) async fn write(
        &self,
        name: &str,
        labels: Value,
        data: Value,
        version: Option<&str>,
        deadline: Instant,
    ) -> Result<Option<Object>, Error> {
        let metadata =
            json!({"name": name, "namespace": NAMESPACE, "labels": labels, "resourceVersion": version});
        let object = Object::new(
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}),
        )?;
        let written = match version {
            Some(_) => self.cluster.replace(&object).await,
            None => self.cluster.create(&object).await,
        };
        match written {
            Ok(live) => Ok(Some(live)),
            Err(error) if !error.is_conflict() && !error.is_not_found() => Err(error.into()),
            Err(_) if Backoff::new(CONFLICT_PAUSE, CONFLICT_PAUSE).pause(deadline).await => Ok(None),
            Err(error) => Err(Error::transient(error)),
        }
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
        let selector = Selector { labels, ..self.by_name() };
        let look = |found: &[Object]| match found.first() {
            Some(live) => Progress::Done(self.decode(Some(live))),
            None => Progress::Pending(String::new()),
        };
        match self.cluster.watch_list("v1", "ConfigMap", Some(NAMESPACE), &selector, deadline, look).await? {
            Progress::Done(state) => state.map(Some),
            Progress::Pending(_) => Ok(None),
        }
    }

    /// Deletes the state, unless it has passed to another attempt.
    pub async fn delete(&self, attempt: &Attempt) -> Result<(), Error> {
        while let Some(live) = self.cluster.get(&self.reference()).await? {
            self.decode(Some(&live))?.check_owner(attempt)?;
            match self.cluster.delete_unchanged(&live).await {
                Err(error) if error.is_conflict() => {}
                deleted => return Ok(deleted?),
            }
        }
        Ok(())
    }
}
