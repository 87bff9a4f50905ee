"""Packs the functions' binaries into the zips that the SAM templates name."""

import zipfile
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LAMBDAS = sorted(manifest.parent.name for manifest in ROOT.glob("lambdas/*/Cargo.toml"))
WITH_CATALOG = {"drift-detector", "helm-installer", "kubectl-applier", "orchestrator"}


def data_files(name: str) -> list[Path]:
    if name not in WITH_CATALOG:
        return []
    return [path for path in [ROOT / "charts.yaml", *sorted(ROOT.glob("manifests/**/*"))] if path.is_file()]


class _Whole:
    """Stands in for zlib's compressor, for a file that is written in one piece."""

    def __init__(self, deflate: Callable[[bytes], bytes]):
        self.compress, self.flush = deflate, bytes


def pack(
    name: str, bootstrap: bytes, target: Path, *, compress: Callable[[bytes], bytes] | None = None, comment: str = ""
) -> None:
    """Writes a zip whose bytes depend on its content alone, so that an unchanged function is not deployed again."""
    entries = [("bootstrap", bootstrap, 0o755)]
    entries += [(str(path.relative_to(ROOT)), path.read_bytes(), 0o644) for path in data_files(name)]
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_suffix(".draft")
    with zipfile.ZipFile(draft, "w") as archive:
        archive.comment = comment.encode()
        for path, content, mode in entries:
            entry = zipfile.ZipInfo(path)
            entry.external_attr = (0o100000 | mode) << 16
            entry.compress_type = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
            with archive.open(entry, "w") as file:
                if compress:
                    # zipfile has no public way to take another compressor.
                    vars(file)["_compressor"] = _Whole(compress)
                file.write(content)
    draft.replace(target)
