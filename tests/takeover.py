"""Takes a real chart from a Helm 3 install, through gco, and back to both Helms."""

import contextlib
import json
from dataclasses import dataclass

from bed import wait_for
from bed.audit import AuditLog
from bed.commands import Command
from bed.kube import ApiError, Kube
from releases import parse_manifest, resource

WORKLOADS = ("Deployment.apps", "StatefulSet.apps", "DaemonSet.apps", "CronJob.batch")
# What a chart may leave outside its namespace that would affect the next one.
SHARED = (
    "ValidatingWebhookConfiguration",
    "MutatingWebhookConfiguration",
    "APIService",
    "CustomResourceDefinition",
    "ClusterRoleBinding",
    "ClusterRole",
    "Namespace",
)
METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


class NotServedError(Exception):
    """Helm 3 cannot install the chart on the bed, or cannot upgrade it with the same values."""


def pod_template(workload):
    spec = workload["spec"]
    return (spec["jobTemplate"]["spec"] if "jobTemplate" in spec else spec)["template"]


def stand_in_crd(group, version, kind):
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": group,
        "scope": "Cluster" if kind.startswith("Cluster") else "Namespaced",
        "names": {"plural": plural, "kind": kind},
        "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
    }
    approval = {"api-approved.kubernetes.io": "unapproved, a stand-in"}
    return resource("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.{group}", approval, spec=spec)


@dataclass
class RoundTrip:
    helm3: Command
    helm: Command
    gco: Command
    kube: Kube
    audit: AuditLog
    namespace: str
    chart: tuple[str, ...]

    def run(self):
        """Returns what gco did when it first met the release."""
        before = self.shared_objects()
        self.kube.create(resource("v1", "Namespace", self.namespace))
        try:
            self.supply_prerequisites()
            return self.steps()
        finally:
            self.helm3("uninstall", "rel", "-n", self.namespace, "--no-hooks", check=False)
            self.erase(self.shared_objects() - before)

    def supply_prerequisites(self):
        """Makes the namespaces that the chart expects, and stand-ins for the CRDs of other charts."""
        render = ("template", "rel", *self.chart, "-n", self.namespace, "--include-crds", "--kube-version=1.34.0")
        objects = parse_manifest(self.helm3(*render, check=False).stdout)
        made = {body["metadata"]["name"] for body in objects if body["kind"] == "Namespace"}
        for name in {body["metadata"].get("namespace") or self.namespace for body in objects} - made:
            wait_for(lambda name=name: self.has_namespace(name), f"the namespace {name}")
        defined = {body["spec"]["group"] for body in objects if body["kind"] == "CustomResourceDefinition"}
        served = {group["name"] for group in self.kube.request("GET", "/apis")["groups"]}
        for api_version, kind in {(body["apiVersion"], body["kind"]) for body in objects}:
            group, _, version = api_version.rpartition("/")
            if "." in group and group not in defined | served:
                self.kube.apply(stand_in_crd(group, version, kind))
                wait_for(lambda key=f"{kind}.{group}": self.is_served(key), f"the kind {kind}")

    def has_namespace(self, name):
        live = self.kube.get("Namespace", name) or self.kube.create(resource("v1", "Namespace", name))
        return "deletionTimestamp" not in live["metadata"]

    def is_served(self, kind):
        with contextlib.suppress(LookupError, ApiError):
            return self.kube.list(kind) == []

    def steps(self):
        target = ("-n", self.namespace, "--timeout", "40s")
        upgrade = ("upgrade", "rel", *self.chart, *target)
        self.control(self.helm3, "install", "rel", *self.chart, *target)
        installed, rendered = self.pod_templates()

        action = self.gco.json("helm", *upgrade, "-o", "json")["action"]
        assert self.pod_templates()[0] == installed, f"the takeover ({action}) changed a pod template"

        forced = self.gco("helm", *upgrade, "--new-revision", check=False)
        if forced.returncode:
            self.control(self.helm3, *upgrade, "--dry-run=server")
        assert forced.returncode == 0, forced.stderr
        upgraded, rendered_again = self.pod_templates()
        for key, template in installed.items():
            assert upgraded.get(key) == template or rendered_again.get(key) != rendered[key], f"{key} was restarted"

        mark = self.audit.mark()
        assert self.gco.json("helm", *upgrade, "-o", "json")["action"] == "unchanged"
        assert [write for write in self.audit.writes(mark) if write.agent.startswith("gco")] == []

        self.gco("helm", "rollback", "rel", "1", *target)
        assert self.pod_templates()[0] == installed, "the rollback did not restore a pod template"

        self.helm(*upgrade)
        self.helm3(*upgrade)
        assert self.helm.json("list", "-n", self.namespace, "-o", "json")[0]["status"] == "deployed"
        return action

    def control(self, helm, *arguments):
        done = helm(*arguments, check=False)
        if done.returncode:
            raise NotServedError(done.stderr.strip().splitlines()[-1][:300])

    def pod_templates(self):
        """Each workload's pod template as it is live, and as the newest revision renders it."""
        live, rendered = {}, {}
        for body in parse_manifest(self.helm3("get", "manifest", "rel", "-n", self.namespace).stdout):
            kind, metadata = f"{body['kind']}.{body['apiVersion'].partition('/')[0]}", body["metadata"]
            if kind in WORKLOADS:
                key = (kind, metadata["name"], metadata.get("namespace") or self.namespace)
                live[key], rendered[key] = pod_template(self.kube.get(*key)), json.dumps(pod_template(body))
        return live, rendered

    def shared_objects(self):
        lists = {kind: self.kube.resource(kind).path(None) for kind in SHARED}
        found = {kind: self.kube.request("GET", path, accept=METADATA_ONLY)["items"] for kind, path in lists.items()}
        return {(kind, item["metadata"]["name"]) for kind, items in found.items() for item in items or []}

    def erase(self, objects):
        for kind, name in sorted(objects, key=lambda pair: SHARED.index(pair[0])):
            self.kube.delete(kind, name)
        for name in (name for kind, name in objects if kind == "CustomResourceDefinition"):
            wait_for(lambda name=name: self.is_erased(name), f"the CRD {name} to go")

    def is_erased(self, name):
        """Lets the objects of a CRD go, since their operator has gone."""
        crd = self.kube.get("CustomResourceDefinition", name)
        if crd:
            kind = f"{crd['spec']['names']['kind']}.{crd['spec']['group']}"
            with contextlib.suppress(ApiError):
                for body in self.kube.list(kind):
                    place = body["metadata"]["name"], body["metadata"].get("namespace")
                    self.kube.patch(kind, *place, {"metadata": {"finalizers": None}})
        return not crd
