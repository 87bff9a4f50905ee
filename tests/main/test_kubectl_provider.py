"""The kubectl provider's function, sent CloudFormation's requests directly."""

import json
import time
from contextlib import closing
from pathlib import Path

import pytest

from bed import wait_for
from bed.kubectl_provider import (
    CHART,
    CHART_FILES,
    MANIFEST,
    PATCH,
    VALUE,
    Resource,
    config_map,
    crd,
    manifest,
    uid,
    widget,
)
from bed.responses import Responses
from bed.runtime import Function

OTHER_STACK = "arn:aws:cloudformation:us-east-1:000000000000:stack/other/1"


@pytest.fixture(scope="module")
def function(bed):
    function = Function("kubectl-provider", bed)
    yield function
    function.kill()


@pytest.fixture(scope="module")
def resource(bed, function):
    with closing(Responses()) as responses:
        numbers = iter(range(1000))
        yield lambda kind: Resource(function, responses, bed.cluster_name, kind, f"Resource{next(numbers)}")


@pytest.fixture
def group(kube, name):
    yield f"{name}.example.com"
    kube.delete("CustomResourceDefinition", f"widgets.{name}.example.com")


@pytest.fixture
def chart(charts, name, namespace):
    charts.add_files(name, "1.0.0", CHART_FILES)

    def properties(values=None, **more):
        source = {"Repository": charts.url, "Chart": name, "Values": json.dumps(values or {})}
        return {"Release": "app", "Namespace": namespace, **source, **more}

    return properties


@pytest.fixture
def releases(helm, namespace):
    return lambda: {release["name"]: release["status"] for release in helm.json("list", "-n", namespace, "-o", "json")}


def patch(namespace, target, apply, restore, kind="strategic"):
    patches = {"ApplyPatchJson": json.dumps(apply), "RestorePatchJson": json.dumps(restore), "PatchType": kind}
    return {"ResourceName": target, "ResourceNamespace": namespace, **patches}


def lookup(namespace, kind, name, path, **more):
    return {"ObjectType": kind, "ObjectName": name, "ObjectNamespace": namespace, "JsonPath": path, **more}


def test_pruning_covers_every_kind_but_those_that_hold_data(resource, kube, namespace, group):
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "worker", "namespace": namespace}}
    objects = resource(MANIFEST)
    objects.create(manifest(widget(group, namespace), crd(group), account, config_map("stays", namespace)))
    objects.update(manifest(config_map("stays", namespace)))
    assert not kube.get("ServiceAccount", "worker", namespace)
    assert not kube.get(f"Widget.{group}", "one", namespace)
    assert kube.get("CustomResourceDefinition", f"widgets.{group}")
    objects.delete()
    assert not kube.get("ConfigMap", "stays", namespace)


def test_without_a_prune_label_dropped_objects_stay_for_good(resource, kube, namespace):
    objects = resource(MANIFEST)
    objects.create({"Manifest": json.dumps([config_map("a", namespace), config_map("b", namespace)])})
    objects.update({"Manifest": json.dumps([config_map("a", namespace)])})
    objects.delete()
    assert not kube.get("ConfigMap", "a", namespace)
    assert kube.get("ConfigMap", "b", namespace)


@pytest.mark.parametrize(
    ("kind", "properties", "reason"),
    [
        (MANIFEST, {"Manifest": "[{"}, "neither JSON nor YAML"),
        (MANIFEST, {"Manifest": '[{"kind": "ConfigMap"}]'}, "document 1 of Manifest"),
        ("Custom::KubernetesManifest", {"Manifest": {"kind": "ConfigMap"}}, "one YAML or JSON text"),
        ("Custom::KubernetesManifest", {"Manifest": "[]", "Wiat": True}, "no property Wiat"),
        (CHART, {"Release": "a"}, "set Chart or ChartAssetURL"),
        (CHART, {"Release": "a", "Chart": "a", "ChartAssetURL": "s3://a/b"}, "excludes"),
        (PATCH, {"ResourceName": "coredns", "ApplyPatchJson": "{}"}, "TYPE/NAME"),
        (PATCH, {"ResourceName": "cm/a", "ApplyPatchJson": "{}", "PatchType": "smart"}, "PatchType"),
        (VALUE, {"ObjectType": "cm", "ObjectName": "a", "JsonPath": ".a[", "TimeoutSeconds": 900}, "JsonPath"),
    ],
)
def test_bad_properties_fail_at_once_and_the_delete_succeeds(resource, kind, properties, reason):
    refused = resource(kind)
    refused.create(properties, fails=reason)
    refused.delete()


