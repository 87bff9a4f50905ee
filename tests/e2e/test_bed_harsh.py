"""Harsh mode does to a custom resource what CloudFormation and Lambda may do."""

import json
import re
from collections import defaultdict
from datetime import UTC, datetime
from urllib.parse import parse_qs, urlsplit

import pytest
from botocore.exceptions import ClientError

from bed import wait_for

pytest_plugins = ["machines"]

# Records each event. Waits while there is a file hold-TYPE-NAME, and fails if its Value is "bad".
RECORDING = """
import json, os, time, urllib.request
def handler(event, context):
    folder, name, kind = os.environ["FOLDER"], event["LogicalResourceId"], event["RequestType"]
    with open(folder + "/journal", "a") as journal:
        journal.write(json.dumps(event) + "\\n")
    value = event["ResourceProperties"]["Value"]
    while os.path.exists(f"{folder}/hold-{kind}-{name}") and value != "old":
        time.sleep(0.05)
    status = "FAILED" if value == "bad" and kind != "Delete" else "SUCCESS"
    answer = {"Status": status, "Reason": "as told", "PhysicalResourceId": event.get("PhysicalResourceId", name)}
    if "ResponseURL" in event:
        urllib.request.urlopen(urllib.request.Request(event["ResponseURL"], json.dumps(answer).encode(), method="PUT"))
"""
ORDERLY = {"twice": 0, "late": 0, "stale": 0}


class Recorder:
    def __init__(self, stacks, name, folder):
        function = {"Runtime": "python3.12", "Handler": "index.handler", "Timeout": 120, "InlineCode": RECORDING}
        function["Environment"] = {"Variables": {"FOLDER": str(folder)}}
        template = {
            "Transform": "AWS::Serverless-2016-10-31",
            "Resources": {"Function": {"Type": "AWS::Serverless::Function", "Properties": function}},
            "Outputs": {"Arn": {"Value": {"Fn::GetAtt": ["Function", "Arn"]}}},
        }
        self.arn, self._folder = stacks.create(f"recorder-{name}", template).outputs["Arn"], folder
        (folder / "journal").touch()

    def template(self, after=None, **values):
        def resource(name):
            properties = {"ServiceToken": self.arn, "Value": values[name]}
            return {"Type": "Custom::Step", "Properties": properties, "DependsOn": (after or {}).get(name, [])}

        return {"Resources": {name: resource(name) for name in values}}

    def hold(self, *requests):
        for request in requests:
            (self._folder / f"hold-{request}").touch()

    def release(self, request="*"):
        for file in self._folder.glob(f"hold-{request}"):
            file.unlink()

    def events(self):
        """By logical id, in the order of arrival."""
        found = defaultdict(list)
        for event in map(json.loads, (self._folder / "journal").read_text().splitlines()):
            found[event["LogicalResourceId"]].append(event)
        return found

    def kinds(self):
        return {name: [event["RequestType"] for event in events] for name, events in self.events().items()}


@pytest.fixture
def recorder(stacks, harsh, name, tmp_path):
    made = Recorder(stacks, name, tmp_path)
    yield made
    made.release()


def date(event):
    [text] = parse_qs(urlsplit(event["ResponseURL"]).query)["X-Amz-Date"]
    return datetime.strptime(text, "%Y%m%dT%H%M%SZ").replace(tzinfo=UTC)


def test_a_response_url_bears_its_date_in_the_default_mode_too(stacks, recorder, name):
    before = datetime.now(UTC).replace(microsecond=0)
    stacks.create(name, recorder.template(One="new"))
    assert before <= date(recorder.events()["One"][0]) <= datetime.now(UTC)


def test_a_failed_create_cancels_its_siblings_and_deletes_them_by_a_made_up_id(stacks, harsh, recorder, name):
    harsh.begin(**ORDERLY)
    recorder.hold("Create-Slow", "Create-Bad", "Delete-Slow", "Delete-Bad")
    after = {"Bad": "First", "Slow": "First", "Never": "Slow"}
    stack = stacks.create(name, recorder.template(after, First="new", Slow="new", Bad="bad", Never="new"), wait=False)
    wait_for(lambda: len(recorder.events()) == 3, "two creates at once")
    recorder.release("Create-Bad")
    both = {"First": ["Create"], "Slow": ["Create", "Delete"], "Bad": ["Create", "Delete"]}
    wait_for(lambda: recorder.kinds() == both, "two deletes at once")
    recorder.release()
    stack.wait("ROLLBACK_COMPLETE")

    assert recorder.kinds() == {**both, "First": ["Create", "Delete"]}
    assert "Slow CREATE_FAILED: Resource creation cancelled" in stack.failures()
    create, delete = recorder.events()["Slow"]
    assert re.fullmatch(f"{name}-Slow-[A-Z0-9]{{12,13}}", delete["PhysicalResourceId"]) and date(create) < date(delete)
    assert recorder.events()["Bad"][1]["PhysicalResourceId"] == "Bad"
    assert harsh.end() == {"cancelled": 1, "ignored": 1}


