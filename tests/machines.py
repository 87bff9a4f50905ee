"""Small state machines for tests of the emulator itself.

Load it with `pytest_plugins`. PYTEST_DONT_REWRITE
"""

import json

import pytest

from bed import wait_for
from bed.aws import Aws


def trusting(service: str) -> str:
    statement = {"Effect": "Allow", "Principal": {"Service": f"{service}.amazonaws.com"}, "Action": "sts:AssumeRole"}
    return json.dumps({"Version": "2012-10-17", "Statement": [statement]})


class Machines:
    """One JSONata machine, named after the test, with a role of its own."""

    def __init__(self, aws: Aws, name: str):
        self.sfn, self._iam, self._name = aws.client("stepfunctions"), aws.client("iam"), f"{name}-machine"

    def start(self, states: dict, may_invoke: list[str], trusted: str = "states") -> str:
        """Begins at the first of `states`, and returns the execution's ARN."""
        role = self._iam.create_role(RoleName=self._name, AssumeRolePolicyDocument=trusting(trusted))["Role"]["Arn"]
        self.allow(may_invoke)
        definition = json.dumps({"QueryLanguage": "JSONata", "StartAt": next(iter(states)), "States": states})
        self.arn = self.sfn.create_state_machine(name=self._name, definition=definition, roleArn=role)[
            "stateMachineArn"
        ]
        return self.sfn.start_execution(stateMachineArn=self.arn, name="first")["executionArn"]

    def allow(self, functions: list[str]) -> None:
        statement = {"Effect": "Allow", "Action": "lambda:InvokeFunction", "Resource": functions}
        policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
        self._iam.put_role_policy(RoleName=self._name, PolicyName="invoke", PolicyDocument=policy)

    def ended(self, execution: str) -> dict:
        wait_for(lambda: self.sfn.describe_execution(executionArn=execution)["status"] != "RUNNING", "its end", 180)
        return self.sfn.describe_execution(executionArn=execution)

    def history(self, execution: str) -> list[dict]:
        return self.sfn.get_execution_history(executionArn=execution, maxResults=1000)["events"]


@pytest.fixture
def machines(aws: Aws, name: str) -> Machines:
    return Machines(aws, name)
