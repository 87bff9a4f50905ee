"""Creates, updates and deletes a stack's resources, and cancels, repeats and delays the requests."""

import random
import string
import time
import traceback
import uuid
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from bed import wait_for
from bed.presigned import response_query
from bed.responses import Responses
from bed.state import Bed
from request_model.subjects import SUBJECTS, Member, Subject

# When a cancelled request reaches its function, relative to the request that follows it.
ARRIVALS = ("before", "together", "after")


class Sequence:
    def __init__(self, subject: Subject, seed: int, responses: Responses, pool: ThreadPoolExecutor):
        self._subject, self._responses, self._pool = subject, responses, pool
        self._dice = random.Random(f"{seed} {type(subject).__name__}")
        self._stack = f"arn:aws:cloudformation:{Bed.region}:{Bed.account}:stack/{subject.name}/{uuid.uuid4()}"
        # Ahead of the real clock, so that no request has to wait for the next second.
        self._clock = datetime.now(UTC)
        self._deliveries: list[Future] = []
        self._late: list[tuple[Member, dict]] = []
        self._cancelled: list[dict] = []
        # By logical id: the member as CloudFormation last knew it, and its physical id.
        self._known: dict[str, tuple[Member, str]] = {}
        self.steps: list[str] = []
        self.counts: Counter = Counter()

    def play(self) -> None:
        self._create("1", cancelled=True)
        self._check(None)
        self._create("2", cancelled=False)
        self._check("2")
        version = "2"
        for number, cancelled in enumerate(self._dice.sample([True, False], 2), 3):
            self._update(str(number), cancelled)
            version = version if cancelled else str(number)
            self._check(version)
        self._delete_all()
        self._check(None)

    def _create(self, version: str, cancelled: bool) -> None:
        members = self._subject.members(version, slow=False)
        # Mostly the last member, which does the work.
        stop = self._dice.choice([len(members) - 1, self._dice.randrange(len(members))]) if cancelled else len(members)
        for member in members[:stop]:
            self._known[member.logical_id] = member, self._ask(member, self._event("Create", member))
        if cancelled:
            member = self._subject.members(version, slow=self._dice.random() < 0.7)[stop]
            suffix = "".join(self._dice.choices(string.ascii_uppercase + string.digits, k=12))
            create = self._event("Create", member)
            placeholder = f"{self._subject.name}-{member.logical_id}-{suffix}"
            delete = self._event("Delete", member, placeholder, seconds_later=self._dice.choice([0, 3]))
            assert self._cancel(member, create, delete) == placeholder
            self._delete_all()

    def _update(self, version: str, cancelled: bool) -> None:
        new = self._subject.members(version, slow=cancelled and self._dice.random() < 0.7)[-1]
        old, physical_id = self._known[new.logical_id]
        update = self._event("Update", new, physical_id, old)
        if cancelled:
            assert self._cancel(new, update, self._event("Update", old, physical_id, new)) == physical_id
            return
        self._known[new.logical_id] = new, (answered_id := self._ask(new, update))
        if answered_id != physical_id:
            self._ask(old, self._event("Delete", old, physical_id))

    def _delete_all(self) -> None:
        while self._known:
            member, physical_id = self._known.popitem()[1]
            self._ask(member, self._event("Delete", member, physical_id))

    def _cancel(self, member: Member, cancelled: dict, successor: dict) -> str:
        arrival = self._dice.choice(ARRIVALS)
        self._note(f"cancel {cancelled['RequestType']}, arriving {arrival}")
        self._cancelled.append(cancelled)
        if arrival == "after":
            self._late.append((member, cancelled))
        else:
            self._deliver(member, cancelled)
            time.sleep(self._dice.choice([0.1, 0.4, 1, 3]) if arrival == "before" else 0)
        return self._ask(member, successor)

    def _ask(self, member: Member, event: dict) -> str:
        """Returns the answer's physical id. As in CloudFormation, the first answer counts."""
        self.steps.append(f"{event['RequestType']} {member.logical_id}")
        self._deliver(member, event)
        answer = wait_for(lambda: self._responses.answers(event), f"the answer to {self.steps[-1]}", timeout=240)[0]
        assert answer["Status"] == "SUCCESS", answer["Reason"]
        return answer["PhysicalResourceId"]

    def _deliver(self, member: Member, event: dict) -> None:
        repeat = self._dice.choice([None, None, "at once", "late"])
        for _ in range(2 if repeat == "at once" else 1):
            self._deliveries.append(self._pool.submit(self._subject.invoke, member, event))
        if repeat == "late":
            self._late.append((member, event))
        if repeat:
            self._note(f"repeat {repeat}")

    def _check(self, version: str | None) -> None:
        """The stack is at rest. Its state must be right now, and after every late delivery."""
        self._subject.check(version)
        late, self._late = self._late, []
        self._dice.shuffle(late)
        for member, event in late:
            self._deliveries.append(self._pool.submit(self._subject.invoke, member, event))
            # A repeat may come later still, when the resource has changed again.
            if self._dice.random() < 0.3:
                self._late.append((member, event))
        while self._deliveries:
            assert self._deliveries.pop().result(timeout=240).error is None
        wait_for(lambda: all(map(self._responses.answers, self._cancelled)), "answers to the cancelled requests")
        self._subject.check(version)

    def _event(
        self, kind: str, member: Member, physical_id: str | None = None, old: Member | None = None, seconds_later=3
    ) -> dict:
        event = self._responses.event(
            kind, member.properties, physical_id, old and old.properties, member.type, member.logical_id
        )
        self._clock += timedelta(seconds=seconds_later)
        address = event["ResponseURL"].partition("?")[0]
        return event | {"StackId": self._stack, "ResponseURL": f"{address}?{response_query(self._clock)}"}

    def _note(self, what: str) -> None:
        self.steps.append(what)
        self.counts[what] += 1


def play(seeds: Iterable[int], folder: Path, request: pytest.FixtureRequest, at_once: int = 4) -> Counter:
    """Plays each seed with every subject, and returns how often each disturbance occurred."""
    responses, counts, failures = request.getfixturevalue("responses"), Counter(), []

    def run(seed: int, subject: Subject) -> None:
        with ThreadPoolExecutor(16) as pool:
            sequence = Sequence(subject, seed, responses, pool)
            try:
                subject.set_up()
                sequence.play()
            except Exception:
                title = f"{type(subject).__name__} {subject.name}, seed {seed}"
                failures.append("\n".join([title, "; ".join(sequence.steps), traceback.format_exc(limit=-3)]))
            finally:
                subject.clean_up()
        counts.update(sequence.counts)

    with ThreadPoolExecutor(at_once) as subjects:
        runs = [subjects.submit(run, seed, kind(folder, request)) for seed in seeds for kind in SUBJECTS]
    for finished in runs:
        finished.result()
    assert not failures, "\n\n".join(failures)
    return counts
