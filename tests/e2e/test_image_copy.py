"""`gco addons mirror --images` between real registries, judged by crane and cosign."""

import base64
import fcntl
import hashlib
import json
import os
import pty
import random
import shutil
import struct
import termios
import threading
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from subprocess import DEVNULL
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml

from bed import wait_for
from bed.commands import Command
from bed.images import DOCKER, OCI, Repository, digest_of, layer, push
from bed.processes import free_ports
from bed.sources import BASIC, HASHED, PASSWORD, USER, Front, Tunnel, certify, registry, signed_token
from bed.web import Exchange, Server
from measuring import peak_kib
from signing import Cosign, add_referrers_api

pytest_plugins = ["signing"]

PLATFORMS = ["linux/amd64", "linux/arm64", "linux/arm/v7"]
WRITES = "POST PATCH PUT DELETE"
ECR_REGION = "ap-south-1"
ECR = f"000000000000.dkr.ecr.{ECR_REGION}.amazonaws.com"
MIB = 1 << 20


class Project:
    """A project whose one pod runs the given images."""

    def __init__(self, gco: Command, folder: Path):
        self.gco, self.folder = gco, folder
        self.env = {"DOCKER_CONFIG": folder / "docker"}
        (folder / "web/templates").mkdir(parents=True)
        (folder / "docker").mkdir()
        (folder / "web/Chart.yaml").write_text("{apiVersion: v2, name: web, version: 1.0.0}")
        (folder / "charts.yaml").write_text("charts: {web: {chart: ./web}}")

    def docker_config(self, **settings):
        (self.folder / "docker/config.json").write_text(json.dumps(settings))

    def log_in(self, *hosts, password=PASSWORD):
        auth = base64.b64encode(f"{USER}:{password}".encode()).decode()
        self.docker_config(auths={host: {"auth": auth} for host in hosts})

    def arguments(self, images, target):
        containers = [{"name": f"c{number}", "image": image} for number, image in enumerate(images)]
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": {"containers": containers}}
        (self.folder / "web/templates/pod.yaml").write_text(yaml.safe_dump(pod))
        return ["addons", "mirror", "--to", "charts", "--images", target, "-o", "json"]

    def start(self, images, target, **options):
        return self.gco.start(*self.arguments(images, target), cwd=self.folder, env=self.env, **options)

    def mirror(self, images, target, *flags, check=True, env=None):
        """The report's row for each image, in the order given."""
        arguments = [*self.arguments(images, target), *flags]
        self.done = self.gco(*arguments, cwd=self.folder, env=self.env | (env or {}), check=check)
        assert PASSWORD not in self.done.stdout + self.done.stderr
        rows = {row["name"]: row for row in json.loads(self.done.stdout)["images"]}
        assert (self.done.returncode == 0) == all(row["status"] != "failed" for row in rows.values())
        return [rows[image] for image in images]

    def failure(self, image, target, *flags, **options):
        [row] = self.mirror([image], target, *flags, check=False, **options)
        assert row["status"] == "failed"
        return row["message"]


@pytest.fixture
def project(offline_gco, tmp_path):
    return Project(offline_gco, tmp_path / "project")


@pytest.fixture(scope="module")
def storages(tmp_path_factory):
    return {side: tmp_path_factory.mktemp(side) for side in ("origin", "target")}


@pytest.fixture(scope="module")
def hosts(storages):
    with ExitStack() as stack:
        yield {side: f"127.0.0.1:{stack.enter_context(registry(storage))}" for side, storage in storages.items()}


@pytest.fixture
def origin(hosts):
    with closing(Front(hosts["origin"])) as front:
        yield front


@pytest.fixture
def target(hosts):
    with closing(Front(hosts["target"])) as front:
        yield front


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pki")
    certify(folder, ["127.0.0.1", "registry.invalid", "index.docker.io", ECR])
    return folder


@pytest.fixture
def crane(offline):
    command = Command("crane")
    command.env |= offline
    return command


@pytest.fixture
def judge(crane, hosts):
    """Asserts that the target has a row's image, whole, under this digest. It reads past any front."""

    def check(row, digest):
        copy = f"{hosts['target']}/{row['target'].partition('/')[2]}"
        assert row["digest"] == crane("digest", copy).stdout.strip() == digest
        crane("validate", "--remote", copy)

    return check


