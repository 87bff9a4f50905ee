"""`gco helm template` against Helm, on every case of the CHARTS folder."""

import base64
import binascii
import os
import re
from concurrent.futures import ThreadPoolExecutor

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from bed.commands import CommandError
from rendering import Case, Renderers, corpus_cases, difference

WORD = re.compile(r"([A-Za-z0-9+/=]+)")
PEM = re.compile(rb"-----BEGIN ([A-Z ]+)-----\n.+?\n-----END \1-----\n", re.DOTALL)
BCRYPT = re.compile(r"(?<=\$2a\$10\$)[./A-Za-z0-9]{53}")


def decoded(word: str) -> bytes:
    try:
        return base64.b64decode(word, validate=True)
    except binascii.Error:
        return b""


def describe_pem(block: re.Match) -> bytes:
    if block[1] != b"CERTIFICATE":
        return f"<{block[1]} {load_pem_private_key(block[0], None).key_size}>".encode()
    certificate = x509.load_pem_x509_certificate(block[0])
    days = (certificate.not_valid_after_utc - certificate.not_valid_before_utc).days
    random = x509.SubjectKeyIdentifier | x509.AuthorityKeyIdentifier
    extensions = sorted(repr(each) for each in certificate.extensions if not isinstance(each.value, random))
    return f"<{certificate.subject} {certificate.issuer} {days} {extensions}>".encode()


def shape(word: str) -> object:
    """What a generated word must share with Helm's: its length, or all but the keys of its PEM."""
    content = decoded(word)
    return PEM.sub(describe_pem, content) if PEM.search(content) else len(word)


def words(text: str) -> list[str]:
    # A bcrypt hash has dots at random places, which would split it into a random number of words.
    return WORD.split(BCRYPT.sub(lambda digest: digest[0].replace(".", "/"), text))


def masked(text: str, generated: set[int]) -> str:
    return "".join(f"<generated {shape(word)}>" if at in generated else word for at, word in enumerate(words(text)))


def chain_counts(text: str, generated: set[int]) -> tuple[int, int]:
    """How many generated certificates verify against a CA in the output, and how many keys have their certificate."""
    blocks = [block for at, word in enumerate(words(text)) if at in generated for block in PEM.finditer(decoded(word))]
    certificates = [x509.load_pem_x509_certificate(block[0]) for block in blocks if block[1] == b"CERTIFICATE"]
    keys = [load_pem_private_key(block[0], None) for block in blocks if block[1].endswith(b"PRIVATE KEY")]

    def issued(certificate: x509.Certificate, authority: x509.Certificate) -> bool:
        try:
            certificate.verify_directly_issued_by(authority)
        except (ValueError, InvalidSignature):
            return False
        return True

    return (
        sum(any(issued(certificate, authority) for authority in certificates) for certificate in certificates),
        sum(any(key.public_key() == certificate.public_key() for certificate in certificates) for key in keys),
    )


def compare_generated(first: str, second: str, ours: str) -> tuple[str, int]:
    """Masks only the words in which two runs of Helm differ. Returns any problem, and the certificates verified."""
    generated = {at for at, (a, b) in enumerate(zip(words(first), words(second), strict=True)) if a != b}
    if problem := difference(masked(first, generated), masked(ours, generated)):
        return problem, 0
    expected, actual = chain_counts(first, generated), chain_counts(ours, generated)
    return ("" if actual == expected else f"certificates and keys that verify: {actual}, not {expected}"), actual[0]


def check(case: Case) -> tuple[str, int]:
    renderers = Renderers()
    expected = renderers.with_helm(*case.arguments)
    try:
        ours = renderers.with_gco(*case.arguments)
    except CommandError as error:
        return str(error), 0
    if case.deterministic:
        return ("" if ours == expected else difference(expected, ours)), 0
    return compare_generated(expected, renderers.with_helm(*case.arguments), ours)


def test_every_case_renders_as_in_helm(chart_corpus, capsys):
    cases = corpus_cases(chart_corpus)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = dict(zip(cases, pool.map(check, cases), strict=True))

    def count(deterministic: bool) -> str:
        problems = [problem for case, (problem, _) in results.items() if case.deterministic == deterministic]
        return f"{problems.count('')} of {len(problems)}"

    with capsys.disabled():
        print(f"\n{count(True)} deterministic cases are byte-identical to Helm's output")
        print(f"{count(False)} other cases are identical once generated values are masked")
        print(f"{sum(verified for _, verified in results.values())} generated certificates verify against their CA")
    failures = [f"{case.chart}, {case.name}:\n{problem}" for case, (problem, _) in results.items() if problem]
    assert any(verified for _, verified in results.values()), "no chart generated a certificate"
    assert not failures, "\n\n".join(failures)
