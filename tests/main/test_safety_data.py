"""Data outlives what made it, unless the project says that it may go."""

import pytest

from bed import wait_for
from releases import config_map, hook, resource, widget, widget_crd
from safety import CLAIM, CRD, DELETE_DATA, KEEP, claim, live_uid, placed

pytest_plugins = ["safety"]

DATA = (CLAIM, "data")


def owner(body):
    return body["metadata"].get("annotations", {}).get("gco.io/owner")


def secret(name, annotations=None, **text):
    return resource("v1", "Secret", name, annotations, stringData=text)


@pytest.mark.parametrize("how", ["dropped", "teardown"])
def test_a_claim_is_kept_shown_and_taken_back(local, how):
    local.chart("db", claim("data"), config_map("settings"))
    local.install()
    before = local.uids(DATA)
    local.remove("db", how)
    assert local.uids(DATA) == before and owner(local.get(*DATA)) == f"{local.name}/kept"
    assert not local.uid("ConfigMap", "settings") and local.releases() == set()

    local.entries.clear()
    row = local.install()["_kept"]
    assert row["status"] == "kept" and f"{local.namespace}/data" in row["message"]

    local.chart("successor", claim("data"))
    assert "_kept" not in local.install()
    assert local.uids(DATA) == before and owner(local.get(*DATA)) != f"{local.name}/kept"


def test_a_claim_that_leaves_its_chart_is_kept_and_a_manifest_takes_it_back(local):
    local.chart("db", claim("data"), config_map("settings"))
    local.install()
    before = local.uids(DATA)
    local.chart("db", config_map("settings"))
    assert "_kept" in local.install()
    local.manifest("data.yaml", claim("data"))
    assert "_kept" not in local.install()
    assert local.uids(DATA) == before


@pytest.mark.parametrize("how", ["dropped", "disabled", "teardown"])
def test_delete_data_lets_an_entrys_claim_go(local, how):
    # A disabled entry is still in the catalog, so it can gain the flag in the same edit.
    local.chart("db", claim("data"), delete_data=how != "disabled")
    local.install()
    local.entries["db"]["delete_data"] = True
    local.remove("db", how)
    assert not local.uid(*DATA)


def test_the_annotation_lets_one_object_go(local):
    local.chart("db", claim("data"), claim("cache", DELETE_DATA))
    local.manifest("claims.yaml", claim("archive"), claim("scratch", DELETE_DATA))
    local.install()
    local.manifest("claims.yaml")
    local.remove("db", "dropped")
    assert {name for name in ("data", "cache", "archive", "scratch") if local.uid(CLAIM, name)} == {"data", "archive"}


def test_kept_data_goes_once_it_is_annotated_and_is_forgotten_once_it_is_gone(local, kube):
    local.chart("db", claim("data"), claim("logs"))
    local.install()
    local.remove("db", "dropped")

    kube.patch(*DATA, local.namespace, {"metadata": {"annotations": DELETE_DATA}})
    assert local.plan().doomed >= {DATA}
    assert "logs" in local.install()["_kept"]["message"]
    assert not local.uid(*DATA) and local.uid(CLAIM, "logs")

    kube.delete(CLAIM, "logs", local.namespace)
    wait_for(lambda: not local.get(CLAIM, "logs"), "the claim to go")
    assert "_kept" not in local.install()


@pytest.mark.parametrize("in_use", [True, False])
def test_a_crd_and_a_namespace_stay_only_while_they_hold_something(local, kube, group, in_use):
    annex = f"{local.name}-annex"
    holders = [(CRD, f"widgets.{group}"), ("Namespace", annex)]
    local.chart("app", widget_crd(group), resource("v1", "Namespace", annex))
    local.install()
    if in_use:
        local.add_widget(group, "w")
        kube.create(config_map("tenant"), annex)
    local.remove("app", "dropped")
    assert [bool(local.uid(*each)) for each in holders] == [in_use, in_use]


