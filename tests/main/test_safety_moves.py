"""An object that is wanted before and after an edit keeps its UID, whatever holds it."""

import pytest

from releases import config_map, deployment, hook, job, resource, widget_crd
from safety import CLAIM, CRD, UNRENDERABLE, claim, live_uid, placed

pytest_plugins = ["safety"]

DATA, SETTINGS = (CLAIM, "data"), ("ConfigMap", "settings")


def test_renaming_an_entry_deletes_nothing(local, kube, group):
    annex = f"{local.name}-annex"
    local.chart("old", claim("data"), config_map("settings"), widget_crd(group), resource("v1", "Namespace", annex))
    local.install()
    tenant = kube.create(claim("tenant"), annex)["metadata"]["uid"]
    before = local.uids(DATA, SETTINGS, (CRD, f"widgets.{group}"), ("Namespace", annex), local.add_widget(group, "w"))

    local.entries["new"] = local.entries.pop("old")
    plan = local.plan()
    assert (plan.code, plan.doomed) == (2, set()), plan
    assert "_kept" not in local.install()
    assert local.uids(*before) == before and live_uid(kube, CLAIM, "tenant", annex) == tenant
    assert local.releases() == {"new"}
    assert local.get(*DATA)["metadata"]["annotations"]["meta.helm.sh/release-name"] == "new"
    assert local.plan().code == 0


def test_renaming_an_entry_runs_neither_its_drain_nor_its_delete_hooks(local, audit, group):
    hooks = [hook(job(event), event) for event in ("pre-delete", "post-delete")]
    local.chart("old", config_map("settings"), *hooks, crds=[widget_crd(group)], drain_api_groups=[group])
    local.install()
    before, mark = local.uids(SETTINGS, local.add_widget(group, "w")), audit.mark()

    local.entries["new"] = local.entries.pop("old")
    local.install()
    assert local.uids(*before) == before and local.releases() == {"new"}
    assert [write for write in audit.writes(mark, local.namespace) if write.resource == "jobs"] == []


def test_objects_move_between_charts_in_either_order(local):
    def held_by(holder):
        for key in ("first", "second"):
            moving = [claim("data"), config_map("settings")] if key == holder else []
            local.chart(key, config_map(key), *moving)

    held_by("first")
    local.install()
    before = local.uids(DATA, SETTINGS)
    for holder in ("second", "first"):
        held_by(holder)
        plan = local.plan()
        assert (plan.code, plan.doomed) == (2, set()), plan
        local.install()
        assert local.uids(*before) == before
        assert local.get(*SETTINGS)["metadata"]["annotations"]["meta.helm.sh/release-name"] == holder


@pytest.mark.parametrize("file", ["base.yaml", "post-helm-late.yaml"])
def test_objects_move_from_a_chart_to_the_manifests_and_back(local, group, file):
    moving = [claim("data"), config_map("settings"), widget_crd(group)]
    local.chart("app", config_map("app"), *moving)
    local.install()
    before = local.uids(DATA, SETTINGS, (CRD, f"widgets.{group}"), local.add_widget(group, "w"))

    local.chart("app", config_map("app"))
    local.manifest(file, *moving)
    local.install()
    assert local.uids(*before) == before

    local.chart("app", config_map("app"), *moving)
    local.manifest(file)
    local.install()
    assert local.uids(*before) == before

    local.uninstall()
    assert not local.uid(*SETTINGS), "a move must not make the project's own object look like somebody else's"


def test_an_object_moves_between_the_manifest_passes_and_into_a_new_chart(local):
    local.manifest("base.yaml", config_map("settings"))
    local.install()
    before = local.uids(SETTINGS)

    local.manifest("base.yaml")
    local.manifest("post-helm-late.yaml", config_map("settings"))
    local.install()
    assert local.uids(SETTINGS) == before

    local.manifest("post-helm-late.yaml")
    local.chart("app", config_map("settings"))
    local.install()
    assert local.uids(SETTINGS) == before


def test_a_release_that_changes_namespace_keeps_its_claim_and_what_it_still_wants(local, kube, group):
    elsewhere, pinned = f"{local.name}-elsewhere", placed(config_map("pinned"), local.namespace)
    local.chart("app", claim("data"), config_map("settings"), pinned, widget_crd(group))
    local.install()
    before = local.uids(DATA, ("ConfigMap", "pinned"), (CRD, f"widgets.{group}"))

    local.entries["app"]["namespace"] = elsewhere
    plan = local.plan()
    assert (plan.code, plan.doomed) == (2, {SETTINGS}), plan
    assert "data" in local.install()["_kept"]["message"]
    assert local.uids(*before) == before
    assert not local.uid(*SETTINGS) and kube.get(*SETTINGS, elsewhere)
    assert (local.releases(), local.releases(elsewhere)) == (set(), {"app"})


def test_nothing_is_removed_that_a_chart_which_does_not_render_might_want(local):
    local.chart("giver", config_map("giver"), config_map("settings"))
    local.install()
    before = local.uids(SETTINGS)

    local.chart("giver", config_map("giver"))
    local.chart("taker", config_map("settings"), UNRENDERABLE)
    assert "this chart is broken" in local.fails()
    assert local.uids(SETTINGS) == before

    local.chart("taker", config_map("settings"))
    local.install()
    assert local.uids(SETTINGS) == before


def test_a_successor_with_another_selector_waits_for_uninstall_first(local):
    successor = deployment("server")
    successor["spec"]["selector"]["matchLabels"] = successor["spec"]["template"]["metadata"]["labels"] = {"app": "new"}
    local.chart("old", deployment("server"), claim("data"))
    local.install()
    before = local.uids(("Deployment", "server"), (CLAIM, "data"))

    local.entries["old"]["enabled"] = False
    local.chart("new", successor, claim("data"))
    assert "immutable" in local.fails()
    assert local.uids(*before) == before

    local.entries["old"]["uninstall_first"] = True
    local.install()
    assert local.get("Deployment", "server")["spec"]["selector"]["matchLabels"] == {"app": "new"}
    assert local.uid(CLAIM, "data") == before[CLAIM, "data"] and local.releases() == {"new"}
