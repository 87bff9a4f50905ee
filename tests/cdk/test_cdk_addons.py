"""What Addons synthesizes, and what it refuses."""

import hashlib
import io
import json
import shutil
import zipfile

import pytest
import yaml
from cdk_apps import CLUSTER, LAYER

import examples
from bed import paths

TEAM = paths.ROOT / "examples/team"
INSTALL = "Custom::HelmInstallCharts"


def addons(props: str, cluster: str = CLUSTER) -> str:
    return f"{cluster} const addons = new gco.Addons(stack, 'Addons', {{ cluster, {props} }});"


@pytest.fixture
def team(tmp_path):
    return shutil.copytree(TEAM, tmp_path / "team")


def test_the_readme_has_all_that_an_app_needs(synth, offline_gco, tmp_path):
    offline_gco("init", tmp_path / "my-addons")
    first, *rest = examples.text_of("cdk library").splitlines()
    assert first == "import * as gco from 'gco-cdk';" and len(rest) == 4
    assembly = synth("\n".join(rest))
    assert len(assembly.typed("Custom::AWSCDK-EKS-")) == 2 and assembly.one(INSTALL)


@pytest.mark.parametrize("name", [name for name, (page, _) in examples.RUN.items() if page == "cdk"])
def test_the_manuals_examples_synthesize(synth, team, name):
    team.rename(team.with_name("my-addons"))
    text = examples.text_of(name)
    names = "const { Size } = cdk, vpc = new ec2.Vpc(stack, 'Vpc');"
    things = "const bucket = new cdk.aws_s3.Bucket(stack, 'Bucket'), queue = new cdk.aws_sqs.Queue(stack, 'Queue');"
    old = "const cluster = new eks.Cluster(stack, 'Cluster', { version, kubectlProviderOptions: { kubectlLayer } });"
    cluster = "" if "const cluster" in text else LAYER + old if "RETAIN" in text else CLUSTER
    assembly = synth(f"{names} {things} {cluster}\n{text}\ncluster.addManifest('Any', {{}});")
    assert assembly.typed("Custom::AWSCDK-EKS-")


def test_the_bundle_is_the_one_that_the_cli_makes(synth, team, offline_gco):
    assembly = synth(addons("folder: 'team', environment: 'dev'"))
    address = assembly.one(INSTALL)[1]["Bundle"]
    digest = offline_gco("addons", "bundle", team).stdout.strip()
    assert address["Fn::Sub"].endswith(f"/{digest}.zip")
    assert hashlib.sha256(assembly.asset(address)).hexdigest() == digest
    assert assembly.messages == []


def test_the_three_resources_come_in_order_after_all_that_the_teardown_needs(synth):
    cluster = """const cluster = new gco.Cluster(stack, 'Cluster', {
      version, defaultCapacityType: eks.DefaultCapacityType.NODEGROUP });"""
    later = "cluster.addNodegroupCapacity('Late'); cluster.addNodegroupCapacity('Cni').node.addDependency(addons);"
    assembly = synth(addons("shipped: ['keda', 'aws-load-balancer-controller']", cluster) + later)
    assembly.lint()
    guard, teardown, install = (assembly.one(f"Custom::{kind}")[0] for kind in ("GaDereg", "HelmTear", "HelmInstall"))
    assert guard in assembly.before(teardown) and teardown in assembly.before(install)
    kinds = ("EKS::", "IAM::", "StepFunctions::", "Lambda::Function", "EC2::NatGateway", "EC2::Route")
    needed = {name for kind in kinds for name in assembly.typed(f"AWS::{kind}") if "Cni" not in name}
    assert needed - assembly.before(guard) == set()
    assert len(assembly.typed("AWS::EKS::AccessEntry")) == 3 and len(assembly.typed("AWS::EKS::Nodegroup")) == 3
    assert assembly.one("AWS::EKS::Addon")[1]["AddonName"] == "eks-pod-identity-agent"


def test_shipped_addons_are_the_catalogs_entries_and_have_their_roles(synth):
    catalog = yaml.safe_load((paths.ROOT / "charts.yaml").read_text())["charts"]
    over = "charts: { keda: { namespace: 'scaling', values: { watchNamespace: 'shop' } } }"
    grant = "new cdk.aws_sqs.Queue(stack, 'Jobs').grantPurge(addons.roleOf('keda'));"
    assembly = synth(addons(f"shipped: {list(catalog)[::-1]}, {over}") + grant)
    entries = json.loads(assembly.one(INSTALL)[1]["Charts"])
    wanted = {name: entry | {"enabled": True} for name, entry in catalog.items()}
    wanted["keda"] |= {"namespace": "scaling", "values": [catalog["keda"]["values"], {"watchNamespace": "shop"}]}
    assert list(entries.items()) == list(wanted.items())

    rights = {}
    for association in (each["Properties"] for each in assembly.typed("AWS::EKS::PodIdentityAssociation").values()):
        role = association["RoleArn"]["Fn::GetAtt"][0]
        [trust] = assembly.resources[role]["Properties"]["AssumeRolePolicyDocument"]["Statement"]
        assert trust["Principal"] == {"Service": "pods.eks.amazonaws.com"} and "sts:TagSession" in trust["Action"]
        policies = [each["Properties"] for each in assembly.typed("AWS::IAM::Policy").values()]
        [policy] = [json.dumps(each) for each in policies if each["Roles"] == [{"Ref": role}]]
        rights[association["Namespace"], association["ServiceAccount"]] = policy
    controller = catalog["aws-load-balancer-controller"]
    account = controller["namespace"], controller["values"]["serviceAccount"]["name"]
    assert "elasticloadbalancing:CreateLoadBalancer" in rights.pop(account)
    keda = rights.pop(("scaling", catalog["keda"]["values"]["serviceAccount"]["operator"]["name"]))
    assert "cloudwatch:GetMetricData" in keda and "sqs:PurgeQueue" in keda and not rights
    # Auto Mode has the agent built in.
    assert not assembly.typed("AWS::EKS::Addon")


