"""Apps that have installed the packages, under the real CDK CLI and on the bed."""

import json

import pytest
from cdk_apps import KUBECTL_TYPES, NODE, Assembly, Node

from bed import cdk_peer
from bed.kubectl_provider import CHART_FILES, uid

DEPLOY = ("deploy", "--require-approval", "never", "--progress", "errors-only")


def compile_typescript(workspace):
    options = ("--strict", "--module", "node16", "--target", "es2022", "--skipLibCheck", "--types", "node")
    Node(workspace / "node_modules/.bin/tsc")(*options, "shop.ts", cwd=workspace)


def assert_free_of_cdks_provider(assembly: Assembly):
    assert assembly.typed(KUBECTL_TYPES)
    assert not assembly.typed("AWS::Lambda::LayerVersion") and not assembly.typed("AWS::CloudFormation::Stack")
    for resource in assembly.typed(KUBECTL_TYPES).values():
        function = assembly.resources[resource["Properties"]["ServiceToken"]["Fn::GetAtt"][0]]
        assert function["Properties"] == assembly.functions()["kubectl-provider"]


def test_a_python_app_synthesizes_without_a_layer_and_passes_cfn_lint(python, workspace):
    out = workspace / "cdk.out"
    cache = {"JSII_RUNTIME_PACKAGE_CACHE_ROOT": python.parents[1] / "jsii"}
    Node(python)("shop.py", cwd=workspace, env={"CDK_OUTDIR": out, **cache})
    for stack in ("Shop", "V1", "V2"):
        assert_free_of_cdks_provider(Assembly(out, stack))
    shop = Assembly(out)
    shop.lint()
    web = json.loads(shop.one("Custom::HelmInstallCharts")[1]["Charts"])["web"]
    values = {"replicas": 2, "roleArn": "((var:role))"}
    assert web == {"chart": "./charts/web", "crds": "upgrade", "values": values, "wait_timeout": 180}
    assert shop.functions()["helm-installer"]["MemorySize"] == 1024

    # The wheel's gco has kept its right to run.
    (workspace / "project/charts/app/templates/app.yaml").write_text("{{ fail `no good` }}")
    assert "no good" in Node(python)("shop.py", cwd=workspace, env={"CDK_OUTDIR": out, **cache}, check=False).stderr


def test_a_typescript_app_deploys_updates_and_is_destroyed(cdk, workspace, stacks, kube, helm, gco, name):
    compile_typescript(workspace)
    cdk("shop.js", *DEPLOY, namespace=name)
    assembly, stack = Assembly(workspace / "cdk.out"), stacks.find(name)
    assert_free_of_cdks_provider(assembly)
    assembly.lint()

    def data(config_map):
        return (kube.get("ConfigMap", config_map, name) or {}).get("data")

    def uids():
        objects = [("ConfigMap", "page-a"), ("Deployment", "front"), ("Deployment", "web"), ("ServiceAccount", "clerk")]
        return [uid(kube.get(*each, name)) for each in objects]

    cluster = stack.resources()[assembly.one("AWS::EKS::Cluster")[0]]
    assert stack.outputs == {"FrontColour": "blue"}
    assert (data("page-blue"), data("where")) == ({"text": "blue" * 100_000}, {"cluster": cluster})
    assert data("web") == {"colour": "blue", "motto": 'say "when", C:\\', "tier": "live", "cluster": cluster}
    assert data("owner") == {"account": stacks.bed.account}
    assert kube.get("Deployment", "web", name)["spec"]["replicas"] == 2
    clerk, web = (kube.get("ServiceAccount", each, name)["metadata"]["annotations"] for each in ("clerk", "web"))
    assert web["eks.amazonaws.com/role-arn"] == clerk["eks.amazonaws.com/role-arn"]
    assert "healthy" in gco("addons", "status", "--project", name).stdout
    created = uids()

    catalog = workspace / "project/charts.yaml"
    good = catalog.read_text()
    catalog.write_text(good.replace("tier: live", "tier: gold"))
    cdk("shop.js", *DEPLOY, namespace=name, colour="green")
    assert data("front") == {"colour": "green"}
    assert (data("page-blue"), data("page-a")) == (None, {"text": "green" * 100_000})
    assert (data("web")["colour"], data("web")["tier"]) == ("green", "gold")
    assert uids() == created

    # A mistake stops a deployment at synthesis, but not a destroy.
    catalog.write_text(good.replace("values:", "vaules:"))
    refused = cdk("shop.js", *DEPLOY, namespace=name, check=False)
    assert refused.returncode and "charts.yaml:9" in refused.stderr and "values" in refused.stderr
    cdk("shop.js", "destroy", "--force", namespace=name)
    assert stack.status() == "DELETE_COMPLETE"
    assert not kube.get("Namespace", name)
    assert helm.json("list", "-n", name, "-o", "json") == []


