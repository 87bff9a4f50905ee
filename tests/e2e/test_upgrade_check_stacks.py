"""The upgrade checks with real stacks: the deployed function's role, rollbacks, and a stack's stored project."""

import json

import pytest

from bed import paths
from bed.clusters import SUBNETS, Eks
from upgrades import OLD_HOOK, helm_install

pytest_plugins = ["addons"]
pytestmark = pytest.mark.long


def test_a_refused_upgrade_rolls_back_and_no_rollback_upgrades(provider, stacks, aws, helm, bed, namespace, tmp_path):
    eks, name = Eks(aws), namespace
    helm_install(helm, bed.kubeconfig, tmp_path, name, OLD_HOOK)
    parameters = {"ProviderStack": provider.stack_name, "SubnetIds": ",".join(SUBNETS), "UpgradeCheck": "true"}
    stack = stacks.create(name, paths.ROOT / "templates/cluster.yaml", parameters | {"Version": "1.33"})
    cluster = stack.outputs["ClusterName"]

    stack.update(parameters={"Version": "1.34", "LogTypes": "api"}, expect="UPDATE_ROLLBACK_COMPLETE")
    assert f"release {name}/{name}: CronJob/sweep uses batch/v1beta1" in provider.logs("eks-cluster")
    assert eks.updates(cluster) == []

    # As after EKS's own rollback, which leaves the template ahead of the cluster.
    aws.control("/_bed/eks/clusters", {"name": cluster, "fields": {"version": "1.32"}})
    stack.update(parameters={"Version": "1.33", "LogTypes": "api"}, expect="UPDATE_ROLLBACK_COMPLETE")
    assert eks.updates(cluster) == []
    assert "a rollback does not move to version 1.33" in provider.logs("eks-cluster")


def test_with_no_flags_it_finds_the_stacks_cluster_and_properties(addons, gco, bed, tmp_path_factory):
    addons.chart("web", "{{ if .Values.sweep }}\n" + OLD_HOOK.replace("pre-delete", "test") + "{{ end }}")
    addons.create(Charts=json.dumps({"web": {"values": {"sweep": True}}})).converged()
    for folder, source in [(addons.folder, "files and stack"), (tmp_path_factory.mktemp("empty"), "stack")]:
        options = {"cwd": folder, "env": {"GCO_PROJECT": addons.name}, "check": False}
        found = gco.json("clusters", "upgrade-check", "--to", "1.35", "-o", "json", **options)
        assert (found["cluster"], found["project"]["source"], found["passed"]) == (bed.cluster_name, source, False)
        ours = [it for it in found["releases"] if it["namespace"] == addons.name]
        assert [it["findings"][0]["name"] for it in [*found["project"]["charts"], *ours]] == ["sweep", "sweep"]
