"""CloudFormation and Lambda at the worst that AWS allows them. Off until a test asks.

POST /_bed/harsh with the fields of `Spell`, at least {"seed": 1}, turns it on. With {} it delivers the events that are
held back, waits for them, and turns it off. /_bed/harsh/counts, and either of those, answer with what has happened.
"""

import re
import time
from datetime import datetime

from ministack.services import lambda_svc
from ministack.services.cloudformation import _stack_events, changesets, custom_resource, handlers

from bed.emulator.harsh import events
from bed.emulator.harsh.operations import Deletion, Deployment
from bed.emulator.harsh.spell import Spell
from bed.emulator.plugins import Answer, Emulator, Request, around
from bed.waiting import wait_for

STALE_SECONDS = 2


def install(emulator: Emulator) -> None:
    switch = Switch()
    emulator.route(lambda request: request.path == "/_bed/harsh", switch.configure)
    emulator.route(lambda request: request.path == "/_bed/harsh/counts", lambda _: (200, switch.counts()))
    for module in (changesets, handlers):
        around(module, "_deploy_stack_async")(switch.deploy)
    around(handlers, "_delete_stack_async")(switch.delete)
    around(custom_resource, "deliver_response")(events.take_answer)
    around(lambda_svc, "_acquire_execution_slot")(switch.take_slot)
    around(lambda_svc, "invoke_async_with_retry")(switch.invoke_later)
    handlers._ACTION_HANDLERS["DescribeStacks"] = switch.describe


class Switch:
    def __init__(self) -> None:
        self._spell: Spell | None = None
        self._usual_concurrency = lambda_svc._ACCOUNT_CONCURRENCY_CAP

    def configure(self, request: Request) -> Answer:
        if spell := self._spell:
            spell.ending = True
            wait_for(lambda: not any(thread.is_alive() for thread in spell.deliveries), "the last events", 180)
        counts, settings = self.counts(), request.json()
        self._spell = Spell(**settings) if settings else None
        lambda_svc._ACCOUNT_CONCURRENCY_CAP = self._spell.concurrency if self._spell else self._usual_concurrency
        return 200, counts

    def counts(self) -> dict[str, int]:
        return dict(self._spell.counts) if self._spell else {}

    def _covers(self, stack_name: str) -> bool:
        return bool(self._spell) and stack_name.startswith(self._spell.prefix)

    def deploy(self, original, name, stack_id, template, parameters, disable_rollback, tags, **options):
        if not self._covers(name) or disable_rollback or options.get("imports"):
            return original(name, stack_id, template, parameters, disable_rollback, tags, **options)
        previous = options.get("previous_stack") if options.get("is_update") else None
        keeps = not options.get("retain_except_on_create")
        return Deployment(self._spell, name, template, parameters, previous, keeps).run()

    def delete(self, original, name, stack_id, retained=(), force=False):
        if not self._covers(name) or force:
            return original(name, stack_id, retained, force=force)
        return Deletion(self._spell, name).run(retained)

    def take_slot(self, original, function, config):
        slot, limit = original(function, config)
        if self._spell and not slot:
            self._spell.count("throttled")
        return slot, limit

    def invoke_later(self, original, function, event):
        if not self._spell:
            return original(function, event)
        return events.enqueue(self._spell, function, event)

    def describe(self, parameters):
        """For a while after a change, a read may still give the status before it."""
        status, headers, body = handlers._describe_stacks(parameters)
        if not (spell := self._spell):
            return status, headers, body

        def lagging(found: re.Match) -> str:
            stack_id = found["id"]
            changes = [event for event in _stack_events.get(stack_id, []) if event["PhysicalResourceId"] == stack_id]
            if len(changes) < 2 or not self._covers(changes[-1]["StackName"]):
                return found[0]
            age = time.time() - datetime.fromisoformat(changes[-1]["Timestamp"]).timestamp()
            if age > STALE_SECONDS or spell.reads.random() >= spell.stale:
                return found[0]
            spell.count("stale")
            return f"<StackId>{stack_id}</StackId><StackStatus>{changes[-2]['ResourceStatus']}<"

        text = re.sub(r"<StackId>(?P<id>[^<]+)</StackId><StackStatus>\w+<", lagging, body.decode())
        return status, headers, text.encode()
