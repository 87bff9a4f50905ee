"""Importing helmfiles, and comparing the result with what helmfile itself renders."""

import json
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from bed.commands import Command
from bed.state import isolated_env

# Its one object shows the release and every value, with its type.
MIRROR = {
    "mirror/Chart.yaml": "{apiVersion: v2, name: mirror, version: 1.0.0}",
    "mirror/values.yaml": "own: default",
    "mirror/templates/values.yaml": """
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: {{ .Release.Name }}, namespace: {{ .Release.Namespace }}}
        data: {values: {{ toJson .Values | toJson }}}
    """,
}


def write_files(folder: Path, files: Mapping[str, str]) -> Path:
    """Writes `files` beside the chart ./mirror, and returns the first."""
    for name, text in {**MIRROR, **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text).lstrip("\n"))
    return folder / next(iter(files))


def objects(text: str) -> dict[str, Any]:
    found = [item for item in yaml.safe_load_all(text) if item]
    named = {f"{item['kind']} {item['metadata']['namespace']}/{item['metadata']['name']}": item for item in found}
    assert len(named) == len(found)
    return named


def run_helmfile(file: Path, environment: str, *arguments: str, env: Mapping[str, str] | None = None) -> str:
    """Each environment has a home of its own, so that they can run side by side."""
    home = file.parent.parent / f"home-{environment}"
    settings = {**isolated_env(home), "HELMFILE_UPGRADE_NOTICE_DISABLED": "1", "HELMFILE_CACHE_HOME": str(home)}
    command = ("-f", file, "-e", environment, *arguments)
    return Command("helmfile")(*command, env={**settings, **(env or {})}, cwd=file.parent).stdout


@dataclass
class Imported:
    folder: Path
    report: dict[str, Any]

    @property
    def catalog(self) -> dict[str, Any]:
        return yaml.safe_load((self.folder / "charts.yaml").read_text())

    @property
    def text(self) -> str:
        """All that was written or reported."""
        return json.dumps(self.report) + "".join((self.folder / name).read_text() for name in self.report["files"])

    def notes(self, section: str) -> list[str]:
        return [f"{note['subject']}: {note['message']}" for note in self.report[section]]

    def check(self, environment: str | None, *arguments: str, check: bool = True) -> Any:
        chosen = ["--env", environment] if environment else []
        return Command("gco")("addons", "check", *chosen, *arguments, cwd=self.folder, check=check)

    def objects(self, environment: str | None = None, *arguments: str) -> dict[str, Any]:
        return objects(self.check(environment, "--show", *arguments).stdout)

    def values(self, environment: str | None = None, *arguments: str) -> dict[str, Any]:
        """What each release of ./mirror gets, by name."""
        found = self.objects(environment, *arguments).values()
        return {item["metadata"]["name"]: json.loads(item["data"]["values"]) for item in found}


def imported(file: Path | str, folder: Path, *arguments: str, **options: Any) -> Imported:
    command = ("addons", "import", folder, "--helmfile", file, "-o", "json", *arguments)
    return Imported(folder, Command("gco").json(*command, **options))
