"""A deployment's whole life, with the test in the machines' place so that it can kill and repeat their tasks."""

import json
import random
import threading
from contextlib import closing, suppress

import yaml

from addons import SERVER, Addons, config_map, definition
from bed.kube import ApiError
from bed.proxy import FaultProxy
from bed.responses import Responses
from bed.runtime import Function

APPLIER, INSTALLER, REGISTRAR = "kubectl-applier", "helm-installer", "ga-registration"
RUN = [
    (APPLIER, {"Action": "begin_run"}),
    (APPLIER, {"Action": "apply_manifests"}),
    (INSTALLER, {"Action": "next_chart"}),
    (APPLIER, {"Action": "apply_manifests", "PostHelm": True}),
    (APPLIER, {"Action": "validate_manifests"}),
    (INSTALLER, {"Action": "validate_releases"}),
    (REGISTRAR, {"Action": "publish_gateway_endpoint"}),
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
        # The real machines must not run: the records are wanted, and this class takes the steps.
        ended = {"StartAt": "End", "States": {"End": {"Type": "Fail"}}}
        real = addons.sfn.describe_state_machine(stateMachineArn=addons.provider.outputs["ConvergenceStateMachineArn"])
        created = addons.sfn.create_state_machine(name=name, definition=json.dumps(ended), roleArn=real["roleArn"])
        machine = created["stateMachineArn"]
        machines = ("STATE_MACHINE_ARN", "INSTALL_STATE_MACHINE_ARN", "TEARDOWN_STATE_MACHINE_ARN")
        env = {"STATE_BUCKET": addons.bucket, **dict.fromkeys(machines, machine)}
        names = (APPLIER, INSTALLER, REGISTRAR, "orchestrator", "teardown")
        self.functions = {function: Function(function, addons.bed, env) for function in names}
        threading.Thread(target=self._clear_finalizers, daemon=True).start()
        try:
            with closing(FaultProxy(addons.bed)) as self.proxy, closing(Responses()) as responses:
                for request, function, steps in [
                    ("Create", "orchestrator", RUN),
                    ("Update", "orchestrator", RUN),
                    ("Delete", "teardown", TEARDOWN),
                ]:
                    self._describe(request)
                    properties = addons.properties(ClusterName=self.proxy.cluster_name)
                    physical_id, old = (None, None) if request == "Create" else ("id", properties)
                    self.functions[function].invoke(responses.event(request, properties, physical_id, old))
                    self._phase(self._newest_input(machine), steps)
        finally:
            self._over.set()
            for function in self.functions.values():
                function.kill()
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

    def _newest_input(self, machine: str) -> dict:
        newest = max(
            self.addons.sfn.list_executions(stateMachineArn=machine)["executions"], key=lambda e: e["startDate"]
        )
        found = self.addons.sfn.describe_execution(executionArn=newest["executionArn"])
        return {**json.loads(found["input"]), "Execution": found["executionArn"]}

    def _phase(self, ticket: dict, steps: list) -> None:
        self.proxy.reset()
        if self.kill_at:
            self.proxy.after_write(self.kill_at, lambda: [self.functions[name].kill() for name in dict(steps)])
        if self.seed is not None:
            self.proxy.schedule(self._dice.random(), rate=0.08, refuse_renewed=False)
        for index, (function, order) in enumerate(steps):
            result = self._step(function, {**ticket, **order})
            if self.seed is not None and index < len(steps) - 1:
                # A duplicate of this task or of an earlier one arrives late.
                function, order = self._dice.choice(steps[min(1, index) : index + 1])
                self._step(function, {**ticket, **order})
        assert result["Complete"], result["Causes"]
        self.writes.append(len(self.proxy.writes))
        self.faults += bool(self.proxy.injected) or 0 < (self.kill_at or 0) <= len(self.proxy.writes)
        self.states.append(self._state())

    def _step(self, function: str, event: dict) -> dict:
        for _ in range(20):
            result = self.functions[function].invoke(event, timeout=300)
            if result.error:
                assert result.error["errorType"] in RETRIED, result.error
                self._expire_leases()
            elif result.value.get("Outcome") != "pending" and result.value.get("Step") not in ("operator", "web"):
                return result.value
        raise AssertionError(f"{event['Action']} never ended: {result}")

    def _expire_leases(self) -> None:
        """Stands in for the 30 seconds that a dead worker's Leases would take to run out."""
        for lease in self.kube.list("Lease"):
            name, namespace = lease["metadata"]["name"], lease["metadata"]["namespace"]
            if self.name in (namespace, lease["metadata"].get("labels", {}).get("gco.io/project")):
                self.kube.patch("Lease", name, namespace, {"spec": {"renewTime": "2000-01-01T00:00:00.000000Z"}})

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
