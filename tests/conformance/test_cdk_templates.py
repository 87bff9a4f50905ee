"""Templates that CDK synthesized for aws-eks and aws-eks-v2, from the folder `cdk` beside the charts."""

import json

import pytest

from bed.charts import archive
from bed.kubectl_provider import CHART_FILES, FAILING, uid
from bed.sources import registry

ADMIN = "arn:aws:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy"


@pytest.fixture
def repositories(charts, helm, tmp_path):
    """Loopback addresses for the two in the templates."""
    charts.add_files("hello", "1.2.3", CHART_FILES)
    files = {"Chart.yaml": "{apiVersion: v2, name: hello, version: 1.2.3}", **CHART_FILES}
    (tmp_path / "hello.tgz").write_bytes(archive("hello", files))
    with registry(tmp_path) as port:
        helm("push", tmp_path / "hello.tgz", f"oci://127.0.0.1:{port}/charts", "--plain-http")
        yield {"https://charts.example.com": charts.url, "registry.example.com": f"127.0.0.1:{port}"}


@pytest.fixture
def kubectl_role(bed, aws, provider, name):
    """A cluster admin that the provider's role may assume, as CDK's kubectl role is."""
    iam, eks, principal = aws.client("iam"), aws.client("eks"), provider.outputs["KubectlRoleArn"]

    def policy(**statement):
        return json.dumps(
            {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "sts:AssumeRole", **statement}]}
        )

    arn = iam.create_role(RoleName=name, AssumeRolePolicyDocument=policy(Principal={"AWS": principal}))["Role"]["Arn"]
    grant = {"RoleName": principal.rpartition("/")[2], "PolicyName": name}
    iam.put_role_policy(**grant, PolicyDocument=policy(Resource=arn))
    entry = {"clusterName": bed.cluster_name, "principalArn": arn}
    eks.create_access_entry(**entry)
    eks.associate_access_policy(**entry, policyArn=ADMIN, accessScope={"type": "cluster"})
    yield arn
    eks.delete_access_entry(**entry)
    iam.delete_role_policy(**grant)


@pytest.mark.parametrize("module", ["EksV1", "EksV2"])
def test_a_cdk_template_creates_updates_rolls_back_and_deletes(
    bed, provider, stacks, kube, helm, audit, chart_corpus, repositories, kubectl_role, name, module
):
    text = (chart_corpus.parent / f"cdk/{module}.template.json").read_text()
    for example, loopback in repositories.items():
        text = text.replace(example, loopback)
    parameters = {"ProviderFunctionArn": provider.outputs["KubectlServiceToken"], "ClusterName": bed.cluster_name}
    if module == "EksV1":
        parameters |= {"KubectlRoleArn": kubectl_role, "ProviderRoleArn": provider.outputs["KubectlRoleArn"]}

    def releases():
        return [release for release in helm.json("list", "-A", "-o", "json") if release["chart"] == "hello-1.2.3"]

    def changed(size, replicas):
        edited = text.replace(r"\"size\":\"2\"", rf"\"size\":\"{size}\"")
        return json.loads(edited.replace(r"\"replicas\":2", rf"\"replicas\":{replicas}"))

    def state():
        extra = kube.get("ConfigMap", "extra", "demo")
        return uid(extra), extra["data"]["size"], helm.json("get", "values", "hello", "-n", "hello", "-o", "json")

    mark = audit.mark()
    stack = stacks.create(name, text, parameters)
    assert stack.outputs["Colour"] == "green"
    assert [release["status"] for release in releases()] == ["deployed"] * 2
    assert {name in write.user for write in audit.writes(since=mark, namespace="demo")} == {module == "EksV1"}
    created = state()

    stack.update(changed(3, 3))
    assert state() == (created[0], "3", {"replicas": 3, "debug": False})

    failing = changed(4, 4)
    target = {"ServiceToken": parameters["ProviderFunctionArn"], "ClusterName": bed.cluster_name}
    last = {"Type": FAILING[0], "Properties": target | FAILING[1], "DependsOn": list(failing["Resources"])}
    failing["Resources"]["Failing"] = last
    stack.update(failing, expect="UPDATE_ROLLBACK_COMPLETE")
    assert state() == (created[0], "3", {"replicas": 3, "debug": False})
    assert stack.outputs["Colour"] == kube.get("ConfigMap", "settings", "demo")["data"]["colour"] == "green"

    stack.delete()
    assert releases() == []
    assert not kube.get("Namespace", "demo")
