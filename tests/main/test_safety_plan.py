"""A plan fails where the run would, and names all that the run would remove."""

import copy
import json

import pytest

from bed import wait_for
from releases import config_map, deployment, hook, job, resource, widget, widget_crd
from safety import CLAIM, CRD, claim, placed

pytest_plugins = ["safety"]

MISSPELT = deployment("web")
MISSPELT["spec"]["replicsa"] = 2
NEGATIVE = deployment("web")
NEGATIVE["spec"]["replicas"] = -1
# Each with the word that its refusal must name.
UNACCEPTABLE = {
    "replicas": NEGATIVE,
    "ConfgMap": resource("v1", "ConfgMap", "typo"),
    "PodSecurityPolicy": resource("policy/v1beta1", "PodSecurityPolicy", "retired"),
    "no-such-namespace": placed(config_map("homeless"), "no-such-namespace"),
}


@pytest.mark.parametrize("word", UNACCEPTABLE)
def test_a_new_object_that_the_server_would_refuse_fails_the_plan(local, audit, word):
    local.manifest("new.yaml", UNACCEPTABLE[word])
    mark = audit.mark()
    plan = local.plan()
    assert plan.code == 1 and any(word in (change["refusal"] or "") for change in plan.changes), plan

    local.manifest("new.yaml")
    local.chart("app", UNACCEPTABLE[word])
    plan = local.plan()
    assert plan.code == 1 and word in repr(plan), plan
    assert audit.writes(mark) == []


@pytest.mark.parametrize("word", UNACCEPTABLE)
def test_a_hook_that_the_server_would_refuse_fails_the_plan(local, word):
    local.chart("app", hook(copy.deepcopy(UNACCEPTABLE[word]), "post-install"))
    plan = local.plan()
    assert plan.code == 1 and word in repr(plan), plan


def test_an_unknown_field_fails_a_manifests_plan_and_is_a_remark_in_a_charts(local):
    local.manifest("new.yaml", MISSPELT)
    plan = local.plan()
    assert plan.code == 1 and "replicsa" in plan.changes[0]["refusal"], plan

    local.manifest("new.yaml")
    for template in MISSPELT, hook(copy.deepcopy(MISSPELT), "post-install"):
        local.chart("app", template)
        plan = local.plan()
        assert plan.code == 2 and "replicsa is left out" in plan.remarks, plan


def test_a_hook_is_a_change_only_where_it_replaces_what_is_no_hook(local, kubectl):
    def edition(number, *more, **entry):
        hooks = [job("migrate", {"run-time": f"0.{number}"}), config_map("note"), *more]
        local.chart("app", *(hook(each, "pre-install,pre-upgrade") for each in hooks), namespace=annex, **entry)

    annex = f"{local.name}-annex"
    edition(1)
    assert local.plan().objects("created", "updated", "recreated") == {("Namespace", annex)}
    local.install()
    edition(2)
    plan = local.plan()
    assert plan.code == 2 and not plan.changes, plan

    kubectl("create", "configmap", "theirs", "-n", annex)
    edition(2, config_map("theirs"))
    assert local.plan().code == 1
    edition(2, config_map("theirs"), take_ownership=True)
    assert local.plan().doomed == {("ConfigMap", "theirs")}


def test_a_plan_accepts_the_kinds_and_namespaces_that_the_same_change_supplies(local, group):
    declared, created = f"{local.name}-declared", f"{local.name}-created"
    local.manifest("base.yaml", resource("v1", "Namespace", declared), placed(config_map("early"), declared))
    local.chart("operator", config_map("operator"), crds=[widget_crd(group)], namespace=created)
    local.chart("user", placed(widget(group, "of-chart"), declared))
    local.manifest("post-helm-late.yaml", placed(widget(group, "of-manifest"), created))
    plan = local.plan()
    assert plan.code == 2, plan
    assert plan.objects("created") >= {("ConfigMap", "early"), ("Widget", "of-chart"), ("Widget", "of-manifest")}
    local.install()


def test_a_hook_may_need_the_namespace_that_its_install_creates(local):
    local.chart("app", hook(config_map("early"), "pre-install"), namespace=f"{local.name}-new")
    assert local.run("plan", check=False).returncode == 2


