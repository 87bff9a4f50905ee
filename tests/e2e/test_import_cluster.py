"""`gco addons import` of releases that real Helm installed. The imported project must change nothing."""

import base64
import gzip
import json
import sys

import pytest
import yaml

from bed.sources import registry
from releases import config_map, decode_record, deployment, hook, resource, widget_crd, write_chart

SETTINGS = """
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data:
  values: {{ toJson .Values | quote }}
  limit: "{{ .Values.limit }}"
"""
GENERATED = """
apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}}
stringData: {key: {{ randAlphaNum 12 | quote }}}
"""
POST_RENDERER = """
import sys, yaml
objects = [found for found in yaml.safe_load_all(sys.stdin) if found]
for found in objects:
    found["metadata"]["labels"] = {{"team": "shop", **{labels}}}
    # As Kustomize does.
    if not found["metadata"].get("annotations"):
        found["metadata"].pop("annotations", None)
    if found["kind"] == "Deployment":
        containers = found["spec"]["template"]["spec"]["containers"]
        containers[0]["image"] = "mirror.example.test/app:1"
        containers.insert(0, {{"name": "proxy", "image": "example.test/proxy:1"}})
    if found["kind"] == "Secret":
        found["stringData"]["injected"] = "hush-injected ((var:x))"
    if found["metadata"]["name"] == "renamed":
        found["metadata"]["name"] = "prod-renamed"
yaml.safe_dump_all([found for found in objects if found["metadata"]["name"] != "dropped"] + {added}, sys.stdout)
"""


class Site:
    """A namespace to install in, and a folder to import into."""

    def __init__(self, gco, kube, namespace, folder):
        self.gco, self.kube, self.namespace, self.folder = gco, kube, namespace, folder
        self.project = folder / "project"
        # No repositories that other tests have added.
        self.env = {"HELM_CONFIG_HOME": folder / "config", "HELM_CACHE_HOME": folder / "cache"}

    def chart(self, *templates, name="sample", **options):
        return write_chart(self.folder / name, *templates, name=name, **options)

    def install(self, helm, release, chart, *flags, **options):
        return helm("upgrade", "--install", release, chart, "-n", self.namespace, *flags, **options)

    def post_renderer(self, helm, labels=None, added=()):
        """The flag and the environment. Helm 3 takes a program, and Helm 4 a plugin."""
        program = self.folder / "plugins/edit/edit"
        program.parent.mkdir(parents=True)
        program.write_text(f"#!{sys.executable}" + POST_RENDERER.format(labels=labels or {}, added=list(added)))
        program.chmod(0o755)
        if helm("version", "--short").stdout.startswith("v3"):
            return f"--post-renderer={program}", {}
        plugin = {"apiVersion": "v1", "type": "postrenderer/v1", "name": "edit", "version": "1.0.0"}
        plugin |= {"runtime": "subprocess", "runtimeConfig": {"platformCommand": [{"command": str(program)}]}}
        (program.parent / "plugin.yaml").write_text(yaml.safe_dump(plugin))
        return "--post-renderer=edit", {"HELM_PLUGINS": self.folder / "plugins"}

    def attempt(self, *flags, env=None, **options):
        arguments = ("addons", "import", self.project, "-n", self.namespace, *flags)
        return self.gco(*arguments, env=self.env | (env or {}), **options)

    def imported(self, *flags, **options):
        return json.loads(self.attempt(*flags, "-o", "json", **options).stdout)

    def read(self, path="charts.yaml"):
        return yaml.safe_load((self.project / path).read_text())

    def run(self, command, *flags, **options):
        return self.gco("addons", command, "--local", "--project", self.namespace, *flags, cwd=self.project, **options)

    def state(self, *others):
        """Which revisions and pods there are."""
        found = [self.kube.list(kind, ns) for kind in ("Secret", "Pod") for ns in (self.namespace, *others)]
        return {(item["metadata"]["name"], item["metadata"]["uid"]) for items in found for item in items}

    def assert_nothing_changes(self, *others):
        before = self.state(*others)
        self.gco("addons", "check", cwd=self.project)
        assert "no changes" in self.run("plan").stdout
        self.run("install")
        assert self.state(*others) == before


