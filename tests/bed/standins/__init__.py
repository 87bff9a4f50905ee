"""Stand-ins for what would run on nodes: the kubelet, operators and the Service network. No container ever runs."""

from bed.kube import Kube
from bed.standins import kubelet, load_balancer, network, operators, storage
from bed.standins.controller import Manager
from bed.state import Bed


def start(bed: Bed) -> None:
    manager = Manager(Kube(bed, "standins"))
    for part in (kubelet, network, storage, operators, load_balancer):
        part.install(manager, bed)
    manager.follow_crds()
