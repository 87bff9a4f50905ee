"""Install, upgrade, rollback and uninstall through `gco helm`, on the real API server."""

import base64
import random
import re

from bed import wait_for
from releases import config_map, decode_record, deployment, hook, job, resource, widget, widget_crd

SETTINGS = config_map("settings", colour="{{ .Values.colour }}")
CERTIFICATE = resource("v1", "Secret", "tls", stringData={"ca": '{{ (genCA "ca" 1).Cert | b64enc }}'})


def creations(audit, mark, namespace, *resources):
    writes = audit.writes(since=mark, namespace=namespace)
    return [
        write.name
        for write in writes
        if write.code == 201 and write.resource in resources and "sh.helm" not in write.name
    ]


def test_install_upgrade_rollback_and_uninstall(release, kube):
    release.chart(SETTINGS, config_map("first"), deployment("web"), values={"colour": "red"})
    assert release.upgrade("--wait")["action"] == "installed"
    assert release.get("Deployment", "web")["status"]["readyReplicas"] == 1

    release.chart(SETTINGS, config_map("second"), deployment("web"), version="2.0.0")
    outcome = release.upgrade("--set", "colour=green")
    assert (outcome["action"], outcome["revision"], outcome["chart_version"]) == ("upgraded", 2, "2.0.0")
    assert release.get("ConfigMap", "settings")["data"] == {"colour": "green"}
    assert release.get("ConfigMap", "first") is None

    release.run("rollback")
    assert release.statuses() == {1: "superseded", 2: "superseded", 3: "deployed"}
    assert release.get("ConfigMap", "settings")["data"] == {"colour": "red"}
    assert release.get("ConfigMap", "first")
    assert release.get("ConfigMap", "second") is None

    release.run("uninstall", "--wait")
    assert release.statuses() == {}
    assert release.get("Deployment", "web") is None
    assert kube.list("Lease", release.namespace) == []
    assert "not installed" in release.run("uninstall").stdout


def test_unchanged_release_gets_no_write_even_with_generated_certificates(release, audit):
    release.chart(CERTIFICATE, deployment("web"), hook(config_map("note"), "pre-install,pre-upgrade"))
    release.upgrade("--wait")
    mark = audit.mark()
    assert release.upgrade("--wait")["action"] == "unchanged"
    assert release.upgrade("--dry-run")["changes"] == []
    assert audit.writes(since=mark, namespace=release.namespace) == []


def test_deleted_and_edited_objects_are_repaired_from_the_stored_manifest(release, kube):
    release.chart(CERTIFICATE, SETTINGS, values={"colour": "red"}).upgrade()
    certificate = release.get("Secret", "tls")["data"]
    kube.delete("Secret", "tls", release.namespace)
    kube.patch("ConfigMap", "settings", release.namespace, {"data": {"colour": "blue", "theirs": "x"}})

    assert len(release.upgrade("--dry-run")["changes"]) == 2
    assert release.upgrade()["action"] == "repaired"
    assert release.statuses() == {1: "deployed"}
    assert release.get("Secret", "tls")["data"] == certificate
    assert release.get("ConfigMap", "settings")["data"] == {"colour": "red", "theirs": "x"}


def test_a_job_that_cleaned_up_after_itself_is_not_run_again(release):
    release.chart(job("once", ttlSecondsAfterFinished=0)).upgrade("--wait", "--wait-for-jobs")
    wait_for(lambda: release.get("Job", "once") is None, "the Job to expire")
    assert release.upgrade("--wait", "--wait-for-jobs")["action"] == "unchanged"


def test_labels_change_without_a_revision(release):
    release.chart(config_map("a")).upgrade("--labels", "team=a,tier=1")
    assert release.upgrade("--labels", "team=b,tier=null")["labels"] == {"team": "b"}
    assert release.statuses() == {1: "deployed"}
    assert "reserved" in release.refused("--labels", "owner=me")


