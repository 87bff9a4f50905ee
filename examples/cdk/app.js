// A CDK stack whose Kubernetes resources are served by gco instead of by CDK's own provider.
//
//   npm ci && npx aws-cdk deploy -c cluster=NAME [-c providerStack=gco-provider] [-c namespace=shop]
const path = require('node:path');
const cdk = require('aws-cdk-lib');
const eks = require('aws-cdk-lib/aws-eks-v2');
const { Role } = require('aws-cdk-lib/aws-iam');
const { Asset } = require('aws-cdk-lib/aws-s3-assets');

const app = new cdk.App();
const stack = new cdk.Stack(app, 'Shop');
const providerStack = app.node.tryGetContext('providerStack') ?? 'gco-provider';
const namespace = app.node.tryGetContext('namespace') ?? 'shop';

// These two statements are all that differs from any other CDK app.
const kubectlProvider = eks.KubectlProvider.fromKubectlProviderAttributes(stack, 'Gco', {
  serviceToken: cdk.Fn.importValue(`${providerStack}-KubectlServiceToken`),
  // Needed only for chart assets, which CDK lets this role read.
  role: Role.fromRoleArn(stack, 'GcoRole', cdk.Fn.importValue(`${providerStack}-KubectlRoleArn`)),
});
const cluster = eks.Cluster.fromClusterAttributes(stack, 'Cluster', {
  clusterName: app.node.getContext('cluster'),
  kubectlProvider,
});

const space = cluster.addManifest('Namespace', { apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } });

const chart = cluster.addHelmChart('Storefront', {
  chartAsset: new Asset(stack, 'Chart', { path: path.join(__dirname, 'chart') }),
  release: 'storefront',
  namespace,
  values: { greeting: 'Welcome' },
  wait: true,
});
chart.node.addDependency(space);

const sale = new eks.KubernetesPatch(stack, 'Sale', {
  cluster,
  resourceName: 'cm/storefront',
  resourceNamespace: namespace,
  applyPatch: { data: { banner: 'Half price' } },
  restorePatch: { data: { banner: null } },
});
sale.node.addDependency(chart);

const banner = new eks.KubernetesObjectValue(stack, 'Banner', {
  cluster,
  objectType: 'configmap',
  objectName: 'storefront',
  objectNamespace: namespace,
  jsonPath: '.data.banner',
});
banner.node.addDependency(sale);

new cdk.CfnOutput(stack, 'BannerText', { value: banner.value });
