//! Holds a project's entries to its `charts.lock`.

use gco_catalog::{Bundle, Choice, Entry, Lock};
use gco_source::ChartSource;

use crate::{Error, chart_source};

/// What a lock knows a request by: its `chart` and `requested`.
pub fn request(source: &ChartSource) -> (String, String) {
    let digest = source.digest().map(|digest| format!("@{digest}")).unwrap_or_default();
    (source.origin(), format!("{}{digest}", source.version().unwrap_or("*")))
}

/// Gives each entry its record, if the bundle has a lock. Fails for an enabled entry that the lock does not cover.
pub fn apply(bundle: &Bundle, entries: &mut [Entry]) -> Result<(), Error> {
    bundle.lock()?.map_or(Ok(()), |lock| record_all(&lock, bundle, entries))
}

/// Fails if the lock lacks a chart that any environment enables.
pub fn check(bundle: &Bundle) -> Result<(), Error> {
    let Some(lock) = bundle.lock()? else { return Ok(()) };
    for choice in bundle.catalog().in_each_environment(&Choice::default()) {
        record_all(&lock, bundle, &mut bundle.catalog().layered_entries(&choice)?)?;
    }
    Ok(())
}

fn record_all(lock: &Lock, bundle: &Bundle, entries: &mut [Entry]) -> Result<(), Error> {
    for entry in entries.iter_mut().filter(|entry| entry.local_path().is_none()) {
        match record(lock, entry) {
            Err(error) if entry.enabled => return Err(error.about(&entry.name).about(bundle.lock_name())),
            _ => {}
        }
    }
    Ok(())
}

fn record(lock: &Lock, entry: &mut Entry) -> Result<(), Error> {
    let source = chart_source(entry)?;
    let (chart, requested) = request(&source);
    entry.locked = lock.find(&chart, &requested).cloned();
    // A digest of its own pins an entry as well, which lets a stack's override choose another version.
    if entry.locked.is_some() || source.digest().is_some() {
        return Ok(());
    }
    Err(Error::permanent(format!(
        "the lock is out of date, as it has no record of {source}; run `gco addons lock`. If an override chose this \
         chart or version, give that command the same --overrides, or give the override a `digest`"
    )))
}
