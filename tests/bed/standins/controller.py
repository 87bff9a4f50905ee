"""A minimal controller: watch one kind, and reconcile each object when it changes or asks to be seen again."""

import http.client
import logging
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from bed.kube import ApiError, Kube, Object

# Returns the seconds after which to call it again, if any.
type Reconcile = Callable[[Object], float | None]

PREFIX = "bed.gco.dev/"
METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
FAILURES = (ApiError, OSError, http.client.HTTPException, ValueError)
log = logging.getLogger("standins")


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def setting(body: Object, name: str) -> str | None:
    return (body["metadata"].get("annotations") or {}).get(PREFIX + name)


def place(body: Object) -> tuple[str, str | None]:
    return body["metadata"]["name"], body["metadata"].get("namespace")


def deleting(body: Object) -> bool:
    return "deletionTimestamp" in body["metadata"]


def owned_by(owner: Object) -> list[Object]:
    identity = {key: owner["metadata"][key] for key in ("name", "uid")}
    return [{"apiVersion": owner["apiVersion"], "kind": owner["kind"], **identity}]


def conditions(body: Object, *types: str, true: bool = True, reason: str | None = None) -> list[Object]:
    """Conditions about the object's current generation."""
    return [
        {
            "type": name,
            "status": str(true),
            "reason": reason or name,
            "message": "",
            "observedGeneration": body["metadata"].get("generation", 0),
            "lastTransitionTime": now(),
        }
        for name in types
    ]


def _holds(actual: Any, wanted: Any) -> bool:
    """Whether `actual` says what `wanted` does. Times are not compared, nor fields that a schema pruned."""
    if isinstance(wanted, dict) and isinstance(actual, dict):
        return all(key.endswith("Time") or _holds(actual.get(key), value) for key, value in wanted.items())
    if isinstance(wanted, list) and isinstance(actual, list):
        return len(actual) == len(wanted) and all(map(_holds, actual, wanted))
    return actual == wanted


class Manager:
    def __init__(self, kube: Kube):
        self.kube = kube
        self._awaiting_crds: dict[str, threading.Event] = {}

    def control(self, kind: str, reconcile: Reconcile, crd: str | None = None) -> None:
        """For a custom kind, `crd` is the definition's name; the controller sleeps while there is none."""
        defined = self._awaiting_crds.setdefault(crd, threading.Event()) if crd else None
        _Controller(self.kube, kind, reconcile, defined)

    def set_status(self, kind: str, body: Object, status: Object) -> None:
        if not _holds(body.get("status"), status):
            guard = {"uid": body["metadata"]["uid"]}
            self.kube.patch(kind, *place(body), {"metadata": guard, "status": status}, "status")

    def follow_crds(self) -> None:
        threading.Thread(target=self._follow_crds, daemon=True).start()

    def _follow_crds(self) -> None:
        while True:
            try:
                for change, crd in self.kube.watch("CustomResourceDefinition", METADATA_ONLY):
                    if defined := self._awaiting_crds.get(crd["metadata"]["name"]):
                        (defined.clear if change == "DELETED" else defined.set)()
            except FAILURES as error:
                log.info("watching CRDs: %s", error)
            time.sleep(1)


class _Controller:
    def __init__(self, kube: Kube, kind: str, reconcile: Reconcile, defined: threading.Event | None):
        self._kube, self._kind, self._reconcile, self._defined = kube, kind, reconcile, defined
        self._due: dict[str, tuple[float, Object]] = {}
        self._live: set[str] = set()
        self._changed = threading.Condition()
        for work in (self._watch, self._work):
            threading.Thread(target=work, daemon=True).start()

    def _watch(self) -> None:
        while True:
            try:
                if self._defined:
                    self._defined.wait()
                    self._kube.discover()
                with self._changed:
                    self._due.clear()
                    self._live.clear()
                for change, body in self._kube.watch(self._kind):
                    self._note(change, body)
            except FAILURES as error:
                log.info("watching %s: %s", self._kind, error)
            time.sleep(0.5)

    def _note(self, change: str, body: Object) -> None:
        uid = body["metadata"]["uid"]
        with self._changed:
            if change == "DELETED" or setting(body, "ignore") == "true":
                self._live.discard(uid)
                self._due.pop(uid, None)
            else:
                self._live.add(uid)
                self._due[uid] = (time.monotonic(), body)
                self._changed.notify()

    def _next(self) -> Object:
        with self._changed:
            while True:
                uid = min(self._due, key=lambda uid: self._due[uid][0], default=None)
                wait = self._due[uid][0] - time.monotonic() if uid else None
                if uid and wait <= 0:
                    return self._due.pop(uid)[1]
                self._changed.wait(wait)

    def _work(self) -> None:
        while True:
            body = self._next()
            try:
                again = self._reconcile(body)
            except Exception as error:
                gone = isinstance(error, ApiError) and error.code == 404
                log.info("%s %s: %s", self._kind, place(body), error, exc_info=not isinstance(error, FAILURES))
                again = None if gone else 1
            uid = body["metadata"]["uid"]
            with self._changed:
                if again is not None and uid in self._live:
                    self._due.setdefault(uid, (time.monotonic() + again, body))
