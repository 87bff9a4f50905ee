"""Charts that Helm has pushed and real cosign has signed, and what `verify` and a lock make of them."""

import json
import re
import shutil
from contextlib import closing

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from bed.commands import Command
from bed.sources import Front, registry
from publishing import package
from releases import config_map
from signing import Cosign, add_referrers_api

pytest_plugins = ["addons", "publishing", "runs", "safety", "signing"]

FORMS = ["legacy", "bundle"]


class Publisher:
    """One repository of the registry, with a key."""

    def __init__(self, front, folder, name, offline):
        self.front, self.folder, self._offline = front, folder, offline
        self.cosign, self._repository = Cosign(folder / "publisher", offline), f"{front.address}/{name}"
        self.image = f"{self._repository}/app"

    def push(self, version, mark=None, form=None) -> str:
        """Returns the chart by its manifest's digest."""
        archive = package(self.folder / "packages", version, mark)
        done = Command("helm")("push", archive, f"oci://{self._repository}", "--plain-http")
        pushed = f"{self.image}@{re.findall(r'sha256:\w+', done.stdout + done.stderr)[0]}"
        if form:
            self.cosign.sign(pushed, form)
        return pushed

    def stranger(self, name="stranger", private_key=None) -> Cosign:
        return Cosign(self.folder / name, self._offline, private_key)

    def entry(self, version, key=None, **fields) -> dict:
        verify = str((key or self.cosign).public_key)
        return {"repo_url": f"oci://{self._repository}", "chart": "app", "version": version, "verify": verify, **fields}


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with registry(tmp_path_factory.mktemp("registry")) as port:
        yield f"127.0.0.1:{port}"


@pytest.fixture
def publisher(host, tmp_path, name, offline):
    with closing(Front(host)) as front:
        yield Publisher(front, tmp_path, name, offline)


@pytest.mark.parametrize("form", [*FORMS, "bundle, by the referrers API"])
def test_gco_accepts_what_cosign_accepts_directly_and_through_a_mirror(publisher, files, form):
    form, _, by_api = form.partition(",")
    if by_api:
        add_referrers_api(publisher.front)
    stranger = publisher.stranger()
    publisher.push("1.0.0", form=form)
    publisher.push("2.0.0", form=form), publisher.push("2.0.0", "changed")
    stranger.sign(publisher.push("3.0.0"), form)
    publisher.push("4.0.0")
    both = publisher.push("5.0.0")
    stranger.sign(both, form), publisher.cosign.sign(both, form)
    refusals = {"2.0.0": "has no cosign signature", "3.0.0": "not with the key", "4.0.0": "has no cosign signature"}
    versions = ["1.0.0", *refusals, "5.0.0"]
    assert [each for each in versions if not publisher.cosign.verifies(f"{publisher.image}:{each}", form)] == [
        *refusals
    ]

    # A mirror takes the signatures along even for entries that do not ask for them yet.
    files.entries.update({f"v{each[0]}": publisher.entry(each, verify=None) for each in versions})
    files.run("mirror", "--to", "m")
    for flags in ((), ("--mirror", "m")):
        for version in versions:
            files.entries.clear()
            files.entries["web"] = publisher.entry(version)
            if version in refusals:
                done = files.run("check", "--show", *flags, check=False)
                assert (done.returncode, done.stdout) == (1, "")
                assert refusals[version] in done.stderr
            else:
                assert files.marks(*flags) == [version]
        publisher.front.close()


