//! The logins in Docker's `config.json`.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;

use crate::{Credentials, Error};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Logins {
    #[serde(skip)]
    file: String,
    auths: Option<BTreeMap<String, Entry>>,
    creds_store: Option<String>,
    cred_helpers: Option<BTreeMap<String, String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    /// `USER:PASSWORD` in base64.
    auth: String,
    username: String,
    password: String,
    registrytoken: String,
}

impl Logins {
    pub(super) fn read(path: &Path) -> Result<Self, Error> {
        let file = path.display().to_string();
        let invalid = |problem: String| {
            let remedy = "mend it, or set DOCKER_CONFIG to another folder";
            Error::invalid("Docker configuration", format!("{file}: {problem}; {remedy}"))
        };
        let logins = match std::fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Self::default(),
            Err(error) => return Err(invalid(error.to_string())),
            Ok(content) if content.trim_ascii().is_empty() => Self::default(),
            // The parser's own message may quote a password.
            Ok(content) => serde_json::from_slice(&content)
                .map_err(|error| invalid(format!("line {} is not what Docker writes", error.line())))?,
        };
        Ok(Self { file, ..logins })
    }

    /// Without a username, the password is a bearer token.
    pub(super) fn credentials(&self, registry: &str) -> Option<Credentials> {
        matching(&self.auths, registry).find_map(Entry::credentials)
    }

    /// What to tell a user whom `registry` refuses.
    pub(super) fn advice(&self, registry: &str) -> String {
        let file = if self.file.is_empty() { "Docker's config.json" } else { &self.file };
        if self.credentials(registry).is_some() {
            return format!(
                "check that the login for {registry} in {file} is current, and has access to the repository"
            );
        }
        // A login that went to the store leaves an empty entry behind.
        let store = self.creds_store.as_ref().filter(|_| matching(&self.auths, registry).next().is_some());
        match matching(&self.cred_helpers, registry).next().or(store).filter(|helper| !helper.is_empty()) {
            Some(helper) => format!(
                "{file} leaves the login for {registry} to docker-credential-{helper}, and gco runs no \
                 credential helper; set DOCKER_CONFIG to a folder whose config.json has the login under `auths`"
            ),
            None => format!(
                "check the name; if it is private, add a login for {registry} to `auths` in {file}, \
                 as `docker login` does"
            ),
        }
    }
}

impl Entry {
    fn credentials(&self) -> Option<Credentials> {
        let joined = STANDARD.decode(&self.auth).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        let (username, password) = match joined.as_ref().and_then(|joined| joined.split_once(':')) {
            _ if !self.registrytoken.is_empty() => ("", self.registrytoken.as_str()),
            Some(pair) => pair,
            None => (self.username.as_str(), self.password.as_str()),
        };
        (!password.is_empty()).then(|| Credentials { username: username.into(), password: password.into() })
    }
}

fn matching<'a, T>(entries: &'a Option<BTreeMap<String, T>>, registry: &str) -> impl Iterator<Item = &'a T> {
    let wanted = host(registry);
    entries.iter().flatten().filter(move |(key, _)| host(key) == wanted).map(|(_, entry)| entry)
}

/// A key may be a URL, as Docker Hub's is: `https://index.docker.io/v1/`.
fn host(key: &str) -> String {
    let rest = key.split_once("://").map_or(key, |(_, rest)| rest);
    match rest.split('/').next().unwrap_or(rest).to_ascii_lowercase().as_str() {
        "index.docker.io" | "registry-1.docker.io" => "docker.io".to_owned(),
        host => host.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_login_is_found_under_each_spelling_of_its_own_host() {
        let logins: Logins = serde_json::from_value(json!({"credsStore": "desktop", "auths": {
            "https://index.docker.io/v1/": {"auth": STANDARD.encode("me:a:b")},
            "h.test:5000": {"username": "you", "password": "c"},
            "token.test": {"registrytoken": "d"},
            "stored.test": {},
        }}))
        .unwrap();
        let login = |host| logins.credentials(host).map(|it| format!("{}/{}", it.username, it.password));
        assert_eq!(login("docker.io").as_deref(), Some("me/a:b"));
        assert_eq!(login("h.test:5000").as_deref(), Some("you/c"));
        assert_eq!(login("token.test").as_deref(), Some("/d"));
        assert_eq!((login("h.test"), login("stored.test")), (None, None));
        assert!(logins.advice("stored.test").contains("docker-credential-desktop"));
        assert!(!logins.advice("h.test").contains("docker-credential"));
    }
}
