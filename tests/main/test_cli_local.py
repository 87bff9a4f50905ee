"""`plan`, `install --local`, `uninstall --local` and `doctor --local` on a real API server."""

import json
import os

import pytest

from addons import definition
from rendering import write_chart

TEMPLATE = """\
{{- range $name, $text := .Values.maps }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ $name }}}, data: {text: {{ $text | quote }}}}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}}
stringData:
  password: {{ .Values.password | quote }}
  seen: {{ (lookup "v1" "ServiceAccount" .Release.Namespace "default").metadata.uid }}
"""


class Project:
    def __init__(self, gco, folder, namespace):
        self.gco, self.folder, self.namespace = gco, folder, namespace
        (folder / "app/templates").mkdir(parents=True)
        (folder / "manifests").mkdir()
        (folder / "app/Chart.yaml").write_text("{apiVersion: v2, name: app, version: 1.0.0}")
        (folder / "app/templates/all.yaml").write_text(TEMPLATE)

    def write(self, note="one", **releases):
        entry = {"chart": "./app", "namespace": self.namespace, "depends_on": []}
        charts = {name: {**entry, "values": values} for name, values in releases.items()}
        (self.folder / "charts.yaml").write_text(json.dumps({"version": 1, "charts": charts}))
        metadata = {"name": "note", "namespace": self.namespace}
        manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"text": note}}
        (self.folder / "manifests/note.json").write_text(json.dumps(manifest))

    def __call__(self, command, *arguments, **options):
        # No AWS account, and no mirror.
        env = dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION", "AWS_DEFAULT_REGION"])
        arguments = ("addons", command, "--local", "--project", self.namespace, *arguments)
        return self.gco(*arguments, cwd=self.folder, env=env, **options)

    def plan(self):
        done = self("plan", "-o", "json", check=False)
        changes = [change for step in json.loads(done.stdout)["steps"] for change in step["changes"]]
        assert done.returncode == (2 if changes else 0), done.stderr
        return {(change["action"], change["object"]["kind"], change["object"]["name"]) for change in changes}


@pytest.fixture
def project(gco, tmp_path, namespace):
    made = Project(gco, tmp_path, namespace)
    yield made
    made("uninstall", "--yes")


def test_a_local_install_with_an_aws_region_publishes_nothing(project, gco, bed, namespace):
    project.write(app={})
    gco("addons", "install", "--local", "--project", namespace, "--region", bed.region, cwd=project.folder)
    assert project.plan() == set()


def test_install_makes_exactly_the_planned_change(project, kube, audit, helm, namespace):
    project.write(app={"maps": {"same": "a", "edited": "b", "dropped": "c"}, "password": "hush-one"})
    mark = audit.mark()
    created = {("created", "ConfigMap", name) for name in ["note", "same", "edited", "dropped"]}
    assert project.plan() == created | {("created", "Secret", "app")}
    assert audit.writes(since=mark) == []
    project("install")
    assert project.plan() == set()

    project.write(note="two", app={"maps": {"same": "a", "edited": "B", "added": "d"}, "password": "hush-two"})
    planned = project.plan()
    assert planned == {
        ("updated", "ConfigMap", "note"),
        ("updated", "ConfigMap", "edited"),
        ("created", "ConfigMap", "added"),
        ("deleted", "ConfigMap", "dropped"),
        ("updated", "Secret", "app"),
    }
    shown = project("plan", "--full", check=False).stdout
    assert "- data.text: b\n      + data.text: B\n" in shown
    assert "data.password" in shown
    assert not any(secret in shown for secret in ["hush", "aHVzaC"])

    mark = audit.mark()
    refused = project("install", check=False)
    assert refused.returncode == 1
    assert "dropped" in refused.stderr
    assert audit.writes(since=mark) == []

    project("install", "--yes")
    written = {event.name for event in audit.writes(since=mark, namespace=namespace) if event.resource != "leases"}
    assert {name for name in written if not name.startswith("sh.helm.")} == {name for *_, name in planned}
    assert kube.get("ConfigMap", "edited", namespace)["data"] == {"text": "B"}
    assert kube.get("ConfigMap", "dropped", namespace) is None
    assert project.plan() == set()
    assert [release["revision"] for release in helm.json("list", "-n", namespace, "-o", "json")] == ["2"]

    kube.patch("ConfigMap", "same", namespace, {"data": {"text": "by hand"}})
    assert project.plan() == {("repaired", "ConfigMap", "same")}


def test_only_limits_an_install_and_uninstall_asks_first(project, kube, helm, namespace):
    project.write(one={"password": "1"}, two={"password": "2"})
    assert "did you mean `two`" in project("install", "--only", "tow", check=False).stderr
    rows = json.loads(project("install", "--only", "two", "-o", "json").stdout)
    assert {row["name"]: row["status"] for row in rows}["two"] == "installed"
    assert helm("list", "-q", "-n", namespace).stdout.split() == ["two"]
    project("install")

    def answer(text):
        keyboard, terminal = os.openpty()
        os.write(keyboard, text)
        done = project("uninstall", stdin=terminal, check=False)
        os.close(keyboard)
        os.close(terminal)
        return done.returncode, helm("list", "-q", "-n", namespace).stdout.split()

    assert answer(b"\n") == (1, ["one", "two"])
    assert answer(b"y\n") == (0, [])
    assert kube.get("ConfigMap", "note", namespace) is None


def test_doctor_says_how_to_fix_a_missing_chart(gco, charts, tmp_path, name):
    charts.add_files(name, "1.0.0", {})
    entries = {release: {"repo_url": charts.url, "chart": release} for release in [name, "no-such-chart"]}
    (tmp_path / "charts.yaml").write_text(json.dumps({"charts": entries}))
    done = gco("doctor", "--local", "-o", "json", cwd=tmp_path, check=False)
    findings = {finding["check"]: finding for finding in json.loads(done.stdout)}
    assert done.returncode == 1
    assert [check for check, finding in findings.items() if finding["status"] != "ok"] == ["chart no-such-chart"]
    assert list(findings)[:3] == ["cluster", "catalog", f"chart {name}"]
    assert "repo_url" in findings["chart no-such-chart"]["fix"]


def test_a_plan_knows_the_kinds_that_an_earlier_chart_would_define(project):
    group = f"{project.namespace}.example.com"
    queue = {"apiVersion": f"{group}/v1", "kind": "Queue", "metadata": {"name": "jobs"}}
    entries = {}
    for name, document in (("operator", definition(group, "Queue")), ("user", queue)):
        write_chart(project.folder / name, {"templates/all.yaml": json.dumps(document)})
        entries[name] = {"chart": f"./{name}", "namespace": project.namespace}
    (project.folder / "charts.yaml").write_text(json.dumps({"version": 1, "charts": entries}))
    planned = project("plan", check=False)
    assert planned.returncode == 2, planned.stdout + planned.stderr
    assert f"+ Queue/{project.namespace}/jobs" in planned.stdout
