"""Drives the kubectl provider's resources, directly or through stacks."""

import json
from dataclasses import dataclass, field, replace
from typing import Any

from bed.responses import Responses
from bed.runtime import Function

MANIFEST, CHART, PATCH, VALUE = (
    f"Custom::AWSCDK-EKS-{kind}"
    for kind in ("KubernetesResource", "HelmChart", "KubernetesPatch", "KubernetesObjectValue")
)
PRUNE_LABEL = "aws.cdk.eks/prune-" + "c8" * 21

# `held` keeps its pods from starting while a ConfigMap of that name exists.
CHART_FILES = {
    "values.yaml": "data: {colour: blue}",
    "templates/settings.yaml": """
apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ .Release.Name }}"}
data: {{ toJson .Values.data }}
""",
    "templates/web.yaml": """
{{- if .Values.image }}
apiVersion: apps/v1
kind: Deployment
metadata: {name: "{{ .Release.Name }}"}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}, annotations: {bed.gco.dev/hold: held}}
    spec: {containers: [{name: web, image: "{{ .Values.image }}"}]}
{{- end }}
""",
}


def config_map(name: str, namespace: str, **data: str) -> dict:
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": namespace}, "data": data}


def manifest(*objects: dict, **properties: Any) -> dict:
    """Properties as CDK sends them."""
    return {"Manifest": json.dumps(objects), "PruneLabel": PRUNE_LABEL, **properties}


def crd(group: str) -> dict:
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"widgets.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


def widget(group: str, namespace: str, **spec: Any) -> dict:
    metadata = {"name": "one", "namespace": namespace}
    return {"apiVersion": f"{group}/v1", "kind": "Widget", "metadata": metadata, "spec": spec}


def uid(live: dict) -> str:
    return live["metadata"]["uid"]


@dataclass
class Resource:
    """One logical resource. It remembers its id and properties between requests, as CloudFormation does."""

    function: Function
    responses: Responses
    cluster: str
    type: str
    logical_id: str = "Resource"
    stack_id: str | None = None
    physical_id: str | None = None
    properties: dict = field(default_factory=dict)

    def renamed(self, logical_id: str, **changes: Any) -> "Resource":
        return replace(self, logical_id=logical_id, physical_id=None, **changes)

    def create(self, properties: dict, fails: str | None = None) -> dict:
        return self._send("Create", properties, None, fails)

    def update(self, properties: dict, fails: str | None = None) -> dict:
        """After a failure, an update to the earlier properties is exactly CloudFormation's rollback."""
        return self._send("Update", properties, self.properties, fails)

    def delete(self, fails: str | None = None) -> dict:
        return self._send("Delete", self.properties, None, fails)

    def _send(self, request: str, properties: dict, old: dict | None, fails: str | None) -> dict:
        """`fails` is text that the reason must hold; without it, the request must succeed."""
        self.properties = {"ClusterName": self.cluster, **properties}
        physical_id = None if request == "Create" else self.physical_id
        event = self.responses.event(request, self.properties, physical_id, old, self.type, self.logical_id)
        event["StackId"] = self.stack_id or event["StackId"]
        self.function.invoke(event, timeout=240)
        answer = self.responses.wait(event)
        assert answer["Status"] == ("FAILED" if fails else "SUCCESS"), answer
        assert not fails or fails in answer["Reason"], answer
        self.physical_id = answer["PhysicalResourceId"]
        return answer


def template(token: str, cluster: str, **resources: tuple[str, dict]) -> dict:
    """A stack whose resources are made in the order given."""
    built: dict[str, dict] = {}
    for name, (resource_type, properties) in resources.items():
        properties = {"ServiceToken": token, "ClusterName": cluster, **properties}
        built[name] = {"Type": resource_type, "Properties": properties, "DependsOn": list(built)}
    return {"Resources": built}


# A resource that fails at once, and so rolls its stack back.
FAILING = (VALUE, {"ObjectType": "cm", "ObjectName": "any", "JsonPath": "[malformed"})
