//! `gco helm list` and `history`.

use anyhow::{Result, ensure};
use gco_release::{ReleaseId, Revision, Status};
use regex::Regex;
use serde_json::{Value, json};

use super::context::Context;
use super::flags::release_in;
use super::status::{NOT_FOUND, painted};
use crate::output;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  gco helm list -A\n  gco helm list -n shop --failed -q")]
pub struct ListArgs {
    /// List the releases of every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Only releases whose labels match, as in team=a,tier!=test
    #[arg(short = 'l', long, value_name = "LABELS", default_value = "", hide_default_value = true)]
    selector: String,
    /// Only releases whose name matches this regular expression
    #[arg(short, long, value_name = "PATTERN")]
    filter: Option<Regex>,
    /// Print only the names
    #[arg(short = 'q', long)]
    short: bool,
    /// Leave out the table's header
    #[arg(long)]
    no_headers: bool,
    /// Sort by time, oldest first, instead of by name
    #[arg(short, long)]
    date: bool,
    /// Reverse the order
    #[arg(long)]
    reverse: bool,
    /// List no more than this; 0 lists all
    #[arg(short, long, value_name = "COUNT", default_value_t = 0)]
    max: usize,
    /// Skip this many first
    #[arg(long, value_name = "COUNT", default_value_t = 0)]
    offset: usize,
    #[command(flatten)]
    statuses: Statuses,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Statuses (all by default)")]
struct Statuses {
    /// Every status, whatever else is given
    #[arg(short, long)]
    all: bool,
    /// Releases that are deployed
    #[arg(long)]
    deployed: bool,
    /// Releases whose newest revision failed
    #[arg(long)]
    failed: bool,
    /// Releases whose install, upgrade or rollback has not ended
    #[arg(long)]
    pending: bool,
    /// Releases that are being uninstalled
    #[arg(long)]
    uninstalling: bool,
    /// Releases that were uninstalled with --keep-history
    #[arg(long)]
    uninstalled: bool,
    /// Revisions that a later one replaced
    #[arg(long)]
    superseded: bool,
}

impl Statuses {
    /// Empty for all.
    fn chosen(&self) -> Vec<Status> {
        let flags = [
            (self.deployed, Status::Deployed),
            (self.failed, Status::Failed),
            (self.pending, Status::PendingInstall),
            (self.pending, Status::PendingUpgrade),
            (self.pending, Status::PendingRollback),
            (self.uninstalling, Status::Uninstalling),
            (self.uninstalled, Status::Uninstalled),
            (self.superseded, Status::Superseded),
        ];
        flags.into_iter().filter_map(|(is_set, status)| (is_set && !self.all).then_some(status)).collect()
    }
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  gco helm history web -n shop --max 3")]
pub struct HistoryArgs {
    /// The release name
    name: String,
    /// List only this many of the newest revisions
    #[arg(long, value_name = "COUNT")]
    max: Option<usize>,
}

pub async fn list(args: ListArgs, context: &Context<'_>) -> Result<()> {
    let cluster = context.connect().await?;
    let namespace = (!args.all_namespaces).then(|| cluster.default_namespace());
    let mut releases = gco_release::list(&cluster, namespace, &args.selector).await?;
    releases.retain(|release| args.filter.as_ref().is_none_or(|filter| filter.is_match(&release.name)));
    let statuses = args.statuses.chosen();
    // As in Helm, only this flag alone reaches past each release's newest revision.
    if statuses == [Status::Superseded] {
        for newest in std::mem::take(&mut releases) {
            releases.extend(
                gco_release::history(&cluster, &ReleaseId::new(&newest.name, &newest.namespace)).await?,
            );
        }
    }
    releases.retain(|release| statuses.is_empty() || statuses.contains(&release.status));
    if args.date {
        releases.sort_by_key(|release| release.updated);
    }
    if args.reverse {
        releases.reverse();
    }
    let count = if args.max == 0 { usize::MAX } else { args.max };
    let releases: Vec<_> = releases.into_iter().skip(args.offset).take(count).collect();

    if args.short {
        let names: Vec<_> = releases.iter().map(|release| &release.name).collect();
        return context.emit(&names, || names.iter().map(|name| format!("{name}\n")).collect());
    }
    let row =
        |release: &Revision| [vec![release.name.clone(), release.namespace.clone()], cells(release)].concat();
    let header = [&["NAME", "NAMESPACE"][..], &COLUMNS].concat();
    let rows = || table(&header, releases.iter().map(row), args.no_headers);
    output::emit(context.global.output, &data(&releases), rows)
}

pub async fn history(args: HistoryArgs, context: &Context<'_>) -> Result<()> {
    let cluster = context.connect().await?;
    let id = release_in(&cluster, &args.name);
    let revisions = gco_release::history(&cluster, &id).await?;
    ensure!(!revisions.is_empty(), "{NOT_FOUND}: {id} is not installed");
    let revisions = &revisions[revisions.len().saturating_sub(args.max.unwrap_or(usize::MAX))..];
    let row = |revision: &Revision| [cells(revision), vec![revision.description.replace('\n', " ")]].concat();
    let header = [&COLUMNS[..], &["DESCRIPTION"]].concat();
    output::emit(context.global.output, &data(revisions), || {
        output::table(&header, revisions.iter().map(row))
    })
}

pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>, no_headers: bool) -> String {
    output::table(header, rows).split_inclusive('\n').skip(no_headers.into()).collect()
}

/// Our keys, and Helm's `chart`.
fn data(revisions: &[Revision]) -> Vec<Value> {
    let with_chart = |revision| {
        let mut data = json!(revision);
        data["chart"] = chart(revision).into();
        data
    };
    revisions.iter().map(with_chart).collect()
}

fn chart(revision: &Revision) -> String {
    format!("{}-{}", revision.chart_name, revision.chart_version)
}

const COLUMNS: [&str; 5] = ["REVISION", "UPDATED", "STATUS", "CHART", "APP VERSION"];

fn cells(revision: &Revision) -> Vec<String> {
    vec![
        revision.revision.to_string(),
        revision.updated.map(|time| format!("{time:.0}")).unwrap_or_default(),
        painted(revision.status),
        chart(revision),
        revision.app_version.clone(),
    ]
}
