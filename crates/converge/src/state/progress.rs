//! One ConfigMap for each step that has started, so that a chart's traffic does not grow with the number of charts.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use gco_k8s::{Object, ObjectRef, Selector};
use gco_release::ReleaseId;
use gco_resume::{Progress, clock};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::watch;
use tokio::time::Instant;

use super::store::{CONFLICT_TIMEOUT, FENCED_LABEL};
use super::{Attempt, State, Step, StepState, Store};
use crate::installed::Installed;
use crate::version::Version;
use crate::{Error, NAMESPACE, PROJECT_LABEL, STEP_LABEL};

const KEY: &str = "progress.json";
const ROUND_LABEL: &str = "gco.io/round";
const RUNNING_LABEL: &str = "gco.io/running";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Record {
    version: Version<1>,
    name: String,
    /// The step's progress counts only while its attempt is the state's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    step: Option<(Attempt, Step)>,
    /// Applies even if a superseded attempt wrote it, since that attempt may have installed the release.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    release: Option<InventoryChange>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum InventoryChange {
    Recorded(Box<Installed>),
    Forgotten,
}

impl Record {
    fn decode(live: &Object) -> Result<Self, Error> {
        serde_json::from_str::<Self>(live["data"][KEY].as_str().unwrap_or_default())
            .ok()
            .filter(|record| record.version.is_readable())
            .ok_or_else(|| Error::unreadable(live.reference()))
    }

    /// The inventory's entry of this name, given the one in the state.
    fn release(&self, stored: Option<&Installed>) -> Option<Installed> {
        match &self.release {
            Some(InventoryChange::Recorded(release)) => Some(Installed::clone(release)),
            Some(InventoryChange::Forgotten) => None,
            None => stored.cloned(),
        }
    }
}

impl State {
    fn absorb(&mut self, records: impl IntoIterator<Item = Record>) {
        for record in records {
            match record.release(self.releases.get(&record.name)) {
                Some(release) => self.releases.insert(record.name.clone(), release),
                None => self.releases.remove(&record.name),
            };
            let Some((_, step)) = record.step.filter(|(attempt, _)| *attempt == self.attempt) else {
                continue;
            };
            // A slow answer may bring an older record than one already seen.
            if let Some(known) =
                self.steps.iter_mut().find(|known| known.name == step.name && !known.has_ended())
            {
                *known = step;
            }
        }
        self.block_dependants();
    }
}

impl Store {
    fn record_reference(&self, round: u64, name: &str) -> ObjectRef {
        let name = format!("gco.{}.{round}.{}", self.project, name.replace('_', "--"));
        ObjectRef::new("v1", "ConfigMap", Some(NAMESPACE), &name)
    }

    fn of_round(&self, round: u64) -> String {
        format!("{PROJECT_LABEL}={},{ROUND_LABEL}={round}", self.project)
    }

    fn running_in(&self, round: u64) -> Selector {
        Selector::labels(format!("{},{RUNNING_LABEL}", self.of_round(round)))
    }

    async fn record(&self, head: &State, name: &str) -> Result<Option<Record>, Error> {
        self.cluster
            .get(&self.record_reference(head.round, name))
            .await?
            .as_ref()
            .map(Record::decode)
            .transpose()
    }

    async fn records(&self, selector: &Selector) -> Result<Vec<Record>, Error> {
        self.list(selector).await?.iter().map(Record::decode).collect()
    }

    /// Returns whether there was any.
    pub(super) async fn add_progress(&self, state: &mut State) -> Result<bool, Error> {
        let records = self.records(&Selector::labels(self.of_round(state.round))).await?;
        let has_any = !records.is_empty();
        state.absorb(records);
        Ok(has_any)
    }

    pub(super) async fn delete_rounds_before(&self, round: u64) -> Result<(), Error> {
        let labels = format!("{PROJECT_LABEL}={},{ROUND_LABEL}<{round}", self.project);
        Ok(self.cluster.delete_labelled("v1", "ConfigMap", NAMESPACE, &labels).await?)
    }

    /// Reads all progress, and makes it this process's view.
    pub async fn reload(&self, head: &Arc<State>) -> Result<State, Error> {
        let records = self.records(&Selector::labels(self.of_round(head.round))).await?;
        let mut state = State::clone(head);
        state.absorb(records.clone());
        if let Some(known) = self.known_at(&mut self.known(), head) {
            // Absorb, since another lane may have added to the view during the read.
            known.view.get_or_insert_with(|| State::clone(head)).absorb(records);
            self.cache.news.send_replace(());
        }
        Ok(state)
    }