def repository_of(row):
    name = row["target"].partition("@")[0]
    return name.rpartition(":")[0] if ":" in name.rpartition("/")[2] else name


def statuses(rows):
    return [row["status"] for row in rows]


def noise(size):
    return random.randbytes(size)


def refuse(exchange, status, code, message="", headers=None):
    exchange.reply(status, {"errors": [{"code": code, "message": message}]}, headers)
    return True


def hang_up(exchange):
    exchange.close_connection = True
    return True


def test_every_platform_keeps_its_digest_and_a_second_run_sends_nothing(project, origin, target, judge, name):
    base = noise(MIB)
    nested = Repository(origin.address, f"{name}/nested")
    inner = nested.manifest("index", manifests=[nested.image(platform, [base]) for platform in PLATFORMS[:2]])
    attestation = nested.image("unknown/unknown", [b"provenance"])
    attestation["annotations"] = {"vnd.docker.reference.type": "attestation-manifest"}
    digests = {
        "oci:1.x_Y": push(origin.address, f"{name}/oci", "1.x_Y", PLATFORMS, shared=[base]),
        "oci:single": push(origin.address, f"{name}/oci", "single", shared=[base]),
        "docker:1": push(origin.address, f"{name}/docker", "1", PLATFORMS, shared=[base], types=DOCKER),
        "nested:1": nested.manifest("index", "1", manifests=[inner, attestation])["digest"],
    }
    images = [f"{origin.address}/{name}/{image}" for image in digests]
    rows = project.mirror(images, target.address)
    assert statuses(rows) == ["copied"] * 4
    for row, digest in zip(rows, digests.values(), strict=True):
        judge(row, digest)
    assert all(f"copied {image} (" in project.done.stderr for image in images)
    assert "\x1b" not in project.done.stderr
    shared = digest_of(layer(base)).removeprefix("sha256:")
    assert len(origin.seen("GET", shared)) == len(target.seen("PUT", shared)) == 1
    assert len(target.seen("POST", shared)) == 2

    origin.requests.clear()
    target.requests.clear()
    assert statuses(project.mirror(images, target.address)) == ["present"] * 4
    assert target.seen(WRITES) == origin.seen("GET", "/manifests/") == origin.seen("GET", "/blobs/") == []

    moved = push(origin.address, f"{name}/oci", "single", content="newer", shared=[base])
    rows = project.mirror(images, target.address)
    assert statuses(rows) == ["present", "copied", "present", "present"]
    judge(rows[1], moved)
    assert not origin.seen("GET", shared)


def test_a_pinned_image_takes_no_tag_from_another_and_is_never_left_untagged(project, origin, target, crane, name):
    old, bare, free = (push(origin.address, name, None, content=text) for text in ("old", "bare", "free"))
    current = push(origin.address, name, "1")
    images = [f"{origin.address}/{name}{suffix}" for suffix in (f":1@{old}", ":1", f"@{bare}", f":2@{free}")]
    rows = project.mirror(images, target.address)
    copy = repository_of(rows[1])
    tags = {tag: crane("digest", f"{copy}:{tag}").stdout.strip() for tag in crane("ls", copy).stdout.split()}
    assert tags == {"1": current, "2": free} | {digest.replace("sha256:", "digest-"): digest for digest in (old, bare)}
    assert statuses(project.mirror(images, target.address)) == ["present"] * 4


