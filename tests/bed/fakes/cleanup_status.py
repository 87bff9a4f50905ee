"""CloudFormation deletes what an update removed or replaced in a phase of its own, which MiniStack does not show."""

from ministack.services.cloudformation import _stacks, custom_resource

from bed.emulator.plugins import Emulator, around

UPDATING, CLEANING = "UPDATE_IN_PROGRESS", "UPDATE_COMPLETE_CLEANUP_IN_PROGRESS"


def install(_emulator: Emulator) -> None:
    @around(custom_resource, "invoke_custom_resource")
    def delete_in_cleanup(original, request_type, logical_id, properties, stack_name, *others, **options):
        family = []
        while request_type == "Delete" and (
            stack := _stacks.get(family[-1].get("_parent_stack_name") if family else stack_name)
        ):
            family.append(stack)
        cleaning = [stack for stack in family if stack["StackStatus"] == UPDATING]
        for stack in cleaning:
            stack["StackStatus"] = CLEANING
        try:
            return original(request_type, logical_id, properties, stack_name, *others, **options)
        finally:
            for stack in cleaning:
                if stack["StackStatus"] == CLEANING:
                    stack["StackStatus"] = UPDATING
