//! Deciding where to get a chart or file, and verifying what comes.

use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use gco_aws::Aws;
use gco_chart::Chart;
use url::Url;

use crate::cloud::Cloud;
use crate::digest::{Blob, Digest};
use crate::error::shown;
use crate::location::{Location, filled, is_oci, join, parse_url};
use crate::mirror::Mirror;
use crate::reference::Reference;
use crate::session::Session;
use crate::{Access, ChartSource, Error, cache, index, limits, load, registry, version};

/// Gets charts and pinned files. It is cheap to make: the cache and connections belong to the process.
#[derive(Clone)]
pub struct Fetcher {
    cloud: Cloud,
    mirror: Option<Mirror>,
}

impl Fetcher {
    /// Without `aws`, the default credentials are loaded if S3, ECR or a secret reference needs them.
    /// `mirror` is an `https://`, `http://` or `s3://` URL; blank text counts as absent.
    pub fn new(aws: Option<Aws>, mirror: Option<&str>) -> Result<Self, Error> {
        Ok(Self { cloud: Cloud::new(aws), mirror: filled(mirror).map(Mirror::parse).transpose()? })
    }

    /// Sets the region and profile to load AWS with, if [`Fetcher::new`] was given none.
    #[must_use]
    pub fn with_aws_settings(mut self, region: Option<&str>, profile: Option<&str>) -> Self {
        (self.cloud.region, self.cloud.profile) = (region.map(str::to_owned), profile.map(str::to_owned));
        self
    }

    /// Downloads, verifies and loads a chart. Gives up after five minutes, and is safe to cancel sooner.
    pub async fn chart(&self, source: &ChartSource) -> Result<Arc<Chart>, Error> {
        if let Some(chart) = source.load_local() {
            return chart.map(Arc::new);
        }
        let location = source.to_string();
        let archive = in_time(&location, Box::pin(self.cached_archive(source))).await?;
        load::unpack(&archive.bytes, &location).map(Arc::new)
    }

    /// The packaged chart or zip itself, verified but not unpacked. A local folder has none.
    pub async fn archive(&self, source: &ChartSource) -> Result<Bytes, Error> {
        match source.local_path() {
            Some(path) => load::local_archive(path, source.digest).map(Bytes::from),
            None => Ok(in_time(&source.to_string(), Box::pin(self.cached_archive(source))).await?.bytes),
        }
    }

    /// Downloads a repository's `index.yaml`, and checks that it is one. The mirror is not used.
    pub async fn index(&self, repository: &str, access: &Access) -> Result<Bytes, Error> {
        let mut credentials = None;
        let site = parse_url("repository", repository.trim(), &mut credentials)?;
        let access = Access { credentials: access.credentials.clone().or(credentials), ..access.clone() };
        let url = join(&site, "index.yaml")?;
        let download =
            async { Session::open(&self.cloud, &site, &access).await?.download(&url, limits::INDEX).await };
        let content = in_time(&shown(&url), Box::pin(download)).await?;
        index::entries(&content, "").map_err(|problem| Error::malformed(&url, problem))?;
        Ok(content.into())
    }

    /// Downloads a file that must have exactly this size and SHA-256.
    pub async fn pinned(&self, url: &str, size: u64, sha256: &str) -> Result<Bytes, Error> {
        let digest = Digest::parse(sha256)?;
        let mut access = Access::default();
        let url = parse_url("URL", url.trim(), &mut access.credentials)?;
        limits::PINNED.check(size, &url)?;
        let (url, site, access) = match &self.mirror {
            Some(mirror) => (mirror.pinned(digest)?, &mirror.url, &mirror.access),
            None => (url.clone(), &url, &access),
        };
        let location = shown(&url);
        let wrong_size = |actual| Error::Mismatch {
            url: location.clone(),
            property: "size",
            expected: size.to_string(),
            actual,
        };
        let cached = cache::shared().get(digest);
        let download = async {
            let limit = limits::Limit { bytes: size, ..limits::PINNED };
            Session::open(&self.cloud, site, access).await?.download(&url, limit).await.map(Blob::new)
        };
        let blob = match cached {
            Some(blob) => blob,
            None => in_time(&location, Box::pin(download)).await.map_err(|error| match error {
                Error::TooLarge { .. } => wrong_size(format!("above {size}")),
                other => other,
            })?,
        };
        if blob.bytes.len() as u64 != size {
            return Err(wrong_size(blob.bytes.len().to_string()));
        }
        digest.check(blob.digest, &location)?;
        cache::shared().put(&blob);
        Ok(blob.bytes)
    }

    async fn cached_archive(&self, source: &ChartSource) -> Result<Blob, Error> {
        let key = self.cache_key(source);
        if let Some(blob) = key.and_then(|key| cache::shared().named(key, SystemTime::now())) {
            return Ok(blob);
        }
        let blob = match &self.mirror {
            Some(mirror) => self.mirrored(mirror, source).await?,
            None => self.direct(source).await?,
        };
        let mut cache = cache::shared();
        cache.put(&blob);
        if let Some(key) = key {
            cache.name(key, blob.digest, SystemTime::now());
        }
        Ok(blob)
    }

