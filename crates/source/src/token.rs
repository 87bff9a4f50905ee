//! Getting a token from the service that a registry names.

use http_auth::ChallengeParser;
use reqwest::header::{HeaderMap, WWW_AUTHENTICATE};
use serde::Deserialize;
use url::Url;

use crate::http::{Http, Login, Request, Secret};
use crate::reference::Reference;
use crate::{Credentials, Error, limits};

#[derive(Deserialize)]
struct Grant {
    token: Option<String>,
    access_token: Option<String>,
}

/// A token for pulling, if the registry whose API starts at `root` has a token service.
pub(crate) async fn for_pull(
    http: &Http,
    root: &Url,
    reference: &Reference,
    credentials: Option<&Credentials>,
) -> Result<Option<String>, Error> {
    let probe = Request::new(root, None, limits::REGISTRY_REPLY);
    let scope = format!("repository:{}:pull", reference.repository);
    let Some(url) = service_url(&http.headers(&probe).await?, &[scope]) else { return Ok(None) };
    grant(http, root, &url, &reference.registry, credentials).await.map(Some)
}

/// A token from the service at `url`.
pub(crate) async fn grant(
    http: &Http,
    root: &Url,
    url: &Url,
    registry: &str,
    credentials: Option<&Credentials>,
) -> Result<String, Error> {
    if credentials.is_some() && url.scheme() != "https" && root.scheme() == "https" {
        return Err(Error::malformed(root, "its token service is not HTTPS, so it gets no password"));
    }
    let login = credentials.map(|user| Login { origin: url.origin(), secret: Secret::Basic(user.clone()) });
    let request = Request::new(url, login.as_ref(), limits::TOKEN_REPLY);
    let grant = match http.get(&request).await {
        Ok(reply) => serde_json::from_slice::<Grant>(&reply.body).ok(),
        Err(error @ Error::Status { .. }) if !error.is_transient() => None,
        Err(error) => return Err(error),
    };
    let token = grant.and_then(|grant| grant.token.filter(|token| !token.is_empty()).or(grant.access_token));
    token.ok_or_else(|| Error::Login { registry: registry.to_owned() })
}

/// Where to ask for a token with these scopes, if the headers hold a bearer challenge.
pub(crate) fn service_url(headers: &HeaderMap, scopes: &[String]) -> Option<Url> {
    let values = headers.get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
    let mut challenges = values.flat_map(ChallengeParser::new).filter_map(Result::ok);
    let bearer = challenges.find(|challenge| challenge.scheme.eq_ignore_ascii_case("Bearer"))?;
    let parameter = |name: &str| {
        let found = bearer.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.to_unescaped())
    };
    let mut url = Url::parse(&parameter("realm")?).ok()?;
    url.query_pairs_mut()
        .extend_pairs(scopes.iter().map(|scope| ("scope", scope)))
        .extend_pairs(parameter("service").map(|service| ("service", service)));
    Some(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bearer_challenge_is_found_among_others() {
        let found = |challenges: &[&str]| {
            let headers = challenges.iter().map(|text| (WWW_AUTHENTICATE, text.parse().unwrap())).collect();
            service_url(&headers, &["repository:a/b:pull".to_owned()]).map(String::from)
        };
        assert_eq!(
            found(&[r#"Basic realm="x""#, r#"Basic realm="y", bearer Realm="https://auth.example/t?k=v""#]),
            Some("https://auth.example/t?k=v&scope=repository%3Aa%2Fb%3Apull".to_owned())
        );
        assert_eq!(found(&[r#"Basic realm="https://auth.example/""#]), None);
    }
}
