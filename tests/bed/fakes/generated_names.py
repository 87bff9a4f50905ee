"""In a nested stack, a bucket's random seed would get into later resources' names, so that updates replace them."""

from ministack.services.cloudformation import _stacks, provisioners

from bed.emulator.plugins import Emulator, around


def install(_emulator: Emulator) -> None:
    @around(provisioners, "_provision_resource")
    def keep_the_seed_to_itself(original, resource_type, logical_id, properties, stack_name):
        seed = provisioners._NAME_SEED.get()
        made = original(resource_type, logical_id, properties, stack_name)
        if resource_type == "AWS::S3::Bucket" and _stacks.get(stack_name, {}).get("_parent_stack_name"):
            provisioners._NAME_SEED.set(seed)
        return made
