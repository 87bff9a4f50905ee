//! Where a release's chart comes from: `repositories`, the lock file and local paths.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use gco_chart::semver::{Constraints, Version};
use serde_json::Value;

use super::fields::Fields;
use super::left_out::Losses;
use super::state::State;
use super::yaml::{self, Object};
use super::{Reader, files};
use crate::addons::import::project::FILL_IN;

const LOGIN: &str = "the repository's login is not copied; set `username`, and `password` to a reference such as \
                     ((secretsmanager:gco/NAME#KEY))";
/// The range that Helm's `--devel` stands for.
const ANY_VERSION: &str = ">0.0.0-0";

pub enum Chart {
    /// An address, or a name in the entry's `repo_url`.
    Remote(String),
    Local(PathBuf),
    /// A folder of manifests or a kustomization, which no entry can stand for.
    None,
}

/// The chart sources of one state file.
pub struct Sources {
    dir: PathBuf,
    repositories: BTreeMap<String, Fields>,
    /// The lock file's name, and its charts and versions.
    lock: Option<(String, Vec<(String, String)>)>,
}

impl Sources {
    pub fn take(reader: &Reader, fields: &mut Fields, state: &State) -> Result<Self> {
        let mut repositories = BTreeMap::new();
        for mut repository in fields.maps("repositories")? {
            repositories.insert(repository.text("name")?.context("a repository has no `name`")?, repository);
        }
        let file = state.path.file_name().unwrap_or_default().to_string_lossy();
        let stem = [".gotmpl", ".yaml", ".yml"].iter().fold(&*file, |name, end| name.trim_end_matches(end));
        let path = files::join(state.dir(), fields.text("lockFilePath")?.unwrap_or(format!("{stem}.lock")));
        let name = reader.files.name(&path);
        let read_lock = || -> Result<Vec<(String, String)>> {
            let mut lock = Fields(yaml::states(&reader.files.text(&path)?)?.pop().unwrap_or_default());
            let pair =
                |item: &Fields| Some((item.peek("name")?.to_owned(), item.peek("version")?.to_owned()));
            Ok(lock.maps("dependencies")?.iter().filter_map(pair).collect())
        };
        let lock = path.is_file().then(read_lock).transpose().with_context(|| name.clone())?;
        Ok(Self { dir: state.dir().to_owned(), repositories, lock: lock.map(|charts| (name, charts)) })
    }

    /// Takes the release's chart, and adds its repository and version to `settings`.
    pub fn chart(
        &self,
        reader: &Reader,
        release: &mut Fields,
        devel: bool,
        settings: &mut Object,
        losses: &mut Losses,
    ) -> Result<Chart> {
        let chart = release.text("chart")?.or(release.text("directory")?).context("`chart` is missing")?;
        let mut version = release.text("version")?;
        let path = files::join(&self.dir, &chart);
        let last_part =
            || chart.split('?').next().unwrap_or_default().rsplit(['/', '@']).next().unwrap_or_default();
        let mut unknown = |message: String| {
            losses.to_fill_in.push(message);
            settings.insert("repo_url".to_owned(), FILL_IN.into());
            last_part().to_owned()
        };
        let name = match chart
            .split_once('/')
            .and_then(|(alias, name)| Some((self.repositories.get(alias)?, name)))
        {
            _ if path.is_file() || path.join("Chart.yaml").is_file() => {
                settings.remove("plain_http");
                return Ok(Chart::Local(path));
            }
            Some((repository, name)) => {
                version = self.locked(name, version)?;
                self.repository(reader, repository.clone(), settings, losses).context("its repository")?;
                name.to_owned()
            }
            None if path.is_dir() => {
                let message = "its `chart` is a folder without Chart.yaml, so it has no entry; put the objects in \
                               manifests/, or make a chart of them";
                losses.notes.push(message.to_owned());
                return Ok(Chart::None);
            }
            None if is_supported(&chart) => without_login(&chart, losses),
            None if files::is_remote(&chart) => unknown(
                "gco cannot download its `chart`; publish it and set `repo_url`, or name a local copy"
                    .to_owned(),
            ),
            None if chart.starts_with(['.', '/']) || !chart.contains('/') => {
                unknown(format!("{} does not exist; set `chart` to its path", reader.files.name(&path)))
            }
            None => {
                unknown(format!("`repositories` does not have the repository of {chart}; set `repo_url`"))
            }
        };
        if let Some(version) = version.or(devel.then(|| ANY_VERSION.to_owned())) {
            settings.insert("version".to_owned(), version.into());
        }
        Ok(Chart::Remote(name))
    }

    fn locked(&self, chart: &str, wanted: Option<String>) -> Result<Option<String>> {
        let Some((file, charts)) = &self.lock else { return Ok(wanted) };
        let range = Constraints::parse(wanted.as_deref().unwrap_or("*"))
            .ok()
            .context("`version` is not a version or a range")?;
        let fits = |version: &str| Version::parse(version).is_ok_and(|version| range.matches(&version));
        match charts.iter().find(|(name, version)| name == chart && fits(version)) {
            Some((_, version)) => Ok(Some(version.clone())),
            None => bail!("{file} has no fitting version of {chart}; run `helmfile deps`"),
        }
    }

    fn repository(
        &self,
        reader: &Reader,
        mut repository: Fields,
        settings: &mut Object,
        losses: &mut Losses,
    ) -> Result<()> {
        if [repository.text("username")?, repository.text("password")?].iter().any(Option::is_some) {
            losses.notes.push(LOGIN.to_owned());
        }
        let mut rest = Value::Object(repository.0);
        reader.inputs.settle(&mut rest, "its repository", &mut losses.gaps);
        let mut repository = Fields::of(rest, "")?;
        let mut url = repository.text("url")?.unwrap_or_default();
        if repository.flag("oci")? == Some(true) && !url.contains("://") {
            url.insert_str(0, "oci://");
        }
        if !is_supported(&url) {
            losses.to_fill_in.push("its repository is not https, http, oci or s3; set `repo_url`".to_owned());
            url = FILL_IN.to_owned();
        }
        settings.insert("repo_url".to_owned(), without_login(&url, losses).into());
        if repository.flag("plainHttp")? == Some(true) {
            settings.insert("plain_http".to_owned(), true.into());
        }
        if let Some(file) = repository.text("caFile")? {
            match reader.files.text(&files::join(&self.dir, file)) {
                Ok(certificates) => drop(settings.insert("ca".to_owned(), certificates.into())),
                Err(error) => losses.notes.push(format!("{error:#}; put the repository's `caFile` in `ca`")),
            }
        }
        losses
            .notes
            .extend(repository.rest().map(|(key, _)| format!("its repository's `{key}` has no equivalent")));
        Ok(())
    }
}

fn is_supported(url: &str) -> bool {
    ["https://", "http://", "oci://", "s3://"].iter().any(|scheme| url.starts_with(scheme))
}

fn without_login(url: &str, losses: &mut Losses) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.to_owned() };
    let authority = rest.split('/').next().unwrap_or_default();
    let Some(at) = authority.rfind('@') else { return url.to_owned() };
    losses.notes.push(LOGIN.to_owned());
    format!("{scheme}://{}", &rest[at + 1..])
}