    /// Adds `news` to this process's view, and looks at it.
    async fn view_with<T>(
        &self,
        head: &Arc<State>,
        news: Vec<Record>,
        look: impl FnOnce(&State) -> T,
    ) -> Result<T, Error> {
        if let Some(known) = self.known_at(&mut self.known(), head)
            && let Some(view) = &mut known.view
        {
            if !news.is_empty() {
                view.absorb(news);
                self.cache.news.send_replace(());
            }
            return Ok(look(view));
        }
        Ok(look(&self.reload(head).await?))
    }

    /// Looks at the state with the progress that this process has seen.
    pub async fn view<T>(&self, head: &Arc<State>, look: impl FnOnce(&State) -> T) -> Result<T, Error> {
        self.view_with(head, Vec::new(), look).await
    }

    /// Brings the view up to date with the steps that are running, or were. Returns the names of those that are.
    pub async fn catch_up(&self, head: &Arc<State>) -> Result<BTreeSet<String>, Error> {
        let earlier = self.view(head, State::running).await?;
        let mut news = self.records(&self.running_in(head.round)).await?;
        let running: BTreeSet<_> = news.iter().map(|record| record.name.clone()).collect();
        for name in earlier.iter().filter(|name| !running.contains(*name)) {
            news.extend(self.record(head, name).await?);
        }
        self.view_with(head, news, |_| running).await
    }

    /// Gives a step to a lane of this process, and writes nothing. False if another lane has it.
    pub fn claim_in_view(&self, head: &Arc<State>, name: &str, lane: u32) -> bool {
        let mut projects = self.known();
        let known = self.known_at(&mut projects, head);
        let steps = known.and_then(|known| known.view.as_mut()).into_iter().flat_map(|view| &mut view.steps);
        steps
            .filter(|step| step.name == name && !step.has_ended())
            .any(|step| *step.lane.get_or_insert(lane) == lane)
    }

