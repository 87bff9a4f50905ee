"""Where the checkout keeps things."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOLS = Path(os.environ.get("TOOLS") or ROOT / ".tools").resolve()
BINARIES = (ROOT / os.environ.get("CARGO_TARGET_DIR", "target")) / "debug"
DIST = ROOT / "dist"
LOCAL = ROOT / ".local"
PYTHONPATH = os.pathsep.join([str(ROOT / "tests"), str(ROOT / "scripts")])


def tool(name: str) -> Path:
    """A pinned tool or a built binary. Never one from PATH, whose version is unknown."""
    for folder in (TOOLS / "bin", BINARIES):
        if (folder / name).exists():
            return folder / name
    raise FileNotFoundError(f"{name} is in neither {TOOLS / 'bin'} nor {BINARIES}; run `make tools build`")


def release(name: str) -> Path:
    """The release build of gco or of a function, which benchmarks measure."""
    binary = BINARIES.parent / "lambda" / name / "bootstrap"
    if not binary.exists():
        raise FileNotFoundError(f"there is no {binary}; run `make dist`")
    return binary


def chart_corpus(folder: str | os.PathLike[str] | None = None) -> Path | None:
    """The folder of real charts that was asked for, by default in CHARTS."""
    folder = folder or os.environ.get("CHARTS")
    if not folder:
        return None
    corpus = Path(folder).resolve()
    if not any((corpus / "catalog").glob("*.tgz")):
        raise FileNotFoundError(f"{corpus} has no catalog/*.tgz; docs/testing.md describes what CHARTS must hold")
    return corpus
