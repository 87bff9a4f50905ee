"""What must not be printed: secrets in plans, values in errors, and escape sequences on a terminal."""

import base64
import contextlib
import json
import os
import re

import pytest

from releases import config_map, deployment
from rendering import write_chart

HIDDEN = "hush"


def on_a_terminal(gco, *arguments, **options):
    screen, terminal = os.openpty()
    env = {"TERM": "xterm", "NO_COLOR": None}
    process = gco.start(*arguments, env=env, stdout=terminal, stderr=terminal, **options)
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError):
        while chunk := os.read(screen, 65536):
            shown += chunk
    os.close(screen)
    process.wait()
    return shown.decode().replace("\r\n", "\n")


def test_a_chart_cannot_steer_the_terminal(gco, helm, release, tmp_path):
    hostile = "<\x1b]52;c;eA==\x07\x1b[2J\x1b[8m\x9b1A\rB\x08\u202e>"
    literal = json.dumps(hostile)
    # The API server refuses to apply an object with a C1 control.
    stored = hostile.replace("\x9b", "")
    notes = {"templates/NOTES.txt": f"{{{{ {literal} }}}}"}
    template = (
        f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\ndata: {{a: {json.dumps(stored)}, b: '<\u202e>'}}\n"
    )
    release.chart(template, files=notes, appVersion=hostile)
    failing = write_chart(tmp_path / "failing", {"templates/a.yaml": f"{{{{ fail {literal} }}}}"})
    (tmp_path / "charts.yaml").write_text("version: 1\ncharts: {failing: {chart: ./failing}}")
    commands = [
        ("helm", *release.upgrade_args("--dry-run", "-o", "json")),
        ("helm", *release.upgrade_args()),
        ("helm", "list", "-n", release.namespace),
        ("helm", "history", "app", "-n", release.namespace, "-o", "yaml"),
        ("helm", "template", release.folder),
        ("helm", "template", failing),
        ("addons", "check"),
    ]
    screens = [on_a_terminal(gco, *command, cwd=tmp_path) for command in commands]
    for command, screen in zip(commands, screens, strict=True):
        assert "<" in screen, command
        plain = re.sub(r"\x1b\[(0|1|2|3[1-6])m", "", screen)
        assert not re.search("[\0-\x08\x0b-\x1f\x7f-\x9f\u202e]", plain), (command, screen)
    assert "\x1b[32mdeployed\x1b[0m" in screens[2]
    assert stored in [field["after"] for field in json.loads(screens[0])["changes"][0]["fields"]]
    piped = gco("helm", "template", release.folder, text=False).stdout
    assert piped == helm("template", release.folder, text=False).stdout


@pytest.mark.parametrize(
    ("template", "value", "cause"),
    [
        ("a: 1\nb: {{ .Values.a }}", "*hush", "line 2, column 4: unknown anchor"),
        ("a: {{ .Values.a }}", "&hush [*hush]", "line 1, column 11: an anchor's value contains itself"),
        ("a: {{ tpl .Values.a . }}", "p{{hush}}", 'function "..." not defined'),
        ("a: {{ tpl .Values.a . }}", "p{{ 1hush }}", "bad number syntax"),
        ("a: {{ tpl .Values.a . }}", '{{ index "hush" 9 }}', "index out of range"),
        ('a: {{ regexFind .Values.a "" }}', "hush(", "missing closing )"),
        ('a: {{ semverCompare .Values.a "1" }}', "hush", "improper constraint"),
    ],
)
def test_a_render_error_gives_the_place_and_cause_but_no_value(offline_gco, tmp_path, template, value, cause):
    chart = write_chart(tmp_path, {"templates/a.yaml": template})
    said = offline_gco("helm", "template", chart, "--set-literal", f"a={value}", check=False).stderr
    assert "app/templates/a.yaml" in said and cause in said and HIDDEN not in said, said


USES = {
    "url": "db://app:{{ .Values.a }}@db",
    "encoded": '{{ printf "user:%s" .Values.a | b64enc }}',
    "file": "one\npassword={{ .Values.a }}\ntag={{ .Values.tag }}\n",
}


