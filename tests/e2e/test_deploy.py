"""scripts/deploy, and what it and `gco doctor` find before anything is made."""

import json

import pytest

import checkout
import templates
from bed.clusters import Eks

REGION = "eu-west-3"
UNSET = {"AWS_REGION": None, "AWS_DEFAULT_REGION": None}
LIMITED = {"endpointPublicAccess": True, "publicAccessCidrs": ["192.0.2.0/24"]}
UNSUITABLE = [
    (
        {"accessConfig": {"authenticationMode": "CONFIG_MAP"}},
        "authentication mode",
        "CONFIG_MAP",
        "update-cluster-config",
    ),
    ({"resourcesVpcConfig": LIMITED}, "endpoint", "192.0.2.0/24", "SubnetIds"),
    ({"resourcesVpcConfig": {"endpointPublicAccess": False}}, "endpoint", "private", "SubnetIds"),
]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return checkout.with_release(tmp_path_factory.mktemp("checkout"))


@pytest.fixture
def deploy(root, bed, aws, name, tmp_path):
    (tmp_path / "config").write_text("[default]\nregion = us-west-2\n")
    command = checkout.script(root, "deploy", bed)
    command.env |= {"CLUSTER": name, "PROVIDER_STACK": f"{name}-provider", "ADDONS_STACK": f"{name}-addons"}
    command.env["AWS_CONFIG_FILE"] = str(tmp_path / "config")
    yield command
    Eks(aws).discard(name)


def stack_names(aws, region, name):
    stacks = aws.client("cloudformation", region).describe_stacks()["Stacks"]
    return sorted(stack["StackName"] for stack in stacks if stack["StackName"].startswith(name))


def findings(gco, *arguments, **options):
    done = gco("doctor", "-o", "json", *arguments, check=False, **options)
    found = {finding["check"]: finding for finding in json.loads(done.stdout)}
    assert done.returncode == any(finding["status"] == "failed" for finding in found.values())
    return found


def test_both_stacks_land_in_aws_region_with_whole_values(deploy, aws, bed, gco, kube, name, tmp_path):
    aws.control("/_bed/eks/clusters", {"name": name, "region": REGION})
    api = aws.client("cloudformation", REGION)
    chart = tmp_path / "project/chart"
    (chart / "templates").mkdir(parents=True)
    (chart / "Chart.yaml").write_text("{apiVersion: v2, name: a, version: 1.0.0}")
    (chart / "templates/a.yaml").write_text(
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }}}, data: {{ toJson .Values }}}"
    )
    entries = {release: {"chart": "./chart", "namespace": name} for release in ("one", "two", "three")}
    (chart.parent / "charts.yaml").write_text(json.dumps({"charts": entries}))
    text = """it's "so", Bundle=x \\ $HOME é\n"""
    charts = json.dumps({"two": {"values": {"text": text}}})
    settings = {
        **UNSET,
        "AWS_REGION": REGION,
        "BUNDLE": chart.parent,
        "ENABLED_CHARTS": "one, two",
        "PROVIDER_PARAMS": "WorkerMemory=384 EnableKubectlProvider=false",
        "ADDONS_PARAMS": f'ProjectName={name} Charts={charts} DeploymentTimestamp="a b" WaitForConvergence=true',
    }

    def parameters(part):
        [stack] = api.describe_stacks(StackName=f"{name}-{part}")["Stacks"]
        return {each["ParameterKey"]: each["ParameterValue"] for each in stack["Parameters"]}

    # A stack with no outputs, as an earlier attempt leaves it.
    template = '{"Resources": {"Topic": {"Type": "AWS::SNS::Topic"}}}'
    api.create_change_set(StackName=f"{name}-addons", ChangeSetName="a", ChangeSetType="CREATE", TemplateBody=template)
    try:
        first = {"BUNDLE": None, "ENABLED_CHARTS": None}
        first["ADDONS_PARAMS"] = f"ProjectName={name} Mirror={bed.charts_url} WaitForConvergence=true"
        deploy(env=settings | first, timeout=900)
        assert parameters("addons")["EnabledCharts"] == "[]"

        done = deploy(env=settings, timeout=900)
        assert f"region {REGION}" in done.stdout.splitlines()[0]
        assert f"{name} in {REGION}, run 2" in done.stdout
        assert stack_names(aws, REGION, name) == [f"{name}-addons", f"{name}-provider"]
        assert stack_names(aws, "us-west-2", name) == []
        values = parameters("provider") | parameters("addons")
        wanted = {"WorkerMemory": "384", "EnabledCharts": "one, two", "Charts": charts, "DeploymentTimestamp": "a b"}
        assert {key: values[key] for key in wanted} == wanted
        assert kube.get("ConfigMap", "two", name)["data"] == {"text": text}
        assert "--addons-stack" in deploy(env=settings | {"CLUSTER": "other"}, check=False).stderr

        # The doctor finds this provider, though its name is not the default one.
        place = ("--project", name, "--region", REGION)
        (tmp_path / "outside.yaml").write_text("one: {values: {a: '((ssm:/prod/db))', b: '((secretsmanager:gco/db))'}}")
        aws.control("/_bed/eks/clusters", {"name": name, "region": REGION, "fields": {"resourcesVpcConfig": LIMITED}})
        found = findings(gco, *place, "--overrides", tmp_path / "outside.yaml")
        assert found["provider"]["message"] == f"{name}-provider"
        assert [check for check in found if found[check]["status"] != "ok"] == ["endpoint", "secret references"]
        assert found["secret references"]["message"].endswith("gco/, does not cover ((ssm:/prod/db)) of one")
    finally:
        for stack in (f"{name}-addons", f"{name}-provider"):
            api.delete_stack(StackName=stack)
            api.get_waiter("stack_delete_complete").wait(StackName=stack, WaiterConfig={"Delay": 1, "MaxAttempts": 300})
        aws.client("eks", REGION).delete_cluster(name=name)
        kube.delete("Namespace", name)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"AWS_REGION": "eu-west-1", "AWS_DEFAULT_REGION": "eu-west-2"}, "in eu-west-1"),
        ({"AWS_DEFAULT_REGION": "eu-west-2"}, "in eu-west-2"),
        ({}, "in us-west-2"),
        ({"AWS_CONFIG_FILE": "missing"}, "no AWS region is set"),
    ],
)
def test_the_region_is_chosen_as_gco_does(deploy, settings, message):
    assert message in deploy("--check", env=UNSET | settings, check=False).stderr


