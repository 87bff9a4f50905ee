"""Patches through `gco helm`. tests/conformance/test_patches.py compares what they do with Kustomize."""

import pytest
import yaml

import examples
import merge_keys
from releases import config_map, deployment, hook, parse_manifest, write_chart


def colour(value, name="settings"):
    return {"target": {"kind": "ConfigMap", "name": name}, "patch": {"data": {"colour": value}}}


@pytest.fixture
def patches(tmp_path):
    def flag(*items):
        (tmp_path / "patches.yaml").write_text(yaml.safe_dump(items))
        return f"--patches={tmp_path / 'patches.yaml'}"

    return flag


def test_a_patch_is_part_of_a_revision(release, patches, helm, kube):
    def live():
        return release.get("ConfigMap", "settings")["data"]["colour"]

    release.chart(config_map("settings", colour="blue"), config_map("extra"), hook(config_map("early"), "pre-install"))
    assert release.upgrade(patches(colour("red"), colour("pink", "early")))["revision"] == 1
    assert (live(), release.get("ConfigMap", "early")["data"]) == ("red", {"colour": "pink"})
    assert "colour: red" in helm("get", "manifest", release.name, "-n", release.namespace).stdout

    kube.apply(config_map("settings", colour="edited"), release.namespace)
    as_text = {**colour("red"), "patch": "data: {colour: red}  # the same"}
    assert (release.upgrade(patches(as_text, colour("pink", "early")))["revision"], live()) == (1, "red")

    changed = patches(colour("green"), {"target": {"name": "extra"}, "patch": {"$patch": "delete"}})
    assert (len(release.upgrade(changed, "--dry-run")["changes"]), live()) == (2, "red")
    assert (release.upgrade(changed)["revision"], live(), release.get("ConfigMap", "extra")) == (2, "green", None)

    message = release.refused(patches(colour("black", "setings")))
    assert "patch 1 (target {kind: ConfigMap, name: setings}) matches no" in message and "/settings" in message
    assert (release.statuses(), live()) == ({1: "superseded", 2: "deployed"}, "green")

    dropped = release.upgrade("--reuse-values")
    assert (dropped["revision"], live()) == (3, "blue")
    assert "drops the patches that revision 2 had" in dropped["warnings"][0]
    assert release.upgrade()["warnings"] == []

    release.run("rollback", 1)
    assert (release.upgrade(patches(colour("red"), colour("pink", "early")))["revision"], live()) == (4, "red")
    assert release.upgrade(patches())["warnings"] == []


def test_a_release_of_helms_is_kept_only_if_the_patches_give_its_objects(release, patches, helm):
    release.chart(config_map("settings", colour="blue"))
    helm("install", release.name, release.folder, "-n", release.namespace)
    assert release.upgrade(patches(colour("blue")))["revision"] == 1
    assert release.upgrade(patches(colour("red")))["revision"] == 2
    assert release.get("ConfigMap", "settings")["data"] == {"colour": "red"}


def test_a_catalog_upgrades_a_release_of_helms_only_for_a_patch_that_changes_it(release, helm, gco, name, tmp_path):
    release.chart(config_map("settings", colour="blue"))
    helm("install", release.name, release.folder, "-n", release.namespace)
    for value, revisions in [("blue", [1]), ("red", [1, 2])]:
        entry = {"chart": "./chart", "namespace": release.namespace, "patches": [colour(value)]}
        (tmp_path / "charts.yaml").write_text(yaml.safe_dump({"version": 1, "charts": {release.name: entry}}))
        gco("addons", "install", "--local", "--project", name, cwd=tmp_path)
        assert list(release.statuses()) == revisions
        assert release.get("ConfigMap", "settings")["data"] == {"colour": value}
    gco("addons", "uninstall", "--local", "--project", name, "--yes")


def test_the_docs_example_applies_from_a_kustomization_however_it_is_saved(offline_gco, tmp_path):
    web = deployment("web", image="docker.io/library/nginx:1")
    web["metadata"]["labels"] = {"tier": "web"}
    chart = write_chart(tmp_path / "chart", web)
    [example] = [block.data for block in examples.blocks() if block.page == "patches"]
    (tmp_path / "first.yaml").write_text(example["patches"][0].pop("patch"), encoding="utf-16", newline="\r\n")
    example["patches"][0]["path"] = "first.yaml"
    text = yaml.safe_dump({"kind": "Kustomization", "resources": ["all.yaml"], **example})
    (file := tmp_path / "kustomization.yaml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    later = "- {target: {}, patch: [{op: replace, path: /spec/template/spec/priorityClassName, value: low}]}"
    output = offline_gco("helm", "template", chart, "--patches", file, "--patches", "-", input=later).stdout
    env = [{"name": "LOG_LEVEL", "value": "debug"}]
    container = {"name": "main", "image": "registry.example.com/nginx:1.27", "env": env}
    assert parse_manifest(output)[0]["spec"]["template"]["spec"] == {
        "containers": [container],
        "priorityClassName": "low",
    }


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "write `patches: []`"),
        ("namespace: shop", 'line 1: the key "namespace" is not read'),
        ("patches:\n- path: absent.yaml", "line 2: there is no file"),
        ("- target: {}\n  patch: {}\n  target: {}", "repeated on line 3"),
        ("- {op: remove, path: /spec}", "put it under `patch`"),
        ("images:\n- {name: a, newTag: 1.10}", "line 2: `newTag` must be text"),
    ],
)
def test_a_mistaken_file_is_refused_by_name_and_line(offline_gco, tmp_path, text, expected):
    (tmp_path / "bad.yaml").write_text(text)
    done = offline_gco(
        "helm", "template", write_chart(tmp_path / "chart"), "--patches=bad.yaml", cwd=tmp_path, check=False
    )
    assert (done.returncode, done.stdout) == (1, "")
    assert "bad.yaml" in done.stderr and expected in " ".join(done.stderr.split())


def test_the_merge_keys_are_the_api_servers(kube):
    assert merge_keys.TABLE.read_text() == merge_keys.table(kube), "run scripts/merge-keys"
