"""Walks a state machine, and remembers how far each branch got, so that RedriveExecution can resume it."""

import contextlib
import contextvars
import copy
import json
import logging
import threading
from dataclasses import dataclass, field
from typing import Any

from ministack.core.responses import now_iso
from ministack.services import stepfunctions as sfn

from bed.emulator.plugins import Answer, Emulator, Request, around

HISTORY_LIMIT = 24_999


@dataclass
class Progress:
    """Where the machine, a branch or an iteration stands. Once `state` is None, `data` is its output."""

    state: str | None
    data: Any
    variables: dict
    # The branches or iterations of `state`, by their first state and their index.
    parts: dict[tuple, "Progress"] = field(default_factory=dict)


class _Ended(Exception):
    """The execution was stopped. No Retry matches this."""


EXECUTION: contextvars.ContextVar[dict] = contextvars.ContextVar("execution")
_WITHIN: contextvars.ContextVar[Progress] = contextvars.ContextVar("within")


def install(emulator: Emulator) -> None:
    sfn._run_execution = _run
    sfn._run_sub_machine = _run_part
    around(sfn, "_with_retry_and_catch")(_retry_from_the_start)
    around(sfn, "_describe_execution")(_describe)
    around(sfn, "_invoke_resource")(_invoke_if_running)
    emulator.route(lambda request: request.target == "AWSStepFunctions.RedriveExecution", _redrive)


def _run(arn: str) -> None:
    execution = sfn._executions[arn]
    EXECUTION.set(execution)
    timer = None
    try:
        if "_progress" not in execution:
            # An execution keeps the definition and the role that it started with.
            machine = sfn._state_machines[execution["stateMachineArn"]]
            definition = json.loads(machine["definition"])
            progress = Progress(definition["StartAt"], json.loads(execution["input"]), {})
            execution.update(_definition=definition, _role=machine["roleArn"], _progress=progress)
        # A redrive starts the clock again.
        if seconds := execution["_definition"].get("TimeoutSeconds"):
            timer = threading.Timer(seconds, contextvars.copy_context().run, (_time_out, execution))
            timer.daemon = True
            timer.start()
        output = _walk(execution["_definition"]["States"], execution["_progress"], execution, _context(execution))
        _check_running(execution)
    except _Ended:
        pass
    except sfn._ExecutionError as error:
        _fail(execution, error.error, error.cause)
    except Exception as error:
        logging.exception("the interpreter failed in %s", arn)
        _fail(execution, "States.Runtime", repr(error))
    else:
        sfn._add_event(
            execution, "ExecutionSucceeded", {"executionSucceededEventDetails": {"output": json.dumps(output)}}
        )
        execution.update(output=json.dumps(output), stopDate=now_iso(), status="SUCCEEDED")
        sfn._emit_execution_status_event(execution)
    finally:
        if timer:
            timer.cancel()


def _time_out(execution: dict) -> None:
    if execution["status"] == "RUNNING":
        execution.update(status="TIMED_OUT", stopDate=now_iso())
        sfn._add_event(execution, "ExecutionTimedOut", {"executionTimedOutEventDetails": {"error": "States.Timeout"}})
        sfn._emit_execution_status_event(execution)


def _fail(execution: dict, error: str, cause: str) -> None:
    if execution["status"] == "RUNNING":
        sfn._fail_execution(execution, error, cause)


def _check_running(execution: dict) -> None:
    if execution["status"] != "RUNNING":
        raise _Ended


def _context(execution: dict) -> dict:
    machine = execution["stateMachineArn"]
    return {
        "QueryLanguage": execution["_definition"].get("QueryLanguage", "JSONPath"),
        "Execution": {
            "Id": execution["executionArn"],
            "Input": json.loads(execution["input"]),
            "Name": execution["name"],
            "RoleArn": execution["_role"],
            "StartTime": execution["startDate"],
            "RedriveCount": execution.get("redriveCount", 0),
            **({"RedriveTime": execution["redriveDate"]} if "redriveDate" in execution else {}),
        },
        "StateMachine": {"Id": machine, "Name": machine.rpartition(":")[2]},
    }


def _run_part(states: dict, first: str, data: Any, execution: dict, context: dict) -> Any:
    """A branch or an iteration has its own variables. One that has succeeded only gives its output again."""
    key = first, context.get("Map", {}).get("Item", {}).get("Index")
    progress = _WITHIN.get().parts.setdefault(key, Progress(first, copy.deepcopy(data), context["variables"]))
    return _walk(states, progress, execution, dict(context))


