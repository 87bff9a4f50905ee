"""`gco deploy` and `gco destroy` on one cluster at a time, from a tarball."""

import json
import shutil

import pytest

from bed import wait_for
from deploying import greeting

pytest_plugins = ["deploying"]

GOOD = "      greeting: Hello from gco\n"
UNPULLABLE = "      greeting: Broken\n      image: registry.example.com/does-not-exist:1\n    wait_timeout: 3s\n"
QUICK = ("--param", "ValidationTimeout=3s")
TOPIC = {"Resources": {"Topic": {"Type": "AWS::SNS::Topic"}}}


@pytest.fixture
def record(team, aws, name):
    """Makes an EKS record for the bed's own API server."""

    def make(**fields):
        aws.control("/_bed/eks/clusters", {"name": name, "region": team.region, "fields": fields})
        return name

    yield make
    team.delete_stacks()
    team.client("eks").delete_cluster(name=name)


def test_from_init_through_a_bad_edit_and_a_rollback_to_nothing(team, eks_clusters, bed):
    cluster = eks_clusters("main", team.region)
    kube, before = cluster.kube, team.in_aws()
    assert "pass --yes" in team("deploy", "--cluster", "main", code=1).words
    assert team.on_a_terminal("deploy", "--cluster", "main", answers="n")[0] == 1
    assert team.in_aws() == before

    code, screen = team.on_a_terminal("deploy", "--cluster", "main", *QUICK, answers="yy")
    assert code == 0 and screen.startswith(f"Account {bed.account}, region {team.region}, cluster main\n"), screen
    assert screen.index("+ Deployment/hello/hello") < screen.rindex("Go ahead?") < screen.index("8 of 8 healthy")
    assert {row["status"] for row in team.json("addons", "status") if row["name"] == "hello"} == {"installed"}
    assert greeting(kube) == "Hello from gco"
    uid = kube.get("Deployment", "hello", "hello")["metadata"]["uid"]

    # With nothing to change it needs no consent, and no --cluster either.
    stacks, keys, mark = team.stacks(), team.bucket_keys(), cluster.audit.mark()
    assert "no changes" in team("deploy").stdout
    assert (team.stacks(), team.bucket_keys(), cluster.audit.writes(mark)) == (stacks, keys, [])

    team.edit("kind: Service", "kind: Servise", "charts/hello/templates/hello.yaml")
    assert "Servise" in team("deploy", "--yes", code=1).stderr
    assert (team.stacks(), cluster.audit.writes(mark)) == (stacks, [])
    team.edit("kind: Servise", "kind: Service", "charts/hello/templates/hello.yaml")

    team.edit(GOOD, UNPULLABLE)
    failed = team("deploy", "--yes", code=1)
    assert "ImagePullBackOff" in failed.stderr and "gco addons rollback" in failed.stderr
    assert greeting(kube) == "Broken"
    assert "ImagePullBackOff" in team("addons", "logs").stdout

    # A rollback needs no readable files.
    team.edit("charts:", "charts: [")
    assert '- data["index.html"]: Broken' in team("addons", "rollback", "--yes").stdout
    assert (greeting(kube), kube.get("Deployment", "hello", "hello")["metadata"]["uid"]) == ("Hello from gco", uid)
    assert [(run["run"], run["outcome"]) for run in team.json("addons", "history")] == [
        (3, "succeeded"),
        (2, "failed"),
        (1, "succeeded"),
    ]
    assert "rollback to run 1" in team("addons", "history").stdout

    team.edit("charts: [", "charts:")
    assert "pass --yes" in team("destroy", "--cluster", "main", code=1).words
    # As a script's unset variable would give them.
    for option in ("--project", "--cluster", "--env"):
        team("destroy", option, "", "--yes", code=1)
    assert team.stacks().keys() == stacks.keys()
    team("destroy", "--cluster", "main", "--yes")
    assert team.in_aws() == before and not kube.get("Namespace", "hello")
    assert len(team.client("eks").list_access_entries(clusterName="main")["accessEntries"]) <= 1
    left = [each["metadata"]["name"] for kind in ("ConfigMap", "Secret", "Lease") for each in kube.list(kind)]
    assert [name for name in left if "gco" in name or "helm" in name] == []
    assert "no changes" in team("destroy", "--cluster", "main").stdout


