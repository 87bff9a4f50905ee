"""Custom::EksCluster's binary against the strict EKS fake, one request at a time."""

import json
from collections.abc import Iterator

import pytest

from bed import wait_for
from bed.clusters import SUBNETS, Driver, Eks

VPC = {"SubnetIds": SUBNETS}


@pytest.fixture
def eks(aws, name) -> Iterator[Eks]:
    yield Eks(aws)
    Eks(aws).discard(name)


@pytest.fixture
def driver(aws, name, lambdas, responses) -> Driver:
    return Driver(aws, name, lambdas, responses)


@pytest.fixture
def auto(name) -> dict:
    return {"ClusterName": name, "Compute": "auto", "Version": "1.32", "ResourcesVpcConfig": VPC}


@pytest.fixture
def plain(eks, name) -> dict:
    return {"ClusterName": name, "RoleArn": eks.make_role(name), "Version": "1.32", "ResourcesVpcConfig": VPC}


def config_map(name: str, namespace: str, value: str = "v") -> str:
    metadata = {"name": name, "namespace": namespace}
    return json.dumps({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"key": value}})


def test_a_fresh_or_unchanged_cluster_gets_no_update(driver, eks, auto, name):
    auto |= {
        "Logging": {"ClusterLogging": [{"Types": ["api"], "Enabled": True}, {"Types": ["audit"], "Enabled": False}]},
        "UpgradePolicy": {"SupportType": "STANDARD"},
        "KubernetesNetworkConfig": {"ServiceIpv4Cidr": "172.21.0.0/16"},
        "Tags": {"team": "ml"},
    }
    data = driver.succeed("Create", auto)["Data"]
    assert eks.roles(name) == [data["ManagedClusterRoleName"], data["ManagedNodeRoleName"]]
    assert len(eks.iam.list_attached_role_policies(RoleName=data["ManagedClusterRoleName"])["AttachedPolicies"]) == 5
    assert {"Key": "team", "Value": "ml"} in eks.iam.get_role(RoleName=data["ManagedNodeRoleName"])["Role"]["Tags"]
    assert data["CertificateAuthorityData"] == eks.cluster(name)["certificateAuthority"]["data"]
    assert (
        data.items()
        >= {
            "AccessConfig.AuthenticationMode": "API",
            "ComputeConfig.NodePools": "general-purpose,system",
            "StorageConfig.BlockStorage.Enabled": "true",
            "KubernetesNetworkConfig.ElasticLoadBalancing.Enabled": "true",
            "KubernetesNetworkConfig.ServiceIpv6Cidr": "",
            "Tags": '{"team":"ml"}',
            "ValidationMessages": "[]",
        }.items()
    )
    # Each role is refused once while it propagates.
    assert [(write["operation"], "refused" in write) for write in eks.writes(name)] == [
        ("create", True), ("create", True), ("create", False),
    ]  # fmt: skip

    assert driver.succeed("Update", auto, name, auto)["Data"] == data
    assert len(eks.writes(name)) == 3

    eks.iam.put_role_policy(
        RoleName=data["ManagedNodeRoleName"],
        PolicyName="added-by-hand",
        PolicyDocument=json.dumps({"Statement": [{"Effect": "Allow", "Action": "s3:ListBucket", "Resource": "*"}]}),
    )
    driver.succeed("Delete", auto, name)
    assert (eks.cluster(name), eks.roles(name)) == (None, [])


