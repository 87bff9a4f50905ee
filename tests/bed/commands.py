"""Running gco and the pinned tools."""

import json
import shlex
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bed import paths
from bed.state import Bed, isolated_env, outside_env

type Argument = str | int | Path


class CommandError(AssertionError):
    pass


class Command:
    """A program by name or path. Without a bed it has no cluster, no AWS and none of the user's settings."""

    def __init__(self, program: str | Path, bed: Bed | None = None):
        self.path = program if isinstance(program, Path) else paths.tool(program)
        self.env = {**outside_env(), **(bed.env() if bed else isolated_env(paths.LOCAL / "offline"))}

    def __call__(
        self,
        *arguments: Argument,
        check: bool = True,
        env: Mapping[str, Argument | None] | None = None,
        timeout: float = 300,
        **options: Any,
    ) -> subprocess.CompletedProcess:
        """None in `env` unsets a variable. `options`, such as input and cwd, go to subprocess.run."""
        if options.get("input") is None:
            options = {"stdin": subprocess.DEVNULL, **options}
        command = [str(part) for part in (self.path, *arguments)]
        options = {"capture_output": True, "text": True, **options}
        done = subprocess.run(command, env=self._env(env), timeout=timeout, check=False, **options)
        if check and done.returncode:
            raise CommandError(f"{shlex.join(command)} exited with {done.returncode}\n{done.stdout}{done.stderr}")
        return done

    def json(self, *arguments: Argument, **options: Any) -> Any:
        return json.loads(self(*arguments, **options).stdout)

    def start(
        self, *arguments: Argument, env: Mapping[str, Argument | None] | None = None, **options: Any
    ) -> subprocess.Popen:
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([str(part) for part in (self.path, *arguments)], env=self._env(env), **pipes | options)

    def _env(self, changes: Mapping[str, Argument | None] | None) -> dict[str, str]:
        return {key: str(value) for key, value in {**self.env, **(changes or {})}.items() if value is not None}
