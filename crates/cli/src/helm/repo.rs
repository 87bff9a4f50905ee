//! `gco helm repo`.

use std::io::{self, Read};

use anyhow::{Context as _, Result, ensure};
use clap::Subcommand;
use gco_source::Access;
use serde_json::json;

use super::context::{Context, given};
use super::list::table;
use super::repositories::{Repositories, Repository, shown};
use crate::output;

const MAX_PASSWORD_BYTES: u64 = 64 << 10;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Name a repository, so that NAME/CHART finds its charts
    Add(Box<AddArgs>),
    /// List the named repositories
    #[command(alias = "ls")]
    List {
        /// Leave out the table's header
        #[arg(long)]
        no_headers: bool,
    },
    /// Download the repositories' indexes again
    #[command(alias = "up")]
    Update {
        /// Only these repositories
        names: Vec<String>,
    },
    /// Forget repositories
    #[command(alias = "rm")]
    Remove {
        /// Their names
        #[arg(required = true)]
        names: Vec<String>,
    },
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  gco helm repo add kedacore https://kedacore.github.io/charts")]
pub struct AddArgs {
    /// A name of your choice
    name: String,
    /// Where its index.yaml is: https://, http:// or s3://
    url: String,
    /// The user name
    #[arg(long)]
    username: Option<String>,
    /// Its password or a secret reference, which is stored as given
    #[arg(long)]
    password: Option<String>,
    /// Read the password from standard input
    #[arg(long, conflicts_with = "password")]
    password_stdin: bool,
    /// More certificate authorities to trust, in PEM
    #[arg(long, value_name = "FILE")]
    ca_file: Option<String>,
    /// Replace a repository of this name
    #[arg(long)]
    force_update: bool,
}

pub async fn run(command: Command, context: &Context<'_>) -> Result<()> {
    match command {
        Command::Add(args) => add(&args, context).await,
        Command::List { no_headers } => list(no_headers, context),
        Command::Update { names } => update(&names, context).await,
        Command::Remove { names } => remove(&names, context),
    }
}

impl AddArgs {
    fn entry(&self) -> Result<Repository> {
        ensure!(
            !self.url.starts_with("oci://"),
            "a registry needs no name; use oci://HOST/PATH/CHART as the chart"
        );
        let mut password = self.password.clone().unwrap_or_default();
        if self.password_stdin {
            let read = io::stdin().take(MAX_PASSWORD_BYTES).read_to_string(&mut password);
            read.context("cannot read the password")?;
            password.truncate(password.trim_end_matches(['\r', '\n']).len());
        }
        let username = given(&self.username).unwrap_or_default();
        ensure!(
            username.is_empty() || !password.is_empty(),
            "--username needs --password or --password-stdin"
        );
        // The entry is used from other folders too.
        let ca = given(&self.ca_file).map(std::path::absolute).transpose()?.unwrap_or_default();
        Ok(Repository(json!({
            "name": self.name, "url": self.url, "username": username, "password": password,
            "caFile": ca.to_string_lossy(), "certFile": "", "keyFile": "",
            "insecure_skip_tls_verify": false, "pass_credentials_all": false,
        })))
    }
}

async fn add(args: &AddArgs, context: &Context<'_>) -> Result<()> {
    let (name, entry) = (&args.name, args.entry()?);
    let (mut repositories, _lock) = Repositories::lock(context)?;
    if let Some(existing) = repositories.find(name).filter(|_| !args.force_update) {
        let ca = |entry: &Repository| std::path::absolute(entry.text("caFile")).ok();
        ensure!(
            ["url", "username", "password"].iter().all(|field| existing.text(field) == entry.text(field))
                && ca(existing) == ca(&entry),
            "the repository {name:?} already exists with other settings; add --force-update to replace it"
        );
        return output::print(&format!("{name:?} already exists with the same configuration, skipping\n"));
    }
    repositories.refresh(&entry, &Access::default(), context).await?;
    match repositories.entries.iter_mut().find(|existing| existing.name() == *name) {
        // Field by field, so that those of a later Helm stay.
        Some(existing) => {
            for (field, value) in entry.0.as_object().into_iter().flatten() {
                existing.0[field] = value.clone();
            }
        }
        None => repositories.entries.push(entry),
    }
    repositories.write()?;
    output::print(&format!("{name:?} has been added to your repositories\n"))
}

fn list(no_headers: bool, context: &Context) -> Result<()> {
    let entries = Repositories::read(context)?.entries;
    if entries.is_empty() && context.prints_tables() {
        output::note("no repositories to show");
        return Ok(());
    }
    let rows: Vec<_> = entries.iter().map(|entry| vec![entry.name(), shown(&entry.url())]).collect();
    let data: Vec<_> = rows.iter().map(|row| json!({"name": row[0], "url": row[1]})).collect();
    context.emit(&data, || table(&["NAME", "URL"], rows, no_headers))
}

async fn update(names: &[String], context: &Context<'_>) -> Result<()> {
    let repositories = Repositories::read(context)?;
    let chosen: Vec<_> = match names {
        [] => repositories.entries.iter().collect(),
        names => names.iter().map(|name| repositories.named(name)).collect::<Result<_>>()?,
    };
    ensure!(!chosen.is_empty(), "no repositories found; run `gco helm repo add NAME URL` first");
    let access = Access::default();
    let downloads = chosen.iter().map(|entry| repositories.refresh(entry, &access, context)).collect();
    let mut failed = Vec::new();
    for (entry, result) in chosen.iter().zip(gco_resume::concurrently(downloads).await) {
        let name = entry.name();
        match result {
            Ok(()) => {
                output::print(&format!("...Successfully got an update from the {name:?} chart repository\n"))?
            }
            Err(error) => failed.push(format!("\n  {name}: {}", output::describe(&error))),
        }
    }
    ensure!(failed.is_empty(), "failed to update these repositories:{}", failed.concat());
    output::print("Update Complete.\n")
}

fn remove(names: &[String], context: &Context) -> Result<()> {
    let (mut repositories, _lock) = Repositories::lock(context)?;
    for name in names {
        ensure!(repositories.find(name).is_some(), "no repo named {name:?} found; see `gco helm repo list`");
    }
    let removed: Vec<_> =
        repositories.entries.extract_if(.., |entry| names.contains(&entry.name())).collect();
    repositories.write()?;
    for entry in removed {
        repositories.forget(&entry);
        output::print(&format!("{:?} has been removed from your repositories\n", entry.name()))?;
    }
    Ok(())
}
