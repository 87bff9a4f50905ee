//! `gco addons unfence` and `abandon`: the two ways out of a teardown that cannot finish.

use std::process::ExitCode;

use anyhow::{Result, bail};
use gco_converge::operator::{self, Verdict};
use serde_json::json;

use super::fleet::Clusters;
use super::install::Execution;
use super::status::POLL_INTERVAL;
use super::target::Project;
use crate::terminal::Consent;
use crate::{Global, output};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
    gco addons unfence && gco addons install --wait   # keep the stack after all\n  \
    gco addons abandon                                # then delete the stack again")]
pub struct Args {
    #[command(flatten)]
    project: Project,
    #[command(flatten)]
    clusters: Clusters,
    #[command(flatten)]
    consent: Consent,
}

pub async fn unfence(args: Args, global: &Global) -> Result<ExitCode> {
    let target = args.clusters.target(&args.project, global).await?;
    args.consent.ask(&format!(
        "This lifts the teardown fence of {}. Installs can then run again, and will put back what the \
             teardown removed.",
        target.title()
    ))?;
    let mut execution = Execution::new(&target, operator::lift_fence(&target.aws, &target.deployment).await);
    while execution.refresh().await {
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    if let Verdict::Failed { cause, .. } = execution.verdict {
        bail!("the fence was not lifted: {cause}");
    }
    output::emit(global.output, &json!({"status": "unfenced"}), || {
        "The fence is lifted. `gco addons install` restores the add-ons.\n".to_owned()
    })?;
    Ok(ExitCode::SUCCESS)
}

pub async fn abandon(args: Args, global: &Global) -> Result<ExitCode> {
    let target = args.clusters.target(&args.project, global).await?;
    args.consent.ask(&format!(
        "This abandons the teardown of {}. The stack's delete will succeed and leave behind whatever is \
             still there: releases, volumes, nodes and load balancers, which keep costing money.",
        target.title()
    ))?;
    operator::abandon(&target.aws, &target.deployment).await?;
    output::emit(global.output, &json!({"status": "abandoned"}), || {
        "The teardown is abandoned. If the stack's delete has already failed, delete it again.\n".to_owned()
    })?;
    Ok(ExitCode::SUCCESS)
}
