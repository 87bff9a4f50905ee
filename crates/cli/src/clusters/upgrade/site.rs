//! Finds the cluster to check, its version, and the stack that deploys to it.

use anyhow::{Context, Result, bail};
use gco_aws::Aws;
use gco_converge::{Input, operator, status};
use gco_k8s::{Cluster, Version};
use gco_upgrade::Minor;

use super::Args;
use crate::Global;
use crate::addons::fleet::{Clusters, Member};

pub struct Site {
    /// The EKS cluster's name, or else the API server's address.
    pub name: String,
    pub version: Minor,
    /// An EKS cluster that cannot be reached still has a project and insights to check.
    pub server: Result<Server>,
    pub eks: Option<Eks>,
}

pub struct Server {
    pub cluster: Cluster,
    pub version: Version,
}

pub struct Eks {
    pub aws: Aws,
    /// The environment that names the cluster.
    pub environment: Option<String>,
    /// That environment's AWS profile.
    pub profile: Option<String>,
    /// The properties of the project's stack, if it is on this cluster and they can be read.
    pub stored: Option<Input>,
}

impl Server {
    async fn of(cluster: Cluster) -> Result<Self> {
        Ok(Self { version: cluster.version().await?, cluster })
    }
}

impl Site {
    pub async fn find(args: &Args, global: &Global) -> Result<Self> {
        let names_eks = args.files.cluster.is_some() || args.files.environment().is_some();
        if args.local || (args.kubeconfig.is_given() && !names_eks) {
            let server = Server::of(args.kubeconfig.connect().await?).await?;
            let name = server.cluster.endpoint().trim_end_matches('/').to_owned();
            let version = minor_of(&name, &server.version.git_version)?;
            return Ok(Self { name, version, server: Ok(server), eks: None });
        }
        let member = member(args, global).await?;
        let (aws, name) = (member.target.aws.clone(), cluster_name(&member).await?);
        let missing = || gco_eks::Error::NotFound { name: name.clone(), region: aws.region().to_owned() };
        let record = gco_eks::describe(&aws, &name).await?.ok_or_else(missing)?;
        let version = minor_of(&name, record.version().unwrap_or_default())?;
        let server = async { Server::of(args.kubeconfig.connect_or_eks(&aws, &name).await?).await }.await;
        let stored =
            async { operator::stored_input(&aws, &member.deployed().await.ok()?.deployment).await.ok() };
        let profile = member.naming.environment.as_ref().and_then(|it| it.profile.clone());
        let stored = stored.await.filter(|input| input.cluster_name == name);
        Ok(Self {
            name,
            version,
            server,
            eks: Some(Eks { aws, environment: member.environment, profile, stored }),
        })
    }
}

/// Chooses as `gco addons status` does, but also a cluster that has no stack.
async fn member(args: &Args, global: &Global) -> Result<Member> {
    let env = args.files.environment().map(str::to_owned).into_iter().collect();
    let clusters = Clusters { env, ..args.files.clusters() };
    let is_direct = !clusters.are_given() && global.region.is_some();
    let catalog = if is_direct { None } else { clusters.catalog_if_readable()? };
    match <[Member; 1]>::try_from(clusters.members(catalog.as_ref(), &args.project, global).await?) {
        Ok([member]) => Ok(member),
        Err(members) => {
            let names: Vec<_> = members.iter().filter_map(|member| member.environment.as_deref()).collect();
            bail!("this command works on one cluster; choose one of {} with --env", names.join(", "))
        }
    }
}

async fn cluster_name(Member { target, naming, .. }: &Member) -> Result<String> {
    if let Some(name) = &naming.cluster {
        return Ok(name.clone());
    }
    let advice = || format!("cannot tell the cluster of {}; pass --cluster NAME, or --local", target.title());
    let run = status::newest_run(&target.aws, &target.deployment).await.with_context(advice)?;
    Ok(run.with_context(advice)?.cluster_name)
}

fn minor_of(cluster: &str, version: &str) -> Result<Minor> {
    Minor::of(version)
        .with_context(|| format!("{cluster} gives its version as {version:?}, which is not 1.x"))
}
