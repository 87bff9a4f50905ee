"""`gco addons lock` and `outdated`, against repositories that Helm has filled."""

import zipfile

import pytest
import yaml

from publishing import MARK, digest
from releases import write_chart

pytest_plugins = ["publishing", "safety"]


def records(files):
    return {record["requested"]: record for record in yaml.safe_load(files.lock.read_text())["charts"]}


def test_a_lock_holds_every_environments_chart_until_it_is_updated(site, files, offline_helm):
    archives = {version: site.publish(version) for version in ("1.0.0", "1.10.0", "1.9.0", "2.0.0", "2.1.0-rc.1")}
    write_chart(files.folder / "own")
    files.entries.update(web=site.entry("^1"), idle=site.entry("1.0.0", enabled=False), own={"chart": "./own"})
    files.catalog["environments"] = {"dev": None, "next": {"charts": {"web": {"version": ">=2"}}}}
    files.run("lock")
    assert set(records(files)) == {"^1", "1.0.0", ">=2"}
    for requested, record in records(files).items():
        rendered = offline_helm("template", "r", "app", "--repo", f"{site.url}/a", "--version", requested).stdout
        assert [record["version"]] == MARK.findall(rendered)
        assert record["digest"] == digest(archives[record["version"]])

    written = files.lock.read_text()
    site.publish("1.11.0"), site.publish("2.2.0")
    site.asked.clear()
    assert {chart["status"] for chart in files.json("lock")["charts"]} == {"unchanged"}
    files.run("lock", "--check")
    assert (files.lock.read_text(), site.asked) == (written, [])
    assert [files.marks("--env", name) for name in ("dev", "next")] == [["1.10.0"], ["2.0.0"]]

    assert "did you mean `web`?" in files.fails("lock", "--update", "wbe")
    files.run("lock", "--update", "idle")
    assert files.lock.read_text() == written
    assert "updated from 1.10.0" in files.run("lock", "--update", "web").stdout
    assert [files.marks("--env", name) for name in ("dev", "next")] == [["1.11.0"], ["2.2.0"]]


def test_a_lock_travels_in_the_bundle_and_holds_no_credentials(site, files):
    site.publish("1.0.0")
    files.entries["web"] = {**site.entry("^1"), "repo_url": f"{site.url}/a?token=hunter"}
    files.run("lock")
    assert "hunter" not in files.lock.read_text()
    files.run("bundle", "--out", "bundle.zip")
    assert zipfile.ZipFile(files.folder / "bundle.zip").read("charts.lock") == files.lock.read_bytes()
    files.lock.unlink()
    site.publish("1.1.0")
    assert (files.marks("--catalog", "bundle.zip"), files.marks()) == (["1.0.0"], ["1.1.0"])


@pytest.mark.parametrize("change", ["version", "repository", "entry", "environment"])
def test_a_stale_lock_is_an_error_until_it_is_written_again(site, files, change):
    site.publish("1.0.0"), site.publish("1.1.0"), site.publish("1.0.0", repository="b")
    files.entries["web"] = site.entry("1.0.0")
    files.run("lock")
    if change == "environment":
        files.catalog["environments"] = {"prod": {"charts": {"web": {"version": "1.1.0"}}}}
    else:
        edited = site.entry("1.0.0", "b") if change == "repository" else site.entry("1.1.0")
        files.entries["more" if change == "entry" else "web"] = edited
    check = ("check", "--offline", *(["--env", "prod"] if change == "environment" else []))
    for command in (check, ("bundle",), ("lock", "--check"), ("mirror", "--to", "m")):
        refusal = files.fails(*command)
        assert "charts.lock" in refusal
        assert "run `gco addons lock`" in refusal
    assert not (files.folder / "m").exists()
    files.run("lock")
    files.run(*check), files.run("lock", "--check")


def test_an_override_needs_a_record_or_a_digest_of_its_own(site, files):
    site.publish("1.0.0")
    newer = site.publish("1.1.0")
    files.entries["web"] = site.entry("1.0.0")
    files.run("lock")
    (files.folder / "loose.yaml").write_text("web: {version: 1.1.0}")
    (files.folder / "pinned.yaml").write_text(f"web: {{version: 1.1.0, digest: '{digest(newer)}'}}")
    assert "the same --overrides" in files.fails("check", "--overrides", "loose.yaml")
    assert files.marks("--overrides", "pinned.yaml") == ["1.1.0"]
    files.run("lock", "--overrides", "loose.yaml")
    assert (files.marks("--overrides", "loose.yaml"), files.marks()) == (["1.1.0"], ["1.0.0"])
    assert "nothing asks for" in files.fails("lock", "--check")