def test_retained_addons_keep_their_roles(synth):
    assembly = synth(addons("shipped: ['keda'], removalPolicy: cdk.RemovalPolicy.RETAIN"))
    for kind in ("Custom::GaDeregistration", "Custom::HelmTeardown"):
        assert assembly.one(kind)[1]["DeletionPolicy"] == "Retain"
    kept = {each["Type"] for each in assembly.resources.values() if each.get("DeletionPolicy") == "Retain"}
    assert kept == {"AWS::IAM::Role", "AWS::IAM::Policy", "AWS::EKS::PodIdentityAssociation"}


def test_addons_in_another_stack_have_their_functions_there(synth):
    body = f"{CLUSTER} new gco.Addons(new cdk.Stack(app, 'Other'), 'Addons', {{ cluster, shipped: ['keda'] }});"
    home = synth(body)
    other = home.of("Other")
    assert not home.functions() and "VpcConfig" in other.functions()["helm-installer"]
    assert len(other.typed("AWS::EKS::AccessEntry")) == 3
    other.lint()


def test_tokens_pass_the_check_wherever_they_stand(synth, team):
    token = "const text = new cdk.CfnParameter(stack, 'Text').valueAsString, count = cdk.Token.asNumber(text);"
    props = """folder: 'team', environment: 'prod', replacements: { MAX_PODS: text },
      variables: { replicas: text, domain: `shop.${text}`, worker_role: text },
      charts: {
        web: { namespace: text, values: { replicas: count, settings: { a: text } } },
        remote: { chart: text, repoUrl: text, version: text, retries: count },
        asset: { chart: `s3://${text}/chart.tgz` },
      }"""
    assembly = synth(token + addons(props))
    typed, tokens = assembly.one(INSTALL)[1]["Variables"]
    assert (typed, tokens["replicas"]) == ("{}", {"Ref": "Text"})
    assert assembly.messages == []


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("charts.yaml", "    namespace: reports", "    namepsace: reports", "did you mean `namespace`"),
        ("charts.yaml", "values/web.yaml", "values/gone.yaml", "values/gone.yaml"),
        ("charts.yaml", "    release: worker", "    depends_on: [nobody]", "nobody"),
        ("values/web.yaml", "((var:domain))", "((var:domian))", "values/web.yaml:4"),
        ("charts/app/templates/app.yaml", "{{ toJson", "{{ toJsno", "toJsno"),
        ("manifests/post-helm-quota.yaml", "kind: ResourceQuota", "kind: [", "post-helm-quota.yaml"),
    ],
)
def test_a_bad_project_fails_synthesis(synth, team, file, old, new, message):
    (team / file).write_text((team / file).read_text().replace(old, new))
    assert synth(addons("folder: 'team', environment: 'prod'"), fails=message).startswith("Shop/Addons: ")


@pytest.mark.parametrize(
    ("props", "message"),
    [
        ("", "give folder, charts or shipped"),
        ("folder: ''", "folder is empty"),
        ("folder: 'nowhere'", "nowhere"),
        ("folder: 'team', environment: 'prdo'", "prod"),
        ("folder: 'team', environment: 'prod', variables: { domian: cluster.clusterName }", "did you mean `domain`"),
        ("folder: 'team', environment: 'prod', maxRemovals: 1", "max_removals"),
        ("folder: 'team', environment: 'prod', charts: { wbe: { enabled: false } }", "wbe"),
        ("folder: 'team', environment: 'prod', charts: { web: { dependOn: [] } }", "depends_on"),
        ("shipped: ['kedda']", "choose from aws-load-balancer-controller, keda"),
        ("shipped: ['opencost']", "kube-prometheus-stack"),
        ("shipped: ['keda'], environment: 'prod'", "only a folder has environments"),
        ("shipped: ['keda'], projectName: 'My Project'", "projectName must match"),
        ("charts: { web: {} }", "charts.web: it has no chart"),
        ("charts: { web: { chart: './gone' } }", "charts.web.chart: there is no"),
        ("charts: { '../Web': { chart: './team/charts/app' } }", "not a Helm release name"),
        ("charts: { web: { chart: './team/charts/app', values: { image: '((var:none))' } } }", "unknown variable"),
    ],
    ids=lambda text: text[-30:],
)
def test_a_mistake_in_the_props_fails_synthesis(synth, team, props, message):
    synth(addons(props), fails=message)


