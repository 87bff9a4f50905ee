"""CloudWatch Logs: a custom runtime's lines arrive as they are written, and FilterLogEvents has ids and pages."""

import re
import time
import uuid
import zlib
from types import SimpleNamespace

from ministack.core import iam_actions
from ministack.core.lambda_runtime import ProvidedWorker
from ministack.core.responses import set_request_account_id, set_request_region
from ministack.services import cloudwatch_logs as logs
from ministack.services import lambda_svc

from bed.emulator.plugins import Answer, Emulator, Request, around

FILTER = "Logs_20140328.FilterLogEvents"
# AWS may end a page early, so a caller that ignores nextToken must lose events here too.
PAGE_SIZE = 100
TERM = re.compile(r'([-?]?)(?:"((?:[^"\\]|\\.)*)"|(\S+))')


def install(emulator: Emulator) -> None:
    emulator.route(lambda request: request.target == FILTER, _filter)
    around(ProvidedWorker, "_pump_output")(_stream_output)

    @around(lambda_svc, "_provided_worker_env")
    def name_the_group(original, config, *arguments):
        return original(config, *arguments) | {"AWS_LAMBDA_LOG_GROUP_NAME": _group(config)}

    # MiniStack would store the same lines again when the invocation ends.
    @around(lambda_svc, "_emit_lambda_logs")
    def spare_streamed_lines(original, function, request_id, text, *arguments, **options):
        streamed = (function.get("config") or function).get("Runtime", "").startswith("provided")
        original(function, request_id, "" if streamed else text, *arguments, **options)

    # A log group's Arn attribute ends in ":*", and must allow this call.
    @around(iam_actions, "extract_resource_arn")
    def name_the_streams(original, service, method, path, headers, *arguments):
        arn = original(service, method, path, headers, *arguments)
        return f"{arn}:log-stream:" if headers.get("x-amz-target") == FILTER and arn != "*" else arn


def _group(config: dict) -> str:
    return (config.get("LoggingConfig") or {}).get("LogGroup") or f"/aws/lambda/{config['FunctionName']}"


def _stream_output(original, worker, output, queue):
    account, region = lambda_svc._account_region_from_function_config(worker.config)
    set_request_account_id(account)
    set_request_region(region)
    group, stream = _group(worker.config), f"{time.strftime('%Y/%m/%d')}/[$LATEST]{uuid.uuid4().hex}"

    def readline() -> bytes:
        if line := output.readline():
            # Each call does nothing once its object exists.
            logs._create_log_group({"logGroupName": group})
            logs._create_log_stream({"logGroupName": group, "logStreamName": stream})
            now = int(time.time() * 1000)
            event = {"timestamp": now, "ingestionTime": now, "message": line.decode(errors="replace")}
            if found := logs._log_groups.get(group, {}).get("streams", {}).get(stream):
                logs._append_log_events(found, [event])
        return line

    original(worker, SimpleNamespace(readline=readline, close=output.close), queue)


def _matches(pattern: str, message: str) -> bool:
    """Terms are case-sensitive. All plain ones must occur, none with "-", and failing plain ones any with "?"."""
    found: dict[str, list[bool]] = {"": [], "-": [], "?": []}
    for sign, quoted, bare in TERM.findall(pattern):
        found[sign].append((bare or re.sub(r"\\(.)", r"\1", quoted)) in message)
    return all(found[""] or [any(found["?"] or [True])]) and not any(found["-"])


def _filter(request: Request) -> Answer:
    query = request.json()
    group = logs._log_groups.get(logs._resolve_log_group_name(query))
    if group is None:
        return 400, {"__type": "ResourceNotFoundException", "message": "The specified log group does not exist."}
    pattern = query.get("filterPattern", "").strip()
    if pattern.startswith(("{", "[", "%")):
        return 400, {"__type": "InvalidParameterException", "message": "TEST BED: only patterns of terms are known"}
    # An id sorts by time, and then by its place in its stream, so the last one of a page serves as the token.
    events = [
        {**event, "logStreamName": name, "eventId": f"{event['timestamp']:014}{zlib.crc32(name.encode()):010}{at:08}"}
        for name, stream in list(group["streams"].items())
        if name in query.get("logStreamNames", [name]) and name.startswith(query.get("logStreamNamePrefix", ""))
        for at, event in enumerate(stream["events"])
        if query.get("startTime", 0) <= event["timestamp"] <= query.get("endTime", event["timestamp"])
        and _matches(pattern, event["message"])
    ]
    events = sorted((e for e in events if e["eventId"] > query.get("nextToken", "")), key=lambda e: e["eventId"])
    page = events[: min(query.get("limit", PAGE_SIZE), PAGE_SIZE)]
    more = {"nextToken": page[-1]["eventId"]} if len(events) > len(page) else {}
    return 200, {"events": page, "searchedLogStreams": [], **more}
