"""The shipped catalog, every chart on, from a stack's create to its delete."""

from bed import lifecycle
from bed.audit import AuditLog
from bed.aws import Aws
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

        mark = audit.mark()
        deployment.repeat()
        assert [write for write in audit.writes(mark) if not is_bookkeeping(write)] == []

        deployment.update()
        deployment.delete()
