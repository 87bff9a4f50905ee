"""What another person, release or project made is neither overwritten nor deleted."""

import json

import pytest

from releases import config_map, resource
from safety import CLAIM, UNRENDERABLE, claim, placed

pytest_plugins = ["safety"]

SETTINGS = ("ConfigMap", "settings")
SHOWS_VALUE = config_map("settings", team="{{ .Values.team }}")


@pytest.fixture
def sharer(local):
    """A second project that installs `local`'s release too."""
    other = local.neighbour()
    for project in (local, other):
        project.chart("app", SHOWS_VALUE, values={"team": "red"})
        project.install()
    return other


@pytest.mark.parametrize("how", ["dropped", "teardown"])
def test_objects_that_existed_before_are_handed_back(local, kubectl, how):
    for name in ("for-manifest", "for-chart"):
        kubectl("create", "configmap", name, "-n", local.namespace, "--from-literal=theirs=1")
    before = local.uids(("ConfigMap", "for-manifest"), ("ConfigMap", "for-chart"))
    local.manifest("base.yaml", config_map("for-manifest", ours="1"), config_map("own"))
    local.chart("app", config_map("for-chart", ours="1"), take_ownership=True)
    local.install()
    # Where an object came from must outlast the run that found it.
    local.manifest("base.yaml", config_map("for-manifest", ours="2"), config_map("own"))
    local.install()

    local.manifest("base.yaml")
    local.remove("app", how)
    assert local.uids(*before) == before and not local.uid("ConfigMap", "own")
    for each in before:
        assert not {"gco.io/owner", "meta.helm.sh/release-name"} & {
            *local.get(*each)["metadata"].get("annotations", {})
        }


def test_objects_that_an_earlier_installer_made_are_deleted_like_our_own(local, kube):
    path = f"/api/v1/namespaces/{local.namespace}/configmaps"
    kube.request("POST", f"{path}?fieldManager=OpenAPI-Generator", config_map("by-python", key="1"))
    labelled = config_map("by-cdk")
    labelled["metadata"]["labels"] = {"aws.cdk.eks/prune-c8a1b2": ""}
    kube.create(labelled, local.namespace)
    local.manifest("base.yaml", config_map("by-python", key="1"), config_map("by-cdk"))
    local.install()
    local.uninstall()
    assert not local.uid("ConfigMap", "by-python") and not local.uid("ConfigMap", "by-cdk")


def test_a_manifest_takes_another_releases_object_only_when_annotated_and_hands_it_back(local):
    local.install_with_helm("billing", "billing", config_map("settings", team="theirs"))
    before = local.get(*SETTINGS)
    local.manifest("base.yaml", config_map("settings", team="ours"))
    assert "billing" in local.fails()
    assert local.get(*SETTINGS) == before

    local.manifest("base.yaml", config_map("settings", {"gco.io/take-ownership": "true"}, team="ours"))
    local.install()
    assert local.get(*SETTINGS)["data"] == {"team": "ours"}
    local.uninstall()
    assert local.uid(*SETTINGS) == before["metadata"]["uid"]
    assert local.get(*SETTINGS)["metadata"]["annotations"]["meta.helm.sh/release-name"] == "billing"


def test_a_release_of_the_same_name_and_another_chart_is_refused(local, helm):
    local.install_with_helm("cache", "memcached", claim("data"), config_map("settings"))
    before = local.uids((CLAIM, "data"), SETTINGS)
    local.chart("cache", config_map("ours"))
    assert local.plan().code == 1
    message = local.fails()
    assert "memcached" in message and "take_ownership" in message

    local.uninstall()
    assert local.uids(*before) == before
    assert len(helm.json("history", "cache", "-n", local.namespace, "-o", "json")) == 1

    local.entries["cache"]["take_ownership"] = True
    local.install()
    assert local.uid("ConfigMap", "ours") and local.uid(CLAIM, "data") == before[CLAIM, "data"]


