"""Three environments on three API servers, in two regions, two profiles and two waves."""

import json

from deploying import greeting

pytest_plugins = ["deploying"]

ELSEWHERE = "ap-northeast-1"


def environments(region):
    return f"""
variables: {{image: "registry.example.com/web:1", text: one}}
environments:
  base: {{region: {region}, wave: 1}}
  dev: {{extends: base, cluster: dev}}
  staging: {{extends: base, cluster: main, variables: {{image: "registry.example.com/does-not-exist:1"}}}}
  prod: {{cluster: main, region: {ELSEWHERE}, profile: prod, wave: 2}}
charts:
  hello:
    chart: ./charts/hello
    namespace: hello
    wait_timeout: 4s
    values: {{greeting: "((var:environment)) ((var:text))", image: "((var:image))"}}
"""


def profile_of_its_own(aws, bed, folder, name):
    iam, root = aws.client("iam"), f"arn:aws:iam::{bed.account}:root"
    trust = {"Statement": [{"Effect": "Allow", "Principal": {"AWS": root}, "Action": "sts:AssumeRole"}]}
    role = iam.create_role(RoleName=name, AssumeRolePolicyDocument=json.dumps(trust))["Role"]["Arn"]
    policy = {"Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]}
    iam.put_role_policy(RoleName=name, PolicyName="all", PolicyDocument=json.dumps(policy))
    keys = "[profile keys]\naws_access_key_id = test\naws_secret_access_key = test\n"
    (folder / "config").write_text(f"{keys}[profile prod]\nsource_profile = keys\nrole_arn = {role}\n")
    return str(folder / "config")


def test_a_failure_in_the_first_wave_spares_the_second_and_a_second_deploy_resumes(
    team, eks_clusters, aws, bed, name, tmp_path
):
    dev, staging, prod = eks_clusters.several(("dev", team.region), ("main", team.region), ("main", ELSEWHERE))
    (team.folder / "charts.yaml").write_text(environments(team.region))
    team.gco.env["AWS_CONFIG_FILE"] = profile_of_its_own(aws, bed, tmp_path, name)
    before, mark = team.in_aws(), prod.audit.mark()

    def outcomes(*arguments, **options):
        return {each["environment"]: each["outcome"] for each in team.json(*arguments, "--yes", **options)}

    # A mistake in the last wave stops the first.
    team.edit("prod: {cluster: main", "prod: {cluster: mian")
    assert "prod: account" in team("deploy", "--yes", code=1).stderr and team.in_aws() == before
    team.edit("prod: {cluster: mian", "prod: {cluster: main")

    # So does a missing profile: the keys in the environment may be another account's.
    assert "profile prod" in team("deploy", "--yes", env={"AWS_CONFIG_FILE": "missing"}, code=1).words

    failed = team("deploy", "--yes", "--param", "ValidationTimeout=3s", code=1)
    table = [line.split() for line in failed.stdout.splitlines()[-3:]]
    assert [(row[0], row[-1]) for row in table] == [("dev", "deployed"), ("staging", "failed"), ("prod", "skipped")]
    assert "error: staging: hello:" in failed.words and "ImagePullBackOff" in failed.stderr
    assert (team.stacks(ELSEWHERE), prod.audit.events(mark)) == ({}, [])
    # The wave's two runs overlapped.
    runs = [team.json("addons", "history", "--env", each)[0] for each in ("dev", "staging")]
    assert max(run["started_at"] for run in runs) <= min(run["finished_at"] for run in runs)

    status = team("addons", "status", code=1).stdout
    rows = {line.split()[0]: line for line in status.splitlines() if line[0] != " "}
    assert list(rows) == ["ENV", "dev", "staging", "prod"] and "ImagePullBackOff" in status
    assert "healthy" in rows["dev"] and "failed" in rows["staging"] and rows["prod"].endswith("not deployed")
    assert "choose one of dev, staging, prod" in team("addons", "rollback", "--yes", code=1).words

    # Outside the files, so that only staging has a change.
    team("deploy", "--env", "staging", "--yes", "--var", "image=registry.example.com/web:1")
    assert outcomes("deploy") == {"dev": "unchanged", "staging": "unchanged", "prod": "deployed"}
    assert [greeting(each.kube) for each in (dev, staging, prod)] == ["dev one", "staging one", "prod one"]
    assert {row["environment"] for row in team.json("addons", "status")} == {"dev", "staging", "prod"}
    assert f"assumed-role/{name}/" in team.json("addons", "history", "--env", "prod")[0]["by"]

    # Each wave has its own plans and question, and a no ends the deploy.
    team.edit("text: one", "text: two")
    assert "prod two" in team("addons", "plan", "--catalog", ".", "--env", "prod", "--worker", code=2).stdout
    assert "--env" in team.gco("addons", "plan", "--catalog", team.folder, check=False).stderr
    code, screen = team.on_a_terminal("deploy", answers="yn")
    assert code == 1 and "This deploys to dev, staging." in screen, screen
    assert [greeting(each.kube) for each in (dev, staging, prod)] == ["dev two", "staging two", "prod one"]
    team("addons", "rollback", "1", "--env", "dev", "--yes")
    assert [greeting(each.kube) for each in (dev, staging)] == ["dev one", "staging two"]

    # Neither a changed cluster nor a new name for an environment makes a second project.
    stacks = team.stacks()
    team.edit("cluster: dev}", "cluster: main}")
    assert "cannot move to main" in team("deploy", "--env", "dev", "--yes", code=1).words
    team.edit("dev: {extends: base, cluster: main}", "test: {extends: base, cluster: dev}")
    assert "add `project: gco-dev`" in team("deploy", "--yes", code=1).words and team.stacks() == stacks
    team.edit("cluster: dev}", "cluster: dev, project: gco-dev}")
    assert outcomes("deploy", "--env", "test") == {"test": "deployed"} and team.stacks().keys() == stacks.keys()

    assert list(outcomes("destroy").items()) == [(each, "destroyed") for each in ("prod", "staging", "test")]
    assert team.in_aws() == before and team.stacks(ELSEWHERE) == {}
    assert not any(each.kube.get("Namespace", "hello") for each in (dev, staging, prod))
