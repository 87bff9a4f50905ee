"""The kubectl provider in real stacks: a CDK app, long waits, and leaving CDK's provider."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from bed import paths, wait_for
from bed.kubectl_provider import (
    CHART,
    CHART_FILES,
    FAILING,
    MANIFEST,
    PATCH,
    Resource,
    config_map,
    manifest,
    template,
    uid,
)
from bed.sources import registry

# Stands in for CDK's provider: it runs the same commands, and destroys on Delete as that does.
CDK_PROVIDER = """
import json, os, subprocess, urllib.request

def handler(event, context):
    p, create = event["ResourceProperties"], event["RequestType"] != "Delete"
    if event["RequestType"] == "Update":
        command = ["kubectl", "version"]
    elif "Manifest" in p:
        command = ["kubectl", *(["create", "--save-config"] if create else ["delete"]), "-f", "-"]
    elif "Release" in p:
        install = ["upgrade", "--install", p["Release"], p["Chart"], "--repo", p["Repository"]]
        command = ["helm", *(install if create else ["uninstall", p["Release"]]), "-n", p["Namespace"]]
    else:
        patch = p["ApplyPatchJson" if create else "RestorePatchJson"]
        command = ["kubectl", "patch", p["ResourceName"], "-n", p["ResourceNamespace"], "-p", patch]
    objects = "".join(json.dumps(item) for item in json.loads(p.get("Manifest", "[]")))
    done = subprocess.run(command, input=objects, text=True, capture_output=True, env=json.loads(os.environ["BED"]))
    answer = {key: event[key] for key in ("StackId", "RequestId", "LogicalResourceId")}
    answer |= {"Status": "FAILED" if done.returncode else "SUCCESS", "Reason": done.stderr, "PhysicalResourceId": "cdk"}
    body = json.dumps(answer).encode()
    request = urllib.request.Request(event["ResponseURL"], body, {"Content-Type": ""}, method="PUT")
    urllib.request.urlopen(request)
