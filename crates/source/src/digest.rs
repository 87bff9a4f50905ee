//! SHA-256 digests, as indexes, registries and catalogs spell them.

use std::fmt;

use aws_lc_rs::digest::{SHA256, digest};

use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Digest([u8; 32]);

impl Digest {
    pub(crate) fn of(content: &[u8]) -> Self {
        let mut bytes = [0; 32];
        bytes.copy_from_slice(digest(&SHA256, content).as_ref());
        Self(bytes)
    }

    /// Reads 64 hex digits, with or without `sha256:` before them.
    pub(crate) fn parse(text: &str) -> Result<Self, Error> {
        let mut bytes = [0; 32];
        match hex::decode_to_slice(text.strip_prefix("sha256:").unwrap_or(text), &mut bytes) {
            Ok(()) => Ok(Self(bytes)),
            Err(_) => Err(Error::invalid("digest", format!("{text:?} is not a SHA-256; give 64 hex digits"))),
        }
    }

    pub(crate) fn hex(&self) -> String {
        hex::encode(self.0)
    }

    /// Fails unless `actual`, the digest of what `location` holds, is this one.
    pub(crate) fn check(self, actual: Self, location: &str) -> Result<(), Error> {
        if self == actual {
            return Ok(());
        }
        let (expected, actual) = (self.to_string(), actual.to_string());
        Err(Error::Mismatch { url: location.to_owned(), property: "digest", expected, actual })
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sha256:{}", self.hex())
    }
}

/// Downloaded content with its digest.
#[derive(Clone)]
pub(crate) struct Blob {
    pub bytes: bytes::Bytes,
    pub digest: Digest,
}

impl Blob {
    pub(crate) fn new(mut content: Vec<u8>) -> Self {
        content.shrink_to_fit();
        Self { digest: Digest::of(&content), bytes: content.into() }
    }
}
