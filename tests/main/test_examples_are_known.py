"""No example in the docs goes untested without a reason. tests/e2e/test_examples.py runs them."""

import re
import shlex

import examples
import templates
from bed import paths


def test_every_example_is_run_or_listed():
    unknown = [str(block) for block in examples.blocks(None)]
    assert unknown == [], "run these in tests/e2e/test_examples.py, or list them in tests/examples.py with a reason"
    blocks = examples.blocks()
    assert [place for place in examples.LISTED if not any(block.matches(*place) for block in blocks)] == []
    assert all(examples.text_of(name) for name in examples.RUN)


def test_listed_examples_use_flags_tasks_and_parameters_that_exist(offline_gco):
    tasks = re.findall(r"^([a-z0-9]+):", (paths.ROOT / "Makefile").read_text(), re.MULTILINE)
    scripts = [script for block in examples.blocks("listed") for script, _ in block.commands()]
    lines = [line for script in scripts for line in script.replace("\\\n", "").splitlines()]
    commands = [shlex.split(line, comments=True) for line in lines if line.startswith(("gco ", "make ", "sam deploy "))]
    assert {command[0] for command in commands} == {"gco", "make", "sam"}
    for program, *words in commands:
        if program == "gco":
            # An unknown command or flag is refused before --help is reached.
            offline_gco(*words, "--help")
        elif program == "make":
            assert {word for word in words if "=" not in word} <= set(tasks)
        else:
            [template] = [word for word in words if word.endswith(".yaml") and "=" not in word]
            declared = templates.load(template)["Parameters"]
            assert {word.partition("=")[0] for word in words if "=" in word} <= set(declared)
