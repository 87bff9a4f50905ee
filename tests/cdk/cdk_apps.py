"""Running CDK apps and the CDK CLI, and reading what they synthesize."""

import json
import os
import shutil
import subprocess
import uuid
from pathlib import Path

import templates
from bed import paths
from bed.commands import Command
from bed.state import Bed

NODE = paths.TOOLS / "node/bin"
QUIET = {
    "CDK_DISABLE_CLI_TELEMETRY": "true",
    "CDK_DISABLE_VERSION_CHECK": "true",
    "JSII_SILENCE_WARNING_DEPRECATED_NODE_VERSION": "1",
    "npm_config_update_notifier": "false",
}
KUBECTL_TYPES = "Custom::AWSCDK-EKS-"
# Statements for the body of an app.
CLUSTER = "const cluster = new gco.Cluster(stack, 'Cluster', { version });"
CHART = "cluster.addHelmChart('Web', { chart: 'web', repository: 'https://charts.example.com' });"
LAYER = """
const kubectlLayer = cdk.aws_lambda.LayerVersion.fromLayerVersionArn(stack, 'Layer', 'arn:aws:lambda:x:1:layer:a:1');
"""


class Node(Command):
    """A program that needs Node.js on PATH. Nothing of gco's is there."""

    def __init__(self, program: str | Path, bed: Bed | None = None):
        super().__init__(NODE / program, bed)
        self.env |= QUIET | {"PATH": os.pathsep.join([str(NODE), os.defpath])}


class Assembly:
    """One stack of a cdk.out."""

    def __init__(self, folder: Path, stack: str = "Shop", messages: list[str] | None = None):
        self.folder, self.messages = folder, messages
        self.path = folder / f"{stack}.template.json"
        self.template = json.loads(self.path.read_text())
        self.resources: dict[str, dict] = self.template.get("Resources", {})

    def of(self, stack: str) -> "Assembly":
        return Assembly(self.folder, stack, self.messages)

    def typed(self, prefix: str) -> dict[str, dict]:
        return {name: resource for name, resource in self.resources.items() if resource["Type"].startswith(prefix)}

    def one(self, prefix: str) -> tuple[str, dict]:
        """The logical id and the properties."""
        [(name, resource)] = self.typed(prefix).items()
        return name, resource["Properties"]

    def functions(self, prefix: str = "") -> dict[str, dict]:
        """The properties of gco's functions, by what follows the provider's prefix in their names."""
        found = [resource["Properties"] for resource in self.typed("AWS::Lambda::Function").values()]
        ours = [each for each in found if each["Runtime"] == "provided.al2023" and prefix in each["FunctionName"]]
        ends = ("kubectl-provider", "kubectl-applier", "helm-installer", "ga-registration")
        return {
            next((end for end in ends if name.endswith(end)), name.rpartition("-")[2]): each
            for each in ours
            for name in [each["FunctionName"]]
        }

    def before(self, name: str) -> set[str]:
        """Every resource that CloudFormation creates before this one, and deletes after it."""
        found, waiting = set(), [name]
        while waiting:
            resource = self.resources[waiting.pop()]
            members = templates.members(resource.get("Properties"))
            named = [value if key == "Ref" else value[0] for key, value in members if key in ("Ref", "Fn::GetAtt")]
            new = {*named, *resource.get("DependsOn", [])}.intersection(self.resources) - found
            found |= new
            waiting += new
        assert name not in found, f"{name} depends on itself"
        return found

    def asset(self, address) -> bytes:
        """The content at an address, or a key, in the assets' bucket."""
        name = json.dumps(address).strip('"}').rpartition("/")[2]
        return (self.folder / f"asset.{name}").read_bytes()

    def lint(self) -> None:
        # W3005 is a DependsOn that a reference already implies. CDK's own Cluster writes those.
        Command("cfn-lint")("--ignore-checks", "W3005", "--template", *self.folder.glob("*.template.json"))


class Synthesizer:
    def __init__(self, project: Path):
        script = shutil.copy(Path(__file__).with_name("synthesizer.js"), project)
        self._process = Node("node").start(script, stdin=subprocess.PIPE, stderr=None)

    def __call__(self, body: str, folder: Path, fails: str | None = None, **options) -> Assembly | str:
        """`fails` is text that the error must hold; the error is then returned."""
        out = folder.parent / f"cdk-{uuid.uuid4().hex[:8]}.out"
        request = {"body": body, "folder": str(folder), "outdir": str(out), **options}
        print(json.dumps(request), file=self._process.stdin, flush=True)
        answer = json.loads(self._process.stdout.readline())
        if fails:
            assert fails in answer.get("error", "it synthesized"), answer
            return answer["error"]
        assert "error" not in answer, answer["error"]
        return Assembly(out, messages=answer["messages"])

    def close(self) -> None:
        self._process.communicate()
