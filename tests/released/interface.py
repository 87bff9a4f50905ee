"""Finds the names that a build accepts and prints, from outside. Each part is a map of lists of names."""

import io
import json
import re
import uuid
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import yaml

from addons import config_map
from bed.clusters import SUBNETS, Eks
from bed.commands import Command
from bed.kubectl_provider import CHART_FILES
from released import HERE, projects
from released.projects import ADDONS, CLUSTER, GUARD, TEARDOWN_RESOURCE
from released.site import APPLIER, BUCKET, INSTALLER, REGISTRAR, RUN, Site
from templates import Loader

type Names = dict[str, list[str]]

FILE = HERE / "recorded/interface.json"
MADE_UP = "Zzzzzzzzzzzz"
NO_CLUSTER = {"ClusterName": "not/a/name"}
# Each resource's function, and properties that pass the check for required ones but never let a create succeed.
RESOURCES = {
    ADDONS: ("orchestrator", {}),
    TEARDOWN_RESOURCE: ("teardown", {}),
    GUARD: (REGISTRAR, {}),
    "Custom::Charts": (INSTALLER, {}),
    "Custom::Manifests": (APPLIER, {}),
    "Custom::KubernetesManifest": ("kubectl-provider", {**NO_CLUSTER, "Manifest": "[]"}),
    "Custom::HelmChart": ("kubectl-provider", {**NO_CLUSTER, "Release": "a"}),
    "Custom::KubernetesPatch": ("kubectl-provider", {**NO_CLUSTER, "ResourceName": "cm/a", "ApplyPatch": "{}"}),
    "Custom::KubernetesObjectValue": (
        "kubectl-provider",
        {**NO_CLUSTER, "ObjectType": "cm", "ObjectName": "a", "JsonPath": ".a"},
    ),
    CLUSTER: ("eks-cluster", {}),
    "Custom::SsmValues": ("platform-resources", {}),
    "Custom::AcceleratorSecurityGroup": ("platform-resources", {}),
}


def missing(part: str, found: Names) -> Names:
    """The released names that are not among those found."""
    lost = {key: sorted(set(names) - set(found.get(key, []))) for key, names in recorded(part).items()}
    return {key: names for key, names in lost.items() if names}


def recorded(part: str) -> Names:
    return json.loads(FILE.read_text())[part]


def commands(gco: Command, *path: str) -> Names:
    """Each command's flags, with their aliases, choices and variables."""
    text, names = gco(*path, "--help").stdout.partition("\nExamples:")[0], set()
    for option in re.split(r"\n(?= {2,6}-)", text)[1:]:
        option = option.strip()
        flags = re.findall(r"--?\w[\w-]*", re.match(r"(-\w, )?[\w-]+", option)[0])
        notes = dict(re.findall(r"\[(alias|possible values|env)(?:es)?: ([^]=]*)", " ".join(option.split())))
        names |= {*flags, *filter(None, notes.get("alias", "").split(", "))}
        choices = notes.get("possible values", "").split(", ") + re.findall(r"^ +- ([\w-]+):", option, re.M)
        names |= {f"{flags[-1]}={choice}" for choice in choices if choice}
        names |= {f"${notes['env']}"} if "env" in notes else set()
    found = {" ".join(["gco", *path]): sorted(names)}
    for name in re.findall(r"^  ([a-z][\w-]*)", text.partition("Commands:\n")[2].partition("\n\n")[0], re.M):
        found |= {} if name == "help" else commands(gco, *path, name)
    return found


def templates(root: Path) -> Names:
    """Parameters, outputs and exports. A parameter with a default is listed again, since it must stay optional."""
    found = {}
    for path in sorted([*root.glob("sam/*.yaml"), *root.glob("templates/*.yaml")]):
        template = yaml.load(path.read_text(), Loader)
        parameters, outputs = template.get("Parameters", {}), template.get("Outputs", {})
        found[str(path.relative_to(root))] = [
            *(f"parameter {name}" for name in parameters),
            *(f"optional {name}" for name, parameter in parameters.items() if "Default" in parameter),
            *(f"output {name}" for name in outputs),
            *(f"export {each['Export']['Name']['Fn::Sub']}" for each in outputs.values() if "Export" in each),
        ]
    return found


def refusal(site: Site, kind: str, path: str) -> str:
    """Why a create fails whose property at `path`, such as `A.B[].C`, has a value that nothing takes."""
    value: Any = [[{}]]
    for key in reversed(path.replace("[]", ".[]").split(".")):
        value = [value] if key == "[]" else {key: value}
    function, others = RESOURCES[kind]
    answer = site.ask(function, kind, "Create", others | value)
    assert answer["Status"] == "FAILED", (kind, path)
    return answer["Reason"]


