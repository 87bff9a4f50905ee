//! Sends one request, with its write gates, token, timeout and retries.

use std::time::Duration;

use bytes::Bytes;
use gco_resume::Backoff;
use http::{HeaderValue, Method, Response, header};
use http_body_util::BodyExt;
use kube::client::Body;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::{Instant, timeout};

use crate::resource::encode;
use crate::{Cluster, Error, Reason, secret, status};

/// Just above the API server's own limit of a minute.
const LONGEST_TRY: Duration = Duration::from_secs(65);
const SHORTEST_TRY: Duration = Duration::from_secs(5);
const USER_AGENT: &str = concat!("gco/", env!("CARGO_PKG_VERSION"));
pub(crate) const JSON: &str = "application/json";
pub(crate) const METADATA: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

#[derive(Default)]
pub(crate) struct Call {
    action: String,
    method: Method,
    url: String,
    accept: &'static str,
    body: Option<(&'static str, Bytes)>,
    dry_run: bool,
    hidden: Vec<String>,
}

impl Call {
    pub fn new(method: Method, action: impl Into<String>, url: String) -> Self {
        Self { action: action.into(), method, url, accept: JSON, ..Self::default() }
    }

    pub fn get(action: impl Into<String>, url: String) -> Self {
        Self::new(Method::GET, action, url)
    }

    /// Adds a query parameter, unless its value is empty.
    pub fn query(mut self, key: &str, value: &str) -> Self {
        if !value.is_empty() {
            let separator = if self.url.contains('?') { '&' } else { '?' };
            self.url = format!("{}{separator}{key}={}", self.url, encode(value));
        }
        self
    }

    pub fn accept(self, accept: &'static str) -> Self {
        Self { accept, ..self }
    }

    /// `kind` is that of the object which the body writes to.
    pub fn body(self, content_type: &'static str, kind: &str, body: &Value) -> Self {
        let hidden = if kind == "Secret" { secret::values(body) } else { Vec::new() };
        Self { body: Some((content_type, body.to_string().into())), hidden, ..self }
    }

    /// What tells its answer from those of other GETs.
    pub fn key(&self) -> (String, &'static str) {
        (self.url.clone(), self.accept)
    }

    /// The [`Self::key`] of a GET of the object that this call writes.
    pub fn object_key(&self) -> (String, &'static str) {
        (self.url.split('?').next().unwrap_or_default().into(), JSON)
    }

    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self.query("dryRun", if dry_run { "All" } else { "" }) }
    }
}

/// A call that failed in the end.
pub(crate) struct CallError {
    pub error: Error,
    /// Some try got no clear answer, so the write may have taken effect, and may itself have caused the error.
    pub may_have_landed: bool,
}

impl From<CallError> for Error {
    fn from(failure: CallError) -> Self {
        failure.error
    }
}

impl Cluster {
    pub(crate) async fn send(&self, call: &Call) -> Result<Value, CallError> {
        let Some(cache) = &self.reads else { return self.send_as(call).await };
        if call.method != Method::GET {
            cache.forget(call);
            return self.send_as(call).await;
        }
        let answer = cache.answer(call, Box::pin(self.send_as(call))).await?;
        serde_json::from_str(answer.get())
            .map_err(|_| CallError { error: self.not_json(call), may_have_landed: false })
    }

    /// Always asks the server.
    pub(crate) async fn send_as<T: DeserializeOwned>(&self, call: &Call) -> Result<T, CallError> {
        let deadline = self.deadline();
        let mut backoff = Backoff::default();
        let mut may_have_landed = false;
        let mut refusal = None;
        loop {
            let limit = deadline.saturating_duration_since(Instant::now()).clamp(SHORTEST_TRY, LONGEST_TRY);
            let mut retry_after = Duration::ZERO;
            let error = match timeout(limit, Box::pin(self.exchange(call, &mut retry_after))).await {
                Ok(Ok(answer)) => return Ok(answer),
                Ok(Err(error)) => error,
                Err(_) => {
                    may_have_landed = true;
                    // Report the previous try's error if there is one, since it says more than "timed out".
                    refusal.take().unwrap_or_else(|| self.unreachable(call, "the request timed out".into()))
                }
            };
            may_have_landed |=
                matches!(error, Error::Unreachable { .. }) || error.reason() == Some(&Reason::Unavailable);
            let retry =
                error.is_transient() && !error.is_gate_closed() && error.reason() != Some(&Reason::Expired);
            if !retry || !backoff.pause_at_least(retry_after, deadline).await {
                return Err(CallError { error, may_have_landed });
            }
            tracing::debug!(%error, "retrying");
            refusal = Some(error);
        }
    }

