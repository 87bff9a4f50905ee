//! Signs the bearer tokens that an EKS API server accepts.

use std::fmt;
use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use tokio::sync::Mutex;
use url::Url;

use crate::{Aws, Error, Partition};

/// EKS accepts a token for 15 minutes; the rest is room for skewed clocks and slow requests.
const USABLE_FOR: Duration = Duration::from_secs(10 * 60);
const CREDENTIALS_MARGIN: Duration = Duration::from_secs(60);

/// A bearer token for one cluster's API server.
#[derive(Clone)]
pub struct EksToken {
    /// What follows `Bearer` in the `Authorization` header. It is a credential.
    pub value: String,
    /// Shortly before the token, or the credentials that signed it, expire.
    pub renew_at: SystemTime,
}

impl fmt::Debug for EksToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EksToken").field("renew_at", &self.renew_at).finish_non_exhaustive()
    }
}

/// Mints a cluster's tokens, and keeps each until it is due for renewal.
#[derive(Debug)]
pub struct EksTokens {
    aws: Aws,
    cluster: String,
    current: Mutex<Option<EksToken>>,
}

impl EksTokens {
    /// `cluster` is the EKS cluster's name. Makes no call.
    pub fn new(aws: &Aws, cluster: &str) -> Self {
        Self { aws: aws.clone(), cluster: cluster.to_owned(), current: Mutex::new(None) }
    }

    /// The kept token, or a new one if that is due for renewal. Fails if there are no AWS credentials.
    pub async fn get(&self) -> Result<EksToken, Error> {
        let mut current = self.current.lock().await;
        // The wall clock, because a monotonic one need not advance while Lambda freezes the process.
        let now = self.aws.config().time_source().unwrap_or_default().now();
        if let Some(token) = current.as_ref().filter(|token| now < token.renew_at) {
            return Ok(token.clone());
        }
        let token = mint(self.aws.credentials().await?, self.aws.region(), &self.cluster, now)
            .map_err(|error| Error::invalid(format!("cannot sign a token for {}: {error}", self.cluster)))?;
        Ok(current.insert(token).clone())
    }

    /// Drops the kept token, after the server has refused it.
    pub async fn invalidate(&self) {
        *self.current.lock().await = None;
    }
}

/// Presigns `GetCallerIdentity`. The host is the one that EKS will call, so endpoint overrides do not apply.
fn mint(
    credentials: Credentials,
    region: &str,
    cluster: &str,
    now: SystemTime,
) -> Result<EksToken, Box<dyn std::error::Error>> {
    let credentials_end = credentials.expiry().and_then(|expiry| expiry.checked_sub(CREDENTIALS_MARGIN));
    let renew_at = credentials_end.map_or(now + USABLE_FOR, |end| end.min(now + USABLE_FOR));

    let mut settings = SigningSettings::default();
    settings.signature_location = SignatureLocation::QueryParams;
    settings.expires_in = Some(Duration::from_secs(60));
    let identity = credentials.into();
    let params =
        SigningParams::builder().identity(&identity).region(region).name("sts").time(now).settings(settings);

    let domain = Partition::of_region(region).dns_suffix;
    let address = format!("https://sts.{region}.{domain}/?Action=GetCallerIdentity&Version=2011-06-15");
    let headers = [("x-k8s-aws-id", cluster)];
    let request = SignableRequest::new("GET", &address, headers.into_iter(), SignableBody::Bytes(&[]))?;
    let (signature, _) = sign(request, &params.build()?.into())?.into_parts();
    let mut url = Url::parse(&address)?;
    url.query_pairs_mut().extend_pairs(signature.params());
    Ok(EksToken { value: format!("k8s-aws-v1.{}", URL_SAFE_NO_PAD.encode(url.as_str())), renew_at })
}
