"""What Provider, Cluster and KubectlProvider synthesize."""

import json
import re

import pytest
from cdk_apps import CHART, CLUSTER, KUBECTL_TYPES, Node

import expansion
import templates
from bed import paths

ADDONS = "new gco.Addons(stack, 'Addons', { cluster, shipped: ['cert-manager'] });"
VPC = """
const vpc = ec2.Vpc.fromVpcAttributes(stack, 'Vpc', {
  vpcId: 'vpc-1', availabilityZones: ['a', 'b'], privateSubnetIds: ['subnet-1', 'subnet-2'],
  privateSubnetRouteTableIds: ['rtb-1', 'rtb-2'],
});
"""
WORKERS = {"kubectl-provider", "kubectl-applier", "helm-installer", "ga-registration"}


def imported(module="eks", provider="undefined"):
    return f"""
    const kubectlProvider = new gco.KubectlProvider(stack, 'Gco', {{ clusterName: 'old', provider: {provider} }});
    const cluster = {module}.Cluster.fromClusterAttributes(stack, 'Cluster', {{ clusterName: 'old', kubectlProvider }});
    """


def actions(policy: dict) -> set[str]:
    found = [value for key, value in templates.members(policy) if key == "Action"]
    return {action for value in found for action in (value if isinstance(value, list) else [value])}


def by_template_name(assembly, tmp_path) -> dict[str, dict]:
    """The resources with their functions worked out, and the logical ids that they have in sam/."""
    text = json.dumps(assembly.template)
    for logical_id, resource in assembly.resources.items():
        path = re.sub(r"^Shop/(P|[^/]*GcoAccess\w+)/", "", resource["Metadata"]["aws:cdk:path"])
        text = text.replace(f'"{logical_id}"', f'"{path.replace("Shop/Gco/", "KubectlProvider/")}"')
    (tmp_path / "named.json").write_text(re.sub(r'("Fn::GetAtt": )\["(.+?)", "(.+?)"\]', r'\1"\2.\3"', text))
    return expansion.Stack(tmp_path / "named.json", {}).resources()


def test_a_provider_in_full_use_has_the_resources_of_the_sam_templates(synth, tmp_path):
    body = f"""{VPC}
    const provider = new gco.Provider(stack, 'P', {{
      vpc, securityGroups: [ec2.SecurityGroup.fromSecurityGroupId(stack, 'Group', 'sg-1')],
      namePrefix: 'team', chartMirror: 's3://mirror', secretPrefix: 'team/', memory: cdk.Size.gibibytes(1),
      logRetention: cdk.aws_logs.RetentionDays.ONE_WEEK, retainLogs: true, kubectlEnvironment: {{ A: '1', B: '2,3' }},
      managedPolicies: [iam.ManagedPolicy.fromManagedPolicyArn(stack, 'Extra', 'arn:aws:iam::aws:policy/Extra')],
      alarmTopic: cdk.aws_sns.Topic.fromTopicArn(stack, 'Topic', 'arn:aws:sns:us-east-1:111122223333:alarms'),
    }});
    {imported(provider="provider")} {CHART} {ADDONS}
    provider.grantPlan(iam.Role.fromRoleName(stack, 'Reviewer', 'reviewer'));
    """
    ours = by_template_name(synth(body, context={"aws:cdk:enable-path-metadata": True}), tmp_path)
    parameters = {
        "NamePrefix": "team",
        "ClusterName": "old",
        "SubnetIds": "subnet-1,subnet-2",
        "SecurityGroupIds": "sg-1",
        "ChartMirror": "s3://mirror",
        "SecretPrefix": "team/",
        "WorkerMemory": 1024,
        "KubectlMemorySize": 1024,
        "KubectlEnvironment": "A=1;B=2,3",
        "LogRetentionDays": 7,
        "RetainLogs": "true",
        "AdditionalIamPolicies": "arn:aws:iam::aws:policy/Extra",
        "AlarmTopicArn": "arn:aws:sns:us-east-1:111122223333:alarms",
    }
    wanted = expansion.Stack(paths.ROOT / "sam/template.yaml", parameters).resources()
    nested = wanted.pop("KubectlProvider")["Properties"]
    child = expansion.Stack(paths.ROOT / "sam" / nested["Location"], nested["Parameters"], prefix="KubectlProvider/")
    wanted |= child.resources()
    [granted] = [resource for name, resource in ours.items() if "Reviewer" in name]
    assert actions(granted) == actions(wanted.pop("PlanPolicy"))

    def as_text(value):
        return json.loads(json.dumps(value), parse_int=str)

    renamed = {"Name": "StateMachineName", "Logging": "LoggingConfiguration", "Tracing": "TracingConfiguration"}
    for name, resource in wanted.items():
        expected, found = as_text(resource["Properties"]), as_text(ours[name]["Properties"])
        assert ours[name].get("DeletionPolicy") == resource.get("DeletionPolicy"), name
        if resource["Type"] == "AWS::Serverless::Function":
            assert expected.pop("Environment", {"Variables": {}})["Variables"].items() <= (
                found["Environment"]["Variables"].items()
            )
            assert ours[f"{name}EventInvokeConfig"]["Properties"]["MaximumEventAgeInSeconds"] == 3600
        elif resource["Type"] == "AWS::Serverless::StateMachine":
            expected = {(renamed | {"Role": "RoleArn"}).get(key, key): value for key, value in expected.items()}
        else:
            assert found.keys() == expected.keys(), name
        for key in expected.keys() - {"Code", "CodeUri", "DefinitionUri"}:
            assert found[key] == expected[key], f"{name}.{key}"


