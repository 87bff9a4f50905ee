//! `gco deploy`: the provider and the add-ons, on one cluster or wave by wave on a fleet.
//!
//! It keeps nothing on this machine. Every decision comes from the stacks and the status, so it can be interrupted at
//! any point and run again.

pub mod destroy;
mod network;
mod operations;
pub mod origin;
mod parameters;
mod provider;
mod release;
mod report;
pub mod rollback;
mod rollout;
mod say;
pub mod site;
mod templates;

use std::collections::HashSet;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use gco_catalog::Bundle;
use gco_converge::Desired;
use gco_converge::history::Origin;

use self::parameters::{Declared, OVERRIDES};
use self::provider::Wish;
use self::release::Release;
use self::report::Outcome;
use self::rollout::{Review, Rollout};
use self::site::{AT_ONCE, Site, StackNames};
use super::fleet::Clusters;
use super::stacks::Parameters;
use super::target::Project;
use super::{bundle, files};
use crate::{Global, output, runtime};

/// The add-ons stack's parameters that other options decide.
const DERIVED: [(&str, &str); 4] = [
    ("Bundle", "--catalog"),
    ("ClusterName", "--cluster"),
    ("ProjectName", "--project"),
    ("ProviderStack", "--provider-stack"),
];

#[derive(clap::Args)]
#[command(after_help = "Exits with 0 only if every run succeeded, or none was needed.\n\n\
    Examples:\n  \
    gco deploy --cluster prod      # the project in this folder, on one cluster\n  \
    gco deploy                     # every environment that names a cluster\n  \
    gco deploy --env dev,staging --yes")]
pub struct Args {
    #[command(flatten)]
    project: Project,
    #[command(flatten)]
    clusters: Clusters,
    #[command(flatten)]
    review: Review,
    /// The commit to record [default: the one that the folder has checked out]
    #[arg(long, env = "GCO_COMMIT", value_name = "ID")]
    commit: Option<String>,
    #[command(flatten)]
    names: StackNames,
    /// Set a parameter of the add-ons stack. It stays set in later deploys, as does what the next four set
    #[arg(long, value_name = "KEY=VALUE")]
    param: Vec<String>,
    /// Add this to the stack's Variables
    #[arg(long, value_name = "NAME=VALUE")]
    var: Vec<String>,
    /// Set its EnabledCharts
    #[arg(long, value_name = "CHART,...")]
    enabled_charts: Option<String>,
    /// Set its Mirror, and download the local charts' dependencies from there
    #[arg(long, env = "GCO_MIRROR", value_name = "URL", hide_env_values = true)]
    mirror: Option<String>,
    /// Set a parameter of the provider stack
    #[arg(long, value_name = "KEY=VALUE")]
    provider_param: Vec<String>,
    /// The unpacked tarball to take the provider from [default: this program's folder]
    #[arg(long, env = "GCO_RELEASE", value_name = "DIR")]
    release: Option<PathBuf>,
    /// Use the provider's present release, whatever it is
    #[arg(long, conflicts_with = "allow_downgrade")]
    keep_provider: bool,
    /// Replace a provider of a newer release
    #[arg(long)]
    allow_downgrade: bool,
}

/// Runs one of this module's commands, with its errors fitted to the page.
fn run_wrapped(work: impl Future<Output = Result<ExitCode>>) -> Result<ExitCode> {
    Ok(runtime::block_on(work).unwrap_or_else(|error| {
        say::error(&output::describe(&error));
        ExitCode::FAILURE
    }))
}

pub fn run(args: Args, global: &Global) -> Result<ExitCode> {
    run_wrapped(deploy(args, global))
}

async fn deploy(args: Args, global: &Global) -> Result<ExitCode> {
    args.project.check_not_blank()?;
    let wish = Wish {
        release: if args.keep_provider { None } else { Release::find(args.release.as_deref())? },
        parameters: parameters::from_pairs("--provider-param", &args.provider_param)?,
        allow_downgrade: args.allow_downgrade,
    };
    wish.release.iter().try_for_each(|release| release.declared.check(&wish.parameters))?;
    let (given, variables) = (args.parameters()?, parameters::from_pairs("--var", &args.var)?);
    files::check_has_catalog(args.clusters.catalog.as_deref())?;
    let bundle = files::read_bundle(args.clusters.path(), None)?;
    bundle.catalog().check_complete()?;
    let members = args.clusters.members(Some(bundle.catalog()), &args.project, global).await?;
    let waves: HashSet<_> =
        members.iter().map(|it| it.naming.environment.as_ref().map(|it| it.wave.is_some())).collect();
    if waves.len() > 1 {
        say::warn("only some environments have a `wave`; the others are in wave 0, and go first");
    }
    let sites = Site::find_all(members, &args.names).await?;
    if sites.iter().any(|site| site.cluster.is_empty()) {
        bail!("name the EKS cluster with --cluster, or give the catalog's environments a `cluster`");
    }
    say::show(global.output, &sites.iter().map(Site::introduction).collect::<String>())?;

    let bundle = Arc::new(bundle::complete(bundle, args.mirror.as_deref(), global).await?);
    let zip = Bytes::from(bundle.to_zip()?);
    let commit =
        args.commit.clone().filter(|it| !it.is_empty()).or_else(|| origin::commit_of(args.clusters.path()));
    // Every cluster is checked before any is changed.
    let prepare = async |site: Site| {
        let (target, mut origin) = (site.target.clone(), Origin::default());
        (origin.by, origin.commit) = (Some(site.caller.clone()), commit.clone());
        let keeps_template = site.provider.live().is_some_and(|stack| wish.spares(stack));
        let (parameters, zip, outcome) = (given.clone(), Some(zip.clone()), Outcome::Skipped);
        let mut rollout =
            Rollout { site, parameters, zip, origin, keeps_template, needs_whole_plan: false, outcome };
        let checked =
            async { check(&mut rollout, &bundle, &variables).await.and(wish.check(&rollout.site).await) };
        let for_provider = checked.await.map_err(|error| target.about(error))?;
        anyhow::Ok((rollout, for_provider))
    };
    let (mut rollouts, for_providers): (Vec<_>, Vec<_>) =
        stream::iter(sites).map(prepare).buffered(AT_ONCE).try_collect().await?;

    let (is_fleet, mut for_providers) = (rollouts.len() > 1, for_providers.into_iter());
    for wave in rollouts.chunk_by_mut(|a, b| a.site.wave() == b.site.wave()) {
        if is_fleet {
            let names: Vec<_> = wave.iter().map(|rollout| rollout.site.label()).collect();
            let heading = say::paragraph(&format!("Wave {}: {}", wave[0].site.wave(), names.join(", ")));
            say::show(global.output, &format!("\n{}\n", output::paint(output::BOLD, heading)))?;
        }
        let for_providers: Vec<_> = for_providers.by_ref().take(wave.len()).collect();
        let mut ended = providers(wave, &for_providers, &wish, &args.review).await;
        if ended.is_ok() && !wave.iter().any(|rollout| rollout.outcome.is_failure()) {
            ended = rollout::run(wave, &args.review, global.output).await;
        }
        if let Err(error) = &ended {
            say::error(&output::describe(error));
        }
        if ended.is_err() || wave.iter().any(|rollout| rollout.outcome.is_failure()) {
            break;
        }
    }
    report::finish(&rollouts.iter().map(|it| (&it.site, &it.outcome)).collect::<Vec<_>>(), global.output)
        .await
}

