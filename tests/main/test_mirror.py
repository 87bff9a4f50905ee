"""The charts and CRD bundles of `gco addons mirror`. tests/e2e/test_image_copy.py has its images."""

import shutil

import pytest
import yaml

from publishing import MARK, Files, digest
from releases import widget_crd, write_chart

pytest_plugins = ["publishing"]


def crd_bundle(site):
    path = site.folder / "crds.yaml"
    path.write_text(yaml.safe_dump(widget_crd("example.test")))
    counts = {"size": path.stat().st_size, "object_count": 1, "crd_count": 1}
    return {"name": "widgets", "url": f"{site.url}/crds.yaml", "sha256": digest(path), **counts}


def statuses(report):
    return {row["name"]: row["status"] for rows in report.values() for row in rows}


@pytest.mark.parametrize("place", ["web", "folder", "bucket"])
def test_two_publishers_charts_of_one_name_stay_apart(site, tmp_path, place, request, name):
    files = Files(tmp_path / "project", request.getfixturevalue("gco" if place == "bucket" else "offline_gco"))
    for publisher in "ab":
        archive = site.publish("1.0.0", f"from-{publisher}", repository=publisher)
        files.entries[f"listed-{publisher}"] = site.entry("1.0.0", publisher, crd_bundles=[crd_bundle(site)])
        files.entries[f"link-{publisher}"] = {"chart": f"{site.url}/{publisher}/{archive.name}"}
    to = mirror = site.folder / "m"
    if place == "web":
        mirror = f"{site.url}/m"
    elif place == "bucket":
        request.getfixturevalue("aws").client("s3").create_bucket(Bucket=name)
        to = mirror = f"s3://{name}/some/mirror//"
    assert set(statuses(files.json("mirror", "--to", to)).values()) <= {"copied", "present"}
    assert set(statuses(files.json("mirror", "--to", to)).values()) == {"present"}
    for path in ("a", "b"):
        shutil.rmtree(site.folder / path)
    (site.folder / "crds.yaml").unlink()
    assert files.marks("--mirror", mirror) == ["from-a", "from-a", "from-b", "from-b"]

    files.entries["third"] = site.entry("1.0.0", "c")
    assert f"`gco addons mirror` copies it from {site.url}/c/app" in files.fails("check", "--mirror", mirror)


def test_a_mirror_filled_by_hand_keeps_working_and_can_be_added_to(site, files, offline_helm):
    site.publish("1.0.0", "by-hand", repository="m")
    site.publish("2.0.0", "copied")
    mirror = f"{site.url}/m"
    files.entries["old"] = site.entry("1.0.0", "gone")
    files.entries["link"] = {"chart": f"{site.url}/gone/app-1.0.0.tgz"}
    files.run("lock", "--mirror", mirror)
    assert files.marks("--mirror", mirror) == ["by-hand", "by-hand"]

    files.lock.unlink()
    files.entries["new"] = site.entry("2.0.0")
    files.run("mirror", "--to", site.folder / "m", "--enabled-charts", "new")
    assert files.marks("--mirror", mirror) == ["by-hand", "by-hand", "copied"]
    assert MARK.findall(offline_helm("template", "r", "app", "--repo", mirror).stdout) == ["copied"]


def test_it_skips_what_is_there_repairs_what_is_damaged_and_goes_on_past_a_failure(site, files):
    archive, mirror = site.publish("1.0.0"), site.folder / "m"
    files.entries.update(web=site.entry("1.0.0", crd_bundles=[crd_bundle(site)]), late=site.entry("1.0.0", "b"))
    files.entries["idle"] = site.entry("1.0.0", "c", enabled=False)
    done = files.run("mirror", "--to", mirror, "-o", "json", check=False)
    assert done.returncode == 1
    assert statuses(yaml.safe_load(done.stdout)) == {"web": "copied", "late": "failed", "widgets": "copied"}
    assert "left out: idle" in done.stderr
    assert "idle: cannot download" in files.fails("mirror", "--to", mirror, "--all")

    site.publish("1.0.0", "late", repository="b")
    site.asked.clear()
    assert statuses(files.json("mirror", "--to", mirror))["late"] == "copied"
    assert not [path for path in site.asked if path.startswith(("/a/", "/crds"))]
    assert all(path.stat().st_mode & 0o044 for path in mirror.rglob("*"))

    (mirror / digest(archive).replace(":", "/")).write_bytes(b"damaged")
    assert "has digest" in files.fails("check", "--mirror", mirror)
    assert statuses(files.json("mirror", "--to", mirror))["web"] == "copied"
    assert files.marks("--mirror", mirror) == ["1.0.0", "late"]


