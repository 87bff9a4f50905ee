"""What a client needs to know about a running bed."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path

from bed import paths

AWS_KEYS = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_EC2_METADATA_DISABLED": "true"}
# The discard port: without the emulator, an SDK call must fail rather than reach AWS.
NO_AWS = "http://127.0.0.1:9"


def outside_env() -> dict[str, str]:
    """This process's environment, without whatever could lead a tool to a real account or cluster."""
    return {
        key: value
        for key, value in os.environ.items()
        if not key.startswith(("AWS_", "HELM_", "KUBE", "GCO_")) and not key.lower().endswith("_proxy")
    }


def isolated_env(home: Path) -> dict[str, str]:
    """Settings that keep the tools away from the user's own configuration."""
    return {
        **AWS_KEYS,
        "AWS_ENDPOINT_URL": NO_AWS,
        "AWS_CONFIG_FILE": str(home / "aws-config"),
        "AWS_SHARED_CREDENTIALS_FILE": str(home / "aws-credentials"),
        "KUBECONFIG": str(home / "kubeconfig"),
        "KUBECACHEDIR": str(home / "cache/kubectl"),
        "HELM_CACHE_HOME": str(home / "cache/helm"),
        "HELM_CONFIG_HOME": str(home / "cache/helm-config"),
        "HELM_DATA_HOME": str(home / "cache/helm-data"),
        "NO_PROXY": "127.0.0.1,localhost",
        "SAM_CLI_TELEMETRY": "0",
        "PATH": os.pathsep.join([str(paths.BINARIES), str(paths.TOOLS / "bin"), os.environ.get("PATH", os.defpath)]),
    }


@dataclass(frozen=True)
class Bed:
    dir: Path
    api_url: str
    charts_url: str
    aws_url: str | None
    corpus: str | None
    watch_cache: bool = False
    cluster_name: str = "bed"
    region: str = "us-east-1"
    # A further cluster of another bed, whose emulator and chart server it shares.
    guest: bool = False

    account = "000000000000"
    project = "gco"
    provider_stack = "gco-provider"
    addons_stack = "gco-addons"

    @property
    def kubeconfig(self) -> Path:
        return self.dir / "kubeconfig"

    @property
    def pki(self) -> Path:
        return self.dir / "pki"

    def env(self) -> dict[str, str]:
        return {
            **isolated_env(self.dir),
            "AWS_ENDPOINT_URL": self.aws_url or NO_AWS,
            "AWS_REGION": self.region,
            "AWS_DEFAULT_REGION": self.region,
            "__SAM_CLI_APP_DIR": str(self.dir / "sam"),
            "SAM_CLI_POLL_DELAY": "0.5",
            "BED_DIR": str(self.dir),
            "CHART_MIRROR": self.charts_url,
            "CLUSTER_NAME": self.cluster_name,
            "PROVIDER_STACK": self.provider_stack,
            "ADDONS_STACK": self.addons_stack,
            "GCO_PROJECT": self.project,
        }

    def save(self) -> None:
        (self.dir / "bed.json").write_text(json.dumps(asdict(self), default=str))

    @classmethod
    def load(cls, folder: Path) -> "Bed":
        return cls(**{**json.loads((folder / "bed.json").read_text()), "dir": folder})
