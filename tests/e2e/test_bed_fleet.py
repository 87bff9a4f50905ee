"""What the bed offers to deployments over several clusters: more API servers, logs, events and stack updates."""

import json
import os
import sys
import time

import boto3
import pytest
from botocore.exceptions import ClientError
from test_bed import POLICY, TRUST, config_map, eks_token

from bed import wait_for
from function_zips import pack
from machines import trusting

SAM = "AWS::Serverless-2016-10-31"
# Prints the lines that it is sent, and answers only once the file `gate` exists.
PRINTER = f"""#!{sys.executable} -u
import json, os, time, urllib.request
api = "http://" + os.environ["AWS_LAMBDA_RUNTIME_API"] + "/2018-06-01/runtime/invocation/"
while True:
    call = urllib.request.urlopen(api + "next")
    event = json.load(call)
    print(*event.get("lines", [json.dumps(event)]), os.environ["AWS_LAMBDA_LOG_GROUP_NAME"], sep="\\n")
    while not os.path.exists(event.get("gate", ".")):
        time.sleep(0.05)
    urllib.request.urlopen(api + call.headers["Lambda-Runtime-Aws-Request-Id"] + "/response", b"null").read()
"""


def assumed_role(aws, name, *statements):
    """A new role's ARN, and keys for it."""
    iam = aws.client("iam")
    role = iam.create_role(RoleName=name, AssumeRolePolicyDocument=json.dumps(TRUST))["Role"]["Arn"]
    if statements:
        policy = {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", **each} for each in statements]}
        iam.put_role_policy(RoleName=name, PolicyName="test", PolicyDocument=json.dumps(policy))
    issued = aws.client("sts").assume_role(RoleArn=role, RoleSessionName="test")["Credentials"]
    return role, {
        "aws_access_key_id": issued["AccessKeyId"],
        "aws_secret_access_key": issued["SecretAccessKey"],
        "aws_session_token": issued["SessionToken"],
    }


@pytest.fixture
def printer(stacks, aws, name, tmp_path):
    """The resources of a function that logs to a group of its own."""
    pack("printer", PRINTER.encode(), tmp_path / "code.zip")
    aws.client("s3").put_object(Bucket=stacks.bucket(), Key=name, Body=(tmp_path / "code.zip").read_bytes())
    function = {
        "Runtime": "provided.al2023",
        "Handler": "bootstrap",
        "Timeout": 120,
        "CodeUri": f"s3://{stacks.bucket()}/{name}",
        "LoggingConfig": {"LogGroup": {"Ref": "Logs"}},
    }
    return {
        "Logs": {"Type": "AWS::Logs::LogGroup"},
        "Printer": {"Type": "AWS::Serverless::Function", "Properties": function},
    }


def messages(logs, group, **query):
    pages = logs.get_paginator("filter_log_events").paginate(logGroupName=group, **query)
    return [event["message"].rstrip("\n") for page in pages for event in page["events"]]


@pytest.mark.long
def test_each_cluster_has_its_own_objects_and_access_entries(bed, aws, kube, kubectl, eks_clusters, name):
    east, west = eks_clusters.several((name, None), (name, "us-west-2"))
    role, keys = assumed_role(aws, name)

    def grant(cluster, policy):
        eks, entry = aws.client("eks", cluster.region), {"clusterName": name, "principalArn": role}
        eks.create_access_entry(**entry)
        eks.associate_access_policy(**entry, policyArn=POLICY + policy, accessScope={"type": "cluster"})

    def can(server, verb, signed_for=name):
        connection = ["--server", server.api_url, "--certificate-authority", server.pki / "ca.crt"]
        question = ["--token", eks_token(server, keys, signed_for), "auth", "can-i", verb, "secrets"]
        done = kubectl(*connection, *question, check=False, env={"KUBECONFIG": os.devnull})
        return done.stdout.strip() or ("Unauthorized" in done.stderr and "unknown")

    records = [aws.client("eks", each.region).describe_cluster(name=name)["cluster"] for each in (east, west)]
    assert [record["endpoint"] for record in records] == [east.bed.api_url, west.bed.api_url]
    assert records[0]["certificateAuthority"] != records[1]["certificateAuthority"]

    grant(west, "AmazonEKSClusterAdminPolicy")
    wait_for(lambda: can(west.bed, "delete") == "yes", "the access entry")
    assert [can(east.bed, "get"), can(bed, "get"), can(west.bed, "get", bed.cluster_name)] == ["unknown"] * 3
    grant(east, "AmazonEKSAdminViewPolicy")
    wait_for(lambda: can(east.bed, "get") == "yes", "the second access entry")
    assert can(east.bed, "delete") == "no"

    west.kube.create(config_map(name))
    assert [write.name for write in west.audit.writes()] == [name]
    assert not (east.audit.writes() or east.kube.get("ConfigMap", name) or kube.get("ConfigMap", name))

    eks_clusters.close()
    with pytest.raises(ClientError, match="ResourceNotFound"):
        aws.client("eks", west.region).describe_cluster(name=name)
    with pytest.raises(ConnectionError):
        west.kube.request("GET", "/readyz")


def test_a_functions_lines_can_be_filtered_while_it_runs(bed, aws, stacks, printer, name, tmp_path):
    made = stacks.create(name, {"Transform": SAM, "Resources": printer}).resources()
    group = made["Logs"]
    arn = f"arn:aws:logs:{bed.region}:{bed.account}:log-group:{group}:*"
    _, keys = assumed_role(aws, name, {"Action": "logs:FilterLogEvents", "Resource": arn})
    logs = boto3.client("logs", bed.region, endpoint_url=bed.aws_url, **keys)
    wanted = [f"gco/us-east-1/3 line {number}" for number in range(150)]
    event = {"lines": [*wanted, "GCO/us-east-1/3", "gco/us-east-1/4"], "gate": str(tmp_path / "gate")}
    began = int(time.time() * 1000)
    aws.client("lambda").invoke(FunctionName=made["Printer"], InvocationType="Event", Payload=json.dumps(event))

    wait_for(lambda: group in messages(logs, group), "the name of the group, from the running function")
    (tmp_path / "gate").touch()
    wait_for(lambda: messages(logs, group, filterPattern="REPORT"), "the end of the invocation")
    assert messages(logs, group, startTime=began, filterPattern='"gco/us-east-1/3"') == wanted
    assert messages(logs, group, filterPattern='"3 line 149"') == wanted[-1:]
    assert messages(logs, group, startTime=int(time.time() * 1000) + 1) == []
    page = logs.filter_log_events(logGroupName=group, limit=5)
    assert len({event["eventId"] for event in page["events"]}) == 5 and page["nextToken"]
    with pytest.raises(ClientError, match="AccessDenied"):
        logs.filter_log_events(logGroupName="another")


def test_a_rule_hears_of_executions_that_are_stopped_or_time_out(aws, stacks, printer, name):
    sfn = aws.client("stepfunctions")
    role = aws.client("iam").create_role(RoleName=name, AssumeRolePolicyDocument=trusting("states"))["Role"]["Arn"]
    states = {"StartAt": "Wait", "States": {"Wait": {"Type": "Wait", "Seconds": 300, "End": True}}, "TimeoutSeconds": 3}
    machine = sfn.create_state_machine(name=name, definition=json.dumps(states), roleArn=role)["stateMachineArn"]
    pattern = {
        "source": ["aws.states"],
        "detail-type": ["Step Functions Execution Status Change"],
        "detail": {"stateMachineArn": [machine], "status": ["ABORTED", "TIMED_OUT"]},
    }
    printer["Printer"]["Properties"]["Events"] = {
        "Ended": {"Type": "EventBridgeRule", "Properties": {"Pattern": pattern}}
    }
    group = stacks.create(name, {"Transform": SAM, "Resources": printer}).resources()["Logs"]

    late, stopped = (
        sfn.start_execution(stateMachineArn=machine, name=run, input='{"a": 1}')["executionArn"]
        for run in ("late", "stopped")
    )
    sfn.stop_execution(executionArn=stopped)

    def heard():
        details = [json.loads(line)["detail"] for line in messages(aws.client("logs"), group, filterPattern="detail")]
        return sorted((each["name"], each["executionArn"], each["status"], each["input"]) for each in details)

    wait_for(lambda: len(heard()) == 2, "both events")
    assert heard() == [("late", late, "TIMED_OUT", '{"a": 1}'), ("stopped", stopped, "ABORTED", '{"a": 1}')]


def test_put_events_needs_its_right_and_reaches_a_queue(bed, aws, stacks, name):
    rule = {"EventPattern": {"source": [name]}, "Targets": [{"Id": "queue", "Arn": {"Fn::GetAtt": ["Queue", "Arn"]}}]}
    resources = {"Queue": {"Type": "AWS::SQS::Queue"}, "Rule": {"Type": "AWS::Events::Rule", "Properties": rule}}
    queue = stacks.create(name, {"Resources": resources}).resources()["Queue"]

    def put(bus):
        arn = f"arn:aws:events:{bed.region}:{bed.account}:event-bus/{bus}"
        _, keys = assumed_role(aws, f"{name}-{bus}", {"Action": "events:PutEvents", "Resource": arn})
        events = boto3.client("events", bed.region, endpoint_url=bed.aws_url, **keys)
        events.put_events(Entries=[{"Source": name, "DetailType": "test", "Detail": json.dumps({"bus": bus})}])

    with pytest.raises(ClientError, match="AccessDenied"):
        put("another")
    put("default")
    [message] = aws.client("sqs").receive_message(QueueUrl=queue, WaitTimeSeconds=10)["Messages"]
    assert json.loads(message["Body"])["detail"] == {"bus": "default"}


GROWN = f"""# As it was sent.
Transform: {SAM}
Description: Grown
Parameters:
  Owner: {{Type: String}}
Resources:
  StateBucket:
    Type: AWS::S3::Bucket
    Properties:
      PublicAccessBlockConfiguration: {{BlockPublicAcls: true}}
      Tags: [{{Key: owner, Value: !Ref Owner}}]
  Table: {{Type: AWS::Serverless::SimpleTable}}
Outputs:
  Bucket: {{Value: !Ref StateBucket, Export: {{Name: !Ref AWS::StackName}}}}
"""


def test_a_stack_of_one_bucket_grows_into_a_sam_stack(aws, stacks, name):
    api, s3 = stacks.api, aws.client("s3")
    stack = stacks.create(name, {"Description": "Seed", "Resources": {"StateBucket": {"Type": "AWS::S3::Bucket"}}})
    bucket = stack.resources()["StateBucket"]
    s3.put_object(Bucket=bucket, Key="kept", Body=b"kept")
    assert stack.describe()["Description"] == "Seed"

    owner = [{"ParameterKey": "Owner", "ParameterValue": name}]
    url = stacks.upload(GROWN)
    api.update_stack(StackName=name, TemplateURL=url, Parameters=owner, Capabilities=["CAPABILITY_AUTO_EXPAND"])
    assert stack.wait("UPDATE_COMPLETE").outputs == {"Bucket": bucket}
    assert s3.get_object(Bucket=bucket, Key="kept")["Body"].read() == b"kept"
    assert stack.describe()["Description"] == "Grown"
    assert api.get_template(StackName=name, TemplateStage="Original")["TemplateBody"] == GROWN
    s3.delete_object(Bucket=bucket, Key="kept")

    with pytest.raises(ClientError, match=r"ValidationError.*not imported"):
        api.list_imports(ExportName=name)
    value = {"Type": "AWS::SSM::Parameter", "Properties": {"Type": "String", "Value": {"Fn::ImportValue": name}}}
    entry = {"ClusterName": "missing", "PrincipalArn": {"Ref": "Value"}}
    resources = {"Value": value, "Entry": {"Type": "AWS::EKS::AccessEntry", "Properties": entry}}
    failing = {"Description": "Fails", "Resources": resources}
    assert stacks.create(f"{name}-undone", failing, expect="ROLLBACK_COMPLETE").describe()["Description"] == "Fails"
    stuck = stacks.create(f"{name}-stuck", failing, expect="CREATE_FAILED", DisableRollback=True)
    assert api.list_imports(ExportName=name)["Imports"] == [stuck.name]