@pytest.mark.long
def test_it_goes_on_after_an_interruption_at_each_stage(team, eks_clusters):
    kube, deploy = eks_clusters("main", team.region).kube, ("deploy", "--cluster", "main", "--yes")
    before = team.in_aws()

    def provider_is(status):
        return lambda: team.stacks().get("gco-provider", {}).get("StackStatus") == status

    # A provider that has only its bucket, with some code in it, can be destroyed too.
    team.interrupt("creating", *deploy, until=lambda: provider_is("CREATE_COMPLETE")() and team.bucket_keys())
    team("destroy", "--cluster", "main", "--yes")
    assert team.in_aws() == before

    kube.patch("Node", "bed-node", None, {"metadata": {"annotations": {"bed.gco.dev/start-delay": "8"}}})
    team.interrupt("creating", *deploy, until=provider_is("UPDATE_IN_PROGRESS"))
    team.interrupt("gco-addons: planning", *deploy)
    team.interrupt("gco-addons: creating", *deploy, until=lambda: "gco-addons" in team.stacks())
    [result] = team.json(*deploy)
    assert (result["outcome"], result["run"], greeting(kube)) == ("deployed", 1, "Hello from gco")

    # A hand edit is a change, though the files are the same.
    kube.delete("ConfigMap", "hello", "hello")
    assert team.json(*deploy)[0]["run"] == 2 and greeting(kube) == "Hello from gco"
    team.interrupt("gco-provider: deleting", "destroy", "--yes")
    team("destroy", "--cluster", "main", "--yes")
    assert team.in_aws() == before


@pytest.mark.long
def test_failed_first_creates_are_replaced_and_a_newer_provider_is_not(team, record, tarball, sam, kube, tmp_path):
    deploy, api = ("deploy", "--cluster", record(), "--yes"), team.client("cloudformation")
    # As `sam deploy` leaves a provider whose cluster was mistyped, and an add-ons stack whose bundle was.
    sam(
        *("deploy", "-t", tarball / "sam/template.yaml", "--parameter-overrides", "ClusterName=mistyped"),
        env={"AWS_DEFAULT_REGION": team.region},
        check=False,
    )
    assert team.stacks()["gco-provider"]["StackStatus"] == "ROLLBACK_COMPLETE"
    newer = shutil.copytree(tarball, tmp_path / "newer", symlinks=True)
    template = newer / "sam/template.yaml"
    version = template.read_text().split("Outputs:")[1].split('"')[1]
    template.write_text(template.read_text().replace(f'Value: "{version}"', 'Value: "99.0.0"'))
    failed = team(*deploy, "--release", newer, "--param", "EndpointGroupArn=wrong", "--ignore-plan-errors", code=1)
    assert "gco-provider: deleting it first" in failed.words and "EndpointGroupArn" in failed.words
    assert team.stacks()["gco-addons"]["StackStatus"] == "ROLLBACK_COMPLETE"

    done = team(*deploy)
    assert "gco-addons: deleting it first" in done.words and "--allow-downgrade" in done.words
    assert team.stacks()["gco-provider"]["outputs"]["Version"] == "99.0.0" and greeting(kube) == "Hello from gco"
    team(*deploy, "--provider-param", "WorkerMemory=640")
    assert team.stacks()["gco-provider"]["outputs"]["Version"] == "99.0.0"
    team(*deploy, "--allow-downgrade")
    provider = team.stacks()["gco-provider"]
    assert (provider["outputs"]["Version"], provider["parameters"]["WorkerMemory"]) == (version, "640")
    assert len([key for key in team.bucket_keys() if key.startswith("code/") and "." in key]) == 4

    # The SAM CLI still works on both stacks, and gco after it.
    settings = {"env": {"AWS_DEFAULT_REGION": team.region}}
    sam("deploy", "-t", tarball / "sam/template.yaml", **settings)
    overrides = ("--stack-name", "gco-addons", "--parameter-overrides", "DeploymentTimestamp=by-sam")
    sam("deploy", "-t", tarball / "templates/addons.yaml", *overrides, **settings)
    assert team.json(*deploy)[0]["run"] == 2
    assert [bool(run["by"]) for run in team.json("addons", "history")] == [False, True]
    team("destroy", "--yes")
    api.delete_stack(StackName="aws-sam-cli-managed-default")


