"""Runs that are slow, overtaken, repeated, retried or large."""

import json
import re

import pytest

from addons import GUARDED, SERVER, config_map
from bed import paths, wait_for

pytest_plugins = ["addons"]

HOOK = """
apiVersion: batch/v1
kind: Job
metadata:
  name: EVENT
  annotations: {helm.sh/hook: EVENT}
spec:
  template:
    metadata:
      annotations: {bed.gco.dev/hold: hold-EVENT}
    spec:
      restartPolicy: Never
      containers: [{name: hook, image: example.com/hook:1}]
"""

WEBHOOK = """
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ .Release.Namespace }}
webhooks:
  - name: {{ .Release.Namespace }}.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig: {service: {name: nobody, namespace: {{ .Release.Namespace }} }}
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace }} }}
    rules: [{apiGroups: [apps], apiVersions: [v1], operations: [CREATE], resources: [deployments]}]
"""


def test_a_wait_over_several_invocations_makes_one_revision_and_runs_each_hook_once(addons, audit):
    addons.chart("slow", SERVER, HOOK.replace("EVENT", "pre-install"), HOOK.replace("EVENT", "post-install"))
    addons.mark("hold-pre-install")
    addons.mark("hold-slow")

    mark = audit.mark()
    with addons.short_invocations("helm-installer", 6):
        addons.create()
        wait_for(lambda: addons.turns("slow"), "an invocation to end inside the hook")
        addons.unmark("hold-pre-install")
        wait_for(lambda: "Deployment" in addons.rows()["slow"]["message"], "an invocation to end inside the wait")
        addons.unmark("hold-slow")
        addons.converged()

    assert addons.turns("slow")[-3:] == ["running", "running", "installed"]
    assert [
        revision["status"] for revision in addons.helm.json("history", "slow", "-n", addons.name, "-o", "json")
    ] == ["deployed"]
    jobs = [event.name for event in audit.writes(since=mark, namespace=addons.name) if event.resource == "jobs"]
    assert jobs == ["pre-install", "post-install"]


def test_two_overlapping_runs_end_in_the_newer_ones_state(addons):
    addons.chart("web", SERVER, values={"colour": "old"})
    addons.chart("follower", depends_on=["web"], values={"colour": "old"})
    addons.mark("hold-web")
    older = addons.create().execution
    wait_for(lambda: addons.kube.get("Deployment", "web", addons.name), "the older run to be waiting")

    addons.update(Charts={name: {"values": {"colour": "new"}} for name in ("web", "follower")})
    assert addons.ended(older)["error"] == "Superseded"
    addons.unmark("hold-web")
    addons.converged()

    assert addons.values("web") == addons.values("follower") == {"colour": "new"}
    history = addons.helm.json("history", "web", "-n", addons.name, "-o", "json")
    assert len(history) == 2 and history[0]["status"] != "pending-install" and history[1]["status"] == "deployed"
    assert addons.revisions()["follower"] == 1
    assert "superseded by generation 2" in addons.ended(addons.retry(older))["cause"]
    addons.gco("status")


def test_a_duplicate_event_joins_its_run_and_retries_it_once_it_has_failed(addons, provider, responses):
    addons.chart("web", SERVER)
    addons.chart("late", GUARDED, depends_on=["web"])
    addons.mark("hold-web")
    addons.mark("broken")
    first = responses.event("Create", addons.properties(DeploymentTimestamp="t"))

    def deliver():
        provider.invoke("orchestrator", first)
        return responses.answers(first)[-1]["Data"]["ExecutionArn"]

    execution = deliver()
    assert deliver() == execution
    addons.unmark("hold-web")
    assert addons.ended(execution)["status"] == "FAILED"
    addons.unmark("broken")
    assert deliver() == f"{execution}-1"
    addons.converged(f"{execution}-1")
    assert addons.rows()["_execution"]["generation"] == 1


