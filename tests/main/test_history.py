"""A stack's history, logs, events and rollbacks, with `gco deploy` on the bed's provider."""

import json
import subprocess
import time

import pytest

from addons import SERVER, config_map
from bed import wait_for
from runs import CLAIM, DELETE_DATA, history

pytest_plugins = ["addons", "runs"]

RUNS_KEPT = 50


@pytest.fixture
def events(aws, name):
    """Returns the details of the project's events so far."""
    bus, sqs, found = aws.client("events"), aws.client("sqs"), []
    url = sqs.create_queue(QueueName=name)["QueueUrl"]
    arn = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]
    pattern = {"source": ["gco"], "detail-type": ["Run Finished"], "detail": {"project": [name]}}
    bus.put_rule(Name=name, EventPattern=json.dumps(pattern))
    bus.put_targets(Rule=name, Targets=[{"Id": "queue", "Arn": arn}])

    def read():
        for message in sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10).get("Messages", []):
            found.append(json.loads(message["Body"])["detail"])
            sqs.delete_message(QueueUrl=url, ReceiptHandle=message["ReceiptHandle"])
        return found

    yield read
    bus.remove_targets(Rule=name, Ids=["queue"])
    bus.delete_rule(Name=name)
    sqs.delete_queue(QueueUrl=url)


def commit(folder, *then):
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init", "-q"], ["commit", "-q", "--allow-empty", "-m", "change"], *then):
        subprocess.run([*git, *command], check=True)
    return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()


def test_each_run_is_recorded_logged_and_published_without_its_values(addons, deploy, events, bed):
    addons.chart("web", SERVER, values={"password": "s3cret-1"}, wait_timeout="2s", depends_on=[])
    addons.chart("old", depends_on=[])
    addons.manifest("base.yaml", config_map("base", addons.name, {"token": "s3cret-2"}))
    commits = [commit(addons.folder)]
    deploy()
    del addons.catalog["charts"]["old"]
    addons.manifest("base.yaml", config_map("other", addons.name))
    commits.append(commit(addons.folder, ["pack-refs", "--all"]))
    deploy()
    addons.catalog["charts"]["web"]["values"]["image"] = "example.com/does-not-exist:1"
    commits.append(commit(addons.folder, ["checkout", "-q", "--detach"]))
    assert deploy(check=False).returncode == 1

    third, second, first = runs = history(addons)
    assert [(run["outcome"], run["commit"]) for run in runs] == [
        *zip(["failed", "succeeded", "succeeded"], commits[::-1], strict=True)
    ]
    assert first["by"] == f"arn:aws:iam::{bed.account}:root" and abs(first["started_at"] - time.time()) < 600
    assert {"step": "web", "change": "installed: web 1.0.0, revision 1"} in first["changes"]
    assert {each["step"]: each["change"] for each in second["changes"]} == {
        "base-manifests": f"created ConfigMap/{addons.name}/other",
        "old": "uninstalled",
        "prune_manifests": f"deleted ConfigMap/{addons.name}/base",
    }
    assert "web" in third["failed_steps"] and len({run["input"] for run in runs}) == 3

    logs = [addons.gco("logs", *arguments).stdout for arguments in (["1"], ["2", "--step", "old"], [])]
    assert "web: installed" in logs[0] and "uninstalled" not in logs[0]
    assert [line[9:] for line in logs[1].splitlines()] == ["old: uninstalled"]
    assert "ImagePullBackOff" in logs[2]
    assert "no run 9" in addons.gco("logs", "9", check=False).stderr

    wait_for(lambda: len(events()) == 3, "three events")
    assert [(each["run"], each["outcome"], each["cluster"], each["failed_steps"]) for each in events()] == [
        (run["run"], run["outcome"], bed.cluster_name, run["failed_steps"]) for run in runs[::-1]
    ]
    stored = addons.s3.list_objects_v2(Bucket=addons.bucket, Prefix=f"addons/{addons.name}/{bed.region}/history/")
    records = [
        addons.s3.get_object(Bucket=addons.bucket, Key=each["Key"])["Body"].read() for each in stored["Contents"]
    ]
    assert len(records) == 3 and "s3cret" not in str([records, events(), logs])

    # A run that is stopped in the console never reaches its last task.
    addons.mark("hold-web")
    addons.catalog["charts"]["web"] |= {"values": {"image": "example.com/server:2"}, "wait_timeout": "5m"}
    addons.update()
    addons.await_status("web", "running")
    addons.sfn.stop_execution(executionArn=addons.execution)
    wait_for(lambda: events()[-1]["outcome"] == "stopped", "the stopped run's event")
    addons.unmark("hold-web")
    assert [history(addons)[0][key] for key in ("outcome", "commit")] == ["stopped", commits[-1]]
    addons.gco("install", "--wait")
    assert [run["outcome"] for run in history(addons)][:2] == ["succeeded", "failed"]


