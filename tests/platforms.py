"""templates/platform.yaml on a bed, with the real charts."""

import json
from pathlib import Path

from bed import Bed, paths, wait_for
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

    def deploy(self, root: Path = paths.ROOT, **parameters: str) -> None:
        pack_all()
        given = {"ProjectName": PROJECT, "ChartMirror": self.bed.charts_url, **parameters}
        quoted = {name: json.dumps(value) for name, value in given.items()}
        sam_deploy(self.stacks, self.name, root / "templates/platform.yaml", quoted)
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


def with_everything() -> dict[str, str]:
    """Parameters that turn every option on. The released commit has them all too."""
    return {
        "ZoneIds": ",".join(f"use1-az{number}" for number in range(1, 7)),
        **dict.fromkeys([*OPTIONS, "DriftRepair"], "true"),
        **dict.fromkeys(["CertificateArn", "EndpointGroupArn", "SharedBucket"], "ssm"),
        **{name: f"example.com/{name.lower()}:1" for name in PARAMETERS if name.endswith("Image")},
        "GlobalRegion": GLOBAL_REGION,
        "CostReportBucket": "reports",
        "AdminRoleArn": f"arn:aws:iam::{Bed.account}:role/eks-role",
        "ServiceSettings": "{CPU_THRESHOLD: '60', BLOCK_RUN_AS_ROOT: 'true'}",
        # The only version of this chart that is published as source.
        "ExtraCharts": "aws-neuron-device-plugin: {version: 1.0.0}",
    }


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
