//! What `gco helm template` cannot show. Rendering itself is compared with Helm in `tests/main`.

mod fuzz;
mod images;
#[path = "../../../../tests/fuzz/mutation.rs"]
mod mutation;
mod patches;

use std::io::{Cursor, Write};
use std::path::Path;
use std::process::Command;

use gco_chart::{Capabilities, Chart, Error, Lookup, NoCluster, RenderOptions, Values, render, values};
use serde_json::{Value, json};

const SAMPLE: [(&str, &str); 11] = [
    (
        "Chart.yaml",
        "# A comment, which packaging drops.\napiVersion: v2\nname: app\nversion: 1.0.0\nmaintainers: [{name: a}]\n\
         dependencies:\n- {name: db, version: 1.x, alias: store, import-values: [data], tags: [a]}\n\
         - {name: db, version: 1.x, condition: db.enabled}\n",
    ),
    ("Chart.lock", "digest: sha256:0\ngenerated: '2026-01-02T03:04:05.678Z'\ndependencies: [{name: db}]\n"),
    (".helmignore", "*.bak\nskip/\n"),
    ("values.yaml", "db: {enabled: false}\nnone: null\nglobal: &g {a: {b: [1.5]}}\nc: {<<: *g}\n"),
    ("values.schema.json", r##"{"properties": {"c": {"$ref": "#"}, "db": {"type": "object"}}}"##),
    (
        "templates/hook.yaml",
        "kind: Job\nmetadata:\n  name: job\n  annotations:\n    helm.sh/hook: pre-install, Post-Delete\n    \
         helm.sh/hook-weight: -5\n    helm.sh/hook-delete-policy: Hook-Failed\n    \
         helm.sh/hook-output-log-policy: hook-failed\n---\n{{ toYaml .Values }}\n{{ (.Files.Glob \"c*/{a,b}*\").AsConfig }}\n",
    ),
    ("templates/NOTES.txt", "Hello, {{ .Release.Name }}\n"),
    ("crds/a.yaml", "kind: CustomResourceDefinition\n"),
    ("charts/db/Chart.yaml", "name: db\nversion: 1.2.0\n"),
    ("charts/db/values.yaml", "exports: {data: {port: 0.5}}\n"),
    ("charts/db/crds/b.yaml", "kind: CustomResourceDefinition\n"),
];

fn chart(files: &[(&str, &str)]) -> Result<Chart, Error> {
    Chart::from_files(files.iter().map(|(name, text)| (name.to_string(), text.as_bytes().to_vec())))
}

fn one_template(metadata: &str, template: &str) -> Chart {
    chart(&[("Chart.yaml", &format!("name: a\nversion: 1.0.0\n{metadata}")), ("templates/a.yaml", template)])
        .unwrap()
}

fn zip(prefix: &str, files: &[(&str, impl AsRef<[u8]>)]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, data) in files {
        writer.start_file(format!("{prefix}{name}"), zip::write::SimpleFileOptions::default()).unwrap();
        writer.write_all(data.as_ref()).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

fn sample_folder() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in SAMPLE {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    folder
}

fn helm(folder: &Path, arguments: &str) -> Vec<u8> {
    let mut command = Command::new("helm");
    let output =
        command.args(arguments.split(' ')).current_dir(folder).env("KUBECONFIG", "/dev/null").output();
    let output = output.expect("this test needs helm on PATH; run it with `make test`");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

#[test]
fn the_digest_follows_content_and_not_packaging() {
    let folder = sample_folder();
    let digest = Chart::from_dir(folder.path()).unwrap().digest();
    helm(folder.path(), "package .");
    let archive = std::fs::read(folder.path().join("app-1.0.0.tgz")).unwrap();
    let with_ignored = [&SAMPLE[..], &[("a.bak", "x"), ("skip/a", "x")]].concat();
    let forms = [Chart::from_archive(&archive), chart(&with_ignored)];
    for form in
        forms.into_iter().chain(["", "app/"].map(|prefix| Chart::from_zip(&zip(prefix, &with_ignored))))
    {
        assert_eq!(form.unwrap().digest(), digest);
    }
    let mut changed = SAMPLE;
    changed[10].1 = "kind: Other\n";
    assert_ne!(chart(&changed).unwrap().digest(), digest);
}

#[test]
fn the_record_hooks_and_notes_are_those_of_helm() {
    fn without_times(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(without_times),
            Value::Object(map) => {
                map.retain(|key, _| !key.ends_with("modtime") && key != "last_run");
                map.values_mut().for_each(without_times);
            }
            _ => {}
        }
    }
    let folder = sample_folder();
    let mut release =
        serde_json::from_slice(&helm(folder.path(), "install rel . --dry-run=client -o json")).unwrap();
    without_times(&mut release);

    let chart = Chart::from_dir(folder.path()).unwrap();
    let rendered = render(&chart, &Values::new(), &RenderOptions::new("rel", "default"), &NoCluster).unwrap();
    assert_eq!(gco_chart::record(&chart, &Values::new()).unwrap(), release["chart"]);
    assert_eq!(json!(rendered.hooks), release["hooks"]);
    assert_eq!(rendered.manifest, release["manifest"]);
    assert_eq!(rendered.notes, release["info"]["notes"]);
}

#[test]
fn crds_come_from_enabled_charts_only() {
    let names = |assignment| {
        let mut values = Values::new();
        values::set(&mut values, assignment).unwrap();
        gco_chart::crds(&chart(&SAMPLE).unwrap(), &values)
            .unwrap()
            .into_iter()
            .map(|file| file.name)
            .collect::<Vec<_>>()
    };
    assert_eq!(names(""), ["app/crds/a.yaml", "app/charts/store/crds/b.yaml"]);
    assert_eq!(names("tags.a=false,db.enabled=true"), ["app/crds/a.yaml", "app/charts/db/crds/b.yaml"]);
}

#[test]
fn a_servers_vendor_suffix_does_not_fail_the_kube_version_check() {
    let chart = one_template("kubeVersion: '>=1.25.0'", "# {{ .Capabilities.KubeVersion }}");
    let on = |version| {
        let capabilities = Capabilities::of_cluster(version, "1", "33+", Vec::new());
        render(
            &chart,
            &Values::new(),
            &RenderOptions { capabilities, ..RenderOptions::new("a", "b") },
            &NoCluster,
        )
    };
    assert!(on("v1.33.1-eks-abc1234").unwrap().manifest.contains("# v1.33.1-eks-abc1234"));
    assert!(matches!(on("v1.24.9-eks-abc1234"), Err(Error::Input(_))));
}

#[test]
fn lookup_reaches_the_cluster_and_its_failure_stands_out() {
    struct Echo;
    impl Lookup for Echo {
        fn lookup(
            &self,
            version: &str,
            kind: &str,
            namespace: &str,
            name: &str,
        ) -> Result<Option<Value>, String> {
            if name == "down" {
                Err("timed out".into())
            } else {
                Ok(Some(json!({"asked": [version, kind, namespace, name]})))
            }
        }
    }
    let chart = one_template("", r#"# {{ (lookup "v1" "Secret" "ns" .Release.Name).asked }}"#);
    let run = |name| render(&chart, &Values::new(), &RenderOptions::new(name, "b"), &Echo);
    assert!(run("up").unwrap().manifest.contains("# [v1 Secret ns up]"));
    assert!(matches!(run("down"), Err(Error::Lookup(message)) if message.contains("timed out")));
}

#[test]
fn uninstall_removes_services_before_workloads_and_unknown_kinds_last() {
    let mut kinds =
        ["Widget", "Namespace", "Deployment", "Gadget", "CronJob", "Service", "IngressClass", "Ingress"];
    kinds.sort_by_key(|kind| gco_chart::uninstall_rank(kind));
    assert_eq!(
        kinds,
        ["Ingress", "IngressClass", "Service", "CronJob", "Deployment", "Namespace", "Gadget", "Widget"]
    );
}

#[test]
fn zips_cannot_leave_the_chart_or_outgrow_the_limits() {
    let refusal = |name, data: &[u8]| Chart::from_zip(&zip("", &[(name, data)])).unwrap_err().to_string();
    assert!(refusal("../a", b"").contains("outside the chart"));
    assert!(refusal("/a", b"").contains("outside the chart"));
    assert!(refusal("a", &vec![0; 6 << 20]).contains("limit of 5 MiB"));

    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    writer.add_symlink("a", "../b", zip::write::SimpleFileOptions::default()).unwrap();
    let error = Chart::from_zip(writer.finish().unwrap().get_ref()).unwrap_err();
    assert!(error.to_string().contains("link that leads outside"));
}

#[test]
fn the_deepest_values_render_on_a_small_stack() {
    let values = format!("{}1{}", "{a: ".repeat(100), "}".repeat(100));
    let schema = r##"{"additionalProperties": {"anyOf": [{"$ref": "#"}]}}"##;
    let files = [
        SAMPLE[8],
        ("values.yaml", &values),
        ("values.schema.json", schema),
        ("templates/a.yaml", "{{ toYaml .Values }}"),
    ];
    let chart = chart(&files.map(|(name, text)| (name.trim_start_matches("charts/db/"), text))).unwrap();
    let work = || render(&chart, &Values::new(), &RenderOptions::new("a", "b"), &NoCluster);
    let small = std::thread::Builder::new().stack_size(64 << 10);
    let rendered = std::thread::scope(|scope| small.spawn_scoped(scope, work).unwrap().join().unwrap());
    assert_eq!(rendered.unwrap().manifest.matches("a:").count(), 100);
}
