"""A rollback undoes what its own change did, and leaves what that change only took over."""

import json

import pytest
import yaml

from addons import GUARDED, TEMPLATE, config_map, definition
from bed import wait_for
from bed.kubectl_provider import CHART, CHART_FILES, FAILING, MANIFEST, manifest, template, uid
from releases import deployment

pytest_plugins = ["addons"]

WAIT = {"WaitForConvergence": "true"}


def install_with_helm(addons, release):
    addons.helm("install", release, addons.folder / release, "-n", addons.name)
    return uid(addons.kube.get("ConfigMap", release, addons.name))


def add_failing_chart(addons, **entry):
    addons.chart("fragile", GUARDED, **entry)
    addons.mark("broken")


def charts_resource(addons, **extra):
    properties = {"ServiceToken": addons.provider.outputs["HelmInstallerServiceToken"], **addons.properties(**extra)}
    return {"Type": "Custom::Charts", "Properties": properties}


@pytest.mark.parametrize("earlier_owner", ["helm", "a retained stack"])
def test_the_rollback_of_a_create_leaves_add_ons_that_it_took_over_and_their_endpoint(addons, earlier_owner):
    addons.chart("web")
    if earlier_owner == "helm":
        install_with_helm(addons, "web")
    else:
        addons.create(AddonsDeletionPolicy="Retain").converged().stack.delete()
    before = uid(addons.kube.get("ConfigMap", "web", addons.name))
    hostname = f"alb-hostname-{addons.bed.region}"
    addons.ssm.put_parameter(Name=f"/{addons.name}/{hostname}", Value="old.example.com", Type="String")

    add_failing_chart(addons)
    addons.create(expect="ROLLBACK_COMPLETE", **WAIT)
    assert uid(addons.kube.get("ConfigMap", "web", addons.name)) == before
    assert addons.parameters()[hostname] == "old.example.com"

    addons.stack.delete()
    addons.unmark("broken")
    addons.create(**WAIT).stack.delete()
    assert addons.leftovers() == [], "a delete that was asked for removes what was taken over"


def test_the_rollback_of_a_create_removes_its_own_objects_and_leaves_older_ones(addons, kube):
    group, place = f"{addons.name}.example.com", {"namespace": addons.name}
    writer = deployment("writer")
    writer["metadata"] |= place
    kube.apply(writer)
    kube.apply(definition(group, "Queue"))
    wait_for(lambda: group in str(kube.request("GET", "/apis")), "the kind to be served")
    kube.create({"apiVersion": f"{group}/v1", "kind": "Queue", "metadata": {"name": "users", **place}})
    addons.catalog["quiesce"] = [f"{addons.name}/writer"]
    addons.manifest("settings.yaml", writer, config_map("newer", addons.name))
    addons.chart("operator", drain_api_groups=[group])
    add_failing_chart(addons)
    addons.create(expect="ROLLBACK_COMPLETE", **WAIT)
    assert kube.get("Deployment", "writer", addons.name)["spec"]["replicas"] == 1
    assert kube.get(f"Queue.{group}", "users", addons.name) and not kube.get("ConfigMap", "newer", addons.name)
    assert addons.leftovers() == []
    kube.delete("CustomResourceDefinition", f"queues.{group}")


def test_a_create_that_fails_before_its_teardown_exists_withdraws_no_endpoint(addons):
    addons.ssm.put_parameter(Name=f"/{addons.name}/alb-hostname-{addons.bed.region}", Value="old", Type="String")
    addons.chart("web")
    addons.create(expect="ROLLBACK_COMPLETE", DeleteTimeout="soon")
    assert addons.stack.failures()[0].startswith("HelmTeardown") and list(addons.parameters().values()) == ["old"]


def test_the_rollback_of_an_update_leaves_what_that_update_took_over(addons, kube):
    addons.chart("first")
    addons.create(**WAIT)
    addons.chart("older")
    addons.chart("newer")
    before = install_with_helm(addons, "older")
    addons.mark("plain")
    addons.manifest("settings.yaml", config_map("plain", addons.name))
    add_failing_chart(addons)
    addons.update(expect="UPDATE_ROLLBACK_COMPLETE")
    assert set(addons.revisions()) == {"first", "older"}
    assert uid(kube.get("ConfigMap", "older", addons.name)) == before and kube.get("ConfigMap", "plain", addons.name)

    addons.unmark("broken")
    addons.update()
    del addons.catalog["charts"]["older"]
    assert "older" not in addons.update().revisions()


def test_another_provider_stacks_project_is_refused_and_keeps_its_records(addons):
    theirs = {"generation": 3, "state_machine_arn": "arn:aws:states:us-east-1:000000000000:stateMachine:other"}
    records = {f"{addons.root}/_execution": json.dumps(theirs), f"/{addons.name}/alb-hostname-{addons.bed.region}": "a"}
    for name, value in records.items():
        addons.ssm.put_parameter(Name=name, Value=value, Type="String")
    before = addons.parameters()
    addons.chart("web")
    addons.create(expect="ROLLBACK_COMPLETE")
    assert "another provider stack" in addons.stack.failures()[0]
    assert (addons.parameters(), addons.revisions()) == (before, {})


def test_a_release_that_two_projects_install_goes_with_the_last(addons, stacks):
    addons.chart("web")
    addons.create(**WAIT)
    parameters = {found["ParameterKey"]: found["ParameterValue"] for found in addons.stack.describe()["Parameters"]}
    second = stacks.create(f"{addons.name}-b", TEMPLATE, {**parameters, "ProjectName": f"{addons.name}-b"})
    addons.stack.delete()
    assert addons.revisions() == {"web": 1}
    second.delete()
    assert addons.leftovers() == []


