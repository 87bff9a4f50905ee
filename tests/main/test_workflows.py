"""The workflows' own scripts, run with bash. Fakes stand in for GitHub and for gco."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
import yaml

from bed import paths

RELEASE = paths.ROOT / ".github/workflows/release.yml"
EXAMPLE = paths.ROOT / "examples/github/addons.yml"
ARCHITECTURES = ("x86_64", "arm64")
CDK_PACKAGES = ["gco-cdk-1.2.3.tgz", "gco_cdk-1.2.3-py3-none-any.whl"]
BOT = {"login": "github-actions[bot]"}
HOSTILE = "$(touch ran) `touch ran` '; touch ran; \" ${HOME} ${{ github.token }} \\n %s *\nEOF\n@plan.md é\n\n"

# Keeps GitHub's side in github.json. The real gh has jq built in.
GH = """
import json, os, pathlib, subprocess, sys
store, words = pathlib.Path(os.environ["FAKES"], "github.json"), sys.argv[1:]
state = json.loads(store.read_text())
after = lambda flag: words[words.index(flag) + 1]
if "--jq" in words:
    if state.get("down"):
        sys.exit("HTTP 502")
    items = state[words[2].rpartition("/")[2]]
    # One item to a page.
    for item in items if "--paginate" in words else items[:1]:
        subprocess.run([os.environ["JQ"], "-r", after("--jq")], input=json.dumps([item]).encode(), check=True)
elif words[0] == "api":
    body = pathlib.Path(after("--field").removeprefix("body=@")).read_text()
    if after("--method") == "POST":
        assert words[4] == "repos/team/addons/issues/7/comments"
        state["comments"].append({"id": len(state["comments"]), "user": {"login": "github-actions[bot]"}, "body": body})
    else:
        state["comments"][int(words[4].removeprefix("repos/team/addons/issues/comments/"))]["body"] = body
elif words[1] == "create":
    state["releases"].append({"tag_name": words[2], "draft": "--draft" in words, "files": []})
else:
    [release] = [each for each in state["releases"] if each["tag_name"] == words[2]]
    if words[1] == "upload":
        assert "--clobber" in words or not release["files"]
        release["files"] = sorted(word for word in words if os.path.isfile(word))
    elif "--draft=false" in words:
        release["draft"] = False
