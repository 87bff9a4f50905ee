//! Runs many small templates through Helm and through the engine, in two Helm processes.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::{Command, Output};
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use gco_gotemplate::{Error, Map, Templates, VALUES, Value};

const VALUES_JSON: &str = include_str!("values.json");
const CHART_YAML: &str = "apiVersion: v2\nname: c\nversion: 1.0.0\n";
const HELPERS: &str = r#"{{ define "echo" }}[{{ . }}]{{ end }}{{ define "field" }}{{ .a.b }}{{ end }}"#;
const CASE: &str = "c/templates/_case";

/// A template that shows the type and the value of an expression.
pub fn show(expression: &str) -> String {
    format!("{{{{ $v := {expression} }}}}{{{{ typeOf $v }}}} {{{{ $v }}}} {{{{ toJson $v }}}}")
}

/// Renders a template with `values.json` as `.Values`.
pub fn render(template: &str) -> Result<Vec<u8>, Error> {
    static JSON: LazyLock<serde_json::Value> = LazyLock::new(|| serde_json::from_str(VALUES_JSON).unwrap());
    let values = Value::from_json_as_floats(&JSON);
    let values = values.as_map().unwrap().clone().with_type(&VALUES);
    let mut templates = Templates::new();
    templates.parse("c/templates/_helpers", HELPERS)?;
    templates.parse(CASE, template)?;
    templates.execute(CASE, &Map::from_iter([("Values", values.into())]).into())
}

/// Each template must give Helm's bytes, or be refused at the place where Helm refuses it.
pub fn assert_like_helm(templates: &[String]) {
    let ours: Vec<_> = templates.iter().map(|template| render(template)).collect();
    let with_result =
        |accepted| (0..ours.len()).filter(|&index| ours[index].is_ok() == accepted).collect::<Vec<_>>();
    let select = |indexes: &[usize]| indexes.iter().map(|&index| &*templates[index]).collect::<Vec<_>>();
    let mut report = String::new();
    let mut differ = |index: usize, helm: &dyn std::fmt::Debug| {
        let ours =
            ours[index].as_ref().map(|bytes| bytes.escape_ascii().to_string()).map_err(Error::to_string);
        writeln!(report, "{}\n    helm: {helm:?}\n    ours: {ours:?}", templates[index]).unwrap();
    };

    let refused = with_result(false);
    for (&index, error) in refused.iter().zip(helm_errors(&select(&refused))) {
        let expected = error.as_deref().map(location);
        let found = ours[index].as_ref().err().map(Error::to_string);
        if expected != found.as_deref().map(location) {
            differ(index, &error);
        }
    }

    let mut accepted = with_result(true);
    let outputs = helm_outputs(&select(&accepted)).unwrap_or_else(|_| {
        let mut errors = helm_errors(&select(&accepted)).into_iter();
        accepted.retain(|&index| errors.next().unwrap().inspect(|error| differ(index, error)).is_none());
        helm_outputs(&select(&accepted)).unwrap()
    });
    for (&index, output) in accepted.iter().zip(outputs) {
        if ours[index].as_ref().ok() != Some(&output) {
            differ(index, &output.escape_ascii().to_string());
        }
    }
    assert!(report.is_empty(), "differences from Helm:\n{report}");
}

/// The first `line:column` in the case's file.
fn location(error: &str) -> &str {
    let after = error.split_once("_case:").map_or("", |(_, after)| after);
    after.split(|rune: char| !rune.is_ascii_digit() && rune != ':').next().unwrap_or("").trim_end_matches(':')
}

fn write_chart(folder: &Path, files: impl IntoIterator<Item = (String, String)>) {
    fs::create_dir_all(folder.join("templates")).unwrap();
    fs::write(folder.join("Chart.yaml"), CHART_YAML).unwrap();
    for (name, text) in files.into_iter().chain([("_helpers".into(), HELPERS.into())]) {
        fs::write(folder.join("templates").join(name), text).unwrap();
    }
}

fn helm(folder: &Path, arguments: impl IntoIterator<Item = String>) -> Output {
    fs::write(folder.join("values.json"), VALUES_JSON).unwrap();
    let mut command = Command::new("helm");
    command
        .current_dir(folder)
        .env("TZ", "UTC")
        .env("KUBECONFIG", "none")
        .args(arguments)
        .arg("--values=values.json");
    command.output().expect("these tests need Helm 4.2.0 on PATH; run them with `make test`")
}

/// An expression that runs a file on values of its own.
fn include(file: &str) -> String {
    format!(
        r#"include "c/templates/{file}" (dict "Values" (deepCopy .Values)) | replace "<no value>" "" | b64enc"#
    )
}

/// Helm's output for each template, or its message if it refuses any.
pub fn helm_outputs(templates: &[&str]) -> Result<Vec<Vec<u8>>, String> {
    let folder = tempfile::tempdir().unwrap();
    let calls = (0..templates.len())
        .map(|index| format!("k{index}: ={{{{ {} }}}}\n", include(&format!("_case{index}"))));
    let cases =
        templates.iter().enumerate().map(|(index, template)| (format!("_case{index}"), template.to_string()));
    write_chart(&folder.path().join("c"), cases.chain([("all.yaml".into(), calls.collect())]));
    let output = helm(folder.path(), ["template".into(), "c".into()]);
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).trim().trim_start_matches("Error: ").to_owned());
    }
    let text = String::from_utf8(output.stdout).unwrap();
    let encoded = text.lines().filter_map(|line| line.split_once(": =").map(|(_, encoded)| encoded));
    let outputs: Vec<_> = encoded.map(|encoded| BASE64_STANDARD.decode(encoded).unwrap()).collect();
    assert_eq!(outputs.len(), templates.len());
    Ok(outputs)
}

/// Helm's error for each template. A render stops at its first error, but one `helm lint` takes many charts.
fn helm_errors(templates: &[&str]) -> Vec<Option<String>> {
    if templates.is_empty() {
        return Vec::new();
    }
    let folder = tempfile::tempdir().unwrap();
    for (index, template) in templates.iter().enumerate() {
        let call = format!("{{{{ $_ := {} }}}}", include("_case"));
        write_chart(
            &folder.path().join(index.to_string()),
            [("_case".into(), template.to_string()), ("a.txt".into(), call)],
        );
    }
    let output =
        helm(folder.path(), ["lint".into()].into_iter().chain((0..templates.len()).map(|n| n.to_string())));
    let text = String::from_utf8_lossy(&output.stdout);
    let error =
        |report: &str| report.split_once("[ERROR] templates/: ").map(|(_, error)| error.trim().to_owned());
    let errors: Vec<_> = text.split("==> Linting ").skip(1).map(error).collect();
    assert_eq!(errors.len(), templates.len(), "{}", String::from_utf8_lossy(&output.stderr));
    errors
}

/// Helm's whole message for a template that it refuses.
pub fn helm_message(template: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    write_chart(&folder.path().join("c"), [("case.yaml".into(), template.into())]);
    let stderr = String::from_utf8(helm(folder.path(), ["template".into(), "c".into()]).stderr).unwrap();
    let message = stderr.trim_start_matches("Error: ").split("\n\nUse --debug").next().unwrap();
    message.trim_end().replace("case.yaml", "_case")
}
