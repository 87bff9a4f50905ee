"""templates/cluster.yaml through CloudFormation, the deployed function's own role and the real waiter machine."""

import json
from collections.abc import Iterator

import boto3
import pytest

from bed import paths
from bed.clusters import SUBNETS, Eks
from bed.kubectl_provider import config_map
from bed.provider import sam_deploy

TEMPLATE = paths.ROOT / "templates/cluster.yaml"
# Refused after the cluster is done, which makes the stack roll back.
FAILING_RESOURCE = """
  Broken:
    Type: Custom::EksCluster
    DependsOn: Cluster
    Properties:
      ServiceToken: {Fn::ImportValue: !Sub "${ProviderStack}-ClusterServiceToken"}

Outputs:"""


@pytest.fixture
def eks(aws, name) -> Iterator[Eks]:
    yield Eks(aws)
    Eks(aws).discard(name)


@pytest.fixture
def template(provider):
    """A stack of one cluster, perhaps followed by a resource that fails."""
    token = provider.outputs["ClusterServiceToken"]

    def make(failing: bool = False, **properties) -> dict:
        properties = {"ServiceToken": token, "ResourcesVpcConfig": {"SubnetIds": SUBNETS}, **properties}
        resources = {"Cluster": {"Type": "Custom::EksCluster", "Properties": properties}}
        if failing:
            broken = {"Type": "Custom::EksCluster", "DependsOn": "Cluster", "Properties": {"ServiceToken": token}}
            resources["Broken"] = broken
        return {"Resources": resources, "Outputs": {"Name": {"Value": {"Ref": "Cluster"}}}}

    return make


def test_a_cluster_is_created_updated_rolled_back_and_deleted(provider, stacks, eks, kube, name):
    def environment() -> str | None:
        bound = kube.get("ConfigMap", "cluster-identity", "kube-system")
        return bound and bound["data"]["environment"]

    parameters = {"ProviderStack": provider.stack_name, "SubnetIds": ",".join(SUBNETS), "Version": "1.31"}
    tags = [{"Key": "team", "Value": "ml"}, {"Key": "environment", "Value": "from-the-stack"}]
    stack = stacks.create(name, TEMPLATE, parameters, Tags=tags)
    cluster = stack.outputs["ClusterName"]
    assert eks.cluster(cluster)["computeConfig"]["enabled"]
    assert eks.cluster(cluster)["tags"].items() >= {"team": "ml", "environment": "dev"}.items()
    assert (environment(), len(eks.roles(cluster)), eks.updates(cluster)) == ("dev", 2, [])

    changes = {"Version": "1.33", "LogTypes": "api", "EndpointPrivateAccess": "false", "Environment": "prod"}
    stack.update(parameters=changes)
    endpoint = {"endpointPublicAccess": True, "endpointPrivateAccess": False, "publicAccessCidrs": ["0.0.0.0/0"]}
    assert eks.updates(cluster) == [
        {"resourcesVpcConfig": endpoint},
        {"logging": {"clusterLogging": [{"types": ["api"], "enabled": True}, {"types": ["audit"], "enabled": False}]}},
        {"version": "1.32"},
        {"version": "1.33"},
    ]
    assert (stack.outputs["Version"], environment(), eks.cluster(cluster)["tags"]["environment"]) == (
        "1.33",
        "prod",
        "prod",
    )

    failing = TEMPLATE.read_text().replace("\nOutputs:", FAILING_RESOURCE)
    doomed = {"Version": "1.34", "LogTypes": "scheduler", "Environment": "doomed"}
    stack.update(failing, doomed, expect="UPDATE_ROLLBACK_COMPLETE")
    assert (eks.cluster(cluster)["version"], eks.logs(cluster), environment()) == ("1.34", ["api"], "prod")
    assert eks.cluster(cluster)["tags"]["environment"] == "prod"
    assert "Version stays 1.34" in provider.logs("eks-cluster")

    stack.delete()
    assert (eks.cluster(cluster), eks.roles(cluster), environment()) == (None, [], None)


