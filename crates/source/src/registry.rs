//! Pulling a chart from an OCI registry.
//!
//! oci-client models the manifest. The requests go through [`Http`], because oci-client reads tokens,
//! manifests and tag lists without a size limit, and cannot follow a list's `Link`.

use oci_client::manifest::{ImageIndexEntry, OciImageIndex};
use reqwest::header::{HeaderMap, LINK};
use url::Url;

use crate::digest::{Blob, Digest};
use crate::error::shown;
use crate::found::{self, Found};
use crate::http::{Http, Login, Reply, Request, Secret};
use crate::limits::{self, Limit};
use crate::reference::Reference;
use crate::{Credentials, Error, cache, token, version};

const MANIFESTS: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
                         application/vnd.docker.distribution.manifest.v2+json";
const MAX_PAGES: usize = 1000;
const MAX_LISTED: usize = 200_000;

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

    /// The chart, without its signatures. `pin` is the digest of the archive or of its manifest.
    pub(crate) async fn pull(&self, pin: Option<Digest>) -> Result<Found, Error> {
        let (name, manifest) = self.manifest().await?;
        let (top, url) = (manifest.digest, self.url(&format!("manifests/{name}"))?);
        let get = |digest| async move {
            self.by_digest("manifests", digest, limits::REGISTRY_REPLY).await.map(Some)
        };
        let (layer, manifests) = found::chart_layer(manifest, &url, get).await?;
        if let Some(pin) = pin.filter(|pin| *pin != top) {
            pin.check(layer, &self.reference.to_string())?;
        }
        let cached = cache::shared().get(layer);
        let archive = match cached {
            Some(blob) => blob,
            None => self.by_digest("blobs", layer, limits::ARCHIVE).await?,
        };
        let version = self.reference.manifest.is_none().then(|| name.replace('_', "+"));
        Ok(Found { version, manifests, ..Found::new(archive) })
    }

    /// The manifest, and the tag or digest that it was read by.
    async fn manifest(&self) -> Result<(String, Blob), Error> {
        if let Some(digest) = self.reference.manifest {
            self.check_tag_agrees(digest).await?;
            return Ok((
                digest.to_string(),
                self.by_digest("manifests", digest, limits::REGISTRY_REPLY).await?,
            ));
        }
        let tag = match self.reference.tag() {
            Some(tag) => tag,
            None => self.pick_tag().await?,
        };
        self.by_tag(&tag).await.map(|manifest| (tag, manifest))
    }

    async fn by_tag(&self, tag: &str) -> Result<Blob, Error> {
        let url = self.url(&format!("manifests/{tag}"))?;
        let reply = self.get(&url, limits::REGISTRY_REPLY).await?;
        let manifest = Blob::new(reply.body);
        let header = reply.headers.get("docker-content-digest");
        if let Some(advertised) = header.and_then(|value| Digest::parse(value.to_str().ok()?).ok()) {
            advertised.check(manifest.digest, &shown(&url))?;
        }
        Ok(manifest)
    }

    /// The manifest under a tag that cosign makes. Registries differ in how they refuse a tag that does not exist.
    pub(crate) async fn attached(&self, tag: &str) -> Result<Option<Blob>, Error> {
        match self.by_tag(tag).await {
            Err(error @ Error::Status { .. }) if !error.is_transient() => Ok(None),
            manifest => manifest.map(Some),
        }
    }

    /// As in Helm, a tag beside a digest need not exist, but must not name something else.
    async fn check_tag_agrees(&self, digest: Digest) -> Result<(), Error> {
        let Some(tag) = self.reference.tag() else { return Ok(()) };
        match self.by_tag(&tag).await {
            Ok(manifest) => digest.check(manifest.digest, &shown(&self.url(&format!("manifests/{tag}"))?)),
            Err(Error::Status { status: 404, .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// The manifests whose subject is this one: from the referrers API, or from the tag that stands in for it.
    pub(crate) async fn referrers(&self, subject: Digest) -> Result<Vec<ImageIndexEntry>, Error> {
        let entries =
            |index: &[u8]| serde_json::from_slice::<OciImageIndex>(index).ok().map(|it| it.manifests);
        match self.list(&format!("referrers/{subject}"), "a list of referrers", entries).await {
            Ok(listed) if !listed.is_empty() => return Ok(listed),
            Err(error) if error.is_transient() => return Err(error),
            _ => {}
        }
        let index = self.attached(&format!("sha256-{}", subject.hex())).await?;
        Ok(index.and_then(|index| entries(&index.bytes)).unwrap_or_default())
    }

    async fn pick_tag(&self) -> Result<String, Error> {
        let versions = self.versions().await?;
        // Helm considers only strict versions here, so no `v1.2.3` and no `1.2`.
        let is_strict = |text: &&str| !text.starts_with('v') && version::is_exact(text);
        let versions: Vec<&str> = versions.iter().map(String::as_str).filter(is_strict).collect();
        let name = format!("oci://{}/{}", self.reference.registry, self.reference.repository);
        let picked = version::pick(&versions, self.reference.version.as_deref(), &name)?;
        Ok(versions[picked].replace('+', "_"))
    }

    /// The tags, with `+` spelled as in a chart's version.
    pub(crate) async fn versions(&self) -> Result<Vec<String>, Error> {
        #[derive(serde::Deserialize)]
        struct Page {
            tags: Option<Vec<String>>,
        }
        let tags = |page: &[u8]| Some(serde_json::from_slice::<Page>(page).ok()?.tags.unwrap_or_default());
        Ok(self
            .list("tags/list", "a tag list", tags)
            .await?
            .iter()
            .map(|tag| tag.replace('_', "+"))
            .collect())
    }

    /// The items of every page of a list.
    async fn list<T>(
        &self,
        path: &str,
        what: &str,
        read: impl Fn(&[u8]) -> Option<Vec<T>>,
    ) -> Result<Vec<T>, Error> {
        let (mut url, mut items) = (self.url(path)?, Vec::new());
        for _ in 0..MAX_PAGES {
            let reply = self.get(&url, limits::REGISTRY_REPLY).await?;
            items.extend(
                read(&reply.body).ok_or_else(|| Error::malformed(&url, format!("it is not {what}")))?,
            );
            match next_page(&reply.headers, &url) {
                Some(_) if items.len() > MAX_LISTED => break,
                Some(next) => url = next,
                None => return Ok(items),
            }
        }
        let problem =
            format!("it is past the limit of {MAX_LISTED} tags or {MAX_PAGES} pages; name an exact version");
        Err(Error::malformed(&url, problem))
    }

    pub(crate) async fn by_digest(&self, kind: &str, digest: Digest, limit: Limit) -> Result<Blob, Error> {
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

pub(crate) fn next_page(headers: &HeaderMap, url: &Url) -> Option<Url> {
    headers.get_all(LINK).iter().find_map(|link| url.join(next_link(link.to_str().ok()?)?).ok())
}

fn next_link(header: &str) -> Option<&str> {
    header.split('<').filter_map(|link| link.split_once('>')).find_map(|(target, parameters)| {
        (parameters.contains("next") || !parameters.contains("rel")).then_some(target)
    })
}

pub(crate) fn endpoint(reference: &Reference, plain_http: bool, path: &str) -> Result<Url, Error> {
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
pub(crate) async fn speaks_plain_http(http: &Http, reference: &Reference) -> bool {
    let Ok(url) = endpoint(reference, true, "") else { return false };
    match http.get_once(&Request::new(&url, None, limits::REGISTRY_REPLY)).await {
        Ok(_) => true,
        Err(error) => matches!(error, Error::Status { status, .. } if status != 400),
    }
}
