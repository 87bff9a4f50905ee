use super::server::{Length, Server, ok};
use super::*;

/// A mirror, a fetcher that uses it, and an origin that nothing may ask.
fn mirror() -> (Server, Fetcher, Server) {
    let server = Server::start();
    let fetcher = Fetcher::new(None, Some(&format!("{}/m", server.url))).unwrap();
    (server, fetcher, Server::start())
}

fn pin(server: &Server, content: &[u8]) -> String {
    server.on(&format!("/m/sha256/{}", sha256(content)), [ok(content)]);
    sha256(content)
}

#[tokio::test]
async fn a_mirror_serves_every_kind_of_remote_chart_without_its_credentials() {
    let (server, fetcher, origin) = mirror();
    let (listed, pinned, pushed) = (archive("1.0.0"), archive("2.0.0"), archive("3.0.0"));
    server.on("/m/index.yaml", [ok(index(&[("1.0.0", "app.tgz", &listed)]))]);
    server.on("/m/app.tgz", [ok(&listed)]);
    pin(&server, &pushed);
    let manifest = pin(&server, manifest(&pushed).as_bytes());
    let (registry, link) = (format!("oci://{}/team", origin.host), format!("{}/x/app.tgz", origin.url));
    for (source, expected) in [
        (app(&origin.url, "1.0.0"), "1.0.0"),
        (app(&registry, "^1"), "1.0.0"),
        (at(&link), "1.0.0"),
        (at(&link).with_digest(&pin(&server, &pinned)).unwrap(), "2.0.0"),
        (at(&format!("{registry}/app@sha256:{manifest}")), "3.0.0"),
        (app(&registry, "").with_digest(&manifest).unwrap(), "3.0.0"),
    ] {
        assert_eq!(fetch_with(&fetcher, source.with_access(login("me", PASSWORD))).await.unwrap(), expected);
    }
    assert_refused(
        fetch_with(&fetcher, app(&registry, "").with_digest(&sha256(b"no")).unwrap()).await,
        "has digest",
    );
    assert!(server.authorizations().iter().all(Option::is_none));
    assert!(origin.targets().is_empty());
}

#[tokio::test]
async fn a_pinned_file_comes_from_the_mirror_once_with_the_mirrors_login() {
    let (server, origin) = (Server::start(), Server::start());
    let fetcher = Fetcher::new(None, Some(&format!("http://me:{PASSWORD}@{}/m", server.host))).unwrap();
    let digest = pin(&server, b"mirrored");
    for _ in 0..2 {
        assert_eq!(fetcher.pinned(&origin.url, 8, &digest).await.unwrap(), "mirrored");
    }
    assert_eq!(server.authorizations(), [Some(BASIC.into())]);
    assert!(origin.targets().is_empty());
}

#[tokio::test]
async fn a_pinned_file_must_have_its_size_and_digest() {
    let (server, fetcher, digest) = (Server::start(), Fetcher::new(None, None).unwrap(), sha256(b"crds"));
    for (answer, expected) in [
        (ok("crd"), "has size 3, not the expected 4"),
        (ok("").length(Length::Endless), "has size above 4"),
        (ok("CRDS"), "has digest"),
    ] {
        server.on("/", [answer]);
        assert_refused(fetcher.pinned(&server.url, 4, &digest).await, expected);
    }
    server.on("/", [ok("crds")]);
    assert_eq!(fetcher.pinned(&server.url, 4, &digest).await.unwrap(), "crds");
    assert_refused(fetcher.pinned(&server.url, 5, &digest).await, "has size 4");
    assert_refused(fetcher.pinned(&server.url, 1 << 30, &digest).await, "limit on the download size");
    assert_refused(fetcher.pinned(&server.url, 4, "abc").await, "give 64 hex digits");
}