def test_a_failed_create_cleans_up_but_leaves_what_was_there_before(resource, kube, namespace):
    kube.create(config_map("theirs", namespace, owner="them"))
    objects = resource(MANIFEST)
    objects.create(manifest(config_map("ours", namespace), config_map("theirs", namespace)), fails="set Overwrite")
    assert not kube.get("ConfigMap", "ours", namespace)
    objects.delete()
    assert kube.get("ConfigMap", "theirs", namespace)["data"] == {"owner": "them"}

    objects.create(manifest(config_map("theirs", namespace), config_map("Bad_", namespace), Overwrite=True), "Bad_")
    objects.delete()
    assert kube.get("ConfigMap", "theirs", namespace)


def test_a_rolled_back_update_keeps_its_id_and_removes_what_the_attempt_added(resource, kube, namespace):
    objects, before = resource(MANIFEST), manifest(config_map("a", namespace, v="1"), config_map("b", namespace))
    created = objects.create(before)["PhysicalResourceId"]
    uids = [uid(kube.get("ConfigMap", name, namespace)) for name in "ab"]
    attempt = manifest(config_map("a", namespace, v="2"), config_map("c", namespace), config_map("Bad_", namespace))
    assert objects.update(attempt, fails="Bad_")["PhysicalResourceId"] == created
    assert objects.update(before)["PhysicalResourceId"] == created
    assert [uid(kube.get("ConfigMap", name, namespace)) for name in "ab"] == uids
    assert kube.get("ConfigMap", "a", namespace)["data"] == {"v": "1"}
    assert not kube.get("ConfigMap", "c", namespace)


@pytest.mark.parametrize("rolled_back", [False, True])
@pytest.mark.parametrize("kind", [MANIFEST, CHART])
def test_renaming_a_logical_id_keeps_every_object(resource, kube, namespace, chart, kind, rolled_back):
    properties = chart() if kind == CHART else manifest(config_map("app", namespace))
    old = resource(kind)
    old.create(properties)
    before = uid(kube.get("ConfigMap", "app", namespace))
    new = old.renamed("Renamed")
    new.create(properties)
    leaving, staying = (new, old) if rolled_back else (old, new)
    leaving.delete()
    assert uid(kube.get("ConfigMap", "app", namespace)) == before
    staying.delete()
    assert not kube.get("ConfigMap", "app", namespace)


@pytest.mark.parametrize("kind", [MANIFEST, CHART])
def test_another_stacks_objects_are_refused_and_left_alone(resource, kube, namespace, chart, kind):
    properties = chart() if kind == CHART else manifest(config_map("app", namespace))
    resource(kind).create(properties)
    rival = resource(kind).renamed("Rival", stack_id=OTHER_STACK)
    rival.create(properties, fails="set Overwrite")
    rival.delete()
    assert kube.get("ConfigMap", "app", namespace)


def test_what_kubectl_and_helm_made_is_taken_over_and_dropped_fields_go(
    resource, kube, kubectl, helm, namespace, chart
):
    kubectl("create", "--save-config", "-f", "-", input=json.dumps(config_map("plain", namespace, a="1", b="2")))
    source = chart()
    helm("install", "app", source["Chart"], "--repo", source["Repository"], "-n", namespace, "--set", "data.b=x")
    before = [uid(kube.get("ConfigMap", name, namespace)) for name in ("plain", "app")]

    resource(MANIFEST).create(manifest(config_map("plain", namespace, a="1")))
    assert resource(CHART).create(source)["Data"]["Revision"] == "2"
    after = [kube.get("ConfigMap", name, namespace) for name in ("plain", "app")]
    assert [uid(live) for live in after] == before
    assert [live["data"] for live in after] == [{"a": "1"}, {"colour": "blue"}]