def test_a_plan_names_a_crd_that_differs_and_stays(local, group):
    local.chart("operator", config_map("settings"), crds=[widget_crd(group)])
    local.install()
    assert group not in local.plan().remarks

    local.chart("operator", config_map("settings"), crds=[widget_crd(group, fields=("size", "colour"))])
    assert f"widgets.{group}" in local.plan().remarks
    assert f"widgets.{group}" in local.run("plan", check=False).stdout
    local.install()
    assert "colour" not in json.dumps(local.get(CRD, f"widgets.{group}")["spec"])


def test_consent_is_not_assumed_for_an_installed_chart_that_cannot_be_planned(local, audit):
    local.chart("app", config_map("app"), config_map("leaving"))
    local.install()

    # The plan cannot render this, but the run can, once it has applied the manifest.
    needy = '{{ if not (lookup "v1" "ConfigMap" .Release.Namespace "licence") }}{{ fail "no licence" }}{{ end }}'
    local.chart("app", config_map("app"), needy)
    local.manifest("licence.yaml", config_map("licence"))
    mark = audit.mark()
    refused = local.run("install", check=False)
    assert refused.returncode == 1 and "--yes" in refused.stderr and "app" in refused.stderr
    assert audit.writes(mark) == []

    local.install()
    assert local.uid("ConfigMap", "licence") and not local.uid("ConfigMap", "leaving")


def test_a_plan_lists_what_goes_with_a_namespace_a_crd_and_an_owner(local, kube, group):
    annex = f"{local.name}-annex"
    local.chart("app", config_map("parent"), widget_crd(group), resource("v1", "Namespace", annex), delete_data=True)
    local.install()
    local.add_widget(group, "instance")
    kube.create(config_map("tenant"), annex)
    for name, parent in (("child", "parent"), ("grandchild", "child")):
        dependant = config_map(name)
        reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": parent, "uid": local.uid("ConfigMap", parent)}
        dependant["metadata"]["ownerReferences"] = [reference]
        kube.create(dependant, local.namespace)

    del local.entries["app"]
    maps = {("ConfigMap", name) for name in ("parent", "child", "grandchild", "tenant")}
    assert local.plan().doomed >= maps | {("Widget", "instance"), (CRD, f"widgets.{group}"), ("Namespace", annex)}


def test_a_plan_lists_what_a_deployment_takes_with_it(local, kube):
    local.manifest("web.yaml", deployment("web"))
    local.install()
    wait_for(lambda: kube.list("Pod", local.namespace), "the pod")
    local.manifest("web.yaml")
    assert {kind for kind, _ in local.plan().doomed} == {"Deployment", "ReplicaSet", "Pod"}


def test_a_plan_names_the_fields_that_an_adoption_removes(local, kubectl):
    earlier = placed(config_map("settings", stays="1", obsolete="1"), local.namespace)
    kubectl("apply", "-f", "-", input=json.dumps(earlier))
    local.manifest("base.yaml", config_map("settings", stays="1"))
    [change] = local.plan().changes
    assert "data.obsolete" in json.dumps(change["fields"])
    local.install()
    assert local.get("ConfigMap", "settings")["data"] == {"stays": "1"}


def test_a_plan_names_the_release_that_it_takes_over_and_the_data_that_it_keeps(local):
    templates = [claim("records"), config_map("settings")]
    local.install_with_helm("ledger", "ledger", *templates)
    local.chart("ledger", *templates)
    plan = local.plan()
    assert "ledger" in plan.remarks and "over" in plan.remarks, plan
    local.install()

    del local.entries["ledger"]
    plan = local.plan()
    assert (plan.objects("kept"), plan.doomed) == ({(CLAIM, "records")}, {("ConfigMap", "settings")})
    assert "records" in plan.remarks
    local.install()
    assert local.releases() == set() and local.plan().code == 0


@pytest.mark.parametrize("word", UNACCEPTABLE)
def test_a_helm_dry_run_tries_new_objects(release, word):
    done = release.gco("helm", *release.chart(UNACCEPTABLE[word]).upgrade_args("--dry-run"), check=False)
    assert done.returncode == 1 and word in done.stdout + done.stderr


def test_a_helm_dry_run_accepts_the_charts_own_kind_and_names_a_crd_that_differs(release, group):
    release.chart(widget(group, "w"), crds=[widget_crd(group)]).upgrade("--dry-run")
    release.upgrade()
    release.chart(widget(group, "w"), crds=[widget_crd(group, fields=("size", "colour"))])
    done = release.gco("helm", *release.upgrade_args("--dry-run"))
    assert f"widgets.{group}" in done.stdout + done.stderr
