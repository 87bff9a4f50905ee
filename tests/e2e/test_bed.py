"""The test bed refuses what the real systems refuse. Without that, the other tests would prove little."""

import base64
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import boto3
import pytest
from botocore.exceptions import ClientError

from bed import paths, wait_for
from bed.kube import ApiError
from function_zips import pack

pytest_plugins = ["machines"]

POLICY = "arn:aws:eks::aws:cluster-access-policy/"
TRUST = {"Statement": [{"Effect": "Allow", "Principal": {"AWS": "*"}, "Action": "sts:AssumeRole"}]}


def pod(name, image="app", restart="Always", **settings):
    annotations = {f"bed.gco.dev/{key.replace('_', '-')}": value for key, value in settings.items()}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": {"app": name}, "annotations": annotations},
        "spec": {"restartPolicy": restart, "containers": [{"name": "main", "image": image}]},
    }


def config_map(name):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}


def eks_token(bed, keys, cluster):
    sts = boto3.client("sts", bed.region, endpoint_url=f"https://sts.{bed.region}.amazonaws.com", **keys)
    sts.meta.events.register(
        "before-sign.*.*", lambda request, **_: request.headers.add_header("x-k8s-aws-id", cluster)
    )
    # Presigning sends nothing.
    url = sts.generate_presigned_url("get_caller_identity", ExpiresIn=60, HttpMethod="GET")
    return "k8s-aws-v1." + base64.urlsafe_b64encode(url.encode()).decode().rstrip("=")


def test_pods_start_fail_and_finish_as_told(kube, namespace):
    def state(name):
        statuses = kube.get("Pod", name, namespace)["status"].get("containerStatuses", [{"state": {"": {}}}])
        [(kind, detail)] = statuses[0]["state"].items()
        return detail.get("reason", kind)

    kube.create(config_map("gate"), namespace)
    expected = [
        (pod("server"), "running"),
        (pod("held", hold="gate"), "ContainerCreating"),
        (pod("unpullable", "does-not-exist"), "ImagePullBackOff"),
        (pod("crashing", exit_code="1"), "CrashLoopBackOff"),
        (pod("done", restart="Never"), "Completed"),
        (pod("failed", restart="Never", exit_code="2"), "Error"),
    ]
    for body, _ in expected:
        kube.create(body, namespace)
    wait_for(lambda: all(state(body["metadata"]["name"]) == end for body, end in expected), "every pod's state")
    kube.delete("ConfigMap", "gate", namespace)
    wait_for(lambda: state("held") == "running", "the held pod")
    assert "Failed" in {event["reason"] for event in kube.list("Event", namespace, fields="type=Warning")}


def test_a_webhook_is_dead_until_its_service_has_a_ready_pod(kube, namespace):
    service = {"selector": {"app": "hook"}, "ports": [{"port": 443}]}
    kube.create({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "hook"}, "spec": service}, namespace)
    webhook = {
        "name": "hook.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"name": "hook", "namespace": namespace}},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]}],
    }
    kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"}
    kube.create({**kind, "metadata": {"name": namespace}, "webhooks": [webhook]})

    def refusal():
        try:
            kube.request("POST", f"/api/v1/namespaces/{namespace}/configmaps?dryRun=All", config_map("probe"))
        except ApiError as error:
            return str(error)
        return ""

    try:
        wait_for(lambda: "failed calling webhook" in refusal(), "the dead webhook to block writes")
        kube.create(pod("hook"), namespace)
        wait_for(lambda: not refusal(), "the webhook to answer")
        kube.patch("Service", "hook", namespace, {"metadata": {"annotations": {"bed.gco.dev/admission": "deny"}}})
        assert "denied by policy" in refusal()
    finally:
        kube.delete(kind["kind"], namespace)


def test_tokens_are_verified_and_grant_only_the_access_policies(bed, aws, stacks, kubectl, namespace):
    role = aws.client("iam").create_role(RoleName=namespace, AssumeRolePolicyDocument=json.dumps(TRUST))["Role"]["Arn"]
    issued = aws.client("sts").assume_role(RoleArn=role, RoleSessionName="test")["Credentials"]
    keys = {
        "aws_access_key_id": issued["AccessKeyId"],
        "aws_secret_access_key": issued["SecretAccessKey"],
        "aws_session_token": issued["SessionToken"],
    }

    def can(*question, cluster=bed.cluster_name, keys=keys):
        connection = ["--server", bed.api_url, "--certificate-authority", bed.pki / "ca.crt"]
        token = eks_token(bed, keys, cluster)
        done = kubectl(
            *connection, "--token", token, "auth", "can-i", *question, check=False, env={"KUBECONFIG": os.devnull}
        )
        return done.stdout.strip() or ("Unauthorized" in done.stderr and "unknown")

    assert can("get", "pods") == "unknown"
    policies = [
        {"PolicyArn": POLICY + "AmazonEKSAdminViewPolicy", "AccessScope": {"Type": "cluster"}},
        {
            "PolicyArn": POLICY + "AmazonEKSClusterAdminPolicy",
            "AccessScope": {"Type": "namespace", "Namespaces": [namespace]},
        },
    ]
    entry = {"ClusterName": bed.cluster_name, "PrincipalArn": role, "AccessPolicies": policies}
    stacks.create(namespace, {"Resources": {"Entry": {"Type": "AWS::EKS::AccessEntry", "Properties": entry}}})
    wait_for(lambda: can("delete", "pods", "-n", namespace) == "yes", "the access entry")
    assert can("get", "secrets", "-n", "default") == "yes"
    assert can("delete", "pods", "-n", "default") == "no"
    assert can("get", "pods", cluster="another") == "unknown"
    assert can("get", "pods", keys={**keys, "aws_secret_access_key": "wrong"}) == "unknown"
    with pytest.raises(ClientError, match="AccessDenied"):
        boto3.client("eks", bed.region, endpoint_url=bed.aws_url, **keys).describe_cluster(name=bed.cluster_name)


