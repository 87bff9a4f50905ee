"""Turns the emulator's harsh mode on for a test. `bed.emulator.harsh` has the settings."""

import os
from collections import Counter
from typing import Any

from bed.aws import Aws


class Harsh:
    def __init__(self, aws: Aws, prefix: str):
        self._aws, self._prefix = aws, prefix
        self.seed = int(os.environ.get("GCO_TEST_SEED", "1"))

    def begin(self, **settings: Any) -> None:
        """For the stacks whose names start with the test's `name`."""
        print(f"harsh mode with GCO_TEST_SEED={self.seed}; the bed's emulator.log lists each delivery")
        self._aws.control("/_bed/harsh", {"seed": self.seed, "prefix": self._prefix, **settings})

    def counts(self) -> Counter[str]:
        return Counter(self._aws.control("/_bed/harsh/counts"))

    def end(self) -> Counter[str]:
        """Returns once each event, however late, has been delivered and its function has returned."""
        return Counter(self._aws.control("/_bed/harsh"))
