"""An entry's `retries`: further attempts at a chart, where they may help."""

import json

import pytest

from addons import SERVER, config_map
from bed import wait_for
from releases import deployment, hook, job, resource
from safety import REFUSED, UNRENDERABLE

pytest_plugins = ["addons", "safety"]


def test_only_a_failure_that_may_pass_is_tried_again(local, kube):
    local.catalog["concurrency"] = 10
    for taken in ("object", "hook"):
        kube.apply(config_map(f"their-{taken}", local.namespace))
    never_ready = {"image": "example.com/does-not-exist:1"}
    waits = {"wait": True, "wait_timeout": "2s"}
    local.chart("slow", deployment("slow", **never_ready), retries=1, depends_on=[], **waits)
    local.chart("undone", deployment("undone", **never_ready), retries=1, atomic=True, **waits)
    local.chart("hook", hook(job("migrate", {"exit-code": "1"}), "pre-install"), retries=1)
    local.chart("once", deployment("once", **never_ready), **waits)
    local.chart("unrenderable", UNRENDERABLE, retries=1)
    local.chart("invalid", REFUSED, retries=1)
    local.chart("invalid-atomic", resource("v1", "Service", "portless", spec={}), retries=1, atomic=True)
    local.chart("invalid-hook", hook(resource("v1", "Service", "hook", spec={}), "pre-install"), retries=1)
    local.chart("foreign", resource("v1", "ConfigMap", "their-object"), retries=1)
    local.chart("foreign-hook", hook(resource("v1", "ConfigMap", "their-hook"), "pre-install"), retries=1)

    done = local.run("install", "--yes", "-o", "json", check=False, timeout=180)
    rows = {row["name"]: row for row in json.loads(done.stdout) if row["name"] in local.entries}
    assert {name: row["status"] for name, row in rows.items()} == dict.fromkeys(local.entries, "failed")
    retried = {name for name, row in rows.items() if row["message"].startswith("attempt 2: ")}
    assert retried == {"slow", "undone", "hook"}, rows
    assert {name for name, row in rows.items() if row["finished_at"] - row["started_at"] >= 30} == retried
    assert len(kube.list("Secret", local.namespace, labels="owner=helm,name=slow")) == 2


@pytest.mark.long
def test_a_stack_converges_on_a_later_attempt_whose_pause_outlasts_an_invocation(addons):
    addons.chart("web", SERVER, wait_timeout="3s", retries=2)
    addons.chart("front", depends_on=["web"])
    addons.mark("hold-web")
    with addons.short_invocations("helm-installer", 20):
        addons.create()
        announcement = "attempt 1 failed, and another follows 30s later"
        wait_for(lambda: announcement in addons.rows().get("web", {}).get("message", ""), "the first attempt to fail")
        assert (addons.rows()["web"]["status"], addons.rows()["front"]["status"]) == ("running", "pending")
        addons.unmark("hold-web")
        addons.converged()
    row = addons.rows()["web"]
    assert addons.revisions() == {"web": 2, "front": 1} and row["finished_at"] - row["started_at"] >= 33
    assert "running" in addons.turns("web")
