//! `gco clusters upgrade-check`: what would break on another Kubernetes version. It only reads.

mod insights;
mod project;
mod releases;
mod report;
mod search;
mod site;

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use gco_upgrade::{Minor, Upgrade};

use self::report::Report;
use self::site::Site;
use crate::Global;
use crate::addons::files::Files;
use crate::addons::local::Kubeconfig;
use crate::addons::target::Project;
use crate::output;

#[derive(clap::Args)]
#[command(
    after_help = "Changes nothing. Exits with 1 if something would break, or could not be checked.\n\n\
    Examples:\n  \
    gco clusters upgrade-check --to 1.35 --cluster prod\n  \
    gco clusters upgrade-check --to 1.35 --env prod -o json\n  \
    gco clusters upgrade-check --to 1.35 --local"
)]
pub struct Args {
    /// The Kubernetes version to move to, such as 1.35
    #[arg(long, value_name = "VERSION")]
    to: String,
    #[command(flatten)]
    project: Project,
    /// Check a kubeconfig's cluster, without EKS's insights
    #[arg(long)]
    local: bool,
    #[command(flatten)]
    kubeconfig: Kubeconfig,
    #[command(flatten)]
    files: Files,
}

pub async fn run(mut args: Args, global: &Global) -> Result<ExitCode> {
    let (to, patch) = parse_version(&args.to)?;
    let site = Site::find(&args, global).await?;
    let (name, from) = (&site.name, site.version);
    ensure!(from <= to, "--to: {name} runs {from}, so {to} would be a downgrade; give {from} or later");
    let upgrade = Upgrade { from, to, patch };

    let mut report = Report::new(name, &upgrade);
    report.project = Box::pin(project::check(&mut args.files, &site, &upgrade, global))
        .await
        .unwrap_or_else(|error| report.unchecked("the project", &error));
    report.releases = releases::check(&site, &upgrade)
        .await
        .map_or_else(|error| report.unchecked("the Helm releases", &error), Some);
    if let Some(eks) = &site.eks {
        report.insights = insights::read(&eks.aws, name, &upgrade)
            .await
            .unwrap_or_else(|error| report.unchecked("EKS's insights", &error.into()));
    }
    report.conclude();
    output::emit(global.output, &report, || report.text())?;
    Ok(output::exit_code(report.passed))
}

/// A minor version, and its patch release if one is given.
fn parse_version(text: &str) -> Result<(Minor, Option<u16>)> {
    let newest = gco_upgrade::newest();
    let number = |digits: &str| digits.parse().ok().filter(|number: &u16| number.to_string() == digits);
    let parsed = match text.strip_prefix('v').unwrap_or(text).split('.').collect::<Vec<_>>()[..] {
        ["1", minor] => number(minor).map(|minor| (minor, None)),
        ["1", minor, patch] => number(minor).zip(number(patch).map(Some)),
        _ => None,
    };
    let (minor, patch) = parsed
        .with_context(|| format!("--to: {text:?} is not a Kubernetes version; write it as {newest}"))?;
    ensure!(
        minor >= 10,
        "--to: 1.{minor} is too old; if you mean 1.{minor}0, quote it, or YAML drops its zero"
    );
    ensure!(
        Minor(minor) <= newest,
        "--to: this gco knows Kubernetes up to {newest}, so it cannot check 1.{minor}; update gco"
    );
    Ok((Minor(minor), patch))
}
