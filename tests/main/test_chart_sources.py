"""Chart repositories over HTTP and in S3, through `gco helm template`."""

import json
import shutil
import zipfile
from contextlib import closing

import pytest

from bed.commands import Command
from bed.sources import BASIC, PASSWORD, USER, FileServer, Tunnel, certify, chart_files, package, rendered_version

VERSIONS = ["0.9.0", "1.2.3", "v1.2.10", "1.9.0", "1.10.0+build.5", "2.0.0-rc.2", "2.0.0-rc.10"]
WANTED = ["", "1.2.3", "v1.2.3", "1.2.10", "1.2", "1.10.0", "~1.2.0", "^0.9", ">=1 <1.10", "1.x || 3", ">0.0.0-0"]
WANTED += ["2.0.0-rc.2", "2.0.0", "^2", "1.2.3 - 1.9", "!=1.10.0", "newest"]
# Prints a command's peak in KiB. A child's peak starts at its parent's size, so a small parent runs it.
PEAK_MEMORY = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@pytest.fixture(scope="module")
def repository(tmp_path_factory, offline_helm):
    folder = tmp_path_factory.mktemp("repository")
    for version in VERSIONS:
        package(folder / "archives", version)
    offline_helm("repo", "index", folder)
    shutil.copytree(folder / "archives", folder / "json")
    offline_helm("repo", "index", "--json", folder / "json")
    return folder


def template(tool, url, *flags, **options):
    return tool("template", "r", "app", "--repo", url, *flags, check=False, **options)


@pytest.fixture
def ours(offline_gco):
    return lambda *arguments, **options: offline_gco("helm", *arguments, **options)


def test_a_version_or_range_selects_the_chart_that_helm_selects(repository, ours, offline_helm):
    with closing(FileServer(repository)) as server:

        def picks(tool, url):
            return {wanted: rendered_version(template(tool, url, "--version", wanted)) for wanted in WANTED}

        expected = picks(offline_helm, server.url)
        assert set(expected.values()) == {*VERSIONS, None}
        assert picks(ours, server.url) == expected
        assert picks(ours, f"{server.url}/json/") == expected


def test_a_private_repository_needs_its_ca_and_password(repository, ours, tmp_path):
    ca = ["--ca-file", certify(tmp_path, ["127.0.0.1"])]
    login = ["--username", USER, "--password", PASSWORD]
    with closing(FileServer(repository, tmp_path, BASIC)) as server:
        assert rendered_version(template(ours, server.url, *ca, *login)) == "1.10.0+build.5"
        assert "for a private CA give its certificate" in template(ours, server.url, *login).stderr
        refusal = template(ours, server.url, *ca, "--username", "other", "--password", PASSWORD).stderr
        assert "401" in refusal
        assert PASSWORD not in refusal

        server.redirects["index.yaml"] = f"http://{server.address}/index.yaml"
        assert "not an HTTPS URL" in template(ours, server.url, *ca, *login).stderr


def test_downloads_use_the_proxy_unless_the_host_is_exempt(repository, ours, tmp_path):
    ca = ["--ca-file", certify(tmp_path, ["charts.invalid", "127.0.0.1"])]
    with closing(FileServer(repository, tmp_path)) as server, closing(Tunnel(server.server_address[1])) as proxy:
        for url in ("https://charts.invalid", server.url):
            assert rendered_version(template(ours, url, *ca, env={**proxy.env, "NO_PROXY": "127.0.0.1"}))
        assert proxy.hosts == {"charts.invalid:443"}


@pytest.mark.parametrize("form", ["yaml", "json"])
def test_a_30_mb_index_fits_in_half_of_a_small_function(form, offline_gco, tmp_path):
    package(tmp_path, "1.0.0")
    notes = {f"note{number}": "some words about this release" for number in range(24)}
    versions = [*(f"0.{number}.0" for number in range(30_000)), "1.0.0"]
    if form == "json":
        entries = [{"annotations": notes, "urls": [f"app-{version}.tgz"], "version": version} for version in versions]
        index = json.dumps({"apiVersion": "v1", "entries": {"app": entries}})
    else:
        head = "  - annotations:\n" + "".join(f"      {key}: {text}\n" for key, text in notes.items())
        entries = (f"{head}    urls:\n    - app-{version}.tgz\n    version: {version}\n" for version in versions)
        index = "apiVersion: v1\nentries:\n  app:\n" + "".join(entries)
    assert (tmp_path / "index.yaml").write_text(index) > 30_000_000

    with closing(FileServer(tmp_path)) as server:
        command = [offline_gco.path, "helm", "template", "r", "app", "--repo", server.url]
        done = Command("python")("-c", PEAK_MEMORY, *command)
    assert rendered_version(done) == "1.0.0"
    assert int(done.stdout.split()[-1]) < 128 * 1024


def test_s3_holds_repositories_archives_and_zips(repository, gco, aws, name, tmp_path):
    s3 = aws.client("s3")
    s3.create_bucket(Bucket=name)
    for file in ("index.yaml", "archives/app-1.10.0+build.5.tgz"):
        s3.put_object(Bucket=name, Key=f"my charts/{file}", Body=(repository / file).read_bytes())
    with zipfile.ZipFile(tmp_path / "asset.zip", "w") as asset:
        for path, text in chart_files("3.0.0").items():
            asset.writestr(path, text)
    s3.put_object(Bucket=name, Key="asset.zip", Body=(tmp_path / "asset.zip").read_bytes())

    def render(*source):
        return gco("helm", "template", "r", *source, check=False)

    assert rendered_version(render("app", "--repo", f"s3://{name}/my charts")) == "1.10.0+build.5"
    assert rendered_version(render(f"s3://{name}/my charts/archives/app-1.10.0+build.5.tgz")) == "1.10.0+build.5"
    assert rendered_version(render(f"s3://{name}/asset.zip")) == "3.0.0"
    assert f"s3://{name}/absent.zip: s3:GetObject failed: NoSuchKey" in render(f"s3://{name}/absent.zip").stderr


def test_a_login_may_be_a_secret_reference(repository, gco, aws, name):
    aws.client("secretsmanager").create_secret(Name=name, SecretString=json.dumps({"password": PASSWORD}))
    aws.client("ssm").put_parameter(Name=f"/{name}/user", Value=USER, Type="SecureString")
    with closing(FileServer(repository, authorization=BASIC)) as server:

        def render(password):
            login = ["--username", f"((ssm:/{name}/user))", "--password", password]
            return gco("helm", "template", "r", "app", "--repo", server.url, *login, check=False)

        assert rendered_version(render(f"((secretsmanager:{name}#password))"))
        refusal = render(f"((secretsmanager:{name}#typo))").stderr
    assert "the secret has no such key" in refusal
    assert PASSWORD not in refusal
