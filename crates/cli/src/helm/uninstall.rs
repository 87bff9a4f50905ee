//! `gco helm uninstall`.

use anyhow::Result;
use gco_k8s::{Census, Cluster};
use gco_release::{Status, UninstallOutcome, UninstallSpec};
use serde_json::{Value, json};

use super::context::Context;
use super::flags::{WaitArgs, finish, release_in};
use crate::addons::show_change;
use crate::{output, terminal};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  gco helm uninstall web -n shop --wait")]
pub struct Args {
    /// The release names; one that is not installed is no error
    #[arg(required = true)]
    names: Vec<String>,
    /// Keep the records, marked as uninstalled
    #[arg(long)]
    keep_history: bool,
    /// Show what would be deleted and kept, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    waiting: WaitArgs,
}

pub async fn run(args: Args, context: &Context<'_>) -> Result<()> {
    let cluster = context.connect().await?;
    let ids: Vec<_> = args.names.iter().map(|name| release_in(&cluster, name)).collect();
    ids.iter().try_for_each(|id| id.validate())?;
    let mut results = Vec::new();
    for id in ids {
        let mut result = json!({"name": id.name, "namespace": id.namespace, "uninstalled": false, "kept": [], "warnings": []});
        let spec = UninstallSpec {
            wait: args.waiting.waits(),
            timeout: args.waiting.timeout,
            no_hooks: args.waiting.no_hooks,
            keep_history: args.keep_history,
            ..UninstallSpec::new(id)
        };
        let text = match args.dry_run {
            true => plan(&cluster, &spec, &mut result).await?,
            false => remove(&cluster, &spec, &args.waiting, &mut result).await?,
        };
        if context.prints_tables() {
            output::print(&format!("{} {}", spec.id, text.as_deref().unwrap_or("is not installed\n")))?;
        }
        results.push(result);
    }
    output::emit(context.global.output, &results, String::new)
}

/// Adds the outcome to `result`, and describes it. `None` if the release is absent.
async fn remove(
    cluster: &Cluster,
    spec: &UninstallSpec,
    waiting: &WaitArgs,
    result: &mut Value,
) -> Result<Option<String>> {
    let outcome = finish(gco_release::uninstall(cluster, spec, waiting.deadline())).await?;
    let UninstallOutcome::Uninstalled { kept, warnings } = outcome else { return Ok(None) };
    warnings.iter().for_each(output::warn);
    (result["uninstalled"], result["kept"], result["warnings"]) = (json!(true), json!(kept), json!(warnings));
    let mut text = String::from("uninstalled\n");
    text.extend(kept.iter().map(|object| format!("  {object} was kept by its resource policy\n")));
    Ok(Some(text))
}

/// Like [`remove`], but writes nothing.
async fn plan(cluster: &Cluster, spec: &UninstallSpec, result: &mut Value) -> Result<Option<String>> {
    let newest = gco_release::current(cluster, &spec.id).await?;
    if newest.is_none_or(|newest| newest.status == Status::Uninstalled && spec.keep_history) {
        return Ok(None);
    }
    let (mut changes, hooks) = gco_release::plan_uninstall(cluster, spec).await?;
    Census::new(cluster).add_cascades(&mut changes, &|_| false).await?;
    (result["changes"], result["hooks"]) = (json!(changes), json!(hooks));
    let mut text = String::from("would be uninstalled\n");
    text.extend(changes.iter().map(|change| show_change(change, false, terminal::columns())));
    text.extend(hooks.iter().map(|hook| format!("  > {hook}\n")));
    Ok(Some(text))
}
