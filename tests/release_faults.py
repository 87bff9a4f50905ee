"""One release of a chart with CRDs, hooks and finalizers, whose every operation can be disturbed and retried."""

import collections
import contextlib
import json
import threading
import uuid

from bed import wait_for
from bed.kube import ApiError, Kube
from releases import Release, config_map, deployment, hook, job, resource, widget, widget_crd

OPERATIONS = ("install", "upgrade", "uninstall")
FINALIZER = "example.test/cleanup"
KINDS = ("ConfigMap", "Secret", "Deployment", "Job", "Lease")


class Scenario:
    """Everything before `operation` is done without faults. Each scenario has its own namespace and API group."""

    def __init__(self, bed, gco, kube, audit, folder, operation):
        self.bed, self.kube, self.audit, self.operation = bed, kube, audit, operation
        self.name = f"fault-{uuid.uuid4().hex[:10]}"
        self.group = f"{self.name}.example.test"
        self.release = Release(gco, kube, self.name, folder)
        self.done = threading.Event()
        self.controller = threading.Thread(target=self.clear_finalizers)

    def __enter__(self):
        self.kube.create(resource("v1", "Namespace", self.name))
        lookalike = config_map("theirs", {"meta.helm.sh/release-name": "other"}, owner="someone else")
        lookalike["metadata"]["labels"] = {"app.kubernetes.io/managed-by": "Helm"}
        self.theirs = self.kube.apply(lookalike, self.name)
        self.controller.start()
        self.write_chart(1)
        if self.operation != "install":
            self.release.upgrade("--no-hooks")
        if self.operation == "upgrade":
            self.write_chart(2)
        self.mark = self.audit.mark()
        return self

    def __exit__(self, *_):
        self.done.set()
        self.controller.join()
        with contextlib.suppress(ApiError, LookupError):
            self.kube.patch(f"Widget.{self.group}", "w", self.name, {"metadata": {"finalizers": None}})
        self.kube.delete("CustomResourceDefinition", f"widgets.{self.group}")
        self.kube.delete("Namespace", self.name)

    def write_chart(self, version):
        fields = {"size": "s", **({"shape": "round"} if version > 1 else {})}
        guarded = widget(self.group, "w", **fields)
        guarded["metadata"]["finalizers"] = [FINALIZER]
        self.release.chart(
            config_map("settings", version=str(version)),
            config_map(f"only-in-{version}"),
            config_map("kept", {"helm.sh/resource-policy": "keep"}),
            deployment("controller", image=f"example.test/app:{version}"),
            guarded,
            hook(config_map("script"), "pre-install,pre-upgrade,pre-delete", weight=-1),
            hook(job("prepare"), "pre-install,pre-upgrade,pre-delete", delete="hook-succeeded"),
            hook(job("announce", ttlSecondsAfterFinished=0), "post-install,post-upgrade,post-delete"),
            crds=[widget_crd(self.group, tuple(fields))],
            version=f"{version}.0.0",
        )

    def clear_finalizers(self):
        """The chart's controller, which works only while its Deployment exists."""
        kube, path = Kube(self.bed), f"/apis/{self.group}/v1/namespaces/{self.name}/widgets/w"
        while self.operation == "uninstall" and not self.done.wait(0.1):
            with contextlib.suppress(ApiError):
                going = "deletionTimestamp" in kube.request("GET", path)["metadata"]
                if going and kube.get("Deployment", "controller", self.name):
                    kube.request("PATCH", path, {"metadata": {"finalizers": None}}, "application/merge-patch+json")

    def start(self, kubeconfig):
        flags = ("--wait", "--timeout", "120s", "--kubeconfig", kubeconfig)
        if self.operation == "uninstall":
            return self.release.gco.start("helm", "uninstall", self.release.name, "-n", self.name, *flags)
        return self.release.start("--crds", "upgrade", *flags)

    def finish(self, kubeconfig):
        """Two 401s in a row end a command, which must leave its work for the next one to continue."""
        for _ in range(10):
            worker = self.start(kubeconfig)
            _, errors = worker.communicate(timeout=300)
            if "does not accept these credentials" not in errors:
                break
            self.release.expire_leases()
        assert worker.returncode == 0, errors

    def finish_despite(self, proxy, seed, rate):
        proxy.reset()
        proxy.schedule(seed, rate=rate)
        self.finish(proxy.kubeconfig)
        # A worker spends only seconds on releasing its Lease, and then leaves it to expire.
        _, last_failed = proxy.injected[-1]
        if "/leases/" in last_failed.path:
            self.release.expire_leases()

    def kill_after(self, proxy, count):
        """Kills a worker once its nth write has landed, and retries. False if it made fewer writes."""
        proxy.reset()
        started = threading.Event()

        def kill():
            started.wait()
            worker.kill()

        proxy.after_write(count, kill)
        worker = self.start(proxy.kubeconfig)
        started.set()
        _, errors = worker.communicate(timeout=300)
        assert worker.returncode in (0, -9), errors
        self.release.expire_leases()
        self.finish(self.bed.kubeconfig)
        return worker.returncode != 0

    def end_state(self):
        """What must not depend on faults, with this scenario's names taken out."""
        assert self.release.get("ConfigMap", "theirs") == self.theirs
        wait_for(lambda: self.release.get("Job", "announce") is None, "the hook's time to live to take effect")
        objects = {}
        for kind in KINDS:
            for live in self.kube.list(kind, self.name):
                objects[f"{kind}/{live['metadata']['name']}"] = essence(live)
        for live in self.kube.request("GET", f"/apis/{self.group}/v1/namespaces/{self.name}/widgets")["items"]:
            objects["Widget"] = essence(live)
        objects.pop("ConfigMap/kube-root-ca.crt", None)
        writes = self.audit.writes(since=self.mark, namespace=self.name)
        created = collections.Counter(write.name for write in writes if write.code == 201)
        state = {
            "objects": objects,
            "crd": self.kube.get("CustomResourceDefinition", f"widgets.{self.group}")["spec"],
            "revisions": self.release.statuses(),
            "hook runs": {name: created[name] for name in ("script", "prepare", "announce")},
        }
        return json.loads(json.dumps(state).replace(self.name, "NAME"))


def essence(live):
    metadata = live["metadata"]
    labels = {key: value for key, value in metadata.get("labels", {}).items() if not key.endswith("At")}
    annotations = metadata.get("annotations", {})
    if live.get("type") == "helm.sh/release.v1":
        return {"labels": labels, "annotations": sorted(annotations)}
    return {"labels": labels, "annotations": annotations, "data": live.get("data"), "spec": live.get("spec")}


def undisturbed(scenario, proxy, operation):
    """The end state of a run without faults, and how many writes it takes."""
    with scenario(operation) as run:
        proxy.reset()
        run.finish(proxy.kubeconfig)
        state = run.end_state()
    assert state["hook runs"] == {"script": 1, "prepare": 1, "announce": 1}
    assert list(state["revisions"].values())[-1:] == ([] if operation == "uninstall" else ["deployed"])
    return state, len(proxy.writes)
