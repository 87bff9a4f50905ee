"""Stack operations that work on independent resources at once, and cancel the rest when one fails."""

import asyncio
import copy
import string
import threading
from collections.abc import Awaitable, Callable, Collection

from ministack.core.concurrency import run_reentrant
from ministack.core.responses import now_iso
from ministack.services.cloudformation import _exports, _stacks, engine, provisioners, stacks

from bed.emulator.harsh import events
from bed.emulator.harsh.spell import Spell

# CloudFormation takes seconds to change course. So no two requests for a resource bear the same date.
PAUSE = 1.1
NEVER = threading.Event()
RESTORED = ("_template", "_template_body", "_resolved_params", "_conditions", "Parameters", "Tags", "Outputs")

type Record = dict


def _is_custom(record: Record) -> bool:
    return record["ResourceType"].startswith(("Custom::", "AWS::CloudFormation::CustomResource"))


async def _in_graph(
    template: dict, names: Collection[str], work: Callable[[str], Awaitable[bool]], backwards: bool = False
) -> bool:
    """Works on each of `names` once all that it needs has succeeded; `backwards`, all that needs it."""
    definitions = {name: {} for name in names} | template["Resources"]
    needs = {name: engine._extract_deps(definition, set(definitions)) for name, definition in definitions.items()}
    if backwards:
        needs = {name: {other for other in needs if name in needs[other]} for name in needs}

    async def one(name: str) -> bool:
        ready = all([await tasks[other] for other in needs[name]])
        return ready and (name not in names or await work(name))

    tasks = {name: asyncio.create_task(one(name)) for name in needs}
    return all(await asyncio.gather(*tasks.values()))


class _Operation:
    def __init__(self, spell: Spell, name: str):
        self.spell, self.name, self.stack = spell, name, _stacks[name]
        self.id, self.resources = self.stack["StackId"], self.stack.setdefault("_resources", {})

    def enter(self, status: str, reason: str = "") -> None:
        self.stack.update(StackStatus=status, StackStatusReason=reason)
        stacks._add_event(self.id, self.name, self.name, "AWS::CloudFormation::Stack", status, reason, self.id)

    def note(self, record: Record, status: str, reason: str = "") -> None:
        record.update(ResourceStatus=status, ResourceStatusReason=reason, Timestamp=now_iso())
        what = record["LogicalResourceId"], record["ResourceType"]
        stacks._add_event(self.id, self.name, *what, status, reason, record["PhysicalResourceId"])

    def scope(self, version: dict) -> tuple:
        """What MiniStack resolves references in. `version` is the stack, or its state before an update."""
        settings = version["_resolved_params"], version["_conditions"], version["_template"].get("Mappings", {})
        return self.resources, *settings, self.name, self.id

    def policy(self, version: dict, name: str, attribute: str = "DeletionPolicy") -> str:
        return stacks._resource_policy(version["_template"]["Resources"].get(name), attribute, *self.scope(version))

    async def request(self, kind: str, record: Record, cancel: threading.Event = NEVER, **fields) -> tuple[str, dict]:
        event = {key: record[key] for key in ("LogicalResourceId", "ResourceType")}
        event |= {"RequestType": kind, "StackId": self.id, "ResourceProperties": record["Properties"], **fields}
        if kind != "Create":
            event["PhysicalResourceId"] = record["PhysicalResourceId"]
        return await run_reentrant(events.send, self.spell, event, cancel)

    async def provision(self, record: Record, call: Callable, *arguments):
        """One of AWS's own types, which MiniStack makes in one go."""
        if stacks._runs_on_worker_thread(record["ResourceType"]):
            return await run_reentrant(call, record["ResourceType"], *arguments)
        return call(record["ResourceType"], *arguments)

    async def remove(self, record: Record, retain: bool) -> bool:
        name = record["LogicalResourceId"]
        self.note(record, "DELETE_SKIPPED" if retain else "DELETE_IN_PROGRESS")
        try:
            if not retain and _is_custom(record):
                await self.request("Delete", record)
            elif not retain and record["PhysicalResourceId"]:
                arguments = record["PhysicalResourceId"], record["Properties"], self.name, name
                await self.provision(record, provisioners._delete_resource, *arguments)
        except Exception as error:
            self.note(record, "DELETE_FAILED", str(error))
            return False
        if not retain:
            self.note(record, "DELETE_COMPLETE")
        if self.resources.get(name) is record:
            del self.resources[name]
        return True

    def having(self, verb: str) -> str:
        failed = [name for name, record in self.resources.items() if record["ResourceStatus"].endswith("FAILED")]
        return f"The following resource(s) failed to {verb}: [{', '.join(failed)}]."


