"""Starting, finding and stopping beds."""

import contextlib
import fcntl
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from bed import paths
from bed.processes import tail
from bed.state import Bed, outside_env
from bed.waiting import wait_for

KEPT = paths.LOCAL / "bed"
ENV_FILE = paths.LOCAL / "env"
RUNS = paths.LOCAL / "runs"
LOG_RETENTION = 3600


class BedError(Exception):
    pass


class Supervisor:
    """A bed that stops when this process ends, unless it is kept."""

    def __init__(
        self, folder: Path, aws: bool, corpus: Path | None, watch_cache: bool = False, guest: Sequence[str] = ()
    ):
        self._folder = folder
        self._kept = False
        flags = ([] if aws else ["--no-aws"]) + ([f"--corpus={corpus}"] if corpus else [])
        flags += ["--watch-cache"] if watch_cache else []
        flags += ["--guest", *guest] if guest else []
        with (folder / "bed.log").open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "bed.supervisor", folder, *flags],
                env={**outside_env(), "PYTHONPATH": paths.PYTHONPATH, "TOOLS": str(paths.TOOLS)},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def __enter__(self) -> "Supervisor":
        self.bed = self.wait()
        return self

    def wait(self) -> Bed:
        wait_for(self._ready, "the test bed", timeout=600)
        return Bed.load(self._folder)

    def __exit__(self, *_: object) -> None:
        self._process.stdin.close()
        if not self._kept:
            self._process.wait()

    def _ready(self) -> bool:
        if self._process.poll() is not None:
            raise BedError(f"the test bed did not start:\n{tail(self._folder / 'bed.log', 40)}")
        return (self._folder / "ready").exists()

    def keep(self) -> None:
        """Leaves the bed running until `stop`, and writes the file that points a shell at it."""
        exports = [f"export {key}={shlex.quote(value)}" for key, value in self.bed.env().items()]
        ENV_FILE.write_text("\n".join(["unset AWS_PROFILE AWS_SESSION_TOKEN", *exports, ""]))
        self._process.stdin.write(b"k")
        self._process.stdin.flush()
        self._kept = True


def _supervisor_pid(folder: Path) -> int | None:
    """The supervisor holds the lock for as long as it lives, so a stale pid is never trusted."""
    try:
        with (folder / "lock").open() as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return int(lock.read() or 0) or None
    except FileNotFoundError:
        pass
    return None


def keepable(aws: bool = True, corpus: Path | None = None, watch_cache: bool = False) -> Supervisor:
    """The checkout's one long-lived bed, in place of any that is running."""
    if stop():
        print("Stopped the test bed that was still running.", file=sys.stderr)
    shutil.rmtree(KEPT, ignore_errors=True)
    KEPT.mkdir(parents=True)
    return Supervisor(KEPT, aws, corpus, watch_cache)


def stop() -> bool:
    ENV_FILE.unlink(missing_ok=True)
    if pid := _supervisor_pid(KEPT):
        os.kill(pid, signal.SIGTERM)
        wait_for(lambda: not _supervisor_pid(KEPT), "the test bed to stop")
    return bool(pid)


def run_folder() -> Path:
    """A new folder for a bed. Its logs stay for an hour."""
    RUNS.mkdir(parents=True, exist_ok=True)
    for old in RUNS.iterdir():
        if time.time() - old.stat().st_mtime > LOG_RETENTION and not _supervisor_pid(old):
            shutil.rmtree(old, ignore_errors=True)
    return Path(tempfile.mkdtemp(prefix=time.strftime("%H%M%S-"), dir=RUNS))


@contextlib.contextmanager
def fresh(aws: bool = True, corpus: Path | None = None, watch_cache: bool = False) -> Iterator[Bed]:
    """A bed of its own."""
    with Supervisor(run_folder(), aws, corpus, watch_cache) as supervisor:
        yield supervisor.bed


@contextlib.contextmanager
def current_or_fresh(aws: bool = True, corpus: Path | None = None, watch_cache: bool = False) -> Iterator[Bed]:
    """The bed that BED_DIR names, if it is set; else a fresh one."""
    if folder := os.environ.get("BED_DIR"):
        if not _supervisor_pid(Path(folder)):
            raise BedError(f"BED_DIR names {folder}, where no bed is running; run `make up`, or unset it")
        bed = Bed.load(Path(folder))
        if corpus and bed.corpus != str(corpus):
            raise BedError(f"the running bed does not serve {corpus}; run `make up CHARTS={corpus}`")
        yield bed
    else:
        with fresh(aws, corpus, watch_cache) as bed:
            yield bed
