"""`gco addons rollback` deletes no data, whatever an earlier input allowed."""

import pytest
import yaml

from bed import wait_for
from runs import CLAIM, DELETE_DATA, history

pytest_plugins = ["addons", "runs"]

SECRET = """
apiVersion: v1
kind: Secret
metadata: {name: password}
stringData: {password: "{{ .Values.password | default (randAlphaNum 24) }}"}
"""


def refusal(addons, *arguments):
    """What a rollback says, having started no run."""
    runs = len(history(addons))
    refused = addons.gco("rollback", *arguments, "--yes", check=False)
    assert (refused.returncode, len(history(addons))) == (1, runs), refused.stdout + refused.stderr
    return " ".join(refused.stderr.split())


def test_an_earlier_delete_data_does_not_reach_later_data(addons, deploy, kube):
    addons.chart("db", CLAIM, values={"claim": "data"}, enabled=False, delete_data=True)
    deploy()
    addons.chart("db", CLAIM, values={"claim": "data"})
    deploy()
    assert f"PersistentVolumeClaim/{addons.name}/data," in refusal(addons, "1")

    # Nor a generated Secret that was kept since.
    addons.chart("db", CLAIM, SECRET, values={"claim": "data"})
    deploy()
    addons.catalog["charts"]["db"]["enabled"] = False
    deploy()
    kube.delete("PersistentVolumeClaim", "data", addons.name)
    wait_for(lambda: not kube.get("PersistentVolumeClaim", "data", addons.name), "the claim to go")
    assert f"Secret/{addons.name}/password," in refusal(addons, "1")
    kube.patch("Secret", "password", addons.name, {"metadata": {"annotations": DELETE_DATA}})


def test_an_earlier_annotation_does_not_recreate_a_later_claim(addons, deploy, kube):
    def deploy_claim(mode, annotations):
        claim = yaml.safe_load(CLAIM) | {"metadata": {"name": "data", "annotations": annotations}}
        claim["spec"]["accessModes"] = [mode]
        addons.chart("db", yaml.safe_dump(claim))
        deploy()

    disposable = DELETE_DATA | {"gco.io/recreate": "true"}
    deploy_claim("ReadWriteOnce", disposable)
    deploy_claim("ReadWriteMany", disposable)
    deploy_claim("ReadWriteMany", {})
    assert f"PersistentVolumeClaim/{addons.name}/data," in refusal(addons, "1")

    # Restoring the annotation alone loses nothing. It also lets the teardown take the claim.
    uid = kube.get("PersistentVolumeClaim", "data", addons.name)["metadata"]["uid"]
    addons.gco("rollback", "2", "--yes")
    assert kube.get("PersistentVolumeClaim", "data", addons.name)["metadata"]["uid"] == uid


@pytest.mark.long
def test_a_rollback_deletes_a_secret_that_holds_no_data_despite_delete_data(addons, deploy, kube):
    addons.chart("db", delete_data=True)
    deploy()
    addons.chart("db", SECRET, values={"password": "given"}, delete_data=True)
    deploy()
    addons.gco("rollback", "1", "--yes")
    assert not kube.get("Secret", "password", addons.name)


@pytest.mark.long
@pytest.mark.parametrize(
    "permission", [{"delete_data": True}, {"files": {"values.yaml": yaml.safe_dump({"annotations": DELETE_DATA})}}]
)
def test_no_rollback_is_forced_past_a_failed_plan_if_it_could_delete_data(addons, deploy, permission):
    fails_later = '{{ if and .Values.strict (gt .Release.Revision 2) }}{{ fail "too late" }}{{ end }}'
    addons.chart("db", fails_later, values={"strict": True}, **permission)
    deploy()
    addons.catalog["charts"]["db"]["values"]["strict"] = False
    deploy()
    assert "only a whole plan" in refusal(addons, "1", "--ignore-plan-errors")
