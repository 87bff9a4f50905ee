use super::server::{Length, Server, ok, redirect, status};
use super::*;

fn repository(version: &str) -> (Server, Vec<u8>) {
    let (server, packaged) = (Server::start(), archive(version));
    server.on("/index.yaml", [ok(index(&[(version, "app.tgz", &packaged)]))]);
    server.on("/app.tgz", [ok(&packaged)]);
    (server, packaged)
}

#[tokio::test]
async fn an_exact_version_is_downloaded_once_and_a_range_rereads_only_the_index() {
    let (server, _) = repository("v1.2.3");
    for version in ["1.2.3", "1.2.3", "1.2", "1.2"] {
        assert_eq!(fetch(app(&server.url, version)).await.unwrap(), "v1.2.3");
    }
    assert_eq!(server.targets(), ["/index.yaml", "/app.tgz", "/index.yaml", "/index.yaml"]);
}

#[tokio::test]
async fn an_unpinned_archive_is_downloaded_every_time() {
    let server = Server::start();
    server.on("/app.tgz", [ok(archive("1.0.0")), ok(zipped("2.0.0"))]);
    for expected in ["1.0.0", "2.0.0"] {
        assert_eq!(fetch(at(&format!("{}/app.tgz", server.url))).await.unwrap(), expected);
    }
}

#[tokio::test]
async fn an_archive_must_match_the_index_and_the_pin() {
    let (server, packaged) = repository("1.0.0");
    server.on("/app.tgz", [ok(archive("1.0.0")), ok(&packaged)]);
    assert_refused(
        fetch(app(&server.url, "1.0.0")).await,
        &format!("not the expected sha256:{}", sha256(&packaged)),
    );
    fetch(app(&server.url, "1.0.0").with_digest(&sha256(&packaged)).unwrap()).await.unwrap();
    fetch(app(&server.url, "1.0.0")).await.unwrap();
    assert_refused(
        fetch(app(&server.url, "1.0.0").with_digest(&sha256(b"other")).unwrap()).await,
        "has digest",
    );
}

#[tokio::test]
async fn a_wrong_password_fails_even_when_the_chart_is_cached() {
    let (server, packaged) = repository("1.0.0");
    server.on("/index.yaml", [ok(index(&[("1.0.0", "app.tgz", &packaged)])).only_for(BASIC)]);
    server.on("/app.tgz", [ok(&packaged).only_for(BASIC)]);
    fetch(app(&format!("http://me:{PASSWORD}@{}", server.host), "1.0.0")).await.unwrap();
    let wrong = app(&format!("{}?key={PASSWORD}", server.url), "1.0.0").with_access(login("you", PASSWORD));
    assert_refused(fetch(wrong).await, "401; check the username and password");
    assert_refused(fetch(app(&server.url, "1.0.0")).await, "401");
}

#[tokio::test]
async fn credentials_stay_with_the_repository_across_redirects_and_absolute_urls() {
    let (home, other, first, second) = (Server::start(), Server::start(), archive("1.0.0"), archive("2.0.0"));
    let absolute = format!("{}/two.tgz", other.url);
    home.on("/index.yaml", [redirect("/moved.yaml")]);
    home.on(
        "/moved.yaml",
        [ok(index(&[("1.0.0", "one.tgz", &first), ("2.0.0", &absolute, &second)])).only_for(BASIC)],
    );
    home.on("/one.tgz", [redirect(&format!("{}/hop", other.url)).only_for(BASIC)]);
    other.on("/hop", [redirect("/one.tgz")]);
    other.on("/one.tgz", [ok(&first)]);
    other.on("/two.tgz", [ok(&second)]);
    for version in ["1.0.0", "2.0.0"] {
        assert_eq!(fetch(app(&home.url, version).with_access(login("me", PASSWORD))).await.unwrap(), version);
    }
    assert_eq!(other.authorizations(), [None, None, None]);
}

#[tokio::test]
async fn outages_and_broken_bodies_are_retried_but_a_refusal_is_not() {
    let (server, packaged) = repository("1.0.0");
    server.on(
        "/app.tgz",
        [status(503), ok(&packaged[..9]).length(Length::Claimed(packaged.len())), ok(&packaged)],
    );
    assert_eq!(fetch(app(&server.url, "1.0.0")).await.unwrap(), "1.0.0");
    assert_refused(fetch(app(&format!("{}/absent", server.url), "1.0.0")).await, "404");
    assert_eq!(server.targets().len(), 5);
}

#[tokio::test]
async fn a_lasting_outage_is_a_transient_error() {
    let server = Server::start();
    server.on("/index.yaml", [status(429)]);
    assert!(fetch(app(&server.url, "1.0.0")).await.unwrap_err().is_transient());
    assert_eq!(server.targets().len(), 4);
}

#[tokio::test]
async fn an_index_is_decompressed_but_an_archive_arrives_as_stored() {
    let (server, packaged) = repository("1.0.0");
    let compressed = gzip(index(&[("1.0.0", "app.tgz", &packaged)]).as_bytes());
    server.on("/index.yaml", [ok(compressed).header("Content-Encoding", "gzip")]);
    server.on("/app.tgz", [ok(&packaged).header("Content-Encoding", "gzip")]);
    assert_eq!(fetch(app(&server.url, "")).await.unwrap(), "1.0.0");
}

#[tokio::test]
async fn downloads_past_their_limit_are_refused_by_name() {
    let (server, _) = repository("1.0.0");
    for answer in [ok("").length(Length::Claimed(51 << 20)), ok("").length(Length::Endless)] {
        server.on("/app.tgz", [answer]);
        assert_refused(fetch(app(&server.url, "")).await, "limit on the download size of a chart");
    }
    let swelling = gzip(&vec![b' '; 1 << 20]).repeat(101);
    server.on("/index.yaml", [ok(swelling).header("Content-Encoding", "gzip")]);
    assert_refused(fetch(app(&server.url, "")).await, "limit on the download size of a repository index");
}

#[tokio::test]
async fn unusable_repositories_get_a_clear_error() {
    let server = Server::start();
    for (answer, expected) in [
        (ok("<html>Sign in</html>"), "not a chart repository's index"),
        (ok("apiVersion: v1\nentries: {}\n"), "has no published version"),
        (ok(index(&[("1.0.0-rc.1", "a.tgz", b"")])), "only prereleases; name one, such as 1.0.0-rc.1"),
        (ok("entries:\n  app:\n  - version: 1.0.0\n"), "lists no URL for app 1.0.0"),
        (ok(index(&[("1.0.0", "file:///app.tgz", b"1")])), "whose scheme, file,"),
        (ok(index(&[("1.0.0", "s3://bucket/app.tgz", b"2")])), "whose scheme, s3,"),
        (redirect("/index.yaml"), "redirects more than 10 times"),
    ] {
        server.on("/index.yaml", [answer]);
        assert_refused(fetch(app(&server.url, "")).await, expected);
    }
    let not_pem = Access { ca: Some("ca.pem".into()), ..Access::default() };
    assert_refused(fetch(app(&server.url, "").with_access(not_pem)).await, "give PEM text");
}
