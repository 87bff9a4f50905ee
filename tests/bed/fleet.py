"""Further EKS clusters for one test, each with a control plane of its own."""

from contextlib import ExitStack
from dataclasses import dataclass

from bed import lifecycle
from bed.audit import AuditLog
from bed.aws import Aws
from bed.kube import Kube
from bed.state import Bed


@dataclass(frozen=True)
class Cluster:
    name: str
    region: str
    bed: Bed
    kube: Kube
    audit: AuditLog


class Fleet:
    def __init__(self, bed: Bed, aws: Aws):
        self._bed, self._aws = bed, aws
        self._cleanup = ExitStack()

    def __call__(self, name: str, region: str | None = None) -> Cluster:
        return self.several((name, region))[0]

    def several(self, *places: tuple[str, str | None]) -> list[Cluster]:
        """Starts a cluster for each name and region, all at once."""
        starting = []
        for name, region in places:
            guest = str(self._bed.dir), name, region or self._bed.region
            starting.append(self._cleanup.push(lifecycle.Supervisor(lifecycle.run_folder(), True, None, guest=guest)))
        return [self._join(supervisor.wait()) for supervisor in starting]

    def _join(self, bed: Bed) -> Cluster:
        self._aws.control("/_bed/eks/join", str(bed.dir))
        self._cleanup.callback(self._aws.control, "/_bed/eks/leave", [bed.region, bed.cluster_name])
        return Cluster(bed.cluster_name, bed.region, bed, Kube(bed), AuditLog(bed))

    def close(self) -> None:
        self._cleanup.close()
