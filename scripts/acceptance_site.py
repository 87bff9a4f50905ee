"""Everything that one acceptance run may make, all named after the run: how to reach it, remove it and look for it."""

import base64
import json
import ssl
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from typing import Any

from botocore.auth import SigV4QueryAuth  # type: ignore[import-untyped]
from botocore.awsrequest import AWSRequest  # type: ignore[import-untyped]

from account import Account, Failure, Json, unless

# CloudFormation gives a custom resource an hour.
STACK_TIMEOUT = 3900
RECORD_KINDS = ("/api/v1/{}/configmaps", "/api/v1/{}/secrets", "/apis/coordination.k8s.io/v1/{}/leases")
METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


def wait_for[T](look: Callable[[], T | None], what: str, timeout: float = 900) -> T:
    deadline, pause = time.monotonic() + timeout, 0.5
    while not (found := look()):
        if time.monotonic() > deadline:
            raise Failure(f"waited {timeout:.0f} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.2, 5)
    return found


class Site:
    def __init__(self, aws: Account, cluster: Json, name: str):
        self.aws, self.cluster, self.name = aws, cluster, name
        self.provider, self.addons, self.bucket = f"{name}-provider", f"{name}-addons", f"{name}-artifacts"
        self.namespace = f"/api/v1/namespaces/{name}"
        authority = base64.b64decode(cluster["certificateAuthority"]["data"]).decode()
        self._tls = ssl.create_default_context(cadata=authority)

    def kube(self, path: str, method: str = "GET", body: Json | None = None, accept: str = "application/json") -> Json:
        """Calls the API server as the user, so that no check rests on gco. Empty if there is no such object."""
        headers = {"Authorization": f"Bearer {self._token()}", "Accept": accept, "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.cluster["endpoint"] + path, data, headers, method=method)
        try:
            with urllib.request.urlopen(request, context=self._tls, timeout=30) as answer:
                return dict(json.load(answer))
        except OSError as error:
            if isinstance(error, urllib.error.HTTPError) and error.code == 404:
                return {}
            raise Failure(f"the cluster {self.cluster['name']}, {method} {path}: {error}") from error

    def _token(self) -> str:
        region, suffix = self.aws.region, "amazonaws.com.cn" if self.aws.region.startswith("cn-") else "amazonaws.com"
        address = f"https://sts.{region}.{suffix}/?Action=GetCallerIdentity&Version=2011-06-15"
        request = AWSRequest("GET", address, {"x-k8s-aws-id": self.cluster["name"]})
        SigV4QueryAuth(self.aws.session.get_credentials().get_frozen_credentials(), "sts", region, 60).add_auth(request)
        return "k8s-aws-v1." + base64.urlsafe_b64encode(request.url.encode()).decode().rstrip("=")

    def _each(self, service: str, operation: str, search: str, **arguments: Any) -> Iterator[Any]:
        pages = self.aws.client(service).get_paginator(operation).paginate(**arguments)
        return (item for item in pages.search(search) if item)

    def _events(self, stack_id: str) -> list[Json]:
        """The latest ones, newest first."""
        return list(self.aws.client("cloudformation").describe_stack_events(StackName=stack_id)["StackEvents"])

    def change(self, stack: str, operation: str, expect: str, **arguments: Any) -> str:
        """Calls CloudFormation and waits until the stack is at rest. Returns why any resources failed."""
        before = self.aws.stack(stack)
        seen = {event["EventId"] for event in self._events(before["StackId"])} if before else set()
        answer = getattr(self.aws.client("cloudformation"), operation)(StackName=stack, **arguments)
        stack_id = (before or answer)["StackId"]

        # Just after the call, DescribeStacks may still give the status from before it. Events tell the two apart.
        def ended() -> list[Json] | None:
            events = [event for event in self._events(stack_id) if event["EventId"] not in seen]
            own = [event["ResourceStatus"] for event in events if event["LogicalResourceId"] == stack]
            status = (self.aws.stack(stack_id) or {}).get("StackStatus", "DELETE_COMPLETE")
            return events if own[:1] == [status] and not status.endswith("IN_PROGRESS") else None

        events = wait_for(ended, f"the stack {stack}", STACK_TIMEOUT)
        status = next(event["ResourceStatus"] for event in events if event["LogicalResourceId"] == stack)
        if status != expect:
            raise Failure(f"the stack {stack} is {status}, not {expect}\n{_causes(events)}")
        return _causes(events)

    def causes(self, stack: str) -> str:
        return _causes(self._events(stack)) if self.aws.stack(stack) else ""

    def remove(self) -> list[str]:
        """Tries every part, whatever became of the others, and returns the errors."""
        errors = []
        for part in (self._remove_addons, self._remove_objects, self._remove_provider, self._remove_storage):
            try:
                part()
            except Exception as error:
                errors.append(str(error))
        return errors

    def _delete_stack(self, name: str, before_retry: Callable[[], object] = lambda: None) -> None:
        def status() -> str:
            return str((self.aws.stack(name) or {}).get("StackStatus", "DELETE_COMPLETE"))

        # A stack that is being updated cannot be deleted. One in review waits for a SAM CLI that has gone.
        wait_for(lambda: not status().removeprefix("REVIEW_IN_").endswith("IN_PROGRESS"), name, STACK_TIMEOUT)
        if status() == "DELETE_COMPLETE":
            return
        try:
            self.change(name, "delete_stack", "DELETE_COMPLETE")
        except Failure:
            before_retry()
            self.change(name, "delete_stack", "DELETE_COMPLETE")

    def _remove_addons(self) -> None:
        abandon = ("addons", "abandon", "--yes", "--project", self.name)
        self._delete_stack(self.addons, lambda: self.aws.gco(*abandon, check=False))

    def _remove_provider(self) -> None:
        self._delete_stack(self.provider)

    def _remove_objects(self) -> None:
        for path in self.objects():
            self.kube(path, "DELETE")
        wait_for(lambda: not self.kube(self.namespace), f"the namespace {self.name} to go", 300)

    def _remove_storage(self) -> None:
        for name in self.parameters():
            unless("ParameterNotFound", self.aws.client("ssm").delete_parameter, Name=name)
        for name in self._log_groups():
            unless("ResourceNotFoundException", self.aws.client("logs").delete_log_group, logGroupName=name)
        s3 = self.aws.client("s3")
        if self.bucket in self._buckets():
            for key in list(self._each("s3", "list_objects_v2", "Contents[].Key", Bucket=self.bucket)):
                s3.delete_object(Bucket=self.bucket, Key=key)
            s3.delete_bucket(Bucket=self.bucket)

    def objects(self) -> list[str]:
        """The API paths of the namespace, and of gco's records of the project."""
        found = [self.namespace] if self.kube(self.namespace) else []
        for kind in (kind.format("namespaces/kube-system") for kind in RECORD_KINDS):
            for item in self.kube(kind, accept=METADATA_ONLY).get("items") or []:
                if item["metadata"]["name"].startswith("gco") and self.name in json.dumps(item["metadata"]):
                    found.append(f"{kind}/{item['metadata']['name']}")
        return found

    def parameters(self) -> list[str]:
        place = {"Path": f"/{self.name}", "Recursive": True}
        return list(self._each("ssm", "get_parameters_by_path", "Parameters[].Name", **place))

    def _log_groups(self) -> list[str]:
        names = self._each("logs", "describe_log_groups", "logGroups[].logGroupName", logGroupNamePattern=self.name)
        return [name for name in names if self.name in name]

    def _buckets(self) -> list[str]:
        return [name for name in self._each("s3", "list_buckets", "Buckets[].Name") if name.startswith(self.name)]

    def left(self) -> list[str]:
        """Asks each service, and so also finds what a stack's delete skipped."""
        entries = self._each("eks", "list_access_entries", "accessEntries[]", clusterName=self.cluster["name"])
        found = {
            "stack": self._each(
                "cloudformation", "describe_stacks", "Stacks[?StackStatus!='DELETE_COMPLETE'].StackName"
            ),
            "bucket": self._buckets(),
            "parameter": self.parameters(),
            "log group": self._log_groups(),
            "function": self._each("lambda", "list_functions", "Functions[].FunctionName"),
            "state machine": self._each("stepfunctions", "list_state_machines", "stateMachines[].name"),
            "role": self._each("iam", "list_roles", "Roles[].RoleName"),
            "policy": self._each("iam", "list_policies", "Policies[].PolicyName", Scope="Local"),
            "alarm": self._each("cloudwatch", "describe_alarms", "MetricAlarms[].AlarmName", AlarmNamePrefix=self.name),
            "access entry": entries,
        }
        named = [f"{kind} {name}" for kind, names in found.items() for name in names if self.name in name]
        return named + [f"object {path}" for path in self.objects()]


def _causes(events: list[Json]) -> str:
    failed = [event for event in reversed(events) if event["ResourceStatus"].endswith("FAILED")]
    return "\n".join(f"{event['LogicalResourceId']}: {event.get('ResourceStatusReason', '')}" for event in failed)
