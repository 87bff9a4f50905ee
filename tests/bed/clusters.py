"""Drives Custom::EksCluster's binary directly, in the waiter's place, and looks into the EKS fake."""

import contextlib
import json
from collections.abc import Callable
from typing import Any

from bed.aws import Aws
from bed.responses import Responses
from bed.runtime import Function
from bed.state import Bed
from bed.waiting import wait_for

SUBNETS = ["subnet-a", "subnet-b"]


class Eks:
    def __init__(self, aws: Aws):
        self._aws = aws
        self.api, self.iam = aws.client("eks"), aws.client("iam")

    def cluster(self, name: str) -> dict | None:
        try:
            return self.api.describe_cluster(name=name)["cluster"]
        except self.api.exceptions.ResourceNotFoundException:
            return None

    def logs(self, name: str) -> list[str]:
        setups = self.cluster(name)["logging"]["clusterLogging"]
        return [kind for setup in setups if setup["enabled"] for kind in setup["types"]]

    def roles(self, cluster: str) -> list[str]:
        """The roles that the provider has made for a cluster."""
        names = self.iam.get_paginator("list_roles").paginate().search("Roles[].RoleName")
        return sorted(name for name in names if name.startswith(f"gco-eks-{cluster[:38]}-"))

    def make_role(self, name: str) -> str:
        trust = {"Effect": "Allow", "Principal": {"Service": "eks.amazonaws.com"}, "Action": "sts:AssumeRole"}
        role = self.iam.create_role(RoleName=name, AssumeRolePolicyDocument=json.dumps({"Statement": [trust]}))
        self.iam.attach_role_policy(RoleName=name, PolicyArn="arn:aws:iam::aws:policy/AmazonEKSClusterPolicy")
        return role["Role"]["Arn"]

    def make_cluster(self, name: str) -> None:
        """A cluster that is nobody's."""
        request = {"name": name, "roleArn": self.make_role(name), "resourcesVpcConfig": {"subnetIds": SUBNETS}}

        def accepted() -> Any:
            try:
                return self.api.create_cluster(**request, accessConfig={"authenticationMode": "API"})
            except self.api.exceptions.InvalidParameterException:
                return None

        wait_for(accepted, "the new role to propagate")
        self.settle(name)

    def discard(self, containing: str) -> None:
        """Every record left behind slows the bed's token checks."""
        for name in self.api.get_paginator("list_clusters").paginate().search("clusters[]"):
            if containing in name:
                self.writes(name, hold=False)
                with contextlib.suppress(self.api.exceptions.ClientError):
                    self.api.delete_cluster(name=name)

    def settle(self, name: str) -> None:
        wait_for(lambda: self.cluster(name)["status"] == "ACTIVE", f"cluster {name} to be active")

    def writes(self, name: str, **settings: Any) -> list[dict]:
        """Every write to a cluster, refused ones too. `settings` steer the fake."""
        return self._aws.control(f"/_bed/eks-clusters/{name}", {"region": Bed.region, **settings})

    def updates(self, name: str) -> list[dict]:
        """The requests of the updates that were sent, without their tokens. None may have been refused."""
        sent = [write for write in self.writes(name) if write["operation"].startswith("update")]
        assert not any("refused" in write for write in sent), sent
        return [
            {key: value for key, value in write["request"].items() if key != "clientRequestToken"} for write in sent
        ]


class Driver:
    """Its machine ends at once, so that a test decides when the function is polled."""

    def __init__(self, aws: Aws, name: str, lambdas: Callable[..., Function], responses: Responses):
        self._machines, self.responses, self.bucket = aws.client("stepfunctions"), responses, name
        aws.client("s3").create_bucket(Bucket=name)
        trust = {"Effect": "Allow", "Principal": {"Service": "states.amazonaws.com"}, "Action": "sts:AssumeRole"}
        role = aws.client("iam").create_role(
            RoleName=f"{name}-waiter", AssumeRolePolicyDocument=json.dumps({"Statement": [trust]})
        )
        idle = json.dumps({"StartAt": "End", "States": {"End": {"Type": "Succeed"}}})
        machine = self._machines.create_state_machine(name=name, definition=idle, roleArn=role["Role"]["Arn"])
        self._machine = machine["stateMachineArn"]
        self._seen: set[str] = set()
        self._key = ""
        self.invocation_seconds = 120
        environment = {"STATE_BUCKET": name, "WAITER_STATE_MACHINE_ARN": self._machine, "AWS_LAMBDA_LOG_LEVEL": "TRACE"}
        self.function = lambdas("eks-cluster", env=environment)

    def start(self, request_type: str, properties: dict, *ids: Any, **options: Any) -> dict:
        event = self.responses.event(request_type, properties, *ids, resource_type="Custom::EksCluster", **options)
        assert self.function.invoke(event, timeout=self.invocation_seconds).error is None
        executions = self._machines.list_executions(stateMachineArn=self._machine, maxResults=1000)["executions"]
        for arn in {execution["executionArn"] for execution in executions} - self._seen:
            self._seen.add(arn)
            self._key = json.loads(self._machines.describe_execution(executionArn=arn)["input"])["Key"]
        return event

    def poll(self) -> bool:
        """Gives the newest pending request a turn. True once it is answered."""
        result = self.function.invoke({"GcoWaiter": {"Key": self._key}}, timeout=self.invocation_seconds)
        assert result.error is None
        return result.value["Done"]

    def finish(self, event: dict) -> dict:
        wait_for(lambda: self.responses.answers(event) or self.poll(), "the answer")
        return self.responses.wait(event)

    def succeed(self, *request: Any, **options: Any) -> dict:
        answer = self.finish(self.start(*request, **options))
        assert answer["Status"] == "SUCCESS", answer["Reason"]
        return answer

    def fail(self, *request: Any, **options: Any) -> dict:
        answer = self.finish(self.start(*request, **options))
        assert answer["Status"] == "FAILED", answer
        return answer
