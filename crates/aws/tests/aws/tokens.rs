use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use aws_smithy_async::time::TimeSource;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use gco_aws::{Aws, EksToken, EksTokens};
use url::Url;

use crate::loopback::Server;

const ROLE: &str = "arn:aws:iam::111122223333:role/deployer";

#[derive(Clone, Debug)]
struct Clock(Arc<Mutex<SystemTime>>);

impl Clock {
    /// 2030-01-01T00:00:00Z.
    fn new() -> Self {
        Self(Arc::new(Mutex::new(SystemTime::UNIX_EPOCH + Duration::from_secs(1_893_456_000))))
    }

    fn advance(&self, minutes: u64) {
        *self.0.lock().unwrap() += Duration::from_secs(minutes * 60);
    }

    async fn aws(&self, server: &Server) -> Aws {
        Aws::from_config(server.loader("us-east-1").time_source(self.clone()).load().await).unwrap()
    }
}

impl TimeSource for Clock {
    fn now(&self) -> SystemTime {
        *self.0.lock().unwrap()
    }
}

fn presigned(token: &EksToken) -> (Url, BTreeMap<String, String>) {
    let bytes = URL_SAFE_NO_PAD.decode(token.value.strip_prefix("k8s-aws-v1.").unwrap()).unwrap();
    let url = Url::parse(str::from_utf8(&bytes).unwrap()).unwrap();
    let query = url.query_pairs().into_owned().collect();
    (url, query)
}

#[tokio::test]
async fn a_token_names_the_regional_sts_host_of_its_partition() {
    let server = Server::start(|_, _| (500, String::new()));
    for (region, host) in [
        ("eu-west-1", "sts.eu-west-1.amazonaws.com"),
        ("cn-north-1", "sts.cn-north-1.amazonaws.com.cn"),
        ("us-gov-west-1", "sts.us-gov-west-1.amazonaws.com"),
        ("eusc-de-east-1", "sts.eusc-de-east-1.amazonaws.eu"),
        ("us-iso-east-1", "sts.us-iso-east-1.c2s.ic.gov"),
        ("us-isob-east-1", "sts.us-isob-east-1.sc2s.sgov.gov"),
    ] {
        let (url, query) = presigned(&EksTokens::new(&server.aws(region).await, "prod").get().await.unwrap());
        assert_eq!(url.host_str(), Some(host));
        assert_eq!(query["Action"], "GetCallerIdentity");
        assert_eq!(query["X-Amz-SignedHeaders"], "host;x-k8s-aws-id");
        assert!(query["X-Amz-Credential"].ends_with(&format!("/{region}/sts/aws4_request")));
    }
    assert!(server.requests().is_empty());
}

#[tokio::test]
async fn no_token_is_near_its_fifteen_minutes_during_a_long_wait() {
    let (server, clock) = (Server::start(|_, _| (500, String::new())), Clock::new());
    let tokens = EksTokens::new(&clock.aws(&server).await, "prod");
    let mut signed_at = Vec::new();
    for _ in 0..25 {
        signed_at.push(presigned(&tokens.get().await.unwrap()).1["X-Amz-Date"].clone());
        clock.advance(1);
    }
    signed_at.dedup();
    assert_eq!(signed_at, ["20300101T000000Z", "20300101T001000Z", "20300101T002000Z"]);

    tokens.invalidate().await;
    assert_eq!(presigned(&tokens.get().await.unwrap()).1["X-Amz-Date"], "20300101T002500Z");
}

#[tokio::test]
async fn a_token_is_renewed_before_its_credentials_expire() {
    let server = Server::start(|_, earlier| {
        let credentials = format!(
            "<AccessKeyId>KEY{earlier}</AccessKeyId><SecretAccessKey>s</SecretAccessKey>\
             <SessionToken>a+b/c=</SessionToken><Expiration>2030-01-01T00:05:00Z</Expiration>"
        );
        let result = format!("<AssumeRoleResult><Credentials>{credentials}</Credentials></AssumeRoleResult>");
        (200, format!("<AssumeRoleResponse>{result}</AssumeRoleResponse>"))
    });
    let clock = Clock::new();
    let tokens = EksTokens::new(&clock.aws(&server).await.assume_role(ROLE).await.unwrap(), "prod");
    for (minutes, key) in [(0, "KEY0/"), (3, "KEY0/"), (1, "KEY1/")] {
        clock.advance(minutes);
        let (_, query) = presigned(&tokens.get().await.unwrap());
        assert!(query["X-Amz-Credential"].starts_with(key), "{query:?}");
        assert_eq!(query["X-Amz-Security-Token"], "a+b/c=");
    }
}

#[tokio::test]
async fn a_role_that_cannot_be_assumed_is_named() {
    let denial = "<ErrorResponse><Error><Code>AccessDenied</Code><Message>not trusted</Message></Error></ErrorResponse>";
    let server = Server::start(|_, _| (403, denial.into()));
    let aws = server.aws("us-east-1").await;
    let error = EksTokens::new(&aws.assume_role(ROLE).await.unwrap(), "prod").get().await.unwrap_err();
    assert!(error.to_string().contains(ROLE) && error.to_string().contains("not trusted"), "{error}");
    assert!(!error.is_transient());
    assert!(aws.assume_role("deployer").await.is_err());
}