@pytest.fixture
def site(gco, kube, namespace, tmp_path):
    made = Site(gco, kube, namespace, tmp_path)
    yield made
    gco("addons", "uninstall", "--local", "--project", namespace, "--yes")


@pytest.fixture(params=["helm3", "helm"])
def any_helm(request):
    return request.getfixturevalue(request.param)


def notes(report, kind):
    return "\n".join(f"{note['subject']}: {note['message']}" for note in report[kind])


def test_values_and_charts_of_both_helms_in_two_namespaces(site, helm, helm3, kube, audit, group):
    files = {"values.schema.json": '{"type": "object"}', "files/blob": b"\xff\x00"}
    templates = SETTINGS, GENERATED, deployment("web"), hook(config_map("note"), "pre-install,pre-upgrade")
    chart = site.chart(*templates, values={"gone": 1, "unset": None}, files=files, crds=[widget_crd(group)])
    values = {"gone": None, "tag": "1.10", "on": "yes", "limit": 5000000, "ratio": 0.5, "text": "a\n\n  b\n\n"}
    values |= {"((var:key))": "((output:x)) ((var::y))", "auth": {"password": "hush-1", "existingSecret": "db"}}
    (site.folder / "values.json").write_text(json.dumps(values))
    other = f"{site.namespace}-b"
    try:
        site.install(helm3, "web", chart, "-f", site.folder / "values.json", "--wait", "--skip-crds")
        helm("install", "web", chart, "-n", other, "--create-namespace", "--set", "limit=3", "--wait", "--skip-crds")
        site.install(helm, "helm-validation", site.chart(config_map("reserved"), name="small"))

        mark = audit.mark()
        done = site.attempt("-n", other)
        assert audit.writes(mark) == []
        first, second, third = f"{site.namespace}-web", f"{other}-web", f"{site.namespace}-helm-validation"
        entries = site.read()["charts"]
        assert list(entries) == [first, second, third]
        assert entries[first] == {
            "release": "web",
            "namespace": site.namespace,
            "chart": "./charts/sample",
            "crds": "skip",
            "values": [f"values/{first}.yaml"],
        }
        assert (site.project / "charts/sample/files/blob").read_bytes() == b"\xff\x00"
        written = {key: value for key, value in values.items() if key != "((var:key))"}
        written["((var::key))"] = "((output::x)) ((var:::y))"
        assert site.read(f"values/{first}.yaml") == written

        assert f"values/{first}.yaml: auth.password looks like a secret" in done.stdout
        assert "hush-1" not in done.stdout + done.stderr
        assert "existingSecret" not in done.stdout
        modes = [(site.project / f"values/{key}.yaml").stat().st_mode & 0o044 for key in (first, second)]
        assert modes[0] == 0 != modes[1]
        site.assert_nothing_changes(other)
    finally:
        kube.delete("Namespace", other)


def test_a_post_rendered_release_keeps_its_changes(site, any_helm):
    maps = config_map("dropped"), config_map("renamed"), config_map("one"), config_map("two")
    maps[-1]["metadata"]["annotations"] = None
    chart = site.chart(GENERATED, deployment("web"), hook(config_map("note"), "pre-upgrade"), *maps)
    flag, env = site.post_renderer(any_helm)
    site.install(any_helm, "web", chart, flag, "--wait", env=env)

    report = site.imported()
    assert "`patches` now reproduce" in notes(report, "warnings")
    (secret,) = report["secrets"]
    assert "hush-injected" in (site.project / secret["file"]).read_text()
    assert "hush-injected" not in json.dumps(report) + (site.project / "charts.yaml").read_text()
    site.assert_nothing_changes()

    # The patches outlast an edit.
    pods = site.kube.list("Pod", site.namespace)
    (site.project / "charts/sample/templates/new.yaml").write_text(yaml.safe_dump(config_map("new")))
    site.run("install")
    assert site.kube.get("ConfigMap", "new", site.namespace)
    assert site.kube.list("Pod", site.namespace) == pods


