"""What a fake is given to extend the emulator with."""

import asyncio
import functools
import json
import logging
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ministack import app
from ministack.core import iam_actions, iam_evaluator
from ministack.services.cloudformation import provisioners

from bed.state import Bed

# Status, a JSON value or bytes, and optionally headers.
type Answer = tuple[int, Any] | tuple[int, Any, dict[str, str]]

CREDENTIAL = re.compile(r"Credential=([^/]+)/\d+/([^/]+)/([^/]+)/")


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    headers: dict[str, str]
    query: dict[str, list[str]]
    body: bytes
    access_key: str = ""
    region: str = ""
    service: str = ""

    @property
    def target(self) -> str:
        """The X-Amz-Target header of the JSON protocols: "Service.Operation"."""
        return self.headers.get("x-amz-target", "")

    @property
    def operation(self) -> str:
        return self.target.rpartition(".")[2]

    def json(self) -> Any:
        return json.loads(self.body or b"{}")


def around(owner: Any, name: str) -> Callable[[Callable], None]:
    """Replaces a function of MiniStack's by the decorated one, which gets the original as its first argument."""

    def replace(wrapper: Callable) -> None:
        original = getattr(owner, name)
        setattr(owner, name, functools.wraps(original)(lambda *args, **kwargs: wrapper(original, *args, **kwargs)))

    return replace


class Emulator:
    def __init__(self, bed: Bed):
        self.bed = bed
        self._routes: list[tuple[Callable[[Request], bool], Callable[[Request], Answer | None]]] = []
        around(app, "_dispatch_service_request")(self._dispatch)
        # AWS is only reached over TLS, and bucket policies may insist on that.
        around(app, "pin_request_origin")(lambda original, address, _secure: original(address, True))

    def route(self, matches: Callable[[Request], bool], handle: Callable[[Request], Answer | None]) -> None:
        """`handle` runs in a thread, once IAM has allowed the request. By returning None it passes it on."""
        self._routes.append((matches, handle))

    def resource(self, resource_type: str, **handlers: Callable) -> None:
        """Provisions a CloudFormation type.

        create(logical_id, properties, stack_name) and update(physical_id, old, new, stack_name) return the physical
        id and the attributes; delete(physical_id, properties) returns nothing.
        """
        provisioners._RESOURCE_HANDLERS[resource_type] = handlers

    async def _dispatch(self, original, method, path, headers, body, query, request_id):
        scope = CREDENTIAL.search(headers.get("authorization", ""))
        request = Request(method, path, headers, query, body, *(scope.groups() if scope else ()))
        handlers = [handle for matches, handle in self._routes if matches(request)]
        if handlers and scope and (refusal := _refusal(request, request_id)):
            return refusal
        for handle in handlers:
            try:
                answer = await asyncio.to_thread(handle, request)
            except Exception as error:
                logging.exception("a fake failed on %s %s %s", method, path, request.target)
                answer = 500, {"__type": "InternalFailure", "message": repr(error)}
            if answer is not None:
                status, value, *extra = answer
                content_type = "application/x-amz-json-1.1" if request.target else "application/json"
                content = value if isinstance(value, bytes) else json.dumps(value).encode()
                return status, {"Content-Type": content_type, "x-amzn-requestid": request_id, **dict(*extra)}, content
        return await original(method, path, headers, body, query, request_id)


def _refusal(request: Request, request_id: str) -> tuple | None:
    service, headers = request.service, request.headers
    iam_evaluator.pin_request_caller(headers, request.query)
    if service in iam_actions.SERVICE_TO_IAM_NAMESPACE:
        call = (request.method, request.path, headers, request.body)
        parameters = app._routing_params(*call, request.query)
        action = iam_actions.extract_iam_action(service, *call, parameters)
        resource = iam_actions.extract_resource_arn(service, *call, parameters, request.region, Bed.account)
    else:
        # A service that MiniStack lacks: the resource is the first ARN in the request.
        action = request.target and f"{service}:{request.operation}"
        resource = next((value for key, value in request.json().items() if key.endswith("Arn")), "*") if action else "*"
    denied = action and iam_evaluator.enforce(
        request.access_key, action, service, request.region, resource_arn=resource
    )
    if not denied:
        return None
    if isinstance(denied, iam_evaluator.AuthError):
        return app._credential_failure(service, action, request_id, denied, headers)
    message = f"User: {denied.principal_arn} is not authorized to perform: {action} on resource: {resource}"
    if service in iam_actions.SERVICE_TO_IAM_NAMESPACE:
        return iam_actions.access_denied_response(
            service, action, denied.principal_arn, request_id, headers=headers, resource_arn=resource
        )
    body = json.dumps({"__type": "AccessDeniedException", "message": message}).encode()
    return 400, {"Content-Type": "application/x-amz-json-1.1"}, body
