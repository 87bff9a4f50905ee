"""Runs the script of the job that rotates Grafana's password, as its service account, against a fake Grafana."""

import base64
import json
import subprocess
import tempfile
from pathlib import Path

from bed import Bed
from bed.commands import Command
from bed.kube import Kube
from bed.web import Exchange, Server

NAME, JOB, NAMESPACE = "kube-prometheus-stack-grafana", "gco-grafana-password", "monitoring"


class Grafana(Server):
    """Two calls of Grafana's HTTP API. It carries out a request whose method is `unanswered`, but replies with 502."""

    def __init__(self, password: str):
        super().__init__(self._answer)
        self.password, self.unanswered = password, ""

    def _answer(self, request: Exchange) -> None:
        if request.headers["Authorization"] != "Basic " + base64.b64encode(f"admin:{self.password}".encode()).decode():
            return request.reply(401)
        if (request.command, request.path) == ("PUT", "/api/admin/users/1/password"):
            self.password = json.loads(request.body)["password"]
        elif (request.command, request.path) != ("GET", "/api/user"):
            return request.reply(404)
        return request.reply(502 if request.command == self.unanswered else 200, {})


def stored(kube: Kube) -> dict[str, str]:
    return {key: base64.b64decode(value).decode() for key, value in kube.get("Secret", NAME, NAMESPACE)["data"].items()}


def run_job(bed: Bed, grafana: Grafana) -> subprocess.CompletedProcess:
    kube = Kube(bed)
    [container] = kube.get("CronJob", JOB, NAMESPACE)["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    token = Command("kubectl", bed)("create", "token", JOB, "-n", NAMESPACE).stdout.strip()
    host, port = bed.api_url.removeprefix("https://").split(":")
    with tempfile.TemporaryDirectory() as mounts:
        for name, text in {**stored(kube), "token": token, "ca.crt": (bed.pki / "ca.crt").read_text()}.items():
            Path(mounts, name).write_text(text)
        env = {"GRAFANA": grafana.url, "ADMIN": mounts, "ACCOUNT": mounts}
        assert set(env) == {variable["name"] for variable in container["env"]}
        env |= {"KUBERNETES_SERVICE_HOST": host, "KUBERNETES_SERVICE_PORT": port}
        return Command(Path("/bin/sh"))(*container["command"][1:], *container["args"], env=env, check=False)
