"""The released commit installs; then the provider stack moves to this checkout, once, under all of it.

Each test goes on with one of the installations, and none needs another to have run.
"""

import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from types import SimpleNamespace

import pytest
import yaml

import released
from addons import GUARDED, SERVER, TEMPLATE, Addons, config_map
from bed import paths, wait_for
from bed.clusters import SUBNETS, Eks
from bed.commands import Command
from bed.kubectl_provider import CHART, CHART_FILES, MANIFEST, PATCH, VALUE, manifest, template
from released.watching import HOOK, Watch

DEMO_CHARTS = ("load-balancer-controller", "queue-operator", "database", "web", "dashboard")
GATEWAY = "Gateway.gateway.networking.k8s.io"


class Project(Addons):
    """Uses the released CLI and template until it is moved."""

    def __init__(self, role: str, request: pytest.FixtureRequest):
        name = f"{role}-{uuid.uuid4().hex[:6]}"
        super().__init__(request.getfixturevalue("tmp_path_factory").mktemp(role), name, request)
        self._request = request
        self._current, self._gco = self._gco, Command(released.BINARIES / "gco", self.bed)
        self.kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})

    def create(self, **parameters) -> "Project":
        fixed = {"ProviderStack": self.provider.stack_name, "ClusterName": self.bed.cluster_name}
        parameters = {**fixed, "ProjectName": self.name, "Bundle": self.bundle(), **parameters}
        self.stack = self.stacks.create(self.name, released.TREE / "templates/addons.yaml", parameters)
        return self

    def local(self, command: str, *options: str, start: bool = False):
        self.write("charts.yaml", yaml.safe_dump(self.catalog, sort_keys=False))
        run = self._gco.start if start else self._gco
        return run("addons", command, "--local", "--project", self.name, *options, cwd=self.folder)

    def hold(self, marker: str) -> None:
        self.mark(marker)
        # After a failure, a stack that still waits could not be deleted.
        self._request.addfinalizer(lambda: self.unmark(marker))

    def move(self) -> None:
        self._gco = self._current

    def history_of(self, release: str) -> list[str]:
        return [each["status"] for each in self.helm.json("history", release, "-n", self.name, "-o", "json")]

    def await_held(self, release: str) -> None:
        def held() -> bool:
            return bool(self.kube.list("Pod", self.name, labels=f"app={release}", fields="status.phase=Pending"))

        wait_for(held, f"a pod of {release} to be held")

    def assert_gone(self) -> None:
        assert self.leftovers() == []
        assert [each["metadata"]["name"] for each in self.kube.list("ConfigMap", self.name)] == ["kube-root-ca.crt"]


def start_shop(shop: Project, request) -> None:
    """The released demo: five charts, a hook, a webhook, a claim and a Gateway, behind a shared accelerator."""
    shutil.copytree(released.TREE / "examples/demo", shop.folder, dirs_exist_ok=True)
    shop.catalog = yaml.safe_load((shop.folder / "charts.yaml").read_text())
    for chart in (shop.folder / "repository").iterdir():
        request.getfixturevalue("charts").add(chart)
    shop.manifest("10-dropped.yaml", config_map("dropped", "shop"))
    theirs = {"endpoints": [{"EndpointId": "theirs"}]}
    shop.group = shop.stacks.aws.control("/_bed/accelerator/create", theirs)["arn"]
    shop.create(ImageReplacements={"{{MAX_PODS}}": "20"}, EndpointGroupArn=shop.group)


def start_failed(failed: Project) -> None:
    failed.chart("database", GUARDED)
    failed.chart("api", depends_on=["database"])
    failed.chart("unrelated", SERVER)
    failed.manifest("base.yaml", config_map("base", failed.name))
    failed.mark("broken")
    failed.create()


def describe_small(project: Project) -> None:
    project.chart("web", SERVER, HOOK)
    project.chart("front", depends_on=["web"])
    project.chart("extra")
    project.manifest("base.yaml", config_map("base", project.name), config_map("dropped", project.name))
    project.manifest("post-helm-late.yaml", config_map("late", project.name), config_map("late-dropped", project.name))


def edit_small(project: Project) -> None:
    """Changes two charts, and drops one and an object of each pass."""
    project.catalog["charts"]["web"]["values"] = {"image": "example.com/server:2"}
    project.catalog["charts"]["front"]["values"] = {"colour": "green"}
    del project.catalog["charts"]["extra"]
    project.manifest("base.yaml", config_map("base", project.name))
    project.manifest("post-helm-late.yaml", config_map("late", project.name))


