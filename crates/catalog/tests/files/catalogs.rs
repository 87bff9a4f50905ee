use std::time::Duration;

use gco_catalog::{Catalog, Entry, Error};
use serde_json::{Value, json};

use crate::{assert_refused, saved_forms};

const CLEAN: &str = "charts:
  web:
    repo_url: https://example.com
    chart: web
    version: \"1.10\"
    wait: false
    values:
      motd: |
        héllo
        there
";

fn parse(text: &str) -> Result<Catalog, Error> {
    Catalog::parse("charts.yaml", text.as_bytes())
}

fn entry(fields: &str) -> Result<Entry, Error> {
    Ok(parse(&format!("charts:\n  web:\n    chart: ./web\n    {fields}\n"))?.entries()[0].clone())
}

#[test]
fn every_saved_form_reads_as_the_clean_file() {
    let clean = parse(CLEAN).unwrap();
    let fields = r#""repo_url": "https:\/\/example.com", "chart": "web", "version": 1.10, "wait": false"#;
    let json = format!(
        "{{\n\t\"charts\": {{\"web\": {{{fields},\n\t\"values\": {{\"motd\": \"h\\u00e9llo\\nthere\\n\"}}}}}}\n}}"
    );
    let anchors = CLEAN.replace("    wait: false\n", "").replace("  web:\n", "  web:\n    <<: *shared\n");
    let mut forms = saved_forms(CLEAN);
    forms.push(("JSON", json.into()));
    forms.push(("anchors", format!("shared: &shared\n  wait: false\n  chart: other\n{anchors}").into()));
    for (form, bytes) in forms {
        assert_eq!(Catalog::parse(form, &bytes).unwrap().entries(), clean.entries(), "{form}");
    }
}

#[test]
fn a_written_field_beats_a_later_merge() {
    assert!(!entry("enabled: false\n    <<: {enabled: true}").unwrap().enabled);
}

#[test]
fn a_version_stays_as_written() {
    for version in ["1.10", "1.0", "010", "1e3", "v1.2.3"] {
        assert_eq!(entry(&format!("version: {version}")).unwrap().version.unwrap(), version);
    }
}

#[test]
fn flags_and_times_have_many_spellings() {
    for (text, flag) in [("True", true), ("yes", true), ("'on'", true), ("\"false\"", false), ("No", false)] {
        assert_eq!(entry(&format!("wait: {text}")).unwrap().wait, flag, "{text}");
    }
    for text in ["10m", "600", "\"600\"", "600s", "0h10m0s", "10 minutes", "9m59.5s"] {
        assert_eq!(
            entry(&format!("wait_timeout: {text}")).unwrap().wait_timeout,
            Duration::from_secs(600),
            "{text}"
        );
    }
    assert_refused(entry("wait: maybe"), &["charts.yaml:4: web.wait: expected true or false"]);
    for text in ["0", "-5m", "soon", "1e99", "nan"] {
        assert_refused(entry(&format!("wait_timeout: {text}")), &["charts.yaml:4", "such as 10m"]);
    }
}

#[test]
fn values_keep_helms_reading() {
    let text = "charts:\n  a:\n    chart: ./a\n    values: {a: yes, b: \"false\", c: 1.10, d: 0644, e: ~, f: 1, f: 2}";
    let catalog = parse(text).unwrap();
    let values = Value::from(catalog.entries()[0].values.clone());
    assert_eq!(values, json!({"a": true, "b": "false", "c": 1.1, "d": 420, "e": null, "f": 2}));
    assert!(catalog.warnings()[0].starts_with("charts.yaml:4: `f` is repeated"));
}

