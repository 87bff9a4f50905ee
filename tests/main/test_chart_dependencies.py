"""Local charts get their dependencies by Chart.lock, and render as they do after `helm dependency build`."""

import shutil
import zipfile

import pytest
import yaml

from releases import parse_manifest, write_chart

TEMPLATE = """
apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ .Chart.Name }}"}
data: {version: "{{ .Chart.Version }}", colour: "{{ .Values.colour }}"}
"""
NOWHERE = "http://127.0.0.1:1"


class Project:
    """`web` depends on the published chart `name`, of which there are three versions."""

    def __init__(self, folder, gco, helm, charts, name):
        self.folder, self.gco, self.charts, self.name = folder / "project", gco, charts, name
        self.web = self.folder / "charts/web"
        self.helm_home = {"HELM_CONFIG_HOME": folder / "helm", "HELM_CACHE_HOME": folder / "helm"}
        self.helm = lambda *arguments: helm(*arguments, env=self.helm_home)
        self.publish("1.0.0", "1.1.0", "2.0.0")
        self.helm("repo", "add", "team", charts.url)

    def publish(self, *versions):
        for version in versions:
            self.charts.add_files(self.name, version, {"templates/a.yaml": TEMPLATE, "values.yaml": "colour: blue"})

    def remote(self, version="^1.0.0", **fields):
        return {"name": self.name, "version": version, "repository": self.charts.url, **fields}

    def chart(self, *dependencies, name="web", lock=False, values=None):
        folder = self.folder / "charts" / name
        write_chart(folder, TEMPLATE, name=name, dependencies=list(dependencies), values=values)
        self.catalog()
        if lock:
            self.helm("dependency", "update", folder)
            shutil.rmtree(folder / "charts")

    def catalog(self, **fields):
        entry = {"chart": "./charts/web", "namespace": self.name, "create_namespace": True, **fields}
        (self.folder / "charts.yaml").write_text(yaml.safe_dump({"version": 1, "charts": {"web": entry}}))

    def edit(self, old, new):
        (self.web / "Chart.yaml").write_text((self.web / "Chart.yaml").read_text().replace(old, new))

    def run(self, *arguments, **options):
        return self.gco("addons", *arguments, cwd=self.folder, **options)

    def objects(self, *flags):
        return by_name(self.run("check", "--show", *flags).stdout)

    def bundle(self, *flags):
        self.run("bundle", "--out", path := self.folder.parent / "bundle.zip", *flags)
        return path

    def refused(self):
        results = [self.run(command, check=False) for command in ("check", "bundle")]
        assert [result.returncode for result in results] == [1, 1]
        return " ".join(results[1].stderr.split())

    def files(self):
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}


def by_name(text):
    return {item["metadata"]["name"]: item["data"] for item in parse_manifest(text)}


@pytest.fixture
def project(tmp_path, gco, helm, charts, name):
    return Project(tmp_path, gco, helm, charts, name)


def test_locked_dependencies_render_as_helm_builds_them(project, kube, name):
    inner = {"name": "inner", "version": "1.x", "repository": "file://../inner"}
    project.chart(project.remote("~1.0.0", alias="deep"), name="inner", lock=True)
    project.chart(inner, name="shared", lock=True)
    project.chart(
        project.remote(),
        project.remote("2.x", alias="newer", repository="@team"),
        project.remote(alias="unused", condition="wanted"),
        {**inner, "name": "shared", "repository": "file://../shared"},
        values={"newer": {"colour": "red"}, "wanted": False},
        lock=True,
    )
    project.publish("1.0.1", "1.2.0", "2.1.0")
    before, ours, bundle = project.files(), project.objects(), project.bundle()
    assert bundle.read_bytes() == project.bundle().read_bytes()
    assert project.objects("--offline", "--catalog", bundle) == ours

    project.run("install", "--local", "--project", name)
    assert kube.get("ConfigMap", name, name)["data"]["version"] == "1.1.0"
    project.run("plan", "--local", "--project", name)
    assert project.files() == before

    for chart in ("inner", "shared", "web"):
        project.helm("dependency", "build", project.folder / "charts" / chart)
    assert ours == by_name(project.helm("template", "web", project.web).stdout)
    assert set(ours) == {"web", name, "newer", "shared", "inner", "deep"}

    # Now it is complete: nothing is downloaded or added.
    with zipfile.ZipFile(project.bundle("--mirror", NOWHERE)) as complete:
        on_disk = {str(path.relative_to(project.folder)): data for path, data in project.files().items()}
        expected = {path: data for path, data in on_disk.items() if path.startswith(("charts.yaml", "charts/web/"))}
        assert {path: complete.read(path) for path in complete.namelist()} == expected
    project.run("uninstall", "--local", "--project", name, "--yes")


def test_a_stale_archive_gives_way_to_the_locked_version(project, name):
    project.chart(project.remote(), lock=True)
    (project.web / "charts").mkdir()
    project.helm("pull", f"team/{name}", "--version", "1.0.0", "-d", project.web / "charts")
    done = project.run("check", "--show")
    assert by_name(done.stdout)[name]["version"] == "1.1.0" and f"{name}-1.0.0.tgz is not the version" in done.stderr


def test_what_no_lock_settles_is_refused(project, name):
    for version in ("^1.0.0", "1.0"):
        project.chart(project.remote(version))
        assert "is a range, and nothing locks it; run `gco helm dependency update`" in project.refused()
    project.chart(project.remote("1.0.0"))
    assert project.objects()[name]["version"] == "1.0.0"

    project.chart(project.remote(), lock=True)
    project.edit("^1.0.0", "^2.0.0")
    assert "./charts/web: its lock is out of sync" in project.refused()

    project.chart({"name": "web", "version": "1.0.0", "repository": "file://../loop"}, name="other")
    project.chart({"name": "other", "version": "1.0.0", "repository": "file://../other"})
    assert "there is no folder" in project.refused()
    (project.folder / "charts/loop").symlink_to("web")
    assert "depends on itself" in project.refused()


def test_a_mirror_serves_dependencies_and_offline_or_disabled_none_is_fetched(project, name):
    project.chart(project.remote("1.1.0", repository=NOWHERE))
    assert project.objects("--mirror", project.charts.url)[name]["version"] == "1.1.0"
    project.run("bundle", env={"GCO_MIRROR": project.charts.url})
    assert "dependencies not downloaded" in project.run("check", "--offline").stdout
    project.catalog(enabled=False)
    project.run("check")
    project.run("plan", "--local", "--project", name)
