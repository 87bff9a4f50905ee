//! A mirror: one chart repository that stands in for every other.

use url::Url;

use crate::digest::Digest;
use crate::location::{join, parse_url};
use crate::{Access, Error};

#[derive(Clone)]
pub(crate) struct Mirror {
    pub url: Url,
    pub access: Access,
}

impl Mirror {
    pub(crate) fn parse(text: &str) -> Result<Self, Error> {
        let mut access = Access::default();
        let url = parse_url("mirror", text, &mut access.credentials)?;
        Ok(Self { url, access })
    }

    /// Where the mirror keeps content that is known by its digest.
    pub(crate) fn pinned(&self, digest: Digest) -> Result<Url, Error> {
        join(&self.url, &format!("sha256/{}", digest.hex()))
    }

    /// Where the mirror keeps an archive that is known only by its URL.
    pub(crate) fn archive(&self, original: &Url) -> Result<Url, Error> {
        join(&self.url, &format!("./{}", original.path().rsplit('/').next().unwrap_or_default()))
    }
}