#[test]
fn mistakes_get_a_line_and_a_suggestion() {
    assert_refused(entry("namespce: x"), &["charts.yaml:4: web: unknown key `namespce`", "mean `namespace`"]);
    assert_refused(entry("dependsOn: x"), &["mean `depends_on`"]);
    assert_refused(entry("chart: ./other"), &["charts.yaml:4", "`chart` is repeated (first on line 3)"]);
    assert_refused(entry("wait: true\n\tatomic: true"), &["charts.yaml:5", "tab", "use spaces"]);
    assert_refused(entry("wait:\u{a0}true\n    atomic: true"), &["charts.yaml:4", "no-break space"]);
    assert_refused(parse("version:\u{a0}1\n\ncharts: {}"), &["charts.yaml:1", "no-break space"]);
    let far_apart = format!("version:\u{a0}1{}charts: {{}}", "\n".repeat(200_000));
    assert_refused(parse(&far_apart), &["charts.yaml:1", "no-break space"]);
    assert_refused(parse("```yaml\ncharts: {}\n```"), &["charts.yaml:1", "Markdown"]);
    assert_refused(entry("after: *"), &["charts.yaml:4", "in quotes"]);
    assert_refused(parse("chart: {}"), &["charts.yaml:1", "mean `charts`"]);
    assert_refused(parse("charts:\n  a: {chart: ./a}\n  a: {chart: ./b}"), &["charts.yaml:3", "repeated"]);
    assert_refused(parse("charts: {}\n---\ncharts: {}"), &["charts.yaml:3", "second document"]);
    assert_refused(parse("charts:\n  a: {chart: a}"), &["charts.yaml:2", "`repo_url` is missing"]);
    assert_refused(parse("novelty: 1\nversion: 2\ncharts: {}"), &["charts.yaml:2", "upgrade gco"]);
    assert_refused(parse("concurrency: 0\ncharts: {}"), &["from 1 to"]);
    assert_refused(entry("crd_bundles: [{name: a}]"), &["`url` is missing"]);
}

#[test]
fn an_empty_file_is_not_an_order_to_uninstall_everything() {
    assert_refused(parse("# nothing\n"), &["charts: {}"]);
    assert!(parse("charts: {}").unwrap().entries().is_empty());
}

#[test]
fn release_names_suit_helm_and_the_status_table() {
    for name in ["Web", "web_1", "-web", &"a".repeat(54)] {
        assert_refused(parse(&format!("charts:\n  {name}: {{chart: ./a}}")), &["not a Helm release name"]);
    }
    assert_refused(parse("charts:\n  base-manifests: {chart: ./a}"), &["status row"]);
}

#[test]
fn draining_and_stripping_are_confined() {
    assert_eq!(
        entry("drain_api_groups: a.io, b.io\n    strip_finalizers: yes").unwrap().strip_finalizers,
        ["a.io", "b.io"]
    );
    assert!(entry("drain_api_groups: [a.io]").unwrap().strip_finalizers.is_empty());
    assert_refused(entry("strip_finalizers: true"), &["only within"]);
    assert_refused(entry("drain_api_groups: [a.io]\n    strip_finalizers: [b.io]"), &["`b.io`"]);
    assert_refused(
        entry("drain_api_groups: [elbv2.k8s.aws]\n    strip_finalizers: true"),
        &["AWS resources"],
    );
    for group in ["apps", "rbac.authorization.k8s.io", "apiextensions.k8s.io"] {
        assert_refused(entry(&format!("drain_api_groups: [{group}]")), &["not a group of custom"]);
    }
}

#[test]
fn an_alias_bomb_is_refused() {
    let levels: String =
        (1..12).map(|n| format!("x-{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))).collect();
    assert_refused(parse(&format!("x-0: &a0 [x]\n{levels}charts: {{}}")), &["alias"]);
}

#[test]
fn keys_that_only_gco_needs_change_nothing() {
    let fields = "repo_name: eks\n    autoscaled_replicas: {kind: NodeSet, values_key: nodesets}";
    assert_eq!(entry(fields).unwrap(), entry("").unwrap());
}

#[test]
fn a_field_left_blank_gets_a_warning() {
    let catalog = parse("charts:\n  a:\n    chart: ./a\n    enabled:\n    values:").unwrap();
    assert_eq!(catalog.warnings(), ["charts.yaml:4: `enabled` is blank, so its default applies"]);
}
