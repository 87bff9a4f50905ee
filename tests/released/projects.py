"""The small project and the provider's resources that the samples and the interface are recorded from."""

import json
from pathlib import Path

import yaml

from addons import SERVER, SETTINGS, config_map
from bed.kubectl_provider import CHART, MANIFEST, PATCH, VALUE, manifest
from released.site import BUCKET, Site
from released.watching import HOOK

ADDONS, TEARDOWN_RESOURCE, GUARD = "Custom::HelmInstallCharts", "Custom::HelmTeardown", "Custom::GaDeregistration"
CLUSTER = "Custom::EksCluster"


def write(folder: Path, namespace: str, edited: bool = False) -> Path:
    """The edit changes `web` and `front`, and drops `extra` and an object of each pass."""
    entries = {"web": {}, "front": {"depends_on": ["web"]}, "extra": {}}
    base, late = ["base", "dropped"], ["late", "late-dropped"]
    if edited:
        entries["web"]["values"], entries["front"]["values"] = {"image": "example.com/server:2"}, {"colour": "green"}
        del entries["extra"], base[1], late[1]
    charts = {name: {"chart": f"./{name}", "namespace": namespace, **entry} for name, entry in entries.items()}
    files = {
        "charts.yaml": yaml.safe_dump({"version": 1, "charts": charts}),
        "manifests/base.yaml": yaml.safe_dump_all(config_map(name, namespace, {"a": "1"}) for name in base),
        "manifests/post-helm-late.yaml": yaml.safe_dump_all(config_map(name, namespace) for name in late),
        "web/templates/server.yaml": SERVER,
        "web/templates/hook.yaml": HOOK,
    }
    for name in entries:
        files[f"{name}/Chart.yaml"] = f"apiVersion: v2\nname: {name}\nversion: 1.0.0\n"
        files[f"{name}/templates/settings.yaml"] = SETTINGS
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    return folder


def resources(site: Site, chart_key: str) -> dict[str, dict]:
    """The properties of one resource of each type, in the order to make them. The patch needs ConfigMap `patched`."""
    name = site.name
    patches = {"ApplyPatchJson": '{"data":{"colour":"green"}}', "RestorePatchJson": '{"data":{"colour":"blue"}}'}
    chart = {"ChartAssetURL": f"s3://{BUCKET}/{chart_key}", "Values": json.dumps({"data": {"colour": "red"}})}
    own = {
        MANIFEST: manifest(config_map("kept", name, {"a": "1"}), config_map("dropped", name)),
        CHART: {"Release": "app", "Namespace": name, **chart},
        PATCH: {"ResourceName": "cm/patched", "ResourceNamespace": name, **patches},
        VALUE: {"ObjectType": "cm", "ObjectName": "app", "ObjectNamespace": name, "JsonPath": ".data.colour"},
    }
    return {kind: {"ClusterName": site.bed.cluster_name, **properties} for kind, properties in own.items()}
