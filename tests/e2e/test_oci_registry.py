"""Charts in the OCI reference registry, put there by `helm push`."""

import base64
import re
import shutil
from contextlib import closing
from urllib.parse import parse_qs, urlsplit

import pytest

from bed.sources import BASIC, PASSWORD, USER, Tunnel, certify, package, registry, rendered_version, signed_token
from bed.web import Server
from releases import write_chart

VERSIONS = ["1.2.3", "v1.5.0", "1.9.0", "1.10.0+build.5", "2.0.0-rc.1"]
CHART = "team/charts/app"
ECR = {
    "111122223333.dkr.ecr.ap-south-1.amazonaws.com": "ap-south-1",
    "111122223333.dkr.ecr.cn-north-1.amazonaws.com.cn": "cn-north-1",
}


@pytest.fixture(scope="module")
def storage(tmp_path_factory):
    return tmp_path_factory.mktemp("registry")


@pytest.fixture(scope="module")
def digests(storage, offline_helm):
    """Fills the storage that every registry here serves, and gives each version's manifest digest."""
    with registry(storage) as port:

        def push(version):
            target = f"oci://127.0.0.1:{port}/team/charts"
            done = offline_helm("push", package(storage, version), target, "--plain-http")
            return re.findall(r"sha256:\w+", done.stdout + done.stderr)[0]

        return {version: push(version) for version in VERSIONS}


@pytest.fixture(scope="module")
def ca(storage):
    return certify(storage, ["127.0.0.1", "registry.invalid", "public.ecr.aws", *ECR])


@pytest.fixture
def pull(offline_gco, digests):
    return lambda *arguments, **options: offline_gco("helm", "template", "r", *arguments, check=False, **options)


@pytest.fixture
def password_auth(offline_helm, tmp_path):
    """The registry's settings for one user. Helm's htpasswd function does the hashing."""

    def make(user):
        (tmp_path / "templates").mkdir()
        (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: hash, version: 1.0.0}")
        (tmp_path / "templates/hash.yaml").write_text(f'line: {{{{ htpasswd "{user}" "{PASSWORD}" }}}}')
        (tmp_path / "htpasswd").write_text(offline_helm("template", tmp_path).stdout.partition("line: ")[2])
        return {"htpasswd": {"realm": "test", "path": str(tmp_path / "htpasswd")}}

    return make


def test_versions_ranges_and_digests_select_what_helm_selects(storage, digests, pull, offline_helm):
    with registry(storage) as port:
        chart = f"oci://127.0.0.1:{port}/{CHART}"
        ranges = ["", "1.2.3", "v1.5.0", "1.10.0+build.5", "1.2", "~1.2", "<1.9", "1.x", ">=2.0.0-0", "3.0.0", "^3"]
        cases = [(chart, "--version", wanted) for wanted in ranges]
        cases += [(f"{chart}:1.9.0",), (f"{chart}:1.9.0", "--version", "1.2.3"), (f"{chart}@{digests['1.9.0']}",)]
        cases += [(f"{chart}:{tag}@{digests['1.9.0']}",) for tag in ("1.9.0", "1.2.3", "7.0.0")]
        expected = {
            case: rendered_version(offline_helm("template", "r", *case, "--plain-http", check=False)) for case in cases
        }
        assert set(expected.values()) == {*VERSIONS, None}
        assert {case: rendered_version(pull(*case)) for case in cases} == expected


def test_a_password_and_a_private_ca_open_a_private_registry(storage, ca, password_auth, pull):
    with registry(storage, storage, password_auth(USER)) as port:
        chart = [f"oci://127.0.0.1:{port}/{CHART}", "--version", "~1.9"]
        assert rendered_version(pull(*chart, "--ca-file", ca, "--username", USER, "--password", PASSWORD)) == "1.9.0"
        assert "for a private CA give its certificate" in pull(*chart).stderr
        refusal = pull(*chart, "--ca-file", ca, "--username", "other", "--password", PASSWORD).stderr
        assert "401; check the username and password" in refusal
        assert PASSWORD not in refusal


