"""Damaged events get one valid answer and never a panic. `FUZZ_SECONDS` asks for more than a short run."""

import copy
import itertools
import json
import os
import random
import time
from contextlib import closing

import pytest

from bed.responses import Responses
from bed.runtime import Function
from bed.web import Exchange, Server

ROLE = "arn:aws:iam::000000000000:role/a"
GROUP = "arn:aws:globalaccelerator::000000000000:accelerator/a/listener/b/endpoint-group/c"
MANIFEST = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a, namespace: b}\ndata: {k: '((ssm:gco/a))'}\n"
NAMES = {"ClusterName": "a", "Region": "us-east-1", "RegistryRegion": "us-east-2", "ProjectName": "a"}
INPUT = NAMES | {
    "DeploymentToken": "1",
    "EnabledCharts": ["keda"],
    "Charts": {"keda": {"version": "2.x", "wait_timeout": "10m", "depends_on": [], "values": {"a": [1]}}},
    "ImageReplacements": {"{{A}}": "b"},
    "Gateway": "a/b",
    "EndpointGroupArn": GROUP,
    "GaHealthCheckInterval": 10,
    "ValidationTimeout": "2m",
}
TICKET = NAMES | {"Epoch": 1, "Generation": 1, "Execution": "arn:a:b", "Lane": 0, "DeleteTimeoutSeconds": 5}
ON_CLUSTER = {"ClusterName": "a", "RoleArn": ROLE, "Timeout": "20m", "DeletionPolicy": "Delete"}
CLUSTER = {
    "ClusterName": "a",
    "Compute": "auto",
    "Version": "1.34",
    "ResourcesVpcConfig": {"SubnetIds": ["subnet-1", "subnet-2"], "PublicAccessCidrs": ["127.0.0.0/8"]},
    "Logging": {"ClusterLogging": [{"Types": ["api"], "Enabled": True}]},
    "Tags": [{"Key": "a", "Value": "b"}],
    "KubernetesObjects": MANIFEST,
}
# For each function: its resource types with their properties, and its task events.
SAMPLES = {
    "orchestrator": ({"HelmInstallCharts": INPUT}, [TICKET | {"Action": "conclude_run"}]),
    "teardown": ({"HelmTeardown": NAMES}, [TICKET | {"Action": "drain_install_executions"}]),
    "kubectl-applier": ({"Apply": INPUT}, [TICKET | {"Action": "begin_run"}, INPUT | {"Action": "apply_manifests"}]),
    "helm-installer": ({"Charts": INPUT}, [INPUT | {"Action": "install_chart", "Chart": "keda"}]),
    "ga-registration": (
        {"GaDeregistration": NAMES | {"EndpointGroupArn": GROUP}},
        [INPUT | {"Action": "publish_gateway_endpoint"}],
    ),
    "kubectl-provider": (
        {
            "KubernetesManifest": ON_CLUSTER | {"Manifest": MANIFEST, "Wait": True},
            "HelmChart": ON_CLUSTER | {"Release": "a", "ChartAssetURL": "s3://bucket/a.zip", "Values": "a: [1]"},
            "KubernetesPatch": ON_CLUSTER
            | {"ResourceName": "deploy/a", "PatchType": "json", "ApplyPatch": '[{"op": "remove", "path": "/a"}]'},
            "KubernetesObjectValue": ON_CLUSTER
            | {"ObjectType": "svc", "ObjectName": "a", "JsonPath": "{range .a[?(@.b=='c')]}{.d[-1:]}{end}"},
        },
        [],
    ),
    "planner": (
        {},
        [
            {"Version": 1, "Input": json.dumps({"Version": 1, "Input": INPUT}), "IsStored": False}
            | {"Overrides": [["a.yaml", "keda: {values: {a: 1}}"]], "Variables": [["a", "b"]], "Selectors": ["a=b"]}
        ],
    ),
    "eks-cluster": ({"EksCluster": CLUSTER}, []),
    "platform-resources": (
        {
            "SsmValues": {"Region": "us-east-2", "Names": {"A": "/a"}},
            "AcceleratorSecurityGroup": {"VpcId": "vpc-1"},
            "InstanceProfileWait": {"ClusterName": "c", "RoleName": "r"},
        },
        [],
    ),
    "drift-detector": ({}, [{"StackName": "a", "ProjectName": "a", "Repair": False}]),
}
VALUES = [
    None,
    True,
    "",
    0,
    -1,
    2**63,
    2**64 - 1,
    1e308,
    "1e308",
    "NaN",
    "9" * 19,
    "9" * 19 + "h",
    [],
    {},
    [[]],
    [None],
]
VALUES += [{"": {}}, "é" * 3000, "😀" * 300, "a: &a [*a]", "[" * 200]
PIECES = [*"{}[]():,/.\"'\\\n\t\0é😀-*&!|@?", "((", "))", "{{", "}}", "..", "9" * 20]


