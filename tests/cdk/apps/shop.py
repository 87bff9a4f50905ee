"""The constructs as Python spells them, on a new cluster and on imported ones of both modules."""

import aws_cdk as cdk
import gco_cdk as gco
from aws_cdk import aws_eks, aws_eks_v2, aws_s3

app = cdk.App()
stack = cdk.Stack(app, "Shop")
cluster = gco.Cluster(
    stack,
    "Cluster",
    version=aws_eks_v2.KubernetesVersion.V1_34,
    alb_controller=aws_eks_v2.AlbControllerOptions(version=aws_eks_v2.AlbControllerVersion.V2_8_2),
    provider_options=gco.ProviderProps(memory=cdk.Size.mebibytes(1024)),
)
cluster.add_helm_chart("Front", chart="front", repository="https://charts.example.com")
aws_s3.Bucket(stack, "Charts").grant_read(cluster.provider)
addons = gco.Addons(
    stack,
    "Addons",
    cluster=cluster,
    shipped=["keda"],
    variables={"role": cluster.role.role_arn},
    charts={
        "web": gco.ChartEntry(
            chart="./project/charts/app",
            values={"replicas": 2, "roleArn": "((var:role))"},
            wait_timeout=cdk.Duration.minutes(3),
            crds=gco.Crds.UPGRADE,
        )
    },
)

for name, module in (("V1", aws_eks), ("V2", aws_eks_v2)):
    scope = cdk.Stack(app, name)
    provider = gco.KubectlProvider(scope, "Gco", cluster_name="old")
    imported = module.Cluster.from_cluster_attributes(scope, "Cluster", cluster_name="old", kubectl_provider=provider)
    imported.add_manifest("Space", {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}})
    gco.Addons(scope, "Addons", cluster=imported, project_name=name.lower(), shipped=["cert-manager"])

app.synth()
