"""The condition key ec2:Vpc of a security group, which MiniStack does not supply."""

from ministack.core import iam_evaluator
from ministack.services import ec2

from bed.emulator.plugins import Emulator, around


def install(_emulator: Emulator) -> None:
    @around(iam_evaluator, "enforce")
    def with_vpc(original, *arguments, **options):
        prefix, _, group_id = (options.get("resource_arn") or "").partition(":security-group/")
        if group := ec2._security_groups.get(group_id):
            vpc = {"ec2:vpc": f"{prefix}:vpc/{group['VpcId']}"}
            options["service_context"] = {**(options.get("service_context") or {}), **vpc}
        return original(*arguments, **options)
