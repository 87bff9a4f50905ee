"""Chart repositories that Helm itself fills, and a project of their charts.

Load it with `pytest_plugins`. Tests import it first, hence PYTEST_DONT_REWRITE.
"""

import hashlib
import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from bed.commands import Command
from bed.sources import FileServer
from bed.web import Exchange
from releases import config_map, write_chart

MARK = re.compile(r"mark: \W?([\w.+-]+)")


def package(folder: Path, version: str, mark: str | None = None, *templates, name="app") -> Path:
    """Writes a chart whose ConfigMap holds `mark`, by default its version."""
    shown = config_map("{{ .Release.Name }}", mark=mark or version)
    source = write_chart(folder / ".source", shown, *templates, name=name, version=version)
    Command("helm")("package", source, "-d", folder)
    return folder / f"{name}-{version}.tgz"


def digest(path: Path) -> str:
    return "sha256:" + hashlib.sha256(path.read_bytes()).hexdigest()


class Site(FileServer):
    """A web server of repositories, one to a folder."""

    def __init__(self, folder: Path):
        self.folder, self.asked = folder, []
        super().__init__(folder)

    def _serve(self, exchange: Exchange) -> None:
        self.asked.append(exchange.path)
        super()._serve(exchange)

    def publish(self, version: str, mark: str | None = None, *templates, repository="a", name="app") -> Path:
        archive = package(self.folder / repository, version, mark, *templates, name=name)
        Command("helm")("repo", "index", archive.parent)
        return archive

    def entry(self, version: str | None, repository="a", **fields) -> dict:
        return {"repo_url": f"{self.url}/{repository}", "chart": "app", "version": version or "*", **fields}


class Files:
    """A project that no cluster sees."""

    def __init__(self, folder: Path, gco: Command):
        self.folder, self._gco, self.entries = folder, gco, {}
        self.catalog, self.lock = {"version": 1, "charts": self.entries}, folder / "charts.lock"
        folder.mkdir()

    def run(self, *arguments, **options):
        (self.folder / "charts.yaml").write_text(yaml.safe_dump(self.catalog, sort_keys=False))
        return self._gco("addons", *arguments, cwd=self.folder, **options)

    def json(self, *arguments, **options):
        return yaml.safe_load(self.run(*arguments, "-o", "json", **options).stdout)

    def fails(self, *arguments, **options) -> str:
        done = self.run(*arguments, check=False, **options)
        assert done.returncode == 1, done.stdout + done.stderr
        return done.stderr

    def marks(self, *flags, **options) -> list[str]:
        """The mark of each chart that a check renders."""
        return MARK.findall(self.run("check", "--show", *flags, **options).stdout)


@pytest.fixture
def site(tmp_path: Path) -> Iterator[Site]:
    with closing(Site(tmp_path / "www")) as server:
        yield server


@pytest.fixture
def files(tmp_path: Path, offline_gco: Command) -> Files:
    return Files(tmp_path / "project", offline_gco)