store.write_text(json.dumps(state))
"""
CURL = """
import os, shutil, sys
name = sys.argv[-1].removeprefix("https://github.com/makers/gco/releases/download/v1.2.3/")
shutil.copy(os.path.join(os.environ["ASSETS"], name), sys.argv[sys.argv.index("--output") + 1])
"""
GCO = """
import os, sys
assert sys.argv[1:] == ["addons", "plan", "--catalog", ".", "--env", os.environ["ENVIRONMENT"], "-o", "markdown"]
sys.stdout.write(os.environ["PLAN"])
sys.exit(int(os.environ["STATUS"]))
"""


def jobs(workflow: Path) -> dict:
    return yaml.safe_load(workflow.read_text())["jobs"]


class Runner:
    def __init__(self, folder: Path):
        self.work, self.fakes, self.temp = (folder / name for name in ("work", "fakes", "temp"))
        for made in (self.work, self.fakes, self.temp):
            made.mkdir()
        for name, code in {"gh": GH, "curl": CURL, "gco": GCO}.items():
            (self.fakes / name).write_text(f"#!{sys.executable} -S{code}")
            (self.fakes / name).chmod(0o755)
        self.given()

    def given(self, **state) -> None:
        (self.fakes / "github.json").write_text(json.dumps({"releases": [], "comments": [], **state}))

    def github(self, kind: str) -> list[dict]:
        return json.loads((self.fakes / "github.json").read_text())[kind]

    def passes(self, workflow: Path, job: str, step: str, **env: str) -> bool:
        [script] = [each["run"] for each in jobs(workflow)[job]["steps"] if each.get("name") == step]
        env = {
            "PATH": f"{self.fakes}:{os.environ['PATH']}",
            "FAKES": str(self.fakes),
            "JQ": str(paths.tool("jq")),
            "RUNNER_TEMP": str(self.temp),
            "GITHUB_PATH": str(self.temp / "path"),
            "GITHUB_REPOSITORY": "team/addons",
            **env,
        }
        # As GitHub runs `shell: bash`.
        bash = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script]
        return subprocess.run(bash, cwd=self.work, env=env, stdin=subprocess.DEVNULL, timeout=60).returncode == 0

    def build(self) -> None:
        for architecture in ARCHITECTURES:
            with tarfile.open(self.work / f"gco-1.2.3-{architecture}.tar.gz", "w:gz") as tarball:
                tarball.add(self.fakes / "gco", f"gco-1.2.3-{architecture}/gco")
        for package in CDK_PACKAGES:
            (self.work / package).touch()
        assert self.passes(RELEASE, "publish", "Write the checksums", TAG="v1.2.3")

    def publish(self) -> bool:
        return self.passes(RELEASE, "publish", "Publish", TAG="v1.2.3", GH_REPO="makers/gco")

    def install(self, job: str = "plan", architecture: str = "x86_64") -> bool:
        release = {"GCO_REPOSITORY": "makers/gco", "GCO_VERSION": "1.2.3", "GCO_ARCH": architecture}
        return self.passes(EXAMPLE, job, "Install gco", ASSETS=str(self.work), **release)

    def plan(self, text: str, status: int, environment: str = "dev") -> bool:
        passed = self.passes(EXAMPLE, "plan", "Plan", ENVIRONMENT=environment, PLAN=text, STATUS=str(status))
        assert self.passes(EXAMPLE, "plan", "Comment", ENVIRONMENT=environment, PULL_REQUEST="7")
        return passed


@pytest.fixture
def runner(tmp_path: Path) -> Runner:
    return Runner(tmp_path)


@pytest.mark.parametrize("workflow", [RELEASE, EXAMPLE], ids=lambda path: path.name)
def test_no_expression_is_pasted_into_a_script(workflow):
    steps = [step for job in jobs(workflow).values() for step in job["steps"]]
    assert [step for step in steps if "${{" in step.get("run", "")] == []


def test_the_tag_must_be_the_workspace_version(runner):
    def accepts(tag):
        return runner.passes(RELEASE, "build", "Compare the tag with the version", TAG=tag)

    manifest = '[workspace.package]\nversion = "1.2.3"\n\n[workspace.dependencies.other]\nversion = "1.2.4"\n'
    (runner.work / "Cargo.toml").write_text(manifest)
    assert [accepts(tag) for tag in ("v1.2.3", "v1.2.4", "v1.2.30")] == [True, False, False]
    # The example pins this checkout's version, which the script must find in the real file too.
    shutil.copy(paths.ROOT / "Cargo.toml", runner.work)
    assert accepts(f"v{yaml.safe_load(EXAMPLE.read_text())['env']['GCO_VERSION']}")


@pytest.mark.parametrize("missing", ["gco-1.2.3-arm64.tar.gz", *CDK_PACKAGES])
def test_a_release_needs_every_file(runner, missing):
    runner.build()
    (runner.work / missing).unlink()
    assert not runner.passes(RELEASE, "publish", "Write the checksums", TAG="v1.2.3")


def test_publishing_again_finishes_a_draft_and_spares_a_published_release(runner):
    runner.build()
    older = {"tag_name": "v1.2.2", "draft": False, "files": []}
    files = ["SHA256SUMS", "gco-1.2.3-arm64.tar.gz", "gco-1.2.3-x86_64.tar.gz", *CDK_PACKAGES]
    done = {"tag_name": "v1.2.3", "draft": False, "files": files}
    first = {**done, "files": ["the first build"]}
    for before, after in (([], done), ([{**first, "draft": True}], done), ([first], first)):
        runner.given(releases=[older, *before])
        assert runner.publish()
        assert runner.github("releases") == [older, after]
    runner.given(releases=[first], down=True)
    assert not runner.publish()
    assert runner.github("releases") == [first]


@pytest.mark.parametrize(("job", "architecture"), [("plan", "x86_64"), ("deploy", "arm64")])
def test_the_example_installs_what_the_release_publishes(runner, job, architecture):
    runner.build()
    assert runner.install(job, architecture)
    folder = Path((runner.temp / "path").read_text().strip())
    assert folder.name == f"gco-1.2.3-{architecture}" and os.access(folder / "gco", os.X_OK)


def test_a_changed_or_unlisted_tarball_is_refused(runner):
    runner.build()
    shutil.copy(runner.work / "gco-1.2.3-arm64.tar.gz", runner.work / "gco-1.2.3-x86_64.tar.gz")
    assert not runner.install()
    sums = runner.work / "SHA256SUMS"
    sums.write_text(sums.read_text().replace("x86_64", "other"))
    assert not runner.install()
    assert not list(runner.temp.rglob("gco")) and not (runner.temp / "path").exists()


@pytest.mark.parametrize(
    ("text", "status", "passes"),
    # A usage error also exits with 2, but writes no plan.
    [
        ("Same", 0, True),
        ("Changes", 2, True),
        ("Broken", 1, False),
        ("Cut", 137, False),
        ("", 1, False),
        ("", 2, False),
    ],
)
def test_only_an_error_fails_a_plan_and_each_result_is_posted(runner, text, status, passes):
    assert runner.plan(text, status) == passes
    [comment] = runner.github("comments")
    assert (text or "could not begin") in comment["body"]


def test_each_environment_has_one_comment_that_holds_its_latest_plan_unchanged(runner):
    quoted = {"id": 0, "user": {"login": "someone"}, "body": "<!-- gco plan: dev -->\n\nA copy"}
    runner.given(comments=[quoted])
    longest = HOSTILE.rjust(65_000, "x")
    for environment, text in (("dev-2", HOSTILE), ("dev", "First"), ("dev", longest)):
        assert runner.plan(text, 2, environment)
    assert runner.github("comments") == [
        quoted,
        {"id": 1, "user": BOT, "body": f"<!-- gco plan: dev-2 -->\n\n{HOSTILE}"},
        {"id": 2, "user": BOT, "body": f"<!-- gco plan: dev -->\n\n{longest}"},
    ]
    assert not (runner.work / "ran").exists()
