//! Finds the mistakes that `helm lint` finds, each at Helm's severity.

mod metadata;
mod objects;

use std::cell::RefCell;
use std::fmt::Display;

use gco_gotemplate::{Args, Param, Templates, Value};
use serde::Serialize;

use crate::{Chart, File, RenderOptions, Values, load, render};

/// More of a chart's own complaints than this would only bury the other findings.
const MAX_REFUSALS: usize = 50;

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Advice.
    Info,
    /// Fails a strict lint.
    Warning,
    /// Fails any lint.
    Error,
}

/// One thing that is wrong with a chart.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// How much it matters.
    pub severity: Severity,
    /// The file or folder, within the chart.
    pub path: String,
    /// What is wrong.
    pub message: String,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn add(&mut self, severity: Severity, path: &str, message: impl Display) {
        self.0.push(Finding { severity, path: path.into(), message: message.to_string() });
    }
}

/// Checks the files that [`crate::folder_files`] or [`crate::archive_files`] gave. As in Helm, `required` and `fail` do
/// not stop the render, since a lint often has no values.
pub fn check(files: Vec<File>, values: &Values, options: &RenderOptions) -> Vec<Finding> {
    let mut found = Findings::default();
    if let Some(file) = files.iter().find(|file| file.name == "Chart.yaml") {
        metadata::check(&file.data, &mut found);
    }
    if !files.iter().any(|file| file.name == "values.yaml") {
        found.add(Severity::Info, "values.yaml", "file does not exist");
    }
    match load::assemble(files) {
        Ok(chart) => {
            templates(&chart, values, options, &mut found);
            dependencies(&chart, &mut found);
            objects::check_crds(&chart, &mut found);
        }
        Err(error) => found.add(Severity::Error, ".", error),
    }
    found.0
}

/// Replaces `required` and `fail` with functions that note their message and give an empty string.
pub(crate) fn tolerate<'a>(templates: &mut Templates<'a>, refusals: &'a RefCell<Vec<String>>) {
    let note = move |args: Args| {
        let (mut refusals, message) = (refusals.borrow_mut(), args.text(0).into_owned());
        if refusals.len() < MAX_REFUSALS && !refusals.contains(&message) {
            refusals.push(message);
        }
        Ok(Value::from(""))
    };
    templates.add_function("fail", &[Param::Str], note);
    templates.add_function("required", &[Param::Str, Param::Any], move |args| match args.value(1) {
        Value::Nil => note(args),
        Value::Str(text) if text.is_empty() => note(args),
        present => Ok(present.clone()),
    });
}

fn templates(chart: &Chart, values: &Values, options: &RenderOptions, found: &mut Findings) {
    let refusals = RefCell::default();
    let outputs = render::render_leniently(chart, values, options, &refusals);
    for message in refusals.take() {
        found.add(Severity::Info, "templates/", format_args!("an install would stop here: {message}"));
    }
    let outputs = match outputs {
        Ok(outputs) => outputs,
        Err(error) => return found.add(Severity::Error, "templates/", error),
    };
    for File { name, .. } in &chart.templates {
        match name.rsplit_once('.').map(|(_, extension)| extension) {
            Some("yaml" | "yml") => {
                if let Some(output) = outputs.get(&format!("{}/{name}", chart.metadata.name)) {
                    objects::check_output(name, output, &options.capabilities, found);
                }
            }
            Some("tpl" | "txt") => {}
            _ => found.add(Severity::Error, name, "a template's name must end in .yaml, .yml, .tpl or .txt"),
        }
    }
}

fn dependencies(chart: &Chart, found: &mut Findings) {
    let listed: Vec<_> = chart.metadata.dependencies.iter().flatten().map(|entry| &entry.name).collect();
    let present: Vec<_> = chart.subcharts.iter().map(|subchart| &subchart.metadata.name).collect();
    for name in present.iter().filter(|name| !listed.contains(name)) {
        found.add(
            Severity::Error,
            "charts/",
            format_args!("{name} is missing from the dependencies in Chart.yaml"),
        );
    }
    for name in listed.iter().filter(|name| !present.contains(name)) {
        let message = format!("the dependency {name} is missing; run `gco helm dependency build`");
        found.add(Severity::Warning, "charts/", message);
    }
}
