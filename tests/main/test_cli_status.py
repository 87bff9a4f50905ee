"""`gco addons status` over rows in SSM."""

import json

import pytest
import yaml


@pytest.fixture
def put(aws, bed, name):
    written = set()

    def put_row(row, status, message="", region=bed.region, **fields):
        path = f"/{name}/addons/{region}/{row}"
        value = json.dumps({"chart": row, "status": status, "message": message, "updated_at": 1, **fields})
        aws.client("ssm", region).put_parameter(Name=path, Value=value, Type="String", Overwrite=True)
        written.add((region, path))

    yield put_row
    for region, path in written:
        aws.client("ssm", region).delete_parameter(Name=path)


def test_it_exits_with_zero_only_when_there_are_rows_and_all_are_healthy(gco, put, name):
    def status(*arguments):
        return gco("addons", "status", "--project", name, *arguments, check=False)

    assert (status().returncode, status("-o", "json").stdout) == (1, "[]\n")
    put("web", "installed", "fine")
    assert status().returncode == 0
    put("db", "failed", "pod db-0: ImagePullBackOff " + "very " * 30 + "long")
    done = status()
    assert done.returncode == 1
    lines = done.stdout.splitlines()
    assert lines[2].split() == ["db", "failed"]
    assert lines[3].startswith("    pod db-0: ImagePullBackOff")
    assert lines[3].endswith("very long")
    assert yaml.safe_load(status("-o", "yaml").stdout) == json.loads(status("-o", "json").stdout)


def test_the_project_and_regions_come_from_cdk_json(gco, put, name, tmp_path):
    context = {"project_name": name, "deployment_regions": {"regional": ["eu-west-1", "us-west-2"]}}
    (tmp_path / "cdk.json").write_text(json.dumps({"context": context}))
    put("a", "installed", region="eu-west-1")
    put("b", "installed", region="us-west-2")

    def regions(*arguments):
        rows = gco.json("stacks", "addons", "status", "-ojson", *arguments, cwd=tmp_path, env={"GCO_PROJECT": None})
        return [(row["region"], row["name"]) for row in rows]

    assert regions() == [("eu-west-1", "a")]
    assert regions("-r", "us-west-2") == [("us-west-2", "b")]
    assert regions("-A") == regions("-r", "eu-west-1,us-west-2") == [("eu-west-1", "a"), ("us-west-2", "b")]


def test_watch_logs_changes_until_the_run_settles_and_the_timeline_marks_its_path(gco, put, name):
    put("base", "applied", started_at=100, finished_at=110)
    put("quick", "installed", started_at=110, finished_at=120, waited_for="base")
    put("slow", "running", "waiting for a pod", started_at=110, waited_for="base")
    with gco.start("addons", "status", "--project", name, "--watch", "--timeline") as watch:
        seen = "slow: running waiting for a pod\n" in iter(watch.stderr.readline, "")
        put("slow", "installed", started_at=110, finished_at=200, waited_for="base")
        shown = watch.communicate(timeout=60)[0]
    assert seen
    assert watch.returncode == 0
    bars = [line.split()[:3] for line in shown.splitlines() if "█" in line]
    assert bars == [["*", "base", "10s"], ["*", "slow", "1m30s"]]
