"""What the benchmarks share."""

import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

_missed: list[str] = []


def run(benchmark: Callable[[], None]) -> None:
    """Takes every measurement, and then fails if any missed its target."""
    benchmark()
    if _missed:
        sys.exit("missed: " + "; ".join(_missed))


def report(label: str, figure: str, target: str, met: bool) -> None:
    print(f"{label:<76} {figure:>9}   target {target:<13} {'met' if met else 'MISSED'}", flush=True)
    if not met:
        _missed.append(label)


def report_gain(label: str, ratio: float, least: float) -> None:
    report(label, f"{ratio:.2f}x", f"{least}x", ratio >= least)


def report_growth(label: str, ratio: float) -> None:
    report(f"Ten times the {label}", f"{ratio:.1f}x", "12x at most", ratio <= 12)


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def peak_kib(process: subprocess.Popen) -> int:
    """Waits for a process whose output fits its pipes. wait4's figure would start from the size of this one."""
    status, peak = Path(f"/proc/{process.pid}/status"), 0
    while process.poll() is None:
        peak = max([peak, *(int(line.split()[1]) for line in status.read_text().splitlines() if "VmHWM" in line)])
        time.sleep(0.02)
    return peak
