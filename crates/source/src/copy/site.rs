//! One registry: how it is reached, its password, and how much patience is left for it.

use std::cell::Cell;
use std::time::Duration;

use gco_resume::Backoff;
use reqwest::header::HeaderMap;
use tokio::sync::{Mutex, OnceCell};
use tokio::time::Instant;
use url::Url;

use super::ImageCopier;
use super::fault::Fault;
use crate::http::Request;
use crate::reference::Reference;
use crate::{Credentials, limits, registry};

/// About twenty seconds of pauses.
const RETRIES: usize = 6;
/// A `Retry-After` beyond this is a quota, which is not waited out.
const LONGEST_WAIT: Duration = Duration::from_secs(90);

pub(super) struct Site<'a> {
    pub copier: &'a ImageCopier,
    /// Only its host counts.
    pub reference: Reference,
    plain_http: bool,
    /// A failure is kept too, so that a registry that is down costs one wait, and not one for each image.
    api: OnceCell<Result<Api, Fault>>,
    ecr_password: Mutex<Option<Result<Credentials, Fault>>>,
    /// A request has used up its retries, and no image has been copied since.
    failing: Cell<bool>,
}

pub(super) struct Api {
    /// `scheme://host/v2/`
    pub root: Url,
    /// The headers of its answer to a request with no login.
    pub challenge: HeaderMap,
}

impl<'a> Site<'a> {
    pub(super) fn new(copier: &'a ImageCopier, reference: Reference, plain_http: bool) -> Self {
        // ECR has no plain HTTP, and its password must not travel without TLS.
        let plain_http = plain_http && reference.ecr_region().is_none();
        let (api, ecr_password, failing) = Default::default();
        Self { copier, reference, plain_http, api, ecr_password, failing }
    }

    pub(super) fn host(&self) -> &str {
        &self.reference.registry
    }

    pub(super) fn is_ecr(&self) -> bool {
        self.reference.ecr_region().is_some()
    }

    pub(super) async fn api(&self) -> Result<&Api, Fault> {
        let (http, reference) = (&self.copier.http, &self.reference);
        let probe = || async {
            let plain_http = self.plain_http
                || (reference.is_loopback() && registry::speaks_plain_http(http, reference).await);
            let root = registry::endpoint(reference, plain_http, "")?;
            let challenge = http.headers(&Request::new(&root, None, limits::REGISTRY_REPLY)).await?;
            Ok(Api { root, challenge })
        };
        self.api.get_or_init(probe).await.as_ref().map_err(Fault::clone)
    }

    /// `renew` asks ECR for another password.
    pub(super) async fn credentials(&self, renew: bool) -> Result<Option<Credentials>, Fault> {
        let Some(region) = self.reference.ecr_region() else {
            return Ok(self.copier.logins.credentials(self.host()));
        };
        let mut known = self.ecr_password.lock().await;
        let password = match known.take() {
            Some(Ok(password)) if !renew => Ok(password),
            Some(Err(fault)) if fault.retry_after.is_none() => Err(fault),
            _ => self.copier.cloud.ecr_login(region, self.host()).await.map_err(Fault::from),
        };
        known.insert(password).clone().map(Some)
    }

    /// Tries again after a transient fault; only once, while the registry is failing. The fault that it gives up with
    /// is not transient, so that retries within retries do not multiply.
    pub(super) async fn retry<T, F: Future<Output = Result<T, Fault>>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> Result<T, Fault> {
        let mut backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(15));
        let mut retries = 0;
        loop {
            let fault = match attempt().await {
                Err(fault) => fault,
                done => return done,
            };
            let Some(least) = fault.retry_after else { return Err(fault) };
            let (allowed, longest) =
                if self.failing.get() { (1, LONGEST_WAIT / 30) } else { (RETRIES, LONGEST_WAIT) };
            if retries >= allowed || !backoff.pause_at_least(least, Instant::now() + longest).await {
                self.failing.set(true);
                return Err(Fault::new(fault.message));
            }
            retries += 1;
        }
    }

    pub(super) fn recover(&self) {
        self.failing.set(false);
    }
}
