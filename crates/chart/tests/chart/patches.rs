//! What patches do that Kustomize cannot judge: their errors, limits and digest, and their place in a render.

use gco_chart::patch::{Image, Patch};
use gco_chart::{Chart, Error, NoCluster, RenderOptions, Rendered, Values};
use serde_json::{Value, json};

const OBJECTS: &str = "\
# kept
kind: Secret
apiVersion: v1
metadata: {name: login}
stringData: {password: hunter2}
---
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: b, namespace: other}}
  - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: role}}
---
apiVersion: v1
kind: Pod
metadata: {name: check, annotations: {helm.sh/hook: test}}
spec:
  containers:
    - name: main
      image: docker.io/library/nginx:1
      args: [a]
      env: [{name: A, value: first}, {name: B, value: 'true'}, {name: A, value: last}]
      ports: [{containerPort: 53, protocol: UDP}, {containerPort: 53}, {containerPort: 54, protocol: UDP}]
";

fn yaml(text: &str) -> Value {
    gco_yaml::from_str(text).unwrap()
}

fn chart(patches: &[&str], images: &[&str]) -> Chart {
    let files = [
        ("Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}"),
        ("templates/all.yaml", OBJECTS),
        (
            "crds/a.yaml",
            "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: x}}",
        ),
    ];
    let chart =
        Chart::from_files(files.map(|(name, text)| (name.to_owned(), text.as_bytes().to_vec()))).unwrap();
    chart.with_patches(
        patches.iter().map(|text| Patch::from_value(yaml(text)).unwrap()).collect(),
        images.iter().map(|text| Image::from_value(yaml(text)).unwrap()).collect(),
    )
}

fn render(patches: &[&str], images: &[&str]) -> Result<Rendered, Error> {
    gco_chart::render(&chart(patches, images), &Values::new(), &RenderOptions::new("web", "shop"), &NoCluster)
}

fn documents(patches: &[&str]) -> Vec<Value> {
    gco_yaml::documents(&render(patches, &[]).unwrap().manifest).unwrap()
}

fn failure(patches: &[&str], images: &[&str]) -> String {
    render(patches, images).unwrap_err().to_string()
}

