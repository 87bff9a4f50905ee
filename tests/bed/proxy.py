"""A proxy in front of the API server that counts requests, injects faults and adds latency."""

import contextlib
import http.client
import json
import random
import ssl
import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import parse_qs, urlsplit

from bed.aws import Aws
from bed.control_plane import write_kubeconfig
from bed.pki import client_context
from bed.state import Bed
from bed.web import Exchange, Server

# "drop" closes the connection before the server sees the request; "lost" does so after it has acted.
# "expired" ends a watch with 410 Gone.
FAULTS = ("429", "500", "503", "401", "drop", "lost", "expired")
REASONS = {401: "Unauthorized", 410: "Expired", 429: "TooManyRequests", 500: "InternalError", 503: "ServiceUnavailable"}
HOP_HEADERS = {"connection", "content-length", "host", "transfer-encoding"}
ADMIN_TOKEN = "bed-proxy-admin"


@dataclass(frozen=True)
class Call:
    method: str
    path: str
    query: dict[str, list[str]]
    body: bytes

    @property
    def watch(self) -> bool:
        return self.query.get("watch", [""])[0] in ("1", "true")

    @property
    def write(self) -> bool:
        dry_run = "dryRun" in self.query or (self.method == "DELETE" and b'"dryRun"' in self.body)
        return self.method not in ("GET", "HEAD") and not dry_run and not self.path.endswith("reviews")

    def __repr__(self) -> str:
        return f"{self.method} {self.path}"


def _status(code: int) -> dict:
    failure = {"status": "Failure", "reason": REASONS.get(code, ""), "message": "injected fault", "code": code}
    return {"apiVersion": "v1", "kind": "Status", "metadata": {}, **failure}


class _TlsServer(Server):
    scheme = "https"

    def __init__(self, respond: Callable[[Exchange], None], bed: Bed, round_trip: float):
        self._round_trip = round_trip
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(bed.pki / "apiserver.crt", bed.pki / "apiserver.key")
        super().__init__(respond)

    def finish_request(self, request: Any, client_address: Any) -> None:
        # One for the TCP handshake, and one for that of TLS 1.3.
        time.sleep(2 * self._round_trip)
        with self._tls.wrap_socket(request, server_side=True) as connection:
            super().finish_request(connection, client_address)


