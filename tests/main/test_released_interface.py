"""Every name that the released commit accepts or prints still exists. Additions are fine."""

from collections.abc import Iterator

import pytest

from bed import paths
from released import interface
from released.interface import MADE_UP, missing, recorded
from released.site import Site


@pytest.fixture
def site(bed, name) -> Iterator[Site]:
    with Site(bed, paths.BINARIES, name) as made:
        yield made


def test_commands_and_flags(offline_gco):
    assert missing("commands", interface.commands(offline_gco)) == {}


def test_template_parameters_outputs_and_exports():
    found = interface.templates(paths.ROOT)
    assert missing("templates", found) == {}
    for template, names in recorded("templates").items():
        added = [name.removeprefix("parameter ") for name in set(found[template]) - set(names) if "parameter " in name]
        assert [name for name in added if f"optional {name}" not in found[template]] == [], "these need a default"


def test_resource_properties(site):
    found = {
        kind: interface.known_properties(site, kind, [*names, "Absent"])
        for kind, names in recorded("properties").items()
    }
    assert missing("properties", found) == {}
    assert [kind for kind, names in found.items() if "Absent" in names] == [], "the probe cannot tell"


def test_task_actions(site):
    found = {
        function: interface.known_actions(site, function, [*names, MADE_UP])
        for function, names in recorded("actions").items()
    }
    assert missing("actions", found) == {}
    assert [function for function, names in found.items() if MADE_UP in names] == [], "the probe cannot tell"


def test_the_keys_of_json_output(site, tmp_path):
    assert missing("outputs", interface.outputs(site, tmp_path)) == {}


def test_attributes_and_the_results_of_single_actions(site, tmp_path):
    assert missing("results", interface.results(site, tmp_path)) == {}
