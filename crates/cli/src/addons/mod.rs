//! `gco addons`: a catalog of charts and manifests, and its state on a cluster.

mod bundle;
pub mod check;
pub mod dependencies;
pub mod deploy;
pub mod doctor;
pub mod files;
pub mod fleet;
mod graph;
mod history;
mod images;
mod import;
pub mod init;
mod install;
pub mod local;
mod lock;
mod logs;
mod mirror;
mod naming;
mod outdated;
mod plan;
mod provider;
pub mod render;
mod requests;
mod stacks;
mod status;
pub mod target;
mod teardown;
mod view;

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

pub use self::view::diff::change as show_change;
use crate::Global;
use crate::runtime::block_on;

#[derive(Subcommand)]
pub enum Command {
    /// Show how a stack's last run went, or is going
    Status(status::Args),
    /// Show what an install would create, change and delete
    Plan(plan::Args),
    /// Run a stack's stored input again, or install from this machine
    Install(install::Args),
    /// List a stack's runs: who, when, which commit, and what each changed
    History(history::Args),
    /// Show what the functions logged during a run
    Logs(logs::Args),
    /// Deploy an earlier run's input again, by default the last that succeeded
    Rollback(deploy::rollback::Args),
    /// Remove what `install --local` installed
    Uninstall(local::UninstallArgs),
    /// Validate a catalog and its manifests, and render the charts, without a cluster
    Check(check::Args),
    /// Pin each chart's version and digest in charts.lock
    Lock(lock::Args),
    /// Show newer versions of the charts, within their ranges and beyond
    Outdated(outdated::Args),
    /// List every image that the project would run
    Images(images::Args),
    /// Copy the charts, CRD bundles and images for a cluster with no internet
    Mirror(mirror::Args),
    /// Print the charts' dependencies as Mermaid
    Graph(graph::Args),
    /// Pack a catalog, its manifests, local charts and values files for a stack
    Bundle(bundle::Args),
    /// Write a small working project
    Init(init::Args),
    /// Write a project from a cluster's Helm releases, or from a helmfile
    Import(import::Args),
    /// Check credentials, the stack, cluster access and chart sources
    Doctor(doctor::Args),
    /// Allow installs again after a stack delete that failed
    Unfence(teardown::Args),
    /// Let a stuck stack delete succeed, leaving the add-ons behind
    Abandon(teardown::Args),
}

pub fn run(command: Command, global: &Global) -> Result<ExitCode> {
    match command {
        Command::Status(args) => block_on(status::run(args, global)),
        Command::Plan(args) => plan::run(args, global),
        Command::Install(args) => block_on(install::run(args, global)),
        Command::History(args) => block_on(history::run(args, global)),
        Command::Logs(args) => block_on(logs::run(args, global)),
        Command::Rollback(args) => deploy::rollback::run(args, global),
        Command::Uninstall(args) => block_on(local::uninstall(args, global)),
        Command::Check(args) => check::run(args, global),
        Command::Lock(args) => lock::run(args, global),
        Command::Outdated(args) => block_on(outdated::run(args, global)),
        Command::Images(args) => block_on(images::run(args, global)),
        Command::Mirror(args) => block_on(mirror::run(args, global)),
        Command::Graph(args) => graph::run(args, global),
        Command::Bundle(args) => bundle::run(args, global),
        Command::Init(args) => init::run(args, global),
        Command::Import(args) => import::run(args, global),
        Command::Doctor(args) => block_on(doctor::run(args, global)),
        Command::Unfence(args) => block_on(teardown::unfence(args, global)),
        Command::Abandon(args) => block_on(teardown::abandon(args, global)),
    }
}