def test_a_token_service_admits_anonymous_users_passwords_and_ready_tokens(storage, ca, pull):
    admitted = {None}

    def issue(exchange):
        if exchange.headers.get("Authorization") not in admitted:
            return exchange.reply(401, {"errors": [{"code": "UNAUTHORIZED"}]})
        return exchange.reply(
            200, {"token": signed_token(storage, parse_qs(urlsplit(exchange.path).query)["scope"][0])}
        )

    with closing(Server(issue)) as tokens:
        auth = {"token": {"realm": tokens.url, "service": "test", "issuer": "test", "rootcertbundle": str(ca)}}
        with registry(storage, auth=auth) as port:
            chart = f"oci://127.0.0.1:{port}/{CHART}"
            assert rendered_version(pull(chart)) == "1.10.0+build.5"
            admitted = {BASIC}
            assert "cannot log in" in pull(chart).stderr
            assert rendered_version(pull(chart, "--username", USER, "--password", PASSWORD))
            assert rendered_version(pull(chart, "--password", signed_token(storage, f"repository:{CHART}:pull")))


def test_plain_http_beyond_loopback_needs_the_opt_in(storage, pull):
    asked = []

    def refuse(exchange):
        asked.append(exchange.path)
        exchange.reply(404)

    with closing(Server(refuse)) as plain, registry(storage) as port, closing(Tunnel(port)) as proxy:
        env = {"HTTPS_PROXY": proxy.url, "HTTP_PROXY": plain.url}
        assert "allow plain HTTP" in pull(f"oci://registry.invalid/{CHART}:1.2.3", env=env).stderr
        assert not asked
        pull(f"oci://registry.invalid/{CHART}:1.2.3", "--plain-http", env=env)
        assert asked[-1] == f"http://registry.invalid/v2/{CHART}/manifests/1.2.3"


@pytest.fixture
def ecr_api():
    """ECR's GetAuthorizationToken, which notes the region that each call was signed for."""

    def answer(exchange):
        server.regions.append(exchange.headers["Authorization"].split("/")[2])
        token = base64.b64encode(f"AWS:{PASSWORD}".encode()).decode()
        exchange.reply(200, {"authorizationData": [{"authorizationToken": token}]})

    with closing(Server(answer)) as server:
        server.regions = []
        server.env = {"AWS_ENDPOINT_URL": server.url, "AWS_REGION": "eu-west-1"}
        yield server


def assert_proxy_is_used(pull, proxy, ca):
    """Real host names come only after this has shown that the proxy takes every connection."""
    pull(f"oci://registry.invalid/{CHART}", "--ca-file", ca, env=proxy.env)
    assert proxy.hosts == {"registry.invalid:443"}
    proxy.hosts.clear()


def test_ecr_is_logged_in_to_in_the_registrys_own_region(storage, ca, password_auth, ecr_api, pull):
    with registry(storage, storage, password_auth("AWS")) as port, closing(Tunnel(port)) as proxy:
        assert_proxy_is_used(pull, proxy, ca)
        for host in ECR:
            done = pull(f"oci://{host}/{CHART}", "--version", "1.2.3", "--ca-file", ca, env=proxy.env | ecr_api.env)
            assert rendered_version(done) == "1.2.3", done.stderr
    assert ecr_api.regions == list(ECR.values())
    assert proxy.hosts == {f"{host}:443" for host in ECR}


def test_ecr_public_needs_no_aws_call_in_any_region(storage, ca, ecr_api, pull):
    with registry(storage, storage) as port, closing(Tunnel(port)) as proxy:
        assert_proxy_is_used(pull, proxy, ca)
        done = pull(f"oci://public.ecr.aws/{CHART}:1.2.3", "--ca-file", ca, env=proxy.env | ecr_api.env)
    assert rendered_version(done) == "1.2.3", done.stderr
    assert (ecr_api.regions, proxy.hosts) == ([], {"public.ecr.aws:443"})


def test_a_local_charts_locked_dependency_comes_from_the_registry(
    storage, digests, offline_gco, offline_helm, tmp_path
):
    (tmp_path / "charts.yaml").write_text("charts: {web: {chart: ./web}}")
    with registry(storage) as port:
        wanted = {"name": "app", "version": "^1.2", "repository": f"oci://127.0.0.1:{port}/team/charts"}
        web = write_chart(tmp_path / "web", dependencies=[wanted])
        offline_helm("dependency", "update", web, "--plain-http")
        expected = offline_helm("template", "web", web)
        shutil.rmtree(web / "charts")
        offline_gco("addons", "bundle", "--out", "bundle.zip", cwd=tmp_path)
    shutil.unpack_archive(tmp_path / "bundle.zip", tmp_path / "unpacked")
    assert offline_helm("template", "web", tmp_path / "unpacked/web").stdout == expected.stdout
    assert rendered_version(expected) == "1.10.0+build.5"
