"""`gco deploy` as its users run it: from an unpacked tarball, with nothing on PATH.

Load it with `pytest_plugins`. Tests import it first, hence PYTEST_DONT_REWRITE.
"""

import fcntl
import json
import os
import pty
import re
import shutil
import struct
import tarfile
import termios
from pathlib import Path

import pytest

import dist
from bed import paths, wait_for
from bed.commands import Command
from bed.debug_zips import pack_all

ESCAPE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


@pytest.fixture(scope="session")
def tarball(tmp_path_factory) -> Path:
    """The one that TARBALL names, or else the debug build laid out in the same way."""
    folder = tmp_path_factory.mktemp("tarball")
    if archive := os.environ.get("TARBALL"):
        with tarfile.open(archive) as opened:
            opened.extractall(folder, filter="data")
        return next(folder.iterdir())
    dist.stage(folder, "x86_64")
    pack_all()
    (folder / "functions").symlink_to(paths.ROOT / "target/functions")
    # Not a link: gco looks for the release beside its real path.
    shutil.copy(paths.tool("gco"), folder)
    return folder


class Team:
    """A project folder from `gco init`, and an AWS region in which the default names are free."""

    def __init__(self, tarball: Path, folder: Path, region: str, bed, aws):
        self.folder, self.region, self._aws = folder, region, aws
        self.gco = Command(tarball / "gco", bed)
        self.gco.env |= {"PATH": "", "AWS_REGION": region, "KUBECONFIG": os.devnull, "TERM": "xterm"}
        del self.gco.env["GCO_PROJECT"]
        self.gco("init", folder)

    def __call__(self, *arguments, code: int = 0, **options):
        """Every line of the output must fit 80 columns."""
        done = self.gco(*arguments, cwd=self.folder, check=False, timeout=900, **options)
        done.output = done.stdout + done.stderr
        assert done.returncode == code, done.output
        assert_fits(done.stderr if "json" in arguments else done.output)
        done.words = " ".join(done.output.split())
        return done

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "-o", "json", **options).stdout)

    def on_a_terminal(self, *arguments, answers: str = "") -> tuple[int, str]:
        """The exit code, and all that an 80-column terminal was sent."""
        keyboard, terminal = pty.openpty()
        fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 40, 80, 0, 0))
        process = self.gco.start(*arguments, cwd=self.folder, stdin=terminal, stdout=terminal, stderr=terminal)
        os.close(terminal)
        screen, left = b"", list(answers)
        with open(keyboard, "r+b", buffering=0) as stream:
            try:
                while chunk := stream.read(4096):
                    screen += chunk
                    if screen.endswith(b"[y/N] "):
                        stream.write(f"{left.pop(0)}\n".encode())
            except OSError:
                pass  # How Linux reports that the program has closed its terminal.
        assert not left, screen
        text = ESCAPE.sub("", screen.decode()).replace("\r", "")
        assert_fits(text)
        return process.wait(), text

    def interrupt(self, after: str, *arguments, until=lambda: True) -> None:
        with self.gco.start(*arguments, cwd=self.folder) as process:
            assert any(after in line for line in process.stderr), f"it never said {after}"
            wait_for(until, "the moment to interrupt it")
            process.kill()

    def edit(self, old: str, new: str, file: str = "charts.yaml") -> None:
        text = (self.folder / file).read_text()
        assert old in text
        (self.folder / file).write_text(text.replace(old, new))

    def client(self, service: str, region: str | None = None):
        return self._aws.client(service, region or self.region)

    def stacks(self, region: str | None = None) -> dict[str, dict]:
        """The top-level ones, each with its `parameters` and `outputs` as maps."""
        found = self.client("cloudformation", region).get_paginator("describe_stacks").paginate().search("Stacks[]")
        return {
            stack["StackName"]: stack
            | {"parameters": {each["ParameterKey"]: each["ParameterValue"] for each in stack.get("Parameters", [])}}
            | {"outputs": {each["OutputKey"]: each["OutputValue"] for each in stack.get("Outputs", [])}}
            for stack in found
            if not stack.get("RootId") and stack["StackStatus"] != "DELETE_COMPLETE"
        }

    def in_aws(self, region: str | None = None) -> set[str]:
        """Whatever a deploy can make, in the region and in the account."""
        listings = [
            ("lambda", "list_functions", "Functions[].FunctionArn"),
            ("stepfunctions", "list_state_machines", "stateMachines[].stateMachineArn"),
            ("ssm", "describe_parameters", "Parameters[].Name"),
            ("logs", "describe_log_groups", "logGroups[].logGroupName"),
            ("events", "list_rules", "Rules[].Arn"),
            ("cloudwatch", "describe_alarms", "MetricAlarms[].AlarmArn"),
            ("iam", "list_roles", "Roles[].Arn"),
            ("s3", "list_buckets", "Buckets[].Name"),
        ]
        found = set(self.stacks(region))
        for service, operation, path in listings:
            found |= set(self.client(service, region).get_paginator(operation).paginate().search(path)) - {None}
        return found

    def bucket_keys(self, provider: str = "gco-provider") -> dict[str, str]:
        """With their ETags."""
        listed = self.client("s3").list_objects_v2(Bucket=self.stacks()[provider]["outputs"]["StateBucket"])
        return {each["Key"]: each["ETag"] for each in listed.get("Contents", [])}

    def delete_stacks(self, region: str | None = None) -> None:
        api = self.client("cloudformation", region)
        for name in sorted(self.stacks(region), key=lambda name: "provider" in name):
            api.delete_stack(StackName=name)
            wait_for(
                lambda n=name: "IN_PROGRESS" not in self.stacks(region).get(n, {}).get("StackStatus", ""), name, 300
            )


def assert_fits(text: str) -> None:
    assert [line for line in text.splitlines() if len(line) > 80] == []


def greeting(kube) -> str:
    return kube.get("ConfigMap", "hello", "hello")["data"]["index.html"]


@pytest.fixture
def team(tarball, bed, aws, tmp_path, eks_clusters):
    # It takes `eks_clusters` so that those outlive the stacks.
    made = Team(tarball, tmp_path / "my-addons", "ap-south-1", bed, aws)
    yield made
    for region in (made.region, "ap-northeast-1"):
        made.delete_stacks(region)