def test_foreign_layers_stay_and_odd_images_fail_alone(project, origin, target, crane, name):
    source = Repository(origin.address, name, DOCKER)
    config, own = source.blob(b"{}", DOCKER["config"]), source.blob(layer(b"own"), DOCKER["layer"])
    foreign = {
        "mediaType": "application/vnd.docker.image.rootfs.foreign.diff.tar.gzip",
        "digest": digest_of(b"elsewhere"),
        "size": 9,
        "urls": [f"{origin.url}/elsewhere"],
    }
    windows = source.manifest("manifest", "windows", config=config, layers=[foreign, own])["digest"]
    legacy = json.dumps({"schemaVersion": 1, "fsLayers": []}).encode()

    def serve_schema_1(exchange):
        if f"/{name}/legacy/manifests/" in exchange.path:
            exchange.reply(200, legacy, {"Docker-Content-Digest": digest_of(b"without its signature")})
            return True

    origin.answer = serve_schema_1
    images = [f"{origin.address}/{name}{suffix}" for suffix in (":windows", "/legacy:1", ":missing")]
    rows = project.mirror(images, target.address, check=False)
    assert statuses(rows) == ["copied", "failed", "failed"]
    assert crane("digest", rows[0]["target"]).stdout.strip() == windows
    assert not origin.seen("GET", "elsewhere") + origin.seen("GET", foreign["digest"])
    assert "schema 1" in rows[1]["message"]
    assert "404; check the image's name" in rows[2]["message"]


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda content: content[:-1] + bytes([content[-1] ^ 1]), "has digest"),
        (lambda content: content[:-1], "has size"),
        (lambda content: content + b"x", "has size above"),
    ],
    ids=["changed", "shorter", "longer"],
)
def test_a_corrupted_blob_is_not_committed(project, origin, target, storages, crane, judge, name, spoil, problem):
    content = noise(100_000)
    push(origin.address, name, "bad", shared=[content])
    good = push(origin.address, name, "good")
    spoilt = digest_of(layer(content)).removeprefix("sha256:")
    [stored] = storages["origin"].glob(f"data/docker/registry/v2/blobs/sha256/*/{spoilt}/data")
    stored.write_bytes(spoil(stored.read_bytes()))
    rows = project.mirror([f"{origin.address}/{name}:{tag}" for tag in ("bad", "good")], target.address, check=False)
    assert f"{spoilt} {problem}" in rows[0]["message"]
    assert not target.seen("PUT", spoilt)
    assert crane("ls", repository_of(rows[1])).stdout.split() == ["good"]
    judge(rows[1], good)


def test_a_wrong_size_is_noticed_in_a_blob_that_the_target_has(project, origin, target, name):
    source = Repository(origin.address, name)
    config = source.blob(b"{}", OCI["config"])
    source.manifest("manifest", "right", config=config, layers=[])
    source.manifest("manifest", "wrong", config=config | {"size": 3}, layers=[])
    project.mirror([f"{origin.address}/{name}:right"], target.address)
    assert "has size 2, not the expected 3" in project.failure(f"{origin.address}/{name}:wrong", target.address)


def test_another_make_of_registry_serves_as_target_and_origin(project, origin, target, crane, judge, name):
    digest, other = push(origin.address, name, "1", PLATFORMS), f"127.0.0.1:{free_ports(1)[0]}"
    with crane.start("registry", "serve", "--address", other, stdout=DEVNULL, stderr=DEVNULL) as process:
        try:
            wait_for(lambda: not crane("catalog", other, check=False).returncode, "crane's registry")
            [row] = project.mirror([f"{origin.address}/{name}:1"], other)
            judge(*project.mirror([row["target"]], target.address), digest)
        finally:
            process.kill()


def test_a_killed_copy_shows_no_tag_and_the_next_sends_only_the_rest(project, origin, target, crane, judge, name):
    source, last = Repository(origin.address, name), noise(MIB)
    platforms = [source.image("linux/amd64", [noise(MIB)]), source.image("linux/arm64", [last])]
    digest = source.manifest("index", "1", manifests=platforms)["digest"]
    held, killed = digest_of(layer(last)), threading.Event()
    origin.answer = lambda exchange: held in exchange.path and killed.wait(60) and hang_up(exchange)
    images = [f"{origin.address}/{name}:1"]
    with project.start(images, target.address) as process:
        try:
            # Both configurations and the first platform's layer.
            wait_for(lambda: origin.seen("GET", held) and len(target.seen("PUT", "/blobs/")) == 3, "the last layer")
        finally:
            process.kill()
            killed.set()
    copy = f"{target.address}/{origin.address.replace(':', '-')}/{name}"
    assert "MANIFEST_UNKNOWN" in crane("manifest", f"{copy}:1", check=False).stderr
    for committed in target.seen("PUT", "/blobs/"):
        blob = f"{copy}@{parse_qs(urlsplit(committed).query)['digest'][0]}"
        wait_for(lambda blob=blob: not crane("blob", blob, check=False, text=False).returncode, "the commit")

    origin.answer = lambda _: False
    origin.requests.clear()
    [row] = project.mirror(images, target.address)
    judge(row, digest)
    assert origin.seen("GET", "/blobs/") == [f"/v2/{name}/blobs/{held}"]


