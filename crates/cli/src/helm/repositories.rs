//! Helm's `repositories.yaml`, and the indexes that it saves for them.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use gco_source::{Access, ChartSource, Credentials};
use serde_json::{Value, json};

use super::context::{Context, given};
use super::{files, values};
use crate::output;

/// The file, with every field that it had, known to gco or not.
pub struct Repositories {
    path: PathBuf,
    cache: PathBuf,
    document: Value,
    pub entries: Vec<Repository>,
}

/// One entry of the file. It has no `Debug`, because it holds a password.
pub struct Repository(pub Value);

impl Repositories {
    /// A missing file is an empty list.
    pub fn read(context: &Context) -> Result<Self> {
        let path = Self::path(context)?;
        let cache = locate(&context.settings.repository_cache, "CACHE", ".cache", "repository")?;
        context.debug(format_args!("repositories in {}, indexes in {}", path.display(), cache.display()));
        Self::read_at(path, cache)
    }

    /// The file that the environment names, for a command that has none of Helm's flags and reads no saved index.
    pub fn of_user() -> Result<Self> {
        // With no home folder there is no file.
        Self::read_at(Self::path_of_user().unwrap_or_default(), PathBuf::new())
    }

    fn path_of_user() -> Result<PathBuf> {
        locate(&std::env::var("HELM_REPOSITORY_CONFIG").ok(), "CONFIG", ".config", "repositories.yaml")
    }

    /// The URL, login and index of each repository that has a saved index, for a command without Helm's flags.
    pub fn saved() -> Result<Vec<(String, Access, Vec<u8>)>> {
        let all = Self::read_at(
            Self::path_of_user()?,
            locate(&std::env::var("HELM_REPOSITORY_CACHE").ok(), "CACHE", ".cache", "repository")?,
        )?;
        let mut saved = Vec::new();
        for entry in &all.entries {
            if let Ok(index) = fs::read(all.index_path(entry)?) {
                saved.push((entry.url(), entry.access(&Access::default())?, index));
            }
        }
        Ok(saved)
    }

    fn read_at(path: PathBuf, cache: PathBuf) -> Result<Self> {
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            read => read.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let (document, entries) = parse(&bytes)
            .map_err(|problem| anyhow!("cannot use {}: {problem}; correct or delete it", path.display()))?;
        Ok(Self { path, cache, document, entries })
    }

    /// Reads the file to change it. Until the returned file is dropped, gco and Helm wait to do the same.
    pub fn lock(context: &Context) -> Result<(Self, fs::File)> {
        let path = Self::path(context)?.with_extension("lock");
        let attempt = || {
            files::make_parent(&path)?;
            let file = fs::File::options().create(true).append(true).open(&path)?;
            file.lock().map(|()| file)
        };
        let lock = attempt().with_context(|| format!("cannot lock {}", path.display()))?;
        Ok((Self::read(context)?, lock))
    }

    fn path(context: &Context) -> Result<PathBuf> {
        locate(&context.settings.repository_config, "CONFIG", ".config", "repositories.yaml")
    }

    pub fn write(&mut self) -> Result<()> {
        self.document["repositories"] = self.entries.iter().map(|entry| entry.0.clone()).collect();
        // The file may be a link, as into a checkout of dotfiles.
        let path = self.path.canonicalize().unwrap_or_else(|_| self.path.clone());
        ensure!(path.is_file() || !path.exists(), "{} is not a file", path.display());
        files::write(&path, gco_yaml::to_string(&self.document)?.as_bytes(), files::PRIVATE)
    }

    pub fn find(&self, name: &str) -> Option<&Repository> {
        self.entries.iter().find(|entry| entry.name() == name)
    }

    pub fn named(&self, name: &str) -> Result<&Repository> {
        self.find(name).with_context(|| {
            format!("{} has no repository {name:?}; run `gco helm repo add {name} URL`", self.path.display())
        })
    }

    pub fn at(&self, url: &str) -> Option<&Repository> {
        self.entries.iter().find(|entry| entry.url().trim_end_matches('/') == url.trim_end_matches('/'))
    }

    /// Downloads and saves a repository's index.
    pub async fn refresh(
        &self,
        repository: &Repository,
        extra: &Access,
        context: &Context<'_>,
    ) -> Result<()> {
        let path = self.index_path(repository)?;
        let index = context.fetcher()?.index(&repository.url(), &repository.access(extra)?).await?;
        files::write(&path, &index, files::PUBLIC)
    }

