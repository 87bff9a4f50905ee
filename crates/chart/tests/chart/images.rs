//! Which words are images, and what a relocation makes of them.

use gco_chart::images::{Prefix, Reference, Relocation, Search};
use serde_json::{Value, json};

const DIGEST: &str = "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";

fn found(object: &Value) -> Vec<String> {
    Search::default().mentions(object).iter().map(|mention| mention.image.to_string()).collect()
}

fn relocated(mut object: Value, search: Search) -> Value {
    Relocation { registry: Prefix::parse("to.test/m").unwrap(), search }.apply(&mut object);
    object
}

fn with_arguments(arguments: Value) -> Value {
    json!({"kind": "Pod", "spec": {"containers": [{"args": arguments}]}})
}

#[test]
fn a_reference_is_spelled_out_as_a_runtime_would() {
    let pinned = format!("a.test/b:1@{DIGEST}");
    for (written, expected) in [
        ("nginx", "docker.io/library/nginx"),
        ("team/app:1", "docker.io/team/app:1"),
        ("index.docker.io/nginx:1", "docker.io/library/nginx:1"),
        ("localhost/app", "localhost/app"),
        ("Host.Test:5000/a/b:V1_x", "host.test:5000/a/b:V1_x"),
        (&pinned, &pinned),
    ] {
        assert_eq!(Reference::parse(written).unwrap().to_string(), expected);
    }
    for bad in [
        "",
        "a.test/App",
        "a.test/a:",
        "a.test//a",
        "a.test/a/../b",
        "a:b:c",
        "a@sha256:1",
        "https://a.test/b",
        "é",
    ] {
        assert!(Reference::parse(bad).is_err(), "{bad}");
    }
}

#[test]
fn a_registry_needs_a_host_and_its_errors_show_no_login() {
    assert_eq!(Prefix::parse(" https://To.Test:5000/m/ ").unwrap().to_string(), "to.test:5000/m");
    for bad in ["team/mirror", "to.test/M", "to.test/m:1", "me:hunter@to.test", ""] {
        assert!(!Prefix::parse(bad).unwrap_err().to_string().contains("hunter"), "{bad}");
    }
}

