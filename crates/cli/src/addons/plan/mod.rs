//! `gco addons plan`: what an install would do, by server-side dry run.

pub mod worker;

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use gco_aws::Bucket;
use gco_converge::plan::explain;
use gco_converge::status::{self, Silent};
use gco_converge::{Desired, Engine, Input, operator};
use gco_k8s::{Cluster, Estimates, ObjectRef};

use self::worker::Planner;
use super::files::{Files, Labels};
use super::local::{self, Kubeconfig};
use super::target::{Project, Target};
use super::view::markdown;
use super::view::plan::{ESTIMATE, Plan};
use crate::output::{self, Format};
use crate::{Global, runtime, terminal};

const EXIT_CHANGES: u8 = 2;

#[derive(clap::Args)]
#[command(after_help = "Changes nothing. Exits with 0 for no changes, 2 for changes and 1 for an error.\n\n\
    Examples:\n  \
    gco addons plan                       # what `gco addons install` would repair\n  \
    gco addons plan --catalog .           # what deploying these files would change\n  \
    gco addons plan --catalog . --env prod -o markdown\n  \
    gco addons plan --local --catalog .   # what `gco addons install --local` would do")]
pub struct Args {
    #[command(flatten)]
    project: Project,
    /// Compare local files with a kubeconfig's cluster, ignoring any stack
    #[arg(long)]
    local: bool,
    /// Have the provider's function make the plan, without first trying the cluster from here
    #[arg(long, conflicts_with_all = ["local", "kubeconfig", "context"])]
    worker: bool,
    /// Also show the content of new and deleted objects
    #[arg(long)]
    full: bool,
    #[command(flatten)]
    labels: Labels,
    #[command(flatten)]
    kubeconfig: Kubeconfig,
    #[command(flatten)]
    files: Files,
}

pub fn run(args: Args, global: &Global) -> Result<ExitCode> {
    let plan = runtime::block_on(make(&args, global))?;
    if plan.is_estimate {
        output::warn(format_args!(
            "no dry run\n{}",
            terminal::wrap(ESTIMATE, "  ", Some(terminal::page_columns())).join("\n")
        ));
    }
    output::emit(global.output, &plan.json(), || match global.output {
        Format::Markdown => markdown::plan(&plan, args.full),
        _ => plan.text(args.full, terminal::columns()),
    })?;
    Ok(match (plan.has_changes(), plan.has_errors()) {
        (true, false) => ExitCode::from(EXIT_CHANGES),
        (_, has_errors) => output::exit_code(!has_errors),
    })
}

async fn make(args: &Args, global: &Global) -> Result<Plan> {
    if args.local {
        return locally(args, global).await;
    }
    let found = async {
        let target = args.files.target(&args.project, global).await?;
        anyhow::Ok((operator::stored_input(&target.aws, &target.deployment).await, target))
    };
    let (error, target) = match found.await {
        Ok((Ok(input), target)) => return of_stack(args, &target, input, global).await,
        Ok((Err(error), target)) => (error.into(), Some(target)),
        // With no way to AWS, the files can still be compared with a kubeconfig's cluster.
        Err(error) if error.is::<gco_converge::Error>() => (error, None),
        Err(error) => return Err(error),
    };
    if !args.files.names_a_catalog() || args.worker {
        return Err(error.context("cannot read the stack's input (--local needs no stack)"));
    }
    // Otherwise the base values would be compared with whatever cluster the kubeconfig has.
    let is_fleet = args.files.environments()?.iter().any(|environment| environment.cluster.is_some());
    if is_fleet && args.files.environment().is_none() && args.files.cluster.is_none() {
        bail!("the catalog's environments have stacks of their own; choose one with --env, or pass --local");
    }
    if let Some(target) = target.filter(|_| !args.kubeconfig.is_given())
        && let Some(cluster) = target.place.as_ref().map(|it| &it.cluster).or(args.files.cluster.as_ref())
        && matches!(gco_eks::describe(&target.aws, cluster).await, Ok(Some(_)))
    {
        output::warn(format_args!("no stack was read, so this is a plan for a first deploy: {error}"));
        let mut input = Input::default();
        (input.cluster_name, input.region) = (cluster.clone(), target.deployment.region.clone());
        let cluster = args.kubeconfig.connect_or_eks(&target.aws, cluster).await?;
        return compare(args, &target, cluster, &args.files.desired_over(&target.aws, input).await?).await;
    }
    output::warn(format_args!("no stack was read, so this is a plan for --local: {error}"));
    locally(args, global).await
}

async fn of_stack(args: &Args, target: &Target, input: Input, global: &Global) -> Result<Plan> {
    let mut obstacle = None;
    if !args.worker {
        match connect(args, target, &input.cluster_name).await {
            Ok(cluster) => {
                return compare(args, target, cluster, &args.files.desired_over(&target.aws, input).await?)
                    .await;
            }
            Err(error) if args.kubeconfig.is_given() => return Err(error),
            Err(error) => obstacle = Some(output::describe(&error)),
        }
        output::note("The cluster cannot be read from here, so the provider's function makes the plan.");
    }
    let Target { aws, deployment, .. } = target;
    let by_worker = async {
        let machine = status::newest_run(aws, deployment).await?.unwrap_or_default().state_machine_arn;
        let planner = Planner::new(aws, &machine, Bucket::new(aws, operator::bucket(aws, deployment).await?));
        args.files.plan_with(&planner, input, &args.labels, global).await
    };
    let answer = match (by_worker.await, obstacle) {
        (Err(error), Some(obstacle)) => bail!("{}\nFrom here: {obstacle}", output::describe(&error)),
        (answer, _) => answer?,
    };
    answer.warnings.iter().for_each(output::warn);
    Ok(Plan { title: target.title(), steps: answer.steps, is_estimate: false })
}

async fn connect(args: &Args, target: &Target, name: &str) -> Result<Cluster> {
    let cluster = args.kubeconfig.connect_or_eks(&target.aws, name).await?;
    let probe = cluster.get(&ObjectRef::new("v1", "Secret", Some("kube-system"), "gco-plan")).await;
    probe.context("releases and inventories are Secrets, so a plan must be able to read those")?;
    Ok(cluster)
}

async fn compare(args: &Args, target: &Target, cluster: Cluster, desired: &Desired) -> Result<Plan> {
    let estimates = Estimates::default();
    let cluster = cluster.with_estimates(&estimates);
    let engine =
        Engine::new(&target.deployment.project, cluster, Some(target.aws.clone()), Arc::new(Silent))?;
    let steps = explain(&engine, desired, &args.labels.chosen(desired)?).await?;
    Ok(Plan { title: target.title(), steps, is_estimate: estimates.were_made() })
}

async fn locally(args: &Args, global: &Global) -> Result<Plan> {
    let (desired, aws) = args.files.desired_locally(Input::default(), global).await?;
    let (only, estimates) = (args.labels.chosen(&desired)?, Estimates::default());
    let cluster = args.kubeconfig.connect().await?.with_estimates(&estimates);
    let run = local::Run::on(&args.project, cluster, aws, global)?;
    run.change_of_environment(&desired).await?.iter().for_each(output::warn);
    if let Err(refusal) = gco_converge::local::check_no_stack(&run.engine).await {
        output::warn(format_args!("`install --local` would refuse: {refusal}"));
    }
    let steps = explain(&run.engine, &desired, &only).await?;
    Ok(Plan { title: run.title, steps, is_estimate: estimates.were_made() })
}
