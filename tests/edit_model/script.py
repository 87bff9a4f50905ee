"""Turns a seed into a first project and a few edits of it. No I/O."""

import copy
import itertools
import random
from dataclasses import dataclass

from edit_model.project import ADOPTED, AWAY, CRD, HOME, OUR_CONTENT, PASSES, SPACE, Entry, Project, Ref

KINDS = ("ConfigMap", "ConfigMap", "ClusterRole", "PersistentVolumeClaim", "Secret")
RECORDS = ("state", "progress record", "inventory")


@dataclass
class Step:
    """One run. Without a project, it is the teardown."""

    edit: str
    project: Project | None
    rollback: bool = False
    # A kind of record that is lost beforehand, and a number that picks one of that kind.
    loses: tuple[str, int] | None = None
    kill_at: int | None = None
    # Whether the killed run goes on, or is left for the next one.
    resumed: bool = True

    def __str__(self) -> str:
        lost = self.loses and f"lose the {self.loses[0]}"
        killed = self.kill_at and f"kill after write {self.kill_at} and {'resume' if self.resumed else 'give up'}"
        return "; ".join(filter(None, [lost, self.edit, killed]))


class Script:
    def __init__(self, seed: int):
        dice = self._dice = random.Random(seed)
        self._numbers = itertools.count(1)
        self._dropped: list[Ref] = []
        # A stack costs about twice as much, and only it has rollbacks and a ledger.
        self.on_stack = dice.random() < 0.3
        # The CRD and the Namespace get another team's object as soon as they exist, or stay the project's alone.
        self.shared = [container for container in (CRD, SPACE) if dice.random() < 0.75]
        self.steps = [self._first()]
        for _ in range(dice.randint(3, 4)):
            self.steps.append(self._disturbed(self._next()))
        self.steps.append(self._disturbed(Step("tear down", None)))
        if seed % 2:
            self._shuffle_keys()

    def _shuffle_keys(self) -> None:
        """Each edit also deals the keys out anew, which must change nothing. A rollback shares its project."""
        for step in self.steps:
            if step.project and not step.rollback:
                names = list(step.project.entries)
                keys = self._dice.sample([*names, "key1", "key2"], len(names))
                step.project.keys = dict(zip(names, keys, strict=True))
                step.edit += f"; keys {step.project.keys}"

    def _first(self) -> Step:
        dice, project = self._dice, Project(parallel=self._dice.random() < 0.5)
        for _ in range(2):
            self._add_chart(project)
        for name in PASSES:
            project.manifests[name].append(self._new_object(HOME))
        for container, share in ((CRD, 0.4), (SPACE, 0.25)):
            if dice.random() < share:
                project.holders[dice.choice(["base", *project.entries])].append(container)
                if dice.random() < 0.5:
                    project.manifests["post-helm"].append(OUR_CONTENT[container])
        if dice.random() < 0.5:
            self._adopt(project)
        return Step(f"install {project}", project)

    def _next(self) -> Step:
        dice, last = self._dice, self.steps[-1]
        earlier = self.steps[-2].project if len(self.steps) > 1 and not last.rollback else None
        if self.on_stack and earlier and earlier.sound and dice.random() < (0.45 if last.project.sound else 0.8):
            return Step("roll back", earlier, rollback=True)
        project, edits = copy.deepcopy(last.project), []
        if not project.sound and dice.random() < 0.8:
            project, edits = project.mended(), ["mend the values"]
        edits += [self._edit(project) for _ in range(dice.choice([1, 1, 2]))]
        if project.enabled and dice.random() < 0.25:
            key = dice.choice(list(project.enabled))
            project.entries[key].broken = dice.choice(["render", "apply"])
            edits.append(f"make {key} fail to {project.entries[key].broken}")
        for container, content in OUR_CONTENT.items():
            if container not in project.wanted() and content in project.manifests["post-helm"]:
                project.manifests["post-helm"].remove(content)
                edits.append(f"drop {content}")
        return Step("; ".join(edits), project)

    def _disturbed(self, step: Step) -> Step:
        dice = self._dice
        if dice.random() < 0.15:
            step.loses = dice.choice([*RECORDS, "ledger"] if self.on_stack else RECORDS), dice.randrange(100)
        if dice.random() < 0.2:
            step.kill_at, step.resumed = dice.randint(1, 60), not step.project or dice.random() < 0.5
        return step

    def _edit(self, project: Project) -> str:
        """Each of these changes the project and says how, or returns None if it does not apply."""
        edits = [self._add_chart, self._add_object, self._restore, self._adopt, self._drop_object, self._drop_object]
        edits += [self._move] * 4
        if project.entries:
            edits += [self._drop_chart, self._toggle, self._rename, self._change_namespace] * 2
        while not (edit := self._dice.choice(edits)(project)):
            pass
        return edit

    def _new_object(self, *namespaces: str | None) -> Ref:
        kind, number = self._dice.choice(KINDS), next(self._numbers)
        if kind == "ClusterRole":
            return Ref(kind, "", f"NAME-o{number}")
        return Ref(kind, self._dice.choice(namespaces), f"o{number}")

    def _add_chart(self, project: Project) -> str:
        key = f"c{next(self._numbers)}"
        project.entries[key] = Entry(key, objects=[self._new_object(None, None, HOME) for _ in range(2)])
        return f"add {key} [{', '.join(map(str, project.entries[key].objects))}]"

    def _add_object(self, project: Project) -> str:
        return self._put(project, self._new_object(HOME), "add")

    def _restore(self, project: Project) -> str | None:
        held = {ref.name for refs in project.holders.values() for ref in refs}
        absent = [ref for ref in self._dropped if ref.name not in held and ref not in OUR_CONTENT.values()]
        return self._put(project, self._dice.choice(absent), "restore") if absent else None

    def _adopt(self, project: Project) -> str | None:
        return None if ADOPTED in project.wanted() else self._put(project, ADOPTED, "adopt")

    def _put(self, project: Project, ref: Ref, verb: str, source: str | None = None) -> str | None:
        # A chart may not take a hand-made object, and what holds objects must come before them.
        holders = PASSES if ref == ADOPTED else ["base", *project.enabled]
        holders = holders if ref in (ADOPTED, CRD, SPACE) else [*holders, "post-helm"]
        holders = [holder for holder in holders if holder != source]
        if not holders:
            return None
        holder = self._dice.choice(holders)
        project.holders[holder].append(ref)
        return f"{verb} {ref} to {holder}"

    def _pick(self, project: Project) -> tuple[str, Ref, Ref] | None:
        """A holder, one of its objects, and where that object is."""
        held = [(holder, ref) for holder, refs in project.holders.items() for ref in refs]
        if not held:
            return None
        holder, ref = self._dice.choice(held)
        return holder, ref, project.entries[holder].placed(ref) if holder in project.entries else ref

    def _drop_object(self, project: Project) -> str | None:
        if not (picked := self._pick(project)):
            return None
        holder, ref, placed = picked
        project.holders[holder].remove(ref)
        self._dropped.append(placed)
        return f"drop {placed} from {holder}"

    def _move(self, project: Project) -> str | None:
        if not (picked := self._pick(project)) or picked[1] in OUR_CONTENT.values():
            return None
        holder, ref, placed = picked
        if edit := self._put(project, placed, f"move from {holder}", source=holder):
            project.holders[holder].remove(ref)
        return edit

    def _drop_chart(self, project: Project) -> str:
        key = self._dice.choice(list(project.entries))
        entry = project.entries.pop(key)
        self._dropped += map(entry.placed, entry.objects)
        return f"drop {key}"

    def _toggle(self, project: Project) -> str:
        key = self._dice.choice([key for key in project.entries if key not in project.enabled] or list(project.entries))
        entry = project.entries[key]
        entry.enabled = not entry.enabled
        return f"{'enable' if entry.enabled else 'disable'} {key}"

    def _rename(self, project: Project) -> str:
        old, new = self._dice.choice(list(project.entries)), f"c{next(self._numbers)}"
        project.entries = {new if key == old else key: entry for key, entry in project.entries.items()}
        return f"rename {old} to {new}"

    def _change_namespace(self, project: Project) -> str:
        key = self._dice.choice(list(project.entries))
        entry = project.entries[key]
        entry.namespace = AWAY if entry.namespace == HOME else HOME
        return f"put {key} in {entry.namespace}"