def test_helm_installer_as_a_resource_survives_a_rename_and_leaves_what_it_took_over(addons, stacks):
    addons.chart("web")
    before = install_with_helm(addons, "web")
    addons.chart("own")
    add_failing_chart(addons, after=["web", "own"])
    stacks.create(f"{addons.name}-failed", {"Resources": {"Old": charts_resource(addons)}}, expect="ROLLBACK_COMPLETE")
    assert set(addons.revisions()) == {"web"}

    addons.unmark("broken")
    stack = stacks.create(addons.name, {"Resources": {"Old": charts_resource(addons)}})
    stack.update({"Resources": {"New": charts_resource(addons)}})
    assert uid(addons.kube.get("ConfigMap", "web", addons.name)) == before
    moved = charts_resource(addons, ClusterName="elsewhere")
    stack.update({"Resources": {"New": moved}}, expect="UPDATE_ROLLBACK_COMPLETE")
    assert "cannot change" in stack.failures()[0]
    stack.delete()
    assert addons.leftovers() == []


def test_helm_installer_as_a_resource_gives_back_the_objects_that_it_took_over(addons, stacks, kube):
    addons.mark("web")
    addons.chart("web", take_ownership=True)
    add_failing_chart(addons, after=["web"])
    stacks.create(addons.name, {"Resources": {"Charts": charts_resource(addons)}}, expect="ROLLBACK_COMPLETE")
    assert kube.get("ConfigMap", "web", addons.name) and addons.leftovers() == []


def test_helm_installer_as_a_resource_rolls_back_when_the_cluster_refuses_it(addons, stacks, proxy):
    addons.chart("web")
    proxy.inject(lambda _: "401")
    with addons.short_invocations("helm-installer", 12):
        resources = {"Charts": charts_resource(addons, ClusterName=proxy.cluster_name)}
        stack = stacks.create(addons.name, {"Resources": resources}, expect="ROLLBACK_COMPLETE")
    assert "access entry" in stack.failures()[0]


@pytest.fixture
def stack_of(bed, provider):
    return lambda **resources: template(provider.outputs["KubectlServiceToken"], bed.cluster_name, **resources)


@pytest.mark.parametrize("ending", ["a failed install", "a rollback", "the delete of a failed stack"])
def test_objects_that_a_chart_took_over_outlive_its_undoing(stacks, stack_of, kube, charts, name, namespace, ending):
    charts.add_files(name, "1.0.0", CHART_FILES)
    kube.apply(config_map("app", namespace))
    before = uid(kube.get("ConfigMap", "app", namespace))
    chart = {"Release": "app", "Namespace": namespace, "Repository": charts.url, "Chart": name, "TakeOwnership": True}
    chart["Values"] = json.dumps({"image": "example.com/does-not-exist:1"})
    if ending == "a failed install":
        chart |= {"Wait": True, "Timeout": "2s"}
    body = stack_of(Chart=(CHART, chart), Fails=FAILING)
    if ending == "the delete of a failed stack":
        stacks.create(name, body, expect="CREATE_FAILED", DisableRollback=True).delete()
    else:
        stacks.create(name, body, expect="ROLLBACK_COMPLETE")
    live = kube.get("ConfigMap", "app", namespace)
    assert uid(live) == before and "meta.helm.sh/release-name" not in live["metadata"].get("annotations", {})
    assert not kube.get("Deployment", "app", namespace) and not kube.list("Secret", namespace)


def test_an_object_that_a_chart_update_took_over_outlives_the_rollback(stacks, stack_of, kube, charts, name, namespace):
    extra = "{{ if .Values.extra }}\n" + yaml.safe_dump(config_map("extra", namespace)) + "{{ end }}"
    charts.add_files(name, "1.0.0", {**CHART_FILES, "templates/extra.yaml": extra})
    kube.apply(config_map("extra", namespace))
    chart = {"Release": "app", "Namespace": namespace, "Repository": charts.url, "Chart": name, "TakeOwnership": True}
    taking = (CHART, {**chart, "Values": "extra: true"})
    stack = stacks.create(name, stack_of(Chart=(CHART, chart)))
    stack.update(stack_of(Chart=taking, Fails=FAILING), expect="UPDATE_ROLLBACK_COMPLETE")
    assert kube.get("ConfigMap", "extra", namespace)
    stack.update(stack_of(Chart=taking))
    stack.update(stack_of(Chart=(CHART, chart)))
    assert not kube.get("ConfigMap", "extra", namespace)


@pytest.mark.parametrize("allowed_by", ["property", "annotation"])
def test_a_recreated_object_is_recreated_again_by_the_rollback(stacks, stack_of, kube, name, namespace, allowed_by):
    old, new = ({**config_map("fixed", namespace, {"value": value}), "immutable": True} for value in ("old", "new"))
    if allowed_by == "annotation":
        new["metadata"]["annotations"] = {"gco.io/recreate": "true"}
    stack = stacks.create(name, stack_of(Objects=(MANIFEST, manifest(old))))
    changed = (MANIFEST, manifest(new, Recreate=allowed_by == "property"))
    stack.update(stack_of(Objects=changed, Fails=FAILING), expect="UPDATE_ROLLBACK_COMPLETE")
    assert stack.failures()[0].startswith("Fails")
    assert kube.get("ConfigMap", "fixed", namespace)["data"] == {"value": "old"}


def test_an_object_of_two_manifests_stays_when_one_of_them_is_removed(stacks, stack_of, kube, name, namespace):
    shared = (MANIFEST, manifest(config_map("shared", namespace)))
    stack = stacks.create(name, stack_of(First=shared, Second=shared))
    stack.update(stack_of(First=shared))
    assert kube.get("ConfigMap", "shared", namespace)
    stack.delete()
    assert not kube.get("ConfigMap", "shared", namespace)
