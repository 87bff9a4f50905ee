//! `gco addons import`: a project from a cluster's Helm releases, or from a helmfile.
//!
//! A source returns a [`project::Project`] and writes nothing itself.

mod cluster;
mod helmfile;
mod project;
mod secrets;
mod values;
mod write;
mod yaml;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use self::project::Project;
use crate::{Global, runtime};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  gco addons import my-addons -A --repo https://charts.example.com\n  \
    gco addons import my-addons --helmfile helmfile.yaml")]
pub struct Args {
    /// The folder to write to; no file in it is replaced
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Read this helmfile, or the output of `helmfile build`, instead of a cluster; - is standard input
    #[arg(long, value_name = "FILE")]
    #[arg(conflicts_with_all = ["namespace", "all_namespaces", "repo", "chart", "kubeconfig", "context"])]
    helmfile: Option<PathBuf>,
    /// Only these of the helmfile's environments [default: all]
    #[arg(short, long, value_name = "NAME", value_delimiter = ',', requires = "helmfile")]
    env: Vec<String>,
    #[command(flatten)]
    cluster: cluster::Args,
}

pub fn run(args: Args, global: &Global) -> Result<ExitCode> {
    write::check_folder(&args.dir)?;
    let project = read(&args, global)?;
    write::write(project, &args.dir, global.output)?;
    Ok(ExitCode::SUCCESS)
}

fn read(args: &Args, global: &Global) -> Result<Project> {
    match &args.helmfile {
        Some(file) => helmfile::read(file, &args.env, &args.dir),
        None => runtime::block_on(cluster::read(&args.cluster, global)),
    }
}
