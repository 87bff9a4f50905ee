"""Lists of kubeconfigs, with kubectl as the judge."""

import base64
import json
from pathlib import Path

import pytest
import yaml

from rendering import write_chart

SECRET = "s3cr3t-t0ken"


def named(kind, name, **fields):
    return {f"{kind}s": [{"name": name, kind: fields}]}


def context(namespace, name="here"):
    return named("context", name, cluster="bed", user="me", namespace=namespace)


@pytest.fixture
def files(gco, kubectl, namespace, tmp_path):
    """Kubeconfigs by name. Each is in a folder of its own, with the files that it names beside it."""
    bed = yaml.safe_load(Path(gco.env["KUBECONFIG"]).read_text())
    server, admin = bed["clusters"][0]["cluster"], bed["users"][0]["user"]
    kubectl(
        "create", "rolebinding", "a", "--clusterrole=admin", f"--serviceaccount={namespace}:default", "-n", namespace
    )
    token = kubectl("create", "token", "default", "-n", namespace).stdout.strip()
    version = "client.authentication.k8s.io/v1beta1"
    credential = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}})
    beside = {
        "ca.pem": base64.b64decode(server["certificate-authority-data"]),
        "me.crt": base64.b64decode(admin["client-certificate-data"]),
        "me.key": base64.b64decode(admin["client-key-data"]),
        "token": f"{token}\n".encode(),
        "login": f"#!/bin/sh\necho '{credential}'\n".encode(),
        "fail": f"#!/bin/sh\necho {SECRET}\nexit $1\n".encode(),
    }
    cluster, user, current = (
        named("cluster", "bed", **server),
        named("user", "me", **admin),
        {"current-context": "here"},
    )
    whole = {"apiVersion": "v1", "kind": "Config", **cluster, **user, **context(namespace), **current}

    def plugin(command, *args):
        env = [{"name": "KEY", "value": SECRET}]
        return named("user", "me", exec={"apiVersion": version, "command": command, "args": args or None, "env": env})

    contents = {
        "whole": whole,
        "empty": b"",
        "comment": b"# nothing\n",
        "bare": {"clusters": None, "users": [], "contexts": None, "current-context": "", "preferences": None},
        "cluster": cluster,
        "user": user,
        "context": context(namespace),
        "current": current,
        "elsewhere": context("absent-namespace", "there") | {"current-context": "there"},
        "shadow": context("absent-namespace"),
        "hollow": {"contexts": [{"name": "other", "context": None}], "users": [{"name": "other"}]},
        "stranger": named("user", "me", token=SECRET),
        "unset": named("user", "me", **admin, token="", tokenFile=None, exec=None, username=""),
        "ca-file": named("cluster", "bed", server=server["server"], **{"certificate-authority": "ca.pem"}),
        "no-scheme": named("cluster", "bed", **server | {"server": server["server"].removeprefix("https://")}),
        "key-files": named("user", "me", **{"client-certificate": "me.crt", "client-key": "../key-files/me.key"}),
        "token-file": named("user", "me", tokenFile="token"),
        "plugin": plugin("./login"),
        "utf-16": yaml.safe_dump(whole).replace("\n", "\r\n").encode("utf-16"),
        "bom": yaml.safe_dump(whole).encode("utf-8-sig"),
        "twice": {"users": user["users"] * 2},
        "broken": f"users:\n- name: me\n  user: {{token: *{SECRET}}}\n".encode(),
        "mistyped": named("user", "me", **{"as-groups": SECRET}),
        "text": SECRET.encode(),
        "pod": {"apiVersion": "v1", "kind": "Pod"},
        "lost-key": named("user", "me", **{"client-certificate": "me.crt", "client-key": "absent"}),
        "failing": plugin("./fail", "1"),
        "babbling": plugin("./fail", "0"),
    }
    for name, content in contents.items():
        (tmp_path / name).mkdir()
        text = content if isinstance(content, bytes) else json.dumps(content).encode()
        (tmp_path / name / "config").write_bytes(text)
        for other, data in beside.items():
            if other.encode() in text and name not in ("whole", "bom"):
                (tmp_path / name / other).write_bytes(data)
                (tmp_path / name / other).chmod(0o700)
    return lambda names: {"KUBECONFIG": ":".join(name and f"{name}/config" for name in names.split(":"))}


WORKING = [
    ":absent:empty::comment:bare:hollow:whole:whole:",
    "current:context:user:cluster",
    "whole:elsewhere:shadow:stranger",
    "unset:ca-file:whole",
    "key-files:whole",
    "token-file:whole",
    "plugin:whole",
    "utf-16",
    "bom",
]
# Each with the file that is at fault.
REFUSED = ["whole:twice", "whole:broken", "whole:mistyped", "whole:text", "whole:pod"]
REFUSED_WHEN_USED = ["no-scheme:whole", "lost-key:whole", "failing:whole", "babbling:whole"]


def test_lists_merge_as_in_kubectl(gco, kubectl, release, namespace, files, tmp_path):
    release.chart().upgrade()
    chart = write_chart(tmp_path / "show", {"templates/a.yaml": "namespace: {{ .Release.Namespace }}"})
    for names in WORKING:
        options = {"env": files(names), "cwd": tmp_path}
        assert kubectl("get", "secrets", "-o", "name", **options).stdout == "secret/sh.helm.release.v1.app.v1\n", names
        assert [found["namespace"] for found in gco.json("helm", "list", "-o", "json", **options)] == [namespace], names
    for names in [WORKING[0], "elsewhere:whole", "shadow:whole"]:
        options = {"env": files(names), "cwd": tmp_path}
        expected = kubectl("config", "view", "--minify", "-o", "jsonpath={..namespace}", **options).stdout
        assert f"namespace: {expected}\n" in gco("helm", "template", chart, **options).stdout, names
    (tmp_path / "charts.yaml").write_text("version: 1\ncharts: {}")
    gco("addons", "plan", "--local", "--project", namespace, env=files(WORKING[1]), cwd=tmp_path)


def test_a_bad_kubeconfig_is_named_but_never_quoted(gco, kubectl, files, tmp_path):
    for names in REFUSED + REFUSED_WHEN_USED:
        options = {"env": files(names), "cwd": tmp_path, "check": False}
        assert kubectl("get", "--raw", "/api", **options).returncode == 1, names
        done = gco("helm", "list", **options)
        [faulty] = set(names.split(":")) - {"whole"}
        assert done.returncode == 1 and f"{faulty}/config" in done.stderr, names + done.stderr
        assert SECRET not in done.stderr

    # Neither a list with no usable file nor a mistyped flag may fall back on the cluster in the home folder.
    (tmp_path / ".kube").mkdir()
    (tmp_path / ".kube/config").write_bytes((tmp_path / "whole/config").read_bytes())
    gco("helm", "list", env={"HOME": tmp_path, "KUBECONFIG": ""})
    for flags, listed, message in [
        ([], ":", "no current context"),
        ([], "absent", "absent (missing)"),
        (["--kubeconfig", "absent"], "", "kubeconfig absent"),
        (["--kube-context", "other"], "", 'no context "other"'),
    ]:
        done = gco("helm", "list", *flags, env={"HOME": tmp_path, "KUBECONFIG": listed}, cwd=tmp_path, check=False)
        assert done.returncode == 1 and message in done.stderr, done.stderr