def test_without_a_version_a_cluster_gets_ekss_default_and_is_never_upgraded(provider, stacks, eks, name):
    parameters = {"ProviderStack": provider.stack_name, "SubnetIds": ",".join(SUBNETS)}
    new = stacks.create(name, TEMPLATE, parameters)
    default = new.outputs["Version"]
    new.delete()

    stack = stacks.create(f"{name}-old", TEMPLATE, parameters | {"Version": "1.31"})
    stack.update(parameters={"Version": ""})
    assert (stack.outputs["Version"], eks.updates(stack.outputs["ClusterName"])) == ("1.31", [])
    assert default > "1.31"


def test_the_waiters_history_holds_neither_properties_nor_the_response_url(provider, aws, responses, eks, name):
    properties = {"ClusterName": name, "Compute": "auto", "ResourcesVpcConfig": {"SubnetIds": SUBNETS}}
    event = responses.event("Create", properties | {"Tags": {"note": "property-marker"}})
    machines = aws.client("stepfunctions")
    listed = machines.list_state_machines()["stateMachines"]
    waiter = next(found["stateMachineArn"] for found in listed if found["name"] == provider.function("waiter"))

    def executions() -> set[str]:
        pages = machines.get_paginator("list_executions").paginate(stateMachineArn=waiter)
        return set(pages.search("executions[].executionArn"))

    before = executions()
    # Nothing finishes, so the second delivery finds the first still pending.
    eks.writes(name, hold=True)
    for _ in range(2):
        provider.invoke("eks-cluster", event)
    eks.writes(name, hold=False)
    assert responses.wait(event)["Status"] == "SUCCESS"

    (execution,) = executions() - before
    history = str(machines.get_execution_history(executionArn=execution)["events"]) + provider.logs("eks-cluster")
    assert "property-marker" not in history and event["ResponseURL"].rpartition("=")[2] not in history


def test_without_the_opt_in_no_role_is_made_and_the_rollback_succeeds(provider, stacks, eks, template, name):
    extra = "arn:aws:iam::aws:policy/AmazonSSMReadOnlyAccess"
    parameters = {"NamePrefix": name, "StateBucket": provider.outputs["StateBucket"], "AdditionalIamPolicies": extra}
    waiter = f"arn:aws:states:{stacks.bed.region}:{stacks.bed.account}:stateMachine:unused"
    sam_deploy(stacks, f"{name}-provider", paths.ROOT / "sam/eks-cluster.yaml", parameters | {"WaiterArn": waiter})
    restricted = stacks.find(f"{name}-provider")
    attached = eks.iam.list_attached_role_policies(RoleName=restricted.outputs["RoleArn"].rpartition("/")[2])
    assert [policy["PolicyArn"] for policy in attached["AttachedPolicies"]] == [extra]

    auto = template(ServiceToken=restricted.outputs["ServiceToken"], ClusterName=name, Compute="auto")
    stack = stacks.create(name, auto, expect="ROLLBACK_COMPLETE")
    assert "ManageClusterRoles=true" in stack.failures()[0] and "TEST BED" not in stack.failures()[0]
    assert (eks.roles(name), eks.writes(name)) == ([], [])
    restricted.delete()


@pytest.mark.parametrize("nested", [False, True])
def test_a_rolled_back_adoption_hands_the_cluster_back(stacks, eks, template, name, nested):
    first = stacks.create(name, template(ClusterName=name, Compute="auto"))
    owner = eks.cluster(name)["tags"]["gco:owner"]

    adopting = template(failing=True, ClusterName=name, Compute="auto", Adopt=True)
    if nested:
        inner = stacks.upload(json.dumps(template(ClusterName=name, Compute="auto", Adopt=True)))
        adopting["Resources"]["Cluster"] = {"Type": "AWS::CloudFormation::Stack", "Properties": {"TemplateURL": inner}}
    second = stacks.create(f"{name}-second", adopting, expect="ROLLBACK_COMPLETE")
    assert second.failures()[0].startswith("Broken")
    assert eks.cluster(name)["tags"] == {"gco:owner": owner}

    first.delete()
    assert (eks.cluster(name), eks.roles(name)) == (None, [])


