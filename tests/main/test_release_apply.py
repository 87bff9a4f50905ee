"""Upgrades that a plain server-side apply gets wrong. tests/field_model.py varies the fields of the common kinds."""

import json
import shutil

import pytest

from bed import wait_for
from field_model import rename_manager
from releases import config_map, decode_record, deployment, hook, job, resource, widget, widget_crd

CLIENT_SIDE = "--server-side=false"


def web(container=None, **spec):
    body = deployment("web", nodeSelector={"node": "none"})
    body["spec"]["template"]["spec"]["containers"][0].update(container or {})
    body["spec"].update(spec)
    return body


def container(release):
    return release.get("Deployment", "web")["spec"]["template"]["spec"]["containers"][0]


def variables(*pairs):
    return {"env": [{"name": name, "value": value} for name, value in pairs]}


def service(*ports):
    return resource("v1", "Service", "web", spec={"ports": list(ports)})


def edit(kubectl, release, target, *operations):
    patch = [dict(zip(("op", "path", "value"), operation, strict=False)) for operation in operations]
    kubectl("patch", target, "-n", release.namespace, "--type=json", "-p", json.dumps(patch))


def methods(release):
    return [decode_record(secret)["apply_method"] for secret in release.secrets()]


def test_repeated_keys_are_written_with_a_warning_and_helm_4_can_follow(release, helm, audit):
    release.chart(web(variables(("A", "1")))).upgrade()
    repeated = variables(("A", "1"), ("B", "2"), ("A", "3"))
    release.chart(web(repeated))
    for outcome in release.upgrade("--dry-run"), release.upgrade():
        (warning,) = outcome["warnings"]
        assert "client-side" in warning and 'name="A"' in warning
    assert container(release)["env"] == repeated["env"]

    mark = audit.mark()
    assert release.upgrade()["action"] == "unchanged"
    assert audit.writes(mark, release.namespace) == []
    helm(*release.chart(web({**repeated, "image": "example.test/app:2"})).upgrade_args())
    release.run("rollback", "1")
    assert container(release)["env"] == variables(("A", "1"))["env"]
    assert methods(release) == ["ssa", "csa", "csa", "ssa"]


def test_a_failed_upgrade_leaves_a_client_side_release_as_helm_can_move_it(release, helm):
    repeated = web(variables(("A", "1"), ("A", "2")), replicas=0)
    helm(*release.chart(config_map("first", a="1"), repeated).upgrade_args(CLIENT_SIDE))
    release.chart(config_map("first", **{"not a key": "1"}), repeated)
    assert "rolled back to revision 1" in release.refused("--atomic", "--timeout=20s")
    release.refused()
    helm(*release.chart(config_map("first", a="2"), repeated).upgrade_args())
    assert list(release.statuses().values())[-1] == "deployed"


def test_an_unknown_field_is_left_out_and_is_no_drift_until_the_kind_has_it(release, kube, group, audit):
    kube.apply(widget_crd(group))
    release.chart(web({"colour": "red"}, shape={"sides": 0}), widget(group, "w", size="1", weight="2"))
    wait_for(lambda: release.gco("helm", *release.upgrade_args("--dry-run"), check=False).returncode == 0, "the CRD")
    warnings = "\n".join(release.upgrade()["warnings"])
    assert all(field in warnings for field in ("colour", "spec.shape", "spec.weight")), warnings
    assert methods(release) == ["csa"]

    wait_for(lambda: f"apis/{group}/v1" in kube.request("GET", "/openapi/v3"), "the CRD's schema")
    mark = audit.mark()
    assert release.upgrade()["action"] == "unchanged"
    assert audit.writes(mark, release.namespace) == []

    kube.apply(widget_crd(group, fields=("size", "weight")))
    wait_for(lambda: release.upgrade()["action"] == "repaired", "the new field to be noticed")
    assert release.get(f"Widget.{group}", "w")["spec"] == {"size": "1", "weight": "2"}


def test_a_null_in_a_custom_resource_is_not_set_and_erases_nothing(release, kube, group):
    crd = widget_crd(group, fields=("size", "weight"))
    release.chart(widget(group, "w", size="1", weight=None), crds=[crd]).upgrade()
    kube.patch(f"Widget.{group}", "w", release.namespace, {"spec": {"weight": "9"}})
    release.chart(widget(group, "w", size="2", weight=None), crds=[crd]).upgrade()
    assert release.get(f"Widget.{group}", "w")["spec"] == {"size": "2", "weight": "9"}