def test_objects_that_a_post_renderer_added_survive_and_flux_is_named(site, helm3):
    added = [resource("v1", "ServiceAccount", "extra", {"note": "{{NO_PLACEHOLDER}}"})]
    flag, _ = site.post_renderer(helm3, labels={"helm.toolkit.fluxcd.io/name": "web"}, added=added)
    site.install(helm3, "web", site.chart(deployment("web")), flag, "--wait")
    extra, pods = site.kube.get("ServiceAccount", "extra", site.namespace), site.kube.list("Pod", site.namespace)

    warnings = notes(site.imported(), "warnings")
    assert "ServiceAccount/extra" in warnings
    assert "Flux manages it" in warnings
    assert site.read()["charts"]["web"]["retain"]
    site.run("install")
    after = site.kube.get("ServiceAccount", "extra", site.namespace)["metadata"]
    assert (after["uid"], after["annotations"]["note"]) == (extra["metadata"]["uid"], "{{NO_PLACEHOLDER}}")
    assert site.kube.list("Pod", site.namespace) == pods
    assert "no changes" in site.run("plan").stdout


def test_an_integer_from_set_renders_as_it_did(site, helm):
    chart = site.chart(SETTINGS.replace("toJson .Values", "toJson .Values.size"))
    site.install(helm, "web", chart, "--set", "limit=1000000,size=2000000")
    data = site.kube.get("ConfigMap", "web", site.namespace)["data"]

    assert "limit in quotes" in notes(site.imported(), "warnings")
    assert site.read("values/web.yaml") == {"limit": "1000000", "size": 2000000}
    site.run("install")
    assert site.kube.get("ConfigMap", "web", site.namespace)["data"] == data


@pytest.fixture
def umbrella(site, helm, name):
    chart = site.chart(
        deployment("web"), name=name, dependencies=[{"name": "db", "version": "1.0.0", "alias": "store"}]
    )
    write_chart(chart / "charts/db", SETTINGS, name="db", values={"limit": 1})
    site.install(helm, "web", chart, "--set", "store.limit=2", "--wait")
    return chart


def test_a_chart_with_subcharts_is_left_to_fill_in(site, umbrella, charts):
    assert "it has subcharts" in notes(site.imported(), "to_fill_in")
    catalog, before = site.project / "charts.yaml", site.state()
    line = catalog.read_text().splitlines().index("  web:") + 1
    for done in site.gco("addons", "check", cwd=site.project, check=False), site.run("install", check=False):
        assert done.returncode == 1
        assert f"charts.yaml:{line}" in done.stderr
        assert "repo_url" in done.stderr
    assert site.state() == before

    charts.add(umbrella)
    catalog.write_text(catalog.read_text().replace("FILL-IN", charts.url))
    site.assert_nothing_changes()


@pytest.mark.parametrize("way", ["--repo", "--chart", "helm repo add", "GCO_MIRROR"])
def test_a_chart_with_subcharts_is_found(site, umbrella, charts, helm, way):
    charts.add(umbrella)
    if way == "helm repo add":
        helm("repo", "add", "team", charts.url, env=site.env)
    flags = {"--repo": (way, charts.url), "--chart": (way, umbrella)}.get(way, ())
    report = site.imported(*flags, env={way: charts.url} if way == "GCO_MIRROR" else {})
    assert report["to_fill_in"] + report["warnings"] == []
    assert site.read()["charts"]["web"].get("repo_url") == (None if way == "--chart" else charts.url)
    assert "no changes" in site.run("plan").stdout


def test_a_chart_is_found_in_the_registry_that_has_it(site, umbrella, helm, name):
    helm("package", umbrella, "-d", site.folder)
    (site.folder / "registry").mkdir()
    with registry(site.folder / "registry") as port:
        url = f"oci://127.0.0.1:{port}/team"
        helm("push", site.folder / f"{name}-1.0.0.tgz", url, "--plain-http")
        site.imported("--repo", f"{url}/other", "--repo", url)
        assert site.read()["charts"]["web"]["repo_url"] == url
        assert "no changes" in site.run("plan").stdout


