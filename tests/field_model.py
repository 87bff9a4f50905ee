"""Seeded charts whose fields change and go at random. After each upgrade, every object must equal a fresh one."""

import copy
import random

from bed.kube import ApiError
from releases import FIELDS_SET_BY_SERVER, Release, differing, leaves, resource

ABSENT = object()
INSTALLERS = ("gco", "helm", "helm, client-side", "another client", "another client, server-side")


def env(*names):
    return [{"name": name, "value": f"{name}{index}"} for index, name in enumerate(names)]


def ports(key, *pairs):
    return [{"name": name, key: number} for name, number in pairs]


CONTAINER = {
    "image": ["example.test/app:1", "example.test/app:2", "example.test/app", "example.test:5000/app:latest"],
    "imagePullPolicy": [ABSENT, ABSENT, None, "", "Always", "Never"],
    "args": [ABSENT, None, ["a"], ["b", "a"]],
    "env": [
        ABSENT,
        None,
        env("A", "B"),
        env("B", "C", "A"),
        env("A", "B", "A"),
        [{"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
        [{"name": "A", "value": None}, {"name": "B", "value": ""}],
    ],
    "ports": [
        ABSENT,
        ports("containerPort", ("http", 80)),
        ports("containerPort", ("http", 81), ("admin", 80)),
        ports("containerPort", ("http", 80), ("metrics", 80)),
        [{"containerPort": 53}, {"containerPort": 53, "protocol": "UDP"}],
    ],
    "livenessProbe": [
        ABSENT,
        None,
        {"httpGet": {"port": 80}},
        {"tcpSocket": {"port": 80}, "periodSeconds": 3},
        {"exec": {"command": ["true"]}, "httpGet": None},
    ],
    "resources": [ABSENT, None, {}, {"limits": {"cpu": 0.5}}, {"limits": {"memory": "1024Mi"}, "requests": {"cpu": 1}}],
    "securityContext": [ABSENT, {"runAsUser": 1}, {"privileged": False, "capabilities": {"drop": ["ALL"]}}],
    "retired": [ABSENT, ABSENT, ABSENT, True],
}
POD = {
    **{("containers", 0, key): choices for key, choices in CONTAINER.items()},
    ("serviceAccountName",): [ABSENT, None, "one", "two"],
    ("serviceAccount",): [ABSENT, ABSENT, ABSENT, "old", "older"],
    ("hostNetwork",): [ABSENT, False],
    ("terminationGracePeriodSeconds",): [ABSENT, None, 5],
    ("tolerations",): [ABSENT, [], [{"operator": "Exists"}]],
    ("imagePullSecrets",): [ABSENT, [{"name": "a"}], [{"name": "b"}, {"name": "b"}]],
    ("initContainers",): [ABSENT, [{"name": "init", "image": "example.test/init"}]],
    ("volumes",): [
        ABSENT,
        [{"name": "v"}],
        [{"name": "v", "emptyDir": None}],
        [{"name": "v", "emptyDir": {"medium": "Memory"}}],
        [{"name": "v", "configMap": {"name": "c"}}, {"name": "w", "emptyDir": {}}],
        [{"name": "v", "secret": {"secretName": "s", "defaultMode": 256}}],
    ],
}
METADATA = {
    ("metadata", "labels"): [ABSENT, {"a": "1"}, {"a": "2", "b": "1"}],
    ("metadata", "annotations"): [ABSENT, None, {"a": "1"}, {"b": "2"}],
}
# The selector matches no node, so that no pod starts.
POD_SPEC = {"nodeSelector": {"node": "none"}, "containers": [{"name": "main"}]}
WORKLOAD = {
    "selector": {"matchLabels": {"app": "a"}},
    "template": {"metadata": {"labels": {"app": "a"}}, "spec": POD_SPEC},
}


def under(prefix, fields):
    return {(*prefix, *(key if isinstance(key, tuple) else (key,))): choices for key, choices in fields.items()}


def workload(kind, **fields):
    return resource("apps/v1", kind, "a", spec=WORKLOAD), under(
        ["spec"], {**under(["template", "spec"], POD), **fields}
    )


def spec(api_version, kind, name, fixed, **fields):
    return resource(api_version, kind, name, spec=fixed), under(["spec"], fields)


def strategies(other, tuned):
    return [ABSENT, None, {}, {"type": other}, {"type": "RollingUpdate", "rollingUpdate": tuned}]


def backend(number):
    return {"service": {"name": "a", "port": {"number": number} if number else {"name": "http"}}}


# Each object's fixed part, and the values that each of its other fields may take.
OBJECTS = [
    workload("Deployment", replicas=[ABSENT, None, 0, 2], strategy=strategies("Recreate", {"maxSurge": 2})),
    workload("StatefulSet", replicas=[ABSENT, 0], updateStrategy=strategies("OnDelete", {"partition": 1})),
    workload("DaemonSet", updateStrategy=strategies("OnDelete", {"maxUnavailable": 2})),
    (
        resource(
            "batch/v1",
            "CronJob",
            "a",
            spec={
                "schedule": "0 3 29 2 *",
                "jobTemplate": {"spec": {"template": {"spec": {**POD_SPEC, "restartPolicy": "Never"}}}},
            },
        ),
        under(["spec"], {**under(["jobTemplate", "spec", "template", "spec"], POD), "suspend": [ABSENT, True, False]}),
    ),
    spec(
        "v1",
        "Service",
        "a",
        {},
        type=[ABSENT, None, "ClusterIP", "NodePort", "LoadBalancer"],
        clusterIP=[ABSENT, None, ""],
        selector=[{"app": "a"}, {"app": "a", "tier": "b"}],
        sessionAffinity=[ABSENT, "None", "ClientIP"],
        internalTrafficPolicy=[ABSENT, "Local"],
        ports=[
            [{"port": 80}],
            [{"port": 80, "targetPort": "http", "nodePort": None}],
            [{"port": 80, "targetPort": 0, "protocol": ""}],
            ports("port", ("http", 81)),
            ports("port", ("admin", 81), ("http", 80)),
            [{"name": "tcp", "port": 53}, {"name": "udp", "port": 53, "protocol": "UDP"}],
        ],
    ),
    spec(
        "networking.k8s.io/v1",
        "NetworkPolicy",
        "a",
        {},
        podSelector=[{}, None, {"matchLabels": {"app": "a"}}],
        policyTypes=[ABSENT, ABSENT, ["Egress"]],
        ingress=[ABSENT, [{}]],
        egress=[ABSENT, [], [{"ports": [{"port": 53}]}]],
    ),
    spec(
        "networking.k8s.io/v1",
        "Ingress",
        "a",
        {},
        ingressClassName=[ABSENT, None, "a"],
        defaultBackend=[backend(80), backend(None)],
        tls=[ABSENT, [{"secretName": "a"}]],
    ),
    spec(
        "autoscaling/v2",
        "HorizontalPodAutoscaler",
        "a",
        {"maxReplicas": 5, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "absent"}},
        minReplicas=[ABSENT, None, 2],
        behavior=[ABSENT, {"scaleDown": {"stabilizationWindowSeconds": 9}}, {"scaleUp": {"selectPolicy": "Min"}}],
    ),
    (
        resource("policy/v1", "PodDisruptionBudget", "a"),
        {("spec",): [{"minAvailable": 1}, {"maxUnavailable": "10%", "minAvailable": None}]},
    ),
    spec(
        "v1",
        "PersistentVolumeClaim",
        "a",
        {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
        storageClassName=[ABSENT, None],
        volumeMode=[ABSENT, None, "Filesystem"],
    ),
    (resource("v1", "ConfigMap", "a"), {("data",): [ABSENT, None, {"a": "1", "b": None}, {"b": "2"}]}),
    (
        resource("v1", "Secret", "a"),
        {
            ("type",): [ABSENT, "Opaque"],
            ("data",): [ABSENT, {"a": "MQ=="}, {"b": "Mg=="}],
            ("stringData",): [ABSENT, {"a": "3"}, {"c": "4"}],
        },
    ),
    (resource("v1", "ServiceAccount", "a"), {("automountServiceAccountToken",): [ABSENT, None, False]}),
]


def build(fixed, chosen):
    body = copy.deepcopy(fixed)
    for (*parents, key), value in chosen.items():
        holder = body
        for parent in parents:
            holder = holder[parent]
        if value is not ABSENT:
            holder[key] = copy.deepcopy(value)
    return body


def revisions(seed):
    """Endless manifests. Each gives about a third of the fields of the one before another value."""
    dice = random.Random(seed)
    chosen = [{} for _ in OBJECTS]
    while True:
        for (_, fields), values in zip(OBJECTS, chosen, strict=True):
            for path, choices in {**fields, **METADATA}.items():
                if path not in values or dice.random() < 0.35:
                    values[path] = dice.choice(choices)
        yield [build(fixed, values) for (fixed, _), values in zip(OBJECTS, chosen, strict=True)]


def comparable(live):
    """An object without what the server allocates, and what Helm and controllers note on it."""
    live = copy.deepcopy(live)
    live.pop("status", None)
    metadata, own = live["metadata"], live.get("spec", {})
    for field in (*FIELDS_SET_BY_SERVER, "namespace", "finalizers"):
        metadata.pop(field, None)
    for field in ("labels", "annotations"):
        metadata[field] = {key: value for key, value in metadata.get(field, {}).items() if "." not in key}
    for field in ("clusterIP", "clusterIPs", "volumeName"):
        own.pop(field, None)
    for port in own.get("ports", []):
        port["nodePort"] = "nodePort" in port
    return live


def rename_manager(release, objects, name):
    """Makes the release look like the work of a program that embeds Helm."""
    for body in objects:
        live = release.get(body["kind"], body["metadata"]["name"])
        entries = [
            {**entry, "manager": name} if entry["manager"] == "helm" else entry
            for entry in live["metadata"].get("managedFields", [])
        ]
        patch = {"metadata": {"managedFields": entries}}
        release.kube.patch(body["kind"], body["metadata"]["name"], release.namespace, patch)


def install(release, helm, installer, manifests):
    """Helm 4's server-side apply refuses some manifests, so objects that it cannot make come with the first upgrade."""
    objects = next(manifests)
    if installer == "gco":
        release.chart(*objects).upgrade()
        return
    server_side = installer in ("helm", "another client, server-side")
    if server_side:
        objects = [body for body in objects if accepts_apply(release, body)]
    release.chart(*objects)
    helm(*release.upgrade_args(f"--server-side={str(server_side).lower()}", "--disable-openapi-validation"))
    if installer.startswith("another client"):
        rename_manager(release, objects, "helm-controller" if server_side else "Go-http-client")


def accepts_apply(release, body):
    path = release.kube.resource(body["kind"]).path(release.namespace, body["metadata"]["name"])
    try:
        return release.kube.request("PATCH", f"{path}?dryRun=All&fieldManager=t", body, "application/apply-patch+yaml")
    except ApiError:
        return False


def play(seed, upgrades, gco, helm, kube, namespace, folder):
    """The oracle is the API server: a dry run of each object's creation, in `namespace`, which stays empty."""
    release = Release(gco, kube, f"{namespace}-{seed}", folder)
    kube.create(resource("v1", "Namespace", release.namespace))
    manifests, installer = revisions(seed), INSTALLERS[seed % len(INSTALLERS)]
    try:
        install(release, helm, installer, manifests)
        for step in range(1, upgrades + 1):
            objects, where = next(manifests), f"seed {seed}, installed by {installer}, upgrade {step}"
            before = [release.get(body["kind"], "a") for body in objects]
            plan = release.chart(*objects).upgrade("--dry-run")
            release.upgrade()
            planned = {change["object"]["kind"]: change for change in plan["changes"]}
            for body, old in zip(objects, before, strict=True):
                kind = body["kind"]
                fresh = kube.request("POST", f"{kube.resource(kind).path(namespace)}?dryRun=All", body)
                live = release.get(kind, "a")
                ours, theirs = leaves(comparable(live)), leaves(comparable(fresh))
                wrong = {path: (ours.get(path), theirs.get(path)) for path in differing(ours, theirs)}
                assert not wrong, f"{where}: {kind} has, against a fresh one: {wrong}"
                assert "refusal" not in planned.get(kind, {}), where
                if old:
                    assert live["metadata"]["uid"] == old["metadata"]["uid"], where
                    # A second change would be a second rollout.
                    assert live["metadata"].get("generation", 0) <= old["metadata"].get("generation", 0) + 1, where
                    assert kind in planned or comparable(live) == comparable(old), f"{where}: {kind} was not planned"
            assert release.upgrade("--dry-run")["changes"] == [], where
    finally:
        kube.delete("Namespace", release.namespace)
