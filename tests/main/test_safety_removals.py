"""When a release or a manifest that left the input goes, and what stops it."""

import pytest
import yaml

from releases import config_map, resource
from safety import REFUSED

pytest_plugins = ["safety"]


def node_port(name, **port):
    return resource("v1", "Service", name, spec={"type": "NodePort", "ports": [{"port": 80, **port}]})


def test_a_failed_run_removes_nothing_that_left_the_input(local):
    local.chart("leaving", config_map("of-chart"))
    local.manifest("base.yaml", config_map("of-base"))
    local.manifest("post-helm-late.yaml", config_map("of-late"))
    local.install()
    before = local.uids(*(("ConfigMap", name) for name in ("of-chart", "of-base", "of-late")))

    del local.entries["leaving"]
    local.manifest("base.yaml")
    local.manifest("post-helm-late.yaml")
    local.chart("faulty", REFUSED, depends_on=[])
    local.chart("sound", config_map("sound"), after=["faulty"])
    assert "faulty" in local.fails()
    assert local.uids(*before) == before
    assert local.uid("ConfigMap", "sound"), "one chart's failure does not stop another"

    local.chart("faulty", config_map("mended"))
    local.install()
    assert not any(local.uid(*each) for each in before) and local.releases() == {"faulty", "sound"}


def test_uninstall_first_clears_a_release_that_stands_in_the_way(local):
    local.chart("old", node_port("old"))
    local.install()
    port = local.get("Service", "old")["spec"]["ports"][0]["nodePort"]

    local.entries["old"]["enabled"] = False
    local.chart("new", node_port("new", nodePort=port))
    assert "already allocated" in local.fails()
    assert local.uid("Service", "old")

    local.entries["old"]["uninstall_first"] = True
    local.install()
    assert local.releases() == {"new"} and local.uid("Service", "new")


def test_the_max_removals_of_the_last_successful_run_is_in_force(local):
    for key in ("one", "two", "three"):
        local.chart(key, config_map(key))
    local.catalog["max_removals"] = 1
    local.install()

    local.catalog["max_removals"] = 5
    local.chart("faulty", REFUSED)
    local.fails()
    dropped = {key: local.entries.pop(key) for key in ("two", "three")}
    local.chart("faulty", config_map("mended"))
    assert "max_removals" in local.fails()
    assert local.releases() >= {"one", "two", "three"}
    assert not local.uid("ConfigMap", "mended"), "the run is refused at its beginning"

    local.entries.update(dropped)
    local.install()
    del local.entries["two"], local.entries["three"]
    local.install()
    assert local.releases() == {"one", "faulty"}


def test_max_removals_allows_that_many_and_does_not_limit_a_teardown(local):
    for key in ("one", "two", "three"):
        local.chart(key, config_map(key))
    local.catalog["max_removals"] = 1
    local.install()
    local.remove("three", "dropped")
    assert local.releases() == {"one", "two"}
    local.uninstall()
    assert local.releases() == set()


def test_init_writes_max_removals(offline_gco, tmp_path):
    offline_gco("init", tmp_path)
    assert isinstance(yaml.safe_load((tmp_path / "charts.yaml").read_text())["max_removals"], int)


@pytest.mark.parametrize("how", ["dropped", "disabled", "teardown"])
def test_retain_lets_a_release_go_untouched(local, how):
    local.chart("app", config_map("settings"), retain=True)
    local.install()
    before = local.get("ConfigMap", "settings")
    local.remove("app", how)

    # It is no longer the project's, so a later teardown needs no flag to spare it.
    local.entries.clear()
    local.install()
    local.uninstall()
    assert local.get("ConfigMap", "settings") == before and local.releases() == {"app"}


def test_a_catalog_that_ends_after_the_charts_key_is_refused(local):
    local.chart("app", config_map("settings"))
    local.install()
    cut = local.folder / "cut.yaml"
    cut.write_text("version: 1\ncharts:\n")
    assert "charts" in local.fails("--catalog", cut)
    assert local.releases() == {"app"}

    cut.replace(local.folder / "charts.yaml")
    for command in (["check"], ["bundle", "--out", "bundle.zip"]):
        assert local.gco("addons", *command, cwd=local.folder, check=False).returncode == 1


def test_a_placeholder_that_was_never_supplied_fails_a_file_that_is_applied(local):
    local.manifest("team.yaml", config_map("settings"))
    local.install()
    before = local.uids(("ConfigMap", "settings"))

    with (local.folder / "manifests/team.yaml").open("a") as file:
        file.write("# One day this will name {{ZONE}}.\n")
    message = local.fails()
    assert "ZONE" in message and "team.yaml" in message
    assert local.uids(*before) == before


def test_a_placeholder_that_is_withdrawn_prunes_its_file(local):
    local.manifest("optional.yaml", config_map("optional", zone="{{ZONE}}"))
    local.install()
    assert not local.uid("ConfigMap", "optional")
    local.install("--replace", "ZONE=north")
    assert local.get("ConfigMap", "optional")["data"] == {"zone": "north"}

    assert local.plan().doomed == {("ConfigMap", "optional")}
    local.install()
    assert not local.uid("ConfigMap", "optional")
