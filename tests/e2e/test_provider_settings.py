"""The provider stack in a VPC, with roles of the user's own, with a permissions boundary and behind a proxy."""

import json
from contextlib import closing

import pytest

from bed.charts import archive
from bed.clusters import SUBNETS, Eks
from bed.debug_zips import pack_all
from bed.kubectl_provider import CHART, CHART_FILES, MANIFEST, config_map, manifest, template
from bed.provider import TEMPLATE, sam_deploy
from bed.sources import FileServer, Tunnel, certify
from machines import trusting

NETWORK = {"SubnetIds": "subnet-a,subnet-b", "SecurityGroupIds": "sg-a"}
CLUSTER_ADMIN = "arn:aws:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy"


class OwnProvider:
    """A provider stack of the test's own."""

    def __init__(self, stacks, name):
        self.stacks, self.name = stacks, f"{name}-provider"
        self.iam, self._lambda = stacks.aws.client("iam"), stacks.aws.client("lambda")
        self._parameters = {"ClusterName": stacks.bed.cluster_name}
        pack_all()

    def deploy(self, **parameters):
        self._parameters |= {key: json.dumps(value) for key, value in parameters.items()}
        sam_deploy(self.stacks, self.name, TEMPLATE, self._parameters)
        self.outputs = self.stacks.find(self.name).outputs

    def functions(self):
        """Their configurations, by the last part of their names."""
        found = self._lambda.get_paginator("list_functions").paginate().search("Functions[]")
        ours = [each for each in found if each["FunctionName"].startswith(f"{self.name}-")]
        return {each["FunctionName"].removeprefix(f"{self.name}-"): each for each in ours}

    def allowed(self, function, *actions):
        role = self.functions()[function]["Role"]
        results = self.iam.simulate_principal_policy(PolicySourceArn=role, ActionNames=actions)["EvaluationResults"]
        return {result["EvalActionName"] for result in results if result["EvalDecision"] == "allowed"}

    def make_role(self, name):
        return self.iam.create_role(RoleName=name, AssumeRolePolicyDocument=trusting("lambda"))["Role"]["Arn"]

    def apply(self, name, **resources):
        stack = template(self.outputs["KubectlServiceToken"], self.stacks.bed.cluster_name, **resources)
        return self.stacks.create(name, stack)

    def make_cluster(self, name):
        properties = {"ServiceToken": self.outputs["ClusterServiceToken"], "ClusterName": name, "Compute": "auto"}
        properties["ResourcesVpcConfig"] = {"SubnetIds": SUBNETS}
        cluster = {"Type": "Custom::EksCluster", "Properties": properties}
        return self.stacks.create(name, {"Resources": {"Cluster": cluster}})


@pytest.fixture
def own(stacks, aws, name):
    provider = OwnProvider(stacks, name)
    yield provider
    stacks.delete_all()
    Eks(aws).discard(name)
    if stack := stacks.find(provider.name):
        stack.delete()


def test_the_functions_that_reach_the_cluster_join_the_vpc_and_can_clean_up_after_leaving(own, kube, namespace):
    inside = {"kubectl-applier", "helm-installer", "ga-registration", "kubectl-provider", "eks-cluster"}
    inside |= {"drift-detector", "planner"}
    create, delete = "ec2:CreateNetworkInterface", "ec2:DeleteNetworkInterface"

    def networks():
        found = {name: function.get("VpcConfig", {}) for name, function in own.functions().items()}
        return {
            name: (vpc["SubnetIds"], vpc["SecurityGroupIds"]) for name, vpc in found.items() if vpc.get("SubnetIds")
        }

    # The emulator, like Lambda, refuses a VPC to a function whose role lacks any of the six rights.
    own.deploy(**NETWORK, EnableClusterProvider="true", EnableDriftDetector="true")
    assert networks() == dict.fromkeys(inside, (["subnet-a", "subnet-b"], ["sg-a"]))
    assert own.functions().keys() - inside == {"orchestrator", "teardown", "guard"}
    assert {name for name in own.functions() if own.allowed(name, create)} == inside
    stack = own.apply(namespace, Objects=(MANIFEST, manifest(config_map("made", namespace))))

    own.deploy(SubnetIds="", SecurityGroupIds="")
    assert networks() == {}
    # Lambda deletes a function's interfaces later, with its role.
    assert {name: own.allowed(name, create, delete) for name in inside} == {name: {delete} for name in inside}
    assert kube.get("ConfigMap", "made", namespace)
    stack.delete()
    assert not kube.get("ConfigMap", "made", namespace)


