//! Stores a release's records as Secrets, as Helm's storage driver does.
//!
//! - Each revision is one Secret, with Helm's name, type, labels and encoding, so that Helm and gco can take turns.
//! - A create, replace or patch fails with [`Error::Interrupted`] if another client wrote first. A delete is guarded
//!   by UID.
//! - A Secret's name and namespace say which revision it is, whatever the record inside says.
//! - gco's additions are three annotations and the `gco_` fields of [`Record`], all of which Helm ignores.
//! - A new record is refused unless it leaves room for what is added to it later.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use gco_k8s::{Cluster, Object, ObjectRef, Patch, Propagation, Selector};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::error::SECRET_LIMIT;
use crate::history::{Head, History};
use crate::journal::Journal;
use crate::manifest::{self, Item};
use crate::record::Record;
use crate::spec::SYSTEM_LABELS;
use crate::{Definitions, Error, Labels, ReleaseId};

const INPUTS_ANNOTATION: &str = "gco.io/inputs";
const JOURNAL_ANNOTATION: &str = "gco.io/journal";
const TESTS_ANNOTATION: &str = "gco.io/test-journal";
/// Room for what a record gains after it is first stored: hook results and the cause of a failure.
const HEADROOM: usize = 4096;

/// A record with the metadata that it was read or written with.
pub struct Stored {
    pub head: Head,
    pub record: Record,
}

/// The records of one release. Every change is guarded by the version that was read.
#[derive(Clone)]
pub struct Store {
    pub cluster: Cluster,
    pub id: ReleaseId,
}

impl Store {
    pub fn new(cluster: &Cluster, id: &ReleaseId) -> Result<Self, Error> {
        id.validate()?;
        Ok(Self { cluster: cluster.with_default_namespace(&id.namespace), id: id.clone() })
    }

    /// The same store, for one look at the cluster. See [`Cluster::with_read_cache`].
    pub fn with_read_cache(&self) -> Self {
        Self { cluster: self.cluster.with_read_cache(), id: self.id.clone() }
    }

    pub fn secret(&self, revision: u32) -> ObjectRef {
        ObjectRef::new("v1", "Secret", Some(&self.id.namespace), &secret_name(&self.id.name, revision))
    }

    pub async fn history(&self) -> Result<History, Error> {
        let found = heads(&self.cluster, Some(&self.id.namespace), &format!("name={}", self.id.name)).await?;
        Ok(History::new(found.into_iter().map(|(_, head)| head).collect()))
    }

    /// `None` if the record was deleted since it was listed.
    pub async fn find(&self, revision: u32) -> Result<Option<Stored>, Error> {
        let reference = self.secret(revision);
        let Some(secret) = self.cluster.get(&reference).await? else { return Ok(None) };
        let mut record = Record::decode(&payload(&secret))
            .map_err(|problem| Error::Unreadable { secret: Box::new(reference), problem })?;
        // Trust the Secret's name and namespace, since the record may have been copied from another namespace.
        (record.name, record.namespace) = (self.id.name.clone(), self.id.namespace.clone());
        record.version = revision;
        Ok(Some(Stored { head: head_of(&secret), record }))
    }

    /// The newest record, whatever its status.
    pub async fn newest(&self) -> Result<Option<Stored>, Error> {
        let Some(revision) = self.history().await?.newest().map(|head| head.revision) else {
            return Ok(None);
        };
        self.find(revision).await
    }

    pub async fn load(&self, revision: u32) -> Result<Stored, Error> {
        self.find(revision).await?.ok_or_else(|| Error::Interrupted(self.id.clone()))
    }

    /// The objects of a stored manifest as they are applied. `definitions` gains the manifest's own CRDs.
    pub async fn items(&self, text: &str, definitions: &mut Definitions) -> Result<Vec<Item>, Error> {
        self.items_read_by(manifest::parse, text, definitions).await
    }

    pub async fn items_read_by(
        &self,
        parse: manifest::Parse,
        text: &str,
        definitions: &mut Definitions,
    ) -> Result<Vec<Item>, Error> {
        let objects = parse(text, "the stored manifest")?;
        manifest::owned_items(&self.cluster, &self.id, objects, definitions).await
    }