def test_many_changes_go_one_kind_at_a_time_and_survive_kills(driver, eks, plain, name):
    old = plain | {"Logging": {"ClusterLogging": [{"Types": ["api", "audit"], "Enabled": True}]}}
    driver.succeed("Create", old)
    eks.api.update_cluster_config(name=name, resourcesVpcConfig={"endpointPrivateAccess": True})
    vpc = {"SubnetIds": [*SUBNETS, "subnet-c"], "SecurityGroupIds": ["sg-1"], "EndpointPrivateAccess": True}
    new = plain | {"Version": "1.34", "AccessConfig": {"AuthenticationMode": "API"}, "ResourcesVpcConfig": vpc}

    event = driver.start("Update", new, name, old)
    wait_for(lambda: driver.function.kill() or driver.poll(), "the update, with a new process for every turn")

    assert driver.responses.wait(event)["Data"]["Version"] == "1.34"
    assert eks.updates(name)[1:] == [
        {"accessConfig": {"authenticationMode": "API_AND_CONFIG_MAP"}},
        {"accessConfig": {"authenticationMode": "API"}},
        {"resourcesVpcConfig": {"subnetIds": vpc["SubnetIds"], "securityGroupIds": ["sg-1"]}},
        {"logging": {"clusterLogging": [{"types": ["api", "audit"], "enabled": False}]}},
        {"version": "1.33"},
        {"version": "1.34"},
    ]

    rolled_back = driver.succeed("Update", old, name, new)
    assert rolled_back["PhysicalResourceId"] == name
    assert "Version stays 1.34" in rolled_back["Data"]["ValidationMessages"]
    assert (eks.logs(name), rolled_back["Data"]["ResourcesVpcConfig.SecurityGroupIds"]) == (["api", "audit"], "")
    tokens = [write["request"]["clientRequestToken"] for write in eks.writes(name) if "update" in write["operation"]]
    assert len(set(tokens)) == len(tokens)


def test_a_turn_that_dies_before_saving_its_state_repeats_nothing(driver, eks, aws, plain, name):
    driver.succeed("Create", plain)
    event = driver.start("Update", plain | {"Version": "1.34"}, name, plain)
    s3 = aws.client("s3")
    pending = {"Bucket": driver.bucket, "Prefix": "pending/", "Delimiter": "/"}
    (key,) = (entry["Key"] for entry in s3.list_objects_v2(**pending)["Contents"])
    record = s3.get_object(Bucket=driver.bucket, Key=key)["Body"].read()

    wait_for(lambda: s3.put_object(Bucket=driver.bucket, Key=key, Body=record) and driver.poll(), "the update")

    assert driver.responses.wait(event)["Status"] == "SUCCESS"
    assert eks.updates(name) == [{"version": "1.33"}, {"version": "1.34"}]
    assert "Contents" not in s3.list_objects_v2(**pending)


def test_a_failed_or_unfinished_update_says_so_and_the_next_carries_on(driver, eks, plain, name):
    driver.succeed("Create", plain)
    new = plain | {"Version": "1.34"}
    eks.writes(name, failNext=True)
    assert "IpNotAvailable: The subnets have no free addresses" in driver.fail("Update", new, name, plain)["Reason"]

    eks.writes(name, hold=True)
    reason = driver.fail("Update", new | {"ServiceTimeout": 4}, name, plain)["Reason"]
    assert "ServiceTimeout of 4 s" in reason
    assert "version 1.33, then version 1.34. If time runs out, the next stack update carries on" in reason

    event = driver.start("Update", new, name, plain)
    eks.writes(name, hold=False)
    assert driver.finish(event)["Data"]["Version"] == "1.34"
    assert eks.updates(name) == [{"version": "1.33"}, {"version": "1.33"}, {"version": "1.34"}]


def test_auto_mode_is_turned_on_in_place(driver, eks, plain, name):
    driver.succeed("Create", plain)
    data = driver.succeed("Update", plain | {"Compute": "auto"}, name, plain)["Data"]
    assert (data["ComputeConfig.Enabled"], data["AccessConfig.AuthenticationMode"]) == ("true", "API_AND_CONFIG_MAP")
    assert eks.roles(name) == [data["ManagedNodeRoleName"]]

    driver.succeed("Delete", plain, name)
    assert eks.roles(name) == []
    assert eks.iam.get_role(RoleName=name)


def test_a_new_role_needs_leave_to_replace_the_cluster(driver, eks, plain, name):
    del plain["ClusterName"]
    first = driver.succeed("Create", plain)["PhysicalResourceId"]
    new = plain | {"RoleArn": eks.make_role(f"{name}-other"), "Version": "1.33"}
    writes = eks.writes(first)

    refused = driver.fail("Update", new, first, plain)
    assert "changing RoleArn" in refused["Reason"] and "AllowReplacement" in refused["Reason"]
    same_name = new | {"AllowReplacement": True, "ClusterName": first}
    assert "Change ClusterName too" in driver.fail("Update", same_name, first, plain)["Reason"]
    assert driver.succeed("Update", plain, first, new)["PhysicalResourceId"] == refused["PhysicalResourceId"] == first
    assert eks.writes(first) == writes

    new["AllowReplacement"] = True
    second = driver.succeed("Update", new, first, plain)["PhysicalResourceId"]
    driver.succeed("Delete", plain, first)
    assert (eks.cluster(first), eks.cluster(second)["roleArn"]) == (None, new["RoleArn"])
    assert driver.succeed("Update", new, second, new)["PhysicalResourceId"] == second