@pytest.mark.long
def test_addons_come_and_go_with_their_functions_while_the_rest_stays(cdk, workspace, stacks, aws, kube, name):
    def functions():
        names = (each["FunctionName"] for each in aws.client("lambda").list_functions()["Functions"])
        return len([each for each in names if each.startswith(name)])

    compile_typescript(workspace)
    cdk("shop.js", *DEPLOY, namespace=name, addons="no")
    front = uid(kube.get("Deployment", "front", name))
    assert functions() == 2
    cdk("shop.js", *DEPLOY, namespace=name)
    assert functions() == 7 and kube.get("Deployment", "web", name)
    cdk("shop.js", *DEPLOY, namespace=name, addons="no")
    assert functions() == 2 and not kube.get("Deployment", "web", name)
    assert stacks.find(name).failures() == []
    assert uid(kube.get("Deployment", "front", name)) == front
    cdk("shop.js", "destroy", "--force", namespace=name)


@pytest.mark.long
def test_a_shared_provider_serves_both_modules_and_renamed_addons_stay(bed, cdk, charts, kube, helm, gco, namespace):
    charts.add_files("aws-load-balancer-controller", "1.8.2", CHART_FILES)
    charts.add_files("cert-manager", "0.0.1", CHART_FILES)
    context = {"namespace": namespace, "cluster": bed.cluster_name, "mirror": charts.url, "path": NODE}

    def state():
        objects = [("ConfigMap", "note"), ("ConfigMap", "cert-manager"), ("Deployment", "web")]
        objects = [kube.get(*each, namespace) for each in objects]
        objects += [
            kube.get(kind, "aws-load-balancer-controller", "kube-system") for kind in ("ConfigMap", "ServiceAccount")
        ]
        return [each and uid(each) for each in objects]

    cdk("extras.js", *DEPLOY, id="Addons", **context)
    before = state()
    assert all(before)
    values = helm.json("get", "values", "cert-manager", "-n", namespace, "-o", "json")
    assert (values["data"], values["crds"]) == ({"colour": "red"}, {"enabled": True})
    gco("addons", "plan", "--project", namespace, "--worker")
    cdk("extras.js", *DEPLOY, id="Renamed", **context)
    assert state() == before
    cdk("extras.js", "destroy", "--force", id="Renamed", **context)
    assert not any(state())


def test_a_stack_of_cdks_own_handler_moves_with_every_uid_kept(bed, cdk, workspace, stacks, kube, helm, namespace):
    def deploy(step, **options):
        environment = json.dumps(cdk_peer.environment(bed, workspace))
        return cdk("moving.js", *DEPLOY, namespace=namespace, step=step, environment=environment, **options)

    def state():
        kinds = ("ConfigMap", "Deployment", "PersistentVolumeClaim", "Pod", "ServiceAccount")
        found = {(kind, each["metadata"]["name"]): uid(each) for kind in kinds for each in kube.list(kind, namespace)}
        releases = [(each["name"], each["revision"]) for each in helm.json("list", "-n", namespace, "-o", "json")]
        return found, releases, kube.get("ServiceAccount", "default", namespace)["secrets"]

    kube.patch("ServiceAccount", "default", namespace, {"secrets": [{"name": "first"}]})
    deploy("before")
    stack = stacks.find(namespace)
    managers = kube.get("ConfigMap", "plain", namespace)["metadata"]["managedFields"]
    assert [each["manager"] for each in managers] == ["kubectl-create"]
    before = state()
    assert len(before[1]) == 1 and before[2] == [{"name": "first"}, {"name": "second"}]

    skipped = deploy("ADOPT", check=False)
    assert skipped.returncode and "deploy-step-RETAIN-first" in skipped.stderr
    assert stack.status() == "CREATE_COMPLETE"

    deploy("RETAIN")
    assert deploy("ADOPT", fail="yes", check=False).returncode
    assert (stack.status(), state()) == ("UPDATE_ROLLBACK_COMPLETE", before)
    deploy("ADOPT")
    assert_free_of_cdks_provider(Assembly(workspace / "cdk.out"))
    assert (stack.outputs, state()) == ({"PlainColour": "blue"}, before)
    deploy("after")
    assert (stack.failures()[2:], state()) == ([], before)

    # gco now owns it all.
    stack.delete()
    assert state()[1:] == ([], [{"name": "first"}])
    assert not any(kube.get("ConfigMap", each, namespace) for each in ("plain", "large"))
