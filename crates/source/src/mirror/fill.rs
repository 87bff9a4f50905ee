//! Copies charts and pinned files into a mirror. It deletes nothing, so an earlier lock's charts stay for a rollback.

use std::fs;
use std::path::Path;

use bytes::Bytes;
use gco_aws::{Bucket, S3Url};
use gco_chart::Metadata;
use serde_json::{Value, json};

use super::store::Store;
use super::{Mirror, SIGNATURES_FORMAT, Signatures, archive_path, pinned_path, signatures_path};
use crate::digest::Digest;
use crate::found::Found;
use crate::index::{self, Annotations};
use crate::location::Location;
use crate::{ChartSource, Error, Fetcher, load};

/// A mirror that is being filled.
pub struct MirrorWriter {
    origins: Fetcher,
    /// Reads the mirror as a run would.
    copies: Fetcher,
    store: Store,
}

/// A chart or file that a mirror now holds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Mirrored {
    /// A chart's version.
    pub version: Option<String>,
    /// `sha256:` and the digest of the archive or file.
    pub digest: String,
    /// False if it was there already.
    pub copied: bool,
}

impl MirrorWriter {
    /// `place` is a folder, which is made if need be, or `s3://BUCKET[/PREFIX]`. `origins` downloads what it lacks.
    pub async fn open(origins: Fetcher, place: &str) -> Result<Self, Error> {
        let (store, mirror) = if place.starts_with("s3://") {
            let url: S3Url = place.parse().map_err(|error| Error::invalid("mirror", format!("{error}")))?;
            let aws = origins.cloud.aws(None).await.map_err(|error| Error::aws(place, &error))?;
            let prefix =
                url.key.trim_end_matches('/').split_terminator('/').map(|part| format!("{part}/")).collect();
            (Store::Bucket(Bucket::new(aws, url.bucket), prefix), Mirror::parse(place)?)
        } else if place.contains("://") || place.trim().is_empty() {
            return Err(Error::invalid(
                "mirror",
                "it can be written only to a folder, or to s3://BUCKET/PREFIX",
            ));
        } else {
            let store = Store::Folder(place.into());
            fs::create_dir_all(place).map_err(|error| store.failed("", error))?;
            (store, Mirror::in_folder(Path::new(place))?)
        };
        // Before any download, so that a wrong bucket or a foreign file is reported once.
        read_index(&store, store.get(index::FILE).await?.as_deref())?;
        let copies = Fetcher { mirror: Some(Mirror { by_name_too: false, ..mirror }), ..origins.clone() };
        Ok(Self { origins, copies, store })
    }

    /// Copies a remote chart, with its manifest and signatures. A sound copy of a fixed version spares the download.
    pub async fn chart(&self, source: &ChartSource) -> Result<Mirrored, Error> {
        let copy = match source.is_fixed() {
            true => self.copies.find(source, true).await.ok(),
            false => None,
        };
        let is_there = copy.is_some();
        let found = match copy {
            Some(found) => found,
            None => self.origins.find(source, true).await?,
        };
        let chart = load::unpack(&found.archive.bytes, &source.to_string())?;
        let version = found.version.clone().unwrap_or_else(|| chart.metadata().version.clone());
        let copied = !is_there && self.add(source, &found, chart.metadata(), &version).await?;
        Ok(Mirrored { version: Some(version), digest: found.archive.digest.to_string(), copied })
    }

    /// Copies a file that must have exactly this size and SHA-256.
    pub async fn pinned(&self, url: &str, size: u64, sha256: &str) -> Result<Mirrored, Error> {
        let digest = Digest::parse(sha256)?;
        let path = pinned_path(digest);
        let is_there = self.store.get(&path).await?.is_some_and(|content| Digest::of(&content) == digest);
        let copied =
            !is_there && self.store.put(&path, &self.origins.pinned(url, size, sha256).await?).await?;
        Ok(Mirrored { version: None, digest: digest.to_string(), copied })
    }

    /// Writes the index last, so that it never names what is missing.
    async fn add(
        &self,
        source: &ChartSource,
        found: &Found,
        chart: &Metadata,
        version: &str,
    ) -> Result<bool, Error> {
        let mut wrote = false;
        for blob in [&found.archive].into_iter().chain(&found.manifests) {
            wrote |= self.store.put(&pinned_path(blob.digest), &blob.bytes).await?;
        }
        if let Some(manifest) = found.manifest().filter(|_| !found.signatures.is_empty()) {
            let file = json!(Signatures { version: SIGNATURES_FORMAT, signatures: found.signatures.clone() });
            wrote |= self.store.put(&signatures_path(manifest), &file.to_string().into()).await?;
        }
        if matches!(source.location, Location::Archive(_)) && source.digest.is_none() {
            wrote |= self.store.put(&archive_path(source), &found.archive.bytes).await?;
        }
        let Some((name, _)) = source.listing() else { return Ok(wrote) };
        let manifest = found.manifest().map(|digest| digest.to_string()).unwrap_or_default();
        let entry = json!({
            "apiVersion": chart.api_version,
            "name": name,
            "version": version,
            "digest": found.archive.digest.hex(),
            "urls": [pinned_path(found.archive.digest)],
            "annotations": Annotations { origin: source.origin(), manifest },
        });
        Ok(self.store.edit(index::FILE, |old| self.with_entry(old, name, &entry)).await? || wrote)
    }

    fn with_entry(&self, old: Option<&[u8]>, name: &str, entry: &Value) -> Result<Bytes, Error> {
        let mut index = read_index(&self.store, old)?;
        let mut entries = index["entries"][name].as_array().cloned().unwrap_or_default();
        let is_same_version = |other: &&Value| {
            other["version"] == entry["version"]
                && other["annotations"][index::ORIGIN] == entry["annotations"][index::ORIGIN]
        };
        // Of a version that was published twice, the last copy counts.
        if let Some(old) = old.filter(|_| entries.iter().rfind(is_same_version) == Some(entry)) {
            return Ok(Bytes::copy_from_slice(old));
        }
        entries.retain(|other| other != entry);
        entries.push(entry.clone());
        index["entries"][name] = entries.into();
        gco_yaml::to_string(&index).map(Bytes::from).map_err(|error| self.store.failed(index::FILE, error))
    }
}

/// The whole index, whose `entries` is a map or null.
fn read_index(store: &Store, content: Option<&[u8]>) -> Result<Value, Error> {
    let Some(content) = content else { return Ok(json!({"apiVersion": "v1", "entries": {}})) };
    let index = gco_yaml::decode_text(content).ok().and_then(|text| gco_yaml::from_str(&text).ok());
    let is_index = |index: &Value| {
        index["entries"].is_object() || index["entries"].is_null() && index["apiVersion"] == "v1"
    };
    index.filter(is_index).ok_or_else(|| {
        store.failed(
            index::FILE,
            "it is not a chart repository's index; move it away, or choose another place",
        )
    })
}
