"""The shipped catalog, installed by helmfile or by gco, with the time and the API requests that it takes."""

import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import yaml

from bed import Bed, paths
from bed.audit import AuditEvent, AuditLog
from bed.commands import Command
from bed.kube import Kube
from bed.scenario import REAL
from measuring import timed

CONCURRENCY = 6
POD_START_SECONDS = 20
ENTRIES = {name: {**entry, **REAL.overrides.get(name, {})} for name, entry in REAL.entries.items()}

type Installer = Callable[[], object]


@dataclass(frozen=True)
class Cost:
    seconds: float
    requests: list[AuditEvent]

    @staticmethod
    def of(bed: Bed, work: Installer) -> "Cost":
        audit = AuditLog(bed)
        mark = audit.mark()
        return Cost(timed(work), audit.events(mark))

    def by_kind(self) -> str:
        kinds = Counter(f"{event.verb} {event.resource or 'discovery'}" for event in self.requests)
        return ", ".join(f"{count} {kind}" for kind, count in kinds.most_common(6))


def delay_pods(bed: Bed, seconds: int) -> None:
    Kube(bed).patch("Node", "bed-node", None, {"metadata": {"annotations": {"bed.gco.dev/start-delay": str(seconds)}}})


def with_gco(bed: Bed, kubeconfig: Path, scratch: Path) -> Installer:
    (scratch / "overrides.json").write_text(json.dumps(REAL.overrides))
    arguments = ["--catalog", paths.ROOT, "--enabled-charts", ",".join(ENTRIES), "--mirror", bed.charts_url]
    arguments += ["--overrides", scratch / "overrides.json", "--kubeconfig", kubeconfig]
    return lambda: Command(paths.release("gco"), bed)("addons", "install", "--local", "--yes", *arguments, timeout=900)


def prerequisites(name: str) -> list[str]:
    if ENTRIES[name].get("after") == "*":
        return [other for other in ENTRIES if other != name]
    return ENTRIES[name].get("depends_on", [])


def with_helmfile(bed: Bed, kubeconfig: Path, scratch: Path) -> Installer:
    """The same charts, values, order and waits. A hook applies each CRD bundle, as helmfile's users do."""

    def release(name: str, entry: dict) -> dict:
        urls = [f"{bed.charts_url}/sha256/{pinned['sha256']}" for pinned in entry.get("crd_bundles", [])]
        apply = {"events": ["presync"], "command": "kubectl"}
        # A file, because helmfile would render the templates in inline values.
        (scratch / f"{name}.yaml").write_text(json.dumps(entry.get("values", {})))
        return {
            "name": name,
            "namespace": entry["namespace"],
            "chart": f"bed/{entry['chart'].rpartition('/')[2]}",
            "version": entry["version"],
            "wait": entry.get("wait", True),
            "needs": [f"{ENTRIES[other]['namespace']}/{other}" for other in prerequisites(name)],
            "values": [f"{name}.yaml"],
            "hooks": [{**apply, "args": ["apply", "--server-side", "-f", url]} for url in urls],
        }

    state = {
        "repositories": [{"name": "bed", "url": bed.charts_url}],
        "releases": [release(name, entry) for name, entry in ENTRIES.items()],
    }
    (scratch / "helmfile.yaml").write_text(yaml.safe_dump(state))
    env = {"KUBECONFIG": kubeconfig, "HELMFILE_UPGRADE_NOTICE_DISABLED": "1", "HELMFILE_CACHE_HOME": bed.dir / "cache"}
    return lambda: Command("helmfile", bed)("sync", "--concurrency", CONCURRENCY, env=env, cwd=scratch, timeout=900)
