"""`gco addons images` and `image_registry`. crates/chart/tests/chart/images.rs has the rules for single words."""

import json

import yaml

from publishing import digest
from releases import config_map, deployment, hook, job, parse_manifest, resource, write_chart
from safety import placed

pytest_plugins = ["publishing", "safety"]

REGISTRY = "mirror.test/team"


def operator(image="a.test/operator:1"):
    body = deployment("operator", image=image)
    container = body["spec"]["template"]["spec"]["containers"][0]
    container.update(args=["--solver-image=a.test/solver:2"], env=[{"name": "AGENT_IMAGE", "value": "agent:3"}])
    return body


def fill(files):
    on_upgrade = yaml.safe_dump(hook(job("migrate"), "pre-upgrade")).replace("example.test/app:1", "a.test/migrate:4")
    write_chart(
        files.folder / "web",
        operator("{{ .Values.image }}"),
        resource("example.test/v1", "Server", "server", spec={"image": "b.test/server:5"}),
        "{{ if .Release.IsUpgrade }}\n" + on_upgrade + "{{ end }}",
    )
    write_chart(files.folder / "idle", deployment("idle", image="a.test/idle:6"))
    files.entries["web"] = {
        "chart": "./web",
        "values": {"image": "a.test/operator:1"},
        "extra_images": ["c.test/more:7"],
    }
    files.entries["idle"] = {"chart": "./idle", "enabled": False}
    (files.folder / "manifests").mkdir()
    (files.folder / "manifests/tool.yaml").write_text(yaml.safe_dump(deployment("tool", image="busybox")))


def test_every_image_is_listed_with_what_uses_it(files):
    fill(files)
    of_web = ["a.test/migrate:4", "a.test/operator:1", "a.test/solver:2", "b.test/server:5", "c.test/more:7"]
    expected = {image: ["web"] for image in [*of_web, "docker.io/library/agent:3"]}
    expected["docker.io/library/busybox:latest"] = ["tool.yaml"]
    assert {row["image"]: row["used_by"] for row in files.json("images")} == expected
    assert "a.test/idle:6" in files.run("images", "--all").stdout

    files.catalog["ignore_images"] = ["a.test", "busybox:1"]
    files.entries["web"]["images"] = [{"name": "a.test/operator", "newName": "d.test/fork"}]
    left = ["b.test/server:5", "c.test/more:7", "d.test/fork:1", "docker.io/library/agent:3"]
    assert [row["image"] for row in files.json("images")] == left


def test_a_workload_in_a_crd_bundle_is_listed_and_rewritten(site, local):
    site.folder.mkdir()
    path = site.folder / "install.yaml"
    path.write_text(yaml.safe_dump(placed(deployment("controller", image="a.test/controller:1"), local.namespace)))
    pinned = {"name": "install", "url": f"{site.url}/{path.name}", "sha256": digest(path), "size": path.stat().st_size}
    local.chart("web", config_map("web"), crd_bundles=[{**pinned, "object_count": 1, "crd_count": 0}])
    local.catalog["image_registry"] = REGISTRY
    local.install()
    [container] = local.get("Deployment", "controller")["spec"]["template"]["spec"]["containers"]
    [row] = local.gco.json("addons", "images", "-o", "json", cwd=local.folder)
    assert row["rewritten"] == [container["image"]] == [f"{REGISTRY}/a.test/controller:1"]


def test_a_list_that_may_lack_images_says_so(files):
    fill(files)
    (files.folder / "manifests/own.yaml").write_text(yaml.safe_dump(deployment("own", image="{{OWN_IMAGE}}")))
    assert "left out own.yaml" in files.run("images").stderr
    assert "a.test/own:8" in files.run("images", "--replace", "OWN_IMAGE=a.test/own:8").stdout
    write_chart(files.folder / "web", '{{ fail "broken" }}')
    assert "web: " in files.fails("images")


def test_each_environment_may_have_a_registry_of_its_own(files):
    fill(files)
    files.catalog["image_registry"] = REGISTRY
    files.catalog["environments"] = {
        "open": {"image_registry": None, "charts": {"web": {"values": {"image": "a.test/operator:next"}}}},
        "plain": None,
        "regional": {"image_registry": "((var:region)).mirror.test"},
        "eu": {"extends": "regional", "region": "eu-west-1"},
    }
    rows = {row["image"]: row for row in files.json("images")}
    assert rows["a.test/operator:next"]["environments"] == ["open"]
    assert rows["a.test/solver:2"]["environments"] == ["eu", "open", "plain"]
    assert rows["a.test/solver:2"]["rewritten"] == [
        f"{to}/a.test/solver:2" for to in ("eu-west-1.mirror.test", REGISTRY)
    ]
    for environment, prefix in (("open", ""), ("plain", f"{REGISTRY}/"), ("eu", "eu-west-1.mirror.test/")):
        objects = parse_manifest(files.run("check", "--show", "--env", environment).stdout)
        assert [each["spec"]["image"] for each in objects if each["kind"] == "Server"] == [f"{prefix}b.test/server:5"]


def test_a_wrong_setting_names_its_line_and_an_older_catalogs_anchor_changes_nothing(files, offline_gco):
    fill(files)
    for setting, problem in (
        ({"image_registry": "team/mirror"}, "image_registry: expected a registry's host"),
        ({"image_registry": ["a.test"]}, "image_registry: expected one value"),
        ({"image_registry": "((var:regoin)).test"}, "did you mean `region`?"),
        ({"ignore_images": ["a.test/*"]}, "is not an image"),
    ):
        files.catalog = {**setting, "version": 1, "charts": files.entries}
        refusal = files.fails("check")
        assert "charts.yaml:" in refusal
        assert problem in refusal
    files.catalog = {"image_registry": None, "charts": files.entries}
    assert "`image_registry` is blank" in files.run("check").stderr
    catalog = "image_registry: &shared a.test/operator:1\ncharts:\n  web: {chart: ./web, values: {image: *shared}}\n"
    (files.folder / "charts.yaml").write_text(catalog)
    done = offline_gco("addons", "check", "--show", cwd=files.folder)
    assert "image: b.test/server:5" in done.stdout
    assert "has an anchor" in done.stderr


def test_setting_the_registry_moves_releases_hooks_and_manifests_once(local):
    local.chart("web", operator(), hook(job("migrate"), "pre-install,pre-upgrade"))
    local.manifest("tool.yaml", deployment("tool", image="busybox"))
    local.install()

    def live():
        return json.dumps(
            [each["spec"] for kind in ("Deployment", "Job") for each in local.kube.list(kind, local.namespace)]
        )

    before, uids = live(), local.uids(("Deployment", "operator"), ("Deployment", "tool"))
    local.catalog["image_registry"] = REGISTRY
    assert local.plan().objects("configured", "updated") >= set(uids)
    assert local.install()["web"]["revision"] == 2
    images = ["a.test/operator:1", "a.test/solver:2", "example.test/app:1", "docker.io/library/agent:3"]
    assert all(f"{REGISTRY}/{image}" in live() for image in [*images, "docker.io/library/busybox"])
    assert REGISTRY not in before
    assert local.uids(*uids) == uids
    assert local.install()["web"]["revision"] == 2
    assert f"{REGISTRY}/a.test/operator:1" in local.helm("get", "manifest", "web", "-n", local.namespace).stdout
