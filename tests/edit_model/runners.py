"""The two ways to run a step: the CLI, and the functions of a stack."""

from typing import NamedTuple

from addons import Addons
from bed.commands import Command
from bed.proxy import FaultProxy
from edit_model.script import Step
from fault_run import RUN, TEARDOWN, Machines, TaskError, expire_leases

# Longer than the volume controller's resync, which a claim may have to wait for.
VALIDATION_TIMEOUT = "30s"
LOCAL_TIMEOUT = 120


class Ending(NamedTuple):
    # Why the run failed, if it did.
    failure: str | None = None
    # It was killed, and left as it was.
    abandoned: bool = False


class Local:
    def __init__(self, addons: Addons, proxy: FaultProxy | None):
        self._addons, self._proxy, self._gco = addons, proxy, Command("gco", addons.bed)

    def run(self, step: Step) -> Ending:
        addons, command = self._addons, "install" if step.project else "uninstall"
        arguments = ("addons", command, "--local", "--yes", "--project", addons.name)
        if step.kill_at:
            self._proxy.reset()
            self._proxy.after_write(step.kill_at, lambda: (process.kill(), process.wait()))
        env = {"KUBECONFIG": self._proxy.kubeconfig} if step.kill_at else {}
        process = self._gco.start(*arguments, cwd=addons.folder, env=env)
        try:
            output = "".join(process.communicate(timeout=LOCAL_TIMEOUT))
        finally:
            process.kill()
        if step.kill_at and process.returncode < 0:
            expire_leases(addons.kube, addons.name)
            return self.run(Step(step.edit, step.project)) if step.resumed else Ending(abandoned=True)
        return Ending(f"exit code {process.returncode}\n{output}" if process.returncode else None)

    def close(self) -> None:
        pass


class Stack:
    def __init__(self, addons: Addons, proxy: FaultProxy | None):
        self._proxy, self._created = proxy, False
        self._machines = Machines(addons, proxy.cluster_name if proxy else addons.bed.cluster_name)

    def run(self, step: Step) -> Ending:
        if self._proxy:
            self._proxy.reset()
        if step.kill_at:
            self._proxy.after_write(step.kill_at, self._machines.kill)
        try:
            ticket = self._ticket(step)
            for function, order in RUN if step.project else TEARDOWN:
                result = self._machines.step(function, {**ticket, **order}, retry=step.resumed)
        except TaskError as error:
            return (
                Ending(abandoned=True) if not step.resumed and "Runtime.ExitError" in str(error) else Ending(str(error))
            )
        return Ending(None if result["Complete"] else str(result["Causes"]))

    def _ticket(self, step: Step) -> dict:
        if not step.project:
            return self._machines.ticket("Delete")
        request, self._created = "Update" if self._created else "Create", True
        ticket = self._machines.ticket(request, ValidationTimeout=VALIDATION_TIMEOUT)
        # CloudFormation does not know this stack, so it cannot tell the function that it is rolling back.
        return {**ticket, "Undoing": True} if step.rollback else ticket

    def close(self) -> None:
        self._machines.close()
