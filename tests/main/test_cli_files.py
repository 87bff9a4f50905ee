"""The commands that need only files: init, check, graph, bundle, and the manners of all of them."""

import json
import os
import subprocess

import jsonschema
import pytest
import yaml

CATALOG = """\
charts:
  hello:
    chart: ./charts/hello
    version: "1.10"
    wait: false
    create_namespace: true
    wait_timeout: 5m
    values:
      greeting: "héllo"
"""
MANIFEST = """\
apiVersion: v1
kind: ConfigMap
metadata:
  name: notes
data:
  text: "héllo"
"""


def as_json(text):
    return json.dumps(yaml.safe_load(text), indent="\t").encode()


def with_anchor(text):
    return text.replace('  greeting: "héllo"', '  <<: &a {greeting: "héllo"}').replace("text:", "text: &a").encode()


SAVED_FORMS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16-le": lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode("utf-16-le"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "comments": lambda text: ("# top: x\n" + text.replace("\n", "  # why\n")).encode(),
    "anchors": with_anchor,
    "empty-documents": lambda text: f"---\n---\n# none\n---\n{text}---\n...\n".encode(),
    "json": as_json,
}


@pytest.fixture
def project(offline_gco, tmp_path):
    offline_gco("init", tmp_path)
    return tmp_path


@pytest.fixture
def reading(offline_gco, project):
    """What `check` makes of a catalog and a manifest: its report, and every object."""

    def read(catalog, manifest):
        (project / "saved.yaml").write_bytes(catalog)
        (project / "manifests/notes.yaml").write_bytes(manifest)
        check = ("addons", "check", "--catalog", project / "saved.yaml")
        return offline_gco.json(*check, "-o", "json"), list(yaml.safe_load_all(offline_gco(*check, "--show").stdout))

    return read


def test_the_clean_files_are_read_as_written(reading):
    report, objects = reading(CATALOG.encode(), MANIFEST.encode())
    [chart] = report["charts"]
    assert (chart["version"], chart["wait"], chart["wait_timeout"], chart["objects"]) == ("1.10", False, 300, 3)
    assert [item["data"] for item in objects if "data" in item] == [{"text": "héllo"}, {"index.html": "héllo"}]


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_saved_form_gives_the_same_result(reading, form):
    save = SAVED_FORMS[form]
    assert reading(save(CATALOG), save(MANIFEST)) == reading(CATALOG.encode(), MANIFEST.encode())


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_charts_saved_values_give_the_same_result(reading, project, form):
    clean = reading(CATALOG.encode(), MANIFEST.encode())
    values = project / "charts/hello/values.yaml"
    # Helm refuses values whose last document is a bare `...`.
    values.write_bytes(SAVED_FORMS[form](values.read_text()).removesuffix(b"...\n"))
    assert reading(CATALOG.encode(), MANIFEST.encode()) == clean


def test_other_spellings_give_the_same_result(reading):
    catalog = CATALOG.replace('"1.10"', "1.10").replace("false", '"false"').replace("5m", "300")
    wrapped = yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": [yaml.safe_load(MANIFEST)]})
    clean = reading(CATALOG.encode(), MANIFEST.encode())
    for true in ["True", "yes"]:
        assert reading(catalog.replace("true", true).encode(), wrapped.encode()) == clean


