"""CloudFormation's side of the custom-resource protocol: it makes events, and records the answers."""

import json
import uuid
from collections import defaultdict, deque
from typing import Any

from bed.state import Bed
from bed.waiting import wait_for
from bed.web import Exchange, Server

ANSWER_LIMIT = 4096


def stringified(value: Any) -> Any:
    """CloudFormation turns every scalar into text, at any depth."""
    if isinstance(value, dict):
        return {key: stringified(item) for key, item in value.items()}
    if isinstance(value, list):
        return [stringified(item) for item in value]
    return value if isinstance(value, str) else json.dumps(value)


class Responses:
    def __init__(self) -> None:
        self._server = Server(self._record)
        self._answers: dict[str, list[bytes]] = defaultdict(list)
        self._failures: deque[int] = deque()
        self.stack_id = f"arn:aws:cloudformation:{Bed.region}:{Bed.account}:stack/direct/{uuid.uuid4()}"
        self.attempts = 0

    def event(
        self,
        request_type: str,
        properties: dict,
        physical_id: str | None = None,
        old: dict | None = None,
        resource_type: str = "Custom::Test",
        logical_id: str = "Resource",
    ) -> dict:
        token = f"arn:aws:lambda:{Bed.region}:{Bed.account}:function:direct"
        request_id = str(uuid.uuid4())
        event = {
            "RequestType": request_type,
            "RequestId": request_id,
            "ServiceToken": token,
            "StackId": self.stack_id,
            "ResponseURL": f"{self._server.url}/{request_id}?X-Amz-Signature={uuid.uuid4().hex}",
            "ResourceType": resource_type,
            "LogicalResourceId": logical_id,
            "ResourceProperties": stringified({"ServiceToken": token, **properties}),
        }
        if physical_id is not None:
            event["PhysicalResourceId"] = physical_id
        if old is not None:
            event["OldResourceProperties"] = stringified({"ServiceToken": token, **old})
        return event

    def fail_next(self, count: int, status: int = 500) -> None:
        self._failures.extend([status] * count)

    def answers(self, event: dict) -> list[dict]:
        return [json.loads(body) for body in self._answers[event["ResponseURL"]]]

    def wait(self, event: dict, timeout: float = 120) -> dict:
        """The event's one answer, checked as CloudFormation would check it."""
        body, *more = wait_for(lambda: self._answers[event["ResponseURL"]], "an answer to CloudFormation", timeout)
        assert not more, f"answered more than once: {self.answers(event)}"
        assert len(body) <= ANSWER_LIMIT, f"the answer has {len(body)} bytes"
        answer = json.loads(body)
        for key in ("StackId", "RequestId", "LogicalResourceId"):
            assert answer.get(key) == event[key], f"wrong {key} in {answer}"
        assert 0 < len(answer.get("PhysicalResourceId", "").encode()) <= 1024, f"bad PhysicalResourceId in {answer}"
        assert answer["Status"] == "SUCCESS" or (answer["Status"] == "FAILED" and answer.get("Reason")), answer
        return answer

    def close(self) -> None:
        self._server.close()

    def _record(self, exchange: Exchange) -> None:
        self.attempts += 1
        if exchange.command != "PUT" or exchange.headers.get("Content-Type"):
            # The URL is presigned for a PUT with no content type.
            exchange.reply(403, b"<Error><Code>SignatureDoesNotMatch</Code></Error>")
        elif self._failures:
            exchange.reply(self._failures.popleft())
        else:
            self._answers[self._server.url + exchange.path].append(exchange.body)
            exchange.reply(200)
