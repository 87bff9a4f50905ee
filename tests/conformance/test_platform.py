"""templates/platform.yaml through `sam deploy`, with the real charts, from create to delete."""

import json
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pytest
import yaml

import grafana
from alerts import Alerts
from bed import lifecycle, paths, wait_for
from platforms import GLOBAL_REGION, OPTIONS, PROJECT, Platform, publish_global_inputs, with_everything


@pytest.fixture
def platform(chart_corpus: Path) -> Iterator[Platform]:
    # A bed of its own: the charts' CRDs and webhooks reach the whole cluster.
    with lifecycle.fresh(corpus=chart_corpus) as bed:
        yield Platform(bed, chart_corpus)


@pytest.mark.long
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
    platform.deploy(**with_everything(), VpcEndpointCidrs="10.0.0.0/16,10.8.0.0/16", HealthCpuPercent="70")
    catalog = yaml.safe_load((paths.ROOT / "charts.yaml").read_text())["charts"]
    assert platform.releases() == dict.fromkeys(catalog, "deployed")
    assert_network(platform)
    assert_values(platform)
    assert_every_manifest_was_accepted(platform)
    assert_controllers_are_sized_and_scraped(platform)
    assert_rights(platform)
    endpoints = platform.aws.client("globalaccelerator", "us-west-2").describe_endpoint_group(EndpointGroupArn=group)
    assert len(endpoints["EndpointGroup"]["EndpointDescriptions"]) == 1
    assert_drift_is_repaired(platform)
    platform.delete()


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
    assert len(platform.recorded("AWS::EKS::Addon")) == 5
    [rule] = platform.kube.get("NetworkPolicy", "allow-ranges", "gco-jobs")["spec"]["egress"]
    assert rule == {"to": [{"ipBlock": {"cidr": "10.0.0.0/16"}}, {"ipBlock": {"cidr": "10.8.0.0/16"}}]}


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
    assert kube.get("ConfigMap", "gco-service-policy", "gco-system")["data"]["CPU_THRESHOLD"] == "70"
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
    # Neither a rotated password nor a held Lease is drift.
    rotated = rotate_password(platform)
    holder = {"spec": {"holderIdentity": "a", "leaseDurationSeconds": 90}}
    platform.kube.patch("Lease", "gco-health-monitor-alb-sync", "gco-system", holder)
    result = platform.check_drift()
    assert (result["Status"], alerts.take()) == ("clean", []), result

    platform.kubectl("set", "image", "deployment/health-monitor", "-n", "gco-system", "health-monitor=other")
    result = platform.check_drift()
    [alert] = alerts.take()
    assert "Deployment/gco-system/health-monitor (base-manifests): " in alert["Message"]
    assert ".image was changed by kubectl-set" in alert["Message"]
    platform.converged(result["Findings"]["Repair"])
    assert (platform.check_drift()["Status"], alerts.take()) == ("clean", [])
    assert grafana.stored(platform.kube)["admin-password"] == rotated


def rotate_password(platform: Platform) -> str:
    with closing(grafana.Grafana(grafana.stored(platform.kube)["admin-password"])) as server:
        assert grafana.run_job(platform.bed, server).returncode == 0
    platform.kubectl("rollout", "status", "-n", "monitoring", f"deployment/{grafana.NAME}")
    return server.password


def assert_controllers_are_sized_and_scraped(platform: Platform) -> None:
    kube = platform.kube
    [prometheus] = kube.list("Prometheus.monitoring.coreos.com", "monitoring")
    sized = {"prometheus": prometheus["spec"]}
    for deployment in kube.list("Deployment"):
        # Those with an owner stand in for an operator's.
        if "ownerReferences" not in deployment["metadata"]:
            containers = deployment["spec"]["template"]["spec"]["containers"]
            sized |= {f"{deployment['metadata']['name']}/{each['name']}": each for each in containers}
    # A limit without a request is the request too.
    asked = {
        name: {*each["resources"].get("requests", {}), *each["resources"].get("limits", {})}
        for name, each in sized.items()
    }
    assert {name for name, resources in asked.items() if not resources >= {"cpu", "memory"}} == set()

    monitors = kube.list("ServiceMonitor.monitoring.coreos.com", "monitoring")
    ours = [monitor["spec"] for monitor in monitors if monitor["metadata"]["name"].startswith("gco-")]
    assert len(ours) == 5
    for spec in ours:
        labels = ",".join(f"{key}={value}" for key, value in spec["selector"]["matchLabels"].items())
        services = kube.list("Service", *spec["namespaceSelector"]["matchNames"], labels=labels)
        ports = {port.get("name") for service in services for port in service["spec"]["ports"]}
        assert spec["endpoints"][0]["port"] in ports, spec

    controller = kube.get("Deployment", "aws-load-balancer-controller", "kube-system")
    assert "--ingress-class=gco-none" in controller["spec"]["template"]["spec"]["containers"][0]["args"]
    hooks = kube.get("ValidatingWebhookConfiguration", "aws-load-balancer-webhook")["webhooks"]
    assert [hook["name"] for hook in hooks for rule in hook["rules"] if "ingresses" in rule["resources"]] == []
    [partition] = yaml.safe_load(kube.get("ConfigMap", "yunikorn-defaults", "yunikorn")["data"]["queues.yaml"])[
        "partitions"
    ]
    assert [queue["name"] for queue in partition["queues"][0]["queues"]] == ["gpu-workloads", "cpu-workloads"]


def assert_rights(platform: Platform) -> None:
    def may(account: str, namespace: str, verb: str, group: str, resource: str) -> bool:
        asked = {"namespace": namespace, "verb": verb, "group": group, "resource": resource}
        spec = {"user": f"system:serviceaccount:{account}", "resourceAttributes": asked}
        review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec}
        return platform.kube.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"][
            "allowed"
        ]

    processor, monitor = "gco-system:gco-manifest-processor-sa", "gco-system:gco-inference-monitor-sa"
    expected = {
        (processor, "gco-jobs", "list", "", "resourcequotas"): True,
        (processor, "gco-jobs", "update", "", "resourcequotas"): False,
        (processor, "gco-jobs", "create", "trainer.kubeflow.org", "trainjobs"): True,
        (processor, "default", "list", "", "events"): True,
        (processor, "", "get", "", "nodes"): True,
        (processor, "", "list", "karpenter.sh", "nodeclaims"): True,
        (processor, "gco-jobs", "get", "", "secrets"): False,
        (monitor, "gco-inference", "create", "", "secrets"): True,
        (monitor, "gco-inference", "list", "apps", "replicasets"): True,
        (monitor, "gco-inference", "list", "discovery.k8s.io", "endpointslices"): True,
        (monitor, "gco-inference", "create", "networking.k8s.io", "networkpolicies"): True,
        (monitor, "gco-inference", "delete", "networking.k8s.io", "networkpolicies"): False,
        (monitor, "gco-jobs", "get", "", "secrets"): False,
        ("gco-system:gco-health-monitor-sa", "gco-system", "update", "coordination.k8s.io", "leases"): True,
        (f"monitoring:{grafana.NAME}", "monitoring", "watch", "", "configmaps"): True,
        (f"monitoring:{grafana.NAME}", "kube-system", "get", "", "secrets"): False,
    }
    assert {request: may(*request) for request in expected} == expected
    assert platform.names("Lease", "gco-system") == {"gco-health-monitor-alb-sync", "gco-health-monitor-webhooks"}
