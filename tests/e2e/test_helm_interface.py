"""`gco helm` against all that Helm 3 and 4 offer."""

import functools
import re

import pytest
import yaml

from bed.commands import Command
from bed.sources import registry
from releases import config_map, write_chart

FLAG = re.compile(r"^ {2,6}(?:(-\w), )?(--[\w-]+)( [^\s\[]+(?=\s))?", re.M)


def walk(helm, gco, path=()):
    """Yields gco's answer to each command and flag in Helm's help that gco's own help lacks."""
    ours = gco(*path, "--help")
    if ours.returncode:
        yield path, ours
        return
    text = helm(*path, "--help").stdout
    for short, long, value in FLAG.findall(text.partition("\nFlags:")[2].partition("Global Flags:")[0]):
        for flag in {short, long} - {"", *re.findall(r"--?\w[\w-]*", ours.stdout)}:
            yield (*path, flag), gco(*path, flag, *(["x"] if value else []), "--help")
    for name in re.findall(r"^  (\S+)", text.partition("Available Commands:")[2].partition("\n\n")[0], re.M):
        if name != "help":
            yield from walk(helm, gco, (*path, name))


def test_every_command_and_flag_is_accepted_or_says_what_to_use(offline_gco):
    gco = functools.cache(functools.partial(offline_gco, "helm", check=False))
    answers = {asked: done for helm in ("helm", "helm3") for asked, done in walk(Command(helm), gco)}
    assert {("push",), ("repo", "index"), ("install", "-g"), ("status", "--show-desc")} <= answers.keys()
    unexplained = {
        " ".join(asked): done.stderr
        for asked, done in answers.items()
        if (done.returncode or done.stderr) and not re.search(r"is left out of gco.*\buse\b", done.stderr)
    }
    assert unexplained == {}


@pytest.mark.parametrize("api_version", ["v1", "v2"])
def test_helm_3_accepts_our_lock_and_archive_with_a_dependency_from_a_registry(offline_gco, tmp_path, api_version):
    helm3, env = Command("helm3"), {"HELM_CONFIG_HOME": tmp_path / "config", "HELM_CACHE_HOME": tmp_path / "cache"}
    with registry(tmp_path) as port:
        address = f"oci://127.0.0.1:{port}/team"
        write_chart(tmp_path / "db", config_map("db"), name="db", version="1.1.0")
        offline_gco("helm", "package", tmp_path / "db", "-d", tmp_path)
        helm3("push", tmp_path / "db-1.1.0.tgz", address, "--plain-http", env=env)

        listed = {"dependencies": [{"name": "db", "version": "^1", "repository": address}]}
        options = listed if api_version == "v2" else {"files": {"requirements.yaml": listed}}
        chart = write_chart(tmp_path / "app", config_map("app"), apiVersion=api_version, **options)
        offline_gco("helm", "package", chart, "-u", "-d", tmp_path, env=env)
        lock = chart / ("Chart.lock" if api_version == "v2" else "requirements.lock")
        assert yaml.safe_load(lock.read_text())["dependencies"][0]["version"] == "1.1.0"
        helm3("dependency", "build", chart, "--plain-http", env=env)
    rendered = helm3("template", tmp_path / "sample-1.0.0.tgz").stdout
    assert sorted(document["metadata"]["name"] for document in yaml.safe_load_all(rendered)) == ["app", "db"]