def test_a_run_that_outlasts_the_stacks_wait_is_stopped_and_names_what_it_awaited(addons, provider, responses):
    addons.chart("web", SERVER)
    addons.chart("late", depends_on=["web"])
    addons.mark("hold-web")
    event = responses.event("Create", addons.properties(WaitForConvergence=True, ServiceTimeout=35))
    provider.invoke("orchestrator", event)

    answer = responses.wait(event)
    assert answer["Status"] == "FAILED" and re.search("waiting for the run to end; web.*stopped", answer["Reason"])
    execution = addons.rows()["_execution"]["execution_arn"]
    assert addons.ended(execution)["status"] == "ABORTED"
    addons.unmark("hold-web")
    addons.converged(addons.retry(execution))
    assert addons.revisions() == {"web": 1, "late": 1}


def test_a_redrive_sends_the_unfinished_steps_round_again(addons, provider):
    addons.chart("web", GUARDED)
    addons.mark("broken")
    failed = addons.create().ended()
    entered = [event["stateEnteredEventDetails"] for event in addons.history() if "stateEnteredEventDetails" in event]
    states = json.loads((paths.ROOT / "sam/converge.asl.json").read_text())["States"]
    assert entered[-1]["name"] == "Conclude" and states["Conclude"]["Type"] == "Task"

    run = {**json.loads(failed["input"]), "Execution": addons.execution, "RedrivesSeen": 0}
    conclusion = {**run, "Action": "conclude_run", "Last": json.loads(entered[-1]["input"])}
    assert provider.invoke("orchestrator", {**conclusion, "Redrives": 0}).error["errorType"] == "StepsFailed"
    assert provider.invoke("orchestrator", {**conclusion, "Redrives": 1}).value == {"Outcome": "again"}
    assert states["Conclude?"]["Choices"] == [{"Condition": "{% $states.input.Outcome = 'again' %}", "Next": "Prepare"}]

    # From Prepare, the same execution takes the steps again.
    addons.unmark("broken")
    provider.invoke("kubectl-applier", {**run, "Action": "begin_run"})
    turn = provider.invoke("helm-installer", {**run, "Action": "next_chart", "Lane": 0}).value
    assert (turn["Step"], turn["Outcome"]) == ("web", "done")


def test_validation_names_the_pod_and_why_it_is_not_ready(addons, provider, responses):
    addons.chart("web", SERVER, wait=False, values={"image": "example.com/does-not-exist:1"})
    event = responses.event("Create", addons.properties(ValidationTimeout="3s", WaitForConvergence="true"))
    provider.invoke("orchestrator", event)
    answer = responses.wait(event)
    assert answer["Status"] == "FAILED"
    assert all(part in answer["Reason"] for part in ("helm-validation", "web-", "ImagePullBackOff")), answer["Reason"]
    assert addons.rows()["gateway-endpoint"]["status"] == "blocked"


def test_a_replay_repairs_hand_edits_without_a_new_revision(addons, kube):
    addons.chart("web", SERVER, values={"colour": "red"})
    addons.manifest("base.yaml", config_map("base", addons.name, {"key": "ours"}))
    addons.create().converged()
    kube.delete("Deployment", "web", addons.name)
    kube.patch("ConfigMap", "base", addons.name, {"data": {"key": "edited"}})

    assert "Deployment" in addons.ended(addons.retry())["cause"], "validation is repeated by every attempt"
    addons.gco("install", "--wait")
    assert kube.get("Deployment", "web", addons.name) and addons.revisions() == {"web": 1}
    assert kube.get("ConfigMap", "base", addons.name)["data"] == {"key": "ours"}


def test_a_dropped_chart_is_uninstalled_and_another_owners_release_is_not(addons, helm):
    addons.chart("dropped")
    addons.chart("theirs", enabled=False)
    helm("install", "theirs", addons.folder / "theirs", "-n", addons.name)
    addons.create().converged()
    del addons.catalog["charts"]["dropped"]
    addons.update().converged()
    assert addons.revisions() == {"theirs": 1} and addons.rows()["dropped"]["status"] == "uninstalled"
    addons.update(DeploymentTimestamp="later").converged()
    assert "dropped" not in addons.rows()
    addons.stack.delete()
    assert addons.leftovers() == ["theirs"]