@pytest.mark.parametrize(
    ("uses", "functions"),
    [
        ("", set()),
        (CHART, {"kubectl-provider", "teardown"}),
        (ADDONS, {"orchestrator", "kubectl-applier", "helm-installer", "ga-registration", "guard", "teardown"}),
    ],
    ids=["nothing", "chart", "addons"],
)
def test_only_the_functions_in_use_are_made_and_uploaded(synth, uses, functions):
    assembly = synth(CLUSTER + uses)
    assert set(assembly.functions()) == functions
    zips = {function["Code"]["S3Key"] for function in assembly.functions().values()}
    assert len(list(assembly.folder.glob("asset.*.zip"))) == len(zips) + (uses == ADDONS)


def test_everything_of_a_cluster_goes_through_gco_and_waits_for_its_access(synth):
    assembly = synth(f"""
    const cluster = new gco.Cluster(stack, 'Cluster', {{
      version, albController: {{ version: eks.AlbControllerVersion.V2_8_2 }},
      coreDnsComputeType: eks.CoreDnsComputeType.FARGATE,
    }});
    {CHART}
    cluster.addManifest('Space', {{ apiVersion: 'v1', kind: 'Namespace', metadata: {{ name: 'shop' }} }});
    cluster.addServiceAccount('Account');
    cluster.getServiceLoadBalancerAddress('web');
    cdk.Tags.of(stack).add('team', 'shop');
    """)
    assembly.lint()
    served = assembly.typed(KUBECTL_TYPES)
    assert len(served) == 7 and not assembly.typed("AWS::Lambda::LayerVersion")
    function = assembly.functions()["kubectl-provider"]
    entry, access = assembly.one("AWS::EKS::AccessEntry")
    assert access["PrincipalArn"] == function["Role"]
    needs = {entry, assembly.one("Custom::EmptyBucket")[0], *assembly.typed("AWS::EC2::NatGateway")}
    for name, resource in served.items():
        assert assembly.resources[resource["Properties"]["ServiceToken"]["Fn::GetAtt"][0]]["Properties"] == function
        assert needs <= assembly.before(name)
    assert function["Tags"] == [{"Key": "team", "Value": "shop"}]


