"""`gco addons check --kube-version`. tests/e2e/test_kubernetes_apis.py holds its table against real servers."""

import json

import yaml

from upgrades import OLD_HOOK, chart_files, document, project, write

BY_CAPABILITIES = """
apiVersion: policy/{{ if .Capabilities.APIVersions.Has "policy/v1beta1" }}v1beta1{{ else }}v1{{ end }}
kind: PodDisruptionBudget
metadata: {name: by-version}
---
apiVersion: batch/{{ if .Capabilities.APIVersions.Has "batch/v1/CronJob" }}v1{{ else }}v1beta1{{ end }}
kind: CronJob
metadata: {name: by-kind}
"""


def test_it_names_each_removed_api_with_its_object_and_replacement(offline_gco, tmp_path):
    files = chart_files("web", document("extensions/v1beta1", "Ingress", "front"), OLD_HOOK)
    files["crds/old.yaml"] = document("apiextensions.k8s.io/v1beta1", "CustomResourceDefinition", "olds.example.com")
    write(project(tmp_path, {"web": files}), {"manifests/a.yaml": document("policy/v1beta1", "PodSecurityPolicy", "p")})

    def check(*arguments):
        return offline_gco("addons", "check", *arguments, cwd=tmp_path, check=False)

    done = check("--kube-version", "v1.33.1-eks-abc1234")
    assert done.returncode == 1 and "3 objects, 3 not served" in done.stdout
    assert done.stderr.splitlines() == [
        "error: web: CustomResourceDefinition/olds.example.com uses apiextensions.k8s.io/v1beta1, removed in 1.22; "
        "use apiextensions.k8s.io/v1",
        "error: web: Ingress/front uses extensions/v1beta1, removed in 1.22; use networking.k8s.io/v1",
        "error: web: CronJob/sweep uses batch/v1beta1, removed in 1.25; use batch/v1",
        "error: a.yaml: PodSecurityPolicy/p uses policy/v1beta1, removed in 1.25; 1.33 has no replacement",
    ]
    record = json.loads(check("--kube-version", "1.24", "-o", "json").stdout)
    found = [(it["name"], it["problem"], it["blocking"]) for it in record["charts"][0]["findings"]]
    assert found == [("olds.example.com", "removed", True), ("front", "removed", True), ("sweep", "deprecated", False)]
    assert not record["valid"] and record["manifests"]["base"]["files_with_findings"][0]["file"] == "a.yaml"

    deprecated = check("--kube-version", "1.21")
    assert deprecated.returncode == 0 and deprecated.stderr.count("warning: ") == 4
    assert "batch/v1beta1, deprecated since 1.21 and to be removed in 1.25; use batch/v1" in deprecated.stderr
    assert (check().returncode, check().stderr) == (0, "")


def test_a_chart_that_chooses_by_capabilities_passes_on_every_version(offline_gco, offline_helm, tmp_path):
    project(tmp_path, {"web": chart_files("web", BY_CAPABILITIES)})

    def chosen(text):
        return {it["kind"]: it["apiVersion"] for it in yaml.safe_load_all(text) if it}

    for version, level in [("1.20", "v1beta1"), ("1.25", "v1")]:
        shown = offline_gco("addons", "check", "--kube-version", version, "--show", cwd=tmp_path).stdout
        assert chosen(shown) == {"PodDisruptionBudget": f"policy/{level}", "CronJob": f"batch/{level}"}
    template = ("template", "web", tmp_path / "web", "--kube-version", "1.25")
    assert offline_gco("helm", *template).stdout == offline_helm(*template).stdout


def test_an_api_that_has_not_come_fails_and_a_version_beyond_the_table_warns(offline_gco, tmp_path):
    project(tmp_path, {"web": chart_files("web", document("batch/v1", "CronJob", "new"))})
    early = offline_gco("addons", "check", "--kube-version", "1.20", cwd=tmp_path, check=False)
    assert early.returncode == 1 and "not served until 1.21; use batch/v1beta1" in early.stderr
    assert "knows Kubernetes up to" in offline_gco("addons", "check", "--kube-version", "1.90", cwd=tmp_path).stderr


def test_pinned_crds_are_checked_too(gco, charts, tmp_path):
    text = document("apiextensions.k8s.io/v1beta1", "CustomResourceDefinition", "olds.example.com")
    pins = [{"name": "old", "object_count": 1, "crd_count": 1, **vars(charts.pin(text.encode()))}]
    project(tmp_path, {"web": chart_files("web")}, {"web": {"chart": "./web", "crd_bundles": pins}})
    done = gco("addons", "check", "--kube-version", "1.34", cwd=tmp_path, check=False)
    assert done.returncode == 1 and "olds.example.com uses apiextensions.k8s.io/v1beta1, removed" in done.stderr
