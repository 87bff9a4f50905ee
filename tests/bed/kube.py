"""A small Kubernetes client over plain dicts, independent of the product's."""

import http.client
import json
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

import yaml

from bed.pki import client_context
from bed.state import Bed
from bed.waiting import wait_for

type Object = dict[str, Any]

JSON = "application/json"
DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


class ApiError(Exception):
    def __init__(self, code: int, message: str):
        super().__init__(f"{code}: {message}")
        self.code = code


class UnknownKindError(ApiError):
    def __init__(self, kind: str):
        super().__init__(404, f"the API server serves no kind {kind}")


@dataclass(frozen=True)
class Resource:
    prefix: str
    plural: str
    namespaced: bool

    def path(self, namespace: str | None, name: str | None = None) -> str:
        scope = f"/namespaces/{namespace or 'default'}" if self.namespaced and (namespace or name) else ""
        return f"{self.prefix}{scope}/{self.plural}" + (f"/{name}" if name else "")


class Kube:
    """A kind is "Kind", "Kind.group" or "Kind.group/version". Safe to share between threads."""

    def __init__(self, bed: Bed, user: str = "admin"):
        self._address = bed.api_url.removeprefix("https://")
        self._tls = client_context(bed.pki, user)
        self._local = threading.local()
        self._resources: dict[str, Resource] = {}

    def request(self, method: str, path: str, body: Any = None, content_type: str = JSON, accept: str = JSON) -> Any:
        headers = {"Content-Type": content_type, "Accept": accept, "User-Agent": "bed"}
        payload = None if body is None else json.dumps(body, default=str).encode()
        try:
            response = self._send(method, path, payload, headers)
        except ConnectionError:
            # The server closes connections that stay idle.
            response = self._send(method, path, payload, headers)
        text = response.read().decode()
        value = json.loads(text) if response.getheader("Content-Type", "").startswith(JSON) else text
        if response.status >= 400:
            raise ApiError(response.status, f"{method} {path}: {value.get('message') if value != text else text}")
        return value

    def _send(self, method: str, path: str, body: bytes | None, headers: dict[str, str]) -> http.client.HTTPResponse:
        if not hasattr(self._local, "connection"):
            self._local.connection = http.client.HTTPSConnection(self._address, context=self._tls, timeout=120)
        try:
            self._local.connection.request(method, path, body, headers)
            return self._local.connection.getresponse()
        except OSError as error:
            self._local.connection.close()
            raise ConnectionError(f"{method} {path}: {error}") from error

    def discover(self) -> None:
        resources: dict[str, Resource] = {}
        for root in ("/api", "/apis"):
            for group in self.request("GET", root, accept=DISCOVERY)["items"]:
                name = group["metadata"].get("name", "")
                for version in group.get("versions", []):
                    prefix = "/".join(filter(None, [root, name, version["version"]]))
                    for entry in version.get("resources", []):
                        kind = (entry.get("responseKind") or {}).get("kind")
                        resource = Resource(prefix, entry["resource"], entry["scope"] == "Namespaced")
                        for key in (kind, f"{kind}.{name}", f"{kind}.{name}/{version['version']}"):
                            resources.setdefault(key, resource)
        self._resources = resources

    def _knows(self, kind: str) -> bool:
        if kind not in self._resources:
            self.discover()
        return kind in self._resources

    def resource(self, kind: str) -> Resource:
        if not self._knows(kind):
            raise UnknownKindError(kind)
        return self._resources[kind]

    def get(self, kind: str, name: str, ns: str | None = None) -> Object | None:
        try:
            return self.request("GET", self.resource(kind).path(ns, name))
        except ApiError as error:
            if error.code == 404:
                return None
            raise

    def list(self, kind: str, ns: str | None = None, labels: str = "", fields: str = "") -> list[Object]:
        query = urlencode({"labelSelector": labels, "fieldSelector": fields})
        return self.request("GET", f"{self.resource(kind).path(ns)}?{query}")["items"]

    def _resource_of(self, body: Object) -> Resource:
        group, _, version = body["apiVersion"].rpartition("/")
        kind = f"{body['kind']}.{group}/{version}"
        # Its CRD may have been created a moment ago.
        wait_for(lambda: self._knows(kind), f"the API server to serve {kind}", timeout=30)
        return self.resource(kind)

    def create(self, body: Object, ns: str | None = None) -> Object:
        namespace = body["metadata"].get("namespace") or ns or "default"
        return self.request("POST", self._resource_of(body).path(namespace), body)

    def apply(self, objects: Object | str, ns: str | None = None, manager: str = "bed") -> Object:
        """Applies an object, or each document of some YAML, server-side and by force. Returns the last."""
        applied: Object = {}
        for body in filter(None, yaml.safe_load_all(objects)) if isinstance(objects, str) else [objects]:
            path = self._resource_of(body).path(body["metadata"].get("namespace") or ns, body["metadata"]["name"])
            query = urlencode({"fieldManager": manager, "force": "true"})
            applied = self.request("PATCH", f"{path}?{query}", body, "application/apply-patch+yaml")
        return applied

    def patch(self, kind: str, name: str, ns: str | None, patch: Object, subresource: str | None = None) -> Object:
        path = self.resource(kind).path(ns, name) + (f"/{subresource}" if subresource else "")
        return self.request("PATCH", path, patch, "application/merge-patch+json")

    def delete(self, kind: str, name: str, ns: str | None = None, **options: Any) -> None:
        """Does not wait, and accepts that the object is gone. `options` are DeleteOptions."""
        try:
            self.request("DELETE", self.resource(kind).path(ns, name), {"propagationPolicy": "Background", **options})
        except ApiError as error:
            if error.code != 404:
                raise

    def watch(self, kind: str, accept: str = JSON) -> Iterator[tuple[str, Object]]:
        """Every object that exists, and then each change, until the server ends the watch."""
        connection = http.client.HTTPSConnection(self._address, context=self._tls)
        try:
            path = f"{self.resource(kind).path(None)}?watch=1&resourceVersion=0"
            connection.request("GET", path, headers={"Accept": accept})
            response = connection.getresponse()
            if response.status != 200:
                raise ApiError(response.status, response.read().decode())
            for line in response:
                event = json.loads(line)
                if event["type"] == "ERROR":
                    return
                yield event["type"], event["object"]
        finally:
            connection.close()
