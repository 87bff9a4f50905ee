"""What AWS's services check of the roles that they are given, and MiniStack does not."""

import json

from ministack.core import iam_evaluator
from ministack.core.responses import get_account_id, get_region
from ministack.services import iam, lambda_svc
from ministack.services import stepfunctions as sfn
from ministack.services.cloudformation import provisioners

from bed.emulator.executions import EXECUTION
from bed.emulator.plugins import Emulator, around

INTERFACE_RIGHTS = (
    "CreateNetworkInterface",
    "DescribeNetworkInterfaces",
    "DescribeSubnets",
    "DeleteNetworkInterface",
    "AssignPrivateIpAddresses",
    "UnassignPrivateIpAddresses",
)


def install(_emulator: Emulator) -> None:
    around(sfn, "_invoke_resource")(_invoke_as_the_machine)
    functions = provisioners._RESOURCE_HANDLERS["AWS::Lambda::Function"]
    functions["create"] = _with_vpc(functions["create"], properties_at=1)
    functions["update"] = _with_vpc(functions["update"], properties_at=2)
    roles = provisioners._RESOURCE_HANDLERS["AWS::IAM::Role"]
    roles["create"] = _with_boundary(roles["create"], properties_at=1)
    roles["update"] = _with_boundary(roles["update"], properties_at=2)


def allows(role_arn: str, action: str, resource: str) -> bool:
    account, name = get_account_id(), role_arn.rpartition("/")[2]
    call = iam_evaluator.EvalContext(role_arn, "AssumedRole", account, action, resource, get_region())
    boundary = iam_evaluator._permissions_boundary(iam._roles, name, account)
    policies = iam_evaluator._gather_role_policies(name, account)
    return iam_evaluator.evaluate(call, policies, *boundary).decision == "Allow"


def _trusts(role_arn: str, service: str) -> bool:
    role = iam._roles.get(role_arn.rpartition("/")[2]) or {}
    statements = json.loads(role.get("AssumeRolePolicyDocument", "{}")).get("Statement", [])
    return any(
        statement["Effect"] == "Allow" and iam_evaluator._service_principal_matches(statement["Principal"], service)
        for statement in (statements if isinstance(statements, list) else [statements])
    )


def _invoke_as_the_machine(original, resource, data):
    role = EXECUTION.get({}).get("_role", "")
    if not _trusts(role, "states.amazonaws.com"):
        cause = f"The principal states.amazonaws.com is not authorized to assume the provided role. (role: {role})"
        raise sfn._ExecutionError("States.TaskFailed", cause)
    function = data.get("FunctionName", "") if resource.endswith(":states:::lambda:invoke") else resource
    if function == resource and ":function:" not in resource:
        raise sfn._ExecutionError("States.Runtime", f"TEST BED: the rights that {resource} needs are not known")
    arn = function if function.startswith("arn:") else lambda_svc._func_arn(function)
    if not allows(role, "lambda:InvokeFunction", arn):
        cause = f"User: {role} is not authorized to perform: lambda:InvokeFunction on resource: {arn}"
        raise sfn._ExecutionError("Lambda.AWSLambdaException", f"{cause} (Error Code: AccessDeniedException)")
    return original(resource, data)


def _with_vpc(provision, properties_at: int):
    """MiniStack drops a function's VpcConfig. Lambda keeps it, if the role may manage network interfaces."""

    def checked(*arguments):
        properties = arguments[properties_at]
        vpc = {"SubnetIds": [], "SecurityGroupIds": [], **properties.get("VpcConfig", {})}
        if bool(vpc["SubnetIds"]) != bool(vpc["SecurityGroupIds"]):
            raise ValueError("SubnetIds and SecurityIds must coexist or be both empty list.")
        for right in INTERFACE_RIGHTS if vpc["SubnetIds"] else ():
            if not allows(properties["Role"], f"ec2:{right}", "*"):
                raise ValueError(f"The provided execution role does not have permissions to call {right} on EC2")
        name, attributes = provision(*arguments)
        lambda_svc._functions[name]["config"]["VpcConfig"] = vpc
        return name, attributes

    return checked


def _with_boundary(provision, properties_at: int):
    """MiniStack enforces a role's PermissionsBoundary, but drops the one in a template."""

    def bounded(*arguments):
        name, attributes = provision(*arguments)
        iam._roles[name].pop("PermissionsBoundary", None)
        if boundary := arguments[properties_at].get("PermissionsBoundary"):
            iam._roles[name]["PermissionsBoundary"] = boundary
        return name, attributes

    return bounded