def test_a_rolled_back_replacement_keeps_the_first_cluster(stacks, eks, template, name):
    stack = stacks.create(name, template(Compute="auto"))
    first = eks.cluster(stack.outputs["Name"])

    replacing = template(
        failing=True, Compute="auto", AllowReplacement=True, KubernetesNetworkConfig={"IpFamily": "ipv6"}
    )
    stack.update(replacing, expect="UPDATE_ROLLBACK_COMPLETE")
    assert stack.failures()[0].startswith("Broken")
    names = eks.api.get_paginator("list_clusters").paginate().search("clusters[]")
    assert [eks.cluster(cluster) for cluster in names if name in cluster] == [first]

    no_admin = template(Compute="auto", AccessConfig={"BootstrapClusterCreatorAdminPermissions": False})
    stack.update(no_admin, expect="UPDATE_ROLLBACK_COMPLETE")
    assert any("needs a new cluster" in failure for failure in stack.failures())


def test_a_rollback_succeeds_when_the_bound_objects_cannot_be_applied(stacks, eks, kube, template, name, namespace):
    bound = {"Compute": "auto", "KubernetesObjects": json.dumps(config_map("bound", namespace, a="ours"))}
    stack = stacks.create(name, template(ClusterName=name, **bound))
    kube.patch("ConfigMap", "bound", namespace, {"data": {"a": "edited"}, "immutable": True})
    stack.update(template(ClusterName=name, Tags={"team": "new"}, **bound), expect="UPDATE_ROLLBACK_COMPLETE")
    assert "immutable" in stack.failures()[0] and "team" not in eks.cluster(name)["tags"]


def test_the_function_may_touch_only_its_own_roles_and_their_policies(provider, aws, bed, eks, name):
    role = aws.client("lambda").get_function(FunctionName=provider.function("eks-cluster"))["Configuration"]["Role"]
    own, other = f"gco-eks-{name}", f"other-{name}"
    for made in (own, other):
        eks.make_role(made)
    iam = client_as(aws, bed, eks, role, f"copy-{name}")
    policies = "arn:aws:iam::aws:policy"

    iam.attach_role_policy(RoleName=own, PolicyArn=f"{policies}/AmazonEKSComputePolicy")
    for call, arguments in (
        (iam.attach_role_policy, {"RoleName": own, "PolicyArn": f"{policies}/AdministratorAccess"}),
        (iam.attach_role_policy, {"RoleName": other, "PolicyArn": f"{policies}/AmazonEKSComputePolicy"}),
        (iam.delete_role, {"RoleName": other}),
    ):
        with pytest.raises(iam.exceptions.ClientError, match="AccessDenied"):
            call(**arguments)


def client_as(aws, bed, eks, function_role: str, copy: str):
    """An IAM client of a new role that has the function's inline policies."""
    source = function_role.rpartition("/")[2]
    trust = {"Effect": "Allow", "Principal": {"AWS": f"arn:aws:iam::{bed.account}:root"}, "Action": "sts:AssumeRole"}
    arn = eks.iam.create_role(RoleName=copy, AssumeRolePolicyDocument=json.dumps({"Statement": [trust]}))["Role"]["Arn"]
    for policy in eks.iam.list_role_policies(RoleName=source)["PolicyNames"]:
        document = eks.iam.get_role_policy(RoleName=source, PolicyName=policy)["PolicyDocument"]
        eks.iam.put_role_policy(RoleName=copy, PolicyName=policy, PolicyDocument=json.dumps(document))
    keys = aws.client("sts").assume_role(RoleArn=arn, RoleSessionName="test")["Credentials"]
    session = boto3.Session(keys["AccessKeyId"], keys["SecretAccessKey"], keys["SessionToken"], bed.region)
    return session.client("iam", endpoint_url=bed.aws_url)
