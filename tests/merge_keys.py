"""Writes the table of strategic merge keys from an API server's OpenAPI documents."""

import json
from collections.abc import Iterator
from typing import Any

from bed import lifecycle, paths
from bed.kube import Kube

TABLE = paths.ROOT / "crates/chart/src/patch/merge_keys.txt"
HEADER = """\
# Written by scripts/merge-keys from the OpenAPI documents of Kubernetes {version}.
# GROUP/KIND TYPE [cluster]: a kind, and whether it has no namespace.
# TYPE.FIELD TYPE [KEYS]: a field that leads to a list that merges, or is one. `=` is a set of scalars.
"""
GROUP_KIND = "x-kubernetes-group-version-kind"

type Schema = dict[str, Any]


def is_built_in(group: str) -> bool:
    """Custom resources have no patch strategies, and other tests may have left some on the server."""
    return "." not in group or (group.endswith(".k8s.io") and not group.startswith(("gateway.", "snapshot.")))


def type_of(field: Schema) -> str:
    field = field.get("items", field)
    return str(field.get("allOf", [field])[0].get("$ref", "")).rpartition("/")[2]


def keys_of(field: Schema) -> str:
    if field.get("type") != "array" or "merge" not in field.get("x-kubernetes-patch-strategy", "").split(","):
        return ""
    first = field.get("x-kubernetes-patch-merge-key")
    return ",".join(dict.fromkeys([first, *field.get("x-kubernetes-list-map-keys", [])])) if first else "="


def table(kube: Kube) -> str:
    schemas: dict[str, Schema] = {}
    kinds: dict[str, str] = {}
    namespaced = set()
    for path in sorted(json.loads(kube.request("GET", "/openapi/v3"))["paths"]):
        parts = path.split("/")
        if path != "api/v1" and not (len(parts) == 3 and parts[0] == "apis" and is_built_in(parts[1])):
            continue
        document = kube.request("GET", f"/openapi/v3/{path}")
        schemas |= document["components"]["schemas"]
        for url, verbs in document["paths"].items():
            if "post" in verbs and "{name}" not in url:
                kind = "{group}/{kind}".format(**verbs["post"][GROUP_KIND])
                kinds[kind] = type_of(next(iter(verbs["post"]["requestBody"]["content"].values()))["schema"])
                namespaced |= {kind} if "{namespace}" in url else set()

    def fields(name: str, above: tuple[str, ...] = ()) -> Iterator[tuple[str, str, str, str]]:
        for key, field in schemas.get(name, {}).get("properties", {}).items():
            inner, keys = type_of(field), keys_of(field)
            # A chart does not set a status, and nothing merges within a list that is replaced.
            if key == "status" or inner in above or (field.get("type") == "array" and not keys):
                continue
            below = list(fields(inner, (*above, name)))
            if below or keys:
                yield from [(name, key, inner if below else "-", keys), *below]

    found = {row for name in kinds.values() for row in fields(name)}
    names = {name for name, *_ in found}
    last = [name.rpartition(".")[2] for name in names]
    short = {name: end if last.count(end) == 1 else name for name, end in zip(names, last, strict=True)} | {"-": "-"}
    rows = [f"{kind} {short[name]} {'' if kind in namespaced else 'cluster'}" for kind, name in sorted(kinds.items())]
    rows += sorted(f"{short[name]}.{key} {short[inner]} {keys}" for name, key, inner, keys in found)
    version = "{major}.{minor}".format(**kube.request("GET", "/version"))
    return HEADER.format(version=version) + "".join(f"{row.rstrip()}\n" for row in rows)


if __name__ == "__main__":
    with lifecycle.current_or_fresh(aws=False) as bed:
        TABLE.write_text(table(Kube(bed)))
