"""The main job: a stack converges charts and manifests, shows it, and removes them."""

import base64
import hashlib
import json
import zlib

from addons import GUARDED, SERVER, config_map

pytest_plugins = ["addons"]


def test_a_stack_installs_updates_and_removes_charts_and_manifests(addons, charts, kube, audit):
    name = addons.name
    charts.add_files(name, "1.2.0", {"templates/server.yaml": SERVER})
    addons.catalog["charts"]["remote"] = {"repo_url": charts.url, "chart": name, "version": "1.2.0", "namespace": name}
    addons.chart("web", SERVER, depends_on=["remote"], values={"colour": "red"})
    addons.chart("extra")
    addons.manifest("10-base.yaml", config_map("base", name, {"who": "{{WHO}}"}), config_map("dropped", name))
    addons.manifest("20-gated.yaml", config_map("gated", name, {"host": "{{CACHE_HOST}}"}))
    addons.manifest("post-helm-late.yaml", config_map("late", name))
    addons.create(ImageReplacements={"{{WHO}}": "a: b"}).converged()

    assert addons.revisions() == {"remote": 1, "web": 1, "extra": 1}
    assert kube.get("ConfigMap", "base", name)["data"] == {"who": "a: b"}
    assert kube.get("ConfigMap", "late", name) and not kube.get("ConfigMap", "gated", name)
    rows = addons.rows()
    assert "20-gated.yaml needs {{CACHE_HOST}}" in rows["base-manifests"]["message"]
    assert (rows["remote"]["chart"], rows["remote"]["version"], rows["remote"]["run"]) == ("remote", "1.2.0", 1)
    assert rows["web"]["started_at"] >= rows["remote"]["finished_at"]
    assert "installed" in addons.gco("status").stdout

    mark = audit.mark()
    addons.update(DeploymentTimestamp="again").converged()
    assert audit.writes(since=mark, namespace=name) == []

    addons.manifest("10-base.yaml", config_map("base", name, {"who": "{{WHO}}"}))
    overrides = "web: {values: {colour: blue, flag: false, text: 'false'}}"
    addons.update(Charts=overrides, EnabledCharts="remote,web").converged()
    assert addons.revisions() == {"remote": 1, "web": 2}
    assert addons.values("web") == {"colour": "blue", "flag": False, "text": "false"}
    assert not kube.get("ConfigMap", "dropped", name)
    assert addons.rows()["extra"]["status"] == "uninstalled"

    addons.stack.delete()
    assert addons.leftovers() == []
    assert not kube.get("ConfigMap", "base", name) and not kube.get("ConfigMap", "late", name)


def test_a_broken_chart_blocks_only_its_dependants_and_a_retry_touches_only_those(addons, audit):
    addons.chart("database", GUARDED)
    addons.chart("api", depends_on=["database"])
    addons.chart("front", depends_on=["api"])
    addons.chart("unrelated", SERVER)
    addons.chart("last", after=["*"])
    addons.mark("broken")
    failed = addons.create().ended()

    assert (failed["status"], failed["error"]) == ("FAILED", "StepsFailed")
    assert "database: " in failed["cause"] and "the broken marker is set" in failed["cause"]
    assert addons.revisions() == {"unrelated": 1, "last": 1}
    rows = addons.rows()
    assert {rows[step]["message"] for step in ("api", "front")} == {"blocked by database, which failed"}
    assert (rows["database"]["status"], rows["helm-validation"]["status"]) == ("failed", "blocked")
    assert addons.gco("status", check=False).returncode == 1

    addons.unmark("broken")
    mark, retry = audit.mark(), addons.retry()
    addons.converged(retry)
    written = {
        event.name for event in audit.writes(since=mark, namespace=addons.name) if event.resource == "configmaps"
    }
    assert written == {"database", "api", "front"}
    assert addons.rows()["unrelated"]["finished_at"] == rows["unrelated"]["finished_at"]
    assert addons.rows()["_execution"]["execution_arn"] == retry
    addons.gco("status")


def test_bad_input_fails_the_stack_and_changes_nothing(addons):
    addons.chart("web")
    addons.create(expect="ROLLBACK_COMPLETE", EnabledCharts="wep")
    assert "EnabledCharts" in addons.stack.failures()[0] and "`web`" in addons.stack.failures()[0]
    assert addons.leftovers() == []


def test_a_run_is_recorded_under_the_agreed_names_and_holds_no_secret(addons, aws, provider, responses):
    secret, inline = f"stored-{addons.name}", f"inline-{addons.name}"
    aws.client("secretsmanager").create_secret(Name=f"gco/{addons.name}", SecretString=secret)
    addons.chart("web", '{{ fail (print "cannot use " .Values.password) }}')
    values = {"password": f"((secretsmanager:gco/{addons.name}))", "token": inline}
    event = responses.event("Create", addons.properties(DeploymentTimestamp="t1", Charts={"web": {"values": values}}))
    event["ResponseURL"] += f"?signature=signed-{addons.name}"
    provider.invoke("orchestrator", event)

    answer = responses.wait(event)
    execution = answer["Data"]["ExecutionArn"]
    assert answer["PhysicalResourceId"] == "helm-install-charts"
    assert execution.endswith(":helm-install-" + hashlib.sha256(event["RequestId"].encode()).hexdigest()[:48])
    result, stored = addons.ended(execution), addons.parameters()
    replayable = zlib.decompress(base64.b64decode(stored["_input"]))
    assert json.loads(replayable) == json.loads(result["input"])
    assert json.loads(stored["_execution"])["input_sha256"] == hashlib.sha256(replayable).hexdigest()
    assert json.loads(stored["_execution"])["deployment_token"] == "t1"

    assert "cannot use" in result["cause"]
    logs = [provider.logs(function) for function in ("orchestrator", "kubectl-applier", "helm-installer")]
    readable = str([result, addons.history(execution), stored, replayable, logs])
    assert [marker for marker in (secret, inline, f"signed-{addons.name}") if marker in readable] == []
