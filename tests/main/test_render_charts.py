"""Charts of our own, rendered by Helm and by gco. Helm supplies every expected output and refusal."""

import json

import pytest

from rendering import CHART_YAML, Renderers, write_chart

DUMP = """kind: Dump
values: {{ toJson .Values }}
chart: {{ toJson .Chart }}
template: {{ toJson .Template }}
subcharts: {{ keys .Subcharts | sortAlpha | toJson }}
files: {{ range $name, $_ := .Files }}{{ $name }} {{ end }}
"""


@pytest.fixture(scope="module")
def both():
    return Renderers()


def node(name, values=None, dependencies=None, subcharts=(), **metadata):
    """The files of a chart that prints all it can see."""
    metadata = {"apiVersion": "v2", "name": name, "version": "1.0.0", "dependencies": dependencies, **metadata}
    files = {"Chart.yaml": json.dumps(metadata), "values.yaml": json.dumps(values), "templates/dump.yaml": DUMP}
    for subchart in subcharts:
        folder = json.loads(subchart["Chart.yaml"])["name"]
        files |= {f"charts/{folder}/{path}": content for path, content in subchart.items()}
    return files


def needs(name, **fields):
    return {"name": name, "version": "1.x", **{key.replace("_", "-"): value for key, value in fields.items()}}


def template(text):
    return {"templates/a.yaml": text}


LEAF = node("leaf", {"on": True, "size": 1, "global": {"deep": {"er": {"leaf": 1}}}})
DATABASE = node(
    "db",
    {
        "port": 5432,
        "gone": None,
        "auth": {"user": "db", "password": "", "none": None},
        "list": [None, {"a": None}],
        "exports": {"data": {"exported": {"x": 1}, "own": "db"}},
        "global": {"region": "db", "flat": {"a": 1}, "deep": {"db": 1, "er": {"db": 1}}},
    },
    [needs("leaf", condition="leaf.on", tags=["leaves"]), needs("leaf", alias="twig", condition="global.twig")],
    [LEAF],
)
FAMILY = node(
    "app",
    {
        "own": "app",
        "empty": None,
        "db": {"port": None, "auth": {"user": "app"}},
        "tags": {"cache": False},
        "global": {"region": "app", "flat": 1, "deep": {"er": {"app": 1}}},
    },
    [
        needs("db", condition="missing.key,db.enabled", import_values=["data", {"child": "auth", "parent": "a.b"}]),
        needs("db", alias="replica", import_values=[{"child": "auth", "parent": "a.b"}, {"child": "no"}]),
        needs("cache", tags=["cache", "extras"], condition="cache.enabled"),
        needs("old", version="2.x", alias="unused"),
        {"name": "bare", "alias": "renamed"},
    ],
    [DATABASE, node("cache", {"size": 1}), node("old"), node("bare"), node("un.listed", {"x": 1})],
    maintainers=[{"name": "a\tb"}],
    annotations={"a": 1},
    keywords=["k", 1.10, True],
)


@pytest.mark.parametrize(
    "assignments",
    [
        "x=1",
        "db.enabled=false,tags.extras=true",
        "db.enabled=maybe,cache.enabled=true,tags.leaves=false",
        "db.leaf.on=false,replica.global.twig=false,global.deep.er.user=1",
        "db.auth.password=null,db.auth.none=null,db.new=null,own=null,fresh=null,global.region=null",
        "db.auth=text,db.port.number=1,replica.leaf.size=null,global.deep=null",
        "db=null,global=null",
    ],
)
def test_subcharts_merge_values_as_in_helm(both, tmp_path, assignments):
    assert "app/charts/replica/" in both.same(write_chart(tmp_path, FAMILY), "--set", assignments)


def test_archives_render_like_folders(both, tmp_path):
    both.helm("package", write_chart(tmp_path / "db", DATABASE), "-d", tmp_path / "app/charts")
    chart = write_chart(tmp_path / "app", node("app", None, [needs("db", alias="a"), needs("db", alias="b")]))
    both.helm("package", chart, "-d", tmp_path)
    assert both.same(chart) == both.same(tmp_path / "app-1.0.0.tgz")


