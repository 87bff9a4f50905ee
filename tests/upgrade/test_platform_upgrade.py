"""A platform that the released commit made updates to this checkout's with nothing replaced."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
import yaml
from cfnlint.schema import PROVIDER_SCHEMA_MANAGER

import released
import templates
from bed import lifecycle, paths
from expansion import REGIONS, Stack, platform, replacements
from platforms import OPTIONS, Platform, publish_global_inputs, with_everything

SETTINGS = {"defaults": {}, "nothing": dict.fromkeys(OPTIONS, "false"), "everything": with_everything()}
# SAM's types pass on the properties that matter here under the same names, but for this one.
SAM_TYPES = {
    "AWS::Serverless::Function": "AWS::Lambda::Function",
    "AWS::Serverless::StateMachine": "AWS::StepFunctions::StateMachine",
}
SAM_NAMES = {"StateMachineName": "Name", "StateMachineType": "Type"}
# What the API server refuses to change. A NodePool's class and a claim's size are as good as fixed.
IMMUTABLE = {
    "ClusterRoleBinding": ["roleRef"],
    "DaemonSet": ["spec/selector"],
    "Deployment": ["spec/selector"],
    "GatewayClass": ["spec/controllerName"],
    "LocalQueue": ["spec/clusterQueue"],
    "NodePool": ["spec/template/spec/nodeClassRef"],
    "PersistentVolume": ["spec"],
    "PersistentVolumeClaim": ["spec"],
    "PriorityClass": ["value", "preemptionPolicy"],
    "ResourceQuota": ["spec/scopes"],
    "RoleBinding": ["roleRef"],
    "Service": ["spec/clusterIP"],
    "StorageClass": ["provisioner", "parameters", "reclaimPolicy", "volumeBindingMode"],
}


@pytest.fixture(autouse=True)
def tree() -> None:
    if not released.TREE.exists():
        pytest.fail("the released commit is not there; run scripts/build-released", pytrace=False)


def at(value: Any, path: str) -> Any:
    key, _, rest = path.partition("/")
    if not path or value is None:
        return value
    return [at(item, rest) for item in value] if key == "*" else at(value.get(key), rest)


def fixed_properties(resource_type: str) -> list[str]:
    """Those whose change makes, or may make, a new resource."""
    if resource_type.startswith("Custom::"):
        return ["ServiceToken", "ClusterName", "ProjectName", "Region", "BucketName", "VpcId"]
    schema = PROVIDER_SCHEMA_MANAGER.get_resource_schema(
        "us-east-1", SAM_TYPES.get(resource_type, resource_type)
    ).schema
    pointers = schema.get("createOnlyProperties", []) + schema.get("conditionalCreateOnlyProperties", [])
    names = [pointer.removeprefix("/properties/") for pointer in pointers]
    return [SAM_NAMES.get(name, name) for name in names] if resource_type in SAM_TYPES else names


def replaced(before: dict[str, dict], after: dict[str, dict]) -> list[str]:
    found = []
    for name, old in before.items():
        new = after.get(name, {})
        if new.get("Type") != old["Type"]:
            found.append(name)
            continue
        changed = (f"Properties/{path}" for path in fixed_properties(old["Type"]))
        found += [f"{name}: {path}" for path in changed if at(old, path) != at(new, path)]
    return found


@pytest.mark.parametrize("region", REGIONS)
@pytest.mark.parametrize("settings", SETTINGS)
def test_no_resource_is_replaced_or_upgraded(settings, region):
    before, after = (platform(root, region, **SETTINGS[settings]) for root in (released.TREE, paths.ROOT))
    assert len(before) > 100
    assert replaced(before, after) == []
    for name, version in [("Cluster/Cluster", "Version"), ("Aurora/Database", "EngineVersion")]:
        assert at(before.get(name), f"Properties/{version}") == at(after.get(name), f"Properties/{version}")


def test_the_comparison_sees_a_replacement_and_a_removal():
    found = replaced(platform(EnableValkey="true"), platform(VpcCidr="10.1.0.0/16"))
    assert {"Network/Vpc: Properties/CidrBlock", "Valkey/Cache"} < set(found)


def test_the_cluster_template_asks_for_no_version_by_default():
    before, after = (
        Stack(root / "templates/cluster.yaml", {"SubnetIds": "a,b"}).resources()["Cluster"]["Properties"]
        for root in (released.TREE, paths.ROOT)
    )
    del before["Version"]
    assert after == before


def objects(gco, root: Path, values: dict[str, str], folder: Path) -> dict[tuple, dict]:
    (folder / "values.json").write_text(json.dumps(values))
    shown = gco("addons", "check", "--offline", "--show", "--replacements", folder / "values.json", cwd=root).stdout
    bodies = filter(None, yaml.load_all(shown, yaml.CSafeLoader))
    return {(body["kind"], body["metadata"].get("namespace"), body["metadata"]["name"]): body for body in bodies}


def test_every_object_stays_and_keeps_its_immutable_fields(offline_gco, tmp_path):
    before, after = (
        objects(offline_gco, root, replacements(platform(root, **with_everything())), tmp_path)
        for root in (released.TREE, paths.ROOT)
    )
    assert set(IMMUTABLE) <= {kind for kind, *_ in before}
    assert set(before) - set(after) == set()
    fields = [(address, path) for address in before for path in IMMUTABLE.get(address[0], [])]
    assert [(address, path) for address, path in fields if at(before[address], path) != at(after[address], path)] == []


def test_no_released_manifest_needs_a_new_placeholder():
    """A run refuses one, so whoever supplies the replacements themselves could not update."""

    def needs(path: Path) -> set[str]:
        return set(re.findall(r"\{\{([A-Z0-9_]+)\}\}", path.read_text()))

    files = sorted(released.TREE.glob("manifests/*"))
    added = {file.name: needs(paths.ROOT / "manifests" / file.name) - needs(file) for file in files}
    assert len(added) > 20 and not any(added.values()), added


@pytest.fixture
def live() -> Iterator[Platform]:
    corpus = paths.chart_corpus() or pytest.skip("this test needs real charts: set CHARTS to their folder")
    with lifecycle.fresh(corpus=corpus) as bed:
        yield Platform(bed, corpus)


def physical_ids(live: Platform, stack: str, prefix: str = "") -> dict[str, str]:
    found = {}
    for resource in live.aws.client("cloudformation").describe_stack_resources(StackName=stack)["StackResources"]:
        name = prefix + resource["LogicalResourceId"]
        found[name] = resource["PhysicalResourceId"]
        if resource["ResourceType"] == "AWS::CloudFormation::Stack":
            found |= physical_ids(live, found[name], f"{name}/")
    return found


def uids(live: Platform) -> dict[str, str]:
    kinds = "namespaces,pv,pvc,storageclasses,deployments,daemonsets,services,nodepools,gateways,crds"
    found = live.kubectl.json("get", kinds, "-A", "-o", "json")["items"]
    return {
        "{kind}/{metadata[name]}/".format(**body) + body["metadata"].get("namespace", ""): body["metadata"]["uid"]
        for body in found
    }


def test_a_running_platform_updates_in_place(live):
    publish_global_inputs(live)
    live.deploy(released.TREE, **with_everything())
    resources, kept, first_run = physical_ids(live, live.name), uids(live), live.outputs["ExecutionArn"]

    live.deploy(**with_everything())
    assert live.outputs["ExecutionArn"] != first_run
    assert len(resources) > 200 and dict(resources.items() - physical_ids(live, live.name).items()) == {}
    assert dict(kept.items() - uids(live).items()) == {}
    assert live.kube.get("ConfigMap", "gco-service-policy", "gco-system")
    live.delete()


def test_a_template_that_nests_one_of_the_platforms_needs_no_new_parameter():
    root = templates.load("templates/platform.yaml")["Parameters"]
    paths_then = sorted(released.TREE.glob("templates/platform/*.yaml"))
    assert paths_then
    for path in paths_then:
        then, now = (templates.load(each)["Parameters"] for each in (path, path.relative_to(released.TREE)))
        assert set(then) <= set(now), path.name
        for key in set(now) - set(then):
            assert str(now[key].get("Default")) == str(root[key]["Default"]), f"{path.name}: {key}"
