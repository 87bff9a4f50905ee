"""Global Accelerator's endpoint groups, checked against botocore's model of the API.

Where the API reference is silent the fake takes the harsher reading: adding an endpoint twice or removing an absent
one is refused, and an update resets every field that it leaves out.

Control endpoints, under /_bed/accelerator/. All but the first take {"arn": the group's ARN}:
  create     {"region", "endpoints": [{"EndpointId", ...}], "fields": {other EndpointGroup fields}, settings} -> {"arn"}
  configure  any of `Settings`
  inspect    -> {"group", "endpoints": [ids], "status", "writes": [[operation, ids afterwards]]}
  delete     removes the group and its accelerator
"""

import copy
import functools
import re
import threading
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from bed.emulator.plugins import Answer, Emulator, Request
from bed.state import Bed

CONTROL = "/_bed/accelerator/"
DEFAULTS = {
    "EndpointDescriptions": [],
    "TrafficDialPercentage": 100.0,
    "HealthCheckPort": 443,
    "HealthCheckProtocol": "TCP",
    "HealthCheckIntervalSeconds": 30,
    "ThresholdCount": 3,
    "PortOverrides": [],
}


@dataclass
class Settings:
    # After a write, how long the next is refused, and how long the accelerator is IN_PROGRESS.
    transaction_seconds: float = 0.4
    deploy_seconds: float = 1.0
    # IN_PROGRESS until this is cleared.
    hold: bool = False
    # How many of the next adds and removes meet someone else's transaction.
    busy: int = 0
    # How many reads after each write still show the group as it was.
    stale_reads: int = 0


@dataclass
class Group:
    fields: dict[str, Any]
    settings: Settings
    written: float = float("-inf")
    stale: list[dict[str, Any]] = field(default_factory=list)
    writes: list[tuple[str, list[str]]] = field(default_factory=list)

    @property
    def ids(self) -> list[str]:
        return [endpoint["EndpointId"] for endpoint in self.fields["EndpointDescriptions"]]

    @property
    def status(self) -> str:
        deploying = self.settings.hold or time.monotonic() < self.written + self.settings.deploy_seconds
        return "IN_PROGRESS" if deploying else "DEPLOYED"

    def begin(self) -> None:
        if self.settings.busy or time.monotonic() < self.written + self.settings.transaction_seconds:
            self.settings.busy = max(0, self.settings.busy - 1)
            raise RefusedError("TransactionInProgressException", "Another transaction is in progress.")

    def write(self, operation: str, changes: dict[str, Any]) -> None:
        self.stale = [self.fields] * self.settings.stale_reads
        self.fields = {**self.fields, **changes}
        self.written = time.monotonic()
        self.writes.append((operation, self.ids))


class RefusedError(Exception):
    """The error's code and message."""


def invalid(message: str) -> RefusedError:
    return RefusedError("InvalidArgumentException", message)


def described(configuration: dict[str, Any]) -> dict[str, Any]:
    return {"Weight": 128, "ClientIPPreservationEnabled": True, "HealthState": "HEALTHY", **configuration}


@functools.cache
def model() -> Any:
    import botocore.session

    return botocore.session.get_session().get_service_model("globalaccelerator")


def violations(value: Any, shape: Any, path: str) -> Iterator[str]:
    rules = shape.metadata
    size = value if isinstance(value, int | float) else len(value)
    if not rules.get("min", size) <= size <= rules.get("max", size) or value not in rules.get("enum", [value]):
        yield f"{path} is out of range"
    if "pattern" in rules and not re.search(rules["pattern"], value):
        yield f"{path} does not match {rules['pattern']}"
    if shape.type_name == "list":
        for item in value:
            yield from violations(item, shape.member, path)
    if shape.type_name == "structure":
        yield from (f"{name} is required" for name in shape.required_members if name not in value)
        for name, member in value.items():
            yield from violations(member, shape.members[name], name)


