"""Rendering the same chart with Helm and with gco."""

import csv
import ctypes
import difflib
import itertools
import os
import subprocess
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from bed.commands import Command

type Files = Mapping[str, str | bytes]

CHART_YAML = "apiVersion: v2\nname: {}\nversion: 1.0.0\n"
# The charts that the slower comparisons take; by default, all of them.
SAMPLE = set(filter(None, os.environ.get("SAMPLE_CHARTS", "").split(",")))


@dataclass(frozen=True)
class Case:
    """One row of a chart folder's cases.tsv."""

    chart: str
    name: str
    deterministic: bool
    arguments: tuple[str, ...]


def corpus_cases(folder: Path) -> list[Case]:
    def rows(name: str) -> list[dict[str, str]]:
        return list(csv.DictReader((folder / name).read_text().splitlines(), delimiter="\t"))

    archives = {(row["set"], row["chart"]): folder / row["file"] for row in rows("index.tsv")}
    cases = []
    for row in rows("cases.tsv"):
        values = folder / "values" / row["chart"]
        files = [path for path in [values / "required.yaml"] if path.exists()]
        if row["case"] != "default":
            files.append(values / f"{row['case']}.yaml")
        arguments = ["template", "rel", str(archives[row["set"], row["chart"]]), "-n", "ns"]
        arguments += ["--kube-version", "1.34.3", "--include-crds", *(f"--values={path}" for path in files)]
        cases.append(Case(row["chart"], row["case"], row["deterministic"] == "yes", tuple(arguments)))
    return cases


def sampled_charts(folder: Path) -> list[Case]:
    """The default case of each chart in the sample."""
    cases = [case for case in corpus_cases(folder) if case.name == "default" and (not SAMPLE or case.chart in SAMPLE)]
    assert cases and {case.chart for case in cases} >= SAMPLE, f"{folder} lacks a chart of {SAMPLE}"
    return cases


def write_chart(folder: Path, files: Files) -> Path:
    """Writes the files, with a plain Chart.yaml unless they have one."""
    for name, content in {"Chart.yaml": CHART_YAML.format("app"), **files}.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def difference(expected: str, actual: str) -> str:
    lines = difflib.unified_diff(expected.split("\n"), actual.split("\n"), "helm", "gco", n=2, lineterm="")
    return "\n".join(repr(line)[1:-1][:400] for line in itertools.islice(lines, 40))


class Renderers:
    def __init__(self) -> None:
        self.helm, self.gco = Command("helm"), Command("gco")

    def with_helm(self, *arguments: str | Path) -> str:
        return self.helm(*arguments, text=False).stdout.decode()

    def with_gco(self, *arguments: str | Path) -> str:
        return self.gco("helm", *arguments, text=False).stdout.decode()

    def same(self, *arguments: str | Path) -> str:
        """Asserts that `template` prints the same bytes from both, and returns them."""
        expected, actual = self.with_helm("template", *arguments), self.with_gco("template", *arguments)
        if actual != expected:
            raise AssertionError(difference(expected, actual))
        return actual

    def refused(self, *arguments: str | Path) -> str:
        """Asserts that both refuse, and returns gco's message."""
        assert self.helm("template", *arguments, check=False).returncode == 1, "Helm accepts this"
        ours = self.gco("helm", "template", *arguments, check=False)
        assert (ours.returncode, ours.stdout) == (1, ""), ours.stdout + ours.stderr
        return ours.stderr


@dataclass(frozen=True)
class Run:
    code: int
    errors: str
    seconds: float
    peak_mib: float
    cpu_seconds: float


PR_SET_CHILD_SUBREAPER = 36
LAUNCHER = 'exec 3<&0; { read -r _ <&3; exec "$@"; } >/dev/null & echo $!'


def measure(command: Command, *arguments: str | Path) -> Run:
    """Runs a whole process, dropping its output.

    Linux starts a child's peak memory at its parent's size. So a shell forks the process, which waits for
    its input to close, and exits; we adopt the orphan.
    """
    prctl = ctypes.CDLL(None).prctl
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    with subprocess.Popen(
        ["/bin/sh", "-c", LAUNCHER, "sh", command.path, *arguments], env=command.env, **pipes
    ) as shell:
        pid = int(shell.stdout.readline())
        shell.wait()
        prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)
        start = time.perf_counter()
        shell.stdin.close()
        errors = shell.stderr.read().decode()
        _, status, usage = os.wait4(pid, 0)
        seconds = time.perf_counter() - start
    return Run(
        os.waitstatus_to_exitcode(status), errors, seconds, usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime
    )
