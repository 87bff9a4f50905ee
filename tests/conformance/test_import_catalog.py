"""The real catalog, as Helm installed it, is imported; the project then changes nothing."""

import re
import time

import pytest
import yaml

from bed import lifecycle, paths, wait_for
from bed.audit import AuditLog
from bed.commands import Command
from bed.kube import Kube


@pytest.mark.long
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("program", ["helm", "helm3"])
def test_after_an_import_the_plan_is_empty_and_a_run_restarts_no_pod(chart_corpus, tmp_path, program):
    entries = yaml.safe_load((paths.ROOT / "charts.yaml").read_text())["charts"]
    # A bed of its own: these charts' CRDs and webhooks reach the whole cluster.
    with lifecycle.fresh(corpus=chart_corpus) as bed:
        gco, helm, kube, audit = Command("gco", bed), Command(program, bed), Kube(bed), AuditLog(bed)
        # The catalog lists each chart after those that it depends on.
        for release, entry in entries.items():
            pattern = re.compile(rf"{re.escape(entry['chart'])}-v?\d")
            (archive,) = (path for path in (chart_corpus / "catalog").iterdir() if pattern.match(path.name))
            values = yaml.safe_dump(entry.get("values", {}))
            flags = "-n", entry["namespace"], "--create-namespace", "--wait", "-f", "-"
            helm("install", release, archive, *flags, input=values, timeout=600)

        def pods():
            return {pod["metadata"]["uid"]: pod["status"].get("phase") for pod in kube.list("Pod")}

        def revisions():
            return {secret["metadata"]["uid"] for secret in kube.list("Secret", labels="owner=helm")}

        wait_for(lambda: "Pending" not in pods().values(), "every pod to start")
        before = pods(), revisions()

        # Without a repository, only the charts that have subcharts are left to fill in.
        unpacked = gco.json("addons", "import", tmp_path / "unpacked", "-A", "-o", "json")
        missing = [note["subject"] for note in unpacked["to_fill_in"]]
        print(f"to fill in: {missing}")
        assert all("it has subcharts" in note["message"] for note in unpacked["to_fill_in"])
        assert 0 < len(missing) < len(entries) / 2
        catalog = tmp_path / "unpacked/charts.yaml"
        catalog.write_text(catalog.read_text().replace("FILL-IN", bed.charts_url))

        start = time.monotonic()
        found = gco.json("addons", "import", tmp_path / "found", "-A", "--repo", bed.charts_url, "-o", "json")
        print(f"import: {time.monotonic() - start:.1f} s; {len(before[0])} pods")
        assert found["entries"] == unpacked["entries"] == list(entries)
        assert found["to_fill_in"] + found["not_carried_over"] == []

        for folder in tmp_path / "unpacked", tmp_path / "found":
            assert not any(
                "patches" in entry for entry in yaml.safe_load((folder / "charts.yaml").read_text())["charts"].values()
            )
            gco("addons", "check", cwd=folder)
            assert not gco.json("addons", "plan", "--local", "-o", "json", cwd=folder)["changed"]
            mark = audit.mark()
            gco("addons", "install", "--local", cwd=folder, timeout=900)
            assert (pods(), revisions()) == before
            assert {write.resource for write in audit.writes(mark)} <= {"configmaps", "leases"}