def test_a_charts_patches_and_images_make_a_revision_when_they_change(resource, kube, namespace, chart):
    def patched(patch, name="app"):
        patches = [{"target": {"kind": "ConfigMap", "name": name}, "patch": patch, "optional": False}]
        return chart({"image": "web:1"}, Patches=patches, Images="[{name: web, newTag: '2'}]")

    release = resource("Custom::HelmChart")
    assert release.create(patched("data: {colour: red}"))["Data"]["Revision"] == "1"
    assert kube.get("Deployment", "app", namespace)["spec"]["template"]["spec"]["containers"][0]["image"] == "web:2"
    assert release.update(patched({"data": {"colour": "red"}}))["Data"]["Revision"] == "1"
    release.update(patched("data: {colour: green}", "other"), fails="matches no rendered object")
    release.update(patched({"immutable": True}), fails="Patches, item 1: `patch` must be text")
    assert kube.get("ConfigMap", "app", namespace)["data"] == {"colour": "red"}
    assert release.update(patched("data: {colour: green}"))["Data"]["Revision"] == "2"
    assert kube.get("ConfigMap", "app", namespace)["data"] == {"colour": "green"}
    release.delete()


def test_skip_validation_drops_unknown_fields_and_the_text_false_is_false(resource, kube, namespace):
    odd = {**config_map("odd", namespace), "colour": "red"}
    resource(MANIFEST).create(manifest(odd, SkipValidation=False), fails="colour")
    resource(MANIFEST).create(manifest(odd, SkipValidation="True"))
    assert kube.get("ConfigMap", "odd", namespace)


def test_a_delete_that_is_held_up_fails_by_name_and_the_next_one_finishes(resource, kube, namespace):
    held = config_map("held", namespace)
    held["metadata"]["finalizers"] = ["example.com/hold"]
    objects = resource(MANIFEST)
    objects.create(manifest(held))
    objects.properties["Timeout"] = "2s"
    objects.delete(fails="example.com/hold")
    kube.patch("ConfigMap", "held", namespace, {"metadata": {"finalizers": None}})
    del objects.properties["Timeout"]
    objects.delete()


@pytest.mark.parametrize("kind", [MANIFEST, CHART, PATCH])
def test_a_delete_fails_when_refused_but_succeeds_when_the_cluster_is_gone(
    resource, kube, aws, proxy, namespace, chart, kind
):
    kube.create(config_map("target", namespace))
    properties = {
        MANIFEST: manifest(config_map("app", namespace)),
        CHART: chart(),
        PATCH: patch(namespace, "cm/target", {"data": {"a": "1"}}, {"data": None}),
    }[kind]
    owner = resource(kind)
    owner.create({**properties, "ClusterName": proxy.cluster_name})
    proxy.inject(lambda call: "403" if call.write else None)
    owner.delete(fails="injected fault")
    fields = {"status": "DELETING", "endpoint": proxy.url}
    aws.control("/_bed/eks/clusters", {"name": proxy.cluster_name, "aliasOf": owner.cluster, "fields": fields})
    owner.delete()


@pytest.mark.parametrize("kind", [MANIFEST, CHART])
def test_the_delete_after_a_create_that_was_refused_access_succeeds(resource, proxy, namespace, chart, kind):
    proxy.inject(lambda call: "403" if "secrets" in call.path else None)
    properties = chart() if kind == CHART else manifest(config_map("app", namespace))
    refused = resource(kind)
    refused.create({**properties, "ClusterName": proxy.cluster_name}, fails="injected fault")
    refused.delete()


def test_a_role_confined_to_a_namespace_keeps_its_inventory_there(resource, kube, proxy, namespace):
    before, confined = resource(MANIFEST), resource(MANIFEST)
    before.create(manifest(config_map("earlier", namespace), ClusterName=proxy.cluster_name))
    proxy.inject(lambda call: "403" if "/kube-system/" in call.path or "limit" in call.query else None)
    before.delete(fails="kube-system")

    confined.create(manifest(config_map("a", namespace), config_map("b", namespace), ClusterName=proxy.cluster_name))
    confined.update(manifest(config_map("a", namespace), ClusterName=proxy.cluster_name))
    assert not kube.get("ConfigMap", "b", namespace)
    confined.delete()
    assert not kube.get("ConfigMap", "a", namespace)
    assert kube.list("Secret", namespace) == []


def test_throttling_and_server_errors_are_retried(resource, kube, proxy, namespace):
    faults = iter(["429", "500", "lost", "503"])
    proxy.inject(lambda call: next(faults, None) if call.write else None)
    resource(MANIFEST).create(manifest(config_map("a", namespace), ClusterName=proxy.cluster_name))
    assert len(proxy.injected) == 4
    assert kube.get("ConfigMap", "a", namespace)


