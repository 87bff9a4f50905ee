"""An imported helmfile renders what `helmfile template` does. Only the last test needs a cluster."""

import json
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest

from bed import paths
from bed.charts import archive
from bed.commands import Command
from bed.sources import FileServer
from helmfiles import Imported, imported, objects, run_helmfile, write_files

ENVIRONMENTS = ["dev", "staging", "prod"]
ADDRESS = "http://127.0.0.1:8879"


@pytest.fixture(scope="module")
def example(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Path]:
    """A copy of the example's helmfile, whose repository is being served."""
    folder = shutil.copytree(paths.ROOT / "examples/helmfile", tmp_path_factory.mktemp("example") / "team")
    served, chart = tmp_path_factory.mktemp("repository"), folder / "repository/store"
    files = {str(path.relative_to(chart)): path.read_text() for path in chart.rglob("*.yaml")}
    index = []
    # The lock file keeps the caches from 1.0.1.
    for version in ["2.0.0", "1.1.0", "1.0.1", "1.0.0"]:
        metadata = files["Chart.yaml"].replace("1.0.0", version)
        (served / f"store-{version}.tgz").write_bytes(archive("store", {**files, "Chart.yaml": metadata}))
        index.append({"apiVersion": "v2", "name": "store", "version": version, "urls": [f"store-{version}.tgz"]})
    (served / "index.yaml").write_text(json.dumps({"apiVersion": "v1", "entries": {"store": index}}))
    server = FileServer(served)
    for path in filter(Path.is_file, folder.rglob("*")):
        path.write_text(path.read_text().replace(ADDRESS, server.url))
    yield folder / "helmfile.yaml.gotmpl"
    server.close()


@pytest.fixture(scope="module")
def expected(example: Path) -> dict[str, dict[str, Any]]:
    def render(name: str) -> str:
        # Otherwise helmfile updates the repository again for each local chart.
        run_helmfile(example, name, "repos")
        return run_helmfile(example, name, "template", "--skip-deps")

    with ThreadPoolExecutor() as pool:
        texts = pool.map(render, ENVIRONMENTS)
    return dict(zip(ENVIRONMENTS, map(objects, texts), strict=True))


@pytest.fixture(scope="module")
def project(example: Path, tmp_path_factory: pytest.TempPathFactory) -> Imported:
    return imported(example, tmp_path_factory.mktemp("project"))


@pytest.mark.parametrize(("environment", "releases"), [("dev", 10), ("staging", 12), ("prod", 12)])
def test_each_environment_renders_as_in_helmfile(
    project: Imported, expected: dict[str, Any], environment: str, releases: int
) -> None:
    assert len(expected[environment]) == 2 * releases
    assert project.objects(environment) == expected[environment]


@pytest.mark.parametrize("environment", ENVIRONMENTS)
def test_the_output_of_build_renders_as_in_helmfile(
    example: Path, expected: dict[str, Any], environment: str, tmp_path: Path
) -> None:
    built = run_helmfile(example, environment, "build", "--embed-values")

    project = imported("-", tmp_path, "--env", environment, input=built)

    assert project.objects() == expected[environment]
    assert project.report["not_carried_over"] == project.report["to_fill_in"] == []


def test_the_layers_and_their_comments_survive(project: Imported, example: Path) -> None:
    entries, environments = project.catalog["charts"], project.catalog["environments"]

    assert list(environments) == ENVIRONMENTS
    assert entries["api"]["values"] == ["values/common.yaml", "values/api/values.yaml"]
    assert environments["prod"]["charts"]["api"]["values"][0] == "values/api/prod.yaml"
    for name in ["values/api/values.yaml", "values/api/prod.yaml", "patches/sidecar.yaml"]:
        assert (project.folder / name).read_text() == (example.parent / name).read_text()
    assert (entries["database"]["version"], environments["dev"]["charts"]["database"]["version"]) == ("1.1.0", "2.0.0")
    assert entries["api"]["depends_on"] == ["database", "shop-cache"]
    assert entries["api"]["labels"] == {"owner": "shop", "tier": "app"}
    assert project.catalog["variables"] == {"GATEWAY_TAG": "1.20"}


