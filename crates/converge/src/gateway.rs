//! Which objects stand for a load balancer. No I/O.

use gco_catalog::Manifests;
use gco_k8s::{Object, ObjectRef};
use serde_json::Value;

use crate::Error;

const API_GROUP: &str = "gateway.networking.k8s.io";
const CONTROLLER_GROUP: &str = "gateway.k8s.aws";
const ALB_CONTROLLER: &str = "gateway.k8s.aws/alb";
/// For a task event that names none.
pub(crate) const DEFAULT: &str = "gco-system/gco-gateway";

/// When an object goes in the Gateway's teardown; `None` if the load balancer controller has no part in it.
pub(crate) fn removal_tier(object: &ObjectRef) -> Option<u8> {
    match (object.group(), object.kind.as_str()) {
        (API_GROUP, "Gateway")
        | ("networking.k8s.io", "Ingress")
        | ("elbv2.k8s.aws", "TargetGroupBinding") => Some(1),
        (API_GROUP, "GatewayClass") => Some(3),
        (API_GROUP, _) => Some(0),
        // An inventory does not say which Services are load balancers, so all of them wait for this step.
        (CONTROLLER_GROUP, _) | ("", "Service") => Some(2),
        _ => None,
    }
}

pub(crate) const REMOVAL_TIERS: u8 = 4;

/// Whether a class says which controller serves the object.
pub(crate) fn has_class(object: &ObjectRef) -> bool {
    object.is(API_GROUP, "Gateway") || object.is("networking.k8s.io", "Ingress")
}

/// The class of a Gateway, or of an Ingress that could not be deleted without its controller.
pub(crate) fn class_of(live: &Object) -> Option<ObjectRef> {
    let (kind, field) = match live.kind() {
        "Gateway" => ("GatewayClass", "gatewayClassName"),
        _ if live.finalizers().is_empty() => return None,
        _ => ("IngressClass", "ingressClassName"),
    };
    Some(ObjectRef::new(live.api_version(), kind, None, live["spec"][field].as_str()?))
}

/// Whether some text of a release, such as its arguments, roles or CRDs, names a class's controller.
///
/// A Gateway controller is named after its own API group, as `gateway.k8s.aws/alb` is.
pub(crate) fn names_controller_of(text: &str, class: &Object) -> bool {
    let group = class["spec"]["controllerName"].as_str().and_then(|name| name.split('/').next());
    group.or(class["spec"]["controller"].as_str()).is_some_and(|name| text.contains(name))
}

/// Whether the object stands for a load balancer, which would leak if the object outlived its controller.
pub(crate) fn has_load_balancer(live: &Object) -> bool {
    let has_address = |addresses: &Value| addresses.as_array().is_some_and(|list| !list.is_empty());
    let is_served = !live.finalizers().is_empty()
        || has_address(&live["status"]["addresses"])
        || has_address(&live["status"]["loadBalancer"]["ingress"]);
    (removal_tier(&live.reference()) == Some(1) && is_served)
        || (live.is("", "Service") && live["spec"]["type"] == "LoadBalancer")
}

pub(crate) fn reference(name: &str) -> ObjectRef {
    let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
    ObjectRef::new(&format!("{API_GROUP}/v1"), "Gateway", Some(namespace), name)
}

/// The first host name in a Gateway's status.
pub(crate) fn address(gateway: &Object) -> Option<String> {
    let addresses = gateway["status"]["addresses"].as_array()?;
    let hostnames =
        addresses.iter().filter(|address| address["type"].as_str().is_none_or(|kind| kind == "Hostname"));
    hostnames
        .filter_map(|address| address["value"].as_str())
        .find(|value| !value.is_empty())
        .map(str::to_owned)
}

/// The `apiVersion` and kind of each route that an application load balancer can serve.
pub(crate) const ROUTE_KINDS: [(&str, &str); 2] =
    [("gateway.networking.k8s.io/v1", "HTTPRoute"), ("gateway.networking.k8s.io/v1", "GRPCRoute")];

/// Whether a route names the Gateway `namespace/name`, and has not been refused. A new one has no verdict yet.
pub(crate) fn may_serve(name: &str, route: &Object) -> bool {
    let (gateway, home) = (reference(name), route["metadata"]["namespace"].as_str());
    let is_gateway = |parent: &Value| {
        parent["kind"].as_str().is_none_or(|kind| kind == "Gateway")
            && parent["name"] == gateway.name.as_str()
            && parent["namespace"].as_str().or(home) == gateway.namespace.as_deref()
    };
    let any = |list: &Value, test: &dyn Fn(&Value) -> bool| {
        list.as_array().is_some_and(|list| list.iter().any(test))
    };
    let refuses = |condition: &Value| condition["type"] == "Accepted" && condition["status"] == "False";
    !route.is_terminating()
        && any(&route["spec"]["parentRefs"], &is_gateway)
        && !any(&route["status"]["parents"], &|parent| {
            is_gateway(&parent["parentRef"]) && any(&parent["conditions"], &refuses)
        })
}

/// The Gateway that the setting names, else the only one in the manifests whose class makes an ALB.
pub(crate) fn choose(setting: Option<&str>, manifests: &Manifests) -> Result<Option<String>, Error> {
    if let Some(setting) = setting {
        let parts: Vec<_> = setting.split('/').collect();
        if parts.len() != 2 || parts.contains(&"") {
            return Err(Error::permanent("Gateway: write it as NAMESPACE/NAME"));
        }
        return Ok(Some(setting.to_owned()));
    }
    let objects =
        || manifests.base.objects.iter().chain(&manifests.post_helm.objects).map(|found| &found.object);
    let makes_an_alb = |gateway: &&Value| {
        objects().any(|class| {
            class["spec"]["controllerName"] == ALB_CONTROLLER
                && class["metadata"]["name"] == gateway["spec"]["gatewayClassName"]
        })
    };
    let name = |gateway: &Value| {
        let field = |key: &str| gateway["metadata"][key].as_str().unwrap_or("default").to_owned();
        format!("{}/{}", field("namespace"), field("name"))
    };
    let mut found: Vec<_> =
        objects().filter(|object| object["kind"] == "Gateway").filter(makes_an_alb).map(name).collect();
    if found.len() > 1 {
        return Err(Error::permanent(format!(
            "Gateway: name the one to publish, out of {}",
            found.join(", ")
        )));
    }
    Ok(found.pop())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_route_counts_from_when_it_names_the_gateway_until_it_is_refused() {
        let counts = |parent: &Value, verdict: Option<&str>| {
            let judged = verdict.map(
                |status| json!([{"parentRef": parent, "conditions": [{"type": "Accepted", "status": status}]}]),
            );
            let route = json!({
                "apiVersion": ROUTE_KINDS[0].0, "kind": "HTTPRoute", "metadata": {"name": "web", "namespace": "shop"},
                "spec": {"parentRefs": [parent]}, "status": {"parents": judged},
            });
            may_serve("edge/front", &Object::new(route).unwrap())
        };
        let ours = json!({"name": "front", "namespace": "edge"});
        assert_eq!(
            [None, Some("True"), Some("False")].map(|verdict| counts(&ours, verdict)),
            [true, true, false]
        );
        assert!(!counts(&json!({"name": "front"}), Some("True")));
        assert!(!counts(&json!({"name": "front", "namespace": "edge", "kind": "Service"}), Some("True")));
    }
}
