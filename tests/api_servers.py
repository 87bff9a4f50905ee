"""Bare API servers of several versions, and what they say of their APIs."""

import contextlib
import http.client
import json
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from bed import paths, wait_for
from bed.control_plane import encoded, write_kubeconfig
from bed.pki import Authority, client_context
from bed.processes import free_ports, tail

type Key = tuple[str, str]

EVERYTHING = ["--runtime-config=api/all=true", "--feature-gates=AllAlpha=true,AllBeta=true"]


def pinned(file: str) -> list[str]:
    return re.findall(r"^kubernetes-server=(.*)$", (paths.ROOT / "scripts/tools" / file).read_text(), re.MULTILINE)


(BED_VERSION,) = pinned("conda.txt")
OLDER_VERSIONS = pinned("conda-apiservers.txt")


def program(version: str) -> Path:
    if version == BED_VERSION:
        return paths.tool("kube-apiserver")
    path = paths.TOOLS / "apiservers" / f"kube-apiserver-{version}"
    if not path.exists():
        raise FileNotFoundError(f"there is no {path}; run `scripts/install-tools apiservers`")
    return path


class ApiServer:
    def __init__(self, port: int, pki: Path):
        self._port, self._tls, self.kubeconfig = port, client_context(pki, "admin"), pki / "kubeconfig"
        user = {"client-certificate-data": encoded(pki / "admin.crt"), "client-key-data": encoded(pki / "admin.key")}
        write_kubeconfig(self.kubeconfig, f"https://127.0.0.1:{port}", pki / "ca.crt", user)

    def request(
        self, path: str, method: str = "GET", content: tuple[bytes, str] = (b"{}", "application/json")
    ) -> tuple[int, str, bytes]:
        """The status, the Warning headers and the body."""
        connection = http.client.HTTPSConnection("127.0.0.1", self._port, context=self._tls, timeout=60)
        with contextlib.closing(connection):
            connection.request(method, path, None if method == "GET" else content[0], {"Content-Type": content[1]})
            answer = connection.getresponse()
            return answer.status, answer.getheader("Warning", ""), answer.read()

    def apply(self, path: str, body: dict) -> int:
        content = (json.dumps(body).encode(), "application/apply-patch+yaml")
        return self.request(f"{path}?fieldManager=test&force=true", "PATCH", content)[0]

    def json(self, path: str) -> dict:
        status, _, body = self.request(path)
        assert status == 200, (path, body)
        return json.loads(body)

    def _resources(self) -> Iterator[tuple[Key, str, dict]]:
        versions = [version["groupVersion"] for group in self.json("/apis")["groups"] for version in group["versions"]]
        for version, root in [("v1", "/api/v1"), *((version, f"/apis/{version}") for version in versions)]:
            for resource in self.json(root)["resources"]:
                if "/" not in resource["name"]:
                    yield (version, resource["kind"]), root, resource

    def kinds(self) -> set[Key]:
        """What discovery lists, without subresources."""
        return {key for key, _, _ in self._resources()}

    def deprecated(self) -> set[Key]:
        """The kinds that get a warning when they are used."""
        warned = set()
        for key, root, resource in self._resources():
            path = f"{root}{'/namespaces/default' if resource['namespaced'] else ''}/{resource['name']}"
            if "is deprecated in" in self.request(path, "GET" if "list" in resource["verbs"] else "POST")[1]:
                warned.add(key)
        return warned


@contextlib.contextmanager
def running(version: str, folder: Path, flags: list[str]) -> Iterator[ApiServer]:
    """A later server in the same folder finds this one's data."""
    folder.mkdir(exist_ok=True)
    authority = Authority(folder / "pki")
    authority.issue("server", "kube-apiserver", hosts=["127.0.0.1"])
    authority.issue("admin", "admin", "system:masters")
    port, *ports = free_ports(3)
    etcd, peer = (f"http://127.0.0.1:{number}" for number in ports)
    commands = {
        "etcd": [
            paths.tool("etcd"),
            "--data-dir=etcd",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--unsafe-no-fsync",
        ],
        "apiserver": [
            program(version),
            f"--etcd-servers={etcd}",
            f"--secure-port={port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=127.96.0.0/16",
            "--watch-cache=false",
            "--tls-cert-file=pki/server.crt",
            "--tls-private-key-file=pki/server.key",
            "--client-ca-file=pki/ca.crt",
            "--service-account-key-file=pki/server.key",
            "--service-account-signing-key-file=pki/server.key",
            "--service-account-issuer=https://kubernetes.default.svc",
            *flags,
        ],
    }
    server, processes = ApiServer(port, folder / "pki"), {}

    def ready() -> bool:
        for name, process in processes.items():
            assert process.poll() is None, tail(folder / f"{name}.log")
        with contextlib.suppress(OSError):
            return server.request("/readyz")[0] == 200
        return False

    try:
        for name, command in commands.items():
            with (folder / f"{name}.log").open("wb") as log:
                environment = {"GOGC": "300", "ETCD_UNSUPPORTED_ARCH": "arm64"}
                processes[name] = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
        wait_for(ready, f"the API server {version}", timeout=120)
        assert server.json("/version")["gitVersion"].startswith(f"v{version}")
        yield server
    finally:
        for process in processes.values():
            process.kill()
            process.wait()
