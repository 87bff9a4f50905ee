"""Values files, environments, variables and labels, through `gco addons check`. Helm judges the merged values."""

import json
import shlex

import jsonschema
import pytest
import yaml

import examples
from addons import SETTINGS
from bed import paths
from releases import write_chart

TEAM = paths.ROOT / "examples/team"
VALUES = 'name: "héllo"\nsize: 1000000\nflags: {a: yes, b: "no"}\nlist: [1, 2]\ndropped: null\nscript: |\n  a\n  b\n'
SAVED = {
    "clean": VALUES.encode(),
    "bom": VALUES.encode("utf-8-sig"),
    "crlf": VALUES.replace("\n", "\r\n").encode(),
    "utf-16": VALUES.replace("\n", "\r\n").encode("utf-16"),
    "no-final-newline": VALUES.rstrip().encode(),
    "documents": ("---\n# none\n---\nname: old\n---\n" + VALUES + "---\n").encode(),
    "json": json.dumps(yaml.safe_load(VALUES), indent="\t").encode(),
}


class Folder:
    def __init__(self, gco, path):
        self.gco, self.path = gco, path
        self.chart = write_chart(path / "app", SETTINGS, values={"dropped": 1, "flags": {"c": True}})

    def write(self, files):
        for name, content in files.items():
            (self.path / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    def check(self, catalog, *flags, **options):
        self.write({"charts.yaml": catalog})
        return self.gco("addons", "check", *flags, cwd=self.path, **options)

    def values(self, catalog, *flags):
        [shown] = yaml.safe_load_all(self.check(catalog, "--show", *flags).stdout)
        return json.loads(shown["data"]["values"])

    def refusal(self, catalog, *flags):
        done = self.check(catalog, *flags, check=False)
        assert (done.returncode, done.stdout) == (1, ""), done.stderr
        return done.stderr


@pytest.fixture
def folder(offline_gco, tmp_path):
    return Folder(offline_gco, tmp_path)


@pytest.fixture
def by_helm(offline_helm, folder):
    def values(*files):
        flags = [part for file in files for part in ("-f", folder.path / file)]
        return json.loads(
            yaml.safe_load(offline_helm("template", "web", folder.chart, *flags).stdout)["data"]["values"]
        )

    return values


def entry(values, top=""):
    return f"version: 1\n{top}charts:\n  web:\n    chart: ./app\n    values: {values}\n"


@pytest.mark.parametrize("form", SAVED)
def test_a_values_file_reads_as_helm_reads_the_clean_one(folder, by_helm, form):
    folder.write({"clean.yaml": VALUES, "saved.yaml": SAVED[form]})
    assert folder.values(entry("saved.yaml")) == by_helm("clean.yaml")


def test_layers_merge_as_helms_files_do_and_a_bundle_carries_them(folder, by_helm):
    layers = [
        {"a": {"x": 0, "y": 0}, "list": [1, 2], "last": 0, "cut": {"x": 1}},
        {"a": {"x": 1}, "last": 1},
        {"list": [3], "cut": None, "last": 2},
        {"a": {"z": 3}, "cut": {"y": 2}, "last": 3},
        {"flags": {"c": None}, "last": 4},
        {"a": {"y": 5}, "last": 5},
    ]
    folder.write({f"{index}.yaml": json.dumps(layer) for index, layer in enumerate(layers)})
    folder.write({"one.yaml": json.dumps({"web": {"values": layers[4]}}), "two.yaml": "web: {values: [5.yaml]}"})
    top = "environments:\n  eu: {extends: prod, charts: {web: {values: 3.yaml}}}\n"
    top += "  prod: {charts: {web: {values: [2.yaml]}}}\n"
    catalog, files = entry(f"[0.yaml, {json.dumps(layers[1])}]", top), [f"{index}.yaml" for index in range(6)]
    assert folder.values(catalog) == by_helm(*files[:2])
    assert folder.values(catalog, "--env=eu", "--overrides=one.yaml", "--overrides=two.yaml") == by_helm(*files)

    folder.gco("addons", "bundle", "--out=bundle.zip", cwd=folder.path)
    expected = by_helm(*files[:4])
    for file in files:
        (folder.path / file).unlink()
    assert folder.values(catalog, "--catalog=bundle.zip", "--env=eu") == expected


@pytest.mark.parametrize("text", ["a: b\nc: d", "\"', {x} # y", "((var:other))", "007", "true", "[1]", ""])
def test_a_variable_stays_one_value(folder, text):
    found = folder.values(entry("{whole: ((var:v)), part: <((var:v))>}", "variables: {other: no}\n"), f"--var=v={text}")
    assert (found["whole"], found["part"]) == (text, f"<{text}>")


def test_variables_keep_their_type_and_the_strongest_source_wins(folder):
    top = """\
variables: {count: 1, debug: true, tag: 1.10, zones: [a], host: "web.((var:domain))", domain: base, big: {cpu: 1}}
environments:
  base: {region: cn-north-1, variables: {domain: env, count: 2}}
  one: {extends: base, cluster: c1}
"""
    names = ["count", "debug", "tag", "zones", "host", "cluster_name", "region", "partition", "environment"]
    written = {name: f"((var:{name}))" for name in names} | {"vpc": "((var:vpc_id?))", "text": "((var::count))"}
    catalog = entry(json.dumps([written | {"big": "((var:big))"}, {"big": {"memory": 2}}]), top)
    found = folder.values(catalog, "--env=one", "--var=count=5", "--var=debug=False", "--var=zones=[b, c]")
    del found["dropped"], found["flags"]
    assert found == {
        "count": 5,
        "debug": False,
        "tag": "1.10",
        "zones": ["b", "c"],
        "host": "web.env",
        "cluster_name": "c1",
        "region": "cn-north-1",
        "partition": "aws-cn",
        "environment": "one",
        "text": "((var:count))",
        "big": {"cpu": 1, "memory": 2},
    }


def test_a_variable_is_not_needed_where_nothing_uses_its_value(folder):
    catalog = (
        entry("[{role: ((var:role))}, {role: none}]") + "  off: {chart: ./app, enabled: no, values: {a: ((var:b))}}\n"
    )
    assert folder.values(catalog)["role"] == "none"


BOMB = "variables:\n  v0: xxxxxxxx\n" + "".join(f"  v{n + 1}: {f'((var:v{n}))' * 9}\n" for n in range(14))
MISTAKES = [
    (entry("\n      - good.yaml\n      - god.yaml"), [], "charts.yaml:7: web.values: god.yaml: no such file"),
    (entry("[typo.yaml]", "variables: {domain: a}\n"), [], "typo.yaml:2: web.values: unknown variable `domian`; did"),
    (entry("[list.yaml]"), [], "list.yaml:1: expected the values"),
    (entry("[tab.yaml]"), [], "tab.yaml:2: a tab is used"),
    (entry("[sops.yaml]"), [], "sops.yaml:2: this file is encrypted"),
    (entry("[charts.yaml]"), [], "would be taken for the catalog"),
    (entry("{a: ((var:vpc_id))}"), [], "charts.yaml:5: web.values: only a stack knows `vpc_id`"),
    (entry("{a: ((var:role))}", "variables: {role: }\n"), [], "charts.yaml:6: web.values: the variable `role` has no"),
    (entry("{a: ((var:a)}"), [], "charts.yaml:5: web.values: a reference is malformed"),
    (entry("{a: ((output:network))}"), [], "a reference is malformed"),
    (entry("{a: x((var:a))}", "variables: {a: [1]}\n"), [], "is a list, so it must be the whole value"),
    (entry("{a: ((var:a))}", "variables: {a: ((var:b)), b: ((var:a))}\n"), [], ":2: variables: cycle: var:a -> var:b"),
    (entry("{a: ((var:v14))}", BOMB), [], "pass the limit of 64 MiB"),
    (entry("{}", "variables: {domain: a}\n"), ["--var=domian=b"], "`domian`; did you mean `domain`?"),
    (entry("{a: ((var:a))}", "variables: {a: true}\n"), ["--var=a=maybe"], "is true or false at charts.yaml:2"),
    (entry("{}", "environments: {prod: }\n"), ["--env=prd"], "charts.yaml: there is no environment `prd`; did you"),
    (entry("{}", "environments:\n  a: {extends: b}\n  b: {extends: a}\n"), [], ":4: environments.b.extends: cycle"),
    (entry("{}", "environments:\n  a: {extends: prd}\n  prod:\n"), [], "charts.yaml:3: environments.a.extends: there"),
    (entry("{}", "environments:\n  a:\n    charts: {wbe: {}}\n"), [], "charts.yaml:4: the catalog has no chart `wbe`"),
    (entry("{}", "environments:\n  a: {charts: {web: {values: no.yaml}}}\n"), [], "charts.yaml:3: web.values: no.yaml"),
    (
        entry("{}", "environments:\n  a: {cluster: a}\n"),
        ["-ea", "--cluster=b"],
        "a is for the cluster a, and this is b",
    ),
    (entry("{}") + "    needs: [a]\n", [], "charts.yaml:6: web: unknown key `needs`; did you mean `depends_on`?"),
    (entry("{}") + "    values_files: [a]\n", [], "did you mean `values`? It takes a list of files"),
    (entry("{}") + "  b: {chart: ./app, release: web}\n", [], "charts.yaml:6: b: `web` is the release default/web"),
    (entry("{}") + "    patches: [{target: {kind: A}}]\n", [], "charts.yaml:6: web.patches: give each item"),
    (entry("{}") + "    patches: [{patch: [{op: remove, path: /a}]}]\n", [], "charts.yaml:6: web.patches: "),
    (entry("{}") + "    patches: [{target: {}, patch: {a: ((ssm:/a))}}]\n", [], "holds a secret reference"),
    (entry("{}") + "    labels: {team: a}\n", ["-l", "taem!=a"], "no entry has the label `taem`; did you mean `team`?"),
    (entry("{}") + "    labels: {team: a}\n", ["-l", "team=a,name!=web"], "no entry matches all of it"),
]


@pytest.mark.parametrize(("catalog", "flags", "message"), MISTAKES, ids=[message for *_, message in MISTAKES])
def test_a_mistake_is_named(folder, catalog, flags, message):
    folder.write({"good.yaml": "a: 1", "typo.yaml": "a: 1\nb: ((var:domian))", "list.yaml": "- a"})
    folder.write({"tab.yaml": "a:\n\tb: 1", "sops.yaml": "a: ENC[x]\nsops: {mac: x}"})
    assert message in folder.refusal(catalog, *flags)


@pytest.mark.parametrize("holder", ["variables: &it [a, b]", "environments: &it {a: b}", "environments: &it [a, b]"])
def test_the_new_top_level_names_may_still_hold_anchors(folder, holder):
    assert folder.values(entry("{shared: *it}", f"{holder}\n"))["shared"] == yaml.safe_load(holder.split("&it")[1])


def test_a_patch_file_takes_variables_and_an_environment_adds_to_the_patches(folder):
    folder.write({"label.yaml": "kind: ConfigMap\napiVersion: v1\nmetadata: {name: web, labels: {at: ((var:at))}}\n"})
    added = "[{target: {label_selector: at}, patch: [{op: add, path: /data/more, value: ((var:at))}]}]"
    catalog = entry("{}", f"environments:\n  a: {{charts: {{web: {{patches: {added}}}}}}}\n")
    done = folder.check(catalog + "    patches: [{path: label.yaml}]\n", "--show", "--env=a", "--var=at=x: y")
    shown = yaml.safe_load(done.stdout)
    assert (shown["metadata"]["labels"], shown["data"]["more"]) == ({"at": "x: y"}, "x: y")


def test_all_envs_names_the_one_that_fails_and_excuses_a_base(folder):
    top = "variables: {role: }\nenvironments:\n  base:\n  good: {extends: base, variables: {role: a}}\n  bad:\n"
    done = folder.check(entry("{role: ((var:role))}", top), "--all-envs", "-ojson", check=False)
    found = {each["name"]: each["valid"] for each in json.loads(done.stdout)["environments"]}
    assert (done.returncode, found) == (1, {"base": True, "good": True, "bad": False})
    assert done.stderr.startswith("error: environment bad: charts.yaml:10: ")


@pytest.mark.parametrize(
    ("selectors", "chosen"),
    [
        (["team=shop"], ["web", "worker"]),
        (["team!=shop"], ["reports"]),
        (["release=worker,namespace=shop"], ["worker"]),
        (["name=web", "team=data"], ["web", "reports"]),
    ],
)
def test_labels_choose_entries(offline_gco, selectors, chosen):
    report = offline_gco.json("addons", "check", "-eprod", "-ojson", *(f"-l{each}" for each in selectors), cwd=TEAM)
    assert [chart["name"] for chart in report["charts"] if chart["status"] == "rendered"] == chosen


def test_the_guide_shows_the_example_and_what_it_prints(offline_gco, tmp_path):
    assert examples.text_of("team catalog") == (TEAM / "charts.yaml").read_text()
    commands = examples.text_of("team commands").splitlines()
    _, explained, shown = (offline_gco(*shlex.split(command)[1:], cwd=TEAM).stdout for command in commands)
    [printed] = [block for block in examples.blocks("output") if block.matches("environments", "(entry)")]
    assert set(printed.text.splitlines()) <= set(explained.splitlines())
    assert [each["spec"]["replicas"] for each in yaml.safe_load_all(shown) if each["kind"] == "Deployment"] == [2, 1]

    offline_gco("init", "--schema-only", tmp_path)
    validator = jsonschema.Draft7Validator(json.loads((tmp_path / "charts.schema.json").read_text()))
    validator.validate(yaml.safe_load((TEAM / "charts.yaml").read_text()))
    assert not validator.is_valid({"charts": {}, "environments": {"a": {"extend": "b"}}})


def test_the_starters_environments_work_once_uncommented(offline_gco, tmp_path):
    offline_gco("init", tmp_path)
    before, block = (tmp_path / "charts.yaml").read_text().split("# variables:")
    (tmp_path / "charts.yaml").write_text(before + "variables:" + block.replace("\n# ", "\n"))
    assert "Hello from example.com" in offline_gco("addons", "check", "--env=prod", "--show", cwd=tmp_path).stdout


def test_a_file_of_variables_keeps_types_and_stands_in_for_what_only_a_stack_knows(folder):
    values = {name: f"((var:{name}))" for name in ("list", "port", "role_arn", "region", "vpc_id", "flag")}
    catalog = entry(json.dumps(values), "variables: {port: 80}\n")
    given = "list: [1, b]\nport: null\nrole_arn: null\nregion: null\nvpc_id: null\nflag: file\n"
    folder.write({"given.yaml": given.replace("\n", "\r\n").encode("utf-16"), "typo.yaml": "prot: null\n", "none": ""})
    found = folder.values(catalog, "--variables", "given.yaml", "--region", "eu-west-1", "--var", "flag=flag")
    known = {"list": [1, "b"], "port": 80, "region": "eu-west-1", "flag": "flag"}
    assert found.items() >= (known | {"role_arn": "unknown-role-arn", "vpc_id": "unknown-vpc-id"}).items()
    assert "typo.yaml" in folder.refusal(entry("{}", "variables: {port: 80}\n"), "--variables", "typo.yaml")
    assert "none: it is empty" in folder.refusal(catalog, "--variables", "none")
