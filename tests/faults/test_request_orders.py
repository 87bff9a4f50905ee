"""However requests are cancelled, repeated and reordered, the newest wins, and every stack comes to rest."""

import os

import pytest

from request_model.sequence import play

FIRST_SEED = int(os.environ.get("GCO_TEST_SEED", "0"))
SEQUENCES = int(os.environ.get("REQUEST_SEQUENCES", "10"))


@pytest.mark.timeout(600 + 300 * SEQUENCES)
def test_disordered_requests_leave_nothing_behind_and_no_stack_stuck(tmp_path, request, count_faults):
    count_faults(play(range(FIRST_SEED, FIRST_SEED + SEQUENCES), tmp_path, request).total())