def test_delete_data_spares_a_crd_and_a_namespace_that_the_same_chart_still_uses(local, kube, group):
    annex = f"{local.name}-annex"
    containers = [widget_crd(group), resource("v1", "Namespace", annex)]
    contents = [widget(group, "one"), placed(config_map("tenant"), annex)]
    local.chart("app", *containers, delete_data=True)
    local.install()
    local.chart("app", *containers, *contents, delete_data=True)
    local.install()
    before = local.uids((f"Widget.{group}", "one")), live_uid(kube, "ConfigMap", "tenant", annex)

    local.chart("app", *contents, delete_data=True)
    assert not local.plan().doomed
    local.install()
    assert (local.uids(*before[0]), live_uid(kube, "ConfigMap", "tenant", annex)) == before


@pytest.mark.parametrize("tenant", ["kept claim", "manifest's claim", "retained release"])
def test_delete_data_spares_a_namespace_that_holds_what_another_entry_keeps(local, kube, tenant):
    annex = f"{local.name}-annex"
    local.chart("home", resource("v1", "Namespace", annex), delete_data=True)
    local.install()
    if tenant == "manifest's claim":
        local.manifest("data.yaml", placed(claim("data"), annex))
    else:
        local.chart("app", claim("data"), namespace=annex, depends_on=["home"], retain=tenant == "retained release")
    local.install()
    before = live_uid(kube, *DATA, annex)

    local.uninstall()
    assert before and live_uid(kube, *DATA, annex) == before and live_uid(kube, "Namespace", annex)


def test_a_drain_spares_what_is_marked_keep_even_with_delete_data(local, group):
    entry = {"drain_api_groups": [group], "delete_data": True}
    local.chart("operator", claim("data", KEEP), crds=[widget_crd(group)], **entry)
    local.install()
    drained = local.add_widget(group, "drained")
    before = local.uids(DATA, local.add_widget(group, "marked", KEEP), (CRD, f"widgets.{group}"))
    local.remove("operator", "dropped")
    assert not local.uid(*drained) and local.uids(*before) == before


def test_a_claim_that_is_a_hook_is_not_recreated(local):
    volume = hook(claim("data"), "pre-install,pre-upgrade")
    local.chart("db", volume, config_map("settings", edition="one"))
    local.install()
    before = local.uids(DATA)
    local.chart("db", volume, config_map("settings", edition="two"))
    local.install()
    assert local.get("ConfigMap", "settings")["data"] == {"edition": "two"}
    assert local.uids(DATA) == before


def test_only_secrets_that_cannot_be_made_again_are_kept(local, kube):
    generated, given = secret("random", key="{{ randAlphaNum 24 }}"), secret("given", key="{{ .Values.key }}")
    local.chart("app", generated, given, secret("extended", key="fixed"), values={"key": "from-the-catalog"})
    local.manifest("secrets.yaml", secret("filled", {"gco.io/generate-keys": "key"}), secret("plain", key="fixed"))
    local.install()
    kube.patch("Secret", "extended", local.namespace, {"stringData": {"token": "added by hand"}})

    local.manifest("secrets.yaml")
    local.remove("app", "dropped")
    left = {name for name in ("random", "given", "extended", "filled", "plain") if local.uid("Secret", name)}
    assert left == {"random", "extended", "filled"}


def test_recreating_a_claim_needs_leave_to_delete_data_too(local):
    recreate, changed = {"gco.io/recreate": "true"}, {"accessModes": ["ReadWriteMany"]}
    local.manifest("data.yaml", claim("data"))
    local.install()
    before = local.uids(DATA)

    local.manifest("data.yaml", claim("data", recreate, **changed))
    assert "gco.io/delete-data" in local.fails()
    assert local.uids(DATA) == before

    local.manifest("data.yaml", claim("data", recreate | DELETE_DATA, **changed))
    local.install()
    assert local.get(*DATA)["spec"]["accessModes"] == ["ReadWriteMany"]


def test_gco_helm_deletes_claims_as_helm_does(release):
    release.chart(claim("data"), claim("logs")).upgrade()
    release.chart(claim("data")).upgrade()
    release.run("uninstall")
    wait_for(lambda: not release.kube.list(CLAIM, release.namespace), "the claims to go", timeout=30)