"""


@pytest.fixture
def token(provider):
    return provider.outputs["KubectlServiceToken"]


@pytest.fixture
def chart(charts, name, namespace):
    charts.add_files(name, "1.0.0", CHART_FILES)
    return {"Release": "app", "Namespace": namespace, "Repository": charts.url, "Chart": name}


def test_the_example_cdk_app_deploys(bed, provider, stacks, aws, kube, name, tmp_path):
    app, out = paths.ROOT / "examples/cdk", tmp_path / "cdk.out"
    assert shutil.which("npm"), "this test needs Node.js and npm on PATH"
    if not (app / "node_modules").exists():
        subprocess.run(["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=app, check=True)
    context = json.dumps(
        {
            "cluster": bed.cluster_name,
        }
    )
    env = {"PATH": os.environ["PATH"], "CDK_OUTDIR": str(out), "CDK_CONTEXT_JSON": context}
    subprocess.run(["node", "app.js"], cwd=app, env=env, check=True)

    # What `cdk bootstrap` and `cdk deploy` do before they create the stack.
    s3, bucket = aws.client("s3"), f"cdk-hnb659fds-assets-{bed.account}-{bed.region}"
    s3.create_bucket(Bucket=bucket)
    aws.client("ssm").put_parameter(Name="/cdk-bootstrap/hnb659fds/version", Value="30", Type="String", Overwrite=True)
    [asset] = out.glob("asset.*")
    archive = Path(shutil.make_archive(str(tmp_path / asset.suffix[1:]), "zip", asset))
    s3.put_object(Bucket=bucket, Key=archive.name, Body=archive.read_bytes())

    stack = stacks.create(name, out / "Shop.template.json")
    assert stack.outputs == {"BannerText": "Half price"}
    assert kube.get("ConfigMap", "storefront", "shop")["data"] == {"greeting": "Welcome", "banner": "Half price"}
    stack.delete()
    assert not kube.get("Namespace", "shop")


def test_leaving_cdks_provider_keeps_every_uid_even_through_a_rollback(
    bed, token, provider, stacks, aws, kube, helm, name, namespace, chart
):
    settings = {key: value for key, value in bed.env().items() if key in ("PATH", "HOME", "KUBECONFIG")}
    function = {
        "Runtime": "python3.12",
        "Handler": "index.handler",
        "Timeout": 120,
        "Role": provider.outputs["KubectlRoleArn"],
        "Code": {"ZipFile": CDK_PROVIDER},
        "Environment": {"Variables": {"BED": json.dumps(settings)}},
    }
    outputs = {"Arn": {"Value": {"Fn::GetAtt": ["Cdk", "Arn"]}}}
    cdk = {"Resources": {"Cdk": {"Type": "AWS::Lambda::Function", "Properties": function}}, "Outputs": outputs}
    cdk_token = stacks.create(f"{name}-cdk", cdk).outputs["Arn"]

    kube.create(config_map("patched", namespace, colour="blue"))
    patches = {"ApplyPatchJson": '{"data":{"colour":"green"}}', "RestorePatchJson": '{"data":{"colour":"blue"}}'}
    resources = {
        "Objects": (MANIFEST, manifest(config_map("plain", namespace, a="1", b="2"))),
        "Chart": (CHART, chart),
        "Patch": (PATCH, {"ResourceName": "cm/patched", "ResourceNamespace": namespace, **patches}),
    }

    def state():
        found = [kube.get("ConfigMap", name, namespace) for name in ("plain", "app", "patched")]
        return [live and (uid(live), live["data"]) for live in found]

    original = template(cdk_token, bed.cluster_name, **resources)
    stack = stacks.create(name, original)
    before = state()
    assert all(before)

    for resource in original["Resources"].values():
        resource["DeletionPolicy"] = "Retain"
    stack.update(original)
    renamed = {f"Gco{key}": value for key, value in resources.items()}
    stack.update(template(token, bed.cluster_name, **renamed, Bad=FAILING), expect="UPDATE_ROLLBACK_COMPLETE")
    assert state() == before
    stack.update(template(token, bed.cluster_name, **renamed))
    assert state() == before

    renamed["GcoObjects"] = (MANIFEST, manifest(config_map("plain", namespace, a="1")))
    stack.update(template(token, bed.cluster_name, **renamed))
    assert state()[0] == (before[0][0], {"a": "1"})
    stack.delete()
    assert state() == [None, None, (before[2][0], {"colour": "blue"})]
    assert helm.json("list", "-n", namespace, "-o", "json") == []


def test_a_wait_outlasts_invocations_through_the_waiter(bed, token, provider, stacks, aws, kube, helm, name, chart):
    namespace, functions = chart["Namespace"], aws.client("lambda")
    kube.create(config_map("held", namespace))
    waiting = {**chart, "Values": '{"image": "web"}', "Wait": True, "Timeout": "30m"}
    functions.update_function_configuration(FunctionName=token, Timeout=5)
    try:
        stack = stacks.create(name, template(token, bed.cluster_name, Chart=(CHART, waiting)), wait=False)
        turns = f"Deployment/{namespace}/app"
        wait_for(lambda: provider.logs("kubectl-provider").count(turns) >= 2, "two invocations to end", 240)
        kube.delete("ConfigMap", "held", namespace)
        stack.wait("CREATE_COMPLETE")
    finally:
        functions.update_function_configuration(FunctionName=token, Timeout=900)
    assert [entry["status"] for entry in helm.json("history", "app", "-n", namespace, "-o", "json")] == ["deployed"]


def test_an_oci_repository_is_the_whole_reference_and_needs_no_version(
    bed, lambdas, responses, kube, helm, namespace, tmp_path
):
    for path, text in {"Chart.yaml": "{apiVersion: v2, name: web, version: 1.2.3}", **CHART_FILES}.items():
        (tmp_path / "web" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "web" / path).write_text(text)
    helm("package", tmp_path / "web", "-d", tmp_path)
    with registry(tmp_path) as port:
        helm("push", tmp_path / "web-1.2.3.tgz", f"oci://127.0.0.1:{port}/charts", "--plain-http")
        source = {"Chart": "ignored", "Repository": f"oci://127.0.0.1:{port}/charts/web"}
        # The deployed provider has a mirror, and would not dial the registry.
        chart = Resource(lambdas("kubectl-provider"), responses, bed.cluster_name, CHART)
        chart.create({"Release": "app", "Namespace": namespace, **source})
    assert kube.get("ConfigMap", "app", namespace)


def test_the_stack_takes_its_settings_and_refuses_subnets_without_a_security_group(provider, stacks, aws, name):
    code = paths.ROOT / "target/functions/kubectl-provider.zip"
    aws.client("s3").put_object(Bucket=stacks.bucket(), Key=name, Body=code.read_bytes())
    source = (paths.ROOT / "sam/kubectl-provider.yaml").read_text()
    source = source.replace(f"../target/functions/{code.name}", f"{{S3Bucket: {stacks.bucket()}, S3Key: {name}}}")
    required = {"NamePrefix": name, "StateBucket": "none", "WaiterArn": "arn:aws:states:us-east-1:0:stateMachine:none"}
    with pytest.raises(Exception, match="SubnetIds needs SecurityGroupIds"):
        stacks.create(name, source, required | {"SubnetIds": "subnet-1"})

    role = provider.outputs["KubectlRoleArn"]
    settings = {"MemorySize": "384", "RoleArn": role}
    stack = stacks.create(name, source, required | settings | {"ExtraEnvironment": "A=b"})
    function = aws.client("lambda").get_function_configuration(FunctionName=stack.outputs["ServiceToken"])
    assert (function["MemorySize"], function["Role"]) == (384, role)
    assert function["Environment"]["Variables"]["EXTRA_ENVIRONMENT"] == "A=b"
    assert "Role" not in stack.resources()
    stack.delete()


def test_extra_environment_reaches_the_function(bed, lambdas, responses, namespace):
    # Only a function that believes this to be its own role goes on without assuming it.
    role = "not-an-arn"
    function = lambdas("kubectl-provider", env={"EXTRA_ENVIRONMENT": f"NO_PROXY=a,b;FUNCTION_ROLE_ARN={role}"})
    properties = manifest(config_map("a", namespace), ClusterName=bed.cluster_name, RoleArn=role)
    function.invoke(event := responses.event("Create", properties, resource_type=MANIFEST))
    assert responses.wait(event)["Status"] == "SUCCESS"
