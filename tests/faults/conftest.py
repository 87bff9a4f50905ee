"""Counts the fault points and schedules that a run survived, and prints the count."""

import collections

import pytest

SURVIVED = pytest.StashKey[collections.Counter]()


@pytest.fixture
def count_faults(request):
    """Call it with the number of kill points or schedules that just ended in the right state."""
    counts = request.config.stash.setdefault(SURVIVED, collections.Counter())
    return lambda count: counts.update({request.node.name: count})


def pytest_terminal_summary(terminalreporter, config):
    if counts := config.stash.get(SURVIVED, None):
        for test, count in counts.items():
            terminalreporter.write_line(f"{count:5} {test}")
        terminalreporter.write_line(f"{counts.total():5} fault points and schedules survived")
