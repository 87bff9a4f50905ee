use super::server::{Length, Server, ok, redirect, status};
use super::*;

const BEARER: &str = "Bearer pull-token";

/// A registry with a token service, and the address of its `team/charts` folder.
fn registry() -> (Server, String) {
    let server = Server::start();
    let challenge = format!(r#"Bearer realm="{}/token",service="test""#, server.url);
    server.on("/v2/", [status(401).header("WWW-Authenticate", &challenge)]);
    server.on("/token", [ok(r#"{"token": "pull-token"}"#)]);
    let folder = format!("oci://{}/team/charts", server.host);
    (server, folder)
}

fn push(server: &Server, version: &str) -> (Vec<u8>, String) {
    let packaged = archive(version);
    let manifest = manifest(&packaged);
    let digest = format!("sha256:{}", sha256(manifest.as_bytes()));
    for name in [&version.replace('+', "_"), &digest] {
        server.on(&format!("/v2/team/charts/app/manifests/{name}"), [ok(&manifest).only_for(BEARER)]);
    }
    server.on(&blob_path(&packaged), [ok(&packaged).only_for(BEARER)]);
    (packaged, digest)
}

fn blob_path(packaged: &[u8]) -> String {
    format!("/v2/team/charts/app/blobs/sha256:{}", sha256(packaged))
}

#[tokio::test]
async fn an_anonymous_pull_gets_a_token_for_its_repository_and_is_then_cached() {
    let (server, folder) = registry();
    push(&server, "1.0.0+b.1");
    assert_eq!(fetch(app(&folder, "1.0.0+b.1")).await.unwrap(), "1.0.0+b.1");
    let targets = server.targets();
    assert!(targets.contains(&"/token?scope=repository%3Ateam%2Fcharts%2Fapp%3Apull&service=test".into()));
    fetch(app(&folder, "1.0.0+b.1")).await.unwrap();
    assert_eq!(server.targets(), targets);
}

#[tokio::test]
async fn a_password_buys_a_token_and_a_bare_token_is_sent_as_it_is() {
    let (server, folder) = registry();
    push(&server, "1.0.0");
    server.on("/token", [status(502).body("<html>"), ok(r#"{"token": "pull-token"}"#).only_for(BASIC)]);
    fetch(app(&folder, "1.0.0").with_access(login("me", PASSWORD))).await.unwrap();
    fetch(app(&folder, "1.0.0").with_access(login("", "pull-token"))).await.unwrap();
    assert_refused(fetch(app(&folder, "1.0.0").with_access(login("you", PASSWORD))).await, "cannot log in");
    assert_refused(fetch(app(&folder, "1.0.0").with_access(login("", "hunter2\n"))).await, "cannot be sent");
}

#[tokio::test]
async fn a_token_may_be_named_access_token_but_may_not_be_endless() {
    let (server, folder) = registry();
    push(&server, "1.0.0");
    server.on("/token", [ok("").length(Length::Endless), ok(r#"{"access_token": "pull-token"}"#)]);
    assert_refused(fetch(app(&folder, "1.0.0")).await, "limit on the download size of an OCI token");
    fetch(app(&folder, "1.0.0")).await.unwrap();
}

#[tokio::test]
async fn a_token_does_not_follow_a_blob_to_its_storage_host() {
    let ((server, folder), storage) = (registry(), Server::start());
    let (packaged, _) = push(&server, "1.0.0");
    server.on(&blob_path(&packaged), [redirect(&format!("{}/hop", storage.url))]);
    storage.on("/hop", [redirect("/blob")]);
    storage.on("/blob", [ok(&packaged)]);
    fetch(app(&folder, "1.0.0")).await.unwrap();
    assert_eq!(storage.authorizations(), [None, None]);
}

#[tokio::test]
async fn ranges_choose_among_every_page_of_tags() {
    let (server, folder) = registry();
    let list = "/v2/team/charts/app/tags/list";
    let link = format!(r#"<{list}?last=opaque>; rel="next""#);
    server
        .on(list, [ok(r#"{"tags": ["1.9.0", "latest", "v3.0.0"]}"#).header("Link", &link).only_for(BEARER)]);
    server
        .on(&format!("{list}?last=opaque"), [ok(r#"{"tags": ["1.10.0_b", "2.0.0-rc.1"]}"#).only_for(BEARER)]);
    for (range, expected) in [("", "1.10.0+b"), ("~1.9", "1.9.0"), (">=2.0.0-0", "2.0.0-rc.1")] {
        push(&server, expected);
        assert_eq!(fetch(app(&folder, range)).await.unwrap(), expected);
    }
}

#[tokio::test]
async fn manifests_and_layers_must_match_their_digests() {
    let (server, folder) = registry();
    let ((packaged, digest), (_, other)) = (push(&server, "1.0.0"), push(&server, "2.0.0"));
    server.on(&blob_path(&packaged), [ok(archive("1.0.0")), ok(&packaged)]);
    assert_refused(fetch(app(&folder, "1.0.0")).await, "has digest");
    for pin in [&digest, &sha256(&packaged)] {
        fetch(app(&folder, "1.0.0").with_digest(pin).unwrap()).await.unwrap();
    }
    assert_refused(fetch(app(&folder, "1.0.0").with_digest(&other).unwrap()).await, "has digest");
    assert_eq!(fetch(at(&format!("{folder}/app:9.9.9@{digest}"))).await.unwrap(), "1.0.0");
    assert_refused(fetch(at(&format!("{folder}/app:2.0.0@{digest}"))).await, "has digest");
    server.on(&format!("/v2/team/charts/app/manifests/{other}"), [ok(manifest(&packaged))]);
    assert_refused(fetch(at(&format!("{folder}/app@{other}"))).await, "has digest");
}

#[tokio::test]
async fn a_chart_is_found_behind_an_oci_index_and_an_image_is_refused() {
    let (server, folder) = registry();
    let (packaged, digest) = push(&server, "1.0.0");
    let (tag, kind) = ("/v2/team/charts/app/manifests/bundle", "application/vnd.oci.image.manifest.v1+json");
    let entry = serde_json::json!({"mediaType": kind, "digest": digest, "size": 1});
    server.on(tag, [ok(serde_json::json!({"schemaVersion": 2, "manifests": [entry]}).to_string())]);
    assert_eq!(fetch(app(&folder, "bundle")).await.unwrap(), "1.0.0");
    server.on(tag, [ok(manifest(&packaged).replace("cncf.helm.chart.content", "oci.image.layer"))]);
    assert_refused(fetch(app(&folder, "bundle")).await, "not the manifest of a Helm chart");
    server.on(tag, [ok("").length(Length::Endless)]);
    assert_refused(fetch(app(&folder, "bundle")).await, "limit on the download size of an OCI manifest");
}

#[tokio::test]
async fn an_index_whose_manifest_was_changed_is_refused_for_that_reason() {
    let (server, folder) = registry();
    let (digest, path) = (format!("sha256:{}", sha256(b"listed")), "/v2/team/charts/app/manifests");
    let entry = serde_json::json!({"mediaType": "application/vnd.oci.image.manifest.v1+json", "digest": digest, "size": 6});
    let listing = serde_json::json!({"schemaVersion": 2, "manifests": [entry]});
    server.on(&format!("{path}/bundle"), [ok(listing.to_string())]);
    server.on(&format!("{path}/{digest}"), [ok("changed")]);
    assert_refused(fetch(app(&folder, "bundle")).await, "has digest");
}

#[tokio::test]
async fn an_index_may_point_to_a_registry_which_gets_none_of_its_credentials() {
    let ((server, folder), repository) = (registry(), Server::start());
    let (packaged, _) = push(&server, "1.0.0");
    let listing = index(&[("1.0.0", &format!("{folder}/app:1.0.0"), &packaged)]);
    repository.on("/index.yaml", [ok(listing).only_for(BASIC)]);
    fetch(app(&repository.url, "1.0.0").with_access(login("me", PASSWORD))).await.unwrap();
    assert!(!server.authorizations().contains(&Some(BASIC.into())));
}
