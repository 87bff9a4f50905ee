"""Time and peak memory of `gco helm template` against `helm template`, as whole processes run in turn."""

import argparse
import gzip
import os
import re
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import measuring
from bed import paths
from bed.commands import Command
from measuring import report_gain, report_growth
from rendering import Run, corpus_cases, measure, write_chart

KEY_FUNCTIONS = re.compile(rb"\bgen(CA|PrivateKey|SelfSignedCert|SignedCert)|\b(htpasswd|bcrypt) ")

OBJECTS = """{{- range $name, $item := .Values.items }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- toYaml $item.labels | nindent 4 }}
data:
  text: {{ tpl $item.text $ | quote }}
{{- end }}
"""
VALUES = "kind: ConfigMap\ndata:\n  all: |\n    {{- toYaml .Values | nindent 4 }}\n"


@dataclass(frozen=True)
class Cost:
    ms: float
    mib: float

    @staticmethod
    def of(runs: list[Run]) -> "Cost":
        if failed := [run.errors for run in runs if run.code]:
            sys.exit(failed[0])
        return Cost(
            1000 * statistics.median(run.seconds for run in runs), statistics.median(run.peak_mib for run in runs)
        )


def in_turn(commands: list[tuple], runs: int) -> list[Cost]:
    rounds = [[measure(*command) for command in commands] for _ in range(runs)]
    return [Cost.of(list(each)) for each in zip(*rounds, strict=True)]


def compare_corpus(gco: Command, folder: Path, runs: int) -> None:
    peer = Command("helm")
    speed, memory, with_keys = {}, {}, set()
    print(f"{'chart':<44} {'helm ms':>8} {'gco ms':>8} {'ratio':>6} {'helm MiB':>9} {'gco MiB':>8} {'ratio':>6}")
    for case in (case for case in corpus_cases(folder) if case.name == "default"):
        if not case.deterministic and KEY_FUNCTIONS.search(gzip.decompress(Path(case.arguments[2]).read_bytes())):
            with_keys.add(case.chart)
        helm, ours = in_turn([(peer, *case.arguments), (gco, "helm", *case.arguments)], runs)
        speed[case.chart], memory[case.chart] = helm.ms / ours.ms, helm.mib / ours.mib
        label = case.chart + " *" * (case.chart in with_keys)
        print(
            f"{label:<44} {helm.ms:8.1f} {ours.ms:8.1f} {speed[case.chart]:6.1f} "
            f"{helm.mib:9.1f} {ours.mib:8.1f} {memory[case.chart]:6.1f}"
        )
    print("* generates random keys\n")
    faster, smaller = statistics.geometric_mean(speed.values()), statistics.geometric_mean(memory.values())
    report_gain(f"Faster, geometric mean of {len(speed)} charts", faster, 10)
    if largest := speed.get("kube-prometheus-stack"):
        report_gain("Faster on kube-prometheus-stack", largest, 3)
    least, chart = min((ratio, chart) for chart, ratio in speed.items() if chart not in with_keys)
    report_gain(f"Least gain, random keys aside ({chart})", least, 1)
    if with_keys:
        least, chart = min((speed[chart], chart) for chart in with_keys)
        report_gain(f"Least gain with random keys ({chart})", least, 1)
    report_gain("Less peak memory, geometric mean", smaller, 3)


def measure_scaling(gco: Command, runs: int) -> None:
    item = '  item-{0}: {{labels: {{app: app-{0}, tier: "{0}"}}, text: "{{{{ .Release.Name }}}}-{0}"}}\n'
    for label, template in [("objects", OBJECTS), ("values", VALUES)]:
        with tempfile.TemporaryDirectory() as scratch:
            commands = []
            for count in (1_000, 10_000):
                files = {
                    "values.yaml": "items:\n" + "".join(map(item.format, range(count))),
                    "templates/a.yaml": template,
                }
                commands.append((gco, "helm", "template", write_chart(Path(scratch, str(count)), files)))
            small, large = in_turn(commands, runs)
        for what, few, many, unit in [("time", small.ms, large.ms, "ms"), ("memory", small.mib, large.mib, "MiB")]:
            report_growth(f"{label}: {what}, {few:.0f} to {many:.0f} {unit}", many / few)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gco", type=Path, default=paths.ROOT / "dist/gco", help="a release build")
    parser.add_argument("--charts", default=os.environ.get("CHARTS"), help="the chart folder; CHARTS by default")
    parser.add_argument("--runs", type=int, default=5, help="runs of each program on each chart; the median counts")
    options = parser.parse_args()
    if not options.gco.exists() or not options.charts:
        parser.error(f"this needs {options.gco}, from `make dist`, and a chart folder")
    gco = Command(options.gco.resolve())
    compare_corpus(gco, paths.chart_corpus(options.charts), options.runs)
    measure_scaling(gco, options.runs)


if __name__ == "__main__":
    measuring.run(main)