def test_a_published_chart_with_other_templates_is_not_taken(site, helm, charts, name):
    charts.add(site.chart(config_map("theirs"), name=name))
    site.install(helm, "web", site.chart(config_map("ours"), name=name))
    site.imported("--repo", charts.url)
    assert site.read()["charts"]["web"]["chart"] == f"./charts/{name}"


def test_releases_in_other_states_are_reported(site, helm, kubectl):
    chart, bad = site.chart(SETTINGS), write_chart(site.folder / "bad", config_map("Not_A_Name"))
    site.install(helm, "failed", chart, "--set", "limit=1")
    assert site.install(helm, "failed", bad, "--set", "limit=2", check=False).returncode
    assert site.install(helm, "never", bad, check=False).returncode
    site.install(helm, "gone", chart)
    helm("uninstall", "gone", "-n", site.namespace, "--keep-history")
    site.install(helm, "edited", chart)
    kubectl("patch", "configmap", "edited", "-n", site.namespace, "-p", '{"data": {"limit": "9"}}')
    site.install(helm, "stuck", site.chart(deployment("stuck", nodeSelector={"no": "node"}), name="stuck"))

    report = site.imported()
    assert report["entries"] == ["failed", "edited", "stuck"]
    assert site.read("values/failed.yaml") == {"limit": 1}
    assert notes(report, "not_carried_over").splitlines() == [
        f"{site.namespace}/gone: it has no deployed revision; revision 1 is uninstalled",
        f"{site.namespace}/never: it has no deployed revision; revision 1 is failed",
    ]
    for expected in "failed: revision 2 is failed", "edited: the first run undoes edits", "stuck: not ready":
        assert expected in notes(report, "warnings")
    site.run("install", timeout=60)

    site.project = site.folder / "again"
    assert f"edited: the gco project {site.namespace} installs it" in notes(site.imported(), "warnings")


def test_a_record_cannot_write_outside_the_folder_or_move_a_release(site, helm, kube):
    chart = site.chart(SETTINGS)
    edits = {
        "escape": lambda record: record["chart"].update(files=[{"name": "../../../escaped", "data": "eA=="}]),
        "elsewhere": lambda record: record.update(namespace="another"),
        "damaged": lambda record: record.update(version="hush"),
    }
    for release, edit in edits.items():
        site.install(helm, release, chart)
        secret = f"sh.helm.release.v1.{release}.v1"
        record = decode_record(kube.get("Secret", secret, site.namespace))
        edit(record)
        stored = base64.b64encode(base64.b64encode(gzip.compress(json.dumps(record).encode()))).decode()
        kube.patch("Secret", secret, site.namespace, {"data": {"release": stored}})

    report = site.imported()
    assert report["files"] == ["charts.schema.json", "charts.yaml"]
    assert not (site.folder / "escaped").exists()
    assert "is not a path inside" in notes(report, "to_fill_in")
    damaged, elsewhere = notes(report, "not_carried_over").splitlines()
    assert "cannot be read" in damaged
    assert "storageNamespace" in elsewhere


def test_a_refused_import_writes_nothing(site, helm, charts):
    assert "has no Helm release" in site.attempt(check=False).stderr
    site.install(helm, "web", site.chart(SETTINGS), "--set", "limit=1")
    assert "--repo" in site.attempt("--repo", f"{charts.url}/mistyped", check=False).stderr
    assert not site.project.exists()

    (site.project / "values").mkdir(parents=True)
    (site.project / "values/web.yaml").write_text("mine")
    assert "web.yaml exists, so nothing was written" in site.attempt(check=False).stderr
    assert [path.name for path in site.project.rglob("*")] == ["values", "web.yaml"]
    assert (site.project / "values/web.yaml").read_text() == "mine"

    (site.project / "values").rename(site.folder / "outside")
    (site.folder / "outside/web.yaml").unlink()
    (site.project / "values").symlink_to(site.folder / "outside")
    assert site.attempt(check=False).returncode == 1
    assert list((site.folder / "outside").iterdir()) == []
