"""The `gco helm` commands that deployment scripts run against a cluster. Real Helm gives the expected results."""

import json
import time

import pytest

from bed import wait_for
from releases import config_map, hook, job, write_chart

SEEN = config_map("seen", values="{{ toJson .Values | b64enc }}")
NOTES = {"templates/NOTES.txt": "Hello from {{ .Release.Name }}\n"}


def test_get_and_status_print_what_helm_prints(release, helm):
    release.chart(SEEN, hook(config_map("h"), "pre-install"), values={"a": {"b": 1, "c": 2}}, files=NOTES).upgrade()
    outcome = release.upgrade("--set", "a.b=7,a.c=null,password=hunter2")
    assert (outcome["version"], outcome["info"]["status"]) == (2, "deployed")
    assert outcome["chart"]["metadata"]["name"] == "sample"
    assert "hunter2" not in json.dumps(outcome)

    place = ("app", "-n", release.namespace)
    values = ("values", "values --all -o yaml", "values --revision 1 -o json", "values --revision 1 --all -o json")
    for arguments in (*values, "manifest", "notes", "hooks"):
        command = ("get", *arguments.split(), *place)
        assert release.gco("helm", *command).stdout == helm(*command).stdout, arguments

    ours, theirs = release.gco.json("helm", "status", *place, "-o", "json"), helm.json("status", *place, "-o", "json")
    for key in ("name", "namespace", "version", "config", "manifest"):
        assert ours[key] == theirs[key], key
    assert ours["info"].keys() == theirs["info"].keys() - {"resources"}
    assert "\nSTATUS: superseded\nREVISION: 1\n" in release.run("status", "--revision", "1").stdout
    assert f"RESOURCES:\n  ConfigMap/{release.namespace}/seen\n" in release.run("status").stdout

    for command in ("status absent", "get values absent", "history absent", "get manifest app --revision 9"):
        done = release.gco("helm", *command.split(), "-n", release.namespace, check=False)
        assert (done.returncode, done.stdout) == (1, "")
        assert "release: not found" in done.stderr


def test_list_and_history_choose_as_helm_does(release, helm):
    def gco(*arguments, **options):
        return release.gco("helm", "-n", release.namespace, *arguments, **options)

    release.chart(config_map("{{ .Release.Name }}"))
    for name in ("web", "app", "gone"):
        gco("install", name, release.folder)
    # Helm sorts by whole seconds, and breaks ties at random.
    installed = int(time.time())
    wait_for(lambda: time.time() >= installed + 1, "the next second")
    gco("upgrade", "app", release.folder, "--set", "a=1")
    gco("uninstall", "gone", "--keep-history")
    release.chart(config_map("Not valid"))
    assert gco("install", "broken", release.folder, check=False).returncode == 1

    for flags in ("-q", "-rq --deployed", "-q --failed --uninstalled -o json", "-qd -f ^.[ep] -m 1", "-q --superseded"):
        assert gco("list", *flags.split()).stdout == helm("list", "-n", release.namespace, *flags.split()).stdout, flags
    assert gco("list", "--pending", "--no-headers").stdout == ""
    [newest] = json.loads(gco("history", "app", "--max", "1", "-o", "json").stdout)
    assert (newest["revision"], newest["chart"], newest["chart_name"]) == (2, "sample-1.0.0", "sample")


@pytest.mark.parametrize("flag", ["--reuse-values", "--reset-then-reuse-values"])
def test_values_are_reused_as_helm_reuses_them(release, helm, flag):
    seen = config_map("{{ .Release.Name }}", values="{{ toJson .Values | b64enc }}", big="{{ .Values.big }}")
    steps = [
        ({"colour": "red", "old": 1}, ("--set", "a.b=1,a.c=2,list={x,y},big=1000000,gone=1")),
        ({"colour": "blue", "new": 1}, (flag, "--set", "a.b=3,list={z},gone=null")),
    ]
    for defaults, flags in steps:
        release.chart(seen, values=defaults).upgrade(*flags)
        helm("upgrade", "--install", "twin", release.folder, "-n", release.namespace, *flags)
    assert release.get("ConfigMap", "app")["data"] == release.get("ConfigMap", "twin")["data"]
    ours, theirs = (helm("get", "values", name, "-n", release.namespace).stdout for name in ("app", "twin"))
    assert ours == theirs

    release.upgrade(flag)
    assert release.upgrade(flag)["action"] == "unchanged"