def test_it_copies_what_the_lock_says_and_keeps_what_an_earlier_lock_said(site, files):
    site.publish("1.0.0", "first")
    mirror = site.folder / "m"
    files.entries["web"] = site.entry("^1")
    files.run("lock")
    earlier = files.lock.read_text()
    newer = site.publish("1.1.0")
    assert [row["version"] for row in files.json("mirror", "--to", mirror)["charts"]] == ["1.0.0"]

    newer.unlink()
    site.publish("1.0.0", "second")
    files.run("lock", "--update"), files.run("mirror", "--to", mirror)
    assert files.marks("--mirror", mirror) == ["second"]
    files.lock.write_text(earlier)
    assert files.marks("--mirror", mirror) == ["first"]
    assert "the content changed" in files.fails("mirror", "--to", site.folder / "empty")


def test_it_covers_every_environment_and_the_dependencies_of_local_charts(site, files, tmp_path):
    site.publish("1.0.0"), site.publish("2.0.0"), site.publish("3.0.0", name="part")
    write_chart(
        files.folder / "own", dependencies=[{"name": "part", "version": "3.0.0", "repository": f"{site.url}/a"}]
    )
    files.entries.update(web=site.entry("1.0.0"), own={"chart": "./own"})
    files.catalog["environments"] = {"next": {"charts": {"web": {"version": "2.0.0"}}}}
    files.run("mirror", "--to", tmp_path / "first")
    site.close()
    # One mirror fills another, as across an air gap.
    files.run("mirror", "--mirror", tmp_path / "first", "--to", tmp_path / "second")
    assert files.marks("--mirror", tmp_path / "second") == ["1.0.0", "3.0.0"]
    assert files.marks("--mirror", tmp_path / "second", "--env", "next") == ["2.0.0", "3.0.0"]


def test_several_commands_can_fill_one_mirror_at_once(site, files, offline_gco):
    site.publish("1.0.0")
    for index in range(8):
        shutil.copytree(site.folder / "a", site.folder / f"r{index}")
        files.entries[f"e{index}"] = site.entry("1.0.0", f"r{index}")
    files.run("check")
    command = ("addons", "mirror", "--to", "m", "--enabled-charts")
    running = [offline_gco.start(*command, name, cwd=files.folder) for name in files.entries]
    assert [(process.communicate(), process.returncode)[1] for process in running] == [0] * 8
    assert files.marks("--mirror", "m") == ["1.0.0"] * 8


def test_a_wrong_place_is_refused_and_left_as_it_is(site, files):
    site.publish("1.0.0")
    files.entries["web"] = site.entry("1.0.0")
    (files.folder / "site").mkdir()
    (files.folder / "site/index.yaml").write_text("title: My site\n")
    assert "not a chart repository's index" in files.fails("mirror", "--to", "site")
    assert [path.read_text() for path in (files.folder / "site").iterdir()] == ["title: My site\n"]
    refusal = files.fails("mirror", "--to", "https://me:hunter@example.test/m")
    assert "only to a folder" in refusal
    assert "hunter" not in refusal
    assert "--images: expected a registry's host" in files.fails("mirror", "--to", "m", "--images", "team/mirror")
    assert not (files.folder / "m").exists()
    assert "there is no folder" in files.fails("check", "--mirror", "m")


def test_an_index_on_the_web_cannot_name_a_local_file(site, files):
    archive = site.publish("1.0.0")
    index = site.folder / "a/index.yaml"
    index.write_text(index.read_text().replace(archive.name, archive.as_uri()))
    files.entries["web"] = site.entry("1.0.0")
    assert "scheme, file, it may not use" in files.fails("check")
