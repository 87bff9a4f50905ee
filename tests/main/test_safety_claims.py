"""Claims that an object owns, makes or mounts."""

import time

import pytest

from bed import wait_for
from releases import config_map, deployment, pod_template, resource
from safety import CLAIM, claim

pytest_plugins = ["safety"]

DATA = (CLAIM, "data")


def stateful_set(**spec):
    body = {**deployment("db"), "kind": "StatefulSet"}
    body["spec"] |= {"volumeClaimTemplates": [claim("data")], **spec}
    return body


def mounting(name):
    return deployment("web", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": name}}])


def owned(body, *owners):
    names = ({"apiVersion": each["apiVersion"], "kind": each["kind"], **each["metadata"]} for each in owners)
    references = [{key: each[key] for key in ("apiVersion", "kind", "name", "uid")} for each in names]
    return {**body, "metadata": {**body["metadata"], "ownerReferences": references}}


def test_claims_that_a_stateful_set_owns_outlive_it(local):
    database = stateful_set(persistentVolumeClaimRetentionPolicy={"whenDeleted": "Delete"})
    volume = (CLAIM, "data-db-0")
    local.chart("db", database)
    local.install()
    wait_for(lambda: local.get(*volume)["metadata"].get("ownerReferences"), "the claim to have an owner")
    before = local.uids(volume)

    local.remove("db", "dropped")
    wait_for(lambda: not local.get("Pod", "db-0"), "the garbage collector")
    assert local.uids(volume) == before and not local.get(*volume)["metadata"].get("ownerReferences")


@pytest.mark.parametrize("delete_data", [False, True])
def test_claims_from_a_stateful_sets_template_are_shown_as_kept_or_go_with_delete_data(local, kube, delete_data):
    local.chart("db", stateful_set(), delete_data=delete_data)
    local.install()
    wait_for(lambda: local.get(CLAIM, "data-db-0"), "the claim")
    kube.create(claim("data-db-archive"), local.namespace)

    del local.entries["db"]
    assert ((CLAIM, "data-db-0") in local.plan().doomed) == delete_data
    kept = local.install().get("_kept", {}).get("message", "")
    assert bool(local.uid(CLAIM, "data-db-0")) == ("data-db-0" in kept) == (not delete_data)
    assert local.uid(CLAIM, "data-db-archive")


def test_delete_data_spares_a_claim_that_was_restored_for_a_stateful_set(local, kube):
    database = stateful_set(replicas=2, podManagementPolicy="Parallel")
    restored = kube.create(claim("data-db-0"), local.namespace)["metadata"]
    # Timestamps count whole seconds.
    wait_for(lambda: time.strftime("%FT%TZ", time.gmtime()) > restored["creationTimestamp"], "the next second")
    local.chart("db", database, delete_data=True)
    local.install()
    wait_for(lambda: local.get(CLAIM, "data-db-1"), "the second claim")

    local.entries["db"]["enabled"] = False
    assert {name for kind, name in local.plan().doomed if kind == CLAIM} == {"data-db-1"}
    assert "_kept" not in local.install()
    assert local.uid(CLAIM, "data-db-0") == restored["uid"] and not local.uid(CLAIM, "data-db-1")


def test_of_a_pods_claims_only_an_ephemeral_volume_goes_with_it(local, kube):
    scratch = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim("scratch")["spec"]}}}
    local.chart("app", resource("v1", "Pod", "driver", spec=pod_template(volumes=[scratch])["spec"]))
    local.install()
    wait_for(lambda: local.get(CLAIM, "driver-scratch"), "the ephemeral volume's claim")
    kube.create(owned(claim("driver-results"), local.get("Pod", "driver")), local.namespace)
    before = local.uids((CLAIM, "driver-results"))

    local.remove("app", "dropped")
    wait_for(lambda: not local.uid(CLAIM, "driver-scratch"), "the garbage collector")
    assert local.uids(*before) == before and not local.get(CLAIM, "driver-results")["metadata"].get("ownerReferences")


@pytest.mark.parametrize("delete_data", [False, True])
def test_a_claim_with_a_second_owner_stays_that_owners(local, kube, delete_data):
    local.chart("app", config_map("ours"), delete_data=delete_data)
    local.install()
    theirs = kube.create(config_map("theirs"), local.namespace)
    kube.create(owned(claim("data"), local.get("ConfigMap", "ours"), theirs), local.namespace)
    before = local.uids(DATA)

    del local.entries["app"]
    assert DATA not in local.plan().doomed
    local.install()
    assert local.uids(DATA) == before
    assert [each["name"] for each in local.get(*DATA)["metadata"]["ownerReferences"]] == ["theirs"]


@pytest.mark.parametrize("user", [stateful_set(), mounting("data-db-0")], ids=["template", "existing claim"])
def test_delete_data_spares_a_claim_that_leaves_a_chart_which_still_uses_it(local, user):
    local.chart("app", claim("data-db-0"), delete_data=True)
    local.install()
    before = local.uids((CLAIM, "data-db-0"))

    local.chart("app", user, delete_data=True)
    assert not local.plan().doomed
    local.install()
    local.install()
    assert local.uids(*before) == before


def test_delete_data_spares_a_stateful_sets_claim_that_another_entry_mounts(local):
    local.chart("db", stateful_set(), delete_data=True)
    local.install()
    wait_for(lambda: local.get(CLAIM, "data-db-0"), "the claim")
    before = local.uids((CLAIM, "data-db-0"))

    local.chart("app", mounting("data-db-0"))
    local.remove("db", "disabled")
    assert local.uids(*before) == before
