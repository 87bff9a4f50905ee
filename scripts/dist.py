"""Turns cargo-lambda's output into dist/: the CLI, the function zips, and a tarball that deploys without Rust."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
from pathlib import Path

from function_zips import LAMBDAS, ROOT, pack

DIST = ROOT / "dist"
# What provided.al2023 has.
NEWEST_GLIBC = (2, 34)
ELF_MACHINES = {"x86_64": 62, "arm64": 183}
SHIPPED = ("LICENSE", "README.md", "charts.yaml", "docs", "examples/github", "manifests", "sam", "templates")


def checked(binary: Path, architecture: str) -> bytes:
    """The binary's content, if Lambda can load it."""
    content = binary.read_bytes()
    if content[:4] != b"\x7fELF" or int.from_bytes(content[18:20], "little") != ELF_MACHINES[architecture]:
        sys.exit(f"error: {binary} is not a Linux program for {architecture}")
    glibc = max(((int(a), int(b)) for a, b in re.findall(rb"\0GLIBC_(\d+)\.(\d+)", content)), default=(0, 0))
    if glibc > NEWEST_GLIBC:
        sys.exit(f"error: {binary} needs glibc {dotted(glibc)}, and provided.al2023 has {dotted(NEWEST_GLIBC)}")
    print(f"{binary.parent.name:<18} {len(content) / 1e6:5.1f} MB, glibc {dotted(glibc)}", end="")
    return content


def compressed(content: bytes) -> bytes:
    """libdeflate's output is 3.5% smaller than zlib's, which keeps the largest zip within 15 MB."""
    # Only the release tools have it, and the tests import this file.
    import deflate

    return bytes(deflate.deflate_compress(content, 10))


def dotted(version: tuple[int, int]) -> str:
    return ".".join(map(str, version))


def version() -> str:
    return str(tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"])


def build_suffix() -> str:
    """The commit's time, by which `gco deploy` orders two builds of one version. Empty outside a Git checkout."""
    if not (ROOT / ".git").exists():
        return ""
    return "+" + subprocess.check_output(["git", "log", "-1", "--format=%ct"], cwd=ROOT, text=True).strip()


def stage(release: Path, architecture: str) -> None:
    """Lays out what the tarball holds, with templates that name its zips, its architecture and its build."""
    for name in SHIPPED:
        source = ROOT / name
        if source.is_dir():
            shutil.copytree(source, release / name, ignore=shutil.ignore_patterns(".*"))
        else:
            shutil.copy(source, release / name)
    for template in [*release.glob("sam/*.yaml"), *release.glob("templates/**/*.yaml")]:
        text = template.read_text().replace("../target/functions/", "../functions/")
        template.write_text(text.replace("Default: x86_64", f"Default: {architecture}"))
    provider = release / "sam/template.yaml"
    provider.write_text(provider.read_text().replace(f'Value: "{version()}"', f'Value: "{version()}{build_suffix()}"'))
    (release / "ARCHITECTURE").write_text(f"{architecture}\n")


def anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main(architecture: str) -> None:
    built = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "lambda"
    release = DIST / "release"
    shutil.rmtree(DIST, ignore_errors=True)
    release.mkdir(parents=True)
    # Where the checkout's own templates look, so that `sam deploy` in sam/ takes the release too.
    (ROOT / "target/functions").mkdir(parents=True, exist_ok=True)

    for name in LAMBDAS:
        archive = release / "functions" / f"{name}.zip"
        pack(name, checked(built / name / "bootstrap", architecture), archive, compress=compressed)
        print(f", {archive.stat().st_size / 1e6:.1f} MB zipped")
        for folder in (DIST, ROOT / "target/functions"):
            shutil.copy(archive, folder)
    (release / "gco").write_bytes(checked(built / "gco/bootstrap", architecture))
    (release / "gco").chmod(0o755)
    shutil.copy(release / "gco", DIST)
    stage(release, architecture)

    name = f"gco-{version()}-{architecture}"
    with tarfile.open(DIST / f"{name}.tar.gz", "w:gz", compresslevel=6) as tarball:
        tarball.add(release, name, filter=anonymous)
    print(f"\nWrote dist/gco, dist/<function>.zip and dist/{name}.tar.gz")


if __name__ == "__main__":
    main(sys.argv[1])
