"""One node whose pods start, finish or fail as their annotations and images say."""

import ipaddress
import itertools
import time
from dataclasses import dataclass, field

from bed.kube import Object
from bed.standins.controller import PREFIX, Manager, deleting, now, place, setting
from bed.state import Bed

NODE = "bed-node"
START_DELAY = PREFIX + "start-delay"
MISSING_IMAGE = "does-not-exist"
# Endpoints may not be on loopback. This range is reserved for benchmarks, and nothing dials it.
POD_NETWORK = ipaddress.ip_network("198.18.0.0/15")
CAPACITY = {"cpu": "10000", "memory": "100Ti", "ephemeral-storage": "100Ti", "pods": "5000"}
CREATING = {"waiting": {"reason": "ContainerCreating"}}


@dataclass
class Progress:
    address: str
    start_at: float
    since: str = field(default_factory=now)
    started: float | None = None
    stop_at: float | None = None
    restarts: int = 0
    reported: object = None


def install(manager: Manager, bed: Bed) -> None:
    labels = {
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/hostname": NODE,
        "topology.kubernetes.io/region": bed.region,
        "topology.kubernetes.io/zone": f"{bed.region}a",
    }
    status = {
        "capacity": CAPACITY,
        "allocatable": CAPACITY,
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady", "lastTransitionTime": now()}],
    }
    node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": NODE, "labels": labels}, "status": status}
    manager.kube.create(node)
    manager.control("Pod", Kubelet(manager).reconcile)


class Kubelet:
    def __init__(self, manager: Manager):
        self._kube = manager.kube
        self._pods: dict[str, Progress] = {}
        self._addresses = itertools.cycle(range(1, POD_NETWORK.num_addresses - 1))

    def reconcile(self, pod: Object) -> float | None:
        if pod["spec"].get("nodeName") != NODE:
            return None
        progress = self._progress(pod)
        if deleting(pod):
            return self._stop(pod, progress)
        if pod["status"].get("phase") in ("Succeeded", "Failed"):
            return None

        containers = pod["spec"].get("initContainers", []) + pod["spec"]["containers"]
        if image := next((c["image"] for c in containers if MISSING_IMAGE in c["image"]), None):
            waiting = {"reason": "ImagePullBackOff", "message": f'Back-off pulling image "{image}"'}
            if self._report(pod, progress, "Pending", {"waiting": waiting}):
                self._warn(pod, "Failed", f'Failed to pull image "{image}": not found')
            return None
        if progress.started is None:
            if wait := self._wait_to_start(pod, progress):
                self._report(pod, progress, "Pending", CREATING)
                return wait
            progress.started = time.monotonic()
        return self._run(pod, progress)

    def _progress(self, pod: Object) -> Progress:
        uid = pod["metadata"]["uid"]
        if uid not in self._pods:
            delay = setting(pod, "start-delay") or setting(self._kube.get("Node", NODE), "start-delay") or 0
            self._pods[uid] = Progress(str(POD_NETWORK[next(self._addresses)]), time.monotonic() + float(delay))
        return self._pods[uid]

    def _wait_to_start(self, pod: Object, progress: Progress) -> float:
        hold = setting(pod, "hold")
        if hold and self._kube.get("ConfigMap", hold, pod["metadata"]["namespace"]):
            return 0.3
        return max(progress.start_at - time.monotonic(), 0)

    def _run(self, pod: Object, progress: Progress) -> float | None:
        policy = pod["spec"].get("restartPolicy", "Always")
        code = int(setting(pod, "exit-code") or 0)
        left = progress.started + float(setting(pod, "run-time") or 0) - time.monotonic()
        if left > 0 or (policy == "Always" and not code):
            self._report(pod, progress, "Running", {"running": {"startedAt": progress.since}})
            return left if left > 0 else None

        times = {"startedAt": progress.since, "finishedAt": progress.since}
        ended = {"terminated": {"exitCode": code, "reason": "Error" if code else "Completed", **times}}
        if not code or policy == "Never":
            self._report(pod, progress, "Failed" if code else "Succeeded", ended)
            return None

        # A Job counts these restarts against its backoff limit.
        progress.restarts = min(int(-left * 2) + 1, 10)
        message = f"back-off restarting failed container {pod['spec']['containers'][0]['name']}"
        waiting = {"waiting": {"reason": "CrashLoopBackOff", "message": message}}
        if self._report(pod, progress, "Running", waiting, ended):
            self._warn(pod, "BackOff", message.capitalize())
        return 0.5 if progress.restarts < 10 else None

    def _stop(self, pod: Object, progress: Progress) -> float | None:
        progress.stop_at = progress.stop_at or time.monotonic() + float(setting(pod, "stop-delay") or 0)
        if (left := progress.stop_at - time.monotonic()) > 0:
            return left
        if pod["metadata"].get("deletionGracePeriodSeconds"):
            same_pod = {"uid": pod["metadata"]["uid"]}
            self._kube.delete("Pod", *place(pod), gracePeriodSeconds=0, preconditions=same_pod)
        return None

    def _report(self, pod: Object, progress: Progress, phase: str, state: Object, last: Object | None = None) -> bool:
        """Puts every container in `state`. Returns whether that is news."""
        report = (phase, state, progress.restarts)
        if report == progress.reported:
            return False
        ready = "running" in state
        gates = [gate["conditionType"] for gate in pod["spec"].get("readinessGates", [])]
        why = {} if ready else {"reason": "PodCompleted" if phase == "Succeeded" else "ContainersNotReady"}
        truths = {"PodScheduled": True, "Initialized": True} | dict.fromkeys(
            ["ContainersReady", "Ready", *gates], ready
        )
        status = {
            "phase": phase,
            "hostIP": "127.0.0.1",
            "podIP": progress.address,
            "podIPs": [{"ip": progress.address}],
            "startTime": progress.since,
            "conditions": [
                {"type": name, "status": str(true), "lastTransitionTime": now(), **({} if true else why)}
                for name, true in truths.items()
            ],
            "containerStatuses": [
                {
                    "name": container["name"],
                    "image": container["image"],
                    "imageID": "",
                    "ready": ready,
                    "started": ready,
                    "restartCount": progress.restarts,
                    "state": state,
                    "lastState": last or {},
                }
                for container in pod["spec"]["containers"]
            ],
        }
        self._kube.patch("Pod", *place(pod), {"metadata": {"uid": pod["metadata"]["uid"]}, "status": status}, "status")
        progress.reported = report
        return True

    def _warn(self, pod: Object, reason: str, message: str) -> None:
        name, namespace = place(pod)
        subject = {"apiVersion": "v1", "kind": "Pod", "name": name, "namespace": namespace}
        self._kube.create(
            {
                "apiVersion": "v1",
                "kind": "Event",
                "metadata": {"generateName": f"{name}-", "namespace": namespace},
                "involvedObject": {**subject, "uid": pod["metadata"]["uid"]},
                "type": "Warning",
                "reason": reason,
                "message": message,
                "source": {"component": "kubelet", "host": NODE},
                "count": 1,
                "firstTimestamp": now(),
                "lastTimestamp": now(),
            }
        )
