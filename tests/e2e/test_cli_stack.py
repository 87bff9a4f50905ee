"""The CLI against a deployed add-ons stack, starting from the project that `gco init` writes."""

import json

from bed import paths


def test_plan_foretells_a_deploy_and_a_replay(gco, provider, stacks, bed, kube, audit, tmp_path, name):
    gco("init", tmp_path)
    for file in [tmp_path / "charts.yaml", *tmp_path.glob("manifests/*")]:
        text = file.read_text()
        file.write_text(text.replace("namespace: hello", f"namespace: {name}").replace("name: hello", f"name: {name}"))

    def run(*arguments):
        return gco("addons", *arguments, cwd=tmp_path, env={"GCO_PROJECT": name}, check=False)

    def planned(*arguments):
        done = run("plan", "-o", "json", *arguments)
        changes = [change for step in json.loads(done.stdout)["steps"] for change in step["changes"]]
        assert (done.returncode, done.stderr) == (2 if changes else 0, "")
        return [(change["action"], change["object"]["kind"]) for change in changes]

    def written(mark):
        return {write.resource for write in audit.writes(since=mark, namespace=name)}

    def upload():
        return run("bundle", "--upload", f"s3://{provider.outputs['StateBucket']}/team").stdout.strip()

    [_, stack_check, *_] = json.loads(run("doctor", "-o", "json").stdout)
    assert (stack_check["status"], "--project" in stack_check["fix"]) == ("failed", True)
    assert run("install").returncode == 1

    fixed = {"ProviderStack": provider.stack_name, "ClusterName": bed.cluster_name, "WaitForConvergence": "true"}
    parameters = {**fixed, "ProjectName": name, "Bundle": upload(), "ImageReplacements": {"{{TEAM}}": "a"}}
    stack = stacks.create(name, paths.ROOT / "templates/addons.yaml", parameters)
    status = run("status", "--watch")
    assert status.returncode == 0
    assert f"/executions/details/{stack.outputs['ExecutionArn']}" in status.stdout
    assert {finding["status"] for finding in json.loads(run("doctor", "-o", "json").stdout)} == {"ok"}
    assert planned() == planned("--catalog", ".") == []

    kube.delete("Service", "hello", name)
    assert planned() == [("created", "Service")]
    mark = audit.mark()
    assert run("install", "--wait", "--only", "hello").returncode == 0
    assert written(mark) - {"secrets", "leases"} == {"services"}
    assert planned() == []

    catalog = tmp_path / "charts.yaml"
    catalog.write_text(catalog.read_text().replace("Hello from gco", "Goodbye"))
    assert planned("--catalog", catalog) == [("updated", "ConfigMap")]
    mark = audit.mark()
    stack.update(parameters={"Bundle": upload()})
    assert written(mark) - {"secrets", "leases"} == {"configmaps"}
    assert planned("--catalog", catalog) == []
    assert run("abandon", "--yes").returncode == 1
