//! Deciding where to get a chart or file, and verifying what comes.

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use gco_aws::Aws;
use gco_chart::Chart;

use crate::cloud::Cloud;
use crate::digest::{Blob, Digest};
use crate::error::shown;
use crate::found::Found;
use crate::location::{Location, filled, join, parse_url};
use crate::mirror::Mirror;
use crate::reference::Reference;
use crate::session::Session;
use crate::signature::{self, Keys};
use crate::{Access, ChartSource, Error, Pin, cache, index, limits, load, repository, version};

type Download<'a> = std::pin::Pin<Box<dyn Future<Output = Result<Found, Error>> + Send + 'a>>;

/// Gets charts and pinned files. It is cheap to make: the cache and connections belong to the process.
#[derive(Clone)]
pub struct Fetcher {
    pub(crate) cloud: Cloud,
    pub(crate) mirror: Option<Mirror>,
}

impl Fetcher {
    /// Without `aws`, the default credentials are loaded if S3, ECR or a secret reference needs them.
    /// `mirror` is an `https://`, `http://` or `s3://` URL; blank text counts as absent.
    pub fn new(aws: Option<Aws>, mirror: Option<&str>) -> Result<Self, Error> {
        Ok(Self { cloud: Cloud::new(aws), mirror: filled(mirror).map(Mirror::parse).transpose()? })
    }

    /// Uses a mirror in a folder on this machine.
    pub fn with_mirror_folder(self, folder: &Path) -> Result<Self, Error> {
        Ok(Self { mirror: Some(Mirror::in_folder(folder)?), ..self })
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
        load::unpack(&self.cached_archive(source).await?.bytes, &source.to_string()).map(Arc::new)
    }

    /// The packaged chart or zip itself, verified but not unpacked. A local folder has none.
    pub async fn archive(&self, source: &ChartSource) -> Result<Bytes, Error> {
        match source.local_path() {
            Some(path) => load::local_archive(path, source.digest).map(Bytes::from),
            None => Ok(self.cached_archive(source).await?.bytes),
        }
    }

    /// Downloads a remote chart, and says which version and bytes it is.
    pub async fn pin(&self, source: &ChartSource) -> Result<Pin, Error> {
        // A mirror reads a chart's manifest only along with its signatures.
        let found = self.find(source, self.mirror.is_some()).await?;
        let chart = load::unpack(&found.archive.bytes, &source.to_string())?;
        Ok(Pin {
            manifest: found.manifest().map(|digest| digest.to_string()),
            digest: found.archive.digest.to_string(),
            version: found.version.unwrap_or_else(|| chart.metadata().version.clone()),
        })
    }

    /// The published versions of a chart, oldest first, with prereleases. An archive or a folder has none.
    pub async fn versions(&self, source: &ChartSource) -> Result<Vec<String>, Error> {
        let Some((name, _)) = source.listing() else { return Ok(Vec::new()) };
        let list = async {
            let session = self.session(source).await?;
            let entries = match (&self.mirror, &source.location) {
                (Some(mirror), _) => {
                    let (copied, by_name) = mirror.entries(&session, source, name).await?;
                    if copied.is_empty() { by_name } else { copied }
                }
                (None, Location::Oci(reference)) => return session.tags(reference).await,
                (None, _) => repository::entries(&session, source.index.as_deref(), name).await?,
            };
            Ok(entries.into_iter().map(|entry| entry.version).collect())
        };
        in_time(&source.to_string(), Box::pin(list)).await.map(version::sorted)
    }

    /// Downloads a repository's `index.yaml`, and checks that it is one. The mirror is not used.
    pub async fn index(&self, repository: &str, access: &Access) -> Result<Bytes, Error> {
        let mut credentials = None;
        let site = parse_url("repository", repository.trim(), &mut credentials)?;
        let access = Access { credentials: access.credentials.clone().or(credentials), ..access.clone() };
        let url = join(&site, index::FILE)?;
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
        let blob = self.find(source, false).await?.archive;
        let mut cache = cache::shared();
        cache.put(&blob);
        if let Some(key) = key {
            cache.name(key, blob.digest, SystemTime::now());
        }
        Ok(blob)
    }

