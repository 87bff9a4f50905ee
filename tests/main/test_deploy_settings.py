"""How parameters and credentials get from the user's shell to SAM and to gco."""

import json
from contextlib import closing
from pathlib import Path

import pytest

import checkout
import sam_parameters
from bed import paths
from bed.commands import Command
from bed.web import Server

TEMPLATE = paths.ROOT / "templates/addons.yaml"
# Prints what the SAM CLI's own parser makes of each line of its input.
SAM_READS = """
import json, sys
from samcli.cli.types import CfnParameterOverridesType
print(json.dumps([CfnParameterOverridesType().convert((text,), None, None) for text in json.load(sys.stdin)]))
"""
AS_SAM_TAKES_THEM = [
    "",
    "ProjectName=a  EnabledCharts=b,c",
    "EnabledCharts=\"keda, cert-manager\" Gateway='a b'",
    r"EnabledCharts=keda,\ cert-manager Mirror=https://a.example/?b=c",
    r'Charts="{\"a\": {\"b\": \"c Gateway=d\"}}" Bundle=""',
    """Charts='{"a": 1}' "Gateway"=a""",
    r"Charts='{\"a\": 1}'",
    'ParameterKey=Gateway,ParameterValue=a,b ParameterKey=Charts,ParameterValue="c d"',
]


def read(text):
    return sam_parameters.read("ADDONS_PARAMS", text, TEMPLATE)


def test_what_sam_takes_means_the_same_and_any_value_reaches_it(tmp_path):
    awkward = [
        "",
        " a ",
        '"a"',
        "'a'",
        '"',
        r"\" \' \  \\",
        "a\nb: c\n",
        "ParameterKey=a,ParameterValue=b",
        "010",
        "é😀",
    ]
    values = {f"Key{index}": value for index, value in enumerate([*awkward, "word " * 200, "file://a.yaml"])}
    texts = [*AS_SAM_TAKES_THEM, sam_parameters.write(values, tmp_path / "parameters.yaml")]
    python = Command(Path(paths.TOOLS, "sam/bin/python"))
    assert python.json("-c", SAM_READS, input=json.dumps(texts)) == [*map(read, AS_SAM_TAKES_THEM), values]


@pytest.mark.parametrize(
    "value", ["keda, cert-manager", '{"a": "b Gateway=c"}', r'{"a": "say \"b\""}', "{a: {b: it's}}", "[]", ""]
)
def test_a_value_that_sam_would_cut_stays_whole(value):
    assert read(f"Charts={value} ProjectName=a") == {"Charts": value, "ProjectName": "a"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("s3cret", "expected KEY=VALUE at its start"),
        ('Charts="a" s3cret', "expected KEY=VALUE after Charts"),
        ('Charts="s3cret', "the quotes of Charts"),
        ('Charts="{"a": "s3cret"}"', "the quotes of Charts"),
        ("EnabledChart=s3cret", "addons.yaml has no parameter EnabledChart"),
        ("Charts=" + "s3cret" * 700, "Charts is over CloudFormation's 4096 bytes"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_refused_without_its_value(text, message):
    with pytest.raises(sam_parameters.ParameterError, match=f"ADDONS_PARAMS: {message}") as refusal:
        read(text)
    assert "s3cret" not in str(refusal.value)


def test_gco_signs_with_an_aws_login_session(offline_gco, tmp_path):
    tokens = []

    def respond(exchange):
        tokens.append(exchange.headers["X-Amz-Security-Token"])
        exchange.reply(200, {"clusters": []})

    with closing(Server(respond)) as eks:
        offline_gco("clusters", "list", env={**checkout.login_profile(tmp_path), "AWS_ENDPOINT_URL": eks.url})
    assert tokens == ["from-login"]
