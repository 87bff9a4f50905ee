"""Charts that run side by side neither undo nor pay for each other's work."""

import json
import select
import socket
import socketserver
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from bed import wait_for
from releases import config_map, deployment, resource
from safety import KEEP, WEBHOOK, dead_webhook

pytest_plugins = ["safety"]


def failure_policy(project):
    found = project.get(WEBHOOK, project.namespace)
    return found and found["webhooks"][0]["failurePolicy"]


@pytest.fixture
def suspending(local, kube) -> Iterator:
    """An install in which `web` has suspended a webhook, while it and `other` wait for their pods."""
    service = resource("v1", "Service", "web", spec={"ports": [{"port": 80}]})
    local.catalog["suspend_unavailable_webhooks"] = True
    local.chart("policy", dead_webhook(local.namespace, "CREATE", "services", KEEP))
    local.install()

    # The timeout is also how long a dead webhook is tried before it is suspended.
    web = deployment("web", steer={"hold": "hold-web"})
    local.chart("web", service, web, depends_on=["policy"], wait=True, wait_timeout="10s")
    local.chart("other", deployment("other", steer={"hold": "hold-other"}), depends_on=[], wait=True)
    local.chart("follower", config_map("follower"), depends_on=["other"])
    for hold in ("hold-web", "hold-other"):
        kube.apply(config_map(hold), local.namespace)
    with local.gco.start(*local.arguments("install", "--yes"), cwd=local.folder) as worker:
        try:
            wait_for(lambda: failure_policy(local) == "Ignore" and local.get("Service", "web"), "the suspension", 60)
            yield worker
        finally:
            worker.kill()


def test_a_lane_leaves_a_webhook_suspended_while_another_needs_it(local, kube, suspending):
    kube.delete("ConfigMap", "hold-other", local.namespace)
    wait_for(lambda: local.get("ConfigMap", "follower"), "the other lane to end")
    assert failure_policy(local) == "Ignore"

    kube.delete("ConfigMap", "hold-web", local.namespace)
    output = suspending.communicate(timeout=60)
    assert suspending.returncode == 0, output
    assert failure_policy(local) == "Fail"


def test_a_teardown_restores_a_webhook_that_a_killed_run_left_suspended(local, kube, suspending):
    suspending.kill()
    suspending.wait()
    # Skips the wait for them to run out.
    for lease in kube.list("Lease", local.namespace) + kube.list(
        "Lease", "kube-system", f"gco.io/project={local.name}"
    ):
        kube.delete("Lease", lease["metadata"]["name"], lease["metadata"]["namespace"])
    assert failure_policy(local) == "Ignore"
    local.uninstall()
    assert failure_policy(local) == "Fail"


class Meter(socketserver.ThreadingTCPServer):
    """Relays connections to the API server, and notes the size of each piece that passes in either direction."""

    daemon_threads, request_queue_size = True, 64

    def __init__(self, bed, kubeconfig: Path):
        super().__init__(("127.0.0.1", 0), None)
        self._port, self.sizes = urlsplit(bed.api_url).port, []
        settings = json.loads(Path(bed.env()["KUBECONFIG"]).read_text())
        settings["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{self.server_address[1]}"
        kubeconfig.write_text(json.dumps(settings))
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, client, _address):
        with socket.create_connection(("127.0.0.1", self._port)) as server, suppress(OSError):
            peers = {client: server, server: client}
            for each in peers:
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                for ready in select.select(list(peers), [], [])[0]:
                    if not (piece := ready.recv(65536)):
                        return
                    self.sizes.append(len(piece))
                    peers[ready].sendall(piece)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def test_a_runs_traffic_grows_no_faster_than_its_charts(local, bed, tmp_path):
    def bytes_for_each_chart(count):
        project, kubeconfig = local.neighbour(f"{local.name}-{count}"), tmp_path / "metered"
        project.chart("app", config_map("{{ .Release.Name }}"), depends_on=[])
        entry = project.entries.pop("app")
        project.entries.update({f"app-{count}-{index}": dict(entry) for index in range(count)})
        project.install(timeout=300)
        with Meter(bed, kubeconfig) as meter:
            project.install("--kubeconfig", kubeconfig, timeout=300)
        return sum(meter.sizes) // count

    few, many = bytes_for_each_chart(15), bytes_for_each_chart(75)
    assert many < 1.5 * few
