"""The catalog through `gco deploy`: what a run costs on AWS, and how long one changed value takes."""

import json
import os
import shutil
import tempfile
import time
from pathlib import Path

import yaml

import measuring
from bed import Bed, lifecycle, paths
from bed.aws import Aws
from bed.commands import Command
from bed.scenario import REAL
from bed.stacks import Stacks
from catalog_runs import ENTRIES, POD_START_SECONDS, delay_pods
from measuring import report, timed

# List prices in us-east-1, for x86_64.
GB_SECOND, INVOCATION, TRANSITION = 0.0000166667, 0.20 / 1e6, 0.025 / 1000
CHART = REAL.scaled


class Project:
    """A copy of the shipped catalog, with every chart on."""

    def __init__(self, bed: Bed, folder: Path):
        self.bed, self.aws, self.folder, self.replicas = bed, Aws(bed), folder, 1
        self.gco = Command(paths.release("gco"), bed)
        shutil.copytree(paths.ROOT / "manifests", folder / "manifests")

    def deploy(self, *flags: str) -> dict:
        """Returns the run's execution."""
        charts = {name: {**entry, "enabled": True} for name, entry in ENTRIES.items()}
        charts[CHART]["values"] = self.values()
        (self.folder / "charts.yaml").write_text(yaml.safe_dump({"version": 1, "charts": charts}, sort_keys=False))
        place = ("--cluster", self.bed.cluster_name, "--release", paths.DIST / "release")
        self.gco("deploy", "--yes", *place, "--mirror", self.bed.charts_url, *flags, cwd=self.folder, timeout=1800)
        self.stack = Stacks(self.bed, self.aws).find(self.bed.addons_stack)
        return self.aws.client("stepfunctions").describe_execution(executionArn=self.stack.outputs["ExecutionArn"])

    def values(self) -> dict:
        return {**ENTRIES[CHART]["values"], "replicaCount": self.replicas}

    def price(self, label: str, execution: dict) -> None:
        states = self.aws.control("/_bed/usage", {"execution": execution["executionArn"]})
        tasks = [state for state in states if state["type"] == "Task"]
        settings = self.aws.client("lambda").get_function_configuration
        gb_seconds = sum(settings(FunctionName=it["function"])["MemorySize"] / 1024 * it["seconds"] for it in tasks)
        dollars = gb_seconds * GB_SECOND + len(tasks) * INVOCATION + len(states) * TRANSITION
        seconds = (execution["stopDate"] - execution["startDate"]).total_seconds()
        print(f"{label}: {seconds:.1f} s, {len(tasks)} invocations, {gb_seconds:.1f} GB-s, ", end="")
        print(f"{len(states)} state transitions, ${dollars:.4f}")
        idle = [task["seconds"] for task in tasks if task["output"].get("Outcome") in ("idle", "waiting")]
        longest = max(idle, default=0)
        report(f"Longest of {len(idle)} calls of a lane with no work", f"{longest:.1f} s", "under 2 s", longest < 2)

    def change_a_value(self) -> float:
        """From the command's start to the run's end, less the time until CloudFormation calls the resource."""
        self.replicas += 1
        started = time.time()
        run = self.deploy()
        begins, ends = run["startDate"].timestamp(), run["stopDate"].timestamp()
        times = [(it["Timestamp"].timestamp(), it["ResourceType"]) for it in self.stack.events()]
        begun = sorted(event for event in times if event[0] > started)
        called = next(at for at, kind in begun if kind.startswith("Custom::"))
        command, resource = begun[0][0] - started, begins - called
        print(f"Bundle and plan {command:.1f} s, custom resource {resource:.1f} s, run {ends - begins:.1f} s")
        return command + ends - called

    def upgrade_alone(self) -> float:
        self.replicas += 1
        entry, values = ENTRIES[CHART], self.folder / "values.json"
        values.write_text(json.dumps(self.values()))
        chart = (entry["chart"], "--repo", self.bed.charts_url, "--version", entry["version"])
        return timed(
            lambda: self.gco("helm", "upgrade", CHART, *chart, "-n", entry["namespace"], "--wait", "-f", values)
        )


def main() -> None:
    os.environ["SFN_WAIT_SCALE"] = "1"
    with tempfile.TemporaryDirectory() as folder, lifecycle.fresh(corpus=paths.chart_corpus()) as bed:
        project = Project(bed, Path(folder))
        delay_pods(bed, POD_START_SECONDS)
        project.price("Install", project.deploy())
        project.price("Unchanged", project.deploy("--param", "DeploymentTimestamp=again"))
        for seconds in (POD_START_SECONDS, 0):
            delay_pods(bed, seconds)
            alone, deployed = project.upgrade_alone(), project.change_a_value()
            label = f"One value changed, pods start in {seconds} s: {deployed:.1f} against {alone:.1f} s"
            report(label, f"{deployed / alone:.2f}x", "1.5x at most", deployed <= 1.5 * alone)


if __name__ == "__main__":
    measuring.run(main)