    /// A hash of the request, or `None` unless it names an exact version or digest. It covers the credentials and the
    /// keys, so that a caller without them, or with others, is not served from the cache.
    fn cache_key(&self, source: &ChartSource) -> Option<Digest> {
        let address = match &source.location {
            Location::Repository { url, .. } | Location::Archive(url) => url.as_str(),
            Location::Oci(_) | Location::Local(_) => "",
        };
        let access = |access: &Access| {
            let user = access.credentials.as_ref().map(|user| (&user.username, &user.password));
            format!("{user:?} {:?} {}", access.ca, access.plain_http)
        };
        let mirror = self.mirror.as_ref().map(|mirror| (mirror.url.as_str(), access(&mirror.access)));
        let request = (source, address, source.digest, access(&source.access), &source.keys, mirror);
        source.is_fixed().then(|| Digest::of(format!("{request:?}").as_bytes()))
    }

    /// Downloads a remote chart, and checks its pin and its signature. `signed` asks for signatures that no key needs.
    ///
    /// Its type is erased, since it nests too deep for the compiler within a caller's.
    pub(crate) fn find<'a>(&'a self, source: &'a ChartSource, signed: bool) -> Download<'a> {
        Box::pin(self.download(source, signed))
    }

    async fn download(&self, source: &ChartSource, signed: bool) -> Result<Found, Error> {
        let location = source.to_string();
        let download = async {
            let (session, signed) = (self.session(source).await?, signed || source.keys.is_some());
            let found = match self.mirror.as_ref().filter(|_| source.is_mirrored()) {
                Some(mirror) => Box::pin(mirror.chart(&session, source, signed)).await?,
                None => Box::pin(direct(&session, source, signed)).await?,
            };
            let Some(keys) = &source.keys else { return Ok(found) };
            let keys =
                Keys::parse(&self.cloud.resolve_text(keys, &format!("the key for {location}")).await?)?;
            let manifest = found.manifest().ok_or_else(|| Error::Signature {
                chart: location.clone(),
                problem: "the mirror has no signature for it; `gco addons mirror` copies those".into(),
            })?;
            signature::verify(&found.signatures, &keys, manifest, &location).map(|()| found)
        };
        in_time(&location, Box::pin(download)).await
    }

    /// A session with the mirror if that stands in for the chart, and otherwise with the chart's own site.
    async fn session(&self, source: &ChartSource) -> Result<Session<'_>, Error> {
        let (site, access) = match (self.mirror.as_ref().filter(|_| source.is_mirrored()), &source.location) {
            (Some(mirror), _) => (mirror.url.clone(), &mirror.access),
            (None, Location::Repository { url, .. } | Location::Archive(url)) => {
                (url.clone(), &source.access)
            }
            (None, Location::Oci(reference)) => (reference.site()?, &source.access),
            (None, Location::Local(path)) => {
                return Err(Error::invalid("chart", format!("{} is not remote", path.display())));
            }
        };
        Session::open(&self.cloud, &site, access).await
    }
}

async fn direct(session: &Session<'_>, source: &ChartSource, signed: bool) -> Result<Found, Error> {
    let pin = source.digest;
    match &source.location {
        Location::Repository { name, version, .. } => {
            let entries = repository::entries(session, source.index.as_deref(), name).await?;
            let label = repository::label(session, name);
            let entry = repository::choose(&entries, version.as_deref(), pin, &label)?;
            let found = repository::download(session, entry, name).await?;
            found.check(pin, &format!("version {} of {label}", entry.version)).map(|()| found)
        }
        Location::Oci(reference) if source.locked_manifest.is_some() => {
            let locked = Reference { version: None, manifest: source.locked_manifest, ..reference.clone() };
            Ok(Found { version: reference.version.clone(), ..session.pull(&locked, pin, signed).await? })
        }
        Location::Oci(reference) => session.pull(reference, pin, signed).await,
        Location::Archive(_) | Location::Local(_) => {
            session.archive(&session.site, pin).await.map(Found::new)
        }
    }
}

async fn in_time<T>(location: &str, download: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    tokio::time::timeout(limits::TOTAL_TIMEOUT, download).await.unwrap_or_else(|_| {
        let cause = format!("it took over {} seconds", limits::TOTAL_TIMEOUT.as_secs());
        Err(Error::Network { url: location.to_owned(), cause })
    })
}
