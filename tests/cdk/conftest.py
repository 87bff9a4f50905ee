"""The library's packages, and apps outside the checkout that have installed them."""

import os
import shutil
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pytest
from cdk_apps import Node, Synthesizer

import cdk_packages
import dist
from bed import paths
from bed.commands import Command
from function_zips import LAMBDAS, pack

PINS = paths.ROOT / "scripts/tools"


@pytest.fixture(scope="session")
def packages(tmp_path_factory) -> Path:
    """The folder that PACKAGES names. Otherwise the programs in them are scripts that start the debug build."""
    if folder := os.environ.get("PACKAGES"):
        return Path(folder).resolve()
    release, out = tmp_path_factory.mktemp("release"), tmp_path_factory.mktemp("packages")

    def launcher(name):
        return f'#!/bin/sh\nexec "{paths.tool(name)}" "$@"\n'.encode()

    dist.stage(release, "x86_64")
    for name in LAMBDAS:
        pack(name, launcher(name), release / "functions" / f"{name}.zip")
    (release / "gco").write_bytes(launcher("gco"))
    (release / "gco").chmod(0o755)
    cdk_packages.build(release, out)
    return out


@pytest.fixture(scope="session")
def npm_project(packages, tmp_path_factory) -> Path:
    folder = tmp_path_factory.mktemp("app")
    for name in ("package.json", "package-lock.json"):
        shutil.copy(PINS / "cdk" / name, folder)
    [tarball] = packages.glob("*cdk*.tgz")
    offline = ("--offline", "--cache", paths.TOOLS / "npm-cache", "--ignore-scripts", "--no-audit", "--no-fund")
    # Resolving peers would ask the registry. `npm ls` checks them instead.
    Node("npm")("install", *offline, "--legacy-peer-deps", tarball, cwd=folder)
    Node("npm")("ls", "aws-cdk-lib", "constructs", "gco-cdk", cwd=folder)
    return folder


@pytest.fixture(scope="session")
def python(packages, tmp_path_factory) -> Path:
    """That of a virtual environment with the wheel."""
    folder, uv = tmp_path_factory.mktemp("python") / "venv", Command("uv")
    uv.env |= {"UV_CACHE_DIR": str(paths.TOOLS / "uv-cache"), "UV_OFFLINE": "1"}
    uv("venv", "--python", paths.TOOLS / "kube/bin/python", folder)
    [wheel] = packages.glob("*.whl")
    uv("pip", "install", "--python", folder / "bin/python", "--constraint", PINS / "requirements-cdk.txt", wheel)
    return folder / "bin/python"


@pytest.fixture(scope="session")
def synthesizer(npm_project) -> Iterator[Synthesizer]:
    with closing(Synthesizer(npm_project)) as running:
        yield running


@pytest.fixture
def synth(synthesizer, tmp_path):
    """Synthesizes the body of an app, with tmp_path as its working directory."""
    return lambda body, **options: synthesizer(body, tmp_path, **options)


@pytest.fixture
def workspace(npm_project, tmp_path) -> Path:
    """A folder with the tests' apps, their project and the installed packages."""
    shutil.copytree(Path(__file__).with_name("apps"), tmp_path, dirs_exist_ok=True)
    shutil.copytree(paths.ROOT / "examples/team/charts", tmp_path / "project/charts")
    (tmp_path / "node_modules").symlink_to(npm_project / "node_modules")
    return tmp_path


@pytest.fixture(scope="session")
def bootstrapped(bed, npm_project) -> Node:
    """The CDK CLI, once it has bootstrapped the bed."""
    cli = Node(npm_project / "node_modules/.bin/cdk", bed)
    cli.env |= {"CDK_HOME": str(bed.dir / "cdk"), "CDK_S3_FORCE_PATH_STYLE": "1", "NO_COLOR": "1"}
    del cli.env["GCO_PROJECT"]
    cli("bootstrap", f"aws://{bed.account}/{bed.region}", "--no-notices", cwd=bed.dir)
    return cli


@pytest.fixture
def cdk(bootstrapped, workspace):
    """Runs a command of the CLI on an app, with context values."""

    def run(app: str, *command: str, check: bool = True, **context):
        values = [word for key, value in context.items() for word in ("--context", f"{key}={value}")]
        words = (*command, "--app", f"node {app}", "--no-notices", *values)
        return bootstrapped(*words, cwd=workspace, check=check, timeout=900)

    return run