def test_s3_writes_can_be_conditional(aws, name):
    s3 = aws.client("s3")
    s3.create_bucket(Bucket=name)
    first = s3.put_object(Bucket=name, Key="key", Body=b"1", IfNoneMatch="*")["ETag"]
    s3.put_object(Bucket=name, Key="key", Body=b"2", IfMatch=first)
    for stale in ({"IfNoneMatch": "*"}, {"IfMatch": first}):
        with pytest.raises(ClientError, match="PreconditionFailed"):
            s3.put_object(Bucket=name, Key="key", Body=b"3", **stale)


def test_ssm_refuses_what_the_real_one_does_and_can_be_throttled(aws, name):
    def put(value):
        aws.client("ssm").put_parameter(Name=f"/{name}/row", Value=value, Type="String", Overwrite=True)

    for value in ("x" * 4097, "a {{placeholder}}"):
        with pytest.raises(ClientError, match="ValidationException"):
            put(value)
    aws.control("/_bed/throttle", {"service": "ssm", "rate": 1, "containing": name})
    with pytest.raises(ClientError, match="ThrottlingException"):
        put("x")
    assert aws.control("/_bed/throttle") == {"throttled": 1}
    put("x" * 4096)


# Records each request, and fails it if there is a file that says so.
JOURNALLING = """
import json, os, urllib.request
def handler(event, context):
    folder, name, kind = event["ResourceProperties"]["Folder"], event["LogicalResourceId"], event["RequestType"]
    with open(folder + "/journal", "a") as journal:
        print(kind, name, file=journal)
    status = "FAILED" if os.path.exists(f"{folder}/fail-{kind}-{name}") else "SUCCESS"
    answer = json.dumps({**event, "Status": status, "Reason": "as told", "PhysicalResourceId": name}).encode()
    urllib.request.urlopen(urllib.request.Request(event["ResponseURL"], answer, method="PUT"))
"""


def test_custom_resources_are_rolled_back_and_deleted_as_in_cloudformation(stacks, name, tmp_path):
    function = {"Runtime": "python3.12", "Handler": "index.handler", "Timeout": 60, "InlineCode": JOURNALLING}
    inner = {
        "Transform": "AWS::Serverless-2016-10-31",
        "Resources": {"Function": {"Type": "AWS::Serverless::Function", "Properties": function}},
        "Outputs": {"Arn": {"Value": {"Fn::GetAtt": ["Function", "Arn"]}}},
    }
    properties = {"ServiceToken": {"Fn::GetAtt": ["Inner", "Outputs.Arn"]}, "Folder": str(tmp_path)}
    resources = {
        "Inner": {
            "Type": "AWS::CloudFormation::Stack",
            "Properties": {"TemplateURL": stacks.upload(json.dumps(inner))},
        },
        "First": {"Type": "Custom::Step", "Properties": properties},
        "Second": {"Type": "Custom::Step", "Properties": properties, "DependsOn": "First"},
    }

    def journal():
        lines = (tmp_path / "journal").read_text().splitlines()
        for file in tmp_path.iterdir():
            file.unlink()
        return lines

    (tmp_path / "fail-Create-Second").touch()
    stacks.create(f"{name}-failing", {"Resources": resources}, expect="ROLLBACK_COMPLETE")
    assert journal() == ["Create First", "Create Second", "Delete Second", "Delete First"]

    (tmp_path / "fail-Delete-Second").touch()
    stack = stacks.create(name, {"Resources": resources}).delete(expect="DELETE_FAILED")
    assert journal() == ["Create First", "Create Second", "Delete Second"]
    stack.delete()
    assert journal() == ["Delete Second", "Delete First"]


# Answers only once three processes hold an invocation at the same time.
RENDEZVOUS = """#!{python}
import os, pathlib, time, urllib.request
api = "http://" + os.environ["AWS_LAMBDA_RUNTIME_API"] + "/2018-06-01/runtime/invocation/"
while True:
    call = urllib.request.urlopen(api + "next")
    folder, event = pathlib.Path("{folder}"), call.read()
    (folder / str(os.getpid())).touch()
    while len(list(folder.iterdir())) < 3:
        time.sleep(0.05)
    urllib.request.urlopen(api + call.headers["Lambda-Runtime-Aws-Request-Id"] + "/response", event).read()
"""


