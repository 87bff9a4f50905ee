"""Which schemas, and which values under them, are accepted. Helm is the judge.

Ids use the scheme `chart:`, which Helm cannot fetch, so that no mistake here reaches a network.
"""

import json
import re

from rendering import CHART_YAML, write_chart

DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
DRAFT_2019 = {"$schema": "https://json-schema.org/draft/2019-09/schema"}
TEXT = {"type": "string"}
FITS, MISFITS = "x", 1

IDS = [
    *("#/properties/a b", "#/properties/{a}|b", "#/a#b", "#a b", "#é", "a b.json", "a[0]", "é.json", "", "#"),
    *("https://127.0.0.1:99999/s", "https://", "https://1.2.3.4.5/", "urn:a b", "//h/s", "a?b c", "a:b"),
    *("#/100%", "100%", "a\\b", "https://a b/", ":a", "1:a", "https://h:port/", "https://[::1/", "a\nb"),
]
NAMES = ["Map[string]x", "a b", "a<b>", "a|b^c", "{a}", 'a"b', "é", "a#b", "a?b", "100%", "a\\b", "a%20b"]
PATTERNS = [
    *(r"^[\w-.]+$", r"^x|{{.*}}$", r"^x{,2}$|x", r"^[[:alpha:]]$", r"^\pL$", r"^[x[]$", r"^[x&&y]$", r"^[x~~y]$"),
    *(r"^\Qx\E$", r"(?i)^X\z", r"^\170$", r"^[\_\-\/x]$", r"^\<?x\>?$", r"\bx\b", r"\Bx|x", r"^(?P<n>x)(?P<n>y)?$"),
    *(r"^\a?x", r"^[^]]$", r"^[+--x]$", r"^y$", r"^\D$", r"^\d$", ""),
    *(r"(?=x)", r"(?<!y)x", r"(x)\1", r"\u0078", r"\cA|x", r"x{1001}", r"x**", r"(?x)x", r"\p{Nothing}", "[x", r"x\Z"),
]


def of_a(schema, **rest):
    return {"properties": {"a": schema}, **rest}


def embedded(draft, **keywords):
    return {"$id": "chart://s/inner.json", **draft, **keywords}


