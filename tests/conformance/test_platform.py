"""templates/platform.yaml through `sam deploy`, with the real charts, from create to delete."""

import json
from collections.abc import Iterator
from pathlib import Path

import pytest
import yaml

from alerts import Alerts
from bed import Bed, lifecycle, paths, wait_for
from bed.aws import Aws
from bed.commands import Command
from bed.debug_zips import pack_all
from bed.kube import Kube
from bed.provider import sam_deploy
from bed.stacks import Stacks
from templates import load

PARAMETERS = load("templates/platform.yaml")["Parameters"]
OPTIONS = [name for name in PARAMETERS if name.startswith("Enable")]
PROJECT, GLOBAL_REGION = "gpu", "us-east-2"


class Platform:
    def __init__(self, bed: Bed, corpus: Path):
        self.bed, self.aws, self.kube = bed, Aws(bed), Kube(bed)
        self.stacks, self.kubectl, self.helm = Stacks(bed, self.aws), Command("kubectl", bed), Command("helm", bed)
        self.name = f"{PROJECT}-{bed.region}"
        # Auto Mode comes with this definition.
        self.kubectl("apply", "--server-side", "-f", *corpus.glob("crds/karpenter*nodepools.yaml"))

    def deploy(self, **parameters: str) -> None:
        pack_all()
        given = {"ProjectName": PROJECT, "ChartMirror": self.bed.charts_url, **parameters}
        quoted = {name: json.dumps(value) for name, value in given.items()}
        sam_deploy(self.stacks, self.name, paths.ROOT / "templates/platform.yaml", quoted)
        self.stack = self.stacks.find(self.name)
        self.outputs = self.stack.outputs
        self.converged(self.outputs["ExecutionArn"])

    def converged(self, execution: str) -> None:
        def ended():
            run = self.aws.client("stepfunctions").describe_execution(executionArn=execution)
            return run["status"] != "RUNNING" and run

        run = wait_for(ended, "the run", timeout=1500)
        assert run["status"] == "SUCCEEDED", run.get("cause")
        Command("gco", self.bed)("addons", "status", "--project", PROJECT)

    def releases(self) -> dict[str, str]:
        return {found["name"]: found["status"] for found in self.helm.json("list", "-A", "-o", "json")}

    def names(self, kind: str, namespace: str | None = None) -> set[str]:
        return {found["metadata"]["name"] for found in self.kube.list(kind, namespace)}

    def recorded(self, resource_type: str) -> list[dict]:
        records = self.aws.control("/_bed/records")
        return [record["Properties"] for record in records if record["Type"] == resource_type]

    def check_drift(self) -> dict:
        answer = self.aws.client("lambda").invoke(
            FunctionName=f"{PROJECT}-platform-drift-detector", Payload=json.dumps({"detail-type": "Scheduled Event"})
        )
        return json.load(answer["Payload"])

    def delete(self) -> None:
        self.aws.client("s3").put_object(Bucket=self.outputs["RegionalBucket"], Key="result", Body=b"1")
        client = self.aws.client
        accelerators = {"GroupName": "GlobalAccelerator", "Description": "as Global Accelerator leaves it"}
        client("ec2").create_security_group(VpcId=self.outputs["VpcId"], **accelerators)
        self.stack.delete()
        groups = client("ec2").describe_security_groups()["SecurityGroups"]
        left = {
            "releases": self.releases(),
            "node pools": self.names("NodePool.karpenter.sh"),
            "records": self.aws.control("/_bed/records"),
            "load balancers": client("elbv2").describe_load_balancers()["LoadBalancers"],
            "parameters": client("ssm").get_parameters_by_path(Path=f"/{PROJECT}", Recursive=True)["Parameters"],
            "buckets": [found for found in client("s3").list_buckets()["Buckets"] if found["Name"].startswith(PROJECT)],
            "networks": [found for found in client("ec2").describe_vpcs()["Vpcs"] if not found["IsDefault"]],
            "security groups": [found for found in groups if found["GroupName"] == "GlobalAccelerator"],
            "functions": client("lambda").list_functions()["Functions"],
            "clusters": set(client("eks").list_clusters()["clusters"]) & {self.name},
        }
        assert {what: found for what, found in left.items() if found} == {}