def assert_edited(project: Project) -> None:
    assert project.revisions() == {"web": 2, "front": 2}
    assert project.history_of("web") == ["superseded", "deployed"]
    assert project.values("front") == {"colour": "green"}
    names = {each["metadata"]["name"] for each in project.kube.list("ConfigMap", project.name)}
    assert names == {"web", "front", "base", "late", "kube-root-ca.crt"}


def resources_template(project: Project, trigger="first", colour="red", objects=("kept", "dropped")) -> dict:
    name, common = project.name, {"Trigger": trigger}
    source = {"Repository": project.bed.charts_url, "Chart": "upgraded", "Version": "1.0.0"}
    values = json.dumps({"image": "web", "data": {"colour": colour}})
    patches = {"ApplyPatchJson": '{"data":{"colour":"green"}}', "RestorePatchJson": '{"data":{"colour":"blue"}}'}
    value = {"ObjectType": "cm", "ObjectName": "app", "ObjectNamespace": name, "JsonPath": ".data.colour"}
    built = template(
        project.provider.outputs["KubectlServiceToken"],
        project.bed.cluster_name,
        Objects=(MANIFEST, manifest(*(config_map(each, name, {"a": "1"}) for each in objects), **common)),
        Chart=(CHART, {"Release": "app", "Namespace": name, "Values": values, "Wait": True, **source, **common}),
        Patch=(PATCH, {"ResourceName": "cm/patched", "ResourceNamespace": name, **patches, **common}),
        Value=(VALUE, {**value, **common}),
    )
    return {**built, "Outputs": {"Colour": {"Value": {"Fn::GetAtt": ["Value", "Value"]}}}}


def start_resources(project: Project) -> None:
    project.kube.create(config_map("patched", project.name, {"colour": "blue"}))
    project.stack = project.stacks.create(project.name, resources_template(project), wait=False)


@contextmanager
def killed_on_leaving(process) -> Iterator[None]:
    with process:
        try:
            yield
        finally:
            process.kill()


@pytest.fixture(scope="module")
def watch(kube, audit) -> Watch:
    return Watch(kube, audit)


@pytest.fixture(scope="module")
def moved(request, provider, stacks, kube, charts, audit, watch) -> SimpleNamespace:
    roles = ("shop", "failed", "flying", "local", "killed", "resources", "waiting")
    projects = {role: Project(role, request) for role in roles}
    shop, failed, flying, local, killed, resources, waiting = projects.values()

    charts.add_files("upgraded", "1.0.0", CHART_FILES)
    start_shop(shop, request)
    start_failed(failed)
    start_resources(resources)
    parameters = {"ProviderStack": provider.stack_name, "SubnetIds": ",".join(SUBNETS), "Version": "1.33"}
    cluster = stacks.create(f"{shop.name}-cluster", released.TREE / "templates/cluster.yaml", parameters, wait=False)
    for project in (flying, local, killed):
        describe_small(project)
    flying.create()
    local.local("install")
    killed.local("install")
    shop.converged()
    flying.converged()
    assert failed.ended()["status"] == "FAILED"
    resources.stack.wait("CREATE_COMPLETE")
    cluster.wait("CREATE_COMPLETE")

    for project in (flying, killed):
        edit_small(project)
        project.hold("hold-web")
    with killed_on_leaving(killed.local("install", "--yes", start=True)):
        killed.await_held("web")

    with ExitStack() as short:
        # So that the turns that the released functions have begun end soon after the move.
        for function in ("helm-installer", "kubectl-provider"):
            short.enter_context(flying.short_invocations(function, 15))
        waiting.hold("held")
        start_resources(waiting)
        flying.update().await_held("web")
        waiting.await_held("web")

        settled = [shop.stack, failed.stack, resources.stack, cluster, provider.stack]
        state = SimpleNamespace(**projects, cluster=cluster, functions=provider.functions(), outputs=provider.outputs)
        state.ids, state.before, mark = {stack: stack.resources() for stack in settled}, watch.objects(), audit.mark()
        provider.move()

    at_work = {flying.name: "gco.release.web", waiting.name: "gco.release.app"}
    began = datetime.now().astimezone()
    for namespace, lease in at_work.items():
        wait_for(
            lambda n=namespace, name=lease: taken_since(kube.get("Lease", name, n), began), "a new function's turn"
        )
    state.after, state.ids_after = watch.objects(), {stack: stack.resources() for stack in settled}
    state.writes = [write for write in watch.writes(mark) if write.namespace not in at_work]
    for project in projects.values():
        project.move()
    return state


