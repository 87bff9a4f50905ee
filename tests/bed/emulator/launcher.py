"""Runs MiniStack with our corrections and fakes. They use its private names, so its version is pinned."""

import importlib
import pkgutil
from pathlib import Path

from ministack import app

from bed import fakes
from bed.emulator import (
    cloudformation,
    custom_resources,
    eks,
    executions,
    functions,
    harsh,
    limits,
    logs,
    roles,
    step_functions,
    throttle,
    usage,
)
from bed.emulator.plugins import Emulator
from bed.state import Bed

emulator = Emulator(Bed.load(Path.cwd()))
plugins = [importlib.import_module(f"bed.fakes.{module.name}") for module in pkgutil.iter_modules(fakes.__path__)]
corrections = (cloudformation, custom_resources, eks, functions, limits, logs, step_functions, roles, executions)
for part in (throttle, *corrections, harsh, usage, *plugins):
    part.install(emulator)
app.main()
