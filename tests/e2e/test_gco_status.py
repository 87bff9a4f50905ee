"""What GCO's own `gco stacks addons status` makes of a stack's parameters."""

import json

from addons import config_map
from safety import claim, placed

pytest_plugins = ["addons"]

HEALTHY = {"installed", "uninstalled", "absent", "applied", "validated"}


def unhealthy_to_gco(addons) -> set[str]:
    """It hides only the input and the execution. Anything else must be a JSON object with a status that it knows."""
    shown = {name for name in addons.parameters() if name.split(".")[0] not in ("_input", "_execution")}
    rows = addons.rows()
    return {name for name in shown if rows.get(name, {}).get("status") not in HEALTHY}


def test_every_record_of_a_healthy_stack_is_healthy_to_gco(addons):
    name = addons.name
    addons.chart("web")
    addons.chart("dropped")
    addons.chart("disabled", enabled=False)
    addons.manifest("10-base.yaml", config_map("stays", name), placed(claim("data"), name))
    addons.manifest("post-helm-late.yaml", config_map("goes", name))
    addons.create().converged()
    assert unhealthy_to_gco(addons) == set()

    del addons.catalog["charts"]["dropped"]
    addons.manifest("10-base.yaml", config_map("stays", name))
    (addons.folder / "manifests/post-helm-late.yaml").unlink()
    addons.update().converged()
    assert {"_kept", "prune_post_helm", "prune_manifests"} <= set(addons.rows())
    assert unhealthy_to_gco(addons) == set()
    ours = {row["name"]: row["status"] for row in json.loads(addons.gco("status", "-o", "json").stdout)}
    assert (ours["_kept"], ours["prune_manifests"]) == ("kept", "deleted")

    rows = addons.rows()
    earlier = {row: rows[row] | {"status": rows[row].pop("outcome")} for row in ("_kept", "prune_manifests")}
    earlier["_endpoints"] = {"version": 1, "groups": {}, "registry_regions": []}
    for row, fields in earlier.items():
        addons.ssm.put_parameter(Name=f"{addons.root}/{row}", Value=json.dumps(fields), Type="String", Overwrite=True)
    assert unhealthy_to_gco(addons) == set(earlier)
    addons.gco("status")
    addons.gco("install", "--wait")
    assert unhealthy_to_gco(addons) == set()
    addons.stack.delete()
    assert addons.leftovers() == []
