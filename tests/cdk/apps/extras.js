// The load balancer controller on a new cluster, and add-ons on an imported one of aws-eks, behind one provider.
const cdk = require('aws-cdk-lib');
const gco = require('gco-cdk');

// CDK's other OIDC provider would dial the issuer.
const app = new cdk.App({ postCliContext: { '@aws-cdk/aws-eks:useNativeOidcProvider': true } });
const [namespace, clusterName, chartMirror, id, path] = ['namespace', 'cluster', 'mirror', 'id', 'path'].map((key) =>
  app.node.getContext(key),
);
const stack = new cdk.Stack(app, 'Shop', { stackName: namespace });
const provider = new gco.Provider(stack, 'Provider', { chartMirror });
provider.grantPlan(new cdk.aws_iam.Role(stack, 'Reviewer', { assumedBy: new cdk.aws_iam.AccountRootPrincipal() }));

const eks = cdk.aws_eks_v2;
new gco.Cluster(stack, 'New', {
  version: eks.KubernetesVersion.V1_34,
  albController: { version: eks.AlbControllerVersion.V2_8_2 },
  provider,
});

const kubectlProvider = new gco.KubectlProvider(stack, 'Gco', { clusterName, provider });
const cluster = cdk.aws_eks.Cluster.fromClusterAttributes(stack, 'Old', { clusterName, kubectlProvider });
cluster.addManifest('Note', { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'note', namespace } });
new gco.Addons(stack, id, {
  cluster,
  projectName: namespace,
  shipped: ['cert-manager'],
  charts: {
    'cert-manager': { version: '0.0.1', namespace, values: { data: { colour: 'red' } } },
    web: { chart: './project/charts/app', namespace, dependsOn: ['cert-manager'], values: { replicas: 2 } },
  },
  validationTimeout: cdk.Duration.minutes(2),
  deleteTimeout: cdk.Duration.minutes(2),
  waitForConvergence: true,
});

// The emulator looks for Node.js on a function's PATH.
for (const node of stack.node.findAll()) {
  if (node.node.id === 'Handler') {
    node.addPropertyOverride('Environment.Variables.PATH', path);
  }
}
