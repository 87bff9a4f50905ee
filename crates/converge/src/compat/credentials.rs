//! Warns of Deployments that name an IAM role but could not assume it. No I/O.

use gco_k8s::Object;

use crate::steps::restart::{ROLE_ANNOTATION, ROLE_VARIABLE, items, variable};

const TOKEN_VARIABLE: &str = "AWS_WEB_IDENTITY_TOKEN_FILE";

pub(super) fn warnings(objects: &[Object]) -> Vec<String> {
    let mut warnings = Vec::new();
    for deployment in objects.iter().filter(|object| object.is("apps", "Deployment")) {
        let pod = &deployment["spec"]["template"]["spec"];
        if variable(pod, ROLE_VARIABLE).is_none() {
            continue;
        }
        let account = objects.iter().find(|object| {
            object.is("", "ServiceAccount")
                && object.namespace() == deployment.namespace()
                && pod["serviceAccountName"] == object.name()
        });
        let mut sources = items(&pod["volumes"]).flat_map(|volume| items(&volume["projected"]["sources"]));
        let checks = [
            (pod["serviceAccountName"].is_string(), "names no service account"),
            (
                account.is_none_or(|account| account.annotation(ROLE_ANNOTATION).is_some()),
                "has an account with no role",
            ),
            (variable(pod, TOKEN_VARIABLE).is_some(), "does not set AWS_WEB_IDENTITY_TOKEN_FILE"),
            (
                sources.any(|source| source["serviceAccountToken"]["audience"] == "sts.amazonaws.com"),
                "mounts no STS token",
            ),
        ];
        let faults = checks.iter().filter(|(sound, _)| !sound);
        warnings.extend(faults.map(|(_, fault)| format!("{} {fault}", deployment.reference())));
    }
    warnings
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_role_without_a_token_is_reported_and_a_plain_deployment_is_not() {
        let deployment = |name: &str, env: Value| {
            let pod = json!({"serviceAccountName": "app", "containers": [{"env": env}]});
            let metadata = json!({"name": name, "namespace": "ns"});
            let spec = json!({"template": {"spec": pod}});
            Object::new(
                json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}),
            )
            .unwrap()
        };
        let env =
            json!([{"name": ROLE_VARIABLE, "value": "arn"}, {"name": TOKEN_VARIABLE, "value": "/token"}]);
        let found = warnings(&[deployment("plain", json!([])), deployment("api", env)]);
        assert_eq!(found, ["Deployment/ns/api mounts no STS token"]);
    }
}