    async fn exchange<T: DeserializeOwned>(
        &self,
        call: &Call,
        retry_after: &mut Duration,
    ) -> Result<T, Error> {
        let body = self.read_body(call, self.open(call, retry_after).await?).await?;
        serde_json::from_slice(&body).map_err(|_| self.not_json(call))
    }

    fn not_json(&self, call: &Call) -> Error {
        self.unreachable(call, "the answer is not JSON".into())
    }

    /// One try, up to the headers of a successful answer. A 401 is tried once more, with a refreshed token if the
    /// handle has a token source.
    pub(crate) async fn open(
        &self,
        call: &Call,
        retry_after: &mut Duration,
    ) -> Result<Response<Body>, Error> {
        let mut response = self.dispatch(call, false).await?;
        if response.status() == 401 {
            response = self.dispatch(call, true).await?;
        }
        if response.status().is_success() {
            return Ok(response);
        }
        let seconds =
            response.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        *retry_after = Duration::from_secs(seconds.unwrap_or(0).min(60));
        let code = response.status().as_u16();
        let mut error =
            status::decode(&call.action, code, &self.read_body(call, response).await?, &call.hidden);
        if let (401 | 403, Some(tokens)) = (code, &self.shared.tokens) {
            error.identity = tokens.identity().await;
        }
        Err(Error::Api(Box::new(error)))
    }

    async fn dispatch(&self, call: &Call, refresh: bool) -> Result<Response<Body>, Error> {
        let is_brief = self.brief && matches!(call.method, Method::POST | Method::PUT | Method::PATCH);
        let mut request = http::Request::builder()
            .method(call.method.clone())
            .uri(&call.url)
            .header(header::ACCEPT, if is_brief { METADATA } else { call.accept })
            .header(header::USER_AGENT, USER_AGENT);
        if let Some(tokens) = &self.shared.tokens {
            let mut bearer =
                HeaderValue::try_from(format!("Bearer {}", tokens.token(refresh).await?)).map_err(|_| {
                    Error::Token { cause: "it is not valid in a header".into(), transient: false }
                })?;
            bearer.set_sensitive(true);
            request = request.header(header::AUTHORIZATION, bearer);
        }
        let request = match &call.body {
            Some((content_type, body)) => {
                request.header(header::CONTENT_TYPE, *content_type).body(body.clone().into())
            }
            None => request.body(Body::empty()),
        };
        let request =
            request.map_err(|error| Error::InvalidInput(format!("cannot {}: {error}", call.action)))?;
        if call.method != Method::GET && !call.dry_run {
            // Newest first. A caller may add a slow gate after a Lease's, and the Lease must not run out between its
            // check and the write.
            for gate in self.gates.iter().rev() {
                gate.check().await?;
            }
        }
        self.shared.client.send(request).await.map_err(|error| self.transport_error(call, &error))
    }

    async fn read_body(&self, call: &Call, response: Response<Body>) -> Result<Bytes, Error> {
        let body =
            response.into_body().collect().await.map_err(|error| self.transport_error(call, &error))?;
        Ok(body.to_bytes())
    }

    fn transport_error(&self, call: &Call, error: &kube::Error) -> Error {
        if let kube::Error::Auth(cause) = error {
            return Error::Token { cause: cause.to_string(), transient: false };
        }
        let mut root: &(dyn std::error::Error + 'static) = error;
        while let Some(inner) = cause_of(root) {
            root = inner;
        }
        match root.downcast_ref() {
            Some(rustls::Error::InvalidCertificate(_)) => Error::Config(format!(
                "cannot trust {}: {root}; check the cluster's certificate authority",
                self.endpoint()
            )),
            _ => self.unreachable(call, root.to_string()),
        }
    }

    fn unreachable(&self, call: &Call, cause: String) -> Error {
        Error::Unreachable { action: call.action.clone(), endpoint: self.endpoint().into(), cause }
    }
}

/// `io::Error::source` skips the error that it wraps.
fn cause_of<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> Option<&'a (dyn std::error::Error + 'static)> {
    match error.downcast_ref::<std::io::Error>() {
        Some(io) => io.get_ref().map(|inner| inner as _),
        None => error.source(),
    }
}
