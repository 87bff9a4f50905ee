"""The user's AWS account in one region, as scripts/deploy and scripts/acceptance work on it."""

import functools
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import boto3  # type: ignore[import-untyped]
from botocore.config import Config  # type: ignore[import-untyped]
from botocore.credentials import JSONFileCache  # type: ignore[import-untyped]
from botocore.exceptions import BotoCoreError, ClientError  # type: ignore[import-untyped]

import sam_parameters

ROOT = Path(__file__).absolute().parents[1]
RELEASE = ROOT / "dist/release"
PROVIDER_TEMPLATE = "sam/template.yaml"
ADDONS_TEMPLATE = "templates/addons.yaml"

type Json = dict[str, Any]


class Failure(Exception):
    pass


def run(main: Callable[[], int]) -> None:
    try:
        sys.exit(main())
    except (Failure, sam_parameters.ParameterError, BotoCoreError, ClientError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def parameters_in(setting: str, template: str) -> dict[str, str]:
    return sam_parameters.read(setting, os.environ.get(setting, ""), ROOT / template)


def unless(codes: str, call: Callable[..., Json], **arguments: Any) -> Json | None:
    """None if the call fails with one of `codes`, which spaces separate."""
    try:
        return call(**arguments)
    except ClientError as error:
        if error.response["Error"]["Code"] not in codes.split():
            raise
        return None


def outputs(stack: Json | None) -> dict[str, str]:
    return {each["OutputKey"]: each["OutputValue"] for each in (stack or {}).get("Outputs", [])}


def check_release() -> None:
    if not (RELEASE / "ARCHITECTURE").exists():
        raise Failure(f"there is no release in {RELEASE}; run 'make dist'")


class Account:
    def __init__(self) -> None:
        # gco's order. boto3 and SAM would ignore AWS_REGION.
        self.session = boto3.Session(region_name=os.environ.get("AWS_REGION") or None)
        self.region: str = self.session.region_name
        if not self.region:
            raise Failure("no AWS region is set; set AWS_REGION, or a region in your profile")
        # The SAM CLI's cache, so that an MFA code is asked for once.
        self.session._session.get_component("credential_provider").get_provider("assume-role").cache = JSONFileCache()
        self.client = functools.cache(self._client)
        self.id: str = self.client("sts").get_caller_identity()["Account"]
        self._env = {**os.environ, "AWS_REGION": self.region, "AWS_DEFAULT_REGION": self.region}

    def _client(self, service: str) -> Any:
        return self.session.client(service, config=Config(retries={"mode": "standard", "max_attempts": 8}))

    def stack(self, name: str) -> Json | None:
        # CloudFormation has no code of its own for a stack that does not exist.
        found = unless("ValidationError", self.client("cloudformation").describe_stacks, StackName=name)
        return found["Stacks"][0] if found else None

    def cluster(self, name: str) -> Json:
        found = unless("ResourceNotFoundException", self.client("eks").describe_cluster, name=name)
        if not found:
            raise Failure(f"account {self.id} has no EKS cluster {name} in {self.region}; check CLUSTER and AWS_REGION")
        cluster: Json = found["cluster"]
        if not cluster.get("endpoint"):
            raise Failure(f"the cluster {name} is {cluster['status']} and has no endpoint; wait until it is ACTIVE")
        return cluster

    def check_cluster(self, name: str, provider: Mapping[str, str]) -> Json:
        """Refuses a cluster that would keep out a provider stack with these parameters."""
        cluster, problems = self.cluster(name), []
        mode = cluster.get("accessConfig", {}).get("authenticationMode", "CONFIG_MAP")
        if mode == "CONFIG_MAP" and provider["ClusterName"]:
            problems.append(
                "Its authentication mode is CONFIG_MAP, in which the provider cannot make its access entries. This "
                "allows them and keeps aws-auth working, but cannot be undone:\n"
                f"  aws eks update-cluster-config --region {self.region} --name {name} "
                "--access-config authenticationMode=API_AND_CONFIG_MAP"
            )
        network = cluster["resourcesVpcConfig"]
        ranges = network.get("publicAccessCidrs") or ["0.0.0.0/0"]
        if not provider.get("SubnetIds") and not (network["endpointPublicAccess"] and "0.0.0.0/0" in ranges):
            limit = f"limited by publicAccessCidrs to {', '.join(ranges)}"
            problems.append(
                f"Its endpoint is {limit if network['endpointPublicAccess'] else 'private'}, which locks out functions "
                "outside a VPC. With the private endpoint on, put them in the cluster's VPC:\n"
                "  PROVIDER_PARAMS='SubnetIds=SUBNET,SUBNET SecurityGroupIds=GROUP'"
            )
        if problems:
            raise Failure("\n".join([f"gco could not use the cluster {name}, so nothing was made.", *problems]))
        return cluster

    def sam_deploy(self, stack: str, template: str, parameters: Mapping[str, str], *flags: str) -> None:
        command: list[str | Path] = [Path(os.environ["TOOLS"], "bin/sam"), "deploy", "--region", self.region, *flags]
        command += ["--config-file", RELEASE / "sam/samconfig.toml", "--template-file", RELEASE / template]
        with tempfile.TemporaryDirectory() as scratch:
            overrides = sam_parameters.write(parameters, Path(scratch, "parameters.yaml"))
            command += ["--stack-name", stack, "--parameter-overrides", overrides]
            if subprocess.run(command, env=self._env, check=False).returncode:
                raise Failure(f"sam deploy failed for the stack {stack}")

    def gco(self, *arguments: str, check: bool = True, capture: bool = True) -> subprocess.CompletedProcess[str]:
        # gco cannot ask for an MFA code, so it gets this session's keys.
        keys = self.session.get_credentials().get_frozen_credentials()
        env = {**self._env, "AWS_ACCESS_KEY_ID": keys.access_key, "AWS_SECRET_ACCESS_KEY": keys.secret_key}
        env.pop("AWS_SESSION_TOKEN", None)
        env |= {"AWS_SESSION_TOKEN": keys.token} if keys.token else {}
        command = [*_gco_command(), *arguments, "--region", self.region]
        done = subprocess.run(command, env=env, capture_output=capture, text=True, check=False)
        if check and done.returncode:
            raise Failure(f"gco {' '.join(arguments[:2])} failed:\n{done.stdout}{done.stderr}".rstrip())
        return done


@functools.cache
def _gco_command() -> list[str]:
    try:
        subprocess.run([RELEASE / "gco", "--version"], capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        # A release for another architecture does not run here.
        return ["cargo", "run", "--quiet", "--manifest-path", str(ROOT / "Cargo.toml"), "--bin", "gco", "--"]
    return [str(RELEASE / "gco")]
