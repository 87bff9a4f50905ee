use gco_catalog::{Catalog, Error, Plan, parse_overrides};
use serde_json::{Value, json};

use crate::assert_refused;

/// A catalog of local charts, from `name: extra fields` lines.
fn catalog(entries: &[&str]) -> Catalog {
    let line = |entry: &&str| {
        let (name, fields) = entry.split_once(':').unwrap_or((entry, ""));
        format!("  {name}: {{chart: ./c, {fields}}}\n")
    };
    Catalog::parse(
        "charts.yaml",
        format!("charts:\n{}", entries.iter().map(line).collect::<String>()).as_bytes(),
    )
    .unwrap()
}

fn select(catalog: &Catalog, enabled: Option<&str>, overrides: Value) -> Result<Plan, Error> {
    let enabled = enabled.map(|names| [names.to_owned()]);
    catalog.select(enabled.as_ref().map(|names| &names[..]), overrides.as_object().unwrap())
}

/// The enabled entries as `name<depends_on~after`.
fn graph(entries: &[&str]) -> Result<Vec<String>, Error> {
    let plan = select(&catalog(entries), None, json!({}))?;
    Ok(plan
        .enabled()
        .map(|e| format!("{}<{}~{}", e.name, e.depends_on.join(","), e.after.join(",")))
        .collect())
}

#[test]
fn dependencies_come_first_and_after_ignores_the_disabled() {
    let entries = ["a: depends_on: [c], after: [b]", "b: enabled: no", "c", "d"];
    assert_eq!(graph(&entries).unwrap(), ["c<~", "a<c~", "d<~"]);
}

#[test]
fn a_catalog_without_dependencies_keeps_file_order() {
    assert_eq!(graph(&["z", "off: enabled: no", "m", "a"]).unwrap(), ["z<~", "m<~z", "a<~m"]);
}

#[test]
fn last_means_after_all_that_can_go_earlier() {
    let entries = ["last: after: '*'", "user: depends_on: last", "a", "also: after: '*'", "b"];
    assert_eq!(graph(&entries).unwrap(), ["a<~", "b<~", "last<~a,b", "user<last~", "also<~a,b"]);
}

#[test]
fn a_bad_graph_is_refused() {
    assert_refused(graph(&["x", "a: depends_on: b", "b: after: a"]), &["charts.yaml:3", "a -> b -> a"]);
    assert_refused(graph(&["a: depends_on: a"]), &["a -> a"]);
    assert_refused(graph(&["redis", "a: after: redsi"]), &["charts.yaml:3: a.after", "mean `redis`"]);
    assert_refused(graph(&["b: enabled: false", "a: depends_on: b"]), &["`b` is disabled"]);
}

#[test]
fn a_long_chain_needs_no_deep_stack() {
    let mut entries: Vec<String> = (0..5000).map(|n| format!("c{n}: depends_on: c{}", n + 1)).collect();
    entries.push("c5000".to_owned());
    let order = graph(&entries.iter().map(String::as_str).collect::<Vec<_>>()).unwrap();
    assert_eq!((order[0].as_str(), order[5000].as_str()), ("c5000<~", "c0<c1~"));
}

#[test]
fn the_enabled_list_decides_and_may_be_comma_separated() {
    let catalog = catalog(&["web: enabled: false", "db", "cache"]);
    let names = |list| {
        select(&catalog, list, json!({})).unwrap().enabled().map(|e| e.name.clone()).collect::<Vec<_>>()
    };
    assert_eq!(names(Some("cache, web,")), ["web", "cache"]);
    assert_eq!(names(None), ["db", "cache"]);
    assert!(names(Some("")).is_empty());
    assert_refused(select(&catalog, Some("cahce"), json!({})), &["EnabledCharts", "mean `cache`"]);
}

#[test]
fn overrides_merge_deeply_and_coerce_only_known_fields() {
    let catalog = catalog(&["web: values: {a: {keep: 1, list: [1, 2]}, gone: 1}"]);
    let values = json!({"a": {"list": [3], "flag": "false"}, "gone": null});
    let overrides = json!({
        "web": {"wait": "false", "wait_timeout": "90", "history_max": "3", "values": values},
        "new": {"chart": "oci://example.com/new", "values": "on: 1\nsize: 2"},
    });
    let plan = select(&catalog, None, overrides).unwrap();
    let web = plan.entry("web").unwrap();
    assert_eq!((web.wait, web.wait_timeout.as_secs(), web.history_max), (false, 90, 3));
    assert_eq!(json!(web.values), json!({"a": {"keep": 1, "list": [3], "flag": "false"}, "gone": null}));
    assert_eq!(json!(plan.entry("new").unwrap().values), json!({"true": 1, "size": 2}));
    assert_eq!(serde_json::from_value::<Plan>(json!(plan)).unwrap(), plan);
}

