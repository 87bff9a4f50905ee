//! Finds the chart that a release came from. Its record has the chart without its subcharts, and no address.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use gco_chart::{Chart, File};
use gco_release::{Existing, Revision};
use gco_source::{Access, ChartSource, Error, Fetcher};

use super::Import;
use crate::addons::import::project::{self, Note, Project};
use crate::helm::repositories::{self, Repositories};
use crate::{Global, output};

/// For a repository that the user did not name here, and that may be long gone.
const UNASKED_TIMEOUT: Duration = Duration::from_secs(45);

/// Everywhere that a chart may be.
pub struct Charts {
    fetcher: Fetcher,
    local: Vec<Local>,
    repositories: Vec<Repository>,
}

struct Local {
    path: PathBuf,
    files: Vec<File>,
    chart: Arc<Chart>,
    is_used: bool,
}

struct Repository {
    /// It may hold a login.
    url: String,
    access: Access,
    /// `None` for a registry.
    index: Option<Vec<u8>>,
    /// Given with `--repo`, so that its failure fails the import.
    is_asked_for: bool,
    failure: Option<String>,
}

/// Where the project would get a chart.
pub enum Origin {
    Repository { url: String, needs: Vec<&'static str> },
    Local(Vec<File>),
    Record(Vec<File>),
}

impl Charts {
    pub async fn open(
        urls: &[String],
        paths: &[PathBuf],
        global: &Global,
        project: &mut Project,
    ) -> Result<Self> {
        let fetcher =
            Fetcher::new(None, None)?.with_aws_settings(global.region.as_deref(), global.profile.as_deref());
        let local = |path: &PathBuf| Local::read(path).with_context(|| format!("--chart {}", path.display()));
        let local = paths.iter().map(local).collect::<Result<_>>()?;
        let repository =
            |url, access, index, is_asked_for| Repository { url, access, index, is_asked_for, failure: None };

        let mirror = std::env::var("GCO_MIRROR").ok().filter(|url| !url.trim().is_empty());
        let given =
            urls.iter().map(|url| ("--repo", url)).chain(mirror.iter().map(|url| ("GCO_MIRROR", url)));
        let mut repositories = Vec::new();
        for (option, url) in given {
            let (url, access) = (url.trim().to_owned(), Access::default());
            let index = match url.starts_with("oci://") {
                true => None,
                false => Some(fetcher.index(&url, &access).await.context(option)?.to_vec()),
            };
            repositories.push(repository(url, access, index, true));
        }
        // A mirror stands for every other repository.
        if mirror.is_none() {
            match Repositories::saved() {
                Ok(saved) => repositories.extend(
                    saved.into_iter().map(|(url, access, index)| repository(url, access, Some(index), false)),
                ),
                Err(error) => {
                    project.warnings.push(Note::new("Helm's repositories", output::describe(&error)))
                }
            }
        }
        Ok(Self { fetcher, local, repositories })
    }

    /// The charts that may have made the release, the best to keep first; and why there are no more.
    pub async fn candidates(
        &mut self,
        release: &Existing,
    ) -> Result<(Vec<(Origin, Arc<Chart>)>, Vec<String>)> {
        let (mut found, mut problems) = (Vec::new(), Vec::new());
        for local in self.local.iter_mut().filter(|local| release.is_of(&local.chart)) {
            local.is_used = true;
            found.push((Origin::Local(local.files.clone()), local.chart.clone()));
        }
        for repository in &mut self.repositories {
            if found.is_empty()
                && let Some(chart) = repository.find(&self.fetcher, &release.revision).await?
            {
                match release.is_of(&chart) {
                    true => found.push((repository.origin(), chart)),
                    false => problems.push(format!("{} has other templates", repository.origin())),
                }
            }
        }
        match release.chart_files().map(|files| (load(&files), files)) {
            Some((Ok(chart), files)) => found.push((Origin::Record(files), chart)),
            Some((Err(error), _)) => problems.push(format!("the stored chart cannot be loaded: {error}")),
            None => problems.push("it has subcharts, which Helm does not store".into()),
        }
        Ok((found, problems))
    }

