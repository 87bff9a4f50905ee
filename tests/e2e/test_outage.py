"""The API server is away for longer than a Lease lasts. One outage serves every worker, since it takes real time."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

from bed import wait_for
from bed.kubectl_provider import CHART, Resource
from releases import Release, config_map, deployment, hook, job
from safety import Project

pytest_plugins = ["safety"]

HELD = {"hold": "hold"}


class Named(Release):
    def __init__(self, release, name):
        super().__init__(release.gco, release.kube, release.namespace, release.folder.parent / name)
        self.name = name


def test_workers_go_on_after_an_outage_unless_another_took_their_place(
    local: Project, release, proxy, kube, charts, lambdas, responses
):
    namespace, env = local.namespace, {"KUBECONFIG": proxy.kubeconfig}
    upgraded, removed, overtaken = (Named(release, name) for name in ("upgraded", "removed", "overtaken"))
    removed.chart(hook(job("farewell", steer=HELD), "pre-delete"), config_map("removed")).upgrade()
    upgraded.chart(deployment("upgraded", steer=HELD))
    overtaken.chart(deployment("overtaken", steer=HELD), hook(config_map("stale"), "post-install"))
    for name in ("first", "evicted"):
        local.chart(name, deployment(name, steer=HELD), wait=True, depends_on=[])
    local.chart("second", config_map("second"), depends_on=["first"])
    charts.add_files(namespace, "1.0.0", {"templates/web.yaml": json.dumps(deployment("provided", steer=HELD))})
    resource = Resource(lambdas("kubectl-provider"), responses, proxy.cluster_name, CHART)
    release.hold("hold")

    with contextlib.ExitStack() as stack:
        pool = stack.enter_context(ThreadPoolExecutor())
        # Whatever fails, no worker is left waiting.
        stack.callback(proxy.reset)
        stack.callback(release.let_go, "hold")

        def start(*arguments, **options):
            return pool.submit(local.gco, *arguments, env=env, check=False, timeout=150, **options)

        workers = [
            start(*local.arguments("install", "--yes"), cwd=local.folder),
            start("helm", *upgraded.upgrade_args("--wait")),
            start("helm", "uninstall", "removed", "-n", namespace),
        ]
        loser = start("helm", *overtaken.upgrade_args("--wait"))
        properties = {
            "Release": "provided",
            "Repository": charts.url,
            "Chart": namespace,
            "Namespace": namespace,
            "Wait": "true",
        }
        provided = pool.submit(resource.create, properties)
        wait_for(lambda: len(kube.list("Pod", namespace)) == 6, "every worker's pod")

        proxy.inject(lambda _: "drop")
        release.let_go("hold")
        # This waits for the first worker's Lease to expire, and takes it.
        overtaken.chart(config_map("newer")).upgrade()
        kube.delete("Lease", f"gco.{local.name}.evicted", "kube-system")
        proxy.reset()

        for worker in workers:
            done = worker.result(timeout=40)
            assert done.returncode == 0, done.stderr
        assert provided.result(timeout=40)["Data"]["Revision"] == "1"
        assert "this worker stopped writing" in loser.result(timeout=40).stderr

    assert upgraded.statuses() == Named(release, "first").statuses() == Named(release, "evicted").statuses()
    assert upgraded.statuses() == {1: "deployed"} and local.get("ConfigMap", "second")
    assert removed.statuses() == {} and not local.get("ConfigMap", "removed")
    assert overtaken.statuses() == {1: "failed", 2: "deployed"} and not local.get("ConfigMap", "stale")
