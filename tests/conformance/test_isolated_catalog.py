"""The shipped catalog, every chart on, mirrored from its own addresses and installed once they are gone."""

import json
import re
import shutil
from contextlib import ExitStack, closing
from dataclasses import replace

import pytest
import yaml

from bed import lifecycle, paths
from bed.aws import Aws
from bed.commands import Command
from bed.images import push
from bed.kube import DISCOVERY, Kube
from bed.provider import Provider
from bed.scenario import REAL, Deployment
from bed.sources import Front, Tunnel, certify, registry
from bed.stacks import Stacks
from measuring import peak_kib
from publishing import digest

# Found by the registries' names, which gco's own search does not go by.
PUBLIC = r"(?:(?:docker|quay|ghcr|gcr|nvcr|registry\.k8s)\.io|public\.ecr\.aws|[\w.-]+\.(?:pkg\.dev|amazonaws\.com))"
OUTSIDE = re.compile(rf"(?<![\w./-]){PUBLIC}/[\w./-]+:[\w.-]+")
PLATFORMS = ["linux/amd64", "linux/arm64"]


class Internet:
    """One server for every host that the catalog names: its repositories, its registries and its CRD bundles."""

    def __init__(self, stack, folder, corpus, entries):
        folder.mkdir()
        self._stack, self._folder, self._files = stack, folder, {}
        self.registry = f"127.0.0.1:{stack.enter_context(registry(folder))}"
        helm, site = Command("helm"), shutil.copytree(corpus / "catalog", folder / "site")
        helm("repo", "index", site)
        bundles = {digest(path): path for path in corpus.glob("crds/*")}
        for entry in entries.values():
            scheme, _, place = entry["repo_url"].partition("://")
            if scheme == "oci":
                [archive] = site.glob(f"{entry['chart']}-[0-9]*.tgz")
                helm("push", archive, f"oci://{self.registry}/{place.partition('/')[2]}", "--plain-http")
            self._files |= {f"{place}/{path.name}": path for path in site.iterdir()}
            for pinned in entry.get("crd_bundles", []):
                self._files[pinned["url"].partition("://")[2]] = bundles[f"sha256:{pinned['sha256']}"]

    def open(self, *hosts):
        """Returns the settings that lead a program here."""
        ca = certify(self._folder, ["index.docker.io", *hosts, *{place.partition("/")[0] for place in self._files}])
        front = self._stack.enter_context(closing(Front(self.registry, self._folder)))
        front.answer = self._serve_file
        tunnel = self._stack.enter_context(closing(Tunnel(front.server_address[1])))
        return {**tunnel.env, "SSL_CERT_FILE": ca, "DOCKER_CONFIG": self._folder}

    def _serve_file(self, exchange):
        if path := self._files.get(exchange.headers["Host"] + exchange.path):
            exchange.reply(200, path.read_bytes())
        return path


def everything_live(kube):
    """Each object, but for CRDs, whose descriptions quote images."""
    for groups in ("/api", "/apis"):
        for group in kube.request("GET", groups, accept=DISCOVERY)["items"]:
            for version in group.get("versions", [])[:1]:
                root = "/".join(filter(None, [groups, group["metadata"].get("name"), version["version"]]))
                for kind in version.get("resources", []):
                    if "watch" in kind["verbs"] and kind["resource"] != "customresourcedefinitions":
                        yield from kube.request("GET", f"{root}/{kind['resource']}")["items"]


def container_images(value):
    if isinstance(value, dict):
        for key in ("containers", "initContainers"):
            yield from (container["image"] for container in value.get(key) or [] if "image" in container)
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else []:
        yield from container_images(inner)


@pytest.mark.long
def test_the_real_catalog_is_mirrored_and_installs_with_its_origins_stopped(chart_corpus, tmp_path):
    project = tmp_path / "project"
    shutil.copytree(paths.ROOT / "manifests", project / "manifests")
    catalog = yaml.safe_load((paths.ROOT / "charts.yaml").read_text())
    for name, entry in catalog["charts"].items():
        entry.update(enabled=True, **REAL.overrides.get(name, {}))
    (tmp_path / "replacements.json").write_text(json.dumps(REAL.replacements))
    (tmp_path / "target").mkdir()

    with lifecycle.fresh() as bed, registry(tmp_path / "target") as port:
        stacks, target, gco = Stacks(bed, Aws(bed)), f"127.0.0.1:{port}/mirror", Command("gco", bed)
        provider = Provider(stacks)
        mirror, catalog["image_registry"] = f"s3://{provider.outputs['StateBucket']}/mirror", target

        def run(*arguments, env):
            (project / "charts.yaml").write_text(yaml.safe_dump(catalog, sort_keys=False))
            with gco.start("addons", *arguments, "-o", "json", cwd=project, env=env) as process:
                peak = peak_kib(process)
                print(f"{arguments[0]}: {peak * 1024 / 1e6:.0f} MB at most")
                assert process.returncode == 0, process.stderr.read()
                assert 0 < peak * 1024 < 256e6
                return json.load(process.stdout)

        with ExitStack() as stack:
            internet = Internet(stack, tmp_path / "internet", chart_corpus, catalog["charts"])
            env = internet.open()
            assert len(run("lock", env=env)["charts"]) == 13
            digests = {}
            for row in run("images", env=env):
                name, tag, pinned = re.fullmatch(r"(.+?):([^@]+)(@.+)?", row["image"]).groups()
                made = push(internet.registry, name.partition("/")[2], tag, PLATFORMS)
                digests[f"{target}/{name}:{tag}"] = made
                if pinned:
                    # No stand-in can have the digest that this chart pins.
                    [user] = row["used_by"]
                    catalog["charts"][user].setdefault("images", []).append(
                        {"name": name, "newTag": tag, "digest": made}
                    )
            env = internet.open(*{image.split("/")[2] for image in digests})
            replacements = ("--replacements", tmp_path / "replacements.json")
            copied = run("mirror", "--to", mirror, "--images", target, *replacements, env=env)
            assert [len(copied[kind]) for kind in ("charts", "crd_bundles", "images")] == [13, 2, len(digests)]

        deployment = Deployment(replace(REAL, catalog=project, overrides={}), stacks, provider)
        deployment.create(Mirror=mirror)

        objects = list(everything_live(Kube(bed)))
        records = [
            deployment.helm("get", part, release["name"], "-n", release["namespace"]).stdout
            for release in deployment.releases()
            for part in ("manifest", "hooks")
        ]
        documents = [each for text in records for each in yaml.load_all(text, yaml.CBaseLoader) if each]
        objects += [each for each in documents if each["kind"] != "CustomResourceDefinition"]
        text = json.dumps(objects)
        assert OUTSIDE.findall(text) == []
        assert OUTSIDE.findall(text.replace(f"{target}/", ""))
        assert [image for image in container_images(objects) if not image.startswith(f"{target}/")] == []

        named, crane = set(re.findall(rf"{target}/[\w./-]+:[\w.-]+", text)), Command("crane")
        assert named == set(digests)
        for image in named:
            assert crane("digest", image).stdout.strip() == digests[image]
            crane("validate", "--remote", image)
        print(f"{len(objects)} objects name {len(named)} images")