def test_a_claim_keeps_the_class_that_the_server_chose_for_helms_null(release, kube, helm, name):
    def claim(version):
        spec = {"storageClassName": None, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": 1}}}
        return resource("v1", "PersistentVolumeClaim", "data", {"version": version}, spec=spec)

    default = {"storageclass.kubernetes.io/is-default-class": "true"}
    kube.create(resource("storage.k8s.io/v1", "StorageClass", name, default, provisioner="example.test/disk"))
    try:
        helm(*release.chart(claim("1")).upgrade_args())
    finally:
        kube.delete("StorageClass", name)
    chosen = release.get("PersistentVolumeClaim", "data")["spec"]["storageClassName"]
    (change,) = release.chart(claim("2")).upgrade("--dry-run")["changes"]
    assert ("refusal" not in change, [field["after"] for field in change["fields"]]) == (True, ["2"])
    release.upgrade()
    assert release.get("PersistentVolumeClaim", "data")["spec"]["storageClassName"] == chosen

    changed = claim("2")
    changed["spec"]["storageClassName"] = "other"
    assert "data that the object holds may be lost" in release.chart(changed).refused()


def test_a_repair_removes_an_edited_list_item_and_spares_an_added_one(release, kubectl):
    ours = {**variables(("A", "1"), ("B", "2")), "ports": [{"containerPort": 80}]}
    release.chart(web(ours), service({"port": 80, "targetPort": 80})).upgrade()
    main = "/spec/template/spec/containers/0"
    edit(
        kubectl,
        release,
        "deployment/web",
        ("replace", f"{main}/ports/0/containerPort", 81),
        ("replace", f"{main}/env/0/name", "TYPO"),
        ("replace", f"{main}/env/1", {"name": "ADDED", "value": "3"}),
    )
    edit(kubectl, release, "service/web", ("replace", "/spec/ports/0", {"port": 81, "targetPort": 81}))
    planned = json.dumps(release.upgrade("--dry-run")["changes"])
    assert "TYPO" in planned and "refusal" not in planned

    assert release.upgrade()["action"] == "repaired"
    assert sorted(variable["name"] for variable in container(release)["env"]) == ["A", "ADDED", "B"]
    assert [port["containerPort"] for port in container(release)["ports"]] == [80]
    assert [port["port"] for port in release.get("Service", "web")["spec"]["ports"]] == [80]
    assert release.upgrade()["action"] == "unchanged"


def test_a_repair_undoes_a_switch_between_exclusive_fields(release, kubectl):
    release.chart(web({"livenessProbe": {"httpGet": {"port": 80}}})).upgrade()
    probe = "/spec/template/spec/containers/0/livenessProbe"
    edit(
        kubectl, release, "deployment/web", ("remove", f"{probe}/httpGet"), ("add", f"{probe}/exec", {"command": ["x"]})
    )
    assert release.upgrade()["action"] == "repaired"
    assert container(release)["livenessProbe"].keys() & {"httpGet", "exec"} == {"httpGet"}


@pytest.mark.parametrize("manager", ["terraform-provider-helm_v2.9.0", "helm-controller", None])
def test_only_the_manifests_fields_are_taken_from_another_client(release, kube, helm, manager):
    """The same manager also wrote a key that no chart has. Without a name, `managedFields` is erased."""
    objects = [config_map("settings", stays="1", goes="2"), web(variables(("GOES", "1")))]
    helm(*release.chart(*objects).upgrade_args(CLIENT_SIDE))
    path = kube.resource("ConfigMap").path(release.namespace, "settings")
    kube.request("PATCH", f"{path}?fieldManager=helm", {"data": {"generated": "3"}}, "application/merge-patch+json")
    if manager:
        rename_manager(release, objects, manager)
    else:
        for kind, name in ("ConfigMap", "settings"), ("Deployment", "web"):
            kube.patch(kind, name, release.namespace, {"metadata": {"managedFields": [{}]}})

    release.chart(config_map("settings", stays="1"), web())
    planned = [field["path"] for change in release.upgrade("--dry-run")["changes"] for field in change["fields"]]
    assert planned == ["data.goes", "spec.template.spec.containers[name=main].env"]
    release.upgrade()
    assert release.get("ConfigMap", "settings")["data"] == {"stays": "1", "generated": "3"}
    assert "env" not in container(release)
    # Helm 4 would conflict with a field that the other client still shared.
    helm(*release.chart(config_map("settings", stays="4"), web()).upgrade_args())


def test_the_nulls_and_empty_fields_that_another_client_applied_follow_the_chart(release, helm):
    objects = [config_map("settings", stays="1", goes=None), web({"image": "app", "imagePullPolicy": None})]
    objects[1]["spec"]["template"]["spec"] |= {"serviceAccountName": "new", "serviceAccount": "old"}
    helm(*release.chart(*objects).upgrade_args())
    rename_manager(release, objects, "helm-controller")
    release.chart(config_map("settings", stays="1"), web({"image": "app:1"})).upgrade()
    assert release.get("ConfigMap", "settings")["data"] == {"stays": "1"}
    assert container(release)["imagePullPolicy"] == "IfNotPresent"
    assert "serviceAccountName" not in release.get("Deployment", "web")["spec"]["template"]["spec"]


def test_a_dropped_field_goes_though_it_was_written_client_side_with_the_defaults_value(release, helm):
    release.chart(web({"image": "app"})).upgrade()
    helm(*release.chart(web({"image": "app:1", "imagePullPolicy": "Always"})).upgrade_args(CLIENT_SIDE))
    release.chart(web({"image": "app:1"})).upgrade()
    assert container(release)["imagePullPolicy"] == "IfNotPresent"


@pytest.mark.parametrize(("autoscaler", "replicas"), [("in the chart", 3), ("in the cluster", 3), (None, 1)])
def test_a_dropped_replica_count_stays_only_for_an_autoscaler(release, kube, autoscaler, replicas):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    hpa = resource(
        "autoscaling/v2", "HorizontalPodAutoscaler", "web", spec={"maxReplicas": 5, "scaleTargetRef": target}
    )
    release.chart(web(replicas=3)).upgrade()
    if autoscaler == "in the cluster":
        kube.create(hpa, release.namespace)
    release.chart(web(), *[hpa] * (autoscaler == "in the chart"))
    assert ("spec.replicas" in json.dumps(release.upgrade("--dry-run"))) == (replicas == 1)
    release.upgrade()
    assert release.get("Deployment", "web")["spec"]["replicas"] == replicas


def test_a_hooks_object_joins_the_release_and_survives_a_rollback(release):
    release.chart(hook(config_map("seed", a="1"), "post-install"), hook(job("once"), "post-install")).upgrade()
    release.chart(config_map("other")).upgrade()
    uid = release.uid("ConfigMap", "seed")
    release.chart(config_map("seed", b="2"), job("once", steer={"run-time": "0"})).upgrade()
    joined = release.get("ConfigMap", "seed")
    assert (joined["data"], "helm.sh/hook" in joined["metadata"]["annotations"]) == ({"b": "2"}, False)

    release.run("rollback", "1")
    assert release.uid("ConfigMap", "seed") == uid
    release.upgrade()
    release.run("uninstall")
    assert release.get("ConfigMap", "seed") is None


def test_an_object_that_no_hook_of_the_release_made_is_refused(release, kube):
    release.chart(hook(config_map("seed"), "post-install", delete="hook-succeeded")).upgrade()
    kube.create(config_map("seed"), release.namespace)
    kube.create(hook(config_map("theirs"), "post-install"), release.namespace)
    for name in "seed", "theirs":
        assert "no Helm release" in release.chart(config_map(name)).refused()


def tenant_flags(kubectl, release, role):
    """The flags that act as a service account, which has `role` in the release's namespace."""
    scope = ("-n", release.namespace)
    kubectl("create", "rolebinding", "tenant", *scope, role, f"--serviceaccount={scope[1]}:default")
    config = shutil.copy(kubectl.env["KUBECONFIG"], release.folder.parent / "tenant.yaml")
    token = kubectl("create", "token", "default", *scope).stdout
    kubectl("--kubeconfig", config, "config", "set-credentials", "tenant", "--token", token)
    kubectl("--kubeconfig", config, "config", "set-context", "--current", "--user", "tenant")
    return "--kubeconfig", config


def test_a_role_for_secrets_and_the_charts_kinds_is_enough(release, kubectl):
    verbs = "--verb=get,list,create,update,patch,delete"
    kubectl("create", "role", "deployer", "-n", release.namespace, verbs, "--resource=secrets,configmaps")
    tenant = tenant_flags(kubectl, release, "--role=deployer")
    release.chart(config_map("one"), hook(config_map("note"), "pre-upgrade")).upgrade(*tenant)
    release.chart(config_map("two"), hook(config_map("note"), "pre-upgrade"))
    assert len(release.upgrade(*tenant, "--dry-run")["changes"]) == 2
    release.upgrade(*tenant)
    release.run("rollback", *tenant)
    assert (bool(release.get("ConfigMap", "one")), release.get("ConfigMap", "two")) == (True, None)
    for _ in range(2):
        release.run("uninstall", *tenant)
    assert release.statuses() == {}


def test_a_namespace_admin_needs_no_rights_to_crds(release, kube, kubectl, group):
    tenant = tenant_flags(kubectl, release, "--clusterrole=admin")
    release.chart(web(replicas=0), crds=[widget_crd(group)])
    assert "customresourcedefinitions" in release.refused(*tenant)
    release.upgrade(*tenant, "--skip-crds", "--create-namespace")
    release.chart(web(replicas=0), config_map("added"), crds=[widget_crd(group)])
    for outcome in release.upgrade(*tenant, "--dry-run"), release.upgrade(*tenant, "--atomic"):
        assert "ask a cluster admin" in outcome["warnings"][0]

    kube.create(widget_crd(group))
    release.chart(web(replicas=0), crds=[widget_crd(group)])
    wait_for(lambda: release.upgrade(*tenant, "--dry-run")["warnings"] == [], "the CRD to be served")
    assert release.upgrade(*tenant, "--wait")["warnings"] == []
    release.run("rollback", *tenant, "--wait")
    release.run("uninstall", *tenant, "--wait")
    assert release.statuses() == {}
