"""Ten times the charts, and ten times the objects: requests, bytes, time, CPU time and memory of a local run."""

import contextlib
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import yaml

import measuring
from bed import Bed, lifecycle, paths
from bed.commands import Command
from bed.kube import Kube
from bed.proxy import FaultProxy
from measuring import report_growth
from releases import config_map
from rendering import measure, write_chart

type Writer = Callable[[Path, str, int], dict]


def charts(folder: Path, namespace: str, count: int) -> dict:
    write_chart(folder / "app", {"templates/a.yaml": yaml.safe_dump(config_map("{{ .Release.Name }}", key="value"))})
    return {f"app-{index}": {"chart": "./app", "namespace": namespace, "depends_on": []} for index in range(count)}


def objects_in_a_chart(folder: Path, namespace: str, count: int) -> dict:
    objects = (config_map(f"settings-{index}", key="value") for index in range(count))
    write_chart(folder / "app", {"templates/a.yaml": yaml.safe_dump_all(objects)})
    return {"app": {"chart": "./app", "namespace": namespace}}


def objects_in_manifests(folder: Path, namespace: str, count: int) -> dict:
    objects = [config_map(f"settings-{index}", key="value") for index in range(count)]
    for each in objects:
        each["metadata"]["namespace"] = namespace
    (folder / "manifests").mkdir()
    (folder / "manifests/all.yaml").write_text(yaml.safe_dump_all(objects))
    return {}


def costs(bed: Bed, write: Writer, count: int) -> dict[str, float]:
    """Of an install, and of an unchanged run."""
    name, found = f"{write.__name__.replace('_', '-')}-{count}", {}
    Kube(bed).create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    with tempfile.TemporaryDirectory() as scratch, contextlib.closing(FaultProxy(bed)) as proxy:
        entries = write(Path(scratch), name, count)
        Path(scratch, "charts.yaml").write_text(yaml.safe_dump({"version": 1, "charts": entries}))
        arguments = ("--project", name, "--catalog", scratch, "--kubeconfig", proxy.kubeconfig)
        for label in ("install", "unchanged"):
            proxy.reset()
            run = measure(Command(paths.release("gco"), bed), "addons", "install", "--local", "--yes", *arguments)
            if run.code:
                sys.exit(run.errors)
            figures = {"requests": len(proxy.requests), "kB": proxy.traffic / 1000}
            figures |= {"ms": run.seconds * 1000, "ms of CPU": run.cpu_seconds * 1000, "MiB": run.peak_mib}
            found |= {f"{label}, {unit}": value for unit, value in figures.items()}
    return found


def main() -> None:
    with lifecycle.fresh(aws=False) as bed:
        for write, count in [(charts, 30), (objects_in_a_chart, 200), (objects_in_manifests, 200)]:
            few, many = costs(bed, write, count), costs(bed, write, 10 * count)
            for what in few:
                label = f"{write.__name__.replace('_', ' ')}: {what} {few[what]:.0f} to {many[what]:.0f}"
                report_growth(label, many[what] / few[what])


if __name__ == "__main__":
    measuring.run(main)