@pytest.mark.parametrize("has_ranges", [True, False])
def test_a_dropped_download_goes_on_within_the_same_upload(project, origin, target, judge, name, has_ranges):
    content = noise(MIB)
    digest, ranges = push(origin.address, name, "1", shared=[content]), []

    def drop_once(exchange):
        if digest_of(layer(content)) not in exchange.path:
            return False
        ranges.append(exchange.headers["Range"])
        if not has_ranges:
            del exchange.headers["Range"]
        if len(ranges) == 1:
            _, body, _ = origin.ask(exchange)
            exchange.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body[:300_000]))
            return hang_up(exchange)

    origin.answer = drop_once
    [row] = project.mirror([f"{origin.address}/{name}:1"], target.address)
    judge(row, digest)
    assert ranges == [None, "bytes=300000-"]
    assert len(target.seen("PATCH")) == 3


def test_dropped_uploads_rate_limits_and_outages_are_retried(project, origin, target, judge, name):
    digest, asked = push(origin.address, name, "1"), []
    faults = {
        "PATCH": hang_up,
        "POST": lambda exchange: refuse(exchange, 503, "UNAVAILABLE"),
        # The blob is committed, but its answer is lost.
        "PUT": lambda exchange: target.ask(exchange) and hang_up(exchange),
    }

    def limit_once(exchange):
        if exchange.path.endswith("/manifests/1"):
            asked.append(time.monotonic())
            return len(asked) == 1 and refuse(exchange, 429, "TOOMANYREQUESTS", headers={"Retry-After": "1"})

    origin.answer = limit_once
    target.answer = lambda exchange: faults.pop(exchange.command, lambda _: False)(exchange)
    [row] = project.mirror([f"{origin.address}/{name}:1"], target.address)
    judge(row, digest)
    assert not faults
    assert asked[1] - asked[0] >= 1


def test_a_spent_quota_is_not_waited_out(project, origin, target, name):
    quota = {"Retry-After": "21600"}
    origin.answer = lambda it: "/manifests/" in it.path and refuse(it, 429, "TOOMANYREQUESTS", headers=quota)
    assert "rate limit" in project.failure(f"{origin.address}/{name}:1", target.address)
    assert len(origin.seen("HEAD")) == 1


def test_passwords_come_from_dockers_config(project, origin, storages, pki, judge, tmp_path, name):
    digest = push(origin.address, name, "1", PLATFORMS[:2])
    (tmp_path / "htpasswd").write_text(f"{USER}:{HASHED}\n")
    auth = {"htpasswd": {"realm": "test", "path": str(tmp_path / "htpasswd")}}
    with registry(storages["origin"], auth=auth) as first, registry(storages["target"], pki, auth) as second:
        source, private = f"127.0.0.1:{first}", f"127.0.0.1:{second}"
        image, trust = f"{source}/{name}:1", ["--ca-file", pki / "ca.crt"]
        assert "for a private CA give its certificate" in project.failure(image, private)
        assert f"add a login for {source}" in project.failure(image, private, *trust)
        project.docker_config(auths={source: {}}, credsStore="desktop")
        assert "docker-credential-desktop, and gco runs no" in project.failure(image, private, *trust)
        project.log_in(source, password="wrong")
        assert f"check that the login for {source}" in project.failure(image, private, *trust)
        project.log_in(source, f"https://{private}/v2/")
        judge(*project.mirror([image], private, *trust), digest)

    project.docker_config(auths=PASSWORD)
    refusal = project.gco(*project.arguments([image], private), cwd=project.folder, env=project.env, check=False)
    assert (refusal.returncode, "config.json: line 1" in refusal.stderr, PASSWORD in refusal.stderr) == (1, True, False)