def test_the_rollback_of_a_failed_replacement_removes_only_the_new_cluster(driver, eks, auto, name):
    driver.succeed("Create", auto)
    successor = f"next-{name}"
    new = auto | {
        "ClusterName": successor,
        "AllowReplacement": True,
        "KubernetesObjects": config_map("Bad_Name", "default"),
    }
    assert driver.fail("Update", new, name, auto)["PhysicalResourceId"] == name
    assert eks.cluster(successor)

    assert driver.succeed("Update", auto, name, new)["PhysicalResourceId"] == name
    assert (eks.cluster(successor), eks.roles(successor)) == (None, [])
    assert eks.cluster(name)["status"] == "ACTIVE" and len(eks.roles(name)) == 2


def test_a_foreign_cluster_is_never_changed_or_deleted(driver, eks, auto, name):
    eks.make_cluster(name)
    writes = eks.writes(name)
    failed = driver.fail("Create", auto)
    assert "was not made by this resource" in failed["Reason"] and "Adopt" in failed["Reason"]
    driver.succeed("Delete", auto, failed["PhysicalResourceId"])

    # An adoption that fails has taken nothing that its Delete could destroy.
    hopeless = auto | {"Adopt": True, "RoleArn": eks.make_role(f"{name}-other")}
    assert "RoleArn cannot change" in driver.fail("Create", hopeless)["Reason"]
    driver.succeed("Delete", hopeless, name)
    assert (eks.writes(name), eks.roles(name)) == (writes, [])


def test_a_foreign_role_is_never_changed_or_deleted(driver, eks, auto, name):
    auto["ResourcesVpcConfig"] = {"SubnetIds": ["subnet-a", "subnet-in-use1-az3"]}
    reason = driver.fail("Create", auto, logical_id="First")["Reason"]
    assert "Use subnets in two or more of: us-east-1a, us-east-1b, us-east-1c" in reason
    roles = eks.roles(name)

    assert "belongs to the resource First" in driver.fail("Create", auto, logical_id="Second")["Reason"]
    driver.succeed("Delete", auto, name, logical_id="Second")
    assert eks.roles(name) == roles != []
    driver.succeed("Delete", auto, name, logical_id="First")
    assert eks.roles(name) == []


def test_a_retained_cluster_can_be_adopted_with_its_roles_and_objects(driver, eks, kube, gco, auto, name):
    auto["KubernetesObjects"] = config_map(name, "default")
    retained = auto | {"DeletionPolicy": "Retain"}
    created = driver.succeed("Create", retained, logical_id="First")
    driver.succeed("Delete", retained, name, logical_id="First")
    assert len(eks.roles(name)) == 2 and kube.get("ConfigMap", name, "default")

    def listed() -> dict:
        return next(row for row in gco.json("clusters", "list", "-o", "json") if row["name"] == name)

    assert (listed()["status"], listed()["managed"]) == ("ACTIVE", False)
    adopting = auto | {"Adopt": True}
    assert driver.succeed("Create", adopting, logical_id="Second")["Data"] == created["Data"]
    assert (listed()["managed"], listed()["stack"], listed()["resource"]) == (True, "direct", "Second")

    driver.succeed("Delete", auto, name, logical_id="First")
    assert eks.cluster(name)["status"] == "ACTIVE"
    driver.succeed("Delete", adopting, name, logical_id="Second")
    assert (eks.cluster(name), eks.roles(name), kube.get("ConfigMap", name, "default")) == (None, [], None)


