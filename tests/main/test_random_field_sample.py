"""A sample of tests/faults: however a chart's fields change, an upgrade leaves what a fresh install would."""

import pytest

from field_model import INSTALLERS, play


@pytest.mark.parametrize("seed", range(len(INSTALLERS)), ids=INSTALLERS)
def test_random_fields_end_as_in_a_fresh_install(seed, gco, helm, kube, namespace, tmp_path):
    play(seed, 2, gco, helm, kube, namespace, tmp_path)