@pytest.fixture
def tokens(pki):
    """A token service that admits USER, with the settings of a registry that trusts it."""

    def issue(exchange):
        if exchange.headers.get("Authorization") != BASIC:
            return exchange.reply(401)
        scopes = parse_qs(urlsplit(exchange.path).query)["scope"]
        return exchange.reply(200, {"token": signed_token(pki, *scopes, lifetime=server.lifetime)})

    with closing(Server(issue)) as server:
        trust = {"service": "test", "issuer": "test", "rootcertbundle": str(pki / "ca.crt")}
        server.lifetime, server.auth = 3600, {"token": {"realm": server.url, **trust}}
        yield server


def test_tokens_cover_mounts_and_are_renewed_when_they_expire(project, origin, storages, tokens, judge, name):
    base = noise(1000)
    digests = {f"{name}/{app}": push(origin.address, f"{name}/{app}", "1", shared=[base]) for app in "ab"}
    images = [f"{origin.address}/{repository}:1" for repository in digests]
    with registry(storages["target"], auth=tokens.auth) as port, closing(Front(f"127.0.0.1:{port}")) as target:
        assert "cannot log in" in project.failure(images[0], target.address)
        project.log_in(target.address)
        tokens.lifetime, outlived = 2, []

        def outlive_the_token(exchange):
            if exchange.command == "PATCH" and len(exchange.body) > 1000 and not outlived:
                outlived.append(exchange)
                time.sleep(2.1)
                tokens.lifetime = 3600
                outlived.append(answer := target.ask(exchange))
                exchange.reply(*answer)
                return True

        target.answer = outlive_the_token
        for row, digest in zip(project.mirror(images, target.address), digests.values(), strict=True):
            judge(row, digest)
    assert outlived[1][0] == 401
    assert len(target.seen("PUT", digest_of(layer(base)).removeprefix("sha256:"))) == 1


def test_a_login_follows_neither_a_redirect_nor_an_upload(project, origin, target, hosts, judge, name):
    digest, logins = push(origin.address, name, "1"), {"own": set(), "other": set()}
    with closing(Front(hosts["origin"])) as downloads, closing(Front(hosts["target"])) as uploads:

        def send_elsewhere(exchange):
            if exchange.path == "/v2/":
                return refuse(exchange, 401, "UNAUTHORIZED", headers={"WWW-Authenticate": 'Basic realm="test"'})
            logins["own"].add(exchange.headers["Authorization"])
            if exchange.command == "GET" and "/blobs/" in exchange.path:
                exchange.reply(307, b"", {"Location": downloads.url + exchange.path})
                return True
            if exchange.command == "POST":
                exchange.headers.replace_header("Host", uploads.address)

        origin.answer = target.answer = send_elsewhere
        downloads.answer = uploads.answer = lambda exchange: logins["other"].add(exchange.headers["Authorization"])
        project.log_in(origin.address, target.address)
        judge(*project.mirror([f"{origin.address}/{name}:1"], target.address), digest)
    assert len(downloads.seen("GET")) == len(uploads.seen("PATCH")) == len(uploads.seen("PUT")) == 2
    assert logins == {"own": {BASIC}, "other": {None}}


def assert_proxy_is_used(project, proxy, target, pki):
    """Real host names come only after this has shown that the proxy takes every connection."""
    project.failure("registry.invalid/missing:1", target, "--ca-file", pki / "ca.crt", env=proxy.env)
    assert proxy.hosts == {"registry.invalid:443"}
    proxy.hosts.clear()


def test_docker_hub_is_reached_and_logged_in_to_under_its_other_names(project, hosts, target, pki, judge, name):
    digest = push(hosts["origin"], f"library/{name}", "1")
    with closing(Front(hosts["origin"], pki)) as hub, closing(Tunnel(hub.server_address[1])) as proxy:
        assert_proxy_is_used(project, proxy, target.address, pki)
        hub.answer = lambda it: it.headers["Authorization"] != BASIC and refuse(it, 401, "UNAUTHORIZED")
        project.log_in("https://index.docker.io/v1/")
        flags = ["--ca-file", pki / "ca.crt"]
        judge(*project.mirror([f"docker.io/library/{name}:1"], target.address, *flags, env=proxy.env), digest)
    assert proxy.hosts == {"index.docker.io:443"}


