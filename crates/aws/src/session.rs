//! Loads the AWS configuration: credentials, region, timeouts and retries.

use std::fmt;
use std::sync::{Arc, Once};
use std::time::Duration;

use aws_config::meta::credentials::CredentialsProviderChain;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::retry::RetryConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::credential_fn::provide_credentials_fn;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};

use crate::{Arn, Error, Partition};

/// Makes aws-lc-rs the process's TLS provider. [`Aws::load`] calls it; calling it again is harmless.
pub fn install_crypto_provider() {
    static INSTALL: Once = Once::new();
    // An error means that a provider is installed already.
    INSTALL.call_once(|| drop(rustls::crypto::aws_lc_rs::default_provider().install_default()));
}

/// An identity in a region. Cheap to clone; SDK clients are made from [`Aws::config`].
#[derive(Clone)]
pub struct Aws {
    config: Arc<SdkConfig>,
    role: Option<Arc<str>>,
}

impl Aws {
    /// Reads the usual environment variables and files, which the arguments override.
    ///
    /// Clients time out, retry with jitter, and honour `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`.
    pub async fn load(region: Option<&str>, profile: Option<&str>) -> Result<Self, Error> {
        install_crypto_provider();
        let timeouts = TimeoutConfig::builder()
            .connect_timeout(Duration::from_secs(5))
            .operation_attempt_timeout(Duration::from_secs(30))
            .operation_timeout(Duration::from_secs(120))
            .build();
        let retries = RetryConfig::standard()
            .with_max_attempts(6)
            .with_initial_backoff(Duration::from_millis(250))
            .with_max_backoff(Duration::from_secs(10));
        // Behaviour versions before August 2025 ignore the proxy variables.
        let mut loader = aws_config::defaults(BehaviorVersion::latest())
            .timeout_config(timeouts.clone())
            .retry_config(retries);
        if let Some(region) = region {
            loader = loader.region(Region::new(region.to_owned()));
        }
        if let Some(profile) = profile {
            loader = loader.profile_name(profile);
        }
        let config = Box::pin(loader.load()).await;
        let Some(profile) = profile else { return Self::from_config(config) };
        let credentials = Box::pin(credentials_of(profile, &config, timeouts)).await;
        Self::from_config(config.into_builder().credentials_provider(credentials).build())
    }

    /// Wraps a configuration that the caller has made. It must name a region.
    pub fn from_config(config: SdkConfig) -> Result<Self, Error> {
        install_crypto_provider();
        let region = config.region().map_or("", Region::as_ref);
        if region.is_empty() {
            return Err(Error::invalid("no AWS region is set: pass --region or set AWS_REGION"));
        }
        if !region.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-') {
            return Err(Error::invalid(format!("{region:?} is not an AWS region, such as us-east-1")));
        }
        Ok(Self { config: Arc::new(config), role: None })
    }

    /// The same identity in another region.
    pub fn in_region(&self, region: &str) -> Self {
        if region == self.region() {
            return self.clone();
        }
        let config = self.config.to_builder().region(Region::new(region.to_owned())).build();
        Self { config: Arc::new(config), role: self.role.clone() }
    }

    /// Acts as `role_arn`. STS is first called when credentials are needed, and again before they expire.
    pub async fn assume_role(&self, role_arn: &str) -> Result<Self, Error> {
        if !Arn::parse(role_arn).is_some_and(|arn| arn.service == "iam" && arn.resource.starts_with("role/"))
        {
            return Err(Error::invalid(format!(
                "{role_arn:?} is not the ARN of an IAM role, such as arn:aws:iam::111122223333:role/NAME"
            )));
        }
        let provider = AssumeRoleProvider::builder(role_arn).session_name("gco").configure(&self.config);
        let provider = SharedCredentialsProvider::new(Box::pin(provider.build()).await);
        let config = self.config.to_builder().credentials_provider(provider).build();
        Ok(Self { config: Arc::new(config), role: Some(role_arn.into()) })
    }

    /// The configuration to make an SDK client from.
    pub fn config(&self) -> &SdkConfig {
        &self.config
    }

    pub(crate) async fn credentials(&self) -> Result<Credentials, Error> {
        let provider = self.config.credentials_provider();
        let provider = provider.ok_or_else(|| Error::invalid("no AWS credentials are configured"))?;
        let failed = |error| Error::interrupted("getting AWS credentials", &error);
        provider.provide_credentials().await.map_err(|error| match self.assumed_role() {
            Some(role) => failed(error).about(format_args!("assuming {role}")),
            None => failed(error),
        })
    }

    /// The region's name, such as `us-east-1`.
    pub fn region(&self) -> &str {
        self.config.region().map_or("", Region::as_ref)
    }

    /// The partition that [`Aws::region`] is in.
    pub fn partition(&self) -> Partition {
        Partition::of_region(self.region())
    }

    /// The configured endpoint, or else the service's regional one, with no final slash.
    pub fn endpoint(&self, service: &str) -> String {
        match self.config.endpoint_url() {
            Some(url) => url.trim_end_matches('/').to_owned(),
            None => format!("https://{service}.{}.{}", self.region(), self.partition().dns_suffix),
        }
    }

    /// The role given to [`Aws::assume_role`], if any.
    pub fn assumed_role(&self) -> Option<&str> {
        self.role.as_deref()
    }
}

/// The SDK would prefer keys in the environment, which may be another account's. Here they serve only a profile that
/// exists and has no credentials. A missing profile fails at the first call, since a command may make none.
async fn credentials_of(
    profile: &str,
    config: &SdkConfig,
    timeouts: TimeoutConfig,
) -> SharedCredentialsProvider {
    let settings =
        ProviderConfig::default().with_region(config.region().cloned()).with_timeout_config(timeouts);
    let settings = settings.with_behavior_version(Some(BehaviorVersion::latest()));
    let own = ProfileFileCredentialsProvider::builder().configure(&settings).profile_name(profile).build();
    let mut chain = CredentialsProviderChain::first_try("profile", own);
    let files = Box::pin(aws_config::profile::load(
        &Default::default(),
        &Default::default(),
        &Default::default(),
        None,
    ))
    .await;
    if let Some(usual) = config.credentials_provider()
        && files.is_ok_and(|files| files.get_profile(profile).is_some())
    {
        chain = chain.or_else("usual", usual);
    } else {
        let missing =
            format!("there is no AWS profile {profile}; add it to ~/.aws/config, or choose another");
        let refuse =
            move || std::future::ready(Err(CredentialsError::invalid_configuration(missing.clone())));
        chain = chain.or_else("missing", provide_credentials_fn(refuse));
    }
    SharedCredentialsProvider::new(chain)
}

impl fmt::Debug for Aws {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Aws").field("region", &self.region()).field("role", &self.role).finish()
    }
}
