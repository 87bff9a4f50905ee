//! `gco addons rollback`: deploys an earlier run's input again, through the stack.

use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use gco_aws::Aws;
use gco_converge::history::{self, Origin};
use gco_converge::{Desired, Input, operator};
use gco_k8s::DELETE_DATA_ANNOTATION;

use super::parameters::{self, Declared};
use super::report::{self, Outcome};
use super::rollout::{self, Review, Rollout};
use super::site::{ADDONS, Site};
use super::{run_wrapped, say};
use crate::Global;
use crate::addons::fleet::Clusters;
use crate::addons::history::{Number, started};
use crate::addons::target::{Project, Target};

#[derive(clap::Args)]
#[command(after_help = "Your files stay as they are, so the next `gco deploy` deploys them again.\n\n\
    Examples:\n  gco addons rollback\n  gco addons rollback 7 --env prod")]
pub struct Args {
    /// A run of `gco addons history` [default: the last that succeeded]
    run: Option<Number>,
    #[command(flatten)]
    project: Project,
    #[command(flatten)]
    clusters: Clusters,
    #[command(flatten)]
    review: Review,
}

pub fn run(args: Args, global: &Global) -> Result<ExitCode> {
    run_wrapped(roll_back(args, global))
}

async fn roll_back(args: Args, global: &Global) -> Result<ExitCode> {
    args.project.check_not_blank()?;
    let target = args.clusters.target(&args.project, global).await?;
    let runs = history::list(&target.aws, &target.deployment).await?;
    let run = match args.run {
        Some(number) => number.among(&runs)?,
        None => runs.iter().find(|run| run.has_succeeded).context(
            "no run in the history has succeeded; correct the files and deploy them, or name a run of `gco addons history`",
        )?,
    };
    let input = run.load_input(&target.aws).await.with_context(|| format!("the input of run {}", run.run))?;
    let mut site = Site::of_deployed(target).await?;
    if site
        .addons
        .stack
        .as_ref()
        .is_none_or(|stack| !stack.description.starts_with(ADDONS) || stack.root.is_some())
    {
        bail!(
            "the stack {} has a template or a parent of your own, so go back by deploying that; run {} had the Bundle {}",
            site.addons.name,
            run.run,
            input.bundle.unwrap_or_default()
        );
    }
    site.environment.clone_from(&input.environment);
    say::show(global.output, &site.introduction())?;
    say::progress(&format!("Going back to the input of run {}, from {}", run.run, started(run)));
    if !run.has_succeeded {
        say::warn("that run never succeeded");
    }

    let mut parameters =
        parameters::of_input(&input, site.provider.live().map_or("", |it| it.parameter("ChartMirror")));
    // The first release's template has no Environment or Variables, and needs none for their defaults.
    parameters.retain(|key, value| {
        !value.is_empty() || site.addons.live().is_some_and(|it| it.parameters.contains_key(key))
    });
    Declared::of_addons()?.check(&parameters)?;
    let Target { aws, deployment, .. } = &site.target;
    let needs_whole_plan = may_delete_data(aws, &input).await?
        || may_delete_data(aws, &operator::stored_input(aws, deployment).await?).await.unwrap_or(true);
    let mut origin = Origin::default();
    (origin.by, origin.commit, origin.rollback_to) =
        (Some(site.caller.clone()), run.origin.commit.clone(), Some(run.run));
    let mut wave = [Rollout {
        site,
        parameters,
        zip: None,
        origin,
        keeps_template: true,
        needs_whole_plan,
        outcome: Outcome::Skipped,
    }];
    rollout::run(&mut wave, &args.review, global.output).await?;

    let [Rollout { site, outcome, .. }] = &wave;
    let code = report::finish(&[(site, outcome)], global.output).await?;
    // Going further back unasked would make `gco deploy || gco addons rollback` undo a good run after a refused edit.
    let earlier = runs.iter().find(|it| it.has_succeeded && it.run < run.run && it.bundle != run.bundle);
    if let (Outcome::Unchanged, None, Some(earlier)) = (outcome, args.run, earlier) {
        say::progress(&format!(
            "That input is deployed already. To go further back: gco addons rollback {}{}",
            earlier.run,
            site.target.options()
        ));
    }
    Ok(code)
}

/// Whether the input has `delete_data`, or the annotation. One that a packed chart sets shows only in a plan.
async fn may_delete_data(aws: &Aws, input: &Input) -> Result<bool> {
    let desired = Desired::load(aws, input).await?;
    Ok(desired.plan().entries.iter().any(|entry| entry.delete_data)
        || desired.bundle().mentions(DELETE_DATA_ANNOTATION)
        || serde_json::to_string(input)?.contains(DELETE_DATA_ANNOTATION))
}
