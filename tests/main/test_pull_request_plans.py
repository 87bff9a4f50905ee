"""Plans for a pull request: as Markdown, with read-only rights, and by the planner function."""

import json
import re
from pathlib import Path

import pytest
import yaml

from addons import config_map
from bed import paths
from bed.commands import Command

pytest_plugins = ["addons"]

# The SAM CLI brings this CommonMark parser.
PARSE = """
import json, sys, markdown_it
tokens = markdown_it.MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(sys.stdin.read())
print(json.dumps([(each.type, each.content) for token in tokens for each in token.children or [token]]))
"""
HOSTILE = "```\n````\n</details><img src=x> @octocat [a](https://example.com) | # MARK\n~~~\r```\n\x1b[31m\u202e"
WORKLOAD = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {{ toJson .Values.labels }}}
spec:
  replicas: {{ .Values.replicas }}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      hostNetwork: false
      containers:
        - name: web
          image: {{ .Values.image }}
          ports: [{containerPort: 80}]
          resources: {requests: {cpu: 0.1, memory: 1024Mi}}
          env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
---
apiVersion: v1
kind: Secret
metadata: {name: web}
stringData: {password: {{ .Values.password }}, same: same}
"""


def parse(markdown):
    return Command(Path(paths.TOOLS, "sam/bin/python")).json("-c", PARSE, input=markdown)


@pytest.fixture
def local(addons, gco):
    def run(*arguments, **options):
        addons.write("charts.yaml", json.dumps(addons.catalog))
        return gco("addons", *arguments, "--local", "--project", addons.name, cwd=addons.folder, check=False, **options)

    yield run
    run("uninstall", "--yes")


@pytest.fixture
def user(aws, name):
    """Makes an IAM user with these managed policies, and returns its ARN and the settings that sign in as it."""
    iam = aws.client("iam")

    def make(suffix, *policies):
        arn = iam.create_user(UserName=name + suffix)["User"]["Arn"]
        for policy in policies:
            iam.attach_user_policy(UserName=name + suffix, PolicyArn=policy)
        key = iam.create_access_key(UserName=name + suffix)["AccessKey"]
        return arn, {"AWS_ACCESS_KEY_ID": key["AccessKeyId"], "AWS_SECRET_ACCESS_KEY": key["SecretAccessKey"]}

    return make


def test_a_charts_text_stays_text_and_any_plan_fits_a_comment(addons, local):
    addons.chart("web", values={"text": "before"}, depends_on=[])
    addons.manifest("base.yaml", config_map("a", addons.name, {"text": "one\ntwo"}), config_map("last", addons.name))
    local("install")
    same = local("plan", "-o", "markdown")
    assert (same.returncode, "**no changes**" in same.stdout) == (0, True)

    addons.manifest("base.yaml", config_map("a", addons.name, {"text": "one\n" + HOSTILE}))
    addons.chart("bad", "{{ fail .Values.text }}", values={"text": HOSTILE}, depends_on=[])
    small = local("plan", "-o", "markdown")
    assert small.returncode == 1 and "left out" not in small.stdout and not re.search("[\x1b\r\u202e]", small.stdout)
    tokens = parse(small.stdout)
    assert [kind for kind, text in tokens if "MARK" in text] == ["fence", "fence"]
    tags = {tag for kind, text in tokens if kind.startswith("html") for tag in re.findall(r"</?(\w+)", text)}
    assert tags == {"details", "summary", "code"} and not {"link_open", "image"} & {kind for kind, _ in tokens}

    del addons.catalog["charts"]["bad"]
    many = [config_map(f"c{index}", addons.name, {"text": f"😀{HOSTILE}\n" * 40}) for index in range(60)]
    addons.manifest("many.yaml", *many)
    large = local("plan", "-o", "markdown", "--full")
    assert large.returncode == 2 and 55_000 < len(large.stdout.encode()) <= 65_000
    fences = "".join(text for kind, text in parse(large.stdout) if kind == "fence")
    assert f"- ConfigMap/{addons.name}/last\n" in fences and f"+ ConfigMap/{addons.name}/c59\n" in fences
    assert "60 to create, 1 to change, 1 to delete" in large.stdout and "left out to fit" in large.stdout


def test_a_reader_and_the_planner_get_the_plan_that_an_administrator_gets(addons, gco, aws, bed, audit, user, tmp_path):
    values = {"labels": {"a": "b", "gone": "soon"}, "replicas": 1, "image": "example.com/a:1", "password": "s3cret-1"}
    addons.chart("web", WORKLOAD, values=values)
    addons.chart("old")
    addons.manifest("base.yaml", config_map("base", addons.name, {"a": "1", "b": "2"}))
    addons.create().converged()
    addons.catalog["charts"]["web"]["values"] = {"labels": {"a": "c"}, "replicas": "((var:count))"}
    addons.catalog["variables"] = {"count": 1}
    del addons.catalog["charts"]["old"]
    addons.manifest("base.yaml", config_map("base", addons.name, {"a": "3"}), config_map("new", addons.name))
    addons.write("charts.yaml", yaml.safe_dump(addons.catalog))
    overrides = tmp_path / "overrides.yaml"
    overrides.write_text("web: {values: {image: 'example.com/a:2', password: s3cret-2}}")
    mark = audit.mark()

    def plan(env, *more):
        files = ("--catalog", addons.folder, "--var", "count=0", "--overrides", overrides)
        done = gco("addons", "plan", "--project", addons.name, *files, *more, env=env, check=False)
        assert done.returncode == 2, done.stderr
        return done

    wanted = json.loads(plan({}, "-o", "json").stdout)
    assert wanted["dry_run"] and "spec.replicas" in str(wanted) and "metadata.labels.gone" in str(wanted)

    reading = {"Statement": [{"Effect": "Allow", "Action": ["s3:Get*", "ssm:Get*", "eks:Describe*"], "Resource": "*"}]}
    policy = aws.client("iam").create_policy(PolicyName=addons.name, PolicyDocument=json.dumps(reading))["Policy"]
    arn, reader = user("-reader", policy["Arn"])
    entry = {"clusterName": bed.cluster_name, "principalArn": arn}
    aws.client("eks").create_access_entry(**entry)
    view = "arn:aws:eks::aws:cluster-access-policy/AmazonEKSAdminViewPolicy"
    aws.client("eks").associate_access_policy(**entry, policyArn=view, accessScope={"type": "cluster"})
    estimate = plan(reader, "-o", "json")
    assert json.loads(estimate.stdout) == wanted | {"dry_run": False}
    assert "no dry run" in estimate.stderr
    assert "without a server-side dry run" in plan(reader, "-o", "markdown").stdout
    aws.client("eks").delete_access_entry(**entry)

    # It has no right on the cluster, and none in AWS but the provider's policy.
    _, outsider = user("-outsider", addons.provider.outputs["PlanPolicyArn"])
    remote = plan(outsider, "-o", "json")
    assert json.loads(remote.stdout) == wanted and "function makes the plan" in remote.stderr
    assert "s3cret-" not in str([each for each in wanted["steps"][1]["changes"] if each["object"]["kind"] == "Secret"])
    assert "no changes" in gco("addons", "plan", "--project", addons.name, "--worker", env=outsider).stdout
    assert [write for write in audit.writes(mark) if write.agent != "bed"] == []
    assert "Contents" not in addons.s3.list_objects_v2(Bucket=addons.bucket, Prefix="pending/plans/")

    # The policy allows no change: the planner serves no other action, and no other function may be invoked.
    action = addons.properties(Action="uninstall_chart", Chart="web")
    assert "no request for a plan" in addons.provider.invoke("planner", action).error["errorMessage"]
    assert gco("addons", "install", "--project", addons.name, env=outsider, check=False).returncode == 1
    assert addons.revisions() == {"old": 1, "web": 1}