    /// Reports what was of no use.
    pub fn finish(self, project: &mut Project) {
        for Local { path, .. } in self.local.iter().filter(|local| !local.is_used) {
            let message = "no release has this chart's name, version and templates, so it was not copied";
            project.warnings.push(Note::new(path.display().to_string(), message));
        }
        for Repository { url, failure, .. } in self.repositories {
            project.warnings.extend(failure.map(|failure| Note::new(repositories::shown(&url), failure)));
        }
    }
}

impl Local {
    fn read(path: &Path) -> Result<Self> {
        // This applies the limits on size, before the archive is read whole.
        ChartSource::local(path).load_local().transpose()?;
        let files = match path.is_dir() {
            true => gco_chart::folder_files(path)?,
            false => gco_chart::archive_files(&std::fs::read(path)?)?,
        };
        Ok(Self { path: path.to_owned(), chart: load(&files)?, files, is_used: false })
    }
}

/// Loads a chart as the project will, and refuses one whose files could not be written.
fn load(files: &[File]) -> Result<Arc<Chart>> {
    files.iter().try_for_each(|file| project::check_path(&file.name))?;
    Ok(Arc::new(Chart::from_files(files.iter().map(|file| (file.name.clone(), file.data.clone())))?))
}

impl Repository {
    async fn find(&mut self, fetcher: &Fetcher, release: &Revision) -> Result<Option<Arc<Chart>>> {
        // Anybody who can write a Secret chooses this name, and a URL in its place would be fetched.
        if self.failure.is_some() || release.chart_name.contains(['/', ':', '@']) {
            return Ok(None);
        }
        let fetch = async {
            let source =
                ChartSource::new(Some(&self.url), &release.chart_name, Some(&release.chart_version))?;
            let mut source = source.with_access(self.access.clone());
            if let Some(index) = &self.index {
                source = source.with_index(index.clone());
            }
            fetcher.chart(&source).await
        };
        let timeout = if self.is_asked_for { Duration::MAX } else { UNASKED_TIMEOUT };
        let failure = match tokio::time::timeout(timeout, fetch).await {
            Ok(Ok(chart)) => return Ok(Some(chart)),
            Ok(Err(Error::NotFound(_) | Error::Invalid { field: "version", .. })) => return Ok(None),
            // Registries answer for a name that they do not have as they do for a private one.
            Ok(Err(Error::Status { status: 401 | 403 | 404, .. } | Error::Login { .. }))
                if self.index.is_none() =>
            {
                return Ok(None);
            }
            Ok(Err(error)) if self.is_asked_for => bail!("cannot look for {}: {error}", release.chart_name),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "it does not answer".into(),
        };
        self.failure = Some(format!("not searched for {} or later charts: {failure}", release.chart_name));
        Ok(None)
    }

    fn origin(&self) -> Origin {
        let url = repositories::shown(&self.url);
        let has_login = self.access.credentials.is_some() || url != self.url;
        let needs = [(has_login, "`username` and `password`"), (self.access.ca.is_some(), "`ca`")];
        Origin::Repository {
            url,
            needs: needs.into_iter().filter_map(|(is, what)| is.then_some(what)).collect(),
        }
    }
}

impl Origin {
    /// Sets the entry's source, and adds a local chart's files.
    pub(super) fn write(self, import: &mut Import) -> Result<()> {
        let Revision { chart_name, chart_version, .. } = &import.release.revision;
        let (files, comment) = match self {
            Self::Repository { url, needs } => {
                for what in needs {
                    let message = format!("{what} for {url}; give a password as a secret reference");
                    import.project.to_fill_in.push(Note::new(&import.entry.key, message));
                }
                import.entry.fields.set("repo_url", url);
                import.entry.fields.set("chart", chart_name.as_str());
                import.entry.fields.set("version", chart_version.as_str());
                return Ok(());
            }
            Self::Local(files) => (files, None),
            Self::Record(files) => {
                if import.release.has_chart_lock() {
                    let message = "its chart's disabled subcharts, which Helm does not store";
                    import.project.not_carried_over.push(Note::new(&import.entry.key, message));
                }
                (files, Some(format!("{chart_name} {chart_version}, unpacked from the release's record.")))
            }
        };
        let files: Vec<_> =
            files.into_iter().map(|file| (file.name, project::File::Bytes(file.data))).collect();
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        // In lower case, as some file systems do not tell cases apart.
        let stem = format!("charts/{}", chart_name.to_ascii_lowercase().replace(|c| !is_plain(c), "-"));
        let mut folders =
            (1..).map(|number| if number == 1 { stem.clone() } else { format!("{stem}-{number}") });
        let folder = folders.find(|folder| import.project.can_hold(folder, &files)).unwrap_or(stem);
        for (name, file) in files {
            import.project.add_file(&format!("{folder}/{name}"), file)?;
        }
        import.entry.fields.set("chart", format!("./{folder}")).comment = comment;
        Ok(())
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Repository { url, .. } => write!(f, "the chart in {url}"),
            Self::Local(_) => f.write_str("the chart given with --chart"),
            Self::Record(_) => f.write_str("the stored chart"),
        }
    }
}
