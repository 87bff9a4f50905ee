//! `gco helm dependency`: fills `charts/` from `Chart.yaml` or `Chart.lock`.
//!
//! - Nothing is written until every dependency is in hand.
//! - Only an archive that an earlier build or update would have downloaded is ever deleted.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};
use clap::Subcommand;
use gco_chart::semver::{Constraints, Version};
use gco_chart::{Chart, Dependency, Lock};
use gco_source::{Access, ChartSource};
use serde_json::json;

use super::context::Context;
use super::files;
use super::repositories::{Repositories, shown};
use super::source::LoginArgs;
pub use super::source::archive_name;
use crate::output;
use crate::runtime::block_on;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Download the versions in Chart.lock; without that file, update
    Build(Box<Args>),
    /// Download the newest versions that Chart.yaml allows, and write Chart.lock
    #[command(alias = "up")]
    Update(Box<Args>),
    /// List the dependencies, and whether each is in charts/
    #[command(alias = "ls")]
    List {
        /// A chart folder or archive
        #[arg(default_value = ".")]
        chart: PathBuf,
    },
}

#[derive(clap::Args)]
pub struct Args {
    /// A chart folder
    #[arg(default_value = ".")]
    chart: PathBuf,
    /// Use the saved indexes of named repositories
    #[arg(long)]
    skip_refresh: bool,
    #[command(flatten)]
    login: LoginArgs,
}

pub fn run(command: Command, context: &Context) -> Result<()> {
    let (args, is_build) = match command {
        Command::Build(args) => (args, true),
        Command::Update(args) => (args, false),
        Command::List { chart } => return list(&chart, context),
    };
    let saved = Job::new(&args.chart, &args.login, !args.skip_refresh, context)?.run(is_build)?;
    context.emit(&saved, || saved.iter().map(|path| format!("Saved {}\n", path.display())).collect())
}

/// For `--dependency-update`. It prints nothing, since the output may be a manifest.
pub fn update(folder: &Path, login: &LoginArgs, context: &Context) -> Result<()> {
    Job::new(folder, login, true, context)?.run(false).map(drop)
}

struct Job<'a> {
    folder: &'a Path,
    chart: Chart,
    repositories: Repositories,
    access: Access,
    refresh: bool,
    context: &'a Context<'a>,
}

/// A dependency that was downloaded or packed.
struct Fetched {
    chart: Chart,
    archive: Vec<u8>,
}

impl<'a> Job<'a> {
    fn new(folder: &'a Path, login: &LoginArgs, refresh: bool, context: &'a Context) -> Result<Self> {
        ensure!(
            folder.is_dir(),
            "{} is not a folder; only an unpacked chart can be updated",
            folder.display()
        );
        let (chart, repositories) = (load(folder)?, Repositories::read(context)?);
        Ok(Self { folder, chart, repositories, access: login.access()?, refresh, context })
    }

    /// Returns the archives that it saved.
    fn run(&self, is_build: bool) -> Result<Vec<PathBuf>> {
        let Some(listed) = &self.chart.metadata().dependencies else { return Ok(Vec::new()) };
        let wanted = listed.iter().map(|entry| self.with_address(entry)).collect::<Result<Vec<_>>>()?;
        let is_v1 = self.chart.metadata().api_version == "v1";
        let lock_path = self.folder.join(if is_v1 { "requirements.lock" } else { "Chart.lock" });

        if let Some(lock) = self.chart.lock().filter(|_| is_build) {
            ensure!(
                lock.matches(&wanted) || lock.matches(listed),
                "{} is out of sync with the chart's dependencies; run `gco helm dependency update`",
                lock_path.display()
            );
            let locked = lock.dependencies.as_deref().unwrap_or_default();
            return self.save(&block_on(self.fetch_all(locked))?, &wanted);
        }
        let fetched = block_on(self.fetch_all(&wanted))?;
        let versions = wanted.iter().zip(&fetched).map(|(entry, fetched)| match fetched {
            // A registry is asked for the tag, which need not be spelled as the chart's version is.
            Some(_) if entry.repository.starts_with("oci://") && Version::parse(&entry.version).is_ok() => {
                entry.version.clone()
            }
            Some(fetched) => fetched.chart.metadata().version.clone(),
            None => entry.version.clone(),
        });
        let lock = Lock::new(&wanted, versions);
        let saved = self.save(&fetched, &wanted)?;
        // Otherwise only its time would change, and show in version control.
        if self.chart.lock().is_none_or(|earlier| earlier.digest != lock.digest) {
            files::write(&lock_path, gco_yaml::to_string(&json!(lock))?.as_bytes(), files::PUBLIC)?;
        }
        Ok(saved)
    }

