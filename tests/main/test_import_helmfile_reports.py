"""What an import of a helmfile reports, leaves alone and refuses. tests/e2e compares its results with helmfile's."""

import codecs
from pathlib import Path

import pytest

from bed.commands import Command
from helmfiles import Imported, imported, write_files

SECRET = "hunter2-do-not-copy"
OTHER = "  - {name: other, chart: ./mirror}\n"


def with_web(folder: Path, fields: str, before: str = "", files: dict[str, str] | None = None) -> Imported:
    text = f"{before}releases:\n{OTHER}  - {{name: web, chart: ./mirror, {fields}}}\n"
    file = write_files(folder / "team", {"helmfile.yaml.gotmpl": text, **(files or {})})
    return imported(file, folder / "project", env={"TOKEN": SECRET})


@pytest.mark.parametrize(
    ("fields", "values", "cause"),
    [
        ("secrets: [s.yaml]", "", "`secrets` are not decrypted"),
        ("postRenderer: ./run", "", "`postRenderer` is not applied"),
        ("transformers: [t.yaml]", "", "`transformers` is not applied"),
        ("reuseValues: true", "", "`reuseValues`"),
        ("dependencies: [{chart: a/b}]", "", "`dependencies`"),
        ("newInHelmfile: 1", "", "`newInHelmfile` is not a key that gco knows"),
        ("hooks: [{events: [prepare], command: touch, args: [ran]}]", "", "`prepare` hook"),
        ("kubeContext: elsewhere", "", "`kubeContext`"),
        ("set: [{name: account, value: 123456789012}]", "", "1e+06"),
        ("values: ['git::file:///nowhere@values.yaml']", "", "remote file"),
        ("values: [{a: 'ref+file://token'}]", "", "`ref+` reference"),
        ('version: {{ env "TOKEN" | default "1.0.0" }}', "", "`version` depends on the environment variable TOKEN"),
        ('installed: {{ requiredEnv "TOKEN" }}', "", "`installed` depends on the environment variable TOKEN"),
        ("", 'a: {{ exec "touch" (list "ran") }}', "the result of `exec`"),
        ("", 'a: 1\n{{ envExec dict "touch" (list "ran") }}\nb: 2', "the result of `envExec`"),
        ("", 'a: {{ requiredEnv "TOKEN" | b64enc }}', "passes the environment variable TOKEN to `b64enc`"),
        ("", '{{ if env "TOKEN" }}a: 1{{ end }}', "TOKEN to `if`"),
        ("", 'a: {{ eq (env "TOKEN") "x" }}', "TOKEN to `eq`"),
        ("", '{{ requiredEnv "TOKEN" }}: 1', "a key in v.yaml.gotmpl"),
        ("", 'a: {{ (exec "touch" (list "ran") | fromYaml).a }}', "`exec` to `fromYaml`"),
        ("", "a: {{ randAlphaNum 8 }}", "`randAlphaNum`"),
    ],
)
def test_a_release_that_would_render_differently_is_left_alone(
    tmp_path: Path, fields: str, values: str, cause: str
) -> None:
    project = with_web(tmp_path, fields or "values: [v.yaml.gotmpl]", files={"v.yaml.gotmpl": values})

    assert any(
        note.startswith("helmfile.yaml.gotmpl: web: ") and cause in note for note in project.notes("not_carried_over")
    )
    assert project.notes("to_fill_in")[-1].startswith("web: is disabled")
    assert project.catalog["charts"]["web"].items() >= {"enabled": False, "retain": True}.items()
    assert "INCOMPLETE" in project.text
    assert list(project.values()) == ["other"]
    assert SECRET not in project.text
    assert "gcoinput" not in project.text
    assert not list(tmp_path.rglob("ran"))


def test_a_doubt_about_the_whole_file_holds_back_all_of_its_releases(tmp_path: Path) -> None:
    project = with_web(tmp_path, "", before='{{ if env "CI" }}helmDefaults: {wait: true}{{ end }}\n')

    assert project.values() == {}
    assert [note["subject"] for note in project.report["to_fill_in"]] == ["other", "web"]


def test_an_environments_secrets_hold_back_only_the_releases_that_use_them(tmp_path: Path) -> None:
    before = "environments: {dev: {values: [{db: {password: dev}}]}, prod: {secrets: [s.yaml]}}\n---\n"
    files = {"s.yaml": f"db: {{password: {SECRET}}}\nsops: {{mac: x}}", "v.yaml.gotmpl": "p: {{ .Values.db.password }}"}

    project = with_web(tmp_path, "values: [v.yaml.gotmpl]", before, files)

    assert project.values("dev")["web"]["p"] == "dev"
    assert list(project.values("prod")) == ["other"]
    assert any(note.endswith("a secret in s.yaml (in prod)") for note in project.notes("not_carried_over"))
    assert SECRET not in project.text