def test_the_kubectl_provider_runs_as_a_role_with_only_its_published_policy(own, bed, aws, kube, responses, namespace):
    role = own.make_role(namespace)
    own.deploy(KubectlRoleArn=role)
    assert own.functions()["kubectl-provider"]["Role"] == own.outputs["KubectlRoleArn"] == role

    objects = manifest(config_map("made", namespace))
    event = responses.event("Create", {"ClusterName": bed.cluster_name, **objects}, resource_type=MANIFEST)
    aws.client("lambda").invoke(FunctionName=own.outputs["KubectlServiceToken"], Payload=json.dumps(event))
    refusal = responses.wait(event)
    assert refusal["Status"] == "FAILED" and "not authorized" in refusal["Reason"], refusal

    own.iam.attach_role_policy(RoleName=namespace, PolicyArn=own.outputs["KubectlPolicyArn"])
    admin = {"PolicyArn": CLUSTER_ADMIN, "AccessScope": {"Type": "cluster"}}
    entry = {"ClusterName": bed.cluster_name, "PrincipalArn": role, "AccessPolicies": [admin]}
    resources = {"Entry": {"Type": "AWS::EKS::AccessEntry", "Properties": entry}}
    own.stacks.create(f"{namespace}-entry", {"Resources": resources})
    stack = own.apply(namespace, Objects=(MANIFEST, objects))
    assert kube.get("ConfigMap", "made", namespace)
    stack.delete()
    assert not kube.get("ConfigMap", "made", namespace)

    # The published policy leaves the VPC's rights to the role's owner.
    with pytest.raises(AssertionError):
        own.deploy(**NETWORK)
    assert "does not have permissions to call CreateNetworkInterface" in own.stacks.find(own.name).failures()[0]
    own.iam.detach_role_policy(RoleName=namespace, PolicyArn=own.outputs["KubectlPolicyArn"])


def test_the_cluster_provider_bounds_the_roles_that_it_makes_and_runs_as_a_custom_role(own, aws, name):
    eks = Eks(aws)
    limit = json.dumps(
        {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "ec2:*", "Resource": "*"}]}
    )
    boundary = own.iam.create_policy(PolicyName=name, PolicyDocument=limit)["Policy"]["Arn"]

    def assert_a_cluster_comes_and_goes(cluster):
        stack = own.make_cluster(cluster)
        roles = [own.iam.get_role(RoleName=role)["Role"] for role in eks.roles(cluster)]
        assert [role["PermissionsBoundary"]["PermissionsBoundaryArn"] for role in roles] == [boundary] * 2
        stack.delete()
        assert (eks.cluster(cluster), eks.roles(cluster)) == (None, [])

    own.deploy(EnableClusterProvider="true", ManageClusterRoles="true", RolePermissionsBoundary=boundary)
    assert_a_cluster_comes_and_goes(f"{name}-first")

    # The custom role gets what the docs ask for: the rights of the template's own.
    made, custom = own.outputs["ClusterProviderRoleArn"].rpartition("/")[2], own.make_role(name)
    for policy in own.iam.list_role_policies(RoleName=made)["PolicyNames"]:
        document = own.iam.get_role_policy(RoleName=made, PolicyName=policy)["PolicyDocument"]
        own.iam.put_role_policy(RoleName=name, PolicyName=policy, PolicyDocument=json.dumps(document))
    own.deploy(CustomLambdaRole=custom)
    assert own.functions()["eks-cluster"]["Role"] == own.outputs["ClusterProviderRoleArn"] == custom
    with pytest.raises(own.iam.exceptions.NoSuchEntityException):
        own.iam.get_role(RoleName=made)
    assert_a_cluster_comes_and_goes(f"{name}-second")


def test_the_kubectl_provider_goes_through_an_https_proxy_but_for_no_proxy(own, bed, kube, namespace, tmp_path):
    authority = certify(tmp_path / "pki", ["localhost"])
    files = {"Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0}", **CHART_FILES}
    (tmp_path / "app.tgz").write_bytes(archive("app", files))
    index = {"apiVersion": "v1", "entries": {"app": [{"name": "app", "version": "1.0.0", "urls": ["app.tgz"]}]}}
    (tmp_path / "index.yaml").write_text(json.dumps(index))
    cluster = bed.api_url.removeprefix("https://")

    with (
        closing(FileServer(tmp_path, tmp_path / "pki")) as server,
        closing(Tunnel(int(cluster.rpartition(":")[2]), server.server_port)) as proxy,
    ):
        repository = f"localhost:{server.server_port}"
        source = {"Repository": f"https://{repository}", "Chart": "app", "CaCertificate": authority.read_text()}
        cases = {
            "other.example": {cluster, repository},
            "other.example,localhost": {cluster},
            "127.0.0.1": {repository},
        }
        for index, (exempt, proxied) in enumerate(cases.items()):
            own.deploy(KubectlEnvironment=f"HTTPS_PROXY={proxy.url};NO_PROXY={exempt}")
            proxy.hosts.clear()
            release = {"Release": f"app{index}", "Namespace": namespace, **source}
            stack = own.apply(f"{namespace}-{index}", Chart=(CHART, release))
            assert kube.get("ConfigMap", f"app{index}", namespace)
            stack.delete()
            assert proxy.hosts == proxied, f"with NO_PROXY={exempt}"
