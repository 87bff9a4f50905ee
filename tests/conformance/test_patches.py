"""Seeded patches over the objects of the CHARTS folder: `gco helm template --patches` against `kustomize build`."""

import json
import os
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import yaml

from bed.commands import Command
from patch_model import KEYS, NAMESPACE, Generator
from releases import differing, leaves, parse_manifest
from rendering import SAMPLE, sampled_charts, write_chart

SEED = os.environ.get("GCO_TEST_SEED", "1")
ROUNDS = int(os.environ.get("PATCH_ROUNDS", "5" if SAMPLE else "10"))
# Kustomize takes seconds over a megabyte of CRDs.
MAX_OBJECT_BYTES = 40_000


def identity(item):
    metadata = item["metadata"]
    return item["apiVersion"], item["kind"], metadata.get("namespace") or NAMESPACE, metadata["name"]


def without_nulls(value):
    """In an object that it merges into, Kustomize drops a key without a value or makes it `[]`, and gco leaves it."""
    if isinstance(value, dict):
        return {
            key: without_nulls(inner)
            for key, inner in value.items()
            if inner is not None and (key not in KEYS or inner != [])
        }
    return [without_nulls(inner) for inner in value] if isinstance(value, list) else value


def comparable(text):
    objects = {identity(item): without_nulls(item) for item in parse_manifest(text)}
    for item in objects.values():
        # Kustomize drops empty annotations from every object.
        if not item["metadata"].get("annotations"):
            item["metadata"].pop("annotations", None)
    # Kustomize also fills in the namespaces of a binding's subjects.
    found = {path: leaf for path, leaf in leaves(objects).items() if path[1::2] != ("subjects", "namespace")}
    return {path: (type(leaf), leaf) for path, leaf in found.items()}


def compare(case, folder, gco, kustomize):
    arguments = [word for word in case.arguments if word != "--include-crds"]
    rendered = parse_manifest(gco("helm", *arguments).stdout)
    # Rendered once and then frozen, since many charts make new passwords each time. Kustomize refuses twins.
    named = [item for item in rendered if item.get("metadata", {}).get("name")]
    objects = json.loads(json.dumps(list({identity(item): item for item in named}.values()), default=str))
    objects = [item for item in objects if len(json.dumps(item)) < MAX_OBJECT_BYTES]
    counts, failures = Counter(charts=bool(objects), objects=len(objects)), []
    files = {
        "all.yaml": yaml.dump_all(objects, Dumper=yaml.CSafeDumper),
        "templates/all.yaml": '{{ .Files.Get "all.yaml" }}',
    }
    write_chart(folder, files)
    template = ("helm", "template", folder, "-n", NAMESPACE)
    unpatched = comparable(gco(*template).stdout)
    for number in range(ROUNDS if objects else 0):
        made = Generator(f"{SEED} {case.chart} {number}", objects).kustomization()
        (folder / "kustomization.yaml").write_text(yaml.safe_dump({"resources": ["all.yaml"], **made}))
        # Kustomize lets a target or an image match nothing.
        ours = {key: [{**item, "optional": "name" in item or "target" in item} for item in made[key]] for key in made}
        (file := folder / f"patches-{number}.yaml").write_text(yaml.safe_dump(ours))
        expected, actual = kustomize("build", folder, check=False), gco(*template, "--patches", file, check=False)
        counts.update(rounds=1, patches=len(made["patches"]), images=len(made["images"]))
        if re.search("considering field|updating name reference", expected.stderr):
            # The patches applied, but left a list or a name malformed, which a later stage of Kustomize then read.
            counts["not judged"] += 1
            continue
        if expected.returncode or actual.returncode:
            counts["both refuse"] += 1
            if (expected.returncode, actual.returncode) != (1, 1):
                failures.append(f"{file}:\n  kustomize: {expected.stderr[:300]}\n  gco: {actual.stderr[:400]}")
            continue
        theirs, mine = comparable(expected.stdout), comparable(actual.stdout)
        counts["changed"] += theirs != unpatched
        if paths := sorted(differing(theirs, mine), key=str):
            failures.append(f"{file}: at {paths[0]}, kustomize has {theirs.get(paths[0])} and gco {mine.get(paths[0])}")
    return counts, failures


def test_seeded_patches_agree_with_kustomize(chart_corpus, offline_gco, tmp_path, capsys):
    kustomize = Command("kustomize")
    with ThreadPoolExecutor(2) as pool:
        cases = sampled_charts(chart_corpus)
        results = list(pool.map(lambda case: compare(case, tmp_path / case.chart, offline_gco, kustomize), cases))
    counts = sum((counts for counts, _ in results), Counter())
    failures = [failure for _, failures in results for failure in failures]
    with capsys.disabled():
        print(f"\npatches: {dict(counts)}, {len(failures)} differ")
    assert not failures, "\n".join(failures[:40])
    assert counts["changed"] > counts["rounds"] * 0.7
