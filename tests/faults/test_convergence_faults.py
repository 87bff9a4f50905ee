"""Whatever happens to the workers, a run and a teardown end as they would have undisturbed."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from addons import Addons
from fault_run import Life

SCHEDULES = 16


@pytest.fixture
def lives(tmp_path, request, count_faults):
    def new(**faults):
        name = f"t{uuid.uuid4().hex[:9]}"
        return Life(Addons(tmp_path / name, name, request), **faults)

    def disturb(choose):
        calm = new().live()
        with ThreadPoolExecutor(4) as pool:
            disturbed = list(pool.map(Life.live, [new(**faults) for faults in choose(calm)]))
        assert [life.states for life in disturbed] == [calm.states] * len(disturbed)
        count_faults(sum(life.faults for life in disturbed))
        return disturbed

    return disturb


def test_a_worker_killed_after_any_write_changes_no_end_state(lives):
    disturbed = lives(lambda calm: [{"kill_at": write + 1} for write in range(max(calm.writes))])
    assert disturbed[0].faults == 3


def test_errors_throttling_and_repeated_tasks_change_no_end_state(lives, aws):
    aws.control("/_bed/throttle", {"service": "ssm", "seed": 1, "rate": 0.2})
    try:
        disturbed = lives(lambda _: [{"seed": seed} for seed in range(SCHEDULES)])
    finally:
        aws.control("/_bed/throttle")
    assert all(life.faults == 3 for life in disturbed)
