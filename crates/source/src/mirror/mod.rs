//! A mirror: one chart repository that stands in for every other. `docs/mirror.md` gives its layout.

mod fill;
mod store;

use std::path::Path;

use serde::{Deserialize, Serialize};
use url::Url;

pub use self::fill::{MirrorWriter, Mirrored};
use crate::digest::{Blob, Digest};
use crate::error::shown;
use crate::found::{self, Found};
use crate::index::Entry;
use crate::location::{Location, join, parse_url};
use crate::reference::Reference;
use crate::session::Session;
use crate::signature::Signature;
use crate::{Access, ChartSource, Error, limits, repository};

const SIGNATURES_FORMAT: u32 = 1;

#[derive(Clone)]
pub(crate) struct Mirror {
    pub url: Url,
    pub access: Access,
    /// Whether a chart that was put there by hand, and so is known by its name alone, counts.
    by_name_too: bool,
}

/// The file that holds a manifest's signatures.
#[derive(Serialize, Deserialize)]
struct Signatures {
    version: u32,
    signatures: Vec<Signature>,
}

/// Where content that is known by its digest is kept.
fn pinned_path(digest: Digest) -> String {
    format!("sha256/{}", digest.hex())
}

/// Where an archive that is known only by its URL is kept.
fn archive_path(source: &ChartSource) -> String {
    format!("archives/{}", Digest::of(source.origin().as_bytes()).hex())
}

fn signatures_path(manifest: Digest) -> String {
    format!("signatures/{}", manifest.hex())
}

impl Mirror {
    pub(crate) fn parse(text: &str) -> Result<Self, Error> {
        let mut access = Access::default();
        let url = parse_url("mirror", text, &mut access.credentials)?;
        Ok(Self { url, access, by_name_too: true })
    }

    pub(crate) fn in_folder(path: &Path) -> Result<Self, Error> {
        let url = path
            .canonicalize()
            .ok()
            .filter(|path| path.is_dir())
            .and_then(|path| Url::from_directory_path(path).ok());
        let problem = || {
            format!("there is no folder {}; give one, or an https://, http:// or s3:// URL", path.display())
        };
        Ok(Self {
            url: url.ok_or_else(|| Error::invalid("mirror", problem()))?,
            access: Access::default(),
            by_name_too: true,
        })
    }

    pub(crate) fn pinned(&self, digest: Digest) -> Result<Url, Error> {
        join(&self.url, &pinned_path(digest))
    }

    /// The mirror's copy of a remote chart. `signed` asks for its signatures too.
    pub(crate) async fn chart(
        &self,
        session: &Session<'_>,
        source: &ChartSource,
        signed: bool,
    ) -> Result<Found, Error> {
        let pin = source.digest;
        let mut found = match (&source.location, source.listing()) {
            (Location::Oci(Reference { manifest: Some(manifest), .. }), _) => {
                self.by_manifest(session, *manifest).await?
            }
            (location, Some((name, wanted))) => {
                let listed = self.listed(session, source, name, wanted, signed).await;
                match (location, listed, pin) {
                    (Location::Oci(_), Err(mismatch @ Error::Mismatch { .. }), Some(manifest)) => {
                        or_else(Err(mismatch), self.by_manifest(session, manifest)).await?
                    }
                    (_, listed, _) => listed?,
                }
            }
            _ => Found::new(self.archive(session, source).await?),
        };
        found.check(pin, &source.to_string())?;
        if let Some(manifest) = found.manifest().filter(|_| signed) {
            found.signatures = self.signatures(session, manifest).await?;
        }
        Ok(found)
    }

