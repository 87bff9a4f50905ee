"""The emulator's Step Functions redrives, and enforces a machine's role, as AWS documents."""

import json

import pytest
from botocore.exceptions import ClientError

from bed import wait_for

pytest_plugins = ["machines"]

# Records each call, waits while there is a file hold-STEP, and fails if there is a file fail-STEP.
STEP = """
import os, time
def handler(event, context):
    folder, step = os.environ["FOLDER"], event["step"]
    with open(folder + "/journal", "a") as journal:
        print(step, file=journal)
    while os.path.exists(f"{folder}/hold-{step}"):
        time.sleep(0.05)
    if os.path.exists(f"{folder}/fail-{step}"):
        raise ValueError(step)
    return event
"""


@pytest.fixture
def function(stacks, name, tmp_path):
    properties = {"Runtime": "python3.12", "Handler": "index.handler", "Timeout": 60, "InlineCode": STEP}
    properties["Environment"] = {"Variables": {"FOLDER": str(tmp_path)}}
    template = {
        "Transform": "AWS::Serverless-2016-10-31",
        "Resources": {"Function": {"Type": "AWS::Serverless::Function", "Properties": properties}},
        "Outputs": {"Arn": {"Value": {"Fn::GetAtt": ["Function", "Arn"]}}},
    }
    (tmp_path / "journal").touch()
    return stacks.create(name, template).outputs["Arn"]


@pytest.fixture
def journal(tmp_path):
    return lambda: sorted((tmp_path / "journal").read_text().split())


def task(function, step, following=None, **arguments):
    end = {"Next": following} if following else {"End": True}
    return {"Type": "Task", "Resource": function, "Arguments": {"step": step, **arguments}, **end}


def branch(**states):
    return {"StartAt": next(iter(states)), "States": states}


def test_a_redrive_resumes_only_what_did_not_succeed(machines, function, journal, tmp_path):
    seen = {
        "outer": "{% $outer %}",
        "inner": "{% $inner %}",
        "input": "{% $states.input.step %}",
        "redrives": "{% $states.context.Execution.RedriveCount %}",
    }
    item = branch(
        Early={**task(function, "{% 'early' & $states.input %}", "Late"), "Assign": {"inner": "{% $states.input %}"}},
        Late=task(function, "{% 'late' & $inner %}", **seen),
    )
    items = branch(Items={"Type": "Map", "Items": [1, 2], "ItemProcessor": item, "End": True})
    states = {
        "First": {**task(function, "first", "Both"), "Assign": {"outer": "kept"}},
        "Both": {"Type": "Parallel", "Branches": [items, branch(Other=task(function, "other"))], "End": True},
    }
    (tmp_path / "fail-late2").touch()
    run = machines.start(states, [function])
    failed, before = machines.ended(run), machines.history(run)
    assert (failed["status"], failed["redriveCount"], failed["redriveStatus"]) == ("FAILED", 0, "REDRIVABLE")

    # The execution keeps its definition, and a repeated request redrives once.
    machines.sfn.update_state_machine(stateMachineArn=machines.arn, definition=json.dumps(branch(No={"Type": "Fail"})))
    for _ in range(2):
        machines.sfn.redrive_execution(executionArn=run, clientToken="same")
        assert machines.ended(run)["redriveCount"] == 1
    (tmp_path / "fail-late2").unlink()
    machines.sfn.redrive_execution(executionArn=run)

    ended = machines.ended(run)
    assert (ended["status"], ended["redriveCount"], "error" in ended) == ("SUCCEEDED", 2, False)
    assert json.loads(ended["output"]) == [
        [
            {"step": "late1", "outer": "kept", "inner": 1, "input": "early1", "redrives": 0},
            {"step": "late2", "outer": "kept", "inner": 2, "input": "early2", "redrives": 2},
        ],
        {"step": "other"},
    ]
    assert journal() == ["early1", "early2", "first", "late1", "late2", "late2", "late2", "other"]
    history = machines.history(run)
    assert history[: len(before)] == before
    assert history[len(before)]["executionRedrivenEventDetails"] == {"redriveCount": 1}
    with pytest.raises(ClientError, match=r"ExecutionNotRedrivable.*SUCCEEDED"):
        machines.sfn.redrive_execution(executionArn=run)


def test_a_stopped_execution_is_redriven_once_though_its_task_still_runs(machines, function, journal, tmp_path):
    (tmp_path / "hold-slow").touch()
    run = machines.start({"Slow": task(function, "slow", "Last"), "Last": task(function, "last")}, [function])
    wait_for(lambda: journal() == ["slow"], "the first call")
    with pytest.raises(ClientError, match=r"ExecutionNotRedrivable.*RUNNING"):
        machines.sfn.redrive_execution(executionArn=run)
    machines.sfn.stop_execution(executionArn=run)
    machines.sfn.redrive_execution(executionArn=run)
    wait_for(lambda: journal() == ["slow", "slow"], "the second call")
    (tmp_path / "hold-slow").unlink()
    assert machines.ended(run)["status"] == "SUCCEEDED"
    assert journal() == ["last", "slow", "slow"]


@pytest.mark.parametrize("integration", [False, True])
def test_a_task_is_denied_what_its_machines_role_lacks(machines, function, journal, integration):
    call = task(function, "call")
    if integration:
        arguments = {"FunctionName": function.rpartition(":")[2], "Payload": call["Arguments"]}
        call |= {"Resource": "arn:aws:states:::lambda:invoke", "Arguments": arguments}
    run = machines.start({"Call": call}, [f"{function}-another"])
    assert f"not authorized to perform: lambda:InvokeFunction on resource: {function} " in machines.ended(run)["cause"]
    assert journal() == []

    machines.allow([function])
    machines.sfn.redrive_execution(executionArn=run)
    assert (machines.ended(run)["status"], journal()) == ("SUCCEEDED", ["call"])


def test_a_machines_role_must_trust_step_functions(machines, function, journal):
    run = machines.start({"Call": task(function, "call")}, [function], trusted="lambda")
    assert "not authorized to assume" in machines.ended(run)["cause"] and journal() == []
