use aws_config::{BehaviorVersion, Region};
use gco_aws::Aws;

use super::server::{Length, Server, ok, status};
use super::*;

/// A fetcher for which `server` is every AWS service.
async fn fetcher(server: &Server) -> Fetcher {
    let keys = aws_credential_types::Credentials::new("test", "test", None, None, "test");
    let loader = aws_config::defaults(BehaviorVersion::latest()).region(Region::new("us-east-1"));
    let config = Box::pin(loader.endpoint_url(&server.url).credentials_provider(keys).load()).await;
    Fetcher::new(Some(Aws::from_config(config).unwrap()), None).unwrap()
}

#[tokio::test]
async fn a_bucket_in_another_region_is_asked_there() {
    let server = Server::start();
    let moved = status(301)
        .header("x-amz-bucket-region", "eu-west-1")
        .body("<Error><Code>PermanentRedirect</Code></Error>");
    server.on("/bucket/asset.zip", [moved, ok(zipped("1.0.0"))]);
    assert_eq!(fetch_with(&fetcher(&server).await, at("s3://bucket/asset.zip")).await.unwrap(), "1.0.0");
    assert!(server.authorizations()[1].as_ref().unwrap().contains("/eu-west-1/s3/"));
}

#[tokio::test]
async fn s3_failures_are_retried_bounded_or_explained() {
    let (server, packaged) = (Server::start(), archive("1.0.0"));
    let fetcher = fetcher(&server).await;
    server.on("/bucket/flaky", [ok(&packaged[..9]).length(Length::Claimed(packaged.len())), ok(&packaged)]);
    server.on("/bucket/huge", [ok("").length(Length::Claimed(51 << 20))]);
    server.on("/bucket/denied", [status(403).body("<Error><Code>AccessDenied</Code></Error>")]);
    fetch_with(&fetcher, at("s3://bucket/flaky")).await.unwrap();
    assert_refused(fetch_with(&fetcher, at("s3://bucket/huge")).await, "limit on the download size");
    assert_refused(fetch_with(&fetcher, at("s3://bucket/denied")).await, "allow s3:GetObject");
}