@pytest.mark.parametrize("how", ["dropped", "teardown"])
def test_a_release_that_was_there_before_is_ours_only_once_its_entry_has_succeeded(local, how):
    for name in ("broken", "working"):
        local.install_with_helm(name, name, config_map(name))
    local.chart("broken", UNRENDERABLE)
    local.chart("working", config_map("working"))
    local.fails()

    del local.entries["working"]
    local.remove("broken", how)
    assert local.releases() == {"broken"} and local.uid("ConfigMap", "broken")


@pytest.fixture
def never_taken_over(local):
    """Somebody's release, whose entry failed and has been dropped."""
    local.install_with_helm("theirs", "theirs", config_map("settings"))
    local.chart("theirs", UNRENDERABLE)
    local.fails()
    del local.entries["theirs"]
    return local.uids(SETTINGS)


def test_a_release_that_was_never_taken_over_keeps_its_objects_from_a_renamed_entry(local, never_taken_over):
    local.chart("renamed", config_map("settings"))
    assert "belongs to" in local.fails()
    assert local.get(*SETTINGS)["metadata"]["annotations"]["meta.helm.sh/release-name"] == "theirs"


def test_a_release_that_was_never_taken_over_keeps_its_objects_if_its_secrets_are_lost(local, never_taken_over, kube):
    for record in kube.list("Secret", local.namespace, labels="owner=helm"):
        kube.delete("Secret", record["metadata"]["name"], local.namespace)
    local.chart("other", config_map("other"))
    local.install()
    assert local.uids(SETTINGS) == never_taken_over


def test_a_release_that_was_never_taken_over_does_not_count_as_a_removal(local, never_taken_over):
    local.catalog["max_removals"] = 0
    local.chart("other", config_map("other"))
    local.install()
    assert local.releases() == {"theirs", "other"}


def test_a_key_that_someone_adds_survives_a_change_of_the_manifest(local, kubectl):
    empty = resource("v1", "Secret", "login")
    local.manifest("login.yaml", empty)
    local.install()
    filled = placed({**empty, "data": {"token": "aGFuZA=="}}, local.namespace)
    kubectl("apply", "-f", "-", input=json.dumps(filled))

    local.manifest("login.yaml", resource("v1", "Secret", "login", {"team": "red"}))
    local.install()
    live = local.get("Secret", "login")
    assert live["metadata"]["annotations"]["team"] == "red" and live.get("data") == filled["data"]


def test_a_second_project_cannot_change_a_shared_releases_values_unasked(local, sharer):
    sharer.entries["app"]["values"] = {"team": "blue"}
    assert f"project {local.name}" in sharer.fails().replace(sharer.name, "")
    assert local.get(*SETTINGS)["data"] == {"team": "red"}

    sharer.entries["app"]["take_ownership"] = True
    sharer.install()
    assert local.get(*SETTINGS)["data"] == {"team": "blue"}


def test_the_plan_deletes_nothing_of_a_release_that_another_project_keeps(local, sharer):
    del local.entries["app"]
    assert local.plan().doomed == set()
    local.install()
    assert local.releases() == {"app"}

    del sharer.entries["app"]
    assert sharer.plan().doomed == {SETTINGS}


@pytest.mark.parametrize("flaw", ["damaged", "newer"])
def test_a_release_stays_while_a_neighbours_state_cannot_be_read(local, sharer, kube, flaw):
    record = f"gco.{sharer.name}.state"
    text = kube.get("ConfigMap", record, "kube-system")["data"]["state.json"]
    text = text[:-9] if flaw == "damaged" else json.dumps({**json.loads(text), "version": 999})
    kube.patch("ConfigMap", record, "kube-system", {"data": {"state.json": text}})

    del local.entries["app"]
    done = local.run("install", "--yes", "-o", "json", check=False)
    assert local.releases() == {"app"} and local.uid(*SETTINGS)
    assert sharer.name in done.stdout + done.stderr


def test_a_key_from_kubectl_create_survives_an_adoption_and_a_later_change(local, kubectl):
    keys = ["--from-literal=theirs=1", "--from-literal=ours=1"]
    kubectl("create", "configmap", "settings", "-n", local.namespace, *keys)
    for edition in ("1", "2"):
        local.manifest("base.yaml", config_map("settings", ours=edition))
        local.install()
        assert local.get("ConfigMap", "settings")["data"] == {"theirs": "1", "ours": edition}
