"""Writes a project's catalog, charts and manifests."""

import json
import shutil

from addons import Addons, definition
from edit_model.project import CRD, GROUP, THEIR_RELEASE, Project, Ref

SETTINGS = """
{{- if eq .Values.broken "render" }}{{ fail "broken on purpose" }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  labels: {state: {{ eq .Values.broken "apply" | ternary "not a label!" "sound" | quote }} }
"""
# The usual way for a chart to make a password once.
PASSWORD = (
    '{{ dig "data" "password" (randAlphaNum 16 | b64enc) (lookup "v1" "Secret" (%s | default .Release.Namespace) %s) }}'
)
VERSIONS = {"ClusterRole": "rbac.authorization.k8s.io/v1", "Widget": f"{GROUP}/v1"}
CONTENT = {
    "ConfigMap": {"data": {"text": "plain"}},
    "PersistentVolumeClaim": {
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    },
}


def body(ref: Ref) -> dict:
    if ref == CRD:
        return definition(GROUP, "Widget")
    metadata = {"name": ref.name, **({"namespace": ref.namespace} if ref.namespace else {})}
    version = VERSIONS.get(ref.kind, "v1")
    return {"apiVersion": version, "kind": ref.kind, "metadata": metadata, **CONTENT.get(ref.kind, {})}


def _template(ref: Ref) -> str:
    if ref.kind != "Secret":
        return json.dumps(body(ref))
    password = PASSWORD % (json.dumps(ref.namespace or ""), json.dumps(ref.name))
    return json.dumps({**body(ref), "data": {"password": "PASSWORD"}}).replace("PASSWORD", password)


def _manifest(ref: Ref) -> str:
    manifest = body(ref)
    if ref.kind == "Secret":
        manifest["metadata"]["annotations"] = {"gco.io/generate-keys": "password"}
    return json.dumps(manifest)


def write(addons: Addons, project: Project) -> None:
    # The entry that has the name of someone else's release is never enabled.
    charts = {THEIR_RELEASE.name: {"chart": "./unused", "namespace": THEIR_RELEASE.namespace, "enabled": False}}
    files = {"unused/Chart.yaml": "{apiVersion: v2, name: unused, version: 1.0.0}"}
    for key, entry in project.entries.items():
        charts[project.keys.get(key, key)] = {
            "release": key,
            "chart": f"./{entry.chart}",
            "namespace": entry.namespace,
            "enabled": entry.enabled,
            "wait": False,
            "values": {"broken": entry.broken or "no"},
            **({"depends_on": []} if project.parallel else {}),
        }
        files[f"{entry.chart}/Chart.yaml"] = f"{{apiVersion: v2, name: {entry.chart}, version: 1.0.0}}"
        files[f"{entry.chart}/templates/settings.yaml"] = SETTINGS
        files |= {f"{entry.chart}/templates/{ref.name}.yaml": _template(ref) for ref in entry.objects}
    for name, refs in project.manifests.items():
        files |= {f"manifests/{name}-{ref.kind}-{ref.name}.json": _manifest(ref) for ref in refs}
    files["charts.yaml"] = json.dumps({"version": 1, "charts": charts})

    shutil.rmtree(addons.folder, ignore_errors=True)
    for path, text in files.items():
        addons.write(path, text.replace("NAME", addons.name))
    addons.catalog = json.loads((addons.folder / "charts.yaml").read_text())
