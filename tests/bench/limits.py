"""The time and memory that it takes to refuse a chart which passes a limit."""

import sys
import tempfile
from pathlib import Path

import measuring
from bed import paths
from bed.commands import Command
from hostile import HOSTILE, render_hostile
from measuring import report

FOREVER = "{{ range 9000000000 }}%s{{ end }}"
MEGABYTE = "{{ $text := repeat 1000000 `a` }}"
TEMPLATES = {
    "until": "{{ until 9000000000 }}",
    "repeat": "{{ repeat 9000000000 `ab` }}",
    "indent": "{{ indent 9000000000 `a` }}",
    "empty loop": FOREVER % "",
    "output": MEGABYTE + FOREVER % "{{ $text }}",
    "growing list": "{{ $v := list }}" + FOREVER % "{{ $v = append $v (repeat 1000000 `a`) }}",
    "growing map": "{{ $v := dict }}" + FOREVER % "{{ $_ := set $v (toString .) (dict `a` .) }}",
    "doubling map": "{{ $v := dict }}{{ range 99 }}{{ $v = dict `a` $v `b` $v }}{{ end }}{{ toYaml $v }}",
    "recursion": "{{ define `r` }}{{ template `r` }}{{ end }}{{ template `r` }}",
    "tpl recursion": "{{ $t := `{{ tpl . . }}` }}{{ tpl $t $t }}",
    "tpl loop": FOREVER % "{{ $_ := tpl (printf `{{ %d }}` .) $ }}",
    "hashing": MEGABYTE + FOREVER % "{{ $_ := sha256sum $text }}",
    "regular expressions": FOREVER % "{{ $_ := regexMatch (printf `(a|b){99}%d` .) `a` }}",
    "YAML parsing": "{{ $text := repeat 9000 `- a\n` }}" + FOREVER % "{{ $_ := fromYamlArray $text }}",
    "certificates": FOREVER % "{{ $_ := genCA `a` 1 }}",
    "password hashes": FOREVER % "{{ $_ := bcrypt `a` }}",
}


def main() -> None:
    gco = Command(paths.release("gco"))
    cases = {name: (make(), message) for name, (make, message) in HOSTILE.items()}
    cases |= {name: ({"templates/a.yaml": text}, "limit") for name, text in TEMPLATES.items()}
    runs = {}
    for name, (content, message) in cases.items():
        with tempfile.TemporaryDirectory() as scratch:
            run = runs[name] = render_hostile(gco, content, Path(scratch, "chart"))
        if run.code != 1 or message not in run.errors:
            sys.exit(f"{name}: exit code {run.code}: {run.errors}")
        print(f"{name:<32} {run.seconds:6.2f} s {run.peak_mib:6.0f} MiB")
    seconds, megabytes = (
        max(run.seconds for run in runs.values()),
        max(run.peak_mib for run in runs.values()) * 1.048576,
    )
    report(f"Slowest of {len(runs)} refusals", f"{seconds:.1f} s", "5 at most", seconds <= 5)
    report(f"Largest of {len(runs)} refusals", f"{megabytes:.0f} MB", "256 at most", megabytes <= 256)


if __name__ == "__main__":
    measuring.run(main)