STYLES = {
    "scalars and set": {
        "helmfile.yaml": r"""
            releases:
              - name: typed
                chart: ./mirror
                values:
                  - old.yaml
                  - {y: yes, on: 0755, date: 2012-10-17, float: 1.10, time: "1:20", own: null, literal: "((var:x))"}
                  - list: [{a: 1, b: 2}, {a: 3}]
                    template: "{{ .Release.Name }}"
                set:
                  - {name: version, value: 1.10}
                  - {name: "list[1].b", value: 7}
                  - {name: "sparse[2]", value: true}
                  - {name: 'dotted\.key', value: "{a,b}"}
                  - {name: items, values: [1, "x,y", "007"]}
                  - {name: skipped, value: ""}
                  - {name: file.gone, value: "null"}
                  - {name: text, file: old.yaml}
                  - {name: both, value: 1}
                setString:
                  - {name: both, value: 2}
                  - {name: texts, values: [1, true]}
        """,
        "old.yaml": 'file: {y: yes, gone: 1, text: "((var:x)) \\\\ ,"}\n---\nsecond: document\n',
    },
    "inheritance": {
        "helmfile.yaml": """
            environments:
              a: {values: [{zone: one}]}
              b: {values: [{zone: two}]}
            ---
            defaultInherit: all
            templates:
              all: {chart: ./mirror, values: [{from: all}]}
              kept: {installed: true, namespace: kept, values: [{from: kept, kept: 1}], set: [{name: s, value: 1}]}
              anchor: &anchor {namespace: merged, values: [{anchor: 1}]}
              zoned:
                namespace: "{{ .Values.zone }}"
                labels: {zone: "{{ .Release.Namespace }}"}
                valuesTemplate: [{label: "{{ .Release.Labels.zone }}", from: template}]
                installedTemplate: '{{ eq .Environment.Name "a" }}'
            releases:
              - {name: false-is-unset, inherit: [{template: kept}], installed: false}
              - {name: except, inherit: [{template: kept, except: [values]}]}
              - name: late-merge
                namespace: own
                <<: *anchor
              - {name: "in-{{ .Environment.Name }}", inherit: [{template: zoned}]}
        """,
    },
    "state values": {
        "helmfile.yaml.gotmpl": """
            values:
              - {list: [{a: 1}, 2, 3], keep: 1, off: true, big: 12345678, nested: {x: 1}}
            environments:
              a:
                values: ["env/*.yaml", {list: [{b: 2}, null, 4], keep: null, off: false}]
              b:
                mergeStrategy: fallback
                missingFileHandler: Warn
                values: [env/1.yaml, env/2.yaml, env/none.yaml]
            ---
            environments:
              a: {values: [later.yaml.gotmpl]}
              b: {values: [later.yaml.gotmpl]}
            ---
            releases:
              - {name: replaced, chart: ./mirror}
            ---
            namespace: forced
            releases:
              - {name: all, namespace: own, chart: ./mirror, values: [values.yaml.gotmpl]}
        """,
        "env/1.yaml": "nested: {y: 1, z: 1}",
        "env/2.yaml": "nested: {y: 2}",
        "later.yaml.gotmpl": "derived: {{ .Values.nested.y }}",
        "_helpers.tpl": '{{ define "greet" }}hello {{ . }}{{ end }}',
        "text.txt": "a: {b: {{ .Release.Namespace }}}\n",
        "values.yaml.gotmpl": """
            all:
            {{ toYaml .Values | indent 2 }}
            environment: {{ toJson .Environment.Values }}
            yaml: {{ toYaml .Values.list | quote }}
            big: "{{ .Values.big }} {{ eq .Values.big 12345678 }}"
            get: [{{ .StateValues | get "nested.x" }}, {{ get "no.such" 5 .Values }}]
            nil: {{ getOrNil "no" .Values | toJson }}
            include: {{ include "greet" .Release.Name }}
            file: {{ tpl (readFile "text.txt") . | fromYaml | setValueAtPath "a.c" 1 | toJson }}
            files: {{ list (isFile "text.txt") (isDir "text.txt") (readDir "env") | toJson }}
            entries: [{{ range readDirEntries "env" }}{{ .Name }}, {{ end }}]
        """,
    },
    "nested helmfiles": {
        "helmfile.yaml": """
            environments: {a: {}, b: {}}
            ---
            helmfiles:
              - path: apps/one.yaml.gotmpl
                selectors: ["tier=front,name!=skipped", name=named]
                values: [given.yaml.gotmpl]
              - more
        """,
        "given.yaml.gotmpl": "colour: {{ .Environment.Name }}",
        "apps/one.yaml.gotmpl": """
            values: [{colour: own, size: 1}]
            ---
            releases:
            {{- range list "front" "skipped" "named" "back" }}
              - name: {{ . }}
                chart: ../mirror
                labels: {tier: {{ if has . (list "front" "skipped") }}front{{ else }}back{{ end }}}
                values: [{{ toJson $.Values }}]
            {{- end }}
        """,
        "more/no-environments.yaml": "releases: [{name: only-default, chart: ../mirror}]",
        "more/only-b.yaml": "environments: {b: {}}\n---\nreleases: [{name: only-b, chart: ../mirror}]",
    },
    "patches": {
        "helmfile.yaml": """
            releases:
              - name: patched
                namespace: shop
                chart: ./mirror
                set: [{name: kept, value: 1}]
                setString: [{name: dropped, value: 1}]
                strategicMergePatches:
                  - apiVersion: v1
                    kind: ConfigMap
                    metadata: {name: patched, namespace: shop}
                    data: {order: merge, literal: "((var:x))", plain: yes}
                  - two.yaml
                jsonPatches:
                  - target: {version: v1, kind: ConfigMap, name: "patch.*", namespace: shop}
                    patch: [{op: add, path: /data/order, value: json}, {op: add, path: /data/json, value: "1"}]
        """,
        "two.yaml": """
            {apiVersion: v1, kind: ConfigMap, metadata: {name: patched, namespace: shop}, data: {one: "((var:y))"}}
            ---
            {apiVersion: v1, kind: ConfigMap, metadata: {name: patched, namespace: shop, labels: {two: b}}}
        """,
    },
}