#[test]
fn the_digest_follows_what_a_patch_means() {
    let digest = |patch| chart(&[patch], &[]).digest();
    let text = digest(r##"{target: {labelSelector: a}, optional: "true", patch: "# note\nspec: {x: 1.0}"}"##);
    assert_eq!(
        text,
        digest("{patch: {spec: {x: 1}}, optional: true, target: {label_selector: a, name: ''}}")
    );
    assert_ne!(text, digest("{patch: {spec: {x: 2}}, optional: true, target: {labelSelector: a}}"));
    assert_ne!(
        chart(&[], &["{name: a, newTag: b}"]).digest(),
        chart(&[], &["{name: a, newTag: c}"]).digest()
    );
    assert_eq!(
        chart(&["{target: {}, patch: {}}"], &[]).with_patches(vec![], vec![]).digest(),
        chart(&[], &[]).digest()
    );
}

#[test]
fn a_patch_survives_being_stored() {
    let named = "{apiVersion: v1, kind: Pod, metadata: {name: a}, x: \"\\x7f\"}";
    for patch in [
        json!({"patch": format!("{named}\n---\n{named}")}),
        json!({"target": {}, "patch": [{"op": "add", "path": "/a", "value": null}], "optional": true}),
        json!({"target": {"kind": "Pod"}, "patch": {"a": 2.0}}),
    ] {
        let patch = Patch::from_value(patch).unwrap();
        assert_eq!(serde_json::from_value::<Patch>(json!(patch)).unwrap(), patch);
    }
}

#[test]
fn an_object_without_a_namespace_is_in_the_releases_and_a_list_is_its_items() {
    let left = documents(&["{target: {namespace: shop}, patch: {$patch: delete}}"]);
    let names: Vec<_> =
        left[0]["items"].as_array().unwrap().iter().map(|item| &item["metadata"]["name"]).collect();
    assert_eq!((left.len(), json!(names)), (1, json!(["b", "role"])));
    let message = failure(&["{patch: {apiVersion: v1, kind: ConfigMap, metadata: {name: b}}}"], &[]);
    assert!(message.contains("ConfigMap other/b (another namespace)"), "{message}");
}

#[test]
fn untouched_documents_keep_their_text_and_a_patch_can_make_a_hook() {
    let plain = render(&[], &[]).unwrap();
    let same = render(&["{target: {}, patch: [{op: test, path: /none, value: null}]}"], &[]).unwrap();
    assert_eq!((&same.manifest, &same.hooks), (&plain.manifest, &plain.hooks));

    let hook = "{target: {kind: Secret}, patch: {metadata: {annotations: {helm.sh/hook: pre-install, helm.sh/hook-weight: 5}}}}";
    let moved =
        render(&[hook, "{target: {kind: Pod}, patch: {metadata: {annotations: null}}}"], &[]).unwrap();
    assert_eq!(moved.hooks.iter().map(|hook| (&*hook.name, hook.weight)).collect::<Vec<_>>(), [("login", 5)]);
    assert_eq!(gco_yaml::documents(&moved.manifest).unwrap()[0]["kind"], "Pod");
}

#[test]
fn any_text_survives_in_a_patched_document() {
    for text in
        ["a\n\n\n", "a\n---\nkind: Pod\n", "\u{7f}\u{85}\u{0}\u{2028}", " a ", "a\u{a0}", "1e3", "{{ x }}"]
    {
        let patch = Patch::from_value(json!({"target": {"kind": "Secret"}, "patch": {"zz": text}})).unwrap();
        let chart = chart(&[], &[]).with_patches(vec![patch], vec![]);
        let rendered =
            gco_chart::render(&chart, &Values::new(), &RenderOptions::new("a", "b"), &NoCluster).unwrap();
        let first = gco_chart::split_manifest(&rendered.manifest)[0];
        assert_eq!(yaml(&format!("{first}\n"))["zz"], text);
    }
}

#[test]
fn repeated_keys_and_unwritten_protocols_merge_as_kubernetes_reads_them() {
    let container = |fields: &str| {
        let patch =
            format!("{{target: {{kind: Pod}}, patch: {{spec: {{containers: [{{name: main, {fields}}}]}}}}}}");
        yaml(&render(&[&patch], &[]).unwrap().hooks[0].manifest)["spec"]["containers"][0].take()
    };
    assert_eq!(
        container("env: [{name: B, value: false}]")["env"],
        yaml("[{name: B, value: 'false'}, {name: A, value: first}, {name: A, value: last}]")
    );
    assert_eq!(
        container("env: [{name: A}]")["env"],
        yaml("[{name: A, value: last}, {name: B, value: 'true'}]")
    );
    assert_eq!(
        container("ports: [{containerPort: 53, protocol: TCP, name: t}, {containerPort: 54, name: u}]")["ports"],
        yaml(
            "[{containerPort: 53, protocol: UDP}, {containerPort: 53, protocol: TCP, name: t}, \
             {containerPort: 54, protocol: UDP, name: u}]"
        )
    );
}

#[test]
fn a_patch_that_fails_says_where_and_quotes_no_value() {
    for (patch, expected) in [
        ("{target: {kind: Secret, name: logn}, patch: {}}", "Nearest: Secret shop/login (another name)"),
        ("{target: {kind: CustomResourceDefinition}, patch: {}}", "only in app/crds/a.yaml"),
        (
            "{target: {kind: Secret}, patch: [{op: test, path: /stringData/password, value: hunter3}]}",
            "on Secret shop/login from app/templates/all.yaml: operation 1 (test /stringData/password) failed",
        ),
        ("{target: {kind: Secret}, patch: [{op: add, path: /a/b, value: hunter3}]}", "the object has no /a;"),
        ("{target: {kind: Secret}, patch: [{op: replace, path: '', value: hunter3}]}", "the result lacks"),
        ("{target: {kind: Secret}, patch: {stringData: [hunter3]}}", "at stringData, the object has a map"),
        ("{target: {kind: Pod}, patch: {spec: {containers: [{image: hunter3}]}}}", "has no `name`"),
        ("{target: {kind: Pod}, patch: {spec: {tolerations: [{key: a, $patch: delete}]}}}", "no merge key"),
    ] {
        let message = failure(&["{target: {kind: None}, patch: {}, optional: true}", patch], &[]);
        assert!(message.starts_with("patch 2 (target {") && message.contains(expected), "{message}");
        assert!(!message.contains("hunter"), "{message}");
    }
    let message = failure(&[], &["{name: nginx, newTag: '2'}"]);
    assert!(
        message.contains("which is docker.io/library/nginx") && message.contains("`optional: true`"),
        "{message}"
    );
}

#[test]
fn a_malformed_patch_or_image_is_refused_by_its_field() {
    for (patch, expected) in [
        ("{targt: {}, patch: {}}", "unknown key `targt`"),
        ("{target: {name: '*'}, patch: {}}", "`target.name` is not a valid regular expression"),
        ("{target: {name: 'a)|(b'}, patch: {}}", "`target.name` is not a valid"),
        ("{target: {name: '(a{999}){999}'}, patch: {}}", "past the limit"),
        ("{target: {labelSelector: 'a: b'}, patch: {}}", "`target.labelSelector` is not a valid"),
        ("{target: {labelSelector: 'a=b,'}, patch: {}}", "`target.labelSelector` is not a valid"),
        ("{patch: [{op: remove, path: /a}]}", "`target` is missing"),
        ("{target: {}, patch: {op: remove, path: /a}}", "single operation"),
        ("{target: {}, patch: [{op: add, path: /a}]}", "add needs a `value`"),
        ("{target: {}, patch: [{op: remove, path: spec.a}]}", "JSON pointer"),
        ("{target: {}, patch: [{op: move, path: /a}]}", "`from` must be"),
        ("{target: {}, patch: fix.yaml}", "goes in `path`"),
        ("{target: {}, patch: '# nothing'}", "missing or empty"),
        ("{target: {}, patch: {a: {$retainKeys: [b]}}}", "$retainKeys"),
        ("{target: {}, patch: {$setElementOrder/env: []}}", "$setElementOrder"),
        ("{target: {}, patch: {a: 'x((ssm:/gco/a))'}}", "secret reference"),
        ("{patch: {kind: Pod, apiVersion: v1}}", "no metadata.name"),
    ] {
        let message = Patch::from_value(yaml(patch)).unwrap_err().to_string();
        assert!(message.contains(expected), "{patch}: {message}");
    }
    for (image, expected) in [
        ("{name: a}", "changes nothing"),
        ("{name: a, newTag: 1.10}", "quotes"),
        ("{name: a, newName: 'b:1'}", "goes in `newTag`"),
        ("{name: a, digest: abc}", "sha256:HEX"),
    ] {
        let message = Image::from_value(yaml(image)).unwrap_err().to_string();
        assert!(message.contains(expected), "{image}: {message}");
    }
}

#[test]
fn copies_that_double_or_deepen_an_object_meet_a_limit() {
    let doubling: Vec<_> =
        (0..60).map(|n| json!({"op": "copy", "from": "/spec", "path": format!("/spec/{n}")})).collect();
    let deepening = vec![json!({"op": "copy", "from": "/spec", "path": "/spec/x"}); 200];
    for (operations, expected) in [(doubling, "48 MiB"), (deepening, "100 levels")] {
        let patch = json!({"target": {"kind": "Pod"}, "patch": operations}).to_string();
        let error = render(&[&patch], &[]).unwrap_err();
        assert!(matches!(&error, Error::Limit(message) if message.contains(expected)), "{error}");
    }
}
