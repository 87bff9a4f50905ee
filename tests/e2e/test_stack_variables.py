"""A stack's Environment and Variables, the built-in variables, and other stacks' outputs."""

import json
import shutil

import pytest
import yaml

import examples
import templates
from addons import TEMPLATE
from bed import paths

pytest_plugins = ["addons"]

TRUST = {"Effect": "Allow", "Principal": {"Service": "pods.eks.amazonaws.com"}, "Action": "sts:AssumeRole"}
ROLE = {"Type": "AWS::IAM::Role", "Properties": {"AssumeRolePolicyDocument": {"Statement": [TRUST]}}}


def with_outputs(**outputs):
    resources = {"Handle": {"Type": "AWS::CloudFormation::WaitConditionHandle"}}
    return {"Resources": resources, "Outputs": {key: {"Value": value} for key, value in outputs.items()}}


def test_the_guides_stack_passes_two_roles_of_its_own_to_two_charts(addons, bed, stacks, kube):
    shutil.copytree(paths.ROOT / "examples/team", addons.folder, dirs_exist_ok=True)
    for file in [addons.folder / "charts.yaml", *addons.folder.glob("manifests/*")]:
        text = file.read_text().replace("namespace: shop", f"namespace: {addons.name}")
        file.write_text(text.replace("namespace: reports", f"namespace: {addons.name}-reports"))
    addons.catalog = yaml.safe_load((addons.folder / "charts.yaml").read_text())
    addons.catalog["environments"]["prod"] |= {"cluster": bed.cluster_name, "region": bed.region}

    template = yaml.load(TEMPLATE.read_text(), templates.Loader)
    resource = yaml.load(examples.text_of("team stack"), templates.Loader)["Addons"]
    resource["Properties"]["WaitForConvergence"] = True
    template["Resources"] |= {"HelmInstallCharts": resource | {"DependsOn": "HelmTeardown"}}
    template["Resources"] |= {"WebRole": ROLE, "WorkerRole": ROLE}
    template["Outputs"] = {
        name: {"Value": {"Fn::GetAtt": [f"{name.title()}Role", "Arn"]}} for name in ("web", "worker")
    }
    parameters = {"ClusterName": bed.cluster_name, "ProjectName": addons.name, "Bundle": addons.bundle()}
    stack = stacks.create(addons.name, template, parameters)

    accounts = {name: kube.get("ServiceAccount", name, addons.name) for name in ("web", "worker")}
    roles = {name: found["metadata"]["annotations"]["eks.amazonaws.com/role-arn"] for name, found in accounts.items()}
    assert roles == stack.outputs
    assert len(set(roles.values())) == 2
    web = kube.get("Deployment", "web", addons.name)["spec"]
    assert (web["replicas"], web["minReadySeconds"]) == (3, 5)
    assert kube.get("ResourceQuota", "pods", addons.name)["spec"]["hard"] == {"pods": "50"}
    assert kube.get("ConfigMap", "worker", f"{addons.name}-reports")["data"]["region"] == bed.region
    assert addons.gco("plan", "--catalog", addons.folder).returncode == 0
    assert addons.gco("install", "--wait", "-l", "team=data").returncode == 0
    stack.delete()
    assert (addons.leftovers(), kube.list("Secret", f"{addons.name}-reports", labels="owner=helm")) == ([], [])


@pytest.mark.long
def test_built_ins_and_outputs_are_read_when_the_stack_changes(addons, bed, stacks, aws):
    network = stacks.create(f"{addons.name}-prod", with_outputs(Zone="a: b"))
    names = ["cluster_name", "region", "partition", "account_id", "vpc_id", "size"]
    zone = f"((output:{addons.name}-((var:environment))#Zone))"
    addons.chart("web", values={name: f"((var:{name}))" for name in names} | {"zone": zone})
    addons.catalog |= {"variables": {"size": 1}, "environments": {"prod": {}, "dev": {"cluster": "elsewhere"}}}
    addons.create(Environment="prod", Variables={"size": "2"}, WaitForConvergence="true")
    cluster = aws.client("eks").describe_cluster(name=bed.cluster_name)["cluster"]
    _, partition, _, region, account, _ = cluster["arn"].split(":")
    expected = {"cluster_name": cluster["name"], "region": region, "partition": partition, "account_id": account}
    expected |= {"vpc_id": cluster["resourcesVpcConfig"]["vpcId"], "size": 2, "zone": "a: b"}
    assert addons.values("web") == expected
    assert expected["vpc_id"].startswith("vpc-")

    network.update(template=with_outputs(Zone="new"))
    assert addons.gco("plan").returncode == 0
    planned = addons.gco("plan", "--catalog", addons.folder, check=False)
    assert (planned.returncode, "new" in planned.stdout) == (2, True)
    local = ("plan", "--local", "--catalog", addons.folder, "--env=prod", f"--cluster={bed.cluster_name}")
    flags = [f"--region={region}", *(f"--var={name}={expected[name]}" for name in names[3:])]
    assert json.loads(addons.gco(*local, *flags, "-ojson", check=False).stdout)["changed"]

    # Each update is refused before anything changes. Its rollback succeeds although the output has gone.
    network.update(template=with_outputs(Zones="renamed"))
    for parameters, reason in [
        ({"DeploymentTimestamp": "again"}, "has no output Zone; did you mean `Zones`?"),
        ({"Environment": "dev"}, "the environment dev is for the cluster elsewhere"),
    ]:
        addons.update(expect="UPDATE_ROLLBACK_COMPLETE", **parameters)
        assert any(reason in failure for failure in addons.stack.failures())
        assert (addons.values("web"), addons.revisions()) == (expected, {"web": 1})

    del addons.catalog["charts"]["web"]["values"]["zone"]
    addons.update(expect="UPDATE_ROLLBACK_COMPLETE", Environment="")
    assert any("the last run had the environment prod" in failure for failure in addons.stack.failures())
    addons.stack.delete()
