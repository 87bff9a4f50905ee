//! Inspect, plan and install add-ons on Kubernetes.

mod addons;
mod clusters;
mod helm;
mod output;
mod runtime;
mod terminal;

use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::{Args, CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use crate::addons::Command::Plan;
use crate::output::Format;

const EXAMPLES: &str = "Examples:
  gco init demo && cd demo       # a small project
  gco deploy --cluster NAME      # deploy it to EKS
  gco addons install --local     # or install it in your kubeconfig's cluster
  gco addons status --watch      # follow a stack's run
  gco addons plan --catalog .    # what would deploying these files change?";

/// Inspect, plan and install add-ons on Kubernetes
#[derive(Parser)]
#[command(name = "gco", version, max_term_width = 100, after_help = EXAMPLES)]
struct Cli {
    #[command(flatten)]
    global: Global,
    #[command(subcommand)]
    command: Command,
}

/// The options that every command takes.
#[derive(Args, Clone)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// Output format
    #[arg(short, long, global = true, value_enum, default_value_t, value_name = "FORMAT")]
    pub output: Format,
    /// AWS profile
    #[arg(long, global = true, value_name = "NAME")]
    pub profile: Option<String>,
    /// AWS region; `addons status` and `addons install` take several, with commas
    #[arg(short, long, global = true)]
    pub region: Option<String>,
}

// `defer`, here and on `helm::Command`, builds only the chosen command's flags. Building all of them measurably slows
// the render of a small chart. A doc comment on a deferred `Args` struct would replace its command's description.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Deploy a project to one EKS cluster, or to its environments' clusters
    Deploy(addons::deploy::Args),
    /// Remove what `deploy` made
    Destroy(addons::deploy::destroy::Args),
    /// Check, plan, install and follow a catalog of charts and manifests
    #[command(subcommand)]
    Addons(addons::Command),
    /// Write a small working project
    Init(addons::init::Args),
    /// Check credentials, the stack, cluster access and chart sources
    Doctor(addons::doctor::Args),
    /// Render and manage Helm releases, with Helm's flags
    Helm(helm::Args),
    /// List EKS clusters, and check one before a Kubernetes upgrade
    Clusters(clusters::Args),
    /// Another spelling: `gco stacks addons` is `gco addons`
    #[command(subcommand)]
    Stacks(Stacks),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(gco completions bash)")]
    Completions { shell: Shell },
}

#[derive(Subcommand)]
enum Stacks {
    /// The same as `gco addons`
    #[command(subcommand)]
    Addons(addons::Command),
}

fn completions(shell: Shell) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "gco", &mut script);
    output::print_raw(script).map(|()| ExitCode::SUCCESS)
}

/// Only a command line that clap refuses, or might misread, pays for building every command's flags.
fn parse() -> Result<Result<Cli, clap::Error>> {
    let arguments: Vec<_> = std::env::args_os().collect();
    if !helm::spelling::is_ambiguous(&arguments) {
        let parsed = Cli::try_parse_from(&arguments);
        if !parsed.as_ref().is_err_and(clap::Error::use_stderr) {
            return Ok(parsed);
        }
    }
    Ok(Cli::try_parse_from(helm::spelling::respell(arguments, Cli::command())?))
}

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        output::error(&error);
        ExitCode::FAILURE
    })
}

fn run() -> Result<ExitCode> {
    let Cli { global, command } = match parse()? {
        Ok(cli) => cli,
        Err(error) => {
            // Not clap's exit code, 2, which from `addons plan` means that there are changes.
            let _ = error.print();
            return Ok(output::exit_code(!error.use_stderr()));
        }
    };
    let is_plan = matches!(command, Command::Addons(Plan(_)) | Command::Stacks(Stacks::Addons(Plan(_))));
    if global.output == Format::Markdown && !is_plan {
        bail!("only `gco addons plan` writes Markdown; use -o table, json or yaml");
    }
    match command {
        Command::Deploy(args) => addons::deploy::run(args, &global),
        Command::Destroy(args) => addons::deploy::destroy::run(args, &global),
        Command::Addons(command) | Command::Stacks(Stacks::Addons(command)) => addons::run(command, &global),
        Command::Init(args) => addons::init::run(args, &global),
        Command::Doctor(args) => runtime::block_on(addons::doctor::run(args, &global)),
        Command::Completions { shell } => completions(shell),
        Command::Helm(args) => helm::run(args, &global),
        Command::Clusters(args) => runtime::block_on(clusters::run(args, &global)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_keeps_its_description_once_its_flags_are_built() {
        for add in [Command::augment_subcommands, helm::Command::augment_subcommands] {
            for listed in add(clap::Command::new("gco")).get_subcommands() {
                let mut built = listed.clone();
                built.build();
                assert_eq!(built.get_about(), listed.get_about(), "{}", listed.get_name());
            }
        }
    }
}
