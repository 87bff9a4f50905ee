"""Small charts built from dicts, and a handle on one release of them."""

import base64
import gzip
import json
import shutil

import yaml

FIELDS_SET_BY_SERVER = ("uid", "resourceVersion", "creationTimestamp", "generation", "managedFields")


def resource(api_version, kind, name, annotations=None, **fields):
    metadata = {"name": name, **({"annotations": annotations} if annotations else {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def config_map(name, annotations=None, **data):
    return resource("v1", "ConfigMap", name, annotations, data=data)


def pod_template(image="example.test/app:1", steer=None, **spec):
    """`steer` holds instructions for the bed's kubelet, such as exit-code or hold."""
    annotations = {f"bed.gco.dev/{key}": value for key, value in (steer or {}).items()}
    return {
        "metadata": {"annotations": annotations} if annotations else {},
        "spec": {"containers": [{"name": "main", "image": image}], **spec},
    }


def deployment(name, **pod):
    template = pod_template(**pod)
    template["metadata"]["labels"] = {"app": name}
    return resource(
        "apps/v1", "Deployment", name, spec={"selector": {"matchLabels": {"app": name}}, "template": template}
    )


def job(name, steer=None, **spec):
    template = pod_template(steer=steer, restartPolicy="Never")
    return resource("batch/v1", "Job", name, spec={"backoffLimit": 0, "template": template, **spec})


def hook(body, events, weight=None, delete=None):
    annotations = body["metadata"].setdefault("annotations", {})
    annotations["helm.sh/hook"] = events
    if weight is not None:
        annotations["helm.sh/hook-weight"] = str(weight)
    if delete:
        annotations["helm.sh/hook-delete-policy"] = delete
    return body


def widget_crd(group, fields=("size",), versions=("v1",)):
    spec = {"type": "object", "properties": {field: {"type": "string"} for field in fields}}
    status = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec, "status": status}}}
    served = [{"name": v, "served": True, "storage": v == versions[-1], "schema": schema} for v in versions]
    names = {"plural": "widgets", "singular": "widget", "kind": "Widget"}
    return resource(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        f"widgets.{group}",
        spec={"group": group, "scope": "Namespaced", "names": names, "versions": served},
    )


def widget(group, name, version="v1", **spec):
    return resource(f"{group}/{version}", "Widget", name, spec=spec)


def write_chart(folder, *templates, crds=(), values=None, files=None, **metadata):
    """Replaces `folder` with a chart. A template is an object, or its text."""
    shutil.rmtree(folder, ignore_errors=True)
    contents = {
        "Chart.yaml": {"apiVersion": "v2", "name": "sample", "version": "1.0.0", **metadata},
        "values.yaml": values or {},
        **{f"templates/{index:02}.yaml": template for index, template in enumerate(templates)},
        **{f"crds/{index:02}.yaml": crd for index, crd in enumerate(crds)},
        **(files or {}),
    }
    for name, content in contents.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = yaml.safe_dump(content, width=1000) if isinstance(content, dict) else content
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


class Loader(yaml.CSafeLoader):
    """Reads a bare `=`, which CRD schemas use, as the text it is."""


Loader.add_constructor("tag:yaml.org,2002:value", Loader.construct_scalar)


def parse_manifest(text):
    documents = [document for document in yaml.load_all(text, Loader) if document]
    return [item for document in documents for item in document.get("items") or [document]]


def leaves(value, path=()):
    if isinstance(value, dict | list) and value:
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {at: leaf for key, item in items for at, leaf in leaves(item, (*path, key)).items()}
    return {path: value}


def differing(one, other):
    return {path for path in one.keys() | other.keys() if one.get(path, ...) != other.get(path, ...)}


def decode_record(secret):
    return json.loads(gzip.decompress(base64.b64decode(base64.b64decode(secret["data"]["release"]))))


class Release:
    """The release `app` in a namespace of its own, driven through `gco helm`."""

    name = "app"

    def __init__(self, gco, kube, namespace, folder):
        self.gco, self.kube, self.namespace = gco, kube, namespace
        self.folder = folder / "chart"

    def chart(self, *templates, **options):
        write_chart(self.folder, *templates, **options)
        return self

    def upgrade_args(self, *flags):
        return ("upgrade", "--install", self.name, str(self.folder), "-n", self.namespace, *flags)

    def upgrade(self, *flags):
        """Returns the outcome."""
        return self.gco.json("helm", *self.upgrade_args(*flags), "-o", "json")

    def start(self, *flags):
        return self.gco.start("helm", *self.upgrade_args(*flags))

    def refused(self, *flags):
        """Runs an upgrade that must fail, and returns its message."""
        result = self.gco("helm", *self.upgrade_args(*flags), check=False)
        assert result.returncode == 1, result.stdout + result.stderr
        return result.stderr

    def run(self, command, *args, **options):
        return self.gco("helm", command, self.name, *args, "-n", self.namespace, **options)

    def get(self, kind, name):
        return self.kube.get(kind, name, self.namespace)

    def uid(self, kind, name):
        return self.get(kind, name)["metadata"]["uid"]

    def secrets(self):
        found = self.kube.list("Secret", self.namespace, labels=f"owner=helm,name={self.name}")
        return sorted(found, key=lambda secret: int(secret["metadata"]["labels"]["version"]))

    def statuses(self):
        """The status of each revision, on which a record's label and content must agree."""
        statuses = {}
        for secret in self.secrets():
            record = decode_record(secret)
            assert record["info"]["status"] == secret["metadata"]["labels"]["status"]
            statuses[record["version"]] = record["info"]["status"]
        return statuses

    def pods(self, app):
        return {pod["metadata"]["uid"] for pod in self.kube.list("Pod", self.namespace, labels=f"app={app}")}

    def hold(self, name):
        """Keeps the pods steered by `hold: name` from starting."""
        self.kube.apply(config_map(name), self.namespace)

    def let_go(self, name):
        self.kube.delete("ConfigMap", name, self.namespace)

    def expire_leases(self):
        """Skips the wait for a killed worker's Lease to run out."""
        for lease in self.kube.list("Lease", self.namespace):
            self.kube.delete("Lease", lease["metadata"]["name"], self.namespace)
