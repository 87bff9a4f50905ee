"""Failed executions, redriven once their cause is fixed."""

from addons import GUARDED, SERVER, config_map
from bed import wait_for

pytest_plugins = ["addons"]


def redrive(addons, execution):
    addons.sfn.redrive_execution(executionArn=execution)
    return addons.ended(execution)


def test_a_redriven_convergence_finishes_what_is_left_and_repeats_nothing(addons):
    addons.chart("sound")
    addons.chart("web", GUARDED, depends_on=["sound"])
    addons.chart("follower", depends_on=["web"])
    addons.mark("broken")
    assert addons.create().ended()["error"] == "StepsFailed"

    again = redrive(addons, addons.execution)
    assert (again["status"], again["redriveCount"]) == ("FAILED", 1)
    assert "the broken marker is set" in again["cause"]
    assert addons.revisions() == {"sound": 1}

    addons.unmark("broken")
    ended = redrive(addons, addons.execution)
    assert (ended["status"], ended["redriveCount"]) == ("SUCCEEDED", 2), ended.get("cause")
    assert addons.revisions() == {"sound": 1, "web": 1, "follower": 1}
    addons.gco("status")


def test_a_convergence_that_was_stopped_inside_its_lanes_is_redriven(addons):
    addons.chart("web", SERVER)
    addons.chart("follower", depends_on=["web"])
    addons.mark("hold-web")
    addons.create()
    wait_for(lambda: addons.kube.get("Deployment", "web", addons.name), "the install to be waiting")
    addons.sfn.stop_execution(executionArn=addons.execution)
    addons.sfn.redrive_execution(executionArn=addons.execution)
    addons.unmark("hold-web")
    assert addons.converged().revisions() == {"web": 1, "follower": 1}


def test_redriving_a_run_that_a_newer_one_has_overtaken_changes_nothing(addons):
    addons.chart("web", GUARDED, values={"colour": "old"})
    addons.mark("broken")
    older = addons.create().ended()["executionArn"]
    addons.unmark("broken")
    addons.update(Charts={"web": {"values": {"colour": "new"}}}).converged()
    assert redrive(addons, older)["error"] == "Superseded"
    assert (addons.values("web"), addons.revisions()) == ({"colour": "new"}, {"web": 1})
    addons.gco("status")


def test_a_redriven_teardown_removes_what_is_left(addons):
    addons.chart("web")
    addons.manifest("post-helm-stuck.yaml", config_map("stuck", addons.name, finalizers=["example.com/never"]))
    addons.create(DeleteTimeout="2s").converged()
    addons.stack.delete(expect="DELETE_FAILED")
    machine = addons.provider.stack.resources()["HelmTeardownStateMachine"]
    failed = addons.sfn.list_executions(stateMachineArn=machine, statusFilter="FAILED")["executions"]
    runs = [addons.sfn.describe_execution(executionArn=run["executionArn"]) for run in failed]
    [teardown] = [run["executionArn"] for run in runs if addons.name in run["input"]]
    assert addons.revisions() == {"web": 1}

    addons.kube.patch("ConfigMap", "stuck", addons.name, {"metadata": {"finalizers": None}})
    ended = redrive(addons, teardown)
    assert (ended["status"], ended["redriveCount"]) == ("SUCCEEDED", 1), ended.get("cause")
    assert addons.revisions() == {}
    addons.stack.delete()
    assert addons.leftovers() == []