def test_a_chart_that_cannot_be_had_leaves_the_lock_as_it_was_unless_it_is_disabled(site, files):
    site.publish("1.0.0")
    files.entries["web"] = site.entry("1.0.0")
    files.run("lock")
    written = files.lock.read_text()
    files.entries["gone"] = site.entry("1.0.0", "nowhere")
    assert "gone: cannot download" in files.fails("lock", "--update")
    files.entries["gone"]["enabled"] = False
    assert "it is disabled" in files.run("lock").stderr
    assert files.lock.read_text() == written
    assert "out of date" in files.fails("check", "--enabled-charts", "gone")


def test_a_damaged_lock_is_never_taken_for_none(site, files):
    site.publish("1.10.0")
    files.entries["web"] = site.entry("1.10")
    files.run("lock")
    text = files.lock.read_text()
    site.publish("1.10.1")
    for saved in (
        text.replace("\n", "\r\n").encode("utf-8-sig"),
        text.encode("utf-16"),
        text.replace('"', "").encode(),
    ):
        files.lock.write_bytes(saved)
        assert files.marks() == ["1.10.0"]
    record = text[text.index("  - chart") :]
    for damaged in ("", text[:-20], text + record, f"<<<<<<< HEAD\n{text}=======\n", text.replace("digest", "digets")):
        files.lock.write_text(damaged)
        for command in ("check", "lock", "bundle"):
            refusal = files.fails(command)
            assert refusal.startswith("error: charts.lock")
            assert "lock --update" in refusal
    files.run("lock", "--update")
    assert files.marks() == ["1.10.1"]
    files.lock.write_text("version: 2\nother: {}\n")
    assert "upgrade gco" in files.fails("check")
    assert "upgrade gco" in files.fails("lock", "--update")


def test_a_version_that_is_published_again_is_refused_and_its_release_stays(site, local):
    archive = site.publish("1.0.0", "first")
    local.entries["web"] = site.entry("1.0.0", namespace=local.namespace)
    local.entries["link"] = {"chart": f"{site.url}/a/{archive.name}", "namespace": local.namespace}
    local.arguments("install")
    local.gco("addons", "lock", cwd=local.folder)
    local.install()
    site.publish("1.0.0", "second")
    assert local.fails().count("the content changed") >= 2
    assert [local.get("ConfigMap", name)["data"]["mark"] for name in ("web", "link")] == ["first", "first"]
    assert "published again" in local.gco("addons", "lock", "--update", cwd=local.folder).stderr
    local.install()
    assert local.get("ConfigMap", "web")["data"]["mark"] == "second"


def test_outdated_shows_what_is_newer_within_each_range_and_beyond(site, files):
    archive = site.publish("1.0.0")
    files.entries.update(ranged=site.entry("^1"), exact=site.entry("1.0.0"), idle=site.entry("1.0.0", enabled=False))
    files.entries["link"] = {"chart": f"{site.url}/a/{archive.name}"}
    files.run("lock")
    assert not any(row["outdated"] for row in files.json("outdated"))
    for version in ("1.9.0", "1.10.0", "2.0.0", "3.0.0-rc.1"):
        site.publish(version)

    def found(*flags, **options):
        rows = files.json("outdated", *flags, **options)
        return {row["name"]: (row["current"], row["wanted"], row["latest"], row["outdated"]) for row in rows}

    assert found() == {
        "ranged": ("1.0.0", "1.10.0", "2.0.0", True),
        "exact": ("1.0.0", "1.0.0", "2.0.0", True),
        "link": ("1.0.0", None, None, False),
    }
    assert "idle" in found("--all")
    assert files.run("outdated").stdout.splitlines()[1].split() == ["ranged", "^1", "1.0.0", "1.10.0", "2.0.0"]

    files.lock.unlink()
    files.entries.update(early=site.entry(">=3.0.0-0"), gone=site.entry("1.0.0", "nowhere"))
    rows = found(check=False)
    assert rows["ranged"] == ("1.10.0", "1.10.0", "2.0.0", True)
    assert rows["early"] == ("3.0.0-rc.1", "3.0.0-rc.1", "3.0.0-rc.1", False)
    assert "gone: cannot download" in files.fails("outdated")
