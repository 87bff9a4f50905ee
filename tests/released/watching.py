"""Tells whether anything of the users' was written, by the audit log and by the objects themselves."""

from collections.abc import Iterator
from contextlib import contextmanager

from bed.audit import AuditEvent, AuditLog
from bed.kube import Kube

# Between them, the kinds that the installations have, and those that a restart would replace.
KINDS = (
    *("Namespace", "CustomResourceDefinition", "ValidatingWebhookConfiguration", "ResourceQuota", "Service"),
    *("ConfigMap", "Secret", "PersistentVolumeClaim", "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Pod"),
)

# It is gone once it has run, so any write to it means that it ran again.
HOOK = """
apiVersion: v1
kind: ConfigMap
metadata:
  name: hook
  annotations: {helm.sh/hook: pre-upgrade, helm.sh/hook-delete-policy: hook-succeeded}
"""


def is_record(namespace: str, name: str) -> bool:
    """gco's own state, progress and inventories, which it may write at any time."""
    return namespace == "kube-system" and name.startswith(("gco.", "gco-inventory-"))


class Watch:
    """The namespace "" stands for the objects that have none."""

    def __init__(self, kube: Kube, audit: AuditLog):
        self._kube, self._audit = kube, audit

    def writes(self, mark: int, *namespaces: str) -> list[AuditEvent]:
        """What gco wrote, apart from its own records and Leases."""
        return [
            write
            for write in self._audit.writes(mark)
            if write.agent != "bed" and (not namespaces or write.namespace in namespaces)
            if write.resource != "leases" and not is_record(write.namespace, write.name)
            # Progress records go by label, so the log has no names. `objects` shows whether anything else went.
            if (write.verb, write.resource, write.namespace) != ("deletecollection", "configmaps", "kube-system")
        ]

    def objects(self, *namespaces: str) -> dict[str, tuple]:
        """Each object's UID and generation. A Helm revision is an object, so a new one shows too."""
        definitions = [each["spec"] for each in self._kube.list("CustomResourceDefinition")]
        found = {}
        for kind in (*KINDS, *(f"{each['names']['kind']}.{each['group']}" for each in definitions)):
            for metadata in (each["metadata"] for each in self._kube.list(kind)):
                namespace, name = metadata.get("namespace", ""), metadata["name"]
                if (not namespaces or namespace in namespaces) and not is_record(namespace, name):
                    found[f"{kind}/{namespace}/{name}"] = (metadata["uid"], metadata.get("generation"))
        return found

    @contextmanager
    def untouched(self, *namespaces: str, resent: str | None = None) -> Iterator[None]:
        """`resent` names a ConfigMap of the first namespace that may get a patch, which must change nothing."""
        target = resent and self._kube.get("ConfigMap", resent, namespaces[0])
        before, mark = self.objects(*namespaces), self._audit.mark()
        assert before, f"there is nothing to watch in {namespaces}"
        yield
        assert not resent or self._kube.get("ConfigMap", resent, namespaces[0]) == target
        writes = [write for write in self.writes(mark, *namespaces) if write.name != resent]
        assert not writes, "\n".join(map(str, writes))
        changed = before.items() ^ self.objects(*namespaces).items()
        assert not changed, sorted(changed)