def damage(value, dice):
    """The value with one change, at any depth."""
    if isinstance(value, dict | list) and value and dice.random() < 0.9:
        value = copy.copy(value)
        key = dice.choice(list(value) if isinstance(value, dict) else range(len(value)))
        if dice.random() < 0.1:
            del value[key]
        else:
            value[key] = damage(value[key], dice)
        return value
    if isinstance(value, str) and dice.random() < 0.6:
        start = dice.randint(0, len(value))
        return value[:start] + dice.choice(PIECES) + value[start + dice.choice([0, 1, 3, 99]) :]
    return json.dumps(value) if dice.random() < 0.2 else dice.choice(VALUES)


def deny(exchange: Exchange) -> None:
    exchange.reply(403, {"__type": "AccessDeniedException"}, {"X-Amzn-ErrorType": "AccessDeniedException"})


def damaged_request(responses, resource_type, properties, dice):
    kind = dice.choice(["Create", "Update", "Delete"])
    event = responses.event(
        kind, properties, None if kind == "Create" else "id", properties, f"Custom::{resource_type}"
    )
    fields = ["ResourceProperties"] * 8 + ["OldResourceProperties", "PhysicalResourceId", "RequestType", "ResourceType"]
    for field in dice.choices(fields, k=dice.randint(1, 2)):
        event[field] = damage(event.get(field), dice)
    if isinstance(event.get("PhysicalResourceId"), str):
        # An answer must repeat the id, and CloudFormation keeps none that is too long for one.
        event["PhysicalResourceId"] = event["PhysicalResourceId"][:250]
    return event


@pytest.mark.parametrize("name", SAMPLES)
def test_damaged_events_are_answered_without_a_panic(name):
    resources, tasks = SAMPLES[name]
    end = time.monotonic() + int(os.environ.get("FUZZ_SECONDS", "0")) / len(SAMPLES)
    with closing(Server(deny)) as aws, closing(Responses()) as responses:
        # Whatever address a damaged event names, the request ends at this server.
        env = {"AWS_ENDPOINT_URL": aws.url, "HTTP_PROXY": aws.url, "HTTPS_PROXY": aws.url, "NO_PROXY": "127.0.0.1"}
        env |= dict.fromkeys(["STATE_MACHINE_ARN", "INSTALL_STATE_MACHINE_ARN", "TEARDOWN_STATE_MACHINE_ARN"], ROLE)
        function = Function(name, env=env | {"STATE_BUCKET": "state", "TOPIC_ARN": ROLE})
        outcomes = set()
        try:
            for seed in itertools.takewhile(lambda seed: seed < 40 or time.monotonic() < end, itertools.count()):
                dice = random.Random(seed)
                sample = dice.choice([*resources.items(), *tasks])
                if isinstance(sample, dict):
                    result = function.invoke(damage(sample, dice), timeout=5)
                    outcome = json.dumps(result.error or result.value)
                else:
                    event = damaged_request(responses, *sample, dice)
                    result = function.invoke(event, timeout=5)
                    outcome = responses.wait(event, timeout=5).get("Reason", "")
                assert function.pid and "panicked" not in outcome, f"seed {seed}: {outcome}\n{function.logs()[-2000:]}"
                outcomes.add(outcome)
            assert "panicked" not in function.logs()
        finally:
            function.kill()
    print(f"{seed + 1} events, {len(outcomes)} different outcomes")
    assert any("IAM policy" in outcome for outcome in outcomes), "no event got as far as a call to AWS"
