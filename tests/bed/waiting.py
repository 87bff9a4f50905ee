"""Waiting for a condition rather than for a time."""

import time
from collections.abc import Callable


def wait_for[T](probe: Callable[[], T | None], what: str, timeout: float = 120) -> T:
    """Returns the first true value that `probe` gives."""
    deadline = time.monotonic() + timeout
    pause = 0.02
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.5)
    return value
