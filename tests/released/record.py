"""Writes `recorded/` with the released binaries. Run it through scripts/record-released."""

import json
import re
import shutil
import tempfile
import threading
import uuid
from collections.abc import Iterator
from pathlib import Path

import yaml

from addons import config_map
from bed import lifecycle, wait_for
from bed.clusters import SUBNETS, Eks
from released import BINARIES, TREE, interface, projects, samples
from released.projects import ADDONS, GUARD, TEARDOWN_RESOURCE
from released.site import APPLIER, BUCKET, FIRST_LANE, INSTALLER, LANE, REGISTRAR, RUN, TEARDOWN, Site


def key_of(properties: dict) -> str:
    return properties["Bundle"].removeprefix(f"s3://{BUCKET}/")


def converge(site: Site, folder: Path, **more) -> tuple[dict, dict]:
    """The add-ons resource's properties, and the physical ids of the three resources."""
    properties = {**site.identity, "Bundle": site.bundle(folder), **more}
    ids = {
        GUARD: site.succeed(REGISTRAR, GUARD, "Create", {"Region": site.bed.region, "ProjectName": site.name}),
        TEARDOWN_RESOURCE: site.succeed("teardown", TEARDOWN_RESOURCE, "Create", site.identity),
        ADDONS: site.succeed("orchestrator", ADDONS, "Create", properties),
    }
    site.walk(site.ticket(), RUN)
    return properties, {kind: answer["PhysicalResourceId"] for kind, answer in ids.items()}


def stack(site: Site, folder: Path) -> None:
    settings = {
        "Charts": "front: {values: {flag: false}}",
        "ImageReplacements": {"{{A}}": "b"},
        "ValidationTimeout": 90,
    }
    properties, ids = converge(site, projects.write(folder, site.name), **settings)
    samples.save(site, "stack", key_of(properties), properties=properties, ids=ids, ticket=site.ticket())


def killed(site: Site, folder: Path) -> None:
    """An update whose worker dies while it waits for `web`, after that chart's hook."""
    old, ids = converge(site, projects.write(folder / "a", site.name))
    new = {**old, "Bundle": site.bundle(projects.write(folder / "b", site.name, edited=True))}
    site.kube.create(config_map("hold-web", site.name))
    site.succeed("orchestrator", ADDONS, "Update", new, ids[ADDONS], old)
    ticket, worker = site.ticket(), site.function(INSTALLER)
    site.walk(ticket, RUN[:FIRST_LANE])

    def lane() -> None:
        while not worker.invoke({**ticket, **LANE}).error:
            pass

    def waiting() -> bool:
        pending = site.kube.list("Secret", site.name, labels="name=web,status=pending-upgrade")
        return bool(pending) and json.loads(pending[0]["metadata"]["annotations"][samples.JOURNAL]).get("waiting")

    thread = threading.Thread(target=lane, daemon=True)
    thread.start()
    wait_for(waiting, "the worker to wait for web")
    worker.kill()
    thread.join()
    site.kube.delete("ConfigMap", "hold-web", site.name)
    samples.save(site, "killed", key_of(old), key_of(new), ticket=ticket)


def local(site: Site, folder: Path) -> None:
    key = key_of({"Bundle": site.bundle(projects.write(folder, site.name))})
    site.gco("addons", "install", "--local", "--catalog", folder)
    samples.save(site, "local", key, bundle=key)


def resources(site: Site, _folder: Path) -> None:
    interface.upload_chart(site, "asset.zip")
    site.kube.create(config_map("patched", site.name, {"colour": "blue"}))
    made = {}
    for kind, properties in projects.resources(site, "asset.zip").items():
        answer = site.succeed("kubectl-provider", kind, "Create", properties)
        made[kind] = {"properties": properties, "id": answer["PhysicalResourceId"], "data": answer.get("Data", {})}
    samples.save(site, "resources", "asset.zip", **made)


def cluster(site: Site, _folder: Path) -> None:
    eks, driver = Eks(site.aws), site.cluster_driver(f"waiter-{uuid.uuid4().hex[:6]}")
    bound = json.dumps([config_map("bound", site.name), config_map("dropped", site.name)])
    role = eks.make_role(f"sample-{uuid.uuid4().hex[:6]}")
    properties = {"RoleArn": role, "ResourcesVpcConfig": {"SubnetIds": SUBNETS}, "KubernetesObjects": bound}
    name = driver.succeed("Create", properties)["PhysicalResourceId"]
    samples.save(site, "cluster", properties=properties, id=name, tags=eks.cluster(name)["tags"])
    driver.succeed("Delete", properties, name)


