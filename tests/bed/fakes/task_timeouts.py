"""A Task's TimeoutSeconds may be a JSONata expression, which MiniStack does not evaluate."""

from ministack.services import stepfunctions as sfn

from bed.emulator.plugins import Emulator, around


def install(_emulator: Emulator) -> None:
    @around(sfn, "_execute_task")
    def execute_task(original, state, data, execution, context):
        if isinstance(state.get("TimeoutSeconds"), str):
            state = {**state, "TimeoutSeconds": sfn._apply_jsonata_template(state["TimeoutSeconds"], data, context)}
        return original(state, data, execution, context)
