"""IAM judges a call on a path or on several parameters by their ARNs; MiniStack would ask for every resource."""

import json
import os.path

from ministack.core import iam_actions

from bed.emulator.plugins import Emulator, around


def install(_emulator: Emulator) -> None:
    @around(iam_actions, "extract_resource_arn")
    def extract_resource_arn(original, service, method, path, headers, body, query, region, account):
        resource = original(service, method, path, headers, body, query, region, account)
        if (service, resource) != ("ssm", "*") or not body:
            return resource
        request = json.loads(body)
        # A policy that allows what several names have in common allows each of them.
        name = request.get("Path") or os.path.commonprefix(request.get("Names", []))  # noqa: RUF071
        return f"arn:aws:ssm:{region}:{account}:parameter/{name.lstrip('/')}" if name else resource
