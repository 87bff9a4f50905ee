"""The parts of the custom-resource protocol that MiniStack leaves out."""

from ministack.services import lambda_svc
from ministack.services.cloudformation import _stacks, custom_resource

from bed.emulator.plugins import Emulator, around
from bed.presigned import response_query

UNDOING = {
    "CREATE_IN_PROGRESS": "ROLLBACK_IN_PROGRESS",
    "UPDATE_IN_PROGRESS": "UPDATE_ROLLBACK_COMPLETE_CLEANUP_IN_PROGRESS",
}
UPDATING, CLEANING = "UPDATE_IN_PROGRESS", "UPDATE_COMPLETE_CLEANUP_IN_PROGRESS"


def install(_emulator: Emulator) -> None:
    answered_ids: dict[tuple, str | None] = {}

    around(custom_resource, "_response_url")(lambda original, token: f"{original(token)}?{response_query()}")

    @around(custom_resource, "deliver_response")
    def remember_id(original, token, answer):
        answered_ids[answer.get("StackId"), answer.get("LogicalResourceId")] = answer.get("PhysicalResourceId")
        return original(token, answer)

    @around(custom_resource, "invoke_custom_resource")
    def delete_after_failed_create(original, request_type, *resource, **options):
        logical_id, _properties, stack_name, stack_id, _type = resource
        try:
            return original(request_type, *resource, **options)
        except RuntimeError as failure:
            physical_id = answered_ids.get((stack_id, logical_id))
            stack = _stacks.get(stack_name) or {}
            if request_type == "Create" and physical_id and not stack.get("DisableRollback"):
                # CloudFormation sends this Delete once the rollback has begun, and resources ask about that.
                status = stack.get("StackStatus", "")
                stack["StackStatus"] = UNDOING.get(status, status)
                try:
                    original("Delete", *resource, physical_id=physical_id)
                except RuntimeError as second:
                    raise RuntimeError(f"{failure} (TEST BED: the rollback's Delete failed too: {second})") from second
                finally:
                    stack["StackStatus"] = status
            raise

    # CloudFormation deletes what an update removed or replaced in a phase of its own.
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

    # CloudFormation would wait an hour for a function that died without answering.
    @around(lambda_svc, "_execute_function_with_config_scope")
    def answer_for_the_dead(original, function, event):
        result = original(function, event)
        if result.get("error") and isinstance(event, dict) and "ResponseURL" in event:
            token = event["ResponseURL"].partition("?")[0].rpartition("/")[2]
            if not custom_resource._pending.get(token, {}).get("result"):
                reason = f"TEST BED: the function ended without answering CloudFormation: {result.get('body')}"
                custom_resource.deliver_response(token, {"Status": "FAILED", "Reason": reason})
        return result
