"""Each catalog chart leaves the same live objects whether Helm installs it or gco does."""

import contextlib
import json
import re
from pathlib import Path

import pytest
import yaml

from bed import wait_for
from releases import FIELDS_SET_BY_SERVER, decode_record, differing, leaves, parse_manifest

CATALOG = Path(__file__).parents[2] / "charts.yaml"
ALLOCATED = {("spec", "clusterIP"), ("spec", "clusterIPs"), ("spec", "volumeName"), ("metadata", "finalizers")}


def without_nulls(fields, body):
    """A field set without the fields that `body` gives as null. Helm owns those, and gco takes them as not set."""
    kept = {}
    for name, inner in fields.items():
        kind, _, key = name.partition(":")
        part = body.get(key, ...) if kind == "f" and isinstance(body, dict) else ...
        if kind == "k" and isinstance(body, list):
            wanted = json.loads(key).items()
            part = next((item for item in body if all(item.get(field, value) == value for field, value in wanted)), ...)
        if part is not None:
            kept[name] = without_nulls(inner, part)
    return kept


class Subject:
    """One catalog entry, installed in a namespace of this test's."""

    def __init__(self, name, entry, corpus, folder, namespace, helm, kube):
        self.name, self.namespace, self.helm, self.kube = name, namespace, helm, kube
        pattern = re.compile(rf"{re.escape(entry['chart'])}-v?\d")
        (archive,) = (path for path in (corpus / "catalog").iterdir() if pattern.match(path.name))
        values = folder / f"{name}.yaml"
        values.write_text(yaml.safe_dump(entry.get("values", {})))
        self.arguments = (name, archive, "-n", namespace, "-f", values)

    def parse(self, text):
        return {self.address(body): body for body in parse_manifest(text)}

    def render(self):
        return self.parse(self.helm("template", *self.arguments, "--include-crds", "--kube-version", "1.34.3").stdout)

    def survey(self):
        """The installed chart's objects by address, and the fields that differ between two renders."""
        first, second = self.render(), self.render()
        stored = self.parse(self.helm("get", "manifest", self.name, "-n", self.namespace).stdout)
        generated = differing(leaves(first), leaves(second)) if first != second else set()
        return first | stored, {tuple("data" if key == "stringData" else key for key in at) for at in generated}

    def address(self, body):
        group = body["apiVersion"].rpartition("/")[0]
        kind = f"{body['kind']}.{group}".rstrip(".")
        return kind, body["metadata"]["name"], body["metadata"].get("namespace") or self.namespace

    def read(self, address):
        with contextlib.suppress(LookupError):
            return self.kube.get(*address)

    def snapshot(self, rendered):
        fields = {}
        for address, body in rendered.items():
            live = self.read(address) or {"metadata": {}}
            managers = live["metadata"].get("managedFields", [])
            owned = [without_nulls(entry["fieldsV1"], body) for entry in managers if entry["manager"] == "helm"]
            for field in FIELDS_SET_BY_SERVER:
                live["metadata"].pop(field, None)
            live.pop("status", None)
            if "aggregationRule" in live:
                live["rules"] = owned = None
            for path, leaf in leaves(live | {"fields owned by helm": owned}).items():
                if path[:2] not in ALLOCATED and path[-1] != "nodePort":
                    fields[address, *path] = leaf
        return fields

    def record(self):
        (secret,) = self.kube.list("Secret", self.namespace, labels=f"owner=helm,name={self.name}")
        record = decode_record(secret)
        hooks = [(hook["path"], hook["name"], hook["last_run"]["phase"]) for hook in record.get("hooks", [])]
        return record["chart"]["metadata"], record["chart"]["values"], record.get("config"), hooks

    def erase(self, addresses):
        """Deletes what an uninstall leaves: CRDs, hooks and kept objects."""

        def sweep():
            left = [address for address in addresses if self.read(address)]
            for address in left:
                self.kube.delete(*address)
            return not left

        wait_for(sweep, f"the objects of {self.name} to go")


def compare(subject, gco, audit, cleanup):
    """Returns the differences, and leaves gco's release installed for the charts that need it."""
    subject.helm("install", *subject.arguments, "--create-namespace", "--wait")
    theirs_record = subject.record()
    rendered, generated = subject.survey()
    theirs = subject.snapshot(rendered)
    assert any(path[1] == "spec" for path in theirs), subject.name
    assert gco.json("helm", "upgrade", *subject.arguments, "-o", "json")["action"] == "unchanged", subject.name
    # Without --wait: Helm would wait in vain for aggregated ClusterRoles that the controller manager brings back.
    subject.helm("uninstall", subject.name, "-n", subject.namespace)
    subject.erase(rendered)

    cleanup.callback(subject.erase, rendered)
    cleanup.callback(gco, "helm", "uninstall", subject.name, "-n", subject.namespace, "--wait")
    gco("helm", "install", *subject.arguments, "--wait")
    ours = subject.snapshot(rendered)
    mark = audit.mark()
    assert gco.json("helm", "upgrade", *subject.arguments, "--wait", "-o", "json")["action"] == "unchanged", (
        subject.name
    )
    assert audit.writes(since=mark) == [], subject.name
    assert subject.record() == theirs_record, subject.name
    return differing(theirs, ours) - generated


@pytest.mark.long
def test_live_objects_equal_those_of_a_helm_install(chart_corpus, helm, gco, kube, audit, name, tmp_path):
    entries = yaml.safe_load(CATALOG.read_text())["charts"]
    differences = {}
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(kube.delete, "Namespace", name)
        # The catalog lists each chart after those that it depends on.
        for release, entry in entries.items():
            subject = Subject(release, entry, chart_corpus, tmp_path, name, helm, kube)
            differences[release] = sorted(compare(subject, gco, audit, cleanup), key=str)
            print(f"{release}: {len(differences[release])} differences")
    assert differences == {release: [] for release in entries}
