"""`gco clusters upgrade-check` and `UpgradeCheck`, on a cluster of their own, since they read every release in it."""

import base64
import json
import uuid
from contextlib import closing

import pytest
import yaml

from addons import definition
from bed import wait_for
from bed.clusters import SUBNETS, Driver, Eks
from bed.fleet import Fleet
from bed.kube import DISCOVERY
from upgrades import OLD_HOOK, SECRET, chart_files, document, helm_install, project, set_eks_record, write

# 1.35 removes nothing that 1.34 serves by default, so a CRD stands in for this alpha API.
GROUP, KIND = "storagemigration.k8s.io", "StorageVersionMigration"
DOOMED = document(f"{GROUP}/v1alpha1", KIND, "secrets")
DOOMED_MESSAGE = f"{KIND}/secrets uses {GROUP}/v1alpha1, removed in 1.35; use {GROUP}/v1beta1"
FINE = document("batch/v1", "CronJob", "sweep")
OLD = document("batch/v1beta1", "CronJob", "sweep")


def define(cluster, crd: dict) -> None:
    cluster.kube.create(crd)
    kind = crd["spec"]["names"]["kind"]
    wait_for(lambda: kind in json.dumps(cluster.kube.request("GET", "/apis", accept=DISCOVERY)), f"the kind {kind}", 30)


@pytest.fixture(scope="module")
def started(bed, aws):
    with closing(Fleet(bed, aws)) as fleet:
        cluster = fleet(f"upgrade-{uuid.uuid4().hex[:8]}")
        crd = definition(GROUP, KIND)
        crd["metadata"]["annotations"] = {"api-approved.kubernetes.io": "unapproved, for a test"}
        crd["spec"]["versions"][0]["name"] = "v1alpha1"
        define(cluster, crd)
        yield cluster


@pytest.fixture
def cluster(started, aws):
    set_eks_record(aws, started, version="1.34", endpoint=started.bed.api_url, tags={})
    Eks(aws).writes(started.name, insights=[])
    yield started
    for kind in ("Secret", "ConfigMap"):
        for record in started.kube.list(kind, labels="owner=helm"):
            started.kube.delete(kind, record["metadata"]["name"], record["metadata"]["namespace"])


