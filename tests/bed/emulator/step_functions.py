"""Brings MiniStack's interpreter closer to Step Functions where our machines could tell the difference."""

import json

import jsonata
from ministack.services import stepfunctions as sfn

from bed.emulator.plugins import Emulator, around

PAYLOAD_LIMIT = 256 * 1024


def install(_emulator: Emulator) -> None:
    # One second of wall time for an expression is too little on a busy machine.
    compile_expression = jsonata.Jsonata.jsonata
    jsonata.Jsonata.jsonata = staticmethod(lambda text, **_: compile_expression(text, timeout=60_000))

    around(sfn, "_run_parallel_branches")(_run_parallel)
    around(sfn, "_apply_output_path")(_succeed_with_output)
    around(sfn, "_apply_state_assign")(_assign_at_once)
    around(sfn, "_add_event")(_limit_payload)
    around(sfn, "_call_lambda")(_name_throttling)


def _is_jsonata(state: dict, context: dict | None) -> bool:
    return sfn._state_query_language(state, context) == "JSONata"


def _run_parallel(original, state, data, execution, context):
    if not _is_jsonata(state, context):
        return original(state, data, execution, context)
    arguments = sfn._apply_jsonata_arguments(state, data, context)
    results, following = original(state, arguments, execution, context)
    output = sfn._apply_jsonata_output(state, data, context, result=results, default=results)
    sfn._apply_state_assign(state, data, context, result=results)
    return output, following


def _succeed_with_output(original, state, data, context=None):
    if state.get("Type") == "Succeed" and _is_jsonata(state, context):
        return sfn._apply_jsonata_output(state, data, context, default=data)
    return original(state, data, context)


def _assign_at_once(_original, state, data, context, result=None, error_output=None):
    """Every expression of an Assign sees the variables as they were on entering the state."""
    if context is not None and _is_jsonata(state, context) and state.get("Assign"):
        values = sfn._apply_jsonata_template(state["Assign"], data, context, result=result, error_output=error_output)
        context.setdefault("variables", {}).update(values)


def _limit_payload(original, execution, event_type, details=None):
    for detail in (details or {}).values():
        output = detail.get("output") if isinstance(detail, dict) else None
        if output and len(json.dumps(json.loads(output), separators=(",", ":"))) > PAYLOAD_LIMIT:
            raise sfn._ExecutionError("States.DataLimitExceeded", f"{event_type} has more than {PAYLOAD_LIMIT} bytes")
    return original(execution, event_type, details)


def _name_throttling(original, function, event):
    try:
        return original(function, event)
    except sfn._ExecutionError as error:
        if error.error == "Lambda.Unknown" and '"__type": "TooManyRequestsException"' in error.cause:
            raise sfn._ExecutionError("Lambda.TooManyRequestsException", "Rate Exceeded.") from None
        raise
