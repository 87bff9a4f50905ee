"""What the catalog's operators and EKS itself would do for an object to become ready."""

import base64
import functools

from bed.kube import Object
from bed.pki import Authority
from bed.standins.controller import Manager, conditions, deleting, owned_by, place
from bed.state import Bed

# Definition: its kind, and the conditions that its operator sets.
CONDITIONS = {
    "nodepools.karpenter.sh": ("NodePool", "Ready"),
    "ec2nodeclasses.karpenter.k8s.aws": ("EC2NodeClass", "Ready"),
    "nodeclasses.eks.amazonaws.com": ("NodeClass", "Ready"),
    "issuers.cert-manager.io": ("Issuer", "Ready"),
    "clusterissuers.cert-manager.io": ("ClusterIssuer", "Ready"),
    "certificates.cert-manager.io": ("Certificate", "Ready"),
    "bundles.trust.cert-manager.io": ("Bundle", "Synced"),
    "scaledobjects.keda.sh": ("ScaledObject", "Ready"),
    "scaledjobs.keda.sh": ("ScaledJob", "Ready"),
    "clusterqueues.kueue.x-k8s.io": ("ClusterQueue", "Active"),
    "localqueues.kueue.x-k8s.io": ("LocalQueue", "Active"),
    "prometheuses.monitoring.coreos.com": ("Prometheus", "Available", "Reconciled"),
    "alertmanagers.monitoring.coreos.com": ("Alertmanager", "Available", "Reconciled"),
}


def install(manager: Manager, bed: Bed) -> None:
    operators = Operators(manager, Authority(bed.pki))
    for crd, (kind, *types) in CONDITIONS.items():
        qualified = f"{kind}.{crd.partition('.')[2]}"
        manager.control(qualified, functools.partial(operators.settle, qualified, types), crd)
    manager.control("HorizontalPodAutoscaler.autoscaling/v2", operators.autoscale)
    for kind in ("Service", "Ingress.networking.k8s.io"):
        manager.control(kind, functools.partial(operators.expose, kind))


class Operators:
    def __init__(self, manager: Manager, authority: Authority):
        self._manager, self._kube, self._authority = manager, manager.kube, authority
        self._settled: dict[str, int] = {}

    def settle(self, kind: str, types: list[str], body: Object) -> None:
        """Acts once for each generation, so a test may set a status of its own afterwards."""
        uid, generation = body["metadata"]["uid"], body["metadata"]["generation"]
        if deleting(body) or self._settled.get(uid) == generation:
            return
        if body["kind"] == "Certificate":
            self._issue(body)
        elif body["kind"] in ("Prometheus", "Alertmanager"):
            self._run_servers(body)
        self._manager.set_status(kind, body, {"conditions": conditions(body, *types)})
        self._settled[uid] = generation

    def _issue(self, certificate: Object) -> None:
        spec = certificate["spec"]
        pems = self._authority.sign("certificate", hosts=spec.get("dnsNames") or ["certificate.invalid"])
        files = zip(("tls.crt", "tls.key", "ca.crt"), (*pems, self._authority.certificate.read_bytes()), strict=True)
        secret = {
            "apiVersion": "v1",
            "kind": "Secret",
            "type": "kubernetes.io/tls",
            "metadata": {"name": spec["secretName"], "ownerReferences": owned_by(certificate)},
            "data": {name: base64.b64encode(pem).decode() for name, pem in files},
        }
        self._kube.apply(secret, certificate["metadata"]["namespace"])

    def _run_servers(self, server: Object) -> None:
        """The pods that the chart's Services select."""
        app, (name, namespace) = server["kind"].lower(), place(server)
        labels = {"app.kubernetes.io/name": app, app: name, "operator.prometheus.io/name": name}
        container = {"name": app, "image": server["spec"].get("image", app)}
        pod = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
        servers = {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": f"{app}-{name}", "ownerReferences": owned_by(server)},
            "spec": {
                "replicas": server["spec"].get("replicas", 1),
                "selector": {"matchLabels": labels},
                "template": pod,
            },
        }
        self._kube.apply(servers, namespace)

    def autoscale(self, scaler: Object) -> None:
        """Reports health, and leaves the scaling to tests."""
        healthy = [{"type": name, "status": "True", "reason": name} for name in ("AbleToScale", "ScalingActive")]
        replicas = scaler["spec"].get("minReplicas", 1)
        status = {"conditions": healthy, "currentReplicas": replicas, "desiredReplicas": replicas}
        self._manager.set_status("HorizontalPodAutoscaler.autoscaling/v2", scaler, status)

    def expose(self, kind: str, body: Object) -> None:
        if kind != "Service" or body["spec"].get("type") == "LoadBalancer":
            address = {"hostname": f"{body['metadata']['uid'][:8]}.elb.invalid"}
            self._manager.set_status(kind, body, {"loadBalancer": {"ingress": [address]}})
