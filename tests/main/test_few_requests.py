"""What a run saves by skipping steps and reading in lists, and that no check is lost by it."""

from collections import Counter

import pytest

from bed import wait_for
from releases import config_map, deployment, hook, job, resource, widget_crd
from safety import CRD, UNRENDERABLE

pytest_plugins = ["safety"]


def settings(prefix, count):
    return [config_map(f"{prefix}-{index}", key="value") for index in range(count)]


def through(proxy, local, **options):
    proxy.reset()
    return local.install("--kubeconfig", proxy.kubeconfig, **options)


def test_an_unchanged_run_takes_one_lease_and_its_requests_do_not_grow_with_the_objects(local, proxy):
    counts = []
    for size in (10, 40):
        local.chart("web", deployment("web"), *settings("web", size), wait=True)
        local.chart("late", *settings("late", size), depends_on=["web"])
        local.manifest("a.yaml", *settings("plain", size))
        local.install()
        rows = through(proxy, local)
        assert rows["web"]["message"].startswith("unchanged") and rows["late"]["message"].startswith("unchanged")
        assert f"2/2 releases and {2 * size + 1}/{2 * size + 1} resources" in rows["helm-validation"]["message"]
        written = Counter((call.method, call.path.split("/kube-system/")[-1]) for call in proxy.writes)
        assert written == {
            ("POST", "leases"): 1,
            ("DELETE", f"leases/gco.{local.name}.take--over"): 1,
            ("PUT", f"configmaps/gco.{local.name}.state"): 4,
        }
        assert [call.method for call in proxy.requests if call.path.endswith("/deployments/web")] == ["GET"]
        counts.append(len([call for call in proxy.requests if call.path.endswith(f"{local.namespace}/configmaps")]))
        # The manifests have no label to narrow their list, which the charts' objects may then crowd.
        assert not [call for call in proxy.requests if "/configmaps/web-" in call.path]
    assert counts == [3, 3]


def test_an_install_writes_each_object_once_and_watches_each_kind_once(local, proxy):
    servers = [deployment(f"web-{index}", steer={"start-delay": "1"}) for index in range(4)]
    local.chart("web", *servers, *settings("web", 12), wait=True)
    through(proxy, local)
    own = [call for call in proxy.requests if "/web-" in call.path]
    assert Counter(call.method for call in own) == {"PATCH": 16}
    assert len([call for call in proxy.requests if call.watch and call.path.endswith("/deployments")]) == 1


@pytest.mark.parametrize("edit", ["deleted", "changed", "unlabelled"])
def test_a_hand_edit_is_repaired_although_the_input_is_unchanged(local, kube, edit):
    local.chart("web", *settings("web", 3))
    local.manifest("a.yaml", *settings("plain", 9))
    local.install()
    for name in ("web-1", "plain-1"):
        if edit == "deleted":
            kube.delete("ConfigMap", name, local.namespace)
        else:
            labels = {"metadata": {"labels": None}} if edit == "unlabelled" else {}
            kube.patch("ConfigMap", name, local.namespace, {"data": {"key": "edited"}, **labels})
    assert local.install()["web"]["message"].startswith("repaired")
    assert [local.get("ConfigMap", name)["data"] for name in ("web-1", "plain-1")] == [{"key": "value"}] * 2


def test_a_crd_of_crds_that_has_gone_or_is_going_comes_back(local, kube, group):
    name = f"widgets.{group}"
    local.chart("web", config_map("web"), crds=[widget_crd(group)])
    local.install()
    kube.delete(CRD, name)
    wait_for(lambda: group not in str(kube.request("GET", "/apis")), "the CRD to go")
    assert local.install()["web"]["message"].startswith("repaired")

    old = kube.patch(CRD, name, None, {"metadata": {"finalizers": ["example.test/hold"]}})["metadata"]["uid"]
    kube.delete(CRD, name)
    # Once its objects are gone, discovery shows it as usable again.
    wait_for(lambda: kube.get(CRD, name)["metadata"]["finalizers"] == ["example.test/hold"], "the server's cleanup")
    with local.gco.start(*local.arguments("install", "--yes"), cwd=local.folder) as run:
        wait_for(lambda: kube.get("Lease", "gco.release.web", local.namespace), "the repair to begin")
        kube.patch(CRD, name, None, {"metadata": {"finalizers": None}})
        assert run.wait(60) == 0, run.stderr.read()
    assert kube.get(CRD, name)["metadata"]["uid"] != old


