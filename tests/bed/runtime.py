"""Runs a function's binary directly, behind a small Lambda Runtime API, with a chosen environment and deadline."""

import json
import os
import queue
import subprocess
import tempfile
import threading
import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bed import paths
from bed.state import Bed, isolated_env
from bed.web import Exchange, Server


@dataclass(frozen=True)
class Result:
    value: Any
    error: dict | None
    seconds: float


class _Sandbox:
    """One process, from its cold start to its end."""

    def __init__(self, binary: Path, env: Mapping[str, str], arn: str, log: Any):
        self._arn = arn
        self.invocations: queue.SimpleQueue = queue.SimpleQueue()
        self.outcomes: queue.SimpleQueue = queue.SimpleQueue()
        self._server = Server(self._respond)
        env = {**env, "AWS_LAMBDA_RUNTIME_API": self._server.address}
        self.process = subprocess.Popen([binary], env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        threading.Thread(target=self._await_exit, daemon=True).start()

    def _await_exit(self) -> None:
        message = f"Runtime exited with status {self.process.wait()}"
        self.outcomes.put((None, {"errorType": "Runtime.ExitError", "errorMessage": message}))
        self.invocations.put(None)
        self._server.close()

    def _respond(self, exchange: Exchange) -> None:
        if exchange.command == "POST":
            payload = json.loads(exchange.body or "null")
            self.outcomes.put((payload, None) if exchange.path.endswith("/response") else (None, payload))
            exchange.reply(202)
        elif invocation := self.invocations.get():
            event, deadline = invocation
            headers = {
                "Lambda-Runtime-Aws-Request-Id": str(uuid.uuid4()),
                "Lambda-Runtime-Deadline-Ms": str(int(deadline * 1000)),
                "Lambda-Runtime-Invoked-Function-Arn": self._arn,
            }
            exchange.reply(200, event, headers)
        else:
            exchange.close_connection = True


class Function:
    """Starts on the first invocation and stays warm until killed. It runs as the account's root, a cluster admin."""

    def __init__(self, name: str | Path, bed: Bed | None = None, env: Mapping[str, str] | None = None):
        self._binary = name if isinstance(name, Path) else paths.tool(name)
        settings = bed.env() if bed else isolated_env(paths.LOCAL / "offline")
        self.env = {
            "AWS_REGION": Bed.region,
            **{key: value for key, value in settings.items() if key.startswith("AWS_")},
            "AWS_LAMBDA_FUNCTION_NAME": self._binary.name,
            "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": "1024",
            "AWS_LAMBDA_FUNCTION_VERSION": "$LATEST",
            "AWS_LAMBDA_LOG_GROUP_NAME": f"/aws/lambda/{self._binary.name}",
            "AWS_LAMBDA_LOG_STREAM_NAME": "direct",
            "LAMBDA_TASK_ROOT": str(paths.ROOT),
            **(env or {}),
        }
        self.arn = f"arn:aws:lambda:{Bed.region}:{Bed.account}:function:{self.env['AWS_LAMBDA_FUNCTION_NAME']}"
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._sandbox: _Sandbox | None = None

    @property
    def pid(self) -> int | None:
        return self._sandbox.process.pid if self._sandbox and self._sandbox.process.returncode is None else None

    def invoke(self, event: Any, timeout: float = 60) -> Result:
        """The function sees a deadline `timeout` seconds away, and is killed there. Bytes are sent as they are."""
        started = time.monotonic()
        if not self.pid:
            self._sandbox = _Sandbox(self._binary, self.env, self.arn, self._log)
        self._sandbox.invocations.put((event, time.time() + timeout))
        try:
            value, error = self._sandbox.outcomes.get(timeout=timeout)
        except queue.Empty:
            self.kill()
            value, error = None, {"errorType": "Sandbox.Timedout", "errorMessage": f"Task timed out after {timeout} s"}
        return Result(value, error, time.monotonic() - started)

    def kill(self) -> None:
        """Safe from any thread. The next invocation starts cold."""
        if sandbox := self._sandbox:
            sandbox.process.kill()
            sandbox.process.wait()

    def logs(self) -> str:
        descriptor = self._log.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    def peak_memory(self) -> int:
        """Of the warm process, in bytes."""
        status = dict(line.split(":", 1) for line in Path(f"/proc/{self.pid}/status").read_text().splitlines())
        return int(status["VmHWM"].split()[0]) * 1024