class Service:
    def __init__(self) -> None:
        self._groups: dict[str, Group] = {}
        self._lock = threading.Lock()

    def call(self, request: Request) -> Answer:
        operations = {
            "AddEndpoints": self._add,
            "DescribeAccelerator": self._describe_accelerator,
            "DescribeEndpointGroup": self._describe,
            "RemoveEndpoints": self._remove,
            "UpdateEndpointGroup": self._update,
        }
        if request.region != "us-west-2" or request.operation not in operations:
            return 400, {"__type": "UnknownOperationException", "message": f"{request.target} in {request.region}"}
        operation, body = model().operation_model(request.operation), request.json()
        try:
            if problems := list(violations(body, operation.input_shape, "the request")):
                raise invalid("; ".join(problems))
            with self._lock:
                return 200, operations[request.operation](body)
        except RefusedError as refusal:
            code, message = refusal.args
            assert code in [shape.name for shape in operation.error_shapes], f"{operation.name} has no {code}"
            return 400, {"__type": code, "Message": message}

    def control(self, request: Request) -> Answer:
        action, body = request.path.removeprefix(CONTROL), request.json()
        with self._lock:
            if action == "create":
                return 200, {"arn": self._create(**body)}
            arn = body.pop("arn")
            group = self._groups.pop(arn) if action == "delete" else self._groups[arn]
            group.settings = replace(group.settings, **body)
            state = {"group": group.fields, "endpoints": group.ids, "status": group.status, "writes": group.writes}
            return 200, copy.deepcopy(state)

    def _create(self, region: str = Bed.region, endpoints: Any = (), fields: Any = (), **settings: Any) -> str:
        accelerator = f"arn:aws:globalaccelerator::{Bed.account}:accelerator/{uuid.uuid4()}"
        arn = f"{accelerator}/listener/0123abcd/endpoint-group/{uuid.uuid4().hex[:12]}"
        identity = {"EndpointGroupArn": arn, "EndpointGroupRegion": region}
        members = {"EndpointDescriptions": [described(endpoint) for endpoint in endpoints]}
        self._groups[arn] = Group(DEFAULTS | identity | members | dict(fields), Settings(**settings))
        return arn

    def _group(self, body: dict[str, Any]) -> Group:
        if group := self._groups.get(body["EndpointGroupArn"]):
            return group
        raise RefusedError("EndpointGroupNotFoundException", f"{body['EndpointGroupArn']} was not found.")

    def _describe(self, body: dict[str, Any]) -> dict[str, Any]:
        group = self._group(body)
        return {"EndpointGroup": group.stale.pop() if group.stale else group.fields}

    def _describe_accelerator(self, body: dict[str, Any]) -> dict[str, Any]:
        arn = body["AcceleratorArn"]
        for group_arn, group in self._groups.items():
            if group_arn.startswith(f"{arn}/listener/"):
                return {"Accelerator": {"AcceleratorArn": arn, "Enabled": True, "Status": group.status}}
        raise RefusedError("AcceleratorNotFoundException", f"{arn} was not found.")

    def _add(self, body: dict[str, Any]) -> dict[str, Any]:
        group, added = self._group(body), [described(endpoint) for endpoint in body["EndpointConfigurations"]]
        group.begin()
        for endpoint in added:
            if endpoint["EndpointId"] in group.ids:
                raise invalid(f"{endpoint['EndpointId']} is already in the group.")
            check_endpoint(endpoint["EndpointId"], group)
        group.write("AddEndpoints", {"EndpointDescriptions": group.fields["EndpointDescriptions"] + added})
        return {"EndpointDescriptions": added, "EndpointGroupArn": body["EndpointGroupArn"]}

    def _remove(self, body: dict[str, Any]) -> dict[str, Any]:
        group, ids = self._group(body), {endpoint["EndpointId"] for endpoint in body["EndpointIdentifiers"]}
        group.begin()
        if absent := ids - set(group.ids):
            raise invalid(f"{sorted(absent)} are not in the group.")
        kept = [endpoint for endpoint in group.fields["EndpointDescriptions"] if endpoint["EndpointId"] not in ids]
        group.write("RemoveEndpoints", {"EndpointDescriptions": kept})
        return {}

    def _update(self, body: dict[str, Any]) -> dict[str, Any]:
        group, endpoints = self._group(body), [described(each) for each in body.pop("EndpointConfigurations", [])]
        for added in {endpoint["EndpointId"] for endpoint in endpoints} - set(group.ids):
            check_endpoint(added, group)
        group.write("UpdateEndpointGroup", DEFAULTS | body | {"EndpointDescriptions": endpoints})
        return {"EndpointGroup": group.fields}


def check_endpoint(arn: str, group: Group) -> None:
    from ministack.services import alb

    record = alb._lbs.get_scoped(Bed.account, group.fields["EndpointGroupRegion"], arn)
    if not record or record["State"] != "active":
        raise invalid(f"{arn} is not an active load balancer in the group's region.")


def install(emulator: Emulator) -> None:
    service = Service()
    emulator.route(lambda request: request.service == "globalaccelerator", service.call)
    emulator.route(lambda request: request.path.startswith(CONTROL), service.control)
