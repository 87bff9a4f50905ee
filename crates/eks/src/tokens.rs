//! Supplies the Kubernetes client with IAM tokens, and names the identity when it is refused.

use std::time::Duration;

use gco_aws::{Arn, Aws, EksTokens};
use gco_k8s::{Error, TokenSource, async_trait};
use tokio::sync::OnceCell;
use tokio::time::timeout;

/// An isolated VPC may have no route to STS, and a refusal must be reported all the same.
const IDENTITY_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) struct IamTokens {
    aws: Aws,
    tokens: EksTokens,
    identity: OnceCell<Option<String>>,
}

impl IamTokens {
    pub fn new(aws: &Aws, cluster: &str) -> Self {
        Self { aws: aws.clone(), tokens: EksTokens::new(aws, cluster), identity: OnceCell::new() }
    }

    async fn caller(&self) -> Option<String> {
        let call = aws_sdk_sts::Client::new(self.aws.config()).get_caller_identity().send();
        let arn = timeout(IDENTITY_TIMEOUT, Box::pin(call)).await.ok()?.ok()?.arn?;
        Some(role_of_session(&arn).unwrap_or(arn))
    }
}

#[async_trait]
impl TokenSource for IamTokens {
    async fn token(&self, refresh: bool) -> Result<String, Error> {
        if refresh {
            self.tokens.invalidate().await;
        }
        match self.tokens.get().await {
            Ok(token) => Ok(token.value),
            Err(error) => Err(Error::Token { cause: error.to_string(), transient: error.is_transient() }),
        }
    }

    async fn identity(&self) -> Option<String> {
        match self.aws.assumed_role() {
            Some(role) => Some(role.to_owned()),
            None => self.identity.get_or_init(|| self.caller()).await.clone(),
        }
    }
}

/// The role's ARN for an assumed-role session. An error must name the role, since that is what an access entry takes.
fn role_of_session(arn: &str) -> Option<String> {
    let arn = Arn::parse(arn)?;
    let (role, _session) = arn.resource.strip_prefix("assumed-role/")?.split_once('/')?;
    Some(format!("arn:{}:iam::{}:role/{role}", arn.partition, arn.account))
}
