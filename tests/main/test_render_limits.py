"""Charts that are too large or lead outside themselves are refused by name, in little memory."""

import json

import pytest

from bed.commands import Command
from hostile import HOSTILE, render_hostile
from rendering import write_chart


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_chart_is_refused_by_name(tmp_path, name):
    make, message = HOSTILE[name]
    run = render_hostile(Command("gco"), make(), tmp_path / "chart")
    assert (run.code, message in run.errors) == (1, True), run.errors
    assert run.peak_mib < 256


def test_schema_cannot_read_a_file(offline_gco, tmp_path):
    (tmp_path / "other.json").write_text("true")
    chart = write_chart(tmp_path / "app", {"values.schema.json": json.dumps({"$ref": f"file://{tmp_path}/other.json"})})
    assert "cannot read files or the network" in offline_gco("helm", "template", chart, check=False).stderr


def test_folder_that_links_to_itself_is_refused(offline_gco, tmp_path):
    (write_chart(tmp_path, {}) / "loop").symlink_to(".")
    done = offline_gco("helm", "template", tmp_path, check=False)
    assert (done.returncode, "loop/loop" in done.stderr) == (1, True)