impl Args {
    fn parameters(&self) -> Result<Parameters> {
        let mut given = parameters::from_pairs("--param", &self.param)?;
        if let Some((key, flag)) = DERIVED.iter().find(|(key, _)| given.contains_key(*key)) {
            bail!("--param: {key} comes from {flag}; use that instead");
        }
        // To the stack, an empty list would mean every chart that the catalog enables.
        if self.enabled_charts.as_ref().is_some_and(|charts| charts.trim().is_empty()) {
            bail!(
                "--enabled-charts is empty; for no charts write [], and for the catalog's, --param EnabledCharts="
            );
        }
        given.extend(self.enabled_charts.clone().map(|charts| ("EnabledCharts".to_owned(), charts)));
        given.extend(self.mirror.clone().filter(|url| !url.is_empty()).map(|url| ("Mirror".to_owned(), url)));
        Ok(given)
    }
}

/// Completes the stack's parameters, and refuses what its functions would.
async fn check(rollout: &mut Rollout, bundle: &Arc<Bundle>, variables: &Parameters) -> Result<()> {
    let site = &rollout.site;
    site.provider.check_can_change().and(site.addons.check_can_change())?;
    let derived = [
        ("ClusterName", Some(&site.cluster)),
        ("ProjectName", Some(&site.target.deployment.project)),
        ("ProviderStack", Some(&site.provider.name)),
        ("Environment", site.environment.as_ref()),
    ];
    rollout
        .parameters
        .extend(derived.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?.clone()))));
    if !variables.is_empty() {
        let merged = parameters::with_variables(&rollout.effective()?["Variables"], variables)?;
        rollout.parameters.insert("Variables".into(), merged);
    }
    Declared::of_addons()?.check(&rollout.parameters)?;
    rollout.check_template().await?;
    let (effective, aws) = (rollout.effective()?, &site.target.aws);
    let kept = OVERRIDES.iter().chain(&["Environment"]).copied();
    let kept: Vec<_> =
        kept.filter(|key| !effective[*key].is_empty() && !rollout.parameters.contains_key(*key)).collect();
    if !kept.is_empty() {
        say::progress(&format!(
            "{}: keeps its {}; `--param KEY=` clears one",
            site.addons.name,
            kept.join(", ")
        ));
    }
    let input = parameters::input(&effective, aws.region())?;
    input.check_names().context("check --cluster, --project and the environment's `project`")?;
    let desired = Desired::of_stack(aws, bundle.clone(), &input).await?;
    desired.warnings().iter().for_each(|warning| say::warn(warning));
    Ok(())
}

/// Brings the wave's providers up to date. Environments on one cluster share one.
async fn providers(
    wave: &mut [Rollout],
    parameters: &[Parameters],
    wish: &Wish,
    review: &Review,
) -> Result<()> {
    for Rollout { site: Site { provider, stacks, .. }, .. } in wave.iter_mut() {
        provider.settle(stacks).await.and(provider.check_can_change())?;
    }
    let (mut changes, mut seen) = (Vec::new(), HashSet::new());
    for (Rollout { site, .. }, parameters) in wave.iter().zip(parameters) {
        if seen.insert(site.key(&site.provider)) {
            changes.extend(
                wish.change(site, parameters).await?.map(|change| (site.key(&site.provider), change)),
            );
        }
    }
    if changes.is_empty() {
        return Ok(());
    }
    let described: Vec<_> = changes.iter().map(|(_, change)| change.describe()).collect();
    review.consent.ask_midway(&say::consequences(&described))?;
    let apply = async |(key, change): ([String; 3], provider::Change)| (key, change.apply().await);
    let results: Vec<_> = stream::iter(changes).map(apply).buffered(AT_ONCE).collect().await;
    for (key, error) in results.into_iter().filter_map(|(key, result)| Some((key, result.err()?))) {
        wave.iter_mut()
            .filter(|it| it.site.key(&it.site.provider) == key)
            .for_each(|rollout| rollout.fail(&error));
    }
    Ok(())
}
