"""Seeded patches for a set of objects, within the rules that gco and Kustomize share (see docs/patches.md)."""

import copy
import json
import random
import re
from collections.abc import Iterator
from typing import Any

import yaml

type Object = dict[str, Any]
type Path = tuple[str | int, ...]

NAMESPACE = "default"
# The lists that the patches merge into, by their first key. Only the choice of patches rests on this.
KEYS = {
    **dict.fromkeys(["containers", "initContainers", "env", "volumes", "imagePullSecrets", "webhooks"], "name"),
    "volumeMounts": "mountPath",
    "hostAliases": "ip",
}
WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob", "Pod")
IDENTITY = [("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace")]
TEXTS = ["new", "two words", "a: b", "é✓", "line\nbreak\n", "x\n\n\n", "---", "#x", "*", "v1.10", "007", "null", ""]


def walk(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    yield path, value
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from walk(inner, (*path, key))


def pointer(path: Path) -> str:
    return "".join("/" + str(part).replace("~", "~0").replace("/", "~1") for part in path)


def images_of(objects: list[Object]) -> list[str]:
    lists = [("containers",), ("initContainers",)]
    found = (
        value
        for item in objects
        if item["kind"] != "CustomResourceDefinition"
        for path, value in walk(item)
        if path[-1:] == ("image",) and path[-3:-2] in lists and isinstance(value, str) and value
    )
    return sorted(set(found))


def has_repeats(item: Object) -> bool:
    """Whether a list repeats a merge key, of which Kustomize then loses items, patched or not."""
    for path, value in walk(item):
        names = {**KEYS, "ports": "port", "topologySpreadConstraints": "topologyKey", "secrets": "name"}
        if isinstance(value, list) and path[-1] in names:
            keys = [
                str(one.get(names[str(path[-1])], one.get("containerPort"))) for one in value if isinstance(one, dict)
            ]
            if len(set(keys)) != len(value) or "None" in keys:
                return True
    return False


class Generator:
    def __init__(self, seed: str, objects: list[Object]):
        self.random, self.objects = random.Random(seed), objects
        self.has_target = False

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def pick(self) -> Object:
        workloads = [item for item in self.objects if item["kind"] in (*WORKLOADS, "Service")]
        return self.random.choice(workloads if workloads and self.chance(0.6) else self.objects)

    def word(self) -> str:
        return f"w{self.random.randrange(10_000)}"

    def value(self) -> Any:
        text = self.random.choice(TEXTS)
        return self.random.choice([text, text, 7, 2.5, True, [text, 1], {"k": text, "a/b~c": {"m": 1}}])

    def like(self, old: Any) -> Any:
        """Another value of the same form, since Kustomize's later stages read containers and references."""
        if isinstance(old, dict):
            return {**old, self.word(): self.value()}
        return old[::-1][:2] if isinstance(old, list) else self.random.choice([self.word(), *TEXTS[:5], 7, True])

    def exact_target(self, item: Object) -> Object:
        group, _, version = item["apiVersion"].rpartition("/")
        target = {"kind": item["kind"], "name": re.escape(item["metadata"]["name"]), "version": version}
        return {**target, "group": re.escape(group)} if group else target

    def selector(self, labels: dict[str, Any]) -> str:
        usable = [(k, v) for k, v in labels.items() if re.fullmatch(r"[a-zA-Z]([\w.-]{0,60}[a-zA-Z0-9])?", str(v))]
        key, value = self.random.choice(usable or [("absent", "x")])
        forms = ["{}={}", "{} == {}", "{}!={}", "{} in ({}, other)", "{} notin (other,{})", "{}", "!{}", "{}={},!none"]
        return self.random.choice(forms).format(key, value)

    def wide_target(self) -> Object:
        """It may match any number of objects, or none."""
        item, other = self.pick(), self.pick()
        metadata, (group, _, version) = item["metadata"], item["apiVersion"].rpartition("/")
        name = metadata["name"]
        choices = {
            "group": [group, f"{group}|apps", ".*k8s.io", "app"],
            "version": [version, "v1.*", r"v\d"],
            "kind": [item["kind"], f"{item['kind']}|{other['kind']}", ".*Role.*", "Role", "(?i)service"],
            "name": [name, f"{name[:5]}.*", name[:-1], f".*{name[-4:]}", r"[\w-]{1,20}"],
            "namespace": [metadata.get("namespace") or NAMESPACE, "kube-.*", "def"],
            "labelSelector": [self.selector(metadata.get("labels") or {})],
            "annotationSelector": [self.selector(metadata.get("annotations") or {})],
        }
        fields = self.random.sample(sorted(choices), self.random.choice([0, 1, 1, 2, 2, 3]))
        return {field: self.random.choice(choices[field]) for field in fields}

    def merge_map(self, old: Object, path: Path, is_built_in: bool) -> Object:
        patch: Object = {}
        keys = [key for key in old if (*path, key) not in IDENTITY and key != "status" and old[key] is not None]
        is_text = path[-1:] in [("annotations",), ("labels",)]
        for key in keys:
            inner, here = old[key], (*path, key)
            if not self.chance(0.8 if isinstance(inner, dict | list) else 0.25) or key == "helm.sh/hook":
                continue
            # With a target, Kustomize makes text of the nulls and directives in an object's labels and annotations.
            may_remove = here != ("metadata",) and not (self.has_target and here[0] == "metadata")
            if self.chance(0.06) and may_remove:
                patch[key] = None if not isinstance(inner, dict) or self.chance(0.5) else {"$patch": "delete"}
            elif isinstance(inner, dict) and self.chance(0.06) and may_remove:
                patch[key] = {"$patch": "replace", self.word(): self.word()}
            elif isinstance(inner, dict):
                patch[key] = self.merge_map(inner, here, is_built_in)
            elif isinstance(inner, list):
                patch[key] = self.merge_list(inner, here, is_built_in)
            else:
                patch[key] = self.word() if isinstance(inner, str) else not inner if isinstance(inner, bool) else 3
        if self.chance(0.3):
            patch[self.word()] = self.word() if is_text else self.value()
        if path == ("metadata",) and self.chance(0.3):
            patch["finalizers"] = [self.word(), *(old.get("finalizers") or [])[:1]]
        if "image" in old and path[-2:-1] == ("containers",) and is_built_in and self.chance(0.3):
            patch.setdefault("env", [{"name": self.word(), "value": self.random.choice(TEXTS)}])
        return patch

    def merge_list(self, old: list[Any], path: Path, is_built_in: bool) -> list[Any]:
        field = str(path[-1])
        is_keyed = is_built_in and "volumeClaimTemplates" not in path and old and isinstance(old[0], dict)
        if is_keyed and field == "ports" and (key := next((k for k in ("containerPort", "port") if k in old[0]), "")):
            return self.merge_ports(old, key)
        if not is_keyed or field not in KEYS:
            return copy.deepcopy(self.random.sample(old, self.random.randint(min(1, len(old)), len(old))))
        key, items = KEYS[field], []
        for item in self.random.sample(old, self.random.randint(0, len(old))):
            change = {"$patch": "delete"} if self.chance(0.15) else self.merge_map(item, (*path, 0), is_built_in)
            items.append({**change, key: item[key]})
        if self.chance(0.5):
            items.insert(self.random.randint(0, len(items)), {key: self.word(), "extra": self.value()})
        if self.chance(0.08):
            return [{key: self.word()}, {"$patch": "replace"}]
        return items

    def merge_ports(self, old: list[Object], key: str) -> list[Object]:
        """A patch's port names a protocol as its neighbours do, since Kustomize is erratic otherwise."""
        if len({"protocol" in port for port in old}) > 1 or any(port.get("protocol", "") is None for port in old):
            return []
        ports = [{name: port[name] for name in (key, "protocol") if name in port} for port in old]
        chosen = self.random.sample([*ports, {**ports[0], key: 61_000}], self.random.randint(1, len(ports) + 1))
        is_deleted = [port in ports and self.chance(0.2) for port in chosen]
        return [
            {**port, **({"$patch": "delete"} if gone else {"name": self.word()})}
            for port, gone in zip(chosen, is_deleted, strict=True)
        ]

    def merge(self, item: Object) -> Object:
        group = item["apiVersion"].rpartition("/")[0]
        is_built_in = group in ("", "apps", "batch", "admissionregistration.k8s.io")
        self.has_target = self.chance(0.5)
        body = {"$patch": "delete"} if self.chance(0.05) else self.merge_map(item, (), is_built_in)
        metadata = {key: item["metadata"][key] for key in ("name", "namespace") if item["metadata"].get(key)}
        identity = {"apiVersion": item["apiVersion"], "kind": item["kind"]}
        if not self.has_target:
            return {"patch": {**body, **identity, "metadata": {**body.get("metadata", {}), **metadata}}}
        ignored = {"kind": "Any", "metadata": {**body.get("metadata", {}), "name": "any"}}
        return {"target": self.exact_target(item), "patch": {**body, **ignored}}

    def operation(self, item: Object) -> Object:
        places = [
            (path, value) for path, value in walk(item) if path and path[0] not in ("apiVersion", "kind", "metadata")
        ]
        places = [(path, value) for path, value in places if value is not None]
        if not places or self.chance(0.1):
            value = self.random.choice([self.word(), 8080, True])
            return {"op": "add", "path": f"/metadata/annotations/example.com~1{self.word()}", "value": value}
        path, value = self.random.choice(places)
        maps = [place for place, inner in [((), item), *places] if isinstance(inner, dict)]
        vacant = pointer(
            (
                *self.random.choice(
                    [m for m in maps if m[: len(path)] != path and not any(isinstance(p, int) for p in m)]
                ),
                self.word(),
            )
        )
        at = pointer(path)
        choices = [
            {"op": "replace", "path": at, "value": self.like(value)},
            {"op": "remove", "path": at},
            {"op": self.random.choice(["add", "replace"]), "path": vacant, "value": self.value()},
            {"op": self.random.choice(["copy", "move"]), "from": at, "path": vacant},
        ]
        if not isinstance(value, dict | list) and not re.search("[<>&]", str(value)):
            choices.append({"op": "test", "path": at, "value": value})
        if isinstance(value, list) and value:
            index = self.random.choice(["-", 0, len(value), -1])
            choices += [{"op": "add", "path": f"{at}/{index}", "value": self.like(value[0])}] * 4
            choices.append({"op": "remove", "path": f"{at}/-1"})
        if self.chance(0.02):
            wrong = [{"op": "remove", "path": vacant}, {"op": "add", "path": f"{vacant}/x", "value": 1}]
            return self.random.choice([*wrong, {"op": "test", "path": at, "value": "something else"}])
        return self.random.choice(choices)

    def image(self, reference: str) -> Object:
        name = re.sub(r"(:[^/@]*)?(@.*)?$", "", reference, count=1)
        changes = {"newName": f"mirror.test:5000/{self.word()}", "newTag": "1.10", "digest": "sha256:" + "ab" * 32}
        fields = self.random.sample(sorted(changes), self.random.randint(1, 3))
        names = [name, name, name, reference, name.rpartition("/")[2], f".*{name[-5:]}"]
        return {"name": self.random.choice(names), **{field: changes[field] for field in fields}}

    def kustomization(self) -> Object:
        patches, chosen = [], []
        for item in (self.pick() for _ in range(self.random.randint(1, 4))):
            # Each is made for the object as it was rendered, so an object gets one.
            if item in chosen:
                continue
            chosen.append(item)
            if self.chance(0.6) and not has_repeats(item):
                patches.append(self.merge(item))
            else:
                operations = [self.operation(item) for _ in range(self.random.randint(1, 3))]
                # Kustomize copies null from a place that an earlier operation has removed.
                operations.sort(key=lambda operation: operation["op"] not in ("copy", "test"))
                patches.append({"target": self.exact_target(item), "patch": operations})
        # These come last, and so select by what the others have changed.
        for _ in range(self.random.randint(1, 3)):
            mark = {"op": "add", "path": f"/metadata/annotations/{self.word()}", "value": "marked"}
            patches.append({"target": self.wide_target(), "patch": [mark]})
        for patch in patches:
            patch["patch"] = (json.dumps if self.chance(0.3) else yaml.safe_dump)(patch["patch"])
        references = images_of(self.objects)
        images = [self.image(self.random.choice(references)) for _ in range(self.random.randint(0, 2)) if references]
        return {"patches": patches, "images": images}