def test_what_changes_no_object_is_listed_and_the_release_stays_enabled(tmp_path: Path) -> None:
    project = with_web(tmp_path, "force: true, verify: false, hooks: [{events: [presync], command: touch}]")

    assert [note.split("`")[1] for note in project.notes("not_carried_over")] == ["force", "hooks"]
    assert list(project.values()) == ["other", "web"]


def test_a_required_variable_must_be_given(tmp_path: Path) -> None:
    project = with_web(tmp_path, 'values: [{token: "{{ requiredEnv "TOKEN" }}"}]')

    assert project.catalog["variables"] == {"TOKEN": None}
    assert SECRET not in project.text
    assert "the variable `TOKEN` has no value" in project.check(None, check=False).stderr
    assert project.values(None, "--var", "TOKEN=given")["web"]["token"] == "given"


def test_sources_lose_their_logins_and_unknown_ones_must_be_filled_in(tmp_path: Path) -> None:
    text = f"""
        repositories:
          - {{name: a, url: "https://ci:{SECRET}@127.0.0.1:1/charts"}}
          - {{name: b, url: "127.0.0.1:1/charts", oci: true, plainHttp: true, username: ci, password: {SECRET}}}
        releases:
          - {{name: a, chart: a/web, version: 1.10}}
          - {{name: b, chart: b/web, devel: true}}
          - {{name: c, chart: unknown/web}}
          - {{name: d, chart: "git+https://ci:{SECRET}@127.0.0.1:1/repo@charts/web?ref=v1"}}
          - {{name: e, chart: ./plain}}
    """
    project = imported(write_files(tmp_path / "team", {"helmfile.yaml": text, "plain/a.yaml": ""}), tmp_path / "new")

    sources = {key: (entry["repo_url"], entry.get("version")) for key, entry in project.catalog["charts"].items()}
    assert sources == {
        "a": ("https://127.0.0.1:1/charts", "1.10"),
        "b": ("oci://127.0.0.1:1/charts", ">0.0.0-0"),
        "c": ("FILL-IN", None),
        "d": ("FILL-IN", None),
    }
    assert [note["subject"][-1] for note in project.report["not_carried_over"]] == ["a", "b", "e"]
    assert [note["subject"] for note in project.report["to_fill_in"]] == ["c", "d"]
    assert SECRET not in project.text


def test_helmfiles_defaults_hold_and_not_gcos(tmp_path: Path) -> None:
    before = "helmDefaults: {historyMax: 3, kubeContext: kind}\n"
    project = with_web(tmp_path, "atomic: true, waitForJobs: true, timeout: 90, createNamespace: false", before)

    shared = {"chart": "./charts/mirror", "history_max": 3}
    own = {"atomic": True, "wait_for_jobs": True, "wait_timeout": "90s", "create_namespace": False}
    assert project.catalog["charts"] == {"other": shared | {"wait": False, "wait_timeout": "5m"}, "web": shared | own}
    assert "--context kind" in project.notes("warnings")[0]


def test_only_installed_false_uninstalls(tmp_path: Path) -> None:
    text = """
        environments:
          dev: {values: [{x: {enabled: true}}]}
          prod: {values: [{x: {enabled: false}}], kubeContext: "arn:aws:eks:eu-west-1:111122223333:cluster/shop"}
        ---
        releases:
          - {name: removed, namespace: {{ .Environment.Name }}, chart: ./mirror, installed: {{ .Values.x.enabled }}}
          - {name: conditional, chart: ./mirror, condition: x.enabled}
          {{- if .Values.x.enabled }}
          - {name: absent, chart: ./mirror}
          {{- end }}
          - {name: last, chart: ./mirror, needs: [conditional]}
    """
    project = imported(write_files(tmp_path / "team", {"helmfile.yaml.gotmpl": text}), tmp_path / "new")

    entries, prod = project.catalog["charts"], project.catalog["environments"]["prod"]
    merged = {key: entry | prod["charts"].get(key, {}) for key, entry in entries.items()}
    states = {key: (entry.get("enabled", True), entry.get("retain", False)) for key, entry in merged.items()}
    assert states == {
        "removed": (False, False),
        "conditional": (False, True),
        "absent": (False, True),
        "last": (True, False),
    }
    assert merged["removed"]["namespace"] == "prod"
    assert (prod["cluster"], prod["region"]) == ("shop", "eu-west-1")
    assert (len(project.values("dev")), list(project.values("prod")), list(project.values())) == (
        4,
        ["last"],
        ["removed", "last"],
    )