    /// A hash of the request, or `None` unless it names an exact version or digest. It covers the credentials, so
    /// that a caller without them is not served from the cache.
    fn cache_key(&self, source: &ChartSource) -> Option<Digest> {
        let is_exact = |version: &Option<String>| version.as_deref().is_some_and(version::is_exact);
        let (address, is_fixed) = match &source.location {
            Location::Repository { url, version, .. } => (url.as_str(), is_exact(version)),
            Location::Oci(reference) => ("", reference.manifest.is_some() || is_exact(&reference.version)),
            Location::Archive(url) => (url.as_str(), source.digest.is_some()),
            Location::Local(_) => return None,
        };
        let access = |access: &Access| {
            let user = access.credentials.as_ref().map(|user| (&user.username, &user.password));
            format!("{user:?} {:?} {}", access.ca, access.plain_http)
        };
        let mirror = self.mirror.as_ref().map(|mirror| (mirror.url.as_str(), access(&mirror.access)));
        let request = (source, address, source.digest, access(&source.access), mirror);
        is_fixed.then(|| Digest::of(format!("{request:?}").as_bytes()))
    }

    async fn direct(&self, source: &ChartSource) -> Result<Blob, Error> {
        let (access, pin) = (&source.access, source.digest);
        match &source.location {
            Location::Repository { url, name, version } => {
                let session = Session::open(&self.cloud, url, access).await?;
                listed(&session, source.index.as_deref(), name, version.as_deref(), pin).await
            }
            Location::Oci(reference) => {
                let session = Session::open(&self.cloud, &reference.site()?, access).await?;
                session.pull(reference, pin).await
            }
            Location::Archive(url) => Session::open(&self.cloud, url, access).await?.archive(url, pin).await,
            Location::Local(path) => {
                Err(Error::invalid("chart", format!("{} is not remote", path.display())))
            }
        }
    }

    async fn mirrored(&self, mirror: &Mirror, source: &ChartSource) -> Result<Blob, Error> {
        // An archive in S3 belongs to this deployment, as a CDK asset does, so the mirror has no copy.
        if matches!(&source.location, Location::Archive(url) if url.scheme() == "s3") {
            return self.direct(source).await;
        }
        let session = Session::open(&self.cloud, &mirror.url, &mirror.access).await?;
        match (&source.location, source.digest) {
            (Location::Repository { name, version, .. }, pin) => {
                listed(&session, None, name, version.as_deref(), pin).await
            }
            (Location::Oci(Reference { manifest: Some(manifest), .. }), pin) => {
                let blob = by_manifest(&session, mirror, *manifest).await?;
                pin.filter(|pin| pin != manifest)
                    .map_or(Ok(()), |pin| pin.check(blob.digest, &source.to_string()))?;
                Ok(blob)
            }
            (Location::Oci(reference), pin) => {
                match (
                    listed(&session, None, reference.chart_name(), reference.version.as_deref(), pin).await,
                    pin,
                ) {
                    (Err(mismatch @ Error::Mismatch { .. }), Some(manifest)) => {
                        by_manifest(&session, mirror, manifest)
                            .await
                            .map_err(|error| if error.is_transient() { error } else { mismatch })
                    }
                    (outcome, _) => outcome,
                }
            }
            (Location::Archive(_), Some(pin)) => session.archive(&mirror.pinned(pin)?, Some(pin)).await,
            (Location::Archive(url), None) => session.archive(&mirror.archive(url)?, None).await,
            (Location::Local(_), _) => self.direct(source).await,
        }
    }
}

/// A chart in the index of the session's repository, or in a `saved` copy of it.
async fn listed(
    session: &Session<'_>,
    saved: Option<&[u8]>,
    name: &str,
    wanted: Option<&str>,
    pin: Option<Digest>,
) -> Result<Blob, Error> {
    let repository = &session.site;
    let index_url = join(repository, "index.yaml")?;
    let entries = match saved {
        Some(saved) => index::entries(saved, name),
        None => index::entries(&session.download(&index_url, limits::INDEX).await?, name),
    };
    let entries = entries.map_err(|problem| Error::malformed(&index_url, problem))?;
    let label = format!("chart {name} in {}", shown(repository));
    let versions: Vec<&str> = entries.iter().map(|entry| entry.version.as_str()).collect();
    let entry = &entries[version::pick(&versions, wanted, &label)?];
    let Some(link) = &entry.url else {
        return Err(Error::malformed(&index_url, format!("it lists no URL for {name} {}", entry.version)));
    };
    let advertised = Digest::parse(&entry.digest).ok();
    let blob = if is_oci(link) {
        let mut reference = Reference::parse(link, None)?;
        reference.version.get_or_insert_with(|| entry.version.clone());
        session.pull(&reference, advertised).await?
    } else {
        session.archive(&join(repository, link)?, advertised).await?
    };
    pin.map_or(Ok(()), |pin| pin.check(blob.digest, &format!("version {} of {label}", entry.version)))?;
    Ok(blob)
}

/// Gets a chart that is pinned by its OCI manifest's digest. The mirror holds that manifest as a pinned file, and the
/// manifest gives the archive's digest.
async fn by_manifest(session: &Session<'_>, mirror: &Mirror, digest: Digest) -> Result<Blob, Error> {
    let url: Url = mirror.pinned(digest)?;
    let manifest = session.download(&url, limits::REGISTRY_REPLY).await?;
    digest.check(Digest::of(&manifest), &shown(&url))?;
    let layer = registry::chart_layer(&manifest, &url)?;
    session.archive(&mirror.pinned(layer)?, Some(layer)).await
}

async fn in_time<T>(location: &str, download: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    tokio::time::timeout(limits::TOTAL_TIMEOUT, download).await.unwrap_or_else(|_| {
        let cause = format!("it took over {} seconds", limits::TOTAL_TIMEOUT.as_secs());
        Err(Error::Network { url: location.to_owned(), cause })
    })
}
