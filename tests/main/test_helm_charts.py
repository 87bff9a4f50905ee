"""The `gco helm` commands that work on charts and repositories. Real Helm gives the expected results."""

import base64
import functools
import io
import tarfile

import pytest
import yaml

from bed.charts import archive
from bed.sources import FileServer
from releases import config_map, deployment, hook, resource, widget_crd, write_chart

LOGIN = ("--username", "ci", "--password", "hunter2")


@pytest.fixture
def env(tmp_path):
    return {"HELM_CONFIG_HOME": tmp_path / "config", "HELM_CACHE_HOME": tmp_path / "cache"}


@pytest.fixture
def ours(offline_gco, env, tmp_path):
    return functools.partial(offline_gco, "helm", env=env, cwd=tmp_path)


@pytest.fixture
def theirs(offline_helm, env, tmp_path):
    return functools.partial(offline_helm, env=env, cwd=tmp_path)


class Site:
    """A chart repository that wants a password."""

    def __init__(self, folder):
        folder.mkdir()
        self.folder, self.entries = folder, {}
        self.server = FileServer(folder, authorization="Basic " + base64.b64encode(b"ci:hunter2").decode())

    def publish(self, name, *versions):
        for version in versions:
            metadata, file = {"apiVersion": "v2", "name": name, "version": version}, f"{name}-{version}.tgz"
            files = {"Chart.yaml": yaml.safe_dump(metadata), "templates/a.yaml": yaml.safe_dump(config_map(name))}
            (self.folder / file).write_bytes(archive(name, files))
            self.entries.setdefault(name, []).append({**metadata, "urls": [file]})
        (self.folder / "index.yaml").write_text(yaml.safe_dump({"apiVersion": "v1", "entries": self.entries}))


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path / "site")
    site.publish("db", "1.0.0", "1.1.0", "2.0.0-rc.1")
    with site.server:
        yield site


def refusal(run, *arguments):
    done = run(*arguments, check=False)
    assert done.returncode == 1, done.stdout + done.stderr
    assert "hunter2" not in done.stdout + done.stderr
    return done.stderr


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_both_tools_share_the_repository_file(ours, theirs, site, env):
    file = env["HELM_CONFIG_HOME"] / "repositories.yaml"
    theirs("repo", "add", "first", site.server.url, *LOGIN)
    before = yaml.safe_load(file.read_text())
    before["later"] = before["repositories"][0]["later"] = "kept"
    file.write_text(yaml.safe_dump(before), encoding="utf-16")

    assert "401" in refusal(ours, "repo", "add", "second", site.server.url)
    ours("repo", "add", "second", site.server.url, *LOGIN[:2], "--password-stdin", input="hunter2\n")
    after = yaml.safe_load(file.read_text())
    assert {**after, "repositories": after["repositories"][:1]} == before
    assert file.stat().st_mode & 0o777 == 0o600
    assert ours("repo", "list", "-o", "json").stdout == theirs("repo", "list", "-o", "json").stdout
    assert ours("show", "chart", "first/db").stdout == theirs("show", "chart", "second/db").stdout
    assert "skipping" in ours("repo", "add", "first", site.server.url, *LOGIN).stdout
    assert "--force-update" in refusal(ours, "repo", "add", "first", site.server.url + "/other")
    assert "without /" in refusal(ours, "repo", "add", "../up", site.server.url, *LOGIN)

    site.publish("db", "1.2.0")
    assert "repo update first" in refusal(ours, "template", "first/db", "--version", "1.2.0")
    ours("repo", "update")
    assert "version: 1.2.0" in ours("show", "chart", "first/db").stdout
    assert "version: 2.0.0-rc.1" in ours("show", "chart", "first/db", "--devel").stdout
    ours("repo", "remove", "first")
    assert "repo add first" in refusal(ours, "pull", "first/db")
    assert names(env["HELM_CACHE_HOME"] / "repository") == ["second-index.yaml"]

    file.write_text("repositories:\n- password: *hunter2\n")
    assert "line 2" in refusal(ours, "repo", "add", "third", site.server.url, *LOGIN)
    assert "hunter2" in file.read_text()