@pytest.mark.parametrize(
    ("style", "environments"),
    [
        ("scalars and set", ["default"]),
        ("inheritance", ["a", "b"]),
        ("state values", ["default", "a", "b"]),
        ("nested helmfiles", ["default", "a", "b"]),
        ("patches", ["default"]),
    ],
)
def test_other_styles_render_as_in_helmfile(style: str, environments: list[str], tmp_path: Path) -> None:
    file = write_files(tmp_path / "team", STYLES[style])

    project = imported(file, tmp_path / "project")

    assert list(project.catalog.get("environments", ["default"])) == environments
    for name in environments:
        wanted = objects(run_helmfile(file, name, "template", "--skip-deps"))
        assert wanted
        assert project.objects(name if len(environments) > 1 else None) == wanted


def test_variables_give_what_the_environment_variables_gave(tmp_path: Path) -> None:
    files = {
        "helmfile.yaml.gotmpl": """
            values: [{region: {{ requiredEnv "REGION" }}, build: {{ env "BUILD" | default "12" | quote }}}]
            ---
            releases:
              - name: web
                chart: ./mirror
                values: [web.yaml.gotmpl, {count: {{ env "COUNT" | default "2" }}}]
                set: [{name: debug, value: {{ default false (env "DEBUG") }}}]
                setString: [{name: port, value: {{ env "PORT" | default 80 }}}]
        """,
        "web.yaml.gotmpl": """
            host: {{ printf "web.%s.example.com" .Values.region }}
            suffix: "x{{ env "SUFFIX" }}"
            state:
            {{ toYaml .Values | indent 2 }}
        """,
    }
    file = write_files(tmp_path / "team", files)
    project = imported(file, tmp_path / "project")

    for given in [{}, {"BUILD": "13", "COUNT": "3", "DEBUG": "true", "PORT": "81", "SUFFIX": "y"}]:
        given["REGION"] = "eu"
        flags = [f"--var={name}={value}" for name, value in given.items()]
        assert project.objects(None, *flags) == objects(
            run_helmfile(file, "default", "template", "--skip-deps", env=given)
        )


def test_a_run_removes_only_what_helmfile_would(gco: Command, helm: Command, namespace: str, tmp_path: Path) -> None:
    text = f"""
        environments:
          dev: {{values: [{{x: {{enabled: true}}}}]}}
          prod: {{values: [{{x: {{enabled: false}}}}]}}
        ---
        namespace: {namespace}
        releases:
          - {{name: wanted, chart: ./mirror}}
          - {{name: removed, chart: ./mirror, installedTemplate: "{{{{ .Values.x.enabled }}}}"}}
          - {{name: conditional, chart: ./mirror, condition: x.enabled}}
          - {{name: incomplete, chart: ./mirror, postRenderer: ./run}}
    """
    file = write_files(tmp_path / "team", {"helmfile.yaml": text})
    for name in ["wanted", "removed", "conditional", "incomplete"]:
        helm("install", name, file.parent / "mirror", "-n", namespace)
    project = imported(file, tmp_path / "project")

    # The first run makes the releases the project's, so that the second could remove them.
    for name in ["dev", "prod"]:
        gco("addons", "install", "--local", "--yes", "--env", name, "--project", namespace, cwd=project.folder)

    left = {release["name"]: release["revision"] for release in helm.json("list", "-n", namespace, "-o", "json")}
    assert left == {"wanted": "1", "conditional": "1", "incomplete": "1"}