def taken_since(lease: dict | None, moment: datetime) -> bool:
    return bool(lease) and datetime.fromisoformat(lease["spec"]["acquireTime"]) > moment


def test_the_move_replaces_the_functions_code_and_nothing_else(moved, provider):
    functions = provider.functions()
    assert "helm-installer" in moved.functions
    assert [name for name, was in moved.functions.items() if functions[name]["CodeSha256"] == was["CodeSha256"]] == []
    assert provider.outputs.items() >= moved.outputs.items()
    for stack, ids in moved.ids.items():
        assert moved.ids_after[stack].items() >= ids.items()
    assert moved.writes == []
    assert moved.after == moved.before


def test_an_execution_in_flight_is_finished_by_the_new_functions(moved, audit, watch):
    flying, mark = moved.flying, audit.mark()
    assert flying.history_of("web") == ["deployed", "pending-upgrade"]
    flying.unmark("hold-web")
    flying.converged()
    assert_edited(flying)
    assert not {"hook", "base", "late"} & {write.name for write in watch.writes(mark, flying.name)}
    flying.gco("status")

    with watch.untouched(flying.name):
        flying.update(DeploymentTimestamp="again").converged()
    flying.stack.delete()
    flying.assert_gone()


def test_a_resource_that_is_being_waited_for_is_answered_by_the_new_function(moved):
    waiting = moved.waiting
    assert waiting.stack.status() == "CREATE_IN_PROGRESS"
    waiting.unmark("held")
    assert waiting.stack.wait("CREATE_COMPLETE").outputs == {"Colour": "red"}
    assert waiting.history_of("app") == ["deployed"]
    waiting.stack.delete()
    assert waiting.revisions() == {}


def test_a_failed_run_is_retried_and_touches_only_what_was_left(moved, audit, watch):
    failed = moved.failed
    rows = {row["name"]: row["status"] for row in json.loads(failed.gco("status", "-o", "json", check=False).stdout)}
    assert (rows["database"], rows["api"], rows["unrelated"]) == ("failed", "blocked", "installed")

    failed.unmark("broken")
    mark = audit.mark()
    failed.converged(failed.retry())
    written = {write.name for write in watch.writes(mark, failed.name) if write.resource != "secrets"}
    assert written == {"database", "api"}
    assert failed.revisions() == {"database": 1, "api": 1, "unrelated": 1}
    failed.gco("status")
    failed.stack.delete()
    failed.assert_gone()


def test_a_stack_with_a_gateway_runs_again_updates_and_deletes(moved, aws, kube, helm, watch):
    shop, ids = moved.shop, moved.shop.stack.resources()
    namespaces = ("", "kube-system", "shop", "queues", "monitoring")

    def revisions() -> dict[str, int]:
        found = helm.json("list", "-A", "-o", "json")
        return {each["name"]: int(each["revision"]) for each in found if each["namespace"] in namespaces}

    def accelerator() -> dict:
        return aws.control("/_bed/accelerator/inspect", {"arn": shop.group})

    def published() -> tuple:
        balancers = aws.client("elbv2").describe_load_balancers()["LoadBalancers"]
        hostname = shop.ssm.get_parameter(Name=f"/{shop.name}/alb-hostname-{shop.bed.region}")["Parameter"]
        return [each["LoadBalancerArn"] for each in balancers], hostname["Version"], accelerator()["writes"]

    endpoint = published()
    assert len(accelerator()["endpoints"]) == 2
    with watch.untouched(*namespaces):
        shop.gco("status")
        shop.gco("plan")
        assert shop.provider.invoke("drift-detector", {"ProjectName": shop.name}).value["Status"] == "clean"
        shop.gco("install", "--wait")
        shop.stack.update(TEMPLATE, {"DeploymentTimestamp": "again"})
        shop.converged()
    assert revisions() == dict.fromkeys(DEMO_CHARTS, 1)

    lasting = [(GATEWAY, "shop"), ("Deployment", "web"), ("Secret", "database"), ("Pod", "database-0")]
    uids = [kube.get(kind, name, "shop")["metadata"]["uid"] for kind, name in lasting]
    claim = kube.get("PersistentVolumeClaim", "data-database-0", "shop")["metadata"]["uid"]
    del shop.catalog["charts"]["dashboard"]
    (shop.folder / "manifests/10-dropped.yaml").unlink()
    shop.update(Charts="web: {values: {replicaCount: 2}}").converged()
    assert revisions() == {"load-balancer-controller": 1, "queue-operator": 1, "database": 1, "web": 2}
    assert kube.get("Deployment", "web", "shop")["status"]["readyReplicas"] == 2
    assert not kube.get("ConfigMap", "dropped", "shop") and not kube.list("DaemonSet", "monitoring")
    assert [kube.get(kind, name, "shop")["metadata"]["uid"] for kind, name in lasting] == uids
    assert (shop.stack.resources(), published()) == (ids, endpoint)

    shop.stack.delete()
    assert (revisions(), shop.parameters(), accelerator()["endpoints"]) == ({}, {}, ["theirs"])
    assert aws.client("elbv2").describe_load_balancers()["LoadBalancers"] == []
    assert not kube.get(GATEWAY, "shop", "shop") and not kube.get("Deployment", "web", "shop")
    left = kube.get("PersistentVolumeClaim", "data-database-0", "shop")["metadata"]
    assert (left["uid"], left.get("deletionTimestamp")) == (claim, None)


