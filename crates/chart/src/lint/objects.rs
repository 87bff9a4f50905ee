//! The rules for rendered objects and for `crds/`.

use serde_json::Value;

use super::{Findings, Severity};
use crate::{Capabilities, Chart, is_dns_label};

/// An API version, the minor version of Kubernetes that deprecated it, and what replaced it.
const DEPRECATED: [(&str, u32, &str); 22] = [
    ("extensions/v1beta1", 14, "apps/v1 or networking.k8s.io/v1"),
    ("apps/v1beta1", 8, "apps/v1"),
    ("apps/v1beta2", 9, "apps/v1"),
    ("admissionregistration.k8s.io/v1beta1", 16, "admissionregistration.k8s.io/v1"),
    ("apiextensions.k8s.io/v1beta1", 16, "apiextensions.k8s.io/v1"),
    ("autoscaling/v2beta1", 22, "autoscaling/v2"),
    ("autoscaling/v2beta2", 23, "autoscaling/v2"),
    ("batch/v1beta1", 21, "batch/v1"),
    ("certificates.k8s.io/v1beta1", 19, "certificates.k8s.io/v1"),
    ("coordination.k8s.io/v1beta1", 19, "coordination.k8s.io/v1"),
    ("discovery.k8s.io/v1beta1", 21, "discovery.k8s.io/v1"),
    ("events.k8s.io/v1beta1", 22, "events.k8s.io/v1"),
    ("flowcontrol.apiserver.k8s.io/v1beta1", 23, "flowcontrol.apiserver.k8s.io/v1"),
    ("flowcontrol.apiserver.k8s.io/v1beta2", 26, "flowcontrol.apiserver.k8s.io/v1"),
    ("flowcontrol.apiserver.k8s.io/v1beta3", 29, "flowcontrol.apiserver.k8s.io/v1"),
    ("networking.k8s.io/v1beta1", 19, "networking.k8s.io/v1"),
    ("node.k8s.io/v1beta1", 22, "node.k8s.io/v1"),
    ("policy/v1beta1", 21, "policy/v1"),
    ("rbac.authorization.k8s.io/v1alpha1", 17, "rbac.authorization.k8s.io/v1"),
    ("rbac.authorization.k8s.io/v1beta1", 17, "rbac.authorization.k8s.io/v1"),
    ("scheduling.k8s.io/v1beta1", 14, "scheduling.k8s.io/v1"),
    ("storage.k8s.io/v1beta1", 19, "storage.k8s.io/v1"),
];

pub(super) fn check_output(path: &str, output: &str, capabilities: &Capabilities, found: &mut Findings) {
    if output.lines().find(|line| !line.trim().is_empty()).is_some_and(|line| line.starts_with([' ', '\t'])) {
        found.add(Severity::Warning, path, "the output starts with an indent, which may break its parsing");
    }
    let minor = capabilities.minor.parse::<u32>().unwrap_or(u32::MAX);
    for object in parse(path, output, found) {
        let (api, kind, name) =
            (text(&object["apiVersion"]), text(&object["kind"]), text(&object["metadata"]["name"]));
        if !is_valid_name(kind, name) {
            found.add(
                Severity::Warning,
                path,
                format_args!("Kubernetes does not accept {name:?} as a {kind}'s name"),
            );
        }
        if let Some((_, since, new)) =
            DEPRECATED.iter().find(|(old, since, _)| *old == api && minor >= *since)
        {
            found.add(
                Severity::Warning,
                path,
                format_args!("{api} {kind} is deprecated in v1.{since}+; use {new}"),
            );
        }
        // Helm looks for the words anywhere in the file, and a lint that it passes must pass here.
        if matches!(kind, "Deployment" | "ReplicaSet" | "DaemonSet" | "StatefulSet")
            && !(output.contains("matchLabels") || output.contains("matchExpressions"))
        {
            found.add(
                Severity::Error,
                path,
                format_args!("{kind} {name:?} needs matchLabels or matchExpressions"),
            );
        }
        let has_policy = |item: &Value| !item["metadata"]["annotations"]["helm.sh/resource-policy"].is_null();
        if kind == "List" && object["items"].as_array().is_some_and(|items| items.iter().any(has_policy)) {
            found.add(
                Severity::Error,
                path,
                "Helm ignores helm.sh/resource-policy inside a List; unwrap the object",
            );
        }
    }
}

pub(super) fn check_crds(chart: &Chart, found: &mut Findings) {
    for file in chart.crd_files() {
        let objects = match gco_yaml::decode_text(&file.data) {
            Ok(text) => parse(&file.name, &text, found),
            Err(error) => return found.add(Severity::Error, &file.name, error),
        };
        let is_crd = |object: &Value| {
            object["kind"] == "CustomResourceDefinition"
                && text(&object["apiVersion"]).starts_with("apiextensions.k8s.io")
        };
        if !objects.iter().all(is_crd) {
            found.add(Severity::Error, &file.name, "only CustomResourceDefinitions belong in crds/");
        }
    }
}

/// No objects if any document is malformed, which is reported.
fn parse(path: &str, text: &str, found: &mut Findings) -> Vec<Value> {
    let has_odd_name = |object: &Value| !matches!(object["metadata"]["name"], Value::Null | Value::String(_));
    let follows_separator = |line: &str| {
        line.strip_prefix("---").is_some_and(|rest| !matches!(rest.trim().chars().next(), None | Some('#')))
    };
    // Helm takes `---#` as a separator and a comment, which YAML does not. Templates trim their way to it.
    let problem = match gco_yaml::documents(&text.replace("---#", "--- #")) {
        _ if text.lines().any(follows_separator) => "only a comment may follow `---` on its line".into(),
        Err(error) => error.to_string(),
        Ok(all) if !all.iter().all(|one| one.is_object() || one.is_null()) => {
            "a document is not a map".into()
        }
        Ok(all) if all.iter().any(has_odd_name) => "metadata.name is not a string".into(),
        Ok(all) => return all.into_iter().filter(Value::is_object).collect(),
    };
    found.add(Severity::Error, path, format_args!("unable to parse YAML: {problem}"));
    Vec::new()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn is_valid_name(kind: &str, name: &str) -> bool {
    let is_label = name.len() <= 63 && is_dns_label(name);
    match kind {
        "Service" => is_label && name.starts_with(|c: char| c.is_ascii_lowercase()),
        "Namespace" => is_label,
        "CertificateSigningRequest" => true,
        "Role" | "ClusterRole" | "RoleBinding" | "ClusterRoleBinding" => {
            !matches!(name, "." | "..") && !name.contains(['/', '%'])
        }
        _ => name.len() <= 253 && name.split('.').all(is_dns_label),
    }
}
