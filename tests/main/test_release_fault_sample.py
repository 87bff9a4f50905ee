"""A seeded sample of what `make faults` does to a release."""

import functools
import random

from release_faults import Scenario, undisturbed


def test_an_upgrade_survives_a_kill_and_failing_requests(bed, gco, kube, audit, proxy, tmp_path):
    scenario = functools.partial(Scenario, bed, gco, kube, audit, tmp_path)
    expected, writes = undisturbed(scenario, proxy, "upgrade")
    with scenario("upgrade") as run:
        assert run.kill_after(proxy, random.Random(1).randrange(3, writes - 3))
        assert run.end_state() == expected
    with scenario("upgrade") as run:
        run.finish_despite(proxy, seed=1, rate=0.1)
        assert run.end_state() == expected