def test_deletion_protection_blocks_a_delete_unless_it_may_be_lifted(driver, eks, kube, plain, name):
    plain |= {"DeletionProtection": True, "KubernetesObjects": config_map(name, "default")}
    driver.succeed("Create", plain)
    assert "LiftDeletionProtection" in driver.fail("Delete", plain, name)["Reason"]
    assert kube.get("ConfigMap", name, "default") and eks.updates(name) == []

    driver.succeed("Delete", plain | {"LiftDeletionProtection": True}, name)
    assert (eks.cluster(name), eks.updates(name)) == (None, [{"deletionProtection": False}])


def test_bound_objects_are_pruned_and_go_before_the_cluster(driver, eks, kube, aws, plain, name, namespace):
    aws.client("ssm").put_parameter(Name=f"/{name}", Value="resolved-marker", Type="SecureString")
    kept = config_map("kept", namespace, f"((ssm:/{name}))")
    # More than a state machine could carry.
    old = plain | {"KubernetesObjects": [kept, config_map("dropped", namespace, "inline-marker" * 30_000)]}
    event = driver.start("Create", old)
    driver.responses.fail_next(1)
    assert driver.finish(event)["Data"]["KubernetesObjects"].count("ConfigMap") == 2
    assert kube.get("ConfigMap", "kept", namespace)["data"] == {"key": "resolved-marker"}

    new = plain | {"KubernetesObjects": kept}
    driver.succeed("Update", new, name, old)
    assert kube.get("ConfigMap", "dropped", namespace) is None
    invalid = plain | {"KubernetesObjects": config_map(f"_((ssm:/{name}))", namespace)}
    reason = driver.fail("Update", invalid, name, new)["Reason"]

    eks.writes(name, hold=True)
    deleting = driver.start("Delete", new, name)
    assert (eks.cluster(name)["status"], kube.get("ConfigMap", "kept", namespace)) == ("DELETING", None)
    eks.writes(name, hold=False)
    assert driver.finish(deleting)["Status"] == "SUCCESS"

    logs = driver.function.logs()
    assert all(json.loads(line)["level"] for line in logs.splitlines())
    for marker in ("resolved-marker", "inline-marker", event["ResponseURL"].rpartition("=")[2], "k8s-aws-v1"):
        assert marker not in logs + reason


def test_invalid_properties_cost_no_call(driver, eks, name):
    invalid = {"ClusterName": name, "ResourcesVpcConfig": {"SubnetIds": ["subnet-a"]}}
    failed = driver.fail("Create", invalid)
    assert "RoleArn is required" in failed["Reason"] and "at least two subnets" in failed["Reason"]
    driver.succeed("Delete", invalid, failed["PhysicalResourceId"])
    assert eks.writes(name) == []


def test_clusters_are_listed_across_pages(aws, gco, name):
    region, names = "eu-north-1", [f"{name}-{index}" for index in range(8)]
    for cluster in names:
        tags = {"gco:owner": "prod/Cluster/0"} if cluster == names[-1] else {}
        aws.control("/_bed/eks/clusters", {"name": cluster, "region": region, "fields": {"tags": tags}})
    rows = [line.split() for line in gco("clusters", "list", "--region", region).stdout.splitlines() if name in line]
    assert [row[0] for row in rows] == names
    assert (rows[0][1:], rows[-1][-1]) == (["ACTIVE", "1.34", "off", "-"], "prod/Cluster")
    for cluster in names:
        aws.client("eks", region).delete_cluster(name=cluster)


def test_the_fake_refuses_what_eks_refuses(eks, name):
    eks.make_cluster(name)
    logging = {"clusterLogging": [{"types": ["api"], "enabled": True}]}
    with pytest.raises(eks.api.exceptions.InvalidParameterException, match="Only one type"):
        eks.api.update_cluster_config(name=name, logging=logging, deletionProtection=True)
    with pytest.raises(eks.api.exceptions.InvalidParameterException, match="No changes needed"):
        eks.api.update_cluster_config(name=name, resourcesVpcConfig={"endpointPublicAccess": True})
    with pytest.raises(eks.api.exceptions.InvalidParameterException, match="minor version"):
        eks.api.update_cluster_version(name=name, version="1.36")
    eks.writes(name, hold=True)
    eks.api.update_cluster_config(name=name, logging=logging)
    with pytest.raises(eks.api.exceptions.ResourceInUseException):
        eks.api.update_cluster_version(name=name, version="1.35")