@pytest.mark.long
def test_two_clusters_of_a_region_stay_apart_and_a_provider_in_use_stays(team, eks_clusters):
    one, two = eks_clusters.several(("one", team.region), ("Two_2", team.region))
    api = team.client("cloudformation")
    team("deploy", "--cluster", "one", "--yes")
    team.edit("Hello from gco", "Second")
    [second] = team.json("deploy", "--cluster", "Two_2", "--yes")
    assert (greeting(one.kube), greeting(two.kube), len(team.stacks())) == ("Hello from gco", "Second", 4)
    assert team.json("addons", "status", "--cluster", "Two_2")[0]["execution_arn"] == second["execution_arn"]
    assert team.json("deploy", "--cluster", "Two_2")[0]["outcome"] == "unchanged"

    # Each user alone keeps the provider: another project, an importer, and a stack that has a function's ARN.
    token = team.stacks()["gco-provider"]["outputs"]["KubectlServiceToken"]
    users = {
        "importer": TOPIC | {"Outputs": {"A": {"Value": {"Fn::ImportValue": "gco-provider-KubectlServiceToken"}}}},
        "by-arn": TOPIC | {"Outputs": {"A": {"Value": token}}},
    }
    assert "used by" not in team("destroy", "--cluster", "Two_2", "--yes").words
    assert set(team.stacks()) == {"gco-provider", "gco-addons"} and greeting(one.kube) == "Hello from gco"
    for user, template in users.items():
        api.create_stack(StackName=user, TemplateBody=json.dumps(template))
        wait_for(lambda user=user: team.stacks()[user]["StackStatus"] == "CREATE_COMPLETE", user)
        assert f"used by the stack {user}" in team("destroy", "--cluster", "one", "--yes").words
        api.delete_stack(StackName=user)
        wait_for(lambda: set(team.stacks()) == {"gco-provider"}, "only the provider to be left")
    spared = team("destroy", "--cluster", "Two_2", "--provider-stack", "gco-provider", "--yes")
    assert "serves the cluster one" in spared.words and set(team.stacks()) == {"gco-provider"}
    assert "name its cluster" in team("destroy", "--project", "mistyped", "--yes", code=1).words

    team("deploy", "--cluster", "one", "--yes", "--param", "AddonsDeletionPolicy=Retain")
    assert "used by the project gco" in team("destroy", "--yes").words and greeting(one.kube) == "Second"
    team("deploy", "--yes")
    team("destroy", "--yes")
    assert team.stacks() == {} and not one.kube.get("Namespace", "hello")


@pytest.mark.long
def test_what_a_user_added_to_either_template_is_not_deleted(team, record, tarball, tmp_path):
    deploy, api = ("deploy", "--cluster", record(), "--yes"), team.client("cloudformation")
    team(*deploy)

    def add_a_queue(name):
        template = api.get_template(StackName=name, TemplateStage="Original")["TemplateBody"]
        template = template.replace("\nResources:\n", "\nResources:\n  Theirs: {Type: AWS::SQS::Queue}\n")
        kept = [{"ParameterKey": key, "UsePreviousValue": True} for key in team.stacks()[name]["parameters"]]
        rights = ["CAPABILITY_IAM", "CAPABILITY_AUTO_EXPAND"]
        api.update_stack(StackName=name, TemplateBody=template, Parameters=kept, Capabilities=rights)
        wait_for(lambda: team.stacks()[name]["StackStatus"] == "UPDATE_COMPLETE", name)

    add_a_queue("gco-provider")
    assert "gco-provider has Theirs" in team(*deploy, code=1).words
    older = shutil.copytree(tarball, tmp_path / "older", symlinks=True)
    template, version = older / "sam/template.yaml", team.stacks()["gco-provider"]["outputs"]["Version"]
    template.write_text(template.read_text().replace(f'Value: "{version}"', 'Value: "0.0.1"'))
    assert "gco-provider has Theirs" in team(*deploy, "--release", older, "--allow-downgrade", code=1).words
    assert "stays, as the stack gco-provider has Theirs" in team("destroy", "--yes").words
    team(*deploy, "--keep-provider")
    team.edit("Hello from gco", "Edited")
    team(*deploy, "--keep-provider")
    add_a_queue("gco-addons")
    assert "gco-addons has Theirs" in team("destroy", "--yes", code=1).words
    team("addons", "rollback", "1", "--yes")
    assert len(team.client("sqs").list_queues()["QueueUrls"]) == 2


