"""Local runs of entries whose key is not their release's name, and of environments."""

from releases import config_map
from safety import CLAIM, claim, live_uid

pytest_plugins = ["safety"]

SHOWN = """\
apiVersion: v1
kind: ConfigMap
metadata: {name: shown}
data: {cluster: "{{ .Values.cluster }}"}
"""


def test_renaming_or_swapping_keys_leaves_the_releases_alone(local):
    local.chart("one", config_map("one"))
    local.chart("two", config_map("two"))
    local.install()
    before, one, two = local.uids(("ConfigMap", "one"), ("ConfigMap", "two")), *local.entries.values()
    named = {**one, "release": "one"}, {**two, "release": "two"}
    for entries in [
        {"new": named[0], "one": {**one, "enabled": False}, "two": two},
        {"two": named[0], "one": named[1]},
    ]:
        local.entries.clear()
        local.entries.update(entries)
        assert local.plan().code == 0
        rows = local.install()
        enabled = [key for key, entry in entries.items() if entry.get("enabled", True)]
        assert all(rows[key]["message"].startswith("unchanged") for key in enabled)
        assert local.uids(*before) == before
    local.uninstall()
    assert local.releases() == set()


def test_two_namespaces_hold_one_name_and_neither_entry_speaks_for_the_other(local):
    other = f"{local.namespace}-b"
    local.chart("web", config_map("web"), delete_data=True)
    local.chart("web-b", config_map("web"), claim("data"), release="web", namespace=other)
    local.install()
    assert local.releases() == local.releases(other) == {"web"}
    ours, data = local.uid("ConfigMap", "web"), live_uid(local.kube, CLAIM, "data", other)

    local.remove("web-b", "dropped")
    assert (local.releases(other), local.uid("ConfigMap", "web")) == (set(), ours)
    local.remove("web", "disabled")
    assert data and live_uid(local.kube, CLAIM, "data", other) == data


def test_kept_data_stays_with_its_release_when_keys_are_swapped(local):
    for name in "one", "two":
        local.chart(name, config_map(name), claim(name))
    local.install()
    for name in "one", "two":
        local.chart(name, config_map(name))
    local.install()
    before, one, two = local.uids((CLAIM, "one"), (CLAIM, "two")), *local.entries.values()
    local.entries["one"] = {**two, "release": "two", "enabled": False, "delete_data": True}
    local.entries["two"] = {**one, "release": "one"}
    local.install()
    assert (local.releases(), local.uid(CLAIM, "one")) == ({"one"}, before[CLAIM, "one"])


def test_a_disabled_entry_deletes_what_was_kept_from_its_release_of_another_name(local):
    local.chart("key", config_map("web"), claim("data"), release="web")
    local.install()
    local.remove("key", "disabled")
    assert local.uid(CLAIM, "data")
    local.entries["key"]["delete_data"] = True
    local.install()
    assert not local.uid(CLAIM, "data")


def test_an_entry_that_took_a_key_never_decides_about_the_data_of_its_last_holder(local):
    local.chart("db", claim("data"))
    local.chart("cache", config_map("cache"), delete_data=True, labels={"team": "a"})
    local.install()
    before = local.uids((CLAIM, "data"))
    local.entries["db"] = {**local.entries.pop("cache"), "release": "cache"}
    local.install("-l", "team=a")
    assert local.releases() == {"db", "cache"}
    local.install()
    assert (local.releases(), local.uids(*before)) == ({"cache"}, before)


def test_a_changed_release_name_hands_its_objects_over(local):
    local.chart("web", config_map("fixed"), claim("data"))
    local.install()
    before = local.uids(("ConfigMap", "fixed"), (CLAIM, "data"))
    local.entries["web"]["release"] = "renamed"
    local.install()
    assert (local.releases(), local.uids(*before)) == ({"renamed"}, before)


def test_a_release_stays_while_another_project_has_it_under_another_key(local):
    neighbour = local.neighbour()
    chart = local.chart("web", config_map("web"))
    neighbour.entries["theirs"] = {**local.entries["web"], "chart": str(chart), "release": "web"}
    local.install()
    neighbour.install()
    local.uninstall()
    assert local.releases() == {"web"}


def test_a_run_does_not_lose_or_change_its_environment_unasked(local):
    local.chart("web", SHOWN, cluster_name_value="cluster", labels={"team": "a"})
    local.chart("extra", config_map("extra"), enabled=False)
    prod = {"cluster": "prod", "charts": {"extra": {"enabled": True}}}
    local.catalog["environments"] = {"dev": {"cluster": "dev"}, "prod": prod}
    assert "web.cluster_name_value: `cluster` needs the cluster's name" in local.fails()

    local.install("--env=prod", "-l", "team=a")
    assert (local.releases(), local.get("ConfigMap", "shown")["data"]) == ({"web"}, {"cluster": "prod"})
    assert local.plan("--env=prod", "-l", "team=a").code == 0
    assert local.plan("--env=prod", "-l", "team!=a").objects("created") == {("ConfigMap", "extra")}

    assert "the last run had the environment prod" in local.fails("--cluster=prod")
    assert "from the environment prod to dev" in local.run("install", "--env=dev", check=False).stderr
    assert local.get("ConfigMap", "shown")["data"] == {"cluster": "prod"}


def test_a_release_is_not_taken_over_without_an_environment(local):
    local.install_with_helm("web", "web", config_map("web"))
    local.chart("web", config_map("web"))
    local.catalog["environments"] = {"prod": None}
    assert "with none of the catalog's environments" in local.fails()
    assert local.install("--env=prod")["web"]["status"] == "installed"


def test_a_changed_patch_is_a_change(local):
    patch = {"op": "add", "path": "/metadata/labels", "value": {"size": "a"}}
    local.chart("web", config_map("web"), patches=[{"target": {"kind": "ConfigMap"}, "patch": [patch]}])
    local.install()
    assert local.plan().code == 0
    patch["value"]["size"] = "b"
    assert local.install()["web"]["revision"] == 2
    local.entries["web"]["patches"][0]["target"]["kind"] = "Deployment"
    assert "optional" in local.fails()
    assert local.get("ConfigMap", "web")["metadata"]["labels"]["size"] == "b"
