"""The Gateway's endpoint, and deletes that leave nothing behind or say what they left."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from addons import DEMO, SERVER, TEMPLATE, config_map, definition
from bed import wait_for
from bed.clusters import Eks

pytest_plugins = ["addons"]

STUCK = {"finalizers": ["example.com/never"]}
CLEARED = {"metadata": {"finalizers": None}}


class Endpoint:
    """Gives the add-ons a load balancer controller and a Gateway, and an accelerator that another owner shares."""

    def __init__(self, addons, aws):
        self._aws, self._elb, name = aws, aws.client("elbv2"), addons.name
        self.tag = f"{name}/entrance"
        self.group = aws.control("/_bed/accelerator/create", {"endpoints": [{"EndpointId": "theirs"}]})["arn"]
        shutil.copytree(DEMO / "charts/load-balancer-controller", addons.folder / "controller")
        addons.catalog["charts"]["controller"] = {"chart": "./controller", "namespace": name, "uninstall_last": True}
        api, place = "gateway.networking.k8s.io/v1", {"name": "entrance", "namespace": name}
        settings = {"group": "gateway.k8s.aws", "kind": "LoadBalancerConfiguration", "name": "entrance"}
        gateway = {"gatewayClassName": name, "infrastructure": {"parametersRef": settings}}
        gateway["listeners"] = [{"name": "http", "protocol": "HTTP", "port": 80}]
        addons.manifest(
            "post-helm-gateway.yaml",
            {
                "apiVersion": api,
                "kind": "GatewayClass",
                "metadata": {"name": name},
                "spec": {"controllerName": "gateway.k8s.aws/alb"},
            },
            {
                "apiVersion": "gateway.k8s.aws/v1",
                "kind": "LoadBalancerConfiguration",
                "metadata": place,
                "spec": {"tags": {"gco.aws/gateway": self.tag}},
            },
            {"apiVersion": api, "kind": "Gateway", "metadata": place, "spec": gateway},
        )
        route = {"apiVersion": api, "kind": "HTTPRoute", "metadata": place}
        self.route = route | {"spec": {"parentRefs": [{"name": "entrance"}]}}
        addons.manifest("post-helm-route.yaml", self.route)

    def balancers(self):
        def is_ours(balancer):
            found = self._elb.describe_tags(ResourceArns=[balancer["LoadBalancerArn"]])["TagDescriptions"]
            return any(tag["Value"] == self.tag for each in found for tag in each["Tags"])

        return list(filter(is_ours, self._elb.describe_load_balancers()["LoadBalancers"]))

    def registered(self):
        return set(self._aws.control("/_bed/accelerator/inspect", {"arn": self.group})["endpoints"])


@pytest.fixture
def endpoint(addons, aws):
    return Endpoint(addons, aws)


def assert_nothing_is_left(addons, endpoint):
    assert (addons.leftovers(), endpoint.balancers(), endpoint.registered()) == ([], [], {"theirs"})


def assert_nothing_reappears(addons, endpoint, execution):
    addons.unmark("hold-web")
    assert addons.ended(addons.retry(execution))["error"] == "Superseded"
    assert_nothing_is_left(addons, endpoint)


def test_the_load_balancer_is_published_replaced_and_withdrawn_before_its_controller_goes(addons, endpoint, audit):
    addons.chart("web", SERVER, depends_on=["controller"])
    addons.catalog["quiesce"] = [f"{addons.name}/web"]
    addons.create(EndpointGroupArn=endpoint.group).converged()
    hostname = f"alb-hostname-{addons.bed.region}"
    [first] = endpoint.balancers()
    assert addons.parameters()[hostname] == first["DNSName"]
    assert endpoint.registered() == {"theirs", first["LoadBalancerArn"]}

    addons.kube.delete("Gateway.gateway.networking.k8s.io", "entrance", addons.name)
    wait_for(lambda: not addons.kube.list("Gateway.gateway.networking.k8s.io", addons.name), "the Gateway to go")
    addons.gco("install", "--wait")
    [second] = endpoint.balancers()
    assert addons.parameters()[hostname] == second["DNSName"] != first["DNSName"]
    assert endpoint.registered() == {"theirs", second["LoadBalancerArn"]}

    refused = addons.update(EnabledCharts="[]").ended()
    assert "its load balancer would leak" in refused["cause"] and "controller" in addons.revisions()
    addons.update(EnabledCharts="").converged()

    mark = audit.mark()
    addons.stack.delete()
    assert_nothing_is_left(addons, endpoint)
    writes = audit.writes(since=mark, namespace=addons.name)
    order = [(event.verb, event.resource) for event in writes if event.resource in ("deployments", "gateways")]
    assert order == [
        ("patch", "deployments"),
        ("delete", "deployments"),
        ("delete", "gateways"),
        ("delete", "deployments"),
    ]


def test_the_accelerator_gets_the_load_balancer_only_while_its_gateway_has_a_route(addons, endpoint):
    (addons.folder / "manifests/post-helm-route.yaml").unlink()
    addons.create(EndpointGroupArn=endpoint.group).converged()
    [balancer] = endpoint.balancers()
    assert addons.parameters()[f"alb-hostname-{addons.bed.region}"] == balancer["DNSName"]
    assert endpoint.registered() == {"theirs"} and "has no route" in addons.rows()["gateway-endpoint"]["message"]

    addons.manifest("post-helm-route.yaml", endpoint.route)
    addons.update().converged()
    assert endpoint.registered() == {"theirs", balancer["LoadBalancerArn"]}

    (addons.folder / "manifests/post-helm-route.yaml").unlink()
    addons.update().converged()
    assert endpoint.registered() == {"theirs"}
    addons.stack.delete()
    assert_nothing_is_left(addons, endpoint)


def test_a_delete_during_an_install_leaves_nothing_and_nothing_reappears(addons, endpoint):
    addons.create(EndpointGroupArn=endpoint.group).converged()
    addons.chart("web", SERVER, depends_on=["controller"])
    addons.chart("never", depends_on=["web"])
    addons.mark("hold-web")
    execution = addons.update().execution
    wait_for(lambda: addons.kube.get("Deployment", "web", addons.name), "the install to be waiting")
    addons.stack.delete()
    assert_nothing_is_left(addons, endpoint)
    assert_nothing_reappears(addons, endpoint, execution)


def test_the_rollback_of_a_failed_create_leaves_nothing(addons, endpoint, audit):
    mark = audit.mark()
    addons.chart("web", SERVER, wait_timeout="3s", values={"image": "example.com/does-not-exist:1"})
    addons.create(expect="ROLLBACK_COMPLETE", EndpointGroupArn=endpoint.group, WaitForConvergence="true")
    assert "ImagePullBackOff" in addons.stack.failures()[0]
    on_gateway = [
        write.verb for write in audit.writes(since=mark, namespace=addons.name) if write.resource == "gateways"
    ]
    assert on_gateway[0] == "patch" and on_gateway[-1] == "delete", "there was a load balancer to leak"
    assert_nothing_is_left(addons, endpoint)
    runs = addons.sfn.list_executions(stateMachineArn=addons.provider.outputs["ConvergenceStateMachineArn"])
    inputs = [addons.sfn.describe_execution(executionArn=run["executionArn"]) for run in runs["executions"]]
    [execution] = [run["executionArn"] for run in inputs if addons.name in run["input"]]
    assert_nothing_reappears(addons, endpoint, execution)


def test_a_gateway_that_has_passed_to_another_owner_does_not_hold_up_the_delete(addons, endpoint, kube):
    addons.catalog["charts"]["controller"]["uninstall_last"] = False
    addons.create(DeleteTimeout="5s").converged()
    kind, theirs = "Gateway.gateway.networking.k8s.io", {"metadata": {"annotations": {"gco.io/owner": "another"}}}
    for owned in (kind, "LoadBalancerConfiguration.gateway.k8s.aws"):
        kube.patch(owned, "entrance", addons.name, theirs)
    kube.patch("GatewayClass.gateway.networking.k8s.io", addons.name, None, theirs)
    addons.stack.delete()
    assert kube.get(kind, "entrance", addons.name) and len(endpoint.balancers()) == 1


def test_the_load_balancer_outlives_its_registration_and_the_controller_outlives_the_gateway(addons, endpoint, aws):
    addons.create(EndpointGroupArn=endpoint.group, DeleteTimeout="5s").converged()
    gateway = ("Gateway.gateway.networking.k8s.io", "entrance", addons.name)
    finalizers = addons.kube.get(*gateway)["metadata"]["finalizers"] + STUCK["finalizers"]
    addons.kube.patch(*gateway, {"metadata": {"finalizers": finalizers}})

    aws.control("/_bed/accelerator/configure", {"arn": endpoint.group, "hold": True})
    with ThreadPoolExecutor() as pool:
        deleting = pool.submit(addons.stack.delete, expect="DELETE_FAILED")
        wait_for(lambda: endpoint.registered() == {"theirs"}, "the endpoint to be withdrawn")
        addons.await_status("post-helm-manifests", "deleted")
        assert endpoint.balancers(), "traffic arrives until the accelerator has deployed the change"
        aws.control("/_bed/accelerator/configure", {"arn": endpoint.group, "hold": False})
        deleting.result()
    assert f"Gateway/{addons.name}/entrance" in addons.stack.failures()[0]
    assert addons.revisions() == {"controller": 1}

    addons.kube.patch(*gateway, CLEARED)
    addons.stack.delete()
    assert_nothing_is_left(addons, endpoint)


def stuck_delete(addons):
    addons.chart("web")
    addons.manifest("post-helm-stuck.yaml", config_map("stuck", addons.name, **STUCK))
    addons.create(DeleteTimeout="2s").converged()
    execution = addons.execution
    addons.stack.delete(expect="DELETE_FAILED")
    return execution


def test_a_stuck_finalizer_fails_the_delete_by_name_and_the_next_delete_finishes(addons):
    execution = stuck_delete(addons)
    assert f"ConfigMap/{addons.name}/stuck" in addons.stack.failures()[0]
    assert "example.com/never" in addons.stack.failures()[0]
    assert addons.revisions() == {"web": 1}, "a chart outlives the objects that may need it"
    assert "teardown-active" in addons.gco("status", check=False).stdout
    assert addons.ended(addons.retry(execution))["error"] == "Superseded"

    addons.kube.patch("ConfigMap", "stuck", addons.name, CLEARED)
    addons.stack.delete()
    assert addons.leftovers() == []


def test_an_operator_can_lift_the_fence_or_abandon_the_teardown(addons):
    stuck_delete(addons)
    assert "fence" in addons.gco("install", check=False).stderr
    addons.kube.patch("ConfigMap", "stuck", addons.name, CLEARED)
    addons.gco("unfence", "--yes")
    addons.gco("install", "--wait")

    addons.stack.delete(expect="DELETE_FAILED")
    addons.gco("abandon", "--yes")
    addons.stack.delete()
    assert addons.revisions() == {"web": 1} and addons.parameters() == {}
    addons.kube.patch("ConfigMap", "stuck", addons.name, CLEARED)
    addons.manifest("post-helm-stuck.yaml")
    addons.create().converged()


@pytest.mark.parametrize("strip", [False, True])
def test_custom_resources_go_before_their_controller(addons, kube, strip):
    group = f"{addons.name}.example.com"
    files = {"crds/queue.yaml": yaml.safe_dump(definition(group, "Queue"))}
    addons.chart("operator", files=files, drain_api_groups=[group], strip_finalizers=strip, uninstall_timeout="4s")
    addons.create().converged()
    kube.create(
        {"apiVersion": f"{group}/v1", "kind": "Queue", "metadata": {"name": "users", "namespace": addons.name, **STUCK}}
    )

    if not strip:
        addons.stack.delete(expect="DELETE_FAILED")
        assert "Queue" in addons.stack.failures()[0] and addons.revisions() == {"operator": 1}
        kube.patch(f"Queue.{group}", "users", addons.name, CLEARED)
    addons.stack.delete()
    assert addons.leftovers() == [] and not kube.list(f"Queue.{group}")
    kube.delete("CustomResourceDefinition", f"queues.{group}")


@pytest.mark.parametrize(("file", "spared"), [("pool.yaml", {}), ("post-helm-pool.yaml", {"karpenter": 1})])
def test_a_node_pool_is_awaited_until_its_instances_have_gone(addons, kube, file, spared):
    name, api = addons.name, "karpenter.sh/v1"
    for kind in ("NodePool", "NodeClaim"):
        kube.apply(definition("karpenter.sh", kind, "Cluster"))
    addons.chart("karpenter")
    addons.manifest(file, {"apiVersion": api, "kind": "NodePool", "metadata": {"name": name}, "spec": {}})
    addons.create(DeleteTimeout="2s").converged()
    kube.create(
        {"apiVersion": api, "kind": "NodeClaim", "metadata": {"name": name, "labels": {"karpenter.sh/nodepool": name}}}
    )
    kube.patch("NodeClaim.karpenter.sh", name, None, {"status": {"providerID": "aws:///zone/i-0123"}}, "status")

    for attempts in (1, 2):
        addons.stack.delete(expect="DELETE_FAILED")
        assert (
            sum(failure.startswith("HelmTeardown") and "i-0123" in failure for failure in addons.stack.failures())
            == attempts
        )
    assert addons.revisions() == spared
    kube.delete("NodeClaim.karpenter.sh", name)
    addons.stack.delete()
    assert addons.leftovers() == []


def test_retain_leaves_everything_for_the_next_stack(addons):
    addons.chart("web")
    addons.create(AddonsDeletionPolicy="Retain").converged()
    addons.stack.delete()
    assert addons.revisions() == {"web": 1}
    addons.create().converged()
    assert addons.revisions() == {"web": 1}


def test_a_second_stack_of_the_same_project_is_refused_and_its_rollback_removes_nothing(addons, stacks):
    addons.chart("web")
    addons.create().converged()
    parameters = {found["ParameterKey"]: found["ParameterValue"] for found in addons.stack.describe()["Parameters"]}
    second = stacks.create(f"{addons.name}-twin", TEMPLATE, parameters, expect="ROLLBACK_COMPLETE")
    assert "belong to stack" in second.failures()[0]
    assert addons.revisions() == {"web": 1}
    addons.gco("status")


@pytest.mark.parametrize(
    ("fields", "outcome"),
    [({"status": "DELETING"}, "DELETE_COMPLETE"), ({"endpoint": "https://127.0.0.1:9"}, "DELETE_FAILED")],
)
def test_a_cluster_that_is_going_is_a_success_and_an_unreachable_one_is_not(addons, aws, fields, outcome):
    record = {"name": addons.name, "aliasOf": addons.bed.cluster_name}
    aws.control("/_bed/eks/clusters", record)
    addons.chart("web")
    addons.create(ClusterName=addons.name, DeleteTimeout="2s").converged()
    aws.control("/_bed/eks/clusters", {**record, "fields": fields})
    addons.stack.delete(expect=outcome)
    if outcome == "DELETE_FAILED":
        assert "127.0.0.1" in addons.stack.failures()[0]
        addons.gco("abandon", "--yes")
        addons.stack.delete()
    assert addons.parameters() == {}


def test_a_delete_succeeds_once_a_cluster_that_was_used_has_gone(addons, aws):
    aws.control("/_bed/eks/clusters", {"name": addons.name, "aliasOf": addons.bed.cluster_name})
    addons.chart("web")
    addons.create(ClusterName=addons.name).converged()
    eks = Eks(aws)
    eks.discard(addons.name)
    wait_for(lambda: not eks.cluster(addons.name), "the cluster to go")
    addons.stack.delete()
    assert addons.parameters() == {}


def test_a_delete_fails_naming_the_role_when_its_access_entry_has_gone(addons, proxy):
    addons.chart("web")
    addons.create(ClusterName=proxy.cluster_name, DeleteTimeout="2s").converged()
    proxy.inject(lambda _: "401")
    addons.stack.delete(expect="DELETE_FAILED")
    assert "access entry" in addons.stack.failures()[0] and ":role/" in addons.stack.failures()[0]

    proxy.reset()
    addons.stack.delete()
    assert addons.leftovers() == []


def test_a_delete_succeeds_if_no_run_ever_reached_the_cluster(addons):
    addons.chart("web")
    failed = addons.create(ClusterName="no-such-cluster").ended()
    assert failed["error"] == "ClusterUnreachable"
    assert "no-such-cluster" in json.dumps(addons.rows()["base-manifests"])
    addons.stack.delete()
    assert addons.leftovers() == []
