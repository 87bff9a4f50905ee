//! The keys of `charts.yaml` and `charts.lock`. The reader and the JSON Schema both come from these tables.

use serde_json::{Map, Value, json};

use crate::error::suggestion;

pub(crate) struct Field {
    pub name: &'static str,
    pub kind: Kind,
    help: &'static str,
}

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Text,
    /// Text that a layer is expected to reset with null.
    TextOrNull,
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
    /// A list of image references.
    Images,
    /// A list of registries or repositories.
    ImagePrefixes,
    /// A public key's path or PEM text, or a secret reference.
    Key,
    /// A list of keys, or dotted text.
    ValuesPath,
    /// A map or a file's path, or a list of them.
    Values,
    /// A list of maps that each have some of these fields.
    Items(&'static [Field]),
    /// A map that has some of these fields.
    Record(&'static [Field]),
    /// A patch as text, a list or a map.
    Patch,
    Labels,
    /// A list of `namespace/name`.
    Workloads,
    /// A list of `Kind/name`.
    Exemptions,
    /// A list of maps that each have all these fields.
    Records(&'static [Field]),
    /// Entries by key, which each need the listed fields.
    Charts(&'static [&'static str]),
    Environments,
    Variables,
    Replacements,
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
    field("image_registry", Kind::Text, "Point every image at its copy in this registry."),
    field("ignore_images", Kind::ImagePrefixes, "Images, or their prefixes, never to list, copy or rewrite."),
    field(
        "variables",
        Kind::Variables,
        "Defaults for ((var:NAME)). One with no value must be given elsewhere.",
    ),
    field("environments", Kind::Environments, "Layers over the entries. --env or Environment picks one."),
    field("charts", Kind::Charts(&["chart"]), "The releases, by name."),
];

pub(crate) const ENVIRONMENT: &[Field] = &[
    field("extends", Kind::Text, "The environment that this one builds on."),
    field("cluster", Kind::Text, "The only EKS cluster that it may be installed in. Not inherited."),
    field("region", Kind::Text, "Its AWS region."),
    field("profile", Kind::Text, "Its AWS profile."),
    field("wave", ANY_COUNT, "`gco deploy` finishes each wave before it starts a higher one. Default 0."),
    field("project", Kind::Text, "Its stack's ProjectName. Default: PROJECT-ENVIRONMENT. Not inherited."),
    field("image_registry", Kind::TextOrNull, "In place of the catalog's. Null turns that off."),
    field("variables", Kind::Variables, "Values for ((var:NAME))."),
    field("replacements", Kind::Replacements, "Values for the manifests' {{PLACEHOLDERS}}."),
    field("charts", Kind::Charts(&[]), "Fields to merge over the entries, by key."),
];

pub(crate) const ENTRY: &[Field] = &[
    field("enabled", Kind::Flag, "Default true. EnabledCharts, when given, decides instead."),
    field("release", Kind::Text, "The Helm release's name. Default: the key."),
    field("labels", Kind::Labels, "For choosing entries with -l."),
    field("chart", Kind::Text, "A name in repo_url, a URL, or a ./path relative to this file."),
    field("repo_url", Kind::Text, "An https://, http://, oci:// or s3:// repository."),
    field("repo_name", Kind::Unused, "Accepted and unused."),
    field("use_oci", Kind::Flag, "Implied by an oci:// repo_url."),
    field("version", Kind::Text, "A chart version or range. Default: the newest."),
    field("username", Kind::Text, "For a private source."),
    field("password", Kind::Verbatim, "For a private source. Use a secret reference."),
    field("ca", Kind::Verbatim, "PEM certificates to trust for the source."),
    field("digest", Kind::Text, "The SHA-256 that the chart must have."),
    field("verify", Kind::Key, "The cosign public key that must have signed the chart: a path, or PEM text."),
    field("plain_http", Kind::Flag, "Reach an OCI registry without TLS."),
    field("namespace", Kind::Text, "Default: default."),
    field("create_namespace", Kind::Flag, "Default true."),
    field(
        "values",
        Kind::Values,
        "The chart's values: a map, or a list of files and maps to merge in order.",
    ),
    field("patches", Kind::Items(PATCH), "Strategic merge or JSON patches for what the chart renders."),
    field("images", Kind::Items(IMAGE), "Image overrides, applied after the patches."),
    field("extra_images", Kind::Images, "Images that the chart runs, but that gco does not find by itself."),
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

pub(crate) const PATCH: &[Field] = &[
    field("target", Kind::Record(TARGET), "The objects to patch. A JSON patch needs one."),
    field("patch", Kind::Patch, "A strategic merge patch, or a list of JSON patch operations."),
    field("path", Kind::Text, "A file that holds the patch, relative to this file."),
    field("optional", Kind::Flag, "Allow it to match nothing."),
];

const TARGET: &[Field] = &[
    field("group", Kind::Text, "A regular expression for the whole API group."),
    field("version", Kind::Text, "The same for the API version."),
    field("kind", Kind::Text, "The same for the kind."),
    field("name", Kind::Text, "The same for the name."),
    field("namespace", Kind::Text, "The same for the namespace."),
    field("labelSelector", Kind::Text, "A label selector."),
    field("annotationSelector", Kind::Text, "The same syntax, for annotations."),
];

pub(crate) const IMAGE: &[Field] = &[
    field("name", Kind::Text, "The image as the chart writes it, without tag or digest."),
    field("newName", Kind::Text, "Its new name."),
    field("newTag", Kind::Text, "Its new tag."),
    field("digest", Kind::Text, "Its new digest."),
    field("optional", Kind::Flag, "Allow it to match nothing."),
];

pub(crate) const LOCK: &[Field] =
    &[field("version", Kind::Count { min: 1, max: 1 }, ""), field("charts", Kind::Items(LOCKED), "")];

pub(crate) const LOCKED: &[Field] = &[
    field("chart", Kind::Text, ""),
    field("requested", Kind::Text, ""),
    field("version", Kind::Text, ""),
    field("digest", Kind::Sha256, ""),
    field("manifest", Kind::Sha256, ""),
];

/// Other tools' words, in lower case and without separators, each with our key and any advice on it.
const OTHER_WORDS: &[(&[&str], &str, &str)] = &[
    (&["needs", "requires", "dependencies"], "depends_on", ""),
    (
        &["valuesfiles", "valuesfile", "valuefiles", "valuesfrom", "files"],
        "values",
        " It takes a list of files.",
    ),
    (&["set", "setstring", "parameters"], "values", ""),
    (&["secrets"], "values", " Write secrets there as ((secretsmanager:NAME)) or ((ssm:NAME))."),
    (&["installed", "condition"], "enabled", ""),
    (&["name", "releasename"], "release", ""),
    (&["strategicmergepatches", "jsonpatches", "postrenderers", "postrenderer"], "patches", ""),
    (&["repository"], "repo_url", ""),
    (
        &["keyring", "cosign", "cosignkey", "publickey", "signature"],
        "verify",
        " It takes a cosign public key.",
    ),
    (&["releases"], "charts", ""),
    (&["vars"], "variables", ""),
    (&["values"], "variables", " A chart's values go under `charts`, in its entry."),
    (&["envs"], "environments", ""),
    (&["base", "bases", "inherit", "inherits", "parent"], "extends", ""),
    (&["placeholders", "replace"], "replacements", ""),
];

/// The end of a message about a key that is not among `fields`.
pub(crate) fn suggest_key(key: &str, fields: &[Field]) -> String {
    let names = || fields.iter().map(|field| field.name);
    let word = key.to_ascii_lowercase().replace(['_', '-'], "");
    match OTHER_WORDS
        .iter()
        .find(|(words, ours, _)| words.contains(&&*word) && names().any(|name| name == *ours))
    {
        Some((_, ours, advice)) => format!("did you mean `{ours}`?{advice}"),
        None => suggestion(key, names()),
    }
}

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
        Kind::Key | Kind::TextOrNull => json!({"type": ["string", "null"]}),
        Kind::Images | Kind::ImagePrefixes => strings(&["array", "string"]),
        Kind::Text | Kind::Verbatim | Kind::Duration => json!({"type": ["string", "number"]}),
        Kind::Flag => json!({"type": "boolean"}),
        Kind::Count { min, max } => json!({"type": "integer", "minimum": min, "maximum": max}),
        Kind::Sha256 => json!({"type": "string", "pattern": "^(sha256:)?[0-9a-fA-F]{64}$"}),
        Kind::Choice(choices) => json!({"enum": choices}),
        Kind::Names | Kind::ValuesPath | Kind::Workloads | Kind::Exemptions => strings(&["array", "string"]),
        Kind::FlagOrNames => strings(&["array", "boolean"]),
        Kind::Values => {
            json!({"type": ["object", "array", "string", "null"], "items": {"type": ["object", "string"]}})
        }
        Kind::Items(fields) => json!({"type": ["array", "null"], "items": object(fields, &[])}),
        Kind::Record(fields) => object(fields, &[]),
        Kind::Patch => json!({"type": ["string", "array", "object"]}),
        Kind::Labels | Kind::Replacements => {
            json!({"type": "object", "additionalProperties": {"type": ["string", "number", "boolean", "null"]}})
        }
        Kind::Variables => json!({"type": "object"}),
        Kind::Environments => {
            json!({"type": "object", "additionalProperties": {"anyOf": [object(ENVIRONMENT, &[]), {"type": "null"}]}})
        }
        Kind::Records(fields) => {
            let record = object(fields, &fields.iter().map(|field| field.name).collect::<Vec<_>>());
            json!({"anyOf": [{"type": "array", "items": record}, record]})
        }
        Kind::Unused => json!({}),
        Kind::Charts(required) => json!({
            "type": "object",
            "propertyNames": {"maxLength": 53, "pattern": "^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"},
            "additionalProperties": object(ENTRY, required),
        }),
    }
}