def test_the_kubectl_providers_resources_run_again_update_and_delete(moved, kube, watch):
    project, stack = moved.resources, moved.resources.stack
    ids, kept = stack.resources(), kube.get("ConfigMap", "kept", project.name)
    with watch.untouched(project.name, resent="patched"):
        stack.update(resources_template(project, trigger="again"))
    assert (stack.resources(), stack.outputs) == (ids, {"Colour": "red"})

    stack.update(resources_template(project, trigger="changed", colour="pink", objects=["kept"]))
    assert (stack.resources(), stack.outputs, project.revisions()) == (ids, {"Colour": "pink"}, {"app": 2})
    assert kube.get("ConfigMap", "kept", project.name) == kept
    assert not kube.get("ConfigMap", "dropped", project.name)
    assert kube.get("ConfigMap", "patched", project.name)["data"] == {"colour": "green"}

    stack.delete()
    assert kube.get("ConfigMap", "patched", project.name)["data"] == {"colour": "blue"}
    project.unmark("patched")
    project.assert_gone()


def test_a_cluster_runs_again_updates_and_deletes(moved, aws, kube, watch):
    eks, stack, current = Eks(aws), moved.cluster, paths.ROOT / "templates/cluster.yaml"
    name, outputs = stack.outputs["ClusterName"], stack.outputs
    before = (eks.cluster(name), eks.roles(name), eks.writes(name))
    # A property must differ for CloudFormation to call at all, and this one asks nothing of EKS.
    with watch.untouched("kube-system"):
        stack.update(current, {"ClusterDeletionPolicy": "Retain"})
    assert (eks.cluster(name), eks.roles(name), eks.writes(name)) == before
    assert stack.outputs.items() >= outputs.items()

    bound = kube.get("ConfigMap", "cluster-identity", "kube-system")
    stack.update(current, {"ClusterDeletionPolicy": "Delete", "Version": "1.34", "Environment": "prod"})
    assert (stack.resources(), eks.updates(name)) == ({"Cluster": name}, [{"version": "1.34"}])
    updated = kube.get("ConfigMap", "cluster-identity", "kube-system")
    assert (updated["metadata"]["uid"], updated["data"]["environment"]) == (bound["metadata"]["uid"], "prod")

    stack.delete()
    assert (eks.cluster(name), eks.roles(name)) == (None, [])
    assert not kube.get("ConfigMap", "cluster-identity", "kube-system")


def test_a_local_project_runs_again_updates_and_uninstalls(moved, watch):
    local = moved.local
    with watch.untouched(local.name):
        local.local("plan")
        local.local("install")
    edit_small(local)
    local.local("install", "--yes")
    assert_edited(local)
    local.local("uninstall", "--yes")
    local.assert_gone()


def test_a_local_run_that_was_killed_in_a_chart_continues_its_revision(moved, audit, watch):
    killed, mark = moved.killed, audit.mark()
    assert killed.history_of("web") == ["deployed", "pending-upgrade"]
    killed.unmark("hold-web")
    killed.local("install", "--yes")
    assert_edited(killed)
    assert not {"hook", "base", "late"} & {write.name for write in watch.writes(mark, killed.name)}
    killed.local("uninstall", "--yes")
    killed.assert_gone()
