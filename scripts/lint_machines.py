"""Checks state machine definitions with asl-validator, and for two faults that it misses.

    lint_machines.py ASL_VALIDATOR DEFINITION...

The emulator runs many a definition that Step Functions refuses.
"""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

type Json = dict[str, Any]


def substituted(text: str) -> str:
    """As CloudFormation fills in DefinitionSubstitutions. All but the partition are functions."""
    return re.sub(
        r"\$\{(\w+)\}", r"arn:aws:lambda:us-east-1:111122223333:function:\1", text.replace("${Partition}", "aws")
    )


def route_problems(machine: Json) -> Iterator[str]:
    """asl-validator lets a route leave its branch, and takes a loop that nothing enters for reachable."""
    states: dict[str, Json] = machine["States"]
    reached: set[str] = set()
    frontier = [machine["StartAt"]]
    while frontier:
        name = frontier.pop()
        if name not in states:
            yield f"a route leads to {name!r}, which is not a state of the same branch"
        elif name not in reached:
            reached.add(name)
            routes = [states[name], *states[name].get("Choices", []), *states[name].get("Catch", [])]
            frontier += [route[key] for route in routes for key in ("Next", "Default") if key in route]
    for name, state in states.items():
        if name not in reached:
            yield f"nothing leads to {name!r}"
        for inner in [*state.get("Branches", []), *filter(None, [state.get("ItemProcessor")])]:
            yield from route_problems(inner)


def problems(validator: str, path: str) -> list[str]:
    text = substituted(Path(path).read_text())
    verdict = subprocess.run([validator, "--json-definition", text], capture_output=True, text=True)
    return [verdict.stdout + verdict.stderr] if verdict.returncode else list(route_problems(json.loads(text)))


if __name__ == "__main__":
    sys.exit("\n".join(f"{path}: {it}" for path in sys.argv[2:] for it in problems(sys.argv[1], path)) or 0)
