"""What the platform's parameters turn into, worked out without deploying it."""

import json
import re
from importlib.resources import files

import pytest
import yaml

from bed import paths
from expansion import ACCOUNT, REGIONS, of_type, platform, replacements
from platforms import with_everything
from templates import GCO_FILES, members

EVERYTHING = with_everything()
SERVICES = {name: image for name, image in EVERYTHING.items() if name.endswith("Image")}


@pytest.fixture
def render(offline_gco, tmp_path):
    def run(values: dict[str, str], *options) -> dict[str, dict]:
        (tmp_path / "values.json").write_text(json.dumps(values))
        arguments = ("addons", "check", "--offline", "--show", "--replacements", tmp_path / "values.json", *options)
        shown = yaml.load_all(offline_gco(*arguments, cwd=paths.ROOT).stdout, yaml.CSafeLoader)
        return {f"{body['kind']}/{body['metadata']['name']}": body for body in shown if body}

    return run


def test_gcos_own_manifests_are_skipped_only_for_options_that_are_off(render, tmp_path):
    folder = tmp_path / "manifests"
    folder.mkdir()
    for file, names in GCO_FILES.items():
        data = {name: f"{{{{{name}}}}}" for name in names}
        body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": file}, "data": data}
        (folder / file).write_text(yaml.safe_dump(body))

    def skipped(parameters: dict[str, str]) -> set[str]:
        applied = render(replacements(platform(**parameters)), "--manifests", folder)
        return {file for file in GCO_FILES if f"ConfigMap/{file}" not in applied}

    assert skipped(EVERYTHING) == set()
    assert skipped(SERVICES) == {
        "21-storage-fsx.yaml",
        "22-storage-cluster-shared-bucket.yaml",
        "22-storage-valkey.yaml",
        "23-storage-aurora-pgvector.yaml",
    }


@pytest.mark.parametrize(
    ("given", "ranges"), [("", ["10.0.0.0/16"]), ("10.1.0.0/16,172.16.0.0/12", ["10.1.0.0/16", "172.16.0.0/12"])]
)
def test_the_endpoint_ranges_are_a_list_of_peers(given, ranges):
    peers = replacements(platform(VpcEndpointCidrs=given))["VPC_ENDPOINT_CIDR_BLOCKS"]
    assert yaml.safe_load(peers) == [{"ipBlock": {"cidr": cidr}} for cidr in ranges]


def test_the_policys_defaults_are_those_of_the_services(render):
    objects = render(replacements(platform()))
    defaults, policy = (objects[f"ConfigMap/gco-service-{name}"]["data"] for name in ("defaults", "policy"))
    registry = f"{ACCOUNT}.dkr.ecr.us-east-1.amazonaws.com"
    assert defaults | policy == defaults | {"TRUSTED_REGISTRIES": f"{defaults['TRUSTED_REGISTRIES']},{registry}"}


def test_the_projects_registries_are_trusted_even_if_no_other_is():
    given = replacements(platform(region="cn-north-1", GlobalRegion="cn-northwest-1", TrustedRegistries=""))
    own = [f"{ACCOUNT}.dkr.ecr.{region}.amazonaws.com.cn" for region in ("cn-north-1", "cn-northwest-1")]
    assert given["QP_TRUSTED_REGISTRIES"].split(",") == given["MP_TRUSTED_REGISTRIES"].split(",") == own


def test_a_change_of_policy_rolls_the_services(render):
    before, after = (render(replacements(platform(**SERVICES, BlockRunAsRoot=value))) for value in ("false", "true"))
    assert after["ConfigMap/gco-service-policy"]["data"]["BLOCK_RUN_AS_ROOT"] == "true"
    rolled = {name for name, body in after.items() if body["kind"] == "Deployment" and body != before[name]}
    assert rolled == {f"Deployment/{name}" for name in ("health-monitor", "manifest-processor", "inference-proxy")}


@pytest.mark.parametrize(
    ("selector", "taints", "pools"),
    [
        ({"efa": "true"}, {"nvidia.com/gpu", "vpc.amazonaws.com/efa"}, {"gpu-efa-pool", "mooncake-efa-pool"}),
        ({"efa": "true", "mooncake-efa": "true"}, {"nvidia.com/gpu", "vpc.amazonaws.com/efa"}, {"mooncake-efa-pool"}),
        ({"accelerator": "neuron"}, {"aws.amazon.com/neuron"}, {"neuron-pool"}),
    ],
)
def test_gcos_inference_pods_find_a_pool(selector, taints, pools):
    def fits(node: dict) -> bool:
        tolerated = {taint["key"] for taint in node["spec"].get("taints", [])} <= taints
        return tolerated and selector.items() <= node["metadata"]["labels"].items()

    shipped = yaml.safe_load_all((paths.ROOT / "manifests/40-nodepools.yaml").read_text())
    assert {pool["metadata"]["name"] for pool in shipped if fits(pool["spec"]["template"])} == pools


