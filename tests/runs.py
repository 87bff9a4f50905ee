"""Runs that `gco deploy` makes of the `addons` project, on the bed's provider.

Load it with `pytest_plugins`, beside `addons`. Tests import it first, hence PYTEST_DONT_REWRITE.
"""

import json

import pytest
import yaml

CLAIM = """
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: "{{ .Values.claim }}"}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
"""
# Lets the teardown take a claim, so that no record of kept data outlives the test.
DELETE_DATA = {"gco.io/delete-data": "true"}


@pytest.fixture
def deploy(addons, gco, bed, stacks):
    def run(*arguments, **options):
        addons.write("charts.yaml", yaml.safe_dump(addons.catalog, sort_keys=False))
        place = ("--cluster", bed.cluster_name, "--project", addons.name, "--catalog", addons.folder)
        done = gco("deploy", "--yes", *place, "--param", "ValidationTimeout=2s", *arguments, **options)
        addons.stack = stacks.find(f"{addons.name}-addons")
        return done

    yield run
    gco("destroy", "--yes", "--keep-provider", "--project", addons.name)
    assert addons.leftovers() == []


def history(addons):
    return json.loads(addons.gco("history", "-o", "json").stdout)
