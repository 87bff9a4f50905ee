"""The examples of templates/examples, README.md and docs/, as they are printed. tests/examples.py finds the latter."""

import contextlib
import dataclasses
import json
import os
import pty
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

import checkout
import examples
import templates
from bed import paths
from bed.aws import Aws
from bed.charts import Charts
from bed.clusters import Eks
from bed.commands import Command
from bed.stacks import Stacks
from bed.web import Server

# The docs use the default names of stacks and projects, which are free in a region of their own.
REGION, CLUSTER = "eu-north-1", "my-cluster"
SHIPPED = yaml.safe_load((paths.ROOT / "charts.yaml").read_text())["charts"]
# Stands in for a public chart, and shows the values that it got.
STAND_IN = {
    "templates/values.yaml": """
apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ .Release.Name }}"}
data: {values: {{ toJson .Values | quote }}}
"""
}
COREDNS = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: coredns, namespace: kube-system}
spec:
  selector: {matchLabels: {k8s-app: kube-dns}}
  template:
    metadata: {labels: {k8s-app: kube-dns}}
    spec: {containers: [{name: coredns, image: coredns}]}
"""
PRELUDE = """
set -eo pipefail
# The debug build stands in for the release, and is built already.
make() { command make MAKE=true "$@"; }
cargo() { [ "$1" = install ]; }
"""


@pytest.fixture(scope="module")
def mirror(bed, tmp_path_factory):
    """A chart server of its own, so that no stand-in hides a real chart from another test."""
    charts = Charts(dataclasses.replace(bed, dir=tmp_path_factory.mktemp("mirror"), corpus=None))
    with contextlib.closing(Server(charts.respond)) as server:
        charts.url = server.url
        yield charts


class Region(Aws):
    def client(self, service, region=None):
        return super().client(service, REGION)


@pytest.fixture(scope="module")
def region(bed, aws):
    aws.control("/_bed/eks/clusters", {"name": CLUSTER, "region": REGION})
    stacks = Stacks(bed, Region(bed))
    yield stacks
    if provider := stacks.find("gco-provider"):
        provider.delete()


@pytest.fixture
def shell(bed, region, tmp_path):
    """Runs a script in the top folder of a checkout, on a terminal that answers every question with yes."""
    root = checkout.with_release(tmp_path / "checkout")
    shutil.copy(paths.ROOT / "Makefile", root)
    bash = checkout.script(root, "deploy", bed)
    bash.path = Path(shutil.which("bash"))
    settings = dict.fromkeys(["GCO_PROJECT", "CLUSTER", "MAKEFLAGS", "MAKELEVEL"])
    settings |= {"AWS_REGION": REGION, "AWS_DEFAULT_REGION": REGION, "CLUSTER_NAME": CLUSTER}

    settings["PATH"] = f"{root}/dist:{bash.env['PATH']}"

    def run(script, **env):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, b"y\n" * 10)
        try:
            streams = {
                "stdin": terminal,
                "capture_output": False,
                "stdout": subprocess.PIPE,
                "stderr": subprocess.STDOUT,
            }
            return bash("-c", PRELUDE + script, env=settings | env, cwd=root, timeout=900, **streams).stdout
        finally:
            os.close(keyboard), os.close(terminal)

    run.root = root
    yield run
    for name in ("gco-addons", "hello-addons"):
        if stack := region.find(name):
            stack.delete()


def parameters(stack):
    return {each["ParameterKey"]: each["ParameterValue"] for each in stack.describe()["Parameters"]}


def test_the_templates_run_with_their_defaults(bed, provider, stacks, aws, kube, charts, name):
    files = {path.stem: path for path in paths.ROOT.glob("templates/examples/*")}
    # What the examples find on EKS, or tell the user to make.
    kube.apply(COREDNS)
    aws.client("secretsmanager").create_secret(Name="gco/web", SecretString='{"password": "s3cret"}')
    defaults = templates.load("templates/examples/helm-chart.yaml")["Parameters"]
    charts.add_files(defaults["Chart"]["Default"], defaults["Version"]["Default"], STAND_IN)
    function = aws.client("lambda").get_function_configuration(FunctionName=provider.function("kubectl-provider"))
    assert charts.url in function["Environment"]["Variables"].values(), "without the mirror, it would leave loopback"

    def annotations():
        return kube.get("Deployment", "coredns", "kube-system")["spec"]["template"]["metadata"].get("annotations")

    try:
        # By name, so manifest.yaml makes the Service that object-value.yaml reads.
        made = {
            example: stacks.create(f"{name}-{example}", files[example], {"ClusterName": bed.cluster_name})
            for example in sorted(files)
        }
        assert made["helm-chart"].outputs == {"Revision": "1"}
        assert kube.get("ConfigMap", "metrics-server", "metrics")["data"] == {"values": '{"replicas":2}'}
        assert kube.get("Secret", "web", "web")["data"] == {"PASSWORD": "czNjcmV0"}
        assert made["object-value"].outputs == {"Address": kube.get("Service", "web", "web")["spec"]["clusterIP"]}
        assert annotations() == {"karpenter.sh/do-not-disrupt": "true"}
        for stack in reversed(made.values()):
            stack.delete()
        assert not (annotations() or kube.get("Namespace", "web") or kube.get("ConfigMap", "metrics-server", "metrics"))
    finally:
        kube.delete("Deployment", "coredns", "kube-system")
        kube.delete("Namespace", "metrics")
        aws.client("secretsmanager").delete_secret(SecretId="gco/web", ForceDeleteWithoutRecovery=True)


def steady(line):
    """Without what differs from one run or bed to the next."""
    line = re.sub(r"\b[\d.]+s\b|127\.0\.0\.1:\d+", "", line.replace(REGION, "us-east-1"))
    return " ".join(line.split())


def test_the_walk_through_prints_what_it_shows(shell, region, kube):
    commands = [command for block in examples.blocks("walk-through") for command in block.commands()]
    # A plan that finds changes exits with 2.
    lines = [f"{command} || [ $? = 2 ]" if " plan" in command else command for command, _ in commands]
    outputs = shell("\necho @@@\n".join(lines)).split("@@@\n")
    for (command, shown), output in zip(commands, outputs, strict=True):
        printed = map(steady, output.splitlines())
        assert [line for line in shown if line.strip(". ") and steady(line) not in printed] == [], command + output
    assert not region.find("hello-addons") and not kube.get("Namespace", "hello")

    [excerpt] = [block.data for block in examples.blocks("catalog") if block.page == examples.WALK_THROUGH]
    starter = yaml.safe_load((paths.ROOT / "crates/cli/starter/charts.yaml").read_text())
    assert excerpt["charts"].items() <= starter["charts"].items()


@pytest.mark.long
def test_the_tarball_deploys_and_sam_goes_on_with_its_stacks(shell, region, kube):
    shell(f"cd dist/release\n{examples.text_of('tarball')}gco init path/to/my-addons")
    script = f"cd dist/release\n{examples.text_of('sam')}{examples.text_of('quoting')}gco addons status --watch"
    shell(script, BUCKET=region.find("gco-provider").outputs["StateBucket"])
    assert parameters(region.find("gco-addons"))["DeploymentTimestamp"] == "second try"
    assert kube.get("ConfigMap", "hello", "hello")["data"] == {"index.html": "Good morning"}


@pytest.mark.long
def test_the_first_commands_deploy_and_destroy(shell, region):
    assert "8 of 8 healthy" in shell(examples.text_of("deploy and destroy"))
    assert not region.find("gco-addons") and not region.find("gco-provider")


@pytest.mark.long
def test_make_deploy_installs_shipped_charts(shell, region, mirror, kube):
    for chart in ("keda", "cert-manager"):
        mirror.add_files(chart, SHIPPED[chart]["version"], STAND_IN)
    shell(examples.text_of("shipped deploy").splitlines()[0], ADDONS_PARAMS=f"Mirror={mirror.url}")
    assert kube.get("ConfigMap", "keda", "keda") and kube.get("ConfigMap", "cert-manager", "cert-manager")
    region.find("gco-addons").delete()
    for chart in ("keda", "cert-manager"):
        kube.delete("Namespace", chart)


def test_make_deploy_installs_a_bundle_with_more_parameters(shell, region, kube):
    shell(f"gco init path/to/my-addons\n{examples.text_of('own deploy')}gco addons status --watch")
    assert parameters(region.find("gco-addons"))["DeploymentTimestamp"] == "second try"
    assert kube.get("ConfigMap", "hello", "hello")["data"] == {"index.html": "Good morning"}


def test_the_local_commands_install(shell, kube, name):
    script = re.sub(r"(gco addons plan .*)", r"\1 || [ $? = 2 ]", examples.text_of("local install"))
    # This plan must find nothing to do.
    output = shell(script + examples.text_of("local plan") + "gco addons uninstall --local", GCO_PROJECT=name)
    assert "installed: hello 0.1.0, revision 1" in output
    assert not kube.get("Namespace", "hello")


def test_the_helm_commands_install(shell, mirror, kube, name):
    mirror.add_files("app", "1.0.0", STAND_IN)
    script = examples.text_of("helm script") + "gco helm repo remove team\n" + examples.text_of("named repository")
    # jq is not among the tools, and a password comes from a pipe.
    script = re.sub(r"\| jq .*", "", script).replace("--password-stdin", "--password-stdin <<<password")
    script = script.replace("https://charts.example.com", mirror.url)
    setup = f"gco init {name} && mv {name}/charts/hello chart && echo 'greeting: Welcome' > production.yaml\n"
    output = shell(f"{setup}{script}gco helm uninstall app", HELM_CONFIG_HOME=shell.root, HELM_CACHE_HOME=shell.root)
    assert '"status":"deployed"' in output.replace(" ", "")
    assert kube.get("ConfigMap", "web", "shop")["data"] == {"index.html": "Welcome"}
    kube.delete("Namespace", "shop")


@pytest.mark.parametrize(
    "block", [block for block in examples.blocks("catalog") if block.page != examples.WALK_THROUGH], ids=str
)
def test_a_catalog_installs_through_a_stack(block, bed, provider, stacks, aws, gco, kube, mirror, name, tmp_path):
    (tmp_path / "charts.yaml").write_text(block.text)
    entries = block.data["charts"]
    for entry in entries.values():
        if entry["chart"].startswith("./"):
            (folder := tmp_path / entry["chart"] / "templates").mkdir(parents=True)
            (folder / "values.yaml").write_text(STAND_IN["templates/values.yaml"])
            (folder.parent / "Chart.yaml").write_text(f"{{apiVersion: v2, name: {folder.parent.name}, version: 1.0.0}}")
        else:
            mirror.add_files(entry["chart"], entry.get("version", "1.0.0"), STAND_IN)
    for store, secret, key in re.findall(r"\(\((\w+):([^#)]+)#?(\w*)\)\)", block.text):
        value = json.dumps({key: "s3cret"}) if key else "s3cret"
        if store == "ssm":
            aws.client("ssm").put_parameter(Name=secret, Value=value, Type="String", Overwrite=True)
        else:
            with contextlib.suppress(aws.client("secretsmanager").exceptions.ResourceExistsException):
                aws.client("secretsmanager").create_secret(Name=secret, SecretString=value)

    bundle = gco("addons", "bundle", tmp_path, "--upload", f"s3://{provider.outputs['StateBucket']}").stdout.strip()
    given = {"ClusterName": bed.cluster_name, "ProjectName": name, "Bundle": bundle, "Mirror": mirror.url}
    stack = stacks.create(name, paths.ROOT / "templates/addons.yaml", given | {"WaitForConvergence": "true"})
    for release, entry in entries.items():
        values = kube.get("ConfigMap", release, entry.get("namespace", "default"))["data"]["values"]
        assert values == re.sub(r"\(\(.*?\)\)", "s3cret", json.dumps(entry.get("values", {}), separators=(",", ":")))
    stack.delete()

    # A mirror needs no chart's login, so check those references with the repository's address changed instead.
    (tmp_path / "charts.yaml").write_text(re.sub(r"repo_url: \S+", f"repo_url: {mirror.url}", block.text))
    findings = gco.json("doctor", "--cluster", bed.cluster_name, "-o", "json", cwd=tmp_path)
    assert {finding["status"] for finding in findings} == {"ok"}


@pytest.mark.parametrize("block", examples.blocks("entry"), ids=str)
def test_the_fields_of_an_entry_are_read(block, offline_gco, tmp_path):
    entry = {"repo_url": "https://charts.example.com", "chart": "app", **block.data}
    (tmp_path / "charts.yaml").write_text(json.dumps({"charts": {"app": entry}}))
    assert offline_gco.json("addons", "check", "--offline", "-o", "json", cwd=tmp_path)["valid"]


@pytest.mark.parametrize("block", examples.blocks("overrides"), ids=str)
def test_overrides_fit_the_shipped_catalog(block, offline_gco, tmp_path):
    (tmp_path / "overrides.yaml").write_text(block.data["Charts"])
    arguments = ("--catalog", paths.ROOT / "charts.yaml", "--overrides", tmp_path / "overrides.yaml")
    assert offline_gco.json("addons", "check", "--offline", *arguments, "-o", "json")["valid"]


@pytest.mark.parametrize("block", examples.blocks("resources"), ids=str)
def test_resources_deploy_and_delete(block, provider, stacks, aws, name):
    try:
        stack = stacks.create(name, {"Resources": block.data})
        assert stack.resources().keys() == block.data.keys()
        stack.delete()
    finally:
        Eks(aws).discard(name)


def test_the_cdk_snippets_import_the_provider_and_retain(provider, stacks, tmp_path):
    app = paths.ROOT / "examples/cdk"
    assert shutil.which("npm"), "this test needs Node.js and npm on PATH"
    if not (app / "node_modules").exists():
        subprocess.run(["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=app, check=True)
    script = f"""
        const cdk = require('aws-cdk-lib'), eks = require('aws-cdk-lib/aws-eks-v2');
        const iam = require('aws-cdk-lib/aws-iam');
        const app = new cdk.App(), stack = new cdk.Stack(app, 'Docs'), clusterName = 'bed';
        {examples.text_of("cdk import")}
        cluster.addManifest('Any', {{apiVersion: 'v1', kind: 'Namespace', metadata: {{name: 'any'}}}});
        {examples.text_of("cdk retain")}
        app.synth();
    """
    Command(Path(shutil.which("node")))("-e", script, cwd=app, env={"CDK_OUTDIR": tmp_path})
    template = json.loads((tmp_path / "Docs.template.json").read_text())
    [manifest] = [each for each in template["Resources"].values() if each["Type"].startswith("Custom::")]
    assert manifest["DeletionPolicy"] == "Retain"
    exports = {export["Name"] for export in stacks.api.list_exports()["Exports"]}
    imports = set(re.findall(r"importValue\('(.*?)'\)", examples.text_of("cdk import")))
    assert manifest["Properties"]["ServiceToken"]["Fn::ImportValue"] in imports and imports <= exports
