"""The API server's own record of who did what. Controllers and stand-ins are left out of it."""

import json
import uuid
from dataclasses import dataclass

from bed.kube import Kube
from bed.state import Bed
from bed.waiting import wait_for

WRITES = {"create", "update", "patch", "delete", "deletecollection"}
BARRIER = "/version?barrier="


@dataclass(frozen=True)
class AuditEvent:
    verb: str
    resource: str
    subresource: str
    namespace: str
    name: str
    user: str
    agent: str
    code: int
    dry_run: bool

    @classmethod
    def parse(cls, line: bytes) -> "AuditEvent":
        event = json.loads(line)
        target = event.get("objectRef", {})
        return cls(
            event["verb"],
            *(target.get(key, "") for key in ("resource", "subresource", "namespace", "name")),
            user=event["user"].get("username", ""),
            agent=event.get("userAgent", ""),
            code=event.get("responseStatus", {}).get("code", 0),
            dry_run="dryRun=" in event["requestURI"],
        )


class AuditLog:
    def __init__(self, bed: Bed):
        self._path = bed.dir / "audit.log"
        self._kube = Kube(bed)

    def mark(self) -> int:
        """A position after every request that has been answered so far."""
        # An event is written just after its answer, so send a request of our own and wait for that one.
        start, barrier = self._path.stat().st_size, f"{BARRIER}{uuid.uuid4()}"
        self._kube.request("GET", barrier)
        wait_for(lambda: barrier.encode() in self._read(start), "the audit log")
        return start + self._read(start).rindex(b"\n") + 1

    def events(self, since: int = 0, namespace: str | None = None) -> list[AuditEvent]:
        length = self.mark() - since
        lines = self._read(since)[:length].splitlines()
        events = (AuditEvent.parse(line) for line in lines if BARRIER.encode() not in line)
        return [event for event in events if namespace in (None, event.namespace)]

    def writes(self, since: int = 0, namespace: str | None = None) -> list[AuditEvent]:
        """Attempted writes, whatever their answer. Dry runs and access reviews store nothing, and do not count."""
        return [
            event
            for event in self.events(since, namespace)
            if event.verb in WRITES and not event.dry_run and not event.resource.endswith("reviews")
        ]

    def _read(self, start: int) -> bytes:
        with self._path.open("rb") as log:
            log.seek(start)
            return log.read()
