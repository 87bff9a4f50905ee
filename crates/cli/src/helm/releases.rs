//! `gco helm uninstall`, `list` and `history`.

use anyhow::{Result, bail};
use gco_release::{Revision, Status, UninstallOutcome, UninstallSpec};
use serde_json::json;

use super::flags::{ClusterArgs, WaitArgs, finish, release_in};
use crate::Global;
use crate::output::{self, GREEN, RED, YELLOW};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  gco helm uninstall web -n shop --wait", args_override_self = true)]
pub struct UninstallArgs {
    /// The release names; one that is not installed is no error
    #[arg(required = true)]
    names: Vec<String>,
    /// Keep the records, marked as uninstalled
    #[arg(long)]
    keep_history: bool,
    /// Accepted for scripts written for Helm
    #[arg(long, hide = true)]
    ignore_not_found: bool,
    #[command(flatten)]
    waiting: WaitArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  gco helm list -A")]
pub struct ListArgs {
    /// List the releases of every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Only releases whose labels match, as in team=a,tier!=test
    #[arg(short = 'l', long, value_name = "LABELS", default_value = "", hide_default_value = true)]
    selector: String,
    /// Accepted for scripts written for Helm 3: releases of every status are listed
    #[arg(short, long, hide = true)]
    all: bool,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  gco helm history web -n shop")]
pub struct HistoryArgs {
    /// The release name
    name: String,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub async fn uninstall(args: UninstallArgs, global: &Global) -> Result<()> {
    let cluster = args.cluster.connect().await?;
    let ids: Vec<_> = args.names.iter().map(|name| release_in(&cluster, name)).collect();
    ids.iter().try_for_each(|id| id.validate())?;
    let mut results = Vec::new();
    for id in ids {
        let spec = UninstallSpec {
            wait: args.waiting.waits(),
            timeout: args.waiting.timeout,
            no_hooks: args.waiting.no_hooks,
            keep_history: args.keep_history,
            ..UninstallSpec::new(id.clone())
        };
        let (uninstalled, kept, warnings) =
            match finish(gco_release::uninstall(&cluster, &spec, args.waiting.deadline())).await? {
                UninstallOutcome::Uninstalled { kept, warnings } => (true, kept, warnings),
                UninstallOutcome::Absent | UninstallOutcome::NotOwned => Default::default(),
            };
        warnings.iter().for_each(output::warn);
        if global.output == output::Format::Table {
            let mut text = format!("{id} {}\n", if uninstalled { "uninstalled" } else { "is not installed" });
            text.extend(kept.iter().map(|object| format!("  {object} was kept by its resource policy\n")));
            output::print(&text)?;
        }
        results.push(json!({
                "name": id.name, "namespace": id.namespace, "uninstalled": uninstalled, "kept": kept, "warnings": warnings,
            }));
    }
    output::emit(global.output, &results, String::new)
}

pub async fn list(args: ListArgs, global: &Global) -> Result<()> {
    let cluster = args.cluster.connect().await?;
    let namespace = (!args.all_namespaces).then(|| cluster.default_namespace());
    let releases = gco_release::list(&cluster, namespace, &args.selector).await?;
    let row =
        |release: &Revision| [vec![release.name.clone(), release.namespace.clone()], cells(release)].concat();
    let header = [&["NAME", "NAMESPACE"][..], &COLUMNS].concat();
    output::emit(global.output, &releases, || output::table(&header, releases.iter().map(row)))
}

pub async fn history(args: HistoryArgs, global: &Global) -> Result<()> {
    let cluster = args.cluster.connect().await?;
    let id = release_in(&cluster, &args.name);
    let revisions = gco_release::history(&cluster, &id).await?;
    if revisions.is_empty() {
        bail!("release {id} is not installed");
    }
    let row = |revision: &Revision| [cells(revision), vec![revision.description.replace('\n', " ")]].concat();
    let header = [&COLUMNS[..], &["DESCRIPTION"]].concat();
    output::emit(global.output, &revisions, || output::table(&header, revisions.iter().map(row)))
}

const COLUMNS: [&str; 5] = ["REVISION", "UPDATED", "STATUS", "CHART", "APP VERSION"];

fn cells(revision: &Revision) -> Vec<String> {
    let status = match revision.status {
        Status::Deployed => output::paint(GREEN, revision.status),
        Status::Failed => output::paint(RED, revision.status),
        Status::Superseded | Status::Uninstalled => revision.status.to_string(),
        _ => output::paint(YELLOW, revision.status),
    };
    vec![
        revision.revision.to_string(),
        revision.updated.map(|time| format!("{time:.0}")).unwrap_or_default(),
        status,
        format!("{}-{}", revision.chart_name, revision.chart_version),
        revision.app_version.clone(),
    ]
}