def _walk(states: dict, progress: Progress, execution: dict, context: dict) -> Any:
    _WITHIN.set(progress)
    while name := progress.state:
        _check_running(execution)
        if name not in states:
            raise sfn._ExecutionError("States.Runtime", f"State '{name}' not found")
        kind = states[name]["Type"]
        context["State"] = {"Name": name, "EnteredTime": now_iso(), "RetryCount": 0}
        context["variables"] = dict(progress.variables)
        entered = {"name": name, "input": json.dumps(progress.data)}
        sfn._add_event(execution, f"{kind}StateEntered", {"stateEnteredEventDetails": entered})
        try:
            output, following = _step(states[name], progress.data, execution, context)
            _check_running(execution)
            exited = {"name": name, "output": json.dumps(output)}
            sfn._add_event(execution, f"{kind}StateExited", {"stateExitedEventDetails": exited})
        except sfn._ExecutionError as error:
            if error.error == "States.DataLimitExceeded":
                progress.parts = {}
            raise
        progress.state, progress.data, progress.variables, progress.parts = following, output, context["variables"], {}
    return progress.data


def _step(state: dict, data: Any, execution: dict, context: dict) -> tuple[Any, str | None]:
    match state["Type"]:
        case "Succeed":
            return sfn._apply_output_path(state, sfn._apply_input_path(state, data, context), context), None
        case "Fail":
            raise sfn._ExecutionError(*sfn._fail_state_error(state, data, context))
        case "Task" | "Parallel" | "Map" as kind:
            return getattr(sfn, f"_execute_{kind.lower()}")(state, data, execution, context)
        case kind:
            return getattr(sfn, f"_execute_{kind.lower()}")(state, data, context)


def _retry_from_the_start(original, state, data, context, attempt):
    """Unlike a redrive, a Retry of a Map or a Parallel state runs all of it again."""

    def afresh():
        _check_running(EXECUTION.get())
        if context["State"]["RetryCount"]:
            _WITHIN.get().parts = {}
        return attempt()

    return original(state, data, context, afresh)


def _invoke_if_running(original, resource, data):
    # TestState runs a Task outside any execution.
    with contextlib.suppress(LookupError):
        _check_running(EXECUTION.get())
    return original(resource, data)


def _obstacle(execution: dict) -> str | None:
    machine = sfn._state_machines.get(execution["stateMachineArn"])
    if not machine:
        return "State machine is in DELETING status"
    if machine.get("type") == "EXPRESS":
        return "Execution is not STANDARD and cannot be redriven"
    if execution["status"] in ("RUNNING", "SUCCEEDED"):
        return f"Execution is {execution['status']} and cannot be redriven"
    if len(execution["events"]) >= HISTORY_LIMIT:
        return "Execution history event limit exceeded"
    return None


def _describe(original, data):
    status, headers, body = original(data)
    if status != 200:
        return status, headers, body
    execution = sfn._executions[data["executionArn"]]
    obstacle = _obstacle(execution)
    redrives = {
        "redriveCount": execution.get("redriveCount", 0),
        "redriveDate": execution.get("redriveDate"),
        "redriveStatus": "NOT_REDRIVABLE" if obstacle else "REDRIVABLE",
        "redriveStatusReason": obstacle,
    }
    return sfn.json_response(json.loads(body) | {key: value for key, value in redrives.items() if value is not None})


_REDRIVING = threading.Lock()


def _redrive(request: Request) -> Answer:
    arn, token = request.json().get("executionArn"), request.json().get("clientToken")
    with _REDRIVING:
        ended = sfn._executions.get(arn)
        if not ended:
            return 400, {"__type": "ExecutionDoesNotExist", "message": f"Execution Does Not Exist: '{arn}'"}
        dates = ended.get("_redrive_dates", {})
        if token and token in dates:
            return 200, {"redriveDate": dates[token]}
        if obstacle := _obstacle(ended):
            return 400, {"__type": "ExecutionNotRedrivable", "message": obstacle}

        # A copy, because a Task that outlived a StopExecution still holds the old record, and must stay stopped.
        execution = sfn._executions[arn] = copy.deepcopy(ended)
        count, date = ended.get("redriveCount", 0) + 1, now_iso()
        execution.update(status="RUNNING", stopDate=None, output=None, error=None, cause=None)
        execution.update(redriveCount=count, redriveDate=date)
        execution["_redrive_dates"] = {**dates, token: sfn._timestamp_response_value(date)}
    sfn._add_event(execution, "ExecutionRedriven", {"executionRedrivenEventDetails": {"redriveCount": count}})
    sfn._emit_execution_status_event(execution)
    threading.Thread(target=contextvars.copy_context().run, args=(_run, arn), daemon=True).start()
    return 200, {"redriveDate": execution["_redrive_dates"][token]}