def test_the_dashboards_chart_only_gpu_metrics_that_the_exporter_collects(render):
    objects = render(replacements(platform()))
    labelled = [body for body in objects.values() if "grafana_dashboard" in body["metadata"].get("labels", {})]
    dashboards = [json.loads(text) for body in labelled for text in body["data"].values()]
    assert len({dashboard["uid"] for dashboard in dashboards}) == 4

    pod = objects["DaemonSet/dcgm-exporter"]["spec"]["template"]["spec"]
    [exporter] = pod["containers"]
    env = {variable["name"]: variable["value"] for variable in exporter["env"]}
    assert (env["NVIDIA_DRIVER_CAPABILITIES"], "/usr/local/nvidia/lib64" in env["LD_LIBRARY_PATH"]) == ("all", True)
    folder, _, file = env["DCGM_EXPORTER_COLLECTORS"].rpartition("/")
    [mount] = [mount["name"] for mount in exporter["volumeMounts"] if mount["mountPath"] == folder]
    [source] = [volume["configMap"]["name"] for volume in pod["volumes"] if volume["name"] == mount]
    collected = {line.split(",")[0] for line in objects[f"ConfigMap/{source}"]["data"][file].splitlines()}
    assert set() < set(re.findall(r"DCGM_\w+", json.dumps(dashboards))) <= collected
    assert all(name.startswith("DCGM_FI_DEV_") for name in collected)


def addons(**parameters: str) -> dict[str, dict]:
    found = of_type(platform(EnableFsx="true", **parameters), "AWS::EKS::Addon").values()
    return {addon["Properties"]["AddonName"]: addon["Properties"] for addon in found}


def test_only_node_agents_tolerate_the_accelerators_and_nothing_is_injected():
    values = {name: json.loads(addon["ConfigurationValues"]) for name, addon in addons().items()}
    assert values["metrics-server"] == {}
    assert list(values["aws-efs-csi-driver"]) == list(values["aws-fsx-csi-driver"]) == ["node"]
    assert all("nvidia.com/gpu" in str(values[name]) for name in set(values) - {"metrics-server"})
    signals = values["amazon-cloudwatch-observability"]["manager"]["applicationSignals"]
    assert signals == {"autoMonitor": {"monitorAllServices": False}}


def test_an_addons_version_is_ekss_choice_unless_pinned():
    found = addons(CloudWatchVersion="v6.6.0-eksbuild.1")
    pinned = {name: addon["AddonVersion"] for name, addon in found.items() if "AddonVersion" in addon}
    assert pinned == {"amazon-cloudwatch-observability": "v6.6.0-eksbuild.1"}


@pytest.mark.parametrize(("retain", "policy"), [("true", "Retain"), ("false", "Delete")])
def test_one_switch_retains_every_log_group(retain, policy):
    groups = of_type(platform(**EVERYTHING, RetainLogs=retain), "AWS::Logs::LogGroup")
    assert {name: group.get("DeletionPolicy") for name, group in groups.items()} == dict.fromkeys(groups, policy)
    assert {"Network/FlowLogs", "Provider/FunctionLogs"} < set(groups)


def test_no_request_reaches_a_function_after_cloudformation_has_given_up():
    resources, checked = platform(**EVERYTHING), 0
    for name, resource in resources.items():
        if resource["Type"].startswith("Custom::") and not name.startswith(("Provider/", "Addons/")):
            function = resource["Properties"]["ServiceToken"].strip("<>").removesuffix(".Arn")
            assert resources[function]["Properties"]["EventInvokeConfig"] == {"MaximumEventAgeInSeconds": 3600}
            assert resource["DependsOn"] == f"{function.rpartition('/')[2]}EventInvokeConfig"
            checked += 1
    assert checked == 5


def test_the_cost_monitor_writes_to_the_monitoring_region():
    resources = platform(**SERVICES, GlobalRegion="us-east-2", MonitoringRegion="us-west-2")
    bucket = f"gco-cost-reports-{ACCOUNT}-us-west-2"
    objects, key = resources["ServiceRoles/CostMonitorPolicy"]["Properties"]["PolicyDocument"]["Statement"]
    assert (replacements(resources)["COST_REPORT_BUCKET"], objects["Resource"][0]) == (bucket, f"arn:aws:s3:::{bucket}")
    assert key["Condition"] == {"StringEquals": {"kms:ViaService": "s3.us-west-2.amazonaws.com"}}
    assert "ServiceRoles/CostMonitorPolicy" not in platform()


def test_the_api_bridge_may_read_the_host_name_that_the_health_monitor_writes():
    resources = platform(GlobalRegion="us-east-2")
    bridge, monitor = (
        resources[f"ServiceRoles/{name}Policy"]["Properties"]["PolicyDocument"]["Statement"]
        for name in ("ApiBridge", "HealthMonitor")
    )
    [reads] = [statement["Resource"] for statement in bridge if statement["Action"] == "ssm:GetParameter"]
    assert monitor[0]["Resource"] in reads


@pytest.mark.parametrize("region", REGIONS)
def test_arns_policies_and_principals_are_those_of_the_partition(region):
    partition, suffix = REGIONS[region]
    resources = platform(region=region, **EVERYTHING | {"AdminRoleArn": ""})
    text = json.dumps(resources)
    assert set(re.findall(r"arn:(aws[\w-]*):", text)) == {partition}

    # SAM ships each partition's list of managed policies. It is older than Auto Mode's, and than GovCloud's for EFS.
    known = json.loads((files("samtranslator") / "internal/data/aws_managed_policies.json").read_text())
    used = set(re.findall(r":iam::aws:policy/(?:[\w-]+/)?([\w-]+)", text)) & set(known["aws"])
    assert len(used) > 3 and used - set(known[partition]) <= {"AmazonEFSCSIDriverPolicy"}

    names = {
        value for key, value in members(resources) if key in ("Service", "kms:ViaService") and isinstance(value, str)
    }
    assert {name for name in names if name.startswith("ec2.") or not name.endswith(".com")} == {f"ec2.{suffix}"}
    charts = yaml.safe_load(resources["Addons/HelmInstallCharts"]["Properties"]["Charts"])
    assert charts["aws-load-balancer-controller"]["values"]["enableShield"] == (partition == "aws")
