//! The defaults that the API server derives from another field.
//!
//! The server fills a default in only where there is no value, and no manager owns it. So it would keep its first value
//! for ever, unless the write that changes its source removes it.

use serde_json::Value;

use crate::fieldset::field;
use crate::json::{entries, items, text};

/// A default in the mappings that are the value, or the items, of one of `holders`.
struct Derived {
    holders: &'static [&'static str],
    default: &'static str,
    source: &'static str,
    /// As much of the source as the default depends on.
    essence: fn(&Value) -> Value,
}

const DERIVED: &[Derived] = &[
    // The server copies each of these two into the other.
    Derived {
        holders: &["spec"],
        default: "serviceAccount",
        source: "serviceAccountName",
        essence: Value::clone,
    },
    Derived {
        holders: &["spec"],
        default: "serviceAccountName",
        source: "serviceAccount",
        essence: Value::clone,
    },
    Derived {
        holders: &["spec"],
        default: "policyTypes",
        source: "egress",
        essence: |rules| items(rules).is_empty().into(),
    },
    Derived {
        holders: &["containers", "initContainers"],
        default: "imagePullPolicy",
        source: "image",
        essence: is_latest,
    },
    Derived { holders: &["image"], default: "pullPolicy", source: "reference", essence: is_latest },
    Derived {
        holders: &["strategy", "updateStrategy"],
        default: "rollingUpdate",
        source: "type",
        essence: Value::clone,
    },
];

/// The keys of the mapping `live`, found under `holder`, that writing `body` makes stale. `ours` is our field set.
pub(super) fn stale(holder: &str, live: &Value, body: &Value, ours: &Value) -> Vec<&'static str> {
    let changes = |rule: &&Derived| match body.get(rule.source) {
        None if ours.get(field(rule.source)).is_none() => false,
        new => (rule.essence)(new.unwrap_or(&Value::Null)) != (rule.essence)(&live[rule.source]),
    };
    let rules = DERIVED.iter().filter(|rule| rule.holders.contains(&holder));
    let mut keys: Vec<_> = rules.filter(changes).map(|rule| rule.default).collect();
    // A volume that names no source is an emptyDir.
    if holder == "volumes" && entries(body).any(|(key, _)| key != "name") {
        keys.push("emptyDir");
    }
    keys.retain(|key| live.get(key).is_some() && body.get(key).is_none());
    keys
}

/// Whether an image's tag is `latest`, which is implied if it has neither a tag nor a digest.
fn is_latest(image: &Value) -> Value {
    let name = text(image).rsplit('/').next().unwrap_or_default();
    let tagged = name.split_once('@').map_or(name, |(tagged, _)| tagged);
    (tagged.ends_with(":latest") || !name.contains(':')).into()
}
