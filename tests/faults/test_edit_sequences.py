"""However a project is edited, a run removes only what it may, and does what was asked."""

import os

import pytest

from edit_model.sequence import play

FIRST_SEED = int(os.environ.get("GCO_TEST_SEED", "0"))
SEQUENCES = int(os.environ.get("EDIT_SEQUENCES", "300"))


@pytest.mark.timeout(600 + 30 * SEQUENCES)
def test_random_edits_lose_nothing_that_is_wanted_foreign_or_data(tmp_path, request, count_faults):
    play(range(FIRST_SEED, FIRST_SEED + SEQUENCES), tmp_path, request)
    count_faults(SEQUENCES)
