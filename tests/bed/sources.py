"""Private chart sources on loopback: a file server, a forward proxy and a real OCI registry."""

import base64
import contextlib
import http.client
import json
import re
import select
import socket
import ssl
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import yaml
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils

from bed import paths, wait_for
from bed.charts import archive
from bed.pki import Authority
from bed.processes import free_ports, tail
from bed.web import Exchange, Server

USER, PASSWORD = "reader", "correct-horse"
BASIC = "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
# PASSWORD under bcrypt, at its lowest cost: the registry checks it for every request.
HASHED = "$2b$04$gcotestbedgcotestbedgORiGu8k/G4ZhyNYJxJt0s67nm0m/keJK"


def chart_files(version: str) -> dict[str, str]:
    return {
        "Chart.yaml": yaml.safe_dump({"apiVersion": "v2", "name": "app", "version": version}),
        "templates/version.yaml": "kind: Version\nversion: {{ .Chart.Version }}\n",
    }


def package(folder: Path, version: str) -> Path:
    """Writes chart `app`, which renders its own version."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"app-{version}.tgz"
    path.write_bytes(archive("app", chart_files(version)))
    return path


def rendered_version(done: subprocess.CompletedProcess) -> str | None:
    return re.findall(r"^version: (.+)$", done.stdout, re.MULTILINE)[0] if done.returncode == 0 else None


def certify(folder: Path, hosts: Sequence[str]) -> Path:
    """Writes server.crt and server.key, and returns their CA's certificate."""
    authority = Authority(folder)
    authority.issue("server", "server", hosts=hosts)
    return authority.certificate


def signed_token(pki: Path, *scopes: str, lifetime: int = 3600) -> str:
    """A JWT that the registry accepts: it checks the signature against the certificate in the header."""

    def encode(data: Any) -> bytes:
        return base64.urlsafe_b64encode(data if isinstance(data, bytes) else json.dumps(data).encode()).rstrip(b"=")

    certificate = "".join((pki / "ca.crt").read_text().splitlines()[1:-1])
    parts = (scope.split(":") for scope in scopes)
    access = [{"type": kind, "name": name, "actions": actions.split(",")} for kind, name, actions in parts]
    # The registry allows a minute for clocks that differ.
    claims = {"iss": "test", "aud": "test", "sub": USER, "exp": int(time.time()) + lifetime - 60, "access": access}
    content = encode({"typ": "JWT", "alg": "ES256", "x5c": [certificate]}) + b"." + encode(claims)
    key = serialization.load_pem_private_key((pki / "ca.key").read_bytes(), None)
    r, s = utils.decode_dss_signature(key.sign(content, ec.ECDSA(hashes.SHA256())))
    return (content + b"." + encode(r.to_bytes(32) + s.to_bytes(32))).decode()


class _Site(Server):
    """Speaks TLS if given the folder that `certify` filled."""

    def __init__(self, respond: Callable[[Exchange], None], pki: Path | None):
        self._tls = None
        if pki:
            self.scheme, self._tls = "https", ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self._tls.load_cert_chain(pki / "server.crt", pki / "server.key")
        super().__init__(respond)

    def finish_request(self, request: Any, client_address: Any) -> None:
        with self._tls.wrap_socket(request, server_side=True) if self._tls else request as connection:
            super().finish_request(connection, client_address)


