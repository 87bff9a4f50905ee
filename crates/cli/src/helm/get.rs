//! `gco helm get`: prints what a revision stores.

use anyhow::Result;
use clap::Subcommand;
use gco_chart::values;
use gco_release::Details;
use serde_json::{Value, json};

use super::context::Context;
use super::status::{self, Args, text};
use crate::output::{self, Format};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Print the values that it was given
    Values {
        #[command(flatten)]
        release: Args,
        /// Include the chart's defaults
        #[arg(short, long)]
        all: bool,
    },
    /// Print its manifest
    Manifest(Args),
    /// Print its notes
    Notes(Args),
    /// Print its hooks
    Hooks(Args),
    /// Print its chart's name and version, and its status
    Metadata(Args),
    /// Print all of these
    All(Args),
}

pub async fn run(command: Command, context: &Context<'_>) -> Result<()> {
    use Command::{All, Hooks, Manifest, Metadata, Notes, Values};
    let (Values { release, .. }
    | Manifest(release)
    | Notes(release)
    | Hooks(release)
    | Metadata(release)
    | All(release)) = &command;
    let details = &release.read(&context.connect().await?).await?;
    let record = &details.record;
    let (data, text) = match command {
        Values { all: false, .. } => (record["config"].clone(), titled("USER-SUPPLIED", &record["config"])?),
        Values { all: true, .. } => {
            let computed = computed(details)?;
            let text = titled("COMPUTED", &computed)?;
            (computed, text)
        }
        // These are YAML already.
        Manifest(_) if context.global.output != Format::Json => return output::print_raw(manifest(details)),
        Hooks(_) if context.global.output != Format::Json => return output::print_raw(hooks(details)),
        Manifest(_) => (record["manifest"].clone(), String::new()),
        Hooks(_) => (status::hooks(details).cloned().collect(), String::new()),
        Notes(_) => match text(&record["info"]["notes"]) {
            "" => (json!(""), String::new()),
            notes => (json!(notes), format!("NOTES:\n{notes}\n")),
        },
        Metadata(_) => metadata(details),
        All(_) => (status::whole(details), all(details)?),
    };
    match context.global.output {
        Format::Table => output::print_raw(text),
        _ => context.emit(&data, String::new),
    }
}

fn computed(details: &Details) -> Result<Value> {
    let map = |value: &Value| value.as_object().cloned().unwrap_or_default();
    let computed =
        values::computed(map(&details.record["chart"]["values"]), &map(&details.record["config"]))?;
    Ok(values::as_go_writes(&computed).into())
}

fn titled(title: &str, values: &Value) -> Result<String> {
    Ok(format!("{title} VALUES:\n{}", gco_yaml::to_string(values)?))
}

fn manifest(details: &Details) -> String {
    format!("{}\n", text(&details.record["manifest"]))
}

fn hooks(details: &Details) -> String {
    let document =
        |hook: &Value| format!("---\n# Source: {}\n{}\n", text(&hook["path"]), text(&hook["manifest"]));
    status::hooks(details).map(document).collect()
}

fn metadata(Details { summary, record, .. }: &Details) -> (Value, String) {
    let deployed_at = summary.updated.map(|time| format!("{time:.0}")).unwrap_or_default();
    let fields = [
        ("name", "NAME", json!(summary.name)),
        ("chart", "CHART", json!(summary.chart_name)),
        ("version", "VERSION", json!(summary.chart_version)),
        ("appVersion", "APP_VERSION", json!(summary.app_version)),
        ("annotations", "ANNOTATIONS", record["chart"]["metadata"]["annotations"].clone()),
        ("labels", "LABELS", json!(summary.labels)),
        ("dependencies", "DEPENDENCIES", record["chart"]["metadata"]["dependencies"].clone()),
        ("namespace", "NAMESPACE", json!(summary.namespace)),
        ("revision", "REVISION", json!(summary.revision)),
        ("status", "STATUS", json!(summary.status)),
        ("deployedAt", "DEPLOYED_AT", json!(deployed_at)),
        ("applyMethod", "APPLY_METHOD", record["apply_method"].clone()),
    ];
    let cell = |value: &Value| match value {
        Value::Object(map) => map.iter().map(|(key, value)| format!("{key}={}", text(value))).collect(),
        Value::Array(dependencies) => dependencies.iter().map(|entry| text(&entry["name"]).into()).collect(),
        Value::Number(number) => vec![number.to_string()],
        other => vec![text(other).into()],
    };
    let lines =
        fields.iter().map(|(_, title, value)| format!("{title}: {}\n", cell(value).join(","))).collect();
    (
        fields
            .into_iter()
            .filter(|(.., value)| !value.is_null())
            .map(|(key, _, value)| (key, value))
            .collect(),
        lines,
    )
}

fn all(details: &Details) -> Result<String> {
    Ok(format!(
        "{}DESCRIPTION: {}\n{}{}\n{}\nHOOKS:\n{}MANIFEST:\n{}{}",
        metadata(details).1,
        details.summary.description,
        status::tests(details),
        titled("USER-SUPPLIED", &details.record["config"])?,
        titled("COMPUTED", &computed(details)?)?,
        hooks(details),
        manifest(details),
        status::notes(details),
    ))
}