HOOK = "kind: {}\nmetadata:\n  name: {}\n  annotations:\n    helm.sh/hook: {}\n"
CHARTS = {
    "empty": {},
    "v1 with requirements": node("app", {"off": False}, None, [LEAF], apiVersion=None)
    | {"requirements.yaml": json.dumps({"dependencies": [needs("leaf", condition="off"), needs("leaf", alias="b")]})},
    "conditions below a chart without dependencies": node("app", {"db": {"leaf": {"on": False}}}, None, [DATABASE]),
    "library": node("app", None, [needs("lib")], [node("lib", {"a": 1}, type="library")])
    | {
        "charts/lib/templates/_a.tpl": '{{ define "a" }}lib{{ end }}{{ define "b" }}lib{{ end }}',
        "templates/_b.tpl": '{{ define "b" }}app{{ end }}',
        "templates/a.yaml": 'a: {{ include "a" . }} {{ include "b" . }} {{ .Subcharts.lib.Values.a }}',
    },
    "state shared between files": node("app", {"global": {"a": {"b": {}}}}, None, [LEAF])
    | {
        "charts/leaf/templates/z.yaml": '{{ $_ := set .Values.global.a.b "c" 1 }}{{ $_ := set .Values "d" 1 }}',
        "templates/z.yaml": '{{ $_ := set .Values "z" 1 }}{{ $_ := set . "mine" 1 }}',
        "templates/a.yaml": "a: {{ .mine }}",
    },
    "odd metadata": {
        "Chart.yaml": "\ufeffName: app\r\nVERSION: 1.10\r\nappVersion: 1.10\r\ndescription: |\r\n  a\r\n  b\r\n",
        "templates/a.yaml": DUMP + "# {{ .Chart }} {{ .Release }} {{ typeOf . }} {{ typeOf .Files }}",
    },
    "values in several documents": {
        "values.yaml": "---\n---\na: {b: 1}\non: 0644\n--- # next\nbase: &b {c: yes}\na: {<<: *b}\n...\n---\nd: |\n  z",
        "templates/a.yaml": DUMP,
    },
    "separators": template(
        "\n---\n---\na: 1  \n\n--- # b\nb: 2\r\n---c: 3\n---\n# only\n---\n\u00a0\n---\nd: |+\n  x\n\n"
    ),
    "order and hooks": {
        "templates/a.yaml": "\n---\n".join(f"kind: {kind}" for kind in ["Zebra", "Job", "Ant", "Service", "Namespace"]),
        "templates/b.yaml": HOOK.format("Pod", "t", "test-success") + "---\n" + HOOK.format("Job", "u", "unknown"),
        "templates/c/d.yaml": HOOK.format("Secret", "s", "Pre-Install, post-upgrade") + "\n\n",
        "templates/NOTES.txt": "not: yaml: at all",
        "crds/a.YAML": "{{ raw }}\n\n",
        "crds/b.txt": "left out",
    },
    "helmignore": {
        ".helmignore": "# note\n*.bak\n/top\nskip/\nkeep/x?\n[a-c].txt\n",
        "templates/.hidden": "{{",
        "templates/a.yaml": DUMP,
    }
    | dict.fromkeys(["x/y.bak", "top", "x/top", "x/skip/a", "skip", "keep/x1", "keep/x12", "b.txt", "d.txt"], ""),
    "negated helmignore": {".helmignore": "!*a*\n", "templates/a.yaml": DUMP, "cat": "", "dog": ""},
    "files": {"f/a.json": "1\n2\n", "f/b/c.json": "\ufeffé", "f/d.txt": "x", "g.bin": b"\xff\x00", "charts/x.prov": ""}
    | template("""
{{- range list "f/*" "f/**" "f/**.json" "f/**/*.json" "f/**/a.json"
  "*.{bin,x}" "f/[a-c].*" "f/[!a]*" "[a-z0-9]" "?.bin" }}
{{ quote . }}: {{ range $name, $_ := $.Files.Glob . }}{{ $name }} {{ end }}
{{- end }}
config: {{ (.Files.Glob "f/**").AsConfig | quote }}
secrets: {{ (.Files.Glob "{*.bin,f/d*}").AsSecrets | quote }}
none: {{ (.Files.Glob "none").AsConfig }}
lines: {{ .Files.Lines "f/a.json" | toJson }} # {{ .Files.Lines "none" }} {{ .Files.Get "none" }}
bytes: {{ .Files.GetBytes "g.bin" }} # {{ .Files.Get "g.bin" | b64enc }}"""),
    "capabilities": template("""{{ with .Capabilities }}
# {{ .KubeVersion }} {{ toString .KubeVersion }} {{ .KubeVersion.GitVersion }} {{ toJson .KubeVersion }}
# {{ .APIVersions }} {{ .APIVersions.Has "apps/v1" }} {{ .APIVersions.Has "a/v1" }} {{ typeOf . }}
# {{ (deepCopy .).KubeVersion | toString }} {{ (deepCopy .).KubeVersion.GitVersion }}
# {{ semverCompare "4.2.0" .HelmVersion.Version }} {{ lookup "v1" "Secret" "a" "b" }}{{ end }}"""),
    "schema that fits": {
        "values.yaml": "a: 1.0\nb: {b: {}}\nc: 1",
        "values.schema.json": json.dumps(
            {"properties": {"a": {"type": "integer", "enum": [1]}, "b": {"$ref": "#"}, "c": {"$ref": "urn:a:b"}}}
        ),
    },
}


