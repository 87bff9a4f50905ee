//! Requests to one repository, with a login that is renewed when it expires.

use std::rc::Rc;
use std::time::Duration;

use reqwest::header::{HeaderMap, RETRY_AFTER};
use reqwest::{Method, Response};
use serde_json::Value;
use tokio::sync::Mutex;
use url::Url;

use super::ecr;
use super::fault::Fault;
use super::site::{Api, Site};
use crate::error::shown;
use crate::http::{self, Fill, Http, Login, Secret};
use crate::limits::{self, Limit};
use crate::{Error, token};

const REFUSAL: Limit = Limit { what: "an error", bytes: 64 << 10, compressible: false };
const MAX_QUOTED: usize = 400;

pub(super) struct Remote<'a> {
    pub site: &'a Site<'a>,
    pub repository: &'a str,
    api: &'a Api,
    scopes: Vec<String>,
    /// `None` until the first request.
    login: Mutex<Option<Rc<Option<Login>>>>,
}

impl<'a> Remote<'a> {
    /// `actions` are those that a token is asked for.
    pub(super) async fn open(site: &'a Site<'a>, repository: &'a str, actions: &str) -> Result<Self, Fault> {
        let scopes = vec![format!("repository:{repository}:{actions}")];
        Ok(Self { site, repository, api: site.api().await?, scopes, login: Mutex::default() })
    }

    /// The same repository, with a login that may mount from `other`.
    pub(super) fn also_reading(&self, other: &str) -> Self {
        let scopes = [&self.scopes[..], &[format!("repository:{other}:pull")]].concat();
        Self { scopes, login: Mutex::default(), ..*self }
    }

    pub(super) fn url(&self, path: &str) -> Result<Url, Fault> {
        let url = self.api.root.join(&format!("./{}/{path}", self.repository));
        url.map_err(|error| Fault::new(format!("{} has no valid address: {error}", self.repository)))
    }

    /// One try, and a second with a new login if the first is refused. Only a success is `Ok`.
    pub(super) async fn send(&self, method: Method, url: &Url, fill: &Fill<'_>) -> Result<Response, Fault> {
        self.send_by(&self.site.copier.http, method, url, fill).await
    }

    pub(super) async fn send_by(
        &self,
        http: &Http,
        method: Method,
        url: &Url,
        fill: &Fill<'_>,
    ) -> Result<Response, Fault> {
        let login = self.login().await?;
        let mut response = http.send(&method, url, Option::as_ref(&login), fill).await?;
        if self.renew(&login, &response).await? {
            response = http.send(&method, url, Option::as_ref(&*self.login().await?), fill).await?;
        }
        self.accepted(&method, url, response).await
    }

    /// The headers and the body of a document.
    pub(super) async fn read(&self, url: &Url, fill: &Fill<'_>) -> Result<(HeaderMap, Vec<u8>), Fault> {
        let attempt = || async {
            let mut response = self.send(Method::GET, url, fill).await?;
            let body = http::read_body(&mut response, url, limits::REGISTRY_REPLY).await?;
            Ok((std::mem::take(response.headers_mut()), body))
        };
        self.site.retry(attempt).await
    }

    pub(super) async fn login(&self) -> Result<Rc<Option<Login>>, Fault> {
        let mut login = self.login.lock().await;
        match &*login {
            Some(login) => Ok(Rc::clone(login)),
            None => Ok(Rc::clone(login.insert(Rc::new(self.log_in(&self.api.challenge, false).await?)))),
        }
    }

    /// Replaces the login that was `used`, if `response` may mean that it has expired.
    pub(super) async fn renew(&self, used: &Rc<Option<Login>>, response: &Response) -> Result<bool, Fault> {
        // ECR answers 403 to an expired password. Another host's challenge could name a token service of its own.
        let is_refusal = response.status() == 401 || (response.status() == 403 && self.site.is_ecr());
        if !is_refusal || !self.is_own(response) {
            return Ok(false);
        }
        let mut login = self.login.lock().await;
        if login.as_ref().is_none_or(|current| Rc::ptr_eq(current, used)) {
            let names_service = token::service_url(response.headers(), &[]).is_some();
            let challenge = if names_service { response.headers() } else { &self.api.challenge };
            *login = Some(Rc::new(self.log_in(challenge, true).await?));
        }
        Ok(true)
    }