def test_a_failed_update_is_rolled_back_with_the_properties_swapped(stacks, harsh, recorder, name):
    stack = stacks.create(name, recorder.template(Slow="old", Bad="old", Same="old", Dropped="old"))
    harsh.begin(**ORDERLY)
    recorder.hold("Update-Slow", "Update-Bad", "Create-Added")
    stack.update(recorder.template(Slow="new", Bad="bad", Same="old", Added="new"), wait=False)
    wait_for(lambda: sum(map(len, recorder.events().values())) == 7, "three requests at once")
    recorder.release("Update-Bad")
    stack.wait("UPDATE_ROLLBACK_COMPLETE")

    twice = ["Create", "Update", "Update"]
    untouched = {"Same": ["Create"], "Dropped": ["Create"]}
    assert recorder.kinds() == {"Slow": twice, "Bad": twice, "Added": ["Create", "Delete"], **untouched}
    assert "Slow UPDATE_FAILED: Resource update cancelled" in stack.failures()
    undo = recorder.events()["Slow"][-1]
    assert (undo["OldResourceProperties"]["Value"], undo["ResourceProperties"]["Value"]) == ("new", "old")

    recorder.release()
    stack.update(recorder.template(Slow="old", Bad="old", Same="old"))
    assert recorder.kinds()["Dropped"] == ["Create", "Delete"] and set(stack.resources()) == {"Slow", "Bad", "Same"}


def test_events_arrive_twice_and_after_their_successor_with_the_same_url(stacks, harsh, recorder, name):
    harsh.begin(seed=1, twice=1, late=1, delay=1)
    stacks.create(name, recorder.template(**{f"Step{index}": "new" for index in range(8)})).delete()
    harsh.end()
    for events in recorder.events().values():
        first, second, third, fourth = sorted(events, key=date)
        assert first == second and third == fourth and date(first) < date(third)
    assert any("Create" in kinds[kinds.index("Delete") :] for kinds in recorder.kinds().values())


def test_describe_stacks_lags_behind_a_change_on_some_reads(stacks, harsh, recorder, name):
    harsh.begin(twice=0, late=0)
    stack = stacks.create(name, recorder.template(One="new"))

    def statuses():
        return {stack.describe()["StackStatus"] for _ in range(20)}

    assert statuses() == {"CREATE_IN_PROGRESS", "CREATE_COMPLETE"}
    wait_for(lambda: statuses() == {"CREATE_COMPLETE"}, "every read to agree", 10)


def test_lambda_refuses_an_eleventh_call_and_queues_events_until_they_are_too_old(
    stacks, harsh, recorder, aws, machines, name
):
    harsh.begin(**ORDERLY)
    steps = {f"Step{index}": "new" for index in range(12)}
    recorder.hold(*(f"Create-{step}" for step in steps))
    stack = stacks.create(name, recorder.template(**steps), wait=False)
    wait_for(lambda: len(recorder.events()) == 10 and harsh.counts()["queued"] > 4, "two events to be waiting")

    functions = aws.client("lambda")
    with pytest.raises(ClientError, match="TooManyRequestsException"):
        functions.invoke(FunctionName=recorder.arn)
    run = machines.start({"Call": {"Type": "Task", "Resource": recorder.arn, "End": True}}, [recorder.arn])
    assert machines.ended(run)["error"] == "Lambda.TooManyRequestsException"
    # Through a template, because the SDK insists on Lambda's minimum of a minute.
    bound = {"FunctionName": recorder.arn, "Qualifier": "$LATEST", "MaximumEventAgeInSeconds": 1}
    stacks.create(
        f"age-{name}", {"Resources": {"Age": {"Type": "AWS::Lambda::EventInvokeConfig", "Properties": bound}}}
    )
    functions.invoke(FunctionName=recorder.arn, InvocationType="Event", Payload="{}")
    wait_for(lambda: harsh.counts()["expired"] == 1, "the newest event to be dropped")
    assert len(recorder.events()) == 10

    recorder.release()
    stack.wait("CREATE_COMPLETE")
    assert recorder.kinds() == {step: ["Create"] for step in steps}


@pytest.mark.usefixtures("harsh")
def test_the_api_server_has_its_watch_cache_and_queues_requests_by_priority(kubectl):
    metrics = kubectl("get", "--raw", "/metrics").stdout
    assert 'apiserver_flowcontrol_nominal_limit_seats{priority_level="global-default"}' in metrics
    cached = re.search(r'apiserver_watch_cache_initializations_total\{[^}]*resource="secrets"', metrics)
    assert cached, "this bed has no watch cache; start it with `scripts/bed up --watch-cache`, or unset BED_DIR"