    /// The entries that were copied from this publisher, the last copy first, and those that name no publisher.
    pub(crate) async fn entries(
        &self,
        session: &Session<'_>,
        source: &ChartSource,
        name: &str,
    ) -> Result<(Vec<Entry>, Vec<Entry>), Error> {
        let (origin, all) = (source.origin(), repository::entries(session, None, name).await?);
        let (mut copied, mut by_name): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|entry| entry.annotations.origin == origin);
        copied.reverse();
        by_name.retain(|entry| self.by_name_too && entry.annotations.origin.is_empty());
        Ok((copied, by_name))
    }

    async fn listed(
        &self,
        session: &Session<'_>,
        source: &ChartSource,
        name: &str,
        wanted: Option<&str>,
        signed: bool,
    ) -> Result<Found, Error> {
        let (pin, label) = (source.digest, repository::label(session, name));
        let (copied, by_name) = self.entries(session, source, name).await?;
        let entry = match repository::choose(&copied, wanted, pin, &label) {
            Err(_) if !by_name.is_empty() => repository::choose(&by_name, wanted, pin, &label),
            chosen => chosen,
        };
        let entry = entry.map_err(|error| match error {
            Error::NotFound(problem) => {
                Error::NotFound(format!("{problem}; `gco addons mirror` copies it from {}", source.origin()))
            }
            other => other,
        })?;
        let mut found = repository::download(session, entry, name).await?;
        let manifest = Digest::parse(&entry.annotations.manifest).ok();
        if let Some(manifest) = manifest.filter(|manifest| signed || pin == Some(*manifest)) {
            // The index is not signed, so the manifest must itself lead to the archive.
            let (layer, manifests) = self.layer_of(session, manifest).await?;
            layer.check(found.archive.digest, &label)?;
            found.manifests = manifests;
        }
        found.check(pin, &format!("version {} of {label}", entry.version))?;
        Ok(found)
    }

    async fn archive(&self, session: &Session<'_>, source: &ChartSource) -> Result<Blob, Error> {
        let pin = source.digest;
        let copied = join(&self.url, &pin.map_or_else(|| archive_path(source), pinned_path))?;
        let copied = session.archive(&copied, pin).await;
        match (&source.location, &copied) {
            (Location::Archive(url), Err(error)) if self.by_name_too && !error.is_transient() => {
                let name = url.path().rsplit('/').next().unwrap_or_default();
                let named = join(&self.url, &format!("./{name}"))?;
                let named = session.archive(&named, pin);
                if pin.is_some() { or_else(copied, named).await } else { named.await }
            }
            _ => copied,
        }
    }

    async fn by_manifest(&self, session: &Session<'_>, digest: Digest) -> Result<Found, Error> {
        let (layer, manifests) = self.layer_of(session, digest).await?;
        Ok(Found { manifests, ..Found::new(session.archive(&self.pinned(layer)?, Some(layer)).await?) })
    }

    async fn layer_of(&self, session: &Session<'_>, top: Digest) -> Result<(Digest, Vec<Blob>), Error> {
        let manifest = |digest: Digest| async move {
            let url = self.pinned(digest)?;
            let manifest = Blob::new(session.download(&url, limits::REGISTRY_REPLY).await?);
            digest.check(manifest.digest, &shown(&url)).map(|()| manifest)
        };
        // Of an index's manifests, a mirror holds only the chart's.
        let if_held = |digest| async move {
            match manifest(digest).await {
                Err(error) if !error.is_transient() => Ok(None),
                held => held.map(Some),
            }
        };
        found::chart_layer(manifest(top).await?, &self.pinned(top)?, if_held).await
    }

    /// Without the right to list a bucket, a missing file reads as a denial. So any lasting error means none.
    async fn signatures(&self, session: &Session<'_>, manifest: Digest) -> Result<Vec<Signature>, Error> {
        let url = join(&self.url, &signatures_path(manifest))?;
        let file = match session.download(&url, limits::REGISTRY_REPLY).await {
            Err(error) if !error.is_transient() => return Ok(Vec::new()),
            file => serde_json::from_slice::<Signatures>(&file?).ok(),
        };
        let problem = "it is damaged, or from a later gco; upgrade gco, or run `gco addons mirror` again";
        let file = file.filter(|file| file.version == SIGNATURES_FORMAT);
        file.map(|file| file.signatures).ok_or_else(|| Error::malformed(&url, problem))
    }
}

/// `second` if it succeeds or may later, and otherwise `first`.
async fn or_else<T>(
    first: Result<T, Error>,
    second: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    match second.await {
        Err(error) if !error.is_transient() => first,
        second => second,
    }
}
