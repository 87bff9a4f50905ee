"""A provider stack of the released commit, which can move to this checkout's binaries and templates."""

import uuid
from collections.abc import Iterator

import pytest

import released
from bed.debug_zips import pack_all
from bed.provider import FUNCTIONS_ON, TEMPLATE, Provider, sam_deploy
from bed.stacks import Stacks


class MovingProvider(Provider):
    def __init__(self, stacks: Stacks):
        self._stacks, self._bed, self._lambda = stacks, stacks.bed, stacks.aws.client("lambda")
        self.stack_name = f"released-{uuid.uuid4().hex[:6]}"
        self._deploy(released.TREE / "sam/template.yaml")

    def move(self) -> None:
        pack_all()
        self._deploy(TEMPLATE)

    def functions(self) -> dict[str, dict]:
        """Each function's configuration, by its short name."""
        prefix = self.function("")
        found = self._lambda.get_paginator("list_functions").paginate().search("Functions[]")
        return {each["FunctionName"].removeprefix(prefix): each for each in found if prefix in each["FunctionName"]}

    def _deploy(self, template) -> None:
        parameters = {"ClusterName": self._bed.cluster_name, "ChartMirror": self._bed.charts_url}
        sam_deploy(self._stacks, self.stack_name, template, parameters | dict.fromkeys(FUNCTIONS_ON, "true"))
        self.stack = self._stacks.find(self.stack_name)
        self.outputs = self.stack.outputs


@pytest.fixture(scope="module")
def stacks(bed, aws) -> Stacks:
    return Stacks(bed, aws)


@pytest.fixture(scope="module")
def provider(stacks) -> Iterator[MovingProvider]:
    if not (released.BINARIES / "gco").exists():
        pytest.fail("the released commit is not built; run scripts/build-released", pytrace=False)
    moving = MovingProvider(stacks)
    yield moving
    stacks.delete_all()
    moving.stack.delete(expect=None)
