"""The catalog's install beside Helm's, a worker's peak memory, the teardown's drain, and the largest zip."""

import json
import os
import tempfile
import time
from pathlib import Path

import measuring
from bed import Bed, lifecycle, paths, wait_for
from bed.aws import Aws
from bed.commands import Command
from bed.provider import sam_deploy
from bed.runtime import Function
from bed.scenario import REAL
from bed.stacks import Stacks
from catalog_runs import ENTRIES, POD_START_SECONDS, delay_pods, prerequisites, with_gco
from measuring import report, report_gain, timed


def install_with_helm(bed: Bed, scratch: Path) -> dict[str, float]:
    helm, kubectl = Command("helm", bed), Command("kubectl", bed)

    def install(name: str, entry: dict) -> None:
        for pinned in entry.get("crd_bundles", []):
            kubectl("apply", "--server-side", "-f", f"{bed.charts_url}/sha256/{pinned['sha256']}")
        (scratch / "values.json").write_text(json.dumps(entry.get("values", {})))
        helm(
            *("upgrade", "--install", name, entry["chart"], "--repo", bed.charts_url, "--version", entry["version"]),
            *("-n", entry["namespace"], "--create-namespace", "--wait", "-f", scratch / "values.json"),
        )

    return {name: timed(lambda: install(name, entry)) for name, entry in ENTRIES.items()}  # noqa: B023


def critical_path(seconds: dict[str, float]) -> float:
    """The longest chain of dependencies, each chart taking as long as it took Helm."""
    ends: dict[str, float] = {}
    for name in ENTRIES:
        ends[name] = seconds[name] + max((ends[other] for other in prerequisites(name)), default=0)
    return max(ends.values())


def compare_installs(corpus: Path, scratch: Path) -> None:
    with lifecycle.fresh(aws=False, corpus=corpus) as bed:
        delay_pods(bed, POD_START_SECONDS)
        helm = install_with_helm(bed, scratch)
    with lifecycle.fresh(aws=False, corpus=corpus) as bed:
        delay_pods(bed, POD_START_SECONDS)
        ours = timed(with_gco(bed, bed.kubeconfig, scratch))
    serial, path = sum(helm.values()), critical_path(helm)
    print(f"Helm, one chart at a time: {serial:.0f} s; its critical path: {path:.0f} s; gco, validated: {ours:.0f} s")
    report_gain("Install the catalog, against Helm", serial / ours, 2.5)
    report("Install the catalog, against the critical path", f"{ours / path:.2f}x", "1.3x at most", ours <= 1.3 * path)


def measure_workers(bed: Bed) -> None:
    """Every chart in one warm process, as a lane would take them."""
    function = Function(paths.release("helm-installer"), bed)
    event = {"ClusterName": bed.cluster_name, "Mirror": bed.charts_url, "ProjectName": "memory"}
    event |= {"EnabledCharts": list(ENTRIES), "Charts": REAL.overrides}
    try:
        for action in ("install_chart", "install_chart", "validate_releases"):
            for name in list(ENTRIES)[: None if action == "install_chart" else 1]:
                wait_for(lambda: function.invoke({**event, "Action": action, "Chart": name}, 600).value, name)  # noqa: B023
        peak = function.peak_memory() / 2**20
    finally:
        function.kill()
    report("helm-installer's peak over the whole catalog", f"{peak:.0f} MiB", "256 at most", peak <= 256)


def measure_drain(bed: Bed) -> None:
    """From DeleteStack until the fence stands and no worker is left, on the release's own templates and zips."""
    aws, release = Aws(bed), paths.ROOT / "dist/release"
    stacks, sfn = Stacks(bed, aws), aws.client("stepfunctions")
    sam_deploy(stacks, bed.provider_stack, release / "sam/template.yaml", {"ClusterName": bed.cluster_name})
    parameters = {"ProviderStack": bed.provider_stack, "ClusterName": bed.cluster_name, "WaitForConvergence": "true"}
    stack = stacks.create("drain", release / "templates/addons.yaml", parameters)
    started = time.time()
    stack.delete()
    whole = time.time() - started
    machine = stacks.find(bed.provider_stack).outputs["TeardownStateMachineArn"]
    [execution] = sfn.list_executions(stateMachineArn=machine)["executions"]
    events = sfn.get_execution_history(executionArn=execution["executionArn"], maxResults=1000)["events"]
    entered = {event.get("stateEnteredEventDetails", {}).get("name"): event["timestamp"] for event in events}
    drain = entered["QuiesceEndpointWriters"].timestamp() - started
    print(f"Deleting a stack with nothing in it: {whole:.1f} s")
    report("Drain, with nothing running", f"{drain:.1f} s", "under 15 s", drain < 15)


def measure_zips() -> None:
    largest = max((paths.ROOT / "dist").glob("*.zip"), key=lambda file: file.stat().st_size)
    megabytes = largest.stat().st_size / 1e6
    report(f"The largest function zip, {largest.name}", f"{megabytes:.2f} MB", "15 at most", megabytes <= 15)


def main() -> None:
    corpus = paths.chart_corpus()
    os.environ["SFN_WAIT_SCALE"] = "1"
    measure_zips()
    with tempfile.TemporaryDirectory() as folder:
        with lifecycle.fresh(corpus=corpus) as bed:
            measure_drain(bed)
            measure_workers(bed)
        compare_installs(corpus, Path(folder))


if __name__ == "__main__":
    measuring.run(main)