def test_each_tool_accepts_the_others_lock(ours, theirs, site, tmp_path):
    ours("repo", "add", "team", site.server.url, *LOGIN)
    write_chart(tmp_path / "common", config_map("common"), name="common", version="0.3.0")
    imports = ["data", {"parent": "p", "child": "c"}]
    dependencies = [
        {"name": "db", "version": ">=1.0.0 <2", "repository": "@team", "tags": ["a&b"], "import-values": imports},
        {"name": "db", "version": "1.0.0", "repository": site.server.url, "alias": "old", "condition": "old.on"},
        {"name": "common", "version": "0.x", "repository": "file://../common"},
        {"name": "own", "version": "^1"},
    ]
    own = {"charts/own/Chart.yaml": {"apiVersion": "v2", "name": "own", "version": "1.5.0"}}
    mine, other = (write_chart(tmp_path / name, files=own, dependencies=dependencies) for name in ("mine", "other"))
    ours("dependency", "update", mine)
    theirs("dependency", "update", other)
    locks = [{**yaml.safe_load((chart / "Chart.lock").read_text()), "generated": ""} for chart in (mine, other)]
    assert locks[0] == locks[1]
    assert names(mine / "charts") == names(other / "charts")
    statuses = [row.split()[-1] for row in ours("dependency", "list", mine).stdout.splitlines()]
    assert statuses == ["STATUS", "ok", "ok", "ok", "unpacked"]

    site.publish("db", "1.2.0")
    (other / "charts/db-1.1.0.tgz").unlink()
    ours("dep", "build", other)
    theirs("dep", "build", mine)
    assert names(mine / "charts") == names(other / "charts")

    # Helm would delete this archive.
    by_hand = archive("extra", {"Chart.yaml": "{apiVersion: v2, name: extra, version: 1.0.0}"})
    (mine / "charts/extra-1.0.0.tgz").write_bytes(by_hand)
    ours("dep", "up", mine)
    expected = ["common-0.3.0.tgz", "db-1.0.0.tgz", "db-1.2.0.tgz", "extra-1.0.0.tgz", "own"]
    assert names(mine / "charts") == expected
    lock = (mine / "Chart.lock").read_text()
    ours("dep", "up", mine)

    metadata = mine / "Chart.yaml"
    metadata.write_text(metadata.read_text().replace("0.x", "9.x"))
    assert "out of sync" in refusal(ours, "dep", "build", mine)
    assert "common 9.x" in refusal(ours, "dep", "up", mine)
    assert (names(mine / "charts"), (mine / "Chart.lock").read_text()) == (expected, lock)


def test_helm_reads_a_package_and_shows_the_same(ours, theirs, tmp_path):
    write_chart(tmp_path / "common", config_map("common"), name="common", crds=[widget_crd("b.test")])
    files = {"README.md": "# Hi\n", ".helmignore": "*.key\n", "a.key": "x", f"files/{'long' * 40}": "x"}
    files["values.yaml"] = "# A comment\na: 1\n"
    dependencies = [{"name": "common", "version": "1.0.0", "repository": "file://../common"}]
    templates = config_map("a", version="{{ .Chart.Version }} {{ .Chart.AppVersion }}"), hook(config_map("h"), "test")
    chart = write_chart(
        tmp_path / "app", *templates, crds=[widget_crd("a.test")], files=files, dependencies=dependencies
    )
    assert "dependency build" in refusal(ours, "package", chart)
    assert "semantic version" in refusal(ours, "package", chart, "-u", "--version", "../1")

    flags = ("--version", "2.0.0+b", "--app-version", "1.10")
    assert ours("package", chart, *flags, "-d", "dist").stdout == theirs(
        "package", chart, *flags, "-d", "./dist2"
    ).stdout.replace("dist2", "dist")
    mine, other = "dist/sample-2.0.0+b.tgz", "dist2/sample-2.0.0+b.tgz"
    assert theirs("template", mine, "--include-crds").stdout == theirs("template", other, "--include-crds").stdout
    with tarfile.open(tmp_path / mine) as packed:
        assert "sample/a.key" not in packed.getnames()
        assert f"sample/files/{'long' * 40}" in packed.getnames()
    for part in ("all", "values", "crds"):
        assert ours("show", part, other).stdout == theirs("show", part, mine).stdout, part

    for run, folder in ((ours, "ours"), (theirs, "theirs")):
        run("template", chart, "--include-crds", "--output-dir", folder)
    written = [
        {path.relative_to(root): path.read_text() for path in root.rglob("*.yaml")}
        for root in (tmp_path / "ours", tmp_path / "theirs")
    ]
    assert len(written[0]) == 5
    assert written[0] == written[1]


