"""What must hold after every run, whatever the edit. No I/O."""

from collections.abc import Iterator
from dataclasses import dataclass

from edit_model.cluster import Snapshot
from edit_model.project import CRD, DATA_KINDS, RELEASE, SPACE, Ref
from edit_model.runners import Ending
from edit_model.script import Step


@dataclass
class Run:
    step: Step
    before: Snapshot
    after: Snapshot
    ending: Ending
    deleted: set[Ref]
    # A teardown has no plan.
    planned: set[Ref] | None
    plan_failure: str | None


class Rules:
    def __init__(self) -> None:
        # The releases that have wanted each object since the last run that succeeded.
        self._holders: dict[Ref, set[Ref | None]] = {}
        # What existed when a record was lost, and a CRD or Namespace that was kept for what it held.
        self._may_stay: set[tuple[Ref, str]] = set()

    def record_lost(self, existing: Snapshot) -> None:
        self._may_stay |= {(ref, live.uid) for ref, live in existing.items()}

    def broken_by(self, run: Run, foreign: set[Ref]) -> dict[str, str]:
        """Each rule that the run broke, and how."""
        wanted = run.step.project.wanted() if run.step.project else {}
        broken = {rule: ", ".join(sorted(map(str, refs))) for rule, refs in self._objects(run, wanted, foreign) if refs}
        sound = not run.step.project or run.step.project.sound
        if sound and run.plan_failure:
            broken["a sound input can be planned"] = run.plan_failure
        if sound and run.ending.failure:
            broken["a sound input succeeds"] = run.ending.failure
        if run.ending == Ending():
            self._holders = {}
            if not sound:
                broken["a broken input fails"] = "it succeeded"
        for ref, holder in wanted.items():
            self._holders.setdefault(ref, set()).add(holder)
        return broken

    def _objects(self, run: Run, wanted: dict, foreign: set[Ref]) -> Iterator[tuple[str, set[Ref]]]:
        before, after = run.before, run.after
        gone = {ref for ref, live in before.items() if ref not in after or after[ref].uid != live.uid}
        harmed = gone | {ref for ref, live in before.items() if after.get(ref) != live}
        yield "wanted objects keep their UID", gone & wanted.keys()
        yield "data is kept", {ref for ref in harmed if ref.kind in DATA_KINDS}
        yield "others' objects are kept", harmed & foreign
        if run.planned is not None:
            # The audit log leaves out the controllers, so cascades show only in the snapshots.
            yield "every deletion was planned", {ref for ref in run.deleted | gone if ref.kind != RELEASE} - run.planned
        if run.ending.failure and run.step.project and not run.step.rollback:
            # Only an upgrade may have deleted anything: what left a chart that is still there.
            left = {ref for ref in gone - wanted.keys() if not self._holders.get(ref, set()) & wanted.keys()}
            yield "a failed run removes no release or manifest", left
        if run.ending == Ending():
            yield "wanted objects exist", wanted.keys() - after.keys()
            yield "unwanted objects go", self._litter(run, wanted, foreign)

    def _litter(self, run: Run, wanted: dict, foreign: set[Ref]) -> set[Ref]:
        unwanted = run.after.keys() - wanted.keys() - foreign
        holding = {CRD for ref in run.before if ref.kind == "Widget"}
        holding |= {SPACE for ref in run.before if ref.namespace == SPACE.name}
        # Once kept, they wait to be taken back or removed by hand.
        self._may_stay |= {(ref, run.after[ref].uid) for ref in unwanted & holding}
        return {
            ref for ref in unwanted if ref.kind not in DATA_KINDS and (ref, run.after[ref].uid) not in self._may_stay
        }