@pytest.fixture
def install(helm, cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("charts")
    return lambda *chart, **options: helm_install(helm, cluster.bed.kubeconfig, folder, *chart, **options)


@pytest.fixture
def check(gco, cluster, tmp_path):
    def run(*arguments, to="1.35", place=("--cluster", cluster.name), **options):
        done = gco("clusters", "upgrade-check", "--to", to, *place, *arguments, cwd=tmp_path, check=False, **options)
        assert SECRET not in done.stdout + done.stderr
        return done

    return run


def report(done) -> dict:
    assert done.stdout, done.stderr
    found = json.loads(done.stdout)
    assert done.returncode == (0 if found["passed"] else 1)
    return found


def messages(subjects) -> dict[str, list[str]]:
    return {it["name"]: [finding["message"] for finding in it["findings"]] for it in subjects}


def damage(cluster, release: str) -> None:
    data = {"release": base64.b64encode(SECRET.encode()).decode()}
    cluster.kube.patch("Secret", f"sh.helm.release.v1.{release}.v1", release, {"data": data})


def copy_release(cluster, release: str, count: int) -> None:
    """The copies have the longest names that Helm allows."""
    record = cluster.kube.get("Secret", f"sh.helm.release.v1.{release}.v1", release)
    for copy in (f"{release}-".ljust(49, "x") + f"{number:04}" for number in range(count)):
        metadata = {"name": f"sh.helm.release.v1.{copy}.v1", "labels": record["metadata"]["labels"] | {"name": copy}}
        cluster.kube.create(record | {"metadata": metadata}, release)


def test_it_reads_every_release_and_writes_nothing(check, cluster, install, helm):
    install("fine", kube_version=">=1.25.0")
    install("aging", document("v1", "Endpoints", "db"))
    passing = report(check("-o", "json"))
    assert passing["passed"] and (passing["from"], passing["to"], passing["project"]) == ("1.34", "1.35", None)

    install("doomed", DOOMED)
    install("hooked", OLD_HOOK, env={"HELM_DRIVER": "configmap"})
    install("capped", kube_version="<1.35.0-0")
    install("mended", DOOMED)
    install("mended")
    install("gone", DOOMED)
    helm("uninstall", "gone", "-n", "gone", "--keep-history", "--kubeconfig", cluster.bed.kubeconfig)
    install("broken")
    damage(cluster, "broken")

    mark = cluster.audit.mark()
    found = report(check("-o", "json"))
    releases = messages(found["releases"])
    assert "sh.helm.release.v1.broken.v1 cannot be read" in releases.pop("broken")[0]
    assert releases == {
        "aging": ["Endpoints/db uses v1, deprecated since 1.33; use discovery.k8s.io/v1 EndpointSlice"],
        "capped": ["the chart's kubeVersion, <1.35.0-0, excludes 1.35"],
        "doomed": [DOOMED_MESSAGE],
        "fine": [],
        "hooked": ["CronJob/sweep uses batch/v1beta1, removed in 1.25; use batch/v1"],
        "mended": [],
    }
    assert not found["passed"] and yaml.safe_load(check("-o", "yaml").stdout) == found
    text = check().stdout
    assert f"release doomed/doomed, revision 1, doomed 1.0.0\n  fails  {DOOMED_MESSAGE}\n" in text
    assert ["Helm", "releases", "2", "1", "4"] in [line.split() for line in text.splitlines()]

    local = report(check("-o", "json", place=("--kubeconfig", cluster.bed.kubeconfig)))
    assert (local["releases"], local["insights"]) == (found["releases"], None)
    assert cluster.audit.writes(mark) == []


def test_a_failed_upgrade_does_not_hide_the_deployed_revision(check, install):
    install("stuck", DOOMED)
    assert install("stuck", document("v1", "ConfigMap", "Bad_Name"), check=False).returncode
    found = report(check("-o", "json"))["releases"]
    assert [(it["revision"], len(it["findings"])) for it in found] == [(1, 1), (2, 0)]


def test_it_names_the_lowest_chart_version_that_passes_with_the_entrys_values(check, charts, name, tmp_path):
    def publish(chart, version, *templates, **metadata):
        files = chart_files(f"{name}-{chart}", *templates, version=version, **metadata)
        charts.add_files(f"{name}-{chart}", version, files)

    publish("web", "0.9.0", FINE)
    publish("web", "1.0.0", OLD)
    publish("web", "1.1.0", FINE, kube_version="<1.35.0")
    publish("web", "1.2.0", "{{ if .Values.sweep }}\n" + OLD + "{{ end }}")
    publish("web", "1.3.0-rc.1", FINE)
    publish("web", "1.9.0", FINE, kube_version=">=1.35.1")
    publish("web", "1.10.0", FINE)
    for minor in range(2):
        publish("dead", f"1.{minor}.0", FINE, kube_version="<1.35.0")
    for minor in range(45):
        publish("far", f"1.{minor}.0", FINE if minor >= 41 else OLD)
    entries = {
        key: {"chart": f"{name}-{chart}", "repo_url": charts.url, "version": "1.0.0", "values": values}
        for key, chart, values in [
            ("web", "web", {"sweep": SECRET}),
            ("lean", "web", {}),
            ("dead", "dead", {}),
            ("far", "far", {}),
            ("absent", "absent", {}),
        ]
    }
    project(tmp_path, {"own": chart_files("own", OLD)}, entries)

    found = {it["name"]: it for it in report(check("-o", "json"))["project"]["charts"]}
    assert [it["problem"] for it in found.pop("absent")["findings"]] == ["unchecked"]
    assert {key: (it["advice"]["lowest_passing_version"], it["advice"]["message"]) for key, it in found.items()} == {
        "web": ("1.9.0", "the lowest version that passes is 1.9.0, but it cannot be installed on 1.34"),
        "lean": ("1.2.0", "the lowest version that passes is 1.2.0"),
        "dead": (None, "no newer version passes with these values, up to 1.1.0"),
        "far": ("1.41.0", "version 1.41.0 passes; some lower ones were not tried"),
        "own": (None, "it is a local chart, so change it in place"),
    }


def test_the_project_sees_the_upgraded_cluster_and_an_environment_names_it(check, cluster, tmp_path):
    define(cluster, definition("example.test", "Widget"))
    sees = f"""
        {{{{- $has := .Capabilities.APIVersions.Has "example.test/v1/Widget" }}}}
        {{{{- if or (not $has) (.Capabilities.APIVersions.Has "{GROUP}/v1alpha1") }}}}{{{{ fail "APIs" }}}}{{{{ end }}}}
        {{{{- if ne .Capabilities.KubeVersion.Minor "35" }}}}{{{{ fail "version" }}}}{{{{ end }}}}"""
    charts = {
        "sees": chart_files("sees", sees, kube_version=">=1.35.1"),
        "old": chart_files("old", "{{ if .Values.sweep }}\n" + OLD + "{{ end }}"),
    }
    environments = {"prod": {"cluster": cluster.name, "charts": {"old": {"values": {"sweep": True}}}}}
    project(tmp_path, charts, environments=environments)

    local = ("--local", "--kubeconfig", cluster.bed.kubeconfig)
    base = report(check("-o", "json", place=local))
    warning = "the chart's kubeVersion, >=1.35.1, needs 1.35.1 or later"
    assert base["passed"] and messages(base["project"]["charts"]) == {"old": [], "sees": [warning]}
    assert "excludes 1.35.0" in check(place=local, to="1.35.0").stdout
    write(tmp_path, {"manifests/a.yaml": DOOMED})
    for place in [(), ("--env", "prod"), ("--cluster", cluster.name)]:
        found = report(check("-o", "json", place=place))
        assert found["cluster"] == cluster.name and len(messages(found["project"]["charts"])["old"]) == 1
        assert found["project"]["manifests"][0]["findings"][0]["message"] == DOOMED_MESSAGE


def test_ekss_insights_count_and_their_text_stays_text(check, cluster, aws):
    def insight(key, status, version="1.35", category="UPGRADE_READINESS", **fields):
        state = {"status": status, "reason": f"{key}\x1b[2J\nNothing would break"}
        return {
            "id": key,
            "name": key,
            "category": category,
            "kubernetesVersion": version,
            "insightStatus": state,
        } | fields

    harmless = [
        insight("ok", "PASSING"),
        insight("later", "ERROR", version="1.36"),
        insight("hybrid", "ERROR", category="MISCONFIGURATION"),
        insight("skew", "WARNING"),
    ]
    Eks(aws).writes(cluster.name, insights=harmless)
    found = report(check("-o", "json"))
    assert found["passed"] and [it["id"] for it in found["insights"]] == ["ok", "skew"]

    details = {
        "recommendation": "Update the clients.",
        "resources": [{"kubernetesResourceUri": "/apis/old", "insightStatus": {"status": "ERROR"}}],
        "categorySpecificSummary": {"deprecationDetails": [{"clientStats": [{"userAgent": "old-operator"}]}]},
    }
    Eks(aws).writes(cluster.name, insights=[*harmless, insight("apis", "ERROR", **details)])
    done = check()
    assert done.returncode == 1 and "\x1b" not in done.stdout and "\nNothing" not in done.stdout
    assert all(text in done.stdout for text in ["Update the clients.", "/apis/old", "the client old-operator"])


def test_denied_insights_warn_but_unread_releases_fail(check, cluster, aws, name):
    iam, eks = aws.client("iam"), aws.client("eks")

    def signed_in(access: str) -> dict:
        """A user who may only describe clusters, with this access policy."""
        user = f"{name}-{access}"
        entry = {"clusterName": cluster.name, "principalArn": iam.create_user(UserName=user)["User"]["Arn"]}
        policy = {"Statement": [{"Effect": "Allow", "Action": "eks:DescribeCluster", "Resource": "*"}]}
        iam.put_user_policy(UserName=user, PolicyName="describe", PolicyDocument=json.dumps(policy))
        eks.create_access_entry(**entry)
        arn = f"arn:aws:eks::aws:cluster-access-policy/AmazonEKS{access}Policy"
        eks.associate_access_policy(**entry, policyArn=arn, accessScope={"type": "cluster"})
        key = iam.create_access_key(UserName=user)["AccessKey"]
        return {"AWS_ACCESS_KEY_ID": key["AccessKeyId"], "AWS_SECRET_ACCESS_KEY": key["SecretAccessKey"]}

    found = report(check("-o", "json", env=signed_in("View")))
    assert not found["passed"] and found["releases"] is None and "read Secrets" in found["errors"][0]
    done = check("-o", "json", env=signed_in("AdminView"))
    found = report(done)
    assert (found["errors"], found["passed"], found["insights"]) == ([], True, None)
    assert "warning: EKS's insights are left out" in done.stderr and "eks:ListInsights" in done.stderr


def test_a_bad_version_or_cluster_gets_a_remedy(check, name):
    for to, remedy in [
        ("1.3O", "is not a Kubernetes version; write it as 1."),
        ("", "is not a Kubernetes version"),
        ("1.3", "if you mean 1.30, quote it"),
        ("1.33", "runs 1.34, so 1.33 would be a downgrade"),
        ("1.90", "cannot check 1.90; update gco"),
    ]:
        done = check(to=to)
        assert (done.returncode, done.stdout) == (1, "") and remedy in done.stderr
    assert f"there is no EKS cluster {name}" in check(place=("--cluster", name)).stderr
    assert "pass --cluster NAME, or --local" in check(place=("--project", name)).stderr
    assert "--env needs the catalog" in check(place=("--env", "prod")).stderr


@pytest.fixture
def driver(aws, name, lambdas, responses) -> Driver:
    return Driver(aws, name, lambdas, responses)


@pytest.fixture
def adopted(aws, cluster) -> dict:
    vpc = {"subnetIds": SUBNETS, "securityGroupIds": [], "endpointPublicAccess": True, "endpointPrivateAccess": False}
    set_eks_record(aws, cluster, version="1.33", resourcesVpcConfig=vpc)
    role = Eks(aws).cluster(cluster.name)["roleArn"]
    properties = {"ClusterName": cluster.name, "RoleArn": role, "ResourcesVpcConfig": {"SubnetIds": SUBNETS}}
    return properties | {"Adopt": True, "Version": "1.33", "UpgradeCheck": True}


def test_the_resource_refuses_before_any_change_and_only_a_new_version(driver, adopted, cluster, install, aws):
    eks, name = Eks(aws), cluster.name
    install("doomed", DOOMED)
    install("broken")
    damage(cluster, "broken")
    driver.succeed("Create", adopted)
    old = adopted | {"Tags": {"team": "a"}}
    driver.succeed("Update", old, name, adopted)

    writes, new = eks.writes(name), old | {"Version": "1.35", "Tags": {"team": "b"}, "DeletionProtection": False}
    reason = driver.fail("Update", new, name, old)["Reason"]
    assert f"release doomed/doomed: {DOOMED_MESSAGE}" in reason and "broken.v1 cannot be read" in reason
    assert SECRET not in reason + driver.function.logs()
    assert "cannot check 1.90" in driver.fail("Update", old | {"Version": "1.90"}, name, old)["Reason"]
    assert eks.writes(name) == writes

    install("doomed")
    cluster.kube.delete("Secret", "sh.helm.release.v1.broken.v1", "broken")
    assert driver.succeed("Update", new, name, old)["Data"]["Version"] == "1.35"
    install("capped", kube_version="<1.36.0")
    assert (
        driver.succeed("Update", new | {"Version": "1.36", "UpgradeCheck": ""}, name, new)["Data"]["Version"] == "1.36"
    )


def test_the_resource_checks_each_minor_and_any_refusal_fits(driver, adopted, cluster, install):
    install("gap", kube_version="1.34.x || 1.36.x")
    copy_release(cluster, "gap", 60)
    reason = driver.fail("Update", adopted | {"Version": "1.36"}, cluster.name, adopted)["Reason"]
    assert "release gap/gap: the chart's kubeVersion, 1.34.x || 1.36.x, excludes 1.35" in reason
    assert f"And {61 - reason.count('release gap/')} more" in reason and "--to 1.36` lists everything" in reason


@pytest.mark.long
def test_the_resource_reads_each_release_once_over_several_invocations(driver, adopted, cluster, install):
    install("big", OLD_HOOK, "".join(document("v1", "Pod", f"p{number}", hook="test") for number in range(1500)))
    copy_release(cluster, "big", 150)
    driver.invocation_seconds = 6
    event = driver.start("Update", adopted | {"Version": "1.34"}, cluster.name, adopted)
    assert driver.responses.answers(event) == []
    reason = driver.finish(event)["Reason"]
    assert f"And {151 - reason.count('release big/')} more" in reason


def test_the_resource_fails_closed(driver, adopted, cluster, aws, check):
    set_eks_record(aws, cluster, certificateAuthority={"data": "?"})
    try:
        reason = driver.fail("Update", adopted | {"Version": "1.34"}, cluster.name, adopted)["Reason"]
        found = report(check("-o", "json"))
    finally:
        authority = base64.b64encode((cluster.bed.pki / "ca.crt").read_bytes()).decode()
        set_eks_record(aws, cluster, certificateAuthority={"data": authority})
    assert "cannot read the cluster's Helm releases" in reason and "set UpgradeCheck to false" in reason
    assert Eks(aws).cluster(cluster.name)["version"] == "1.33"
    assert (found["passed"], found["releases"], found["insights"]) == (False, None, [])
