"""The kubectl provider against CDK's aws-eks-v2 handler with its layers, as whole invocations run in turn.

CDK's figures leave out its framework function, and its answer to CloudFormation; ours include that answer.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import measuring
from bed import cdk_peer, paths
from bed.charts import Charts
from bed.kube import Kube
from bed.kubectl_provider import CHART, MANIFEST, Resource, config_map, manifest
from bed.lifecycle import current_or_fresh
from bed.responses import Responses
from bed.runtime import Function
from bed.state import Bed
from measuring import report_gain, timed

# A warm Lambda: one process that takes an event on each line.
WORKER = """
import json, os, sys
answers = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
import index
for line in sys.stdin:
    index.handler(json.loads(line), None)
    print("done", file=answers, flush=True)
"""


class Cdk:
    def __init__(self, bed: Bed, scratch: str):
        self._cluster, self._log = bed.cluster_name, Path(scratch, "cdk.log")
        with self._log.open("w") as log:
            self._worker = subprocess.Popen(
                [sys.executable, "-c", WORKER],
                cwd=cdk_peer.HANDLER,
                env=bed.env() | cdk_peer.environment(bed, scratch),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )

    def send(self, request: str, resource_type: str, properties: dict) -> None:
        properties = {"ClusterName": self._cluster, **properties}
        event = {"RequestType": request, "ResourceType": resource_type, "ResourceProperties": properties}
        print(json.dumps(event), file=self._worker.stdin, flush=True)
        if not self._worker.stdout.readline():
            sys.exit(f"CDK's handler failed:\n{self._log.read_text()[-3000:]}")

    def close(self) -> None:
        self._worker.communicate()


def in_turn(runs: int, *contestants: Callable[[], object]) -> list[float]:
    """Median seconds of each, after one round to warm up."""
    rounds = [[timed(contestant) for contestant in contestants] for _ in range(runs + 1)]
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]


def report(work: str, peer: float, ours: float, target: int) -> None:
    report_gain(f"{work}: CDK {peer * 1000:.0f} ms, gco {ours * 1000:.0f} ms", peer / ours, target)


def compare(bed: Bed, cdk: Cdk, function: Function, responses: Responses, runs: int) -> None:
    kube, namespace = Kube(bed), f"bench-{uuid.uuid4().hex[:8]}"
    kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})
    made: list[Resource] = []

    def ours(resource_type: str) -> Resource:
        made.append(Resource(function, responses, bed.cluster_name, resource_type, f"Resource{len(made)}"))
        return made[-1]

    def three_config_maps() -> dict:
        return manifest(*(config_map(f"c-{uuid.uuid4().hex}", namespace, colour="blue") for _ in range(3)))

    peer, cold, warm, _ = in_turn(
        runs,
        lambda: cdk.send("Create", MANIFEST, three_config_maps()),
        lambda: ours(MANIFEST).create(three_config_maps()),
        lambda: ours(MANIFEST).create(three_config_maps()),
        function.kill,
    )
    report("Create three ConfigMaps, warm", peer, warm, 20)
    report("Create three ConfigMaps, cold", peer, cold, 10)

    # KEDA is cluster-wide, so the two take turns at having it.
    [archive] = paths.chart_corpus().glob("catalog/keda-*.tgz")
    charts = Charts(bed)
    charts.add(archive)
    source = {"Chart": "keda", "Repository": charts.url, "Version": archive.stem.removeprefix("keda-")}
    keda = {"Release": "keda", "Namespace": namespace, **source}
    cdk.send("Create", CHART, keda)
    [peer] = in_turn(runs, lambda: cdk.send("Update", CHART, keda))
    cdk.send("Delete", CHART, keda | {"Wait": "true"})
    release = ours(CHART)
    release.create(keda)
    [warm] = in_turn(runs, lambda: release.update(keda))
    report("Update KEDA with no change", peer, warm, 10)
    print(f"gco's peak memory: {function.peak_memory() / 2**20:.0f} MiB")

    for resource in made:
        resource.delete()
    kube.delete("Namespace", namespace)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--binary", type=Path, help="the function to measure; by default the release build")
    arguments = parser.parse_args()
    if not paths.chart_corpus():
        sys.exit("this benchmark needs CHARTS=DIR")
    binary = arguments.binary.resolve() if arguments.binary else paths.release("kubectl-provider")
    with (
        current_or_fresh() as bed,
        tempfile.TemporaryDirectory() as scratch,
        closing(Cdk(bed, scratch)) as cdk,
        closing(Responses()) as responses,
    ):
        function = Function(binary, bed)
        try:
            compare(bed, cdk, function, responses, arguments.runs)
        finally:
            function.kill()


if __name__ == "__main__":
    measuring.run(main)
