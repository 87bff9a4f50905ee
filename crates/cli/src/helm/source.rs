//! The flags that find a chart, spelled as in Helm.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use gco_chart::{Chart, File};
use gco_source::{Access, ChartSource, Credentials};

use super::context::{Context, given};
use super::repositories::Repositories;
use super::{dependency, values};
use crate::runtime::block_on;

/// What Helm's `--devel` stands for.
const ANY_VERSION: &str = ">0.0.0-0";

#[derive(clap::Args)]
#[command(next_help_heading = "Chart source")]
pub struct ChartArgs {
    /// The repository that holds the chart: https://, oci:// or s3://
    #[arg(long, value_name = "URL")]
    repo: Option<String>,
    /// A chart version, or a range such as ^2.1; the latest by default
    #[arg(long)]
    version: Option<String>,
    /// Without --version, take a prerelease if it is the latest
    #[arg(long)]
    devel: bool,
    #[command(flatten)]
    login: LoginArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Chart source")]
pub struct LoginArgs {
    /// The user name for the repository or registry
    #[arg(long, requires = "password")]
    username: Option<String>,
    /// Its password or a secret reference; without --username, a registry's bearer token
    #[arg(long)]
    password: Option<String>,
    /// More certificate authorities to trust, in PEM
    #[arg(long, value_name = "FILE")]
    ca_file: Option<String>,
    /// Talk to an OCI registry without TLS
    #[arg(long)]
    plain_http: bool,
}

impl LoginArgs {
    pub fn access(&self) -> Result<Access> {
        let username = self.username.clone().unwrap_or_default();
        Ok(Access {
            credentials: given(&self.password)
                .map(|password| Credentials { username, password: password.into() }),
            ca: given(&self.ca_file).map(values::read_text).transpose()?,
            plain_http: self.plain_http,
        })
    }
}

/// Where a chart argument leads. Use it outside the async runtime.
pub struct Located<'a> {
    source: ChartSource,
    /// The name of the repository, for `NAME/CHART`.
    repository: Option<&'a str>,
    context: &'a Context<'a>,
}

impl ChartArgs {
    /// As in Helm, a path that exists wins over `NAME/CHART`.
    pub fn locate<'a>(&self, chart: &'a str, context: &'a Context) -> Result<Located<'a>> {
        self.find(chart, Path::new(chart).exists(), context)
    }

    /// For `pull`, where `NAME/CHART` wins, since an earlier pull may have made a folder of that name.
    pub fn locate_remote<'a>(&self, chart: &'a str, context: &'a Context) -> Result<Located<'a>> {
        self.find(chart, false, context)
    }

    fn find<'a>(&self, chart: &'a str, is_path: bool, context: &'a Context) -> Result<Located<'a>> {
        let version = given(&self.version).or(self.devel.then_some(ANY_VERSION));
        let mut source = ChartSource::new(self.repo.as_deref(), chart, version)?;
        let mut repository = None;
        if source.local_path().is_none() {
            source = source.with_access(self.login.access()?);
        } else if let Some((name, inner)) =
            chart.split_once('/').filter(|_| !is_path && !chart.starts_with(['.', '/']))
        {
            let repositories = Repositories::read(context)?;
            let entry = repositories.named(name).with_context(|| format!("cannot find the chart {chart}"))?;
            source = repositories.chart(entry, inner, version, &self.login.access()?)?;
            repository = Some(name);
        }
        context.debug(format_args!("chart {source}"));
        Ok(Located { source, repository, context })
    }

    /// Loads a chart to render it. With `update`, a folder that lacks a dependency has its dependencies updated first.
    pub fn load(&self, chart: &str, update: bool, context: &Context) -> Result<Arc<Chart>> {
        let located = self.locate(chart, context)?;
        let chart = located.chart()?;
        match located.folder() {
            Some(folder) if update && chart.require_dependencies().is_err() => {
                dependency::update(folder, &self.login, context)?;
                located.chart()
            }
            _ => Ok(chart),
        }
    }
}

impl Located<'_> {
    pub fn folder(&self) -> Option<&Path> {
        self.source.local_path().filter(|path| path.is_dir())
    }

    fn chart(&self) -> Result<Arc<Chart>> {
        match self.source.load_local() {
            Some(chart) => Ok(Arc::new(chart?)),
            None => block_on(async { self.explain(self.context.fetcher()?.chart(&self.source).await) }),
        }
    }

    /// The chart with its archive. A folder has none.
    pub fn archive(&self) -> Result<(Chart, Vec<u8>)> {
        let archive = block_on(async { self.explain(self.context.fetcher()?.archive(&self.source).await) })?;
        let chart = if is_zip(&archive) { Chart::from_zip(&archive) } else { Chart::from_archive(&archive) };
        Ok((chart.with_context(|| format!("cannot load the chart at {}", self.source))?, archive.into()))
    }

    /// The chart with its files as they were written.
    pub fn files(&self) -> Result<(Arc<Chart>, Vec<File>)> {
        if let Some(folder) = self.folder() {
            return Ok((self.chart()?, gco_chart::folder_files(folder)?));
        }
        let (chart, archive) = self.archive()?;
        Ok((Arc::new(chart), gco_chart::archive_files(&archive)?))
    }

    fn explain<T>(&self, result: Result<T, gco_source::Error>) -> Result<T> {
        use gco_source::Error::{Malformed, Mismatch, NotFound};
        result.map_err(|error| match (&error, self.repository) {
            (NotFound(_) | Mismatch { .. } | Malformed { .. }, Some(name)) => {
                anyhow::anyhow!("{error}; if the saved index is old, run `gco helm repo update {name}`")
            }
            _ => error.into(),
        })
    }
}

pub fn is_zip(archive: &[u8]) -> bool {
    archive.starts_with(b"PK")
}

/// The name that Helm gives a chart's archive. Loading has checked that neither part is a path.
pub fn archive_name(chart: &Chart) -> String {
    format!("{}-{}.tgz", chart.metadata().name, chart.metadata().version)
}