def endpoint(site: Site, folder: Path) -> None:
    """Only the SSM records: the guard withdraws an endpoint without the cluster."""
    demo, chart = TREE / "examples/demo", "load-balancer-controller"
    shutil.copytree(demo / "charts" / chart, folder / chart)
    entry = {"chart": f"./{chart}", "namespace": site.name, "uninstall_last": True}
    (folder / "charts.yaml").write_text(yaml.safe_dump({"version": 1, "charts": {chart: entry}}))
    (folder / "manifests").mkdir()
    gateway = (demo / "manifests/post-helm-gateway.yaml").read_text().rpartition("---")[0]
    (folder / "manifests/post-helm-gateway.yaml").write_text(gateway.replace("shop", site.name))
    group = site.aws.control("/_bed/accelerator/create")["arn"]
    _, ids = converge(site, folder, EndpointGroupArn=group)
    [balancer] = site.aws.control("/_bed/accelerator/inspect", {"arn": group})["endpoints"]
    parameters = {name: value for name, value in site.parameters().items() if re.search("_endpoints|alb-host", name)}
    content = {"id": ids[GUARD], "group": group, "balancer": balancer, "parameters": parameters}
    (samples.FOLDER / "endpoint.json").write_text(json.dumps(content, indent=1) + "\n")
    site.ask("teardown", TEARDOWN_RESOURCE, "Delete", site.identity, ids[TEARDOWN_RESOURCE])
    site.walk(site.ticket(), TEARDOWN)


def offered(text: str) -> list[str]:
    """The names that a refusal offers instead."""
    found = re.search(r"(?:; expected|its own are) (\w+(?:, \w+)*)", text)
    return found[1].split(", ") if found else []


def nested(site: Site, kind: str, path: str) -> Iterator[str]:
    for parent in (path, f"{path}[]"):
        refusal = interface.refusal(site, kind, f"{parent}.{interface.MADE_UP}")
        for name in offered(refusal) if "unknown property" in refusal else []:
            yield f"{parent}.{name}"
            yield from nested(site, kind, f"{parent}.{name}")


def properties(site: Site) -> interface.Names:
    """Some resources ignore what they do not know, so every name in the released docs is tried as well."""
    docs = "".join((TREE / f"docs/{page}.md").read_text() for page in ("addons", "endpoint", "kubectl-provider"))
    documented, found = set(re.findall(r"`([A-Z][a-z][A-Za-z]+)`", docs)) - {"ServiceToken", "ServiceTimeout"}, {}
    for kind in interface.RESOURCES:
        names = documented | set(offered(interface.refusal(site, kind, interface.MADE_UP)))
        known = interface.known_properties(site, kind, sorted(names))
        found[kind] = [path for name in known for path in (name, *nested(site, kind, name))]
    return found


def actions() -> interface.Names:
    """What the released machines ask of each function. `interface.results` covers the single actions."""
    functions = {"KubectlApplier": APPLIER, "HelmInstaller": INSTALLER, "GaRegistration": REGISTRAR}
    machines, found = "".join(path.read_text() for path in sorted(TREE.glob("sam/*.asl.json"))), {}
    for resource, action in re.findall(r""""Resource": "\$\{(\w+)\}",\s+"Arguments": ".*'Action': '(\w+)'""", machines):
        found.setdefault(functions.get(resource, resource.lower()), set()).add(action)
    return {function: sorted(names) for function, names in found.items()}


def main() -> None:
    shutil.rmtree(samples.FOLDER, ignore_errors=True)
    samples.FOLDER.mkdir()
    shutil.copy(TREE / "charts.yaml", samples.FOLDER)
    with lifecycle.current_or_fresh() as bed, tempfile.TemporaryDirectory() as scratch:
        for record in (stack, killed, local, resources, cluster, endpoint):
            with Site(bed, BINARIES, f"sample-{record.__name__}") as site:
                record(site, Path(scratch, site.name))
        with Site(bed, BINARIES, "interface-outputs") as site:
            names = {"commands": interface.commands(site.gco), "templates": interface.templates(TREE)}
            names |= {"properties": properties(site), "actions": actions()}
            names["outputs"] = interface.outputs(site, Path(scratch, site.name))
            catalog = site.gco.json("addons", "graph", "--catalog", samples.FOLDER / "charts.yaml", "-o", "json")
        with Site(bed, BINARIES, "interface-results") as site:
            names["results"] = interface.results(site, Path(scratch, site.name))
    interface.FILE.write_text(json.dumps(names, indent=1) + "\n")
    (samples.FOLDER / "graph.json").write_text(json.dumps(catalog, indent=1) + "\n")


if __name__ == "__main__":
    main()
