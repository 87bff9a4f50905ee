//! Pulling a chart from an OCI registry.
//!
//! oci-client models the manifest. The requests go through [`Http`], because oci-client reads tokens,
//! manifests and tag lists without a size limit, and cannot follow a list's `Link`.

use oci_client::manifest::{OciImageIndex, OciImageManifest};
use reqwest::header::LINK;
use url::Url;

use crate::digest::{Blob, Digest};
use crate::error::shown;
use crate::http::{Http, Login, Reply, Request, Secret};
use crate::limits::{self, Limit};
use crate::reference::Reference;
use crate::{Credentials, Error, cache, token, version};

const CHART_LAYERS: [&str; 2] =
    ["application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"];
const MANIFESTS: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
                         application/vnd.docker.distribution.manifest.v2+json";
const MAX_TAG_PAGES: usize = 1000;
const MAX_TAGS: usize = 200_000;

/// One repository of a registry, logged in.
pub(crate) struct Registry<'a> {
    http: &'a Http,
    reference: &'a Reference,
    /// `scheme://host/v2/repository/`
    base: Url,
    login: Option<Login>,
}

impl<'a> Registry<'a> {
    pub(crate) async fn open(
        http: &'a Http,
        reference: &'a Reference,
        credentials: Option<Credentials>,
        plain_http: bool,
    ) -> Result<Self, Error> {
        let plain_http = plain_http || (reference.is_loopback() && speaks_plain_http(http, reference).await);
        let base = endpoint(reference, plain_http, &format!("{}/", reference.repository))?;
        let secret = match credentials {
            Some(Credentials { username, password }) if username.is_empty() => Some(Secret::Bearer(password)),
            credentials => {
                let root = endpoint(reference, plain_http, "")?;
                let token = token::for_pull(http, &root, reference, credentials.as_ref()).await?;
                token.map(Secret::Bearer).or(credentials.map(Secret::Basic))
            }
        };
        let login = secret.map(|secret| Login { origin: base.origin(), secret });
        Ok(Self { http, reference, base, login })
    }

    /// The chart's archive. `pin` is the digest of the archive or of its manifest.
    pub(crate) async fn pull(&self, pin: Option<Digest>) -> Result<Blob, Error> {
        let (url, manifest) = self.manifest().await?;
        let layer = match chart_layer(&manifest.bytes, &url) {
            Ok(layer) => layer,
            Err(error) => self.layer_behind_index(&manifest).await?.ok_or(error)?,
        };
        if let Some(pin) = pin.filter(|pin| *pin != manifest.digest) {
            pin.check(layer, &self.reference.to_string())?;
        }
        if let Some(blob) = cache::shared().get(layer) {
            return Ok(blob);
        }
        self.by_digest("blobs", layer, limits::ARCHIVE).await
    }

    async fn manifest(&self) -> Result<(Url, Blob), Error> {
        if let Some(digest) = self.reference.manifest {
            self.check_tag_agrees(digest).await?;
            let manifest = self.by_digest("manifests", digest, limits::REGISTRY_REPLY).await?;
            return Ok((self.url(&format!("manifests/{digest}"))?, manifest));
        }
        let tag = match self.reference.tag() {
            Some(tag) => tag,
            None => self.pick_tag().await?,
        };
        let url = self.url(&format!("manifests/{tag}"))?;
        let reply = self.get(&url, limits::REGISTRY_REPLY).await?;
        let manifest = Blob::new(reply.body);
        let header = reply.headers.get("docker-content-digest");
        if let Some(advertised) = header.and_then(|value| Digest::parse(value.to_str().ok()?).ok()) {
            advertised.check(manifest.digest, &shown(&url))?;
        }
        Ok((url, manifest))
    }

