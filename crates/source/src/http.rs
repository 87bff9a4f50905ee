//! Bounded, retried requests whose credentials stay with the host that they were given for.

use std::io::Read;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use reqwest::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, HeaderMap, LOCATION};
use reqwest::{Certificate, Client, Method, RequestBuilder, Response, redirect};
use url::{Origin, Url};

use crate::error::shown;
use crate::limits::{self, Limit};
use crate::{Credentials, Error};

const USER_AGENT: &str = concat!("gco/", env!("CARGO_PKG_VERSION"));
const MAX_REDIRECTS: usize = 10;
const MAX_CLIENTS: usize = 8;

/// Credentials, and the only scheme, host and port that may see them.
pub(crate) struct Login {
    pub origin: Origin,
    pub secret: Secret,
}

pub(crate) enum Secret {
    Basic(Credentials),
    Bearer(String),
}

pub(crate) struct Request<'a> {
    pub url: &'a Url,
    pub login: Option<&'a Login>,
    pub limit: Limit,
    pub accept: &'static str,
}

impl<'a> Request<'a> {
    /// A request that accepts any media type.
    pub(crate) fn new(url: &'a Url, login: Option<&'a Login>, limit: Limit) -> Self {
        Self { url, login, limit, accept: "*/*" }
    }
}

/// Adds headers and a body to a request.
pub(crate) type Fill<'a> = dyn Fn(RequestBuilder) -> RequestBuilder + Sync + 'a;

pub(crate) struct Reply {
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

pub(crate) struct Http {
    client: Client,
    /// The extra certificates that this client trusts, in PEM.
    ca: Option<String>,
}

impl Http {
    /// Clients are kept, because loading the system's certificates costs more than most downloads.
    pub(crate) fn trusting(ca: Option<&str>) -> Result<Arc<Self>, Error> {
        static CLIENTS: Mutex<Vec<Arc<Http>>> = Mutex::new(Vec::new());
        let mut clients = CLIENTS.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = clients.iter().find(|http| http.ca.as_deref() == ca) {
            return Ok(Arc::clone(known));
        }
        let http = Arc::new(Self {
            client: build_client(ca, Some(limits::READ_TIMEOUT))?,
            ca: ca.map(str::to_owned),
        });
        clients.truncate(MAX_CLIENTS - 1);
        clients.insert(0, Arc::clone(&http));
        Ok(http)
    }

    /// A client with no read timeout, which would count the time that a request's body takes to send.
    pub(crate) fn for_uploads(ca: Option<&str>) -> Result<Self, Error> {
        Ok(Self { client: build_client(ca, None)?, ca: ca.map(str::to_owned) })
    }

    pub(crate) async fn get(&self, request: &Request<'_>) -> Result<Reply, Error> {
        limits::retry(|| self.get_once(request)).await
    }

    /// The answer's headers, whatever its status, unless that says to try again.
    pub(crate) async fn headers(&self, request: &Request<'_>) -> Result<HeaderMap, Error> {
        limits::retry(|| async {
            let mut response = self.follow(request).await?;
            match status_error(request.url, &response) {
                error if error.is_transient() => Err(error),
                _ => Ok(std::mem::take(response.headers_mut())),
            }
        })
        .await
    }

    pub(crate) async fn get_once(&self, request: &Request<'_>) -> Result<Reply, Error> {
        let mut response = self.follow(request).await?;
        let (url, limit) = (request.url, request.limit);
        if !response.status().is_success() {
            return Err(status_error(url, &response));
        }
        limit.check(response.content_length().unwrap_or(0), url)?;
        let mut body = read_body(&mut response, url, limit).await?;
        let headers = std::mem::take(response.headers_mut());
        if limit.compressible && headers.get(CONTENT_ENCODING).is_some_and(|encoding| encoding == "gzip") {
            body = gunzip(&body, limit, url)?;
        }
        Ok(Reply { headers, body })
    }

    async fn follow(&self, request: &Request<'_>) -> Result<Response, Error> {
        let encoding = if request.limit.compressible { "gzip" } else { "identity" };
        let fill = |get: RequestBuilder| get.header(ACCEPT, request.accept).header(ACCEPT_ENCODING, encoding);
        self.send(&Method::GET, request.url, request.login, &fill).await
    }

