"""Generated names differ by region; MiniStack would give a stack the roles and buckets of its namesake in another."""

from ministack.core.responses import get_region
from ministack.services.cloudformation import provisioners

from bed.emulator.plugins import Emulator, around


def install(emulator: Emulator) -> None:
    @around(provisioners, "_physical_name")
    def name_by_region(original, stack_name, logical_id, **options):
        region = "" if get_region() == emulator.bed.region else get_region().replace("-", "")
        return original(stack_name, f"{logical_id}{region}", **options)
