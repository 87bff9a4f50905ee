//! `gco destroy`: deletes the add-ons stack, and the provider unless something else uses it.

use std::collections::{BTreeSet, HashSet};
use std::process::ExitCode;

use anyhow::{Result, anyhow, bail};
use futures::{StreamExt, TryStreamExt, stream};
use gco_aws::Bucket;
use gco_converge::operator;

use super::provider::is_complete;
use super::report::{self, Outcome};
use super::site::{AT_ONCE, Site, StackNames};
use super::{run_wrapped, say, templates};
use crate::addons::fleet::Clusters;
use crate::addons::stacks::Stack;
use crate::addons::target::Project;
use crate::terminal::Consent;
use crate::{Global, output};

/// CloudFormation throttles early.
const TEMPLATES_AT_ONCE: usize = 4;

#[derive(clap::Args)]
#[command(after_help = "Volume claims and other data stay in the cluster.\n\n\
    Examples:\n  gco destroy --cluster dev\n  gco destroy --env dev --yes")]
pub struct Args {
    #[command(flatten)]
    project: Project,
    #[command(flatten)]
    clusters: Clusters,
    #[command(flatten)]
    consent: Consent,
    /// Delete only the add-ons stack
    #[arg(long)]
    keep_provider: bool,
    #[command(flatten)]
    names: StackNames,
}

pub fn run(args: Args, global: &Global) -> Result<ExitCode> {
    run_wrapped(destroy(args, global))
}

async fn destroy(args: Args, global: &Global) -> Result<ExitCode> {
    args.project.check_not_blank()?;
    // A catalog that cannot be read must not turn a fleet's destroy into another stack's.
    let catalog = match args.clusters.cluster {
        Some(_) => args.clusters.catalog_if_readable()?,
        None => args.clusters.read_catalog()?,
    };
    let members = args.clusters.members(catalog.as_ref(), &args.project, global).await?;
    let mut sites = Site::find_all(members, &args.names).await?;
    sites.reverse();
    if let [site] = &sites[..]
        && site.cluster.is_empty()
        && site.addons.stack.is_none()
        && site.provider.stack.is_some()
    {
        bail!(
            "{} has no stack; to delete only a provider, name its cluster with --cluster",
            site.target.title()
        );
    }
    say::show(global.output, &sites.iter().map(Site::introduction).collect::<String>())?;
    for site in &sites {
        if let Some(stack) = site.addons.live() {
            let checked = site.stacks.check_is_within(stack, templates::ADDONS).await;
            checked.map_err(|error| anyhow!("{error}; delete it yourself, or with a newer gco"))?;
        }
        if let Some(served) = site.other_served_cluster().filter(|_| !args.keep_provider) {
            say::progress(&format!("{}: stays, as it serves the cluster {served}", site.provider.name));
        }
    }
    let consequences: Vec<_> =
        sites.iter().filter_map(|site| consequence(site, keeps_provider(site, &args))).collect();
    if !consequences.is_empty() {
        args.consent.ask(&say::consequences(&consequences))?;
    }

    let mut results: Vec<_> = sites.into_iter().map(|site| (site, Outcome::Skipped)).collect();
    for wave in results.chunk_by_mut(|a, b| a.0.wave() == b.0.wave()) {
        let remove =
            async |(site, outcome): &mut (Site, Outcome)| *outcome = outcome_of(delete_addons(site).await);
        stream::iter(wave.iter_mut()).for_each_concurrent(AT_ONCE, remove).await;
        // Only now, since environments on one cluster share a provider.
        let mut seen = HashSet::new();
        let due = wave.iter_mut().filter(|(site, outcome)| {
            !keeps_provider(site, &args) && !outcome.is_failure() && seen.insert(site.key(&site.provider))
        });
        let remove = async |(site, outcome): &mut (Site, Outcome)| match delete_provider(site).await {
            Ok(false) => {}
            deleted => *outcome = outcome_of(deleted),
        };
        stream::iter(due).for_each_concurrent(AT_ONCE, remove).await;
        if wave.iter().any(|(_, outcome)| outcome.is_failure()) {
            break;
        }
    }
    report::finish(&results.iter().map(|(site, outcome)| (site, outcome)).collect::<Vec<_>>(), global.output)
        .await
}

fn keeps_provider(site: &Site, args: &Args) -> bool {
    args.keep_provider || site.other_served_cluster().is_some()
}