@pytest.mark.parametrize(
    ("props", "subnets", "own_group"),
    [
        ("", "Private", False),
        ("endpointAccess: eks.EndpointAccess.PUBLIC", None, False),
        ("vpcSubnets: [{ subnetGroupName: 'Isolated' }]", "Isolated", False),
        ("providerOptions: { vpcSubnets: { subnetGroupName: 'Isolated' } }", "Isolated", False),
        ("provider: new gco.Provider(stack, 'Shared', { vpc })", "Private", True),
    ],
)
def test_the_workers_join_the_vpc_of_a_private_endpoint(synth, props, subnets, own_group):
    assembly = synth(f"""
    const kinds = {{ Public: 'PUBLIC', Private: 'PRIVATE_WITH_EGRESS', Isolated: 'PRIVATE_ISOLATED' }};
    const subnetConfiguration = Object.entries(kinds).map(([name, it]) => ({{ name, subnetType: ec2.SubnetType[it] }}));
    const vpc = new ec2.Vpc(stack, 'Vpc', {{ subnetConfiguration }});
    const cluster = new gco.Cluster(stack, 'Cluster', {{ version, vpc, {props} }});
    {CHART} {ADDONS}
    """)
    inside = {name: each["VpcConfig"] for name, each in assembly.functions().items() if "VpcConfig" in each}
    assert set(inside) == (WORKERS if subnets else set())
    cluster_group = {"Fn::GetAtt": [assembly.one("AWS::EKS::Cluster")[0], "ClusterSecurityGroupId"]}
    for config in inside.values():
        assert [subnet["Ref"].startswith(f"Vpc{subnets}") for subnet in config["SubnetIds"]] == [True, True]
        assert (config["SecurityGroupIds"] != [cluster_group]) == own_group
    if own_group:
        name, rule = assembly.one("AWS::EC2::SecurityGroupIngress")
        assert (rule["GroupId"], rule["FromPort"]) == (cluster_group, 443)
        assert [rule["SourceSecurityGroupId"]] == inside["helm-installer"]["SecurityGroupIds"]
        for resource in (KUBECTL_TYPES, "Custom::GaDeregistration"):
            assert name in assembly.before(assembly.one(resource)[0])


@pytest.mark.parametrize("module", ["eks", "eksV1"])
def test_one_helper_serves_an_imported_cluster_of_either_module(synth, module):
    chart = paths.ROOT / "examples/cdk/chart"
    assembly = synth(f"""{imported(module)}
    cluster.addHelmChart('Web', {{ chartAsset: new cdk.aws_s3_assets.Asset(stack, 'Chart', {{ path: '{chart}' }}) }});
    """)
    assembly.lint()
    name, _ = assembly.one(KUBECTL_TYPES)
    entry, access = assembly.one("AWS::EKS::AccessEntry")
    grant, policy = assembly.one("AWS::IAM::Policy")
    assert access["ClusterName"] == "old" and {entry, grant} <= assembly.before(name)
    assert policy["Roles"] == [{"Ref": access["PrincipalArn"]["Fn::GetAtt"][0]}] and "s3:GetObject*" in actions(policy)


def test_a_grant_reaches_both_readers_of_charts_before_they_read(synth):
    assembly = synth(f"""{CLUSTER}
    const encryptionKey = new cdk.aws_kms.Key(stack, 'Key');
    new cdk.aws_secretsmanager.Secret(stack, 'Login', {{ encryptionKey }}).grantRead(cluster.provider);
    {CHART} {ADDONS}
    """)
    assembly.lint()
    for function, resource in (("kubectl-provider", KUBECTL_TYPES), ("helm-installer", "Custom::HelmInstallCharts")):
        role = {"Ref": assembly.functions()[function]["Role"]["Fn::GetAtt"][0]}
        policies = assembly.typed("AWS::IAM::Policy").items()
        [grant] = [name for name, policy in policies if policy["Properties"]["Roles"] == [role]]
        assert "secretsmanager:GetSecretValue" in actions(assembly.resources[grant])
        assert grant in assembly.before(assembly.one(resource)[0])
        assert role["Ref"] in json.dumps(assembly.one("AWS::KMS::Key")[1])


def test_a_role_of_the_apps_own_gets_the_rights_and_the_access_entry(synth):
    assembly = synth(f"""
    const kubectlRole = new iam.Role(stack, 'Own', {{ assumedBy: new iam.ServicePrincipal('lambda.amazonaws.com') }});
    const cluster = new gco.Cluster(stack, 'Cluster', {{ version, providerOptions: {{ kubectlRole }} }});
    {CHART}
    """)
    assembly.lint()
    role = assembly.functions()["kubectl-provider"]["Role"]
    assert role["Fn::GetAtt"][0].startswith("Own")
    assert assembly.one("AWS::EKS::AccessEntry")[1]["PrincipalArn"] == role
    name, policy = assembly.one("AWS::IAM::Policy")
    assert {"eks:DescribeCluster", "ec2:CreateNetworkInterface", "states:StartExecution"} <= actions(policy)
    assert name in assembly.before(assembly.one(KUBECTL_TYPES)[1]["ServiceToken"]["Fn::GetAtt"][0])