@pytest.fixture
def platform(chart_corpus: Path) -> Iterator[Platform]:
    # A bed of its own: the charts' CRDs and webhooks reach the whole cluster.
    with lifecycle.fresh(corpus=chart_corpus) as bed:
        yield Platform(bed, chart_corpus)


def test_with_every_option_off_it_converges_and_deletes(platform):
    platform.deploy(ZoneIds="use1-az1,use1-az2", **dict.fromkeys(OPTIONS, "false"))
    assert platform.releases() == {"aws-load-balancer-controller": "deployed", "keda": "deployed"}
    assert len(platform.names("NodePool.karpenter.sh")) == 7
    assert platform.names("Deployment", "gco-system") == platform.names("Gateway.gateway.networking.k8s.io") == set()
    assert platform.names("StorageClass") == {"efs-sc"}
    assert len(platform.recorded("AWS::EKS::Addon")) == 4
    assert not {"McpServerRoleArn", "DriftDetectionTopicArn", "FsxFileSystemId"} & set(platform.outputs)
    assert_gpu_limit(platform)

    outputs = platform.stack.update(parameters={"EnableValkey": "true"}).outputs
    platform.converged(outputs["ExecutionArn"])
    assert platform.kube.get("ConfigMap", "gco-valkey", "gco-jobs")["data"]["endpoint"] == outputs["ValkeyEndpoint"]
    platform.delete()


def test_with_every_option_on_it_converges_repairs_drift_and_deletes(platform):
    group = publish_global_inputs(platform)
    platform.deploy(
        ZoneIds=",".join(f"use1-az{number}" for number in range(1, 7)),
        **dict.fromkeys([*OPTIONS, "DriftRepair"], "true"),
        **dict.fromkeys(["CertificateArn", "EndpointGroupArn", "SharedBucket"], "ssm"),
        **{name: f"example.com/{name.lower()}:1" for name in PARAMETERS if name.endswith("Image")},
        GlobalRegion=GLOBAL_REGION,
        CostReportBucket="reports",
        AdminRoleArn=f"arn:aws:iam::{platform.bed.account}:role/eks-role",
        ServiceSettings="{CPU_THRESHOLD: '60', BLOCK_RUN_AS_ROOT: 'true'}",
        # The only version of this chart that is published as source.
        ExtraCharts="aws-neuron-device-plugin: {version: 1.0.0}",
    )
    catalog = yaml.safe_load((paths.ROOT / "charts.yaml").read_text())["charts"]
    assert platform.releases() == dict.fromkeys(catalog, "deployed")
    assert_network(platform)
    assert_values(platform)
    assert_every_manifest_was_accepted(platform)
    endpoints = platform.aws.client("globalaccelerator", "us-west-2").describe_endpoint_group(EndpointGroupArn=group)
    assert len(endpoints["EndpointGroup"]["EndpointDescriptions"]) == 1
    assert_drift_is_repaired(platform)
    platform.delete()


def publish_global_inputs(platform: Platform) -> str:
    region, group = platform.bed.region, platform.aws.control("/_bed/accelerator/create")["arn"]
    for name, value in {
        f"backend-tls/certificate-arn/{region}": f"arn:aws:acm:{region}:{platform.bed.account}:certificate/a",
        f"endpoint-group-{region}-arn": group,
        "cluster-shared-bucket/name": "shared",
        "cluster-shared-bucket/region": GLOBAL_REGION,
    }.items():
        platform.aws.client("ssm", GLOBAL_REGION).put_parameter(Name=f"/{PROJECT}/{name}", Value=value, Type="String")
    return group


