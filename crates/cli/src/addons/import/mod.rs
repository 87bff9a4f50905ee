//! `gco addons import`: a project from a cluster's Helm releases, or from a helmfile.
//!
//! A source returns a [`project::Project`] and writes nothing itself.
#![allow(dead_code)]

mod project;
mod secrets;
mod write;
mod yaml;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};

use self::project::Project;
use super::local::Kubeconfig;
use crate::Global;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  gco addons import my-addons -A\n  \
    gco addons import my-addons --helmfile helmfile.yaml")]
pub struct Args {
    /// The folder to write to; no file in it is replaced
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Read this helmfile instead of a cluster
    #[arg(long, value_name = "FILE", conflicts_with_all = ["namespace", "all_namespaces", "kubeconfig", "context"])]
    helmfile: Option<PathBuf>,
    /// The releases of this namespace [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// The releases of every namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    #[command(flatten)]
    kubeconfig: Kubeconfig,
}

pub fn run(args: Args, global: &Global) -> Result<ExitCode> {
    write::check_folder(&args.dir)?;
    let project = read(&args)?;
    write::write(project, &args.dir, global.output)?;
    Ok(ExitCode::SUCCESS)
}

fn read(args: &Args) -> Result<Project> {
    match &args.helmfile {
        Some(_) => bail!("this build cannot read a helmfile"),
        None => bail!("this build cannot read a cluster"),
    }
}
