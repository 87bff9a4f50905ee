"""MiniStack, with IAM enforced, in a process of its own. The other modules of this package run in that process."""

import os
import sys

from bed import paths
from bed.aws import Aws
from bed.processes import Children
from bed.state import AWS_KEYS, Bed
from bed.waiting import wait_for


def start(bed: Bed, children: Children) -> None:
    # Functions inherit all of this, so it holds nothing of the caller's.
    env = {
        **AWS_KEYS,
        "AWS_ENDPOINT_URL": bed.aws_url,
        "AUTH": "true",
        "BIND_HOST": "127.0.0.1",
        "MINISTACK_HOST": "127.0.0.1",
        "GATEWAY_PORT": bed.aws_url.rpartition(":")[2],
        "IOT_MTLS_ENABLED": "0",
        "SFTP_ENABLED": "0",
        "DOCKER_HOST": f"unix://{bed.dir}/no-docker.sock",
        "SFN_WAIT_SCALE": os.environ.get("SFN_WAIT_SCALE", "0.1"),
        "HOME": str(bed.dir / "tmp"),
        "TMPDIR": str(bed.dir / "tmp"),
        "PYTHONPATH": paths.PYTHONPATH,
    }
    children.start("emulator", [sys.executable, "-m", "bed.emulator.launcher"], env)


def connect(bed: Bed, children: Children) -> None:
    """Waits for the emulator, and gives the control plane its EKS record."""

    def registered() -> bool:
        children.check()
        try:
            return bool(Aws(bed).control("/_bed/eks/clusters", {"name": bed.cluster_name}))
        except ConnectionError:
            return False

    wait_for(registered, "the AWS emulator", timeout=300)