def test_a_target_beyond_loopback_gets_plain_http_only_on_request(project, origin, target, judge, name):
    digest = push(origin.address, name, "1")
    with closing(Tunnel(target.server_address[1])) as proxy:
        # A registry takes a proxy's form of request too.
        env, image = {"HTTPS_PROXY": proxy.url, "HTTP_PROXY": target.url}, f"{origin.address}/{name}:1"
        assert "allow plain HTTP" in project.failure(image, "registry.invalid", env=env)
        judge(*project.mirror([image], "registry.invalid", "--plain-http", env=env), digest)


@pytest.fixture
def ecr(bed, aws, hosts, pki, project, target):
    """The target under ECR's host name, which takes the password and knows the repositories of the bed's ECR API."""
    api = aws.client("ecr", ECR_REGION)
    password = api.get_authorization_token()["authorizationData"][0]["authorizationToken"]

    def as_ecr(exchange):
        if exchange.headers["Authorization"] != f"Basic {password}":
            return refuse(exchange, 401, "DENIED", headers={"WWW-Authenticate": 'Basic realm="ecr"'})
        if exchange.command == "POST":
            repository = exchange.path.removeprefix("/v2/").partition("/blobs/")[0]
            if repository not in front.repositories():
                return refuse(exchange, 404, "NAME_UNKNOWN")
        return front.also(exchange)

    with (
        closing(Front(hosts["target"], pki)) as front,
        closing(Tunnel(front.server_address[1])) as proxy,
        closing(Front(urlsplit(bed.aws_url).netloc)) as endpoint,
    ):
        front.calls = []
        endpoint.answer = lambda it: front.calls.append((it.headers["X-Amz-Target"].partition(".")[2], it.body))
        assert_proxy_is_used(project, proxy, target.address, pki)
        front.answer, front.also = as_ecr, lambda _: False
        front.repositories = lambda: [it["repositoryName"] for it in api.describe_repositories()["repositories"]]
        front.flags = ["--ca-file", pki / "ca.crt"]
        project.env |= proxy.env | {"AWS_ENDPOINT_URL": endpoint.url, "AWS_REGION": bed.region}
        yield front


def keys_allowing(aws, user, *actions):
    iam = aws.client("iam")
    iam.create_user(UserName=user)
    statement = {"Effect": "Allow", "Action": [f"ecr:{action}" for action in actions], "Resource": "*"}
    policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
    iam.put_user_policy(UserName=user, PolicyName="test", PolicyDocument=policy)
    key = iam.create_access_key(UserName=user)["AccessKey"]
    return {"AWS_ACCESS_KEY_ID": key["AccessKeyId"], "AWS_SECRET_ACCESS_KEY": key["SecretAccessKey"]}


def test_ecr_gets_its_repository_and_needs_no_right_to_create_one_that_exists(
    project, origin, target, ecr, aws, judge, name
):
    digests = [push(origin.address, name, tag) for tag in "123"]
    images = [f"{origin.address}/{name}:{tag}" for tag in "123"]
    looker = keys_allowing(aws, f"{name}-looker", "GetAuthorizationToken", "DescribeRepositories")
    pusher = keys_allowing(aws, f"{name}-pusher", "GetAuthorizationToken")
    nobody = keys_allowing(aws, f"{name}-nobody", "ListImages")
    for keys, action in [(looker, "CreateRepository"), (pusher, "CreateRepository"), (nobody, "GetAuthorizationToken")]:
        assert f"allow ecr:{action}" in project.failure(images[0], ECR, *ecr.flags, env=keys)

    for image, digest, keys in zip(images, digests, [{}, looker, pusher], strict=True):
        [row] = project.mirror([image], ECR, *ecr.flags, env=keys)
        judge(row, digest)
    repository = repository_of(row).removeprefix(f"{ECR}/")
    assert repository in ecr.repositories()
    assert json.loads(dict(ecr.calls)["CreateRepository"]) == {"registryId": ECR[:12], "repositoryName": repository}
    assert repository not in [it["repositoryName"] for it in aws.client("ecr").describe_repositories()["repositories"]]

    judge(*project.mirror([row["target"]], f"{target.address}/back", *ecr.flags), digests[2])


