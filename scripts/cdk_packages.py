"""Builds the CDK library's npm package and Python wheel around a release's functions, templates and CLI.

cdk_packages.py RELEASE OUT     RELEASE is laid out as the tarball is
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import yaml
from cfnlint.decode import cfn_yaml
from samtranslator.parser.parser import Parser
from samtranslator.translator.translator import Translator

from dist import version
from function_zips import ROOT

LIBRARY = ROOT / "cdk"
TOOLS = Path(os.environ.get("TOOLS") or ROOT / ".tools")
# The provider's other nested stacks, the cluster resource and the drift detector, are not part of the library.
TEMPLATES = (
    "sam/template.yaml",
    "sam/kubectl-provider.yaml",
    "templates/addons.yaml",
    "templates/platform/controller-roles.yaml",
)
FILE_PROPERTIES = ("Code", "CodeUri", "DefinitionUri")
# Without the first, jsii asks GitHub for its support dates.
OFFLINE = {"JSII_SILENCE_SUPPORT_WARNING": "1", "npm_config_offline": "true", "npm_config_update_notifier": "false"}


def plain_template(source: Path, assets: Path) -> dict[str, Any]:
    """The template after SAM's transform. The files that it names are copied to `assets`, and become S3 keys."""
    template: dict[str, Any] = json.loads(json.dumps(cfn_yaml.load(source)))
    for resource in template["Resources"].values():
        properties = resource["Properties"]
        for key in filter(properties.get, FILE_PROPERTIES):
            name = Path(shutil.copy(source.parent / properties[key], assets)).name
            properties[key] = {"S3Bucket": "assets", "S3Key": name} if key == "Code" else f"s3://assets/{name}"
        if location := properties.get("Location"):
            properties["Location"] = f"s3://assets/{Path(location).stem}.json"
    if "Transform" in template:
        # The translator asks for a region, although none gets into these resources.
        os.environ.setdefault("AWS_DEFAULT_REGION", "us-east-1")
        template = Translator({}, Parser()).translate(template, {})
    for resource in template["Resources"].values():
        resource.pop("Metadata", None)
        properties = resource["Properties"]
        # SAM signs its resources with a tag.
        if properties.get("Tags") and all(tag["Value"] == "SAM" for tag in properties["Tags"]):
            del properties["Tags"]
    return template


def write_assets(release: Path, assets: Path) -> None:
    assets.mkdir()
    for name in TEMPLATES:
        (assets / f"{Path(name).stem}.json").write_text(json.dumps(plain_template(release / name, assets)))
    (assets / "charts.json").write_text(json.dumps(yaml.safe_load((release / "charts.yaml").read_text())))
    shutil.copy(release / "gco", assets)


def stage(release: Path, package: Path) -> None:
    manifest = json.loads((LIBRARY / "package.json").read_text())
    del manifest["private"], manifest["prettier"]
    (package / "package.json").write_text(json.dumps(manifest | {"version": version()}, indent=2))
    for source in (LIBRARY / "tsconfig.json", LIBRARY / "README.md", ROOT / "LICENSE"):
        shutil.copy(source, package)
    for folder in ("src", *(f"node_modules/{name}" for name in manifest["bundleDependencies"])):
        shutil.copytree(LIBRARY / folder, package / folder)
    write_assets(release, package / "assets")


def run(folder: Path, *command: str | Path) -> None:
    path = os.pathsep.join(map(str, [LIBRARY / "node_modules/.bin", TOOLS / "node/bin", os.environ["PATH"]]))
    env = os.environ | OFFLINE | {"PATH": path}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"error: {command[0]} failed\n{done.stdout}{done.stderr}")


def build(release: Path, out: Path) -> list[Path]:
    # Inside cdk/, so that the compiler finds its node_modules.
    with tempfile.TemporaryDirectory(prefix="build-", dir=LIBRARY) as scratch:
        package, python = Path(scratch), Path(scratch, "out/python")
        stage(release, package)
        # The reserved word is C#'s `namespace`, which CDK's own EKS constructs use too.
        run(package, "jsii", "--fail-on-warnings", "--silence-warnings=reserved-word", "--no-fix-peer-dependencies")
        # Left to build the wheel, jsii-pacmak would install the newest build tools.
        run(package, "jsii-pacmak", "--targets=python", "--code-only", "--force-subdirectory", "--no-npmignore")
        run(python, sys.executable, "-c", "import setuptools.build_meta as backend; backend.build_wheel('dist')")
        # The wheel holds the npm package.
        [tarball], [wheel] = python.glob("src/**/*.tgz"), python.glob("dist/*.whl")
        return [Path(shutil.copy(tarball, out / f"gco-cdk-{version()}.tgz")), Path(shutil.copy(wheel, out))]


if __name__ == "__main__":
    for built in build(Path(sys.argv[1]), Path(sys.argv[2])):
        print(f"Wrote {built}, {built.stat().st_size / 1e6:.1f} MB")