@pytest.mark.parametrize("name", CHARTS)
def test_chart_renders_as_in_helm(both, tmp_path, name):
    both.same("rel", write_chart(tmp_path, CHARTS[name]), "--include-crds")


@pytest.mark.parametrize(
    ("chart", "flags"),
    [
        ("order and hooks", "--no-hooks"),
        ("order and hooks", "--skip-tests --create-namespace --wait --timeout 5m"),
        ("order and hooks", "-s templates/c/*.yaml -s templates/a.yaml -s crds/* --include-crds"),
        ("capabilities", "--kube-version 1.29 -a a/v1,b/v1 --api-versions c/v1"),
        ("capabilities", "--kube-version v1.33.1-eks-abc1234"),
        ("odd metadata", "--is-upgrade -n shop"),
        ("schema that fits", "--set a=2 --skip-schema-validation"),
    ],
)
def test_flags_act_as_in_helm(both, tmp_path, chart, flags):
    both.same(write_chart(tmp_path, CHARTS[chart]), *flags.split())


def test_namespace_defaults_to_that_of_the_context(both, tmp_path):
    contexts = [{"name": name, "context": {"cluster": "c", "namespace": name}} for name in ["shop", "lab"]]
    clusters = [{"name": "c", "cluster": {"server": "https://127.0.0.1:9"}}]
    config = tmp_path / "kubeconfig"
    config.write_text(json.dumps({"current-context": "shop", "contexts": contexts, "clusters": clusters}))
    chart = write_chart(tmp_path / "app", template("in: {{ .Release.Namespace }}"))
    assert "in: shop" in both.same(chart, "--kubeconfig", config)
    assert "in: lab" in both.same(chart, "--kubeconfig", config, "--kube-context", "lab")


def test_set_flags_parse_as_in_helm(both, tmp_path):
    chart = write_chart(tmp_path, template('{{ range $k, $v := .Values }}# {{ $k }} {{ printf "%#v" $v }}\n{{ end }}'))
    (tmp_path / "one.yaml").write_text("a: {file: 1}\nlist: [{x: 1}, 2]\nbig: 1000000")
    (tmp_path / "two.yaml").write_text("a: {file: 2, other: null}")
    both.same(
        chart,
        f"--values={tmp_path}/one.yaml,{tmp_path}/two.yaml",
        "--set-literal=literal.a[1]=x,y={z}\\",
        "--set=a.b=1,n=-012,z=0,o=007,f=1.5,t=TRUE,none=Null,huge=99999999999999999999,e=,=lost",
        "--set=list[1].y=2,list[0].y=3,grid[1][2]=x,items={1,b,},no={},dot\\.ted=a\\,b=c,",
        "--set=last[0].a=",
        "--set-string=s=1,strings={1,true}",
        '--set-json=j={"a": [1, null]} , k=2,l=,m[1]="x"',
        '--set-json={"a": {"json": 1}}',
        f"--set-file=text={tmp_path}/two.yaml",
    )


def schema(content):
    return {"values.yaml": "a: hunter2", "values.schema.json": json.dumps(content)}