def test_ecrs_refusals_are_explained_and_an_expired_password_is_replaced(project, origin, ecr, judge, name):
    digest, image = push(origin.address, name, "1"), f"{origin.address}/{name}:1"
    ecr.also = lambda it: it.command == "PATCH" and refuse(it, 403, "DENIED")
    assert "allow ecr:UploadLayerPart" in (message := project.failure(image, ECR, *ecr.flags))
    assert "?" not in message

    ecr.calls.clear()
    expired = [lambda it: refuse(it, 403, "DENIED", "Your authorization token has expired.")]
    ecr.also = lambda it: it.command == "PUT" and "/manifests/" in it.path and expired and expired.pop()(it)
    judge(*project.mirror([image], ECR, *ecr.flags), digest)
    assert not expired
    assert [call for call, _ in ecr.calls].count("GetAuthorizationToken") == 2

    push(origin.address, name, "1", content="moved")
    said = "The image tag '1' already exists and cannot be overwritten because the repository is immutable."
    ecr.also = lambda it: it.command == "PUT" and it.path.endswith("/1") and refuse(it, 400, "TAG_INVALID", said)
    assert "the tag is immutable there" in project.failure(image, ECR, *ecr.flags)


@pytest.mark.parametrize(
    ("form", "with_api"),
    [
        ("legacy", ""),
        ("bundle", ""),
        pytest.param("bundle", "origin", marks=pytest.mark.long),
        pytest.param("bundle", "target", marks=pytest.mark.long),
        pytest.param("bundle", "origin target", marks=pytest.mark.long),
    ],
)
def test_signatures_travel_with_the_image(project, origin, target, crane, offline, tmp_path, name, form, with_api):
    for side in with_api.split():
        add_referrers_api({"origin": origin, "target": target}[side])
    digest, images = push(origin.address, name, "1", PLATFORMS[:2]), [f"{origin.address}/{name}:1"]
    publisher = Cosign(tmp_path / "publisher", offline)
    publisher.sign(f"{origin.address}/{name}@{digest}", form, "--recursive")
    [row] = project.mirror(images, target.address)
    assert target.seen("PUT")[-1].endswith("/manifests/1")
    platform = crane("digest", "--platform", PLATFORMS[1], row["target"]).stdout.strip()
    assert publisher.verifies(row["target"], form)
    assert publisher.verifies(f"{repository_of(row)}@{platform}", form)

    target.requests.clear()
    assert statuses(project.mirror(images, target.address)) == ["present"]
    assert not target.seen(WRITES)


@pytest.mark.long
@pytest.mark.parametrize("form", ["legacy", "bundle"])
def test_a_later_signature_joins_the_targets_own(project, origin, target, offline, tmp_path, name, form):
    digest, images = push(origin.address, name, "1"), [f"{origin.address}/{name}:1"]
    publisher, owner = Cosign(tmp_path / "publisher", offline), Cosign(tmp_path / "owner", offline)
    [row] = project.mirror(images, target.address)
    owner.sign(f"{repository_of(row)}@{digest}", form)
    publisher.sign(f"{origin.address}/{name}@{digest}", form)
    assert not publisher.verifies(row["target"], form)
    assert statuses(project.mirror(images, target.address)) == ["copied"]
    assert publisher.verifies(row["target"], form)
    assert owner.verifies(row["target"], form)
    assert statuses(project.mirror(images, target.address)) == ["present"]


def test_a_terminal_shows_live_progress_and_the_report_stays_clean(project, origin, target, name):
    push(origin.address, name, "1", shared=[noise(MIB)])
    keyboard, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 40, 80, 0, 0))
    shown, screen = threading.Event(), b""
    target.answer = lambda exchange: exchange.command == "PUT" and not shown.wait(20)
    project.env["TERM"] = "xterm"
    with project.start([f"{origin.address}/{name}:1"], target.address, stderr=terminal) as process:
        os.close(terminal)
        # Linux reports a closed terminal as an error.
        with open(keyboard, "rb", buffering=0) as stream, suppress(OSError):
            while chunk := stream.read(4096):
                screen += chunk
                if b"1.0 MiB of 1.0 MiB" in screen:
                    shown.set()
        assert statuses(json.load(process.stdout)["images"]) == ["copied"]
    assert shown.is_set()
    assert b"\r\x1b[1A" in screen


