"""One project on the bed, served by one set of binaries that run directly, in the released machines' order."""

import base64
import gzip
import json
from contextlib import suppress
from pathlib import Path

from bed import Bed, wait_for
from bed.aws import Aws
from bed.clusters import Driver
from bed.commands import Command
from bed.kube import Kube
from bed.responses import Responses
from bed.runtime import Function
from released.watching import is_record

# Records hold these names and digests of them, so they are the same on every bed.
BUCKET = MACHINE = "released-samples"
INVENTORY = "inventory.json.gz"
STACK_UUID = "00000000-0000-4000-8000-000000000000"

APPLIER, INSTALLER, REGISTRAR = "kubectl-applier", "helm-installer", "ga-registration"
LANE = {"Action": "next_chart", "Lane": 0}
# The released machines' tasks. An execution that began before an upgrade goes on sending these.
RUN = [
    (APPLIER, {"Action": "begin_run"}),
    (APPLIER, {"Action": "apply_manifests"}),
    (INSTALLER, LANE),
    (APPLIER, {"Action": "apply_manifests", "PostHelm": True}),
    (APPLIER, {"Action": "validate_manifests"}),
    (INSTALLER, {"Action": "validate_releases"}),
    (REGISTRAR, {"Action": "publish_gateway_endpoint"}),
    ("orchestrator", {"Action": "conclude_run", "Redrives": 0}),
]
FIRST_LANE = RUN.index((INSTALLER, LANE))
TEARDOWN = [
    (APPLIER, {"Action": "begin_teardown"}),
    ("teardown", {"Action": "drain_install_executions"}),
    (INSTALLER, {"Action": "quiesce_health_monitor"}),
    (REGISTRAR, {"Action": "cleanup_gateway_endpoint"}),
    (APPLIER, {"Action": "delete_manifests", "PostHelm": True}),
    (INSTALLER, LANE),
    (APPLIER, {"Action": "delete_gateway_resources"}),
    (REGISTRAR, {"Action": "await_load_balancer"}),
    (INSTALLER, {**LANE, "Controllers": True}),
    (APPLIER, {"Action": "delete_manifests"}),
    (APPLIER, {"Action": "end_teardown"}),
    ("teardown", {"Action": "conclude_teardown", "Redrives": 0}),
]


def inventory(record: dict) -> str:
    packed = record.get("data", {}).get(INVENTORY)
    return gzip.decompress(base64.b64decode(packed)).decode() if packed else ""


