//! `gco clusters`: the EKS clusters of an account.

mod upgrade;

use std::process::ExitCode;

use anyhow::Result;
use aws_sdk_eks::types::Cluster;
use futures::{StreamExt, TryStreamExt, stream};
use gco_aws::{Aws, During};
use gco_eks::{OWNER_TAG, Owner};
use serde::Serialize;

use crate::Global;
use crate::output::{self, GREEN, RED, YELLOW};

const CONCURRENT_DESCRIBES: usize = 8;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the region's clusters, and which of them a Custom::EksCluster manages
    #[command(after_help = "Example:\n  gco clusters list --region us-west-2 -o json")]
    List,
    /// Show what would break on another Kubernetes version
    UpgradeCheck(Box<upgrade::Args>),
}

#[derive(Default, Serialize)]
struct Row {
    name: String,
    /// Null, like `managed`, for a cluster that the caller may list but not describe.
    status: Option<String>,
    version: Option<String>,
    auto_mode: Option<bool>,
    managed: Option<bool>,
    stack: Option<String>,
    resource: Option<String>,
}

pub async fn run(args: Args, global: &Global) -> Result<ExitCode> {
    match args.command {
        Command::List => print_list(global).await,
        Command::UpgradeCheck(args) => Box::pin(upgrade::run(*args, global)).await,
    }
}

async fn print_list(global: &Global) -> Result<ExitCode> {
    let aws = Aws::load(global.region.as_deref(), global.profile.as_deref()).await?;
    let (region, rows) = (aws.region(), list(&aws).await?);
    output::emit(global.output, &rows, || match rows.as_slice() {
        [] => format!("No EKS clusters in {region}.\n"),
        rows => output::table(
            &["NAME", "STATUS", "VERSION", "AUTO MODE", "MANAGED BY"],
            rows.iter().map(Row::cells),
        ),
    })?;
    Ok(ExitCode::SUCCESS)
}

async fn list(aws: &Aws) -> Result<Vec<Row>, gco_aws::Error> {
    let eks = aws_sdk_eks::Client::new(aws.config());
    let pages = eks.list_clusters().into_paginator().items().send();
    let mut names = pages.try_collect().await.during("eks:ListClusters")?;
    names.sort();
    let rows = stream::iter(names).map(async |name| {
        match eks.describe_cluster().name(&name).send().await.during("eks:DescribeCluster") {
            Ok(answer) => Ok(answer.cluster.map(|cluster| Row::new(name, &cluster))),
            // Deleted since it was listed.
            Err(error) if error.has_code("ResourceNotFoundException") => Ok(None),
            Err(error) if error.is_denied() => {
                output::warn(error.about(&name));
                Ok(Some(Row { name, ..Row::default() }))
            }
            Err(error) => Err(error.about(name)),
        }
    });
    let rows: Vec<_> = rows.buffered(CONCURRENT_DESCRIBES).try_collect().await?;
    Ok(rows.into_iter().flatten().collect())
}

impl Row {
    fn new(name: String, cluster: &Cluster) -> Self {
        let owner = cluster.tags().and_then(|tags| Owner::parse(tags.get(OWNER_TAG)?));
        let (stack, resource) = owner.map(|owner| (owner.stack, owner.resource)).unzip();
        Self {
            name,
            status: cluster.status().map(|status| status.as_str().to_owned()),
            version: cluster.version.clone(),
            auto_mode: Some(cluster.compute_config().is_some_and(|compute| compute.enabled == Some(true))),
            managed: Some(stack.is_some()),
            stack,
            resource,
        }
    }

    fn cells(&self) -> Vec<String> {
        let Some(status) = &self.status else {
            return [self.name.as_str(), "?", "?", "?", "?"].map(Into::into).into();
        };
        let colour = match status.as_str() {
            "ACTIVE" => GREEN,
            "FAILED" => RED,
            _ => YELLOW,
        };
        let owner = self.stack.as_ref().zip(self.resource.as_ref());
        vec![
            self.name.clone(),
            output::paint(colour, status),
            self.version.clone().unwrap_or_default(),
            if self.auto_mode == Some(true) { "on" } else { "off" }.to_owned(),
            owner.map_or("-".to_owned(), |(stack, resource)| format!("{stack}/{resource}")),
        ]
    }
}
