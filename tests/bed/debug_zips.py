"""Packs the debug build for `sam deploy`, quickly: stripped, not compressed, and only what has changed."""

import fcntl
import hashlib
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from bed import paths
from function_zips import LAMBDAS, data_files, pack

FOLDER = paths.ROOT / "target/functions"


def pack_all() -> str:
    """Returns a digest of everything that went in."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    # Several beds may start at once.
    with (FOLDER / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return _pack_changed()


def _pack_changed() -> str:
    stamps = []
    for name in LAMBDAS:
        binary, target = paths.BINARIES / name, FOLDER / f"{name}.zip"
        inputs = [(str(path), path.stat().st_mtime_ns) for path in [binary, *data_files(name)] if path.exists()]
        stamp = hashlib.sha256(repr(inputs).encode()).hexdigest()
        stamps.append(stamp)
        if _comment(target) != stamp:
            pack(name, _stripped(binary) if binary.exists() else _unbuilt(), target, comment=stamp)
    return hashlib.sha256("".join(stamps).encode()).hexdigest()


def _unbuilt() -> bytes:
    return f"#!{sys.executable}\n{Path(__file__).with_name('unbuilt.py').read_text()}".encode()


def _comment(target: Path) -> str | None:
    if not target.exists():
        return None
    with zipfile.ZipFile(target) as archive:
        return archive.comment.decode()


def _stripped(binary: Path) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, "bootstrap")
        subprocess.run(["strip", "-o", copy, binary], check=True)
        return copy.read_bytes()
