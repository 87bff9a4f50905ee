use gco_catalog::{Error, Manifests};
use serde_json::{Value, json};

use crate::{assert_refused, saved_forms};

const HEAD: &str = "apiVersion: v1\nkind: Thing\nmetadata: {name: a}\n";

fn plan(files: &[(&str, &str)], replacements: &[(&str, &str)]) -> Result<Manifests, Error> {
    let replacements =
        replacements.iter().map(|(key, value)| (format!("{{{{{key}}}}}"), value.to_string())).collect();
    Manifests::parse(files.iter().map(|(name, text)| (*name, text.as_bytes())), &replacements)
}

/// The `spec` of an object that ends with `body`, with `{{X}}` replaced by `value`.
fn spec(body: &str, value: &str) -> Result<Value, Error> {
    let manifests = plan(&[("a.yaml", &format!("{HEAD}{body}\n"))], &[("X", value), ("Y", "other")])?;
    assert_eq!(manifests.base.objects.len(), 1);
    Ok(manifests.base.objects[0].object["spec"].clone())
}

#[test]
fn every_saved_form_reads_as_the_clean_file() {
    let object = json!({"apiVersion": "v1", "kind": "Thing", "metadata": {"name": "a"}, "spec": "é😀\n"});
    let mut forms = saved_forms(&format!("{HEAD}spec: |\n  é😀\n"));
    forms.push(("JSON", object.to_string().replace('😀', "\\ud83d\\ude00").into()));
    forms.push(("List", json!({"apiVersion": "v1", "kind": "List", "items": [object]}).to_string().into()));
    forms.push((
        "anchors",
        "<<: &v {apiVersion: v1}\nkind: Thing\nmetadata: {name: a}\nspec: \"é😀\\n\"".into(),
    ));
    for (form, bytes) in forms {
        let objects = Manifests::parse([(form, &bytes[..])], &Default::default()).unwrap().base.objects;
        assert_eq!(
            objects.into_iter().map(|m| m.object).collect::<Vec<_>>(),
            std::slice::from_ref(&object),
            "{form}"
        );
    }
}

#[test]
fn files_go_to_their_pass_in_name_order_unless_gated() {
    let named = |name: &str| HEAD.replace("name: a", &format!("name: {name}"));
    let gated = format!("# {{{{FSX_ID}}}}\n{HEAD}");
    let content = named("c") + "spec: '{{gpu}} {{ .Values.x }}'";
    let files =
        [("20.yaml", &*named("b")), ("post-helm-x.yaml", &content), ("10.yaml", HEAD), ("15.yaml", &gated)];
    let manifests = plan(&files, &[]).unwrap();
    assert!(manifests.base.objects.iter().map(|m| &m.file).eq(["10.yaml", "20.yaml"]));
    assert_eq!(
        (&*manifests.base.skipped[0].file, &*manifests.base.skipped[0].placeholders[0]),
        ("15.yaml", "{{FSX_ID}}")
    );
    assert_eq!(manifests.post_helm.objects[0].object["spec"], "{{gpu}} {{ .Values.x }}");
}

#[test]
fn a_value_stays_one_value() {
    let values = [
        "a: b",
        "it's \"q\"",
        "{{Y}}",
        "x # y",
        "[1, 2]",
        "a\n---\nkind: Evil",
        "*a",
        "\\n",
        "",
        "null",
        "007",
        "1.10",
    ];
    for value in values {
        for body in ["spec: {{X}}", "spec: \"{{X}}\"", "spec: '{{X}}' # {{X}}", "spec: |-\n  {{X}}"] {
            assert_eq!(spec(body, value).unwrap(), value, "{body}");
        }
        assert_eq!(spec("spec: [{{X}}, a{{X}}z]", value).unwrap(), json!([value, format!("a{value}z")]));
        assert_eq!(spec("spec: {k{{X}}: 1}", value).unwrap(), json!({format!("k{value}"): 1}));
    }
}

#[test]
fn a_bare_placeholder_may_be_a_number_or_a_flag() {
    let body = "spec: {bare: {{X}}, quoted: '{{X}}', env: [{value: {{X}}}]}";
    assert_eq!(spec(body, "3").unwrap(), json!({"bare": 3, "quoted": "3", "env": [{"value": "3"}]}));
    assert_eq!(spec("spec: {{X}}", "false").unwrap(), false);
}

#[test]
fn a_placeholder_alone_on_its_line_inserts_a_block() {
    let blocks = json!([{"ipBlock": {"cidr": "a"}}, {"ipBlock": {"cidr": "b"}}]);
    let body = "spec:\n  to:\n    {{X}}  # peers\n  port: 1";
    let relative = "- ipBlock:\n    cidr: a\n- ipBlock:\n    cidr: b";
    for value in [relative, &relative.replace('\n', "\n    ")] {
        assert_eq!(spec(body, value).unwrap(), json!({"to": blocks, "port": 1}));
    }
    assert_eq!(spec(body, "- ipBlock:\n    cidr: a").unwrap()["to"], json!([blocks[0]]));
    assert_eq!(spec("spec:\n  - a\n  {{X}}", "- '{{Y}}'").unwrap(), json!(["a", "{{Y}}"]));
    assert_eq!(spec("spec:\n  - a\n  {{X}}", "").unwrap(), json!(["a"]));
    assert_eq!(spec("spec:\n  {{X}}", "plain # text").unwrap(), "plain # text");
    // A block cannot reach outside the place where it stands.
    assert_eq!(spec("spec:\n  {{X}}", "a: 1\nkind: Evil").unwrap(), json!({"a": 1, "kind": "Evil"}));
}