    /// Replaces `@NAME` or `alias:NAME` with the repository's URL, as Helm does before it computes the lock's digest.
    fn with_address(&self, entry: &Dependency) -> Result<Dependency> {
        let (mut entry, address) = (entry.clone(), &entry.repository);
        let context = format!("Chart.yaml: the dependency {}", entry.name);
        if let Some(name) = repository_name(address) {
            entry.repository = self.repositories.named(name).context(context)?.url();
        } else if !address.is_empty() && !address.contains("://") {
            bail!("{context}: write its repository as a URL, as file://PATH or as \"@NAME\"");
        }
        Ok(entry)
    }

    /// `None` stands for a dependency without a repository, which its author put in `charts/`.
    async fn fetch_all(&self, entries: &[Dependency]) -> Result<Vec<Option<Fetched>>> {
        let (mut fetched, mut refreshed) = (Vec::new(), BTreeSet::new());
        for entry in entries {
            let refresh = self.refresh && refreshed.insert(&entry.repository);
            let one = self.fetch(entry, refresh).await;
            fetched.push(one.with_context(|| format!("cannot get the dependency {}", entry.name))?);
        }
        Ok(fetched)
    }

    async fn fetch(&self, entry: &Dependency, refresh: bool) -> Result<Option<Fetched>> {
        let Dependency { version, repository, .. } = entry;
        ensure!(
            Constraints::parse(version).is_ok(),
            "its version {version:?} is invalid; write a version (1.2.3) or a range (^1.2) in Chart.yaml"
        );
        if repository.is_empty() {
            ensure!(
                self.chart.subcharts().iter().any(|subchart| satisfies(subchart, entry)),
                "it has no repository, and charts/ holds no version of it that matches {version}"
            );
            return Ok(None);
        }
        let (chart, archive) = match repository.strip_prefix("file://") {
            Some(path) => gco_chart::package(&self.folder.join(path), None, None)?,
            None => {
                let source = self.source(entry, refresh).await?;
                self.context.debug(format_args!("dependency {source}"));
                let archive = self.context.fetcher()?.archive(&source).await?;
                (Chart::from_archive(&archive)?, archive.into())
            }
        };
        check_found(&chart, entry)?;
        Ok(Some(Fetched { chart, archive }))
    }

    async fn source(&self, entry: &Dependency, refresh: bool) -> Result<ChartSource> {
        let Dependency { name, version, repository, .. } = entry;
        let mut access = self.access.clone();
        // As in Helm, the login on the command line is for registries. It must not reach every public repository.
        access.credentials.take_if(|_| !repository.starts_with("oci://"));
        let Some(named) = self.repositories.at(repository) else {
            return Ok(ChartSource::new(Some(repository), name, Some(version))?.with_access(access));
        };
        if refresh {
            self.repositories.refresh(named, &access, self.context).await?;
        }
        self.repositories.chart(named, name, Some(version), &access)
    }

