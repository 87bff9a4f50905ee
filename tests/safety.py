"""A project that a test edits between `--local` runs, and the objects that such tests put at risk.

Load it with `pytest_plugins`. Tests import it first, hence PYTEST_DONT_REWRITE.
"""

import json
from collections.abc import Iterator
from pathlib import Path

import pytest
import yaml

from releases import resource, widget, write_chart

CLAIM, CRD = "PersistentVolumeClaim", "CustomResourceDefinition"
WEBHOOK = "ValidatingWebhookConfiguration"
DELETE_DATA = {"gco.io/delete-data": "true"}
KEEP = {"helm.sh/resource-policy": "keep"}
UNRENDERABLE = '{{ fail "this chart is broken" }}'
# It renders, so only the API server can refuse it.
REFUSED = resource("v1", "Service", "refused", spec={"ports": [{"port": 0}]})


def claim(name, annotations=None, **spec):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, **spec}
    return resource("v1", CLAIM, name, annotations, spec=spec)


def placed(body, namespace):
    return {**body, "metadata": {**body["metadata"], "namespace": namespace}}


def dead_webhook(namespace, operation, plural, annotations=None):
    """It has no backend, so it blocks that operation in the namespace."""
    webhook = {
        "name": f"{namespace}.example.test",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Fail",
        "clientConfig": {"service": {"name": "nobody", "namespace": namespace}},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": [plural]}],
    }
    return resource("admissionregistration.k8s.io/v1", WEBHOOK, namespace, annotations, webhooks=[webhook])


def live_uid(kube, kind, name, namespace=None):
    """None for an object that is gone, or on its way."""
    metadata = (kube.get(kind, name, namespace) or {}).get("metadata", {})
    return None if "deletionTimestamp" in metadata else metadata.get("uid")


class Plan:
    def __init__(self, done):
        assert done.stdout, done.stderr
        self.code, self.steps = done.returncode, json.loads(done.stdout)["steps"]
        self.changes = [change for step in self.steps for change in step["changes"]]
        self.remarks = "\n".join(remark for step in self.steps for remark in step.get("remarks", []))

    def __repr__(self):
        return json.dumps(self.steps)

    def objects(self, *actions):
        chosen = (change["object"] for change in self.changes if change["action"] in actions)
        return {(found["kind"], found["name"]) for found in chosen}

    @property
    def doomed(self):
        return self.objects("deleted", "recreated")


class Project:
    """Its charts and manifests go to `namespace`, unless they name another."""

    def __init__(self, request: pytest.FixtureRequest, folder: Path, name: str, namespace: str):
        self._request, self.folder, self.name, self.namespace = request, folder, name, namespace
        self.gco, self.helm, self.kube = map(request.getfixturevalue, ["gco", "helm", "kube"])
        self.entries = {}
        self.catalog = {"version": 1, "charts": self.entries}
        (folder / "manifests").mkdir(parents=True)

    def neighbour(self, name=None) -> "Project":
        name = name or f"{self.name}-b"
        return Project(self._request, self.folder.parent / name, name, self.namespace)

    def chart(self, key, *templates, crds=(), **entry) -> Path:
        self.entries[key] = {"chart": f"./{key}", "namespace": self.namespace, "wait": False, **entry}
        return write_chart(self.folder / key, *templates, crds=crds, name=key)

    def manifest(self, file, *objects) -> None:
        """With no objects, removes the file."""
        path = self.folder / "manifests" / file
        if not objects:
            return path.unlink()
        unscoped = ("Namespace", CRD)
        scoped = (each if each["kind"] in unscoped else self._placed_by_default(each) for each in objects)
        path.write_text(yaml.safe_dump_all(scoped))

    def _placed_by_default(self, body):
        return placed(body, body["metadata"].get("namespace", self.namespace))

    def arguments(self, command, *flags) -> tuple:
        """Saves the catalog first."""
        (self.folder / "charts.yaml").write_text(yaml.safe_dump(self.catalog, sort_keys=False))
        return ("addons", command, "--local", "--project", self.name, *flags)

    def run(self, command, *flags, **options):
        return self.gco(*self.arguments(command, *flags), cwd=self.folder, **{"timeout": 90, **options})

    def install(self, *flags, **options) -> dict[str, dict]:
        """Returns the status rows."""
        done = self.run("install", "--yes", "-o", "json", *flags, **options)
        return {row["name"]: row for row in json.loads(done.stdout)}

    def fails(self, *flags) -> str:
        """Runs an install that must fail in spite of consent, and returns its message."""
        done = self.run("install", "--yes", *flags, check=False)
        assert done.returncode == 1, done.stdout + done.stderr
        return done.stderr

    def uninstall(self) -> None:
        self.run("uninstall", "--yes")

    def remove(self, key, how) -> None:
        """Takes an entry out in one of the three ways that there are."""
        if how == "teardown":
            return self.uninstall()
        if how == "dropped":
            del self.entries[key]
        else:
            self.entries[key]["enabled"] = False
        self.install()

    def plan(self, *flags) -> Plan:
        return Plan(self.run("plan", "-o", "json", *flags, check=False))

    def get(self, kind, name):
        return self.kube.get(kind, name, self.namespace)

    def uid(self, kind, name):
        return live_uid(self.kube, kind, name, self.namespace)

    def uids(self, *objects) -> dict:
        """Each of these objects must exist."""
        found = {each: self.uid(*each) for each in objects}
        assert all(found.values()), f"missing: {[each for each, uid in found.items() if not uid]}"
        return found

    def releases(self, namespace=None) -> set[str]:
        records = self.kube.list("Secret", namespace or self.namespace, labels="owner=helm")
        return {record["metadata"]["labels"]["name"] for record in records}

    def add_widget(self, group, name, annotations=None) -> tuple[str, str]:
        """A custom resource that somebody else made."""
        body = widget(group, name)
        body["metadata"]["annotations"] = annotations
        self.kube.create(body, self.namespace)
        return f"Widget.{group}", name

    def install_with_helm(self, release, chart, *templates) -> None:
        folder = write_chart(self.folder.parent / "theirs", *templates, name=chart)
        self.helm("install", release, folder, "-n", self.namespace)


def sweep(kube, text) -> None:
    """Deletes the webhooks, records and namespaces whose name or annotations hold the text."""
    records = [(kind, "kube-system") for kind in ("ConfigMap", "Secret", "Lease")]
    for kind, namespace in [(WEBHOOK, None), *records, ("Namespace", None)]:
        for metadata in (found["metadata"] for found in kube.list(kind, namespace)):
            if text in metadata["name"] + json.dumps(metadata.get("annotations")):
                kube.delete(kind, metadata["name"], namespace)


@pytest.fixture
def local(request: pytest.FixtureRequest, tmp_path: Path, kube, namespace: str) -> Iterator[Project]:
    yield Project(request, tmp_path / namespace, namespace, namespace)
    sweep(kube, namespace)
