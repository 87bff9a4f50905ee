"""No machine can poll its way to Step Functions' limit on history. The emulator has no such limit."""

import json
import re

import pytest

from bed import paths
from templates import load, members

MOST_EVENTS = 25_000
MOST_CHARTS = 700
# Entered and exited; a call of a function by its ARN also is scheduled, starts and ends.
EVENTS = {"Task": 5, "Choice": 2, "Wait": 2}


def machine(name):
    return json.loads((paths.ROOT / f"sam/{name}.asl.json").read_text())


def constant(path, pattern):
    return int(re.search(pattern, (paths.ROOT / "crates" / path).read_text())[1])


@pytest.mark.parametrize(("name", "lanes"), [("converge", "MOST_LANES"), ("teardown", "TEARDOWN_LANES")])
def test_every_lane_may_wait_until_the_machine_times_out(name, lanes):
    definition, template = machine(name), load("sam/template.yaml")
    timeout = template["Globals"]["Function"]["Timeout"]
    for worker in ("KubectlApplier", "HelmInstaller", "GaRegistration"):
        assert "Timeout" not in template["Resources"][worker]["Properties"]
    # A pending turn lasts its invocation, less what is kept back for answering: under a tenth.
    pending = (
        constant("converge/src/lib.rs", rf"{lanes}: usize = (\d+)") * definition["TimeoutSeconds"] / (0.9 * timeout)
    )
    states = sum(key == "Type" for key, _ in members(definition))
    assert (pending + MOST_CHARTS + states) * (EVENTS["Task"] + EVENTS["Choice"]) < MOST_EVENTS


def test_the_waiter_may_poll_at_its_fastest_until_it_times_out():
    pause = constant("cfn/src/waiter.rs", r"SHORTEST_INTERVAL: Duration = Duration::from_secs\((\d+)\)")
    assert machine("waiter")["TimeoutSeconds"] / pause * sum(EVENTS.values()) < MOST_EVENTS