def known_properties(site: Site, kind: str, paths: Iterable[str]) -> list[str]:
    """Those that are neither refused as unknown nor ignored, as a made-up one is."""
    ignored = refusal(site, kind, MADE_UP)
    reasons = {path: refusal(site, kind, path) for path in paths}
    return [path for path, why in reasons.items() if why != ignored and not re.search("(unknown|no) property", why)]


def known_actions(site: Site, function: str, actions: Iterable[str]) -> list[str]:
    """The events name no cluster, so none is carried out."""
    errors = {action: site.function(function).invoke({"Action": action}).error for action in actions}
    return [action for action, error in errors.items() if "expected one of" not in str(error)]


def keys(value: Any, prefix: str = "") -> list[str]:
    def paths(value: Any, prefix: str) -> Iterator[str]:
        if isinstance(value, list):
            for item in value:
                yield from paths(item, f"{prefix}[]")
        elif isinstance(value, dict):
            for key, item in value.items():
                yield f"{prefix}.{key}"
                yield from paths(item, f"{prefix}.{key}")

    return sorted(set(paths(value, prefix)))


def upload_chart(site: Site, key: str) -> None:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for path, text in {"Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0}", **CHART_FILES}.items():
            archive.writestr(zipfile.ZipInfo(path), text)
    site.s3.put_object(Bucket=BUCKET, Key=key, Body=packed.getvalue())


def outputs(site: Site, folder: Path) -> Names:
    """The keys of what the commands print with `-o json`."""
    found, first, edited = {}, projects.write(folder / "a", site.name), projects.write(folder / "b", site.name, True)

    def run(command: str, *arguments) -> None:
        done = site.gco(*command.split(), *arguments, "-o", "json", check=False)
        assert done.stdout, f"gco {command}: {done.stderr}"
        found[f"gco {command}"] = keys(json.loads(done.stdout))

    run("addons check", "--catalog", first)
    run("addons graph", "--catalog", first)
    run("addons bundle", first, "--out", folder / "bundle.zip")
    run("doctor --local", "--catalog", first)
    run("addons install --local", "--catalog", first)
    run("addons plan --local", "--catalog", edited)
    run("addons uninstall --local", "--yes")

    place = ("-n", site.name)
    run("helm install", "solo", first / "front", *place)
    run("helm upgrade --dry-run", "solo", first / "front", "--set", "a=1", *place)
    run("helm upgrade", "solo", first / "front", "--set", "a=1", *place)
    run("helm rollback", "solo", *place)
    run("helm history", "solo", *place)
    run("helm list", *place)
    run("helm uninstall", "solo", *place)
    run("clusters list")

    site.succeed("orchestrator", ADDONS, "Create", {**site.identity, "Bundle": site.bundle(first)})
    site.walk(site.ticket(), RUN[:2])
    run("addons status")
    run("addons install")
    return found


def results(site: Site, folder: Path) -> Names:
    """The keys that single actions return, and each resource's attributes."""
    found = {}
    addons = {
        **site.identity,
        "RegistryRegion": site.bed.region,
        "Bundle": site.bundle(projects.write(folder, site.name)),
    }
    chart = {"EnabledCharts": ["extra"], "Chart": "extra"}
    for function, action, more in [
        (APPLIER, "apply_manifests", {"PostHelm": True}),
        (APPLIER, "apply_manifests", {}),
        (APPLIER, "validate_manifests", {"DeploymentToken": "t"}),
        (APPLIER, "delete_gateway_resources", {}),
        (INSTALLER, "install_chart", chart),
        (INSTALLER, "validate_releases", {**chart, "DeploymentToken": "t"}),
        (INSTALLER, "uninstall_chart", chart),
        (INSTALLER, "quiesce_health_monitor", {}),
        (REGISTRAR, "publish_gateway_endpoint", {}),
        (REGISTRAR, "cleanup_gateway_endpoint", {}),
        ("teardown", "drain_install_executions", {}),
    ]:
        result = site.function(function).invoke({"Action": action, **addons, **more})
        assert result.error is None, (action, result.error)
        found[f"{function} {action}"] = keys(result.value)

    def create(function: str, kind: str, properties: dict) -> None:
        found[kind] = sorted(site.succeed(function, kind, "Create", properties).get("Data", {}))

    create(INSTALLER, "Custom::Charts", {**addons, "EnabledCharts": ["extra"]})
    create(APPLIER, "Custom::Manifests", addons)
    create("orchestrator", ADDONS, addons)
    upload_chart(site, "asset.zip")
    site.kube.create(config_map("patched", site.name))
    site.kube.delete("ConfigMap", "dropped", site.name)
    for kind, properties in projects.resources(site, "asset.zip").items():
        create("kubectl-provider", kind, properties)

    name = f"attributes-{uuid.uuid4().hex[:6]}"
    cluster = {"ClusterName": name, "Compute": "auto", "ResourcesVpcConfig": {"SubnetIds": SUBNETS}}
    found[CLUSTER] = sorted(site.cluster_driver(name).succeed("Create", cluster)["Data"])
    Eks(site.aws).discard(name)
    return found
