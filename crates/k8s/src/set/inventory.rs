//! Stores the list of a set's members, as gzipped JSON in a Secret.
//!
//! - It is written ahead: an object is listed before it is applied, and unlisted only once it is gone or given up. So
//!   a worker may die after any write without losing track of an object.
//! - A member's UID is cleared before a write that may make the object anew, and stored again afterwards. Meanwhile
//!   the owner annotation alone identifies it.
//! - Every change is guarded by the Secret's resource version.
//! - An inventory with no members is deleted, and one in a newer format is refused.
//!
//! It is a Secret because it holds the key of the objects' digests, which would otherwise let a reader of annotations
//! test guesses at a Secret's values.

use std::io::{Read, Write};

use aws_lc_rs::{digest, hmac};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ObjectSet, owner_of};
use crate::annotations::{CREATED_ANNOTATION, DIGEST_ANNOTATION, OWNER_ANNOTATION};
use crate::json::text;
use crate::{Error, Object, ObjectRef, Provenance, secret};

const FORMAT: u64 = 1;
const SECRET_TYPE: &str = "gco.io/inventory";
const DATA_KEY: &str = "inventory.json.gz";
const MAX_UNPACKED_BYTES: u64 = 64 << 20;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Member {
    #[serde(flatten)]
    pub object: ObjectRef,
    /// Absent while a write that may make the object anew is under way.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    /// It existed before this set first applied it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adopted: bool,
    /// It was adopted from the same project, or from a tool that gco replaces.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inherited: bool,
    /// See [`ObjectSet::in_change`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub added_in: Option<u64>,
    /// See [`super::Held::pending`].
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pending: bool,
    /// The set that had it before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub taken_from: Option<String>,
    /// `spec.replicas` as last applied, to tell a new count from an autoscaler's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replicas: Option<Value>,
}

impl Member {
    /// The entry for a live object whose inventory was lost, as far as its annotations tell.
    pub fn rebuilt(live: &Object) -> Self {
        let adopted = live.annotation(CREATED_ANNOTATION).is_none();
        Self { object: live.reference(), uid: live.uid().map(Into::into), adopted, ..Self::default() }
    }

    pub fn provenance(&self) -> Provenance {
        match (self.adopted, self.inherited) {
            (false, _) => Provenance::Created,
            (true, true) => Provenance::Inherited,
            (true, false) => Provenance::Foreign,
        }
    }

