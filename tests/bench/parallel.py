"""The catalog beside helmfile, which installs in parallel too: time and API requests, with and without latency."""

import contextlib
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

import measuring
from bed import Bed, lifecycle, paths
from bed.proxy import FaultProxy
from catalog_runs import Cost, Installer, with_gco, with_helmfile
from measuring import report, report_gain

ROUNDS = 3
ROUND_TRIP = 0.02
TOOLS: dict[str, Callable[[Bed, Path, Path], Installer]] = {"helmfile": with_helmfile, "gco": with_gco}


def install_twice(tool: str, round_trip: float) -> tuple[Cost, Cost]:
    """On a new cluster."""
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        bed = stack.enter_context(lifecycle.fresh(aws=False, corpus=paths.chart_corpus()))
        way_in = stack.enter_context(contextlib.closing(FaultProxy(bed, round_trip))) if round_trip else bed
        install = TOOLS[tool](bed, way_in.kubeconfig, scratch)
        return Cost.of(bed, install), Cost.of(bed, install)


def medians(label: str, costs: tuple[Cost, ...]) -> tuple[float, float]:
    seconds, requests = [cost.seconds for cost in costs], [len(cost.requests) for cost in costs]
    print(f"{label:<20} {' '.join(f'{each:5.2f}' for each in seconds)} s; requests {requests}: {costs[0].by_kind()}")
    return statistics.median(seconds), statistics.median(requests)


def compare(round_trip: float) -> tuple[list, list]:
    """For the install and then the unchanged run: each tool's seconds and requests."""
    rounds = [[install_twice(tool, round_trip) for tool in TOOLS] for _ in range(ROUNDS)]
    install, unchanged = [], []
    for tool, runs in zip(TOOLS, zip(*rounds, strict=True), strict=True):
        first, second = zip(*runs, strict=True)
        install.append(medians(f"{tool}, install", first))
        unchanged.append(medians(f"{tool}, unchanged", second))
    return install, unchanged


def main() -> None:
    (theirs, ours), (theirs_again, ours_again) = compare(0)
    report_gain("Install, against helmfile", theirs[0] / ours[0], 2)
    report_gain("Fewer API requests in it", theirs[1] / ours[1], 1.5)
    report_gain("Run again, unchanged", theirs_again[0] / ours_again[0], 25)
    report("API requests in that", f"{ours_again[1]:.0f}", "600 at most", ours_again[1] <= 600)

    (theirs, ours), (theirs_again, ours_again) = compare(ROUND_TRIP)
    report_gain("Install, with 20 ms on each round trip", theirs[0] / ours[0], 2)
    report_gain("Run again, with 20 ms on each round trip", theirs_again[0] / ours_again[0], 20)


if __name__ == "__main__":
    measuring.run(main)