    /// As in Helm, a tag beside a digest need not exist, but must not name something else.
    async fn check_tag_agrees(&self, digest: Digest) -> Result<(), Error> {
        let Some(tag) = self.reference.tag() else { return Ok(()) };
        let url = self.url(&format!("manifests/{tag}"))?;
        match self.get(&url, limits::REGISTRY_REPLY).await {
            Ok(reply) => digest.check(Digest::of(&reply.body), &shown(&url)),
            Err(Error::Status { status: 404, .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// A tag may name an index that lists the chart beside images or attestations.
    async fn layer_behind_index(&self, index: &Blob) -> Result<Option<Digest>, Error> {
        let Ok(index) = serde_json::from_slice::<OciImageIndex>(&index.bytes) else { return Ok(None) };
        for digest in index.manifests.iter().filter_map(|entry| Digest::parse(&entry.digest).ok()).take(32) {
            let manifest = self.by_digest("manifests", digest, limits::REGISTRY_REPLY).await?;
            if let Ok(layer) = chart_layer(&manifest.bytes, &self.base) {
                return Ok(Some(layer));
            }
        }
        Ok(None)
    }

    async fn pick_tag(&self) -> Result<String, Error> {
        let versions: Vec<String> = self.tags().await?.iter().map(|tag| tag.replace('_', "+")).collect();
        // Helm considers only strict versions here, so no `v1.2.3` and no `1.2`.
        let is_strict = |text: &&str| !text.starts_with('v') && version::is_exact(text);
        let versions: Vec<&str> = versions.iter().map(String::as_str).filter(is_strict).collect();
        let name = format!("oci://{}/{}", self.reference.registry, self.reference.repository);
        let picked = version::pick(&versions, self.reference.version.as_deref(), &name)?;
        Ok(versions[picked].replace('+', "_"))
    }

    async fn tags(&self) -> Result<Vec<String>, Error> {
        #[derive(serde::Deserialize)]
        struct Page {
            tags: Option<Vec<String>>,
        }
        let (mut url, mut tags) = (self.url("tags/list")?, Vec::new());
        for _ in 0..MAX_TAG_PAGES {
            let reply = self.get(&url, limits::REGISTRY_REPLY).await?;
            let page: Page = serde_json::from_slice(&reply.body)
                .map_err(|_| Error::malformed(&url, "it is not a tag list"))?;
            tags.extend(page.tags.into_iter().flatten());
            let links = reply.headers.get_all(LINK);
            match links.iter().find_map(|link| url.join(next_link(link.to_str().ok()?)?).ok()) {
                Some(_) if tags.len() > MAX_TAGS => break,
                Some(next) => url = next,
                None => return Ok(tags),
            }
        }
        let problem = format!(
            "it is past the limit of {MAX_TAGS} tags or {MAX_TAG_PAGES} pages; name an exact version"
        );
        Err(Error::malformed(&url, problem))
    }

    async fn by_digest(&self, kind: &str, digest: Digest, limit: Limit) -> Result<Blob, Error> {
        let url = self.url(&format!("{kind}/{digest}"))?;
        let blob = Blob::new(self.get(&url, limit).await?.body);
        digest.check(blob.digest, &shown(&url))?;
        Ok(blob)
    }

    async fn get(&self, url: &Url, limit: Limit) -> Result<Reply, Error> {
        let is_manifest =
            url.path_segments().and_then(|mut segments| segments.nth_back(1)) == Some("manifests");
        let accept = if is_manifest { MANIFESTS } else { "*/*" };
        self.http.get(&Request { url, login: self.login.as_ref(), limit, accept }).await
    }

    fn url(&self, path: &str) -> Result<Url, Error> {
        self.base.join(path).map_err(|error| Error::invalid("OCI reference", error.to_string()))
    }
}

/// The digest of the chart's archive in a manifest.
pub(crate) fn chart_layer(manifest: &[u8], url: &Url) -> Result<Digest, Error> {
    let not_a_chart =
        || Error::malformed(url, "it is not the manifest of a Helm chart; publish one with `helm push`");
    let manifest: OciImageManifest = serde_json::from_slice(manifest).map_err(|_| not_a_chart())?;
    let layer = manifest.layers.iter().find(|layer| CHART_LAYERS.contains(&layer.media_type.as_str()));
    let layer = layer.ok_or_else(not_a_chart)?;
    limits::ARCHIVE.check(u64::try_from(layer.size).unwrap_or(0), url)?;
    Digest::parse(&layer.digest).map_err(|_| Error::malformed(url, "its chart layer has no SHA-256 digest"))
}

fn next_link(header: &str) -> Option<&str> {
    header.split('<').filter_map(|link| link.split_once('>')).find_map(|(target, parameters)| {
        (parameters.contains("next") || !parameters.contains("rel")).then_some(target)
    })
}

fn endpoint(reference: &Reference, plain_http: bool, path: &str) -> Result<Url, Error> {
    let scheme = if plain_http { "http" } else { "https" };
    let named = oci_client::Reference::with_tag(
        reference.registry.clone(),
        reference.repository.clone(),
        String::new(),
    );
    Url::parse(&format!("{scheme}://{}/v2/{path}", named.resolve_registry()))
        .map_err(|error| Error::invalid("OCI reference", error.to_string()))
}

/// Asks without credentials. A TLS server answers plain text with 400, or hangs up.
async fn speaks_plain_http(http: &Http, reference: &Reference) -> bool {
    let Ok(url) = endpoint(reference, true, "") else { return false };
    match http.get_once(&Request::new(&url, None, limits::REGISTRY_REPLY)).await {
        Ok(_) => true,
        Err(error) => matches!(error, Error::Status { status, .. } if status != 400),
    }
}