    /// Whether `live` is the object that this entry records, and still `owner`'s.
    pub fn is(&self, live: &Object, owner: &str) -> bool {
        match (owner_of(live), self.uid.as_deref()) {
            (Some(named), uid) => named == owner && (uid.is_none() || uid == live.uid()),
            (None, uid) => uid.is_some() && uid == live.uid(),
        }
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Record {
    version: u64,
    key: String,
    members: Vec<Member>,
}

pub(super) struct Inventory {
    owner: String,
    record: Record,
    /// The Secret as last read or written, and what it holds.
    stored: Option<(Object, Record)>,
}

impl Inventory {
    pub fn members(&self) -> &[Member] {
        &self.record.members
    }

    pub fn members_mut(&mut self) -> &mut Vec<Member> {
        &mut self.record.members
    }

    pub fn member(&self, object: &ObjectRef) -> Option<&Member> {
        self.members().iter().find(|member| same(&member.object, object))
    }

    /// The entry of `object`, added if need be.
    pub fn entry(&mut self, object: &ObjectRef) -> &mut Member {
        let members = self.members_mut();
        let index = members.iter().position(|member| same(&member.object, object)).unwrap_or_else(|| {
            members.push(Member::default());
            members.len() - 1
        });
        members[index].object.clone_from(object);
        &mut members[index]
    }

    pub fn forget(&mut self, object: &ObjectRef) {
        self.members_mut().retain(|member| !same(&member.object, object));
    }

    /// The object as it is sent: with its owner and its digest.
    pub fn stamp(&self, object: &Object) -> Object {
        let mut stamped = object.clone();
        stamped.set_annotation(OWNER_ANNOTATION, &self.owner);
        let key = hmac::Key::new(hmac::HMAC_SHA256, self.record.key.as_bytes());
        let digest = hmac::sign(&key, stamped.to_string().as_bytes());
        stamped.set_annotation(DIGEST_ANNOTATION, &hex::encode(&digest.as_ref()[..16]));
        stamped
    }
}

fn same(a: &ObjectRef, b: &ObjectRef) -> bool {
    a.name == b.name && a.namespace == b.namespace && a.is(b.group(), &b.kind)
}

/// Whether `live` was last applied from exactly this stamped object.
pub(super) fn is_current(stamped: &Object, live: &Object) -> bool {
    live.annotation(DIGEST_ANNOTATION) == stamped.annotation(DIGEST_ANNOTATION)
}

impl ObjectSet {
    fn inventory_reference(&self) -> ObjectRef {
        let hash = digest::digest(&digest::SHA256, self.owner.as_bytes());
        let name = format!("gco-inventory-{}", hex::encode(&hash.as_ref()[..12]));
        ObjectRef::new("v1", "Secret", Some(&self.namespace), &name)
    }

    pub(super) async fn load(&self) -> Result<Inventory, Error> {
        let owner = self.owner.clone();
        let Some(stored) = self.cluster.get(&self.inventory_reference()).await? else {
            let record =
                Record { version: FORMAT, key: secret::random_text()?, members: self.recovered.to_vec() };
            return Ok(Inventory { owner, record, stored: None });
        };
        let record = decode(text(&stored["data"][DATA_KEY])).map_err(|problem| {
            Error::Malformed(format!("the inventory of {owner} in {} {problem}", stored.reference()))
        })?;
        Ok(Inventory { owner, record: record.clone(), stored: Some((stored, record)) })
    }

    /// Writes the inventory if it changed, guarded by its resource version. An empty one is deleted.
    pub(super) async fn save(&self, inventory: &mut Inventory) -> Result<(), Error> {
        let reference = self.inventory_reference();
        if inventory.members().is_empty() {
            if let Some((stored, _)) = inventory.stored.take() {
                self.cluster.delete_unchanged(&stored).await?;
            }
            return Ok(());
        }
        if inventory.stored.as_ref().is_some_and(|(_, record)| *record == inventory.record) {
            return Ok(());
        }
        let packed = encode(&inventory.record).map_err(|error| {
            Error::Malformed(format!("cannot encode the inventory of {}: {error}", self.owner))
        })?;
        let version = inventory.stored.as_ref().and_then(|(stored, _)| stored.resource_version());
        let secret = Object::new(json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "type": SECRET_TYPE,
            "metadata": {
                "name": reference.name,
                "namespace": reference.namespace,
                "resourceVersion": version,
                "labels": {"app.kubernetes.io/managed-by": "gco"},
                "annotations": {"gco.io/inventory-of": self.owner},
            },
            "data": {DATA_KEY: packed},
        }))?;
        inventory.stored = Some((self.cluster.store(&secret).await?, inventory.record.clone()));
        Ok(())
    }
}

fn encode(record: &Record) -> std::io::Result<String> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::default());
    packer.write_all(&serde_json::to_vec(record)?)?;
    Ok(BASE64_STANDARD.encode(packer.finish()?))
}

fn decode(packed: &str) -> Result<Record, &'static str> {
    const DAMAGED: &str = "is damaged; restore that Secret, or delete it to start a new record";
    let packed = BASE64_STANDARD.decode(packed).map_err(|_| DAMAGED)?;
    let mut json = Vec::new();
    GzDecoder::new(&packed[..]).take(MAX_UNPACKED_BYTES).read_to_end(&mut json).map_err(|_| DAMAGED)?;
    let record: Value = serde_json::from_slice(&json).map_err(|_| DAMAGED)?;
    if record["version"].as_u64() > Some(FORMAT) {
        return Err("was written by a newer gco; use that version");
    }
    serde_json::from_value(record).map_err(|_| DAMAGED)
}