    /// Stores a new revision, given the result of [`encode_new`].
    pub async fn create(&self, stored: &mut Stored, encoded: &str) -> Result<(), Error> {
        let secret = self.to_secret(stored, encoded, "createdAt")?;
        stored.head = self.head_after(self.cluster.with_brief_answers().create(&secret).await)?;
        Ok(())
    }

    pub async fn replace(&self, stored: &mut Stored) -> Result<(), Error> {
        let mut secret = self.to_secret(stored, &encode(&stored.record)?, "modifiedAt")?;
        secret.set(&["metadata", "resourceVersion"], stored.head.resource_version.as_str().into());
        stored.head = self.head_after(self.cluster.with_brief_answers().replace(&secret).await)?;
        Ok(())
    }

    /// Changes only the labels and the journal, and only if they differ.
    pub async fn annotate(
        &self,
        head: &mut Head,
        labels: &Labels,
        journal: Option<&Journal>,
    ) -> Result<(), Error> {
        if head.labels == *labels && head.journal.as_ref() == journal {
            return Ok(());
        }
        let keys = head.labels.keys().chain(labels.keys());
        let labels: Value = keys.map(|key| (key.as_str(), labels.get(key).cloned())).collect();
        let annotations = json!({JOURNAL_ANNOTATION: journal.map(Journal::to_text)});
        self.patch_metadata(head, json!({"labels": labels, "annotations": annotations})).await
    }

    /// Changes only the journal of a test run, and only if it differs.
    pub async fn annotate_tests(&self, head: &mut Head, journal: &Journal) -> Result<(), Error> {
        if head.tests.as_ref() == Some(journal) {
            return Ok(());
        }
        self.patch_metadata(head, json!({"annotations": {TESTS_ANNOTATION: journal.to_text()}})).await
    }

    async fn patch_metadata(&self, head: &mut Head, mut metadata: Value) -> Result<(), Error> {
        metadata["resourceVersion"] = head.resource_version.as_str().into();
        let patch = json!({"metadata": metadata});
        let patched =
            self.cluster.with_brief_answers().patch(&self.secret(head.revision), &Patch::Merge(patch)).await;
        *head = self.head_after(patched)?;
        Ok(())
    }

    fn head_after(&self, written: Result<Object, gco_k8s::Error>) -> Result<Head, Error> {
        Ok(head_of(&written.map_err(|error| self.lost_race(error))?))
    }

    pub async fn delete(&self, head: &Head) -> Result<(), Error> {
        self.cluster.delete(&self.secret(head.revision), Some(&head.uid), Propagation::Background).await?;
        Ok(())
    }

    fn lost_race(&self, error: gco_k8s::Error) -> Error {
        if error.is_conflict() || error.is_not_found() {
            Error::Interrupted(self.id.clone())
        } else {
            error.into()
        }
    }

    fn to_secret(&self, stored: &Stored, encoded: &str, time_label: &str) -> Result<Object, Error> {
        let Stored { head, record } = stored;
        let mut secret = Object::new(json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "type": "helm.sh/release.v1",
            "metadata": {
                "name": secret_name(&self.id.name, record.version),
                "namespace": self.id.namespace,
                "labels": head.labels,
            },
            "data": {"release": BASE64.encode(encoded)},
        }))?;
        secret.set_label("owner", "helm");
        secret.set_label("name", &self.id.name);
        secret.set_label("version", &record.version.to_string());
        secret.set_label("status", record.info.status.as_str());
        secret.set_label(time_label, &Timestamp::now().as_second().to_string());
        if let Some(inputs) = &head.inputs {
            secret.set_annotation(INPUTS_ANNOTATION, inputs);
        }
        if let Some(journal) = &head.journal {
            secret.set_annotation(JOURNAL_ANNOTATION, &journal.to_text());
        }
        if let Some(journal) = &head.tests {
            secret.set_annotation(TESTS_ANNOTATION, &journal.to_text());
        }
        Ok(secret)
    }
}