def test_pull_stays_in_its_folder_and_replaces_no_folder(ours, site, tmp_path):
    source = ("--repo", site.server.url, *LOGIN)
    ours("pull", "db", *source, "--version", "1.0", "-d", "out")
    assert (tmp_path / "out/db-1.0.0.tgz").read_bytes() == (site.folder / "db-1.0.0.tgz").read_bytes()
    ours("pull", "db", *source, "--untar", "-d", "out")
    (tmp_path / "out/db/Chart.yaml").write_text("edited")
    assert "already exists" in refusal(ours, "pull", "db", *source, "--untar", "--untardir", "out")
    assert (tmp_path / "out/db/Chart.yaml").read_text() == "edited"

    metadata = "{apiVersion: v2, name: %s, version: 1.0.0}"
    linked = io.BytesIO()
    with tarfile.open(fileobj=linked, mode="w:gz") as tar:
        link = tarfile.TarInfo("x/link")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
        tar.addfile(link)
    for content, cause in [
        (archive("x", {"Chart.yaml": metadata % "x", "../../escaped": "x"}), "outside the chart"),
        (archive("x", {"Chart.yaml": metadata % "../escaped"}), "must not be a path"),
        (archive("x", {"Chart.yaml": metadata % "x", "a": "", "a/b": ""}), "cannot write"),
        (linked.getvalue(), "outside the chart"),
    ]:
        (site.folder / "x.tgz").write_bytes(content)
        assert cause in refusal(ours, "pull", f"{site.server.url}/x.tgz", *LOGIN, "--untar", "-d", "out")
    assert names(tmp_path / "out") == ["db", "db-1.0.0.tgz"]
    assert not list(tmp_path.rglob("escaped"))


def test_lint_fails_the_charts_that_helm_fails(ours, theirs, tmp_path):
    good = config_map("a")
    schema = '{"properties": {"port": {"type": "integer"}}}'
    subchart = {"charts/sub/Chart.yaml": {"apiVersion": "v2", "name": "sub", "version": "1.0.0"}}
    cases = {
        "good": ([deployment("web")], {}),
        "required": ([config_map("a", b='{{ required "give b" .Values.b }}{{ fail "no" }}')], {}),
        "library": ([], {"type": "library", "files": {"templates/_a.tpl": ""}}),
        "syntax": (["{{ if }}"], {}),
        "yaml": (["a: b: c"], {}),
        "joined": ([yaml.safe_dump(good) + "---" + yaml.safe_dump(config_map("b"))], {}),
        "commented": ([yaml.safe_dump(good) + "---# b\n" + yaml.safe_dump(config_map("b"))], {}),
        "name": ([config_map("Upper")], {}),
        "indent": (["  kind: ConfigMap\n  metadata: {name: a}"], {}),
        "deprecated": ([resource("batch/v1beta1", "CronJob", "a")], {}),
        "selector": ([resource("apps/v1", "Deployment", "a")], {}),
        "extension": ([good], {"files": {"templates/a.conf": ""}}),
        "schema": ([good], {"files": {"values.schema.json": schema}}),
        "number": ([good], {"appVersion": 1.1}),
        "loose": ([good], {"version": "v1.0"}),
        "unknown": ([good], {"owner": "me"}),
        "email": ([good], {"maintainers": [{"name": "me", "email": "me"}]}),
        "missing": ([good], {"dependencies": [{"name": "sub", "version": "1.0.0"}]}),
        "unlisted": ([good], {"files": subchart}),
        "crds": ([good], {"crds": [good]}),
    }
    for name, (templates, options) in cases.items():
        write_chart(tmp_path / name, *templates, **options)
    (tmp_path / "values.yaml").write_text("port: http\n")

    def worst(done):
        parts = done.stdout.split("==> Linting ")[1:]
        return {part.split()[0]: "[ERROR]" in part or ("[WARNING]" in part and "warning") for part in parts}

    for flags in ((), ("--strict", "-f", "values.yaml")):
        mine, other = (run("lint", *cases, *flags, check=False) for run in (ours, theirs))
        assert worst(mine) == worst(other)
        assert mine.returncode == 1
        assert mine.stderr.split(": ")[-1] == other.stderr.split(": ")[-1]
    assert ours("lint", "good").stdout == theirs("lint", "good").stdout
    assert ours("lint", "good", "--quiet").stdout == ""


def test_what_is_left_out_says_what_to_use(ours):
    assert "ECR needs no login" in refusal(ours, "registry", "login", "example.test")
    assert "kubeconfig" in refusal(ours, "--kube-token", "hunter2", "list")
    assert "--ca-file" in refusal(ours, "pull", "x", "--insecure-skip-tls-verify")
    assert "--cascade=background" in refusal(ours, "uninstall", "x", "--cascade", "orphan")
    assert "true or false" in refusal(ours, "uninstall", "x", "--dry-run=perhaps")
    assert "unexpected argument" in refusal(ours, "list", "--force-conflicts")
    assert ours("--qps", "5", "version", "--short", "--client").stdout.startswith("v4.2.0+gco.")
    assert ours("version", "--template", "<{{.Version}}>").stdout.startswith("<v4.2.0")
    assert ours("upgrade", "--help").stdout.count("\nOptions:") == 1