REFUSALS = [
    ({"Chart.yaml": "apiVersion: v2\nversion: 1.0.0"}, "", "name is required"),
    ({"Chart.yaml": "name: a/b\nversion: 1.0.0"}, "", "must not be a path"),
    ({"Chart.yaml": "name: a\nversion: one"}, "", "semantic version"),
    (node("a", apiVersion="v9"), "", "apiVersion"),
    (node("a", type="library"), "", "library chart"),
    (node("a", type="other"), "", "application or library"),
    (node("a", keywords="a"), "", "keywords must be a list"),
    (node("a", maintainers=[None]), "", "empty entry"),
    (node("a", kubeVersion=">=1.40.0"), "", "requires kubeVersion"),
    (node("a", None, [needs("leaf")]), "", "helm dependency build"),
    (node("a", None, [needs("leaf"), needs("leaf")], [LEAF]), "", "more than one dependency"),
    (node("a", None, [needs("leaf", alias="a.b")], [LEAF]), "", "alias"),
    (node("a", None, None, [LEAF]), "--set leaf=1", "leaf must be a map"),
    ({"charts/README.md": ""}, "", "charts/README.md"),
    ({"Chart.lock": "generated: today"}, "", "Chart.lock"),
    ({".helmignore": "**/a"}, "", ".helmignore: line 1"),
    ({"values.yaml": "a: 1\n---\nb:\n\tc: 1"}, "", "values.yaml: line 4"),
    ({"values.yaml": "- a"}, "", "must be a map"),
    ({"values.yaml": "--- a: 1"}, "", "separator"),
    ({"big": "x" * (5 * 2**20 + 1)}, "", "5 MiB"),
    (template("a: b: c"), "", "app/templates/a.yaml"),
    (template("text"), "", "must be a map"),
    (template("metadata: {annotations: {a: [b]}}"), "", "a must be text"),
    (template("a: {{`{{ b }}`}}"), "", "invalid map key"),
    (template("a: 1\nb: {{ .Values.x.y }}"), "", "app/templates/a.yaml:2"),
    ({"templates/NOTES.txt": '{{ fail "from the notes" }}'}, "", "from the notes"),
    (schema({"properties": {"a": {"pattern": "^x"}}}), "", "at /a: must match the pattern ^x"),
    (schema({"type": 1}), "", "values.schema.json"),
    (node("a", None, None, [LEAF | schema({"required": ["b"]})]), "", "at /leaf:"),
    ({}, "--set a", "has no value"),
    ({}, "--set a=1,a.b=2", "not a map"),
    ({}, "--set a[-1]=1", "list index"),
    ({}, "--set a={b", "must end with }"),
    ({}, "--set-json a={", "not JSON"),
    ({}, "--kube-version 1", "Kubernetes version"),
    ({}, "-s templates/none.yaml", "matches no template"),
]


@pytest.mark.parametrize(("files", "flags", "message"), REFUSALS, ids=[row[2] for row in REFUSALS])
def test_what_helm_refuses_is_refused(both, tmp_path, files, flags, message):
    error = both.refused(write_chart(tmp_path, files), *flags.split())
    assert message in error
    assert "hunter2" not in error


@pytest.mark.parametrize("name", ["Upper", "a" * 54, "a..b"])
def test_bad_release_names_are_refused(both, tmp_path, name):
    assert "release name" in both.refused(name, write_chart(tmp_path, {}))


def test_vendor_suffix_does_not_fail_the_kube_version_check(both, tmp_path):
    chart = write_chart(tmp_path, {"Chart.yaml": CHART_YAML.format("app") + 'kubeVersion: ">=1.25.0"'})
    both.same(chart, "--kube-version", "v1.33.1-eks-abc1234")
    both.refused(chart, "--kube-version", "v1.24.1-eks-abc1234")


def test_large_number_renders_as_in_helm_with_a_warning(both, tmp_path):
    values = {"values.yaml": "account: {id: 123456789012}\nsafe: 987654321098"}
    chart = write_chart(tmp_path, values | template("bare: {{ .Values.account.id }}\n{{ toYaml .Values }}"))
    assert "bare: 1.23456789012e+11\naccount:\n  id: 123456789012" in both.same(chart)
    [warning] = both.gco("helm", "template", chart).stderr.splitlines()
    assert ".Values.account.id in exponent form" in warning
    assert "123" not in warning


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_values_files_read_alike_however_saved(both, tmp_path, encoding):
    chart, values, text = (
        write_chart(tmp_path / "app", template(DUMP)),
        tmp_path / "v.yaml",
        "---\na: |\n  é\n---\nb: 1\n",
    )
    values.write_text(text, encoding="utf-8")
    expected = both.with_helm("template", chart, "-f", values)
    values.write_text(text, encoding=encoding, newline="\r\n")
    assert both.with_gco("template", chart, "-f", values) == expected


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
def test_crds_and_schemas_read_alike_however_saved(both, tmp_path, encoding):
    files = {"crds/a.yaml": "kind: CustomResourceDefinition # é\n", "values.schema.json": '{"title": "é"}'}
    chart = write_chart(tmp_path / "app", template(DUMP) | files)
    expected = both.with_helm("template", chart, "--include-crds")
    for path, text in files.items():
        (tmp_path / "app" / path).write_text(text, encoding=encoding)
    assert both.with_gco("template", chart, "--include-crds") == expected

    (tmp_path / "app/crds/a.yaml").write_text(files["crds/a.yaml"], encoding="latin-1")
    refused = both.gco("helm", "template", chart, "--include-crds", check=False)
    assert refused.returncode == 1 and "crds/a.yaml" in refused.stderr and "UTF-8" in refused.stderr
