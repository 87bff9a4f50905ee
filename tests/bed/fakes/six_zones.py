"""Subnets in six zones; MiniStack would put those of the fourth and later in the first."""

from ministack.core.responses import get_region
from ministack.services import ec2

from bed.emulator.plugins import Emulator, around


def install(_emulator: Emulator) -> None:
    @around(ec2, "_zone_name_for_az_id")
    def zone_name(_original, zone_id):
        names = (f"{get_region()}{letter}" for letter in "abcdef")
        return next((name for name in names if ec2._az_id_for_zone_name(name) == zone_id), None)
