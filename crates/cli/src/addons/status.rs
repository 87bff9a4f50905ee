//! `gco addons status`: how the last run went, or is going.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;
use gco_converge::status;

use super::fleet::{Clusters, Member};
use super::target::{Project, Target};
use super::view::{LiveView, Section};
use crate::{Global, output};

/// The pause between reads. It is no shorter because the whole account shares SSM's read quota.
pub const POLL_INTERVAL: Duration = Duration::from_secs(2);
/// How many reads in a row may fail before a watch gives up on a region.
const MOST_FAILED_READS: usize = 3;

#[derive(clap::Args)]
#[command(after_help = "Exits with 1 unless there are rows and all are healthy.\n\n\
    Examples:\n  \
    gco addons status --watch\n  \
    gco addons status --env prod --timeline\n  \
    gco addons status --region us-east-1,eu-west-1 -o json")]
pub struct Args {
    #[command(flatten)]
    project: Project,
    #[command(flatten)]
    clusters: Clusters,
    /// Every region in cdk.json
    #[arg(short = 'A', long, conflicts_with_all = ["env", "cluster", "catalog"])]
    all_regions: bool,
    /// Show progress until nothing is pending or running
    #[arg(short, long)]
    watch: bool,
    /// Add a bar chart of the run, with its critical path marked
    #[arg(long)]
    timeline: bool,
}

pub async fn run(args: Args, global: &Global) -> Result<ExitCode> {
    let (targets, unknown) = targets(&args, global).await?;
    let read = async |targets| {
        let mut sections = read(targets).await;
        unknown.iter().for_each(|(index, error)| sections[*index].report = Err(error.clone()));
        sections
    };
    let mut view = LiveView::new(global.output, args.timeline);
    let mut sections = read(&targets).await;
    let mut failures = 0;
    while args.watch && sections.iter().any(is_moving) {
        view.show(&sections)?;
        tokio::time::sleep(POLL_INTERVAL).await;
        let newer = read(&targets).await;
        let lost = newer.iter().zip(&sections).any(|(new, old)| new.report.is_err() && is_moving(old));
        failures = if lost { failures + 1 } else { 0 };
        if !lost || failures >= MOST_FAILED_READS {
            sections = newer;
        }
    }
    view.finish(&sections)?;
    Ok(output::exit_code(sections.iter().all(Section::is_healthy)))
}

/// With the errors of those whose project could not be found, which must not hide the rest of a fleet.
async fn targets(args: &Args, global: &Global) -> Result<(Vec<Target>, Vec<(usize, String)>)> {
    if !args.clusters.are_given() && (args.all_regions || global.region.is_some()) {
        return Ok((args.project.targets(global, args.all_regions).await?, Vec::new()));
    }
    let members =
        args.clusters.members(args.clusters.catalog_if_readable()?.as_ref(), &args.project, global).await?;
    let (mut targets, mut unknown) = (Vec::new(), Vec::new());
    for (member, found) in members.iter().zip(join_all(members.iter().map(Member::deployed)).await) {
        unknown.extend(found.as_ref().err().map(|error| (targets.len(), output::describe(error))));
        targets.push(found.unwrap_or_else(|_| member.target.clone()));
    }
    Ok((targets, unknown))
}

fn is_moving(section: &Section) -> bool {
    section.report.as_ref().is_ok_and(|report| !report.is_settled())
}

pub async fn read(targets: &[Target]) -> Vec<Section> {
    let section = async |target: &Target| Section {
        title: target.title(),
        region: Some(target.deployment.region.clone()),
        place: target.place.clone(),
        report: status::read(&target.aws, &target.deployment).await.map_err(|error| error.to_string()),
    };
    join_all(targets.iter().map(section)).await
}
