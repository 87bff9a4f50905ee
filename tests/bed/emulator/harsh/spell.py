"""The settings and the tally of one spell of harshness."""

import random
import threading
from collections import Counter
from dataclasses import dataclass


@dataclass
class Spell:
    seed: int
    # Stacks whose names start with this. Lambda's limit holds for the whole account.
    prefix: str = ""
    concurrency: int = 10
    # The shares of events that are delivered twice and late, and of reads that are stale just after a change.
    twice: float = 0.3
    late: float = 0.3
    stale: float = 0.5
    # A late event waits for half of this many seconds, or up to all of them.
    delay: float = 4

    def __post_init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.reads = random.Random(self.seed)
        self.deliveries: list[threading.Thread] = []
        self.ending = False
        self._lock = threading.Lock()
        self._throws: Counter[tuple] = Counter()

    def count(self, what: str) -> None:
        with self._lock:
            self.counts[what] += 1

    def dice(self, *subject: str) -> random.Random:
        """Depends on the seed and on how often `subject` was asked for, but not on the order of threads."""
        with self._lock:
            self._throws[subject] += 1
            return random.Random(repr((self.seed, subject, self._throws[subject])))