def test_dropped_values_are_named_and_a_failed_revision_is_not_reused(release):
    release.chart(config_map("a", text="{{ .Values.text }}")).upgrade("--set", "db.password=hunter2,db.user=me,kept=1")
    release.chart(config_map("Not valid")).refused("--reuse-values", "--set", "broken=1")
    release.chart(config_map("a")).upgrade("--reuse-values=true")
    assert "broken" not in release.gco.json("helm", "get", "values", "app", "-n", release.namespace, "-o", "json")

    assert release.upgrade("--dry-run", "--reset-values")["warnings"] == []
    done = release.gco("helm", *release.upgrade_args("--set", "db.user=you,kept=2", "--debug", "-o", "json"))
    [warning] = json.loads(done.stdout)["warnings"]
    assert "set: db.password;" in warning
    assert done.stderr.count(warning) == 1
    assert "debug: cluster" in done.stderr
    assert "hunter2" not in done.stdout + done.stderr


def test_a_reused_secret_stays_masked(release, aws, name):
    aws.client("ssm").put_parameter(Name=f"/gco/{name}", Value="hunter2", Type="SecureString")
    notes = {"templates/NOTES.txt": "Log in with {{ .Values.password }}"}
    release.chart(config_map("a"), files=notes).upgrade("--set", f"password=((ssm:/gco/{name}))")
    release.chart(config_map("a", password="{{ .Values.password }}"), files=notes)
    for flags in (("--dry-run",), ()):
        assert "[redacted]" in release.gco("helm", *release.upgrade_args("--reuse-values", *flags)).stdout
    status = release.run("status", "-o", "json").stdout
    assert json.loads(status)["config"] == {"password": "[redacted]"}
    assert "hunter2" not in status
    assert "hunter2" in release.gco("helm", "get", "values", "app", "-n", release.namespace).stdout


def test_a_dry_uninstall_writes_nothing(release, audit):
    release.chart(config_map("a"), hook(config_map("bye"), "pre-delete")).upgrade()
    mark = audit.mark()
    [plan] = json.loads(release.run("uninstall", "--dry-run", "-o", "json").stdout)
    assert [(change["action"], change["object"]["name"]) for change in plan["changes"]] == [("deleted", "a")]
    assert (plan["uninstalled"], len(plan["hooks"])) == (False, 1)
    assert audit.writes(since=mark, namespace=release.namespace) == []


def test_a_failed_test_fails_the_command(release, helm):
    release.chart(hook(config_map("good"), "test"), hook(job("bad", {"exit-code": "1"}), "test", weight=1)).upgrade()
    passed = release.run("test", "--filter", "!name=bad").stdout
    assert "TEST SUITE:     good\n" in passed
    assert "Phase:          Succeeded" in passed
    failed = release.run("test", check=False)
    assert failed.returncode == 1
    assert "Phase:          Failed" in failed.stdout
    assert "Phase:          Failed" in helm("status", "app", "-n", release.namespace).stdout


def test_a_named_repository_serves_an_install(gco, charts, namespace, name, tmp_path):
    env = {"HELM_CONFIG_HOME": tmp_path / "config", "HELM_CACHE_HOME": tmp_path / "cache"}
    charts.add(write_chart(tmp_path / "chart", config_map("a"), name=name))
    gco("helm", "repo", "add", "team", charts.url, env=env)
    flags = ("--atomic=false", "--create-namespace=true", "--cleanup-on-fail", "-o", "json")
    done = gco("helm", "--namespace", namespace, "upgrade", "-i", "app", f"team/{name}", *flags, env=env)
    assert json.loads(done.stdout)["chart_name"] == name
    assert "--cleanup-on-fail is left out" in done.stderr
