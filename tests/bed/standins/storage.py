"""A volume provisioner for every StorageClass, and for claims that name none."""

from bed.kube import Object
from bed.standins.controller import PREFIX, Manager, deleting, place
from bed.state import Bed

PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"


def install(manager: Manager, _bed: Bed) -> None:
    kube = manager.kube

    def provision(claim: Object) -> None:
        spec, uid = claim["spec"], claim["metadata"]["uid"]
        # The volume controller sets this when the class exists and its binding mode allows.
        asked = "volume.kubernetes.io/storage-provisioner" in (claim["metadata"].get("annotations") or {})
        if deleting(claim) or spec.get("volumeName") or not (asked or "storageClassName" not in spec):
            return
        name, namespace = place(claim)
        volume = {
            "capacity": spec["resources"]["requests"],
            "claimRef": {"name": name, "namespace": namespace, "uid": uid},
            "hostPath": {"path": f"/volumes/{uid}"},
            "persistentVolumeReclaimPolicy": "Delete",
            **{key: spec[key] for key in ("accessModes", "storageClassName", "volumeMode") if key in spec},
        }
        metadata = {"name": f"pvc-{uid}", "annotations": {PROVISIONED_BY: PREFIX + "volumes"}}
        kube.apply({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": volume})

    def reclaim(volume: Object) -> None:
        ours = (volume["metadata"].get("annotations") or {}).get(PROVISIONED_BY) == PREFIX + "volumes"
        unwanted = volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete" and not deleting(volume)
        if ours and unwanted and volume["status"].get("phase") in ("Released", "Failed"):
            kube.delete("PersistentVolume", *place(volume))

    manager.control("PersistentVolumeClaim", provision)
    manager.control("PersistentVolume", reclaim)
