"""The project's CloudFormation templates as data, with short-form functions spelt out."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from bed import paths

GCO_FILES: dict[str, list[str]] = yaml.safe_load(Path(__file__).with_name("gco-placeholders.yaml").read_text())
GCO_PLACEHOLDERS = set().union(*GCO_FILES.values())


class Loader(yaml.CSafeLoader):
    pass


def _function(loader: Loader, name: str, node: yaml.Node) -> dict:
    argument = loader.construct_sequence(node, deep=True) if isinstance(node, yaml.SequenceNode) else None
    if isinstance(node, yaml.ScalarNode):
        argument = loader.construct_scalar(node)
    elif isinstance(node, yaml.MappingNode):
        argument = loader.construct_mapping(node, deep=True)
    return {name if name in ("Ref", "Condition") else f"Fn::{name}": argument}


Loader.add_multi_constructor("!", _function)


def load(path: str | Path) -> dict:
    return yaml.load((paths.ROOT / path).read_text(), Loader)


def members(value: Any) -> Iterator[tuple[str, Any]]:
    """Every key and its value, at any depth."""
    if isinstance(value, dict):
        yield from value.items()
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from members(item)


def platform_placeholders() -> dict[str, str | None]:
    """What the platform supplies to the manifests: each name, and the condition on it if there is one."""
    supplied = load("templates/platform/addons.yaml")["Resources"]["HelmInstallCharts"]["Properties"]
    return {
        name: value["Fn::If"][0] if "Fn::If" in value else None for name, value in supplied["ImageReplacements"].items()
    }
