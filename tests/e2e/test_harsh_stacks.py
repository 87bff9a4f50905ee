"""Stacks under a CloudFormation that cancels, repeats and delays, in an account with a Lambda concurrency of 10."""

import json

import pytest

from addons import GUARDED, SERVER, TEMPLATE
from bed import wait_for
from bed.kubectl_provider import config_map

pytest_plugins = ["addons"]

SETTINGS = """
apiVersion: v1
kind: ConfigMap
metadata: {name: NAME}
data: {colour: COLOUR}
"""
# Its pod does not start while there is a ConfigMap `slow-COLOUR`.
SLOW = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: NAME}
spec:
  selector: {matchLabels: {app: NAME}}
  template:
    metadata: {labels: {app: NAME}, annotations: {bed.gco.dev/hold: slow-COLOUR}}
    spec: {containers: [{name: web, image: "web:COLOUR"}]}
"""
# Fails once there is no ConfigMap `fuse`, so the test chooses the moment.
BAD_HOOK = """
{{- if eq .Values.colour "green" }}
apiVersion: batch/v1
kind: Job
metadata:
  name: NAME
  annotations: {helm.sh/hook: "post-install,post-upgrade", helm.sh/hook-delete-policy: hook-failed}
spec:
  backoffLimit: 0
  template:
    metadata: {annotations: {bed.gco.dev/hold: fuse, bed.gco.dev/exit-code: "1"}}
    spec: {restartPolicy: Never, containers: [{name: check, image: check}]}
{{- end }}
"""
MEMBERS = [f"{kind}{index}" for kind in ("Chart", "Manifest") for index in range(10)]
BAD, SLOW_MEMBERS = "Chart0", ["Chart1", "Chart2", "Manifest1", "Manifest2"]


class Twenty:
    """Ten charts and ten manifests with no order among them. In green, one is bad and four are slow."""

    def __init__(self, request: pytest.FixtureRequest, namespace: str):
        self.bed, self.kube, self.helm, self.charts, provider = map(
            request.getfixturevalue, ["bed", "kube", "helm", "charts", "provider"]
        )
        self.name, self.token = namespace, provider.outputs["KubectlServiceToken"]
        for chart, parts in {"plain": [], "slow": [SLOW], "bad": [BAD_HOOK]}.items():
            text = "\n---\n".join([SETTINGS, *parts])
            text = text.replace("NAME", '"{{ .Release.Name }}"').replace("COLOUR", "{{ .Values.colour }}")
            self.charts.add_files(f"{namespace}-{chart}", "1.0.0", {"templates/all.yaml": text})
        for marker in ("slow-green", "fuse"):
            self.kube.create(config_map(marker, namespace))
        self.slow = SLOW_MEMBERS
        self._records = self._all_records()

    def template(self, colour: str) -> dict:
        return {"Resources": {member: self._resource(member, colour) for member in MEMBERS}}

    def _resource(self, member: str, colour: str) -> dict:
        common = {"ServiceToken": self.token, "ClusterName": self.bed.cluster_name, "Namespace": self.name}
        common |= {"Wait": True, "Timeout": "20m"}
        if member.startswith("Manifest"):
            text = "\n---\n".join([SETTINGS, *[SLOW] * (member in self.slow)])
            text = text.replace("NAME", member.lower()).replace("COLOUR", colour)
            return {"Type": "Custom::KubernetesManifest", "Properties": {**common, "Manifest": text}}
        chart = "bad" if member == BAD else "slow" if member in self.slow else "plain"
        source = {"Repository": self.charts.url, "Chart": f"{self.name}-{chart}", "Version": "1.0.0"}
        release = {"Release": member.lower(), "Values": json.dumps({"colour": colour})}
        return {"Type": "Custom::HelmChart", "Properties": common | source | release}

    def fail_while_the_slow_ones_wait(self, count: int = 3) -> None:
        def waiting():
            started = list(self.images().values()).count("web:green")
            return started >= count and self.kube.get("Job", BAD.lower(), self.name)

        wait_for(waiting, f"the bad member and {count} slow ones to be under way")
        self.kube.delete("ConfigMap", "fuse", self.name)

    def images(self) -> dict[str, str]:
        found = self.kube.list("Deployment", self.name)
        return {each["metadata"]["name"]: each["spec"]["template"]["spec"]["containers"][0]["image"] for each in found}

    def colours(self) -> dict[str, str]:
        found = [each for each in self.kube.list("ConfigMap", self.name) if "colour" in each.get("data", {})]
        return {each["metadata"]["name"]: each["data"]["colour"] for each in found}

    def releases(self) -> dict[str, tuple]:
        listed = self.helm.json("list", "-n", self.name, "-o", "json")
        values = ("get", "values", "-n", self.name, "-o", "json")
        return {each["name"]: (each["status"], self.helm.json(*values, each["name"])["colour"]) for each in listed}

    def _all_records(self) -> set[str]:
        places = [(kind, place) for kind in ("Secret", "Lease") for place in (self.name, "kube-system")]
        places += [("ConfigMap", "kube-system"), ("Job", self.name)]
        return {
            f"{kind}/{place}/{each['metadata']['name']}"
            for kind, place in places
            for each in self.kube.list(kind, place)
        }

    def leftovers(self) -> list[str]:
        """Objects, and Helm's and the provider's records."""
        return [*self.colours(), *self.images(), *sorted(self._all_records() - self._records)]


@pytest.fixture
def twenty(request, namespace, harsh):
    made = Twenty(request, namespace)
    yield made
    # After a failure, this lets what still waits end.
    for marker in ("slow-green", "fuse"):
        made.kube.delete("ConfigMap", marker, namespace)


def cancelled(stack) -> set[str]:
    return {failure.split()[0] for failure in stack.failures() if failure.endswith(" cancelled")}


def assert_it_was_harsh(stack, counts):
    assert len(cancelled(stack) & set(SLOW_MEMBERS)) == len(SLOW_MEMBERS), stack.failures()
    assert {failure.split()[0] for failure in stack.failures()} - cancelled(stack) == {BAD}, stack.failures()
    assert all(counts[what] for what in ("throttled", "twice", "late", "overtaken")), counts
    assert not counts["crashed"], counts


def test_a_create_of_twenty_with_one_bad_member_rolls_back_clean(twenty, stacks, harsh, audit):
    harsh.begin()
    stack = stacks.create(twenty.name, twenty.template("green"), wait=False)
    twenty.fail_while_the_slow_ones_wait()
    stack.wait("ROLLBACK_COMPLETE", timeout=300)
    mark = audit.mark()
    assert twenty.leftovers() == []

    # Whatever still waits could now go on, and the last late events arrive.
    twenty.kube.delete("ConfigMap", "slow-green", twenty.name)
    counts = harsh.end()
    assert twenty.leftovers() == []
    assert [write for write in audit.writes(mark, twenty.name) if write.name != "slow-green"] == []
    assert_it_was_harsh(stack, counts)


def test_cancelled_creates_that_hold_every_slot_make_room_for_their_deletes(twenty, stacks, harsh):
    twenty.slow = MEMBERS[2:]
    template = twenty.template("green")
    for member in twenty.slow:
        # So that the bad member gets a slot.
        template["Resources"][member]["DependsOn"] = MEMBERS[1]
    harsh.begin(twice=0, late=0)
    stack = stacks.create(twenty.name, template, wait=False)
    twenty.fail_while_the_slow_ones_wait(9)
    stack.wait("ROLLBACK_COMPLETE", timeout=300)
    assert cancelled(stack) == set(twenty.slow)
    assert twenty.leftovers() == []
    assert harsh.end()["throttled"] and twenty.leftovers() == []


def test_an_update_of_twenty_with_one_bad_member_rolls_back_to_the_old_contents(twenty, stacks, harsh):
    def assert_all_is_blue():
        assert twenty.colours() == {member.lower(): "blue" for member in MEMBERS}
        assert twenty.images() == {member.lower(): "web:blue" for member in SLOW_MEMBERS}
        assert twenty.releases() == {member.lower(): ("deployed", "blue") for member in MEMBERS[:10]}

    def uids():
        found = twenty.kube.list("Deployment", twenty.name) + twenty.kube.list("ConfigMap", twenty.name)
        return {each["metadata"]["uid"] for each in found if each["metadata"]["name"].startswith(("chart", "manifest"))}

    harsh.begin()
    stack = stacks.create(twenty.name, twenty.template("blue"))
    before = uids()
    stack.update(twenty.template("green"), wait=False)
    twenty.fail_while_the_slow_ones_wait()
    stack.wait("UPDATE_ROLLBACK_COMPLETE", timeout=300)
    assert_all_is_blue()

    twenty.kube.delete("ConfigMap", "slow-green", twenty.name)
    assert_it_was_harsh(stack, harsh.end())
    assert_all_is_blue()
    assert uids() == before

    harsh.begin()
    stack.delete()
    harsh.end()
    assert twenty.leftovers() == []


@pytest.mark.long
def test_addons_with_more_lanes_than_concurrency_are_created_updated_and_deleted(addons, harsh):
    names = [f"chart-{index}" for index in range(14)]
    addons.catalog["concurrency"] = len(names)
    for name in names:
        addons.chart(name, SERVER, depends_on=[], values={"colour": "blue"})
        addons.mark(f"hold-{name}")

    harsh.begin(twice=1)
    addons.create()
    # Waiting lanes hold every slot, so the others have nothing to do but retry.
    wait_for(lambda: len(addons.kube.list("Deployment", addons.name)) >= 9, "the lanes to fill the account")
    wait_for(lambda: harsh.counts()["throttled"] >= 4 * 8, "the other four to be refused eight times each")
    for name in names:
        addons.unmark(f"hold-{name}")
    assert addons.converged().revisions() == dict.fromkeys(names, 1)

    for name in names:
        addons.catalog["charts"][name]["values"] = {"colour": "green"}
    del addons.catalog["charts"][names.pop()]
    addons.update(WaitForConvergence="true").converged()
    assert addons.revisions() == dict.fromkeys(names, 2)
    assert all(addons.values(name) == {"colour": "green"} for name in names)

    addons.stack.delete()
    assert addons.leftovers() == []
    counts = harsh.end()
    assert addons.leftovers() == [] and not addons.kube.list("Deployment", addons.name)
    assert counts["twice"] and not counts["crashed"], counts


def test_a_rollback_keeps_the_addons_that_it_inherited_though_the_stacks_status_lags(addons, harsh):
    addons.chart("web")
    addons.create(AddonsDeletionPolicy="Retain").converged()
    addons.stack.delete()
    kept = addons.kube.get("ConfigMap", "web", addons.name)["metadata"]["uid"]

    harsh.begin(twice=0, late=0, stale=1)
    addons.chart("bad", GUARDED)
    addons.mark("broken")
    addons.create(expect="ROLLBACK_COMPLETE", WaitForConvergence="true")
    assert harsh.end()["stale"]
    assert addons.revisions() == {"web": 1}
    assert addons.kube.get("ConfigMap", "web", addons.name)["metadata"]["uid"] == kept


# Fails once there is no ConfigMap `fuse`.
SIBLING = """
  Sibling:
    Type: Custom::KubernetesManifest
    Properties:
      ServiceToken: {Fn::ImportValue: !Sub "${ProviderStack}-KubectlServiceToken"}
      ClusterName: !Ref ClusterName
      Namespace: !Ref ProjectName
      Wait: true
      Manifest: |
        apiVersion: batch/v1
        kind: Job
        metadata: {name: sibling}
        spec:
          backoffLimit: 0
          template:
            metadata: {annotations: {bed.gco.dev/hold: fuse, bed.gco.dev/exit-code: "1"}}
            spec: {restartPolicy: Never, containers: [{name: check, image: check}]}

