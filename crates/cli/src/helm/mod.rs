//! `gco helm`: Helm's commands on the native engine.

mod flags;
mod releases;
mod template;
mod upgrade;
mod values;

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

use crate::Global;
use crate::runtime::block_on;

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
    Uninstall(releases::UninstallArgs),
    /// List releases
    #[command(alias = "ls")]
    List(releases::ListArgs),
    /// List a release's revisions
    #[command(alias = "hist")]
    History(releases::HistoryArgs),
}

pub fn run(command: Command, global: &Global) -> Result<ExitCode> {
    match command {
        Command::Template(args) => return template::run(*args, global),
        Command::Install(args) => upgrade::install(*args, global)?,
        Command::Upgrade(args) => upgrade::upgrade(*args, global)?,
        Command::Rollback(args) => block_on(upgrade::rollback(args, global))?,
        Command::Uninstall(args) => block_on(releases::uninstall(args, global))?,
        Command::List(args) => block_on(releases::list(args, global))?,
        Command::History(args) => block_on(releases::history(args, global))?,
    }
    Ok(ExitCode::SUCCESS)
}