@pytest.mark.parametrize(("fields", "check", "cause", "remedy"), UNSUITABLE)
def test_an_unsuitable_cluster_is_found_before_anything_is_made(
    deploy, aws, bed, gco, name, tmp_path, fields, check, cause, remedy
):
    aws.control("/_bed/eks/clusters", {"name": name, "fields": fields})
    done = deploy(check=False)
    assert (done.returncode, cause in done.stderr, remedy in done.stderr) == (1, True, True), done.stderr
    assert stack_names(aws, bed.region, name) == []

    [failed] = [each for each in findings(gco, "--cluster", name, cwd=tmp_path).values() if each["status"] == "failed"]
    assert (failed["check"], cause in failed["message"], remedy in failed["fix"]) == (check, True, True)


def test_doctor_checks_logins_against_the_default_prefix(deploy, aws, gco, charts, name, tmp_path):
    aws.control("/_bed/eks/clusters", {"name": name})
    entry = {"repo_url": charts.url, "chart": "a", "username": "ci", "password": "((secretsmanager:login#password))"}
    (tmp_path / "charts.yaml").write_text(json.dumps({"charts": {"app": entry}}))

    def message(*arguments):
        return findings(gco, "--cluster", name, *arguments, cwd=tmp_path)["secret references"]["message"]

    assert message().endswith("does not cover ((secretsmanager:login)) of app")
    mirror = charts.url.replace("//", "//ci:((ssm:%2Fmirror))@")
    assert message("--mirror", mirror).endswith("does not cover ((ssm:/mirror)) of the mirror")
    assert f"SecretPrefix, {templates.load('sam/template.yaml')['Parameters']['SecretPrefix']['Default']}," in message()


def test_an_mfa_code_is_asked_for_once(deploy, aws, bed, name, tmp_path):
    aws.control("/_bed/eks/clusters", {"name": name})
    iam, root = aws.client("iam"), f"arn:aws:iam::{bed.account}:root"
    trust = {"Statement": [{"Effect": "Allow", "Principal": {"AWS": root}, "Action": "sts:AssumeRole"}]}
    role = iam.create_role(RoleName=name, AssumeRolePolicyDocument=json.dumps(trust))["Role"]["Arn"]
    policy = {"Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]}
    iam.put_role_policy(RoleName=name, PolicyName="all", PolicyDocument=json.dumps(policy))
    (tmp_path / "config").write_text(
        "[profile keys]\naws_access_key_id = test\naws_secret_access_key = test\n"
        f"[default]\nsource_profile = keys\nrole_arn = {role}\nmfa_serial = arn:aws:iam::{bed.account}:mfa/someone\n"
    )
    settings = {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None, "HOME": tmp_path}
    # Without a terminal of its own, it asks on its standard streams.
    assert "MFA code" in deploy("--check", env=settings, input="123456\n", start_new_session=True).stderr
    assert "MFA code" not in deploy("--check", env=settings, start_new_session=True).stderr


def test_an_aws_login_profile_is_taken(deploy, aws, name, tmp_path):
    aws.control("/_bed/eks/clusters", {"name": name})
    assert "region us-east-1" in deploy("--check", env=checkout.login_profile(tmp_path)).stdout
