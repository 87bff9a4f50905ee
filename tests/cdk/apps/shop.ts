// A new cluster with a bit of everything. The context values `namespace`, `colour` and `addons` vary it.
import * as cdk from 'aws-cdk-lib';
import * as eks from 'aws-cdk-lib/aws-eks-v2';
import { Asset } from 'aws-cdk-lib/aws-s3-assets';
import * as gco from 'gco-cdk';

const app = new cdk.App();
const namespace: string = app.node.tryGetContext('namespace') ?? 'shop';
const colour: string = app.node.tryGetContext('colour') ?? 'blue';
const stack = new cdk.Stack(app, 'Shop', { stackName: namespace });

const cluster = new gco.Cluster(stack, 'Cluster', { version: eks.KubernetesVersion.V1_34 });
const space = cluster.addManifest('Space', { apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } });

function configMap(name: string, data: Record<string, string>) {
  return { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name, namespace }, data };
}

// Together, more than a template holds.
const pages = ['a', 'b', colour].map((name) => configMap(`page-${name}`, { text: colour.repeat(100_000) }));
const large = cluster.addManifest('Pages', ...pages, configMap('where', { cluster: cluster.clusterName }));
const account = cluster.addServiceAccount('Account', {
  name: 'clerk',
  namespace,
  identityType: eks.IdentityType.POD_IDENTITY,
});
const chart = cluster.addHelmChart('Front', {
  chartAsset: new Asset(stack, 'Chart', { path: 'project/charts/app' }),
  release: 'front',
  namespace,
  values: { settings: { colour } },
});
const read = new eks.KubernetesObjectValue(stack, 'Colour', {
  cluster,
  objectType: 'configmap',
  objectName: 'front',
  objectNamespace: namespace,
  jsonPath: '.data.colour',
});
[large, account, chart].forEach((construct) => construct.node.addDependency(space));
read.node.addDependency(chart);
new cdk.CfnOutput(stack, 'FrontColour', { value: read.value });

if (app.node.tryGetContext('addons') !== 'no') {
  const motto = new cdk.CfnParameter(stack, 'Motto', { default: 'say "when", C:\\' });
  const addons = new gco.Addons(stack, 'Addons', {
    cluster,
    projectName: namespace,
    folder: 'project',
    environment: 'prod',
    variables: { colour, replicas: 2, motto: motto.valueAsString },
    replacements: { NAMESPACE: namespace, ACCOUNT: stack.account },
    charts: { web: { namespace, values: { roleArn: account.role.roleArn } } },
    waitForConvergence: true,
  });
  addons.node.addDependency(space);
  addons.addPodIdentity(namespace, 'web');
}
