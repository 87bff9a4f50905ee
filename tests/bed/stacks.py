"""CloudFormation stacks on the emulator. A stack that ends unexpectedly raises with what explains it."""

import json
import time
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bed.aws import Aws
from bed.processes import tail
from bed.state import Bed
from bed.waiting import wait_for

type Template = dict | Path | str

CAPABILITIES = ["CAPABILITY_IAM", "CAPABILITY_NAMED_IAM", "CAPABILITY_AUTO_EXPAND"]
INLINE_LIMIT = 51_200
ARTIFACTS = "bed-artifacts"


class StackError(AssertionError):
    pass


def recent_logs(bed: Bed, since: float = 0) -> str:
    logs = [log for log in sorted((bed.dir / "functions").glob("*.log")) if log.stat().st_mtime >= since]
    lines = []
    for log in logs:
        messages = [line[:400] for line in tail(log, 50).splitlines() if '"CloudWatchMetrics"' not in line]
        lines += [f"--- {log}", *messages[-5:]]
    return "\n".join(lines)


def _parameters(values: Mapping[str, Any] | None) -> list[dict]:
    def text(value: Any) -> str:
        return value if isinstance(value, str) else json.dumps(value)

    return [{"ParameterKey": key, "ParameterValue": text(value)} for key, value in (values or {}).items()]


class Stacks:
    def __init__(self, bed: Bed, aws: Aws):
        self.bed, self.aws = bed, aws
        self.api = aws.client("cloudformation")
        self._created: list[Stack] = []

    def create(
        self,
        name: str,
        template: Template,
        parameters: Mapping[str, Any] | None = None,
        expect: str = "CREATE_COMPLETE",
        wait: bool = True,
        **options: Any,
    ) -> "Stack":
        """Parameters that are not text are passed as JSON. `options` go to CreateStack."""
        arguments = {**self.source(template), "Parameters": _parameters(parameters), **options}
        stack = Stack(
            self, name, self.api.create_stack(StackName=name, Capabilities=CAPABILITIES, **arguments)["StackId"]
        )
        self._created.append(stack)
        return stack.wait(expect) if wait else stack

    def find(self, name: str) -> "Stack | None":
        try:
            return Stack(self, name, self.api.describe_stacks(StackName=name)["Stacks"][0]["StackId"])
        except self.api.exceptions.ClientError as error:
            if error.response["Error"]["Code"] != "ValidationError":
                raise
            return None

    def bucket(self) -> str:
        self.aws.client("s3").create_bucket(Bucket=ARTIFACTS)
        return ARTIFACTS

    def source(self, template: Template) -> dict[str, str]:
        if isinstance(template, Path):
            template = template.read_text()
        body = template if isinstance(template, str) else json.dumps(template)
        return {"TemplateBody": body} if len(body.encode()) <= INLINE_LIMIT else {"TemplateURL": self.upload(body)}

    def upload(self, body: str) -> str:
        """A template's URL."""
        key = f"{uuid.uuid4()}.template"
        self.aws.client("s3").put_object(Bucket=self.bucket(), Key=key, Body=body.encode())
        return f"{self.bed.aws_url}/{ARTIFACTS}/{key}"

    def delete_all(self) -> None:
        """Best effort: a test may have left a stack that cannot be deleted."""
        for stack in reversed(self._created):
            if stack.wait(None).status() != "DELETE_COMPLETE":
                stack.delete(expect=None)


class Stack:
    def __init__(self, stacks: Stacks, name: str, stack_id: str):
        self.name, self.id = name, stack_id
        self._stacks, self._api = stacks, stacks.api
        self._started = time.time()

    def describe(self) -> dict:
        return self._api.describe_stacks(StackName=self.id)["Stacks"][0]

    def status(self) -> str:
        """The true one, where DescribeStacks may lag in harsh mode."""
        return self._stacks.aws.control("/_bed/stack-status", self.id)

    @property
    def outputs(self) -> dict[str, str]:
        return {output["OutputKey"]: output["OutputValue"] for output in self.describe().get("Outputs", [])}

    def resources(self) -> dict[str, str]:
        """Physical ids by logical id."""
        found = self._api.describe_stack_resources(StackName=self.id)["StackResources"]
        return {resource["LogicalResourceId"]: resource.get("PhysicalResourceId", "") for resource in found}

    def events(self) -> list[dict]:
        """Oldest first."""
        pages = self._api.get_paginator("describe_stack_events").paginate(StackName=self.id)
        return [event for page in pages for event in page["StackEvents"]][::-1]

    def failures(self) -> list[str]:
        return [
            f"{event['LogicalResourceId']} {event['ResourceStatus']}: {event.get('ResourceStatusReason', '')}"
            for event in self.events()
            if event["ResourceStatus"].endswith("FAILED")
        ]

    def update(
        self,
        template: Template | None = None,
        parameters: Mapping[str, Any] | None = None,
        expect: str = "UPDATE_COMPLETE",
        wait: bool = True,
    ) -> "Stack":
        """Parameters that are not given keep their value."""
        self._started = time.time()
        source = {"UsePreviousTemplate": True} if template is None else self._stacks.source(template)
        kept = [
            {"ParameterKey": parameter["ParameterKey"], "UsePreviousValue": True}
            for parameter in self.describe().get("Parameters", [])
            if parameter["ParameterKey"] not in (parameters or {})
        ]
        values = kept + _parameters(parameters)
        self._api.update_stack(StackName=self.id, Capabilities=CAPABILITIES, Parameters=values, **source)
        return self.wait(expect) if wait else self

    def delete(self, expect: str | None = "DELETE_COMPLETE", wait: bool = True) -> "Stack":
        self._started = time.time()
        self._api.delete_stack(StackName=self.id)
        return self.wait(expect) if wait else self

    def wait(self, expect: str | None, timeout: float = 900) -> "Stack":
        """Waits until the stack is at rest: in the state `expect`, or with None in any."""
        try:
            wait_for(lambda: not self.status().endswith("IN_PROGRESS"), f"stack {self.name}", timeout)
        except TimeoutError:
            expect = expect or "at rest"
        if expect not in (None, status := self.status()):
            logs = recent_logs(self._stacks.bed, self._started)
            raise StackError("\n".join([f"stack {self.name} is {status}, not {expect}", *self.failures(), logs]))
        return self
