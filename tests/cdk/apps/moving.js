// A stack on CDK's own provider, and the same at each step of its move. The context value `step` chooses.
const cdk = require('aws-cdk-lib');
const { KubectlV34Layer } = require('@aws-cdk/lambda-layer-kubectl-v34');
const gco = require('gco-cdk');

const eks = cdk.aws_eks_v2;
const app = new cdk.App();
const [namespace, step] = ['namespace', 'step'].map((key) => app.node.getContext(key));
const stack = new cdk.Stack(app, 'Shop', { stackName: namespace });

const version = eks.KubernetesVersion.V1_34;
const cluster = ['before', 'RETAIN'].includes(step)
  ? new eks.Cluster(stack, 'Cluster', {
      version,
      kubectlProviderOptions: { kubectlLayer: new KubectlV34Layer(stack, 'Kubectl') },
    })
  : new gco.Cluster(stack, 'Cluster', { version });
if (step in gco.MigrationStep) {
  new gco.Migration(stack, 'Migration', { step: gco.MigrationStep[step] });
}

const metadata = (name) => ({ name, namespace });
const objects = cluster.addManifest(
  'Objects',
  { apiVersion: 'v1', kind: 'ConfigMap', metadata: metadata('plain'), data: { colour: 'blue' } },
  { apiVersion: 'v1', kind: 'ConfigMap', metadata: metadata('large'), data: { text: 'x'.repeat(40_000) } },
  {
    apiVersion: 'v1',
    kind: 'PersistentVolumeClaim',
    metadata: metadata('data'),
    spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
  },
);
cluster.addServiceAccount('Account', { name: 'clerk', namespace, identityType: eks.IdentityType.POD_IDENTITY });
// Its release is named after its path.
cluster.addHelmChart('Front', {
  chartAsset: new cdk.aws_s3_assets.Asset(stack, 'Chart', { path: 'project/charts/app' }),
  namespace,
});
new eks.KubernetesPatch(stack, 'Append', {
  cluster,
  resourceName: 'serviceaccount/default',
  resourceNamespace: namespace,
  patchType: eks.PatchType.JSON,
  applyPatch: [{ op: 'add', path: '/secrets/-', value: { name: 'second' } }],
  restorePatch: [{ op: 'remove', path: '/secrets/1' }],
});
const colour = new eks.KubernetesObjectValue(stack, 'Colour', {
  cluster,
  objectType: 'configmap',
  objectName: 'plain',
  objectNamespace: namespace,
  jsonPath: '.data.colour',
});
colour.node.addDependency(objects);
new cdk.CfnOutput(stack, 'PlainColour', { value: colour.value });

if (app.node.tryGetContext('fail')) {
  const properties = { cluster, objectType: 'cm', objectName: 'any', jsonPath: '[malformed' };
  new eks.KubernetesObjectValue(stack, 'Failing', properties).node.addDependency(cluster, colour);
}

// The emulator mounts no layer at /opt, so CDK's functions are told where their programs are.
const environment = JSON.parse(app.node.getContext('environment'));
for (const node of stack.node.findAll()) {
  if (node instanceof cdk.aws_lambda.Function) {
    Object.entries(environment).forEach(([key, value]) => node.addEnvironment(key, value));
  }
}
