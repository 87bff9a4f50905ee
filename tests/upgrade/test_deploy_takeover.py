"""`gco deploy` takes over the stacks that the released commit's `make deploy` made."""

import shutil
import sys
from pathlib import Path

import released
from bed import paths
from bed.commands import Command
from deploying import greeting
from released.watching import Watch

pytest_plugins = ["deploying"]


def released_checkout(root: Path, bed) -> Command:
    """Its scripts/deploy, beside a release of its debug build."""
    shutil.copytree(released.TREE / "scripts", root / "scripts")
    release = root / "dist/release"
    release.mkdir(parents=True)
    stage = "import dist, pathlib, sys; dist.stage(pathlib.Path(sys.argv[1]), 'x86_64')"
    Command(Path(sys.executable))("-c", stage, release, env={"PYTHONPATH": released.TREE / "scripts"})
    (release / "functions").symlink_to(released.TREE / "target/functions")
    (release / "gco").symlink_to(released.BINARIES / "gco")
    script = Command(root / "scripts/deploy", bed)
    script.env["TOOLS"] = str(paths.TOOLS)
    return script


def test_nothing_is_reinstalled_and_the_run_from_before_can_be_restored(team, eks_clusters, bed, tmp_path):
    cluster = eks_clusters("main", team.region)
    shutil.rmtree(team.folder)
    Command(released.BINARIES / "gco")("init", team.folder)
    settings = {"CLUSTER": "main", "BUNDLE": team.folder, "ADDONS_PARAMS": "ValidationTimeout=5s"}
    settings |= dict.fromkeys(["AWS_REGION", "AWS_DEFAULT_REGION"], team.region)
    released_checkout(tmp_path / "checkout", bed)(env=settings, timeout=900)
    team.gco("addons", "status", "--watch")
    before = team.stacks()
    assert "Version" not in before["gco-provider"]["outputs"]

    watch = Watch(cluster.kube, cluster.audit)
    with watch.untouched("hello"):
        assert team.json("deploy", "--cluster", "main", "--yes")[0]["outcome"] in ("unchanged", "deployed")
        # A run of the new functions, with the cluster now named by an environment.
        team.edit("version: 1\n", "version: 1\nenvironments: {prod: {cluster: main}}\n")
        [result] = team.json("deploy", "--yes")
    after = team.stacks()
    assert (result["project"], result["outcome"]) == ("gco", "deployed") and after["gco-provider"]["outputs"]["Version"]
    assert {name: each["StackId"] for name, each in after.items()} == {
        name: each["StackId"] for name, each in before.items()
    }
    assert after["gco-addons"]["parameters"]["ValidationTimeout"] == "5s"

    first = team.json("addons", "history")[-1]
    assert (first["run"], first["outcome"]) == (1, "succeeded")
    team.edit("Hello from gco", "Edited")
    team("deploy", "--yes")
    team("addons", "rollback", "1", "--yes")
    assert greeting(cluster.kube) == "Hello from gco"
    team("destroy", "--yes")
    assert list(team.stacks()) == ["aws-sam-cli-managed-default"]
