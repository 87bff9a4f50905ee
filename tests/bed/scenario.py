"""A whole life of templates/addons.yaml, checked from outside. The demo shows it, and the conformance test runs it."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from bed import paths
from bed.charts import Charts
from bed.commands import Command
from bed.kube import Kube
from bed.provider import Provider
from bed.stacks import Stacks, recent_logs
from bed.waiting import wait_for

SAMPLES = paths.ROOT / "examples/demo"


class ScenarioError(AssertionError):
    pass


@dataclass(frozen=True)
class Scenario:
    """The update gives the Deployment of `scaled` a second replica, and disables `dropped`."""

    catalog: Path
    scaled: str
    dropped: str
    replacements: dict[str, str]
    overrides: dict[str, Any] = field(default_factory=dict)

    @property
    def entries(self) -> dict[str, dict]:
        """Without the optional variables, as a local run has them."""
        lines = (self.catalog / "charts.yaml").read_text().splitlines()
        return yaml.safe_load("\n".join(line for line in lines if not line.endswith("?))")))["charts"]


SAMPLE = Scenario(SAMPLES, scaled="web", dropped="dashboard", replacements={"{{MAX_PODS}}": "20"})
REAL = Scenario(
    paths.ROOT,
    scaled="cert-manager",
    dropped="yunikorn",
    replacements={
        "{{GATEWAY_NAME}}": "gco-gateway",
        "{{BACKEND_TLS_CERTIFICATE_ARN}}": "arn:aws:acm:us-east-1:000000000000:certificate/demo",
    },
    overrides={
        # The chart folder has this version, not the catalog's.
        "aws-neuron-device-plugin": {"version": "1.0.0"},
    },
)


def expect(what: str, actual: Any, wanted: Any) -> None:
    if actual != wanted:
        raise ScenarioError(f"{what}: expected {wanted}, found {actual}")


class Deployment:
    """Each step returns once its run has ended well, and calls `report` with each status row that changes."""

    def __init__(
        self, scenario: Scenario, stacks: Stacks, provider: Provider, report: Callable[[str, dict], None] | None = None
    ):
        self.scenario, self._stacks, self._provider = scenario, stacks, provider
        self._bed, self._aws = stacks.bed, stacks.aws
        self._report = report or (lambda *_: None)
        self._seen: dict[str, Any] = {}
        self.gco, self.helm = Command("gco", self._bed), Command("helm", self._bed)
        self.enabled = list(scenario.entries)

    def create(self, **more: str) -> None:
        parameters = {
            "ProviderStack": self._provider.stack_name,
            "ClusterName": self._bed.cluster_name,
            "ProjectName": self._bed.project,
            "EnabledCharts": ",".join(self.enabled),
            "ImageReplacements": self.scenario.replacements,
            "Charts": self.scenario.overrides or "",
            **more,
        }
        if self.scenario.catalog != paths.ROOT:
            for chart in self.scenario.catalog.glob("repository/*"):
                Charts(self._bed).add(chart)
            bucket = f"s3://{self._provider.outputs['StateBucket']}"
            parameters["Bundle"] = self.gco(
                "addons", "bundle", self.scenario.catalog, "--upload", bucket
            ).stdout.strip()
        self.stack = self._stacks.create(self._bed.addons_stack, paths.ROOT / "templates/addons.yaml", parameters)
        self._converge()
        [balancer] = self._balancers()
        expect("the published host name", self._parameters().get(f"alb-hostname-{self._bed.region}"), balancer)

    def repeat(self) -> None:
        before = self.revisions()
        self.stack.update(parameters={"DeploymentTimestamp": "again"})
        self._converge()
        expect("revisions", self.revisions(), before)

    def update(self) -> None:
        scaled, dropped, before = self.scenario.scaled, self.scenario.dropped, self.revisions()
        self.enabled.remove(dropped)
        overrides = {**self.scenario.overrides, scaled: {"values": {"replicaCount": 2}}}
        self.stack.update(parameters={"EnabledCharts": ",".join(self.enabled), "Charts": overrides})
        self._converge()
        expect("revisions", self.revisions(), {name: before[name] + (name == scaled) for name in self.enabled})
        servers = Kube(self._bed).get("Deployment", scaled, self.scenario.entries[scaled]["namespace"])
        expect(f"ready replicas of {scaled}", servers["status"].get("readyReplicas"), 2)

    def delete(self) -> None:
        self.stack.delete(wait=False)
        self._follow(lambda: not self.stack.status().endswith("IN_PROGRESS"), "the delete")
        self.stack.wait("DELETE_COMPLETE")
        expect("releases", self.revisions(), {})
        expect("load balancers", self._balancers(), [])
        expect("SSM parameters", list(self._parameters()), [])

    def releases(self) -> list[dict]:
        """What real Helm finds, in any state."""
        return self.helm.json("list", "--all-namespaces", "--output", "json")

    def revisions(self) -> dict[str, int]:
        return {release["name"]: int(release["revision"]) for release in self.releases()}

    def _converge(self) -> None:
        sfn, run = self._aws.client("stepfunctions"), self.stack.outputs["ExecutionArn"]
        self._follow(lambda: sfn.describe_execution(executionArn=run)["status"] != "RUNNING", "the run")
        ended, status = sfn.describe_execution(executionArn=run), self.gco("addons", "status", check=False)
        if ended["status"] != "SUCCEEDED" or status.returncode:
            details = [ended.get("cause", ""), status.stdout + status.stderr, recent_logs(self._bed)]
            raise ScenarioError("\n".join([f"the run {ended['status']}; status exits {status.returncode}", *details]))
        found = {release["name"]: release["status"] for release in self.releases()}
        expect("releases", found, dict.fromkeys(self.enabled, "deployed"))

    def _follow(self, ended: Callable[[], bool], what: str) -> None:
        def look() -> bool:
            over = ended()
            for name, value in self._parameters().items():
                row = name.rpartition("/")[2]
                if name.startswith("addons/") and not row.startswith("_"):
                    fields = json.loads(value)
                    if self._seen.get(row) != (news := (fields["status"], fields.get("run"))):
                        self._seen[row] = news
                        self._report(row, fields)
            return over

        wait_for(look, what, timeout=1500)

    def _parameters(self) -> dict[str, str]:
        root = f"/{self._bed.project}/"
        pages = self._aws.client("ssm").get_paginator("get_parameters_by_path").paginate(Path=root, Recursive=True)
        return {each["Name"].removeprefix(root): each["Value"] for page in pages for each in page["Parameters"]}

    def _balancers(self) -> list[str]:
        return [each["DNSName"] for each in self._aws.client("elbv2").describe_load_balancers()["LoadBalancers"]]