# Each is tried with a value that fits and one that does not.
REFERENCES = [
    *(DRAFT_7 | of_a({"$ref": f"#/definitions/{name}"}, definitions={name: TEXT}) for name in NAMES),
    of_a({"$ref": "#/$defs/a%20b~1c~0"}, **{"$defs": {"a b/c~": TEXT}}),
    DRAFT_7 | of_a({"$ref": "#/$defs/a b"}, **{"$defs": {"a b": {"$ref": "#/x/y"}}, "x": {"y": TEXT}}),
    DRAFT_7 | of_a({"$ref": "#/x/default"}, x={"default": {"type": "string", "pattern": r"[\w-.]"}}),
    DRAFT_7 | of_a({"$ref": "#a b"}, definitions={"x": {"$id": "#a b", **TEXT}}),
    DRAFT_7 | of_a({"$ref": "a b.json"}, definitions={"x": {"$id": "a%20b.json", **TEXT}}),
    DRAFT_7 | of_a({"$ref": "#/definitions/x", "$id": "a b"}, definitions={"x": TEXT}),
    DRAFT_7 | of_a({"$ref": "#/definitions/absent"}),
    DRAFT_7 | of_a(TEXT, definitions={"unused": {"$ref": "#/absent"}, "far": {"$ref": "chart://s/absent"}}),
    DRAFT_7
    | of_a({"$ref": "#/patternProperties/^z[\\w-.]".replace("\\", "%5C")}, patternProperties={r"^z[\w-.]": TEXT}),
    DRAFT_7 | of_a({"$ref": "http://json-schema.org/draft-07/schema#/properties/title"}),
    DRAFT_4 | of_a({"$ref": "#/definitions/a b"}, id="chart://s/a b", definitions={"a b": TEXT}),
    DRAFT_4 | of_a({"$ref": "#x"}, definitions={"x": {"id": "#x", **TEXT}}),
    of_a({"$ref": "urn:anything at all"}),
    of_a({"$ref": "values.schema.json#/$defs/x"}, **{"$defs": {"x": TEXT}}),
    of_a({"$ref": "#/$defs/x"}, **{"$id": "urn:chart:app", "$defs": {"x": TEXT}}),
    of_a({"$ref": "other#/$defs/x"}, **{"$id": "urn:chart:app", "$defs": {"x": TEXT}}),
    of_a({"$ref": "../b/./c"}, **{"$id": "chart://s/a/root", "$defs": {"x": {"$id": "/b/c", **TEXT}}}),
    of_a({"$ref": "#x"}, **{"$id": "chart://s/a b", "$defs": {"x": {"$anchor": "x", **TEXT}}}),
    of_a({"$dynamicRef": "#x"}, **{"$id": "chart://s/a b", "$defs": {"x": {"$dynamicAnchor": "x", **TEXT}}}),
    DRAFT_2019 | of_a({"$recursiveRef": "#"}, **{"$recursiveAnchor": True, "type": ["object", "string"]}),
    of_a({"$id": "same", **TEXT}, **{"$defs": {"x": {"$id": "same"}}}),
    of_a(embedded({}, **{"$ref": "#/$defs/x", "$defs": {"x": TEXT}}), **{"$defs": {"x": False}}),
    of_a(embedded(DRAFT_7, allOf=[{"$id": "#/allOf/0", **TEXT}], items=[TEXT])),
    of_a({"$ref": "#/$defs/in/definitions/x"}, **{"$defs": {"in": embedded(DRAFT_7, definitions={"x": TEXT})}}),
    DRAFT_7 | of_a({"$ref": "chart://s/inner.json"}, definitions={"in": embedded(DRAFT_2019, **TEXT, format="uri")}),
    of_a({"$id": "#/properties/a", **TEXT}),
    of_a({"$schema": DRAFT_7["$schema"], **TEXT}),
    {"patternProperties": {r"^[\w-.]$": TEXT, r"^[\w\-\.]$": {"minLength": 1}, "^{{": False}},
    {"patternProperties": {r"^a|{x}": {"patternProperties": {"[[]": False}, **TEXT, "pattern": "x|{"}}},
    {"patternProperties": {"(?!a)": TEXT}},
    of_a({"enum": ["x", {"pattern": "(", "$ref": "%"}], "default": {"$id": "%"}}),
    {"properties": {"pattern": TEXT, "$id": TEXT, "a": TEXT}},
]
CASES = [
    *((DRAFT_7 | of_a({"$id": text}), FITS) for text in IDS),
    *((of_a({"pattern": pattern}), FITS) for pattern in PATTERNS),
    *((of_a({"pattern": r"^\w\s?$"}), value) for value in ["é", "x\u00a0", "x\v", "x\f"]),
    *((schema, value) for schema in REFERENCES for value in (FITS, MISFITS)),
]

