"""Seeded random YAML, read and written by Helm and by gco. Set SEEDS to try more."""

import json
import os
import random
import re

import pytest
import yaml

from rendering import Renderers, write_chart

SEEDS = range(int(os.environ.get("SEEDS", "1")))

SPELLINGS = (
    "y No on OFF true null ~ 0 -0 +1 007 08 0o17 0x1F 0b11 -0b1 1_000 _1 1. .5 -.5 ._5 1e3 1E+3 1e 1.10 1e400 1:30 "
    "9223372036854775808 18446744073709551616 123456789012 1234567.5 0.00001 2001-1-2 2001-02-30 2001-01-02T03:04:05Z "
    "1:60 << = --- ... - ? : .inf .NaN inf"
)
TYPED = SPELLINGS.split()
PIECES = [
    *TYPED,
    *"abzAZ_019 :#-?,[]{}&*!|>'\"%@`\\/.",
    *"\n\t\r\x00\x1b\x85\xa0é漢\u2028\ufeff😀",
    "  ",
    ": ",
    " #",
    "\n\n",
]
NUMBERS = [0, -1, 0.5, 1e6, 1234567.5, 1e-5, 1e-7, 2**53, 2**63, 2**64, 1e20, 1e21, -1.5e300]
SYNTAX = [
    *" \t\n:-?,[]{}#&*!|>'\"\\%",
    "\r\n",
    "\n  ",
    "- ",
    ": ",
    "&a ",
    "*a",
    "<<: ",
    "!!str ",
    "!!int ",
    "---\n",
    "\\'",
]


def text(rng):
    kind = rng.random()
    if kind < 0.2:
        return rng.choice(TYPED)
    if kind < 0.4:
        words = [rng.choice(PIECES) if rng.random() < 0.04 else "w" * rng.randrange(12) for _ in range(40)]
        return " ".join(words[: rng.randrange(10, 40)])
    return "".join(rng.choices(PIECES, k=rng.randrange(5)))


def key(rng):
    # Go's key order is a true order, and so repeatable, only while no letter follows a digit.
    if rng.random() < 0.7:
        return "".join(rng.choices("aB_-.é", k=rng.randrange(3))) + rng.choice(["", "0", "2", "02", "10", "100"])
    return "z" + text(rng) if rng.random() < 0.3 else rng.choice(["y", "null", "", "<<", "a b", "#", "\n"])


def value(rng, depth, leaf):
    kind = rng.random()
    if depth == 0 or kind < 0.3:
        return leaf(rng)
    if kind < 0.6:
        return [value(rng, depth - 1, leaf) for _ in range(rng.randrange(3))]
    return {key(rng): value(rng, depth - 1, leaf) for _ in range(rng.randrange(4))}


def render_each(tmp_path, cases, expression):
    """Compares the expression's result for each case, which it sees as the dot."""
    lines = '{{ range .Files.Get "cases.json" | mustFromJson }}# {{ toJson . | b64enc }} {{ %s | b64enc }}\n{{ end }}'
    chart = write_chart(tmp_path, {"cases.json": json.dumps(cases), "templates/a.yaml": lines % expression})
    both = Renderers()

    def results(output):
        rows = [line.split(" ")[2:] for line in output.splitlines()[2:]]
        return [yaml.safe_load(f"!!binary '{''.join(row)}'").decode() for row in rows]

    expected, actual = results(both.with_helm("template", chart)), results(both.with_gco("template", chart))
    wrong = [
        f"{case!r}\n helm {a!r}\n gco  {b!r}" for case, a, b in zip(cases, expected, actual, strict=True) if a != b
    ]
    assert not wrong, f"{len(wrong)} of {len(cases)} differ:\n" + "\n".join(sorted(wrong, key=len)[:20])
    return expected


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("function", ["toYaml", "toYamlPretty"])
def test_random_values_are_written_as_in_helm(tmp_path, function, seed):
    rng = random.Random(seed)

    def leaf(rng):
        return text(rng) if rng.random() < 0.8 else rng.choice([*NUMBERS, None, True])

    assert len(set(render_each(tmp_path, [value(rng, 4, leaf) for _ in range(1500)], f"{function} ."))) > 500


def document(rng):
    shared = {"m": 1}
    data = {"k": value(rng, 3, lambda rng: rng.choice([shared, "a b", "l\nm\n", "it's", *rng.choices(TYPED, k=3)]))}
    style = {"default_flow_style": rng.choice([False, None, True]), "default_style": rng.choice([None, None, '"', ">"])}
    written = yaml.safe_dump(data, width=rng.choice([10, 80]), **style)
    if rng.random() < 0.5:
        written = written.replace("'", "")
    for _ in range(rng.randrange(3)):
        at = rng.randrange(len(written))
        written = written[:at] + rng.choice(SYNTAX) + written[at + rng.randrange(2) :]
    return written


@pytest.mark.parametrize("seed", SEEDS)
def test_random_documents_are_read_as_in_helm(tmp_path, seed):
    rng = random.Random(seed)
    cases = [f"k: {tag}{scalar}" for scalar in TYPED for tag in ["", "!!float ", "!!str ", "! "]]
    cases += [f"{scalar}: k" for scalar in TYPED]
    cases += [
        "a: &a {x: 1, y: 1}\nb: {x: 2, <<: [*a, {y: 3, z: 3}], z: 4}",
        "k: !!binary /2E=",
        "k: [a:, b]",
        "k: {a:}",
    ]
    # Known differences: Go lets a tag hold commas and brackets, and ignores whatever follows a leading {}.
    documents = (document(rng) for _ in range(2000))
    cases += [each for each in documents if not re.search(r"!\S*[][,]|^\{\}.", each)]
    results = render_each(tmp_path, cases, '(ternary "refused" (fromYaml . | toJson) (hasKey (fromYaml .) "Error"))')
    assert 200 < results.count("refused") < len(cases) - 1000