class Deletion(_Operation):
    async def run(self, retained: Collection[str]) -> None:
        self.enter("DELETE_IN_PROGRESS", "User Initiated")
        await asyncio.sleep(PAUSE)

        async def delete(name: str) -> bool:
            retain = name in retained or self.policy(self.stack, name) in provisioners._RETAINING_POLICIES
            return await self.remove(self.resources[name], retain)

        if not await _in_graph(self.stack["_template"], set(self.resources), delete, backwards=True):
            self.enter("DELETE_FAILED", self.having("delete"))
            return
        for output in self.stack.get("Outputs", []):
            _exports.pop(output.get("ExportName"), None)
        self.enter("DELETE_COMPLETE")


class Deployment(_Operation):
    """A create, or with `previous` an update."""

    def __init__(self, spell: Spell, name: str, template: dict, parameters: dict, previous: dict | None, keeps: bool):
        super().__init__(spell, name)
        conditions = stacks._evaluate_conditions(template, parameters)
        self.stack.update(_template=template, _resolved_params=parameters, _conditions=conditions)
        self.template, self.previous, self.keeps = template, previous, keeps
        self.before: dict[str, Record] = previous["_resources"] if previous else {}
        self.cancel = threading.Event()
        self.made: dict[str, Record] = {}
        self.changed: dict[str, Record] = {}
        # What MiniStack's handlers leave for the clean-up after a replacement.
        self.deferred: dict[str, list] = {}

    async def run(self) -> None:
        await asyncio.sleep(PAUSE)
        watcher = asyncio.create_task(self._cancel_on_request())
        try:
            wanted = set(engine._topological_sort(self.template["Resources"], self.stack["_conditions"]))
            if not await _in_graph(self.template, wanted, self._apply):
                raise ValueError(self.having("update" if self.previous else "create"))
            resources, parameters, conditions, *rest = self.scope(self.stack)
            declared = self.template.get("Outputs", {})
            outputs, exports = stacks._resolve_stack_outputs(declared, conditions, resources, parameters, *rest)
        except Exception as error:
            await asyncio.sleep(PAUSE)
            await (self._undo_update if self.previous else self._undo_create)(str(error))
            return
        finally:
            watcher.cancel()
        _exports.update(exports)
        self.stack["Outputs"] = outputs
        if self.previous:
            self.enter("UPDATE_COMPLETE_CLEANUP_IN_PROGRESS")
            await self._clean_up(set(self.before) - wanted)
        self.enter("UPDATE_COMPLETE" if self.previous else "CREATE_COMPLETE")

    async def _cancel_on_request(self) -> None:
        while not self.stack.pop("_cancel_requested", False):
            await asyncio.sleep(0.1)
        self.cancel.set()

    def _tagged(self, record: Record, version: dict) -> dict:
        place = self.name, self.id, record["LogicalResourceId"]
        return provisioners._with_stack_tags(record["ResourceType"], record["Properties"], version["Tags"], *place)

    async def _apply(self, name: str) -> bool:
        if self.cancel.is_set():
            return False
        definition, old = self.template["Resources"][name], self.before.get(name)
        record = {
            "LogicalResourceId": name,
            "ResourceType": definition["Type"],
            "PhysicalResourceId": "",
            **(old or {}),
        }
        verb = "UPDATE" if old else "CREATE"
        try:
            resolved = engine._resolve_refs(copy.deepcopy(definition.get("Properties", {})), *self.scope(self.stack))
            given = {key: value for key, value in resolved.items() if value is not engine._NO_VALUE}
            record["Properties"], _ = engine._resolve_dynamic_references(given, None)
            if old and self._tagged(record, self.stack) == self._tagged(old, self.previous):
                return True
            self.resources[name] = record
            self.note(record, f"{verb}_IN_PROGRESS")
            await (self._update(record, old) if old else self._create(record))
        except Exception as error:
            self.cancel.set()
            self.note(record, f"{verb}_FAILED", str(error))
            return False
        self.note(record, f"{verb}_COMPLETE")
        return True

    async def _create(self, record: Record) -> None:
        name = record["LogicalResourceId"]
        self.made[name] = record
        if not _is_custom(record):
            arguments = name, self._tagged(record, self.stack), self.name
            result, record["_name_seed"] = await self.provision(record, stacks._provision_keeping_seed, *arguments)
        else:
            try:
                result = await self.request("Create", record, self.cancel)
            except events.RequestFailed as failure:
                dice = self.spell.dice(name, "id")
                suffix = "".join(dice.choices(string.ascii_uppercase + string.digits, k=dice.choice([12, 13])))
                record["PhysicalResourceId"] = failure.physical_id or f"{self.name}-{name}-{suffix}"
                raise
        record["PhysicalResourceId"], record["Attributes"] = result

    async def _update(self, record: Record, old: Record) -> None:
        name = record["LogicalResourceId"]
        if _is_custom(record):
            self.changed[name] = record
            result = await self.request("Update", record, self.cancel, OldResourceProperties=old["Properties"])
        else:
            provisioners._DEFERRED_PREDECESSOR_DELETES.set(self.deferred.setdefault(name, []))
            result = await self._reprovision(record, self._tagged(old, self.previous), self._tagged(record, self.stack))
            self.changed[name] = record
        if result[0] != old["PhysicalResourceId"]:
            self.made[name] = self.changed.pop(name)
        record["PhysicalResourceId"], record["Attributes"] = result

    async def _reprovision(self, record: Record, old: dict, new: dict) -> tuple[str, dict]:
        provisioners._NAME_SEED.set(record.get("_name_seed", ""))
        rest = self.name, record["LogicalResourceId"], record["Attributes"]
        result, record["_name_seed"] = await self.provision(
            record, stacks._update_keeping_seed, record["PhysicalResourceId"], old, new, *rest
        )
        return result

    async def _clean_up(self, dropped: set[str]) -> None:
        """Deletes what was replaced or dropped. A failure here does not fail the update."""
        replaced = set(self.made) & set(self.before)
        if replaced or dropped:
            await asyncio.sleep(PAUSE)

        async def delete(name: str) -> bool:
            if name in dropped:
                record, policy = self.resources[name], self.policy(self.previous, name)
            else:
                record, policy = self.before[name], self.policy(self.stack, name, "UpdateReplacePolicy")
            retain = policy in provisioners._RETAINING_POLICIES
            for call, arguments, options in [] if retain else self.deferred.get(name, []):
                call(*arguments, **options)
            if not await self.remove(record, retain) and name in dropped:
                del self.resources[name]
            return True

        await _in_graph(self.previous["_template"], replaced | dropped, delete, backwards=True)

    async def _unmake(self, name: str) -> bool:
        return await self.remove(self.made[name], self.keeps and self.policy(self.stack, name) == "Retain")

    async def _undo_create(self, reason: str) -> None:
        self.enter("ROLLBACK_IN_PROGRESS", f"{reason} Rollback requested by user.")
        if await _in_graph(self.template, self.made, self._unmake, backwards=True):
            self.enter("ROLLBACK_COMPLETE")
        else:
            self.enter("ROLLBACK_FAILED", self.having("delete"))

    async def _undo_update(self, reason: str) -> None:
        self.enter("UPDATE_ROLLBACK_IN_PROGRESS", reason)
        # In the form in which MiniStack's ContinueUpdateRollback takes them up.
        stuck: dict[str, dict] = {}

        async def revert(name: str) -> bool:
            old, applied = self.before[name], self._tagged(self.changed[name], self.stack)
            wanted = self._tagged(old, self.previous)
            self.note(old, "UPDATE_IN_PROGRESS")
            try:
                if _is_custom(old):
                    result = await self.request("Update", old, OldResourceProperties=applied)
                else:
                    result = await self._reprovision(old, applied, wanted)
            except Exception as error:
                self.note(old, "UPDATE_FAILED", str(error))
                stuck[name] = {**old, "RevertFrom": applied, "RevertTo": wanted}
                return True
            if result[0] != old["PhysicalResourceId"]:
                self.made[name] = {**self.changed[name]}
            old["PhysicalResourceId"], old["Attributes"] = result
            self.note(old, "UPDATE_COMPLETE")
            return True

        async def discard(name: str) -> bool:
            await self._unmake(name)
            return True

        await _in_graph(self.previous["_template"], set(self.changed), revert)
        if stuck:
            self.stack["_rollback_failed"] = self.made | stuck
        else:
            await asyncio.sleep(PAUSE)
            self.enter("UPDATE_ROLLBACK_COMPLETE_CLEANUP_IN_PROGRESS")
            await _in_graph(self.template, self.made, discard, backwards=True)
        self.resources = self.stack["_resources"] = self.before
        self.stack.update({key: self.previous[key] for key in RESTORED if key in self.previous})
        self.enter(*(("UPDATE_ROLLBACK_FAILED", self.having("update")) if stuck else ("UPDATE_ROLLBACK_COMPLETE",)))
