"""What a stack's updates, rollbacks and deletes may remove."""

import http.client
import shutil
from contextlib import closing, suppress

import pytest
import yaml

from addons import DEMO, SERVER, TEMPLATE, config_map
from bed import wait_for
from bed.proxy import HOP_HEADERS
from bed.web import Server
from releases import resource
from safety import CLAIM, REFUSED, WEBHOOK, claim, dead_webhook, live_uid, placed, sweep

pytest_plugins = ["addons"]

WAIT = {"WaitForConvergence": "true"}
VOLUME, FAULTY = yaml.safe_dump(claim("data")), yaml.safe_dump(REFUSED)


@pytest.fixture(autouse=True)
def no_kept_records(kube, name):
    """Set up first, so that it runs after the stacks have gone."""
    yield
    sweep(kube, name)


def volume_uid(addons):
    return live_uid(addons.kube, CLAIM, "data", addons.name)


def ledger_key(addons):
    return f"addons/{addons.name}/{addons.bed.region}/ledger.json"


def add_gateway(addons):
    name, api = addons.name, "gateway.networking.k8s.io/v1"
    shutil.copytree(DEMO / "charts/load-balancer-controller", addons.folder / "controller")
    addons.catalog["charts"]["controller"] = {"chart": "./controller", "namespace": name, "uninstall_last": True}
    spec = {
        "gatewayClassName": name,
        "listeners": [{"name": "http", "protocol": "HTTP", "port": 80}],
        "infrastructure": {
            "parametersRef": {"group": "gateway.k8s.aws", "kind": "LoadBalancerConfiguration", "name": "door"}
        },
    }
    tags = {"tags": {"gco.aws/gateway": f"{name}/door"}}
    addons.manifest(
        "post-helm-gateway.yaml",
        resource(api, "GatewayClass", name, spec={"controllerName": "gateway.k8s.aws/alb"}),
        placed(resource("gateway.k8s.aws/v1", "LoadBalancerConfiguration", "door", spec=tags), name),
        placed(resource(api, "Gateway", "door", spec=spec), name),
    )


def test_a_claim_outlives_a_rename_a_drop_and_a_delete_and_the_next_stack_takes_it_back(addons):
    entries = addons.catalog["charts"]
    addons.chart("db", VOLUME)
    before = volume_uid(addons.create(**WAIT))
    entries["renamed"] = entries.pop("db")
    assert set(addons.update().revisions()) == {"renamed"} and "_kept" not in addons.rows()

    entries.clear()
    assert addons.update().revisions() == {}
    assert addons.rows()["_kept"]["outcome"] == "kept"
    assert f"{addons.name}/data" in addons.gco("status", "-o", "json").stdout

    addons.stack.delete()
    assert addons.leftovers() == []
    addons.chart("db", VOLUME)
    addons.create(**WAIT)
    assert before and volume_uid(addons) == before and "_kept" not in addons.rows()


@pytest.mark.parametrize("edit", ["rename", "drop", "drop from the chart"])
def test_a_failed_update_rolls_back_onto_the_same_volume(addons, edit):
    entries = addons.catalog["charts"]
    # With leave to delete the data, only the order of the steps protects it.
    addons.chart("db", VOLUME, delete_data=edit != "drop from the chart")
    before = volume_uid(addons.create(**WAIT))
    if edit == "rename":
        entries["renamed"] = entries.pop("db")
    elif edit == "drop":
        del entries["db"]
    else:
        (addons.folder / "db/templates/1.yaml").unlink()
    addons.chart("faulty", FAULTY)
    addons.update(expect="UPDATE_ROLLBACK_COMPLETE")
    assert "faulty" in addons.stack.failures()[0]
    assert before and volume_uid(addons) == before
    assert set(addons.revisions()) == {"db"} and "_kept" not in addons.rows()
    addons.gco("status")


@pytest.mark.parametrize("added_by", ["chart", "manifest"])
def test_a_rollback_first_removes_an_addition_that_would_block_it(addons, kube, audit, added_by):
    def describe(edition):
        addons.manifest("base.yaml", config_map("base", addons.name, {"edition": edition}))
        addons.chart("web", values={"edition": edition})

    describe("one")
    addons.create(**WAIT)
    describe("two")
    addons.chart("faulty", FAULTY, depends_on=["web"])
    webhook = dead_webhook(addons.name, "UPDATE", "configmaps")
    if added_by == "chart":
        addons.chart("policy", yaml.safe_dump(webhook), depends_on=["web"], after=["faulty"])
    else:
        addons.manifest("post-helm-policy.yaml", webhook)
    mark = audit.mark()
    try:
        addons.stack.update(parameters={"Bundle": addons.bundle()}, wait=False).wait("UPDATE_ROLLBACK_COMPLETE", 90)
        verbs = [write.verb for write in audit.writes(mark) if write.resource == "validatingwebhookconfigurations"]
        assert "delete" in verbs and not kube.get(WEBHOOK, addons.name)
    finally:
        kube.delete(WEBHOOK, addons.name)
    assert kube.get("ConfigMap", "base", addons.name)["data"] == addons.values("web") == {"edition": "one"}
    assert set(addons.revisions()) == {"web"}


@pytest.mark.long
def test_uninstall_last_holds_only_the_release_that_serves_the_gateway(addons):
    entries = addons.catalog["charts"]
    add_gateway(addons)
    addons.create(**WAIT)

    broken = {"values": {"image": "example.com/does-not-exist:1"}, "wait_timeout": "2s"}
    addons.chart("ingress", SERVER, uninstall_last=True, **broken)
    assert set(addons.update(expect="UPDATE_ROLLBACK_COMPLETE").revisions()) == {"controller"}

    addons.chart("ingress", SERVER, uninstall_last=True)
    addons.update()
    del entries["ingress"]
    assert set(addons.update().revisions()) == {"controller"}

    del entries["controller"]
    addons.update(expect="UPDATE_ROLLBACK_COMPLETE")
    assert f"Gateway/{addons.name}/door" in "".join(addons.stack.failures()) and "controller" in addons.revisions()