    /// Follows redirects here, so that each hop's credentials are decided by its own address.
    pub(crate) async fn send(
        &self,
        method: &Method,
        first: &Url,
        login: Option<&Login>,
        fill: &Fill<'_>,
    ) -> Result<Response, Error> {
        let mut url = first.clone();
        for _ in 0..=MAX_REDIRECTS {
            let request = fill(self.request(method, &url, login));
            let response = request.send().await.map_err(|error| failure(&url, error))?;
            if !matches!(response.status().as_u16(), 301..=303 | 307 | 308) {
                return Ok(response);
            }
            url = location(&response).ok_or_else(|| {
                Error::malformed(&url, "it redirects to an address that is not an HTTPS URL")
            })?;
        }
        Err(Error::malformed(first, format!("it redirects more than {MAX_REDIRECTS} times")))
    }

    /// A request that has the login only if `url` may see it.
    pub(crate) fn request(&self, method: &Method, url: &Url, login: Option<&Login>) -> RequestBuilder {
        let request = self.client.request(method.clone(), url.clone());
        match login.filter(|login| login.origin == url.origin()).map(|login| &login.secret) {
            Some(Secret::Basic(user)) => request.basic_auth(&user.username, Some(&user.password)),
            Some(Secret::Bearer(token)) => request.bearer_auth(token),
            None => request,
        }
    }
}

/// Where an answer points to, unless that would give up TLS.
pub(crate) fn location(response: &Response) -> Option<Url> {
    let url = response.url();
    let target = url.join(response.headers().get(LOCATION)?.to_str().ok()?).ok()?;
    (target.scheme() == "https" || target.scheme() == url.scheme()).then_some(target)
}

fn status_error(url: &Url, response: &Response) -> Error {
    Error::Status { url: shown(url), status: response.status().as_u16() }
}

fn build_client(ca: Option<&str>, read_timeout: Option<Duration>) -> Result<Client, Error> {
    let not_pem = || Error::invalid("CA", "it holds no valid certificate; give PEM text");
    let roots = match ca.map(|pem| Certificate::from_pem_bundle(pem.as_bytes())) {
        None => Vec::new(),
        Some(Ok(roots)) if !roots.is_empty() => roots,
        Some(_) => return Err(not_pem()),
    };
    // An archive served with `Content-Encoding: gzip` must arrive as stored, or its digest changes.
    // Idle connections are dropped early: they die unnoticed while a function is frozen.
    let builder = || {
        let builder = Client::builder()
            .user_agent(USER_AGENT)
            .redirect(redirect::Policy::none())
            .no_gzip()
            .pool_idle_timeout(Duration::from_secs(5))
            .connect_timeout(limits::CONNECT_TIMEOUT);
        match read_timeout {
            Some(timeout) => builder.read_timeout(timeout),
            None => builder,
        }
    };
    // A machine with no certificates of its own can still use plain HTTP.
    let with_system_roots = builder().tls_certs_merge(roots.clone()).build();
    with_system_roots.or_else(|_| builder().tls_certs_only(roots).build()).map_err(|_| not_pem())
}

pub(crate) async fn read_body(response: &mut Response, url: &Url, limit: Limit) -> Result<Vec<u8>, Error> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(|error| failure(url, error))? {
        limit.append(&mut body, &chunk, url)?;
    }
    Ok(body)
}

fn gunzip(compressed: &[u8], limit: Limit, url: &Url) -> Result<Vec<u8>, Error> {
    let mut body = Vec::new();
    flate2::read::MultiGzDecoder::new(compressed)
        .take(limit.bytes + 1)
        .read_to_end(&mut body)
        .map_err(|error| Error::malformed(url, format!("its gzip encoding is broken: {error}")))?;
    limit.check(body.len() as u64, url)?;
    Ok(body)
}

/// Names the innermost cause; reqwest's own message would print the URL whole.
pub(crate) fn failure(url: &Url, error: reqwest::Error) -> Error {
    let error = error.without_url();
    if error.is_builder() {
        return Error::malformed(url, "the address or the credentials cannot be sent in an HTTP request");
    }
    let mut cause: &(dyn std::error::Error + 'static) = &error;
    // An I/O error's `source` skips the error that it wraps.
    while let Some(inner) = match cause.downcast_ref::<std::io::Error>() {
        Some(io) => io.get_ref().map(|inner| inner as _),
        None => cause.source(),
    } {
        cause = inner;
    }
    match cause.is::<rustls::Error>() {
        true => Error::Tls { url: shown(url), cause: cause.to_string() },
        false => Error::Network { url: shown(url), cause: cause.to_string() },
    }
}
