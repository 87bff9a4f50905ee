"""The newest request for a resource wins, a placeholder's Delete cleans up, and a stale status removes nothing."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from urllib.parse import parse_qs

import pytest

from bed import wait_for
from bed.clusters import SUBNETS, Driver
from bed.kubectl_provider import CHART_FILES, config_map
from bed.web import Exchange, Server
from request_model.sequence import play

PLACEHOLDER = "direct-Resource-1A2B3C4D5E6F"
MANIFEST, CHART = "Custom::KubernetesManifest", "Custom::HelmChart"


class CloudFormation:
    """Describes any stack by the next of `statuses`, of which the last stays, and with `events`."""

    def __init__(self):
        self.statuses, self.events = ["CREATE_IN_PROGRESS"], []

    def respond(self, exchange: Exchange) -> None:
        [action] = parse_qs(exchange.body.decode())["Action"]
        if action == "DescribeStacks":
            status = self.statuses.pop(0) if self.statuses[1:] else self.statuses[0]
            result = f"<Stacks><member><StackStatus>{status}</StackStatus></member></Stacks>"
        else:
            members = ("".join(f"<{key}>{text}</{key}>" for key, text in event.items()) for event in self.events)
            result = f"<StackEvents>{''.join(f'<member>{member}</member>' for member in members)}</StackEvents>"
        exchange.reply(200, f"<{action}Response><{action}Result>{result}</{action}Result></{action}Response>".encode())

    def fail(self, resource_type: str) -> None:
        event = {"LogicalResourceId": "Resource", "ResourceType": resource_type, "ResourceStatus": "CREATE_FAILED"}
        self.events.insert(0, event | {"Timestamp": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")})


class Rig:
    """Each delivery gets a process of its own. The waiter polls only when a test says so."""

    def __init__(self, driver, lambdas, proxy, address):
        self.responses, self._cluster = driver.responses, proxy.cluster_name
        self.env = driver.function.env | {"AWS_ENDPOINT_URL_CLOUDFORMATION": address, "AWS_LAMBDA_LOG_LEVEL": "INFO"}
        self.function = lambda: lambdas("kubectl-provider", env=self.env)
        self.pool = ThreadPoolExecutor()

    def event(self, request, resource_type, properties, *ids):
        properties = {"ClusterName": self._cluster, **properties}
        if len(ids) == 2:
            ids = ids[0], {"ClusterName": self._cluster, **ids[1]}
        return self.responses.event(request, properties, *ids, resource_type=resource_type)

    def start(self, *request, function=None):
        event = self.event(*request)
        self.pool.submit((function or self.function()).invoke, event, 300)
        return event

    def ask(self, *request):
        return self.responses.wait(self.start(*request))

    def succeed(self, *request):
        answer = self.ask(*request)
        assert answer["Status"] == "SUCCESS", answer["Reason"]
        return answer["PhysicalResourceId"]


@pytest.fixture
def cloudformation():
    return CloudFormation()


@pytest.fixture
def rig(aws, name, lambdas, responses, proxy, cloudformation):
    with closing(Server(cloudformation.respond)) as server:
        yield Rig(Driver(aws, name, lambdas, responses), lambdas, proxy, server.url)


@pytest.fixture
def settings(namespace):
    return {"Manifest": json.dumps(config_map("settings", namespace, colour="blue"))}


@pytest.fixture
def held_chart(charts, kube, namespace):
    """A release whose Create waits for pods that never start."""
    kube.apply(config_map("held", namespace))
    charts.add_files(namespace, "1.0.0", CHART_FILES)
    source = {"Repository": charts.url, "Chart": namespace, "Release": "web", "Namespace": namespace}
    return source | {"Wait": True, "Values": "image: web:1"}


def release_objects(kube, namespace):
    return [found for kind in ("Deployment", "Secret", "Lease") for found in kube.list(kind, namespace)]


def await_deployment(kube, namespace):
    wait_for(lambda: kube.get("Deployment", "web", namespace), "the release's Deployment")


def test_a_sample_of_disordered_requests_for_every_resource_type(tmp_path, request):
    assert len(play([0], tmp_path, request, at_once=6)) == 8, "every kind of disturbance occurs"


def test_a_delete_waits_for_the_write_that_its_create_has_in_flight(rig, proxy, settings, kube, namespace):
    forward, in_flight, landed = proxy._forward, threading.Event(), threading.Event()

    def forward_slowly(exchange, call, answer):
        slow = call.write and call.method != "DELETE" and "/configmaps" in call.path
        if slow:
            in_flight.set()
            time.sleep(5)
        forward(exchange, call, answer)
        if slow:
            landed.set()

    proxy._forward = forward_slowly
    create = rig.start("Create", MANIFEST, settings)
    assert in_flight.wait(60)
    assert rig.succeed("Delete", MANIFEST, settings, PLACEHOLDER) == PLACEHOLDER
    assert landed.is_set() and not kube.get("ConfigMap", "settings", namespace)
    assert "sent a newer one" in rig.responses.wait(create)["Reason"]


def test_the_waiter_does_not_install_again_after_the_delete(rig, held_chart, aws, name, kube, namespace, proxy):
    create = rig.event("Create", CHART, held_chart)
    rig.function().invoke(create, timeout=15)
    assert release_objects(kube, namespace) and not rig.responses.answers(create)
    [pending] = aws.client("s3").list_objects_v2(Bucket=name, Prefix="pending/", Delimiter="/")["Contents"]
    rig.succeed("Delete", CHART, held_chart, PLACEHOLDER)

    proxy.reset()
    poll = {"GcoWaiter": {"Key": pending["Key"].removeprefix("pending/").removesuffix(".json")}}
    assert rig.function().invoke(poll).value["Done"]
    assert rig.responses.wait(create)["Status"] == "FAILED"
    assert (proxy.writes, release_objects(kube, namespace)) == ([], [])


def test_a_killed_create_is_cleaned_up_and_a_failure_to_do_so_is_reported(rig, held_chart, kube, namespace, proxy):
    doomed = rig.function()
    rig.start("Create", CHART, held_chart, function=doomed)
    await_deployment(kube, namespace)
    doomed.kill()
    proxy.inject(lambda call: "403" if call.method == "DELETE" and "/deployments/" in call.path else None)
    refused = rig.ask("Delete", CHART, held_chart, PLACEHOLDER)
    assert (refused["Status"], refused["PhysicalResourceId"]) == ("FAILED", PLACEHOLDER)
    proxy.reset()
    rig.succeed("Delete", CHART, held_chart, PLACEHOLDER)
    assert release_objects(kube, namespace) == []


def test_a_cancelled_create_makes_room_before_its_delete_can_run(rig, held_chart, cloudformation, kube, namespace):
    cloudformation.fail(CHART)
    time.sleep(1)  # Response URLs are dated to the second.
    create = rig.start("Create", CHART, held_chart)
    await_deployment(kube, namespace)
    with pytest.raises(TimeoutError):
        rig.responses.wait(create, timeout=12)
    cloudformation.fail(CHART)
    assert "cancelled this request" in rig.responses.wait(create, timeout=40)["Reason"]


def test_a_repeated_request_does_not_undo_what_has_happened_since(rig, settings, proxy, kube, namespace):
    function, create = rig.function(), rig.event("Create", MANIFEST, settings)
    function.invoke(create)
    delete = rig.event("Delete", MANIFEST, settings, rig.responses.wait(create)["PhysicalResourceId"])
    kube.patch("ConfigMap", "settings", namespace, {"data": {"colour": "red"}})
    proxy.inject(lambda call: "403" if call.method == "PATCH" and "/configmaps/" in call.path else None)
    function.invoke(create)
    assert proxy.injected and kube.get("ConfigMap", "settings", namespace)

    function.invoke(delete)
    proxy.reset()
    function.invoke(delete)
    function.invoke(create)
    assert [answer["Status"] for answer in rig.responses.answers(delete)] == ["SUCCESS"] * 2
    assert proxy.requests == []


def test_a_placeholders_delete_succeeds_where_the_create_can_have_made_nothing(rig, settings, proxy):
    proxy.inject(lambda _: "401")
    create = rig.start("Create", MANIFEST, settings)
    wait_for(lambda: proxy.injected, "the Create to be refused by the cluster")
    rig.succeed("Delete", MANIFEST, settings, PLACEHOLDER)
    assert rig.responses.wait(create)["Status"] == "FAILED"

    # The same without any record of the Create.
    proxy.inject(lambda call: "403" if "/secrets" in call.path else None)
    for resource_type, properties in [(MANIFEST, settings), (MANIFEST, {"Manifest": "["}), (MANIFEST, {}), ("X", {})]:
        rig.responses.stack_id += "0"
        rig.succeed("Delete", resource_type, properties, PLACEHOLDER)


def test_a_placeholders_delete_spares_what_was_taken_over(rig, settings, cloudformation, kube, namespace):
    kube.apply(config_map("settings", namespace))
    rig.succeed("Create", MANIFEST, settings | {"Overwrite": True})
    cloudformation.statuses = ["DELETE_IN_PROGRESS"]
    rig.succeed("Delete", MANIFEST, settings | {"Overwrite": True}, PLACEHOLDER)
    assert kube.get("ConfigMap", "settings", namespace)


@pytest.mark.parametrize(
    ("statuses", "stays"),
    [
        (["CREATE_IN_PROGRESS"], True),
        (["UPDATE_COMPLETE", "UPDATE_IN_PROGRESS", "UPDATE_ROLLBACK_COMPLETE_CLEANUP_IN_PROGRESS"], True),
        (["CREATE_IN_PROGRESS", "CREATE_COMPLETE", "DELETE_IN_PROGRESS"], False),
    ],
)
def test_a_delete_reads_past_a_stale_status(rig, settings, cloudformation, kube, namespace, statuses, stays):
    kube.apply(config_map("settings", namespace))
    physical_id = rig.succeed("Create", MANIFEST, settings | {"Overwrite": True})
    cloudformation.statuses = list(statuses)
    rig.succeed("Delete", MANIFEST, settings | {"Overwrite": True}, physical_id)
    assert bool(kube.get("ConfigMap", "settings", namespace)) == stays


def test_a_rollback_that_reads_a_stale_status_spares_what_was_taken_over(
    rig, settings, cloudformation, kube, namespace
):
    kube.apply(config_map("theirs", namespace))
    more = {"Manifest": f"[{settings['Manifest']}, {json.dumps(config_map('theirs', namespace))}]", "Overwrite": True}
    physical_id = rig.succeed("Create", MANIFEST, settings)
    cloudformation.statuses = ["UPDATE_IN_PROGRESS"]
    rig.succeed("Update", MANIFEST, more, physical_id, settings)
    cloudformation.statuses = ["UPDATE_IN_PROGRESS"] * 3 + ["UPDATE_ROLLBACK_IN_PROGRESS"]
    rig.succeed("Update", MANIFEST, settings, physical_id, more)
    assert kube.get("ConfigMap", "theirs", namespace)


def test_a_rollback_that_is_repeated_at_rest_does_not_make_a_cluster(rig, cloudformation, lambdas, aws, name):
    function = lambdas("eks-cluster", env=rig.env)
    properties = {"ClusterName": name, "Compute": "auto", "ResourcesVpcConfig": {"SubnetIds": SUBNETS}}
    event = rig.responses.event("Update", properties, name, properties, resource_type="Custom::EksCluster")
    for status in ("UPDATE_ROLLBACK_IN_PROGRESS", "UPDATE_ROLLBACK_COMPLETE"):
        cloudformation.statuses = [status]
        function.invoke(event)
    assert [answer["Status"] for answer in rig.responses.answers(event)] == ["SUCCESS"] * 2
    assert name not in aws.client("eks").list_clusters()["clusters"]


@pytest.mark.parametrize(("last", "left"), [("UPDATE_COMPLETE_CLEANUP_IN_PROGRESS", 1), ("DELETE_IN_PROGRESS", 0)])
def test_a_stale_status_does_not_empty_a_bucket(rig, cloudformation, lambdas, aws, name, last, left):
    s3 = aws.client("s3")
    s3.put_object(Bucket=name, Key="data", Body=b"data")
    cloudformation.statuses = ["CREATE_COMPLETE", "CREATE_COMPLETE", last]
    event = rig.responses.event("Delete", {"BucketName": name}, "emptier", resource_type="Custom::EmptyBucket")
    lambdas("teardown", env=rig.env).invoke(event)
    assert (rig.responses.wait(event)["Status"], s3.list_objects_v2(Bucket=name)["KeyCount"]) == ("SUCCESS", left)


def test_a_chart_comes_from_the_providers_mirror(provider, responses, held_chart, bed, kube, namespace):
    # Nothing listens on the repository's port.
    properties = held_chart | {"ClusterName": bed.cluster_name, "Repository": "https://127.0.0.1:1", "Wait": False}
    event = responses.event("Create", properties, resource_type=CHART)
    provider.invoke("kubectl-provider", event)
    assert responses.wait(event)["Status"] == "SUCCESS" and kube.get("Deployment", "web", namespace)
