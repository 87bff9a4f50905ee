//! What downloads need from AWS: objects in S3, ECR passwords and referenced secrets.

use std::sync::Arc;

use aws_sdk_s3::operation::get_object::GetObjectOutput;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use gco_aws::{Aws, During, secrets};
use tokio::sync::OnceCell;
use url::Url;

use crate::error::shown;
use crate::limits::{self, Limit};
use crate::location::decoded;
use crate::{Access, Credentials, Error};

/// An AWS identity that is loaded only when needed, so that other sources work without one.
#[derive(Clone)]
pub(crate) struct Cloud {
    aws: Arc<OnceCell<Aws>>,
    pub region: Option<String>,
    pub profile: Option<String>,
}

impl Cloud {
    pub(crate) fn new(aws: Option<Aws>) -> Self {
        Self { aws: Arc::new(OnceCell::new_with(aws)), region: None, profile: None }
    }

    /// `fallback` is the region to use if no setting names one.
    pub(crate) async fn aws(&self, fallback: Option<&str>) -> Result<&Aws, gco_aws::Error> {
        let (region, profile) = (self.region.as_deref(), self.profile.as_deref());
        let load = || async {
            match Aws::load(region, profile).await {
                Err(_) if region.is_none() && fallback.is_some() => Aws::load(fallback, profile).await,
                loaded => loaded,
            }
        };
        Box::pin(self.aws.get_or_try_init(load)).await
    }

    pub(crate) async fn resolve(&self, access: &Access, site: &Url) -> Result<Access, Error> {
        let mut access = access.clone();
        let user = access.credentials.iter_mut().flat_map(|user| [&mut user.username, &mut user.password]);
        let texts: Vec<&mut String> = user.chain(&mut access.ca).collect();
        for text in texts {
            *text = self.resolve_text(text, &format!("the credentials for {}", shown(site))).await?;
        }
        Ok(access)
    }

    /// `text` with its secret references resolved. `what` names it in an error.
    pub(crate) async fn resolve_text(&self, text: &str, what: &str) -> Result<String, Error> {
        if !secrets::text_has_references(text) {
            return Ok(text.to_owned());
        }
        let failed = |error| Error::aws(what, &error);
        let aws = self.aws(None).await.map_err(failed)?;
        Ok(Box::pin(secrets::resolve_text(aws, text)).await.map_err(failed)?.0)
    }

    /// Gets a password from ECR in the registry's own region, since it is valid only there.
    pub(crate) async fn ecr_login(&self, region: &str, registry: &str) -> Result<Credentials, Error> {
        let failed = |error| Error::aws(format!("a password for {registry}"), &error);
        let aws = self.aws(Some(region)).await.map_err(failed)?.in_region(region);
        let call = aws_sdk_ecr::Client::new(aws.config()).get_authorization_token().send();
        let answer = Box::pin(call).await.during("ecr:GetAuthorizationToken").map_err(failed)?;
        let login = answer.authorization_data().iter().find_map(|data| {
            let token = String::from_utf8(STANDARD.decode(data.authorization_token()?).ok()?).ok()?;
            let (username, password) = token.split_once(':')?;
            Some(Credentials { username: username.to_owned(), password: password.to_owned() })
        });
        login.ok_or_else(|| Error::Login { registry: registry.to_owned() })
    }

    pub(crate) async fn object(&self, url: &Url, limit: Limit) -> Result<Vec<u8>, Error> {
        let failed = |error| Error::aws(shown(url), &error);
        let aws = self.aws(Some("us-east-1")).await.map_err(failed)?;
        // The SDK retries the request, but not a body that breaks off.
        let attempt = || async {
            let mut object = match Box::pin(get_object(aws, url)).await {
                Ok(object) => object,
                Err(error) => return Ok(Err(failed(error))),
            };
            limit.check(object.content_length.and_then(|size| size.try_into().ok()).unwrap_or(0), url)?;
            let mut body = Vec::new();
            while let Some(chunk) = object.body.next().await {
                let chunk =
                    chunk.map_err(|error| Error::Network { url: shown(url), cause: error.to_string() })?;
                limit.append(&mut body, &chunk, url)?;
            }
            Ok(Ok(body))
        };
        limits::retry(attempt).await?
    }
}

/// If the bucket is in another region, asks again there. S3's error names that region, but the SDK does not follow
/// it.
async fn get_object(aws: &Aws, url: &Url) -> Result<GetObjectOutput, gco_aws::Error> {
    let key = decoded(url.path().strip_prefix('/').unwrap_or_default());
    let get = |aws: &Aws| {
        let client = aws_sdk_s3::Client::new(aws.config());
        Box::pin(client.get_object().bucket(url.host_str().unwrap_or_default()).key(&key).send())
    };
    let answer = get(aws).await;
    let home =
        answer.as_ref().err().and_then(|error| error.raw_response()?.headers().get("x-amz-bucket-region"));
    match home.filter(|home| *home != aws.region()).map(|home| aws.in_region(home)) {
        Some(aws) => get(&aws).await,
        None => answer,
    }
    .during("s3:GetObject")
}
