"""Each real chart goes from a Helm 3 install, through gco's upgrade, repeat and rollback, back to both Helms."""

import collections

import pytest

from bed.commands import CommandError
from rendering import SAMPLE, sampled_charts
from takeover import NotServedError, RoundTrip


@pytest.mark.timeout(3 * 3600)
def test_helm_3_releases_pass_through_gco_and_back(chart_corpus, helm3, helm, gco, kube, audit, name):
    counts, failures = collections.Counter(), {}
    for index, case in enumerate(sampled_charts(chart_corpus)):
        chart = (case.arguments[2], *(part for part in case.arguments if part.startswith("--values=")))
        try:
            result = RoundTrip(helm3, helm, gco, kube, audit, f"{name}-{index}", chart).run()
            detail = ""
        except NotServedError as reason:
            result, detail = "not served", reason
        except (AssertionError, CommandError) as failure:
            result, detail = "failed", failure
            failures[case.chart] = str(failure)
        counts[result] += 1
        print(f"{case.chart}: {result} {detail}", flush=True)
    print(dict(counts))
    assert failures == {}
    # A bed that serves few of the charts is broken, and so proves nothing.
    assert counts["not served"] <= (0 if SAMPLE else counts.total() // 10)
