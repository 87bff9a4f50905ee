"""Releases pass between gco, Helm 3 and Helm 4 in both directions."""

import pytest
import yaml

from releases import config_map, deployment, hook, resource

SETTINGS = """
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {{ toJson .Values.data }}
"""
SERVICE = resource("v1", "Service", "web", spec={"selector": {"app": "web"}, "ports": [{"port": 80}]})


@pytest.fixture(params=["helm3", "helm"])
def any_helm(request):
    return request.getfixturevalue(request.param)


def test_helm_3_installs_we_upgrade_helm_4_rolls_back_we_uninstall(release, helm3, helm):
    release.chart(SETTINGS, SERVICE, deployment("web"), hook(config_map("note"), "pre-install,pre-upgrade"))
    helm3(*release.upgrade_args("--set", "data.a=x,data.b=y", "--wait"))
    pods, service = release.pods("web"), release.get("Service", "web")["spec"]

    assert release.upgrade("--set", "data.a=z", "--wait")["revision"] == 2
    assert release.get("ConfigMap", "settings")["data"] == {"a": "z"}
    assert (release.pods("web"), release.get("Service", "web")["spec"]) == (pods, service)

    helm("rollback", release.name, "1", "-n", release.namespace)
    assert release.get("ConfigMap", "settings")["data"] == {"a": "x", "b": "y"}
    assert release.upgrade("--set", "data.a=x,data.b=y")["action"] == "unchanged"

    release.run("uninstall", "--wait")
    assert helm.json("list", "-n", release.namespace, "-o", "json") == []
    assert release.get("Deployment", "web") is None


def test_helm_reads_upgrades_and_uninstalls_our_release(release, any_helm):
    notes = {"templates/NOTES.txt": "Hello {{ .Release.Name }}"}
    release.chart(SETTINGS, deployment("web"), hook(config_map("bye"), "pre-delete"), files=notes, appVersion="7")
    release.upgrade("--set", "data.a=x")
    release.upgrade("--set", "data.a=y,count=3", "--labels", "team=a", "--wait")
    pods = release.pods("web")
    target = (release.name, "-n", release.namespace)

    (listed,) = any_helm.json("list", "-n", release.namespace, "-l", "team=a", "-o", "json")
    assert [listed[key] for key in ("revision", "status", "chart", "app_version")] == [
        "2",
        "deployed",
        "sample-1.0.0",
        "7",
    ]
    assert "Hello app" in any_helm("status", *target).stdout
    history = any_helm.json("history", *target, "-o", "json")
    assert [(row["status"], row["description"]) for row in history] == [
        ("superseded", "Install complete"),
        ("deployed", "Upgrade complete"),
    ]
    assert any_helm.json("get", "values", *target, "-o", "json") == {"data": {"a": "y"}, "count": 3}
    manifest = yaml.safe_load_all(any_helm("get", "manifest", *target).stdout)
    assert [item["kind"] for item in manifest if item] == ["ConfigMap", "Deployment"]

    any_helm(*release.upgrade_args("--set", "data.b=z"))
    assert release.get("ConfigMap", "settings")["data"] == {"b": "z"}
    assert release.pods("web") == pods
    assert [row["status"] for row in release.gco.json("helm", "history", *target, "-o", "json")][-1] == "deployed"
    any_helm("uninstall", *target)
    assert release.get("ConfigMap", "bye")
    assert release.get("Deployment", "web") is None
    assert release.statuses() == {}


def test_taking_over_an_unchanged_release_restarts_no_pod(release, any_helm, audit):
    restless = deployment("web")
    restless["spec"]["template"]["metadata"]["annotations"] = {
        "roll": "{{ randAlphaNum 12 }}",
        "password": '{{ (lookup "v1" "Service" .Release.Namespace "web").kind | default (randAlphaNum 12) }}',
    }
    release.chart(restless, SERVICE, SETTINGS)
    any_helm(*release.upgrade_args("--set", "data.a=x", "--wait"))
    mark = audit.mark()
    assert release.upgrade("--set", "data.a=x", "--wait")["action"] == "unchanged"
    assert audit.writes(since=mark, namespace=release.namespace) == []

    release.chart(restless, SERVICE, SETTINGS, config_map("added"))
    assert release.upgrade("--set", "data.a=x")["action"] == "upgraded"


def test_a_helm_3_release_is_unchanged_though_helm_4_renders_it_differently(release, helm3):
    """Helm 3 trims the end of each document, and keeps the nulls of the chart's default values."""
    script = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: script}\ndata:\n  run: |\n    true  \n      \n"
    restless = deployment("web")
    restless["spec"]["template"]["metadata"]["annotations"] = {
        "roll": "{{ randAlphaNum 12 }}",
        "checksum": "{{ toJson .Values | sha256sum }}",
    }
    release.chart(script, restless, values={"unset": None, "nested": {"unset": None}, "count": 1})
    helm3(*release.upgrade_args())
    assert release.upgrade()["action"] == "unchanged"
    assert release.upgrade("--set", "count=2")["action"] == "upgraded"
