//! `gco helm status`, and Helm's description of a revision.

use anyhow::{Result, bail};
use gco_aws::Redactor;
use gco_k8s::Cluster;
use gco_release::{Details, Expected, ReleaseId, Revision, Status};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::context::Context;
use super::flags::release_in;
use crate::output::{self, GREEN, RED, YELLOW};

#[derive(clap::Args)]
pub struct Args {
    /// The release name
    name: String,
    /// An earlier revision [default: the newest]
    #[arg(long, value_name = "NUMBER")]
    revision: Option<u32>,
}

impl Args {
    pub async fn read(&self, cluster: &Cluster) -> Result<Details> {
        read(cluster, &release_in(cluster, &self.name), self.revision.filter(|&revision| revision > 0)).await
    }
}

/// Scripts search Helm's error for these words to choose between install and upgrade.
pub const NOT_FOUND: &str = "release: not found";

pub async fn read(cluster: &Cluster, id: &ReleaseId, revision: Option<u32>) -> Result<Details> {
    match (gco_release::details(cluster, id, revision).await?, revision) {
        (Some(details), _) => Ok(details),
        (None, None) => bail!("{NOT_FOUND}: {id} is not installed"),
        (None, Some(revision)) => {
            bail!("{NOT_FOUND}: {id} has no revision {revision}; see `gco helm history`")
        }
    }
}

pub async fn run(args: Args, context: &Context<'_>) -> Result<()> {
    let cluster = context.connect().await?;
    let details = masked(args.read(&cluster).await?);
    let mut text = heading(&details);
    if context.prints_tables() && args.revision.is_none() {
        text += &resources(&cluster, &release_in(&cluster, &args.name)).await;
    }
    context.emit(&whole(&details), || text + &tests(&details) + &notes(&details))
}

/// Masks what secret references resolved to. Only `get` prints those.
pub fn masked(mut details: Details) -> Details {
    let redactor = Redactor::from_iter(&details.secrets);
    for part in ["/config", "/manifest", "/hooks", "/info/notes"] {
        if let Some(value) = details.record.pointer_mut(part) {
            redactor.redact_value(value);
        }
    }
    details
}

/// Our keys, with those of Helm's that hold no values.
pub fn brief(details: &Details) -> Value {
    let (mut data, record) = (json!(details.summary), &details.record);
    data["version"] = record["version"].clone();
    data["info"] = record["info"].clone();
    data["chart"] = json!({"metadata": record["chart"]["metadata"]});
    data
}

/// [`brief`], with the values, the manifest and the hooks.
pub fn whole(details: &Details) -> Value {
    let mut data = brief(details);
    for key in ["config", "manifest", "hooks", "apply_method"] {
        if let Some(value) = details.record.get(key) {
            data[key] = value.clone();
        }
    }
    data
}

pub fn heading(details: &Details) -> String {
    let Revision { name, namespace, revision, status, description, updated, .. } = &details.summary;
    let (updated, status) = (updated.map(time).unwrap_or_default(), painted(*status));
    format!(
        "NAME: {name}\nLAST DEPLOYED: {updated}\nNAMESPACE: {namespace}\nSTATUS: {status}\nREVISION: {revision}\n\
         DESCRIPTION: {description}\n"
    )
}

/// The objects, and what is wrong with any. The record answers the command, so a failure here is only a warning.
async fn resources(cluster: &Cluster, id: &ReleaseId) -> String {
    let found = match gco_release::verify(cluster, id, &Expected::default()).await {
        Ok(found) if found.objects.is_empty() => return String::new(),
        Ok(found) => gco_release::Verification { mismatches: Vec::new(), ..found },
        Err(error) => {
            output::warn(format_args!("cannot check the release's objects: {error}"));
            return String::new();
        }
    };
    let names = found.objects.iter().map(|object| object.reference().to_string());
    let problems = found.problems().into_iter().map(|problem| output::paint(YELLOW, problem));
    format!("RESOURCES:\n{}", names.chain(problems).map(|line| format!("  {line}\n")).collect::<String>())
}

pub fn hooks(details: &Details) -> impl Iterator<Item = &Value> {
    details.record["hooks"].as_array().into_iter().flatten()
}

/// The last result of each test that has run.
pub fn tests(details: &Details) -> String {
    let is_test =
        |hook: &&Value| hook["events"].as_array().is_some_and(|events| events.contains(&json!("test")));
    let mut tests = hooks(details).filter(is_test).peekable();
    if tests.peek().is_none() {
        return "TEST SUITE: None\n".into();
    }
    let result = |hook: &Value| {
        let (name, run) = (text(&hook["name"]), &hook["last_run"]);
        let at = |key: &str| text(&run[key]).parse().ok().map(time);
        Some(format!(
            "TEST SUITE:     {name}\nLast Started:   {}\nLast Completed: {}\nPhase:          {}\n",
            at("started_at")?,
            at("completed_at").unwrap_or_default(),
            text(&run["phase"])
        ))
    };
    tests.filter_map(result).collect()
}

pub fn notes(details: &Details) -> String {
    match text(&details.record["info"]["notes"]).trim() {
        "" => String::new(),
        notes => format!("NOTES:\n{notes}\n"),
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn painted(status: Status) -> String {
    match status {
        Status::Deployed => output::paint(GREEN, status),
        Status::Failed => output::paint(RED, status),
        Status::Superseded | Status::Uninstalled => status.to_string(),
        _ => output::paint(YELLOW, status),
    }
}

/// Go's `time.ANSIC`, in UTC.
fn time(time: Timestamp) -> String {
    time.strftime("%a %b %e %H:%M:%S %Y").to_string()
}
