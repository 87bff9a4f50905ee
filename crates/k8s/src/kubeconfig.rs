//! Reads and merges kubeconfigs as kubectl does. Errors name the file and the field, but no value, as most are secret.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Display;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use kube::client::AuthError;
use kube::config::{self, AuthInfo, Config, Kubeconfig, KubeconfigError};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Cluster, Error, TokenSource};

const MAX_FILE_MIB: u64 = 16;

/// Which kubeconfig and context [`Cluster::from_kubeconfig`] uses.
#[derive(Debug, Clone, Default)]
pub struct KubeconfigOptions {
    /// Defaults to the files of `KUBECONFIG`, then to `~/.kube/config`.
    pub path: Option<PathBuf>,
    /// Defaults to the first `current-context` in the files.
    pub context: Option<String>,
}

impl KubeconfigOptions {
    /// The context's namespace. `None` if it has none, or if the kubeconfig cannot be used.
    pub fn namespace(&self) -> Option<String> {
        Merged::read(self).ok()?.context(self).ok()?.1.namespace.clone()
    }

    pub(crate) fn connect(&self) -> Result<Cluster, Error> {
        let mut merged = Merged::read(self)?;
        let (context_file, context) = merged.context(self)?.clone();
        let (cluster_file, mut cluster) = merged.clusters.remove(&context.cluster).ok_or_else(|| {
            merged.lacks(format_args!(
                "no cluster {:?}, which the context in {} names; add it",
                context.cluster,
                context_file.display()
            ))
        })?;
        // As in kubectl, a user that is not defined is anonymous.
        let user = context.user.and_then(|name| merged.users.remove(&name));
        let (user_file, mut user) = user.unwrap_or_else(|| (context_file, AuthInfo::default()));

        resolve_paths(&cluster_file, [cluster.certificate_authority.as_mut()]);
        // A bare command is looked up in PATH.
        let command =
            user.exec.as_mut().and_then(|exec| exec.command.as_mut()).filter(|path| path.contains('/'));
        resolve_paths(
            &user_file,
            [user.client_certificate.as_mut(), user.client_key.as_mut(), user.token_file.as_mut(), command],
        );
        if cluster.server.as_ref().is_some_and(|server| !server.contains("://")) {
            let problem =
                format!("the server of cluster {:?} has no scheme; start it with https://", context.cluster);
            return Err(unusable(&cluster_file, problem));
        }
        let tokens = TokenFile::take(&mut user).map_err(|error| unusable(&user_file, error))?;

        let chosen = Kubeconfig {
            current_context: Some(String::new()),
            contexts: vec![config::NamedContext {
                context: Some(config::Context {
                    user: Some(String::new()),
                    namespace: context.namespace,
                    ..Default::default()
                }),
                ..Default::default()
            }],
            clusters: vec![config::NamedCluster { cluster: Some(cluster), ..Default::default() }],
            auth_infos: vec![config::NamedAuthInfo { auth_info: Some(user), ..Default::default() }],
            ..Default::default()
        };
        let config = Config::try_from(chosen).map_err(|error| {
            let problem = match error {
                KubeconfigError::MissingClusterUrl => "it has no server".to_owned(),
                KubeconfigError::ParseCertificates(_) => "its certificate authority is not PEM".to_owned(),
                other => other.to_string(),
            };
            unusable(
                &cluster_file,
                format_args!("cluster {:?}: {problem}; correct that entry", context.cluster),
            )
        })?;
        Cluster::from_config(config, tokens).map_err(|error| unusable(&user_file, error))
    }
}

/// Each name's first definition, with its file.
type Named<T> = BTreeMap<String, (PathBuf, T)>;

#[derive(Default)]
struct Merged {
    /// Every file that was looked for.
    files: Vec<PathBuf>,
    current_context: Option<String>,
    contexts: Named<config::Context>,
    clusters: Named<config::Cluster>,
    users: Named<AuthInfo>,
}

