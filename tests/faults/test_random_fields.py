"""However a chart's fields change, an upgrade leaves what a fresh install would."""

import os

import pytest

from field_model import play

FIRST_SEED = int(os.environ.get("GCO_TEST_SEED", "0"))
SEQUENCES = int(os.environ.get("FIELD_SEQUENCES", "100"))


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + SEQUENCES))
def test_random_fields_end_as_in_a_fresh_install(seed, gco, helm, kube, namespace, tmp_path):
    play(seed, 5, gco, helm, kube, namespace, tmp_path)
