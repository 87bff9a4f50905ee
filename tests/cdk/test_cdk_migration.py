"""The templates of each step of a Migration. test_cdk_cli.py deploys them."""

from cdk_apps import CHART, KUBECTL_TYPES, LAYER

SETTINGS = (
    "version, removalPolicy: cdk.RemovalPolicy.DESTROY, albController: { version: eks.AlbControllerVersion.V2_8_2 }"
)
OLD = f"""{LAYER}
const cluster = new eks.Cluster(stack, 'Cluster', {{ {SETTINGS}, kubectlProviderOptions: {{ kubectlLayer }} }});
"""
NEW = f"const cluster = new gco.Cluster(stack, 'Cluster', {{ {SETTINGS} }});"


def step(name: str) -> str:
    return f"new gco.Migration(stack, 'Move{name}', {{ step: gco.MigrationStep.{name} }});"


def test_the_steps_change_nothing_but_the_provider(synth):
    before, retained, adopted = (
        synth(OLD + CHART),
        synth(OLD + step("RETAIN") + CHART),
        synth(NEW + CHART + step("ADOPT")),
    )
    assert len(before.typed(KUBECTL_TYPES)) == 3
    for name, resource in before.resources.items():
        if resource["Type"].startswith(KUBECTL_TYPES):
            assert retained.resources[name] == resource | {"DeletionPolicy": "Retain", "UpdateReplacePolicy": "Retain"}
            moved = adopted.resources[f"{name}Gco"]["Properties"]
            assert moved == resource["Properties"] | {"ServiceToken": moved["ServiceToken"], "DeletionPolicy": "Retain"}
            assert name not in adopted.resources
        elif "KubectlProvider" not in name and "ClusterAdminRoleAccess" not in name:
            assert adopted.resources[name]["Properties"] == resource["Properties"], name
    assert (
        adopted.resources["GcoMigration"]["Properties"]["Name"]
        == retained.resources["GcoMigration"]["Properties"]["Name"]
    )


def test_a_step_with_the_wrong_provider_fails_synthesis(synth):
    synth(OLD + CHART + step("ADOPT"), fails="step ADOPT finds nothing that gco serves")
    synth(NEW + CHART + step("RETAIN"), fails="deploy it before you change the cluster's provider")


def test_what_stays_with_cdks_provider_keeps_its_id_and_stays_retained(synth):
    body = f"""{LAYER}
    const old = new eksV1.Cluster(stack, 'Old', {{ version: eksV1.KubernetesVersion.V1_34, kubectlLayer }});
    const {{ clusterName }} = old;
    const kubectlProvider = new gco.KubectlProvider(stack, 'Gco', {{ clusterName }});
    const cluster = eksV1.Cluster.fromClusterAttributes(stack, 'New', {{ clusterName, kubectlProvider }});
    {CHART} {step("ADOPT")}
    """
    assembly = synth(body)
    [(name, auth)] = assembly.typed(f"{KUBECTL_TYPES}KubernetesResource").items()
    assert not name.endswith("Gco") and auth["DeletionPolicy"] == "Retain"
    assert assembly.one(f"{KUBECTL_TYPES}HelmChart")[0].endswith("Gco")
    assert next(iter(assembly.typed(f"{KUBECTL_TYPES}Cluster").values()))["DeletionPolicy"] == "Delete"
