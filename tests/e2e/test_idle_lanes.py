"""A stack's run holds a function only for a step that has work."""

import json

from addons import SERVER
from bed import wait_for

pytest_plugins = ["addons"]


def calls(aws, execution, name="ConvergeNextChart"):
    states = aws.control("/_bed/usage", {"execution": execution})
    return [state.get("output", {}) for state in states if state["name"] == name]


def outcomes(aws, execution):
    return [call["Outcome"] for call in calls(aws, execution)]


def test_lanes_wait_in_the_machine_and_come_back_for_the_charts_that_one_step_frees(addons, aws):
    addons.chart("first", SERVER)
    for name in ("left", "right"):
        addons.chart(name, SERVER, depends_on=["first"])
        addons.mark(f"hold-{name}")
    addons.mark("hold-first")
    execution = addons.create().execution
    wait_for(lambda: outcomes(aws, execution).count("waiting") >= 4, "the lanes to look twice")
    addons.unmark("hold-first")
    for name in ("left", "right"):
        wait_for(lambda n=name: addons.kube.get("Deployment", n, addons.name), f"{name} to run beside the other")
    for name in ("left", "right"):
        addons.unmark(f"hold-{name}")
    addons.converged()


def test_lanes_that_a_chain_cannot_use_end_and_an_unchanged_run_has_none(addons, aws):
    addons.chart("first", SERVER)
    addons.chart("second", depends_on=["first"])
    addons.chart("last", after="*")
    addons.mark("hold-first")
    execution = addons.create().execution
    wait_for(lambda: outcomes(aws, execution).count("idle") == 2, "the spare lanes to end")
    addons.unmark("hold-first")
    addons.converged()

    addons.update(DeploymentTimestamp="again").converged()
    assert calls(aws, addons.execution) == []
    rows = addons.rows()
    assert {(rows[name]["status"], rows[name]["run"]) for name in ("first", "second", "last")} == {("installed", 2)}
    assert rows["helm-validation"]["status"] == "validated"

    addons.update(Charts={"second": {"values": {"colour": "new"}}}).converged()
    assert [call["Step"] for call in calls(aws, addons.execution) if "Step" in call] == ["second", "last"]


def test_a_run_goes_on_if_the_search_for_unchanged_steps_fails(addons, aws):
    addons.chart("web")
    addons.create().converged()
    name = addons.provider.function("helm-installer")
    addons.functions.put_function_concurrency(FunctionName=name, ReservedConcurrentExecutions=0)
    try:
        execution = addons.update(DeploymentTimestamp="again").execution
        wait_for(lambda: calls(aws, execution, "ApplyBaseManifests"), "the step after the search")
    finally:
        addons.functions.delete_function_concurrency(FunctionName=name)
    addons.converged()
    assert "Error" in calls(aws, execution, "SkipUnchanged")[0] and outcomes(aws, execution) == ["done", "idle"]


def test_a_lane_of_an_earlier_machine_is_never_told_to_wait(addons, aws, provider):
    addons.chart("first", SERVER)
    for name in ("left", "right"):
        addons.chart(name, depends_on=["first"])
    addons.mark("hold-first")
    with addons.short_invocations("helm-installer", 6):
        execution = addons.create().execution
        wait_for(lambda: addons.kube.get("Deployment", "first", addons.name), "the first chart")
        run = json.loads(addons.sfn.describe_execution(executionArn=execution)["input"])
        event = {**run, "Execution": execution, "Machine": 2, "Action": "next_chart", "Lane": 9}
        result = provider.invoke("helm-installer", event)
        addons.unmark("hold-first")
        addons.converged()
    # That machine calls again at once, so the function itself must have waited.
    assert result.value == {"Outcome": "pending", "Lane": 9} and result.seconds > 2
