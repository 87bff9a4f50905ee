"""Charts that pass a limit, each with the words that must refuse it."""

import gzip
import io
import json
import tarfile
from pathlib import Path

from bed.commands import Command
from rendering import CHART_YAML, Run, measure, write_chart

MIB = 2**20


def entry(name, data=b"", **fields):
    info = tarfile.TarInfo(name)
    info.size = len(data)
    for field, value in fields.items():
        setattr(info, field, value)
    return info, data


def archive(*entries):
    packed = io.BytesIO()
    with gzip.open(packed, "wb", compresslevel=1) as stream, tarfile.open(fileobj=stream, mode="w") as tar:
        for info, data in [entry("app/Chart.yaml", CHART_YAML.format("app").encode()), *entries]:
            tar.addfile(info, io.BytesIO(data))
    return packed.getvalue()


def nested_archives(depth):
    return archive(entry("app/charts/app.tgz", nested_archives(depth - 1))) if depth else archive()


def zeros(count):
    data = bytes(5 * MIB)
    return [entry(f"app/{index}", data) for index in range(count)]


def aliases(levels):
    dependencies = [{"name": "app", "version": "1.0.0", "alias": f"a{index}"} for index in range(10)]
    chart = CHART_YAML.format("app")
    files = {"charts/app/" * level + "Chart.yaml": f"{chart}dependencies: {dependencies}" for level in range(levels)}
    return files | {"charts/app/" * levels + "Chart.yaml": chart}


def branching_schema(levels):
    definitions = {str(level): {"allOf": [{"$ref": f"#/$defs/{level + 1}"}] * 2} for level in range(levels)}
    return {"values.schema.json": json.dumps({"$ref": "#/$defs/0", "$defs": definitions | {str(levels): False}})}


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 12))
GLOB_LOOP = '{{ range 100000 }}{{ $_ := $.Files.Glob (repeat 1000 "a" | printf "%s**") }}{{ end }}'
SELF_IMPORT = [{"child": "a", "parent": "b"}, {"child": "a", "parent": "b.c"}]
HOSTILE = {
    "unpacked size": (lambda: archive(*zeros(21)), "limit of 100 MiB"),
    "unpacked size across archives": (
        lambda: archive(*[entry(f"app/charts/{n}.tgz", archive(*zeros(11))) for n in range(2)]),
        "limit of 100 MiB",
    ),
    "file size": (lambda: archive(entry("app/a", bytes(6 * MIB))), "limit of 5 MiB"),
    "file count": (lambda: archive(*[entry(f"app/{n}") for n in range(20_001)]), "limit of 20,000 files"),
    "header size": (lambda: archive(entry("app/" + "a" * MIB)), "limit of 64 KiB"),
    "archive nesting": (lambda: nested_archives(20), "limit of 16 levels"),
    "parent path": (lambda: archive(entry("app/a/../../b")), "outside the chart"),
    "absolute path": (lambda: archive(entry("app//etc/a")), "outside the chart"),
    "backslash path": (lambda: archive(entry("app\\..\\a")), "outside the chart"),
    "symbolic link": (lambda: archive(entry("app/a/b", type=tarfile.SYMTYPE, linkname="../../c")), "outside the chart"),
    "hard link": (lambda: archive(entry("app/a", type=tarfile.LNKTYPE, linkname="/a")), "outside the chart"),
    "cut short": (lambda: archive(entry("app/a", bytes(range(256)) * 400))[:-200], "cannot"),
    "YAML depth": (lambda: {"values.yaml": "a: " + "[" * MIB}, "depth limit of 100"),
    "YAML aliases": (lambda: {"values.yaml": LAUGHS}, "limit on YAML aliases"),
    "rendered YAML aliases": (lambda: {"templates/a.yaml": LAUGHS}, "limit on YAML aliases"),
    "values size": (lambda: {"values.yaml": "a: [" + "{b}," * 200_000 + "]"}, "limit of 48 MiB"),
    "subchart aliases": (lambda: aliases(12), "limit of 1,000 subcharts"),
    "values that import themselves": (
        lambda: (
            aliases(1)
            | {
                "Chart.yaml": f"{CHART_YAML.format('top')}dependencies: [{{name: app, import-values: {SELF_IMPORT}}}]",
                "charts/app/values.yaml": "a: {x: 1}",
            }
        ),
        "limit of 120 levels",
    ),
    "file patterns": (lambda: {"templates/a.yaml": GLOB_LOOP}, "template steps"),
    "schema steps": (lambda: branching_schema(60), "limit of 1,000,000 steps"),
    "schema nesting": (lambda: branching_schema(5000), "limit of 1000 levels"),
}


def render_hostile(gco: Command, content: bytes | dict, chart: Path) -> Run:
    if isinstance(content, bytes):
        chart.write_bytes(content)
    else:
        write_chart(chart, content)
    return measure(gco, "helm", "template", chart)
