"""Releases on clusters with dead webhooks, dead APIs and vendor versions, and with values from AWS."""

import contextlib
import signal

import yaml

from bed import wait_for
from bed.kube import ApiError
from bed.proxy import FaultProxy
from releases import config_map, deployment, resource

SERVICE = resource("v1", "Service", "web", spec={"ports": [{"port": 80}]})


class EksVersionProxy(FaultProxy):
    def _respond(self, exchange):
        if exchange.path.rstrip("/?") == "/version":
            exchange.reply(200, {"major": "1", "minor": "33+", "gitVersion": "v1.33.1-eks-abc1234"})
        else:
            super()._respond(exchange)


def test_a_vendor_suffix_does_not_fail_the_kube_version_check(release, bed):
    seen = config_map("seen", version="{{ .Capabilities.KubeVersion.Version }}")
    with contextlib.closing(EksVersionProxy(bed)) as eks:
        assert "kubeVersion" in release.chart(seen, kubeVersion=">=1.34.0").refused("--kubeconfig", eks.kubeconfig)
        release.chart(seen, kubeVersion=">=1.25.0").upgrade("--kubeconfig", eks.kubeconfig)
    assert release.get("ConfigMap", "seen")["data"] == {"version": "v1.33.1-eks-abc1234"}


def test_a_dead_webhook_is_retried_until_the_timeout_and_a_denial_fails_at_once(release, kube, name, audit):
    backend = resource("v1", "Service", "guard", spec={"selector": {"app": "guard"}, "ports": [{"port": 443}]})
    kube.apply(backend, release.namespace)
    webhook = {
        "name": "guard.example.test",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"namespace": release.namespace, "name": "guard"}},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": release.namespace}},
        "objectSelector": {"matchLabels": {"app.kubernetes.io/managed-by": "Helm"}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["services"]}],
    }
    kind = "ValidatingWebhookConfiguration"
    kube.apply(resource("admissionregistration.k8s.io/v1", kind, name, webhooks=[webhook]))
    try:
        probe = {**SERVICE, "metadata": {"name": "probe", "labels": webhook["objectSelector"]["matchLabels"]}}
        wait_for(lambda: is_refused(kube, release.namespace, probe), "the webhook to take effect")
        assert "guard.example.test" in release.chart(SERVICE).refused("--timeout", "1s")

        mark = audit.mark()
        worker = release.start()
        wait_for(lambda: any(e.name == "web" and e.code == 500 for e in audit.events(since=mark)), "a failed call")
        kube.apply(deployment("guard"), release.namespace)
        assert worker.wait(120) == 0
        assert release.statuses() == {1: "failed", 2: "deployed"}

        kube.patch(
            "Service", "guard", release.namespace, {"metadata": {"annotations": {"bed.gco.dev/admission": "deny"}}}
        )
        wait_for(lambda: is_refused(kube, release.namespace, probe), "the webhook to deny")
        message = release.chart(resource("v1", "Service", "other", spec=SERVICE["spec"])).refused()
        assert "denied" in message and "timed out" not in message
    finally:
        kube.delete(kind, name)


def is_refused(kube, namespace, service):
    with contextlib.suppress(ApiError):
        kube.request("POST", f"/api/v1/namespaces/{namespace}/services?dryRun=All", service)
        return False
    return True


def test_a_dead_api_service_does_not_block_an_unrelated_chart(release, kube, name):
    group = f"{name}.example.test"
    spec = {"group": group, "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100}
    spec |= {"insecureSkipTLSVerify": True, "service": {"namespace": release.namespace, "name": "absent"}}
    kube.apply(resource("apiregistration.k8s.io/v1", "APIService", f"v1.{group}", spec=spec))
    try:
        assert release.chart(config_map("a")).upgrade("--wait")["action"] == "installed"
        release.run("uninstall", "--wait")
        assert release.get("ConfigMap", "a") is None
    finally:
        kube.delete("APIService", f"v1.{group}")


def test_secret_references_are_resolved_and_kept_out_of_the_output(release, aws, name, tmp_path):
    aws.client("ssm").put_parameter(Name=f"/{name}", Value="planted-marker", Type="SecureString")
    values = tmp_path / "values.yaml"
    values.write_text(yaml.safe_dump({"token": f"((ssm:/{name}))"}))
    release.chart(config_map("a", token="{{ .Values.token }}"), files={"templates/NOTES.txt": "{{ .Values.token }}"})
    for flags in (("--dry-run", "-o", "json"), ()):
        result = release.gco("helm", *release.upgrade_args("-f", values, *flags))
        assert "planted-marker" not in result.stdout + result.stderr
    assert release.get("ConfigMap", "a")["data"] == {"token": "planted-marker"}
    assert "planted-marker" not in release.chart("{{ fail .Values.token }}").refused("-f", values)
    aws.client("ssm").delete_parameter(Name=f"/{name}")


def test_the_context_gives_the_cluster_and_the_default_namespace(release, bed, gco, tmp_path):
    config = yaml.safe_load(bed.kubeconfig.read_text())
    config["contexts"].append(
        {"name": "shop", "context": config["contexts"][0]["context"] | {"namespace": release.namespace}}
    )
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    flags, env = ("--kube-context", "shop"), {"KUBECONFIG": tmp_path / "config"}
    gco("helm", "install", "app", release.chart(config_map("a")).folder, *flags, env=env)
    assert [row["namespace"] for row in gco.json("helm", "list", *flags, "-o", "json", env=env)] == [release.namespace]
    assert "already" in gco("helm", "install", "app", release.folder, *flags, env=env, check=False).stderr


def test_an_interrupted_command_is_continued_by_running_it_again(release):
    release.chart(deployment("web", steer={"hold": "hold"})).hold("hold")
    worker = release.start("--wait")
    wait_for(lambda: release.get("Deployment", "web"), "the rollout to start")
    worker.send_signal(signal.SIGINT)
    assert "again" in worker.communicate(timeout=60)[1]
    release.let_go("hold")
    assert release.upgrade("--wait")["revision"] == 1