@pytest.mark.parametrize("kind", ["Custom::KubernetesManifest", "Custom::HelmChart"])
def test_retain_leaves_everything_for_anyone_to_adopt(resource, kube, namespace, chart, kind):
    properties = chart() if "Chart" in kind else {"Manifest": json.dumps(config_map("app", namespace))}
    retained = resource(kind)
    retained.create({**properties, "DeletionPolicy": "Retain"})
    retained.delete()
    before = uid(kube.get("ConfigMap", "app", namespace))
    retained.renamed("Heir", stack_id=OTHER_STACK).create(properties)
    assert uid(kube.get("ConfigMap", "app", namespace)) == before


def test_secret_references_are_resolved_and_no_secret_is_logged(resource, function, kube, aws, name, namespace):
    aws.client("secretsmanager").create_secret(Name=name, SecretString='{"password": "marker-resolved"}')
    text = f"""
        apiVersion: v1
        kind: Secret
        metadata: {{name: login}}
        stringData: {{resolved: "((secretsmanager:{name}#password))", inline: marker-inline}}
    """
    objects = resource("Custom::KubernetesManifest")
    created = objects.create({"Manifest": text, "Namespace": namespace, "NoEcho": True})
    assert created["NoEcho"] and created["Data"] == {"Name": "login", "Namespace": namespace}
    read = resource(VALUE).create(lookup(namespace, "secret", "login", ".data.resolved"))
    assert read["NoEcho"] and read["Data"]["Value"] == "bWFya2VyLXJlc29sdmVk"

    named = text.replace("name: login", f'name: "((secretsmanager:{name}#password))_"')
    failed = objects.update({"Manifest": named, "Namespace": namespace}, fails="RFC 1123")
    for secret in ("marker-", "bWFya2Vy", "X-Amz-Signature"):
        assert secret not in function.logs() + failed["Reason"]


def test_a_long_error_fits_the_answer(resource, namespace):
    broken = [config_map(f"{'é' * 900}{number}", namespace) for number in range(8)]
    resource(MANIFEST).create(manifest(*broken), fails="ConfigMap")


def test_a_new_release_name_is_a_replacement_and_its_rollback_leaves_the_original(resource, chart, releases):
    release = resource(CHART)
    original = release.create(chart())["PhysicalResourceId"]
    stalled = chart({"image": "does-not-exist"}, Release="broken", Wait=True, Timeout="2s")
    assert release.update(stalled, fails="broken")["PhysicalResourceId"] == original
    assert release.update(chart())["PhysicalResourceId"] == original
    assert releases() == {"app": "deployed"}

    replaced = Resource(**vars(release))
    assert release.update(chart(Release="next"))["PhysicalResourceId"] != original
    replaced.delete()
    assert releases() == {"next": "deployed"}


def test_a_new_release_namespace_is_a_replacement(resource, kube, namespace, chart, releases):
    release, other = resource(CHART), f"{namespace}-next"
    release.create(chart())
    replaced = Resource(**vars(release))
    assert release.update(chart(Namespace=other, CreateNamespace=True))["PhysicalResourceId"] != replaced.physical_id
    replaced.delete()
    assert releases() == {} and kube.get("ConfigMap", "app", other)
    kube.delete("Namespace", other)


def test_a_new_cluster_is_a_replacement(resource, kube, proxy, namespace):
    objects = resource(MANIFEST)
    objects.create(manifest(config_map("a", namespace)))
    replaced = Resource(**vars(objects))
    moved = objects.update(manifest(config_map("b", namespace), ClusterName=proxy.cluster_name))
    assert moved["PhysicalResourceId"] != replaced.physical_id
    # Both names lead to one API server, so the route shows which cluster a request was for.
    assert proxy.writes
    proxy.reset()
    replaced.delete()
    assert not proxy.writes and not kube.get("ConfigMap", "a", namespace)


def test_objects_and_charts_are_applied_without_a_child_process(resource, function, namespace, chart):
    resource(MANIFEST).create(manifest(config_map("a", namespace)))
    resource(CHART).create(chart())
    process = Path("/proc", str(function.pid))
    # Any child that ran and was reaped would have added its page faults to this field.
    faults_of_children = (process / "stat").read_text().rpartition(") ")[2].split()[8]
    assert faults_of_children == "0" and "PATH" not in function.env