URLS = [
    *("https://h/a b", "https://h/{a}/{b", "https://h/{{a}}", "https://h/?q={{ a }}", "s3://b_c/é|", "h:80", "a/b", ""),
    *(
        "https://{{ .Values.host }}/",
        "https://h:99999",
        "https://h:p",
        "https://h/100%",
        "https://h/?100%",
        "a\\b",
        "*",
    ),
    *(
        "https://u:p@ss@h",
        "https://[::1]:1",
        "https://[::1%25e]",
        "pg://a:1,b:2/d",
        "https://",
        "://h",
        "1.2.3.4:80",
        "x:a\\b",
    ),
]
FORMATS = {
    **dict.fromkeys(["uri", "iri", "uri-reference", "iri-reference", "uri-template"], URLS),
    "regex": PATTERNS,
    "semver": ["1.2.3", "1.2.3-a.0+b.01", "v1.2.3", "1.2", "1.02.3", "1.2.3-01", "1.2.3-", "1.2.3+", "1.2.3-a_b"],
    "email": ["a@b", "a.b+c@d.e", "@b", "a@", "a..b@c", '"a b"@c', "a@[1.2.3.4]", "a@b.", "é@b", "A <a@b>", ""],
    "hostname": ["a", "a.b.", "A-1.b", "a_b", "*.a", "-a", "a..b", "1.2.3.4", "é", "a" * 64, "xn--a", ""],
    "idn-hostname": ["é", "a_b", "-", ""],
    "idn-email": ["é@é", "none"],
    "ipv4": ["1.2.3.4", "01.2.3.4", "1.2.3", "1.2.3.256", "1.2.3.4/8", ""],
    "ipv6": ["::1", "::ffff:1.2.3.4", "::1%e", "1.2.3.4", "[::1]", ""],
    "date": ["2024-02-29", "2023-02-29", "2024-2-9", ""],
    "time": ["10:00:00Z", "10:00:00.5+01:00", "10:00:00", "23:59:60z", "10:00:60Z", ""],
    "date-time": ["2024-02-29t10:00:00z", "2024-02-29 10:00:00Z", "2024-02-29T10:00:00", ""],
    "duration": ["P1D", "PT1H30M", "P1W", "P1Y1D", "PT", "5m", ""],
    "uuid": ["123e4567-E89b-12d3-a456-426614174000", "123e4567", ""],
    "json-pointer": ["", "/a b", "a", "/~2"],
    "int32": ["anything"],
}


def chart_with(schema, values, name="app"):
    files = {"Chart.yaml": CHART_YAML.format(name), "values.yaml": json.dumps(values)}
    return files | {"values.schema.json": json.dumps(schema)}


def test_ids_references_and_patterns_are_read_as_in_helm(offline_helm, offline_gco, tmp_path):
    # As subcharts of one parent, Helm judges them all in one run.
    charts = [
        write_chart(tmp_path / f"charts/c{index}", chart_with(schema, {"a": value}, f"c{index}"))
        for index, (schema, value) in enumerate(CASES)
    ]
    said = offline_helm("template", write_chart(tmp_path, {}), check=False).stderr
    refused = set(re.findall(r"(c\d+):\n", said))
    assert len(CASES) / 4 < len(refused) < len(CASES) * 3 / 4, said

    differences = []
    for chart, case in zip(charts, CASES, strict=True):
        ours = offline_gco("helm", "template", chart, check=False)
        if ours.returncode != (chart.name in refused):
            differences.append(f"{json.dumps(case)}: {ours.stderr or 'accepted'}")
    assert not differences, "\n".join(differences)


def test_formats_are_checked_as_in_helm(offline_helm, offline_gco, tmp_path):
    cases = [(name, text) for name, texts in FORMATS.items() for text in texts]

    def refused(command, indexes):
        schema = DRAFT_7 | {"properties": {f"v{index}": {"format": cases[index][0]} for index in indexes}}
        chart = write_chart(tmp_path, chart_with(schema, {f"v{index}": cases[index][1] for index in indexes}))
        said = command("template", chart).stderr
        return {cases[int(index)] for index in re.findall(r"at '?/v(\d+)", said)}

    indexes = range(len(cases))
    expected = refused(lambda *words: offline_helm(*words, check=False), indexes)
    # gco lists twenty problems at most.
    batches = (indexes[start : start + 20] for start in indexes[::20])
    found = [refused(lambda *words: offline_gco("helm", *words, check=False), batch) for batch in batches]
    assert len(expected) > len(cases) / 4
    assert set().union(*found) == expected


def test_a_refusal_quotes_the_schema_as_it_is_written(offline_gco, tmp_path):
    for schema, message in [
        ({"pattern": r"^[\w-.]{9}$"}, r"at /a: must match the pattern ^[\w-.]{9}$"),
        ({"pattern": "(?=x)"}, "the pattern (?=x) at #/properties/a is not in Go's RE2 syntax"),
        ({"$ref": "chart://s/a b.json#/x"}, "it refers to chart://s/a b.json, but"),
        ({"$ref": "#/100%"}, "the $ref at #/properties/a is not a URL"),
    ]:
        done = offline_gco("helm", "template", write_chart(tmp_path, chart_with(of_a(schema), {"a": "x"})), check=False)
        assert done.returncode == 1 and message in done.stderr, done.stderr
