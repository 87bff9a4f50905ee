"""gco's own records and Leases: lost, raced for, or left behind."""

import signal

import pytest

from bed import wait_for
from releases import config_map, deployment
from safety import CLAIM, claim, sweep

pytest_plugins = ["safety"]


def lose(project, record):
    kube = project.kube
    if record == "state":
        lost = [("ConfigMap", f"gco.{project.name}.state")]
    else:
        secrets = [found["metadata"] for found in kube.list("Secret", "kube-system")]
        owners = {each["name"]: each.get("annotations", {}).get("gco.io/inventory-of", "") for each in secrets}
        lost = [("Secret", name) for name, owner in owners.items() if owner.startswith(f"{project.name}/")]
    assert lost and all(kube.get(*each, "kube-system") for each in lost)
    for each in lost:
        kube.delete(*each, "kube-system")


def populate(project, kubectl):
    """Installs a bit of everything, and returns what no removal may touch."""
    kubectl("create", "configmap", "older", "-n", project.namespace)
    project.install_with_helm("foreign", "foreign", config_map("foreign"))
    project.chart("db", claim("data"), config_map("of-db"))
    project.chart("web", config_map("of-web"))
    project.manifest("base.yaml", config_map("older"), config_map("of-base"), claim("archive"))
    project.install()
    return project.uids(("ConfigMap", "older"), ("ConfigMap", "foreign"), (CLAIM, "data"), (CLAIM, "archive"))


@pytest.mark.parametrize("record", ["state", "inventory"])
def test_a_drop_after_a_lost_record_removes_only_what_it_should(local, kubectl, record):
    before = populate(local, kubectl) | local.uids(("ConfigMap", "of-web"), ("ConfigMap", "of-base"))
    lose(local, record)
    local.manifest("base.yaml", config_map("of-base"))
    local.remove("db", "dropped")
    assert local.uids(*before) == before and local.releases() == {"web", "foreign"}

    local.uninstall()
    assert not local.uid("ConfigMap", "of-base") and local.uid("ConfigMap", "older")


@pytest.mark.parametrize("record", ["state", "inventory"])
def test_a_teardown_after_a_lost_record_removes_only_what_it_should(local, kubectl, record):
    before = populate(local, kubectl)
    lose(local, record)
    local.uninstall()
    assert local.uids(*before) == before and local.releases() == {"foreign"}


def test_a_lost_inventory_does_not_make_an_adopted_object_ours(local, kubectl):
    before = populate(local, kubectl)
    lose(local, "inventory")
    local.install()
    local.uninstall()
    assert local.uids(*before) == before


def test_objects_move_on_and_data_stays_when_a_releases_secrets_are_lost(local, kube):
    local.chart("db", claim("data"), config_map("settings"))
    local.install()
    before = local.uids((CLAIM, "data"), ("ConfigMap", "settings"))
    for record in kube.list("Secret", local.namespace, labels="owner=helm"):
        kube.delete("Secret", record["metadata"]["name"], local.namespace)

    del local.entries["db"]
    local.chart("successor", config_map("settings"))
    local.install()
    assert local.uids(*before) == before and local.releases() == {"successor"}


@pytest.mark.parametrize("lost", ["before it leaves", "after it has left"])
def test_a_lost_state_does_not_cost_a_retained_release(local, lost):
    local.chart("app", config_map("settings"), retain=True)
    local.install()
    del local.entries["app"]
    if lost == "after it has left":
        local.install()
    lose(local, "state")
    local.install()
    assert local.releases() == {"app"}


def test_the_end_of_a_teardown_spares_the_state_of_a_run_that_began_meanwhile(local, kube, proxy):
    record, newer = f"gco.{local.name}.state", []
    local.chart("app", config_map("settings"))
    local.install()

    def install_before_the_delete(call):
        if call.method == "DELETE" and call.path.endswith(record) and not newer:
            newer.append(local.run("install", "--yes", check=False))

    proxy.inject(install_before_the_delete)
    local.run("uninstall", "--yes", "--kubeconfig", proxy.kubeconfig, check=False)
    assert [done.returncode for done in newer] == [0], newer
    assert kube.get("ConfigMap", record, "kube-system") and local.releases() == {"app"}
    local.uninstall()
    assert local.releases() == set()


def test_a_project_named_release_installs_into_kube_system(local, kube, name):
    project = local.neighbour("release")
    project.chart(name, config_map(name), namespace="kube-system")
    try:
        project.install(timeout=25)
        assert name in project.releases("kube-system")
        project.run("uninstall", "--yes", timeout=25)
        assert name not in project.releases("kube-system")
    finally:
        sweep(kube, "gco.release.state")


def test_an_interrupted_helm_command_gives_up_its_lease(release, kube, proxy):
    release.chart(deployment("web", steer={"hold": "hold"})).hold("hold")
    worker = release.start("--wait", "--kubeconfig", proxy.kubeconfig)
    wait_for(lambda: release.get("Deployment", "web"), "the rollout to start")
    assert kube.list("Lease", release.namespace)
    worker.send_signal(signal.SIGINT)
    worker.communicate(timeout=60)
    assert worker.returncode == 1 and kube.list("Lease", release.namespace) == []