fn outcome_of(deleted: Result<bool>) -> Outcome {
    match deleted {
        Ok(true) => Outcome::Destroyed,
        Ok(false) => Outcome::Unchanged,
        Err(error) => Outcome::Failed(output::describe(&error)),
    }
}

fn consequence(site: &Site, keeps_provider: bool) -> Option<String> {
    let Site { addons, provider, cluster, .. } = site;
    let addons = addons.stack.as_ref().map(|stack| match stack.parameter("AddonsDeletionPolicy") {
        "Retain" => format!("This deletes the stack {}, and leaves its add-ons on {cluster}.", stack.name),
        _ => format!("This deletes the stack {} with its history, and uninstalls its add-ons from {cluster}. Data is kept.", stack.name),
    });
    let provider = provider.stack.as_ref().filter(|_| !keeps_provider);
    let provider =
        provider.map(|stack| format!("The stack {} is deleted unless something else uses it.", stack.name));
    [addons, provider].into_iter().flatten().reduce(|first, second| format!("{first} {second}"))
}

/// Returns whether there was one, as does [`delete_provider`].
async fn delete_addons(site: &mut Site) -> Result<bool> {
    let agreed = site.addons.stack.as_ref().map(|stack| stack.id.clone());
    site.addons.settle(&site.stacks).await?;
    let Some(stack) = &site.addons.stack else { return Ok(agreed.is_some()) };
    if Some(&stack.id) != agreed.as_ref() {
        bail!("the stack {} is new since the question, so it stays", stack.name);
    }
    say::progress(&format!("{}: deleting", stack.name));
    site.stacks.delete(stack).await.map(|()| true)
}

async fn delete_provider(site: &mut Site) -> Result<bool> {
    site.provider.settle(&site.stacks).await?;
    let Some(stack) = &site.provider.stack else { return Ok(false) };
    let stays = match users(site, stack).await {
        _ if stack.is_empty() => None,
        Ok(users) if users.is_empty() => {
            site.stacks.check_is_within(stack, templates::PROVIDER).await.err().map(|error| error.to_string())
        }
        Ok(users) => Some(format!("it is used by {}", Vec::from_iter(users).join(", "))),
        Err(error) => Some(format!("its users cannot be listed: {error}")),
    };
    if let Some(reason) = stays {
        say::progress(&format!("{}: stays, as {reason}", stack.name));
        return Ok(false);
    }
    say::progress(&format!("{}: deleting", stack.name));
    // A provider that never got its functions has none to empty its bucket.
    if !is_complete(stack) && !stack.output("StateBucket").is_empty() {
        let bucket = Bucket::new(&site.target.aws, stack.output("StateBucket"));
        while bucket.purge_some("code/").await? > 0 {}
    }
    site.stacks.delete(stack).await.map(|()| true)
}

/// CloudFormation protects only importers. A stack that has a service token by its ARN could never be deleted either.
async fn users(site: &Site, provider: &Stack) -> Result<BTreeSet<String>> {
    let (stacks, mut users) = (&site.stacks, BTreeSet::new());
    if provider.root.is_some() {
        return Ok(["its parent stack".to_owned()].into());
    }
    if !is_complete(provider) {
        return Ok(users);
    }
    for export in &provider.exports {
        users.extend(stacks.importers(export).await?.into_iter().map(|name| format!("the stack {name}")));
    }
    if !users.is_empty() {
        return Ok(users);
    }
    let projects = operator::deployments(&site.target.aws, provider.output("StateBucket")).await?;
    users.extend(projects.into_iter().map(|it| format!("the project {} in {}", it.project, it.region)));

    let tokens = provider.outputs.iter().filter(|(key, _)| key.ends_with("ServiceToken"));
    // By the function's name, since a template may put the rest of the ARN together.
    let functions: Vec<_> = tokens.filter_map(|(_, arn)| arn.rsplit(':').next()).collect();
    let names_it =
        |text: &str| text == provider.name || functions.iter().any(|function| text.contains(function));
    let mut others = stacks.all().await?;
    others.retain(|other| {
        !other.is_empty() && other.id != provider.id && other.root.as_ref() != Some(&provider.id)
    });
    let check = async |other: Stack| {
        let uses_it = other.parameters.values().any(|value| names_it(value))
            || names_it(&stacks.template(&other).await?);
        anyhow::Ok(uses_it.then(|| format!("the stack {}", other.name)))
    };
    let found: Vec<_> = stream::iter(others).map(check).buffered(TEMPLATES_AT_ONCE).try_collect().await?;
    users.extend(found.into_iter().flatten());
    Ok(users)
}
