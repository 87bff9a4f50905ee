"""What every custom resource shares: the waiter machine, proxy settings and the emptying of the bucket."""

import http.client
import io
import json
import time
import zipfile
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from bed import paths, wait_for
from bed.clusters import SUBNETS, Eks
from bed.web import Exchange, Server

# The key says how a poll ends.
POLLED_FUNCTION = """
import os

def handler(event, context):
    poll = event["GcoWaiter"]
    if "GiveUp" in poll or poll["Key"] == "done":
        return {"Done": True, "WaitSeconds": 0}
    if poll["Key"] == "crash":
        os._exit(1)
    return {"Done": False, "WaitSeconds": 2}
"""


@pytest.fixture
def run_waiter(aws, name):
    """Runs sam/waiter.asl.json against that function, and returns the ended execution."""
    principals = {"Service": ["lambda.amazonaws.com", "states.amazonaws.com"]}
    trust = {"Statement": [{"Effect": "Allow", "Principal": principals, "Action": "sts:AssumeRole"}]}
    role = aws.client("iam").create_role(RoleName=name, AssumeRolePolicyDocument=json.dumps(trust))["Role"]["Arn"]
    invoke = {"Statement": [{"Effect": "Allow", "Action": "lambda:InvokeFunction", "Resource": "*"}]}
    aws.client("iam").put_role_policy(RoleName=name, PolicyName="invoke", PolicyDocument=json.dumps(invoke))
    code = io.BytesIO()
    with zipfile.ZipFile(code, "w") as archive:
        archive.writestr("index.py", POLLED_FUNCTION)
    function = aws.client("lambda").create_function(
        FunctionName=name,
        Runtime="python3.12",
        Handler="index.handler",
        Role=role,
        Timeout=60,
        Code={"ZipFile": code.getvalue()},
    )
    machines = aws.client("stepfunctions")
    definition = (paths.ROOT / "sam/waiter.asl.json").read_text().replace("${Partition}", "aws")
    machine = machines.create_state_machine(name=name, definition=definition, roleArn=role)["stateMachineArn"]

    def run(key: str, seconds: int) -> dict:
        request = {
            "Function": function["FunctionArn"],
            "Key": key,
            "Deadline": int(time.time()) + seconds,
            "WaitSeconds": 2,
        }
        arn = machines.start_execution(stateMachineArn=machine, input=json.dumps(request))["executionArn"]
        wait_for(lambda: machines.describe_execution(executionArn=arn)["status"] != "RUNNING", "the waiter to end")
        return machines.describe_execution(executionArn=arn)

    yield run
    aws.client("lambda").delete_function(FunctionName=name)


def test_the_waiter_always_ends_in_an_answer(run_waiter):
    assert run_waiter("done", 3600)["status"] == "SUCCEEDED"
    crashed = run_waiter("crash", 3600)
    assert (crashed["error"], crashed["cause"].partition(",")[0]) == (
        "GaveUp",
        "the function failed five times in a row",
    )
    expired = run_waiter("pending", 4)
    assert (expired["error"], expired["cause"]) == ("GaveUp", "not finished within the ServiceTimeout")


def test_aws_calls_and_the_answer_use_the_proxy_and_the_cluster_does_not(bed, aws, kube, lambdas, responses, name):
    own_ports = {urlsplit(bed.aws_url).port, urlsplit(responses.event("Create", {})["ResponseURL"]).port}
    forwarded = []

    def forward(exchange: Exchange) -> None:
        target = urlsplit(exchange.path)
        assert target.hostname == "localhost" and target.port in own_ports
        forwarded.append(f"{exchange.command} {target.path}")
        with closing(http.client.HTTPConnection("127.0.0.1", target.port)) as connection:
            connection.request(
                exchange.command, target._replace(scheme="", netloc="").geturl(), exchange.body, exchange.headers
            )
            answer = connection.getresponse()
            exchange.reply(answer.status, answer.read())

    Eks(aws).make_cluster(name)
    bound = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": "default"}}
    properties = {"ClusterName": name, "Compute": "auto", "ComputeConfig": {"Enabled": False}, "Adopt": True}
    event = responses.event(
        "Create", properties | {"ResourcesVpcConfig": {"SubnetIds": SUBNETS}, "KubernetesObjects": bound}
    )
    with closing(Server(forward)) as proxy:
        # The cluster's address is in NO_PROXY; the other two go by a name that is not.
        settings = {"HTTP_PROXY": proxy.url, "HTTPS_PROXY": proxy.url, "NO_PROXY": "127.0.0.1"}
        function = lambdas(
            "eks-cluster", env=settings | {"AWS_ENDPOINT_URL": bed.aws_url.replace("127.0.0.1", "localhost")}
        )
        function.invoke(event | {"ResponseURL": event["ResponseURL"].replace("127.0.0.1", "localhost")})

    assert responses.wait(event)["Status"] == "SUCCESS"
    assert {f"GET /clusters/{name}", f"PUT /{event['RequestId']}"} <= set(forwarded)
    assert kube.get("ConfigMap", name, "default")
    kube.delete("ConfigMap", name, "default")
    Eks(aws).discard(name)


def test_only_the_providers_own_bucket_is_emptied_with_its_versions(aws, lambdas, responses, name):
    s3 = aws.client("s3")
    s3.create_bucket(Bucket=name)
    s3.put_bucket_versioning(Bucket=name, VersioningConfiguration={"Status": "Enabled"})
    for key in ("a", "a", "dir/b c"):
        s3.put_object(Bucket=name, Key=key, Body=b"x")
    s3.delete_object(Bucket=name, Key="a")

    def delete(own_bucket: str) -> dict:
        event = responses.event("Delete", {"BucketName": name}, "emptier", resource_type="Custom::EmptyBucket")
        lambdas("teardown", env={"STATE_BUCKET": own_bucket}).invoke(event)
        return responses.wait(event)

    assert "provider's own bucket" in delete("another")["Reason"]
    assert len(s3.list_object_versions(Bucket=name)["Versions"]) == 3
    assert delete(name)["Status"] == "SUCCESS"
    assert not {"Versions", "DeleteMarkers"} & set(s3.list_object_versions(Bucket=name))
    s3.delete_bucket(Bucket=name)
    assert delete(name)["Status"] == "SUCCESS"


@pytest.mark.parametrize("unreadable", ["[" * 200 + "]" * 200, '"\\ud800"'], ids=["too deep", "half a character"])
def test_properties_that_json_parsing_refuses_are_answered(lambdas, responses, unreadable):
    function = lambdas("eks-cluster")

    def answer(*request) -> dict:
        event = responses.event(*request)
        function.invoke(json.dumps(event).replace('"placeholder"', unreadable).encode())
        return responses.wait(event)

    failed = answer("Create", {"Tags": "placeholder"})
    assert failed["Reason"].startswith("ResourceProperties cannot be read")
    assert answer("Delete", {"Tags": "placeholder"}, failed["PhysicalResourceId"])["Status"] == "SUCCESS"
