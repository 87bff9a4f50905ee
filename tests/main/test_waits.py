"""Waits end when no controller has anything left to do, and go on while something is broken."""

import json
import signal

import pytest

from bed import wait_for
from bed.control_plane import write_kubeconfig
from releases import deployment, hook, job, pod_template, resource
from safety import claim

pytest_plugins = ["safety"]

BROKEN = "example.test/does-not-exist:1"
IGNORED = {"bed.gco.dev/ignore": "true"}
# The time is up at once, so the message names all that is not ready.
BRIEFLY = ("--validation-timeout", "1s")


def workload(kind, name, pod=None, **spec):
    body = deployment(name, **(pod or {}))
    return {**body, "kind": kind, "spec": {**body["spec"], **spec}}


def service(name, app=None):
    return resource("v1", "Service", name, spec={"selector": {"app": app or name}, "ports": [{"port": 80}]})


def budget(name, least):
    spec = {"minAvailable": least, "selector": {"matchLabels": {"app": name}}}
    return resource("policy/v1", "PodDisruptionBudget", name, spec=spec)


def ingress(name, annotations=None, **spec):
    spec["defaultBackend"] = {"service": {"name": name, "port": {"number": 80}}}
    return resource("networking.k8s.io/v1", "Ingress", name, {**IGNORED, **(annotations or {})}, spec=spec)


def mounting(name):
    return {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]}


def pod(name, steer=None):
    template = pod_template(steer=steer, restartPolicy="Never")
    return resource("v1", "Pod", name, template["metadata"].get("annotations"), spec=template["spec"])


@pytest.fixture
def lazy_class(kube, name):
    """Its volumes are made for the first pod that mounts them."""
    fields = {"provisioner": "example.test/disk", "volumeBindingMode": "WaitForFirstConsumer"}
    kube.create(resource("storage.k8s.io/v1", "StorageClass", name, **fields))
    yield name
    kube.delete("StorageClass", name)


def test_what_nothing_uses_or_runs_passes_the_wait_and_validation(local, lazy_class):
    local.chart(
        "app",
        claim("spare", storageClassName=lazy_class),
        workload("Deployment", "zero", mounting("spare"), replicas=0),
        service("zero"),
        budget("zero", 1),
        service("nobody"),
        workload("Deployment", "paused", paused=True),
        service("paused"),
        workload("DaemonSet", "nowhere", {"nodeSelector": {"no": "node"}}),
        service("nowhere"),
        deployment("one"),
        budget("one", 2),
        job("suspended", suspend=True, ttlSecondsAfterFinished=60),
        job("brief", ttlSecondsAfterFinished=0),
        pod("finished"),
        ingress("unserved", ingressClassName="absent"),
        wait=True,
        wait_for_jobs=True,
        wait_timeout="40s",
    )
    local.chart("off", enabled=False)
    local.manifest("job.yaml", job("manifest", ttlSecondsAfterFinished=0))
    rows = local.install("--validation-timeout", "40s")
    assert rows["helm-validation"]["message"] == "validated 1/1 releases and 15/15 resources"
    assert rows["manifest-validation"]["message"] == "validated=1 expected=1"
    assert local.get("PersistentVolumeClaim", "spare")["status"]["phase"] == "Pending"


def test_pods_that_an_update_leaves_alone_are_not_awaited(local):
    def chart(image, paused):
        pod, on_delete = {"image": image}, {"type": "OnDelete"}
        local.chart(
            "app",
            workload("Deployment", "paused", pod, paused=paused),
            workload("DaemonSet", "agent", pod, updateStrategy=on_delete),
            workload("StatefulSet", "manual", pod, updateStrategy=on_delete),
            workload("StatefulSet", "canary", pod, replicas=2, updateStrategy={"rollingUpdate": {"partition": 1}}),
            wait=True,
            wait_timeout="40s",
        )
        local.install("--validation-timeout", "40s")

    chart("old", paused=False)
    chart("new", paused=True)
    pods = {each["metadata"]["name"]: each["spec"]["containers"][0] for each in local.kube.list("Pod", local.namespace)}
    assert len(pods) == 5 and [name for name, main in pods.items() if main["image"] == "new"] == ["canary-1"]


