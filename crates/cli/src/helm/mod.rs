//! `gco helm`: Helm's commands on the native engine.

mod context;
pub mod dependency;
mod files;
mod flags;
mod get;
mod left_out;
mod lint;
mod list;
mod package;
mod patches;
mod repo;
pub mod repositories;
mod reuse;
mod show;
mod source;
pub mod spelling;
mod status;
mod template;
mod test;
mod uninstall;
mod upgrade;
mod values;
mod version;

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

use self::context::{Context, Settings};
use crate::Global;
use crate::runtime::block_on;

#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct Args {
    #[command(flatten)]
    settings: Settings,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Render a chart and print its manifests
    Template(Box<template::Args>),
    /// Install a chart as a new release
    Install(Box<upgrade::Args>),
    /// Upgrade a release, or with --install also install it
    Upgrade(Box<upgrade::UpgradeArgs>),
    /// Return a release to an earlier revision
    Rollback(upgrade::RollbackArgs),
    /// Remove releases
    #[command(aliases = ["delete", "del", "un"])]
    Uninstall(uninstall::Args),
    /// List releases
    #[command(alias = "ls")]
    List(list::ListArgs),
    /// List a release's revisions
    #[command(alias = "hist")]
    History(list::HistoryArgs),
    /// Show a release's state; fails if it is not installed
    Status(status::Args),
    /// Print what a release stores
    #[command(subcommand)]
    Get(get::Command),
    /// Run a release's tests
    Test(test::Args),
    /// Check charts for mistakes
    Lint(Box<lint::Args>),
    /// Print parts of a chart
    #[command(subcommand, alias = "inspect")]
    Show(show::Command),
    /// Download a chart
    #[command(alias = "fetch")]
    Pull(Box<package::PullArgs>),
    /// Pack chart folders into archives
    Package(Box<package::PackageArgs>),
    /// Fill a chart's charts/ folder, and keep its Chart.lock
    #[command(subcommand, aliases = ["dep", "dependencies"])]
    Dependency(dependency::Command),
    /// Name chart repositories, in the file that Helm uses
    #[command(subcommand)]
    Repo(repo::Command),
    /// Print the version of Helm that gco matches, and its own
    Version(version::Args),
}

pub fn run(Args { settings, command }: Args, global: &Global) -> Result<ExitCode> {
    let context = &Context { global, settings };
    match command {
        Command::Template(args) => template::run(*args, context),
        Command::Install(args) => upgrade::install(*args, context),
        Command::Upgrade(args) => upgrade::upgrade(*args, context),
        Command::Rollback(args) => block_on(upgrade::rollback(args, context)),
        Command::Uninstall(args) => block_on(uninstall::run(args, context)),
        Command::List(args) => block_on(list::list(args, context)),
        Command::History(args) => block_on(list::history(args, context)),
        Command::Status(args) => block_on(status::run(args, context)),
        Command::Get(command) => block_on(get::run(command, context)),
        Command::Test(args) => block_on(test::run(args, context)),
        Command::Lint(args) => lint::run(*args, context),
        Command::Show(command) => show::run(command, context),
        Command::Pull(args) => package::pull(*args, context),
        Command::Package(args) => package::package(*args, context),
        Command::Dependency(command) => dependency::run(command, context),
        Command::Repo(command) => block_on(repo::run(command, context)),
        Command::Version(args) => version::run(args, context),
    }
    .map(|()| ExitCode::SUCCESS)
}
