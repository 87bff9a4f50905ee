"""The deployed drift detector, as its own role."""

import json

import pytest

from addons import SERVER, config_map
from alerts import Alerts

pytest_plugins = ["addons"]


@pytest.fixture
def alerts(aws, provider):
    return Alerts(aws, provider.outputs["DriftTopicArn"])


@pytest.fixture
def check(provider):
    def invoke(**event):
        result = provider.invoke("drift-detector", event)
        assert result.error is None
        return result.value

    return invoke


def test_a_hand_edit_gives_one_alert_that_names_the_object_and_field(addons, alerts, check, kube, kubectl, audit):
    name = addons.name
    addons.chart("web", SERVER)
    addons.manifest("10-settings.yaml", config_map("limits", name, {"size": "1"}))
    addons.mark("hold-web")
    addons.create().await_status("web", "running")
    assert check(ProjectName=name)["Status"] == "skipped"
    addons.unmark("hold-web")
    addons.converged()
    assert check(ProjectName=name, StackName=name)["Status"] == "clean"
    assert alerts.take() == []

    kubectl("set", "image", "deployment/web", "server=example.com/private:2", "-n", name)
    kube.delete("ConfigMap", "limits", name)
    mark = audit.mark()
    assert check(ProjectName=name, StackName=name)["Status"] == "drifted"
    assert audit.writes(mark, name) == []
    [alert] = alerts.take()
    assert alert["Subject"] == f"Drift detected: {name} in {addons.bed.region}"
    deleted, edited = (line for line in alert["Message"].splitlines() if line.startswith("- "))
    assert deleted == f"- ConfigMap/{name}/limits (base-manifests): deleted"
    assert edited.startswith(f"- Deployment/{name}/web (web): ")
    assert edited.endswith(".image was changed by kubectl-set")
    assert "private" not in alert["Message"]

    # This provider has not opted in, so its detector may not start a run.
    assert check(ProjectName=name, Repair=True)["Findings"]["Repair"] is None
    [alert] = alerts.take()
    assert "the repair did not start" in alert["Message"]


def test_drift_in_a_nested_stack_is_found(stacks, aws, alerts, check, name):
    queue = {"Type": "AWS::SQS::Queue", "Properties": {"QueueName": name, "VisibilityTimeout": 300}}
    template = {"Resources": {"Jobs": queue}}
    for _ in range(2):
        nested = {
            "Type": "AWS::CloudFormation::Stack",
            "Properties": {"TemplateURL": stacks.upload(json.dumps(template))},
        }
        template = {"Resources": {"Inner": nested}}
    stacks.create(name, template)
    assert check(StackName=name)["Status"] == "clean"

    sqs = aws.client("sqs")
    sqs.set_queue_attributes(
        QueueUrl=sqs.get_queue_url(QueueName=name)["QueueUrl"], Attributes={"VisibilityTimeout": "5"}
    )
    assert check(StackName=name)["Status"] == "drifted"
    [alert] = alerts.take()
    assert "- AWS::SQS::Queue Jobs (" in alert["Message"]
    assert alert["Message"].endswith("changed at /VisibilityTimeout")


def test_a_check_that_cannot_be_made_is_reported(alerts, check, name):
    assert check(StackName=name, ProjectName=name)["Status"] == "failed"
    [alert] = alerts.take()
    assert alert["Subject"].startswith("Drift check failed")
    assert f"- stack {name}: " in alert["Message"]
    assert f"- project {name}: " in alert["Message"]


def test_a_report_that_cannot_be_sent_fails_the_invocation(lambdas, bed, name):
    detector = lambdas("drift-detector", {"TOPIC_ARN": f"arn:aws:sns:{bed.region}:{bed.account}:{name}"})
    assert "sns:Publish" in detector.invoke({"StackName": name}).error["errorMessage"]
    assert "Repiar" in detector.invoke({"Repiar": True}).error["errorMessage"]