    async fn log_in(&self, challenge: &HeaderMap, renew: bool) -> Result<Option<Login>, Fault> {
        let (copier, host, root) = (self.site.copier, self.site.host(), &self.api.root);
        let secret = match (self.site.credentials(renew).await?, token::service_url(challenge, &self.scopes))
        {
            (Some(user), _) if user.username.is_empty() => Some(Secret::Bearer(user.password)),
            (user, None) => user.map(Secret::Basic),
            (user, Some(service)) => {
                match token::grant(&copier.http, root, &service, host, user.as_ref()).await {
                    Err(error @ Error::Login { .. }) => {
                        return Err(Fault::from(error).noting(&copier.logins.advice(host)));
                    }
                    token => Some(Secret::Bearer(token?)),
                }
            }
        };
        Ok(secret.map(|secret| Login { origin: root.origin(), secret }))
    }

    fn is_own(&self, response: &Response) -> bool {
        response.url().origin() == self.api.root.origin()
    }

    /// The response if it is a success, and otherwise what the registry said and what to do about it.
    pub(super) async fn accepted(
        &self,
        method: &Method,
        url: &Url,
        mut response: Response,
    ) -> Result<Response, Fault> {
        if response.status().is_success() {
            return Ok(response);
        }
        let (status, is_own) = (response.status().as_u16(), self.is_own(&response));
        let seconds =
            response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse::<u32>().ok());
        let said =
            tokio::time::timeout(limits::READ_TIMEOUT, http::read_body(&mut response, url, REFUSAL)).await;
        let said = said.ok().and_then(Result::ok).filter(|_| is_own).unwrap_or_default();
        let said = quote(&said, self.login.lock().await.as_deref().and_then(Option::as_ref));
        let answerer = response.url().origin().ascii_serialization();
        let remedy = match status {
            _ if !is_own => format!("the registry sent the request on to {answerer}"),
            _ if method == Method::PUT && said.to_ascii_lowercase().contains("immutable") => {
                "the tag is immutable there and names something else; delete it, or allow tags to change"
                    .into()
            }
            401 | 403 if self.site.is_ecr() => {
                format!(
                    "allow {} on {} in the caller's IAM policy",
                    ecr::action(method, url),
                    self.repository
                )
            }
            401 | 403 => self.site.copier.logins.advice(self.site.host()),
            404 if matches!(*method, Method::GET | Method::HEAD) => {
                "check the image's name, tag and digest".into()
            }
            404 => "check that the repository, or the project that holds it, exists".into(),
            429 => "that is its rate limit, so log in to it or run the command again later".into(),
            500.. => "run the command again later".into(),
            _ => "check that the registry takes this name and this kind of image".into(),
        };
        let message = format!("{method} {} answered {status}{said}; {remedy}", shown(url));
        Err(match (Error::Status { url: String::new(), status }).is_transient() {
            true => Fault {
                retry_after: Some(Duration::from_secs(seconds.unwrap_or(0).into())),
                ..Fault::new(message)
            },
            false => Fault { status: Some(status), ..Fault::new(message) },
        })
    }
}

/// The first error in a registry's answer, on one line, without a query or a secret that it may echo.
fn quote(body: &[u8], login: Option<&Login>) -> String {
    let error = &serde_json::from_slice::<Value>(body).unwrap_or_default()["errors"][0];
    let mut text =
        ["code", "message"].iter().filter_map(|key| error[key].as_str()).collect::<Vec<_>>().join(": ");
    let secret = login.map(|login| match &login.secret {
        Secret::Basic(user) => &user.password,
        Secret::Bearer(token) => token,
    });
    if let Some(secret) = secret.filter(|secret| !secret.is_empty()) {
        text = text.replace(secret, "***");
    }
    let words: Vec<&str> = text.split_whitespace().filter_map(|word| word.split('?').next()).collect();
    match words.is_empty() {
        true => String::new(),
        false => format!(" ({})", words.join(" ").chars().take(MAX_QUOTED).collect::<String>()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quoted_error_holds_no_secret_and_no_query() {
        let origin = Url::parse("https://h.test").unwrap().origin();
        let login = Login { origin, secret: Secret::Bearer("s3cret".into()) };
        let body = br#"{"errors": [{"code": "DENIED", "message": "s3cret is\nnot for /v2/a?_state=x"}]}"#;
        assert_eq!(quote(body, Some(&login)), " (DENIED: *** is not for /v2/a)");
        assert_eq!(quote(b"<html>", None), "");
    }
}