Outputs:"""


@pytest.mark.parametrize("change", ["create", "update"])
def test_addons_that_a_siblings_failure_cancels_are_rolled_back(addons, stacks, harsh, change):
    addons.chart("first", values={"colour": "blue"})
    if change == "update":
        addons.create(WaitForConvergence="true")
    addons.chart("first", values={"colour": "green"})
    addons.chart("web", SERVER)
    addons.chart("never")
    addons.mark("hold-web")
    addons.mark("fuse")
    template, parameters = TEMPLATE.read_text().replace("\nOutputs:", SIBLING), {"Bundle": addons.bundle()}

    harsh.begin(twice=1, late=0)
    if change == "update":
        stack = addons.stack.update(template, parameters, wait=False)
    else:
        names = {"ProviderStack": addons.provider.stack_name, "ClusterName": addons.bed.cluster_name}
        parameters |= {**names, "ProjectName": addons.name, "WaitForConvergence": "true"}
        stack = stacks.create(addons.name, template, parameters, wait=False)
    wait_for(lambda: addons.kube.get("Deployment", "web", addons.name), "the install to be waiting")
    addons.unmark("fuse")
    stack.wait("UPDATE_ROLLBACK_COMPLETE" if change == "update" else "ROLLBACK_COMPLETE", timeout=180)
    assert cancelled(stack) == {"HelmInstallCharts"}

    addons.unmark("hold-web")
    harsh.end()
    assert not addons.kube.list("Deployment", addons.name) and not addons.kube.list("Job", addons.name)
    if change == "update":
        assert not addons.rows()["_execution"]["execution_arn"].endswith("-1"), "the repeated rollback began a new run"
        assert (list(addons.revisions()), addons.values("first")) == (["first"], {"colour": "blue"})
        addons.gco("status")
    else:
        assert addons.leftovers() == []
