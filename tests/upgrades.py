"""Objects, charts and projects for the tests of Kubernetes upgrades."""

from pathlib import Path

import yaml

from bed.aws import Aws
from bed.commands import Command
from bed.fleet import Cluster

SECRET = "value-that-must-not-show"


def document(api_version: str, kind: str, name: str, hook: str | None = None, **fields) -> str:
    metadata = {"name": name, **({"annotations": {"helm.sh/hook": hook}} if hook else {})}
    return "---\n" + yaml.safe_dump({"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields})


SETTINGS = document("v1", "Secret", "RELEASE", stringData={"key": SECRET}).replace("RELEASE", "{{ .Release.Name }}")
# Helm stores a hook without asking the server about it.
OLD_HOOK = document("batch/v1beta1", "CronJob", "sweep", hook="pre-delete")


def chart_files(name: str, *templates: str, version: str = "1.0.0", kube_version: str = "") -> dict[str, str]:
    metadata = {"apiVersion": "v2", "name": name, "version": version, "kubeVersion": kube_version}
    return {"Chart.yaml": yaml.safe_dump(metadata)} | {f"templates/{n}.yaml": text for n, text in enumerate(templates)}


def write(folder: Path, files: dict[str, str]) -> Path:
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    return folder


def project(folder: Path, local: dict[str, dict[str, str]], remote: dict | None = None, **catalog) -> Path:
    """`local` has each local chart's files, and `remote` further entries."""
    for name, files in local.items():
        write(folder / name, files)
    entries = {name: {"chart": f"./{name}"} for name in local} | (remote or {})
    charts = {name: {"namespace": "default", **entry} for name, entry in entries.items()}
    return write(folder, {"charts.yaml": yaml.safe_dump({"version": 1, "charts": charts, **catalog})})


def helm_install(helm: Command, kubeconfig: Path, folder: Path, name: str, *templates: str, **options):
    """Installs or upgrades a release in a namespace of its name. Other options than `kube_version` go to `helm`."""
    files = chart_files(name, SETTINGS, *templates, kube_version=options.pop("kube_version", ""))
    chart = write(folder / f"{name}-{len(list(folder.iterdir()))}", files)
    arguments = [name, chart, "-n", name, "--create-namespace", "--set", f"password={SECRET}"]
    return helm("upgrade", "--install", *arguments, "--kubeconfig", kubeconfig, **options)


def set_eks_record(aws: Aws, cluster: Cluster, **fields) -> None:
    aws.control("/_bed/eks/clusters", {"name": cluster.name, "fields": fields})