@pytest.mark.long
def test_a_target_that_fails_costs_one_wait_and_not_one_for_each_image(project, origin, target, name):
    images = [f"{origin.address}/{name}/{number}:1" for number in range(40)]
    for number in range(40):
        push(origin.address, f"{name}/{number}", "1")
    target.answer = lambda exchange: exchange.command == "POST" and refuse(exchange, 503, "UNAVAILABLE")
    for address, seconds, cause in [(target.address, 60, "503"), (f"127.0.0.1:{free_ports(1)[0]}", 15, "refused")]:
        started = time.monotonic()
        assert all(cause in row["message"] for row in project.mirror(images, address, check=False))
        assert time.monotonic() - started < seconds


@pytest.mark.long
def test_a_slow_upload_goes_on_and_a_stalled_one_starts_again(project, origin, target, judge, name):
    digests = {app: push(origin.address, f"{name}/{app}", "1", shared=[noise(30 * MIB)]) for app in ("slow", "stall")}
    stalled, ended = [], threading.Event()

    class Reluctant(Exchange):
        def _read_body(self):
            size = int(self.headers.get("Content-Length", 0))
            if size > MIB and "/slow/" in self.path:
                # 75 seconds in all: past every timeout that does not see progress.
                return b"".join(
                    time.sleep(0.625) or self.rfile.read(min(size - at, MIB // 4)) for at in range(0, size, MIB // 4)
                )
            if size > MIB and not stalled:
                stalled.append(self.path)
                ended.wait(300)
                raise ConnectionAbortedError
            return super()._read_body()

    target.RequestHandlerClass, started = Reluctant, time.monotonic()
    try:
        rows = project.mirror([f"{origin.address}/{name}/{app}:1" for app in digests], target.address)
    finally:
        ended.set()
    assert time.monotonic() - started < 150
    for row, digest in zip(rows, digests.values(), strict=True):
        judge(row, digest)
    assert (len(stalled), len(target.seen("POST", "/slow/")), len(target.seen("POST", "/stall/"))) == (1, 3, 4)
    assert f"copying {origin.address}/{name}/slow:1: " in project.done.stderr


@pytest.mark.long
def test_gigabytes_stream_through_little_memory(project, crane, tmp_path):
    block = noise(MIB)
    for side in ("origin", "target"):
        (tmp_path / side).mkdir()
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, tmp_path / "origin")
        stack.callback(shutil.rmtree, tmp_path / "target")
        origin, target = (f"127.0.0.1:{stack.enter_context(registry(tmp_path / it))}" for it in ("origin", "target"))
        source, layers = Repository(origin, "big"), []
        # One large layer, and enough others to fill every transfer.
        for blocks in (1024, *range(32, 40)):
            digest = hashlib.sha256()
            for _ in range(blocks):
                digest.update(block)
            described = {"mediaType": OCI["layer"], "digest": f"sha256:{digest.hexdigest()}", "size": blocks * MIB}
            layers.append(source.upload([block] * blocks, described))
        image = source.manifest("manifest", "1", config=source.blob(b"{}", OCI["config"]), layers=layers)
        with project.start([f"{origin}/big:1"], target) as process:
            peak = peak_kib(process)
            assert process.returncode == 0, process.stderr.read()
            [row] = json.load(process.stdout)["images"]
        assert crane("digest", row["target"]).stdout.strip() == image["digest"]
        with crane.start("blob", f"{repository_of(row)}@{layers[0]['digest']}", text=False) as download:
            assert f"sha256:{hashlib.file_digest(download.stdout, 'sha256').hexdigest()}" == layers[0]["digest"]
    print(f"peak memory: {peak / 1024:.0f} MiB")
    assert 0 < peak < 128 * 1024
