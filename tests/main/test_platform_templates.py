"""What holds of the platform's templates and manifests without deploying them."""

import re

import pytest

from bed import paths
from templates import GCO_PLACEHOLDERS, load, members, platform_placeholders

ROOT = load("templates/platform.yaml")
SUPPLIED = platform_placeholders()
USED = {
    path.name: set(re.findall(r"\{\{([A-Z0-9_]+)\}\}", path.read_text())) for path in paths.ROOT.glob("manifests/*")
}
# Every other file is applied on every platform.
GATED = {
    "04-job-egress.yaml": {"HasEndpointCidrs"},
    "21-storage-fsx.yaml": {"HasFsx"},
    "23-shared-bucket.yaml": {"HasSharedBucket"},
    "24-valkey.yaml": {"HasValkey"},
    "25-aurora.yaml": {"HasAurora"},
    "26-storage-observability.yaml": {"HasObservability"},
    "31-health-monitor.yaml": {"HasHealthMonitor"},
    "32-manifest-processor.yaml": {"HasManifestProcessor"},
    "33-inference-monitor.yaml": {"HasInferenceMonitor"},
    "34-inference-proxy.yaml": {"HasInferenceProxy"},
    "35-cost-monitor.yaml": {"HasCostMonitor", "ReportsCost"},
    "50-dcgm-exporter.yaml": {"HasObservability"},
    "post-helm-cost-dashboard.yaml": {"MonitorsCost"},
    "post-helm-dashboards.yaml": {"HasObservability"},
    "post-helm-gateway.yaml": {"HasCertificate"},
    "post-helm-gpu-metrics.yaml": {"HasObservability"},
    "post-helm-grafana-password.yaml": {"RotatesGrafanaPassword"},
    "post-helm-kueue-queues.yaml": {"HasKueue"},
    "post-helm-monitors.yaml": {"HasObservability"},
    "post-helm-queue-processor.yaml": {"HasQueueProcessor"},
    "post-helm-routes.yaml": {"HasCertificate", "HasHealthMonitor", "HasInferenceProxy", "HasManifestProcessor"},
}


def test_the_platform_supplies_exactly_the_placeholders_that_its_manifests_and_gcos_use():
    assert len(GCO_PLACEHOLDERS) == 68
    assert set().union(*USED.values(), GCO_PLACEHOLDERS, {"service-policy"}) == set(SUPPLIED)


def test_only_the_optional_manifests_are_gated_on_a_platform():
    gates = {file: {SUPPLIED[name] for name in names} - {None} for file, names in USED.items()}
    assert {file: conditions for file, conditions in gates.items() if conditions} == GATED


def test_without_replacements_every_manifest_is_gated_off():
    assert [file for file, names in USED.items() if not names] == []


@pytest.mark.parametrize("condition", [None, *sorted(set(SUPPLIED.values()) - {None})])
def test_no_option_makes_another_placeholder_look_misspelt(offline_gco, condition):
    given = [name for name, needs in SUPPLIED.items() if needs in (None, condition)]
    flags = [f"--replace={name}={'' if name == 'SERVICE_SETTINGS' else 1}" for name in given]
    assert offline_gco("addons", "check", "--offline", *flags, cwd=paths.ROOT).returncode == 0


def test_the_addons_are_deleted_before_every_other_stack():
    addons = ROOT["Resources"]["Addons"]
    read = {value.partition(".")[0] for key, value in members(addons) if key == "Fn::GetAtt"}
    assert read | set(addons["DependsOn"]) == set(ROOT["Resources"]) - {"Addons"}


def test_no_template_names_a_partition():
    templates = [*paths.ROOT.glob("templates/platform/*.yaml"), *paths.ROOT.glob("sam/*.yaml")]
    assert [path.name for path in templates if "arn:aws:" in path.read_text()] == []


def test_every_parameter_is_documented():
    manual = (paths.ROOT / "docs/platform.md").read_text()
    assert [name for name in ROOT["Parameters"] if f"`{name}`" not in manual] == []


@pytest.mark.parametrize(
    ("zones", "accepted"),
    [
        ("euw1-az1,euw1-az2", True),
        ("use1-az3,use1-az1,use1-az2,use1-az4,use1-az5,use1-az6", True),
        ("euw1-az1", False),
        ("euw1-az1,euw1-az2,euw1-az1", False),
        ("use1-az1,use1-az3", False),
        ("us-east-1a,us-east-1b", False),
        (",".join(f"euw1-az{number}" for number in range(1, 8)), False),
    ],
)
def test_zones_that_cannot_hold_a_cluster_are_refused(zones, accepted):
    assert bool(re.fullmatch(ROOT["Parameters"]["ZoneIds"]["AllowedPattern"], zones)) == accepted