class FaultProxy:
    """`requests` holds every call, `writes` those that reached the server, and `injected` each fault with its call.

    `round_trip` is the seconds added to each request. `traffic` counts the bytes of their bodies, both ways.
    """

    def __init__(self, bed: Bed, round_trip: float = 0):
        self._bed, self._round_trip = bed, round_trip
        self._lock = threading.Lock()
        self._upstream = threading.local()
        self._contexts = {admin: client_context(bed.pki, "admin" if admin else None) for admin in (True, False)}
        self.reset()
        self._server = _TlsServer(self._respond, bed, round_trip)
        self.url = self._server.url
        self._name = f"proxy-{uuid.uuid4().hex[:8]}"
        self.kubeconfig = bed.dir / "tmp" / f"{self._name}.kubeconfig"
        write_kubeconfig(self.kubeconfig, self.url, bed.pki / "ca.crt", {"token": ADMIN_TOKEN})

    @cached_property
    def cluster_name(self) -> str:
        """An EKS cluster with this endpoint and the access entries of the bed's cluster."""
        record = {"name": self._name, "aliasOf": self._bed.cluster_name, "fields": {"endpoint": self.url}}
        return Aws(self._bed).control("/_bed/eks/clusters", record)["name"]

    def reset(self) -> None:
        """Forgets the counts, the callbacks and the faults."""
        with self._lock:
            self.requests: list[Call] = []
            self.writes: list[Call] = []
            self.injected: list[tuple[str, Call]] = []
            self.traffic = 0
            self._callbacks: dict[int, Callable[[], Any]] = {}
            self._choose: Callable[[Call], str | None] = lambda _: None

    def after_write(self, count: int, callback: Callable[[], Any]) -> None:
        """Calls back once the server has handled write number `count`, from 1, and before the client hears of it."""
        self._callbacks[count] = callback

    def inject(self, choose: Callable[[Call], str | None]) -> None:
        """Lets a function pick each call's fault: one of FAULTS, any HTTP status, or None."""
        self._choose = choose

    def schedule(self, seed: float, rate: float = 0.2, refuse_renewed: bool = True) -> None:
        """Fails that share of the calls, in an order that the seed fixes.

        Without `refuse_renewed` a path gets one 401 at most, as from a token that has merely expired.
        """
        dice = random.Random(seed)

        def choose(call: Call) -> str | None:
            refused = not refuse_renewed and any((f, c.path) == ("401", call.path) for f, c in self.injected)
            barred = {"expired": not call.watch, "401": refused}
            return dice.choice([f for f in FAULTS if not barred.get(f)]) if dice.random() < rate else None

        self.inject(choose)

    def close(self) -> None:
        self.inject(lambda _: "drop")
        self._server.close()
        if "cluster_name" in vars(self):
            Aws(self._bed).client("eks").delete_cluster(name=self._name)

    def _respond(self, exchange: Exchange) -> None:
        url = urlsplit(exchange.path)
        call = Call(exchange.command, url.path, parse_qs(url.query), exchange.body)
        with self._lock:
            self.requests.append(call)
            self.traffic += len(call.body)
            if fault := self._choose(call):
                self.injected.append((fault, call))

        time.sleep(self._round_trip)
        if fault == "drop":
            exchange.close_connection = True
        elif fault == "expired":
            exchange.reply(200, json.dumps({"type": "ERROR", "object": _status(410)}).encode() + b"\n")
        elif fault and fault != "lost":
            exchange.reply(int(fault), _status(int(fault)), {"Retry-After": "1"} if fault == "429" else {})
        else:
            self._forward(exchange, call, answer=fault is None)

    def _forward(self, exchange: Exchange, call: Call, answer: bool) -> None:
        headers = {name.lower(): value for name, value in exchange.headers.items() if name.lower() not in HOP_HEADERS}
        admin = headers.get("authorization") == f"Bearer {ADMIN_TOKEN}"
        if admin:
            del headers["authorization"]
        connection = self._connection(admin)
        connection.request(call.method, exchange.path, call.body or None, headers)
        response = connection.getresponse()
        returned = {name: value for name, value in response.getheaders() if name.lower() not in HOP_HEADERS}

        if call.watch and response.status == 200:
            exchange.close_connection = True
            with contextlib.closing(connection), contextlib.suppress(http.client.IncompleteRead):
                if answer:
                    self._stream(response, returned, exchange)
            return
        body = self._counted(response.read())
        if call.write:
            with self._lock:
                self.writes.append(call)
                callback = self._callbacks.pop(len(self.writes), None)
            if callback:
                callback()
        if answer:
            exchange.reply(response.status, body, returned)
        else:
            exchange.close_connection = True

    def _connection(self, admin: bool) -> http.client.HTTPSConnection:
        """One for each client connection, which has a thread to itself."""
        connections = vars(self._upstream)
        if str(admin) not in connections:
            address = self._bed.api_url.removeprefix("https://")
            connections[str(admin)] = http.client.HTTPSConnection(address, context=self._contexts[admin])
        return connections[str(admin)]

    def _counted(self, data: bytes) -> bytes:
        with self._lock:
            self.traffic += len(data)
        return data

    def _stream(self, response: http.client.HTTPResponse, headers: dict[str, str], exchange: Exchange) -> None:
        exchange.send_response_only(200)
        for name, value in {**headers, "Transfer-Encoding": "chunked"}.items():
            exchange.send_header(name, value)
        exchange.end_headers()
        while True:
            chunk = self._counted(response.read1(65536))
            exchange.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            if not chunk:
                return