def test_a_rollback_restores_files_and_parameters_and_loses_no_data(addons, deploy, kube):
    def claims():
        found = kube.list("PersistentVolumeClaim", addons.name)
        assert not any("deletionTimestamp" in each["metadata"] for each in found)
        return {each["metadata"]["name"]: each["metadata"]["uid"] for each in found}

    addons.chart("db", CLAIM, values={"claim": "first", "text": "((var:text))"})
    deploy("--var", "text=1.10")
    addons.chart("cache", CLAIM, values={"claim": "later"})
    addons.catalog["charts"]["db"]["values"]["claim"] = "second"
    deploy("--var", "text=2", "--param", "Charts={db: {values: {extra: true}}}")
    before = claims()
    assert before.keys() == {"first", "second", "later"}

    # After an edit that was refused, the last good run is the one in force, and nothing is undone.
    addons.write("cache/templates/bad.yaml", '{{ fail "no" }}')
    assert deploy(check=False).returncode == 1
    assert "gco addons rollback 1" in " ".join(addons.gco("rollback", "--yes").stderr.split())
    assert "pass --yes" in " ".join(addons.gco("rollback", "1", check=False).stderr.split())
    assert len(history(addons)) == 2

    addons.gco("rollback", "1", "--yes")
    assert (addons.values("db"), list(addons.revisions()), claims()) == (
        {"claim": "first", "text": "1.10"},
        ["db"],
        before,
    )
    addons.gco("rollback", "2", "--yes")
    assert (addons.values("db"), claims()) == ({"claim": "second", "text": "2", "extra": True}, before)
    assert [run["rollback_to"] for run in history(addons)] == [2, 1, None, None]
    for claim in before:
        kube.patch("PersistentVolumeClaim", claim, addons.name, {"metadata": {"annotations": DELETE_DATA}})


def test_a_rollback_need_not_wait_for_a_run_that_is_stuck(addons, deploy):
    addons.chart("web", SERVER, values={"image": "example.com/server:1"})
    deploy()
    addons.catalog["charts"]["web"]["values"]["image"] = "example.com/does-not-exist:1"
    addons.update()
    wait_for(lambda: addons.values("web")["image"].endswith("exist:1"), "the upgrade to begin")
    assert "+ spec.template.spec.containers[name=server].image" in addons.gco("rollback", "--yes").stdout
    assert addons.values("web") == {"image": "example.com/server:1"}
    assert [run["outcome"] for run in history(addons)] == ["succeeded", "superseded", "succeeded"]


def test_old_runs_expire_with_their_bundles_but_the_last_good_one_stays(addons, deploy, bed):
    prefix = f"addons/{addons.name}/{bed.region}/"

    def keys(folder):
        listed = addons.s3.list_objects_v2(Bucket=addons.bucket, Prefix=prefix + folder)["Contents"]
        return [each["Key"] for each in listed]

    addons.chart("web", SERVER, wait_timeout="1s")
    uploaded = addons.bundle()
    for number in (1, 2):
        addons.catalog["charts"]["web"]["values"] = {"number": number}
        deploy()
    # Failed runs after those two, as the functions would have recorded them.
    newest = keys("history/")[-1]
    record = json.load(addons.s3.get_object(Bucket=addons.bucket, Key=newest)["Body"])
    failed = {"outcome": "failed", "has_succeeded": False, "input": "", "bundle": None}
    for number in range(4, 4 + RUNS_KEPT):
        body = json.dumps(record | failed | {"run": number, "started_at": int(time.time()) + 60})
        addons.s3.put_object(Bucket=addons.bucket, Key=f"{newest[:-13]}{number:08}.json", Body=body)
    addons.gco("install", "--wait")

    assert [run["run"] for run in history(addons)] == [*range(3 + RUNS_KEPT, 3, -1), 2]
    assert [f"s3://{addons.bucket}/{key}" for key in keys("bundles/") + keys("inputs/")] == [
        record["bundle"],
        record["input"],
    ]
    addons.s3.head_object(Bucket=addons.bucket, Key=uploaded.split("/", 3)[3])
    assert "has expired" in " ".join(addons.gco("rollback", "1", "--yes", check=False).stderr.split())
