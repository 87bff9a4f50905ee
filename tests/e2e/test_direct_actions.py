"""The workers without a machine: single actions, and helm-installer as a custom resource."""

import json

import yaml

from addons import GUARDED, SERVER, config_map
from bed import wait_for

pytest_plugins = ["addons"]


def act(addons, function, action, **event):
    return addons.provider.invoke(function, {"Action": action, **addons.properties(**event)})


def test_the_manifest_actions_return_their_counts_and_resources(addons):
    name = addons.name
    addons.manifest("10-base.yaml", config_map("base", name))
    addons.manifest("20-gated.yaml", config_map("gated", name, {"host": "{{CACHE_HOST}}"}))
    addons.manifest("post-helm-late.yaml", config_map("late", name))
    act(addons, "kubectl-applier", "apply_manifests", ImageReplacements={"{{CACHE_HOST}}": "cache"})

    resource = {"apiVersion": "v1", "kind": "ConfigMap", "namespace": name, "name": "base"}
    assert act(addons, "kubectl-applier", "apply_manifests").value == {
        "AppliedCount": 1,
        "ExpectedCount": 1,
        "FailedCount": 0,
        "SkippedCount": 2,
        "PrunedCount": 1,
        "ExpectedResources": [{**resource, "sourceFile": "10-base.yaml", "phase": "base"}],
        "Failed": "None",
        "Skipped": "20-gated.yaml:unreplaced-placeholders,post-helm-late.yaml:deferred-to-post-helm",
        "Pruned": f"v1/ConfigMap/{name}/gated",
        "PruneFailures": "None",
        "RestartedDeployments": "None",
        "CredentialWarnings": "None",
    }
    assert f"ConfigMap/{name}/late" in act(addons, "kubectl-applier", "validate_manifests").error["errorMessage"]
    act(addons, "kubectl-applier", "apply_manifests", PostHelm="TRUE")
    validated = act(addons, "kubectl-applier", "validate_manifests", DeploymentToken="t1").value
    assert (validated["status"], validated["DeploymentToken"], validated["ValidatedCount"]) == ("validated", "t1", 2)
    assert validated["PhaseCounts"]["post-helm"] == {"ExpectedCount": 1, "ValidatedCount": 1}
    assert addons.rows()["manifest-validation"]["message"] == "token=t1 validated=2 expected=2"
    nothing = {"status": "deleted", "DeletedCount": 0, "Deleted": []}
    assert act(addons, "kubectl-applier", "delete_gateway_resources").value == nothing


def test_an_object_moves_between_the_passes_and_keeps_its_uid(addons, kube):
    addons.manifest("moving.yaml", config_map("moving", addons.name))
    addons.create().converged()
    uid = kube.get("ConfigMap", "moving", addons.name)["metadata"]["uid"]
    (addons.folder / "manifests/moving.yaml").rename(addons.folder / "manifests/post-helm-moving.yaml")
    addons.update().converged()
    assert kube.get("ConfigMap", "moving", addons.name)["metadata"]["uid"] == uid
    addons.stack.delete()
    assert not kube.get("ConfigMap", "moving", addons.name) and addons.leftovers() == []


def test_the_chart_actions_install_validate_and_uninstall(addons, charts, kube):
    group = f"{addons.name}.example.com"
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
    spec = {"group": group, "scope": "Cluster", "names": {"kind": "Pin", "plural": "pins"}, "versions": [version]}
    crd = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": spec}
    file = charts.pin(yaml.safe_dump({**crd, "metadata": {"name": f"pins.{group}"}}).encode())
    pinned = {"name": "pins", "url": file.url, "size": file.size, "sha256": file.sha256, "crd_count": 1}
    addons.chart("off")
    addons.chart(
        "web",
        SERVER,
        role_arn_value=["role"],
        cluster_name_value="cluster",
        crd_bundles=[{**pinned, "object_count": 2}],
    )
    event = {"Chart": "web", "EnabledCharts": ["web"], "KedaOperatorRoleArn": "arn:role"}
    assert "object_count is 2" in act(addons, "helm-installer", "install_chart", **event).error["errorMessage"]
    assert not kube.get("CustomResourceDefinition", f"pins.{group}")

    addons.catalog["charts"]["web"]["crd_bundles"][0]["object_count"] = 1
    installed = act(addons, "helm-installer", "install_chart", **event).value
    assert (installed["chart"], installed["status"], addons.values("web")) == (
        "web",
        "installed",
        {"role": "arn:role", "cluster": addons.bed.cluster_name},
    )
    validated = wait_for(lambda: act(addons, "helm-installer", "validate_releases", **event).value, "validation")
    assert (validated["validated_release_count"], validated["validated_resource_count"]) == (2, 3)
    assert [(found["release"], found["status"]) for found in validated["releases"]] == [
        ("off", "absent"),
        ("web", "deployed"),
    ]
    assert validated["gateway_crd_bundles"] == [
        {"bundle": "pins", "object_count": 1, "crd_count": 1, "sha256": file.sha256}
    ]

    assert "still installed" in act(addons, "helm-installer", "validate_releases").error["errorMessage"]
    assert act(addons, "helm-installer", "quiesce_health_monitor").value["status"] == "quiesced"
    assert act(addons, "helm-installer", "install_chart", Chart="web").value["status"] == "uninstalled"
    assert act(addons, "helm-installer", "uninstall_chart", Chart="web").value["message"] == "already absent"
    assert addons.revisions() == {} and kube.get("CustomResourceDefinition", f"pins.{group}")
    kube.delete("CustomResourceDefinition", f"pins.{group}")