def test_a_workload_restarts_only_when_its_role_changes(addons, kube):
    name = addons.name
    workload = {"kind": "Deployment", "namespace": name, "name": "driver", "service_account": "default"}
    addons.catalog["restart_on_role_change"] = [workload]
    addons.chart("driver", SERVER)
    addons.create().converged()

    def restarts_after_a_run():
        addons.gco("install", "--wait")
        return kube.get("Deployment", "driver", name)["metadata"]["generation"] - 1

    role = {"metadata": {"annotations": {"eks.amazonaws.com/role-arn": "arn:aws:iam::111122223333:role/driver"}}}
    kube.patch("ServiceAccount", "default", name, role)
    assert [restarts_after_a_run(), restarts_after_a_run()] == [1, 1]


def test_a_dead_webhook_is_named_and_on_opt_in_suspended_and_restored(addons, kube):
    addons.chart("policy", WEBHOOK)
    addons.chart("web", SERVER, depends_on=["policy"], wait_timeout="3s")
    assert f"{addons.name}.example.com" in addons.create().ended()["cause"]

    addons.catalog["suspend_unavailable_webhooks"] = True
    addons.update().converged()
    restored = kube.get("ValidatingWebhookConfiguration", addons.name)
    assert (
        restored["webhooks"][0]["failurePolicy"] == "Fail" and "gco.io/suspended" not in restored["metadata"]["labels"]
    )


def test_throttled_status_writes_fail_nothing_and_end_up_current(addons, aws):
    for index in range(30):
        addons.chart(f"chart-{index}", depends_on=[])
    addons.create()
    aws.control("/_bed/throttle", {"service": "ssm", "seed": 1, "rate": 0.3, "containing": addons.name})
    try:
        addons.converged()
    finally:
        throttled = aws.control("/_bed/throttle")["throttled"]
    assert throttled > 10
    addons.gco("status")
    addons.stack.delete()
    assert addons.parameters() == {}


@pytest.mark.long
def test_a_status_that_cannot_be_written_fails_no_install_and_reads_stale(addons, aws):
    addons.chart("web")
    addons.create().converged()
    aws.control("/_bed/throttle", {"service": "ssm", "rate": 1, "containing": f"{addons.root}/web"})
    try:
        addons.chart("web", values={"second": True})
        addons.update().converged()
    finally:
        aws.control("/_bed/throttle")
    assert addons.revisions() == {"web": 2}
    status = addons.gco("status", check=False)
    assert status.returncode == 1 and re.search(r"^web +stale$", status.stdout, re.MULTILINE), status.stdout


@pytest.mark.long
def test_a_catalog_of_130_charts_stays_within_the_services_limits(addons):
    addons.chart("small")
    entry = addons.catalog["charts"].pop("small")
    names = [f"chart-{index:03}-{'x' * 40}" for index in range(130)]
    for index, name in enumerate(names):
        addons.catalog["charts"][name] = {**entry, "depends_on": names[index // 2 : index][:1]}
    # These values alone are larger than an execution's input may be.
    addons.catalog["charts"][names[0]]["values"] = {"filler": "v" * 400_000}
    addons.create().converged()

    assert len(addons.kube.list("Secret", addons.name, labels="owner=helm,status=deployed")) == 130
    history = addons.history()
    # On AWS, a Task and the Choice after it add seven events; each of up to 20 lanes ends with one more turn.
    assert len(addons.turns()) > 130 and len(history) + 7 * (len(addons.turns()) + 2 * 20) < 25_000 / 10
    assert max(len(json.dumps(event, default=str).encode()) for event in history) < 262_144 / 10
    values = addons.parameters().values()
    assert all(len(value.encode()) <= 4096 and "{{" not in value for value in values) and len(values) > 130
    addons.stack.delete()
    assert addons.leftovers() == []