impl Merged {
    fn read(options: &KubeconfigOptions) -> Result<Self, Error> {
        let mut files: Vec<PathBuf> = match (&options.path, std::env::var_os("KUBECONFIG")) {
            (Some(path), _) => vec![path.clone()],
            (None, Some(list)) if !list.is_empty() => std::env::split_paths(&list).collect(),
            _ => std::env::home_dir().iter().map(|home| home.join(".kube/config")).collect(),
        };
        files.retain(|file| !file.as_os_str().is_empty());
        let mut merged = Self::default();
        for file in files {
            if merged.files.contains(&file) {
                continue;
            }
            match read_file(&file) {
                Ok(bytes) => merged.add(&file, &bytes).map_err(|problem| unusable(&file, problem))?,
                Err(error) if error.kind() == io::ErrorKind::NotFound && options.path.is_none() => {}
                Err(error) => return Err(unusable(&file, format_args!("{error}; check the path"))),
            }
            merged.files.push(file);
        }
        Ok(merged)
    }

    fn add(&mut self, file: &Path, bytes: &[u8]) -> Result<(), String> {
        let parsed = gco_yaml::decode_text(bytes).and_then(|text| gco_yaml::from_str(&text));
        let mut root = parsed.map_err(|error| format!("it is not valid YAML: {error}"))?;
        if root.is_null() {
            return Ok(());
        }
        if !root.is_object() {
            return Err("it is not a YAML map; check the path".into());
        }
        drop_unset(&mut root);
        for (field, wanted) in [("apiVersion", "v1"), ("kind", "Config")] {
            if root.get(field).is_some_and(|found| found != wanted) {
                return Err(format!("{field} must be {wanted}; check the path"));
            }
        }
        let current_context = typed(root["current-context"].take(), "current-context")?;
        self.current_context = self.current_context.take().or(current_context);
        add_named(&mut self.contexts, &mut root, "context", file)?;
        add_named(&mut self.clusters, &mut root, "cluster", file)?;
        add_named(&mut self.users, &mut root, "user", file)
    }

    fn context(&self, options: &KubeconfigOptions) -> Result<&(PathBuf, config::Context), Error> {
        let name = options.context.as_ref().filter(|name| !name.is_empty()).or(self.current_context.as_ref());
        let name = name.ok_or_else(|| self.lacks("no current context; set KUBECONFIG, or name a context"))?;
        self.contexts.get(name).ok_or_else(|| {
            self.lacks(format_args!("no context {name:?}; `kubectl config get-contexts` lists them"))
        })
    }

    fn lacks(&self, what: impl Display) -> Error {
        let name =
            |file: &PathBuf| format!("{}{}", file.display(), if file.exists() { "" } else { " (missing)" });
        let files = self.files.iter().map(name).collect::<Vec<_>>().join(", ");
        let files = if files.is_empty() { "(no file is named)" } else { &files };
        Error::Config(format!("cannot use the kubeconfig {files}: there is {what}"))
    }
}

fn unusable(file: &Path, problem: impl Display) -> Error {
    Error::Config(format!("cannot use the kubeconfig {}: {problem}", file.display()))
}

fn read_file(file: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if std::fs::File::open(file)?.take((MAX_FILE_MIB << 20) + 1).read_to_end(&mut bytes)? as u64
        > MAX_FILE_MIB << 20
    {
        return Err(io::Error::other(format!("it is larger than the limit of {MAX_FILE_MIB} MiB")));
    }
    Ok(bytes)
}

/// Go cannot tell a null or an empty string from a missing field. A plugin's variable needs its `value`, even if empty.
fn drop_unset(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|key, field| !field.is_null() && (field != "" || key == "value"));
            fields.values_mut().for_each(drop_unset);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_unset),
        _ => {}
    }
}

