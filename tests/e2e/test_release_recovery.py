"""Releases recover from dead workers, failed waits and a cluster that changed under them."""

from bed import wait_for
from releases import Release, config_map, deployment, hook, job, pod_template, resource, widget, widget_crd

SETTINGS = config_map("settings", colour="{{ .Values.colour }}")
HELD = deployment("web", steer={"hold": "{{ .Values.colour }}"})


def await_rollout(release, colour):
    def started():
        web = release.get("Deployment", "web")
        return web and colour in web["spec"]["template"]["metadata"]["annotations"].values()

    wait_for(started, f"the {colour} rollout to start")


def kill_during_rollout(release, worker, colour):
    await_rollout(release, colour)
    worker.kill()
    worker.wait()
    release.expire_leases()


def test_a_dead_workers_pending_revision_is_marked_failed_and_data_is_kept(release):
    release.chart(SETTINGS, HELD, hook(config_map("welcome"), "post-install"))
    release.hold("red")
    kill_during_rollout(release, release.start("--set", "colour=red", "--wait"), "red")
    assert release.statuses() == {1: "pending-install"}
    uid = release.uid("ConfigMap", "settings")
    release.upgrade("--set", "colour=green", "--wait")
    assert release.get("ConfigMap", "welcome")

    kill_during_rollout(release, release.start("--set", "colour=red", "--wait"), "red")
    release.upgrade("--set", "colour=green", "--wait")
    assert release.statuses() == {1: "failed", 2: "superseded", 3: "failed", 4: "deployed"}
    assert release.uid("ConfigMap", "settings") == uid


def test_a_release_held_by_a_live_worker_is_waited_for(release, audit):
    release.chart(SETTINGS, HELD).hold("red")
    first = release.start("--set", "colour=red", "--wait")
    await_rollout(release, "red")
    mark = audit.mark()
    second = release.start("--set", "colour=green")
    wait_for(
        lambda: any(e.resource == "leases" and e.verb in ("get", "create", "watch") for e in audit.events(since=mark)),
        "the second worker to ask for the Lease",
    )
    assert release.statuses() == {1: "pending-install"}
    release.let_go("red")
    assert (first.wait(120), second.wait(120)) == (0, 0)
    assert release.statuses() == {1: "superseded", 2: "deployed"}


def test_helms_pending_revision_is_presumed_live_until_the_timeout(release, helm, audit):
    release.chart(SETTINGS, HELD).hold("red")
    running = helm.start(*release.upgrade_args("--set", "colour=red", "--wait"))
    await_rollout(release, "red")
    mark = audit.mark()
    ours = release.start("--set", "colour=green")
    wait_for(lambda: any(e.resource == "leases" for e in audit.writes(since=mark)), "our worker to start")
    release.let_go("red")
    assert (running.wait(120), ours.wait(120)) == (0, 0)
    assert release.statuses() == {1: "superseded", 2: "deployed"}

    release.hold("blue")
    kill_during_rollout(release, helm.start(*release.upgrade_args("--set", "colour=blue", "--wait")), "blue")
    release.upgrade("--set", "colour=green", "--timeout", "1s")
    assert release.statuses() == {1: "superseded", 2: "superseded", 3: "failed", 4: "deployed"}


def test_a_failed_wait_names_the_pod_and_cause_and_the_release_can_be_removed(release, kube):
    release.chart(deployment("web", image="example.test/does-not-exist:1")).upgrade()
    wait_for(lambda: "ImagePullBackOff" in str(kube.list("Pod", release.namespace)), "the pull to fail")
    (pod,) = kube.list("Pod", release.namespace)

    unchanged = release.refused("--wait", "--timeout", "1s")
    assert release.statuses() == {1: "deployed"}
    upgraded = release.refused("--wait", "--timeout", "1s", "--set", "a=1")
    assert release.statuses() == {1: "deployed", 2: "failed"}
    for message in (unchanged, upgraded, release.run("history").stdout):
        assert pod["metadata"]["name"] in message and "ImagePullBackOff" in message
    release.run("uninstall", "--wait")
    assert release.statuses() == {}


def test_a_textual_observed_generation_does_not_hang_the_wait(release, group):
    odd = widget(group, "w") | {"status": {"observedGeneration": "5d8f7c"}}
    assert release.chart(odd, widget_crd(group)).upgrade("--wait", "--timeout", "60s")["action"] == "installed"
    assert release.get(f"Widget.{group}", "w")["status"] == odd["status"]