@pytest.fixture
def put(aws, name):
    """Stores a secret, and returns a reference to it."""

    def store(text):
        aws.client("ssm").put_parameter(Name=f"/gco/{name}", Value=text, Type="SecureString", Overwrite=True)
        return f"((ssm:/gco/{name}))"

    return store


def assert_masked(text):
    words = re.findall(r"[A-Za-z0-9+/]{4,}", text)
    decoded = b" ".join(base64.b64decode(word[: len(word) // 4 * 4]) for word in words)
    assert "[redacted]" in text and HIDDEN not in text and HIDDEN.encode() not in decoded, text


def test_a_dry_run_masks_the_live_side_of_a_secret(release, helm, kubectl, put):
    workload = deployment("app")
    workload["spec"]["replicas"] = 0
    workload["spec"]["template"]["spec"]["containers"][0]["args"] = ["-v", "--password={{ .Values.a }}"]
    settings = json.dumps(config_map("settings", **USES)).replace('\\"', '"')
    release.chart(workload, settings, values={"a": "default", "tag": "old"})

    def dry_run(*flags):
        for output in ["json", "table"]:
            shown = release.gco("helm", *release.upgrade_args("--dry-run", "-o", output, *flags)).stdout
            assert_masked(shown)
        return shown

    # Helm's record does not say which values are secret.
    helm(*release.upgrade_args("--set", "a=hush-by-helm"))
    flags = ("--set", f"a={put('hush-first')}")
    dry_run(*flags)
    release.upgrade(*flags)

    put("hush-second")
    shown = dry_run(*flags, "--set", "tag=new")
    assert "tag=old" in shown and "tag=new" in shown
    assert "db://app:plain@db" in dry_run("--set", "a=plain")
    assert "db://app:default@db" in dry_run("--reset-values")

    release.upgrade(*flags)
    release.run("rollback")
    dry_run("--set", "a=plain")

    release.upgrade(*flags)
    kubectl("patch", "configmap", "settings", "-n", release.namespace, "-p", '{"data": {"url": "hush-by-hand"}}')
    dry_run(*flags)


def test_a_value_stays_secret_once_its_reference_and_revision_are_gone(release, put):
    workload = deployment("app")
    workload["spec"]["replicas"] = 0
    mounts = [{"name": "{{ .Values.a }}", "mountPath": "/a"}]
    release.chart(config_map("settings", a="{{ .Values.a }}")).upgrade("--set", f"a={put('hush-first')}")
    for revision in (2, 3):
        release.upgrade("--set", f"a=hush-first,revision={revision}", "--history-max", "1")
    assert "1" not in [secret["metadata"]["labels"]["version"] for secret in release.secrets()]
    assert_masked(release.gco("helm", *release.upgrade_args("--dry-run", "--set", "a=plain")).stdout)

    # The API server quotes a volume that it cannot find.
    workload["spec"]["template"]["spec"]["containers"][0]["volumeMounts"] = mounts
    assert_masked(release.chart(workload).refused("--set", f"a={put('hush-second')}"))
    assert_masked(release.run("history", "-o", "json").stdout)


def test_a_plan_masks_a_secret_in_an_object_that_leaves_its_chart(gco, namespace, put, tmp_path):
    def run(command, *flags, **options):
        return gco("addons", command, "--local", "--project", namespace, *flags, cwd=tmp_path, **options).stdout

    template = tmp_path / "app/templates/a.yaml"
    write_chart(tmp_path / "app", {"templates/a.yaml": json.dumps(config_map("moving", a="{{ .Values.a }}"))})
    entry = {"chart": "./app", "namespace": namespace, "values": {"a": put("hush-first")}}
    (tmp_path / "charts.yaml").write_text(json.dumps({"version": 1, "charts": {"app": entry}}))
    run("install", "--yes")
    try:
        put("hush-second")
        assert_masked(run("plan", check=False))

        template.unlink()
        moved = config_map("moving", a="plain")
        moved["metadata"]["namespace"] = namespace
        (tmp_path / "manifests").mkdir()
        (tmp_path / "manifests/a.json").write_text(json.dumps(moved))
        assert_masked(run("plan", "-o", "json", check=False))
    finally:
        run("uninstall", "--yes")
