"""Fixtures over the test bed, which starts only for tests that need it. docs/testing.md describes them."""

import signal
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import pytest

from bed import Bed, lifecycle, paths, wait_for
from bed.audit import AuditLog
from bed.aws import Aws
from bed.charts import Charts
from bed.commands import Command
from bed.fleet import Fleet
from bed.harsh import Harsh
from bed.kube import Kube
from bed.provider import Provider
from bed.proxy import FaultProxy
from bed.responses import Responses
from bed.runtime import Function
from bed.stacks import Stacks
from releases import Release


def pytest_sessionstart() -> None:
    # A shell's background job ignores SIGINT, and the processes that tests interrupt would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def bed(request: pytest.FixtureRequest) -> Iterator[Bed]:
    # The watch cache costs processor time, so only a run with harsh tests has it.
    watch_cache = any("harsh" in test.fixturenames for test in request.session.items)
    with lifecycle.current_or_fresh(corpus=paths.chart_corpus(), watch_cache=watch_cache) as running:
        yield running


@pytest.fixture(scope="session")
def chart_corpus() -> Path:
    return paths.chart_corpus() or pytest.fail("this test needs real charts: set CHARTS to their folder", pytrace=False)


@pytest.fixture(scope="session")
def kube(bed: Bed) -> Kube:
    return Kube(bed)


@pytest.fixture(scope="session")
def aws(bed: Bed) -> Aws:
    return Aws(bed)


@pytest.fixture(scope="session")
def audit(bed: Bed) -> AuditLog:
    return AuditLog(bed)


@pytest.fixture(scope="session")
def charts(bed: Bed) -> Charts:
    return Charts(bed)


@pytest.fixture(scope="session")
def provider(bed: Bed, aws: Aws) -> Provider:
    return Provider(Stacks(bed, aws))


def _command(program: str) -> Callable:
    return pytest.fixture(lambda bed: Command(program, bed), scope="session", name=program)


def _offline_command(program: str) -> Callable:
    return pytest.fixture(lambda: Command(program), scope="session", name=f"offline_{program}")


gco, helm, helm3, kubectl, sam = map(_command, ["gco", "helm", "helm3", "kubectl", "sam"])
offline_gco, offline_helm, offline_helm3 = map(_offline_command, ["gco", "helm", "helm3"])


@pytest.fixture
def name() -> str:
    return f"t{uuid.uuid4().hex[:9]}"


@pytest.fixture
def namespace(kube: Kube, name: str) -> Iterator[str]:
    kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    # A pod is refused until the namespace has its service account.
    wait_for(lambda: kube.get("ServiceAccount", "default", name), "the default service account")
    yield name
    kube.delete("Namespace", name)


@pytest.fixture
def eks_clusters(bed: Bed, aws: Aws) -> Iterator[Fleet]:
    with closing(Fleet(bed, aws)) as fleet:
        yield fleet


@pytest.fixture
def stacks(bed: Bed, aws: Aws, request: pytest.FixtureRequest) -> Iterator[Stacks]:
    if "eks_clusters" in request.fixturenames:
        # Set up first, so that the clusters outlive the stacks that clean up in them.
        request.getfixturevalue("eks_clusters")
    made = Stacks(bed, aws)
    yield made
    made.delete_all()


@pytest.fixture
def harsh(aws: Aws, name: str, stacks: Stacks) -> Iterator[Harsh]:
    # It takes `stacks` so as to end before they are cleaned up.
    switch = Harsh(aws, name)
    yield switch
    switch.end()


@pytest.fixture
def lambdas(bed: Bed) -> Iterator[Callable[..., Function]]:
    functions: list[Function] = []

    def make(name: str | Path, env: dict[str, str] | None = None) -> Function:
        functions.append(Function(name, bed, env))
        return functions[-1]

    yield make
    for function in functions:
        function.kill()
        # pytest shows this when the test has failed.
        print(function.logs()[-6000:])


@pytest.fixture
def responses() -> Iterator[Responses]:
    with closing(Responses()) as recorder:
        yield recorder


@pytest.fixture
def proxy(bed: Bed) -> Iterator[FaultProxy]:
    with closing(FaultProxy(bed)) as running:
        yield running


@pytest.fixture
def release(gco: Command, kube: Kube, namespace: str, tmp_path: Path) -> Release:
    return Release(gco, kube, namespace, tmp_path)


@pytest.fixture
def group(kube: Kube, name: str) -> Iterator[str]:
    """An API group for `releases.widget_crd`, whose CRD is deleted afterwards."""
    yield f"{name}.example.test"
    kube.delete("CustomResourceDefinition", f"widgets.{name}.example.test")