def test_a_bundle_that_turns_empty_fails_the_update(addons, kube):
    addons.chart("web")
    addons.manifest("base.yaml", config_map("base", addons.name))
    before = live_uid(addons.create(**WAIT).kube, "ConfigMap", "base", addons.name)
    addons.update(expect="UPDATE_ROLLBACK_COMPLETE", Bundle="")
    assert "Bundle" in addons.stack.failures()[0]
    assert addons.revisions() == {"web": 1} and live_uid(kube, "ConfigMap", "base", addons.name) == before


@pytest.mark.parametrize("then", ["delete", "install", "update"])
def test_a_lost_ledger_is_rebuilt(addons, then):
    addons.chart("web")
    addons.create(**WAIT)
    addons.s3.head_object(Bucket=addons.bucket, Key=ledger_key(addons))
    addons.s3.delete_object(Bucket=addons.bucket, Key=ledger_key(addons))
    if then == "install":
        addons.gco("install", "--wait")
    elif then == "update":
        addons.chart("web", values={"edition": "two"})
        assert addons.update().revisions() == {"web": 2}
    addons.stack.delete()
    assert addons.leftovers() == []


def test_a_local_run_refuses_a_project_while_a_stack_owns_it(addons, stacks):
    def local(command, *flags):
        return addons.gco(command, "--local", *flags, cwd=addons.folder, check=False)

    addons.chart("web")
    parameters = {"ProviderStack": addons.provider.stack_name, "ClusterName": addons.bed.cluster_name, **WAIT}
    parameters |= {"ProjectName": addons.name, "Bundle": addons.bundle()}
    # A name of its own, so that the project's name in a message does not pass for it.
    stack = stacks.create(f"owner-{addons.name}", TEMPLATE, parameters)

    addons.write("charts.yaml", "{version: 1, charts: {}}")
    for command in ("install", "uninstall"):
        refused = local(command, "--yes")
        assert refused.returncode == 1 and stack.name in refused.stderr
    warned = local("plan")
    assert warned.returncode == 2 and stack.name in warned.stderr
    assert addons.revisions() == {"web": 1}

    addons.chart("extra")
    addons.bundle()
    assert local("install", "--ignore-stack").returncode == 0 and "extra" in addons.revisions()
    stack.update(parameters={"Bundle": addons.bundle()})
    assert stack.name in local("uninstall", "--yes").stderr, "the stack's next run makes the project its own again"


def test_a_local_run_may_take_a_project_that_its_stack_has_left(addons):
    addons.chart("web")
    addons.create(AddonsDeletionPolicy="Retain", **WAIT).stack.delete()
    assert addons.revisions() == {"web": 1}
    addons.gco("uninstall", "--local", "--yes")
    assert addons.revisions() == {}


def relay(bed, before):
    """The emulator at another address, where `before` sees each request first."""

    def forward(exchange):
        before(f"{exchange.command} {exchange.path}")
        headers = {key: value for key, value in exchange.headers.items() if key.lower() not in HOP_HEADERS}
        with closing(http.client.HTTPConnection(bed.aws_url.removeprefix("http://"))) as connection:
            connection.request(exchange.command, exchange.path, exchange.body, headers)
            answer = connection.getresponse()
            returned = {key: value for key, value in answer.getheaders() if key.lower() not in HOP_HEADERS}
            exchange.reply(answer.status, answer.read(), returned)

    return closing(Server(forward))


@pytest.mark.parametrize(("method", "record"), [("GET", "inputs"), ("DELETE", "ledger.json")])
def test_the_end_of_a_teardown_spares_the_records_of_a_new_stack(addons, stacks, lambdas, responses, method, record):
    addons.chart("web")
    parameters = {"ProviderStack": addons.provider.stack_name, "ClusterName": addons.bed.cluster_name}
    parameters |= {"ProjectName": addons.name, "Bundle": addons.bundle()}

    def create_meanwhile(request):
        if request.startswith(method) and record in request and not addons.stack:
            addons.stack = stacks.create(addons.name, TEMPLATE, parameters, wait=False)
            # A create that waits for the teardown cannot end yet, and that is right.
            with suppress(TimeoutError):
                wait_for(lambda: addons.stack.status() == "CREATE_COMPLETE", "the new stack", timeout=8)

    deployed = addons.provider.function("teardown")
    env = addons.functions.get_function_configuration(FunctionName=deployed)["Environment"]["Variables"]
    # With its cluster gone, the old stack's teardown goes straight to clearing the records.
    properties = {"ClusterName": "no-such-cluster", "Region": addons.bed.region, "ProjectName": addons.name}
    with relay(addons.bed, create_meanwhile) as server:
        teardown = lambdas("teardown", {**env, "AWS_LAMBDA_FUNCTION_NAME": deployed, "AWS_ENDPOINT_URL": server.url})
        for event in (responses.event("Create", properties), responses.event("Delete", properties, "helm-teardown")):
            teardown.invoke(event)
            assert responses.wait(event)["Status"] == "SUCCESS"

    addons.stack.wait("CREATE_COMPLETE", 90)
    stored = addons.s3.list_objects_v2(Bucket=addons.bucket, Prefix=f"addons/{addons.name}/").get("Contents", [])
    keys = [found["Key"] for found in stored]
    assert ledger_key(addons) in keys and any("/inputs/" in key for key in keys), keys
    assert addons.converged().revisions() == {"web": 1}
    addons.stack.delete()
    assert addons.leftovers() == []
