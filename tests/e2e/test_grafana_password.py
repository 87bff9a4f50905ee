"""The job that rotates Grafana's password, with the real API server and curl."""

from collections.abc import Iterator
from contextlib import closing

import pytest

from bed import paths, wait_for
from grafana import NAME, NAMESPACE, Grafana, run_job, stored

FIRST = 'a "first" \\ password'


@pytest.fixture
def grafana(kube) -> Iterator[Grafana]:
    kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}})
    wait_for(lambda: kube.get("ServiceAccount", "default", NAMESPACE), "the default service account")
    text = (paths.ROOT / "manifests/post-helm-grafana-password.yaml").read_text()
    kube.apply(text.replace("{{GRAFANA_ADMIN_PASSWORD_ROTATION_SCHEDULE}}", "0 0 29 2 *"))
    admin = {"admin-user": "admin", "admin-password": FIRST}
    kube.create({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": NAME}, "stringData": admin}, NAMESPACE)
    for app in ("grafana", "prometheus"):
        labels = {"app.kubernetes.io/name": app, "app.kubernetes.io/instance": "kube-prometheus-stack"}
        spec = {"containers": [{"name": app, "image": app}]}
        kube.create(
            {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": app, "labels": labels}, "spec": spec}, NAMESPACE
        )
    with closing(Grafana(FIRST)) as server:
        yield server
    kube.delete("Namespace", NAMESPACE)
    wait_for(lambda: not kube.get("Namespace", NAMESPACE), "the namespace to go")


def test_the_secret_always_holds_the_password_that_works(bed, kube, grafana):
    def pods() -> list[str]:
        return [pod["metadata"]["name"] for pod in kube.list("Pod", NAMESPACE)]

    # Someone has changed it in Grafana.
    grafana.password = "theirs"
    assert run_job(bed, grafana).returncode != 0
    assert (grafana.password, stored(kube)["admin-password"]) == ("theirs", FIRST)

    # The attempt ends after Grafana has taken the new one.
    grafana.password, grafana.unanswered = FIRST, "GET"
    failed = run_job(bed, grafana)
    second = grafana.password
    assert failed.returncode != 0 and second != FIRST
    assert (stored(kube)["next-password"], pods()) == (second, ["grafana", "prometheus"])

    grafana.unanswered = ""
    resumed = run_job(bed, grafana)
    assert resumed.returncode == 0, resumed.stderr
    assert (grafana.password, stored(kube)) == (second, {"admin-user": "admin", "admin-password": second})
    wait_for(lambda: pods() == ["prometheus"], "Grafana's pod to go")

    again = run_job(bed, grafana)
    assert (again.returncode, again.stderr) == (0, "")
    assert stored(kube)["admin-password"] == grafana.password != second
    assert second not in "".join(run.stdout + run.stderr for run in (failed, resumed, again))
