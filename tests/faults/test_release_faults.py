"""A release ends the same whichever write its worker dies after, and whichever requests fail."""

import functools
import itertools
import os

import pytest

from release_faults import OPERATIONS, Scenario, undisturbed

SCHEDULES = int(os.environ.get("FAULT_SCHEDULES", "80"))


@pytest.fixture
def scenario(bed, gco, kube, audit, tmp_path):
    return functools.partial(Scenario, bed, gco, kube, audit, tmp_path)


@pytest.mark.parametrize("operation", OPERATIONS)
def test_a_worker_killed_after_any_write_is_continued(scenario, proxy, operation, count_faults):
    expected, writes = undisturbed(scenario, proxy, operation)
    for count in itertools.count(1):
        with scenario(operation) as run:
            killed = run.kill_after(proxy, count)
            assert run.end_state() == expected, f"killed after write {count}"
        if not killed:
            break
        count_faults(1)
    # Lease renewals make the number of writes vary a little.
    assert count > writes * 0.75


@pytest.mark.parametrize("operation", OPERATIONS)
def test_failing_requests_do_not_change_the_result(scenario, proxy, operation, count_faults):
    expected, _ = undisturbed(scenario, proxy, operation)
    for seed in range(SCHEDULES):
        with scenario(operation) as run:
            run.finish_despite(proxy, seed, rate=0.15)
            assert run.end_state() == expected, f"seed {seed}: {proxy.injected}"
        count_faults(1)
