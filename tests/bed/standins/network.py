"""The Service network, as the API server sees it.

The API server tunnels calls to webhooks and APIServices through a Unix socket of ours. Nothing is dialled: while
the Service has a ready endpoint we answer in its pod's place, and otherwise we refuse, as a dead backend does.
"""

import base64
import contextlib
import json
import socketserver
import ssl
import tempfile
import threading
from urllib.parse import urlsplit

from bed.control_plane import EGRESS_SOCKET
from bed.kube import Kube, Object
from bed.pki import Authority
from bed.standins.controller import Manager, place, setting
from bed.state import Bed
from bed.web import Exchange


def install(manager: Manager, bed: Bed) -> None:
    server = socketserver.ThreadingUnixStreamServer(EGRESS_SOCKET, Tunnel)
    server.daemon_threads = True
    server.kube, server.authority = manager.kube, Authority(bed.pki)
    threading.Thread(target=server.serve_forever, args=[3600], daemon=True).start()


class Tunnel(socketserver.StreamRequestHandler):
    rbufsize = 0

    def handle(self) -> None:
        address = self.rfile.readline().split()[1].decode().rpartition(":")[0]
        while self.rfile.readline().strip():
            pass
        kube: Kube = self.server.kube
        service = next(iter(kube.list("Service", fields=f"spec.clusterIP={address}")), None)
        endpoint = service and _ready_endpoint(kube, service)
        if not endpoint:
            self.wfile.write(b"HTTP/1.1 503 connection refused: no endpoints available\r\nContent-Length: 0\r\n\r\n")
            return
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")

        name, namespace = place(service)
        pair = _mounted_pair(kube, endpoint) or self.server.authority.sign("service", hosts=[f"{name}.{namespace}.svc"])
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with tempfile.NamedTemporaryFile(dir="tmp") as file:
            file.write(b"\n".join(pair))
            file.flush()
            context.load_cert_chain(file.name)
        with contextlib.suppress(OSError), context.wrap_socket(self.connection, server_side=True) as connection:
            _Call(connection, ("", 0), _Backend(kube, service))


class _Call(Exchange):
    disable_nagle_algorithm = False


class _Backend:
    def __init__(self, kube: Kube, service: Object):
        self._kube, self._place = kube, place(service)

    def respond(self, exchange: Exchange) -> None:
        # The connection may be older than the pods' end.
        service = self._kube.get("Service", *self._place)
        if not service or not _ready_endpoint(self._kube, service):
            exchange.close_connection = True
        elif exchange.command == "POST":
            exchange.reply(200, _review(json.loads(exchange.body), service))
        elif len(parts := urlsplit(exchange.path).path.strip("/").split("/")) == 3 and parts[0] == "apis":
            resource = {"name": "standins", "singularName": "", "kind": "StandIn", "namespaced": True, "verbs": ["get"]}
            listing = {"groupVersion": "/".join(parts[1:]), "resources": [resource]}
            exchange.reply(200, {"apiVersion": "v1", "kind": "APIResourceList", **listing})
        else:
            exchange.reply(404)


def _review(review: Object, service: Object) -> Object:
    request = review["request"]
    if review["kind"] == "ConversionReview":
        converted = [{**body, "apiVersion": request["desiredAPIVersion"]} for body in request["objects"]]
        response = {"result": {"status": "Success"}, "convertedObjects": converted}
    elif setting(service, "admission") == "deny":
        response = {"allowed": False, "status": {"code": 403, "message": "denied by policy"}}
    else:
        response = {"allowed": True}
    return {"apiVersion": review["apiVersion"], "kind": review["kind"], "response": {"uid": request["uid"], **response}}


def _ready_endpoint(kube: Kube, service: Object) -> Object | None:
    name, namespace = place(service)
    slices = kube.list("EndpointSlice", namespace, labels=f"kubernetes.io/service-name={name}")
    return next((e for s in slices for e in s.get("endpoints") or [] if e["conditions"].get("ready")), None)


def _mounted_pair(kube: Kube, endpoint: Object) -> tuple[bytes, bytes] | None:
    """The certificate that the pod would serve, for charts that generate their own."""
    target = endpoint.get("targetRef")
    pod = target and kube.get("Pod", target["name"], target["namespace"])
    for volume in pod["spec"].get("volumes", []) if pod else []:
        secret = "secret" in volume and kube.get("Secret", volume["secret"]["secretName"], target["namespace"])
        data = (secret and secret.get("data")) or {}
        if data.get("tls.crt") and data.get("tls.key"):
            return base64.b64decode(data["tls.crt"]), base64.b64decode(data["tls.key"])
    return None