@pytest.mark.long
def test_workers_go_in_the_private_subnets_of_a_private_cluster(team, record):
    ec2 = team.client("ec2")
    vpc = ec2.create_vpc(CidrBlock="10.9.0.0/16")["Vpc"]["VpcId"]
    public, private, isolated = (
        ec2.create_subnet(VpcId=vpc, CidrBlock=f"10.9.{index}.0/24")["Subnet"]["SubnetId"] for index in range(3)
    )
    gateway = ec2.create_internet_gateway()["InternetGateway"]["InternetGatewayId"]
    nat = ec2.create_nat_gateway(SubnetId=public, ConnectivityType="private")["NatGateway"]["NatGatewayId"]
    for subnet, way_out in ((public, {"GatewayId": gateway}), (private, {"NatGatewayId": nat})):
        table = ec2.create_route_table(VpcId=vpc)["RouteTable"]["RouteTableId"]
        ec2.create_route(RouteTableId=table, DestinationCidrBlock="0.0.0.0/0", **way_out)
        ec2.associate_route_table(RouteTableId=table, SubnetId=subnet)
    network = {"vpcId": vpc, "clusterSecurityGroupId": "sg-1", "endpointPublicAccess": False}

    cluster = record(resourcesVpcConfig=network | {"subnetIds": [public]})
    assert "subnets are all public" in team("deploy", "--cluster", cluster, "--yes", code=1).words
    assert team.stacks() == {}
    record(resourcesVpcConfig=network | {"subnetIds": [public, isolated, private]})
    team("deploy", "--cluster", cluster, "--yes")
    for function in ("helm-installer", "planner"):
        placed = team.client("lambda").get_function_configuration(FunctionName=f"gco-provider-{function}")["VpcConfig"]
        assert (placed["SubnetIds"], placed["SecurityGroupIds"]) == ([private], ["sg-1"])
    assert "no changes" in team("deploy").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--cluster", "mistyped"], "has no EKS cluster mistyped"),
        (["--cluster", "arn:aws:eks:a"], "not its ARN"),
        (["--project", "My_Project"], "ProjectName: give 1 to 40"),
        (["--param", "EnabledChart=s3cret"], "EnabledCharts"),
        (["--param", "s3cret"], "takes NAME=VALUE"),
        (["--param", "Bundle=s3cret"], "comes from --catalog"),
        (["--param", "Charts=" + "s3cret" * 700], "4096 bytes"),
        (["--provider-param", "Subnets=s3cret"], "no parameter Subnets"),
        (["--enabled-charts", ""], "for no charts write []"),
        (["--enabled-charts", "helo"], "hello"),
        (["--project", ""], "is empty"),
        (["--env", ""], "no environment"),
        (["--env", "prod"], "no environment `prod`"),
        (["--release", "."], "not complete"),
        (["--addons-stack", "theirs"], "not made from gco's template"),
        (["--provider-stack", "theirs"], "not made from gco's template"),
        (["-o", "markdown"], "only `gco addons plan`"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_a_mistake_is_refused_before_anything_is_made(team, record, arguments, message):
    team.client("cloudformation").create_stack(StackName="theirs", TemplateBody=json.dumps(TOPIC))
    cluster = record()
    done = team("deploy", "--yes", *([] if "--cluster" in arguments else ["--cluster", cluster]), *arguments, code=1)
    assert message in done.words and "s3cret" not in done.words
    assert list(team.stacks()) == ["theirs"]


def test_without_a_cluster_or_a_release_it_says_what_to_give(team, record, gco):
    assert "--cluster" in team("deploy", "--yes", code=1).words
    alone = gco("deploy", "--cluster", record(), "--yes", "--region", team.region, cwd=team.folder, check=False)
    assert (alone.returncode, "--release" in alone.stderr, team.stacks()) == (1, True, {})
