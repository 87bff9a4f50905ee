//! The keys of `charts.yaml`. The reader and the JSON Schema both come from these tables.

use serde_json::{Map, Value, json};

pub(crate) struct Field {
    pub name: &'static str,
    pub kind: Kind,
    help: &'static str,
}

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Text,
    /// Text whose white space matters.
    Verbatim,
    Flag,
    Count {
        min: u64,
        max: u64,
    },
    Duration,
    Sha256,
    Choice(&'static [&'static str]),
    /// A list, or comma-separated text.
    Names,
    FlagOrNames,
    /// A list of keys, or dotted text.
    ValuesPath,
    Values,
    /// A list of `namespace/name`.
    Workloads,
    /// A list of `Kind/name`.
    Exemptions,
    /// A list of maps that each have all these fields.
    Records(&'static [Field]),
    Charts,
    /// Any value, which is ignored. Such keys are accepted so that catalogs migrated from GCO still load
    /// (see `docs/migrating.md`).
    Unused,
}

const fn field(name: &'static str, kind: Kind, help: &'static str) -> Field {
    Field { name, kind, help }
}

const ANY_COUNT: Kind = Kind::Count { min: 0, max: u32::MAX as u64 };

pub(crate) const FORMAT_VERSION: u64 = 1;

pub(crate) const TOP_LEVEL: &[Field] = &[
    field("version", ANY_COUNT, "The format: 1. Without it, entries inherit from the shipped catalog."),
    field("concurrency", Kind::Count { min: 1, max: 1000 }, "Charts in progress at once. Default 6."),
    field("quiesce", Kind::Workloads, "Deployments (namespace/name) to scale to zero at teardown."),
    field("restart_on_role_change", Kind::Records(RESTART), "Workloads to restart when their role changes."),
    field("suspend_unavailable_webhooks", Kind::Flag, "Suspend a release's dead webhook while it blocks."),
    field(
        "max_removals",
        ANY_COUNT,
        "Releases that one run may uninstall. The last good run's value counts.",
    ),
    field("charts", Kind::Charts, "The releases, by name."),
];

pub(crate) const ENTRY: &[Field] = &[
    field("enabled", Kind::Flag, "Default true. EnabledCharts, when given, decides instead."),
    field("chart", Kind::Text, "A name in repo_url, a URL, or a ./path relative to this file."),
    field("repo_url", Kind::Text, "An https://, http://, oci:// or s3:// repository."),
    field("repo_name", Kind::Unused, "Accepted and unused."),
    field("use_oci", Kind::Flag, "Implied by an oci:// repo_url."),
    field("version", Kind::Text, "A chart version or range. Default: the newest."),
    field("username", Kind::Text, "For a private source."),
    field("password", Kind::Verbatim, "For a private source. Use a secret reference."),
    field("ca", Kind::Verbatim, "PEM certificates to trust for the source."),
    field("digest", Kind::Text, "The SHA-256 that the chart must have."),
    field("plain_http", Kind::Flag, "Reach an OCI registry without TLS."),
    field("namespace", Kind::Text, "Default: default."),
    field("create_namespace", Kind::Flag, "Default true."),
    field("values", Kind::Values, "The chart's values."),
    field("wait", Kind::Flag, "Wait until the objects are ready. Default true."),
    field("wait_timeout", Kind::Duration, "Such as 10m, or seconds. Default 10m."),
    field("wait_for_jobs", Kind::Flag, "While waiting, also wait until Jobs complete."),
    field("test", Kind::Flag, "Run the chart's tests after a change, and fail if they do."),
    field("skip_validation", Kind::Exemptions, "Objects that validation leaves out: Kind/name or Kind/*."),
    field("atomic", Kind::Flag, "Roll back a failed install or upgrade."),
    field(
        "retries",
        Kind::Count { min: 0, max: 10 },
        "Further attempts after a failure that may pass. Default 0.",
    ),
    field("take_ownership", Kind::Flag, "Adopt existing objects that are not this release's."),
    field("history_max", ANY_COUNT, "Revisions to keep; 0 keeps all. Default 10."),
    field("crds", Kind::Choice(&["create", "upgrade", "skip"]), "What to do with crds/. Default create."),
    field("crd_bundles", Kind::Records(CRD_BUNDLE), "Pinned files of CRDs to apply before the chart."),
    field("depends_on", Kind::Names, "Releases that must succeed first."),
    field("after", Kind::Names, "Releases that must end first, well or badly; \"*\" goes last."),
    field("role_arn_value", Kind::ValuesPath, "The values path that receives KedaOperatorRoleArn."),
    field("cluster_name_value", Kind::ValuesPath, "The values path that receives ClusterName."),
    field("autoscaled_replicas", Kind::Unused, "Accepted and unused: autoscaled counts are left alone."),
    field("uninstall_timeout", Kind::Duration, "Default 2m."),
    field("drain_api_groups", Kind::Names, "API groups whose objects are deleted before the release."),
    field("strip_finalizers", Kind::FlagOrNames, "Drained groups whose finalizers may go after a stall."),
    field("uninstall_last", Kind::Flag, "At teardown, go after the Gateway objects."),
    field("uninstall_first", Kind::Flag, "When disabled, go before the other charts instead of last."),
    field("delete_data", Kind::Flag, "Delete claims and other data that leave the release."),
    field("retain", Kind::Flag, "Stay installed when disabled, dropped or torn down."),
];

