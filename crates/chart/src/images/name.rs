//! Image references, as container runtimes read them.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Error;

const DOCKER_HUB: &str = "docker.io";
const MAX_LENGTH: usize = 512;

/// An image with its registry spelled out: `nginx:1` is `docker.io/library/nginx:1`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Reference {
    pub(super) name: String,
    pub(super) tag: Option<String>,
    pub(super) digest: Option<String>,
}

impl Reference {
    /// Reads `[HOST/]PATH[:TAG][@DIGEST]`.
    pub fn parse(text: &str) -> Result<Self, Error> {
        Self::read(text).ok_or_else(|| {
            Error::Input(format!(
                "{text:.80?} is not an image; write it as registry.example.com/team/app:1.2.3"
            ))
        })
    }

    pub(super) fn read(text: &str) -> Option<Self> {
        let (rest, digest) = text.split_once('@').map_or((text, None), |(rest, digest)| (rest, Some(digest)));
        let (written, tag) = match rest.rsplit_once(':') {
            Some((name, tag)) if !tag.contains('/') => (name, Some(tag)),
            _ => (rest, None),
        };
        let (host, path) = split_host(written).unwrap_or((DOCKER_HUB, written));
        if text.len() > MAX_LENGTH
            || !(is_host(host) && is_path(path) && tag.is_none_or(is_tag) && digest.is_none_or(is_digest))
        {
            return None;
        }
        let name = match host.to_ascii_lowercase().as_str() {
            DOCKER_HUB | "index.docker.io" if path.contains('/') => format!("{DOCKER_HUB}/{path}"),
            DOCKER_HUB | "index.docker.io" => format!("{DOCKER_HUB}/library/{path}"),
            host => format!("{host}/{path}"),
        };
        Some(Self { name, tag: tag.map(Into::into), digest: digest.map(Into::into) })
    }

    /// The host and the repository.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The same image, with the tag `latest` if it has neither a tag nor a digest.
    #[must_use]
    pub fn or_latest(mut self) -> Self {
        if !self.has_version() {
            self.tag = Some("latest".into());
        }
        self
    }

    pub(super) fn has_version(&self) -> bool {
        self.tag.is_some() || self.digest.is_some()
    }
}

/// The start of some images' names: a host, and perhaps a path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Prefix(String);

impl Prefix {
    /// Reads `HOST[:PORT][/PATH]`. A scheme before it, as a console shows one, is dropped.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let bare = text.trim().split_once("://").map_or(text.trim(), |(_, rest)| rest).trim_end_matches('/');
        let (host, path) = bare.split_once('/').map_or((bare, None), |(host, path)| (host, Some(path)));
        if !(looks_like_host(host) && is_host(host) && path.is_none_or(is_path)) {
            // The text is not quoted, since it may hold a password.
            return Err(Error::Input(
                "expected a registry's host, and perhaps a lower-case path, such as registry.example.com/team; leave \
                 out any login and tag"
                    .into(),
            ));
        }
        Ok(Self(host.to_ascii_lowercase() + &bare[host.len()..]))
    }

    pub(super) fn covers(&self, image: &Reference) -> bool {
        image.name.strip_prefix(&self.0).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// Where a registry with this prefix keeps its copy. The origin's host stays in the path, so no two images clash.
    pub fn copy_of(&self, image: &Reference) -> Reference {
        let name = if self.covers(image) {
            image.name.clone()
        } else {
            format!("{self}/{}", image.name.replace(':', "-"))
        };
        Reference { name, ..image.clone() }
    }
}

/// The host and the rest, if the text names a host. Otherwise it is a path on Docker Hub.
pub(super) fn split_host(text: &str) -> Option<(&str, &str)> {
    text.split_once('/').filter(|(first, _)| looks_like_host(first))
}

fn looks_like_host(text: &str) -> bool {
    text.contains(['.', ':']) || text == "localhost"
}

fn is_host(text: &str) -> bool {
    let (name, port) = text.split_once(':').unwrap_or((text, "443"));
    port.parse::<u16>().is_ok() && name.to_ascii_lowercase().split('.').all(crate::is_dns_label)
}

fn is_path(text: &str) -> bool {
    let is_word = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_segment = |segment: &str| {
        segment.starts_with(is_word)
            && segment.ends_with(is_word)
            && segment.chars().all(|c| is_word(c) || "._-".contains(c))
    };
    text.split('/').all(is_segment) && !text.contains("..")
}

fn is_tag(text: &str) -> bool {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    text.len() <= 128 && text.starts_with(is_word) && text.chars().all(|c| is_word(c) || ".-".contains(c))
}

fn is_digest(text: &str) -> bool {
    let hex = text.strip_prefix("sha256:").filter(|hex| hex.len() == 64);
    let hex = hex.or(text.strip_prefix("sha512:").filter(|hex| hex.len() == 128));
    hex.is_some_and(|hex| hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f')))
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
        self.digest.iter().try_for_each(|digest| write!(f, "@{digest}"))
    }
}

impl fmt::Display for Prefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

macro_rules! as_text {
    ($($kind:ty),*) => {$(
        impl TryFrom<String> for $kind {
            type Error = Error;

            fn try_from(text: String) -> Result<Self, Error> {
                Self::parse(&text)
            }
        }

        impl From<$kind> for String {
            fn from(value: $kind) -> Self {
                value.to_string()
            }
        }
    )*};
}

as_text!(Reference, Prefix);
