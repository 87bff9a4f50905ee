//! Keeps the values of secret references out of plans, also once they are rotated or no longer referred to.

use std::collections::BTreeSet;

use gco_aws::Redactor;
use gco_k8s::{Change, Cluster};
use gco_resume::try_concurrently;
use serde_json::Value;

use crate::record::Record;
use crate::store::Store;
use crate::{Error, ReleaseId, ReleaseSpec, release_of};

/// Masks the secrets that releases put into the live objects of `changes`. [`crate::plan()`] does this itself.
pub async fn mask_secrets(cluster: &Cluster, changes: &mut [Change]) -> Result<(), Error> {
    mask(cluster, None, changes).await.map(drop)
}

/// Masks earlier secrets and those of `cluster`, on both sides. Returns a redactor for the plan's other messages.
pub async fn mask(
    cluster: &Cluster,
    spec: Option<&ReleaseSpec>,
    changes: &mut [Change],
) -> Result<Redactor, Error> {
    let earlier = earlier(cluster, spec, changes).await?;
    let redactor: Redactor = earlier.iter().chain(cluster.secrets()).collect();
    for change in changes.iter_mut().filter(|_| !redactor.is_empty()) {
        change.refusal = change.refusal.take().map(|refusal| redactor.redact(&refusal));
        change.drift.iter_mut().for_each(|drift| drift.path = redactor.redact_name(&drift.path));
        for field in &mut change.fields {
            field.path = redactor.redact_name(&field.path);
            redactor.redact_change(&mut field.before, &mut field.after);
        }
    }
    Ok(redactor)
}

/// Leaves `record` listing those of its own and the `earlier` secrets that its values hold. Reused values have no
/// references any more, but are as secret as before.
pub fn carry(earlier: &[String], record: &mut Record) {
    let known: BTreeSet<String> = record.secrets.drain(..).chain(earlier.iter().cloned()).collect();
    record.secrets =
        known.into_iter().filter(|secret| record.config.values().any(|value| holds(value, secret))).collect();
}

fn holds(value: &Value, secret: &str) -> bool {
    match value {
        Value::String(text) => text.contains(secret),
        Value::Array(items) => items.iter().any(|item| holds(item, secret)),
        Value::Object(fields) => fields.values().any(|field| holds(field, secret)),
        _ => false,
    }
}

/// What secret references gave to the stored revisions of `spec`'s release, and of the releases that own the changed
/// objects now. Reads nothing if the changes show no value.
async fn earlier(
    cluster: &Cluster,
    spec: Option<&ReleaseSpec>,
    changes: &[Change],
) -> Result<BTreeSet<String>, Error> {
    let mut secrets = BTreeSet::new();
    if changes.iter().all(|change| change.fields.is_empty()) {
        return Ok(secrets);
    }
    let shown = changes.iter().filter(|change| change.fields.iter().any(|field| field.before.is_some()));
    let lives = try_concurrently(shown.map(|change| cluster.find(&change.object)).collect()).await?;
    let owners = lives.iter().flatten().filter_map(release_of).filter(|id| id.validate().is_ok());
    let releases: BTreeSet<ReleaseId> = owners.chain(spec.map(|spec| spec.id.clone())).collect();
    for id in releases {
        let store = Store::new(cluster, &id)?;
        let own = spec.filter(|spec| spec.id == id);
        let history = match store.history().await {
            // The right to change an object does not include the right to read its owner's records.
            Err(Error::Cluster(error)) if error.is_denied() && own.is_none() => continue,
            history => history?,
        };
        // Every revision, because Helm drops the list from a record that it rewrites or copies.
        let reads = history.all().iter().map(|head| recorded(&store, head.revision, own));
        secrets.extend(try_concurrently(reads.collect()).await?.into_iter().flatten());
    }
    Ok(secrets)
}

async fn recorded(store: &Store, revision: u32, spec: Option<&ReleaseSpec>) -> Result<Vec<String>, Error> {
    let Record { mut secrets, config, .. } = match store.find(revision).await {
        Ok(Some(stored)) => stored.record,
        Ok(None) | Err(Error::Unreadable { .. }) => return Ok(Vec::new()),
        Err(error) => return Err(error),
    };
    let current = store.cluster.secrets();
    if let Some(spec) = spec.filter(|_| !current.is_empty()) {
        for (key, old) in &config {
            add_replaced(old, spec.values.get(key).unwrap_or(&Value::Null), current, &mut secrets);
        }
    }
    Ok(secrets)
}

/// Adds to `found` what `old` has where `new` has one of `secrets`. A record by Helm lists no secrets, and a plain
/// password that moves into a secret store is as secret as its successor.
fn add_replaced(old: &Value, new: &Value, secrets: &[String], found: &mut Vec<String>) {
    match (old, new) {
        (Value::Object(old), _) => {
            old.iter().for_each(|(key, old)| add_replaced(old, &new[key], secrets, found))
        }
        (Value::Array(old), Value::Array(new)) => {
            old.iter().zip(new).for_each(|(old, new)| add_replaced(old, new, secrets, found));
        }
        (Value::String(old), Value::String(new)) if old != new => {
            let places = || secrets.iter().flat_map(|secret| new.match_indices(secret.as_str()));
            let (start, end) =
                (places().map(|(at, _)| at).min(), places().map(|(at, text)| at + text.len()).max());
            if let Some((start, end)) = start.zip(end) {
                let between = old.strip_prefix(&new[..start]).and_then(|rest| rest.strip_suffix(&new[end..]));
                found.push(between.unwrap_or(old).to_owned());
            }
        }
        _ => {}
    }
}