@pytest.mark.parametrize("form", FORMS)
def test_a_refused_chart_changes_nothing(publisher, local, audit, form):
    publisher.push("1.0.0", form=form)
    local.entries["web"] = publisher.entry("1.0.0", namespace=local.namespace)
    local.chart("other", config_map("other", step="1"))
    local.install()
    local.chart("other", config_map("other", step="2"))
    local.manifest("base.yaml", config_map("base"))
    publisher.push("1.1.0")
    wrong_key, unsigned = publisher.entry("1.0.0", publisher.stranger()), publisher.entry("1.1.0")
    for entry in (wrong_key, unsigned, publisher.entry("1.0.0")):
        if entry not in (wrong_key, unsigned):
            publisher.push("1.0.0", "changed")
        local.entries["web"].update(entry)
        mark = audit.mark()
        assert "web: refusing oci://" in local.fails()
        assert [write for write in audit.writes(mark) if write.resource != "leases"] == []
    assert (local.get("ConfigMap", "web")["data"], local.get("ConfigMap", "other")["data"]["step"]) == (
        {"mark": "1.0.0"},
        "1",
    )


@pytest.mark.parametrize("form", FORMS)
def test_a_mirror_cannot_pass_one_chart_off_under_anothers_signature(publisher, files, form):
    publisher.push("1.0.0", form=form), publisher.push("2.0.0")
    files.entries.update(good=publisher.entry("1.0.0"), bad=publisher.entry("2.0.0", verify=None))
    good, bad = (row["digest"].partition(":")[2] for row in files.json("mirror", "--to", "m")["charts"])
    del files.entries["bad"]
    mirror, index = files.folder / "m", (files.folder / "m/index.yaml").read_text()
    (mirror / "index.yaml").write_text(index.replace(good, bad))
    assert "has digest" in files.fails("check", "--mirror", "m")

    (mirror / "index.yaml").write_text(index)
    [signatures] = (mirror / "signatures").iterdir()
    [other] = set(re.findall(r"manifest: sha256:(\w+)", index)) - {signatures.name}
    shutil.copy(signatures, signatures.with_name(other))
    files.entries["good"] = publisher.entry("2.0.0")
    assert "is not a signature of" in files.fails("check", "--mirror", "m")


def test_an_attestation_is_no_signature_and_a_mirror_filled_by_hand_has_none(publisher, files, site):
    publisher.cosign.attest(publisher.push("1.0.0"))
    files.entries["web"] = publisher.entry("1.0.0")
    for command in (("check",), ("lock",), ("mirror", "--to", "m")):
        assert "is not a signature of" in files.fails(*command)
    assert not files.lock.exists()
    assert list((files.folder / "m").iterdir()) == []
    site.publish("1.0.0")
    assert "the mirror has no signature" in files.fails("check", "--mirror", f"{site.url}/a")


KEYS = {
    "P-384": lambda: ec.generate_private_key(ec.SECP384R1()),
    "P-521": lambda: ec.generate_private_key(ec.SECP521R1()),
    "RSA": lambda: rsa.generate_private_key(65537, 2048),
}


@pytest.mark.long
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", KEYS)
def test_other_kinds_of_key(publisher, files, kind, form):
    pem = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    signer = publisher.stranger(private_key=KEYS[kind]().private_bytes(*pem))
    signer.sign(publisher.push("1.0.0"), form)
    files.entries["web"] = publisher.entry("1.0.0", signer)
    assert files.marks() == ["1.0.0"]


def test_a_key_may_be_a_file_as_saved_or_text_and_a_mistaken_one_is_named(publisher, files):
    publisher.push("1.0.0", form="bundle")
    pem, other = publisher.cosign.public_key.read_text(), publisher.stranger().public_key.read_text()
    files.entries["web"] = publisher.entry("1.0.0", verify="keys/cosign.pub")
    (files.folder / "keys").mkdir()
    key = files.folder / "keys/cosign.pub"
    for saved in (pem.replace("\n", "\r\n").encode("utf-8-sig"), pem.strip().encode("utf-16"), (other + pem).encode()):
        key.write_bytes(saved)
        assert files.marks() == ["1.0.0"]
    files.run("bundle", "--out", "bundle.zip")
    key.unlink()
    assert files.marks("--catalog", "bundle.zip") == ["1.0.0"]
    files.entries["web"]["verify"] = pem
    assert files.marks() == ["1.0.0"]

    private = publisher.cosign.public_key.with_suffix(".key")
    for verify, command, problem in (
        ("keys/cosign.pub", "bundle", "no such file"),
        (str(private), "bundle", "is a private key"),
        (private.read_text(), "bundle", "is a private key"),
        (True, "bundle", "as in `verify: cosign.pub`"),
        ({"key": "cosign.pub"}, "bundle", "as in `verify: cosign.pub`"),
        (pem.replace("MFkw", "MFkx"), "check", "not an ECDSA or RSA public key"),
    ):
        files.entries["web"]["verify"] = verify
        refusal = files.fails(command)
        assert "verify" in refusal
        assert problem in refusal
        assert private.read_text().splitlines()[1] not in refusal
    files.entries["web"] = {"repo_url": "https://charts.example.test", "chart": "app", "verify": pem}
    assert "needs a chart in an oci:// registry" in files.fails("bundle")