def test_clusters_in_other_stacks_share_a_provider_each_with_its_own_entry(synth):
    shared = synth(f"""
    const provider = new gco.Provider(stack, 'Shared');
    for (const name of ['One', 'Two']) {{
      const cluster = new gco.Cluster(new cdk.Stack(app, name), 'Cluster', {{ version, provider }});
      {CHART}
    }}
    """)
    assert set(shared.functions()) == {"kubectl-provider", "teardown"} and not shared.typed("AWS::EKS::AccessEntry")
    for own in map(shared.of, ("One", "Two")):
        assert not own.functions() and own.one("AWS::EKS::AccessEntry")[0] in own.before(own.one(KUBECTL_TYPES)[0])


def test_access_entries_can_be_left_to_the_app(synth):
    provider = "new gco.Provider(stack, 'P', { accessEntries: false })"
    assert not synth(imported(provider=provider) + CHART + ADDONS).typed("AWS::EKS::AccessEntry")


def test_a_large_manifest_leaves_in_the_template_only_what_cloudformation_must_resolve(synth):
    assembly = synth(f"""{CLUSTER}
    const other = new cdk.Stack(app, 'Other');
    const port = new cdk.CfnParameter(other, 'Port', {{ type: 'Number' }}).valueAsNumber;
    const map = (name, data) => ({{ apiVersion: 'v1', kind: 'ConfigMap', metadata: {{ name }}, data }});
    const name = `"${{cluster.clusterName}}`;
    const deferred = () => [map('b', {{ name, port }}), map('c', {{ a: '{{{{resolve:ssm:a}}}}' }})];
    const manifest = [map('a', {{ text: 'é"\\\\'.repeat(20000) }}), ...deferred()];
    new eks.KubernetesManifest(other, 'Large', {{ cluster, manifest, prune: false }});
    new eks.KubernetesManifest(other, 'Small', {{ cluster, manifest: deferred(), prune: false }});
    """)
    other = assembly.of("Other")
    large, small = (resource["Properties"] for resource in other.typed(KUBECTL_TYPES).values())
    assert large["Manifest"] == small["Manifest"] and "ManifestAssetURL" not in small
    [moved] = json.loads(other.asset(large["ManifestAssetURL"]))
    assert moved["data"] == {"text": 'é"\\' * 20000}
    assert "s3:GetObject*" in actions(assembly.one("AWS::IAM::Policy")[1])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("new gco.Cluster(stack, 'C', { version, kubectlProviderOptions: {} })", "remove kubectlProviderOptions"),
        ("new gco.Cluster(stack, 'C', { version, provider: gco.Provider.of(stack), providerOptions: {} })", "not both"),
        ("new gco.Provider(stack, 'P', { namePrefix: 'a_b' })", "Shop/P: namePrefix must match"),
        ("new gco.Provider(stack, 'P', { namePrefix: '' })", "namePrefix must not be empty"),
        ("new gco.Provider(stack, 'P', { memory: cdk.Size.mebibytes(128) })", "memory must be at least 256"),
        ("new gco.Provider(stack, 'P', { kubectlEnvironment: { A: 'x;B=y' } })", "kubectlEnvironment.A"),
        ("new gco.Provider(stack, 'P', { securityGroups: [] })", "need vpc"),
        ("new gco.Provider(stack, 'P').connections", "give it vpc"),
        (
            "new gco.Provider(stack, 'P', { vpc: new ec2.Vpc(stack, 'V'), vpcSubnets: { subnetType: 'Public' } })",
            "private",
        ),
        (CLUSTER + "cluster.addManifest('M', { kind: 'A', text: 'x'.repeat(17 << 20) })", "split it"),
    ],
    ids=lambda text: text[-24:],
)
def test_a_mistake_fails_synthesis_with_its_remedy(synth, body, message):
    synth(body, fails=message)


@pytest.mark.parametrize(
    "lookup",
    [
        "(scope, cluster) => cluster._kubectlProvider",
        "(scope) => eks.KubectlProvider.fromKubectlProviderAttributes(scope, 'Own', { serviceToken: 'cdk' })",
    ],
    ids=["reads-the-field", "makes-its-own"],
)
def test_a_cdk_release_that_ignores_the_getter_fails_synthesis(npm_project, lookup):
    script = f"""
    const cdk = require('aws-cdk-lib'), eks = cdk.aws_eks_v2, gco = require('gco-cdk');
    eks.KubectlProvider.getKubectlProvider = {lookup};
    new gco.Cluster(new cdk.Stack(), 'Cluster', {{ version: eks.KubernetesVersion.V1_34 }});
    """
    done = Node("node")("-e", script, cwd=npm_project, check=False)
    assert done.returncode and "does not take a cluster's provider from its kubectlProvider getter" in done.stderr
