"""scripts/acceptance, as a user runs it, with the bed in the place of their account."""

import os
import pty
import re
import signal

import pytest

import checkout
from bed import wait_for

STEPS = ["provider", "create", "update", "failure", "redrive", "rollback", "delete", "clean up", "nothing left"]

# As a cluster's own policy might, this refuses one of the run's writes.
POLICY = """
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: NAME}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
  validations:
    - expression: "!(request.namespace.startsWith('gco-test-') && object.metadata.name == 'hello')"
      message: greetings are not allowed here
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: NAME}
spec: {policyName: NAME, validationActions: [Deny]}
"""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return checkout.with_release(tmp_path_factory.mktemp("checkout"))


@pytest.fixture
def acceptance(root, bed, tmp_path):
    command = checkout.script(root, "acceptance", bed)
    command.env["REPORT"] = str(tmp_path / "report.md")
    return command


@pytest.fixture(autouse=True)
def nothing_is_left_or_lost(aws, bed, kube):
    """Compares whole lists, and so does not rest on the names that the script looks for."""

    def listed(service, operation, search, **arguments):
        return set(aws.client(service).get_paginator(operation).paginate(**arguments).search(search)) - {None}

    def everything():
        kinds = ("ConfigMap", "Secret", "Lease")
        records = [(kind, item["metadata"]["name"]) for kind in kinds for item in kube.list(kind, "kube-system")]
        namespaces = [item for item in kube.list("Namespace") if item["metadata"]["name"].startswith("gco")]
        return {
            "stacks": listed("cloudformation", "describe_stacks", "Stacks[?StackStatus!='DELETE_COMPLETE'].StackName"),
            "buckets": listed("s3", "list_buckets", "Buckets[].Name"),
            "parameters": listed("ssm", "describe_parameters", "Parameters[].Name"),
            "roles": listed("iam", "list_roles", "Roles[].RoleName"),
            "entries": listed("eks", "list_access_entries", "accessEntries[]", clusterName=bed.cluster_name),
            "namespaces": {item["metadata"]["name"] for item in namespaces},
            # The Leases of earlier tests expire and go.
            "records": {record for record in records if record[0] != "Lease" or "gco-test-" in record[1]},
        }

    before = everything()
    yield
    assert everything() == before


def results(tmp_path):
    rows = re.findall(r"^\| ([a-z ]+) \| (\w+) \| \d+ \|", (tmp_path / "report.md").read_text(), re.MULTILINE)
    assert [step for step, _ in rows] == STEPS
    return [result for _, result in rows]


def test_every_step_passes_after_consent_on_a_terminal(acceptance, bed, tmp_path):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"y\n")
    done = acceptance(stdin=terminal, timeout=900)
    os.close(keyboard), os.close(terminal)
    assert results(tmp_path) == ["passed"] * len(STEPS)

    plan = done.stdout.partition("Go ahead?")[0]
    name = re.search(r"gco-test-\w+", plan)[0]
    places = [f"account {bed.account}", f"region {bed.region}", f"cluster {bed.cluster_name}", f"namespace {name}"]
    assert [text for text in [*places, f"{name}-provider", f"{name}-addons"] if text not in plan] == []
    assert not re.search(r"\b[0-9a-f]{32}\b", (tmp_path / "report.md").read_text())


def test_a_failed_step_is_reported_and_cleaned_up(acceptance, bed, kube, name, tmp_path):
    kube.apply(POLICY.replace("NAME", name))
    try:
        done = acceptance(env={"YES": "1"}, check=False, timeout=900)
    finally:
        for kind in ("ValidatingAdmissionPolicyBinding", "ValidatingAdmissionPolicy"):
            kube.delete(kind, name)
    assert done.returncode == 1
    assert results(tmp_path) == ["passed", "failed", *["skipped"] * 5, "passed", "passed"], done.stdout
    report = (tmp_path / "report.md").read_text()
    assert "greetings are not allowed here" in report and bed.account not in report


def test_ctrl_c_during_a_deploy_cleans_up_though_repeated_and_with_its_output_gone(acceptance, aws, tmp_path):
    def is_creating():
        stacks = aws.client("cloudformation").describe_stacks()["Stacks"]
        return any(s["StackName"].startswith("gco-test-") and s["StackStatus"].startswith("CREATE") for s in stacks)

    with acceptance.start(env={"YES": "1"}, process_group=0) as running:
        wait_for(is_creating, "the provider stack", 300)
        os.killpg(running.pid, signal.SIGINT)
        assert any(line.startswith("==> clean up") for line in running.stdout)
        running.stdout.close()
        os.killpg(running.pid, signal.SIGINT)
        assert running.wait(600) == 1
    assert results(tmp_path) == ["interrupted", *["skipped"] * 6, "passed", "passed"]


def test_remove_takes_what_a_killed_run_left(acceptance, aws, kube, stacks):
    name = "gco-test-0123abcd"
    kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    aws.client("s3").create_bucket(Bucket=f"{name}-artifacts")
    aws.client("s3").put_object(Bucket=f"{name}-artifacts", Key="upload", Body=b"")
    # What SAM leaves if it is killed before it executes its change set.
    template = '{"Resources": {"Topic": {"Type": "AWS::SNS::Topic"}}}'
    stacks.api.create_change_set(
        StackName=f"{name}-provider", ChangeSetName="a", ChangeSetType="CREATE", TemplateBody=template
    )
    assert f"bucket {name}-artifacts" in acceptance("--remove", name, env={"YES": "1"}).stdout


@pytest.mark.parametrize(
    ("arguments", "settings", "message"),
    [
        ([], {}, "give consent with YES=1"),
        ([], {"YES": "1", "PROVIDER_PARAMS": "NamePrefix=gco-provider"}, "leave out NamePrefix"),
        ([], {"YES": "1", "CLUSTER": "mistyped"}, "no EKS cluster mistyped in us-east-1"),
        (["--remove", "gco"], {"YES": "1"}, "the name of an acceptance run"),
    ],
)
def test_nothing_is_made_without_consent_or_with_bad_settings(acceptance, arguments, settings, message):
    done = acceptance(*arguments, env=settings, check=False)
    assert (done.returncode, message in done.stderr) == (1, True), done.stderr
