"""The AWS Load Balancer Controller's part in the Gateway API. It works only while its Deployment is available."""

import functools

from bed.aws import Aws
from bed.kube import Object
from bed.standins.controller import Manager, conditions, deleting, place
from bed.state import Bed

CONTROLLER = "gateway.k8s.aws/alb"
FINALIZER = "gateway.k8s.aws/alb"
DEPLOYMENT_LABEL = "app.kubernetes.io/name=aws-load-balancer-controller"
GROUP = "gateway.networking.k8s.io"
GATEWAY_CLASS, GATEWAY, ROUTE = (f"{kind}.{GROUP}" for kind in ("GatewayClass", "Gateway", "HTTPRoute"))
RETRY, RESYNC = 0.5, 3


def install(manager: Manager, bed: Bed) -> None:
    controller = LoadBalancerController(manager, bed)
    manager.control(GATEWAY_CLASS, controller.accept_class, f"gatewayclasses.{GROUP}")
    manager.control(GATEWAY, controller.program_gateway, f"gateways.{GROUP}")
    manager.control(ROUTE, controller.attach_route, f"httproutes.{GROUP}")


class LoadBalancerController:
    def __init__(self, manager: Manager, bed: Bed):
        self._manager, self._kube, self._bed = manager, manager.kube, bed

    @functools.cached_property
    def _elb(self):
        return Aws(self._bed).client("elbv2")

    def _cluster_name(self) -> str | None:
        """The cluster that the running controller was told it serves; None if none runs."""
        for deployment in self._kube.list("Deployment", labels=DEPLOYMENT_LABEL):
            if deployment["status"].get("availableReplicas") and not deleting(deployment):
                arguments = deployment["spec"]["template"]["spec"]["containers"][0].get("args", [])
                flags = dict(argument.partition("=")[::2] for argument in arguments)
                return flags.get("--cluster-name") or self._bed.cluster_name
        return None

    def _serves(self, gateway: Object | None) -> bool:
        gateway_class = gateway and self._kube.get(GATEWAY_CLASS, gateway["spec"]["gatewayClassName"])
        return bool(gateway_class) and gateway_class["spec"]["controllerName"] == CONTROLLER

    def accept_class(self, gateway_class: Object) -> float | None:
        if gateway_class["spec"]["controllerName"] != CONTROLLER:
            return None
        if not self._cluster_name():
            return RETRY
        self._manager.set_status(GATEWAY_CLASS, gateway_class, {"conditions": conditions(gateway_class, "Accepted")})
        return None

    def program_gateway(self, gateway: Object) -> float | None:
        finalizers = gateway["metadata"].get("finalizers", [])
        held = FINALIZER in finalizers
        if deleting(gateway) and not held:
            return None
        cluster = self._cluster_name()
        if not cluster or not (held or self._serves(gateway)):
            return RETRY
        if deleting(gateway):
            if balancer := self._balancer(gateway):
                self._elb.delete_load_balancer(LoadBalancerArn=balancer["LoadBalancerArn"])
            return self._set_finalizers(gateway, [name for name in finalizers if name != FINALIZER])
        if not held:
            return self._set_finalizers(gateway, [*finalizers, FINALIZER])

        balancer = self._balancer(gateway) or self._create_balancer(gateway, cluster)
        if not balancer:
            return RETRY
        routes = sum(_is_attached(route, gateway) for route in self._kube.list(ROUTE))
        if self._bed.aws_url:
            self._listen(balancer["LoadBalancerArn"], gateway["spec"].get("listeners", []) if routes else [])
        listener = {
            "attachedRoutes": routes,
            "supportedKinds": [{"group": GROUP, "kind": "HTTPRoute"}],
            "conditions": conditions(gateway, "Accepted", "Programmed", "ResolvedRefs"),
        }
        status = {
            "addresses": [{"type": "Hostname", "value": balancer["DNSName"]}],
            "conditions": conditions(gateway, "Accepted", "Programmed"),
            "listeners": [{"name": each["name"], **listener} for each in gateway["spec"].get("listeners", [])],
        }
        self._manager.set_status(GATEWAY, gateway, status)
        # A load balancer that was deleted behind our back is made again.
        return RESYNC

    def _listen(self, balancer: str, listeners: list[Object]) -> None:
        """Like the real controller's, a load balancer listens only while its Gateway has a route."""
        wanted = {each["port"]: each["protocol"] for each in listeners}
        for found in self._elb.describe_listeners(LoadBalancerArn=balancer)["Listeners"]:
            if not wanted.pop(found["Port"], None):
                self._elb.delete_listener(ListenerArn=found["ListenerArn"])
        not_found = {"Type": "fixed-response", "FixedResponseConfig": {"StatusCode": "404"}}
        for port, protocol in wanted.items():
            self._elb.create_listener(
                LoadBalancerArn=balancer, Port=port, Protocol=protocol, DefaultActions=[not_found]
            )

    def _set_finalizers(self, gateway: Object, finalizers: list[str]) -> None:
        metadata = {"finalizers": finalizers, "resourceVersion": gateway["metadata"]["resourceVersion"]}
        self._kube.patch(GATEWAY, *place(gateway), {"metadata": metadata})

    def _balancer(self, gateway: Object) -> Object | None:
        if not self._bed.aws_url:
            return None
        balancers = self._elb.describe_load_balancers()["LoadBalancers"]
        return next((each for each in balancers if each["LoadBalancerName"] == _balancer_name(gateway)), None)

    def _create_balancer(self, gateway: Object, cluster: str) -> Object | None:
        """Like the real controller, takes the scheme and the owner's tags from the LoadBalancerConfiguration."""
        name, namespace = place(gateway)
        settings = {}
        if reference := gateway["spec"].get("infrastructure", {}).get("parametersRef"):
            configuration = self._kube.get(f"{reference['kind']}.{reference['group']}", reference["name"], namespace)
            if not configuration:
                return None
            settings = configuration.get("spec", {})
        if not self._bed.aws_url:
            return {"DNSName": f"{_balancer_name(gateway)}.elb.invalid"}
        tags = {"elbv2.k8s.aws/cluster": cluster, "gateway.k8s.aws.alb/stack": f"{namespace}/{name}"}
        return self._elb.create_load_balancer(
            Name=_balancer_name(gateway),
            Type="application",
            Scheme=settings.get("scheme", "internal"),
            Tags=[{"Key": key, "Value": value} for key, value in {**settings.get("tags", {}), **tags}.items()],
        )["LoadBalancers"][0]

    def attach_route(self, route: Object) -> float | None:
        namespace = route["metadata"]["namespace"]

        def find(kind: str, reference: Object) -> Object | None:
            return self._kube.get(kind, reference["name"], reference.get("namespace", namespace))

        parents = [parent for parent in route["spec"].get("parentRefs", []) if self._serves(find(GATEWAY, parent))]
        if not parents or not self._cluster_name():
            return RETRY
        backends = [backend for rule in route["spec"].get("rules", []) for backend in rule.get("backendRefs", [])]
        resolved = all(find("Service", backend) for backend in backends)
        verdict = conditions(route, "Accepted") + conditions(
            route, "ResolvedRefs", true=resolved, reason=None if resolved else "BackendNotFound"
        )
        statuses = [{"parentRef": parent, "controllerName": CONTROLLER, "conditions": verdict} for parent in parents]
        self._manager.set_status(ROUTE, route, {"parents": statuses})
        return None if resolved else RETRY


def _is_attached(route: Object, gateway: Object) -> bool:
    home, parents = route["metadata"]["namespace"], route["spec"].get("parentRefs", [])
    return any((parent["name"], parent.get("namespace", home)) == place(gateway) for parent in parents)


def _balancer_name(gateway: Object) -> str:
    return f"k8s-gateway-{gateway['metadata']['uid'][:8]}"
