"""Records every state that an execution enters, inside Maps too, as AWS would bill them.

POST /_bed/usage with {"execution": ARN} answers with the states in the order in which they ended.
"""

import time
from collections import defaultdict

from bed.emulator import executions
from bed.emulator.plugins import Emulator, around


def install(emulator: Emulator) -> None:
    states = defaultdict(list)

    @around(executions, "_step")
    def record(original, state, data, execution, context):
        entry = {"name": context["State"]["Name"], "type": state["Type"], "function": state.get("Resource")}
        started = time.monotonic()
        try:
            output, following = original(state, data, execution, context)
            entry["output"] = output
            return output, following
        finally:
            states[context["Execution"]["Id"]].append({**entry, "seconds": time.monotonic() - started})

    emulator.route(lambda request: request.path == "/_bed/usage", lambda it: (200, states[it.json()["execution"]]))
