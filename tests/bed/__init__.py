"""The test bed: a real Kubernetes control plane, an AWS emulator and a chart server, all on loopback."""

from bed.state import Bed
from bed.waiting import wait_for

__all__ = ["Bed", "wait_for"]
