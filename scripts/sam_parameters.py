"""Reads template parameters as users write them, and writes them so that the SAM CLI changes none."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

import yaml

VALUE_LIMIT = 4096
KEY = r"(?:ParameterKey=([\"']?\w+[\"']?),ParameterValue=|([\"']?\w+[\"']?)=)"
QUOTED = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')(?=\s|$)""", re.DOTALL)
# A value without quotes runs to the next key, where SAM would end it at the first space or quote.
BARE = re.compile(rf"(?:\\.|.)*?(?=\s+{KEY}|\s*$)", re.DOTALL)


class ParameterError(Exception):
    """The message never quotes a value, which may be secret."""


def read(setting: str, text: str, template: Path) -> dict[str, str]:
    """`setting` is the variable that held `text`."""
    text = text.strip()
    values = _from_file(setting, text) if text.startswith("file://") else _from_pairs(setting, text)
    known = yaml.load(template.read_text(), yaml.BaseLoader)["Parameters"]
    for key, value in values.items():
        if key not in known:
            raise ParameterError(
                f"{setting}: {template.name} has no parameter {key}. It has {', '.join(known)}. "
                "If this is part of a value, put that value in quotes"
            )
        if len(value.encode()) > VALUE_LIMIT:
            raise ParameterError(f"{setting}: {key} is over CloudFormation's {VALUE_LIMIT} bytes; move it to a BUNDLE")
    return values


def _from_file(setting: str, address: str) -> dict[str, str]:
    from samcli.cli.types import CfnParameterOverridesType  # type: ignore[import-not-found]

    try:
        return dict(CfnParameterOverridesType().convert(address, None, None))
    except Exception as error:
        raise ParameterError(f"{setting}: cannot read {address}: {error}") from error


def _from_pairs(setting: str, rest: str) -> dict[str, str]:
    values: dict[str, str] = {}
    while rest := rest.lstrip():
        if not (key := re.match(KEY, rest)):
            place = f"after {next(reversed(values))}" if values else "at its start"
            raise ParameterError(f"{setting}: expected KEY=VALUE {place}; put the whole of a value in quotes")
        name, rest = (key[1] or key[2]).strip("\"'"), rest[key.end() :]
        if rest.startswith(("'", '"')):
            if not (quoted := QUOTED.match(rest)):
                raise ParameterError(f"{setting}: the quotes of {name} must enclose its whole value")
            value, end = quoted[0][1:-1], quoted.end()
        else:
            bare = BARE.match(rest)
            end = _json_length(rest) or (bare.end() if bare else 0)
            value = rest[:end]
        # In JSON, backslashes are JSON's own.
        values[name] = value if _json_length(value) == len(value) else re.sub(r"""\\([ "'])""", r"\1", value)
        rest = rest[end:]
    return values


def _json_length(text: str) -> int:
    """The length of the JSON map or list that `text` starts with, or 0."""
    try:
        return json.JSONDecoder().raw_decode(text)[1] if text.startswith(("{", "[")) else 0
    except ValueError:
        return 0


def write(values: Mapping[str, str], path: Path) -> str:
    """Returns the argument for --parameter-overrides. SAM unquotes a file's values twice, so they are quoted twice."""
    path.write_text(yaml.safe_dump({key: _quoted(_quoted(value)) for key, value in values.items()}, default_style='"'))
    return f"file://{path}"


def _quoted(value: str) -> str:
    return '"' + re.sub(r"""\\(?=[ "'])""", r"\\\\", value) + '"'
