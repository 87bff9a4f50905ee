//! Reading and writing manifests and indexes, whose bytes never change on the way.

use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap};
use reqwest::{Method, RequestBuilder};
use serde::Deserialize;

use super::fault::Fault;
use super::remote::Remote;
use crate::Error;
use crate::digest::{Blob, Digest};
use crate::error::shown;

pub(super) const OCI_INDEX: &str = "application/vnd.oci.image.index.v1+json";
const OCI_MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const ACCEPTED: [&str; 4] = [
    OCI_INDEX,
    OCI_MANIFEST,
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
];

pub(super) struct Manifest {
    pub content: Blob,
    pub media_type: String,
    /// The manifests that it lists.
    pub children: Vec<Part>,
    /// Its configuration and layers, without those that may not be distributed.
    pub blobs: Vec<Part>,
}

#[derive(Clone, Copy)]
pub(super) struct Part {
    pub digest: Digest,
    pub size: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fields {
    schema_version: Option<u32>,
    media_type: Option<String>,
    manifests: Option<Vec<Descriptor>>,
    config: Option<Descriptor>,
    layers: Option<Vec<Descriptor>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Descriptor {
    #[serde(default)]
    media_type: String,
    digest: String,
    size: u64,
}

impl Manifest {
    /// `served_as` is the media type to use if the manifest names none.
    pub(super) fn parse(content: Blob, served_as: Option<&str>) -> Result<Self, &'static str> {
        let unknown = "it is not an OCI or Docker manifest; check that the name is an image's";
        let fields: Fields = serde_json::from_slice(&content.bytes).map_err(|_| unknown)?;
        match fields.schema_version {
            Some(1) => {
                return Err("it is a Docker schema 1 manifest, which cannot be copied with its digest; \
                     use a newer image, or push this one again with a current tool");
            }
            Some(2) if fields.manifests.is_some() || fields.config.is_some() => {}
            _ => return Err(unknown),
        }
        let by_shape = if fields.manifests.is_some() { OCI_INDEX } else { OCI_MANIFEST };
        let served_as = served_as.filter(|kind| ACCEPTED.contains(kind));
        let media_type = fields.media_type.unwrap_or_else(|| served_as.unwrap_or(by_shape).to_owned());
        // A build cache's index lists layers.
        let (children, listed): (Vec<_>, Vec<_>) =
            fields.manifests.into_iter().flatten().partition(Descriptor::is_manifest);
        let blobs = fields.config.into_iter().chain(fields.layers.into_iter().flatten()).chain(listed);
        Ok(Self {
            content,
            media_type,
            children: children.into_iter().map(Descriptor::part).collect::<Result<_, _>>()?,
            blobs: blobs.filter(|blob| !blob.is_foreign()).map(Descriptor::part).collect::<Result<_, _>>()?,
        })
    }

    pub(super) fn digest(&self) -> Digest {
        self.content.digest
    }
}

impl Descriptor {
    fn is_manifest(&self) -> bool {
        self.media_type.is_empty() || self.media_type.contains(".manifest.") || self.media_type == OCI_INDEX
    }

    fn is_foreign(&self) -> bool {
        self.media_type.contains(".rootfs.foreign.") || self.media_type.contains(".layer.nondistributable.")
    }

    fn part(self) -> Result<Part, &'static str> {
        let digest =
            Digest::parse(&self.digest).map_err(|_| "it names a part by a digest that is not a SHA-256")?;
        Ok(Part { digest, size: self.size })
    }
}

impl Part {
    pub(super) fn check_size(self, actual: u64, location: &str) -> Result<(), Error> {
        match actual == self.size {
            true => Ok(()),
            false => Err(self.wrong_size(actual.to_string(), location)),
        }
    }

    pub(super) fn wrong_size(self, actual: String, location: &str) -> Error {
        Error::Mismatch {
            url: location.to_owned(),
            property: "size",
            expected: self.size.to_string(),
            actual,
        }
    }
}

impl Remote<'_> {
    /// The digest that a tag or a digest names, by HEAD where that tells: Docker Hub counts each GET as a pull.
    pub(super) async fn resolve(&self, name: &str) -> Result<Digest, Fault> {
        let url = self.url(&format!("manifests/{name}"))?;
        let response = self.site.retry(|| self.send(Method::HEAD, &url, &accept)).await?;
        match as_digest(name).or_else(|| advertised(response.headers())) {
            Some(digest) => Ok(digest),
            None => Ok(Digest::of(&self.read(&url, &accept).await?.1)),
        }
    }

    pub(super) async fn manifest(&self, digest: Digest) -> Result<Manifest, Fault> {
        let url = self.url(&format!("manifests/{digest}"))?;
        let (headers, body) = self.read(&url, &accept).await?;
        let content = Blob::new(body);
        let checked = digest.check(content.digest, &shown(&url));
        let served_as = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
        // What it is comes first, since the digest of a schema 1 manifest is not that of its bytes.
        let manifest =
            Manifest::parse(content, served_as).map_err(|problem| Error::malformed(&url, problem))?;
        Ok(checked.map(|()| manifest)?)
    }

    /// `name` is a tag, or the manifest's digest.
    pub(super) async fn put_manifest(&self, name: &str, manifest: &Manifest) -> Result<(), Fault> {
        let url = self.url(&format!("manifests/{name}"))?;
        let (kind, bytes) = (&manifest.media_type, &manifest.content.bytes);
        let fill = |put: RequestBuilder| put.header(CONTENT_TYPE, kind).body(bytes.clone());
        let response = match self.site.retry(|| self.send(Method::PUT, &url, &fill)).await {
            // An immutable tag refuses even its own manifest, as after a try whose answer was lost.
            Err(Fault { status: Some(_), .. })
                if self.resolve(name).await.ok() == Some(manifest.digest()) =>
            {
                return Ok(());
            }
            response => response?,
        };
        match advertised(response.headers()).filter(|stored| *stored != manifest.digest()) {
            Some(stored) => Err(Fault::new(format!(
                "{} stored {} as {stored}; use a registry that does not convert manifests",
                shown(&url),
                manifest.digest()
            ))),
            None => Ok(()),
        }
    }
}

fn accept(request: RequestBuilder) -> RequestBuilder {
    request.header(ACCEPT, ACCEPTED.join(", "))
}

fn advertised(headers: &HeaderMap) -> Option<Digest> {
    as_digest(headers.get("docker-content-digest")?.to_str().ok()?)
}

/// 64 hex digits alone are a tag.
fn as_digest(text: &str) -> Option<Digest> {
    Digest::parse(text.strip_prefix("sha256:")?).ok()
}