def test_an_unchanged_release_that_is_no_longer_ready_fails_validation(local, kube):
    local.chart("web", deployment("web", steer={"hold": "hold"}))
    local.install()
    kube.apply(config_map("hold"), local.namespace)
    [pod] = kube.list("Pod", local.namespace)
    kube.delete("Pod", pod["metadata"]["name"], local.namespace)
    wait_for(lambda: not local.get("Deployment", "web")["status"].get("readyReplicas"), "the pod to go")
    assert f"Deployment/{local.namespace}/web is not ready" in " ".join(local.fails("--validation-timeout=1s").split())


def test_an_unchanged_chart_still_follows_a_prerequisite_that_has_changed(local):
    local.chart("web", config_map("web"))
    local.chart("late", config_map("late"), depends_on=["web"])
    local.chart("free", config_map("free"), depends_on=[])
    local.install()
    local.chart("web", UNRENDERABLE)
    rows = local.install(check=False)
    assert [rows[name]["status"] for name in ("web", "late", "free")] == ["failed", "blocked", "installed"]


def test_another_releases_object_that_appears_after_the_check_is_not_overwritten(release, kube):
    release.chart(*settings("web", 3), hook(job("slow", steer={"hold": "hold"}), "pre-install"))
    release.hold("hold")
    owner = {"meta.helm.sh/release-name": "other", "meta.helm.sh/release-namespace": release.namespace}
    with release.start() as run:
        wait_for(lambda: release.get("Job", "slow"), "the hook")
        theirs = kube.create(config_map("web-1", owner, key="theirs"), release.namespace)
        release.let_go("hold")
        assert run.wait(60) == 1 and "web-1" in run.stderr.read()
    assert release.get("ConfigMap", "web-1") == theirs


@pytest.mark.parametrize("crowd", [0, 40])
def test_somebody_elses_object_is_refused_before_any_write_however_full_its_namespace(release, kube, crowd):
    for each in [*settings("a", crowd), config_map("web-1")]:
        kube.create(each, release.namespace)
    assert "web-1" in release.chart(*settings("web", 3)).refused()
    assert (release.secrets(), release.get("ConfigMap", "web-0")) == ([], None)


@pytest.mark.parametrize("status", ["403", "500"])
def test_objects_are_read_by_name_where_they_cannot_be_listed(local, proxy, kube, status):
    local.chart("web", *settings("web", 3))
    flags = ("--kubeconfig", proxy.kubeconfig)
    proxy.inject(lambda call: status if call.path.endswith(f"{local.namespace}/configmaps") else None)
    local.install(*flags)
    kube.delete("ConfigMap", "web-2", local.namespace)
    assert local.install(*flags)["web"]["message"].startswith("repaired") and proxy.injected


def test_a_new_crd_whose_names_are_taken_fails_the_wait(release, kube, group):
    kube.create(widget_crd(group))
    rival = widget_crd(group)
    rival["metadata"]["name"], rival["spec"]["names"]["plural"] = f"others.{group}", "others"
    try:
        assert "NamesAccepted" in release.chart(rival).refused("--wait")
    finally:
        kube.delete(CRD, f"others.{group}")


def test_a_role_that_is_a_hook_replaces_its_predecessor_and_goes_by_its_policy(release):
    def role(name, **options):
        return hook(resource("rbac.authorization.k8s.io/v1", "Role", name), "pre-install,pre-upgrade", **options)

    release.chart(role("stays"), role("goes-1", delete="hook-succeeded"), role("goes-2", delete="hook-succeeded"))
    release.upgrade()
    first = release.uid("Role", "stays")
    release.upgrade("--set", "again=true")
    assert release.uid("Role", "stays") != first
    assert (release.get("Role", "goes-1"), release.get("Role", "goes-2")) == (None, None)