def test_a_map_runs_one_function_in_parallel(aws, name, tmp_path, machines):
    (tmp_path / "seen").mkdir()
    bootstrap = RENDEZVOUS.format(python=sys.executable, folder=tmp_path / "seen")
    pack("rendezvous", bootstrap.encode(), tmp_path / "code.zip")
    role = aws.client("iam").create_role(RoleName=name, AssumeRolePolicyDocument=json.dumps(TRUST))["Role"]["Arn"]
    code = {"ZipFile": (tmp_path / "code.zip").read_bytes()}
    function = aws.client("lambda").create_function(
        FunctionName=name, Runtime="provided.al2023", Handler="bootstrap", Role=role, Timeout=120, Code=code
    )["FunctionArn"]
    arguments = {"lane": "{% $states.input %}", "run": "{% $states.context.Execution.Name %}"}
    lane = {
        "StartAt": "Work",
        "States": {"Work": {"Type": "Task", "Resource": function, "Arguments": arguments, "End": True}},
    }
    lanes = {
        "StartAt": "Map",
        "States": {"Map": {"Type": "Map", "Items": [1, 2, 3], "ItemProcessor": lane, "End": True}},
    }
    states = {
        "Both": {
            "Type": "Parallel",
            "Branches": [lanes],
            "Assign": {"lanes": "{% $states.result[0] %}"},
            "Next": "End",
        },
        "End": {"Type": "Succeed", "Output": "{% $lanes %}"},
    }
    ended = machines.ended(machines.start(states, [function]))
    assert json.loads(ended.get("output", "null")) == [{"lane": n, "run": "first"} for n in (1, 2, 3)], ended
    aws.client("lambda").delete_function(FunctionName=name)


def test_the_proxy_counts_writes_and_injects_faults(proxy, kubectl, kube, audit, namespace):
    def create(name):
        return kubectl("--kubeconfig", proxy.kubeconfig, "-n", namespace, "create", "configmap", name, check=False)

    seen, mark = [], audit.mark()
    proxy.after_write(1, lambda: seen.append(kube.get("ConfigMap", "first", namespace)))
    assert create("first").returncode == 0
    assert seen[0]
    for fault in ("drop", "lost", "500"):
        proxy.inject(lambda call, fault=fault: fault if call.write else None)
        assert create(fault).returncode != 0
    assert [event.name for event in audit.writes(mark, namespace)] == ["first", "lost"]
    assert len(proxy.writes) == 2

    proxy.reset()
    kube.create(pod("late", start_delay="1"), namespace)
    kubectl(
        "--kubeconfig", proxy.kubeconfig, "-n", namespace, "wait", "--for=condition=Ready", "pod/late", "--timeout=2m"
    )


def alive(pid):
    try:
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_the_beds_owner(ending):
    command = [paths.ROOT / "scripts/bed", "run", "--", "sh", "-c", "echo $BED_DIR; exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as owner:
        folder = Path(owner.stdout.readline().strip())
        supervisor = (folder / "lock").read_text().strip()
        members = [supervisor, *Path(f"/proc/{supervisor}/task/{supervisor}/children").read_text().split()]
        assert len(members) == 6
        owner.send_signal(ending)
        wait_for(lambda: not any(map(alive, members)), "the bed's processes to end")


KEEPING = """
Transform: AWS::Serverless-2016-10-31
Parameters: {Keep: {Type: String}, Name: {Type: String}}
Conditions: {Keeps: !Equals [!Ref Keep, "true"]}
Resources:
  Function:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Ref Name
      Runtime: python3.12
      Handler: index.handler
      InlineCode: pass
      EventInvokeConfig: {MaximumEventAgeInSeconds: 600}
  Logs:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: !If [Keeps, Retain, Delete]
    UpdateReplacePolicy: !If [Keeps, Retain, Delete]
    Properties: {LogGroupName: !Ref Name}
"""


@pytest.mark.parametrize("keep", ["true", "false"])
def test_a_nested_stack_bounds_an_events_age_and_follows_a_conditional_deletion_policy(stacks, aws, name, keep):
    inner = {"TemplateURL": stacks.upload(KEEPING), "Parameters": {"Keep": keep, "Name": name}}
    stack = stacks.create(name, {"Resources": {"Inner": {"Type": "AWS::CloudFormation::Stack", "Properties": inner}}})
    bounds = aws.client("lambda").get_function_event_invoke_config(FunctionName=name, Qualifier="$LATEST")
    assert bounds["MaximumEventAgeInSeconds"] == 600
    stack.delete()
    assert bool(aws.client("logs").describe_log_groups(logGroupNamePrefix=name)["logGroups"]) == (keep == "true")
