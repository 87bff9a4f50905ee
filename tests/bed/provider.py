"""The provider stack, deployed with the real SAM CLI from the debug build."""

import hashlib
import json
import time
from pathlib import Path
from typing import Any

from bed import paths
from bed.commands import Command
from bed.debug_zips import pack_all
from bed.runtime import Result
from bed.stacks import CAPABILITIES, Stacks

TEMPLATE = paths.ROOT / "sam/template.yaml"
FUNCTIONS_ON = ("EnableKubectlProvider", "EnableClusterProvider", "ManageClusterRoles", "EnableDriftDetector")


def sam_deploy(stacks: Stacks, name: str, template: Path, parameters: dict[str, str]) -> None:
    # The project's samconfig.toml is for real accounts.
    config = stacks.bed.dir / "samconfig.toml"
    config.write_text("version = 0.1\n")
    Command("sam", stacks.bed)(
        *("deploy", "--config-file", config, "--template-file", template, "--stack-name", name),
        *("--s3-bucket", stacks.bucket(), "--capabilities", *CAPABILITIES),
        *("--no-confirm-changeset", "--no-fail-on-empty-changeset", "--no-progressbar"),
        *("--parameter-overrides", *(f"{key}={value}" for key, value in parameters.items())),
        cwd=template.parent,
        timeout=900,
    )


class Provider:
    """Deploys the stack, with every function on, unless the bed has it from the same binaries and templates."""

    def __init__(self, stacks: Stacks):
        bed = self._bed = stacks.bed
        self._lambda = stacks.aws.client("lambda")
        self.stack_name = bed.provider_stack
        zips = pack_all()
        sources = b"".join(path.read_bytes() for path in sorted(TEMPLATE.parent.iterdir()) if path.is_file())
        wanted, deployed = hashlib.sha256(zips.encode() + sources).hexdigest(), bed.dir / "provider.sha256"

        stack = stacks.find(self.stack_name)
        if stack and stack.status() in ("ROLLBACK_COMPLETE", "REVIEW_IN_PROGRESS"):
            stack.delete()
            stack = None
        if not (stack and deployed.exists() and deployed.read_text() == wanted):
            parameters = {"ClusterName": bed.cluster_name, "ChartMirror": bed.charts_url}
            sam_deploy(stacks, self.stack_name, TEMPLATE, parameters | dict.fromkeys(FUNCTIONS_ON, "true"))
            deployed.write_text(wanted)
        self.stack = stacks.find(self.stack_name)
        self.outputs = self.stack.outputs

    def function(self, name: str) -> str:
        """The deployed name of a function: a folder of lambdas/, or guard."""
        return f"{self.stack_name}-{name}"

    def logs(self, name: str) -> str:
        log = self._bed.dir / "functions" / f"{self.function(name)}.log"
        return log.read_text() if log.exists() else ""

    def invoke(self, name: str, event: Any) -> Result:
        started = time.monotonic()
        answer = self._lambda.invoke(FunctionName=self.function(name), Payload=json.dumps(event))
        payload, seconds = json.loads(answer["Payload"].read() or "null"), time.monotonic() - started
        return Result(None, payload, seconds) if answer.get("FunctionError") else Result(payload, None, seconds)
