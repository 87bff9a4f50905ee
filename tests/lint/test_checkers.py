"""Each checker of scripts/lint-aws rejects planted faults. `make lint` runs these, since it installs the checkers."""

import json
import subprocess

import pytest
import yaml

from bed import paths

BUCKET = "arn:${AWS::Partition}:s3:::${Bucket}"
PARAMETER = "arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/a/b/*"
# Each statement's actions and resources, and what is wrong with it.
STATEMENTS = [
    ("s3:GetObject", {"Fn::Sub": BUCKET + "/a/*"}, None),
    (["s3:Get*", "s3:ListBucket"], {"Fn::GetAtt": ["Bucket", "Arn"]}, None),
    ("ssm:GetParameter", {"Fn::Sub": PARAMETER}, None),
    ("ssm:DescribeParameters", "*", None),
    ("s3:GetObjects", "*", "s3:GetObjects is not an action"),
    ("s3:Fetch*", "*", "s3:Fetch* is not an action"),
    ("stepfunctions:StartExecution", "*", "stepfunctions:StartExecution is not an action"),
    ("s3:PutObject", {"Fn::GetAtt": ["Bucket", "Arn"]}, "s3:PutObject takes arn:"),
    ("s3:GetBucketPolicy", {"Fn::Sub": BUCKET + "/*"}, "s3:GetBucketPolicy takes arn:"),
    ("sqs:SendMessage", {"Ref": "Queue"}, "sqs:SendMessage takes arn:"),
    ("sns:Publish", {"Fn::GetAtt": ["Queue", "Arn"]}, "sns:Publish takes arn:"),
    ("ssm:DescribeParameters", {"Fn::Sub": PARAMETER}, 'ssm:DescribeParameters takes no resource, so it needs "*"'),
    (
        "ssm:GetParameter",
        [{"Fn::Sub": PARAMETER}, {"Fn::Sub": PARAMETER.replace("parameter/", "parameters/")}],
        "no action here takes",
    ),
]


def lint(*files):
    done = subprocess.run([paths.ROOT / "scripts/lint-aws", *files], capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def template(folder, **resources):
    path = folder / "template.yaml"
    path.write_text(yaml.safe_dump({"Resources": resources}))
    return path


def test_actions_must_exist_and_fit_their_resources(tmp_path):
    statements = [{"Effect": "Allow", "Action": action, "Resource": resource} for action, resource, _ in STATEMENTS]
    document = {"Version": "2012-10-17", "Statement": statements}
    path = template(
        tmp_path,
        Bucket={"Type": "AWS::S3::Bucket"},
        Queue={"Type": "AWS::SQS::Queue"},
        Policy={"Type": "AWS::IAM::ManagedPolicy", "Properties": {"PolicyDocument": document}},
    )
    status, output = lint(path)
    # cfn-lint puts a place on a line of its own.
    found = [line.partition(": ")[2] for line in output.splitlines() if line.startswith(str(path)) and ": " in line]
    expected = [problem for _, _, problem in STATEMENTS if problem]
    assert status == 1
    assert len(found) == len(expected), output
    assert all(map(str.startswith, found, expected)), output


def test_a_type_must_exist_in_china_and_govcloud(tmp_path):
    status, output = lint(
        template(tmp_path, Address={"Type": "AWS::Lightsail::StaticIp", "Properties": {"StaticIpName": "a"}})
    )
    assert status == 1
    assert "cn-north-1" in output and "us-gov-west-1" in output and "us-east-1" not in output


def lane(states):
    processor = next(state for state in states.values() if state["Type"] == "Map")["ItemProcessor"]
    return processor["States"][processor["StartAt"]]


@pytest.mark.parametrize(
    ("plant", "problem"),
    [
        (lambda states: states["Prepare"].update(Next="Nowhere"), "MISSING_TRANSITION_TARGET"),
        (lambda states: states["Prepare"].update(End=True), "TERMINAL_STATE_WITH_NEXT"),
        (lambda states: states["Conclude"].update(ResultPath="$.a"), "/States/Conclude is invalid"),
        (lambda states: states["Conclude"].update(Arguments="{% $merge([ %}"), "/States/Conclude/Arguments is invalid"),
        (lambda states: lane(states).update(Catch=states["EndTeardown"]["Catch"]), "not a state of the same branch"),
        (lambda states: states.update(Loop={"Type": "Pass", "Next": "Loop"}), "nothing leads to 'Loop'"),
    ],
)
def test_a_machine_must_be_valid(tmp_path, plant, problem):
    machine = json.loads((paths.ROOT / "sam/teardown.asl.json").read_text())
    plant(machine["States"])
    path = tmp_path / "planted.asl.json"
    path.write_text(json.dumps(machine))
    status, output = lint(path)
    assert status == 1
    assert problem in output