def test_api_versions_and_kinds_that_vanished_block_neither_upgrade_nor_uninstall(release, kube, group):
    def stop_serving_beta():
        crd = widget_crd(group, versions=("v1beta1", "v1"))
        crd["spec"]["versions"][0]["served"] = False
        kube.apply(crd)
        wait_for(lambda: "v1beta1" not in str(kube.request("GET", f"/apis/{group}")), "discovery to change")

    def remove_kind():
        kube.delete("CustomResourceDefinition", f"widgets.{group}")
        wait_for(lambda: group not in str(kube.request("GET", "/apis")), "the kind to vanish")

    crds = [widget_crd(group, versions=("v1beta1", "v1"))]
    release.chart(widget(group, "moved", "v1beta1"), widget(group, "dropped", "v1beta1"), crds=crds).upgrade()
    uid = release.uid(f"Widget.{group}", "moved")
    stop_serving_beta()
    release.chart(widget(group, "moved")).upgrade()
    assert release.uid(f"Widget.{group}", "moved") == uid
    assert release.get(f"Widget.{group}", "dropped") is None

    remove_kind()
    assert "Widget" in str(release.chart(config_map("a")).upgrade()["warnings"])
    release.chart(config_map("a"), widget(group, "again"), crds=crds).upgrade()
    remove_kind()
    assert "Widget" in release.run("uninstall").stderr
    assert release.get("ConfigMap", "a") is None


def test_a_resumed_uninstall_spares_a_crd_that_moved_to_the_crds_folder(release, kube, group):
    release.chart(widget_crd(group), config_map("slow")).upgrade()
    release.chart(config_map("slow"), crds=[widget_crd(group)]).upgrade()
    kube.patch("ConfigMap", "slow", release.namespace, {"metadata": {"finalizers": ["example.test/slow"]}})
    assert release.run("uninstall", "--wait", "--timeout", "1s", check=False).returncode == 1
    kube.patch("ConfigMap", "slow", release.namespace, {"metadata": {"finalizers": None}})
    release.run("uninstall", "--wait")
    assert release.secrets() == [] and kube.get("CustomResourceDefinition", f"widgets.{group}")


def test_a_hook_waits_for_its_terminating_predecessor(release, kube):
    pod = resource("v1", "Pod", "task", spec=pod_template(restartPolicy="Never")["spec"])
    release.chart(hook(pod, "pre-install,pre-upgrade")).upgrade()
    old = release.uid("Pod", "task")
    kube.patch("Pod", "task", release.namespace, {"metadata": {"finalizers": ["example.test/slow"]}})

    worker = release.start("--set", "a=1")
    wait_for(lambda: "deletionTimestamp" in release.get("Pod", "task")["metadata"], "the old Pod's deletion")
    assert release.statuses()[2] == "pending-upgrade"
    kube.patch("Pod", "task", release.namespace, {"metadata": {"finalizers": None}})
    assert worker.wait(120) == 0
    assert release.uid("Pod", "task") != old


def test_after_a_failed_pre_delete_hook_the_release_can_be_upgraded_and_uninstalled(release):
    release.chart(config_map("main"), hook(job("drain", {"exit-code": "{{ .Values.code }}"}), "pre-delete"))
    release.upgrade("--set", "code=1")
    assert "drain" in release.run("uninstall", check=False).stderr
    assert release.statuses() == {1: "deployed"}
    assert release.get("ConfigMap", "main")

    release.upgrade("--set", "code=0")
    release.run("uninstall")
    assert release.statuses() == {}


def test_uninstall_names_a_stuck_finalizer_and_keeps_the_controller_for_it(release, kube, group):
    stuck = widget(group, "w")
    stuck["metadata"]["finalizers"] = ["example.test/cleanup"]
    release.chart(stuck, deployment("controller"), crds=[widget_crd(group)]).upgrade()
    assert "example.test/cleanup" in release.run("uninstall", "--wait", "--timeout", "1s", check=False).stderr
    assert release.statuses() == {1: "uninstalling"}
    assert release.get("Deployment", "controller")

    kube.patch(f"Widget.{group}", "w", release.namespace, {"metadata": {"finalizers": None}})
    release.run("uninstall", "--wait")
    assert release.statuses() == {}


def test_a_chart_may_own_the_namespace_of_its_release(gco, kube, name, tmp_path):
    release = Release(gco, kube, name, tmp_path).chart(resource("v1", "Namespace", name), config_map("a"))
    release.upgrade("--create-namespace")
    release.run("uninstall")
    namespace = kube.get("Namespace", name)
    assert namespace is None or namespace["status"]["phase"] == "Terminating"
    assert release.statuses() == {}


def test_an_aggregated_role_goes_first_and_is_adopted_if_it_came_back(release, kube, name, audit):
    rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]
    part = resource("rbac.authorization.k8s.io/v1", "ClusterRole", f"{name}-part", rules=rules)
    part["metadata"]["labels"] = {name: "true"}
    whole = resource(part["apiVersion"], "ClusterRole", f"{name}-whole")
    kube.apply(whole | {"rules": rules}, manager="clusterrole-aggregation-controller")
    release.chart(
        part, whole | {"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {name: "true"}}]}}
    ).upgrade()
    mark = audit.mark()
    release.run("uninstall")
    deleted = [write.name for write in audit.writes(since=mark) if write.resource == "clusterroles"]
    assert deleted == [f"{name}-whole", f"{name}-part"]
