"""A copy of the checkout's scripts, beside a release of the debug build that is laid out as `make dist` does it."""

import hashlib
import json
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

import dist
from bed import Bed, paths
from bed.commands import Command
from bed.debug_zips import pack_all


def with_release(root: Path) -> Path:
    shutil.copytree(paths.ROOT / "scripts", root / "scripts", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("sam", "templates"):
        shutil.copytree(paths.ROOT / name, root / name)
    release = root / "dist/release"
    release.mkdir(parents=True)
    dist.stage(release, "x86_64")
    pack_all()
    for link in (release / "functions", root / "target/functions"):
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(paths.ROOT / "target/functions")
    # Not a link: gco looks for the release beside its real path.
    (root / "dist/gco").symlink_to(shutil.copy(paths.tool("gco"), release))
    (root / ".tools").symlink_to(paths.TOOLS)
    return root


def script(root: Path, name: str, bed: Bed) -> Command:
    command = Command(root / "scripts" / name, bed)
    command.env |= {"CLUSTER": bed.cluster_name, "TOOLS": str(paths.TOOLS), "HOME": str(root)}
    for setting in ("BUNDLE", "ENABLED_CHARTS", "PROVIDER_PARAMS", "ADDONS_PARAMS", "YES", "REPORT"):
        command.env.pop(setting, None)
    return command


def login_profile(home: Path) -> dict[str, str | Path | None]:
    """Writes what `aws login` leaves in a home folder, and returns the settings that leave no other credentials."""
    session = f"arn:aws:iam::{Bed.account}:user/someone"
    cache = home / ".aws/login/cache"
    cache.mkdir(parents=True)
    (home / ".aws/config").write_text(f"[profile console]\nlogin_session = {session}\nregion = {Bed.region}\n")
    key = ec.generate_private_key(ec.SECP256R1())
    keys = {"accessKeyId": "test", "secretAccessKey": "test", "sessionToken": "from-login", "accountId": Bed.account}
    token = {
        "accessToken": {**keys, "expiresAt": f"{datetime.now(UTC) + timedelta(hours=1):%Y-%m-%dT%H:%M:%SZ}"},
        "tokenType": "aws_sigv4",
        "refreshToken": "unused",
        "clientId": "arn:aws:signin:::devtools/same-device",
        "dpopKey": key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption()).decode(),
    }
    (cache / f"{hashlib.sha256(session.encode()).hexdigest()}.json").write_text(json.dumps(token))
    others = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_CONFIG_FILE", "AWS_REGION", "AWS_DEFAULT_REGION"]
    return {**dict.fromkeys(others), "HOME": home, "AWS_PROFILE": "console"}
