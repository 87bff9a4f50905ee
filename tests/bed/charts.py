"""An ordinary chart repository that is also a mirror: it serves pinned files at /sha256/<digest>."""

import functools
import gzip
import hashlib
import io
import json
import tarfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import yaml

from bed.state import Bed
from bed.web import Exchange


@dataclass(frozen=True)
class Pinned:
    url: str
    size: int
    sha256: str


class Charts:
    """What the bed's chart server offers. The server reads the folders on each request."""

    def __init__(self, bed: Bed):
        self.url = bed.charts_url
        self._folder = bed.dir / "charts"
        self._corpus = [Path(bed.corpus)] if bed.corpus else []

    def add(self, chart: Path | str) -> str:
        """Publishes an archive or a folder, and returns the archive's URL."""
        chart = Path(chart)
        if chart.is_file():
            return self._publish(chart.read_bytes())
        files = {str(path.relative_to(chart)): path.read_bytes() for path in chart.rglob("*") if path.is_file()}
        return self._publish(archive(yaml.safe_load(files["Chart.yaml"])["name"], files))

    def add_files(self, name: str, version: str, files: Mapping[str, str | bytes]) -> str:
        metadata = yaml.safe_dump({"apiVersion": "v2", "name": name, "version": version})
        return self._publish(archive(name, {"Chart.yaml": metadata, **files}))

    def pin(self, content: bytes) -> Pinned:
        digest = hashlib.sha256(content).hexdigest()
        self._store(f"crds/{digest}", content)
        return Pinned(f"{self.url}/sha256/{digest}", len(content), digest)

    def _publish(self, content: bytes) -> str:
        metadata = _metadata(content)
        name = f"{metadata['name']}-{metadata['version']}.tgz"
        self._store(f"catalog/{name}", content)
        return f"{self.url}/{name}"

    def _store(self, name: str, content: bytes) -> None:
        path = self._folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = self._folder / f"{path.name}.draft"
        draft.write_bytes(content)
        draft.replace(path)

    def _files(self, pattern: str) -> dict[str, Path]:
        return {path.name: path for folder in [*self._corpus, self._folder] for path in sorted(folder.glob(pattern))}

    def respond(self, exchange: Exchange) -> None:
        name = unquote(urlsplit(exchange.path).path).lstrip("/")
        archives = self._files("catalog/*.tgz")
        if name == "index.yaml":
            entries: dict[str, list] = {}
            for path in archives.values():
                entry = _index_entry(path, path.stat().st_mtime_ns)
                entries.setdefault(entry["name"], []).append(entry)
            exchange.reply(200, json.dumps({"apiVersion": "v1", "entries": entries}, indent=1).encode())
        elif path := archives.get(name) or self._pinned(name):
            exchange.reply(200, path.read_bytes(), {"Content-Type": "application/octet-stream"})
        else:
            exchange.reply(404, b"not found\n")

    def _pinned(self, name: str) -> Path | None:
        files = self._files("crds/*").values()
        return next((path for path in files if name == f"sha256/{_digest(path, path.stat().st_mtime_ns)}"), None)


def archive(name: str, files: Mapping[str, str | bytes]) -> bytes:
    """A chart archive whose bytes depend on its files alone."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for path, content in sorted(files.items()):
            data = content.encode() if isinstance(content, str) else content
            entry = tarfile.TarInfo(f"{name}/{path}")
            entry.size = len(data)
            tar.addfile(entry, io.BytesIO(data))
    return gzip.compress(packed.getvalue(), mtime=0)


def _metadata(content: bytes) -> dict[str, Any]:
    with tarfile.open(fileobj=io.BytesIO(content)) as tar:
        entry = next(entry for entry in tar if entry.name.split("/")[1:] == ["Chart.yaml"])
        # Every scalar stays text, so that version 1.10 does.
        return yaml.load(tar.extractfile(entry), yaml.BaseLoader)


@functools.cache
def _digest(path: Path, _modified: int) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


@functools.cache
def _index_entry(path: Path, modified: int) -> dict[str, Any]:
    metadata = _metadata(path.read_bytes())
    fields = {key: metadata[key] for key in ("apiVersion", "name", "version", "appVersion") if key in metadata}
    return {**fields, "urls": [path.name], "digest": _digest(path, modified)}
