"""Real cosign, kept away from the public services that it would call by default.

Load it with `pytest_plugins`. Tests import it first, hence PYTEST_DONT_REWRITE.
"""

import json
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from bed.commands import Command
from bed.images import OCI, digest_of
from bed.web import Exchange, Server


@pytest.fixture
def offline(tmp_path):
    """Settings under which a Go tool can reach only loopback, and must not try more."""
    asked = []

    class Refusal(Exchange):
        do_CONNECT = Exchange._respond

    def refuse(exchange):
        asked.append(exchange.path)
        exchange.reply(403)

    with closing(Server(refuse)) as proxy:
        proxy.RequestHandlerClass = Refusal
        yield {"HTTPS_PROXY": proxy.url, "HTTP_PROXY": proxy.url, "HOME": str(tmp_path), "DOCKER_CONFIG": str(tmp_path)}
    assert not asked


class Cosign:
    """Signs and verifies with a key of its own, and with no public service."""

    def __init__(self, folder: Path, env, private_key: bytes | None = None):
        folder.mkdir()
        self._folder, self._cosign = folder, Command("cosign")
        self._cosign.env |= env | {"COSIGN_PASSWORD": ""}
        self.public_key = folder / "cosign.pub"
        if private_key:
            (folder / "own.pem").write_bytes(private_key)
            self._run("import-key-pair", "--key", "own.pem", "--output-key-prefix", "cosign")
        else:
            self._run("generate-key-pair")
        self._run("signing-config", "create", "--out", "config.json")
        self._run("trusted-root", "create", "--out", "root.json")

    def _run(self, *arguments, **options):
        return self._cosign(*arguments, cwd=self._folder, **options)

    def sign(self, image, form, *flags):
        legacy = ["--new-bundle-format=false", "--use-signing-config=false", "--tlog-upload=false"]
        how = legacy if form == "legacy" else ["--signing-config", "config.json"]
        self._run("sign", "--yes", "--key", "cosign.key", "--trusted-root", "root.json", *how, *flags, image)

    def attest(self, image):
        (self._folder / "predicate.json").write_text('{"scanned": true}')
        how = ["--signing-config", "config.json", "--trusted-root", "root.json", "--predicate", "predicate.json"]
        self._run("attest", "--yes", "--key", "cosign.key", *how, image)

    def verifies(self, image, form):
        how = ["--new-bundle-format=false"] if form == "legacy" else ["--trusted-root", "root.json"]
        done = self._run("verify", "--key", "cosign.pub", "--insecure-ignore-tlog", *how, image, check=False)
        print(done.stderr)
        return done.returncode == 0


def add_referrers_api(front):
    """The reference registry has none."""
    referrers = {}

    def answer(exchange):
        if "/referrers/" in exchange.path:
            listed = list(referrers.get(urlsplit(exchange.path).path.rpartition("/")[2], {}).values())
            index = {"schemaVersion": 2, "mediaType": OCI["index"], "manifests": listed}
            exchange.reply(200, index, {"Content-Type": OCI["index"]})
            return True
        manifest = json.loads(exchange.body) if exchange.command == "PUT" and "/manifests/" in exchange.path else {}
        if subject := manifest.get("subject", {}).get("digest"):
            entry = {key: manifest[key] for key in ("mediaType", "artifactType", "annotations") if key in manifest}
            entry |= {"digest": digest_of(exchange.body), "size": len(exchange.body)}
            referrers.setdefault(subject, {})[entry["digest"]] = entry
            status, body, headers = front.ask(exchange)
            exchange.reply(status, body, headers | {"OCI-Subject": subject})
            return True

    front.answer = answer
