"""Checks the routes of state machine definitions. The emulator accepts a dangling Next; Step Functions does not."""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

type Json = dict[str, Any]

JSONPATH_FIELDS = {"InputPath", "ItemsPath", "OutputPath", "Parameters", "Result", "ResultPath", "ResultSelector"}


def machines(machine: Json) -> Iterator[Json]:
    """The machine, and every branch and iterator in it."""
    yield machine
    for state in machine["States"].values():
        for inner in [*state.get("Branches", []), *filter(None, [state.get("ItemProcessor")])]:
            yield from machines(inner)


def targets(state: Json) -> list[str]:
    routes = [state, *state.get("Choices", []), *state.get("Catch", [])]
    return [route[key] for route in routes for key in ("Next", "Default") if key in route]


def route_problems(machine: Json) -> Iterator[str]:
    states: dict[str, Json] = machine["States"]
    reached: set[str] = set()
    frontier = [machine["StartAt"]]
    while frontier:
        name = frontier.pop()
        if name not in states:
            yield f"a route leads to {name!r}, which is not a state of the same branch"
        elif name not in reached:
            reached.add(name)
            frontier += targets(states[name])
    for name, state in states.items():
        if name not in reached:
            yield f"nothing leads to {name!r}"
        if state["Type"] not in ("Choice", "Fail", "Succeed") and ("Next" in state) == bool(state.get("End")):
            yield f"{name!r} needs either Next or End"


def problems(definition: Json) -> Iterator[str]:
    for machine in machines(definition):
        yield from route_problems(machine)
    states = [item for machine in machines(definition) for item in machine["States"].items()]
    for name, count in Counter(name for name, _ in states).items():
        if count > 1 or len(name) > 80:
            yield f"{name!r} must be unique in the whole machine, and at most 80 characters"
    if definition.get("QueryLanguage") == "JSONata":
        for name, state in states:
            for field in sorted(JSONPATH_FIELDS & state.keys()):
                yield f"{name!r} has {field}, which JSONata states do not take"


if __name__ == "__main__":
    found = [f"{path}: {problem}" for path in sys.argv[1:] for problem in problems(json.loads(Path(path).read_text()))]
    sys.exit("\n".join(found) or 0)
