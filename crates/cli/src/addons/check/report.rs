//! What `gco addons check` found, as a table, as JSON or as the objects themselves.

use anyhow::Result;
use gco_catalog::{Entry, Manifests, Pass};
use gco_converge::Desired;
use gco_upgrade::Finding;
use serde_json::{Value, json};

use super::apis::{self, File};
use crate::addons::render::Outcome;
use crate::addons::view::counted;
use crate::output::{self, DIM, GREEN, RED, YELLOW, paint};
use crate::terminal::{self, wrap};

/// One environment, with the outcome of each of its entries.
pub struct Checked {
    pub desired: Desired,
    pub outcomes: Vec<Outcome>,
    /// What `--kube-version` has against each entry.
    pub findings: Vec<Vec<Finding>>,
    /// And against the manifests.
    pub files: Vec<File>,
}

impl Checked {
    pub fn charts(&self) -> impl Iterator<Item = (&Entry, &Outcome)> {
        self.desired.plan().entries.iter().zip(&self.outcomes)
    }

    pub fn failures(&self) -> impl Iterator<Item = anyhow::Error> {
        let unrendered = self.charts().filter_map(|(entry, outcome)| match outcome {
            Outcome::Failed(cause) => Some(format!("{}: {cause}", entry.name)),
            _ => None,
        });
        unrendered.chain(self.api_messages(true)).map(anyhow::Error::msg)
    }

    /// The findings that fail the check, or the others, each after the name of its chart or file.
    pub fn api_messages(&self, blocking: bool) -> impl Iterator<Item = String> {
        let charts = self.charts().map(|(entry, _)| &entry.name).zip(&self.findings);
        charts.chain(self.files.iter().map(|it| (&it.file, &it.findings))).flat_map(
            move |(source, findings)| {
                let chosen = findings.iter().filter(move |finding| finding.blocking == blocking);
                chosen.map(move |finding| format!("{source}: {}", finding.message))
            },
        )
    }

    fn files_of<'a>(&'a self, pass: &'a Pass) -> impl Iterator<Item = &'a File> {
        let is_in_pass = |it: &&File| pass.objects.iter().any(|manifest| manifest.file == it.file);
        self.files.iter().filter(|it| !it.findings.is_empty()).filter(is_in_pass)
    }

    pub fn record(&self) -> Value {
        let Manifests { base, post_helm } = self.desired.manifests();
        let charts = self.charts().zip(&self.findings);
        let charts = charts.map(|((entry, outcome), findings)| chart_record(entry, outcome, findings));
        let pass = |pass| pass_record(pass, self.files_of(pass).collect());
        json!({
            "valid": self.failures().next().is_none(),
            "charts": charts.collect::<Value>(),
            "manifests": {"base": pass(base), "post_helm": pass(post_helm)},
        })
    }

    pub fn summary(&self) -> String {
        summary(self)
    }
}

/// A chart's item in `-o json`. It leaves out the values, the credentials and the address, all of which may hold
/// secrets.
fn chart_record(entry: &Entry, outcome: &Outcome, findings: &[Finding]) -> Value {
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
        "findings": findings,
    })
}

fn pass_record(pass: &Pass, files: Vec<&File>) -> Value {
    let objects = pass.objects.iter().map(|manifest| {
        let (object, metadata) = (&manifest.object, &manifest.object["metadata"]);
        json!({"file": manifest.file, "kind": object["kind"], "namespace": metadata["namespace"], "name": metadata["name"]})
    });
    let skipped = pass
        .skipped
        .iter()
        .map(|skipped| json!({"file": skipped.file, "placeholders": skipped.placeholders}));
    json!({"objects": objects.collect::<Value>(), "skipped": skipped.collect::<Value>(), "files_with_findings": files})
}

fn result(objects: usize, findings: &[Finding]) -> String {
    let (objects, unserved) = (counted(objects, "object"), findings.iter().filter(|it| it.blocking).count());
    match findings.len() {
        0 => paint(GREEN, objects),
        _ if apis::fail(findings) => paint(RED, format!("{objects}, {unserved} not served")),
        deprecated => paint(YELLOW, format!("{objects}, {deprecated} deprecated")),
    }
}

fn summary(checked: &Checked) -> String {
    let (manifests, charts) = (checked.desired.manifests(), checked.charts().zip(&checked.findings));
    let pass = |name: &str, pass: &Pass| {
        let findings: Vec<_> = checked.files_of(pass).flat_map(|file| file.findings.clone()).collect();
        vec![name.to_owned(), String::new(), String::new(), result(pass.objects.len(), &findings)]
    };
    let chart = |((entry, outcome), findings): ((&Entry, &Outcome), &Vec<Finding>)| {
        let (version, result) = match outcome {
            Outcome::Skipped(reason) => (entry.version.as_ref(), paint(DIM, reason)),
            Outcome::Rendered { version, objects, .. } => (Some(version), result(objects.len(), findings)),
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
