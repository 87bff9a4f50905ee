"""Writes crates/upgrade/src/apis.txt from the release tags of three Kubernetes repositories. It uses no network.

    .tools/bin/python scripts/kubernetes_apis.py API APIEXTENSIONS_APISERVER KUBE_AGGREGATOR

Each argument is a clone, with its tags, of that repository of the kubernetes organisation. Every release is read,
because the newest has dropped the types that were removed long ago.
"""

import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

TABLE = Path(__file__).resolve().parents[1] / "crates/upgrade/src/apis.txt"
HEADER = """\
# The built-in kinds of Kubernetes. scripts/kubernetes_apis.py writes this file; see docs/kubernetes-upgrades.md.
# API version, kind, introduced, deprecated, removed, whether it is on by default, and the replacement.
"""
SOURCE = re.compile(r"(?:pkg/apis/)?\w+/v\d\w*/(?:register|types\w*|(?:zz_generated\.prerelease-)?lifecycle)\.go")
# A type with a generated client is one that a server serves. Its markers may be a blank line above its comment.
TYPE = re.compile(r"^((?://.*\n|\n)+)type (\w+) struct", re.MULTILINE)
STAGE = re.compile(r"\(in \*(\w+)\) APILifecycle(Introduced|Deprecated|Removed)\(\).*\n\s*return 1, (\d+)")
REPLACEMENT = re.compile(
    r'\(in \*(\w+)\) APILifecycleReplacement\(\).*\n.*Group: "(.*)", Version: "(.*)", Kind: "(.*)"'
)
FIRST_TAG = 8
# From this release on, a new beta API is off unless it is a further version of one that is on.
BETAS_OFF = 24

type Key = tuple[str, str]

# Served, though it has no client.
WITHOUT_CLIENT = {("v1", "Binding")}
# Alpha APIs whose types outlived their serving, with the first real server that lacks them.
# tests/e2e/test_kubernetes_apis.py finds these.
STOPPED_EARLY = {
    ("discovery.k8s.io/v1alpha1", "EndpointSlice"): 20,
    ("networking.k8s.io/v1alpha1", "IPAddress"): 31,
    ("networking.k8s.io/v1alpha1", "ServiceCIDR"): 31,
    ("node.k8s.io/v1alpha1", "RuntimeClass"): 24,
    ("rbac.authorization.k8s.io/v1alpha1", "ClusterRole"): 23,
    ("rbac.authorization.k8s.io/v1alpha1", "ClusterRoleBinding"): 23,
    ("rbac.authorization.k8s.io/v1alpha1", "Role"): 23,
    ("rbac.authorization.k8s.io/v1alpha1", "RoleBinding"): 23,
    ("scheduling.k8s.io/v1alpha1", "PriorityClass"): 23,
    ("storage.k8s.io/v1alpha1", "VolumeAttachment"): 23,
}


@dataclass
class Api:
    introduced: int
    last_seen: int
    has_client: bool = False
    deprecated: int | None = None
    removed: int | None = None
    replacement: Key | None = None


def git(clone: str, *arguments: str) -> str:
    done = subprocess.run(["git", "-C", clone, *arguments], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"error: {clone}: {done.stderr.strip()}")
    return done.stdout


def releases(clone: str) -> set[int]:
    return {int(minor) for minor in re.findall(r"^kubernetes-1\.(\d+)\.0$", git(clone, "tag"), re.MULTILINE)}


def packages(clone: str, minor: int) -> list[tuple[str, str]]:
    """Each API package's version, and the text of its files."""
    tag = f"kubernetes-1.{minor}.0"
    files: dict[Path, list[str]] = {}
    for name in filter(SOURCE.fullmatch, git(clone, "ls-tree", "-r", "--name-only", tag).splitlines()):
        files.setdefault(Path(name).parent, []).append(f"{tag}:{name}")
    return [(folder.name, git(clone, "show", *names)) for folder, names in files.items()]


def api_version(group: str, version: str) -> str:
    return f"{group}/{version}" if group else version


def learn(apis: dict[Key, Api], minor: int, version: str, text: str) -> None:
    """A later release overrules an earlier one, since removals get postponed."""
    if not (group := re.search(r'GroupName = "(.*)"', text)):
        return
    stages = {(kind, stage): int(at) for kind, stage, at in STAGE.findall(text)}
    replacements = {kind: (api_version(to, at), name) for kind, to, at, name in REPLACEMENT.findall(text)}
    for comment, kind in TYPE.findall(text):
        key = api_version(group[1], version), kind
        api = apis.setdefault(key, Api(minor, minor))
        api.has_client |= "+genclient\n" in comment and "+genclient:noVerbs" not in comment
        api.last_seen = minor
        api.deprecated, api.removed = stages.get((kind, "Deprecated")), stages.get((kind, "Removed"))
        api.replacement = replacements.get(kind)
        # The tags do not reach back to 1.0. Otherwise the first that has a type is surer than its marker.
        if api.introduced <= FIRST_TAG:
            api.introduced = min(api.introduced, stages.get((kind, "Introduced"), api.introduced))


def is_on(key: Key, apis: dict[Key, Api]) -> bool:
    if "beta" not in key[0]:
        return "alpha" not in key[0]
    betas = key[0].partition("beta")[0] + "beta"
    return any(
        at.startswith(betas) and kind == key[1] and api.introduced < BETAS_OFF for (at, kind), api in apis.items()
    )


def table(clones: list[str]) -> str:
    minors = set.intersection(*map(releases, clones))
    newest = max(minors, default=FIRST_TAG)
    if missing := sorted(set(range(FIRST_TAG, newest + 1)) - minors):
        sys.exit(f"error: a clone lacks the tag kubernetes-1.{missing[0]}.0; run `git fetch --tags` in each")
    apis: dict[Key, Api] = {}
    for minor in range(FIRST_TAG, newest + 1):
        for clone in clones:
            for version, text in packages(clone, minor):
                learn(apis, minor, version, text)
    apis = {key: api for key, api in apis.items() if api.has_client or key in WITHOUT_CLIENT}
    lines = [f"newest 1.{newest}"]
    for key, api in sorted(apis.items()):
        if api.last_seen < newest:
            api.removed = min(api.removed or newest, api.last_seen + 1)
        api.removed = STOPPED_EARLY.get(key, api.removed)
        if api.deprecated and api.removed and api.deprecated >= api.removed:
            api.deprecated = None
        stages = ["-" if at is None else f"1.{at}" for at in (api.introduced, api.deprecated, api.removed)]
        # A few markers name a list, or a version that never came.
        replacement = api.replacement if api.replacement in apis else None
        lines.append(" ".join([*key, *stages, "on" if is_on(key, apis) else "off", *(replacement or ())]))
    return HEADER + "\n".join(lines) + "\n"


def keys(text: str) -> set[str]:
    return {" ".join(line.split()[:2]) for line in text.splitlines() if not line.startswith(("#", "newest"))}


def main() -> None:
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    text = table(sys.argv[1:])
    known = keys(TABLE.read_text()) if TABLE.exists() else set()
    if lost := sorted(known - keys(text)):
        sys.exit(f"error: the clones lack {lost[0]}, which the table has; name all three, with their newest tags")
    TABLE.write_text(text)
    print(f"Wrote {len(keys(text))} kinds to {TABLE}")


if __name__ == "__main__":
    main()
