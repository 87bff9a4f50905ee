"""An add-ons stack on the test bed, with a catalog that the test writes.

Load it with `pytest_plugins`. Tests import it first, hence PYTEST_DONT_REWRITE.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml

from bed import paths, wait_for

TEMPLATE = paths.ROOT / "templates/addons.yaml"
DEMO = paths.ROOT / "examples/demo"

SETTINGS = """
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  values: {{ .Values | toJson | quote }}
"""

SERVER = """
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels: {app: {{ .Release.Name }} }
  template:
    metadata:
      labels: {app: {{ .Release.Name }} }
      annotations: {bed.gco.dev/hold: hold-{{ .Release.Name }} }
    spec:
      containers:
        - name: server
          image: {{ .Values.image | default "example.com/server:1" }}
"""

GUARDED = """
{{- if lookup "v1" "ConfigMap" .Release.Namespace "broken" }}{{ fail "the broken marker is set" }}{{ end }}
"""


def config_map(name, namespace, data=None, **metadata):
    metadata = {"name": name, "namespace": namespace, **metadata}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data or {}}


def definition(group, kind, scope="Namespaced"):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    plural = f"{kind.lower()}s"
    version = {"name": "v1", "served": True, "storage": True, "schema": schema, "subresources": {"status": {}}}
    spec = {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": [version]}
    metadata = {"name": f"{plural}.{group}"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": metadata,
        "spec": spec,
    }


class Addons:
    """The project, the stack and the charts' namespace share one unique name."""

    def __init__(self, folder: Path, name: str, request: pytest.FixtureRequest):
        self.name, self.folder, self.stack = name, folder, None
        self.bed, self.provider, self.stacks, self.kube, self.helm, self._gco, aws = map(
            request.getfixturevalue, ["bed", "provider", "stacks", "kube", "helm", "gco", "aws"]
        )
        self.ssm, self.sfn, self.s3, self.functions = map(aws.client, ["ssm", "stepfunctions", "s3", "lambda"])
        self.bucket = self.provider.outputs["StateBucket"]
        self.root = f"/{name}/addons/{self.bed.region}"
        self.catalog = {"version": 1, "charts": {}}

    def write(self, path: str, text: str) -> None:
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_text(text)

    def chart(self, release: str, *templates: str, files=None, **entry) -> None:
        """A local chart of a ConfigMap that shows its values, and any other templates."""
        self.write(f"{release}/Chart.yaml", f"apiVersion: v2\nname: {release}\nversion: 1.0.0\n")
        for index, template in enumerate([SETTINGS, *templates]):
            self.write(f"{release}/templates/{index}.yaml", template)
        for path, text in (files or {}).items():
            self.write(f"{release}/{path}", text)
        self.catalog["charts"][release] = {"chart": f"./{release}", "namespace": self.name, **entry}

    def manifest(self, file: str, *objects) -> None:
        self.write(f"manifests/{file}", yaml.safe_dump_all(objects))

    def gco(self, *arguments, **options):
        return self._gco("addons", *arguments, env={"GCO_PROJECT": self.name}, **options)

    def bundle(self) -> str:
        self.write("charts.yaml", yaml.safe_dump(self.catalog, sort_keys=False))
        return self.gco("bundle", self.folder, "--upload", f"s3://{self.bucket}").stdout.strip()

    def properties(self, **extra) -> dict:
        names = {"ClusterName": self.bed.cluster_name, "Region": self.bed.region, "ProjectName": self.name}
        return {**names, "RegistryRegion": self.bed.region, "Bundle": self.bundle(), **extra}

    def create(self, expect="CREATE_COMPLETE", **parameters) -> "Addons":
        fixed = {"ProviderStack": self.provider.stack_name, "ClusterName": self.bed.cluster_name}
        parameters = {**fixed, "ProjectName": self.name, "Bundle": self.bundle(), **parameters}
        name = f"{self.stack.name}-next" if self.stack else self.name
        self.stack = self.stacks.create(name, TEMPLATE, parameters, expect=expect)
        return self

    def update(self, expect="UPDATE_COMPLETE", **parameters) -> "Addons":
        self.stack.update(parameters={"Bundle": self.bundle(), **parameters}, expect=expect)
        return self

    @property
    def execution(self) -> str:
        return self.stack.outputs["ExecutionArn"]

    def ended(self, execution=None, timeout=300) -> dict:
        def result():
            found = self.sfn.describe_execution(executionArn=execution or self.execution)
            return found["status"] != "RUNNING" and found

        return wait_for(result, "the execution to end", timeout)

    def converged(self, execution=None) -> "Addons":
        result = self.ended(execution)
        assert result["status"] == "SUCCEEDED", result.get("cause")
        return self

    def retry(self, execution=None) -> str:
        """What "New execution" does in the console."""
        earlier = self.sfn.describe_execution(executionArn=execution or self.execution)
        started = self.sfn.start_execution(stateMachineArn=earlier["stateMachineArn"], input=earlier["input"])
        return started["executionArn"]

    def history(self, execution=None) -> list[dict]:
        pages = self.sfn.get_paginator("get_execution_history").paginate(executionArn=execution or self.execution)
        return [event for page in pages for event in page["events"]]

    def turns(self, step=None) -> list[str]:
        """How each helm-installer invocation left its step. The emulator keeps no history of a Map's states."""
        lines = [json.loads(line) for line in self.provider.logs("helm-installer").splitlines() if "turn ended" in line]
        return [line["status"] for line in lines if line["project"] == self.name and step in (None, line["step"])]

    def parameters(self) -> dict[str, str]:
        """Every parameter of the project, by the last part of its name."""
        pages = self.ssm.get_paginator("get_parameters_by_path").paginate(Path=f"/{self.name}", Recursive=True)
        return {found["Name"].rsplit("/", 1)[1]: found["Value"] for page in pages for found in page["Parameters"]}

    def rows(self) -> dict[str, dict]:
        return {name: json.loads(value) for name, value in self.parameters().items() if value.startswith("{")}

    def await_status(self, step: str, status: str) -> None:
        wait_for(lambda: self.rows().get(step, {}).get("status") == status, f"{step} to be {status}")

    def revisions(self) -> dict[str, int]:
        """Each release's newest revision, as Helm lists it."""
        return {
            found["name"]: int(found["revision"]) for found in self.helm.json("list", "-n", self.name, "-o", "json")
        }

    def values(self, release: str) -> dict:
        return json.loads(self.kube.get("ConfigMap", release, self.name)["data"]["values"])

    def mark(self, marker: str) -> None:
        self.kube.apply(config_map(marker, self.name))

    def unmark(self, marker: str) -> None:
        self.kube.delete("ConfigMap", marker, self.name)

    def leftovers(self) -> list[str]:
        """Whatever the project still has in Helm, SSM, the bucket and kube-system."""
        stored = self.s3.list_objects_v2(Bucket=self.bucket, Prefix=f"addons/{self.name}/").get("Contents", [])
        records = self.kube.list("ConfigMap", "kube-system") + self.kube.list("Lease", "kube-system")
        ours = [record["metadata"]["name"] for record in records if self.name in json.dumps(record)]
        return [*self.revisions(), *self.parameters(), *(found["Key"] for found in stored), *ours]

    @contextmanager
    def short_invocations(self, function: str, seconds: int) -> Iterator[None]:
        name = self.provider.function(function)
        usual = self.functions.get_function_configuration(FunctionName=name)["Timeout"]
        self.functions.update_function_configuration(FunctionName=name, Timeout=seconds)
        try:
            yield
        finally:
            self.functions.update_function_configuration(FunctionName=name, Timeout=usual)


@pytest.fixture
def addons(tmp_path: Path, namespace: str, request: pytest.FixtureRequest) -> Addons:
    return Addons(tmp_path, namespace, request)