def test_a_lock_gets_the_same_bytes_after_the_tag_has_moved(publisher, files):
    first = publisher.push("1.0.0", "first", "legacy")
    files.entries.update(ranged=publisher.entry("^1"), pinned={"chart": f"oci://{first}"})
    assert {row["manifest"] for row in files.json("lock")["charts"]} == {first.partition("@")[2]}
    publisher.push("1.0.0", "second"), publisher.push("1.1.0+b"), publisher.push("2.0.0")
    assert files.marks() == ["first", "first"]
    rows = [(row["current"], row["wanted"], row["latest"]) for row in files.json("outdated")]
    assert rows == [("1.0.0", "1.1.0+b", "2.0.0"), ("1.0.0", "1.0.0", "2.0.0")]
    files.run("mirror", "--to", "m")
    publisher.front.close()
    assert files.marks("--mirror", "m") == ["first", "first"]
    assert {row["status"] for row in files.json("mirror", "--to", "m")["charts"]} == {"present"}
    assert {row["status"] for row in files.json("lock", "--update", "--mirror", "m")["charts"]} == {"unchanged"}


def test_a_stacks_run_retry_and_rollback_install_the_locked_and_signed_bytes(publisher, addons, deploy, aws, name):
    mirror, entries = f"s3://{addons.bucket}/mirror/{name}", addons.catalog["charts"]
    key = f"/gco/{name}/cosign"
    aws.client("ssm").put_parameter(Name=key, Value=publisher.cosign.public_key.read_text(), Type="String")

    def prepare(*commands):
        addons.write("charts.yaml", json.dumps(addons.catalog))
        for command in (*commands, ("mirror", "--to", mirror)):
            addons.gco(*command, cwd=addons.folder)

    def marks():
        return [addons.kube.get("ConfigMap", release, addons.name)["data"]["mark"] for release in entries]

    publisher.push("1.0.0", "first", "bundle")
    entries["web"] = publisher.entry("^1", namespace=addons.name)
    entries["api"] = publisher.entry("1.0.0", namespace=addons.name, verify=f"((ssm:{key}))")
    prepare(("lock",))
    deploy("--mirror", mirror)
    assert marks() == ["first", "first"]

    publisher.push("1.0.0", "second", "legacy"), publisher.push("1.1.0", "newer", "legacy")
    prepare(("lock", "--update"))
    addons.converged(addons.retry())
    assert (marks(), addons.revisions()) == (["first", "first"], {"web": 1, "api": 1})
    deploy()
    assert marks() == ["newer", "second"]
    addons.gco("rollback", "1", "--yes")
    assert marks() == ["first", "first"]

    before = addons.revisions()
    entries["web"]["verify"] = str(publisher.stranger().public_key)
    addons.manifest("base.yaml", config_map("base") | {"metadata": {"name": "base", "namespace": addons.name}})
    assert "not with the key" in deploy(check=False).stderr
    # With no plan before it, the run itself refuses.
    addons.update(WaitForConvergence="false")
    assert "not with the key" in addons.ended()["cause"]
    assert (addons.revisions(), addons.kube.get("ConfigMap", "base", addons.name)) == (before, None)