def assert_gpu_limit(platform: Platform) -> None:
    def create(**limits):
        container = {"name": "job", "image": "job", "resources": {"limits": limits}}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "job"}, "spec": {"containers": [container]}}
        arguments = ("create", "-n", "gco-jobs", "--dry-run=server", "-o", "json", "-f", "-")
        return platform.kubectl(*arguments, input=json.dumps(pod), check=False)

    wait_for(lambda: "at most 4 GPUs" in create(**{"nvidia.com/gpu": 5}).stderr, "the GPU limit")
    assert create(**{"nvidia.com/gpu": 4}).stderr == ""
    assert json.loads(create().stdout)["spec"]["containers"][0]["resources"]["limits"] == {"cpu": "1", "memory": "4Gi"}


def assert_network(platform: Platform) -> None:
    cluster = platform.aws.client("eks").describe_cluster(name=platform.name)["cluster"]["resourcesVpcConfig"]
    private = platform.outputs["PrivateSubnetIds"].split(",")
    assert len(private) == 6
    assert cluster["subnetIds"] == private[:2] + private[3:], "all but use1-az3"
    assert (cluster["endpointPrivateAccess"], cluster["endpointPublicAccess"]) == (True, False)
    assert len(platform.recorded("AWS::EC2::NatGateway")) == 2
    addons = platform.recorded("AWS::EKS::Addon")
    assert len(addons) == 5
    assert all("nvidia.com/gpu" in str(json.loads(addon["ConfigurationValues"])) for addon in addons)


def assert_values(platform: Platform) -> None:
    kube, iam = platform.kube, platform.aws.client("iam")
    annotated = [
        (account["metadata"], role)
        for account in kube.list("ServiceAccount")
        if (role := account["metadata"].get("annotations", {}).get("eks.amazonaws.com/role-arn"))
    ]
    assert len(annotated) == 9
    for account, role in annotated:
        trust = iam.get_role(RoleName=role.rpartition("/")[2])["Role"]["AssumeRolePolicyDocument"]
        _audience, subjects = trust["Statement"][0]["Condition"]["StringEquals"].values()
        assert f"system:serviceaccount:{account['namespace']}:{account['name']}" in subjects

    settings = kube.get("ConfigMap", "gco-service-settings", "gco-system")["data"]
    assert settings == {"CPU_THRESHOLD": "60", "BLOCK_RUN_AS_ROOT": "true"}
    shared = kube.get("ConfigMap", "gco-cluster-shared-bucket", "gco-jobs")["data"]
    assert (shared["sharedBucketArn"], shared["sharedBucketRegion"]) == ("arn:aws:s3:::shared", GLOBAL_REGION)
    assert f"{platform.outputs['ImageRegistry']}/dockerhub/" in str(kube.list("Deployment", "volcano-system"))
    assert platform.name in str(kube.get("Deployment", "opencost", "monitoring")["spec"])
    [prometheus] = kube.list("Prometheus.monitoring.coreos.com", "monitoring")
    assert prometheus["spec"]["storage"]["volumeClaimTemplate"]["spec"]["storageClassName"] == "gco-observability-gp3"


def assert_every_manifest_was_accepted(platform: Platform) -> None:
    """No file was skipped, and the server knows every field: server-side apply refuses any other."""
    ssm, root = platform.aws.client("ssm"), f"/{PROJECT}/addons/{platform.bed.region}"
    for phase in ("base-manifests", "post-helm-manifests"):
        row = json.loads(ssm.get_parameter(Name=f"{root}/{phase}")["Parameter"]["Value"])
        assert "skipped=0" in row["message"]


def assert_drift_is_repaired(platform: Platform) -> None:
    alerts = Alerts(platform.aws, platform.outputs["DriftDetectionTopicArn"])
    result = platform.check_drift()
    assert (result["Status"], alerts.take()) == ("clean", []), result

    platform.kubectl("set", "image", "deployment/health-monitor", "-n", "gco-system", "health-monitor=other")
    result = platform.check_drift()
    [alert] = alerts.take()
    assert "Deployment/gco-system/health-monitor (base-manifests): " in alert["Message"]
    assert ".image was changed by kubectl-set" in alert["Message"]
    platform.converged(result["Findings"]["Repair"])
    assert (platform.check_drift()["Status"], alerts.take()) == ("clean", [])