def test_helm_flags_follow_their_values(resource, kube, charts, name, namespace, chart, releases, group):
    charts.add_files(name, "1.1.0", {**CHART_FILES, "crds/widget.yaml": json.dumps(crd(group))})
    release = resource(CHART)
    created = release.create(chart({"image": "does-not-exist"}, Wait=False, Atomic=False, SkipCrds=True))
    assert created["Data"]["Version"] == "1.1.0"
    assert not kube.get("CustomResourceDefinition", f"widgets.{group}")
    release.delete()

    release.create(chart(SkipCrds=False))
    assert kube.get("CustomResourceDefinition", f"widgets.{group}")
    release.update(chart({"image": "does-not-exist"}, Atomic=True, Timeout="2s"), fails="Deployment")
    assert releases() == {"app": "deployed"}
    assert not kube.get("Deployment", "app", namespace)


def test_a_failed_install_is_removed(resource, chart, releases):
    release = resource(CHART)
    release.create(chart({"image": "does-not-exist"}, Wait=True, Timeout="2s"), fails="Deployment")
    assert releases() == {}
    release.delete()


def test_an_updated_patch_undoes_the_old_one_and_applies_once(resource, kube, namespace, group):
    kube.create(crd(group))
    kube.create(widget(group, namespace, args=["base"]))

    def appending(argument):
        apply, restore = (
            [{"op": "add", "path": "/spec/args/-", "value": argument}],
            [{"op": "remove", "path": "/spec/args/1"}],
        )
        return patch(namespace, f"widgets.{group}/one", apply, restore, "json")

    def arguments():
        return kube.get(f"Widget.{group}", "one", namespace)["spec"]["args"]

    edit = resource(PATCH)
    edit.create(appending("first"))
    edit.create(appending("first"))
    edit.update(appending("second"))
    assert arguments() == ["base", "second"]

    edit.update({**appending("x"), "ApplyPatchJson": '[{"op": "remove", "path": "/no/such"}]'}, fails="Widget")
    edit.update(appending("second"))
    renamed = edit.renamed("Renamed")
    renamed.create(appending("second"))
    edit.delete()
    assert arguments() == ["base", "second"]
    renamed.delete()
    assert arguments() == ["base"]
    assert not kube.get(f"Widget.{group}", "one", namespace)["metadata"].get("annotations")


def test_a_custom_resource_gets_a_merge_patch_and_the_delete_outlives_its_kind(resource, kube, audit, namespace, group):
    kube.create(crd(group))
    kube.create(widget(group, namespace, size=1))
    mark, edit = audit.mark(), resource(PATCH)
    edit.create(patch(namespace, f"widget.{group}/one", {"spec": {"size": 2}}, {"spec": {"size": 1}}))
    assert kube.get(f"Widget.{group}", "one", namespace)["spec"] == {"size": 2}
    assert 415 not in [event.code for event in audit.events(since=mark)]
    kube.delete("CustomResourceDefinition", f"widgets.{group}")
    wait_for(lambda: not kube.get("CustomResourceDefinition", f"widgets.{group}"), "the CRD to go")
    edit.delete()


def test_a_new_patch_target_is_a_replacement_and_a_missing_one_fails_only_the_create(resource, kube, namespace):
    for name in "ab":
        kube.create(config_map(name, namespace, colour="blue"))
    green = ({"data": {"colour": "green"}}, {"data": {"colour": "blue"}})
    edit = resource(PATCH)
    edit.create(patch(namespace, "cm/a", *green))
    replaced = Resource(**vars(edit))
    assert edit.update(patch(namespace, "configmaps/b", *green))["PhysicalResourceId"] != replaced.physical_id
    replaced.delete()
    assert [kube.get("ConfigMap", name, namespace)["data"]["colour"] for name in "ab"] == ["blue", "green"]
    kube.delete("ConfigMap", "b", namespace)
    edit.delete()
    edit.create(patch(namespace, "cm/b", *green), fails="does not exist")
    edit.delete()