#[test]
fn bad_overrides_are_refused() {
    let catalog = catalog(&["redis"]);
    assert_refused(select(&catalog, None, json!({"redsi": {"values": {}}})), &["Charts:", "mean `redis`"]);
    assert_refused(select(&catalog, None, json!({"redis": {"Values": {}}})), &["mean `values`"]);
    assert_refused(select(&catalog, None, json!({"redis": {"version": 1.1}})), &["in quotes"]);
}

#[test]
fn overrides_as_text_keep_their_versions() {
    for text in ["web:\n  version: 1.10", r#"{"web": {"version": 1.10}}"#] {
        let plan =
            catalog(&["web"]).select(None, &parse_overrides("Charts", text.as_bytes()).unwrap()).unwrap();
        assert_eq!(plan.entries[0].version.as_deref(), Some("1.10"));
    }
}

#[test]
fn a_file_without_a_version_inherits_lifecycle_fields_but_keeps_its_order() {
    let entries =
        ["kueue", "opencost", "aws-load-balancer-controller", "cert-manager", "slinky-slurm-operator"];
    let plan = select(&catalog(&entries), None, json!({})).unwrap();
    assert!(plan.entries.iter().map(|entry| &entry.name).eq(entries));
    assert_eq!(plan.entries[0].drain_api_groups, ["kueue.x-k8s.io"]);
    assert_eq!(
        (plan.entries[1].depends_on.len(), &plan.entries[1].after[..]),
        (0, &["kueue".to_owned()][..])
    );
    assert!(
        plan.entries[2].uninstall_last
            && plan.entries[2].crd_bundles.len() == 2
            && plan.entries[2].values.is_empty()
    );
    assert_eq!(plan.entries[4].depends_on, ["cert-manager"]);

    let own_groups = catalog(&["keda: drain_api_groups: [mine.io]"]);
    assert!(own_groups.entries()[0].strip_finalizers.is_empty());
    let versioned = Catalog::parse("charts.yaml", b"version: 1\ncharts: {kueue: {chart: ./c}}").unwrap();
    assert!(versioned.entries()[0].drain_api_groups.is_empty());
}

#[test]
fn the_shipped_catalog_orders_all_its_charts_and_takes_the_role() {
    let shipped = Catalog::shipped().unwrap();
    assert_eq!(select(&shipped, None, json!({})).unwrap().enabled().count(), 7);
    let all: Vec<String> = shipped.entries().iter().map(|entry| entry.name.clone()).collect();
    let mut plan = shipped.select(Some(&all), &Default::default()).unwrap();
    assert_eq!((plan.entries[12].name.as_str(), plan.entries[12].after.len()), ("kueue", 12));
    plan.set_role_arn("arn:role");
    assert_eq!(
        plan.entry("keda").unwrap().values["serviceAccount"]["operator"],
        json!({"name": "keda-operator", "annotations": {"eks.amazonaws.com/role-arn": "arn:role"}})
    );
}

#[test]
fn overrides_from_a_file_mean_what_the_same_fields_mean_in_the_catalog() {
    let fields = r#"skip_validation: [Ingress/web, Job/shop/*], wait_timeout: 90s, role_arn_value: 'a.b\.c',
        strip_finalizers: x.io, drain_api_groups: 'x.io, y.io', crds: Upgrade, values: 'a: 1', version: 1.10"#;
    let overrides = parse_overrides("overrides.yaml", format!("web: {{{fields}}}").as_bytes()).unwrap();
    let overridden = catalog(&["web"]).select(None, &overrides).unwrap();
    let direct = select(&catalog(&[&format!("web: {fields}")]), None, json!({})).unwrap();
    assert!(overridden.enabled().eq(direct.enabled()));
    assert_eq!(direct.enabled().next().unwrap().skip_validation[1].to_string(), "Job/shop/*");
}