@pytest.mark.parametrize(
    ("line", "advice"),
    [("    namspace: a", "did you mean `namespace`"), ("    chart: ./b", "is repeated"), ("\twait: no", "use spaces")],
)
def test_a_mistake_gets_its_file_line_and_a_suggestion(offline_gco, project, line, advice):
    (project / "mine.yaml").write_text(f"charts:\n  hello:\n    chart: ./charts/hello\n{line}\n")
    done = offline_gco("addons", "check", "--catalog", "mine.yaml", cwd=project, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("error: mine.yaml:4: ")
    assert advice in done.stderr


def test_a_replacement_stays_one_value_unless_it_is_a_block(offline_gco, project):
    (project / "manifests/00-namespace.yaml").write_text(MANIFEST + "  bare: {{TEAM}}\n  {{MORE}}\n")
    (project / "more.yaml").write_text('"{{MORE}}": |\n  a: b\n  c: d\n')
    value = "x: \"y' # {{MORE}}"
    shown = offline_gco("addons", "check", "--show", f"--replace=TEAM={value}", "--replacements=more.yaml", cwd=project)
    first, *_, last = yaml.safe_load_all(shown.stdout)
    assert first["data"] == {"text": "héllo", "bare": value, "a": "b", "c": "d"}
    assert last["data"] == {"name": value}


def test_check_names_gated_files_and_broken_templates(offline_gco, project):
    assert (
        "skipped post-helm-team.yaml: no replacement for {{TEAM}}" in offline_gco("addons", "check", cwd=project).stdout
    )
    (project / "charts/hello/templates/bad.yaml").write_text('{{ required "give me a size" .Values.size }}')
    done = offline_gco("addons", "check", cwd=project, check=False)
    assert done.returncode == 1
    assert "give me a size" in done.stderr


def test_enabled_charts_may_be_comma_separated(offline_gco, project):
    report = offline_gco.json(
        "addons", "check", "--offline", "--enabled-charts=metrics-server, hello", "-ojson", cwd=project
    )
    assert [(chart["enabled"], chart["status"]) for chart in report["charts"]] == [
        (True, "rendered"),
        (True, "skipped"),
    ]


def test_init_never_overwrites_and_its_schema_knows_the_catalogs(offline_gco, project, request):
    validator = jsonschema.Draft7Validator(json.loads((project / "charts.schema.json").read_text()))
    for catalog in [project / "charts.yaml", request.config.rootpath / "charts.yaml"]:
        validator.validate(yaml.safe_load(catalog.read_text()))
    assert not validator.is_valid({"charts": {"a": {"chart": "./a", "namspace": "a"}}})

    (project / "charts.yaml").write_text("mine")
    assert offline_gco("init", project, check=False).returncode == 1
    assert (project / "charts.yaml").read_text() == "mine"


def test_graph_is_mermaid_under_either_spelling(offline_gco, project):
    entries = {"db": {}, "app": {"depends_on": ["db"]}, "end": {"after": ["app"]}}
    charts = {name: {"chart": "./charts/hello", **fields} for name, fields in entries.items()}
    (project / "charts.yaml").write_text(json.dumps({"charts": charts}))
    expected = 'flowchart LR\n  c1["db"]\n  c1["db"] --> c2["app"]\n  c2["app"] -.-> c3["end"]\n'
    assert offline_gco("addons", "graph", cwd=project).stdout == expected
    assert offline_gco("stacks", "addons", "graph", cwd=project).stdout == expected


def test_a_bundle_checks_as_its_folder_does(offline_gco, project):
    offline_gco("addons", "bundle", project, "--out", project / "b.zip")
    check = ("addons", "check", "--show", "--catalog")
    assert offline_gco(*check, project / "b.zip").stdout == offline_gco(*check, project).stdout


@pytest.mark.parametrize("command", [("addons", "check"), ("completions", "bash"), ("--help",)])
def test_a_closed_pipe_is_no_error(offline_gco, project, command):
    reader, writer = os.pipe()
    os.close(reader)
    done = offline_gco(*command, cwd=project, capture_output=False, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert done.stderr == ""


@pytest.mark.parametrize("no_color", [None, "1"])
def test_colour_needs_a_terminal_and_no_objection(offline_gco, project, no_color):
    screen, terminal = os.openpty()
    env = {"TERM": "xterm", "NO_COLOR": no_color}
    offline_gco("addons", "check", cwd=project, env=env, capture_output=False, stdout=terminal)
    shown = os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert (b"\x1b[" in shown) == (no_color is None)
    assert "\x1b[" not in offline_gco("addons", "check", cwd=project, env=env).stdout
