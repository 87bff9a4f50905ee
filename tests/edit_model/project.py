"""A project as data, and what it wants in the cluster. No I/O.

Names are the same in every sequence: NAME stands for the unique one until they reach a file or the cluster.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

HOME, AWAY = "NAME", "NAME-away"
GROUP = "NAME.example.com"
PASSES = ("base", "post-helm")
# A Helm release, which is followed as if it were an object.
RELEASE = "Release"


class Ref(NamedTuple):
    kind: str
    # In a chart, None is the release's namespace. A cluster-scoped object has "".
    namespace: str | None
    name: str

    def __str__(self) -> str:
        return "/".join(filter(None, self))


CRD = Ref("CustomResourceDefinition", "", f"widgets.{GROUP}")
SPACE = Ref("Namespace", "", "NAME-space")
# The project's own object in each of those two, and another team's.
OUR_CONTENT = {CRD: Ref("Widget", HOME, "ours"), SPACE: Ref("ConfigMap", SPACE.name, "ours")}
THEIR_CONTENT = {CRD: Ref("Widget", HOME, "theirs"), SPACE: Ref("ConfigMap", SPACE.name, "theirs")}
# It is made by hand before any manifest names it.
ADOPTED = Ref("ConfigMap", HOME, "adopted")
THEIR_RELEASE = Ref(RELEASE, HOME, "neighbour")
# Every Secret of the project is a generated one.
DATA_KINDS = ("PersistentVolumeClaim", "Secret")


@dataclass
class Entry:
    chart: str
    namespace: str = HOME
    enabled: bool = True
    objects: list[Ref] = field(default_factory=list)
    # "render" or "apply": where its values make it fail.
    broken: str | None = None

    def placed(self, ref: Ref) -> Ref:
        return ref._replace(namespace=self.namespace) if ref.namespace is None else ref


@dataclass
class Project:
    parallel: bool
    entries: dict[str, Entry] = field(default_factory=dict)
    manifests: dict[str, list[Ref]] = field(default_factory=lambda: {name: [] for name in PASSES})
    # The catalog's key for each release whose key is not its name.
    keys: dict[str, str] = field(default_factory=dict)

    @property
    def enabled(self) -> dict[str, Entry]:
        return {key: entry for key, entry in self.entries.items() if entry.enabled}

    @property
    def sound(self) -> bool:
        return not any(entry.broken for entry in self.enabled.values())

    @property
    def holders(self) -> dict[str, list[Ref]]:
        return {**self.manifests, **{key: entry.objects for key, entry in self.entries.items()}}

    def mended(self) -> "Project":
        return replace(self, entries={key: replace(entry, broken=None) for key, entry in self.entries.items()})

    def wanted(self) -> dict[Ref, Ref | None]:
        """Each object and release, with the release that holds it."""
        wanted: dict[Ref, Ref | None] = {ref: None for refs in self.manifests.values() for ref in refs}
        for key, entry in self.enabled.items():
            release = Ref(RELEASE, entry.namespace, key)
            wanted[release] = None
            wanted |= {entry.placed(ref): release for ref in [Ref("ConfigMap", None, key), *entry.objects]}
        return wanted

    def __str__(self) -> str:
        return "; ".join(f"{holder} [{', '.join(map(str, refs))}]" for holder, refs in self.holders.items())
