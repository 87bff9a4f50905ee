"""A deployment's whole life, with the test in the machines' place so that it can kill and repeat their tasks."""

import json
import random
import threading
from contextlib import closing, suppress

import yaml

from addons import SERVER, Addons, config_map, definition
from bed.kube import ApiError, Kube
from bed.proxy import FaultProxy
from bed.responses import Responses
from bed.runtime import Function

APPLIER, INSTALLER, REGISTRAR = "kubectl-applier", "helm-installer", "ga-registration"
RUN = [
    (APPLIER, {"Action": "begin_run"}),
    (INSTALLER, {"Action": "next_chart", "Lane": 0, "Removals": "first"}),
    (APPLIER, {"Action": "apply_manifests"}),
    (INSTALLER, {"Action": "next_chart", "Lane": 0}),
    (APPLIER, {"Action": "apply_manifests", "PostHelm": True}),
    (APPLIER, {"Action": "validate_manifests"}),
    (INSTALLER, {"Action": "validate_releases"}),
    (REGISTRAR, {"Action": "publish_gateway_endpoint"}),
    (INSTALLER, {"Action": "next_chart", "Lane": 0, "Removals": "last"}),
    (INSTALLER, {"Action": "end_run"}),
]
TEARDOWN = [
    (APPLIER, {"Action": "begin_teardown"}),
    (INSTALLER, {"Action": "quiesce_health_monitor"}),
    (REGISTRAR, {"Action": "cleanup_gateway_endpoint"}),
    (APPLIER, {"Action": "delete_manifests", "PostHelm": True}),
    (INSTALLER, {"Action": "next_chart"}),
    (APPLIER, {"Action": "delete_gateway_resources"}),
    (REGISTRAR, {"Action": "await_load_balancer"}),
    (APPLIER, {"Action": "delete_manifests"}),
    (APPLIER, {"Action": "end_teardown"}),
]
RETRIED = ("Transient", "Runtime.ExitError")

HOOK = """
apiVersion: v1
kind: ConfigMap
metadata:
  name: hook
  annotations: {helm.sh/hook: "pre-install,post-upgrade,pre-delete", helm.sh/hook-delete-policy: hook-succeeded}
"""


def expire_leases(kube: Kube, name: str) -> None:
    """Stands in for the 30 seconds that a dead worker's Leases would take to run out."""
    for lease in kube.list("Lease"):
        metadata = lease["metadata"]
        if metadata["namespace"].startswith(name) or metadata.get("labels", {}).get("gco.io/project") == name:
            expired = {"spec": {"renewTime": "2000-01-01T00:00:00.000000Z"}}
            kube.patch("Lease", metadata["name"], metadata["namespace"], expired)


class TaskError(AssertionError):
    """A failure that neither CloudFormation nor a machine would retry."""


class Machines:
    """Takes the place of CloudFormation and of both machines, in front of the functions' binaries."""

    def __init__(self, addons: Addons, cluster_name: str):
        self.addons, self._cluster_name = addons, cluster_name
        # The real machines must not run: the records are wanted, and this class takes the steps.
        ended = json.dumps({"StartAt": "End", "States": {"End": {"Type": "Fail"}}})
        real = addons.sfn.describe_state_machine(stateMachineArn=addons.provider.outputs["ConvergenceStateMachineArn"])
        created = addons.sfn.create_state_machine(name=addons.name, definition=ended, roleArn=real["roleArn"])
        self._machine, self._started = created["stateMachineArn"], set()
        machines = ("STATE_MACHINE_ARN", "INSTALL_STATE_MACHINE_ARN", "TEARDOWN_STATE_MACHINE_ARN")
        env = {"STATE_BUCKET": addons.bucket, **dict.fromkeys(machines, self._machine)}
        names = (APPLIER, INSTALLER, REGISTRAR, "orchestrator", "teardown")
        self._functions = {function: Function(function, addons.bed, env) for function in names}
        self._responses = Responses()

    def ticket(self, request: str, **extra) -> dict:
        """Sends the stack's request for the project's files, and returns the input of the execution that it starts."""
        properties = self.addons.properties(ClusterName=self._cluster_name, **extra)
        physical_id, old = (None, None) if request == "Create" else ("id", properties)
        event = self._responses.event(request, properties, physical_id, old)
        self._functions["teardown" if request == "Delete" else "orchestrator"].invoke(event)
        executions = self.addons.sfn.list_executions(stateMachineArn=self._machine)["executions"]
        new = {execution["executionArn"] for execution in executions} - self._started
        if not new:
            raise TaskError(f"{request} started nothing: {self._responses.answers(event)}")
        self._started |= new
        found = self.addons.sfn.describe_execution(executionArn=new.pop())
        return {**json.loads(found["input"]), "Execution": found["executionArn"], "Machine": 2}

    def step(self, function: str, event: dict, retry: bool = True) -> dict:
        """Repeats a task as its machine would: a lane until it is idle, and any other while it is pending."""
        for _ in range(30):
            result = self._functions[function].invoke(event, timeout=300)
            if result.error:
                expire_leases(self.addons.kube, self.addons.name)
                if not retry or result.error["errorType"] not in RETRIED:
                    raise TaskError(f"{event['Action']}: {result.error}")
                continue
            outcome = result.value.get("Outcome")
            if outcome == "idle" if event["Action"] == "next_chart" else outcome != "pending":
                return result.value
        raise TaskError(f"{event['Action']} never ended: {result}")

    def kill(self) -> None:
        for function in self._functions.values():
            function.kill()

    def close(self) -> None:
        self.kill()
        self._responses.close()


