//! `gco helm install`, `upgrade` and `rollback`.

use anyhow::{Result, anyhow, bail, ensure};
use clap::ValueEnum;
use gco_aws::Aws;
use gco_aws::secrets::{self, Redactor};
use gco_chart::Values;
use gco_k8s::Cluster;
use gco_release::{CrdPolicy, Outcome, Plan, ReleaseId, ReleaseSpec, RollbackSpec, Status};
use serde_json::{Value, json};

use super::context::Context;
use super::flags::{RolloutArgs, finish, release_in};
use super::patches::PatchArgs;
use super::reuse::ReuseArgs;
use super::source::ChartArgs;
use super::status;
use super::values::ValueArgs;
use crate::addons::show_change;
use crate::{Global, output, runtime, terminal};

const EXAMPLES: &str = "\
Examples:
  gco helm upgrade --install web ./chart -n shop --create-namespace -f production.yaml --wait
  gco helm upgrade --install keda keda --repo https://kedacore.github.io/charts --version 2.20.2 --atomic
  gco helm upgrade web ./chart --set replicas=3 --dry-run";

#[derive(clap::Args)]
pub struct Args {
    /// The release name
    name: String,
    /// A chart folder or archive, a URL, REPO/CHART, or a name in --repo
    chart: String,
    /// Create the namespace if it is missing
    #[arg(long)]
    create_namespace: bool,
    /// Roll back or uninstall a revision that fails; implies --wait
    #[arg(long, visible_alias = "rollback-on-failure")]
    atomic: bool,
    /// What to do with the chart's crds/ folder
    #[arg(long, value_enum, value_name = "POLICY", default_value = "create")]
    crds: Crds,
    /// The same as --crds skip
    #[arg(long, conflicts_with = "crds")]
    skip_crds: bool,
    /// Labels for the release record; the value null removes one
    #[arg(short, long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = label)]
    labels: Vec<(String, String)>,
    /// Show what would change, by a server-side dry run
    #[arg(long, value_name = "MODE", num_args = 0..=1, require_equals = true, default_missing_value = "server")]
    #[arg(value_parser = ["server", "client", "true", "none", "false"], hide_possible_values = true)]
    dry_run: Option<String>,
    /// Make a revision even if the chart and values are those deployed
    #[arg(long)]
    new_revision: bool,
    /// Do not check the values against values.schema.json
    #[arg(long)]
    skip_schema_validation: bool,
    /// Do not print the chart's notes
    #[arg(long)]
    hide_notes: bool,
    /// Update a folder's dependencies if one is missing
    #[arg(long)]
    dependency_update: bool,
    #[command(flatten)]
    rollout: RolloutArgs,
    #[command(flatten)]
    values: ValueArgs,
    #[command(flatten)]
    patches: PatchArgs,
    #[command(flatten)]
    source: ChartArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum Crds {
    /// Create those that are missing
    Create,
    /// Also update those that exist
    Upgrade,
    /// Leave them to someone else
    Skip,
}

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct UpgradeArgs {
    /// Install the release if it does not exist
    #[arg(short, long)]
    install: bool,
    #[command(flatten)]
    common: Args,
    #[command(flatten)]
    reuse: ReuseArgs,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  gco helm rollback web 3 -n shop --wait")]
pub struct RollbackArgs {
    /// The release name
    name: String,
    /// The revision to return to [default: the one before the newest]
    revision: Option<u32>,
    #[command(flatten)]
    rollout: RolloutArgs,
}

/// What a command requires of the release beforehand.
#[derive(Clone, Copy)]
enum Precondition {
    NotDeployed,
    Exists,
    None,
}

pub fn install(args: Args, context: &Context) -> Result<()> {
    deploy(&args, Precondition::NotDeployed, None, context)
}

pub fn upgrade(args: UpgradeArgs, context: &Context) -> Result<()> {
    let precondition = if args.install { Precondition::None } else { Precondition::Exists };
    deploy(&args.common, precondition, Some(&args.reuse), context)
}

pub async fn rollback(args: RollbackArgs, context: &Context<'_>) -> Result<()> {
    let cluster = context.connect().await?;
    let spec = RollbackSpec {
        id: release_in(&cluster, &args.name),
        revision: args.revision.filter(|&revision| revision > 0),
        rollout: args.rollout.rollout(),
    };
    let outcome = finish(gco_release::rollback(&cluster, &spec, args.rollout.waiting.deadline())).await?;
    report(&cluster, Outcome { notes: String::new(), ..outcome }, Vec::new(), &Redactor::default(), context)
        .await
}

fn deploy(
    args: &Args,
    precondition: Precondition,
    reuse: Option<&ReuseArgs>,
    context: &Context,
) -> Result<()> {
    let global = context.global;
    let (mut values, patches) = (args.values.load()?, args.patches.load()?);
    let chart = patches.onto(args.source.load(&args.chart, args.dependency_update, context)?);
    runtime::block_on(async {
        let cluster = context.connect().await?;
        let id = release_in(&cluster, &args.name);
        precondition.check(&cluster, &id).await?;
        let mut cluster = cluster.with_secrets(resolve_references(&mut values, global).await?.secrets());
        let mut spec = ReleaseSpec {
            rollout: args.rollout.rollout(),
            create_namespace: args.create_namespace,
            atomic: args.atomic,
            crds: match if args.skip_crds { Crds::Skip } else { args.crds } {
                Crds::Create => CrdPolicy::Create,
                Crds::Upgrade => CrdPolicy::Upgrade,
                Crds::Skip => CrdPolicy::Skip,
            },
            labels: args.labels.iter().cloned().collect(),
            new_revision: args.new_revision,
            skip_schema_validation: args.skip_schema_validation,
            ..ReleaseSpec::new(id, chart, values)
        };
        // After the references, so that a stored value is never taken for one.
        let dropped = match reuse {
            Some(reuse) => reuse.apply(&mut cluster, &mut spec, args.patches.are_given()).await?,
            None => Vec::new(),
        };
        let redactor = Redactor::from_iter(cluster.secrets());
        let redacted = |error: anyhow::Error| anyhow!(redactor.redact(&error.to_string()));
        if args.dry_run.as_deref().is_some_and(|mode| !matches!(mode, "none" | "false")) {
            let mut plan =
                gco_release::plan(&cluster, &spec).await.map_err(|error| redacted(error.into()))?;
            plan.warnings.extend(dropped);
            return report_plan(&spec.id, plan, &redactor, global);
        }
        // Said now, since the missing values may be what makes the upgrade fail.
        dropped.iter().for_each(output::warn);
        let work = gco_release::upgrade_install(&cluster, &spec, args.rollout.waiting.deadline());
        let mut outcome = finish(work).await.map_err(redacted)?;
        if args.hide_notes {
            outcome.notes.clear();
        }
        report(&cluster, outcome, dropped, &redactor, context).await
    })
}

impl Precondition {
    async fn check(self, cluster: &Cluster, id: &ReleaseId) -> Result<()> {
        let is_installed = async || {
            let newest = gco_release::current(cluster, id).await?;
            anyhow::Ok(newest.is_some_and(|newest| newest.status != Status::Uninstalled))
        };
        match self {
            Self::Exists if !is_installed().await? => bail!("release {id} is not installed; add --install"),
            // An install that failed or was interrupted may be run again.
            Self::NotDeployed if is_installed().await? => {
                let history = gco_release::history(cluster, id).await?;
                let deployed = history.iter().any(|revision| revision.status == Status::Deployed);
                ensure!(!deployed, "release {id} is installed already; use `gco helm upgrade`");
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

/// Leaves AWS alone, credentials and all, unless a value names a secret.
async fn resolve_references(values: &mut Values, global: &Global) -> Result<Redactor> {
    if !values.values().any(secrets::has_references) {
        return Ok(Redactor::default());
    }
    let mut all = Value::Object(std::mem::take(values));
    secrets::check(&all)?;
    let aws = Aws::load(global.region.as_deref(), global.profile.as_deref()).await?;
    let redactor = secrets::resolve(&aws, &mut all).await?;
    *values = serde_json::from_value(all)?;
    Ok(redactor)
}

/// `said` are the warnings that were printed already.
async fn report(
    cluster: &Cluster,
    outcome: Outcome,
    said: Vec<String>,
    redactor: &Redactor,
    context: &Context<'_>,
) -> Result<()> {
    let Outcome { action, release, warnings, notes } = outcome;
    let warnings: Vec<_> = warnings.iter().map(|warning| redactor.redact(warning)).collect();
    warnings.iter().for_each(output::warn);
    let (id, notes) = (ReleaseId::new(&release.name, &release.namespace), redactor.redact(&notes));
    let mut data = json!(release);
    if !context.prints_tables() {
        // The release is deployed, so the command succeeds even if its record cannot be read again.
        match status::read(cluster, &id, Some(release.revision)).await {
            Ok(details) => {
                data = status::brief(&status::masked(details));
                data["info"]["notes"] = json!(notes);
            }
            Err(error) => output::warn(format_args!("Helm's keys are missing from the output: {error}")),
        }
    }
    data["action"] = json!(action);
    data["warnings"] = said.into_iter().chain(warnings).collect();
    output::emit(context.global.output, &data, || {
        let chart = &release.chart_name;
        let action = output::paint(output::GREEN, action.as_str());
        let mut text =
            format!("{id} {action}: revision {}, {chart} {}\n", release.revision, release.chart_version);
        if !notes.trim().is_empty() {
            text += &format!("\n{}\n", notes.trim());
        }
        text
    })
}

fn report_plan(id: &ReleaseId, mut plan: Plan, redactor: &Redactor, global: &Global) -> Result<()> {
    for change in &mut plan.changes {
        change.refusal = change.refusal.as_deref().map(|refusal| redactor.redact(refusal));
        let sides = change.fields.iter_mut().flat_map(|field| [&mut field.before, &mut field.after]);
        sides.flatten().for_each(|value| redactor.redact_value(value));
    }
    plan.warnings.iter().for_each(output::warn);
    let mut data = json!(plan);
    (data["name"], data["namespace"], data["version"]) =
        (json!(id.name), json!(id.namespace), json!(plan.revision));
    output::emit(global.output, &data, || {
        let summary = match plan.action {
            _ if plan.is_empty() => "is up to date".into(),
            gco_release::Action::Unchanged => "would only have its labels changed".into(),
            action => format!("would be {}", action.as_str()),
        };
        let mut text = format!("{id} {summary}: revision {}\n", plan.revision);
        text.extend(plan.changes.iter().map(|change| show_change(change, false, terminal::columns())));
        text.extend(plan.hooks.iter().map(|hook| format!("  > {hook}\n")));
        text
    })?;
    if plan.changes.iter().any(|change| change.refusal.is_some()) {
        bail!("the server would refuse some of these changes");
    }
    Ok(())
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("write it as KEY=VALUE")
}
