"""A small stack for each type of custom resource, and how to see which version of it is in effect."""

import json
import uuid
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from addons import DEMO, Addons, config_map
from bed import wait_for
from bed.clusters import SUBNETS, Eks
from bed.runtime import Function, Result

SERVER = """
apiVersion: apps/v1
kind: Deployment
metadata: {{name: "{name}"}}
spec:
  selector: {{matchLabels: {{app: "{name}"}} }}
  template:
    metadata: {{labels: {{app: "{name}"}}, annotations: {{bed.gco.dev/hold: "{hold}"}} }}
    spec: {{containers: [{{name: main, image: "example.com/server:{version}"}}]}}
"""
TEMPLATE = SERVER.format(name="{{ .Release.Name }}", hold="{{ .Values.hold }}", version="{{ .Values.version }}")
GATEWAY = "Gateway.gateway.networking.k8s.io"


@dataclass(frozen=True)
class Member:
    logical_id: str
    type: str
    function: str
    properties: dict


def values(version: str, slow: bool) -> dict:
    """A slow version's pods never start."""
    return {"version": version, "hold": "held" if slow else "free"}


class Subject:
    def __init__(self, folder: Path, request: pytest.FixtureRequest):
        self.name = f"r{uuid.uuid4().hex[:9]}"
        (folder / self.name).mkdir()
        self.addons = Addons(folder / self.name, self.name, request)
        self.aws, self.charts = map(request.getfixturevalue, ["aws", "charts"])
        self.kube, self.bed = self.addons.kube, self.addons.bed
        self.eks, self.ec2 = Eks(self.aws), self.aws.client("ec2")

    def set_up(self) -> None:
        self.kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.name}})
        wait_for(lambda: self.kube.get("ServiceAccount", "default", self.name), "the default service account")
        self.addons.mark("held")

    def clean_up(self) -> None:
        self.kube.delete("Namespace", self.name)

    def members(self, version: str, slow: bool) -> list[Member]:
        """In the order of creation. Only the last has a version; if slow, it waits for ever where it can."""
        raise NotImplementedError

    def invoke(self, member: Member, event: dict) -> Result:
        return self.addons.provider.invoke(member.function, event)

    def check(self, version: str | None) -> None:
        """Exactly that version is in effect; with None, nothing is left."""
        servers = self.kube.list("Deployment", self.name)
        images = [server["spec"]["template"]["spec"]["containers"][0]["image"] for server in servers]
        assert images == ([f"example.com/server:{version}"] if version else []), images
        assert version or not (left := self.records()), left

    def records(self) -> list[str]:
        """Release records, inventories and locks."""
        ours = self.kube.list("Secret", self.name) + self.kube.list("Lease", self.name)
        ours += [found for found in self.kube.list("Secret", "kube-system") if self.name in json.dumps(found)]
        return [*(found["metadata"]["name"] for found in ours), *self.addons.leftovers()]

    def kubectl(self, kind: str, **properties) -> list[Member]:
        properties = {"ClusterName": self.bed.cluster_name, **properties}
        return [Member("Member", f"Custom::{kind}", "kubectl-provider", properties)]


class Manifest(Subject):
    def members(self, version, slow):
        server = SERVER.format(name="web", **values(version, slow))
        return self.kubectl("KubernetesManifest", Namespace=self.name, Manifest=server, Wait=True)


class Chart(Subject):
    def set_up(self):
        super().set_up()
        self.charts.add_files(self.name, "1.0.0", {"templates/server.yaml": TEMPLATE})

    def release(self, _version):
        return "web"

    def members(self, version, slow):
        source = {"Repository": self.charts.url, "Chart": self.name, "Version": "1.0.0"}
        settings = {"Namespace": self.name, "Values": json.dumps(values(version, slow)), "Wait": True}
        return self.kubectl("HelmChart", Release=self.release(version), **source, **settings)

    def check(self, version):
        super().check(version)
        releases = self.addons.helm.json("list", "-n", self.name, "-o", "json")
        assert [release["status"] for release in releases] == (["deployed"] if version else [])


class ReplacedChart(Chart):
    def release(self, version):
        return f"web-{version}"


class Patch(Subject):
    def members(self, version, slow):
        patches = {"ApplyPatch": f"data: {{version: '{version}'}}", "RestorePatch": "data: {version: null}"}
        target = "configmap/absent" if slow else "configmap/held"
        return self.kubectl("KubernetesPatch", ResourceName=target, ResourceNamespace=self.name, Wait=True, **patches)

    def check(self, version):
        target = self.kube.get("ConfigMap", "held", self.name)
        assert target.get("data", {}).get("version") == version
        assert len(target["metadata"].get("annotations", {})) == bool(version)


class Value(Subject):
    def members(self, version, slow):
        target = {"ObjectType": "cm", "ObjectName": "absent" if slow else "held", "ObjectNamespace": self.name}
        return self.kubectl("KubernetesObjectValue", JsonPath=".metadata.name", Timeout=f"{version}0m", **target)

    def check(self, _version):
        super().check(None)


class Cluster(Subject):
    def members(self, version, slow):
        bound = json.dumps(config_map("bound", self.name, {"version": version}))
        properties = {"Compute": "auto", "ResourcesVpcConfig": {"SubnetIds": SUBNETS}, "KubernetesObjects": bound}
        return [Member("Member", "Custom::EksCluster", "eks-cluster", properties | {"Tags": {"version": version}})]

    def check(self, version):
        names = self.eks.api.get_paginator("list_clusters").paginate().search("clusters[]")
        clusters = [self.eks.cluster(name) for name in names if name.startswith(self.name)]
        assert [cluster["tags"]["version"] for cluster in clusters] == ([version] if version else [])
        assert (self.kube.get("ConfigMap", "bound", self.name) or {}).get("data", {}).get("version") == version
        roles = self.eks.iam.get_paginator("list_roles").paginate().search("Roles[].RoleName")
        assert len([role for role in roles if self.name in role]) == (2 if version else 0)

    def clean_up(self):
        super().clean_up()
        self.eks.discard(self.name)