def test_values_are_never_reused_and_large_numbers_are_flagged(release, tmp_path):
    child = {
        "charts/child/Chart.yaml": {"apiVersion": "v2", "name": "child", "version": "1.0.0"},
        "charts/child/values.yaml": {"keep": "a", "drop": "b"},
        "charts/child/templates/a.yaml": config_map("child", keys="{{ keys .Values | sortAlpha }}"),
    }
    release.chart(SETTINGS, values={"colour": "default"}, files=child)
    (tmp_path / "values.yaml").write_text("colour: 123456789012\nchild: {drop: null}\n")
    outcome = release.upgrade("-f", str(tmp_path / "values.yaml"))
    assert release.get("ConfigMap", "settings")["data"] == {"colour": "1.23456789012e+11"}
    assert release.get("ConfigMap", "child")["data"] == {"keys": "[global keep]"}
    assert any("colour" in warning for warning in outcome["warnings"])
    assert "123456789012" not in str(outcome)

    release.upgrade()
    assert release.get("ConfigMap", "settings")["data"] == {"colour": "default"}


def test_history_is_limited(release):
    release.chart(SETTINGS)
    for colour in "abcd":
        release.upgrade("--set", f"colour={colour}", "--history-max", "2")
    assert release.statuses() == {3: "superseded", 4: "deployed"}
    assert "no revision 1" in release.run("rollback", "1", check=False).stderr


def test_hooks_run_by_weight_and_are_deleted_by_policy(release, audit):
    release.chart(
        config_map("main"),
        hook(job("late"), "pre-install", weight=5, delete="hook-succeeded"),
        hook(config_map("b-early"), "pre-install,pre-upgrade", weight=-1),
        hook(config_map("a-early"), "pre-install", weight=-1),
        hook(config_map("check"), "test"),
        *(
            hook(config_map(event), event)
            for event in ("post-install", "post-upgrade", "pre-rollback", "post-rollback", "pre-delete", "post-delete")
        ),
    )
    mark = audit.mark()
    release.upgrade()
    assert release.get("Job", "late") is None
    ran = {h["name"] for h in decode_record(release.secrets()[0])["hooks"] if h["last_run"]["phase"] == "Succeeded"}
    assert ran == {"a-early", "b-early", "late", "post-install"}
    release.upgrade("--set", "a=1")
    release.upgrade("--set", "a=2", "--no-hooks")
    release.run("rollback")
    release.run("uninstall")
    assert creations(audit, mark, release.namespace, "configmaps", "jobs") == [
        *("a-early", "b-early", "late", "main", "post-install"),
        *("b-early", "post-upgrade", "pre-rollback", "post-rollback", "pre-delete", "post-delete"),
    ]


def test_a_failed_install_hook_stops_the_install_and_runs_again_on_retry(release):
    release.chart(
        config_map("main"),
        hook(config_map("support"), "pre-install", weight=-1, delete="hook-succeeded"),
        hook(job("migrate", {"exit-code": "{{ .Values.code }}"}), "pre-install", delete="hook-failed"),
    )
    message = release.refused("--set", "code=1")
    assert "pre-install" in message and "migrate" in message
    assert release.statuses() == {1: "failed"}
    assert [release.get("ConfigMap", "main"), release.get("ConfigMap", "support"), release.get("Job", "migrate")] == [
        None
    ] * 3

    assert release.upgrade("--set", "code=0")["action"] == "installed"
    assert release.get("Job", "migrate")["status"]["succeeded"] == 1


def test_kept_objects_outlive_upgrade_and_uninstall(release):
    keep = {"helm.sh/resource-policy": "keep"}
    release.chart(config_map("dropped", keep), config_map("kept", keep), config_map("plain")).upgrade()
    release.chart(config_map("kept", keep), config_map("plain")).upgrade()
    assert "kept" in release.run("uninstall", "--keep-history").stdout
    assert release.get("ConfigMap", "dropped") and release.get("ConfigMap", "kept")
    assert release.get("ConfigMap", "plain") is None
    assert release.statuses() == {1: "superseded", 2: "uninstalled"}
    assert release.upgrade()["action"] == "installed"


def test_another_owners_object_is_adopted_only_on_request(release, kube, gco):
    kube.create(config_map("shared", a="theirs") | {"metadata": {"name": "shared", "namespace": release.namespace}})
    uid = release.uid("ConfigMap", "shared")
    release.chart(config_map("shared", a="ours"))
    assert "--take-ownership" in release.refused()
    assert release.statuses() == {}

    release.upgrade("--take-ownership")
    assert release.get("ConfigMap", "shared")["data"] == {"a": "ours"}
    gco("helm", "install", "rival", str(release.folder), "-n", release.namespace, "--take-ownership")
    assert "rival" in release.refused()
    release.run("uninstall")
    assert release.uid("ConfigMap", "shared") == uid


