//! What `gco addons check` found, as a table, as JSON or as the objects themselves.

use anyhow::Result;
use gco_catalog::{Entry, Manifests, Pass};
use gco_converge::Desired;
use serde_json::{Value, json};

use crate::addons::render::Outcome;
use crate::addons::view::counted;
use crate::output::{self, DIM, GREEN, RED, paint};
use crate::terminal::{self, wrap};

/// One environment, with the outcome of each of its entries.
pub struct Checked {
    pub desired: Desired,
    pub outcomes: Vec<Outcome>,
}

impl Checked {
    pub fn charts(&self) -> impl Iterator<Item = (&Entry, &Outcome)> {
        self.desired.plan().entries.iter().zip(&self.outcomes)
    }

    pub fn failures(&self) -> impl Iterator<Item = anyhow::Error> {
        self.charts().filter_map(|(entry, outcome)| match outcome {
            Outcome::Failed(cause) => Some(anyhow::anyhow!("{}: {cause}", entry.name)),
            _ => None,
        })
    }

    pub fn record(&self) -> Value {
        let Manifests { base, post_helm } = self.desired.manifests();
        json!({
            "valid": self.failures().next().is_none(),
            "charts": self.charts().map(|(entry, outcome)| chart_record(entry, outcome)).collect::<Value>(),
            "manifests": {"base": pass_record(base), "post_helm": pass_record(post_helm)},
        })
    }

    pub fn summary(&self) -> String {
        summary(self.desired.manifests(), self.charts())
    }
}

/// A chart's item in `-o json`. It leaves out the values, the credentials and the address, all of which may hold
/// secrets.
fn chart_record(entry: &Entry, outcome: &Outcome) -> Value {
    let (status, message, objects) = match outcome {
        Outcome::Skipped(reason) => ("skipped", *reason, None),
        Outcome::Rendered { objects, .. } => ("rendered", "", Some(objects.len())),
        Outcome::Failed(cause) => ("failed", cause.as_str(), None),
    };
    json!({
        "name": entry.name,
        "release": entry.release_name(),
        "labels": entry.labels,
        "enabled": entry.enabled,
        "version": entry.version,
        "namespace": entry.namespace,
        "create_namespace": entry.create_namespace,
        "wait": entry.wait,
        "wait_timeout": entry.wait_timeout.as_secs(),
        "depends_on": entry.depends_on,
        "after": entry.after,
        "status": status,
        "message": message,
        "objects": objects,
    })
}

fn pass_record(pass: &Pass) -> Value {
    let objects = pass.objects.iter().map(|manifest| {
        let (object, metadata) = (&manifest.object, &manifest.object["metadata"]);
        json!({"file": manifest.file, "kind": object["kind"], "namespace": metadata["namespace"], "name": metadata["name"]})
    });
    let skipped = pass
        .skipped
        .iter()
        .map(|skipped| json!({"file": skipped.file, "placeholders": skipped.placeholders}));
    json!({"objects": objects.collect::<Value>(), "skipped": skipped.collect::<Value>()})
}

fn summary<'a>(manifests: &Manifests, charts: impl Iterator<Item = (&'a Entry, &'a Outcome)>) -> String {
    let pass = |name: &str, pass: &Pass| {
        vec![
            name.to_owned(),
            String::new(),
            String::new(),
            paint(GREEN, counted(pass.objects.len(), "object")),
        ]
    };
    let chart = |(entry, outcome): (&Entry, &Outcome)| {
        let (version, result) = match outcome {
            Outcome::Skipped(reason) => (entry.version.as_ref(), paint(DIM, reason)),
            Outcome::Rendered { version, objects } => {
                (Some(version), paint(GREEN, counted(objects.len(), "object")))
            }
            Outcome::Failed(_) => (entry.version.as_ref(), paint(RED, "failed")),
        };
        vec![entry.name.clone(), version.cloned().unwrap_or_default(), entry.namespace.clone(), result]
    };
    let rows = [pass("base-manifests", &manifests.base)].into_iter().chain(charts.map(chart));
    let rows = rows.chain([pass("post-helm-manifests", &manifests.post_helm)]);
    let mut text = output::table(&["NAME", "VERSION", "NAMESPACE", "RESULT"], rows);
    for skipped in manifests.base.skipped.iter().chain(&manifests.post_helm.skipped) {
        let line =
            format!("skipped {}: no replacement for {}", skipped.file, skipped.placeholders.join(", "));
        text += &(wrap(&line, "", terminal::columns()).join("\n") + "\n");
    }
    text
}

pub fn show<'a>(
    manifests: &'a Manifests,
    charts: impl Iterator<Item = (&'a Entry, &'a Outcome)>,
) -> Result<()> {
    let pass = |pass: &'a Pass| pass.objects.iter().map(|manifest| (&manifest.file, &manifest.object));
    let rendered = charts.flat_map(|(entry, outcome)| {
        let objects = if let Outcome::Rendered { objects, .. } = outcome { objects.as_slice() } else { &[] };
        objects.iter().map(|object| (&entry.name, &**object))
    });
    for (source, object) in pass(&manifests.base).chain(rendered).chain(pass(&manifests.post_helm)) {
        output::print_raw(format!("---\n# Source: {source}\n{}", gco_yaml::to_string(object)?))?;
    }
    Ok(())
}