class Front(_Site):
    """Stands before a plain registry, and notes each request. `answer` may take one over, by returning true."""

    def __init__(self, registry_host: str, pki: Path | None = None):
        self._registry = registry_host
        self.requests: list[tuple[str, str]] = []
        self.answer: Callable[[Exchange], Any] = lambda _: False
        super().__init__(self._serve, pki)

    def seen(self, methods: str, part: str = "") -> list[str]:
        return [path for method, path in self.requests if method in methods.split() and part in path]

    def ask(self, exchange: Exchange) -> tuple[int, bytes, dict[str, str]]:
        """The registry's answer, as `Exchange.reply` takes it."""
        with contextlib.closing(http.client.HTTPConnection(self._registry)) as connection:
            headers = {**exchange.headers, "X-Forwarded-Proto": self.scheme}
            connection.request(exchange.command, exchange.path, exchange.body, headers)
            response = connection.getresponse()
            kept = {name: value for name, value in response.getheaders() if name != "Transfer-Encoding"}
            return response.status, response.read(), kept

    def _serve(self, exchange: Exchange) -> None:
        self.requests.append((exchange.command, exchange.path))
        if not self.answer(exchange):
            status, body, headers = self.ask(exchange)
            # Not `reply`, which would lose the length of an answer to HEAD.
            exchange.send_response_only(status)
            for name, value in {"Content-Length": str(len(body)), **headers}.items():
                exchange.send_header(name, value)
            exchange.end_headers()
            exchange.wfile.write(body)


class FileServer(_Site):
    """Serves a folder; over TLS if given the folder that `certify` filled."""

    def __init__(self, folder: Path, pki: Path | None = None, authorization: str | None = None):
        self._folder, self._authorization = folder, authorization
        self.redirects: dict[str, str] = {}
        super().__init__(self._serve, pki)

    def _serve(self, exchange: Exchange) -> None:
        name = unquote(urlsplit(exchange.path).path).lstrip("/")
        if exchange.headers.get("Authorization") != self._authorization:
            exchange.reply(401)
        elif name in self.redirects:
            exchange.reply(302, b"", {"Location": self.redirects[name]})
        elif (self._folder / name).is_file():
            exchange.reply(200, (self._folder / name).read_bytes())
        else:
            exchange.reply(404)


class _Connect(Exchange):
    do_CONNECT = Exchange._respond


class Tunnel(Server):
    """An HTTPS proxy that leads every host name to loopback, so that no name is ever resolved.

    It connects to `port`, unless the client asks for one of `others`.
    """

    def __init__(self, port: int, *others: int):
        super().__init__(self._relay)
        self.RequestHandlerClass, self._port, self._others = _Connect, port, others
        self.hosts: set[str] = set()
        self.env = {"HTTPS_PROXY": self.url, "HTTP_PROXY": self.url}

    def _relay(self, exchange: Exchange) -> None:
        if exchange.command != "CONNECT":
            return exchange.reply(403)
        self.hosts.add(exchange.path)
        exchange.close_connection = True
        asked = int(exchange.path.rpartition(":")[2])
        with socket.create_connection(("127.0.0.1", asked if asked in self._others else self._port)) as upstream:
            exchange.wfile.write(b"HTTP/1.1 200 Connected\r\n\r\n")
            peers = {upstream: exchange.connection, exchange.connection: upstream}
            while True:
                for ready in select.select(list(peers), [], [])[0]:
                    if not (data := ready.recv(65536)):
                        return None
                    peers[ready].sendall(data)


@contextlib.contextmanager
def registry(storage: Path, pki: Path | None = None, auth: dict[str, Any] | None = None) -> Iterator[int]:
    """Runs the OCI reference registry, which scripts/install-registry provides, and yields its port."""
    [port] = free_ports(1)
    tls = {"tls": {"certificate": str(pki / "server.crt"), "key": str(pki / "server.key")}} if pki else {}
    settings = {
        "version": 0.1,
        "storage": {"filesystem": {"rootdirectory": str(storage / "data")}},
        # Or it refuses a manifest with a foreign layer.
        "validation": {"disabled": True},
        "http": {"addr": f"127.0.0.1:{port}", **tls},
        **({"auth": auth} if auth else {}),
    }
    config, log = storage / f"{port}.yaml", storage / f"{port}.log"
    config.write_text(yaml.safe_dump(settings))
    command = [paths.tool("docker-registry"), "serve", config]
    # Later releases of the registry export traces unless told not to.
    env = {"OTEL_TRACES_EXPORTER": "none"}
    with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output, env=env) as process:
        try:
            wait_for(lambda: "listening on" in log.read_text() or process.poll() is not None, "the registry")
            assert process.poll() is None, tail(log)
            yield port
        finally:
            process.kill()