class Life:
    """`kill_at` is the write of each phase after which its worker dies; `seed` picks a schedule of other faults."""

    def __init__(self, addons: Addons, kill_at: int | None = None, seed: int | None = None):
        self.addons, self.kill_at, self.seed = addons, kill_at, seed
        self.kube, self.name, self.group = addons.kube, addons.name, f"{addons.name}.example.com"
        self.states, self.writes, self.faults = [], [], 0
        self._dice, self._over = random.Random(seed), threading.Event()

    def live(self) -> "Life":
        """Installs, upgrades and tears down, keeping the state after each."""
        addons, name = self.addons, self.name
        self.kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        theirs = self.kube.create(config_map("theirs", name, labels={"app": "web"}))
        threading.Thread(target=self._clear_finalizers, daemon=True).start()
        try:
            with (
                closing(FaultProxy(addons.bed)) as self.proxy,
                closing(Machines(addons, self.proxy.cluster_name)) as self.machines,
            ):
                for request, steps in [("Create", RUN), ("Update", RUN), ("Delete", TEARDOWN)]:
                    self._describe(request)
                    self._phase(self.machines.ticket(request), steps)
        finally:
            self._over.set()
        assert self.kube.get("ConfigMap", "theirs", name) == theirs
        self.kube.delete("CustomResourceDefinition", f"queues.{self.group}")
        return self

    def _describe(self, request: str) -> None:
        addons, first = self.addons, request == "Create"
        crds = {"crds/queue.yaml": yaml.safe_dump(definition(self.group, "Queue"))}
        addons.chart("operator", HOOK, files=crds, drain_api_groups=[self.group], values={"first": first})
        addons.chart("web", SERVER, depends_on=["operator"], enabled=first)
        addons.manifest("base.yaml", config_map("first" if first else "second", self.name))
        metadata = {"name": "jobs", "namespace": self.name, "finalizers": [f"{self.group}/drain"]}
        addons.manifest(
            "post-helm-queue.yaml", {"apiVersion": f"{self.group}/v1", "kind": "Queue", "metadata": metadata}
        )

    def _phase(self, ticket: dict, steps: list) -> None:
        self.proxy.reset()
        if self.kill_at:
            self.proxy.after_write(self.kill_at, self.machines.kill)
        if self.seed is not None:
            self.proxy.schedule(self._dice.random(), rate=0.08, refuse_renewed=False)
        for index, (function, order) in enumerate(steps):
            result = self.machines.step(function, {**ticket, **order})
            if self.seed is not None and index < len(steps) - 1:
                # A duplicate of this task or of an earlier one arrives late.
                function, order = self._dice.choice(steps[min(1, index) : index + 1])
                self.machines.step(function, {**ticket, **order})
        assert result["Complete"], result["Causes"]
        self.writes.append(len(self.proxy.writes))
        self.faults += bool(self.proxy.injected) or 0 < (self.kill_at or 0) <= len(self.proxy.writes)
        self.states.append(self._state())

    def _clear_finalizers(self) -> None:
        """The operator: it works only while its release's ConfigMap exists."""
        path = f"/apis/{self.group}/v1/namespaces/{self.name}/queues/jobs"
        while not self._over.wait(0.5):
            with suppress(ApiError):
                queue = self.kube.request("GET", path)
                if queue["metadata"].get("deletionTimestamp") and self.kube.get("ConfigMap", "operator", self.name):
                    self.kube.request("PUT", path, {**queue, "metadata": {**queue["metadata"], "finalizers": []}})

    def _state(self) -> dict:
        """What must not depend on the faults, with this life's name taken out."""
        objects = {
            f"{kind}/{found['metadata']['name']}": [found.get("data"), found["metadata"].get("generation")]
            for kind in ("ConfigMap", "Deployment", f"Queue.{self.group}")
            for found in self.kube.list(kind, self.name)
            if found["metadata"]["name"] != "kube-root-ca.crt"
        }
        revisions = self.kube.list("Secret", self.name, labels="owner=helm")
        objects |= {found["metadata"]["name"]: found["metadata"]["labels"]["status"] for found in revisions}
        objects["state"] = bool(self.kube.get("ConfigMap", f"gco.{self.name}.state", "kube-system"))
        return json.loads(json.dumps(objects).replace(self.name, "NAME"))
