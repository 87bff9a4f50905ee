"""Saves all that a project has in the cluster, the bucket and SSM, and puts it back on another bed."""

import base64
import gzip
import json
import re
import time
from datetime import UTC, datetime, timedelta

from bed import wait_for
from released import HERE
from released.site import BUCKET, INVENTORY, Site, inventory

FOLDER = HERE / "recorded"
JOURNAL = "gco.io/journal"
# A sample comes back this many seconds old: its Leases have expired, and its waits have not.
AGE = 60
TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z")


def save(site: Site, sample: str, *files: str, **facts) -> None:
    """`files` are more keys of the bucket. `facts` are what CloudFormation or Step Functions would remember."""
    objects = site.objects(site.name) + site.records()
    for each in objects:
        each.pop("status", None)
        del each["metadata"]["resourceVersion"]
    for key in files:
        (FOLDER / key).parent.mkdir(parents=True, exist_ok=True)
        (FOLDER / key).write_bytes(_read(site, key))
    content = {
        "recorded_at": int(time.time()),
        "facts": facts,
        "objects": objects,
        "files": files,
        "bucket": {key: _read(site, key).decode() for key in site.stored()},
        "parameters": site.parameters(),
    }
    (FOLDER / f"{sample}.json").write_text(json.dumps(content, indent=1) + "\n")


def _read(site: Site, key: str) -> bytes:
    return site.s3.get_object(Bucket=BUCKET, Key=key)["Body"].read()


def load(sample: str) -> dict:
    return json.loads((FOLDER / f"{sample}.json").read_text())


def restore(site: Site, sample: str) -> dict:
    """Returns the facts. Only UIDs, which the API server chooses, and the clocks of unfinished work change."""
    content, uids = load(sample), {}
    shift = timedelta(seconds=time.time() - content["recorded_at"] - AGE)
    for each in content["objects"]:
        metadata = each["metadata"]
        if each["kind"] == "Lease":
            each["spec"] = json.loads(_shifted(json.dumps(each["spec"]), shift))
        if JOURNAL in metadata.get("annotations", {}):
            metadata["annotations"][JOURNAL] = _shifted(metadata["annotations"][JOURNAL], shift)
        if entries := inventory(each):
            each["data"][INVENTORY] = _packed(entries, uids)
        old, managers = metadata.pop("uid"), metadata.pop("managedFields", [{}])
        uids[old] = site.kube.create(each)["metadata"]["uid"]
        site.kube.patch(
            each["kind"], metadata["name"], metadata["namespace"], {"metadata": {"managedFields": managers}}
        )

    for key in content["files"]:
        site.s3.put_object(Bucket=BUCKET, Key=key, Body=(FOLDER / key).read_bytes())
    for key, text in content["bucket"].items():
        site.s3.put_object(Bucket=BUCKET, Key=key, Body=text.encode())
    for name, value in content["parameters"].items():
        site.ssm.put_parameter(Name=name, Value=value, Type="String")

    def running() -> bool:
        return all(each["status"].get("readyReplicas") for each in site.kube.list("Deployment", site.name))

    wait_for(running, "the restored Deployments")
    return content["facts"]


def _shifted(text: str, shift: timedelta) -> str:
    def later(found: re.Match) -> str:
        return (datetime.fromisoformat(found[0]) + shift).astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")

    return TIME.sub(later, text)


def _packed(text: str, uids: dict[str, str]) -> str:
    for old, new in uids.items():
        text = text.replace(old, new)
    return base64.b64encode(gzip.compress(text.encode())).decode()