def test_a_helmfile_that_takes_any_environment_is_told_which(tmp_path: Path) -> None:
    text = "environments: { {{ .Environment.Name }}: {values: [{{ .Environment.Name }}.yaml]}}\n---\nreleases:\n"
    text += "  - {name: web, chart: ./mirror, values: [{n1: {{ .Values.n1 }}}]}"
    file = write_files(tmp_path / "team", {"helmfile.yaml.gotmpl": text, "a.yaml": "n1: 1", "b.yaml": "n1: 2"})

    assert (
        "give yours with --env" in Command("gco")("addons", "import", tmp_path, "--helmfile", file, check=False).stderr
    )
    project = imported(file, tmp_path / "new", "--env", "a,b")
    assert [project.values(name)["web"]["n1"] for name in "ab"] == [1, 2]


def test_beside_its_helmfile_a_project_uses_the_files_in_place(tmp_path: Path) -> None:
    text = "releases: [{name: web, chart: ./mirror, values: [v/a.yaml, v/a.yaml.gotmpl]}]"
    files = {"helmfile.yaml": text, "v/a.yaml": "a: 1", "v/a.yaml.gotmpl": "b: {{ add 1 1 }}"}

    project = imported(write_files(tmp_path, files), tmp_path)

    assert project.report["files"] == ["charts.schema.json", "charts.yaml", "v/a-2.yaml"]
    assert project.values() == {"web": {"own": "default", "a": 1, "b": 2}}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_read_the_same(tmp_path: Path, encoding: str) -> None:
    files = {
        "helmfile.yaml.gotmpl": "values: [s.yaml]\n---\n" + web("values: [v.yaml]").replace("web", "{{ .Values.n }}"),
        "s.yaml": "n: web\n",
        "v.yaml": "text: |\n  größe\n",
    }
    file = write_files(tmp_path / "team", files)
    for name, text in files.items():
        (file.parent / name).write_bytes(codecs.encode(text.replace("\n", "\r\n"), encoding))

    assert imported(file, tmp_path / "new").values() == {"web": {"own": "default", "text": "größe\n"}}


def web(fields: str) -> str:
    return f"releases: [{{name: web, chart: ./mirror, {fields}}}]"


DOUBLING = "".join(f"  t{n}: {{inherit: [{{template: t{n + 1}}}, {{template: t{n + 1}}}]}}\n" for n in range(30))
ALIASES = "".join(f"  - &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(30))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no `releases`"),
        ("- a list", "expected a map"),
        ("values: []\n---\nreleases: [", "line 4"),
        ("releases: {name: web}", "`releases` must be a list"),
        ("releases: [{name: web}]", "release web: `chart` is missing"),
        (web(f"wait: {SECRET}"), "release web: `wait` must be true or false"),
        (web("values: [missing.yaml]"), "missing.yaml does not exist"),
        (web("values: [mirror]"), "mirror is not a file"),
        (web(f"set: [{{name: 'a[x]', value: {SECRET}}}]"), "cannot set `a[x]`"),
        (web("condition: no.such.enabled"), "which the state values do not have"),
        (web("needs: [web]"), "`needs` has a cycle among web"),
        (web("inherit: [{template: no}]"), "`templates` has no `no`"),
        (web("jsonPatches: [{patch: []}]"), "needs a `target`"),
        ("values: []\n---\n" + web("namespace: {{ .Values.typo }}"), "helmfile.yaml.gotmpl:3:"),
        ("releases: [{name: a, chart: ./mirror}, {name: a, chart: ./mirror}]", "defined twice"),
        ('releases:\n{{ exec "list" (list) }}\n- name: a', "import the output of `helmfile build"),
        ("helmfiles: [helmfile.yaml.gotmpl]", "lead back to"),
        ("bases: [helmfile.yaml.gotmpl]", "a base cannot have `bases`"),
        ("templates: {a: {inherit: [{template: a}]}}\n" + web("inherit: [{template: a}]"), "in a circle"),
        pytest.param(f"templates:\n{DOUBLING}  t30: {{}}\n" + web("inherit: [{template: t0}]"), "limit", id="doubling"),
        pytest.param(f"values:\n  - &a0 [x]\n{ALIASES}", "alias", id="aliases"),
        pytest.param("#" * (17 << 20), "limit of 16 MiB", id="large"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(tmp_path: Path, text: str, message: str) -> None:
    file = write_files(tmp_path / "team", {"helmfile.yaml.gotmpl": text})

    done = Command("gco")("addons", "import", tmp_path / "new", "--helmfile", file, check=False, timeout=60)

    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr
    assert SECRET not in done.stderr
    assert not (tmp_path / "new").exists()
