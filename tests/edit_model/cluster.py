"""One sequence's part of the cluster: other owners' objects, what exists, and what was deleted."""

import json
from contextlib import suppress
from typing import NamedTuple

from addons import Addons
from bed import wait_for
from bed.audit import AuditLog
from bed.kube import ApiError
from edit_model import files
from edit_model.project import ADOPTED, AWAY, CRD, GROUP, HOME, RELEASE, SPACE, THEIR_CONTENT, THEIR_RELEASE, Ref
from rendering import write_chart

PATHS = {
    "ConfigMap": ("/api/v1", "configmaps"),
    "Secret": ("/api/v1", "secrets"),
    "PersistentVolumeClaim": ("/api/v1", "persistentvolumeclaims"),
    "Namespace": ("/api/v1", "namespaces"),
    "ClusterRole": ("/apis/rbac.authorization.k8s.io/v1", "clusterroles"),
    "CustomResourceDefinition": ("/apis/apiextensions.k8s.io/v1", "customresourcedefinitions"),
    "Widget": (f"/apis/{GROUP}/v1", "widgets"),
}
KINDS = {plural: kind for kind, (_, plural) in PATHS.items()}


class Live(NamedTuple):
    uid: str
    data: dict | None = None


type Snapshot = dict[Ref, Live]


class Cluster:
    """`named` is everything that any of the sequence's projects wants."""

    def __init__(self, addons: Addons, audit: AuditLog, named: set[Ref]):
        self._addons, self._kube, self._name, self._audit = addons, addons.kube, addons.name, audit
        self._namespaces = [HOME, AWAY] if any(ref.namespace == AWAY for ref in named) else [HOME]
        self._global = {ref for ref in named if not ref.namespace}
        self._global |= {Ref("Namespace", "", namespace) for namespace in self._namespaces}
        self.foreign: set[Ref] = set()

    def populate(self) -> None:
        for namespace in self._namespaces:
            self._make(Ref("Namespace", "", namespace))
            self._make(Ref("ConfigMap", namespace, "by-hand"))
        self._make(ADOPTED)
        theirs = Ref("ConfigMap", HOME, "neighbour-settings")
        chart = self._addons.folder.with_name(f"{self._name}-neighbour")
        write_chart(chart, {"templates/all.yaml": self._real(json.dumps(files.body(theirs)))})
        self._addons.helm("install", THEIR_RELEASE.name, chart, "--namespace", self._name)
        self.foreign |= {THEIR_RELEASE, theirs}

    def share(self, container: Ref) -> None:
        """Another team starts to use the project's CRD or Namespace."""

        def made() -> bool:
            # A new CRD is not served at once.
            with suppress(ApiError):
                self._make(THEIR_CONTENT[container])
            return THEIR_CONTENT[container] in self.foreign

        wait_for(lambda: THEIR_CONTENT[container] in self.foreign or made(), f"{container} to take an object", 30)

    def snapshot(self) -> Snapshot:
        """An object that is being deleted counts as gone, and so does what it holds."""
        found = {ref: self._get(ref) for ref in self._global}
        live = {ref for ref, item in found.items() if item and "deletionTimestamp" not in item["metadata"]}
        lists = [(kind, namespace) for kind in list(PATHS)[:3] for namespace in self._namespaces]
        lists += [("ConfigMap", SPACE.name)] * (SPACE in live) + [("Widget", HOME)] * (CRD in live)
        for kind, namespace in lists:
            for item in (self._get(Ref(kind, namespace, "")) or {"items": []})["items"]:
                found[Ref(kind, namespace, item["metadata"]["name"])] = item
        snapshot = {}
        for ref, item in found.items():
            if not item or "deletionTimestamp" in item["metadata"] or ref.name == "kube-root-ca.crt":
                continue
            if item.get("type") == "helm.sh/release.v1":
                snapshot[Ref(RELEASE, ref.namespace, item["metadata"]["labels"]["name"])] = Live("")
            else:
                snapshot[ref] = Live(item["metadata"]["uid"], item.get("data"))
        return snapshot

    def await_gone(self, refs: set[Ref]) -> None:
        """A Namespace or CRD cannot be made again while the last of its name is still going."""
        for ref in refs & {CRD, SPACE}:
            wait_for(lambda ref=ref: "deletionTimestamp" not in (self._get(ref) or {}).get("metadata", {}), f"{ref}")

    def deletions(self, since: int) -> set[Ref]:
        """From the audit log, without gco's own records."""
        return {
            self.ref(KINDS.get(event.resource, event.resource), event.namespace, event.name)
            for event in self._audit.writes(since)
            if event.verb.startswith("delete") and event.code < 300 and event.agent != "bed"
            if self._name in event.namespace + event.name
            if event.resource != "leases" and not event.name.startswith(("sh.helm.release.", f"gco.{self._name}."))
        }

    def ref(self, kind: str, namespace: str | None, name: str) -> Ref:
        # The audit log puts a Namespace in itself.
        namespace = "" if kind == "Namespace" else namespace or ""
        return Ref(kind, namespace.replace(self._name, "NAME"), name.replace(self._name, "NAME"))

    def lose(self, record: str, pick: int) -> str:
        """Deletes one record of that kind, if there is any, and says which."""
        if record == "ledger":
            key = f"addons/{self._name}/{self._addons.bed.region}/ledger.json"
            self._addons.s3.delete_object(Bucket=self._addons.bucket, Key=key)
            return "ledger.json"
        found = sorted(self._records().get(record, []))
        if not found:
            return "nothing"
        title, kind, name = found[pick % len(found)]
        self._kube.delete(kind, name, "kube-system")
        return title

    def clear(self) -> None:
        for ref in self._global:
            with suppress(ApiError):
                self._kube.request("DELETE", self._path(ref))
        for records in self._records().values():
            for _, kind, name in records:
                self._kube.delete(kind, name, "kube-system")

    def _records(self) -> dict[str, list[tuple[str, str, str]]]:
        records: dict[str, list] = {"state": [], "progress record": [], "inventory": []}
        for item in self._kube.list("ConfigMap", "kube-system"):
            if (name := item["metadata"]["name"]).startswith(f"gco.{self._name}."):
                records["state" if name.endswith(".state") else "progress record"].append((name, "ConfigMap", name))
        for item in self._kube.list("Secret", "kube-system"):
            owner = item["metadata"].get("annotations", {}).get("gco.io/inventory-of", "")
            if owner.startswith(f"{self._name}/"):
                records["inventory"].append((owner, "Secret", item["metadata"]["name"]))
        return records

    def _real(self, text: str) -> str:
        return text.replace("NAME", self._name)

    def _path(self, ref: Ref) -> str:
        prefix, plural = PATHS[ref.kind]
        scope = ref.namespace and f"namespaces/{ref.namespace}"
        return self._real("/".join(filter(None, [prefix, scope, plural, ref.name])))

    def _get(self, ref: Ref) -> dict | None:
        try:
            return self._kube.request("GET", self._path(ref))
        except ApiError as error:
            if error.code != 404:
                raise
            return None

    def _make(self, ref: Ref) -> None:
        body = json.loads(self._real(json.dumps(files.body(ref))))
        self._kube.request("POST", f"{self._path(ref._replace(name=''))}?fieldManager=kubectl-create", body)
        self.foreign.add(ref)