def test_json_paths_give_what_kubectl_gives(resource, kube, kubectl, namespace):
    ports = [{"name": "http", "port": 80}, {"name": "https", "port": 443}]
    metadata = {"name": "web", "namespace": namespace, "annotations": {"example.com/a-b": "<x>", "empty": ""}}
    kube.create({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"ports": ports}})
    paths = [
        r".metadata.annotations.example\.com/a-b",
        r".metadata.annotations['example\.com/a-b']",
        ".metadata.annotations.empty",
        ".metadata.annotations",
        ".spec.ports[0]",
        "$.spec.ports[-1:].port",
        ".spec.ports[*].name",
        ".spec.ports[0,1].port",
        '.spec.ports[?(@.name=="https")].port',
        ".spec.ports[?(@.port<100)].name",
        ".spec..targetPort",
        ".spec.clusterIP}:{.spec.ports[0].port",
        r'range .spec.ports[*]}{.name}{"\n"}{end',
    ]
    template = "|".join(f"{{{path}}}" for path in paths)
    expected = kubectl("get", "svc", "web", "-n", namespace, "-o", f"jsonpath={template}").stdout.split("|")
    found = [resource(VALUE).create(lookup(namespace, "svc", "web", path, TimeoutSeconds=5)) for path in paths]
    assert [answer["Data"]["Value"] for answer in found] == expected


def test_a_value_times_out_with_its_cause_but_a_denial_does_not_wait(resource, kube, proxy, namespace):
    kube.create(config_map("a", namespace, empty=""))
    resource(VALUE).create(lookup(namespace, "cm", "a", ".data.b", TimeoutSeconds=1), fails="no value at .data.b")
    resource(VALUE).create(lookup(namespace, "cm", "a", ".data.empty", TimeoutSeconds=1, AllowEmpty=False), "timed out")
    proxy.inject(lambda call: "403" if "configmaps" in call.path else None)
    started = time.monotonic()
    denied = lookup(namespace, "cm", "a", ".data.b", TimeoutSeconds=200, ClusterName=proxy.cluster_name)
    resource(VALUE).create(denied, fails="injected fault")
    assert time.monotonic() - started < 100


def test_a_manifest_in_s3_joins_the_inline_one_and_a_bad_one_changes_nothing(resource, aws, kube, namespace):
    s3 = aws.client("s3")
    s3.create_bucket(Bucket=namespace)

    def asset(key, content=None, **more):
        if content is not None:
            s3.put_object(Bucket=namespace, Key=key, Body=content)
        return {"ManifestAssetURL": f"s3://{namespace}/{key}", "Namespace": namespace, **more}

    def present():
        found = kube.list("ConfigMap", namespace)
        return {each["metadata"]["name"]: uid(each) for each in found if "kube-root" not in each["metadata"]["name"]}

    text = "".join(f"---\r\napiVersion: v1\r\nkind: ConfigMap\r\nmetadata: {{name: {name}}}\r\n" for name in "ab")
    objects = resource("Custom::KubernetesManifest")
    objects.create(asset("two.yaml", text.encode("utf-16")))
    before = present()
    assert set(before) == {"a", "b"}

    for properties, message in [
        (asset("gone.yaml"), "gone.yaml: it does not exist"),
        (asset("empty.yaml", b"# nothing\n"), "holds no object"),
        (asset("broken.yaml", b"a: ["), "broken.yaml is neither JSON nor YAML"),
        (asset("latin.yaml", b"a: \xe9"), "latin.yaml: "),
        (asset("huge.yaml", b" " * (17 << 20)), "larger than"),
        ({"ManifestAssetURL": "https://example.com/a.yaml"}, "s3://BUCKET/KEY"),
        ({}, "Manifest is missing"),
    ]:
        objects.update(properties, fails=message)
        assert present() == before

    inline = json.dumps([config_map("b", namespace), config_map("c", namespace)])
    objects.update(asset("one.json", json.dumps([config_map("a", namespace)]), Manifest=inline))
    assert present().items() > before.items()
    # A Delete goes by the inventory, so it needs no asset.
    s3.delete_object(Bucket=namespace, Key="one.json")
    objects.delete()
    assert present() == {}


def test_an_empty_manifest_is_one_with_no_objects(resource, kube, namespace):
    objects = resource("Custom::KubernetesManifest")
    objects.create({"Manifest": ""})
    objects.update({"Manifest": json.dumps([config_map("a", namespace)])})
    assert kube.get("ConfigMap", "a", namespace)
    objects.update({"Manifest": ""})
    assert not kube.get("ConfigMap", "a", namespace)
    objects.delete()