/// Adds the entries of the file's list of `kind`s whose names are new.
fn add_named<T: DeserializeOwned>(
    known: &mut Named<T>,
    root: &mut Value,
    kind: &str,
    file: &Path,
) -> Result<(), String> {
    let list = format!("{kind}s");
    let entries: Option<Vec<Option<serde_json::Map<String, Value>>>> = typed(root[&list].take(), &list)?;
    let mut names = HashSet::new();
    for (index, entry) in entries.into_iter().flatten().enumerate() {
        let mut entry = entry.unwrap_or_default();
        let name: String =
            typed(entry.remove("name").unwrap_or_else(|| "".into()), &format!("{list}[{index}].name"))?;
        let mut body = entry.remove(kind).unwrap_or_else(|| serde_json::Map::new().into());
        if let Some(fields) = body.as_object_mut().filter(|_| kind == "context") {
            // kube requires the field, but a context that lacks it must not spoil the others.
            fields.entry("cluster").or_insert_with(|| "".into());
        }
        let body = typed(body, &format!("{list}[{index}].{kind}"))?;
        if !names.insert(name.clone()) {
            return Err(format!("{list} has the name {name:?} twice; remove one"));
        }
        known.entry(name).or_insert_with(|| (file.to_owned(), body));
    }
    Ok(())
}

/// Serde's own message would quote the value.
fn typed<T: DeserializeOwned>(value: Value, field: &str) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let inner = error.path().to_string();
        let dot = if inner.starts_with(['.', '[']) { "" } else { "." };
        let inner = inner.trim_start_matches('.');
        format!("{field}{dot}{inner} has the wrong type or form; correct it, with quotes if it is text")
    })
}

fn resolve_paths<'a>(file: &Path, paths: impl IntoIterator<Item = Option<&'a mut String>>) {
    for path in paths.into_iter().flatten() {
        *path = file.parent().unwrap_or(file).join(&*path).to_string_lossy().into_owned();
    }
}

/// A user's `tokenFile`, which may be rewritten at any time. kube would send its final line break too.
struct TokenFile(PathBuf);

impl TokenFile {
    /// Takes over from kube. As in kubectl, the file wins over a `token`, unless it cannot be read.
    fn take(user: &mut AuthInfo) -> Result<Option<Arc<dyn TokenSource>>, String> {
        let Some(file) = user.token_file.take().map(|path| Self(path.into())) else { return Ok(None) };
        match (file.read(), &user.token) {
            (Err(problem), None) => Err(problem),
            (Err(_), Some(_)) => Ok(None),
            (Ok(_), _) => {
                (user.token, user.exec) = (None, None);
                Ok(Some(Arc::new(file)))
            }
        }
    }

    fn read(&self) -> Result<String, String> {
        let failure =
            |cause: &dyn Display| format!("cannot read the tokenFile {}: {cause}", self.0.display());
        let bytes = read_file(&self.0).map_err(|error| failure(&error))?;
        let text = gco_yaml::decode_text(&bytes).map_err(|error| failure(&error))?;
        Some(text.trim().to_owned()).filter(|token| !token.is_empty()).ok_or_else(|| failure(&"it is empty"))
    }
}

#[async_trait]
impl TokenSource for TokenFile {
    async fn token(&self, _refresh: bool) -> Result<String, Error> {
        self.read().map_err(Error::Config)
    }
}

/// Why kube cannot make a client. Its own words for a failed plugin hold that plugin's environment and output.
pub(crate) fn describe(error: &kube::Error) -> String {
    const PLUGIN: &str = "the exec plugin";
    match error {
        kube::Error::Auth(AuthError::AuthExecRun { out, .. }) => {
            let said = String::from_utf8_lossy(&out.stderr);
            format!("{PLUGIN} failed ({}); run it by hand to see why. {}", out.status, said.trim())
                .trim_end()
                .to_owned()
        }
        kube::Error::Auth(AuthError::AuthExecParse(_)) => {
            format!("{PLUGIN} did not print an ExecCredential; check its command")
        }
        kube::Error::Auth(AuthError::AuthExecStart(cause)) => {
            format!("{PLUGIN} cannot be started: {cause}; check its command")
        }
        other => other.to_string(),
    }
}
