"""The table of Kubernetes APIs, as gco applies it, against real API servers."""

import json

import pytest
import yaml

import api_servers
from api_servers import BED_VERSION, EVERYTHING, OLDER_VERSIONS
from bed import paths
from upgrades import OLD_HOOK, chart_files, document, helm_install, project

VERSIONS = [BED_VERSION, *(pytest.param(version, marks=pytest.mark.long) for version in OLDER_VERSIONS)]
ROWS = (paths.ROOT / "crates/upgrade/src/apis.txt").read_text().splitlines()
KINDS = {tuple(row.split()[:2]) for row in ROWS if not row.startswith(("#", "newest"))}
CAPABILITIES = document("v1", "ConfigMap", "seen") + "data: {apis: {{ .Capabilities.APIVersions | toJson }} }"


@pytest.mark.parametrize("version", VERSIONS)
def test_the_table_agrees_with_a_server_that_has_every_api_on(offline_gco, version, tmp_path):
    with api_servers.running(version, tmp_path / "server", EVERYTHING) as server:
        served, warned = server.kinds(), server.deprecated()
    project(tmp_path, {"all": chart_files("all", *(document(*key, "one") for key in KINDS))})
    done = offline_gco("addons", "check", "--kube-version", version, "-o", "json", cwd=tmp_path, check=False)
    findings = {(it["api_version"], it["kind"]): it for it in json.loads(done.stdout)["charts"][0]["findings"]}

    # So a kind that one server has and a later one lacks is in the table, as removed.
    assert KINDS - {key for key, finding in findings.items() if finding["blocking"]} == served
    replacements = [finding["replacement"] for finding in findings.values() if finding["replacement"]]
    assert replacements and {(it["api_version"], it["kind"]) for it in replacements} <= served
    # Alpha APIs have their dates moved later on, and do not all warn.
    deprecated = {key for key, finding in findings.items() if finding["problem"] == "deprecated"}
    assert warned and {key for key in deprecated ^ warned if "alpha" not in key[0]} == set()
    removed = sum(finding["problem"] == "removed" for finding in findings.values())
    print(f"{version}: {len(served)} served, {removed} removed, {len(warned)} warned of")


@pytest.mark.parametrize("version", VERSIONS)
def test_charts_see_what_a_server_has_on_by_default(offline_gco, version, tmp_path):
    with api_servers.running(version, tmp_path / "server", []) as server:
        served = server.kinds()
    project(tmp_path, {"seen": chart_files("seen", CAPABILITIES)})
    shown = offline_gco("addons", "check", "--kube-version", version, "--show", cwd=tmp_path).stdout
    assert set(yaml.safe_load(shown)["data"]["apis"]) == {key[0] for key in served} | set(map("/".join, served))


@pytest.mark.parametrize("version", VERSIONS)
def test_a_server_lets_an_apply_with_a_stale_version_create_but_not_update(version, tmp_path):
    """gco creates objects so, without reading them first."""
    body = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "new", "resourceVersion": "1"}}
    with api_servers.running(version, tmp_path / "server", []) as server:
        assert [server.apply("/api/v1/namespaces/new", body) for _ in range(2)] == [201, 409]


@pytest.mark.long
def test_what_the_check_foretells_happens_to_helm_in_a_real_upgrade(offline_gco, offline_helm, tmp_path):
    before, after = (next(it for it in OLDER_VERSIONS if it.startswith(minor)) for minor in ("1.31.", "1.32."))

    def install(server, name, level):
        text = document(f"flowcontrol.apiserver.k8s.io/{level}", "PriorityLevelConfiguration", name)
        spec = "spec: {type: Limited, limited: {limitResponse: {type: Reject}}}"
        return helm_install(offline_helm, server.kubeconfig, tmp_path, name, text + spec, check=False)

    with api_servers.running(before, tmp_path / "server", []) as server:
        assert [install(server, *it).returncode for it in [("new", "v1"), ("old", "v1beta3")]] == [0, 0]
        arguments = ("--to", "1.32", "--kubeconfig", server.kubeconfig, "-o", "json")
        done = offline_gco("clusters", "upgrade-check", *arguments, cwd=tmp_path, check=False)
    new, old = json.loads(done.stdout)["releases"]
    assert (done.returncode, new["findings"]) == (1, [])
    assert old["findings"][0]["replacement"]["api_version"] == "flowcontrol.apiserver.k8s.io/v1"

    with api_servers.running(after, tmp_path / "server", []) as server:
        assert install(server, "new", "v1").returncode == 0
        assert "no matches for kind" in install(server, "old", "v1").stderr


def test_a_vendors_suffix_reaches_templates_but_not_kube_version(offline_gco, tmp_path):
    # Without `-0`, the comparison is false on EKS, so there this chart does pick the removed API.
    careless = '{{ if not (semverCompare ">=1.21" .Capabilities.KubeVersion.Version) }}\n' + OLD_HOOK + "{{ end }}"
    folder = project(tmp_path / "project", {"web": chart_files("web", careless, kube_version=">=1.30.0")})
    with api_servers.running(BED_VERSION, tmp_path / "server", [f"--version=v{BED_VERSION}-eks-abc1234"]) as server:
        offline_gco("helm", "install", "web", folder / "web", "--kubeconfig", server.kubeconfig)
        arguments = ("--to", "1.35", "--kubeconfig", server.kubeconfig, "-o", "json")
        found = offline_gco.json("clusters", "upgrade-check", *arguments, cwd=folder, check=False)
    for (subject,) in (found["project"]["charts"], found["releases"]):
        assert [(it["problem"], it["name"]) for it in subject["findings"]] == [("removed", "sweep")]
