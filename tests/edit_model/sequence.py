"""Plays a seed's script, and checks the rules after each of its steps."""

import json
import traceback
import uuid
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from addons import Addons
from bed.audit import AuditLog
from bed.proxy import FaultProxy
from edit_model import files
from edit_model.cluster import Cluster
from edit_model.project import Ref
from edit_model.rules import Rules, Run
from edit_model.runners import Local, Stack
from edit_model.script import Script, Step

AT_ONCE = 4


class Sequence:
    def __init__(self, seed: int, addons: Addons, audit: AuditLog):
        self._seed, self._addons, self._audit, self._script = seed, addons, audit, Script(seed)
        named = {ref for step in self._script.steps if step.project for ref in step.project.wanted()}
        self._cluster, self._rules = Cluster(addons, audit, named), Rules()
        self._log: list[str] = []

    def play(self) -> str | None:
        """Stops at the first step that breaks a rule, and returns the story so far."""
        try:
            broken = self._play()
        except Exception:
            broken = {"the sequence can be played": traceback.format_exc()}
        if not broken:
            return None
        way = "a stack" if self._script.on_stack else "--local"
        title = f"GCO_TEST_SEED={self._seed} EDIT_SEQUENCES=1 ({way}, NAME is {self._addons.name})"
        return "\n".join([title, *self._log, *(f"  BROKEN {rule}: {how}" for rule, how in broken.items())])

    def _play(self) -> dict[str, str]:
        script = self._script
        with ExitStack() as cleanup:
            cleanup.callback(self._cluster.clear)
            self._cluster.populate()
            kills = any(step.kill_at for step in script.steps)
            proxy = cleanup.enter_context(closing(FaultProxy(self._addons.bed))) if kills else None
            runner = cleanup.enter_context(closing((Stack if script.on_stack else Local)(self._addons, proxy)))
            for number, step in enumerate(script.steps):
                self._log.append(f"  {number}. {step}")
                run = self._take(step, runner)
                if broken := self._rules.broken_by(run, self._cluster.foreign):
                    return broken
                for container in run.after.keys() & script.shared:
                    self._cluster.share(container)
        return {}

    def _take(self, step: Step, runner: Local | Stack) -> Run:
        cluster = self._cluster
        if step.project:
            files.write(self._addons, step.project)
            cluster.await_gone(set(step.project.wanted()))
        before = cluster.snapshot()
        if step.loses:
            lost = cluster.lose(*step.loses)
            self._log[-1] += f" (lost: {lost})"
            if lost != "nothing":
                self._rules.record_lost(before)
        planned, plan_failure = self._plan() if step.project else (None, None)
        mark = self._audit.mark()
        ending = runner.run(step)
        self._log[-1] += " -> " + ("killed" if ending.abandoned else "failed" if ending.failure else "done")
        return Run(step, before, cluster.snapshot(), ending, cluster.deletions(mark), planned, plan_failure)

    def _plan(self) -> tuple[set[Ref], str | None]:
        done = self._addons.gco("plan", "--local", "-o", "json", cwd=self._addons.folder, check=False)
        changes = [change for step in json.loads(done.stdout or "{}").get("steps", []) for change in step["changes"]]
        doomed = [change["object"] for change in changes if change["action"] == "deleted"]
        planned = {self._cluster.ref(found["kind"], found["namespace"], found["name"]) for found in doomed}
        if done.returncode in (0, 2):
            return planned, None
        errors = [step["error"] for step in json.loads(done.stdout or "{}").get("steps", [])]
        return planned, "; ".join(filter(None, [*errors, *(change["refusal"] for change in changes), done.stderr]))


def play(seeds: Iterable[int], folder: Path, request: pytest.FixtureRequest) -> None:
    """Plays every seed, and then fails with the story of each that broke a rule."""
    audit, names = request.getfixturevalue("audit"), {seed: f"t{uuid.uuid4().hex[:9]}" for seed in seeds}
    sequences = [Sequence(seed, Addons(folder / name, name, request), audit) for seed, name in names.items()]
    with ThreadPoolExecutor(AT_ONCE) as pool:
        failures = list(filter(None, pool.map(Sequence.play, sequences)))
    if failures:
        pytest.fail("\n\n".join([f"{len(failures)} of {len(sequences)} sequences failed", *failures]), pytrace=False)
