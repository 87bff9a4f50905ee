//! One ConfigMap for each step that has started, so that a chart's traffic does not grow with the number of charts.

use std::collections::BTreeSet;
use std::sync::Arc;

use gco_k8s::{Object, ObjectRef, Selector};
use gco_release::ReleaseId;
use gco_resume::{Progress, clock};
use serde::{Deserialize, Serialize};
use serde_json::json;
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

    pub(super) async fn add_progress(&self, state: &mut State) -> Result<(), Error> {
        state.absorb(self.records(&Selector::labels(self.of_round(state.round))).await?);
        Ok(())
    }

    pub(super) async fn delete_rounds_before(&self, round: u64) -> Result<(), Error> {
        let labels = format!("{PROJECT_LABEL}={},{ROUND_LABEL}<{round}", self.project);
        Ok(self.cluster.delete_labelled("v1", "ConfigMap", NAMESPACE, &labels).await?)
    }

    /// Reads all progress, and makes it this process's view.
    pub async fn reload(&self, head: &Arc<State>) -> Result<State, Error> {
        let mut state = State::clone(head);
        self.add_progress(&mut state).await?;
        if let Some(known) =
            self.known().get_mut(&self.project).filter(|known| Arc::ptr_eq(&known.head, head))
        {
            known.view = Some(state.clone());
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
        if let Some(known) =
            self.known().get_mut(&self.project).filter(|known| Arc::ptr_eq(&known.head, head))
            && let Some(view) = &mut known.view
        {
            if !news.is_empty() {
                view.absorb(news);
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
        let was_running = |state: &State| -> Vec<String> {
            state
                .steps
                .iter()
                .filter(|step| step.state == StepState::Running)
                .map(|step| step.name.clone())
                .collect()
        };
        let earlier = self.view(head, was_running).await?;
        let mut news = self.records(&self.running_in(head.round)).await?;
        let running: BTreeSet<_> = news.iter().map(|record| record.name.clone()).collect();
        for name in earlier.iter().filter(|name| !running.contains(*name)) {
            news.extend(self.record(head, name).await?);
        }
        self.view_with(head, news, |_| running).await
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
        let head = self.head().await?;
        head.check_owner(attempt)?;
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

    /// Enters a release in the inventory, or with `None` takes it out, unless `attempt` has been superseded.
    pub async fn set_release(
        &self,
        attempt: Option<&Attempt>,
        key: &str,
        release: Option<Installed>,
    ) -> Result<(), Error> {
        let mut head = self.head().await?;
        attempt.map_or(Ok(()), |attempt| head.check_owner(attempt))?;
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
        loop {
            let live = self.cluster.get(&reference).await?;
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
            if record == before || self.write(&reference.name, labels, data, live.as_ref(), deadline).await? {
                return self.view_with(head, vec![record], |_| result).await;
            }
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
