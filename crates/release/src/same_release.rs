//! Tells whether a record that Helm wrote came from a spec's chart and values. Such a record has no digest of them.

use std::collections::BTreeMap;

use gco_chart::values::as_go_writes;
use gco_k8s::Object;
use serde_json::Value;

use crate::manifest::{self, Item};
use crate::record::Record;
use crate::render::Lookups;
use crate::store::Store;
use crate::{Error, ReleaseSpec, render};

/// Whether a record that Helm wrote came from this chart and these values. Records hold no subcharts, so the
/// renders must agree too, apart from what differs between any two: passwords, certificates and their checksums.
pub async fn renders_alike(
    store: &Store,
    spec: &ReleaseSpec,
    crds: &[Item],
    stored: &Record,
) -> Result<bool, Error> {
    if !has_same_source(spec, stored) {
        return Ok(false);
    }
    if has_same_output(store, spec, crds, stored).await? {
        return Ok(true);
    }
    // Helm 3 records no method, and Helm 4 calls its rollback to such a revision client-side.
    if stored.apply_method == "ssa" {
        return Ok(false);
    }
    let as_helm_3 = ReleaseSpec { chart: (*spec.chart).clone().with_null_defaults().into(), ..spec.clone() };
    match has_same_output(store, &as_helm_3, crds, stored).await {
        Err(Error::Chart(_)) => Ok(false),
        same => same,
    }
}

async fn has_same_output(
    store: &Store,
    spec: &ReleaseSpec,
    crds: &[Item],
    stored: &Record,
) -> Result<bool, Error> {
    let first = render_as(store, spec, crds, stored, Lookups::Live).await?;
    if templates(&first) != templates(stored) {
        return Ok(false);
    }
    let (old, first) = (documents(stored)?, documents(&first)?);
    if old == first {
        return Ok(true);
    }
    let second = documents(&render_again(store, spec, crds, stored).await?)?;
    Ok(same_but_generated(&old, &first, &second) || same_but_generated(&old, &second, &first))
}

/// Renders `spec` as the revision of `stored`.
pub async fn render_as(
    store: &Store,
    spec: &ReleaseSpec,
    crds: &[Item],
    stored: &Record,
    lookups: Lookups,
) -> Result<Record, Error> {
    Ok(render::render(&store.cluster, spec, crds, stored.version, stored.version > 1, lookups).await?.0)
}

/// A second render, to learn which fields are random. It hides the cluster, because a chart that looks up its password
/// generates one only if it finds none. If the chart then fails, as some do on an upgrade, it uses the cluster after all.
pub async fn render_again(
    store: &Store,
    spec: &ReleaseSpec,
    crds: &[Item],
    stored: &Record,
) -> Result<Record, Error> {
    match render_as(store, spec, crds, stored, Lookups::Empty).await {
        Err(Error::Chart(_)) => render_as(store, spec, crds, stored, Lookups::Live).await,
        second => second,
    }
}

/// Whether a record has the spec's values, and its chart's name and version.
pub fn has_same_source(spec: &ReleaseSpec, stored: &Record) -> bool {
    let metadata = spec.chart.metadata();
    stored.chart_field("name") == metadata.name
        && stored.chart_field("version") == metadata.version
        && as_go_writes(&stored.config) == as_go_writes(&spec.values)
}

fn templates(record: &Record) -> BTreeMap<&str, &str> {
    record.chart_files("templates").collect()
}

/// Every object of a record, except test hooks, whose names are often random.
pub fn objects(record: &Record) -> Result<Vec<Object>, Error> {
    let hooks = record.hooks.iter().filter(|hook| hook.events != ["test"]).map(|hook| &hook.manifest);
    let mut objects: Vec<Object> = Vec::new();
    for text in hooks.chain([&record.manifest]) {
        objects.extend(manifest::parse(&manifest::trimmed(text), "the manifest")?);
    }
    // Kustomize, the usual post-renderer, drops empty annotations. They mean nothing, as the release adds its own.
    for object in &mut objects {
        if object["metadata"]["annotations"].as_object().is_none_or(|all| all.is_empty()) {
            object.remove(&["metadata", "annotations"]);
        }
    }
    Ok(objects)
}

/// Those objects, by reference.
fn documents(record: &Record) -> Result<Value, Error> {
    let mut objects = objects(record)?;
    objects.sort_by_cached_key(Object::reference);
    Ok(objects.into_iter().map(Object::into_value).collect())
}

/// Whether `stored` equals `first` wherever `first` and `second` agree.
fn same_but_generated(stored: &Value, first: &Value, second: &Value) -> bool {
    match (stored, first) {
        (Value::Object(old), Value::Object(new)) => {
            old.keys().eq(new.keys())
                && new.iter().all(|(key, value)| same_but_generated(&stored[key], value, &second[key]))
        }
        (Value::Array(old), Value::Array(new)) => {
            old.len() == new.len()
                && new
                    .iter()
                    .enumerate()
                    .all(|(at, value)| same_but_generated(&stored[at], value, &second[at]))
        }
        _ => stored == first || first != second,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_fields_that_differ_between_renders_are_excused() {
        let (first, second) = (json!([{"key": "b", "port": 1}]), json!([{"key": "c", "port": 1}]));
        assert!(same_but_generated(&json!([{"key": "a", "port": 1}]), &first, &second));
        assert!(!same_but_generated(&json!([{"key": "a", "port": 2}]), &first, &second));
        assert!(!same_but_generated(&json!([{"port": 1}]), &first, &second));
        assert!(!same_but_generated(&json!([]), &first, &second));
    }
}
