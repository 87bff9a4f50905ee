"""Parameter Store's rules for a value and for a batch, which MiniStack does not apply."""

import re

from bed.emulator.plugins import Answer, Emulator, Request

BATCHES = ("AmazonSSM.GetParameters", "AmazonSSM.DeleteParameters")


def install(emulator: Emulator) -> None:
    emulator.route(lambda request: request.target == "AmazonSSM.PutParameter", check_parameter)
    emulator.route(lambda request: request.target in BATCHES, check_batch)


def check_batch(request: Request) -> Answer | None:
    if 1 <= len(request.json().get("Names", [])) <= 10:
        return None
    return 400, {"__type": "ValidationException", "message": "Names must have 1 to 10 members."}


def check_parameter(request: Request) -> Answer | None:
    parameter = request.json()
    value = parameter.get("Value", "")
    limit = 8192 if parameter.get("Tier") in ("Advanced", "Intelligent-Tiering") else 4096
    if not 0 < len(value.encode()) <= limit:
        problem = f"Parameter values in this tier hold 1 to {limit} bytes."
    elif re.search(r"\{\{.*\}\}", value, re.DOTALL):
        problem = 'Parameter value can\'t nest another parameter. Do not use "{{}}" in the value.'
    else:
        return None
    return 400, {"__type": "ValidationException", "message": problem}
