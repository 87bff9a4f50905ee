//! What an import cannot carry over, and whether a release is still the same without it.

use serde_json::Value;

use super::fields::Fields;

/// Keys that only steer the helmfile program, and have no effect on a cluster.
const IGNORED: [&str; 15] = [
    "chartPath",
    "diffArgs",
    "disableAutoDetectedKubeVersionForDiff",
    "disableValidation",
    "disableValidationOnInstall",
    "helmBinary",
    "kustomizeBinary",
    "missingFileHandlerConfig",
    "skipDeps",
    "skipRefresh",
    "suppressDiff",
    "suppressOutputLineRegex",
    "unitTests",
    "waitRetries",
    "postRendererArgs",
];
/// Keys that change how a release is installed, but not its objects.
const NO_EQUIVALENT: [&str; 21] = [
    "adopt",
    "cascade",
    "cleanupOnFail",
    "description",
    "disableOpenAPIValidation",
    "force",
    "forceConflicts",
    "insecureSkipTLSVerify",
    "kubedogBurst",
    "kubedogQPS",
    "recreatePods",
    "skipKinds",
    "skipSchemaValidation",
    "syncReleaseLabels",
    "trackFailOnError",
    "trackKinds",
    "trackLogs",
    "trackMode",
    "trackResources",
    "trackTimeout",
    "updateStrategy",
];
/// Helm's flags that change only how it installs.
const HARMLESS_FLAGS: [&str; 11] = [
    "--atomic",
    "--cleanup-on-fail",
    "--create-namespace",
    "--debug",
    "--force",
    "--hide-notes",
    "--history-max",
    "--reset-values",
    "--rollback-on-failure",
    "--timeout",
    "--wait",
];

/// The messages name keys and files, never values.
#[derive(Default)]
pub struct Losses {
    /// Without these the release may get other objects than helmfile gives it, so it is not enabled.
    pub gaps: Vec<String>,
    /// Without these it gets the same ones.
    pub notes: Vec<String>,
    /// What the user must supply before the catalog loads.
    pub to_fill_in: Vec<String>,
    /// What is carried over, but worth a look.
    pub warnings: Vec<String>,
}

impl Losses {
    /// Accounts for each of `fields`, which no other part of the import took.
    pub fn add_rest(&mut self, fields: Fields, prefix: &str) {
        for (key, value) in fields.rest().filter(|(key, _)| !IGNORED.contains(&key.as_str())) {
            let (changes_objects, why) = judge(&key, &value);
            let list = if changes_objects { &mut self.gaps } else { &mut self.notes };
            list.push(format!("`{prefix}{key}` {why}"));
        }
    }
}

fn judge(key: &str, value: &Value) -> (bool, &'static str) {
    let items = || value.as_array().into_iter().flatten();
    match key {
        "hooks"
            if items()
                .any(|hook| hook["events"].as_array().is_some_and(|on| on.contains(&"prepare".into()))) =>
        {
            (true, "are not run, and a `prepare` hook may make the chart or its values")
        }
        "hooks" => (false, "are not run; move what they do into manifests/, a chart or your pipeline"),
        "args" | "syncArgs" => {
            let mut flags = items()
                .filter_map(Value::as_str)
                .flat_map(str::split_whitespace)
                .filter(|word| word.starts_with('-'));
            let is_harmless = flags.all(|flag| HARMLESS_FLAGS.iter().any(|known| flag.starts_with(known)));
            (!is_harmless, "are not passed on; set the entries' fields instead")
        }
        "verify" | "keyring" => {
            (false, "is dropped, so no signature is checked; pin the chart with `digest`")
        }
        "kubeVersion" | "apiVersions" => {
            (false, "is dropped; a run asks the cluster, and `check` has --kube-version")
        }
        "secrets" => {
            (true, "are not decrypted; use references such as ((secretsmanager:gco/NAME#KEY)) in the values")
        }
        "postRenderer" | "transformers" | "forceNamespace" => (true, "is not applied; write it as `patches`"),
        "reuseValues" => (true, "takes values from the cluster; `gco addons import -A` reads those"),
        "dependencies" => (true, "are not added to the chart; give each an entry of its own"),
        "enableDNS" => (true, "is dropped; gco's `getHostByName` finds nothing"),
        _ if NO_EQUIVALENT.contains(&key) => (false, "has no equivalent"),
        _ => (true, "is not a key that gco knows"),
    }
}