def test_a_chart_that_has_gone_does_not_block_a_destroy(synth):
    # How the CLI tells an app that no stack needs its assets.
    destroying = {"aws:cdk:bundling-stacks": []}
    assert synth(addons("charts: { web: { chart: './gone' } }"), context=destroying).one(INSTALL)


def test_an_environment_for_another_cluster_fails_synthesis(synth, team):
    cluster = "const cluster = eks.Cluster.fromClusterAttributes(stack, 'Cluster', { clusterName: 'dev' });"
    synth(addons("folder: 'team', environment: 'prod'", cluster), fails="is for the cluster prod, and this is dev")


def test_a_new_cluster_that_would_not_let_the_functions_in_fails_synthesis(synth):
    def on(module, settings):
        made = f"const cluster = new {module}.Cluster(stack, 'Cluster', {{ version, kubectlLayer, {settings} }});"
        return addons("shipped: ['cert-manager']", LAYER + made)

    synth(on("eksV1", ""), fails="set authenticationMode")
    assert synth(on("eksV1", "authenticationMode: eksV1.AuthenticationMode.API_AND_CONFIG_MAP")).one(INSTALL)
    assert synth(on("eks", "")).one(INSTALL)
    for access in ("PRIVATE", "PUBLIC_AND_PRIVATE.onlyFrom('192.0.2.0/24')"):
        private = f"endpointAccess: eks.EndpointAccess.{access}"
        synth(on("eks", private), fails="use a gco.Provider that has its vpc")
        synth(on("gco", f"{private}, provider: gco.Provider.of(stack)"), fails="is not open to Shop/GcoProvider")
        assert synth(on("gco", private)).one(INSTALL)


def test_two_constructs_cannot_fight_over_a_project_or_an_entry(synth, team):
    second = "new gco.Addons(stack, 'More', { cluster, shipped: ['kueue'], %s });"
    synth(addons("shipped: ['keda']") + second % "", fails="Shop/Addons has the project gco too")
    assert len(synth(addons("shipped: ['keda']") + second % "projectName: 'more'").typed("AWS::EKS::AccessEntry")) == 3
    catalog = team / "charts.yaml"
    catalog.write_text(catalog.read_text() + "  keda: {chart: ./charts/app}\n")
    synth(addons("folder: 'team', environment: 'dev', shipped: ['keda']"), fails="keda is both under shipped and in")


def test_warnings_reach_the_app_and_the_check_can_be_turned_off(synth, team):
    [message] = synth(addons("folder: 'team', environment: 'dev', variables: { spare: 1 }")).messages
    assert message.startswith("warning: ") and "nothing uses the variable `spare`" in message
    (team / "charts/app/templates/app.yaml").write_text("{{ fail `needs a cluster` }}")
    synth(addons("folder: 'team', environment: 'dev'"), fails="set check to false")
    assert synth(addons("folder: 'team', environment: 'dev', check: false")).one(INSTALL)


def test_no_entries_is_said_explicitly(synth, offline_gco, tmp_path):
    assembly = synth(addons("charts: {}, maxRemovals: 1"))
    with zipfile.ZipFile(io.BytesIO(assembly.asset(assembly.one(INSTALL)[1]["Bundle"]))) as bundle:
        assert yaml.safe_load(bundle.read("charts.yaml")) == {"version": 1, "max_removals": 1, "charts": {}}


def test_without_the_cli_the_bundle_renders_the_same_and_holds_no_strays(synth, team, offline_gco, tmp_path):
    (team / "charts/app/.helmignore").write_bytes(b"\xef\xbb\xbf*.bak\r\nci/\r\n")
    strays = ["charts/app/templates/old.bak", "charts/app/ci/a.yaml", ".env", "node_modules/a/index.js", ".git/HEAD"]
    for stray in strays:
        (team / stray).parent.mkdir(parents=True, exist_ok=True)
        (team / stray).write_text("{{ fail `stray` }}")

    def bundled(props, **options):
        assembly = synth(addons(props), **options)
        (tmp_path / "bundle.zip").write_bytes(assembly.asset(assembly.one(INSTALL)[1]["Bundle"]))
        return assembly, zipfile.ZipFile(tmp_path / "bundle.zip").namelist()

    assembly, names = bundled("folder: 'team', environment: 'prod'", platform="darwin")
    assert not set(names) & set(strays) and "GCO_CLI" in assembly.messages[0]
    show = ("addons", "check", "--env", "prod", "--show", "--catalog")
    assert offline_gco(*show, tmp_path / "bundle.zip").stdout == offline_gco(*show, team).stdout
    assert "charts/web/Chart.yaml" in bundled("charts: { web: { chart: './team/charts/app' } }", platform="darwin")[1]

    named = {"platform": "darwin", "env": {"GCO_CLI": str(paths.tool("gco"))}}
    synth(addons("folder: 'team', environment: 'prdo'"), fails="prod", **named)
    synth(addons("folder: 'team'"), fails="set GCO_CLI", env={"GCO_CLI": "nowhere"})
