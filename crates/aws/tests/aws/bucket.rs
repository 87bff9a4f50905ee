use gco_aws::{Bucket, Condition, S3Url};

use crate::loopback::Server;

fn refusal(status: u16, code: &str) -> (u16, String) {
    (status, format!("<Error><Code>{code}</Code><Message>no</Message></Error>"))
}

#[tokio::test]
async fn errors_say_whether_a_retry_or_a_permission_helps() {
    let server = Server::start(|_, earlier| match earlier {
        0 => refusal(404, "NoSuchKey"),
        1 => refusal(403, "AccessDenied"),
        2 => refusal(503, "SlowDown"),
        3 => refusal(404, "NoSuchBucket"),
        _ => (200, "0123456789".into()),
    });
    let bucket = Bucket::new(&server.aws("us-east-1").await, "state");
    assert!(bucket.get("a").await.unwrap().is_none());

    let denied = bucket.get("a").await.err().unwrap();
    assert!(denied.is_denied() && !denied.is_transient());
    assert_eq!(
        denied.to_string(),
        "s3://state/a: s3:GetObject failed: AccessDenied: no (allow s3:GetObject in the caller's IAM policy)"
    );
    assert!(bucket.get("a").await.err().unwrap().is_transient());
    let missing = bucket.get("a").await.err().unwrap();
    assert!(missing.has_code("NoSuchBucket") && !missing.is_transient());
    assert!(bucket.get_within("a", 9).await.err().unwrap().to_string().contains("larger than 9 bytes"));
    assert_eq!(bucket.get_within("a", 10).await.unwrap().unwrap().body, "0123456789");
}

#[tokio::test]
async fn a_conditional_write_reports_that_it_lost() {
    let server = Server::start(|request, _| match request.header("if-none-match") {
        Some("*") => refusal(412, "PreconditionFailed"),
        _ => (200, String::new()),
    });
    let bucket = Bucket::new(&server.aws("us-east-1").await, "state");
    assert_eq!(bucket.put_if("a", "x", Condition::Absent).await.unwrap(), None);
    assert!(bucket.put_if("a", "x", Condition::ETag("\"old\"")).await.unwrap().is_some());
    assert_eq!(server.requests()[1].header("if-match"), Some("\"old\""));
}

#[tokio::test]
async fn a_listing_follows_its_pages() {
    let server = Server::start(|request, _| {
        let page = if request.target.contains("continuation-token=more") {
            "<Contents><Key>b</Key></Contents>"
        } else {
            "<NextContinuationToken>more</NextContinuationToken><Contents><Key>a</Key></Contents>"
        };
        (200, format!("<ListBucketResult>{page}</ListBucketResult>"))
    });
    assert_eq!(Bucket::new(&server.aws("us-east-1").await, "state").list("").await.unwrap(), ["a", "b"]);
}

#[tokio::test]
async fn a_version_that_s3_keeps_fails_the_purge() {
    let server = Server::start(|request, _| {
        let listing = "<ListVersionsResult><Version><Key>a</Key><VersionId>v1</VersionId></Version>\
                       <DeleteMarker><Key>a</Key><VersionId>v2</VersionId></DeleteMarker></ListVersionsResult>";
        let kept = "<DeleteResult><Error><Key>a</Key><Code>AccessDenied</Code></Error></DeleteResult>";
        (200, if request.method == "GET" { listing } else { kept }.into())
    });
    let error = Bucket::new(&server.aws("us-east-1").await, "state").purge_some("").await.unwrap_err();
    assert!(error.is_denied(), "{error}");
    let batch = &server.requests()[1].body;
    assert!(batch.contains("v1") && batch.contains("v2"), "{batch}");
}

#[test]
fn s3_addresses_need_a_bucket() {
    assert_eq!("s3://b/dir/k.zip".parse::<S3Url>().unwrap().key, "dir/k.zip");
    assert_eq!("s3://b".parse::<S3Url>().unwrap().key, "");
    for bad in ["s3://", "s3:///k", "https://b/k", "s3://user:pass@b/k"] {
        assert!(bad.parse::<S3Url>().is_err(), "{bad}");
    }
}
