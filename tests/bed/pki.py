"""Throwaway certificate authorities."""

import datetime
import ipaddress
import ssl
from collections.abc import Sequence
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID


def _pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    )


def _name(common_name: str, group: str | None = None) -> x509.Name:
    groups = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group)] if group else []
    return x509.Name([*groups, x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _draft(subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
    now = datetime.datetime.now(datetime.UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(hours=1))
        .not_valid_after(now + datetime.timedelta(days=365))
    )


class Authority:
    """The CA in `<folder>/<name>.crt` and `.key`, made on first use."""

    def __init__(self, folder: Path, name: str = "ca"):
        self._folder = folder
        self._subject = _name(f"bed-{name}")
        self.certificate, key_file = folder / f"{name}.crt", folder / f"{name}.key"
        if not key_file.exists():
            key = ec.generate_private_key(ec.SECP256R1())
            draft = _draft(self._subject, self._subject, key).add_extension(x509.BasicConstraints(True, None), True)
            folder.mkdir(mode=0o700, exist_ok=True)
            self.certificate.write_bytes(draft.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM))
            key_file.write_bytes(_pem(key))
        self._key = serialization.load_pem_private_key(key_file.read_bytes(), None)

    def sign(self, user: str, group: str | None = None, hosts: Sequence[str] = ()) -> tuple[bytes, bytes]:
        """A certificate and its key, as PEM: a server's if it has `hosts`, else a client's."""
        key = ec.generate_private_key(ec.SECP256R1())
        usage = ExtendedKeyUsageOID.SERVER_AUTH if hosts else ExtendedKeyUsageOID.CLIENT_AUTH
        draft = _draft(_name(user, group), self._subject, key).add_extension(x509.ExtendedKeyUsage([usage]), False)
        if hosts:
            draft = draft.add_extension(x509.SubjectAlternativeName([_host(host) for host in hosts]), False)
        return draft.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM), _pem(key)

    def issue(self, stem: str, user: str, group: str | None = None, hosts: Sequence[str] = ()) -> None:
        for suffix, pem in zip(("crt", "key"), self.sign(user, group, hosts), strict=True):
            (self._folder / f"{stem}.{suffix}").write_bytes(pem)


def client_context(folder: Path, stem: str | None) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=folder / "ca.crt")
    if stem:
        context.load_cert_chain(folder / f"{stem}.crt", folder / f"{stem}.key")
    return context
