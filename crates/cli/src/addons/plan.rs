//! `gco addons plan`: what an install would do, by server-side dry run.

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};
use gco_converge::plan::{self, Explained};
use gco_converge::status::Silent;
use gco_converge::{Engine, Input, operator};
use gco_k8s::{Action, Change};
use serde_json::{Value, json};

use super::files::{Files, Labels};
use super::local::{self, Kubeconfig};
use super::target::Project;
use super::view::diff;
use crate::output::{self, BOLD, DIM, RED, paint};
use crate::terminal::{self, wrap};
use crate::{Global, runtime};

const EXIT_CHANGES: u8 = 2;

#[derive(clap::Args)]
#[command(after_help = "Changes nothing. Exits with 0 for no changes, 2 for changes and 1 for an error.\n\n\
    Examples:\n  \
    gco addons plan                       # what `gco addons install` would repair\n  \
    gco addons plan --catalog .           # what deploying these files would change\n  \
    gco addons plan --local --catalog .   # what `gco addons install --local` would do")]
pub struct Args {
    #[command(flatten)]
    project: Project,
    /// Compare local files with a kubeconfig's cluster, ignoring any stack
    #[arg(long)]
    local: bool,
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
    let (title, steps) = runtime::block_on(changes(&args, global))?;

    let plans = || steps.iter().map(|step| &step.plan);
    let changes = || plans().flat_map(|plan| &plan.changes);
    let changed = plans().any(|plan| plan.note.is_some() || !plan.changes.is_empty());
    let failed = plans().any(|plan| plan.error.is_some()) || changes().any(|change| change.refusal.is_some());

    let record = |Explained { plan, remarks, .. }: &Explained| {
        let changes: Value = plan.changes.iter().map(change_record).collect();
        json!({"name": plan.step, "changes": changes, "note": plan.note, "error": plan.error, "remarks": remarks})
    };
    let data = json!({"changed": changed, "steps": steps.iter().map(record).collect::<Value>()});
    output::emit(global.output, &data, || {
        let columns = terminal::columns();
        let body: String = steps.iter().map(|step| describe(step, args.full, columns)).collect();
        let summary = match (changed, failed) {
            (false, false) => "no changes".to_owned(),
            (_, false) => tally(changes()),
            (_, true) => format!("{}, with errors", tally(changes())),
        };
        format!("{body}{}\n", paint(BOLD, wrap(&format!("{title}: {summary}"), "", columns).join("\n")))
    })?;
    Ok(if changed && !failed { ExitCode::from(EXIT_CHANGES) } else { output::exit_code(!failed) })
}

async fn changes(args: &Args, global: &Global) -> Result<(String, Vec<Explained>)> {
    if !args.local {
        let chosen = args.files.names_a_catalog().then(|| args.files.in_environment(global)).transpose()?;
        let target = args.project.target(chosen.as_ref().unwrap_or(global)).await?;
        match operator::stored_input(&target.aws, &target.deployment).await {
            Ok(input) => {
                let cluster_name = input.cluster_name.clone();
                let desired = args.files.desired_over(&target.aws, input).await?;
                let cluster = args.kubeconfig.connect_or_eks(&target.aws, &cluster_name).await?;
                let project = &target.deployment.project;
                let engine = Engine::new(project, cluster, Some(target.aws.clone()), Arc::new(Silent))?;
                return Ok((
                    target.title(),
                    plan::explain(&engine, &desired, &args.labels.chosen(&desired)?).await?,
                ));
            }
            Err(error) if args.files.names_a_catalog() => {
                output::warn(format_args!("no stack was read, so this is a plan for --local: {error}"));
            }
            Err(error) => {
                return Err(error).context("cannot read the stack's input (--local needs no stack)");
            }
        }
    }
    let (desired, aws) = args.files.desired_locally(Input::default(), global).await?;
    let only = args.labels.chosen(&desired)?;
    let run = local::Run::connect(&args.project, &args.kubeconfig, aws, global).await?;
    run.change_of_environment(&desired).await?.iter().for_each(output::warn);
    if let Err(refusal) = gco_converge::local::check_no_stack(&run.engine).await {
        output::warn(format_args!("`install --local` would refuse: {refusal}"));
    }
    Ok((run.title, plan::explain(&run.engine, &desired, &only).await?))
}

fn change_record(Change { object, action, fields, drift, refusal }: &Change) -> Value {
    let object = json!({"apiVersion": object.api_version, "kind": object.kind, "namespace": object.namespace, "name": object.name});
    json!({"object": object, "action": action, "fields": fields, "drift": drift, "refusal": refusal})
}

fn describe(Explained { plan, remarks, .. }: &Explained, full: bool, columns: Option<usize>) -> String {
    let line = |style, text: &String| paint(style, wrap(text, "  ", columns).join("\n")) + "\n";
    let mut body: String = plan.error.iter().map(|error| line(RED, error)).collect();
    body.extend(plan.note.iter().map(|note| line(DIM, note)));
    body.extend(plan.changes.iter().map(|change| diff::change(change, full, columns)));
    body.extend(remarks.iter().map(|remark| line(DIM, remark)));
    if body.is_empty() { body } else { format!("{}\n{body}\n", paint(BOLD, &plan.step)) }
}

fn tally<'a>(changes: impl Iterator<Item = &'a Change>) -> String {
    let (mut create, mut change, mut delete, mut keep) = (0, 0, 0, 0);
    for Change { action, .. } in changes {
        match action {
            Action::Created => create += 1,
            Action::Deleted => delete += 1,
            Action::Kept => keep += 1,
            _ => change += 1,
        }
    }
    let kept = if keep > 0 { format!(", {keep} to keep") } else { String::new() };
    format!("{create} to create, {change} to change, {delete} to delete{kept}")
}