#[test]
fn images_are_found_in_arguments_variables_and_configuration() {
    for (arguments, expected) in [
        (json!(["--solver-image=a.test/solver:dev"]), "a.test/solver:dev"),
        (json!(["--reloader=a.test/reloader:v1"]), "a.test/reloader:v1"),
        (json!(["--reloader=team/reloader:v0.5.0"]), "docker.io/team/reloader:v0.5.0"),
        (json!(["--helper", "a.test/team/helper:3"]), "a.test/team/helper:3"),
        (json!(["--helper-image", "postgres:16"]), "docker.io/library/postgres:16"),
        (json!(["--base-image=a.test/team/base"]), "a.test/team/base"),
        (json!([r#"{"image": "busybox:1.36"}"#]), "docker.io/library/busybox:1.36"),
        (
            json!(["helper:\n  image: 'busybox:stable'\n  cache: redis:6379\n"]),
            "docker.io/library/busybox:stable",
        ),
        (json!([format!("pull a.test/x@{DIGEST}; done")]), &format!("a.test/x@{DIGEST}")),
    ] {
        assert_eq!(found(&with_arguments(arguments)), [expected]);
    }
    let variable = json!({"env": [{"name": "RELATED_IMAGE_AGENT", "value": "agent:2.0"}, {"name": "A", "value": "b:2.0"}]});
    assert_eq!(found(&variable), ["docker.io/library/agent:2.0"]);
    let neighbour = json!({"containers": [{"args": ["--helper=a.test/helper:1"], "image": "a.test/app:1"}]});
    assert_eq!(found(&neighbour), ["a.test/app:1", "a.test/helper:1"]);
}

#[test]
fn what_only_looks_like_an_image_is_left_alone() {
    let arguments = json!([
        "--redis=redis:6379",
        "--image-cache=redis:6379",
        "--image-pull-secret=team:login",
        "--taint=nvidia.com/gpu:NoSchedule",
        "--limit=nvidia.com/gpu:1",
        "--selector=app.kubernetes.io/version:1.2.3",
        "--service=kube-system/dns:53",
        "--api=apps/deployments:v1",
        "--database=db.example.com:5432/shop",
        "--chart=oci://a.test/charts/app:1.2.3",
        "--url=https://a.test/b/c:1.2",
        "--logo-image=example.com/logo.png",
        "--image-dir=data/images",
        "see github.com/a/b/file.go:123",
        "--image=a.test/app:v1-${ARCH}",
        "/var/lib/a.test/app:1.0",
    ]);
    let objects = [
        with_arguments(arguments),
        json!({"kind": "Pod", "metadata": {"labels": {"image": "web", "command": "x"}}}),
        json!({"kind": "Pod", "spec": {"containers": [{"image": "auto"}]}}),
        json!({"kind": "Machine", "spec": {"image": "ubuntu-2204", "source": {"repository": "team/app", "tag": "1"}}}),
        json!({"kind": "Secret", "stringData": {"image": "a.test/app:1.0"}}),
        json!({"kind": "CustomResourceDefinition", "spec": {"default": {"image": "a.test/app:1.0"}}}),
    ];
    for object in objects {
        assert_eq!(found(&object), [""; 0]);
        assert_eq!(relocated(object.clone(), Search::default()), object);
    }
}

#[test]
fn a_relocation_keeps_tags_digests_and_the_text_around_them_and_is_done_after_once() {
    let object = |prefix: &str, hub: &str, port: &str| {
        json!({"spec": {
            "initContainers": [{"image": format!("{hub}busybox")}],
            "containers": [{
                "image": format!("{prefix}a.test{port}5000/app:1@{DIGEST}"),
                "args": [format!("--images={prefix}a.test/x:dev,{prefix}b.test/x:dev é")],
            }],
            "volumes": [{"image": {"reference": format!("{hub}data:1")}}],
            "driver": {"repository": format!("{prefix}a.test/gpu"), "image": "driver", "version": "1"},
            "agent": {"image": {"repository": format!("{hub}agent"), "tag": "1"}},
            "proxy": {"image": {"registry": format!("{prefix}a.test"), "repository": "team/proxy"}},
            "own": {"image": "to.test/m/own:1"},
        }})
    };
    let expected = object("to.test/m/", "to.test/m/docker.io/library/", "-");
    assert_eq!(relocated(object("", "", ":"), Search::default()), expected);
    assert_eq!(relocated(expected.clone(), Search::default()), expected);
}

#[test]
fn a_project_names_images_that_are_missed_and_those_to_leave() {
    let search = Search {
        named: vec![Reference::parse("helper:1").unwrap()],
        ignored: vec![Prefix::parse("a.test/team").unwrap()],
    };
    let object = with_arguments(json!(["helper:1", "a.test/team/x:1.0", "a.test/teams/x:1.0"]));
    let expected =
        json!(["to.test/m/docker.io/library/helper:1", "a.test/team/x:1.0", "to.test/m/a.test/teams/x:1.0"]);
    assert_eq!(relocated(object, search), with_arguments(expected));
}

#[test]
fn a_long_word_before_many_images_is_read_once() {
    let text = "x".repeat(500_000) + &" a.test/b:1.0".repeat(40_000);
    let started = std::time::Instant::now();
    assert_eq!(found(&with_arguments(json!([text]))).len(), 40_000);
    assert!(started.elapsed().as_secs() < 20);
}

#[test]
fn no_text_makes_the_search_panic() {
    let pieces = ["a", ".", ":", "/", "@", "image", "=", " ", "é", "\n", "v1.0", "-", DIGEST, "$", "\""];
    let mut random = fastrand::Rng::with_seed(1);
    let mut changed = 0;
    for _ in 0..20_000 {
        let text: String = (0..random.usize(..12)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let object = json!({"containers": [{"image": text, "args": [text]}], "image": {"repository": text}});
        changed += usize::from(relocated(object.clone(), Search::default()) != object);
    }
    assert!(changed > 100, "{changed}");
}