    /// Tells of every later change to this process's view.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.cache.news.subscribe()
    }

    /// Waits until one of the `running` steps has ended, or the deadline passes.
    pub async fn wait_for_an_end(
        &self,
        head: &State,
        running: &BTreeSet<String>,
        deadline: Instant,
    ) -> Result<(), Error> {
        let look = |records: &[Object]| {
            let is_running = |name: &String| records.iter().any(|live| live.label(STEP_LABEL) == Some(name));
            if running.iter().all(is_running) { Progress::Pending(String::new()) } else { Progress::Done(()) }
        };
        let selector = self.running_in(head.round).metadata_only();
        let _ =
            self.cluster.watch_list("v1", "ConfigMap", Some(NAMESPACE), &selector, deadline, look).await?;
        Ok(())
    }

    /// Applies `change` to one step as an atomic write, and returns its result with the step. It may run more than
    /// once.
    pub async fn update_step<T: Send>(
        &self,
        attempt: &Attempt,
        name: &str,
        change: impl Fn(&mut Step) -> T + Send + Sync,
    ) -> Result<(T, Step), Error> {
        let head = self.head_of(attempt).await?;
        let known = self.view(&head, |state| state.step(name).cloned()).await?;
        let known =
            known.ok_or_else(|| Error::permanent(format!("{name} is not a step of the current run")))?;
        let update = |record: &mut Record| {
            let stored = record.step.clone().filter(|(writer, _)| writer == attempt);
            let before = stored.map_or_else(|| known.clone(), |(_, step)| step);
            let mut step = before.clone();
            let result = change(&mut step);
            if step != before {
                record.step = Some((attempt.clone(), step.clone()));
            }
            (result, step)
        };
        self.update_record(&head, name, update).await
    }

    /// The inventory's entry under `key`.
    pub async fn release(&self, head: &State, key: &str) -> Result<Option<Installed>, Error> {
        let stored = head.releases.get(key);
        Ok(self.record(head, key).await?.map_or(stored.cloned(), |record| record.release(stored)))
    }

    /// As [`Self::release`], for the step of that name. Its Lease keeps others from its record, so the copy from the
    /// step's start will do.
    pub async fn own_release(&self, head: &Arc<State>, key: &str) -> Result<Option<Installed>, Error> {
        match self.with_records(head, |records| records.get(key).cloned()).flatten() {
            Some(live) => Ok(Record::decode(&live)?.release(head.releases.get(key))),
            None => self.release(head, key).await,
        }
    }

    /// The state in which `attempt` was last seen to be the writer. A step checks that under its Lease, and a record
    /// that it writes after a takeover is ignored.
    async fn head_of(&self, attempt: &Attempt) -> Result<Arc<State>, Error> {
        let mut head = self.known_head().await?;
        if head.attempt != *attempt {
            head = self.head().await?;
        }
        head.check_owner(attempt).map(|()| head)
    }

    /// `None` if the cache has moved on from `head`.
    fn with_records<T>(
        &self,
        head: &Arc<State>,
        act: impl FnOnce(&mut HashMap<String, Object>) -> T,
    ) -> Option<T> {
        self.known_at(&mut self.known(), head).map(|known| act(&mut known.records))
    }

    /// Enters a release in the inventory, or with `None` takes it out, unless `attempt` has been superseded.
    pub async fn set_release(
        &self,
        attempt: Option<&Attempt>,
        key: &str,
        release: Option<Installed>,
    ) -> Result<(), Error> {
        let mut head = match attempt {
            Some(attempt) => self.head_of(attempt).await?,
            None => self.head().await?,
        };
        if *head == State::default() {
            if release.is_none() {
                return Ok(());
            }
            // Progress records are found through the state's round, so store a state first.
            self.compact(|_| Ok(())).await?;
            head = self.head().await?;
        }
        let change = release.map(Box::new).map_or(InventoryChange::Forgotten, InventoryChange::Recorded);
        self.update_record(&head, key, |record| record.release = Some(change.clone())).await
    }

    async fn update_record<T: Send>(
        &self,
        head: &Arc<State>,
        name: &str,
        change: impl Fn(&mut Record) -> T + Send + Sync,
    ) -> Result<T, Error> {
        let (reference, deadline) = (self.record_reference(head.round, name), clock::after(CONFLICT_TIMEOUT));
        // A record that this process has not seen is taken to be absent.
        let mut cached = Some(self.with_records(head, |records| records.remove(name)).flatten());
        loop {
            let is_fresh = cached.is_none();
            let live = match cached.take() {
                Some(live) => live,
                None => self.cluster.get(&reference).await?,
            };
            let blank = Record { name: name.to_owned(), ..Record::default() };
            let before = live.as_ref().map_or(Ok(blank), Record::decode)?;
            let mut record = before.clone();
            let result = change(&mut record);
            let mut labels =
                json!({PROJECT_LABEL: self.project, STEP_LABEL: name, ROUND_LABEL: head.round.to_string()});
            if record.step.as_ref().is_some_and(|(_, step)| step.state == StepState::Running) {
                labels[RUNNING_LABEL] = "true".into();
            }
            let data = json!({KEY: json!(record).to_string()});
            let stored = match record == before {
                true if is_fresh => live,
                true => continue,
                false => {
                    let version = live.as_ref().and_then(Object::resource_version);
                    let Some(written) = self.write(&reference.name, labels, data, version, deadline).await?
                    else {
                        continue;
                    };
                    Some(written)
                }
            };
            self.with_records(head, |records| records.extend(stored.map(|live| (name.to_owned(), live))));
            return self.view_with(head, vec![record], |_| result).await;
        }
    }

    /// The other projects that have this release in their inventory, except those that are being torn down.
    ///
    /// A project whose state cannot be read might be one, and is given as an error.
    pub async fn sharers(&self, id: &ReleaseId) -> Result<Vec<Result<(String, Arc<State>), Error>>, Error> {
        let live = Selector::labels(format!("{FENCED_LABEL}=false")).metadata_only();
        if self.list(&live).await?.iter().all(|state| state.name() == self.reference().name) {
            return Ok(Vec::new());
        }
        // List the records first. If they are compacted in between, the state that is read next has their content.
        let records =
            self.list(&Selector::labels(format!("{ROUND_LABEL},{PROJECT_LABEL}!={}", self.project))).await?;
        let states = self.list(&live).await?;
        let mut sharers = Vec::new();
        for metadata in &states {
            let project = metadata.name().strip_prefix("gco.").and_then(|name| name.strip_suffix(".state"));
            let Some(project) = project.filter(|project| *project != self.project) else { continue };
            let store = Self::new(&self.cluster, project, self.cache.clone());
            let shares = |head: Arc<State>| {
                let is_current = |live: &&Object| {
                    let step = live.label(STEP_LABEL).unwrap_or_default();
                    live.name() == store.record_reference(head.round, step).name
                };
                let mut state = State::clone(&head);
                state.absorb(
                    records.iter().filter(is_current).map(Record::decode).collect::<Result<Vec<_>, _>>()?,
                );
                Ok(state.release(id).map(|_| (project.to_owned(), head.clone())))
            };
            sharers.extend(store.head_at(metadata).await.and_then(shares).transpose());
        }
        Ok(sharers)
    }
}
