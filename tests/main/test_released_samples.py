"""What the released commit stored, put back on the bed: these binaries must read all of it, and act on it."""

import json
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack

import pytest

from addons import config_map
from bed import paths
from bed.clusters import SUBNETS, Eks
from bed.kubectl_provider import MANIFEST, manifest
from released import projects, samples
from released.projects import ADDONS, GUARD, TEARDOWN_RESOURCE
from released.site import FIRST_LANE, REGISTRAR, RUN, TEARDOWN, Site
from released.watching import Watch

EDITED = {
    *(f"ConfigMap/{name}" for name in ("web", "front", "base", "late")),
    *(f"Secret/sh.helm.release.v1.{name}.v{revision}" for name in ("web", "front") for revision in (1, 2)),
    "Deployment/web",
}


@pytest.fixture
def watch(kube, audit) -> Watch:
    return Watch(kube, audit)


@pytest.fixture
def restore(bed) -> Iterator[Callable[[str], tuple[Site, dict]]]:
    with ExitStack() as sites:

        def put_back(sample: str) -> tuple[Site, dict]:
            site = sites.enter_context(Site(bed, paths.BINARIES, f"sample-{sample}"))
            return site, samples.restore(site, sample)

        yield put_back


def test_a_stacks_records_serve_status_a_rerun_and_an_update(restore, watch, tmp_path):
    site, facts = restore("stack")
    old, ids = facts["properties"], facts["ids"]
    rows = {row["name"]: row for row in site.gco.json("addons", "status", "-o", "json")}
    assert [rows["web"][key] for key in ("status", "version", "revision", "run")] == ["installed", "1.0.0", 1, 1]

    # Both have only the stored input to go by. Without its `Charts`, they would upgrade `front`.
    with watch.untouched(site.name):
        assert site.gco.json("addons", "plan", "-o", "json")["changed"] is False
        site.gco("addons", "install")
        site.walk(site.ticket(), RUN)

    new = {**old, "Bundle": site.bundle(projects.write(tmp_path, site.name, edited=True))}
    assert site.succeed("orchestrator", ADDONS, "Update", new, ids[ADDONS], old)["PhysicalResourceId"] == ids[ADDONS]
    site.walk(site.ticket(), RUN)
    assert site.names() == EDITED
    assert {row["run"] for row in site.gco.json("addons", "status", "-o", "json") if row["name"] == "web"} == {2}

    same = (site.identity, ids[TEARDOWN_RESOURCE], site.identity)
    assert site.succeed("teardown", TEARDOWN_RESOURCE, "Update", *same)["PhysicalResourceId"] == ids[TEARDOWN_RESOURCE]


def test_a_run_whose_worker_was_killed_in_a_chart_goes_on_from_its_journal(restore, audit, watch):
    site, facts = restore("killed")
    pending, mark = site.kube.get("Secret", "sh.helm.release.v1.web.v2", site.name)["metadata"], audit.mark()
    assert pending["labels"]["status"] == "pending-upgrade" and samples.JOURNAL in pending["annotations"]

    site.walk(facts["ticket"], RUN[FIRST_LANE:])
    assert site.names() == EDITED
    finished = site.kube.get("Secret", pending["name"], site.name)["metadata"]
    assert (finished["uid"], finished["labels"]["status"]) == (pending["uid"], "deployed")
    assert not {"hook", "base", "late"} & {write.name for write in watch.writes(mark, site.name)}


def test_a_local_project_and_its_bundle_are_unchanged_and_then_uninstalled(restore, watch):
    site, facts = restore("local")
    with watch.untouched(site.name):
        site.gco("addons", "install", "--local", "--catalog", samples.FOLDER / facts["bundle"])
    site.gco("addons", "uninstall", "--local", "--yes")
    assert (site.names(), site.records()) == (set(), [])


def test_the_kubectl_providers_resources_keep_their_ids_and_what_they_own(restore, watch):
    site, made = restore("resources")

    def update(kind: str, **changes) -> None:
        old, physical_id = made[kind]["properties"], made[kind]["id"]
        answer = site.succeed("kubectl-provider", kind, "Update", old | changes, physical_id, old)
        assert answer["PhysicalResourceId"] == physical_id
        assert answer.get("Data", {}).items() >= made[kind]["data"].items()

    with watch.untouched(site.name, resent="patched"):
        for kind in made:
            update(kind, Trigger="again")
    update(MANIFEST, **manifest(config_map("kept", site.name, {"a": "1"})))
    assert not site.kube.get("ConfigMap", "dropped", site.name)

    for kind, resource in reversed(made.items()):
        site.succeed("kubectl-provider", kind, "Delete", resource["properties"], resource["id"])
    assert (site.names(), site.records()) == ({"ConfigMap/patched"}, [])
    assert site.kube.get("ConfigMap", "patched", site.name)["data"] == {"colour": "blue"}


def test_a_cluster_is_known_by_its_id_and_tags_and_its_objects_by_their_inventory(restore, aws):
    site, facts = restore("cluster")
    eks, name, old = Eks(aws), facts["id"], facts["properties"]
    fields = {"tags": facts["tags"], "roleArn": old["RoleArn"], "resourcesVpcConfig": {"subnetIds": SUBNETS}}
    aws.control("/_bed/eks/clusters", {"name": name, "fields": fields})
    driver = site.cluster_driver(f"waiter-{uuid.uuid4().hex[:6]}")

    new = {**old, "KubernetesObjects": json.dumps([config_map("bound", site.name)])}
    assert driver.succeed("Update", new, name, old)["PhysicalResourceId"] == name
    assert (site.names(), eks.cluster(name)["tags"]) == ({"ConfigMap/bound"}, facts["tags"])
    driver.succeed("Delete", new, name)
    assert (site.names(), eks.cluster(name)) == (set(), None)


def test_the_guard_withdraws_the_endpoint_that_the_record_names(bed, aws):
    sample = samples.load("endpoint")
    endpoints = [{"EndpointId": each} for each in ("theirs", sample["balancer"])]
    group = aws.control("/_bed/accelerator/create", {"endpoints": endpoints})["arn"]
    with Site(bed, paths.BINARIES, "sample-endpoint") as site:
        for name, value in sample["parameters"].items():
            site.ssm.put_parameter(Name=name, Value=value.replace(sample["group"], group), Type="String")
        # With no EndpointGroupArn, only the record can lead to the group.
        site.succeed(REGISTRAR, GUARD, "Delete", {"Region": bed.region, "ProjectName": site.name}, sample["id"])
        assert aws.control("/_bed/accelerator/inspect", {"arn": group})["endpoints"] == ["theirs"]
        assert site.parameters() == {}


# Late in the file, so that the namespace of this sample's first use has had time to go.
def test_a_stack_is_torn_down_from_the_released_records_alone(restore):
    site, facts = restore("stack")
    site.ask("teardown", TEARDOWN_RESOURCE, "Delete", site.identity, facts["ids"][TEARDOWN_RESOURCE])
    site.walk(site.ticket(), TEARDOWN)
    assert site.names() == set()
    assert site.records() == []


def test_the_released_catalog_is_valid_and_keeps_its_order(offline_gco):
    catalog = ("--catalog", samples.FOLDER / "charts.yaml", "-o", "json")
    assert offline_gco.json("addons", "check", "--offline", *catalog)["valid"] is True
    found = offline_gco.json("addons", "graph", *catalog)
    for now, then in zip(found, samples.load("graph"), strict=True):
        assert now.items() >= then.items()
