"""The shipped catalog, every chart on, from a stack's create to its delete."""

import json

import pytest

from bed import lifecycle, paths
from bed.audit import AuditLog
from bed.aws import Aws
from bed.commands import Command
from bed.kube import Kube
from bed.provider import Provider
from bed.scenario import REAL, Deployment
from bed.stacks import Stacks


def is_bookkeeping(write):
    """gco's own records of the run, which every run writes. Earlier runs' progress records are deleted by label."""
    ours = write.name.startswith("gco.gco.") or (write.verb, write.resource) == ("deletecollection", "configmaps")
    return ours and write.namespace == "kube-system" and write.resource in ("leases", "configmaps")


def test_the_real_catalog_converges_rests_updates_and_goes(chart_corpus):
    # A bed of its own: these charts' CRDs and webhooks reach the whole cluster.
    with lifecycle.fresh(corpus=chart_corpus) as bed:
        stacks, audit = Stacks(bed, Aws(bed)), AuditLog(bed)
        deployment = Deployment(REAL, stacks, Provider(stacks))

        deployment.create()
        assert [release["status"] for release in deployment.releases()] == ["deployed"] * 13
        assert len(audit.writes()) > 300
        controller = Kube(bed).get("Deployment", "aws-load-balancer-controller", "kube-system")
        vpc = Aws(bed).client("eks").describe_cluster(name=bed.cluster_name)["cluster"]["resourcesVpcConfig"]["vpcId"]
        flags = {f"--cluster-name={bed.cluster_name}", f"--aws-region={bed.region}", f"--aws-vpc-id={vpc}"}
        assert flags <= set(controller["spec"]["template"]["spec"]["containers"][0]["args"])

        mark = audit.mark()
        deployment.repeat()
        assert [write for write in audit.writes(mark) if not is_bookkeeping(write)] == []

        deployment.update()
        deployment.delete()


@pytest.mark.long
def test_gco_deploy_finds_no_error_in_its_plans_and_nothing_to_repeat(chart_corpus):
    with lifecycle.fresh(corpus=chart_corpus) as bed:
        Provider(Stacks(bed, Aws(bed)))
        gco, deploy = Command("gco", bed), ("deploy", "--cluster", bed.cluster_name, "--catalog", paths.ROOT)
        given = {"EnabledCharts": ",".join(REAL.entries), "Charts": json.dumps(REAL.overrides)}
        given["ImageReplacements"] = json.dumps(REAL.replacements)
        gco(*deploy, "--yes", *(f"--param={key}={value}" for key, value in given.items()), timeout=900)
        assert "no changes" in gco(*deploy).stdout