#[test]
fn errors_keep_their_line_and_never_show_a_value() {
    let cases = [
        ("spec:\n  {{X}}", "a: [hush\nb: }", "a.yaml:5"),
        ("spec:\n  {{X}}", "hush: 1\nhush: 2", "a.yaml:5"),
        ("spec:\n  a: 1\n  {{X}}", "- hush", "a.yaml:6"),
        ("spec:\n  {{X}}\nkind: Again", "- hush\n- b\n- c", "a.yaml:6"),
        ("spec: {k{{X}}: 1, k{{X}}: 2}", "hush", "a.yaml:4"),
    ];
    for (body, value, place) in cases {
        let message = spec(body, value).unwrap_err().to_string();
        assert!(message.starts_with(place) && !message.contains("hush"), "{message}");
    }
    let named = HEAD.replace("name: a", "name: {{X}}");
    let twice = plan(&[("a.yaml", &named), ("b.yaml", &format!("{named}spec: {{}}"))], &[("X", "hush")]);
    assert_refused(twice, &["b.yaml:1: Thing/{{X}} is already defined at a.yaml:1"]);
}

#[test]
fn an_identical_duplicate_is_applied_once_and_as_early_as_any_copy() {
    let reworded = format!("# The same.\n{}", HEAD.replace("kind: Thing", "kind: 'Thing'"));
    let twice = format!("{HEAD}---\n{HEAD}");
    let files = [("post-helm-a.yaml", HEAD), ("y.yaml", &twice), ("z.yaml", &reworded)];
    let manifests = plan(&files, &[]).unwrap();
    let places: Vec<_> =
        manifests.base.objects.iter().map(|found| (found.file.as_str(), found.line)).collect();
    assert_eq!((places, manifests.post_helm.objects.len()), (vec![("y.yaml", 1)], 0));
}

#[test]
fn malformed_documents_are_refused() {
    let one = |text: &str| plan(&[("a.yaml", text)], &[]);
    assert_refused(one(&format!("{HEAD}---\n- a")), &["a.yaml:5", "found a list"]);
    assert_refused(one("kind: Thing"), &["a.yaml:1", "no `apiVersion`"]);
    assert_refused(one(&HEAD.replace("name: a", "name: 1")), &["`metadata.name` must be text"]);
    assert_refused(one(&HEAD.repeat(2)), &["a.yaml:4", "put `---` between"]);
    assert_refused(one(&format!("{HEAD}spec:\n\ta: 1")), &["a.yaml:5", "tab"]);
    let other_version = HEAD.replace("v1", "v2").replace("a}", "a, namespace: default}");
    assert_refused(
        plan(&[("a.yaml", HEAD), ("post-helm-a.yaml", &other_version)], &[]),
        &["already defined"],
    );
}

#[test]
fn a_misspelt_placeholder_is_an_error_but_a_sibling_is_not() {
    let gated = |written: &str, supplied: &str, also_used: bool| {
        let used = if also_used { format!("# {{{{{supplied}}}}}") } else { String::new() };
        plan(&[("a.yaml", &format!("#\n# {{{{{written}}}}}")), ("b.yaml", &used)], &[(supplied, "v")])
    };
    for used in [false, true] {
        for typo in
            ["CLUSTER_NAEM", "CLUSTR_NAME", "CLUSTERNAME", "CLUSTER__NAME", "CLUSTER_NANE", " CLUSTER_NAME "]
        {
            assert_refused(gated(typo, "CLUSTER_NAME", used), &["a.yaml:2", typo, "{{CLUSTER_NAME}}"]);
        }
        assert_refused(gated("CLUSTER_NAME", "cluster_name", used), &["misspelt"]);
        for (written, supplied) in [
            ("QUOTA_MAX_GPU", "QUOTA_MAX_CPU"),
            ("QP_ALLOWED_KINDS", "MP_ALLOWED_KINDS"),
            ("FSX_FILE_SYSTEM_ID", "EFS_FILE_SYSTEM_ID"),
            ("JOB_QUEUE_URL", "JOB_QUEUE_ARN"),
            ("QP_BLOCK_HOST_PID", "QP_BLOCK_HOST_IPC"),
            ("CLUSTER_SHARED_BUCKET_ARN", "CLUSTER_SHARED_BUCKET"),
            ("SUBNET2", "SUBNET1"),
        ] {
            assert_eq!(gated(written, supplied, used).unwrap().base.skipped[0].file, "a.yaml");
        }
    }
}

#[test]
fn replacements_have_one_limit_however_they_are_multiplied() {
    let mebibyte = "v".repeat(1 << 20);
    assert!(spec(&format!("spec: '{}'", "{{X}}".repeat(15)), &mebibyte).is_ok());
    let bodies = [
        (format!("spec: '{}'", "{{X}}".repeat(17)), mebibyte.clone()),
        (format!("first: &a '{{{{X}}}}'\nspec: [{}]", "*a,".repeat(17)), mebibyte.clone()),
        (format!("spec: [{}]", "{'{{X}}': 1},".repeat(17)), mebibyte.clone()),
        (format!("spec:\n{}{{{{X}}}}", " ".repeat(50_000)), "- a\n".repeat(50_000)),
    ];
    for (body, value) in bodies {
        assert_refused(spec(&body, &value), &["a.yaml:", "{{X}}", "limit of 16 MiB"]);
    }
    let file = |name: &str| format!("{}spec: '{}'", HEAD.replace("name: a", name), "{{X}}".repeat(9));
    let files = [("a.yaml", &*file("name: a")), ("b.yaml", &*file("name: b"))];
    assert_refused(plan(&files, &[("X", &mebibyte)]), &["b.yaml:4", "limit of 16 MiB"]);
}
