"""What CloudFormation would make of a template and those nested in it, in any partition, without deploying it.

A value that only a deployment would know, such as a resource's id, becomes text of the form `<Stack/Resource.Name>`.
"""

import functools
import re
from pathlib import Path
from typing import Any

from bed import paths
from templates import load

ACCOUNT = "111122223333"
# Region: its partition, and the suffix of its URLs.
REGIONS = {
    "us-east-1": ("aws", "amazonaws.com"),
    "cn-north-1": ("aws-cn", "amazonaws.com.cn"),
    "us-gov-west-1": ("aws-us-gov", "amazonaws.com"),
}
ABSENT = object()
_load = functools.cache(load)


class Stack:
    def __init__(self, path: Path, given: dict[str, Any], region: str = "us-east-1", prefix: str = ""):
        self._path, self._region, self._prefix = path, region, prefix
        self._template = _load(path.resolve())
        self._children: dict[str, Stack] = {}
        partition, suffix = REGIONS[region]
        self._values: dict[str, Any] = {
            "AWS::AccountId": ACCOUNT,
            "AWS::NoValue": ABSENT,
            "AWS::Partition": partition,
            "AWS::Region": region,
            "AWS::URLSuffix": suffix,
        }
        declared = self._template["Parameters"]
        assert set(given) <= set(declared), path
        for name, parameter in declared.items():
            value = str(given[name] if name in given else parameter["Default"])
            assert "<" in value or re.fullmatch(parameter.get("AllowedPattern", "(?s).*"), value), name
            self._values[name] = value.split(",") if parameter["Type"] == "CommaDelimitedList" else value

    def resources(self) -> dict[str, dict]:
        """Each resource that would exist, by its path of logical ids."""
        found = {}
        for name, resource in self._template["Resources"].items():
            if "Condition" not in resource or self._resolve({"Condition": resource["Condition"]}):
                found[self._prefix + name] = self._resolve(resource)
                if self._is_stack(name):
                    found |= self._child(name).resources()
        return found

    def output(self, name: str) -> Any:
        return self._resolve(self._template["Outputs"][name]["Value"])

    def _is_stack(self, name: str) -> bool:
        return self._template["Resources"].get(name, {}).get("Type") == "AWS::CloudFormation::Stack"

    def _child(self, name: str) -> "Stack":
        if name not in self._children:
            properties = self._resolve(self._template["Resources"][name]["Properties"])
            path = self._path.parent / properties["TemplateURL"]
            self._children[name] = Stack(path, properties["Parameters"], self._region, f"{self._prefix}{name}/")
        return self._children[name]

    def _lookup(self, name: str) -> Any:
        resource, _, output = name.partition(".Outputs.")
        if output and self._is_stack(resource):
            return self._child(resource).output(output)
        return self._values.get(name, f"<{self._prefix}{name}>")

    def _resolve(self, node: Any) -> Any:
        if isinstance(node, list):
            return [item for item in map(self._resolve, node) if item is not ABSENT]
        if not isinstance(node, dict):
            return node
        if len(node) == 1:
            [(key, argument)] = node.items()
            if key == "Condition" and isinstance(argument, str):
                return self._resolve(self._template["Conditions"][argument])
            if key == "Fn::If":
                return self._resolve(argument[1 if self._resolve({"Condition": argument[0]}) else 2])
            if key == "Ref" or key.startswith("Fn::"):
                return self._call(key.removeprefix("Fn::"), self._resolve(argument))
        return {key: value for key, item in node.items() if (value := self._resolve(item)) is not ABSENT}

    def _call(self, function: str, argument: Any) -> Any:
        match function, argument:
            case "Ref" | "GetAtt", str(name):
                return self._lookup(name)
            case "Sub", str(text):
                return self._call("Sub", [text, {}])
            case "Sub", [text, own]:
                return re.sub(r"\$\{(.+?)\}", lambda found: own.get(found[1], self._lookup(found[1])), text)
            case "Join", [separator, items]:
                return separator.join(items)
            case "Split", [separator, text]:
                return text.split(separator)
            case "Select", [index, items]:
                return items[index] if index < len(items) else f"<{index} of {items}>"
            case "Cidr", [block, count, bits]:
                return [f"<{index} of {block} by {bits}>" for index in range(count)]
            case "FindInMap", [name, first, second]:
                return self._template["Mappings"][name][first][second]
            case "ImportValue", name:
                return f"<{name}>"
            case "Equals", [one, other]:
                return one == other
            case "Not", [value]:
                return not value
            case "And", values:
                return all(values)
            case "Or", values:
                return any(values)
        raise NotImplementedError(f"Fn::{function} of {argument}")


def platform(root: Path = paths.ROOT, region: str = "us-east-1", **parameters: str) -> dict[str, dict]:
    given = {"ZoneIds": "use1-az1,use1-az2", **parameters}
    return Stack(root / "templates/platform.yaml", given, region).resources()


def of_type(resources: dict[str, dict], resource_type: str) -> dict[str, dict]:
    return {name: resource for name, resource in resources.items() if resource["Type"] == resource_type}


def replacements(resources: dict[str, dict]) -> dict[str, str]:
    return resources["Addons/HelmInstallCharts"]["Properties"]["ImageReplacements"]