    /// Deletes what gco or Helm saved for a repository. What stays is never read.
    pub fn forget(&self, repository: &Repository) {
        if let Ok(index) = self.index_path(repository) {
            let _ = fs::remove_file(index.with_file_name(format!("{}-charts.txt", repository.name())));
            let _ = fs::remove_file(index);
        }
    }

    /// A chart in a repository. As in Helm, versions come from the saved index, if there is one.
    pub fn chart(
        &self,
        repository: &Repository,
        chart: &str,
        version: Option<&str>,
        extra: &Access,
    ) -> Result<ChartSource> {
        let source =
            ChartSource::new(Some(&repository.url()), chart, version)?.with_access(repository.access(extra)?);
        Ok(match fs::read(self.index_path(repository)?) {
            Ok(index) => source.with_index(index),
            Err(_) => source,
        })
    }

    fn index_path(&self, repository: &Repository) -> Result<PathBuf> {
        let name = repository.name();
        ensure!(
            !name.is_empty() && !name.contains('/'),
            "{name:?} cannot name a repository; use a word without /"
        );
        Ok(self.cache.join(format!("{name}-index.yaml")))
    }
}

impl Repository {
    pub fn name(&self) -> String {
        self.text("name")
    }

    pub fn url(&self) -> String {
        self.text("url")
    }

    /// Helm reads a number or a boolean as text.
    pub fn text(&self, field: &str) -> String {
        match &self.0[field] {
            Value::String(text) => text.clone(),
            Value::Null => String::new(),
            other => other.to_string(),
        }
    }

    /// The entry's login and certificates. Those in `extra` win.
    pub fn access(&self, extra: &Access) -> Result<Access> {
        let is_set = |field: &&str| !matches!(self.text(field).as_str(), "" | "false");
        for field in
            ["certFile", "insecure_skip_tls_verify", "pass_credentials_all"].into_iter().filter(is_set)
        {
            output::warn(format_args!("gco ignores {field} of the repository {}", self.name()));
        }
        let (username, password) = (self.text("username"), self.text("password"));
        let login =
            (!username.is_empty() || !password.is_empty()).then_some(Credentials { username, password });
        let ca = match self.text("caFile") {
            path if extra.ca.is_none() && !path.is_empty() => Some(values::read_text(&path)?),
            _ => extra.ca.clone(),
        };
        Ok(Access { credentials: extra.credentials.clone().or(login), ca, plain_http: extra.plain_http })
    }
}

/// A URL without the login and query, which may be secret. Other text stays as it is.
pub fn shown(address: &str) -> String {
    match url::Url::parse(address) {
        Ok(url) if !url.username().is_empty() || url.password().is_some() || url.query().is_some() => {
            format!("{}://{}", url.scheme(), &url[url::Position::BeforeHost..url::Position::AfterPath])
        }
        _ => address.into(),
    }
}

/// A problem never quotes the file, which holds passwords.
fn parse(bytes: &[u8]) -> Result<(Value, Vec<Repository>), String> {
    let text = gco_yaml::decode_text(bytes).map_err(|_| "it is not text")?;
    let mut document = gco_yaml::from_str(&text).map_err(|error| format!("it is not valid YAML: {error}"))?;
    if document.is_null() {
        document = json!({"apiVersion": "", "generated": "0001-01-01T00:00:00Z"});
    }
    let entries = match document.as_object_mut().ok_or("it is not a map")?.remove("repositories") {
        None | Some(Value::Null) => Vec::new(),
        Some(Value::Array(entries)) => entries.into_iter().filter(|entry| !entry.is_null()).collect(),
        Some(_) => return Err("repositories is not a list".into()),
    };
    match entries.iter().position(|entry| !entry.is_object()) {
        Some(index) => Err(format!("entry {} of repositories is not a map", index + 1)),
        None => Ok((document, entries.into_iter().map(Repository).collect())),
    }
}

/// Where Helm keeps `name`: at the flag, or under `HELM_KIND_HOME`, `XDG_KIND_HOME` or the home folder.
fn locate(flag: &Option<String>, kind: &str, in_home: &str, name: &str) -> Result<PathBuf> {
    let variable = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    if let Some(path) = given(flag) {
        return Ok(path.into());
    }
    if let Some(home) = variable(&format!("HELM_{kind}_HOME")) {
        return Ok(home.join(name));
    }
    let default = || std::env::home_dir().map(|home| home.join(in_home));
    match variable(&format!("XDG_{kind}_HOME")).or_else(default) {
        Some(base) => Ok(base.join("helm").join(name)),
        None => bail!("there is no home folder; set HELM_{kind}_HOME"),
    }
}
