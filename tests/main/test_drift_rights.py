"""The drift detector's role against the rights that the read handlers of CloudFormation's resource schemas need."""

import json
import re
from fnmatch import fnmatchcase
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import templates
from bed import paths

# Importing cfn-lint would take seconds.
SCHEMAS = Path(find_spec("cfnlint").origin).parent / "data/schemas"
# What SAM makes of its own types.
EXPANDED = {
    "AWS::Serverless::Application": ["AWS::CloudFormation::Stack"],
    "AWS::Serverless::Function": ["AWS::Lambda::Function", "AWS::Lambda::EventInvokeConfig"],
    "AWS::Serverless::StateMachine": ["AWS::StepFunctions::StateMachine"],
}
# Only for a rule that has a role, and for a function or machine that has a key of its own.
OPTIONAL = {
    ("iam:PassRole", "AWS::Events::Rule"),
    ("kms:Decrypt", "AWS::Lambda::Function"),
    ("kms:Decrypt", "AWS::StepFunctions::StateMachine"),
}
PROPERTIES_THAT_NEED_THOSE = {
    "AWS::Events::Rule": "RoleArn",
    "AWS::Lambda::Function": "KmsKeyArn",
    "AWS::Serverless::Function": "KmsKeyArn",
    "AWS::StepFunctions::StateMachine": "EncryptionConfiguration",
}


@cache
def resources() -> list[dict]:
    found = [*paths.ROOT.glob("sam/*.yaml"), *paths.ROOT.glob("templates/**/*.yaml")]
    return [each for path in found for each in templates.load(path)["Resources"].values()]


def resource_types() -> set[str]:
    written = {each["Type"] for each in resources()}
    return {made for each in written if each.startswith("AWS::") for made in EXPANDED.get(each, [each])}


def needed() -> set[tuple[str, str]]:
    """Each action of a read handler, with its type."""
    index, pairs = json.loads((SCHEMAS / "providers/us-east-1.json").read_text()), set()
    for each in resource_types():
        schema = json.loads((SCHEMAS / f"resources/{index[each]}.json").read_text())
        pairs |= {(action, each) for action in schema.get("handlers", {}).get("read", {}).get("permissions", [])}
    return pairs


def listed(value) -> list:
    return value if isinstance(value, list) else [value]


def filled(value) -> str:
    """A text or a Sub, with each variable's name for its value. Empty for anything else."""
    text = value if isinstance(value, str) else value.get("Fn::Sub", "")
    return re.sub(r"\$\{(?:AWS::)?(\w+)\}", r"\1", text)


def arns_read(resource_type: str) -> list[str]:
    if resource_type == "AWS::SSM::Parameter":
        names = [filled(each["Properties"]["Name"]) for each in resources() if each["Type"] == resource_type]
        return [f"arn:Partition:ssm:Region:AccountId:parameter{name}" for name in names]
    return {
        "AWS::CloudFormation::Stack": ["arn:Partition:cloudformation:Region:AccountId:stack/any/id"],
        "AWS::S3::Bucket": ["arn:Partition:s3:::any"],
    }.get(resource_type, ["anything"])


def test_the_role_can_read_every_type_in_the_templates():
    policies = templates.load("sam/drift-detector.yaml")["Resources"]["Role"]["Properties"]["Policies"]
    # Statements that depend on a setting, or that only Lambda itself may use, do not count.
    statements = [
        statement
        for policy in policies
        for statement in policy["PolicyDocument"]["Statement"]
        if statement.get("Effect") == "Allow" and "Null" not in statement.get("Condition", {})
    ]

    def allows(action, arn):
        return any(
            any(fnmatchcase(action.lower(), granted.lower()) for granted in listed(statement["Action"]))
            and any(fnmatchcase(arn, filled(granted)) for granted in listed(statement["Resource"]))
            for statement in statements
        )

    rights = needed()
    assert ("s3:ListBucket", "AWS::S3::Bucket") in rights, "cfn-lint's schemas no longer have their handlers"
    wanted = [(action, each, arn) for action, each in sorted(rights - OPTIONAL) for arn in arns_read(each)]
    assert [(action, each, arn) for action, each, arn in wanted if not allows(action, arn)] == []


def test_no_resource_needs_the_rights_that_are_left_out():
    for each in resources():
        assert PROPERTIES_THAT_NEED_THOSE.get(each["Type"]) not in dict(templates.members(each)), each["Type"]