def test_the_endpoint_actions_work_with_no_gateway_and_an_unknown_action_is_refused(addons):
    assert act(addons, "ga-registration", "publish_gateway_endpoint").value == {"AlbArn": None, "AlbHostname": None}
    cleaned = {"RegistryParameterDeleted": True, "GlobalAcceleratorDeregistered": False}
    assert act(addons, "guard", "cleanup_gateway_endpoint").value == cleaned
    assert "Action" in act(addons, "ga-registration", "publish").error["errorMessage"]
    assert addons.provider.invoke("teardown", {}).value == {"StoppedExecutions": 0}


def test_helm_installer_serves_as_a_custom_resource(addons, stacks, provider):
    addons.chart("web", SERVER)
    addons.chart("fragile", GUARDED, enabled=False)

    def template(**extra):
        properties = {"ServiceToken": provider.outputs["HelmInstallerServiceToken"], **addons.properties(**extra)}
        names = ("Results", "InstalledCharts", "FailedCharts")
        return {
            "Resources": {"Charts": {"Type": "Custom::Charts", "Properties": properties}},
            "Outputs": {name: {"Value": {"Fn::GetAtt": ["Charts", name]}} for name in names},
        }

    stack = stacks.create(addons.name, template())
    assert (stack.outputs["InstalledCharts"], stack.outputs["FailedCharts"]) == ("web", "")
    assert json.loads(stack.outputs["Results"])["fragile"] == "disabled"
    assert stack.resources() == {"Charts": "helm-Charts"}

    addons.mark("broken")
    stack.update(template(EnabledCharts=["web", "fragile"]), expect="UPDATE_ROLLBACK_COMPLETE")
    assert "Failed charts: fragile" in stack.failures()[0] and addons.revisions() == {"web": 1}
    stack.delete()
    assert addons.leftovers() == []


def test_a_writer_that_another_project_owns_is_not_stopped(addons, kube):
    deployment = yaml.safe_load(SERVER.replace("{{ .Release.Name }}", "writer").split("image:")[0] + "image: writer:1")
    deployment["metadata"]["namespace"] = addons.name
    addons.manifest("writer.yaml", deployment)
    addons.catalog["quiesce"] = [f"{addons.name}/writer"]
    act(addons, "kubectl-applier", "apply_manifests")
    for project, replicas in ((f"{addons.name}-other", 1), (addons.name, 0)):
        act(addons, "helm-installer", "quiesce_health_monitor", ProjectName=project)
        assert kube.get("Deployment", "writer", addons.name)["spec"]["replicas"] == replicas


def running_by_expression(addons, name, **annotations):
    """Starts a Deployment that has no matchLabels, and waits for its pod."""
    selector = {"matchExpressions": [{"key": "app", "operator": "In", "values": [name]}]}
    template = {
        "metadata": {"labels": {"app": name}, "annotations": annotations},
        "spec": {"containers": [{"name": "main", "image": "example.com/main:1"}]},
    }
    spec = {"selector": selector, "template": template}
    metadata = {"name": name, "namespace": addons.name}
    addons.manifest(f"{name}.yaml", {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec})
    act(addons, "kubectl-applier", "apply_manifests")
    wait_for(lambda: addons.kube.list("Pod", addons.name, fields="status.phase=Running"), "the pod to run")


def test_a_writer_that_selects_by_expression_is_awaited_until_its_pod_has_gone(addons, kube):
    addons.catalog["quiesce"] = [f"{addons.name}/writer"]
    running_by_expression(addons, "writer", **{"bed.gco.dev/stop-delay": "3"})
    assert act(addons, "helm-installer", "quiesce_health_monitor").value["status"] == "quiesced"
    assert kube.list("Pod", addons.name) == []


def test_a_workload_is_restarted_once_for_each_new_role(addons, kube):
    workload = {"kind": "Deployment", "namespace": addons.name, "name": "agent", "service_account": "default"}
    addons.catalog["restart_on_role_change"] = [workload]
    running_by_expression(addons, "agent")

    def restarted():
        return act(addons, "kubectl-applier", "apply_manifests").value["RestartedDeployments"]

    assert restarted() == "None"
    for role in ("first", "second"):
        annotations = {"eks.amazonaws.com/role-arn": f"arn:aws:iam::123456789012:role/{role}"}
        kube.patch("ServiceAccount", "default", addons.name, {"metadata": {"annotations": annotations}})
        assert [restarted(), restarted()] == [f"{addons.name}/agent", "None"]