class Project(Subject):
    def set_up(self):
        super().set_up()
        self.addons.chart("web", TEMPLATE)
        self.common = self.addons.properties()

    def chosen(self, version, slow):
        return self.common | {"Charts": json.dumps({"web": {"values": values(version, slow)}})}


class AddonsStack(Project):
    def members(self, version, slow):
        run = self.chosen(version, slow) | {"WaitForConvergence": True}
        return [
            Member("Guard", "Custom::GaDeregistration", "guard", self.common),
            Member("Teardown", "Custom::HelmTeardown", "teardown", self.common),
            Member("Trigger", "Custom::HelmInstallCharts", "orchestrator", run),
        ]


class StandaloneCharts(Project):
    def members(self, version, slow):
        return [Member("Member", "Custom::Charts", "helm-installer", self.chosen(version, slow))]


class StandaloneManifests(Subject):
    """Its Delete removes nothing, so all that can go wrong afterwards is a write."""

    def set_up(self):
        super().set_up()
        self.addons.manifest("settings.yaml", config_map("settings", self.name, {"version": "v{{VERSION}}"}))
        self.common, self.frozen = self.addons.properties(), []

    def members(self, version, slow):
        self.frozen = []
        properties = self.common | {"ImageReplacements": {"{{VERSION}}": version}}
        return [Member("Member", "Custom::Manifests", "kubectl-applier", properties)]

    def check(self, version):
        live = (self.kube.get("ConfigMap", "settings", self.name) or {}).get("data")
        self.frozen = self.frozen or [live]
        assert [live] == ([{"version": f"v{version}"}] if version else self.frozen)


class StandaloneEndpoint(Subject):
    def set_up(self):
        super().set_up()
        self.addons.helm("install", "controller", DEMO / "charts/load-balancer-controller", "-n", self.name, "--wait")
        objects = (DEMO / "manifests/post-helm-gateway.yaml").read_text().replace("demo-alb", "shop")
        for found in yaml.safe_load_all(objects.replace("shop", self.name)):
            self.kube.apply(found)
        self.group = self.aws.control("/_bed/accelerator/create", {"endpoints": []})["arn"]

    def members(self, version, slow):
        names = {"ClusterName": self.bed.cluster_name, "ProjectName": self.name, "RegistryRegion": self.bed.region}
        target = {"Gateway": f"{self.name}/{self.name}", "EndpointGroupArn": self.group, "DeploymentTimestamp": version}
        return [Member("Member", "Custom::Endpoint", "ga-registration", names | target)]

    def check(self, version):
        registered = self.aws.control("/_bed/accelerator/inspect", {"arn": self.group})["endpoints"]
        published = f"alb-hostname-{self.bed.region}" in self.addons.parameters()
        assert (len(registered), published) == (bool(version), bool(version))

    def clean_up(self):
        self.kube.delete(GATEWAY, self.name, self.name)
        wait_for(lambda: not self.kube.get(GATEWAY, self.name, self.name), "the Gateway to go")
        self.kube.delete("GatewayClass.gateway.networking.k8s.io", self.name)
        super().clean_up()


class PlatformResources(Subject):
    """Their Creates and Updates write nothing, and they have no waiter."""

    def set_up(self):
        self.vpc = self.ec2.create_vpc(CidrBlock="10.9.0.0/16")["Vpc"]["VpcId"]
        self.addons.ssm.put_parameter(Name=f"/{self.name}/value", Value="value", Type="String")
        self.addons.s3.create_bucket(Bucket=self.name)

    def members(self, version, slow):
        gone = {"ClusterName": self.name, "RoleName": self.name}
        values = {"Region": self.bed.region, "Names": {f"Value{version}": f"/{self.name}/value"}}
        return [
            Member("Group", "Custom::AcceleratorSecurityGroup", "platform-resources", {"VpcId": self.vpc}),
            Member("Wait", "Custom::InstanceProfileWait", "platform-resources", gone),
            Member("Emptier", "Custom::EmptyBucket", "platform-resources", {"BucketName": self.name}),
            Member("Values", "Custom::SsmValues", "platform-resources", values),
        ]

    def invoke(self, member, event):
        function = Function(member.function, self.bed, {"STATE_BUCKET": self.name})
        try:
            return function.invoke(event)
        finally:
            function.kill()

    def check(self, version):
        """Once the stack stands, it gets what its Deletes must remove."""
        found = self.ec2.describe_security_groups(Filters=[{"Name": "vpc-id", "Values": [self.vpc]}])["SecurityGroups"]
        has_group = "GlobalAccelerator" in [group["GroupName"] for group in found]
        assert version or (has_group, self.addons.s3.list_objects_v2(Bucket=self.name)["KeyCount"]) == (False, 0)
        if version and not has_group:
            self.ec2.create_security_group(VpcId=self.vpc, GroupName="GlobalAccelerator", Description="left")
            self.addons.s3.put_object(Bucket=self.name, Key="left", Body=b"")


SUBJECTS = (
    AddonsStack,
    Cluster,
    StandaloneCharts,
    Chart,
    ReplacedChart,
    Manifest,
    Patch,
    Value,
    StandaloneManifests,
    StandaloneEndpoint,
    PlatformResources,
)