def test_a_hook_does_not_replace_another_owners_object(release, kube):
    kube.apply(config_map("theirs", a="1"), release.namespace)
    assert "--take-ownership" in release.chart(hook(config_map("theirs"), "pre-install")).refused()
    assert release.get("ConfigMap", "theirs")["data"] == {"a": "1"}


def test_crd_policies_create_upgrade_and_skip(release, kube, group):
    release.chart(widget(group, "w", size="s"), crds=[widget_crd(group)])
    assert "Widget" in release.refused("--skip-crds")
    assert release.statuses() == {}
    release.upgrade()

    release.chart(widget(group, "w", size="s", shape="round"), crds=[widget_crd(group, ("size", "shape"))])
    assert "spec.shape is left out" in release.upgrade()["warnings"][0]
    # Once the schema is published, the dropped field is no drift. The upgrade must apply it all the same.
    wait_for(lambda: f"apis/{group}/v1" in str(kube.request("GET", "/openapi/v3")), "the published schema")
    assert release.upgrade()["action"] == "unchanged"
    release.upgrade("--crds", "upgrade")
    assert release.get(f"Widget.{group}", "w")["spec"] == {"size": "s", "shape": "round"}

    release.run("uninstall")
    assert release.get(f"Widget.{group}", "w") is None
    assert kube.get("CustomResourceDefinition", f"widgets.{group}")


def test_an_oversized_record_is_refused_before_any_change(release, audit, group):
    release.chart(config_map("a"), crds=[widget_crd(group)], files={"blob.bin": random.Random(0).randbytes(1_200_000)})
    mark = audit.mark()
    message = release.refused()
    assert "blob.bin" in message and "1048576" in message
    assert int(re.search(r"would take (\d+) bytes", message)[1]) > 1_200_000
    assert audit.writes(since=mark) == []


def test_lookup_reads_the_cluster_and_a_plan_masks_secrets(release, kube, audit):
    kube.apply(config_map("source", value="found"), release.namespace)
    looked_up = '{{ (lookup "v1" "ConfigMap" .Release.Namespace "source").data.value }}'
    secret = resource("v1", "Secret", "login", stringData={"password": "{{ .Values.password }}"})
    release.chart(secret, config_map("old")).upgrade("--set", "password=first-marker")

    release.chart(secret, config_map("copy", value=looked_up))
    mark = audit.mark()
    plan = release.upgrade("--dry-run", "--set", "password=second-marker")
    assert audit.writes(since=mark, namespace=release.namespace) == []
    assert sorted(change["action"] for change in plan["changes"]) == ["created", "deleted", "updated"]
    assert "found" in str(plan)
    for marker in ("first-marker", "second-marker"):
        assert marker not in str(plan) and base64.b64encode(marker.encode()).decode() not in str(plan)


def test_a_failed_atomic_upgrade_is_rolled_back_and_an_install_removed(release):
    broken = resource("v1", "Service", "broken", spec={"ports": [{"port": 0}]})
    assert "uninstalled" in release.chart(SETTINGS, broken).refused("--atomic", "--set", "colour=red")
    assert release.statuses() == {}
    assert release.get("ConfigMap", "settings") is None

    release.chart(SETTINGS).upgrade("--set", "colour=red")
    message = release.chart(SETTINGS, config_map("extra"), broken).refused("--atomic", "--set", "colour=blue")
    assert "rolled back" in message and "broken" in message
    assert release.statuses() == {1: "superseded", 2: "failed", 3: "deployed"}
    assert release.get("ConfigMap", "settings")["data"] == {"colour": "red"}
    assert release.get("ConfigMap", "extra") is None


def test_bad_input_changes_nothing(release, gco, audit):
    mark = audit.mark()
    assert "metadata.name" in release.chart("apiVersion: v1\nkind: ConfigMap\n").refused()
    chart = str(release.chart(config_map("a")).folder)
    assert "release name" in gco("helm", "install", "Bad_Name", chart, check=False).stderr
    assert "--create-namespace" in gco("helm", "install", "app", chart, "-n", "nowhere", check=False).stderr
    assert "--install" in gco("helm", "upgrade", "app", chart, "-n", release.namespace, check=False).stderr
    assert [write for write in audit.writes(since=mark) if write.code < 300] == []