/// Removes a label from each of the release's records on which it has `value`, without a new revision.
pub async fn remove_label(cluster: &Cluster, id: &ReleaseId, key: &str, value: &str) -> Result<(), Error> {
    let store = Store::new(cluster, id)?;
    let history = store.history().await?;
    for head in history.all().iter().filter(|head| head.labels.get(key).is_some_and(|has| has == value)) {
        let (mut labels, journal) = (head.labels.clone(), head.journal.clone());
        labels.remove(key);
        store.annotate(&mut head.clone(), &labels, journal.as_ref()).await?;
    }
    Ok(())
}

/// Encodes a record that has yet to be stored, and refuses one that would not fit.
pub fn encode_new(record: &Record) -> Result<String, Error> {
    let encoded = encode(record)?;
    let size = encoded.len() + HEADROOM;
    if size > SECRET_LIMIT {
        return Err(Error::TooLarge { size, largest: record.largest_parts() });
    }
    Ok(encoded)
}

fn encode(record: &Record) -> Result<String, Error> {
    record.encode().map_err(|error| Error::Invalid(format!("cannot encode the release record: {error}")))
}

/// Reads the releases' histories together, into the handle's read cache.
pub async fn prefetch_histories<'a>(cluster: &Cluster, ids: impl Iterator<Item = &'a ReleaseId>) {
    let lists: Vec<_> = ids.map(|id| (id.namespace.as_str(), id.name.as_str())).collect();
    cluster
        .prefetch_lists(("v1", "Secret"), &Selector::labels("owner=helm").metadata_only(), "name", &lists)
        .await;
}

/// The metadata of every record that matches a label selector.
pub async fn heads(
    cluster: &Cluster,
    namespace: Option<&str>,
    labels: &str,
) -> Result<Vec<(ReleaseId, Head)>, Error> {
    heads_in(cluster, "Secret", namespace, labels).await
}

/// As [`heads`], among the objects of another core kind.
pub async fn heads_in(
    cluster: &Cluster,
    kind: &str,
    namespace: Option<&str>,
    labels: &str,
) -> Result<Vec<(ReleaseId, Head)>, Error> {
    let labels = if labels.is_empty() { "owner=helm".into() } else { format!("owner=helm,{labels}") };
    let secrets = cluster.list("v1", kind, namespace, &Selector::labels(labels).metadata_only()).await?;
    let identify = |secret: &Object| {
        let (id, head) = (ReleaseId::new(secret.label("name")?, secret.namespace()?), head_of(secret));
        (secret.name() == secret_name(&id.name, head.revision)).then_some((id, head))
    };
    Ok(secrets.iter().filter_map(identify).collect())
}

/// A Secret's record, as [`Record::decode`] takes it.
pub fn payload(secret: &Object) -> Vec<u8> {
    BASE64.decode(secret["data"]["release"].as_str().unwrap_or_default()).unwrap_or_default()
}

pub fn secret_name(release: &str, revision: u32) -> String {
    format!("sh.helm.release.v1.{release}.v{revision}")
}

fn head_of(secret: &Object) -> Head {
    let metadata = &secret["metadata"];
    let mut labels: Labels = serde_json::from_value(metadata["labels"].clone()).unwrap_or_default();
    labels.retain(|key, _| !SYSTEM_LABELS.contains(&key.as_str()));
    let time = |label| Timestamp::from_second(secret.label(label)?.parse().ok()?).ok();
    let created = || metadata["creationTimestamp"].as_str()?.parse().ok();
    Head {
        revision: secret.label("version").and_then(|version| version.parse().ok()).unwrap_or_default(),
        status: serde_json::from_value(metadata["labels"]["status"].clone()).unwrap_or_default(),
        uid: secret.uid().unwrap_or_default().into(),
        resource_version: secret.resource_version().unwrap_or_default().into(),
        labels,
        touched: time("modifiedAt").max(time("createdAt")).or_else(created).unwrap_or_default(),
        inputs: secret.annotation(INPUTS_ANNOTATION).map(Into::into),
        journal: secret.annotation(JOURNAL_ANNOTATION).and_then(Journal::parse),
        tests: secret.annotation(TESTS_ANNOTATION).and_then(Journal::parse),
    }
}
