"""A custom resource's request, on its way through Lambda's queue of asynchronous events and back."""

import contextvars
import json
import logging
import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field

from ministack.services import lambda_svc
from ministack.services.cloudformation import custom_resource

from bed.emulator.harsh.spell import Spell

ANSWER_LIMIT = 4096
# Lambda waits one minute and then two before it retries an event whose function failed. This is a tenth.
RETRY_SECONDS = 6

log = logging.getLogger("harsh")


class RequestFailed(Exception):
    def __init__(self, reason: str, physical_id: str | None = None):
        super().__init__(reason)
        self.physical_id = physical_id


class RequestCancelled(RequestFailed):
    pass


@dataclass
class _Request:
    spell: Spell
    event: dict
    answer: dict | None = None
    cancelled: bool = False
    # CloudFormation no longer waits for it.
    over: bool = False
    following: "_Request | None" = None
    made: float = field(default_factory=time.monotonic)


_by_token: dict[str, _Request] = {}
_newest: dict[tuple[str, str], _Request] = {}


def take_answer(original, token: str, answer: dict) -> bool:
    """The first answer counts, unless the request was cancelled before it."""
    if not (request := _by_token.get(token)):
        return original(token, answer)
    ignored = request.over or request.answer is not None
    _note(request.event, f"answered {answer.get('Status')}{' in vain' * ignored} {answer.get('Reason', '')}")
    if ignored:
        request.spell.count("ignored")
    else:
        request.answer = answer
    return True


def send(spell: Spell, event: dict, cancel: threading.Event) -> tuple[str, dict]:
    """Blocks until the request is answered or cancelled. Returns the physical id and the attributes."""
    properties, token = event["ResourceProperties"], str(uuid.uuid4())
    function, config, _ = lambda_svc._get_func_record_for_ref(properties["ServiceToken"])
    if not function:
        raise RequestFailed(f"Function not found: {properties['ServiceToken']}")
    event = {
        **custom_resource._normalise_resource_properties(event),
        "ServiceToken": properties["ServiceToken"],
        "RequestId": str(uuid.uuid4()),
        "ResponseURL": custom_resource._response_url(token),
    }
    request = _by_token[token] = _Request(spell, event)
    resource = event["StackId"], event["LogicalResourceId"]
    if earlier := _newest.get(resource):
        earlier.following = request
    _newest[resource] = request
    _note(event, "made")
    _dispatch(request, function | lambda_svc._execution_record_for_config(function, config))

    deadline = request.made + int(properties.get("ServiceTimeout", 3600))
    while request.answer is None and time.monotonic() < deadline and not cancel.wait(0.05):
        pass
    request.cancelled, request.over = request.answer is None and cancel.is_set(), True
    if request.cancelled:
        spell.count("cancelled")
        _note(event, "cancelled")
        raise RequestCancelled(f"Resource {'creation' if event['RequestType'] == 'Create' else 'update'} cancelled")
    return _checked(request.answer, event)


def _checked(answer: dict | None, event: dict) -> tuple[str, dict]:
    if answer is None:
        raise RequestFailed("CloudFormation did not receive a response from your Custom Resource.")
    if len(json.dumps(answer, separators=(",", ":"), ensure_ascii=False).encode()) > ANSWER_LIMIT:
        raise RequestFailed("Response object is too long.")
    if not (physical_id := answer.get("PhysicalResourceId")):
        raise RequestFailed("Invalid PhysicalResourceId")
    if answer.get("Status") != "SUCCESS":
        reason = f"Received response status [FAILED] from custom resource. Message returned: {answer.get('Reason')}"
        raise RequestFailed(reason, physical_id)
    if event["RequestType"] == "Delete" and physical_id != event["PhysicalResourceId"]:
        raise RequestFailed("Custom Resource failed to stabilize: the physical id changed during its deletion")
    return physical_id, answer.get("Data") or {}


def _dispatch(request: _Request, function: dict) -> None:
    """Throws the dice for one or two deliveries."""
    spell, event = request.spell, request.event
    dice = spell.dice(event["LogicalResourceId"], event["RequestType"])
    late, twice = dice.random() < spell.late, dice.random() < spell.twice
    delay, lag, outlasts = spell.delay * dice.uniform(0.5, 1), dice.uniform(0, 0.5), dice.random() < 0.5

    def overtaken() -> bool:
        """The next request for the resource has been made, or for half of the events has even ended."""
        return bool(request.following) and (request.following.over or not outlasts)

    def first_is_due() -> bool:
        return overtaken() if request.cancelled else time.monotonic() > request.made + delay * late

    second_is_due = dice.choice([lambda: time.monotonic() > request.made + lag, lambda: request.over, overtaken])
    for what, happens in (("late", late), ("twice", twice)):
        if happens:
            spell.count(what)
    for is_due in [first_is_due, *[second_is_due] * twice]:
        enqueue(spell, function, event, is_due, lambda: bool(request.following))


def enqueue(
    spell: Spell,
    function: dict,
    event: dict,
    is_due: Callable[[], bool] = lambda: True,
    is_overtaken: Callable[[], bool] = lambda: False,
) -> None:
    """Throttling only makes an event wait. A function's error uses up one of its attempts."""
    bounds = lambda_svc._event_invoke_config(function, "$LATEST") or function.get("event_invoke_config") or {}
    expiry = time.monotonic() + int(bounds.get("MaximumEventAgeInSeconds", 21600))
    retries = int(bounds.get("MaximumRetryAttempts", 2))
    jitter = spell.dice("queue")

    def deliver() -> None:
        while not (is_due() or spell.ending):
            time.sleep(0.05)
        failures, pause = 0, 0.2
        while time.monotonic() < expiry:
            _note(event, "delivering")
            overtaken = is_overtaken()
            result = lambda_svc._execute_function(function, event)
            if result.get("throttle"):
                spell.count("queued")
                time.sleep(pause * jitter.uniform(0.5, 1))
                pause = min(pause * 2, 3)
                continue
            if overtaken:
                spell.count("overtaken")
            if not result.get("error"):
                return
            _note(event, f"crashed: {result.get('body')}")
            spell.count("crashed")
            if (failures := failures + 1) > retries:
                return
            time.sleep(RETRY_SECONDS * failures)
        spell.count("expired")

    thread = threading.Thread(target=contextvars.copy_context().run, args=(deliver,), daemon=True)
    thread.start()
    spell.deliveries.append(thread)


def _note(event: dict, what: str) -> None:
    if isinstance(event, dict) and "RequestType" in event:
        log.info("%s %s %.8s %s", event["LogicalResourceId"], event["RequestType"], event["RequestId"], what)