    fn save(&self, fetched: &[Option<Fetched>], wanted: &[Dependency]) -> Result<Vec<PathBuf>> {
        let charts = self.folder.join("charts");
        let archives: BTreeMap<_, _> = fetched
            .iter()
            .flatten()
            .map(|one| (charts.join(archive_name(&one.chart)), &one.archive))
            .collect();
        for (path, archive) in &archives {
            files::write(path, archive, files::PUBLIC)?;
        }
        let others = fs::read_dir(&charts).into_iter().flatten().flatten().map(|entry| entry.path());
        for path in others.filter(|path| !archives.contains_key(path) && path.is_file()) {
            let Ok(chart) = load(&path) else { continue };
            if wanted.iter().any(|entry| entry.repository.is_empty() && satisfies(&chart, entry)) {
                continue;
            } else if path.ends_with(archive_name(&chart)) && self.was_downloaded(&chart, wanted) {
                fs::remove_file(&path).with_context(|| format!("cannot delete {}", path.display()))?;
            } else {
                let path = path.display();
                output::warn(format_args!("{path} was not downloaded for this chart, so it stays"));
            }
        }
        Ok(archives.into_keys().collect())
    }

    /// Whether `chart` is another version of a dependency, or one that the old lock lists.
    fn was_downloaded(&self, chart: &Chart, wanted: &[Dependency]) -> bool {
        let is_source =
            |entry: &Dependency| !entry.repository.is_empty() && entry.name == chart.metadata().name;
        let mut locked = self.chart.lock().into_iter().flat_map(|lock| lock.dependencies.iter().flatten());
        wanted.iter().any(is_source) || locked.any(|entry| is_source(entry) && satisfies(chart, entry))
    }
}

fn load(path: &Path) -> Result<Chart> {
    Ok(ChartSource::local(path).load_local().context("the chart is not on this machine")??)
}

/// The `NAME` of `@NAME` or `alias:NAME`.
pub fn repository_name(address: &str) -> Option<&str> {
    address.strip_prefix('@').or_else(|| address.strip_prefix("alias:"))
}

/// Where to download a dependency outside `gco helm`: by a fresh index, with any login that `repo add` saved for it.
pub fn source_of(entry: &Dependency) -> Result<ChartSource> {
    let repositories = Repositories::of_user()?;
    let Dependency { name, version, repository, .. } = entry;
    let (url, known) = match repository_name(repository) {
        Some(name) => repositories.named(name).map(|known| (known.url(), Some(known)))?,
        None => (repository.clone(), repositories.at(repository)),
    };
    ensure!(url.contains("://"), "write its repository as a URL, as file://PATH or as \"@NAME\"");
    let access = known.map(|known| known.access(&Access::default())).transpose()?;
    Ok(ChartSource::new(Some(&url), name, Some(version))?.with_access(access.unwrap_or_default()))
}

pub fn check_found(chart: &Chart, entry: &Dependency) -> Result<()> {
    let (found, Dependency { name, version, repository, .. }) = (chart.metadata(), entry);
    ensure!(
        satisfies(chart, entry),
        "{} gives {} {}, which does not match {name} {version}; correct Chart.yaml, and run \
         `gco helm dependency update`",
        shown(repository),
        found.name,
        found.version
    );
    Ok(())
}

pub fn satisfies(chart: &Chart, entry: &Dependency) -> bool {
    let found = chart.metadata();
    let in_range = Version::parse(&found.version)
        .is_ok_and(|version| Constraints::parse(&entry.version).is_ok_and(|range| range.matches(&version)));
    found.name == entry.name && in_range
}

fn list(path: &Path, context: &Context) -> Result<()> {
    let chart = load(path)?;
    let row = |entry: &Dependency| {
        let status = match chart.subcharts().iter().find(|subchart| satisfies(subchart, entry)) {
            Some(subchart) if path.join("charts").join(archive_name(subchart)).is_file() => "ok",
            Some(_) => "unpacked",
            None if chart.subcharts().iter().all(|subchart| subchart.metadata().name != entry.name) => {
                "missing"
            }
            None if Constraints::parse(&entry.version).is_err() => "invalid version",
            None => "wrong version",
        };
        vec![entry.name.clone(), entry.version.clone(), shown(&entry.repository), status.into()]
    };
    let rows: Vec<_> = chart.metadata().dependencies.iter().flatten().map(row).collect();
    let object = |row: &Vec<String>| json!({"name": row[0], "version": row[1], "repository": row[2], "status": row[3]});
    let data: Vec<_> = rows.iter().map(object).collect();
    context.emit(&data, || output::table(&["NAME", "VERSION", "REPOSITORY", "STATUS"], rows))
}
