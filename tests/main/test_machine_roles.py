"""Each state machine's role covers exactly what it calls. A run on the bed would not show a right too many."""

import json

import pytest

from bed import paths
from templates import load, members

RESOURCES = load("sam/template.yaml")["Resources"]
MACHINES = [name for name, resource in RESOURCES.items() if resource["Type"] == "AWS::Serverless::StateMachine"]
# What Step Functions itself needs in order to deliver a machine's logs and traces.
DELIVERY = {
    *(f"logs:{verb}LogDelivery" for verb in ("Create", "Get", "Update", "Delete")),
    *("logs:ListLogDeliveries", "logs:PutResourcePolicy", "logs:DescribeResourcePolicies", "logs:DescribeLogGroups"),
    *("xray:PutTraceSegments", "xray:PutTelemetryRecords", "xray:GetSamplingRules", "xray:GetSamplingTargets"),
}


def listed(value):
    return value if isinstance(value, list) else [value]


def grants(machine):
    """Each action that the machine's role allows, with its resources."""
    role = RESOURCES[RESOURCES[machine]["Properties"]["Role"]["Fn::GetAtt"].removesuffix(".Arn")]["Properties"]
    assert role["AssumeRolePolicyDocument"]["Statement"][0]["Principal"] == {"Service": "states.amazonaws.com"}
    managed = [RESOURCES[policy["Ref"]]["Properties"] for policy in role["ManagedPolicyArns"]]
    allowed = {}
    for policy in managed + role["Policies"]:
        for statement in policy["PolicyDocument"]["Statement"]:
            assert statement["Effect"] == "Allow"
            for action in listed(statement["Action"]):
                allowed.setdefault(action, []).extend(listed(statement["Resource"]))
    return allowed


def calls(machine):
    definition = json.loads((paths.ROOT / "sam" / RESOURCES[machine]["Properties"]["DefinitionUri"]).read_text())
    return {value for key, value in members(definition) if key == "Resource"}


def last_word(name):
    """What follows the prefix in a function's name or ARN."""
    return listed(name["Fn::Sub"])[0].rpartition("Prefix}-")[2]


@pytest.mark.parametrize("machine", MACHINES)
def test_a_machine_may_only_invoke_functions_and_deliver_its_logs(machine):
    assert set(grants(machine)) == {"lambda:InvokeFunction", *DELIVERY}


@pytest.mark.parametrize("machine", [name for name in MACHINES if name != "WaiterStateMachine"])
def test_a_machine_may_invoke_exactly_the_functions_in_its_definition(machine):
    substitutions = RESOURCES[machine]["Properties"]["DefinitionSubstitutions"]
    called = [substitutions[resource.removeprefix("${").removesuffix("}")] for resource in calls(machine)]
    assert called
    assert sorted(map(str, grants(machine)["lambda:InvokeFunction"])) == sorted(map(str, called))


def test_the_waiter_may_invoke_exactly_the_functions_that_can_start_it():
    assert calls("WaiterStateMachine") == {"arn:${Partition}:states:::lambda:invoke"}
    callers = [
        last_word(resource["Properties"]["FunctionName"])
        for template in (load(f"sam/{path.name}") for path in paths.ROOT.glob("sam/*.yaml"))
        if "WAITER_STATE_MACHINE_ARN" in dict(members(template))
        for resource in template["Resources"].values()
        if resource["Type"].endswith("::Function")
    ]
    # It serves no custom resource.
    callers.remove("planner")
    assert sorted(map(last_word, grants("WaiterStateMachine")["lambda:InvokeFunction"])) == sorted(callers)


def test_workers_get_lambdas_longest_timeout():
    """With a shorter one, waiting lanes would fill an execution's history. The machines' own tests assume this."""
    template = load("sam/template.yaml")
    assert template["Globals"]["Function"]["Timeout"] == 900
    for worker in ("KubectlApplier", "HelmInstaller", "GaRegistration"):
        assert "Timeout" not in template["Resources"][worker]["Properties"]