const CRD_BUNDLE: &[Field] = &[
    field("name", Kind::Text, "A name for messages."),
    field("url", Kind::Text, "Where the file is."),
    field("size", ANY_COUNT, "Its size in bytes."),
    field("sha256", Kind::Sha256, "Its SHA-256, in hex."),
    field("object_count", ANY_COUNT, "How many objects it holds."),
    field("crd_count", ANY_COUNT, "How many of them are CRDs."),
];

const RESTART: &[Field] = &[
    field("kind", Kind::Choice(&["Deployment", "DaemonSet", "StatefulSet"]), "The workload's kind."),
    field("namespace", Kind::Text, "Its namespace."),
    field("name", Kind::Text, "Its name."),
    field("service_account", Kind::Text, "The service account that carries the role."),
];

/// The JSON Schema of `charts.yaml`, for editors. It is stricter than the reader, which also accepts forms
/// such as `"true"` for a boolean.
pub fn json_schema() -> Value {
    let mut schema = object(TOP_LEVEL, &["charts"]);
    schema["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    schema["title"] = json!("gco add-on catalog");
    schema["patternProperties"] = json!({"^x-": {"description": "Ignored; a place for anchors."}});
    schema
}

fn object(fields: &[Field], required: &[&str]) -> Value {
    let property = |field: &Field| {
        let mut schema = schema_of(field.kind);
        schema["description"] = field.help.into();
        (field.name.to_owned(), schema)
    };
    let properties: Map<String, Value> = fields.iter().map(property).collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

fn schema_of(kind: Kind) -> Value {
    let strings = |types: &[&str]| json!({"type": types, "items": {"type": "string"}});
    match kind {
        Kind::Text | Kind::Verbatim | Kind::Duration => json!({"type": ["string", "number"]}),
        Kind::Flag => json!({"type": "boolean"}),
        Kind::Count { min, max } => json!({"type": "integer", "minimum": min, "maximum": max}),
        Kind::Sha256 => json!({"type": "string", "pattern": "^(sha256:)?[0-9a-fA-F]{64}$"}),
        Kind::Choice(choices) => json!({"enum": choices}),
        Kind::Names | Kind::ValuesPath | Kind::Workloads | Kind::Exemptions => strings(&["array", "string"]),
        Kind::FlagOrNames => strings(&["array", "boolean"]),
        Kind::Values => json!({"type": ["object", "string", "null"]}),
        Kind::Records(fields) => {
            let record = object(fields, &fields.iter().map(|field| field.name).collect::<Vec<_>>());
            json!({"anyOf": [{"type": "array", "items": record}, record]})
        }
        Kind::Unused => json!({}),
        Kind::Charts => json!({
            "type": "object",
            "propertyNames": {"maxLength": 53, "pattern": "^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"},
            "additionalProperties": object(ENTRY, &["chart"]),
        }),
    }
}