def test_what_is_broken_is_still_not_ready_unless_the_entry_exempts_it(local, lazy_class):
    local.chart(
        "app",
        deployment("web", image=BROKEN),
        service("web"),
        # The server refuses its pods, so only the workload shows that the claim and the Service are in use.
        deployment("refused", serviceAccountName="nobody", **mounting("used")),
        service("refused"),
        claim("used", storageClassName=lazy_class),
        claim("classless", storageClassName="absent"),
        ingress("legacy", {"kubernetes.io/ingress.class": "alb"}),
    )
    entry, place = local.entries["app"], local.namespace
    for exempt, named in [
        (["Deployment/*", "Ingress/*", "PersistentVolumeClaim/*"], ["Service/refused", "Service/web"]),
        (
            ["deployment/*", "Service/web", f"Service/{place}/refused"],
            ["PersistentVolumeClaim/used", "PersistentVolumeClaim/classless", "Ingress/legacy"],
        ),
    ]:
        entry["skip_validation"] = exempt
        message = local.fails(*BRIEFLY)
        assert all(f"{each.replace('/', f'/{place}/')} is not ready" in message for each in named), message
        assert "Deployment/" not in message

    entry["skip_validation"] += ["PersistentVolumeClaim/*", "Ingress/legasy"]
    assert "did you mean `Ingress/legacy`?" in local.fails()
    entry["skip_validation"][-1] = "Ingress/legacy"
    assert local.install(*BRIEFLY)["helm-validation"]["message"].endswith("; skipped 7")


def test_bad_settings_are_refused_before_anything_changes(local):
    local.chart("app", deployment("web"), skip_validation=["web"])
    assert "app.skip_validation: expected Kind/name" in local.fails()
    local.chart("app", deployment("web"), wait_for_jobs=True)
    assert "`wait_for_jobs` has no effect with `wait: false`" in local.fails()
    local.chart("app", deployment("web"))
    assert "--validation-timeout: expected seconds" in local.fails("--validation-timeout", "soon")
    assert local.releases() == set()


def test_a_namespace_admin_who_cannot_read_classes_is_not_kept_waiting(release, bed, kubectl, lazy_class, tmp_path):
    place = ("-n", release.namespace)
    kubectl("create", "serviceaccount", "me", *place)
    kubectl("create", "rolebinding", "me", "--clusterrole=admin", f"--serviceaccount={release.namespace}:me", *place)
    token = kubectl("create", "token", "me", *place).stdout.strip()
    write_kubeconfig(tmp_path / "tenant", bed.api_url, bed.pki / "ca.crt", {"token": token})
    env = {"KUBECONFIG": tmp_path / "tenant"}
    assert "Forbidden" in kubectl("get", "storageclass", lazy_class, env=env, check=False).stderr

    release.chart(claim("spare", storageClassName=lazy_class), claim("classless", storageClassName="absent"))
    done = release.gco("helm", *release.upgrade_args("--wait", "--timeout", "1s"), env=env, check=False)
    assert "classless is not ready" in done.stderr
    release.chart(claim("spare", storageClassName=lazy_class))
    release.gco("helm", *release.upgrade_args("--wait", "--timeout", "40s"), env=env)


def test_an_entry_waits_for_jobs_on_request(local):
    local.chart("app", job("migrate", steer={"run-time": "0.5", "exit-code": "1"}), wait=True, wait_for_jobs=True)
    assert "revision 1 of release" in local.fails()


def test_chart_tests_run_after_a_change_and_until_they_pass(local):
    def exit_with(code):
        probe = hook(pod("probe", steer={"exit-code": "{{ .Values.code }}", "hold": "hold"}), "test")
        local.chart("app", json.dumps(probe), test=True, values={"code": code})

    def helm_says():
        status = local.helm.json("status", "app", "-n", local.namespace, "-o", "json")
        return status["version"], status["info"]["status"], status["hooks"][0]["last_run"]["phase"]

    exit_with(1)
    assert "revision 1 is deployed, but failed its test hook" in local.fails()
    failed = local.uid("Pod", "probe")
    assert "exited with 1" in local.fails()
    assert local.uid("Pod", "probe") != failed and helm_says() == (1, "deployed", "Failed")

    exit_with(0)
    failed = local.uid("Pod", "probe")
    local.kube.create(resource("v1", "ConfigMap", "hold"), local.namespace)
    worker = local.gco.start(*local.arguments("install", "--yes"), cwd=local.folder)
    wait_for(lambda: local.uid("Pod", "probe") not in (failed, None), "the test's pod")
    worker.send_signal(signal.SIGINT)
    assert worker.wait(60) == 1
    local.kube.delete("ConfigMap", "hold", local.namespace)
    assert local.install()["app"]["message"] == "unchanged: app 1.0.0, revision 2; 1 test passed"
    passed = local.uid("Pod", "probe")
    assert local.install()["app"]["message"] == "unchanged: app 1.0.0, revision 2"
    assert local.uid("Pod", "probe") == passed and helm_says() == (2, "deployed", "Succeeded")
