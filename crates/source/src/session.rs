//! Downloads on behalf of one repository, whose credentials go to its own host and no other.

use std::sync::Arc;

use url::Url;

use crate::cloud::Cloud;
use crate::digest::{Blob, Digest};
use crate::error::shown;
use crate::found::Found;
use crate::http::{Http, Login, Request, Secret};
use crate::limits::{self, Limit};
use crate::reference::Reference;
use crate::registry::Registry;
use crate::{Access, Error, cache, load, signature};

pub(crate) struct Session<'a> {
    cloud: &'a Cloud,
    /// The address that the user gave the credentials for.
    pub site: Url,
    /// With its secret references resolved.
    access: Access,
}

impl<'a> Session<'a> {
    pub(crate) async fn open(cloud: &'a Cloud, site: &Url, access: &Access) -> Result<Self, Error> {
        Ok(Self { cloud, site: site.clone(), access: cloud.resolve(access, site).await? })
    }

    pub(crate) async fn download(&self, url: &Url, limit: Limit) -> Result<Vec<u8>, Error> {
        match url.scheme() {
            "https" | "http" => {
                let secret = self.access.credentials.clone().map(Secret::Basic);
                let login = secret.map(|secret| Login { origin: self.site.origin(), secret });
                Ok(self.http()?.get(&Request::new(url, login.as_ref(), limit)).await?.body)
            }
            // Only an S3 repository may list `s3://` URLs. Otherwise a web server's index could make our AWS role
            // read any bucket.
            "s3" if self.site.scheme() == "s3" => self.cloud.object(url, limit).await,
            "file" if self.site.scheme() == "file" => {
                let path = url.to_file_path().map_err(|()| Error::malformed(url, "it is not a path"))?;
                let content = load::read(&path, limit)
                    .map_err(|error| Error::NotFound(format!("cannot read {}: {error}", path.display())))?;
                limit.check(content.len() as u64, url).map(|()| content)
            }
            scheme => Err(Error::malformed(
                &self.site,
                format!("it lists a URL whose scheme, {scheme}, it may not use"),
            )),
        }
    }

    /// A chart's archive; from the cache, if its digest is known.
    pub(crate) async fn archive(&self, url: &Url, expected: Option<Digest>) -> Result<Blob, Error> {
        if let Some(blob) = expected.and_then(|digest| cache::shared().get(digest)) {
            return Ok(blob);
        }
        let blob = Blob::new(self.download(url, limits::ARCHIVE).await?);
        expected.map_or(Ok(()), |digest| digest.check(blob.digest, &shown(url)))?;
        Ok(blob)
    }

    /// `signed` asks for the chart's signatures too.
    pub(crate) async fn pull(
        &self,
        reference: &Reference,
        pin: Option<Digest>,
        signed: bool,
    ) -> Result<Found, Error> {
        let http = self.http()?;
        let registry = self.registry(&http, reference).await?;
        let mut found = registry.pull(pin).await?;
        if let Some(manifest) = found.manifest().filter(|_| signed) {
            found.signatures = Box::pin(signature::find(&registry, manifest)).await?;
        }
        Ok(found)
    }

    pub(crate) async fn tags(&self, reference: &Reference) -> Result<Vec<String>, Error> {
        let http = self.http()?;
        self.registry(&http, reference).await?.versions().await
    }

    async fn registry<'r>(&self, http: &'r Http, reference: &'r Reference) -> Result<Registry<'r>, Error> {
        let is_own_host = reference.site()?.origin() == self.site.origin();
        let credentials =
            match (self.access.credentials.clone().filter(|_| is_own_host), reference.ecr_region()) {
                (None, Some(region)) => Some(self.cloud.ecr_login(region, &reference.registry).await?),
                (given, _) => given,
            };
        // ECR has no plain HTTP, and its password must not travel without TLS.
        let plain_http = self.access.plain_http && reference.ecr_region().is_none();
        Registry::open(http, reference, credentials, plain_http).await
    }

    fn http(&self) -> Result<Arc<Http>, Error> {
        Http::trusting(self.access.ca.as_deref())
    }
}
