"""A run that fails on a chart value says where and why, and leaves the value nowhere."""

import json

pytest_plugins = ["addons"]

SECRET = "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData:\n  password: VALUE\n"


def test_a_failed_render_leaves_no_value_in_status_logs_or_history(addons):
    hidden = f"hush{addons.name}"
    schema = {"values.schema.json": json.dumps({"properties": {"a": {"pattern": "^[0-9]+$"}}})}
    addons.chart("alias", SECRET.replace("VALUE", "{{ .Values.a }}"), values={"a": f"*{hidden}"}, depends_on=[])
    addons.chart("tpl", SECRET.replace("VALUE", "{{ tpl .Values.a . }}"), values={"a": "{{" + hidden}, depends_on=[])
    addons.chart("schema", files=schema, values={"a": hidden}, depends_on=[])
    result = addons.create(WaitForConvergence="false").ended()
    assert result["status"] == "FAILED"

    rows = addons.rows()
    assert "alias/templates/1.yaml is not valid YAML: line 5, column 13: unknown anchor" in rows["alias"]["message"]
    assert "tpl/templates/1.yaml:5" in rows["tpl"]["message"]
    assert "at /a: must match the pattern" in rows["schema"]["message"]
    logs = [addons.provider.logs(function) for function in ("helm-installer", "kubectl-applier", "orchestrator")]
    assert addons.name in logs[0]
    assert hidden not in str([addons.parameters(), result, addons.history(), logs])