class Site:
    """The project, its stack and its namespace share one name. As a context, it starts and ends with none of them."""

    def __init__(self, bed: Bed, binaries: Path, name: str):
        self.bed, self.name, self._binaries = bed, name, binaries
        self.kube, self.aws, self.responses = Kube(bed), Aws(bed), Responses()
        self.s3, self.ssm, self._sfn = map(self.aws.client, ["s3", "ssm", "stepfunctions"])
        self.responses.stack_id = f"arn:aws:cloudformation:{bed.region}:{bed.account}:stack/{name}/{STACK_UUID}"
        self.identity = {"ClusterName": bed.cluster_name, "Region": bed.region, "ProjectName": name}
        self.gco = Command(binaries / "gco", bed)
        self.gco.env["GCO_PROJECT"] = name
        self.machine = f"arn:aws:states:{bed.region}:{bed.account}:stateMachine:{MACHINE}"
        self._functions: dict[str, Function] = {}

    def __enter__(self) -> "Site":
        self._clear()
        wait_for(lambda: not self.kube.get("Namespace", self.name), "an earlier namespace to go")
        self.kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.name}})
        wait_for(lambda: self.kube.get("ConfigMap", "kube-root-ca.crt", self.name), "the namespace's own objects")
        self.s3.create_bucket(Bucket=BUCKET)
        # It ends at once: `walk` takes the steps.
        ended = json.dumps({"StartAt": "End", "States": {"End": {"Type": "Fail"}}})
        iam = self.aws.client("iam")
        trust = {"Effect": "Allow", "Principal": {"Service": "states.amazonaws.com"}, "Action": "sts:AssumeRole"}
        with suppress(iam.exceptions.EntityAlreadyExistsException):
            role = iam.create_role(RoleName=MACHINE, AssumeRolePolicyDocument=json.dumps({"Statement": [trust]}))
            self._sfn.create_state_machine(name=MACHINE, definition=ended, roleArn=role["Role"]["Arn"])
        return self

    def __exit__(self, *_: object) -> None:
        for function in self._functions.values():
            function.kill()
        self.responses.close()
        self._clear()

    def _clear(self) -> None:
        self.kube.delete("Namespace", self.name)
        for record in self.records():
            self.kube.delete(record["kind"], record["metadata"]["name"], "kube-system")
        for parameter in self.parameters():
            self.ssm.delete_parameter(Name=parameter)
        with suppress(self.s3.exceptions.NoSuchBucket):
            for key in self.stored():
                self.s3.delete_object(Bucket=BUCKET, Key=key)

    def function(self, name: str, env: dict[str, str] | None = None) -> Function:
        if name not in self._functions:
            machines = ("STATE_MACHINE_ARN", "INSTALL_STATE_MACHINE_ARN", "TEARDOWN_STATE_MACHINE_ARN")
            env = env or {"STATE_BUCKET": BUCKET, **dict.fromkeys(machines, self.machine)}
            self._functions[name] = Function(self._binaries / name, self.bed, env)
        return self._functions[name]

    def cluster_driver(self, name: str) -> Driver:
        return Driver(self.aws, name, self.function, self.responses)

    def ask(self, function: str, kind: str, request: str, properties: dict, *ids) -> dict:
        """A custom resource's answer. `ids` are the physical id and the old properties."""
        event = self.responses.event(request, properties, *ids, resource_type=kind, logical_id=kind.split("::")[1])
        self.function(function).invoke(event, timeout=240)
        return self.responses.wait(event)

    def succeed(self, *request) -> dict:
        answer = self.ask(*request)
        assert answer["Status"] == "SUCCESS", answer["Reason"]
        return answer

    def ticket(self) -> dict:
        """What the newest execution gives each of its tasks."""
        pages = self._sfn.get_paginator("list_executions").paginate(stateMachineArn=self.machine)
        newest = max(pages.search("executions[]"), key=lambda each: each["startDate"])
        found = self._sfn.describe_execution(executionArn=newest["executionArn"])
        return {**json.loads(found["input"]), "Execution": found["executionArn"], "RedrivesSeen": 0}

    def walk(self, ticket: dict, tasks: list) -> None:
        """A task that concludes raises unless every step went well."""
        last = None
        for function, task in tasks:
            event = {**ticket, **task, **({"Last": last} if "Redrives" in task else {})}
            last = wait_for(lambda f=function, e=event: self._turn(f, e), task["Action"])

    def _turn(self, function: str, event: dict) -> dict | None:
        result = self.function(function).invoke(event, timeout=120)
        assert result.error is None, (event["Action"], result.error)
        outcome = result.value.get("Outcome")
        again = outcome != "idle" if "Lane" in event else outcome == "pending"
        return None if again else result.value

    def bundle(self, folder: Path) -> str:
        return self.gco("addons", "bundle", folder, "--upload", f"s3://{BUCKET}").stdout.strip()

    def objects(self, namespace: str) -> list[dict]:
        versions = {"ConfigMap": "v1", "Secret": "v1", "Deployment": "apps/v1", "Lease": "coordination.k8s.io/v1"}
        return [
            {"apiVersion": version, "kind": kind, **each}
            for kind, version in versions.items()
            for each in self.kube.list(kind, namespace)
            if each["metadata"]["name"] != "kube-root-ca.crt"
        ]

    def names(self) -> set[str]:
        return {f"{each['kind']}/{each['metadata']['name']}" for each in self.objects(self.name)}

    def records(self) -> list[dict]:
        """The project's own objects in kube-system."""
        found = [each for each in self.objects("kube-system") if is_record("kube-system", each["metadata"]["name"])]
        return [each for each in found if self.name in str(each["metadata"]) or self.name in inventory(each)]

    def parameters(self) -> dict[str, str]:
        pages = self.ssm.get_paginator("get_parameters_by_path").paginate(Path=f"/{self.name}", Recursive=True)
        return {each["Name"]: each["Value"] for each in pages.search("Parameters[]")}

    def stored(self) -> list[str]:
        found = self.s3.list_objects_v2(Bucket=BUCKET, Prefix=f"addons/{self.name}/")
        return [each["Key"] for each in found.get("Contents", [])]
